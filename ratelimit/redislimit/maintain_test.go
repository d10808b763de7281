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
		pool.Add("pace", ratelimit.NewKeyed(ratelimit.NewGCRA, ratelimit.PerHour(1))))
	require.NoError(t, err)
	for i := range 100 {
		require.True(t, gate.For(fmt.Sprint(i), 1).Allow())
	}
	_, err = gate.For("held", 1).Try(t.Context())
	require.NoError(t, err)

	after := func(d time.Duration) (slots, grants int) {
		s.renew(time.Now().Add(d))
		s.mu.Lock()
		defer s.mu.Unlock()
		return len(s.slots), len(s.grants)
	}
	slots, grants := after(30 * time.Minute)
	assert.Equal(t, []int{202, 2}, []int{slots, grants})
	slots, grants = after(2 * time.Hour)
	assert.LessOrEqual(t, slots, 4, "only those of the latest round trip remain")
	assert.Equal(t, 1, grants)
}

func TestLongOutageOwesAtMostTwoSpans(t *testing.T) {
	var n news
	start := time.Now()
	for second := range 3600 {
		n.spend(start.Add(time.Duration(second)*time.Second), 1, time.Minute)
	}
	assert.InDelta(t, 120, n.earlier+n.spent, 0)
}
