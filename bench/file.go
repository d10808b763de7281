package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/paceline/paceline/bench/internal/measure"
	"github.com/paceline/paceline/bench/internal/report"
	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/ratelimit/filelimit"
)

func (b *bench) file() error {
	b.part("4-processes", b.fileFleet)
	b.part("order", b.fileOrder)
	b.part("1", b.fileAlone)
	return nil
}

func (b *bench) fileFleet() error {
	var opened closers
	defer opened.close()
	var fleets []measure.Loop
	for _, size := range []int{4, 1} {
		fleet, err := startDeciders(b.ctx, filepath.Join(b.scratch, fmt.Sprint("fleet-", size)), size, &opened)
		if err != nil {
			return err
		}
		fleets = append(fleets, fleet)
	}
	t, err := b.longRace(fleets...)
	if err != nil {
		return err
	}
	b.Add(report.Faster("A decision on a file, 4 processes together", t[0], "1 process", t[1]).AtLeast(1))
	return nil
}

func (b *bench) fileOrder() error {
	var opened closers
	defer opened.close()
	onDisk, diskErr := admitOrders(b.ctx, budget.Config{StateDir: b.scratch}, &opened)
	inMemory, memoryErr := admitOrders(b.ctx, budget.Config{InMemory: true}, &opened)
	if err := errors.Join(diskErr, memoryErr); err != nil {
		return err
	}
	t, err := b.longRace(onDisk, inMemory)
	if err != nil {
		return err
	}
	b.Add(report.Costlier("An order's admission, with state on disk", t[0], "in memory", t[1]))
	return nil
}

func (b *bench) fileAlone() error {
	var opened closers
	defer opened.close()
	ours, err := decideOnFile(filepath.Join(b.scratch, "alone"), &opened)
	if err != nil {
		return err
	}
	_, peer, err := b.startRedisRate(&opened)
	if err != nil {
		return err
	}
	t, err := b.longRace(ours, peer)
	if err != nil {
		return err
	}
	b.Add(report.Faster("A decision on a file, 1 goroutine", t[0], "redis_rate", t[1]).AtLeast(10))
	return nil
}

func admitOrders(ctx context.Context, config budget.Config, opened *closers) (measure.Loop, error) {
	limits, err := budget.Open("https://venue.example", config)
	if err != nil {
		return nil, err
	}
	*opened = append(*opened, func() { _ = limits.Close() })
	account, err := limits.Account(budget.AccountConfig{L1Address: "0xab", Tier: consts.Premium, Limits: budget.AccountLimits{Sends: 100 * roomy}})
	return measure.Try(func() error {
		permit, err := account.Send(ctx, budget.Order, consts.TxCreateOrder)
		permit.Release()
		return err
	}), err
}

func decideOnFile(dir string, opened *closers) (measure.Loop, error) {
	var trouble error // a Store that fell back on memory would be timed on less work
	store, err := filelimit.Open(filelimit.Config{Dir: dir, Warn: func(err error) { trouble = err }})
	if err != nil {
		return nil, err
	}
	*opened = append(*opened, func() { _ = store.Close() })
	decide, err := decideOn(store)
	return func(n int) error { return errors.Join(decide(n), trouble) }, err
}

// serveDecisions is one process of a fleet. It answers each count on its input once it has made that many decisions.
func serveDecisions(dir string) error {
	var opened closers
	defer opened.close()
	decide, err := decideOnFile(dir, &opened)
	for n := 0; err == nil; {
		if _, end := fmt.Scanln(&n); end != nil {
			break
		}
		if err = decide(n); err == nil {
			fmt.Println(n)
		}
	}
	return err
}

// startDeciders returns a Loop that divides its decisions between processes that share a folder.
func startDeciders(ctx context.Context, dir string, size int, opened *closers) (measure.Loop, error) {
	deciders := make([]helper, size)
	for i := range deciders {
		var err error
		if deciders[i], err = startHelper(ctx, opened, "--decide", dir); err != nil {
			return nil, err
		}
	}
	return func(n int) error {
		var errs []error
		for i, d := range deciders {
			_, err := fmt.Fprintln(d.input, (n+i)/size)
			errs = append(errs, err)
		}
		for _, d := range deciders {
			_, err := fmt.Fscanln(d.output, new(int))
			errs = append(errs, err)
		}
		return errors.Join(errs...)
	}, nil
}
