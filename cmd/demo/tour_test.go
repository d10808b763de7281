package main

import (
	"bytes"
	"context"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTourEndsInTimeWithPacelineNeverRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got := execute(t.Context(), nil)
		require.Zero(t, got.code, got.stderr)
		assert.Empty(t, got.stderr)
		assert.Less(t, got.took, 35*time.Second)
		assert.Regexp(t, `after the storm, of 70 +70 +5\d\n`, got.stdout)
		assert.Regexp(t, `transactions accepted +36 +40\n`, got.stdout)
		assert.Regexp(t, `after the cut, of 70 +70 +5\d\n`, got.stdout)
		assert.Regexp(t, `orders left open +0 `, got.stdout)
		assert.Regexp(t, `requests refused +0 +[1-9]\d+\n`, got.stdout)
		assert.NotRegexp(t, `\x1b|[^\n]{81}`, got.stdout, "piped lines are plain, and fit 80 columns")
	})
}

func TestTourFailsIfPacelineIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stricter := simulated(tourSubs/2, 0)
		stricter.Limits.Inflight = 20
		var stdout bytes.Buffer
		require.ErrorContains(t, runTour(t.Context(), newConsole(&stdout, io.Discard), stricter), "paceline was refused")
		assert.Regexp(t, `requests refused +[1-9]`, stdout.String())
	})
}

func TestInterruptEndsEveryCommandCleanly(t *testing.T) {
	for _, args := range [][]string{nil, {"storm"}, {"trade"}, {"watch", "eth"}} {
		for _, at := range []time.Duration{0, time.Second, 9 * time.Second} {
			synctest.Test(t, func(t *testing.T) {
				ctx, interrupt := context.WithCancel(t.Context())
				time.AfterFunc(at, interrupt)
				got := execute(ctx, nil, args...)
				assert.Zero(t, got.code, "%v at %v: %s", args, at, got.stderr)
				assert.Less(t, got.took, at+time.Second, args)
			})
		}
	}
}
