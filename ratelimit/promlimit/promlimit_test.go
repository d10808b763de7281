package promlimit_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/ratelimit"
	"github.com/paceline/paceline/ratelimit/promlimit"
)

// scrape returns the value of each series; that of a summary is its sum.
func scrape(t *testing.T, pool *ratelimit.Pool) map[string]float64 {
	registry := prometheus.NewPedanticRegistry()
	require.NoError(t, registry.Register(promlimit.NewCollector(pool)))
	problems, err := testutil.GatherAndLint(registry)
	require.NoError(t, err)
	assert.Empty(t, problems)
	families, err := registry.Gather()
	require.NoError(t, err)
	values := map[string]float64{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			name := strings.TrimPrefix(family.GetName(), "ratelimit_") + " " + m.GetLabel()[1].GetValue()
			values[name] = m.GetGauge().GetValue() + m.GetCounter().GetValue() + m.GetSummary().GetSampleSum()
		}
	}
	return values
}

func TestScrapeShowsUseQueueWaitsAndRefusals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, err := ratelimit.New(ratelimit.PerMinute(6).WithBurst(2))
		require.NoError(t, err)
		require.True(t, gate.For("", 2).Allow())
		require.False(t, gate.Allow())
		for range 2 {
			go func() { _, _ = gate.For("", 2).Wait(t.Context()) }()
		}
		time.Sleep(35 * time.Second)
		assert.Equal(t, map[string]float64{
			"allowance gcra": 2, "remaining gcra": 1, "taken_total gcra": 4,
			"refused_total gcra": 1, "waiting gcra": 1, "wait_seconds gcra": 20,
		}, scrape(t, gate.Pool()))
	})
}

func TestFiguresThatMeanNothingAreLeftOut(t *testing.T) {
	pool := ratelimit.NewPool()
	pool.Add("keyed", ratelimit.NewKeyed(ratelimit.NewGCRA, ratelimit.PerSecond(1)))
	pause := pool.Add("pause", new(ratelimit.Cooldown))
	values := scrape(t, pool)
	assert.Contains(t, values, "allowance keyed")
	for _, series := range []string{"remaining keyed", "allowance pause", "remaining pause"} {
		assert.NotContains(t, values, series)
	}
	pause.Pause("", time.Hour)
	assert.Contains(t, scrape(t, pool), "remaining pause")
}
