package main

import (
	"context"
	"errors"
	"os/exec"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"

	"github.com/paceline/paceline/bench/internal/measure"
	"github.com/paceline/paceline/bench/internal/report"
	"github.com/paceline/paceline/ratelimit"
	"github.com/paceline/paceline/ratelimit/redislimit"
)

// The rate is low so that the key always owes, and every decision has to write it.
const sharedRate, sharedBurst, crowded = 1000, 1_000_000_000, 64

// decideOn returns the loop of a decision on one GCRA that a Store confirms.
func decideOn(store ratelimit.Store) (measure.Loop, error) {
	pool := ratelimit.NewSharedPool(store)
	gate, err := pool.Gate(ratelimit.GateConfig{}, pool.Add("rate", ratelimit.NewGCRA(ratelimit.PerSecond(sharedRate).WithBurst(sharedBurst))))
	return measure.Each(gate.Allow), err
}

func startRedis(ctx context.Context) (*server, error) {
	if _, err := exec.LookPath("redis-server"); err != nil {
		return nil, errors.New("skipped: redis-server is not installed")
	}
	return startServer(ctx, "redis-server", func(host, port string) []string {
		return []string{"--bind", host, "--port", port, "--save", "", "--dbfilename", "unused.rdb"}
	})
}

// startRedisRate starts a Redis server, and returns the loop of the same decision by redis_rate.
func (b *bench) startRedisRate(opened *closers) (addr string, _ measure.Loop, _ error) {
	server, err := startRedis(b.ctx)
	if err != nil {
		return "", nil, err
	}
	client := redis.NewClient(&redis.Options{Addr: server.addr, PoolSize: crowded})
	*opened = append(*opened, server.Close, func() { _ = client.Close() })
	limiter, limit := redis_rate.NewLimiter(client), redis_rate.Limit{Rate: sharedRate, Burst: sharedBurst, Period: time.Second}
	return server.addr, measure.Each(func() bool {
		result, err := limiter.Allow(b.ctx, "rate", limit)
		return err == nil && result.Allowed == 1
	}), nil
}

func (b *bench) redis() error {
	b.part("64", func() error { return b.redisOn(crowded, "64 goroutines", 2) })
	// Not 1: the script also stores its answer, so that a call that is repeated takes effect once.
	b.part("1", func() error { return b.redisOn(1, "1 goroutine", 0.8) })
	return nil
}

func (b *bench) redisOn(goroutines int, name string, target float64) error {
	var opened closers
	defer opened.close()
	addr, peer, err := b.startRedisRate(&opened)
	if err != nil {
		return err
	}
	store, err := redislimit.Open(b.ctx, redislimit.Config{URL: "redis://" + addr, Namespace: "bench"})
	if err != nil {
		return err
	}
	defer store.Close()
	ours, err := decideOn(store)
	if err != nil {
		return err
	}

	t, err := b.longRace(ours.On(goroutines), peer.On(goroutines))
	if err == nil {
		b.Add(report.Faster("A decision on Redis, "+name, t[0], "redis_rate", t[1]).AtLeast(target))
	}
	return err
}
