package ratelimit_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/paceline/paceline/ratelimit"
)

const benchRate = 1_000_000_000 // never reached, so that every call is admitted

func benchGate(b *testing.B) ratelimit.Gate {
	return composed(b, ratelimit.NewGCRA(ratelimit.PerSecond(benchRate).WithBurst(benchRate)))
}

func benchParallel(b *testing.B, name string, admit func() bool) {
	b.Run(name, func(b *testing.B) {
		b.ReportAllocs()
		b.RunParallel(func(pb *testing.PB) {
			for pb.Next() {
				if !admit() {
					b.Error("refused")
				}
			}
		})
	})
}

func BenchmarkAllow(b *testing.B) {
	gate, peer := benchGate(b), rate.NewLimiter(benchRate, benchRate)
	benchParallel(b, "paceline", gate.Allow)
	benchParallel(b, "x-time-rate", peer.Allow)
	epoch, word := time.Now(), new(atomic.Int64)
	benchParallel(b, "clock-and-CAS", func() bool {
		for now := int64(time.Since(epoch)); ; {
			if word.CompareAndSwap(word.Load(), now) {
				return true
			}
		}
	})
}

func BenchmarkWait(b *testing.B) {
	gate, peer, ctx := benchGate(b), rate.NewLimiter(benchRate, benchRate), context.Background()
	benchParallel(b, "paceline", func() bool {
		permit, err := gate.Wait(ctx)
		permit.Release()
		return err == nil
	})
	benchParallel(b, "x-time-rate", func() bool { return peer.Wait(ctx) == nil })
}
