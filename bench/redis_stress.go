package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/paceline/paceline/bench/internal/measure"
	"github.com/paceline/paceline/bench/internal/report"
	"github.com/paceline/paceline/ratelimit"
	"github.com/paceline/paceline/ratelimit/redislimit"
)

// sharedGate returns one process's gate of one limiter.
func sharedGate(ctx context.Context, addr, namespace string, l ratelimit.Limiter) (ratelimit.Gate, *redislimit.Store, error) {
	store, err := redislimit.Open(ctx, redislimit.Config{URL: "redis://" + addr, Namespace: namespace})
	if err != nil {
		return ratelimit.Gate{}, nil, err
	}
	pool := ratelimit.NewSharedPool(store)
	gate, err := pool.Gate(ratelimit.GateConfig{}, pool.Add("rate", l))
	if err = errors.Join(err, store.Err()); err != nil {
		return gate, nil, errors.Join(err, store.Close())
	}
	return gate, store, nil
}

// redisQueue measures how much of a limit the callers of Wait get when Redis is far away.
func (b *bench) redisQueue() error {
	gcra := func(q ratelimit.Quota) ratelimit.Limiter { return ratelimit.NewGCRA(q) }
	window := func(q ratelimit.Quota) ratelimit.Limiter { return ratelimit.NewWindow(q) }
	b.part("gcra", func() error { return b.farQueue("a GCRA", 1, gcra) })
	b.part("3-processes", func() error { return b.farQueue("a GCRA of 3 processes", 3, gcra) })
	b.part("window", func() error { return b.farQueue("a Window", 1, window) })
	return nil
}

func (b *bench) farQueue(name string, processes int, create func(ratelimit.Quota) ratelimit.Limiter) error {
	const perSecond = 2000
	server, err := startRedis(b.ctx)
	if err != nil {
		return err
	}
	defer server.Close()
	far, stop, err := delayAnswers(server.addr, 5*time.Millisecond)
	if err != nil {
		return err
	}
	defer stop()
	gates := make([]ratelimit.Gate, processes)
	for p := range gates {
		var store *redislimit.Store
		if gates[p], store, err = sharedGate(b.ctx, far, "queue", create(ratelimit.PerSecond(perSecond))); err != nil {
			return err
		}
		defer store.Close()
	}
	rate, err := waitRate(b.ctx, gates)
	row := report.Row{Work: "`Wait` with Redis 5 ms away, " + name, Ours: report.Count(rate) + " a second", Beside: "the limit, " + report.Count(perSecond)}
	row.Result = fmt.Sprintf("%.1f%%", 100*float64(rate)/perSecond)
	b.Add(row.Wanting("≥ 95%", 100*rate >= 95*perSecond))
	return err
}

// waitRate returns how many requests a second pass for a crowd at each gate, once any burst is spent.
func waitRate(ctx context.Context, gates []ratelimit.Gate) (int, error) {
	const crowd, warmUp, seconds = 500, 700 * time.Millisecond, 3
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var (
		callers errgroup.Group
		passed  atomic.Int64
	)
	for i := range crowd * len(gates) {
		callers.Go(func() error {
			for {
				permit, err := gates[i%len(gates)].Wait(ctx)
				if errors.Is(err, context.Canceled) {
					return nil
				} else if err != nil {
					return err
				}
				permit.Release()
				passed.Add(1)
			}
		})
	}
	time.Sleep(warmUp)
	start, before := time.Now(), passed.Load()
	time.Sleep(seconds * time.Second)
	rate := float64(passed.Load()-before) / time.Since(start).Seconds()
	cancel()
	return int(rate), callers.Wait()
}

// delayAnswers relays connections to an address, and holds back each answer. Call stop once the
// clients have closed theirs.
func delayAnswers(to string, delay time.Duration) (addr string, stop func(), err error) {
	listener, err := net.Listen("tcp", anyLoopbackPort)
	if err != nil {
		return "", nil, err
	}
	var relays sync.WaitGroup
	relay := func(near net.Conn) {
		defer near.Close()
		far, err := net.Dial("tcp", to)
		if err != nil {
			return
		}
		relays.Go(func() {
			defer far.Close()
			_, _ = io.Copy(far, near) // either end closing ends both
		})
		for buffer := make([]byte, 1<<16); err == nil; {
			var n int
			if n, err = far.Read(buffer); err == nil {
				time.Sleep(delay)
				_, err = near.Write(buffer[:n])
			}
		}
	}
	relays.Go(func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			relays.Go(func() { relay(near) })
		}
	})
	return listener.Addr().String(), func() {
		_ = listener.Close() // which only ends the loop above
		relays.Wait()
	}, nil
}

const millionKeys = 1_000_000

// redisKeys measures a process that shares many keys, all of them active.
func (b *bench) redisKeys() error {
	q := ratelimit.PerDay(10)
	b.part("gcra", func() error {
		return b.manySharedKeys(millionKeys, ratelimit.NewKeyed(ratelimit.NewGCRA, ratelimit.PerDay(100).WithBurst(millionKeys)))
	})
	// The others have fewer keys, to save time.
	b.part("bucket", func() error { return b.manySharedKeys(millionKeys/4, ratelimit.NewKeyed(ratelimit.NewBucket, q)) })
	b.part("window", func() error { return b.manySharedKeys(millionKeys/4, ratelimit.NewKeyed(ratelimit.NewWindow, q)) })
	return nil
}

func (b *bench) manySharedKeys(keys int, keyed *ratelimit.Keyed) error {
	const goroutines = 256
	server, err := startRedis(b.ctx)
	if err != nil {
		return err
	}
	defer server.Close()
	before := measure.Heap()
	gate, store, err := sharedGate(b.ctx, server.addr, "keys", keyed)
	if err != nil {
		return err
	}
	defer store.Close()
	var callers errgroup.Group
	for first := range goroutines {
		callers.Go(func() error {
			for i := first; i < keys; i += goroutines {
				permit, err := gate.For(address(i), 1).Try(b.ctx)
				if err != nil {
					return err
				}
				permit.Release()
			}
			return nil
		})
	}
	if err := callers.Wait(); err != nil {
		return err
	}
	size := (measure.Heap() - before) / float64(keys)
	work := fmt.Sprintf("%s shared keys, %s", report.Count(keys), keyed.Spec().Kind)
	b.Add(report.Row{Work: work, Ours: report.Bytes(size) + " a key"}.Wanting("≤ 200 B", size <= 200))
	if keys == millionKeys {
		err = b.stallsAndHold(gate.For(address(0), 1), server.addr)
	}
	runtime.KeepAlive(gate)
	return err
}

func address(i int) string { return fmt.Sprintf("10.%d.%d.%d", i>>16, i>>8&255, i&255) }

// stallsAndHold times one key's decisions for long enough to meet all of the store's upkeep, and then
// through a loss of the server's data.
func (b *bench) stallsAndHold(gate ratelimit.Gate, addr string) error {
	admin := redis.NewClient(&redis.Options{Addr: addr, ReadTimeout: -1})
	defer admin.Close()
	var longest, longestPing time.Duration // the second shows what the machine itself adds
	for end := time.Now().Add(11 * time.Second); time.Now().Before(end); {
		start := time.Now()
		_, err := gate.Try(b.ctx)
		decided := time.Now()
		if err = errors.Join(err, admin.Ping(b.ctx).Err()); err != nil {
			return err
		}
		longest, longestPing = max(longest, decided.Sub(start)), max(longestPing, time.Since(decided))
	}
	b.Add(report.Row{
		Work: "A million shared keys, the longest decision in 11 s", Ours: report.Time(float64(longest)),
		Beside: "the longest `PING` " + report.Time(float64(longestPing)),
	}.Wanting("≤ 10 ms", longest <= 10*time.Millisecond))

	if err := admin.FlushAllAsync(b.ctx).Err(); err != nil {
		return err
	}
	lost := time.Now()
	for !gate.Allow() && b.ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
	held := time.Since(lost)
	for admin.DBSize(b.ctx).Val() < millionKeys && b.ctx.Err() == nil {
		time.Sleep(50 * time.Millisecond)
	}
	b.Add(report.Row{
		Work: "A million shared keys, the hold after Redis loses them", Ours: report.Time(float64(held)),
		Result: "all are back in " + report.Time(float64(time.Since(lost))),
	}.Wanting("≤ 2 s", held <= 2*time.Second))
	return b.ctx.Err()
}

// fullTable times a known key's decisions while every other request brings a new key that finds no place.
func (b *bench) fullTable() error {
	var loops []measure.Loop
	for _, flood := range []bool{true, false} {
		gate, err := ratelimit.Compose(ratelimit.NewKeyed(ratelimit.NewWindow, ratelimit.PerDay(1e12)).WithMaxKeys(keyCount))
		if err != nil {
			return err
		}
		keys := clientKeys(0)
		for _, key := range keys {
			gate.For(key, 1).Allow()
		}
		known, other := gate.For(keys[0], 1), gate.For(keys[1], 1)
		if flood {
			other = gate.For(strings.Repeat("9", len(keys[1])), 1)
		}
		loops = append(loops, measure.Each(func() bool { return other.Allow() != flood && known.Allow() }))
	}
	t, err := b.longRace(loops...)
	if err == nil {
		b.Add(report.Costlier("A known key and a new one, in a full table of Windows", t[0], "two known keys", t[1]).AtMost(2))
	}
	return err
}
