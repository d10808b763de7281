package redislimit_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/ratelimit"
)

func TestQuotaChangesForEveryProcess(t *testing.T) {
	server, a, b := pair(t)
	q := ratelimit.PerDay(4)
	changer, follower := window(t, a, q), window(t, b, q)
	b.Follow(follower.limit)
	follower.spend(4)

	require.NoError(t, a.SetQuota(t.Context(), changer.limit, ratelimit.PerDay(9)))
	assert.EqualValues(t, 5, changer.remaining())
	eventually(t, "the follower has room", follower.For("", 3).Allow)
	assert.EqualValues(t, 2, follower.remaining())
	assert.EqualValues(t, 2, window(t, open(t, server.URL()), q).remaining(), "a later process finds it too")

	require.NoError(t, a.SetQuota(t.Context(), changer.limit, ratelimit.Quota{}))
	assert.Equal(t, q, changer.limit.Spec().Quota)
	eventually(t, "the follower has its own quota back", func() bool { return follower.limit.Spec().Quota == q })
	changer.refused(1)
}

func TestBadQuotaIsNotShared(t *testing.T) {
	_, a, _ := pair(t)
	gate := window(t, a, tenADay)
	for _, bad := range []ratelimit.Quota{ratelimit.PerDay(-1), ratelimit.Concurrent(3), tenADay.In(ratelimit.Bytes)} {
		assert.ErrorIs(t, a.SetQuota(t.Context(), gate.limit, bad), ratelimit.ErrBadQuota)
	}
	assert.EqualValues(t, 10, gate.remaining())
}

func TestResetReachesFollowersAndOnlyItsKey(t *testing.T) {
	_, a, b := pair(t)
	limiter := func() ratelimit.Limiter { return ratelimit.NewKeyed(ratelimit.NewWindow, ratelimit.PerDay(1)) }
	resetter, follower := share(t, a, "logins", limiter()), share(t, b, "logins", limiter())
	b.Follow(follower.limit)
	require.True(t, follower.For("kept", 1).Allow())
	follower.spend(1)

	require.NoError(t, a.Reset(t.Context(), resetter.limit, ""))
	eventually(t, "the follower has room", follower.Allow)
	assert.False(t, resetter.For("kept", 1).Allow())
	assert.Zero(t, follower.limit.Remaining("kept"))
}
