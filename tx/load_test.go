package tx_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx"
	"github.com/paceline/paceline/venue/lighter"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

// flood runs work on n goroutines, again and again, until ctx ends.
func flood(ctx context.Context, group *sync.WaitGroup, n int, work func()) {
	for range n {
		group.Go(func() {
			for ctx.Err() == nil {
				work()
			}
		})
	}
}

func (d *desk) read(ctx context.Context) {
	if _, err := d.REST.OrderBookOrders(ctx, d.eth.ID, 1); err != nil {
		assert.ErrorIs(d.t, err, context.DeadlineExceeded)
		time.Sleep(time.Second)
	}
}

// churn places an order and cancels it.
func (d *desk) churn(ctx context.Context, c *lighter.Client) {
	o, err := c.Place(ctx, d.bid())
	if err == nil {
		_, err = c.Cancel(ctx, o)
	}
	if err != nil {
		assert.ErrorIs(d.t, err, context.DeadlineExceeded)
		time.Sleep(100 * time.Millisecond)
	}
}

// arrivals returns when requests of some kinds reached the venue, from a time on.
func (d *desk) arrivals(from time.Time, kinds ...sim.Kind) (times []time.Time) {
	for _, a := range d.venue.Log(kinds...) {
		if !a.At.Before(from) {
			times = append(times, a.At)
		}
	}
	return times
}

func TestStandardFloodedWithReadsAndOrdersIsNeverRefusedAndUsesItsBudget(t *testing.T) {
	for _, algorithm := range sim.Algorithms() {
		t.Run(algorithm.String(), func(t *testing.T) {
			venue := sim.Config{Jitter: 150 * time.Millisecond, AckMedian: 400 * time.Millisecond, Algorithm: algorithm}
			trade(t, setup{venue: venue}, func(t *testing.T, d *desk) {
				time.Sleep(time.Minute + 10*time.Second) // so that the count has only the flood in it
				var group sync.WaitGroup
				began, ctx := time.Now(), d.within(5*time.Minute)
				flood(ctx, &group, 8, func() { d.read(ctx) })
				flood(ctx, &group, 8, func() {
					if _, err := d.Place(ctx, tx.Limit(d.eth, model.Buy, lot, dec("2000")).IOC()); err != nil {
						time.Sleep(100 * time.Millisecond)
					}
				})
				group.Wait()

				const allowed = 5 * 56 // 60 a minute, less the reserve for cancels
				reads, sends := len(d.arrivals(began, sim.Read)), len(d.arrivals(began, sim.Send))
				t.Logf("%d reads and %d orders: %.1f%% of %d", reads, sends, 100*float64(reads+sends)/allowed, allowed)
				require.GreaterOrEqual(t, float64(reads+sends), 0.97*allowed)
				require.GreaterOrEqual(t, min(reads, sends), 5*18, "neither starves the other")
				d.neverRefused()
			})
		})
	}
}

func TestOnStandardAnOrderEveryThreeSecondsNeverWaitsForReads(t *testing.T) {
	const jitter = 150 * time.Millisecond
	trade(t, setup{venue: sim.Config{Jitter: jitter}}, func(t *testing.T, d *desk) {
		var group sync.WaitGroup
		ctx := d.within(5 * time.Minute)
		flood(ctx, &group, 8, func() { d.read(ctx) })
		var longest time.Duration
		for ctx.Err() == nil {
			began := time.Now()
			placed := d.startPlace(tx.Limit(d.eth, model.Buy, lot, dec("2000")).IOC())
			for d.Headroom().Queued > 0 {
				time.Sleep(time.Millisecond)
			}
			longest = max(longest, time.Since(began))
			assert.NoError(t, placed.result())
			time.Sleep(3*time.Second - time.Since(began))
		}
		group.Wait()
		t.Logf("%d orders beside %d reads; the longest wait to leave was %v", len(d.sent()), d.reads("orderBookOrders"), longest)
		require.LessOrEqual(t, longest, 100*time.Millisecond)
		d.neverRefused()
	})
}

func TestACancelAllLeavesAtOnceWithEveryOrdinaryLimitSpent(t *testing.T) {
	for _, tier := range []sim.Tier{sim.Standard, sim.Premium} {
		t.Run(string(tier), func(t *testing.T) {
			trade(t, setup{tier: tier, quota: 1e6, client: patient}, func(t *testing.T, d *desk) {
				o := d.rest(d.bid())
				var group sync.WaitGroup
				ctx := d.within(50 * time.Second)
				flood(ctx, &group, 4, func() { d.read(ctx) })
				for range 2900 {
					d.spend(budget.Cancel)
					time.Sleep(10 * time.Millisecond)
				}
				d.spend(budget.Cancel)
				d.startPlace(d.bid())
				d.startCancel(o)
				require.Equal(t, 2, d.Headroom().Queued)

				all := start(func() (*tx.Action, error) { return d.CancelAll(d.ctx, model.AllMarkets) })
				require.NoError(t, all.result())
				require.Equal(t, trip, all.took)
				group.Wait()
				d.neverRefused()
			})
		})
	}
}

func TestOnPremiumReadsAndSendsDoNotDelayEachOther(t *testing.T) {
	trade(t, setup{tier: sim.Premium}, func(t *testing.T, d *desk) {
		d.spend(budget.Cancel)
		read := start(func() (model.BookOrders, error) { return d.REST.OrderBookOrders(d.ctx, d.eth.ID, 1) })
		require.NoError(t, read.result())
		require.Equal(t, trip, read.took)

		var group sync.WaitGroup
		ctx := d.within(70 * time.Second)
		flood(ctx, &group, 8, func() { d.read(ctx) })
		time.Sleep(55 * time.Second)
		placed := d.startPlace(d.bid())
		require.NoError(t, placed.result())
		require.Equal(t, trip, placed.took)
		group.Wait()
		d.neverRefused()
	})
}

func TestSubAccountsAndTransportsShareOneBudget(t *testing.T) {
	venue := jittery
	venue.Accounts = []sim.Account{{L1Address: "0xAb"}, {L1Address: "0xAb"}}
	trade(t, setup{venue: venue}, func(t *testing.T, d *desk) {
		other := d.connect(account + 1)
		require.Same(t, d.Budget, other.Budget)
		require.Equal(t, 1, d.reads("accountLimits"))
		var group sync.WaitGroup
		ctx, ioc := d.within(3*time.Minute), tx.Limit(d.eth, model.Buy, lot, dec("2000")).IOC()
		flood(ctx, &group, 2, func() { d.churn(ctx, d.Client) })
		flood(ctx, &group, 2, func() {
			if _, err := other.Batch(ctx, ioc, ioc); err != nil {
				time.Sleep(100 * time.Millisecond)
			}
		})
		group.Wait()
		require.GreaterOrEqual(t, len(d.sent()), 3*35)
		d.neverRefused()
	})
}

func TestPremiumCarriesTenTimesItsRequestLimit(t *testing.T) {
	span := 130 * time.Second
	if testing.Short() || raceDetector {
		span = 10 * time.Second
	}
	venue := sim.Config{Jitter: 150 * time.Millisecond, TrustSignatures: true}
	trade(t, setup{tier: sim.Premium, quota: 1e7, venue: venue}, func(t *testing.T, d *desk) {
		var group sync.WaitGroup
		began, ctx := time.Now(), d.within(span)
		flood(ctx, &group, 256, func() { d.churn(ctx, d.Client) })
		group.Wait()

		var stall time.Duration
		times := d.arrivals(began, sim.Send)
		for i := 1; i < len(times); i++ {
			stall = max(stall, times[i].Sub(times[i-1]))
		}
		rate := float64(d.venue.Stats().Accepted) / span.Minutes()
		t.Logf("%.0f transactions a minute in %.0f requests; the longest stall was %v", rate, float64(len(times))/span.Minutes(), stall)
		require.GreaterOrEqual(t, rate, 40_000.0)
		require.LessOrEqual(t, stall, 2*time.Second)
		d.neverRefused()
	})
}

func TestMemoryIsBoundedOnAVenueThatTellsNothing(t *testing.T) {
	if testing.Short() || raceDetector {
		t.Skip("it takes 20,000 transactions")
	}
	trade(t, setup{tier: sim.Premium, quota: 1e7, hook: bare, client: lighter.Config{Tier: consts.Premium}, venue: sim.Config{TrustSignatures: true}}, func(t *testing.T, d *desk) {
		resting := d.place(d.bid())
		batch := slices.Repeat([]tx.Request{tx.Limit(d.eth, model.Buy, lot, dec("2000")).IOC()}, 50)
		for range 400 {
			_, err := d.Batch(d.ctx, batch...)
			require.NoError(t, err)
		}
		require.LessOrEqual(t, len(d.OpenOrders()), 1<<14)
		_, err := resting.Wait(d.ctx)
		require.ErrorIs(t, err, tx.ErrUntracked)

		require.NoError(t, d.startCancel(resting).result(), "a forgotten order can still be cancelled")
		require.Empty(t, d.venue.OpenOrders(account))
	})
}
