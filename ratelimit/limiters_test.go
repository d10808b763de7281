package ratelimit_test

import (
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/paceline/paceline/ratelimit"
)

var sentOutcome = ratelimit.Outcome{Sent: true}

func unitsOf(n int64) ratelimit.Charge { return ratelimit.Charge{N: n} }

// naiveWindow keeps one expiry for each unit, and a count of those still held.
type naiveWindow struct {
	held     int64
	expiries []time.Duration
}

func (w *naiveWindow) used(now time.Duration) int64 {
	n := w.held
	for _, at := range w.expiries {
		if at > now {
			n++
		}
	}
	return n
}

func TestWindowMatchesANaiveLog(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const period = 20
		limit := rapid.Int64Range(1, 12).Draw(t, "limit")
		w := ratelimit.NewWindow(ratelimit.Quota{Limit: limit, Period: period})
		var (
			model naiveWindow
			now   time.Duration
			held  []int64
		)
		t.Repeat(map[string]func(*rapid.T){
			"pass time": func(t *rapid.T) { now += time.Duration(rapid.IntRange(1, 15).Draw(t, "by")) },
			"take": func(t *rapid.T) {
				if n := rapid.Int64Range(1, limit).Draw(t, "n"); w.Delay(now, unitsOf(n)) == 0 {
					w.Take(now, unitsOf(n))
					model.held += n
					held = append(held, n)
				}
			},
			"settle": func(t *rapid.T) {
				if len(held) == 0 {
					t.Skip()
				}
				n, sent := held[0], rapid.Bool().Draw(t, "sent")
				held, model.held = held[1:], model.held-n
				w.Settle(now, unitsOf(n), ratelimit.Outcome{Sent: sent})
				for ; sent && n > 0; n-- {
					model.expiries = append(model.expiries, now+period)
				}
			},
			"": func(t *rapid.T) {
				require.Equal(t, limit-model.used(now), w.Remaining(now, ""))

				// At best all that is held is released now, and those ahead pass one unit at a time.
				ahead, n := rapid.Int64Range(0, 3*limit).Draw(t, "ahead"), rapid.Int64Range(1, limit).Draw(t, "n")
				best, at := naiveWindow{expiries: append([]time.Duration{}, model.expiries...)}, now
				for range model.held {
					best.expiries = append(best.expiries, now+period)
				}
				for range ahead + n {
					for best.used(at) >= limit {
						at++
					}
					best.expiries = append(best.expiries, at+period)
				}
				require.Equal(t, at-now, w.Delay(now, ratelimit.Charge{N: n, Ahead: ahead}))
			},
		})
	})
}

func TestGCRAMatchesANaiveBucket(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		interval, burst := rapid.Int64Range(1, 9).Draw(t, "interval"), rapid.Int64Range(1, 8).Draw(t, "burst")
		g := ratelimit.NewGCRA(ratelimit.Quota{Limit: 5, Period: time.Duration(5 * interval), Burst: burst})
		var now time.Duration
		level := burst * interval // the bucket gains one a nanosecond, and a unit costs interval
		t.Repeat(map[string]func(*rapid.T){
			"pass time": func(t *rapid.T) {
				by := rapid.Int64Range(1, 30).Draw(t, "by")
				now, level = now+time.Duration(by), min(level+by, burst*interval)
			},
			"take": func(t *rapid.T) {
				n := rapid.Int64Range(1, burst).Draw(t, "n")
				require.EqualValues(t, max(n*interval-level, 0), g.Delay(now, unitsOf(n)))
				if level >= n*interval {
					g.Take(now, unitsOf(n))
					level -= n * interval
				}
			},
			"": func(t *rapid.T) { require.Equal(t, level/interval, g.Remaining(now, "")) },
		})
	})
}

func TestABurstFitsHoweverItIsCutUp(t *testing.T) {
	g := ratelimit.NewGCRA(ratelimit.PerMinute(13_600).WithBurst(4000).In("weight"))
	for range 10 {
		require.Zero(t, g.Delay(0, unitsOf(400)))
		g.Take(0, unitsOf(400))
	}
	require.Zero(t, g.Remaining(0, ""))
}

func TestACrowdedWindowNeverFreesEarlyAndStaysSmall(t *testing.T) {
	const releases, gap = 2_000_000, time.Minute / 2_000_000
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	w := ratelimit.NewWindow(ratelimit.PerMinute(releases))
	for now := time.Duration(0); now < time.Minute; now += gap {
		w.Take(now, unitsOf(1))
		w.Settle(now, unitsOf(1), sentOutcome)
	}
	runtime.ReadMemStats(&after)
	require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(8<<20))

	exact := int64(releases/2 + 1)
	require.LessOrEqual(t, w.Remaining(90*time.Second, ""), exact)
	require.GreaterOrEqual(t, w.Remaining(90*time.Second+time.Minute/32768, ""), exact)
}

func TestALateRollbackDoesNotWidenTheBurst(t *testing.T) {
	g := ratelimit.NewGCRA(ratelimit.PerSecond(1))
	g.Take(0, unitsOf(1))
	g.Take(time.Minute, unitsOf(1))
	g.Settle(time.Minute, unitsOf(1), ratelimit.Outcome{})
	require.Equal(t, time.Second, g.Delay(time.Minute, unitsOf(1)))
}

func TestFastQuotasKeepTheirRate(t *testing.T) {
	const rate = 10_000_000_000 // a byte costs a tenth of a nanosecond
	g := ratelimit.NewGCRA(ratelimit.PerSecond(rate).WithBurst(rate).In(ratelimit.Bytes))
	g.Take(0, unitsOf(rate))
	require.Equal(t, time.Second/2, g.Delay(0, unitsOf(rate/2)))

	require.EqualValues(t, 1, ratelimit.NewGCRA(ratelimit.PerMinute(60)).Spec().Allowance())
	require.EqualValues(t, 101, ratelimit.NewGCRA(ratelimit.PerSecond(10_000)).Spec().Allowance())
}

func TestAMeteredChargeAboveTheAllowanceLeavesADebt(t *testing.T) {
	q := ratelimit.PerSecond(10).WithBurst(10).In(ratelimit.Tokens)
	for l, want := range map[ratelimit.Limiter]time.Duration{ratelimit.NewGCRA(q): 2100 * time.Millisecond, ratelimit.NewWindow(q): 3 * time.Second} {
		require.Zero(t, l.Delay(0, unitsOf(30)))
		l.Take(0, unitsOf(30))
		l.Settle(0, unitsOf(30), sentOutcome)
		require.Equal(t, want, l.Delay(0, unitsOf(1)))
	}
}

func TestANewQuotaKeepsWhatWasSpent(t *testing.T) {
	q := ratelimit.PerMinute(10).WithBurst(10)
	for _, l := range []ratelimit.Limiter{ratelimit.NewGCRA(q), ratelimit.NewWindow(q)} {
		l.Take(0, unitsOf(8))
		l.Settle(0, unitsOf(8), sentOutcome)
		require.NoError(t, l.SetQuota(0, ratelimit.PerHour(20).WithBurst(20)))
		require.EqualValues(t, 12, l.Remaining(2*time.Minute, ""))
		require.ErrorIs(t, l.SetQuota(0, ratelimit.PerHour(0)), ratelimit.ErrBadQuota)
		require.EqualValues(t, 20, l.Spec().Quota.Limit)
	}
}
