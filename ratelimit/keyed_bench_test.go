package ratelimit_test

import (
	"fmt"
	"testing"

	"github.com/paceline/paceline/ratelimit"
)

func BenchmarkKeyedGCRA(b *testing.B) {
	for _, count := range []int{100_000, 1_000_000} {
		keys := make([]string, count)
		for i := range keys {
			keys[i] = fmt.Sprint("client-", i)
		}
		for name, q := range map[string]ratelimit.Quota{
			"owing":   ratelimit.PerHour(1000).WithBurst(1_000_000),
			"evicted": ratelimit.PerSecond(1_000_000).WithBurst(1000),
		} {
			b.Run(fmt.Sprint(count, " keys ", name), func(b *testing.B) {
				gate, err := ratelimit.Compose(ratelimit.NewKeyed(ratelimit.NewGCRA, q))
				if err != nil {
					b.Fatal(err)
				}
				for _, key := range keys {
					gate.For(key, 1).Allow()
				}
				b.ReportAllocs()
				for i := 0; b.Loop(); i++ {
					gate.For(keys[i%count], 1).Allow()
				}
			})
		}
	}
}

func BenchmarkKeyedRefusalWhenFull(b *testing.B) {
	for _, most := range []int{10_000, 1_000_000} {
		b.Run(fmt.Sprint(most, " keys"), func(b *testing.B) {
			gate := composed(b, ratelimit.NewKeyed(ratelimit.NewGCRA, ratelimit.PerHour(1)).WithMaxKeys(most))
			for i := range most {
				gate.For(fmt.Sprint(i), 1).Allow()
			}
			for b.Loop() {
				gate.For("new", 1).Allow()
			}
		})
	}
}
