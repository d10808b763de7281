package main

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/failsafe-go/failsafe-go/ratelimiter"
	uber "go.uber.org/ratelimit"
	"golang.org/x/time/rate"

	"github.com/paceline/paceline/bench/internal/measure"
	"github.com/paceline/paceline/bench/internal/report"
	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/ratelimit"
)

// plenty is a rate and a burst that no loop reaches, so that every side admits every call.
const plenty = 1_000_000_000

var ample = ratelimit.PerSecond(plenty).WithBurst(plenty)

func (b *bench) gcra() error {
	b.part("1", func() error { return b.gcraOn(1, "One GCRA decision, 1 CPU") })
	b.part("2", func() error { return b.gcraOn(2, "One GCRA decision, 2 CPUs") })
	return nil
}

func (b *bench) gcraOn(cpus int, work string) error {
	gate, err := ratelimit.New(ample)
	if err != nil {
		return err
	}
	leaky := uber.New(plenty)
	loops := []measure.Loop{
		measure.Each(gate.Allow),
		measure.Each(rate.NewLimiter(plenty, plenty).Allow),
		measure.Each(func() bool { return !leaky.Take().IsZero() }),
		measure.Each(ratelimiter.NewBursty[struct{}](plenty, time.Second).TryAcquirePermit),
		measure.Each(clockAndSwap()),
	}
	for i := range loops {
		loops[i] = loops[i].On(cpus)
	}
	race := b.race
	if cpus > 1 {
		race = b.longRace
	}
	t, err := race(loops...)
	if err != nil {
		return err
	}
	b.Add(
		report.Faster(work, t[0], "x/time/rate", t[1]).AtLeast(2.4),
		report.Faster(work, t[0], "uber-go/ratelimit", t[2]),
		report.Faster(work, t[0], "failsafe-go", t[3]),
		report.Costlier(work, t[0], "a clock read and a CAS", t[4]).AtMost(1.4),
	)
	return b.noAllocs(work, loops[0])
}

// clockAndSwap returns the least that any exact limiter does.
func clockAndSwap() func() bool {
	epoch := time.Now()
	state := new(struct {
		_    [64]byte // a cache line to itself
		word atomic.Int64
		_    [64]byte
	})
	return func() bool {
		for now := int64(time.Since(epoch)); ; {
			if state.word.CompareAndSwap(state.word.Load(), now) {
				return true
			}
		}
	}
}

func (b *bench) wait() error {
	const work = "Wait and Release, one GCRA"
	gate, err := ratelimit.New(ample)
	if err != nil {
		return err
	}
	ours := measure.Try(func() error {
		permit, err := gate.Wait(context.Background())
		permit.Release()
		return err
	})
	t, err := b.race(ours, waitInARow(1))
	if err != nil {
		return err
	}
	b.Add(report.Faster(work, t[0], "x/time/rate", t[1]).AtLeast(2))
	return b.noAllocs(work, ours)
}

func waitInARow(n int) measure.Loop {
	limiters := make([]*rate.Limiter, n)
	for i := range limiters {
		limiters[i] = rate.NewLimiter(plenty, plenty)
	}
	return measure.Try(func() error {
		for _, l := range limiters {
			if err := l.Wait(context.Background()); err != nil {
				return err
			}
		}
		return nil
	})
}

func (b *bench) order() error {
	const perMinute = 1 << 32
	b.part("standard", func() error {
		return b.orderOn("Standard", consts.Standard, budget.AccountLimits{Requests: perMinute, Transactions: perMinute})
	})
	b.part("premium", func() error {
		return b.orderOn("Premium", consts.Premium, budget.AccountLimits{Sends: perMinute, SendBurst: perMinute})
	})
	return nil
}

func (b *bench) orderOn(name string, tier consts.Tier, limits budget.AccountLimits) error {
	work := "Admit and release an order, " + name
	shared, err := budget.New(budget.Config{})
	if err != nil {
		return err
	}
	account, err := shared.Account(budget.AccountConfig{L1Address: "0x1", Tier: tier, Signer: true, Limits: limits})
	if err != nil {
		return err
	}
	ours := measure.Try(func() error {
		permit, err := account.Send(context.Background(), budget.Order, consts.TxCreateOrder)
		permit.Release()
		return err
	})
	if err := ours(1); err != nil {
		return err
	}
	rates, pauses := limitsPassed(shared.Pool())
	t, err := b.race(ours, waitInARow(rates+pauses), waitInARow(rates))
	if err != nil {
		return err
	}
	b.Add(
		report.Faster(work, t[0], fmt.Sprintf("%d x/time/rate, for all its limits", rates+pauses), t[1]).AtLeast(3),
		report.Faster(work, t[0], fmt.Sprintf("%d x/time/rate, for its rates alone", rates), t[2]),
	)
	return b.noAllocs(work, ours)
}

// limitsPassed counts the rates that a Budget's requests were charged to, and the pauses that they
// had to pass: the firewall's, and that of each venue limit among those rates.
func limitsPassed(pool *ratelimit.Pool) (rates, pauses int) {
	charged := map[string]bool{}
	for _, s := range pool.Status() {
		if s.Taken > 0 {
			charged[s.Name] = true
		}
	}
	for _, s := range pool.Status() {
		if of, ok := strings.CutSuffix(s.Name, "/pause"); ok && charged[of] || strings.Contains(s.Name, "firewall") {
			pauses++
		}
	}
	return len(charged), pauses
}
