// Package measure times pieces of work beside each other on a noisy machine.
//
// The sides of a race take turns in short rounds, so that noise falls on all of them alike. A
// side's time is its median round, and a ratio is the median of the ratios within each round.
package measure

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"
)

const minRounds = 5

// ErrWrongResult means that an operation was refused, or did not give what it should.
var ErrWrongResult = errors.New("an operation gave a wrong result")

// Loop does n operations, and fails if any does.
type Loop func(n int) error

// Each returns the Loop of an operation that reports whether its result was right.
func Each(op func() bool) Loop {
	return func(n int) error {
		for range n {
			if !op() {
				return ErrWrongResult
			}
		}
		return nil
	}
}

// Try returns the Loop of an operation that can fail.
func Try(op func() error) Loop {
	return func(n int) error {
		for range n {
			if err := op(); err != nil {
				return err
			}
		}
		return nil
	}
}

// Times returns a Loop in which one operation is k of l's.
func (l Loop) Times(k int) Loop { return func(n int) error { return l(n * k) } }

// On returns a Loop that divides its operations between goroutines.
func (l Loop) On(goroutines int) Loop {
	if goroutines == 1 {
		return l
	}
	return func(n int) error {
		var group sync.WaitGroup
		errs := make([]error, goroutines)
		for i := range goroutines {
			group.Go(func() { errs[i] = l((n + i) / goroutines) })
		}
		group.Wait()
		return errors.Join(errs...)
	}
}

// round returns the nanoseconds that each of n operations took.
func (l Loop) round(n int) (float64, error) {
	start := time.Now()
	err := l(n)
	return float64(time.Since(start)) / float64(n), err
}

// calibrate warms the loop up, and returns how many operations fill a round.
func (l Loop) calibrate(roundTime time.Duration) (int, error) {
	for n := 1; ; n *= 2 {
		first, err := l.round(n)
		second, again := l.round(n)
		if err := errors.Join(err, again); err != nil {
			return 0, err
		}
		if each := min(first, second); each*float64(n) >= float64(roundTime/2) {
			return max(int(float64(roundTime)/each), 1), nil
		}
	}
}

// Race is how long the loops take turns, and how long each turn is.
type Race struct{ Total, Round time.Duration }

// Run returns the rounds of each loop.
func (r Race) Run(ctx context.Context, loops ...Loop) ([]Samples, error) {
	counts, samples := make([]int, len(loops)), make([]Samples, len(loops))
	for i, l := range loops {
		var err error
		if counts[i], err = l.calibrate(r.Round); err != nil {
			return nil, fmt.Errorf("side %d: %w", i+1, err)
		}
	}
	runtime.GC()
	for round, start := 0, time.Now(); ctx.Err() == nil && (round < minRounds || time.Since(start) < r.Total); round++ {
		for turn := range loops {
			i := (round + turn) % len(loops) // no side is always first
			each, err := loops[i].round(counts[i])
			if err != nil {
				return nil, fmt.Errorf("side %d: %w", i+1, err)
			}
			samples[i] = append(samples[i], each)
		}
	}
	return samples, ctx.Err()
}

// Samples are times in nanoseconds, in the order in which they were taken.
type Samples []float64

// Quantile returns the sample that a share q of them do not exceed.
func (s Samples) Quantile(q float64) float64 {
	return slices.Sorted(slices.Values(s))[int(q*float64(len(s)-1)+0.5)]
}

// Median returns the middle sample.
func (s Samples) Median() float64 { return s.Quantile(0.5) }

// Per returns the times for each of the n items in an operation.
func (s Samples) Per(n int) Samples {
	each := slices.Clone(s)
	for i := range each {
		each[i] /= float64(n)
	}
	return each
}

// Over returns how many times longer s took than another side of the same race.
func (s Samples) Over(other Samples) float64 {
	ratios := slices.Clone(s)
	for i := range ratios {
		ratios[i] /= other[i]
	}
	return ratios.Median()
}
