package redislimit_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/ratelimit"
	"github.com/paceline/paceline/ratelimit/limitertest"
)

type maker func(ratelimit.Quota) ratelimit.Limiter

var makers = map[ratelimit.Kind]maker{
	ratelimit.KindWindow:   func(q ratelimit.Quota) ratelimit.Limiter { return ratelimit.NewWindow(q) },
	ratelimit.KindGCRA:     func(q ratelimit.Quota) ratelimit.Limiter { return ratelimit.NewGCRA(q) },
	ratelimit.KindBucket:   func(q ratelimit.Quota) ratelimit.Limiter { return ratelimit.NewBucket(q) },
	ratelimit.KindInflight: func(q ratelimit.Quota) ratelimit.Limiter { return ratelimit.NewInflight(q) },
	ratelimit.KindCooldown: func(ratelimit.Quota) ratelimit.Limiter { return new(ratelimit.Cooldown) },
}

func TestConformance(t *testing.T) {
	_, spending, observing := pair(t)
	flusher := window(t, spending, ratelimit.PerDay(1)).limit
	for kind, plain := range makers {
		keyed := func(q ratelimit.Quota) ratelimit.Limiter {
			if kind == ratelimit.KindCooldown {
				q = ratelimit.Unlimited
			}
			return ratelimit.NewKeyed(plain, q)
		}
		for _, create := range []maker{plain, keyed} {
			like := create(ratelimit.Unlimited).Spec()
			like.Quota = ratelimit.PerDay(1)
			t.Run(fmt.Sprintf("%s keyed %v", kind, like.Keyed), func(t *testing.T) {
				t.Parallel()
				limitertest.RunShared(t, like, limitertest.Shared{
					Open: func(t *testing.T, q ratelimit.Quota) (spender, observer ratelimit.Gate) {
						return share(t, spending, t.Name(), create(q)).Gate, share(t, observing, t.Name(), create(q)).Gate
					},
					Flush: func(t *testing.T) {
						_, err := spending.Remaining(t.Context(), flusher, "")
						require.NoError(t, err)
					},
					Remaining: func(t *testing.T, l ratelimit.Limit, key string) int64 {
						n, err := observing.Remaining(t.Context(), l, key)
						require.NoError(t, err)
						return n
					},
					Reset: func(t *testing.T, l ratelimit.Limit, key string) {
						require.NoError(t, observing.Reset(t.Context(), l, key))
					},
				})
			})
		}
	}
}
