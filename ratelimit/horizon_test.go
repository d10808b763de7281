package ratelimit_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/paceline/paceline/ratelimit"
)

func TestAGCRAGivesItsWholeBurstOrRefusesTheQuota(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			q := ratelimit.Quota{
				Limit:  rapid.Int64Range(1, 1000).Draw(t, "limit"),
				Period: rapid.SampledFrom([]time.Duration{time.Second, time.Minute, 24 * time.Hour}).Draw(t, "period"),
				Burst:  1 << rapid.IntRange(0, 44).Draw(t, "burst"),
			}
			years := q.Period.Hours() / 24 / 365 * float64(q.Burst) / float64(q.Limit)
			for _, l := range []ratelimit.Limiter{ratelimit.NewGCRA(q), ratelimit.NewKeyed(ratelimit.NewGCRA, q)} {
				gate, err := ratelimit.Compose(l)
				if err != nil {
					require.ErrorIs(t, err, ratelimit.ErrBadQuota)
					require.Greater(t, years, 36.0)
					continue
				}
				require.True(t, gate.For("a", q.Burst-1).Allow())
				require.True(t, gate.For("a", 1).Allow())
				require.False(t, gate.For("a", 1).Allow())
			}
		})
	})
}

func TestABurstThatNeverRefillsIsRefusedWhereverItIsSet(t *testing.T) {
	q := ratelimit.PerDay(1).WithBurst(100_000)
	limit := composed(t, ratelimit.NewKeyed(ratelimit.NewGCRA, ratelimit.PerSecond(1))).Limits()[0]
	_, err := ratelimit.New(q)
	for _, err := range []error{err, limit.SetQuota(q), limit.Impose(q), limit.SetOverrides(map[string]ratelimit.Quota{"a": q})} {
		assert.ErrorIs(t, err, ratelimit.ErrBadQuota)
		assert.ErrorContains(t, err, "36 years")
	}
}

func TestAMuchSlowerQuotaKeepsWhatWasSpent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := composed(t, ratelimit.NewKeyed(ratelimit.NewGCRA, ratelimit.PerSecond(1e9).WithBurst(1e9)))
		require.True(t, gate.For("a", 70).Allow())
		require.NoError(t, gate.Limits()[0].SetQuota(ratelimit.PerHour(1).WithBurst(100)))
		assert.EqualValues(t, 30, gate.For("a", 1).Remaining())
	})
}
