package redislimit_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/ratelimit"
	"github.com/paceline/paceline/ratelimit/redislimit"
	"github.com/paceline/paceline/ratelimit/redislimit/redistest"
)

// linked returns one process behind a faulty network, and one beside the server.
func linked(t *testing.T, adjust ...func(*redislimit.Config)) (l *link, far, near *redislimit.Store) {
	t.Parallel()
	server := redistest.Start(t)
	l = newLink(t, server)
	return l, open(t, l.url, adjust...), open(t, server.URL())
}

var tenADay = ratelimit.PerDay(10).WithBurst(10)

func TestLostAnswersNeverChargeTwice(t *testing.T) {
	l, far, near := linked(t)
	for _, kind := range []ratelimit.Kind{ratelimit.KindWindow, ratelimit.KindGCRA, ratelimit.KindBucket} {
		spender, other := share(t, far, "limit", makers[kind](tenADay)), share(t, near, "limit", makers[kind](tenADay))
		l.drop.Store(1)
		permit := spender.take(3)
		l.drop.Store(1)
		permit.Settle(ratelimit.Outcome{Sent: true, Used: 4})
		spender.comesTo(6)

		l.drop.Store(1 << 40)
		_, err := spender.For("", 2).Try(t.Context())
		require.ErrorIs(t, err, ratelimit.ErrStore)
		l.drop.Store(0)
		spender.comesTo(6)
		assert.EqualValues(t, 6, other.remaining(), kind)
	}
}

func TestSilentServerCostsOneTimeoutForAll(t *testing.T) {
	const limit = time.Second
	l, far, _ := linked(t, timeout(limit))
	gate := window(t, far, ratelimit.PerDay(1000))
	l.stall.Lock()
	start := time.Now()
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() {
			for range 30 {
				_, err := gate.Wait(t.Context())
				assert.ErrorIs(t, err, ratelimit.ErrStore)
				assert.ErrorContains(t, err, "no answer within 1s")
				assert.NotErrorIs(t, err, context.DeadlineExceeded)
			}
		})
	}
	callers.Wait()
	took := time.Since(start)
	l.stall.Unlock()
	assert.Less(t, took, 10*limit, "each caller would have taken 30 timeouts")
	gate.comesTo(1000)
}

func TestCallerThatLeavesIsNotCharged(t *testing.T) {
	l, far, near := linked(t)
	gate := window(t, far, tenADay)
	l.latency.Store(int64(time.Second))
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	_, err := gate.For("", 4).Wait(ctx)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	l.latency.Store(0)
	gate.comesTo(10)
	assert.EqualValues(t, 10, window(t, near, tenADay).remaining())
}

func TestReleasesAndPausesOutlastAnOutage(t *testing.T) {
	l, far, near := linked(t, timeout(time.Second))
	gate, pause := window(t, far, tenADay), share(t, far, "pause", new(ratelimit.Cooldown))
	sent, unsent := gate.take(2), gate.take(5)
	l.stall.Lock()
	eventually(t, "the store gives up", func() bool {
		_, err := far.Remaining(t.Context(), gate.limit, "")
		return err != nil
	})
	sent.Release()
	unsent.Rollback()
	offline := gate.Local().Allow()
	pause.limit.Pause("", time.Hour)
	l.stall.Unlock()

	assert.True(t, offline)
	window(t, near, tenADay).comesTo(7)
	assert.Greater(t, share(t, near, "pause", new(ratelimit.Cooldown)).refused(1).Wait, 59*time.Minute)
}

func TestCloseSendsWhatIsLeft(t *testing.T) {
	l, far, near := linked(t)
	slots := func(s *redislimit.Store) shared {
		return share(t, s, "slots", ratelimit.NewKeyed(ratelimit.NewInflight, ratelimit.Concurrent(1)))
	}
	gate, permits := slots(far), make([]ratelimit.Permit, 700) // more than one round trip carries
	key := func(i int) string { return string(rune(i)) }
	for i := range permits {
		var err error
		permits[i], err = gate.For(key(i), 1).Try(t.Context())
		require.NoError(t, err)
	}
	l.latency.Store(int64(50 * time.Millisecond))
	for i := range permits {
		permits[i].Release()
	}
	require.NoError(t, far.Close())
	require.NoError(t, far.Close())
	other := slots(near)
	for i := range permits {
		require.True(t, other.For(key(i), 1).Allow())
	}
	_, err := gate.Try(t.Context())
	assert.ErrorIs(t, err, redislimit.ErrClosed)
}

func TestCloseReportsWhatItCouldNotSend(t *testing.T) {
	server, a, _ := pair(t, timeout(time.Second))
	permit := window(t, a, tenADay).take(1)
	server.Kill()
	permit.Release()
	assert.Error(t, a.Close())
}

func TestCountsSurviveTheLossOfTheServersData(t *testing.T) {
	for _, loss := range []string{"empty restart", "restart from an old snapshot", "flush"} {
		t.Run(loss, func(t *testing.T) {
			server, a, b := pair(t)
			client, gone := admin(t, server), open(t, server.URL())
			gates := func(s *redislimit.Store) (all []shared) {
				for _, kind := range []ratelimit.Kind{ratelimit.KindWindow, ratelimit.KindGCRA, ratelimit.KindBucket} {
					all = append(all, share(t, s, "limit", makers[kind](tenADay)))
				}
				return append(all, share(t, s, "limit", ratelimit.NewInflight(ratelimit.Concurrent(10))))
			}
			for _, gate := range gates(gone)[:3] {
				gate.spend(1)
			}
			require.NoError(t, gone.Close())
			if loss == "restart from an old snapshot" {
				require.NoError(t, client.Save(t.Context()).Err())
			}
			for _, gate := range gates(a) {
				gate.spend(2)
			}
			for _, gate := range gates(b) {
				gate.take(3)
			}
			pause := share(t, a, "pause", new(ratelimit.Cooldown))
			pause.limit.Pause("", time.Hour)
			require.NoError(t, a.SetQuota(t.Context(), window(t, a, tenADay).limit, ratelimit.PerDay(1)))
			pause.remaining()

			if loss == "flush" {
				require.NoError(t, client.FlushAll(t.Context()).Err())
			} else {
				server.Restart()
			}
			newcomer := open(t, server.URL())
			for i, gate := range gates(newcomer) {
				gate.comesTo([]int64{4, 4, 4, 7}[i])
			}
			assert.Greater(t, share(t, newcomer, "pause", new(ratelimit.Cooldown)).refused(1).Wait, 59*time.Minute)
			window(t, newcomer, tenADay).comesTo(1)
		})
	}
}

func TestRestartLetsNoFloodOut(t *testing.T) {
	server, a, b := pair(t)
	q := ratelimit.PerHour(20)
	window(t, a, q).spend(10)
	window(t, b, q).spend(8)
	server.Restart()
	var (
		processes sync.WaitGroup
		admitted  [3]int
	)
	for i, store := range []*redislimit.Store{a, b, nil} {
		processes.Go(func() {
			if store == nil {
				store = open(t, server.URL())
			}
			gate := window(t, store, q)
			for end := time.Now().Add(3 * time.Second); time.Now().Before(end); time.Sleep(time.Millisecond) {
				if gate.Allow() {
					admitted[i]++
				}
			}
		})
	}
	processes.Wait()
	assert.Equal(t, 2, admitted[0]+admitted[1]+admitted[2], "%v", admitted)
}

func TestRestoredUnitsExpire(t *testing.T) {
	server, a, b := pair(t)
	q := ratelimit.Quota{Limit: 5, Period: 3 * time.Second}
	spent := time.Now()
	window(t, a, q).spend(5)
	server.Restart()
	other := window(t, b, q)
	other.comesTo(5)
	assert.GreaterOrEqual(t, time.Since(spent), q.Period)
	other.await(5)
}
