package ratelimit_test

import (
	"context"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/ratelimit"
)

func TestCallsRunInsideTheOnlySession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		scopes, err := ratelimit.NewScopes(
			composed(t, ratelimit.NewInflight(ratelimit.Concurrent(1))),
			composed(t, ratelimit.NewInflight(ratelimit.Concurrent(1)), ratelimit.NewGCRA(ratelimit.PerSecond(1))))
		require.NoError(t, err)
		start := time.Now()
		first, err := scopes.Open(t.Context(), "")
		require.NoError(t, err)
		go func() {
			defer first.Close()
			for range 3 {
				assert.NoError(t, first.Do(t.Context(), func(context.Context) error { return nil }))
			}
		}()
		_, err = scopes.Open(t.Context(), "")
		require.NoError(t, err)
		assert.Equal(t, 2*time.Second, time.Since(start))

		first.Close()
		_, err = scopes.Open(within(t, time.Hour), "")
		assert.ErrorIs(t, err, ratelimit.ErrDeadline, "closing twice frees one place")
	})
}

func TestScopesMayShareOnlyLimitsThatASessionDoesNotHold(t *testing.T) {
	for _, held := range []ratelimit.Limiter{ratelimit.NewInflight(ratelimit.Concurrent(1)), ratelimit.NewWindow(ratelimit.PerSecond(1))} {
		gate := composed(t, held)
		_, err := ratelimit.NewScopes(gate, gate)
		require.ErrorContains(t, err, string(held.Spec().Kind))
	}
	gate := composed(t, ratelimit.NewGCRA(ratelimit.PerSecond(1)))
	_, err := ratelimit.NewScopes(gate, gate)
	assert.NoError(t, err)
}

func TestDecoratedCallKeepsItsResultAndFreesItsSlot(t *testing.T) {
	gate := composed(t, ratelimit.NewInflight(ratelimit.Concurrent(1)))
	divide := ratelimit.Decorate(gate, func(_ context.Context, n int) (int, error) {
		assert.Zero(t, gate.Remaining())
		return 6 / n, io.EOF
	})
	assert.Panics(t, func() { _, _ = divide(t.Context(), 0) })
	got, err := divide(t.Context(), 2)
	require.ErrorIs(t, err, io.EOF)
	assert.Equal(t, 3, got)
	assert.EqualValues(t, 1, gate.Remaining())
}

func TestWithinWaitsNoLongerThanItIsTold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := composed(t, ratelimit.NewGCRA(ratelimit.PerSecond(1)))
		require.True(t, gate.Allow())
		_, err := gate.Within(t.Context(), 0)
		require.ErrorIs(t, err, ratelimit.ErrLimited)
		_, err = gate.Within(t.Context(), time.Second-1)
		require.ErrorIs(t, err, ratelimit.ErrDeadline)
		_, err = gate.Within(t.Context(), time.Second+1)
		assert.NoError(t, err)
	})
}
