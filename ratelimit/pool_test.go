package ratelimit_test

import (
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/ratelimit"
)

// bystander counts how often the pool looks at it.
type bystander struct {
	ratelimit.Cooldown
	visits int
}

func (b *bystander) Spec() ratelimit.Spec {
	b.visits++
	return b.Cooldown.Spec()
}

func TestAChangeToOneLimitVisitsNoOther(t *testing.T) {
	pool, other := ratelimit.NewPool(), new(bystander)
	pool.Add("other", other)
	limit := pool.Add("keys", ratelimit.NewKeyed(ratelimit.NewGCRA, ratelimit.PerSecond(1)))
	other.visits = 0
	require.NoError(t, limit.SetQuota(ratelimit.PerSecond(2)))
	require.NoError(t, limit.SetOverrides(nil))
	require.Equal(t, ratelimit.PerSecond(2), limit.Spec().Quota)
	require.Zero(t, other.visits)
}

func TestTheCountOfUnitsTakenNeverFalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, window := sharedWindow(&scriptedStore{latency: time.Millisecond, waits: []time.Duration{time.Second}})
		request := enqueue(t.Context(), gateOf(t, pool, 0, window))
		asking := pool.Status()[0].Taken
		time.Sleep(time.Second / 2)
		require.GreaterOrEqual(t, pool.Status()[0].Taken, asking, "the store has refused")
		<-request.done
		require.EqualValues(t, 1, pool.Status()[0].Taken)
	})
}

func TestABadSharedQuotaIsNamed(t *testing.T) {
	pool, window := sharedWindow(new(scriptedStore))
	for _, q := range []ratelimit.Quota{{}, ratelimit.Concurrent(5), ratelimit.PerMinute(5).In(ratelimit.Bytes)} {
		_, err := pool.Gate(ratelimit.GateConfig{}, window.SharedAs(q))
		require.ErrorIs(t, err, ratelimit.ErrBadQuota, q)
		require.ErrorContains(t, err, "requests")
	}
}

func TestAPoolOrGateThatWasNeverMadeIsAnError(t *testing.T) {
	var pool ratelimit.Pool
	_, err := pool.Gate(ratelimit.GateConfig{}, pool.Add("rate", ratelimit.NewGCRA(ratelimit.PerHour(1))))
	require.ErrorContains(t, err, "NewPool")
	_, err = ratelimit.NewScopes(composed(t), ratelimit.Gate{})
	require.Error(t, err)
	_, err = ratelimit.NewScopes(ratelimit.Gate{}, composed(t))
	require.Error(t, err)
	_, err = ratelimit.NewWriter(t.Context(), io.Discard, ratelimit.Gate{})
	require.Error(t, err)
}
