package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"time"

	"github.com/sethvargo/go-limiter/memorystore"
	"github.com/throttled/throttled/v2"
	"github.com/throttled/throttled/v2/store/memstore"
	"golang.org/x/time/rate"

	"github.com/paceline/paceline/bench/internal/measure"
	"github.com/paceline/paceline/bench/internal/report"
	"github.com/paceline/paceline/ratelimit"
)

const (
	keyCount = 100_000
	// Every key stays active for the whole race, so that none can be forgotten, and none runs out.
	keyRate, keyBurst = 10, 100_000 // an hour
)

// clientKeys returns distinct keys in random order.
func clientKeys(generation int) []string {
	keys := make([]string, keyCount)
	for i, n := range rand.New(rand.NewPCG(1, 2)).Perm(keyCount) {
		keys[i] = fmt.Sprintf("10.%d.%d.%d", 2*generation+n>>16, n>>8&255, n&255)
	}
	return keys
}

func (b *bench) keys() error {
	const work = "100,000 keys"
	gate, err := ratelimit.Compose(ratelimit.NewKeyed(ratelimit.NewGCRA, ratelimit.PerHour(keyRate).WithBurst(keyBurst)))
	buckets, bucketsErr := memorystore.New(&memorystore.Config{Tokens: keyBurst, Interval: time.Hour})
	cells, cellsErr := memstore.NewCtx(0) // its plain map is faster and smaller than its LRU
	if err := errors.Join(err, bucketsErr, cellsErr); err != nil {
		return err
	}
	defer buckets.Close(b.ctx)
	gcra, err := throttled.NewGCRARateLimiterCtx(cells, throttled.RateQuota{MaxRate: throttled.PerHour(keyRate), MaxBurst: keyBurst})
	if err != nil {
		return err
	}
	sides := []struct {
		name  string
		allow func(key string) bool
	}{
		{"", func(key string) bool { return gate.For(key, 1).Allow() }},
		{"sethvargo/go-limiter", func(key string) bool {
			_, _, _, ok, err := buckets.Take(b.ctx, key)
			return ok && err == nil
		}},
		{"throttled", func(key string) bool {
			limited, _, err := gcra.RateLimitCtx(b.ctx, key, 1)
			return !limited && err == nil
		}},
		{"x/time/rate in a map", limiterMap()},
	}

	keys := clientKeys(0)
	loops, sizes := make([]measure.Loop, len(sides)), make([]float64, len(sides))
	for i, side := range sides {
		loops[i] = inTurn(keys, side.allow)
		before := measure.Heap()
		if err := loops[i](keyCount); err != nil {
			return err
		}
		sizes[i] = (measure.Heap() - before) / keyCount
	}
	t, err := b.longRace(loops...)
	if err != nil {
		return err
	}
	for i, side := range sides[1:] {
		b.Add(report.Faster(work, t[0], fmt.Sprintf("%s (%s a key)", side.name, report.Bytes(sizes[i+1])), t[i+1]).AtLeast(1.3))
	}
	churned, err := bytesPerKeyUnderChurn()
	size := max(sizes[0], churned)
	b.Add(report.Row{Work: work, Ours: report.Bytes(size) + " a key, with eviction"}.Wanting("≤ 48 B", size <= 48))
	return err
}

func limiterMap() func(key string) bool {
	var mu sync.Mutex
	limiters := map[string]*rate.Limiter{}
	return func(key string) bool {
		mu.Lock()
		l := limiters[key]
		if l == nil {
			l = rate.NewLimiter(rate.Every(time.Hour/keyRate), keyBurst)
			limiters[key] = l
		}
		mu.Unlock()
		return l.Allow()
	}
}

// bytesPerKeyUnderChurn replaces all the keys several times, each time once they have become
// idle, and returns the most memory that was held for each active key.
func bytesPerKeyUnderChurn() (most float64, err error) {
	const generations, debt = 8, 200 * time.Millisecond
	gate, err := ratelimit.Compose(ratelimit.NewKeyed(ratelimit.NewGCRA, ratelimit.Quota{Limit: 1, Period: debt}))
	before := measure.Heap()
	for generation := 0; err == nil && generation < generations; generation++ {
		err = inTurn(clientKeys(generation), func(key string) bool { return gate.For(key, 1).Allow() })(keyCount)
		most = max(most, (measure.Heap()-before)/keyCount)
		time.Sleep(debt)
	}
	runtime.KeepAlive(gate)
	return most, err
}
