package main

import (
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

func (b *bench) redis() error {
	// The rate is low so that the key always owes, and both scripts have to write it.
	const perSecond, burst, crowded = 1000, 100_000_000, 64
	if _, err := exec.LookPath("redis-server"); err != nil {
		return errors.New("skipped: redis-server is not installed")
	}
	server, err := startServer(b.ctx, "redis-server", func(host, port string) []string {
		return []string{"--bind", host, "--port", port, "--save", "", "--dbfilename", "unused.rdb"}
	})
	if err != nil {
		return err
	}
	defer server.Close()

	store, err := redislimit.Open(b.ctx, redislimit.Config{URL: "redis://" + server.addr, Namespace: "bench"})
	if err != nil {
		return err
	}
	defer store.Close()
	pool := ratelimit.NewSharedPool(store)
	gate, err := pool.Gate(ratelimit.GateConfig{}, pool.Add("rate", ratelimit.NewGCRA(ratelimit.PerSecond(perSecond).WithBurst(burst))))
	if err != nil {
		return err
	}
	ours := measure.Each(gate.Allow)

	client := redis.NewClient(&redis.Options{Addr: server.addr, PoolSize: crowded})
	defer client.Close()
	limiter, limit := redis_rate.NewLimiter(client), redis_rate.Limit{Rate: perSecond, Burst: burst, Period: time.Second}
	peer := measure.Each(func() bool {
		result, err := limiter.Allow(b.ctx, "rate", limit)
		return err == nil && result.Allowed == 1
	})

	t, err := b.longRace(ours.On(crowded), peer.On(crowded))
	if err != nil {
		return err
	}
	b.Add(report.Faster("A decision on Redis, 64 goroutines", t[0], "redis_rate", t[1]).AtLeast(2))
	if t, err = b.longRace(ours, peer); err != nil {
		return err
	}
	b.Add(report.Faster("A decision on Redis, 1 goroutine", t[0], "redis_rate", t[1]).AtLeast(1))
	return nil
}
