package redislimit_test

import (
	"context"
	"flag"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/ratelimit"
	"github.com/paceline/paceline/ratelimit/redislimit"
	"github.com/paceline/paceline/ratelimit/redislimit/redistest"
)

var timeShares = flag.Bool("shares", false, "compare the throughput of three processes with that of one")

// saturate runs callers on each gate for a time, and returns how many requests each gate admitted.
func saturate(t *testing.T, d, work time.Duration, gates ...ratelimit.Gate) []int64 {
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(d, cancel)
	counts := make([]int64, len(gates))
	var callers sync.WaitGroup
	for i, gate := range gates {
		for range 8 {
			callers.Go(func() {
				for {
					permit, err := gate.Wait(ctx)
					if err != nil {
						assert.ErrorIs(t, err, context.Canceled)
						return
					}
					atomic.AddInt64(&counts[i], 1)
					time.Sleep(work)
					permit.Release()
				}
			})
		}
	}
	callers.Wait()
	return counts
}

func TestDistantProcessGetsItsShare(t *testing.T) {
	if !*timeShares && (os.Getenv("CI") != "true" || testing.Short()) {
		t.Skip("it compares throughputs in real time, with -shares or CI=true")
	}
	t.Parallel()
	for kind, q := range map[ratelimit.Kind]ratelimit.Quota{
		ratelimit.KindGCRA:     ratelimit.PerSecond(10).WithBurst(3),
		ratelimit.KindWindow:   {Limit: 6, Period: 50 * time.Millisecond},
		ratelimit.KindInflight: ratelimit.Concurrent(6),
	} {
		t.Run(string(kind), func(t *testing.T) {
			l, far, near := linked(t)
			l.latency.Store(int64(3 * time.Millisecond))
			third := open(t, l.server.URL())
			gate := func(s *redislimit.Store, name string) ratelimit.Gate { return share(t, s, name, makers[kind](q)).Gate }
			// The work is long beside the delays of a busy machine, which would count as lost throughput.
			const span, work = 5450 * time.Millisecond, 500 * time.Millisecond
			alone := make(chan []int64)
			go func() { alone <- saturate(t, span, work, gate(third, "alone")) }()
			counts := saturate(t, span, work, gate(far, "shared"), gate(near, "shared"), gate(third, "shared"))
			one, together := (<-alone)[0], counts[0]+counts[1]+counts[2]
			t.Logf("one process got %d, and three %v", one, counts)
			assert.GreaterOrEqual(t, 10*together, 9*one)
			assert.GreaterOrEqual(t, 6*slices.Min(counts), together, "each gets at least one of every six that come free at once")
		})
	}
}

func TestLargeRequestIsNotStarvedBySmallOnes(t *testing.T) {
	_, a, b := pair(t)
	q := ratelimit.PerSecond(50).WithBurst(20)
	small, large := share(t, a, "pace", ratelimit.NewGCRA(q)), share(t, b, "pace", ratelimit.NewGCRA(q))
	small.spend(20)
	ctx, stop := context.WithCancel(t.Context())
	var flood sync.WaitGroup
	defer flood.Wait()
	defer stop()
	for range 8 {
		flood.Go(func() {
			for ctx.Err() == nil {
				_ = small.Do(ctx, func(context.Context) error { return nil })
			}
		})
	}
	eventually(t, "the flood is served", func() bool { return small.Pool().Status()[0].Waited > 0 })
	for range 3 {
		large.await(15)
	}
}

func TestTurnOfAnOrdinaryWaiterLeavesTheReserveFree(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	urgent, ordinary := window(t, open(t, server.URL()), tenADay), window(t, open(t, server.URL()), tenADay)
	urgent.spend(6)
	ctx, cancel := context.WithCancel(t.Context())
	left := make(chan error)
	go func() {
		_, err := gateOf(t, ordinary.Pool(), ordinary.limit.Leaving(2)).For("", 3).Wait(ctx)
		left <- err
	}()
	eventually(t, "it waits", func() bool { return ordinary.Pool().Status()[0].Waiting == 1 })

	_, err := gateOf(t, urgent.Pool(), urgent.limit.Leaving(2)).Try(t.Context())
	require.ErrorIs(t, err, ratelimit.ErrLimited, "an equal waits its turn")
	urgent.take(4)
	cancel()
	assert.ErrorIs(t, <-left, context.Canceled)
}
