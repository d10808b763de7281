package feed_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/feed"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/rest"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

var hour = flag.Bool("hour", false, "run 400 streams through an hour of socket failures, not 40 through 20 minutes")

func redundant(c *feed.Config) { c.Redundant = true }

// hurt does one of the things that happen to sockets.
func hurt(random *rand.Rand, socket *sim.Socket) {
	switch random.IntN(6) {
	case 0:
		socket.Cut()
	case 1:
		socket.HalfOpen()
	case 2:
		socket.Slow(time.Duration(1+random.IntN(20))*time.Second, 0)
	case 3:
		socket.Slow(0, 500)
	case 4:
		freeze(socket, time.Duration(1+random.IntN(9))*time.Second)
	case 5:
		socket.Shutdown(5 * time.Second)
	}
}

func (r *rig) untilRedundant(n int, limit time.Duration) time.Duration {
	r.t.Helper()
	return r.until(limit, func() bool { return r.Summary().Redundant >= n })
}

// consumer reads a market's book and trades as they come.
type consumer struct {
	book              *feed.Latest[feed.Book]
	blind             time.Duration
	errors, stepsBack int
	trades            []int64
}

func (c *consumer) readBook(t *testing.T) {
	var (
		nonce      int64
		blindSince time.Time
	)
	for book, err := range c.book.Updates(t.Context()) {
		if !blindSince.IsZero() {
			c.blind += time.Since(blindSince)
		}
		if blindSince = (time.Time{}); err != nil {
			blindSince = time.Now()
			c.errors++
			continue
		}
		if book.Nonce < nonce {
			c.stepsBack++
		}
		nonce = book.Nonce
	}
}

func liveHeap() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC() // pools are emptied in two steps
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func TestRedundantStreamsAreNeverBlind(t *testing.T) {
	markets, failures := 20, 4
	if *hour {
		markets, failures = 200, 12
	}
	for _, twice := range []bool{true, false} {
		t.Run(fmt.Sprint("redundant=", twice), func(t *testing.T) {
			cfg := rough(markets, 1)
			cfg.BookRate, cfg.TradeRate, cfg.BookBatch, cfg.Depth, cfg.History = 1, 0.2, 50*time.Millisecond, 20, 2000
			run(t, cfg, func(t *testing.T, r *rig) {
				var (
					consumers   = make([]consumer, markets)
					reading     sync.WaitGroup
					tradeErrors = make([]int, markets)
				)
				for i, m := range r.markets {
					c, trades := &consumers[i], r.Trades(m)
					c.book = r.Book(m, feed.Depth(1))
					reading.Go(func() { c.readBook(t) })
					reading.Go(func() {
						for trade, err := range trades.Updates(t.Context()) {
							if err != nil {
								tradeErrors[i]++
							} else {
								c.trades = append(c.trades, int64(trade.ID))
							}
						}
					})
				}
				t.Logf("all live in %.0f s", r.untilLive(2*markets, 3*time.Minute).Seconds())
				if twice {
					r.untilRedundant(2*markets, 3*time.Minute)
					t.Logf("all held twice in %.0f s", time.Since(r.start).Seconds())
				}
				t.Logf("the heap, with the simulator's, is %.1f MiB", float64(liveHeap())/(1<<20))

				for i := range failures {
					sockets := r.venue.Sockets()
					switch socket := sockets[i/3%len(sockets)]; i % 3 {
					case 0:
						socket.Cut()
					case 1:
						socket.HalfOpen()
					case 2:
						socket.Slow(0, 100*markets)
					}
					pass(5 * time.Minute)
				}
				r.venue.SetActivity(0, 0)
				pass(time.Second)
				for _, m := range r.markets {
					r.requireSameBook(r.Book(m))
				}
				r.Close()
				reading.Wait()

				var total consumer
				var made, lost, repeated int
				for i, c := range consumers {
					total.blind += c.blind
					total.errors += c.errors + tradeErrors[i]
					total.stepsBack += c.stepsBack
					want := r.venue.TradeIDs(int(r.markets[i].ID))
					want = want[slices.Index(want, c.trades[0]):]
					assert.True(t, slices.IsSorted(c.trades))
					distinct := len(slices.Compact(slices.Clone(c.trades)))
					made, lost, repeated = made+len(want), lost+len(want)-distinct, repeated+len(c.trades)-distinct
				}
				t.Logf("%.0f book-seconds blind, %d errors, %d steps back; of %d trades %d lost and %d repeated; %d refusals; %d pings",
					total.blind.Seconds(), total.errors, total.stepsBack, made, lost, repeated, r.venue.Stats().Throttled, len(r.venue.Log(sim.Ping)))
				assert.Zero(t, repeated)
				assert.Empty(t, r.venue.Stats().Refused)
				if twice {
					assert.Zero(t, total)
					assert.Zero(t, lost)
				} else {
					assert.Positive(t, total.blind, "the failures must be ones that hurt")
				}
			}, func(c *feed.Config) { c.Redundant = twice })
		})
	}
}

func TestSecondCopiesSubscribeAfterAllFirstOnes(t *testing.T) {
	run(t, sim.Config{Markets: sim.Perps(80), Latency: time.Millisecond}, func(t *testing.T, r *rig) {
		books(r.Feed, r.markets[:79], feed.Redundant())
		r.Book(r.markets[79], feed.Redundant(), feed.Marked())
		r.untilRedundant(80, time.Minute)
		names := r.names(sim.Subscribe)
		assert.ElementsMatch(t, names[:80], names[80:])
		assert.Contains(t, names[79:82], "order_book/79")
		assert.Len(t, r.venue.Sockets(), 2)
	})
}

func TestCopyThatIsAheadIsServed(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		book, ticker, trades := r.Book(r.markets[0]), r.Ticker(r.markets[0]), r.Trades(r.markets[0])
		r.untilRedundant(3, time.Second)
		for i, socket := range r.venue.Sockets() {
			socket.Slow(2*time.Second, 0)
			r.venue.SetPrice(0, 2505_00+int64(i)*100)
			r.venue.Trade(0, 3)
			pass(0)
			r.requireSameBook(book)
			top, err := ticker.Current()
			require.NoError(t, err)
			assert.Equal(t, r.markets[0].Price(r.venue.Book(0).Bids[0].Price).String(), top.Bid.Price.String())
			values(t, book)
			assert.Subset(t, idsOf(values(t, trades)), r.venue.TradeIDs(0)[len(r.venue.TradeIDs(0))-3:])

			socket.Slow(0, 0)
			pass(0)
			assert.Empty(t, values(t, book))
			assert.Empty(t, values(t, trades))
		}
	}, redundant)
}

func TestLosingTheCopyThatIsAheadIsNoStepBack(t *testing.T) {
	run(t, sim.Config{}, func(_ *testing.T, r *rig) {
		book := r.Book(r.markets[0])
		r.untilRedundant(1, time.Second)
		ahead, behind := r.venue.Sockets()[0], r.venue.Sockets()[1]
		behind.Slow(2*time.Second, 0)
		for range 10 {
			r.venue.Step(0)
			pass(100 * time.Millisecond)
		}
		r.venue.FailNext(sim.Dial, 100, sim.Fault{Status: 503})
		ahead.Cut()
		for range 30 {
			pass(100 * time.Millisecond)
			r.requireSameBook(book)
		}
		r.venue.Step(0)
		pass(2 * time.Second)
		r.requireSameBook(book)
	}, redundant)
}

func TestGapInOneCopyIsRepairedUnseen(t *testing.T) {
	run(t, busy, func(t *testing.T, r *rig) {
		book := r.Book(r.markets[0])
		r.untilRedundant(1, time.Second)
		for _, socket := range r.venue.Sockets() {
			socket.Send(`{"channel":"order_book:0","order_book":{"begin_nonce":1,"nonce":2},"type":"update/order_book"}`)
			for range 100 {
				pass(10 * time.Millisecond)
				values(t, book)
			}
		}
		assert.Len(t, r.names(sim.Unsubscribe), 2)
		assert.True(t, book.Status().Redundant)
	}, redundant)
}

func changes[T any](t *testing.T, s updater[feed.Event[T]]) (rows []T) {
	t.Helper()
	events := values(t, s)
	for _, e := range events[1:] {
		require.False(t, e.Snapshot)
		rows = append(rows, e.Rows...)
	}
	return rows
}

func TestRedundantAccountStreamsEqualThoseOfASocketThatNeverFails(t *testing.T) {
	for seed := range uint64(8) {
		run(t, premium(sim.Config{Seed: seed, Jitter: 150 * time.Millisecond}), func(t *testing.T, r *rig) {
			plain := r.newFeed(func(c *feed.Config) { c.Buffer = 1e5 })
			wantOrders, wantPositions, wantTxs, wantAll := plain.Orders(account), plain.Positions(account), plain.Txs(account), plain.Account(account)
			pass(5 * time.Second)
			orders, positions, txs, all := r.Orders(account), r.Positions(account), r.Txs(account), r.Account(account)
			r.untilRedundant(4, 10*time.Second)

			random := rand.New(rand.NewPCG(seed, 0))
			for range 6 {
				require.Equal(t, 4, r.Summary().Redundant, "seed %d", seed)
				socket := r.venue.Sockets()[1+random.IntN(2)]
				hurt(random, socket)
				for range 15 {
					open := r.place(1)
					o := open[random.IntN(len(open))]
					r.venue.Fill(int64(account), o.Index, o.Size/int64(1+random.IntN(2)))
					pass(time.Duration(random.IntN(1500)) * time.Millisecond)
				}
				socket.Slow(0, 0)
				pass(time.Minute)
			}
			require.Equal(t, changes(t, wantOrders), changes(t, orders), "seed %d", seed)
			require.Equal(t, changes(t, wantPositions), changes(t, positions), "seed %d", seed)
			require.Equal(t, changes(t, wantTxs), changes(t, txs), "seed %d", seed)
			fills := func(s updater[feed.AccountEvent]) (trades []model.Trade) {
				for _, e := range values(t, s) {
					trades = append(trades, e.Trades...)
				}
				return trades
			}
			require.Equal(t, fills(wantAll), fills(all), "seed %d", seed)
		}, redundant, func(c *feed.Config) { c.Buffer = 1e5 })
	}
}

func TestCopyThatMayNotJoinUpIsNotPassedOffAsSeamless(t *testing.T) {
	run(t, premium(sim.Config{}), func(t *testing.T, r *rig) {
		order := r.place(1)[0]
		orders := r.Orders(account)
		r.untilRedundant(1, 5*time.Second)
		values(t, orders)

		pass(time.Second)
		r.venue.Sockets()[0].HalfOpen()
		r.venue.Sockets()[1].Cut()
		r.venue.Fill(int64(account), order.Index, order.Size) // which neither copy sees
		pass(5 * time.Second)
		events, errs := drain(orders)
		assert.NotEmpty(t, errs)
		require.Len(t, events, 1)
		assert.True(t, events[0].Snapshot)
		assert.Empty(t, events[0].Rows)
	}, redundant)
}

func TestLosingOneCopyTestsTheOther(t *testing.T) {
	run(t, sim.Config{}, func(_ *testing.T, r *rig) {
		orders := r.Orders(account)
		pass(5 * time.Second)
		r.venue.FailNext(sim.Dial, 100, sim.Fault{Status: 503})
		r.venue.Sockets()[0].HalfOpen()
		r.venue.Sockets()[1].Cut()
		r.untilState(orders, feed.Stale, 3*time.Second)
	}, redundant)
}

func TestStateThatOneServerSkippedIsNotServedOutOfTurn(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		orders := r.Orders(account)
		r.untilRedundant(1, 5*time.Second)
		r.send(ordersFrame("update", 1, "filled"))
		r.venue.Sockets()[1].Send(ordersFrame("update", 1, "open"))
		r.venue.Sockets()[1].Send(ordersFrame("update", 1, "filled"))
		assert.Equal(t, []model.Order{{Index: 1, Status: "filled"}}, changes(t, orders))
	}, redundant)
}

func TestTokensOfTwoCopiesAreRenewedUnseen(t *testing.T) {
	run(t, sim.Config{Latency: 50 * time.Millisecond}, func(t *testing.T, r *rig) {
		orders := r.Orders(account, feed.Redundant())
		pass(15 * time.Hour)
		assert.Len(t, r.names(sim.Subscribe), 6)
		assert.Len(t, values(t, orders), 1)
	})
}

func TestRawStreamFollowsOneCopyAndSaysWhenItChanges(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		raw := r.Raw("trade/0")
		r.untilLive(1, time.Second)
		r.Raw("trade/0", feed.Redundant())
		r.untilRedundant(1, time.Second)
		r.venue.Trade(0, 1)
		assert.Len(t, values(t, raw), 2)

		r.venue.Sockets()[0].Cut()
		pass(0)
		r.venue.Trade(0, 1)
		frames, errs := drain(raw)
		assert.Len(t, frames, 1)
		assert.Len(t, errs, 1)
	})
}

func TestRedundantChannelCountsTwiceTowardsTheLimit(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		all := books(r.Feed, r.markets[:2], feed.Redundant())
		require.ErrorIs(t, all[1].WaitLive(t.Context()), feed.ErrTooMany)
		require.NoError(t, r.Book(r.markets[1]).WaitLive(t.Context()))
		require.NoError(t, r.Book(r.markets[1], feed.Redundant()).WaitLive(t.Context()), "a live channel is not ended for it")
		pass(time.Second)
		assert.Equal(t, 3, r.venue.Stats().Subscriptions)
	}, func(c *feed.Config) { c.MaxSubscriptions = 3 })
}

// twoSockets has the feed open two sockets, and returns them.
func twoSockets(t *testing.T, r *rig) []*sim.Socket {
	r.Book(r.markets[0], feed.Redundant())
	r.until(time.Minute, func() bool { return r.Summary().Redundant == 1 })
	require.Len(t, r.venue.Sockets(), 2)
	return r.venue.Sockets()
}

// requireRising checks that a position which only grows was never shown to shrink, and ends at want.
func requireRising(t *testing.T, positions *feed.Stream[feed.Event[model.Position]], want string) {
	t.Helper()
	var last model.Position
	for _, e := range values(t, positions) {
		for _, p := range e.Rows {
			require.False(t, p.Size.LessThan(last.Size), "%v follows %v", p.Size, last.Size)
			last = p
		}
	}
	require.Equal(t, want, last.Size.String())
}

func TestSlowCopyBringsNoRowsFromBeforeTheOthersSnapshot(t *testing.T) {
	run(t, premium(sim.Config{}), func(t *testing.T, r *rig) {
		order, slow := r.place(1)[0], twoSockets(t, r)[1]
		slow.Slow(3*time.Second, 0)
		r.venue.Intercept(func(req sim.Request) (f sim.Fault) {
			if req.Kind == sim.Subscribe && req.Socket != slow.ID {
				f.Delay = 2 * time.Second
			}
			return f
		})
		positions := r.Positions(account, feed.Redundant())
		for range 4 {
			pass(700 * time.Millisecond)
			r.venue.Fill(int64(account), order.Index, 1000)
		}
		r.until(time.Minute, func() bool { return positions.Status().Redundant })
		pass(5 * time.Second)
		requireRising(t, positions, "0.4")
	})
}

func TestTokenRefusedForOneCopyIsNotTriedForTheOther(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		tokens := rest.RenewTokens(func(time.Time) (string, error) { return r.token(t.Context(), "") })
		r.Feed = r.newFeed(func(c *feed.Config) { c.Token = tokens })
		require.NoError(t, r.Orders(account).WaitLive(t.Context()))
		pass(time.Second)
		r.venue.ExpireTokens()
		r.venue.FailNext(sim.Dial, 2, sim.Fault{Status: 503}) // so that the copies take turns on one socket
		txs := r.Txs(account, feed.Redundant())
		r.until(time.Minute, func() bool { return txs.Status().Redundant })
		assert.Equal(t, 1, r.venue.Stats().Injected[sim.BadToken])
	})
}
