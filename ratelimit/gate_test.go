package ratelimit_test

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/ratelimit"
)

func gateOf(t require.TestingT, p *ratelimit.Pool, priority int, limits ...ratelimit.Limit) ratelimit.Gate {
	g, err := p.Gate(ratelimit.GateConfig{Priority: priority}, limits...)
	require.NoError(t, err)
	return g
}

func composed(t require.TestingT, limiters ...ratelimit.Limiter) ratelimit.Gate {
	g, err := ratelimit.Compose(limiters...)
	require.NoError(t, err)
	return g
}

func refusalOf(t *testing.T, err error) ratelimit.LimitError {
	t.Helper()
	var refusal *ratelimit.LimitError
	require.ErrorAs(t, err, &refusal)
	return *refusal
}

func TestBadQuotasAreNamed(t *testing.T) {
	for _, q := range []ratelimit.Quota{
		{}, ratelimit.PerSecond(0), ratelimit.PerMinute(-1), ratelimit.PerHour(1).WithBurst(-1),
		{Limit: 1}, {Limit: 1, Period: -1}, {Limit: 1, Period: math.MaxInt64}, ratelimit.PerDay(1).WithBurst(1 << 40),
	} {
		for _, l := range []ratelimit.Limiter{ratelimit.NewGCRA(q), ratelimit.NewWindow(q)} {
			pool := ratelimit.NewPool()
			_, err := pool.Gate(ratelimit.GateConfig{}, pool.Add("uploads", l))
			require.ErrorIs(t, err, ratelimit.ErrBadQuota, "%#v", q)
			require.ErrorContains(t, err, "uploads")
		}
	}
}

func TestAGateRefusesLimitsThatDoNotGoTogether(t *testing.T) {
	pool := ratelimit.NewPool()
	bytes := pool.Add("bytes", ratelimit.NewGCRA(ratelimit.PerSecond(1).In(ratelimit.Bytes)))
	tokens := pool.Add("tokens", ratelimit.NewGCRA(ratelimit.PerSecond(1).In(ratelimit.Tokens)))
	_, err := pool.Gate(ratelimit.GateConfig{}, bytes, tokens)
	require.ErrorIs(t, err, ratelimit.ErrMixedUnits)
	_, err = pool.Gate(ratelimit.GateConfig{}, bytes, bytes)
	require.ErrorContains(t, err, "twice")
	_, err = ratelimit.NewPool().Gate(ratelimit.GateConfig{}, bytes)
	require.ErrorContains(t, err, "own pool")
}

func TestAnImpossibleCostFailsAtOnce(t *testing.T) {
	gate := composed(t, ratelimit.NewWindow(ratelimit.PerMinute(10)))
	for _, n := range []int64{11, -1, math.MaxInt64} {
		_, err := gate.For("", n).Wait(t.Context())
		require.ErrorIs(t, err, ratelimit.ErrBadCost)
		require.Equal(t, "window", refusalOf(t, err).Limit)
	}
	require.EqualValues(t, 10, gate.Remaining())
}

func TestUnlimitedAdmitsEverything(t *testing.T) {
	q := ratelimit.Unlimited
	gate := composed(t, ratelimit.NewGCRA(q), ratelimit.NewWindow(q), ratelimit.NewInflight(q), new(ratelimit.Cooldown))
	for range 1000 {
		require.True(t, gate.For("", ratelimit.MaxUnits).Allow())
	}
}

func TestAWindowHoldsAChargeUntilAPeriodAfterItsRelease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, start := composed(t, ratelimit.NewWindow(ratelimit.PerMinute(1))), time.Now()
		permit, err := gate.Wait(t.Context())
		require.NoError(t, err)
		time.AfterFunc(7*time.Second, permit.Release)
		_, err = gate.Wait(t.Context())
		require.NoError(t, err)
		require.Equal(t, 67*time.Second, time.Since(start))
	})
}

func TestARequestTakesAllItsLimitsOrNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := composed(t, ratelimit.NewWindow(ratelimit.PerMinute(5)), ratelimit.NewGCRA(ratelimit.PerSecond(1)))
		require.True(t, gate.Allow())
		_, err := gate.Try(t.Context())
		require.Equal(t, ratelimit.LimitError{Limit: "gcra", Wait: time.Second, Reason: ratelimit.ErrLimited}, refusalOf(t, err))
		require.EqualValues(t, 4, gate.Limits()[0].Remaining(""))
	})
}

func TestAPermitEndsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := composed(t, ratelimit.NewInflight(ratelimit.Concurrent(2)), ratelimit.NewWindow(ratelimit.PerMinute(5)))
		remaining := func() [2]int64 { return [2]int64{gate.Limits()[0].Remaining(""), gate.Limits()[1].Remaining("")} }
		released, _ := gate.Wait(t.Context())
		rolledBack, _ := gate.Wait(t.Context())
		require.Equal(t, ratelimit.UntilRelease, gate.Delay())
		released.Release()
		released.Release()
		released.Rollback()
		require.Equal(t, [2]int64{1, 3}, remaining())
		rolledBack.Rollback()
		rolledBack.Release()
		require.Equal(t, [2]int64{2, 4}, remaining())
	})
}

func TestOperationsCostOneBesideAMeteredLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := composed(t, ratelimit.NewWindow(ratelimit.PerMinute(10)), ratelimit.NewWindow(ratelimit.PerMinute(1000).In(ratelimit.Tokens)))
		permit, err := gate.For("", 300).Wait(t.Context())
		require.NoError(t, err)
		permit.Settle(ratelimit.Outcome{Sent: true, Used: 120})
		require.EqualValues(t, 9, gate.Limits()[0].Remaining(""))
		require.EqualValues(t, 880, gate.Limits()[1].Remaining(""))
		require.EqualValues(t, 2, gate.For("", 300).Remaining())
	})
}

func TestAReserveStaysFreeForUrgentRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := ratelimit.NewPool()
		window := pool.Add("requests", ratelimit.NewWindow(ratelimit.PerMinute(10)))
		ordinary, urgent := gateOf(t, pool, 0, window.Leaving(2)), gateOf(t, pool, 1, window)
		require.True(t, ordinary.For("", 8).Allow())
		require.False(t, ordinary.Allow())
		require.True(t, urgent.For("", 2).Allow())
		require.False(t, urgent.Allow())
	})
}

func TestIdlenessEarnsOneAllowanceForACrowd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := composed(t, ratelimit.NewWindow(ratelimit.PerMinute(60)))
		time.Sleep(10 * time.Minute)
		var (
			passed atomic.Int64
			crowd  sync.WaitGroup
		)
		for range 300 {
			crowd.Go(func() {
				if permit, err := gate.Wait(t.Context()); err == nil {
					passed.Add(1)
					permit.Release()
				}
			})
		}
		for minute := range int64(5) {
			time.Sleep(time.Minute - 1)
			require.Equal(t, 60*(minute+1), passed.Load())
			time.Sleep(time.Nanosecond)
		}
		crowd.Wait()
	})
}

func TestForceChargesPastTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := composed(t, ratelimit.NewGCRA(ratelimit.PerSecond(1)))
		for range 3 {
			permit := gate.Force()
			permit.Release()
		}
		require.Equal(t, 3*time.Second, gate.Delay())
	})
}

func TestAFreeGateDoesNotAllocate(t *testing.T) {
	q := ratelimit.Quota{Limit: 1 << 30, Period: time.Microsecond, Burst: 1 << 30}
	gate := composed(t, ratelimit.NewGCRA(q), ratelimit.NewWindow(q), ratelimit.NewInflight(ratelimit.Concurrent(1)), new(ratelimit.Cooldown))
	ctx, failed := context.Background(), false
	require.Zero(t, testing.AllocsPerRun(10_000, func() {
		permit, err := gate.Wait(ctx)
		permit.Release()
		failed = failed || err != nil || !gate.Allow()
	}))
	require.False(t, failed)
}
