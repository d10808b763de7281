package measure_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/bench/internal/measure"
)

func sleeping(d func() time.Duration) measure.Loop {
	return measure.Each(func() bool {
		time.Sleep(d())
		return true
	})
}

func TestARaceFindsTheRatioDespiteStalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := 0
		stalling := sleeping(func() time.Duration {
			if calls++; calls%100 == 0 {
				return 200 * time.Millisecond
			}
			return time.Millisecond
		})
		steady := sleeping(func() time.Duration { return 3 * time.Millisecond })
		times, err := measure.Race{Total: 2 * time.Second, Round: 10 * time.Millisecond}.Run(t.Context(), stalling, steady, steady.On(3))
		require.NoError(t, err)
		assert.Equal(t, 1e6, times[0].Median())
		assert.Greater(t, times[0].Quantile(1), 1e7)
		assert.Equal(t, 3.0, times[1].Over(times[0]))
		assert.InDelta(t, 1e6, times[2].Median(), 2e5)
	})
}

func TestARaceFailsIfASideIsRefusedOnce(t *testing.T) {
	calls := 0
	_, err := measure.Race{Total: time.Minute, Round: time.Millisecond}.Run(t.Context(), measure.Each(func() bool { calls++; return calls != 1000 }))
	assert.ErrorIs(t, err, measure.ErrWrongResult)
}

func TestAllocationsAreCounted(t *testing.T) {
	var kept []byte
	n, err := measure.Each(func() bool { kept = make([]byte, 100); return kept != nil }).Allocs(1000)
	require.NoError(t, err)
	assert.Equal(t, 1, n)
}
