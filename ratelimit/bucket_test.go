package ratelimit_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/paceline/paceline/ratelimit"
)

func TestBucketAgreesWithOneThatTicks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		refill, capacity := rapid.Int64Range(1, 5).Draw(t, "refill"), rapid.Int64Range(1, 12).Draw(t, "capacity")
		const period = 7
		bucket := ratelimit.NewBucket(ratelimit.Quota{Limit: refill, Period: period, Burst: capacity})
		tokens, age, now := capacity, 0, time.Duration(0)
		tick := func() {
			if now, age = now+1, age+1; age == period {
				tokens, age = min(tokens+refill, capacity), 0
			}
		}
		for range 30 {
			for range rapid.IntRange(0, 20).Draw(t, "rest") {
				tick()
			}
			require.Equal(t, tokens, bucket.Remaining(now, ""))
			c := ratelimit.Charge{N: rapid.Int64Range(1, capacity).Draw(t, "n")}
			due := now + bucket.Delay(now, c)
			for tokens < c.N {
				tick()
			}
			require.Equal(t, now, due)
			if tokens == capacity {
				age = 0
			}
			tokens -= c.N
			bucket.Take(now, c)
		}
	})
}

func TestLateRollbackDoesNotOverfillABucket(t *testing.T) {
	bucket := ratelimit.NewBucket(ratelimit.PerSecond(3).WithBurst(4))
	bucket.Take(0, ratelimit.Charge{N: 4})
	bucket.Take(time.Second, ratelimit.Charge{N: 3, At: time.Second})
	bucket.Settle(time.Second, ratelimit.Charge{N: 4}, ratelimit.Outcome{})
	assert.EqualValues(t, 1, bucket.Remaining(time.Second, ""), "as if only the second charge had been made")
}
