package redislimit

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/ratelimit"
	"github.com/paceline/paceline/ratelimit/redislimit/redistest"
)

func TestProcessForgetsKeysThatNoLongerMatter(t *testing.T) {
	t.Parallel()
	s, err := Open(t.Context(), Config{URL: redistest.Start(t).URL(), Namespace: "test", Timeout: time.Minute})
	require.NoError(t, err)
	defer s.Close()
	pool := ratelimit.NewSharedPool(s)
	gate, err := pool.Gate(ratelimit.GateConfig{},
		pool.Add("window", ratelimit.NewKeyed(ratelimit.NewWindow, ratelimit.PerHour(1))),
		pool.Add("pace", ratelimit.NewKeyed(ratelimit.NewGCRA, ratelimit.PerHour(1))),
		pool.Add("bucket", ratelimit.NewKeyed(ratelimit.NewBucket, ratelimit.PerHour(1))))
	require.NoError(t, err)
	const keys = activeSlots / 2
	for i := range keys {
		require.True(t, gate.For(fmt.Sprint(i), 1).Allow())
	}
	_, err = gate.For("held", 1).Try(t.Context())
	require.NoError(t, err)

	after := func(d time.Duration) (remembered int) {
		s.renew(s.now() + d)
		s.sweep(t.Context(), s.now()+d)
		s.mu.Lock()
		defer s.mu.Unlock()
		assert.LessOrEqual(t, len(s.slots), activeSlots)
		assert.Len(t, s.grants, 1, "only the open lease, and no request to a bucket")
		for _, a := range s.archives {
			for i := range a.shards {
				remembered += len(a.sweep(i, 0, s.losses+1))
			}
		}
		return remembered + len(s.slots)
	}
	assert.Equal(t, 3*(keys+1), after(30*time.Minute))
	assert.LessOrEqual(t, after(2*time.Hour), 4, "only those of the latest round trip remain")
	assert.Empty(t, s.archives)
}

func TestArchiveGivesBackWhatItWasGiven(t *testing.T) {
	a := archive{shards: map[uint16]shard{}}
	historyOf := func(i int) history {
		n := float64(i)
		return history{serverState{n / 4, 1.8e15 + n, 1.9e15 * float64(i%2)}, 1.7e15 + n, n, uint64(i % 3), instant(i) * time.Millisecond, longest, int64(i % 5)}
	}
	const keys = 3 * archiveShards
	for i := range keys {
		a.put(fmt.Sprint(i), new(historyOf(i)))
	}
	for i := range keys {
		var got, again history
		a.take(fmt.Sprint(i), &got)
		a.take(fmt.Sprint(i), &again)
		require.InDelta(t, longest, int64(got.keep), 1e9)
		if got.keep = longest; got != historyOf(i) || again != (history{}) {
			t.Fatalf("key %d gave %+v and then %+v", i, got, again)
		}
	}
}

func TestLongOutageOwesAtMostTwoSpans(t *testing.T) {
	var n unsent
	for second := range instant(3600) {
		n.spend(second*time.Second, 1, time.Minute)
	}
	assert.InDelta(t, 120, n.earlier+n.spent, 0)
}
