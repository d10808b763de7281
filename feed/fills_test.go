package feed_test

import (
	"errors"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/feed"
	"github.com/paceline/paceline/model"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

// filling is an account with a resting order, and a feed that can read its history.
type filling struct {
	*rig
	order            sim.Order
	noDials, noReads atomic.Bool
}

func runFills(t *testing.T, cfg sim.Config, test func(*testing.T, *filling), adjust ...func(*feed.Config)) {
	cfg.Latency = 10 * time.Millisecond
	run(t, premium(cfg), func(t *testing.T, r *rig) {
		f := &filling{rig: r, order: r.place(1)[0]}
		r.Feed = r.newFeed(append(adjust, func(c *feed.Config) { c.History, c.Now = r.rest.Trades, r.rest.Clock().Now })...)
		r.venue.Intercept(func(req sim.Request) (fault sim.Fault) {
			if req.Kind == sim.Dial && f.noDials.Load() || req.Kind == sim.Read && f.noReads.Load() {
				fault.Status = http.StatusServiceUnavailable
			}
			return fault
		})
		test(t, f)
	})
}

func (f *filling) fill(n int, apart time.Duration) {
	for range n {
		require.Positive(f.t, f.venue.Fill(int64(account), f.order.Index, 1))
		pass(apart)
	}
}

func (f *filling) made() (ids []int64) {
	for _, fill := range f.venue.Fills(int64(account)) {
		ids = append(ids, fill.TradeID)
	}
	return ids
}

// news drains a stream, and returns the fills that are not history, and whether it ended up current.
func news(s updater[feed.Event[model.Trade]]) (ids []int64, current bool, errs []error) {
	for e, err := range s.Updates(briefly()) {
		if current = err == nil && (current || e.Snapshot); err != nil {
			errs = append(errs, err)
		}
		for _, fill := range e.Rows {
			if !e.Snapshot {
				ids = append(ids, int64(fill.ID))
			}
		}
	}
	return ids, current, errs
}

func TestFillsKeepComingThroughAnOutage(t *testing.T) {
	runFills(t, sim.Config{}, func(t *testing.T, f *filling) {
		fills := f.Fills(account)
		pass(time.Minute)
		f.noDials.Store(true)
		f.venue.CutSockets()
		f.fill(300, 200*time.Millisecond)
		during, current, _ := news(fills)
		assert.Greater(t, len(during), 250)
		assert.False(t, current)

		f.noDials.Store(false)
		f.fill(300, 200*time.Millisecond)
		after, current, _ := news(fills)
		assert.Equal(t, f.made(), append(during, after...))
		assert.True(t, current)

		reads := f.venue.Stats().Reads
		assert.Less(t, reads, 20)
		f.fill(10, time.Minute)
		assert.Equal(t, reads, f.venue.Stats().Reads, "a healthy socket needs none")
	})
}

func TestFillsComeOnceAndInOrderWhateverFails(t *testing.T) {
	for seed := range uint64(20) {
		cfg := sim.Config{Seed: seed, Jitter: 50 * time.Millisecond, ClockSkew: time.Duration(seed%3) * time.Hour}
		cfg.Readings.FillsInSnapshot = seed%5 < 2
		runFills(t, cfg, func(t *testing.T, f *filling) {
			random := rand.New(rand.NewPCG(seed, 0))
			fills := f.Fills(account)
			var got []int64
			for range 60 {
				sockets := f.venue.Sockets()
				switch n := random.IntN(10); {
				case n == 0:
					f.noDials.Store(random.IntN(3) == 0)
				case n == 1:
					f.noReads.Store(random.IntN(3) == 0)
				case n == 2:
					f.venue.SetLookupLag(time.Duration(random.IntN(15)) * time.Second)
				case n == 3:
					ids, _, _ := news(fills)
					got = append(got, ids...)
				case n < 7 && len(sockets) > 0:
					hurt(random, sockets[random.IntN(len(sockets))])
				}
				pass(time.Duration(random.IntN(5000)) * time.Millisecond)
				f.fill(random.IntN(3)*random.IntN(20), time.Duration(random.IntN(100))*time.Millisecond)
			}
			f.noDials.Store(false)
			f.noReads.Store(false)
			for range 10 {
				pass(20 * time.Second)
				ids, _, errs := news(fills)
				got = append(got, ids...)
				for _, err := range errs {
					require.NotErrorIs(t, err, feed.ErrMissed, "seed %d", seed)
				}
			}
			require.Equal(t, f.made(), got, "seed %d", seed)
		}, func(c *feed.Config) { c.Redundant, c.Buffer = seed%2 == 1, []int{4, 1024}[seed/2%2] })
	}
}

func TestHoursWithoutAnyWayToTheVenueLoseNoFill(t *testing.T) {
	runFills(t, sim.Config{}, func(t *testing.T, f *filling) {
		fills := f.Fills(account)
		pass(time.Minute)
		f.venue.CutSockets() // a gap that no later fill has closed
		pass(time.Hour)
		f.noDials.Store(true)
		f.noReads.Store(true)
		f.venue.CutSockets()
		f.fill(3, time.Hour)
		f.noDials.Store(false)
		f.noReads.Store(false)
		pass(2 * time.Minute)
		got, current, errs := news(fills)
		assert.Equal(t, f.made(), got)
		assert.True(t, current)
		assert.Len(t, errs, 2, "one for each cut")
	})
}

func TestFillsTooManyToHoldComeFromHistory(t *testing.T) {
	runFills(t, sim.Config{}, func(t *testing.T, f *filling) {
		fills := f.Fills(account)
		pass(time.Minute)
		f.venue.SetLookupLag(10 * time.Second)
		f.venue.CutSockets()
		pass(2 * time.Second)
		var got []int64
		for range 400 {
			f.fill(1, 50*time.Millisecond)
			ids, _, _ := news(fills)
			got = append(got, ids...)
		}
		pass(time.Minute)
		ids, _, _ := news(fills)
		assert.Equal(t, f.made(), append(got, ids...))
	}, func(c *feed.Config) { c.Buffer = 4 })
}

func TestFillMadeAfterTheStreamOpenedIsNeverHistory(t *testing.T) {
	for i, wait := range []time.Duration{0, 0, time.Second, time.Second, time.Minute, time.Minute} {
		runFills(t, sim.Config{ClockSkew: -time.Hour, Readings: sim.Readings{FillsInSnapshot: i%2 == 0}}, func(t *testing.T, f *filling) {
			f.fill(3, 2*time.Second)
			f.noDials.Store(wait > 0)
			fills := f.Fills(account)
			f.fill(15, 0)
			pass(wait)
			f.noDials.Store(false)
			f.fill(5, 20*time.Second)
			got, current, _ := news(fills)
			assert.Equal(t, f.made()[3:], got)
			assert.True(t, current)
		})
	}
}

func TestFillsResumeAfterAStoredTrade(t *testing.T) {
	runFills(t, sim.Config{}, func(t *testing.T, f *filling) {
		f.fill(250, time.Millisecond)
		for _, stored := range []int{20, 249} { // the second joins a channel that is live
			fills := f.Fills(account, feed.After(model.TradeID(f.made()[stored])))
			f.fill(5, time.Second)
			got, current, errs := news(fills)
			assert.Equal(t, f.made()[stored+1:], got)
			assert.True(t, current)
			assert.Empty(t, errs)
		}
	})
}

func TestFillsThatCannotBeFetchedAreReported(t *testing.T) {
	runFills(t, sim.Config{History: 20}, func(t *testing.T, f *filling) {
		f.fill(1, time.Second)
		stored := model.TradeID(f.made()[0])
		f.fill(100, time.Second)
		fills := f.Fills(account, feed.After(stored))
		pass(time.Second)
		got, current, errs := news(fills)
		require.Len(t, errs, 1)
		require.ErrorIs(t, errs[0], feed.ErrMissed)
		assert.Equal(t, f.made(), got, "all that the venue still has")
		assert.True(t, current)

		f.venue.Intercept(func(req sim.Request) (fault sim.Fault) {
			if req.Kind == sim.Read {
				fault.Code = 20001
			}
			return fault
		})
		f.venue.CutSockets()
		pass(5 * time.Second)
		f.fill(1, time.Minute)
		got, current, errs = news(fills)
		require.ErrorIs(t, errs[len(errs)-1], feed.ErrMissed)
		assert.Len(t, got, 1)
		assert.True(t, current)
	})
}

func TestAQuarterOfAnHourOfThrottlesLosesNoFill(t *testing.T) {
	runFills(t, sim.Config{}, func(t *testing.T, f *filling) {
		fills := f.Fills(account)
		pass(time.Minute)
		f.venue.Intercept(func(req sim.Request) (fault sim.Fault) {
			if req.Kind == sim.Read {
				return sim.TooManyRequests()
			}
			return fault
		})
		f.venue.CutSockets()
		f.fill(1, 10*time.Second)
		f.fill(1, 15*time.Minute)
		f.venue.Intercept(nil)
		pass(3 * time.Minute)
		got, current, errs := news(fills)
		assert.Equal(t, f.made(), got)
		assert.True(t, current)
		assert.NotErrorIs(t, errors.Join(errs...), feed.ErrMissed)
	})
}

func TestFillSaysTheAccountsPart(t *testing.T) {
	runFills(t, sim.Config{}, func(t *testing.T, f *filling) {
		fills := f.Fills(account)
		pass(time.Second)
		f.fill(1, time.Second)
		trade := values(t, fills)[1].Rows[0]
		trade.MakerFee, trade.TakerFee = 20, 200

		ours, ok := trade.FillOf(account)
		require.True(t, ok)
		assert.Equal(t, []any{model.Buy, model.Maker, model.OrderIndex(f.order.Index), "0.000004"}, []any{ours.Side, ours.Role, ours.Order, ours.Fee.String()})
		theirs, _ := trade.FillOf(trade.AskAccount)
		assert.Equal(t, []any{model.Sell, model.Taker, trade.AskOrder, "0.00004"}, []any{theirs.Side, theirs.Role, theirs.Order, theirs.Fee.String()})
		_, ok = trade.FillOf(12345)
		assert.False(t, ok)
	})
}

func TestFillDuringTheFirstSubscribeComesFirst(t *testing.T) {
	for name, trouble := range map[string]func(*filling){
		"history trails": func(f *filling) { f.venue.SetLookupLag(15 * time.Second) },
		"history fails":  func(f *filling) { f.noReads.Store(true) },
	} {
		t.Run(name, func(t *testing.T) {
			runFills(t, sim.Config{}, func(t *testing.T, f *filling) {
				trouble(f)
				fills := f.Fills(account)
				f.fill(2, 4*time.Second)
				got, current, _ := news(fills)
				assert.Empty(t, got)
				assert.False(t, current, "while it holds a fill back")

				f.noReads.Store(false)
				pass(time.Minute)
				got, current, _ = news(fills)
				assert.Equal(t, f.made(), got)
				assert.True(t, current)
			})
		})
	}
}

func TestLateReplyFromHistoryIsNoProofThatItHasCaughtUp(t *testing.T) {
	runFills(t, sim.Config{}, func(t *testing.T, f *filling) {
		fills := f.Fills(account)
		pass(time.Minute)
		f.venue.SetLookupLag(28 * time.Second)
		pass(time.Minute)
		f.venue.Intercept(func(req sim.Request) (fault sim.Fault) {
			if req.Kind == sim.Read {
				fault.Delay = 8 * time.Second
			}
			return fault
		})
		f.venue.CutSockets()
		f.fill(2, 5*time.Second)
		pass(2 * time.Minute)
		got, _, _ := news(fills)
		assert.Equal(t, f.made(), got)
	})
}

func TestStoredIdOfAnotherVenueHidesNoNewFill(t *testing.T) {
	runFills(t, sim.Config{}, func(t *testing.T, f *filling) {
		f.fill(1, time.Minute)
		fills := f.Fills(account, feed.After(1e15))
		pass(2 * time.Second)
		f.fill(10, 10*time.Second)
		got, current, errs := news(fills)
		assert.Equal(t, f.made()[1:], got)
		assert.True(t, current)
		require.Len(t, errs, 1)
		require.ErrorIs(t, errs[0], feed.ErrMissed)
	})
}

func TestFillsResumeByIdWhateverTheClockSays(t *testing.T) {
	for _, skew := range []time.Duration{-time.Hour, time.Hour} {
		runFills(t, sim.Config{ClockSkew: skew, Readings: sim.Readings{FillsInSnapshot: true}}, func(t *testing.T, f *filling) {
			f.fill(5, time.Second)
			fills := f.newFeed(func(c *feed.Config) { c.History = f.rest.Trades }).Fills(account, feed.After(model.TradeID(f.made()[2])))
			f.fill(2, time.Second)
			got, _, errs := news(fills)
			assert.Equal(t, f.made()[3:], got)
			assert.Empty(t, errs)
		})
	}
}

func TestOutageWithoutHistoryIsNotPassedOffAsCaughtUp(t *testing.T) {
	runFills(t, sim.Config{}, func(t *testing.T, f *filling) {
		fills := f.newFeed().Fills(account)
		pass(time.Minute)
		f.venue.CutSockets()
		pass(time.Minute)
		_, current, errs := news(fills)
		require.Len(t, errs, 2)
		require.ErrorIs(t, errs[1], feed.ErrMissed)
		assert.True(t, current)
	})
}

func TestFillsResumedOnAStaleChannelSkipNone(t *testing.T) {
	runFills(t, sim.Config{}, func(t *testing.T, f *filling) {
		other := f.Fills(account)
		pass(time.Minute)
		f.fill(2, time.Second)
		f.venue.SetLookupLag(20 * time.Second)
		pass(time.Second)
		f.fill(2, time.Second) // which neither history nor the socket brings the new stream at first
		socket := f.venue.Sockets()[0]
		socket.Slow(8*time.Second, 0)
		other.Probe()
		pass(3 * time.Second)

		fills := f.Fills(account, feed.After(model.TradeID(f.made()[0])))
		pass(3 * time.Second)
		socket.Slow(0, 0)
		f.fill(1, time.Minute)
		got, current, _ := news(fills)
		assert.Equal(t, f.made()[1:], got)
		assert.True(t, current)
	})
}
