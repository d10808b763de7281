package redislimit_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/paceline/paceline/ratelimit"
	"github.com/paceline/paceline/ratelimit/redislimit/redistest"
)

func BenchmarkDecision(b *testing.B) {
	store := open(b, redistest.Start(b).URL())
	for kind, q := range map[ratelimit.Kind]ratelimit.Quota{
		ratelimit.KindGCRA:     ratelimit.PerSecond(1e9).WithBurst(1e9),
		ratelimit.KindWindow:   ratelimit.PerMinute(1e9),
		ratelimit.KindInflight: ratelimit.Concurrent(1e9),
	} {
		for _, goroutines := range []int{1, 64} {
			b.Run(fmt.Sprintf("%s/%d", kind, goroutines), func(b *testing.B) {
				gate := share(b, store, b.Name(), makers[kind](q))
				b.ReportAllocs()
				var callers sync.WaitGroup
				for range goroutines {
					callers.Go(func() {
						for range b.N/goroutines + 1 {
							if !gate.Allow() {
								b.Error("refused")
								return
							}
						}
					})
				}
				callers.Wait()
			})
		}
	}
}

func BenchmarkRefusalByFullWindow(b *testing.B) {
	store := open(b, redistest.Start(b).URL())
	for _, entries := range []int64{40, 4_000, 40_000} {
		b.Run(fmt.Sprint(entries), func(b *testing.B) {
			q := ratelimit.Quota{Limit: entries, Period: time.Hour}
			spender, other := share(b, store, b.Name(), ratelimit.NewWindow(q)), share(b, store, b.Name(), ratelimit.NewWindow(q))
			for range entries {
				spender.take(1).Release()
			}
			for b.Loop() {
				other.refused(1)
			}
		})
	}
}
