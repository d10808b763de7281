package quoting

import (
	"encoding/json"
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/internal/contest"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

var record = flag.String("record", "", "run every trial in full, and write the results to this file")

// warmUp is the time for the first placing of the ladders, in which nothing is sampled.
const warmUp = 2 * time.Minute

type scenario struct {
	name string
	contest.Scenario
}

func newScenario(name string, tier sim.Tier, markets, levels int, move func(*rand.Rand, int) float64) scenario {
	return scenario{name, contest.Scenario{Tier: tier, Markets: markets, Levels: levels, Move: move}}
}

func trend(r *rand.Rand, _ int) float64 { return r.NormFloat64()/2 + 0.5 }

func jumps(r *rand.Rand, _ int) float64 {
	if r.IntN(60) == 0 {
		return 8 * r.NormFloat64()
	}
	return r.NormFloat64() / 2
}

func oneWild(r *rand.Rand, market int) float64 {
	if market == 0 {
		return 2.5 * r.NormFloat64()
	}
	return r.NormFloat64() / 5
}

var scenarios = []scenario{
	newScenario(Standard, sim.Standard, 3, 5, contest.Walk),
	newScenario(OpeningQuota, sim.Premium, 30, 5, contest.Walk),
	newScenario("Standard, 1 market of 2 quotes", sim.Standard, 1, 1, contest.Walk),
	newScenario("Standard, 1 market of 30 quotes", sim.Standard, 1, 15, contest.Walk),
	newScenario("Standard, 3 markets that trend", sim.Standard, 3, 5, trend),
	newScenario("Standard, 3 markets that jump", sim.Standard, 3, 5, jumps),
	newScenario("Standard, 1 wild market and 7 quiet", sim.Standard, 8, 3, oneWild),
	newScenario("Premium's opening quota, 1 market of 40 quotes", sim.Premium, 1, 20, contest.Walk),
	newScenario("Premium's opening quota, 100 markets of 2 quotes", sim.Premium, 100, 1, contest.Walk),
}

func (s scenario) trial(t *testing.T, length time.Duration) Trial {
	return Trial{s.name, s.run(t, contest.Quoter, length), s.run(t, contest.Queue, length), s.run(t, contest.Replace, length)}
}

// The targets are the command's to judge. This checks that a trial can tell the makers apart.
func TestTrialShowsTheQueueFallingBehind(t *testing.T) {
	trial := scenarios[0].trial(t, 5*time.Minute)
	assert.Less(t, trial.Quoter.Off, trial.Queue.Off)
	assert.Less(t, trial.Quoter.Off, trial.Replace.Off)
	require.NoError(t, trial.Draw(filepath.Join(t.TempDir(), "chart.png")))
}

func TestRecord(t *testing.T) {
	if *record == "" {
		t.Skip("needs -record")
	}
	trials := make([]Trial, len(scenarios))
	t.Run("all", func(t *testing.T) { // it returns once its parallel trials have
		for i, s := range scenarios {
			t.Run(s.name, func(t *testing.T) {
				t.Parallel()
				trials[i] = s.trial(t, 20*time.Minute)
			})
		}
	})
	data, err := json.Marshal(trials)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(*record, data, 0o600))
}

func (s scenario) run(t *testing.T, entrant contest.Entrant, length time.Duration) (result Run) {
	synctest.Test(t, func(t *testing.T) {
		run, err := s.Start(t.Context(), entrant)
		require.NoError(t, err)
		defer run.Close()
		for began := time.Now(); time.Since(began) < length; {
			require.NoError(t, run.Advance())
			if time.Sleep(time.Second); time.Since(began) >= warmUp {
				result.Samples = append(result.Samples, run.Sample()[0])
			}
		}
		result.Score = run.Score()
	})
	return result
}
