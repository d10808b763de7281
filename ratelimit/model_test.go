package ratelimit_test

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/paceline/paceline/ratelimit"
)

// The property tests are seeded. Pass -rapid.seed to try others.
func init() { _ = flag.Set("rapid.seed", "1") }

// naiveRequest is a request in a queue that is a plain list, scanned whole at every step.
type naiveRequest struct {
	*pending
	priority int
	needs    []int // indexes of limiters
	key      string
	cancel   context.CancelFunc
}

// perKey is a keyed limiter that is too plain to be wrong.
type perKey struct {
	ratelimit.Limiter
	create func() ratelimit.Limiter
	keys   map[string]ratelimit.Limiter
}

func (k perKey) of(key string) ratelimit.Limiter {
	if k.keys[key] == nil {
		k.keys[key] = k.create()
	}
	return k.keys[key]
}

func (k perKey) Spec() ratelimit.Spec {
	spec := k.Limiter.Spec()
	spec.Keyed = true
	return spec
}

func (k perKey) Delay(now ratelimit.Instant, c ratelimit.Charge) time.Duration {
	return k.of(c.Key).Delay(now, c)
}
func (k perKey) Take(now ratelimit.Instant, c ratelimit.Charge) { k.of(c.Key).Take(now, c) }
func (k perKey) Settle(now ratelimit.Instant, c ratelimit.Charge, o ratelimit.Outcome) {
	k.of(c.Key).Settle(now, c, o)
}

func drawLimiter(t *rapid.T) func() ratelimit.Limiter {
	n, seconds := rapid.Int64Range(1, 3).Draw(t, "limit"), rapid.Int64Range(1, 4).Draw(t, "seconds")
	q := ratelimit.Quota{Limit: n, Period: time.Duration(n*seconds) * time.Second, Burst: n}
	create := []func() ratelimit.Limiter{
		func() ratelimit.Limiter { return ratelimit.NewGCRA(q) },
		func() ratelimit.Limiter { return ratelimit.NewWindow(q) },
		func() ratelimit.Limiter { return ratelimit.NewInflight(ratelimit.Concurrent(n)) },
	}[rapid.IntRange(0, 2).Draw(t, "kind")]
	if rapid.Bool().Draw(t, "keyed") {
		return func() ratelimit.Limiter { return perKey{create(), create, map[string]ratelimit.Limiter{}} }
	}
	return create
}

// With equal costs the rule is simple: at every instant, go down the queue and admit whoever fits.
func TestTheQueueMatchesANaiveList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			pool, start := ratelimit.NewPool(), time.Now()
			var (
				limits        []ratelimit.Limit
				twins         []ratelimit.Limiter
				gates         []ratelimit.Gate
				shapes        []naiveRequest
				waiting, held []*naiveRequest
				admittedAt    = map[*naiveRequest]time.Duration{}
			)
			for i := range 3 {
				create := drawLimiter(t)
				limits, twins = append(limits, pool.Add(fmt.Sprint(i), create())), append(twins, create())
			}
			for range 4 {
				shape := naiveRequest{
					priority: rapid.IntRange(0, 2).Draw(t, "priority"),
					needs:    rapid.SliceOfNDistinct(rapid.IntRange(0, 2), 1, 3, rapid.ID).Draw(t, "needs"),
				}
				var needed []ratelimit.Limit
				for _, i := range shape.needs {
					needed = append(needed, limits[i])
				}
				shapes, gates = append(shapes, shape), append(gates, gateOf(t, pool, shape.priority, needed...))
			}
			ctx, cancelAll := context.WithCancel(context.Background())
			defer cancelAll()

			check := func() {
				synctest.Wait()
				now := time.Since(start)
				slices.SortStableFunc(waiting, func(a, b *naiveRequest) int { return cmp.Compare(b.priority, a.priority) })
				waiting = slices.DeleteFunc(waiting, func(r *naiveRequest) bool {
					charge := ratelimit.Charge{Key: r.key, N: 1}
					fits := !slices.ContainsFunc(r.needs, func(i int) bool { return twins[i].Delay(now, charge) > 0 })
					select {
					case <-r.done:
						require.True(t, fits, "admitted too early, or out of turn")
						require.NoError(t, r.err)
					default:
						require.False(t, fits, "left waiting although it fits")
						return false
					}
					for _, i := range r.needs {
						twins[i].Take(now, charge)
					}
					held, admittedAt[r] = append(held, r), now
					return true
				})
			}
			pick := func(from *[]*naiveRequest) *naiveRequest {
				i := rapid.IntRange(0, len(*from)-1).Draw(t, "which")
				r := (*from)[i]
				*from = slices.Delete(*from, i, i+1)
				return r
			}
			for range 80 {
				switch action := rapid.IntRange(0, 9).Draw(t, "action"); {
				case action < 4:
					i := rapid.IntRange(0, len(gates)-1).Draw(t, "gate")
					r := shapes[i]
					r.key = rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "key")
					own, cancel := context.WithCancel(ctx)
					r.pending, r.cancel = enqueue(own, gates[i].For(r.key, 1)), cancel
					waiting = append(waiting, &r)
				case action < 7 && len(held) > 0:
					r, outcome := pick(&held), ratelimit.Outcome{Sent: rapid.Bool().Draw(t, "sent")}
					r.permit.Settle(outcome)
					for _, i := range r.needs {
						twins[i].Settle(time.Since(start), ratelimit.Charge{Key: r.key, N: 1, At: admittedAt[r]}, outcome)
					}
				case action == 7 && len(waiting) > 0:
					r := pick(&waiting)
					r.cancel()
					<-r.done
					require.ErrorIs(t, r.err, context.Canceled)
				default:
					time.Sleep(time.Second)
				}
				check()
			}
		})
	})
}

// With unequal costs, and a Store that refuses at random, no waiter is lost and no limit is passed.
func TestEveryWaiterPassesWithinTheLimits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			const limit, period = 10, 5 * time.Second
			var store ratelimit.Store
			if rapid.Bool().Draw(t, "shared") {
				store = &scriptedStore{latency: time.Millisecond, waits: rapid.SliceOfN(
					rapid.SampledFrom([]time.Duration{0, time.Second, 7 * time.Second}), 0, 40).Draw(t, "refusals")}
			}
			pool := ratelimit.NewSharedPool(store)
			window := pool.Add("window", ratelimit.NewWindow(ratelimit.Quota{Limit: limit, Period: period}))
			rate := pool.Add("rate", ratelimit.NewGCRA(ratelimit.PerSecond(3).WithBurst(limit)))
			slots := pool.Add("slots", ratelimit.NewInflight(ratelimit.Concurrent(2))).Costing(1)
			gates := []ratelimit.Gate{
				gateOf(t, pool, 0, window.Leaving(2), rate), gateOf(t, pool, 0, slots, window),
				gateOf(t, pool, 1, rate, slots, window), gateOf(t, pool, 2, window),
			}

			type passage struct {
				at time.Time
				n  int64
			}
			const requests = 40
			passed := make(chan passage, requests)
			for range requests {
				n := rapid.Int64Range(1, limit-2).Draw(t, "n")
				gate := rapid.SampledFrom(gates).Draw(t, "gate").For("", n)
				patience := rapid.SampledFrom([]time.Duration{time.Hour, time.Hour, 3 * time.Second}).Draw(t, "patience")
				go func() {
					ctx, cancel := context.WithTimeout(context.Background(), patience)
					defer cancel()
					permit, err := gate.Wait(ctx)
					at := time.Now()
					if err != nil {
						n = 0
					}
					time.Sleep(300 * time.Millisecond)
					permit.Release()
					if err != nil && patience == time.Hour {
						n = limit + 1 // it was lost, which fails the check below
					}
					passed <- passage{at, n}
				}()
				time.Sleep(time.Duration(rapid.IntRange(0, 2).Draw(t, "gap")) * 500 * time.Millisecond)
			}
			var all []passage
			for range requests {
				all = append(all, <-passed)
			}
			for _, first := range all {
				var sum int64
				for _, p := range all {
					if d := p.at.Sub(first.at); d >= 0 && d < period {
						sum += p.n
					}
				}
				require.LessOrEqual(t, sum, int64(limit))
			}
			time.Sleep(time.Minute)
			for _, s := range pool.Status() {
				require.Equal(t, max(s.Spec.Quota.Limit, s.Spec.Quota.Burst), s.Remaining, s.Name)
			}
		})
	})
}
