package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paceline/paceline/bench/internal/measure"
	"github.com/paceline/paceline/bench/internal/report"
	"github.com/paceline/paceline/ratelimit"
)

// crowd is a number of waiters, spread over keys, at a gate of a spent rate and one slot.
type crowd struct{ waiters, keys int }

func (b *bench) waiters() error {
	b.part("one-key", func() error {
		return b.crowds("100,000 waiters, half cancelling", "10,000 waiters", crowd{100_000, 1}, crowd{10_000, 1})
	})
	b.part("many-keys", func() error {
		return b.crowds("2,000 waiting keys, 10 waiters each", "200 keys", crowd{20_000, 2000}, crowd{2000, 200})
	})
	return nil
}

func (b *bench) crowds(work, smallName string, large, small crowd) error {
	loop := func(c crowd) measure.Loop {
		return measure.Try(func() error { return c.pass(b.ctx, func(*atomic.Int64) {}) })
	}
	t, err := b.longRace(loop(large), loop(small).Times(large.waiters/small.waiters))
	if err != nil {
		return err
	}
	b.Add(report.Costlier(work, t[0].Per(large.waiters), smallName, t[1].Per(large.waiters)).AtMost(2))

	const rest = 200 * time.Millisecond
	time.Sleep(rest) // for the race's goroutines to exit
	others := runtime.NumGoroutine()
	return large.pass(b.ctx, func(questions *atomic.Int64) {
		asked := questions.Load()
		time.Sleep(rest)
		b.Add(
			report.None(work, max(runtime.NumGoroutine()-others-large.waiters, 0), "goroutines"),
			report.None(work, int(questions.Load()-asked), "polls"),
		)
	})
}

// watched is a limiter that counts how often it is asked.
type watched struct {
	ratelimit.Limiter
	questions atomic.Int64
}

func (w *watched) Delay(now ratelimit.Instant, c ratelimit.Charge) time.Duration {
	w.questions.Add(1)
	return w.Limiter.Delay(now, c)
}

// pass queues the whole crowd and calls queued. It then cancels every other waiter, and lifts the
// rate so that the rest go through the slot of their key one by one.
func (c crowd) pass(ctx context.Context, queued func(questions *atomic.Int64)) error {
	hourly, one := ratelimit.PerHour(1), ratelimit.Concurrent(1)
	pace, slot := &watched{Limiter: ratelimit.NewGCRA(hourly)}, ratelimit.Limiter(ratelimit.NewInflight(one))
	if c.keys > 1 {
		pace.Limiter, slot = ratelimit.NewKeyed(ratelimit.NewGCRA, hourly), ratelimit.NewKeyed(ratelimit.NewInflight, one)
	}
	pool := ratelimit.NewPool()
	rate := pool.Add("rate", pace)
	gate, err := pool.Gate(ratelimit.GateConfig{MaxWaiters: c.waiters}, rate, pool.Add("slot", slot))
	if err != nil {
		return err
	}
	gates := make([]ratelimit.Gate, c.keys)
	for i := range gates {
		gates[i] = gate.For(strconv.Itoa(i), 1)
		gates[i].Allow()
	}

	var (
		staying, leaving sync.WaitGroup
		wrong            atomic.Int64
		cancels          []context.CancelFunc
	)
	patient, giveUp := context.WithCancel(ctx)
	defer giveUp()
	wait := func(ctx context.Context, g ratelimit.Gate, want error) {
		permit, err := g.Wait(ctx)
		permit.Release()
		if !errors.Is(err, want) {
			wrong.Add(1)
		}
	}
	for i := range c.waiters / 2 {
		g := gates[i%c.keys]
		own, cancel := context.WithCancel(context.Background())
		cancels = append(cancels, cancel)
		staying.Go(func() { wait(patient, g, nil) })
		leaving.Go(func() { wait(own, g, context.Canceled) })
	}
	for pool.Status()[0].Waiting < c.waiters && wrong.Load() == 0 {
		time.Sleep(100 * time.Microsecond)
	}
	queued(&pace.questions)
	for _, cancel := range cancels {
		cancel()
	}
	leaving.Wait()
	if err = rate.SetQuota(ample); err != nil {
		giveUp()
	}
	staying.Wait()
	if n := wrong.Load(); n > 0 {
		return errors.Join(err, fmt.Errorf("%d waiters: %w", n, measure.ErrWrongResult))
	}
	return err
}
