package pacing

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"

	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

var record = flag.String("record", "", "write the results to this file")

// The targets are the command's to judge. This checks that the trials can tell clients apart.
func TestTrialsCatchClientsThatGoOverTheLimit(t *testing.T) {
	results := Results{
		Storm: Trial{onVenue(t, pacelineStorm), onVenue(t, plainStorm(buckets)), onVenue(t, plainStorm(unpaced))},
		Flood: Trial{onVenue(t, pacelineFlood), onVenue(t, plainFlood(buckets)), onVenue(t, plainFlood(unpaced))},
	}
	for _, trial := range []Trial{results.Storm, results.Flood} {
		assert.Positive(t, trial.Buckets.Refusals)
		assert.Greater(t, trial.Unpaced.Refusals, trial.Buckets.Refusals)
	}
	assert.Equal(t, results.Storm.Unpaced.Refusals, results.Storm.Unpaced.Lost)
	require.NoError(t, results.Draw(filepath.Join(t.TempDir(), "chart.png")))
	if *record != "" {
		data, err := json.Marshal(results)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(*record, data, 0o600))
	}
}

func TestUseCountsServedWorkAndTheRollingMinuteCountsEverything(t *testing.T) {
	r := Run{Arrivals: []Arrival{{0, true}, {time.Second, false}, {Period, true}, {2 * Period, true}}}
	assert.InDelta(t, 0.25, r.Used(2*Period, 4), 1e-9)
	assert.Equal(t, 2, r.Rolling(time.Second))
	assert.Equal(t, 2, r.Rolling(Period))
}

// onVenue runs a client on a fresh venue with jitter and fat-tailed acks.
func onVenue(t *testing.T, client func(*testing.T, *sim.Venue) Run) (run Run) {
	synctest.Test(t, func(t *testing.T) {
		venue := sim.Start(t, sim.Config{
			Seed: 1, Markets: sim.Perps(Subscriptions / 2), Depth: 1, History: 100_000,
			Jitter: 150 * time.Millisecond, AckMedian: 400 * time.Millisecond,
		})
		run = client(t, venue)
		run.Refusals = venue.Stats().Throttled
	})
	return run
}

func arrivals(venue *sim.Venue, start time.Time, kinds ...sim.Kind) (all []Arrival) {
	for _, a := range venue.Log(kinds...) {
		if !a.At.Before(start) {
			all = append(all, Arrival{a.At.Sub(start), a.Refused == "" && a.Kind != sim.Ping})
		}
	}
	return all
}

// pacer makes a plain client's limiter, from the figures that paceline uses.
type pacer func(perMinute, burst int) *rate.Limiter

func buckets(perMinute, burst int) *rate.Limiter {
	return rate.NewLimiter(rate.Every(Period/time.Duration(perMinute)), burst)
}

func unpaced(int, int) *rate.Limiter { return rate.NewLimiter(rate.Inf, 0) }
