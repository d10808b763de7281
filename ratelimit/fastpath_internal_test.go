package ratelimit

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestTheCommonestGatesTakeTheirFastPaths(t *testing.T) {
	q := PerMinute(1).WithBurst(10)
	single, err := New(q)
	require.NoError(t, err)
	require.Equal(t, admitted, single.fastPath().take(time.Since(single.gate.pool.epoch)))

	keyed, err := Compose(NewKeyed(NewGCRA, q))
	require.NoError(t, err)
	keyed = keyed.For("a", 1)
	require.True(t, keyed.Allow())
	now := keyed.gate.pool.lock()
	defer keyed.gate.pool.unlock(now)
	require.True(t, keyed.takeKnownKey(now))
}
