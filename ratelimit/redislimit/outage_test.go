package redislimit_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/ratelimit"
	"github.com/paceline/paceline/ratelimit/httplimit"
	"github.com/paceline/paceline/ratelimit/redislimit"
	"github.com/paceline/paceline/ratelimit/redislimit/redistest"
)

// serve makes one request of a server that has the gate in front.
func serve(gate ratelimit.Gate, options httplimit.Options) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	options.Key = func(*http.Request) string { return "" }
	httplimit.Middleware(gate, options)(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})).
		ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	return w
}

func TestFailOpenServesThroughARestartAndItsHold(t *testing.T) {
	server, a, b := pair(t)
	q := ratelimit.PerDay(100_000)
	gate := share(t, a, "api", ratelimit.NewBucket(q))
	gate.spend(1)
	server.Restart()
	served, held := int64(1), false
	eventually(t, "the hold begins and ends", func() bool {
		err := a.Err()
		held = held || err == redislimit.ErrRecovering //nolint:errorlint // Err does not wrap it
		assert.Equal(t, http.StatusOK, serve(gate.Gate, httplimit.Options{FailOpen: true}).Code)
		served++
		return held && err == nil
	})
	assert.Positive(t, gate.Pool().StoreStatus().Failures)
	gate.remaining()
	// What was served as the loss came to light may be covered by the count that is put back.
	assert.InDelta(t, q.Limit-served, share(t, b, "api", ratelimit.NewBucket(q)).remaining(), 3)
}

func TestFailOpenServesWhenTheServerIsSlowerThanMaxWait(t *testing.T) {
	l, far, near := linked(t)
	gate := window(t, far, tenADay)
	l.stall.Lock()
	strict := serve(gate.Gate, httplimit.Options{MaxWait: 200 * time.Millisecond})
	lenient := serve(gate.Gate, httplimit.Options{MaxWait: 200 * time.Millisecond, FailOpen: true})
	l.stall.Unlock()
	assert.Equal(t, http.StatusServiceUnavailable, strict.Code)
	assert.Equal(t, http.StatusOK, lenient.Code)
	gate.comesTo(9)
	window(t, near, tenADay).comesTo(9)
}

func TestServiceStartsWhileTheServerIsDown(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	operator := open(t, server.URL())
	require.NoError(t, operator.SetQuota(t.Context(), window(t, operator, tenADay).limit, ratelimit.PerDay(3)))
	require.NoError(t, operator.Close())
	require.NoError(t, admin(t, server).Save(t.Context()).Err())
	server.Kill()

	gate := window(t, open(t, server.URL()), tenADay)
	require.ErrorContains(t, gate.Pool().StoreStatus().Err, "refused")
	assert.Equal(t, http.StatusServiceUnavailable, serve(gate.Gate, httplimit.Options{}).Code)
	assert.Equal(t, http.StatusOK, serve(gate.Gate, httplimit.Options{FailOpen: true}).Code)

	server.Restart()
	eventually(t, "the store is up", func() bool { return gate.Pool().StoreStatus().Err == nil })
	assert.EqualValues(t, 2, gate.remaining(), "it has the operator's quota, and has told of its work")
}

// unlimited returns a gate of every kind of limiter, none of which has a quota.
func unlimited(t *testing.T, store *redislimit.Store) ratelimit.Gate {
	pool := ratelimit.NewSharedPool(store)
	limits := []ratelimit.Limit{pool.Add("foreign", foreign{ratelimit.NewWindow(ratelimit.PerDay(1e6))})}
	for _, kind := range []ratelimit.Kind{ratelimit.KindWindow, ratelimit.KindGCRA, ratelimit.KindBucket, ratelimit.KindInflight} {
		limits = append(limits, pool.Add("limit", ratelimit.NewKeyed(makers[kind], ratelimit.Unlimited)))
	}
	return gateOf(t, pool, limits...)
}

func TestGateWithNoLimitSetNeedsNoServer(t *testing.T) {
	l, far, _ := linked(t)
	l.stall.Lock()
	allowed := unlimited(t, far).Allow()
	err := far.Err()
	l.stall.Unlock()
	assert.True(t, allowed)
	require.NoError(t, err, "it did not wait for the timeout")

	paused := share(t, far, "pause", new(ratelimit.Cooldown))
	paused.limit.Pause("", time.Hour)
	paused.remaining()
	l.server.Kill()
	defer l.server.Restart() // or Close would wait for it
	assert.True(t, unlimited(t, far).Allow())
	assert.True(t, share(t, far, "other pause", new(ratelimit.Cooldown)).Allow())
	assert.Greater(t, share(t, far, "pause", new(ratelimit.Cooldown)).refused(1).Wait, 59*time.Minute)
}

func TestPauseOfALimitWithNoQuotaReachesOtherProcesses(t *testing.T) {
	_, a, b := pair(t)
	for _, limit := range unlimited(t, a).Limits() {
		other := unlimited(t, b)
		limit.Pause("banned", time.Hour)
		eventually(t, "the pause arrives", func() bool { return !other.For("banned", 1).Allow() })
		assert.Equal(t, limit.Spec().Keyed, other.For("innocent", 1).Allow())
		require.NoError(t, a.Reset(t.Context(), limit, "banned"))
		assert.True(t, other.For("banned", 1).Allow())
	}
}

func TestRemainingHeaderCountsEveryProcess(t *testing.T) {
	_, a, b := pair(t)
	for _, kind := range []ratelimit.Kind{ratelimit.KindWindow, ratelimit.KindGCRA, ratelimit.KindBucket} {
		q := ratelimit.PerDay(5)
		if kind == ratelimit.KindGCRA {
			q = q.WithBurst(5)
		}
		servers := []shared{share(t, a, "api", ratelimit.NewKeyed(makers[kind], q)), share(t, b, "api", ratelimit.NewKeyed(makers[kind], q))}
		for i, want := range []string{"4", "3", "2", "1", "0", "0"} {
			h := serve(servers[i%2].Gate, httplimit.Options{}).Header()
			assert.Equal(t, want, h.Get("X-RateLimit-Remaining"), kind)
			if want == "0" {
				assert.Regexp(t, `^86[34]\d\d$`, h.Get("X-RateLimit-Reset"), kind)
			}
		}
	}
}

func TestHoldLastsUntilASlowProcessHasRestoredItsCounts(t *testing.T) {
	l, far, near := linked(t)
	client, gate := admin(t, l.server), window(t, near, tenADay)
	window(t, far, tenADay).spend(7)
	time.Sleep(time.Second) // so that each has counted the other
	l.stall.Lock()
	time.Sleep(500 * time.Millisecond) // its next beat has left, and will have no answer
	flushed := time.Now()
	require.NoError(t, client.FlushAll(t.Context()).Err())
	time.Sleep(time.Second)
	_, err := gate.Try(t.Context())
	l.stall.Unlock()
	if time.Since(flushed) < 1500*time.Millisecond { // or a slow machine has let the hold run out
		require.ErrorIs(t, err, redislimit.ErrRecovering)
		gate.comesTo(3)
	}
}

func TestFailOpenObeysAPauseThatItKnowsOf(t *testing.T) {
	server, a, b := pair(t)
	blocker, gate := window(t, a, tenADay), window(t, b, tenADay)
	blocker.Pause(time.Hour)
	gate.comesTo(0)
	server.Kill()
	defer server.Restart() // or Close would wait for it
	assert.Equal(t, http.StatusTooManyRequests, serve(gate.Gate, httplimit.Options{FailOpen: true}).Code)
	unpaused := share(t, b, "other", ratelimit.NewWindow(tenADay))
	assert.Equal(t, http.StatusOK, serve(unpaused.Gate, httplimit.Options{FailOpen: true}).Code)
}
