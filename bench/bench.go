package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/paceline/paceline/bench/internal/measure"
	"github.com/paceline/paceline/bench/internal/report"
)

// bench is what a group works with.
type bench struct {
	ctx      context.Context
	raceTime time.Duration
	scratch  string // a directory that lasts for the run
	chart    string // where to draw it, if anywhere
	only     selection
	once     bool
	started  []string // the names of the parts so far

	// The part that is being measured, and the rows of this pass.
	name      string
	repeating bool
	*report.Report
}

// race times work on one goroutine, in rounds so short that the system seldom interrupts one.
func (b *bench) race(loops ...measure.Loop) ([]measure.Samples, error) {
	return measure.Race{Total: b.raceTime, Round: time.Millisecond}.Run(b.ctx, loops...)
}

// longRace times work that needs a while to reach its pace: on several goroutines, or on much memory.
func (b *bench) longRace(loops ...measure.Loop) ([]measure.Samples, error) {
	return measure.Race{Total: 2 * b.raceTime, Round: 20 * time.Millisecond}.Run(b.ctx, loops...)
}

// noAllocs adds the row of a loop that must not allocate.
func (b *bench) noAllocs(work string, loop measure.Loop) error {
	n, err := loop.Allocs(1000)
	b.Add(report.None(work, n, "allocations"))
	return err
}

// grow adds the row of a feature, timed on an input of a size and on one ten times as large.
func (b *bench) grow(work string, size int, item string, setUp func(size int) (measure.Loop, error)) error {
	if b.repeating { // it has no target
		return nil
	}
	small, smallErr := setUp(size)
	large, largeErr := setUp(10 * size)
	var t []measure.Samples
	err := errors.Join(smallErr, largeErr)
	if err == nil {
		t, err = measure.Race{Total: b.raceTime / 2, Round: 5 * time.Millisecond}.Run(b.ctx, small.Times(10), large) // equal work
	}
	if err != nil {
		return fmt.Errorf("%s: %w", work, err)
	}
	b.Growths = append(b.Growths, report.Growth{Work: work, Item: item, Size: size, Small: t[0].Per(10 * size), Large: t[1].Per(10 * size)})
	return nil
}

// inTurn returns the loop of an operation on each of the inputs, round and round.
func inTurn[T any](inputs []T, op func(T) bool) measure.Loop {
	next := 0
	return measure.Each(func() bool {
		next++
		if next == len(inputs) {
			next = 0
		}
		return op(inputs[next])
	})
}

// closers end what the inputs of a race have opened, latest first.
type closers []func()

func (c *closers) close() {
	for _, closer := range slices.Backward(*c) {
		closer()
	}
}
