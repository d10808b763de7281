package ratelimit_test

import (
	"testing"

	"github.com/paceline/paceline/ratelimit"
	"github.com/paceline/paceline/ratelimit/limitertest"
)

func TestEveryLimiterConforms(t *testing.T) {
	for name, create := range map[string]func(ratelimit.Quota) ratelimit.Limiter{
		"gcra":     func(q ratelimit.Quota) ratelimit.Limiter { return ratelimit.NewGCRA(q) },
		"window":   func(q ratelimit.Quota) ratelimit.Limiter { return ratelimit.NewWindow(q) },
		"inflight": func(q ratelimit.Quota) ratelimit.Limiter { return ratelimit.NewInflight(q) },
		"bucket":   func(q ratelimit.Quota) ratelimit.Limiter { return ratelimit.NewBucket(q) },
		"cooldown": func(ratelimit.Quota) ratelimit.Limiter { return new(ratelimit.Cooldown) },
	} {
		t.Run(name, func(t *testing.T) { limitertest.Run(t, create) })
		t.Run("keyed "+name, func(t *testing.T) {
			limitertest.Run(t, func(q ratelimit.Quota) ratelimit.Limiter { return ratelimit.NewKeyed(create, q) })
		})
	}
}
