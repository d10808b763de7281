package ratelimit_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/ratelimit"
)

// pending is a Wait under way.
type pending struct {
	done   chan struct{}
	permit ratelimit.Permit
	err    error
	took   time.Duration
}

// enqueue starts a Wait, and returns once it has passed or is in the queue.
func enqueue(ctx context.Context, gate ratelimit.Gate) *pending {
	p, start := &pending{done: make(chan struct{})}, time.Now()
	go func() {
		defer close(p.done)
		p.permit, p.err = gate.Wait(ctx)
		p.took = time.Since(start)
	}()
	synctest.Wait()
	return p
}

func (p *pending) passesAfter(t *testing.T, want time.Duration) {
	t.Helper()
	<-p.done
	require.NoError(t, p.err)
	require.Equal(t, want, p.took)
}

func (p *pending) failsAfter(t *testing.T, want time.Duration, reason error) {
	t.Helper()
	<-p.done
	require.ErrorIs(t, p.err, reason)
	require.Equal(t, want, p.took)
}

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

// spentGCRA returns a pool with a limit of one a second that has just been emptied.
func spentGCRA(t *testing.T, burst int64) (*ratelimit.Pool, ratelimit.Limit) {
	pool := ratelimit.NewPool()
	limit := pool.Add("rate", ratelimit.NewGCRA(ratelimit.PerSecond(1).WithBurst(burst)))
	require.True(t, gateOf(t, pool, 0, limit).For("", burst).Allow())
	return pool, limit
}

func TestWaitersLeaveByPriorityAndThenArrival(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, limit := spentGCRA(t, 1)
		low, otherLow, high := gateOf(t, pool, 0, limit), gateOf(t, pool, 0, limit), gateOf(t, pool, 1, limit)
		a, b, c, d := enqueue(t.Context(), low), enqueue(t.Context(), otherLow), enqueue(t.Context(), low), enqueue(t.Context(), high)
		for i, p := range []*pending{d, a, b, c} {
			p.passesAfter(t, time.Duration(i+1)*time.Second)
		}
		require.Equal(t, ratelimit.Counts{Taken: 5, Waited: 4, WaitTime: 10 * time.Second}, pool.Status()[0].Counts)
	})
}

func TestAWaiterHoldsBackOnlyThoseWhoNeedWhatItLacks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, scarce := spentGCRA(t, 10)
		plenty := pool.Add("plenty", ratelimit.NewGCRA(ratelimit.Unlimited))
		heavy := enqueue(t.Context(), gateOf(t, pool, 0, scarce, plenty).For("", 10))
		light := enqueue(t.Context(), gateOf(t, pool, 0, scarce))
		require.True(t, gateOf(t, pool, 0, plenty).Allow())
		time.Sleep(5 * time.Second)
		require.False(t, gateOf(t, pool, 0, scarce).Allow(), "there is room, but it is being saved for the heavy one")
		require.Equal(t, 2, pool.Status()[0].Waiting)
		heavy.passesAfter(t, 10*time.Second)
		light.passesAfter(t, 11*time.Second)
	})
}

func TestACancelledWaiterMakesWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, limit := spentGCRA(t, 10)
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(3*time.Second, cancel)
		heavy := enqueue(ctx, gateOf(t, pool, 0, limit).For("", 10))
		light := enqueue(t.Context(), gateOf(t, pool, 0, limit))
		heavy.failsAfter(t, 3*time.Second, context.Canceled)
		light.passesAfter(t, 3*time.Second)
	})
}

func TestADeadlineThatCannotBeMetFailsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, limit := spentGCRA(t, 1)
		low, high := gateOf(t, pool, 0, limit), gateOf(t, pool, 1, limit)
		enqueue(t.Context(), high)
		enqueue(t.Context(), low)

		late := enqueue(within(t, 2500*time.Millisecond), low)
		late.failsAfter(t, 0, context.DeadlineExceeded)
		require.Equal(t, ratelimit.LimitError{Limit: "rate", Wait: 3 * time.Second, Reason: ratelimit.ErrDeadline}, refusalOf(t, late.err))

		overtaken := enqueue(within(t, 3500*time.Millisecond), low)
		enqueue(within(t, 2500*time.Millisecond), high).passesAfter(t, 2*time.Second)
		overtaken.failsAfter(t, 3500*time.Millisecond, ratelimit.ErrDeadline)
	})
}

func TestEachGateBoundsItsOwnWaiters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, limit := spentGCRA(t, 1)
		reads, err := pool.Gate(ratelimit.GateConfig{MaxWaiters: 1}, limit)
		require.NoError(t, err)
		first := enqueue(t.Context(), reads)
		enqueue(t.Context(), reads).failsAfter(t, 0, ratelimit.ErrQueueFull)
		enqueue(t.Context(), gateOf(t, pool, 1, limit)).passesAfter(t, time.Second)
		first.passesAfter(t, 2*time.Second)
	})
}

func TestWaitersSeeChangesAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, limit := spentGCRA(t, 10)
		pause := pool.Add("pause", new(ratelimit.Cooldown))
		gate := gateOf(t, pool, 0, limit, pause)

		faster := enqueue(t.Context(), gate.For("", 10))
		require.NoError(t, limit.SetQuota(ratelimit.PerSecond(5).WithBurst(10)))
		faster.passesAfter(t, 2*time.Second)

		paused := enqueue(t.Context(), gate)
		require.True(t, pause.Pause("", time.Minute))
		paused.passesAfter(t, time.Minute)

		require.True(t, gate.For("", 9).Allow())
		reset := enqueue(t.Context(), gate.For("", 10))
		limit.Reset("")
		reset.passesAfter(t, 0)

		tooLarge := enqueue(t.Context(), gate.For("", 10))
		require.NoError(t, limit.SetQuota(ratelimit.PerSecond(5).WithBurst(5)))
		tooLarge.failsAfter(t, 0, ratelimit.ErrBadCost)
	})
}
