package ratelimit_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/paceline/paceline/ratelimit"
)

func TestALoneGCRADecidesAsOneAmongOthersDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			quota := rapid.Custom(func(t *rapid.T) ratelimit.Quota {
				period := rapid.SampledFrom([]time.Duration{time.Second, time.Hour, 72 * time.Hour}).Draw(t, "period")
				return ratelimit.Quota{Limit: rapid.Int64Range(1, 9).Draw(t, "limit"), Period: period, Burst: rapid.Int64Range(1, 4).Draw(t, "burst")}
			})
			q := quota.Draw(t, "quota")
			lone, locked := composed(t, ratelimit.NewGCRA(q)), composed(t, ratelimit.NewGCRA(q), new(ratelimit.Cooldown))
			for range 60 {
				switch rapid.IntRange(0, 9).Draw(t, "action") {
				case 0, 1:
					time.Sleep(rapid.SampledFrom([]time.Duration{300 * time.Millisecond, time.Hour, 50 * time.Hour}).Draw(t, "rest"))
				case 2:
					q = quota.Draw(t, "quota")
					require.NoError(t, lone.Limits()[0].SetQuota(q))
					require.NoError(t, locked.Limits()[0].SetQuota(q))
				case 3:
					got, gotErr := lone.Try(t.Context())
					want, wantErr := locked.Try(t.Context())
					require.Equal(t, wantErr, gotErr)
					got.Rollback()
					want.Rollback()
				case 4:
					require.Equal(t, locked.For("", 2).Allow(), lone.For("", 2).Allow())
				default:
					require.Equal(t, locked.Allow(), lone.Allow())
				}
			}
			require.Equal(t, locked.Pool().Status()[0], lone.Pool().Status()[0])
		})
	})
}

func TestALoneKeyedGCRADecidesAsOneAmongOthersDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			keyed := func() ratelimit.Limiter {
				return ratelimit.NewKeyed(ratelimit.NewGCRA, ratelimit.PerSecond(2).WithBurst(4))
			}
			gates := []ratelimit.Gate{composed(t, keyed()), composed(t, keyed(), new(ratelimit.Cooldown))}
			for range 60 {
				key, n := rapid.SampledFrom([]string{"a", "b"}).Draw(t, "key"), rapid.Int64Range(-1, 5).Draw(t, "n")
				action := rapid.IntRange(0, 11).Draw(t, "action")
				if action < 2 {
					time.Sleep(700 * time.Millisecond)
				}
				var results [2]error
				for i, gate := range gates {
					switch limit := gate.Limits()[0]; action {
					case 2:
						limit.Pause(key, time.Second)
					case 3:
						results[i] = limit.SetOverrides(map[string]ratelimit.Quota{key: ratelimit.PerSecond(1).WithBurst(2)})
					default:
						var permit ratelimit.Permit
						permit, results[i] = gate.For(key, n).Try(t.Context())
						permit.Settle(ratelimit.Outcome{Sent: action > 5})
					}
				}
				require.Equal(t, results[1], results[0])
			}
			require.Equal(t, gates[1].Pool().Status()[0], gates[0].Pool().Status()[0])
		})
	})
}

func TestALoneGCRACountsExactlyUnderContention(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const burst, callers, calls = 150_000, 4, 50_000
		gate := composed(t, ratelimit.NewGCRA(ratelimit.PerHour(burst).WithBurst(burst)))
		var (
			passed atomic.Int64
			group  sync.WaitGroup
		)
		for caller := range callers {
			group.Go(func() {
				for i := range calls {
					if gate.Allow() {
						passed.Add(1)
					}
					if caller == 0 && i < 1000 {
						gate.Remaining()
					}
				}
			})
		}
		group.Wait()
		require.EqualValues(t, burst, passed.Load())
		require.Equal(t, ratelimit.Counts{Taken: burst, Refused: callers*calls - burst}, gate.Pool().Status()[0].Counts)
	})
}
