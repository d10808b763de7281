package feed_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/feed"
	"github.com/paceline/paceline/model"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
	"github.com/paceline/paceline/ws"
)

var busy = sim.Config{BookRate: 20, Latency: 20 * time.Millisecond, Depth: 3}

func (r *rig) untilState(s interface{ Status() feed.Status }, state feed.State, limit time.Duration) time.Duration {
	r.t.Helper()
	return r.until(limit, func() bool { return s.Status().State == state })
}

// freeze holds back all that a socket is sent for a while, and then delivers it.
func freeze(socket *sim.Socket, d time.Duration) {
	socket.Slow(time.Hour, 0)
	time.AfterFunc(d, func() { socket.Slow(0, 0) })
}

func TestBusySocketThatFallsSilentIsStaleInSecondsAndThenReplaced(t *testing.T) {
	for _, rate := range []float64{2, 20} {
		cfg := busy
		cfg.BookRate = rate
		run(t, cfg, func(t *testing.T, r *rig) {
			book := r.Book(r.markets[0])
			pass(time.Minute)
			r.venue.Sockets()[0].HalfOpen()
			r.untilState(book, feed.Stale, 3*time.Second)
			require.ErrorIs(t, book.Status().Err, ws.ErrSilent)
			r.untilState(book, feed.Live, 11*time.Second)
		})
	}
}

func TestSocketThatRunsBehindIsStaleAtFiveSeconds(t *testing.T) {
	for _, skew := range []time.Duration{0, time.Hour, -time.Hour} {
		cfg := busy
		cfg.ClockSkew = skew
		run(t, cfg, func(t *testing.T, r *rig) {
			book := r.Book(r.markets[0])
			pass(time.Minute)
			r.venue.Sockets()[0].Slow(0, 4000)
			for ; book.Status().State == feed.Live; pass(50 * time.Millisecond) {
				b, err := book.Current()
				require.NoError(t, err)
				require.LessOrEqual(t, r.venue.Now().Sub(b.UpdatedAt), 5*time.Second+2*cfg.Latency)
				require.Equal(t, book.Received(), b.Received)
			}
			require.ErrorIs(t, book.Status().Err, ws.ErrLagging)

			r.untilState(book, feed.Live, 62*time.Second)
			assert.Equal(t, 2, r.venue.Stats().Dials, "one that never catches up is replaced")
		})
	}
}

func TestFramesWithoutTimestampsAreTimedByPings(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		orders := r.Orders(account)
		flow := func(d time.Duration) {
			for i := range int(d / (200 * time.Millisecond)) {
				r.send(ordersFrame("update", 1+i, "filled"))
				pass(200 * time.Millisecond)
			}
		}
		pass(20 * time.Second)
		flow(time.Minute)
		values(t, orders)
		assert.LessOrEqual(t, len(r.venue.Log(sim.Ping)), 17)

		r.venue.FailNext(sim.Ping, 100, sim.Fault{Ignore: true})
		flow(5200 * time.Millisecond)
		require.ErrorIs(t, orders.Status().Err, ws.ErrLagging, "only a pong answers a ping")
	})
}

func TestPingsFindRoomInASubscribeStorm(t *testing.T) {
	cfg := sim.Config{Markets: sim.Perps(300), Depth: 1, TradeRate: 1, History: 100}
	run(t, cfg, func(t *testing.T, r *rig) {
		notices := r.Notices()
		r.Trades(r.markets[0], feed.Redundant()) // its frames have no timestamps, so both sockets live on pings
		pass(2 * time.Minute)
		for _, m := range r.markets {
			r.Trades(m)
		}
		r.untilLive(300, 3*time.Minute)
		assert.NotContains(t, kinds(values(t, notices)), feed.SocketStale)
		assert.Zero(t, r.venue.Stats().Throttled)
	})
}

func TestFirewallBanDoesNotMakeAnOpenSocketStale(t *testing.T) {
	run(t, sim.Config{TradeRate: 2}, func(t *testing.T, r *rig) {
		trades := r.Trades(r.markets[0])
		pass(10 * time.Second)
		r.budget.Anonymous().Report(&model.Error{Status: http.StatusMethodNotAllowed})
		pass(time.Minute)
		values(t, trades)
	})
}

func TestPingThatIsLostOrThrottledCostsNoBusySocket(t *testing.T) {
	for _, fault := range []sim.Fault{{Ignore: true}, sim.TooManyMessages()} {
		run(t, busy, func(t *testing.T, r *rig) {
			r.Book(r.markets[0])
			orders := r.Orders(account)
			r.venue.FailNext(sim.Ping, 2, fault)
			pass(5 * time.Minute)
			assert.Len(t, values(t, orders), 1)
			assert.Equal(t, 1, r.venue.Stats().Dials)
		})
	}
}

func TestSocketThatCatchesUpGoesOnWithoutASubscribe(t *testing.T) {
	run(t, busy, func(t *testing.T, r *rig) {
		book, orders, notices := r.Book(r.markets[0]), r.Orders(account), r.Notices()
		pass(10 * time.Second)
		r.send(ordersFrame("update", 1, "open"))
		r.send(ordersFrame("update", 2, "open"))
		pass(time.Second)
		values(t, orders)

		freeze(r.venue.Sockets()[0], 9*time.Second)
		r.send(ordersFrame("update", 1, "filled"))
		r.untilState(book, feed.Stale, 3*time.Second)
		r.untilState(book, feed.Live, 7*time.Second)

		var story []string
		for e, err := range orders.Updates(t.Context()) {
			if story = append(story, fmt.Sprint(err != nil, e.Snapshot, indexes(e.Rows))); e.Snapshot {
				break
			}
		}
		assert.Equal(t, []string{"true false []", "false false [1]", "false true [2]"}, story, "an error, the late row, a snapshot")
		r.venue.SetActivity(0, 0)
		pass(time.Second)
		r.requireSameBook(book)
		assert.Len(t, r.names(sim.Subscribe, sim.Unsubscribe), 2)
		assert.Equal(t, []feed.NoticeKind{feed.SocketUp, feed.SocketStale, feed.SocketCaughtUp}, kinds(values(t, notices)))
	})
}

func indexes(orders []model.Order) (list []model.OrderIndex) {
	for _, o := range orders {
		list = append(list, o.Index)
	}
	return list
}

func TestLossOfAStaleSocketIsReportedAgain(t *testing.T) {
	run(t, busy, func(t *testing.T, r *rig) {
		r.Book(r.markets[0])
		trades := r.Trades(r.markets[0])
		pass(10 * time.Second)
		r.venue.Sockets()[0].HalfOpen()
		pass(20 * time.Second)
		_, errs := drain(trades)
		assert.Len(t, errs, 2, "the first says that trades are late, and the second that some may be missed")
	})
}

func TestQuietMarketsAndHiccupsCauseNoResubscribe(t *testing.T) {
	for _, rate := range []float64{0, 0.1, 1, 5} {
		cfg := rough(1, 1)
		cfg.BookRate, cfg.History = rate, 1000
		run(t, cfg, func(t *testing.T, r *rig) {
			r.Book(r.markets[0])
			orders := r.Orders(account)
			r.untilLive(2, 10*time.Second)
			for time.Since(r.start) < time.Hour {
				freeze(r.venue.Sockets()[0], time.Second)
				pass(7 * time.Second)
			}
			pings := float64(len(r.venue.Log(sim.Ping))) / 60
			t.Logf("%v updates a second: %.1f pings a minute", rate, pings)
			assert.Less(t, pings, 8.0)
			assert.Len(t, r.names(sim.Subscribe), 2)
			assert.Equal(t, 1, r.venue.Stats().Dials)
			assert.Zero(t, r.venue.Stats().Throttled)
			assert.Len(t, values(t, orders), 1, "it was never stale")
		})
	}
}

func TestJumpsOfTheVenuesClockCostNoSubscribe(t *testing.T) {
	for _, rate := range []float64{0.2, 20} {
		cfg := busy
		cfg.BookRate = rate
		run(t, cfg, func(t *testing.T, r *rig) {
			book, orders := r.Book(r.markets[0]), r.Positions(account)
			for _, skew := range []time.Duration{0, -time.Hour, time.Hour, 0, -7 * time.Second, -10 * time.Second, -13 * time.Second} {
				r.venue.SetClockSkew(skew)
				pass(20 * time.Second)
				r.untilState(book, feed.Live, 2*time.Second)
			}
			assert.Len(t, r.names(sim.Subscribe), 2)
			if _, errs := drain(orders); rate > 1 {
				assert.Empty(t, errs)
			}
		})
	}
}

func TestProbeFindsOutAQuietSocket(t *testing.T) {
	run(t, sim.Config{Latency: 20 * time.Millisecond}, func(t *testing.T, r *rig) {
		orders := r.Orders(account)
		r.untilLive(1, time.Second)
		for range 100 {
			orders.Probe()
			pass(100 * time.Millisecond)
		}
		pass(2 * time.Second)
		assert.Len(t, values(t, orders), 1)
		assert.LessOrEqual(t, len(r.venue.Log(sim.Ping)), 9)

		r.venue.Sockets()[0].HalfOpen()
		orders.Probe()
		r.untilState(orders, feed.Stale, 2600*time.Millisecond)
		r.untilState(orders, feed.Live, 9*time.Second)
	})
}

func TestProbeFindsOutASlowSocketThoughItsPingIsHeldUp(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		orders := r.Orders(account)
		r.untilLive(1, time.Second)
		pass(time.Second)
		r.venue.Sockets()[0].Slow(20*time.Second, 0)
		for range 199 { // the rest of the minute's messages
			frame, err := r.budget.Keepalive(t.Context(), time.Now())
			require.NoError(t, err)
			frame.Answered()
		}
		orders.Probe()
		r.untilState(orders, feed.Stale, 5100*time.Millisecond)
		assert.Empty(t, r.venue.Log(sim.Ping))
	})
}

func TestBanThatBeginsWhileAPingWaitsDoesNotHoldItUp(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		orders := r.Orders(account)
		r.untilLive(1, time.Second)
		r.budget.Anonymous().Report(&model.Error{Code: consts.CodeTooManyFrames})
		orders.Probe()
		pass(100 * time.Millisecond)
		r.budget.Anonymous().Report(&model.Error{Status: http.StatusMethodNotAllowed})
		pass(10 * time.Second)
		assert.Len(t, r.venue.Log(sim.Ping), 1)
		assert.Len(t, values(t, orders), 1)
	})
}

func TestResubscribeBringsTheVenuesSnapshot(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		orders := r.Orders(account)
		r.untilLive(1, time.Second)
		r.send(ordersFrame("update", 1, "open")) // which the venue does not have
		values(t, orders)
		orders.Resubscribe()
		pass(time.Second)
		events, errs := drain(orders)
		assert.Len(t, errs, 1)
		require.Len(t, events, 1)
		assert.True(t, events[0].Snapshot)
		assert.Empty(t, events[0].Rows)
	})
}

func TestPatienceCanBeSet(t *testing.T) {
	run(t, busy, func(_ *testing.T, r *rig) {
		book := r.Book(r.markets[0])
		pass(time.Minute)
		r.venue.Sockets()[0].HalfOpen()
		r.untilState(book, feed.Stale, 1100*time.Millisecond)
		r.untilState(book, feed.Live, 3*time.Second)
	}, func(c *feed.Config) { c.Patience = ws.Patience{Silence: time.Second, Pong: 2 * time.Second} })
}

func TestSocketThatIsSlowFromItsFirstFrameIsFoundOut(t *testing.T) {
	for _, delay := range []time.Duration{6 * time.Second, 8 * time.Second, 11 * time.Second, 17 * time.Second} {
		run(t, sim.Config{BookRate: 20, Latency: 10 * time.Millisecond}, func(t *testing.T, r *rig) {
			book := r.Book(r.markets[0])
			for len(r.venue.Sockets()) == 0 {
				pass(time.Millisecond)
			}
			pass(15 * time.Millisecond) // the greeting has left, and the subscribe has not come
			r.venue.Sockets()[0].Slow(delay, 0)
			var misled time.Duration
			for range 900 {
				pass(100 * time.Millisecond)
				if b, err := book.Current(); err == nil && r.venue.Now().Sub(b.UpdatedAt) > 5*time.Second {
					misled += 100 * time.Millisecond
				}
			}
			assert.LessOrEqual(t, misled, 5*time.Second, "%v behind", delay)
		})
	}
}

func TestThrottleFromBeforeAPingDoesNotHideLag(t *testing.T) {
	run(t, sim.Config{BookRate: 20, Latency: 10 * time.Millisecond}, func(t *testing.T, r *rig) {
		book := r.Book(r.markets[0])
		pass(5 * time.Second)
		socket := r.venue.Sockets()[0]
		socket.Slow(9*time.Second, 0)
		pass(10 * time.Second)
		for i := range 400 {
			if i == 10 || i == 70 {
				socket.Send(`{"error":{"code":30009,"message":"Too Many Websocket Messages!"}}`)
			}
			pass(100 * time.Millisecond)
			_, err := book.Current()
			require.ErrorIs(t, err, feed.ErrStale, "at %v", time.Since(r.start))
		}
	})
}

func TestSocketThatAnswersNoSubscribeIsSentNoMore(t *testing.T) {
	run(t, rough(150, 1), func(t *testing.T, r *rig) {
		require.NoError(t, r.Book(r.markets[0]).WaitLive(t.Context()))
		notices := r.Notices()
		r.venue.Sockets()[0].Slow(20*time.Second, 0)
		books(r.Feed, r.markets)
		pass(14 * time.Second)
		assert.Equal(t, []feed.NoticeKind{feed.SocketStale}, kinds(values(t, notices)))
	})
}

func TestSubscribeIsNotRepeatedWhileItsAnswerMayBeOnASlowSocket(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		require.NoError(t, r.Book(r.markets[0]).WaitLive(t.Context()))
		r.venue.Sockets()[0].Slow(15*time.Second, 0)
		book := r.Book(r.markets[1])
		pass(time.Minute)
		r.venue.Sockets()[0].Slow(0, 0)
		require.NoError(t, book.WaitLive(t.Context()))
		assert.Zero(t, r.venue.Stats().Refused[sim.Redundant])
	})
}

func TestAccountSnapshotThatTookLongIsCurrentOnlyOnceAPongSaysSo(t *testing.T) {
	for name, c := range map[string]struct {
		socket, ack time.Duration
		want        feed.State
	}{"slow socket": {socket: 8 * time.Second, want: feed.Stale}, "slow venue": {ack: 8 * time.Second, want: feed.Live}} {
		run(t, sim.Config{}, func(t *testing.T, r *rig) {
			require.NoError(t, r.Txs(account).WaitLive(t.Context()))
			r.venue.Sockets()[0].Slow(c.socket, 0)
			r.venue.FailNext(sim.Subscribe, 1, sim.Fault{Delay: c.ack})
			positions := r.Positions(account)
			pass(8*time.Second + 100*time.Millisecond)
			assert.Equal(t, c.want, positions.Status().State, name)
			r.venue.Sockets()[0].Slow(0, 0)
			r.untilLive(2, 2*time.Second)
		})
	}
}

func TestResubscribeRefusesASnapshotThatWasAlreadyOnItsWay(t *testing.T) {
	run(t, premium(sim.Config{}), func(t *testing.T, r *rig) {
		require.NoError(t, r.Txs(account).WaitLive(t.Context()))
		r.venue.Sockets()[0].Slow(time.Second, 0)
		orders := r.Orders(account)
		pass(500 * time.Millisecond)
		r.place(1)
		orders.Resubscribe()
		require.NoError(t, orders.WaitLive(t.Context()))
		first := values(t, orders)[0]
		assert.True(t, first.Snapshot)
		assert.Len(t, first.Rows, 1)
	})
}

func TestAChannelThatHasBeenLiveIsNotLeftForMinutesAfterSubscribesGoUnanswered(t *testing.T) {
	run(t, sim.Config{}, func(_ *testing.T, r *rig) {
		orders := r.Orders(account)
		r.untilLive(1, time.Second)
		healthy := time.Now().Add(50 * time.Second)
		r.venue.Intercept(func(req sim.Request) sim.Fault {
			return sim.Fault{Ignore: req.Kind == sim.Subscribe && req.At.Before(healthy)}
		})
		r.venue.CutSockets()
		pass(time.Until(healthy))
		r.untilState(orders, feed.Live, 30*time.Second)
	})
}

func TestASocketThatFailsJustAfterAFreezeIsStaleInSeconds(t *testing.T) {
	for frozen := 2 * time.Second; frozen <= 6*time.Second; frozen += 100 * time.Millisecond {
		run(t, busy, func(_ *testing.T, r *rig) {
			book := r.Book(r.markets[0])
			pass(20 * time.Second)
			socket := r.venue.Sockets()[0]
			freeze(socket, frozen)
			pass(frozen + 100*time.Millisecond)
			socket.HalfOpen()
			r.untilState(book, feed.Stale, 5100*time.Millisecond)
		})
	}
}

func TestASocketThatIsStaleOnAndOffForAMinuteIsReplaced(t *testing.T) {
	run(t, sim.Config{Latency: 20 * time.Millisecond}, func(t *testing.T, r *rig) {
		book := r.Book(r.markets[0])
		pass(20 * time.Second)
		slow := r.venue.Sockets()[0]
		slow.Slow(3*time.Second, 0)
		for range 15 {
			book.Probe()
			pass(5 * time.Second)
		}
		require.NotContains(t, r.venue.Sockets(), slow)
		require.Equal(t, feed.Live, book.Status().State)
	})
}
