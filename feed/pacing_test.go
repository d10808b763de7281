package feed_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/feed"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

// underEachAlgorithm runs a test on a rough venue, for each way of counting and a few seeds.
func underEachAlgorithm(t *testing.T, seeds uint64, markets int, test func(*testing.T, *rig)) {
	for _, algorithm := range sim.Algorithms() {
		for seed := range seeds {
			t.Run(fmt.Sprint(algorithm, " seed ", seed), func(t *testing.T) {
				cfg := rough(markets, seed)
				cfg.Algorithm = algorithm
				run(t, cfg, func(t *testing.T, r *rig) {
					pass(time.Duration(seed) * 17 * time.Second) // a fixed window's phase matters
					test(t, r)
					assert.Zero(t, r.venue.Stats().Throttled)
				})
			})
		}
	}
}

func TestFourHundredSubscriptionsGoLiveUnrefused(t *testing.T) {
	underEachAlgorithm(t, 4, 200, func(t *testing.T, r *rig) {
		storm(r.Feed, r.markets)
		hundred := r.untilLive(100, 18*time.Second)
		all := hundred + r.untilLive(400, 135*time.Second-hundred)
		t.Logf("100 live in %.1f s, 400 in %.1f s", hundred.Seconds(), all.Seconds())
		assert.LessOrEqual(t, hundred, 18*time.Second)
		assert.LessOrEqual(t, all, 135*time.Second)
		assert.Len(t, r.venue.Log(sim.Subscribe), 400)
	})
}

func TestTwoFeedsShareOneMessageBudget(t *testing.T) {
	underEachAlgorithm(t, 1, 100, func(t *testing.T, r *rig) {
		readOnly := r.newFeed(func(c *feed.Config) { c.URL += "?readonly=true" })
		storm(r.Feed, r.markets)
		storm(readOnly, r.markets)
		took := r.until(135*time.Second, func() bool { return r.Summary().Live+readOnly.Summary().Live == 400 })
		t.Logf("400 live in %.1f s", took.Seconds())
	})
}

func TestCutInMidStormDrawsNoRefusal(t *testing.T) {
	underEachAlgorithm(t, 2, 200, func(t *testing.T, r *rig) {
		storm(r.Feed, r.markets)
		r.untilLive(45, time.Minute)
		require.NotZero(t, r.Summary().Sent)
		r.venue.CutSockets()
		t.Logf("400 live %.1f s after the cut", r.untilLive(400, 3*time.Minute).Seconds())
	})
}

func TestSlowAcksOnTwoSocketsStayUnderTheInFlightCap(t *testing.T) {
	cfg := rough(150, 1)
	cfg.AckMedian = 5 * time.Second
	run(t, cfg, func(t *testing.T, r *rig) {
		other := r.newFeed()
		books(r.Feed, r.markets)
		books(other, r.markets)
		r.until(3*time.Minute, func() bool { return r.Summary().Live+other.Summary().Live == 300 })
		assert.Equal(t, 35, r.venue.Stats().PeakInflight)
		assert.Zero(t, r.venue.Stats().Throttled)
	})
}

func TestTwelveHundredSubscriptionsSurviveTenCuts(t *testing.T) {
	// From idle, the limits let 196 frames go in each minute, and the last 24 of 1,200 at 360 s.
	const earliest = 360 * time.Second
	run(t, rough(600, 1), func(t *testing.T, r *rig) {
		storm(r.Feed, r.markets)
		marked := r.markets[590:]
		books(r.Feed, marked, feed.Marked())
		r.untilLive(1200, 7*time.Minute)

		for range 10 {
			pass(75 * time.Second)
			before, cut := len(r.venue.Log(sim.Subscribe)), time.Now()
			r.venue.CutSockets()
			r.until(time.Second, func() bool { return r.Summary().Live == 0 })
			r.untilLive(1200, 7*time.Minute)

			replay := r.venue.Log(sim.Subscribe)[before:]
			require.Len(t, replay, 1200)
			var lastMarked time.Duration
			for _, m := range marked {
				i := slices.IndexFunc(replay, func(a sim.Arrival) bool { return a.Name == fmt.Sprint("order_book/", m.ID) })
				lastMarked = max(lastMarked, replay[i].At.Sub(cut))
			}
			last := replay[1199].At.Sub(cut)
			t.Logf("marked arrived in %.1f s, the last in %.1f s", lastMarked.Seconds(), last.Seconds())
			assert.Less(t, lastMarked, 3*time.Second)
			assert.Less(t, last, earliest*105/100)
		}
		stats := r.venue.Stats()
		assert.Empty(t, stats.Refused)
		assert.Equal(t, 3, stats.Sockets)
		assert.Equal(t, 1200, stats.Subscriptions)
	})
}

func TestStricterVenueIsLearned(t *testing.T) {
	for name, c := range map[string]struct {
		limits    sim.Limits
		perMinute float64 // what the venue really leaves us
	}{
		"100 a minute":   {sim.Limits{Messages: 100}, 100},
		"20 in flight":   {sim.Limits{Inflight: 20}, 200},
		"30 in a second": {sim.Limits{MessagesPerSecond: 30}, 200},
		"a neighbour":    {sim.Limits{Neighbour: sim.Neighbour{Messages: 0.5}}, 100},
	} {
		for _, algorithm := range sim.Algorithms() {
			t.Run(fmt.Sprint(name, ", ", algorithm), func(t *testing.T) {
				cfg := rough(100, 1)
				cfg.Limits, cfg.Algorithm = c.limits, algorithm
				run(t, cfg, func(t *testing.T, r *rig) {
					r.churn(30 * time.Minute)
					var sent, refused float64
					for _, a := range r.venue.Log(sim.Subscribe, sim.Unsubscribe, sim.Ping) {
						if a.At.Sub(r.start) >= 5*time.Minute {
							sent++
							if a.Code != 0 {
								refused++
							}
						}
					}
					used := (sent - refused) / (25 * c.perMinute)
					t.Logf("minutes 5 to 30: %.2f%% refused, %.1f%% of the real limit used", 100*refused/sent, 100*used)
					assert.Less(t, refused/sent, 0.01)
					assert.GreaterOrEqual(t, used, 0.9)

					r.untilLive(100, 5*time.Minute)
					assert.Equal(t, 1, r.venue.Stats().Dials, "a throttle is no reason to reconnect")
				})
			})
		}
	}
}

// churn keeps up a steady demand, by swapping each market's book for its ticker and back as soon
// as it is live. It ends with one stream for each market.
func (r *rig) churn(d time.Duration) {
	type stream interface {
		Status() feed.Status
		Close()
	}
	streams := make([]stream, len(r.markets))
	for i, m := range r.markets {
		streams[i] = r.Book(m)
	}
	for end := time.Now().Add(d); time.Now().Before(end); pass(5 * time.Second) {
		for i, s := range streams {
			if status := s.Status(); status.State == feed.Live {
				s.Close()
				if strings.HasPrefix(status.Channel, "ticker") {
					streams[i] = r.Book(r.markets[i])
				} else {
					streams[i] = r.Ticker(r.markets[i])
				}
			}
		}
	}
}

func TestStatedShareLeavesRoomForANeighbour(t *testing.T) {
	cfg := rough(150, 1)
	cfg.Limits.Neighbour.Messages = 0.5
	run(t, cfg, func(t *testing.T, r *rig) {
		require.NoError(t, r.budget.Configure(budget.Config{Share: 0.5}))
		storm(r.Feed, r.markets)
		r.untilLive(300, 4*time.Minute)
		assert.Zero(t, r.venue.Stats().Throttled)
	})
}

func TestRestartThatStartsSpentIsNotRefused(t *testing.T) {
	run(t, rough(100, 1), func(t *testing.T, r *rig) {
		storm(r.Feed, r.markets)
		r.untilLive(190, time.Minute)
		r.Close()

		var err error
		r.budget, err = budget.New(budget.Config{StartSpent: true})
		require.NoError(t, err)
		r.Feed = r.newFeed()
		storm(r.Feed, r.markets)
		r.untilLive(200, 3*time.Minute)
		assert.Zero(t, r.venue.Stats().Throttled)
	})
}

func TestBulkUnsubscribesArePaced(t *testing.T) {
	run(t, rough(300, 1), func(t *testing.T, r *rig) {
		all := books(r.Feed, r.markets)
		r.untilLive(300, 2*time.Minute)
		for _, b := range all {
			b.Close()
		}
		r.until(3*time.Minute, func() bool { return r.venue.Stats().Subscriptions == 0 })
		assert.Len(t, r.venue.Log(sim.Unsubscribe), 300)
		assert.Empty(t, r.venue.Stats().Refused)
	})
}

func TestChannelPastAFullSocketGetsAnother(t *testing.T) {
	run(t, rough(251, 1), func(t *testing.T, r *rig) {
		storm(r.Feed, r.markets[:250])
		r.untilLive(500, 3*time.Minute)
		assert.Equal(t, 1, r.venue.Stats().Dials)

		require.NoError(t, r.Book(r.markets[250]).WaitLive(t.Context()))
		assert.Equal(t, []string{"order_book/250"}, r.venue.Sockets()[1].Channels())
		assert.Empty(t, r.venue.Stats().Refused)
	})
}

func TestALowerCapOnASocketsSubscriptionsIsLearned(t *testing.T) {
	cfg := rough(125, 1)
	cfg.Limits.Subscriptions = 100
	run(t, cfg, func(t *testing.T, r *rig) {
		storm(r.Feed, r.markets)
		r.untilLive(250, 2*time.Minute)
		assert.Equal(t, 3, r.venue.Stats().Dials)
		assert.LessOrEqual(t, r.venue.Stats().Throttled, 2*35, "only what was in flight as each socket filled")
	})
}

func TestACapOnAllSubscriptionsOpensOnlyOneMoreSocket(t *testing.T) {
	cfg := rough(30, 1)
	cfg.Limits.TotalSubscriptions = 50
	run(t, cfg, func(t *testing.T, r *rig) {
		storm(r.Feed, r.markets)
		pass(2 * time.Minute)
		assert.Equal(t, 50, r.Summary().Live)
		assert.Equal(t, 2, r.venue.Stats().Dials)
	})
}
