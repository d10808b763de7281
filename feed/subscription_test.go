package feed_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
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

func TestBadSettingsAreNamed(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		url, payer := r.venue.StreamURL(), r.budget.Anonymous()
		for name, cfg := range map[string]feed.Config{
			"URL":       {URL: r.venue.URL() + "?auth=secret", Account: payer},
			"Account":   {URL: url},
			"PerSocket": {URL: url, Account: payer, PerSocket: -1},
			"Buffer":    {URL: url, Account: payer, Buffer: -1},
			"MaxFrame":  {URL: url, Account: payer, MaxFrame: -1},
		} {
			_, err := feed.New(cfg)
			require.ErrorContains(t, err, name)
			assert.NotContains(t, err.Error(), "secret")
		}
	})
}

func TestSubscriptionShowsEachState(t *testing.T) {
	run(t, sim.Config{Latency: 100 * time.Millisecond}, func(t *testing.T, r *rig) {
		book := r.Book(r.markets[0])
		assert.Equal(t, feed.Summary{Queued: 1}, r.Summary())
		_, err := book.Current()
		require.ErrorIs(t, err, feed.ErrStale)

		r.until(time.Second, func() bool { return book.Status().State == feed.Sent })
		require.NoError(t, book.WaitLive(t.Context()))
		assert.Equal(t, []feed.Status{{Channel: "order_book/0", State: feed.Live}}, r.Statuses())

		r.venue.CutSockets()
		r.until(time.Second, func() bool { return book.Status().State == feed.Stale })
		require.ErrorIs(t, book.Status().Err, feed.ErrStale)
		require.NoError(t, book.WaitLive(t.Context()))

		book.Close()
		require.ErrorIs(t, book.WaitLive(t.Context()), feed.ErrClosed)
		assert.Equal(t, feed.Summary{Sockets: 1}, r.Summary())
	})
}

func TestTwoConsumersCostOneFrameUntilBothLeave(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		one, two := r.Book(r.markets[1]), r.Book(r.markets[1])
		r.untilLive(1, time.Second)
		one.Close()
		one.Close()
		r.venue.Step(1)
		pass(time.Second)
		r.requireSameBook(two)
		assert.Empty(t, r.names(sim.Unsubscribe))

		two.Close()
		pass(time.Second)
		assert.Equal(t, []string{"order_book/1", "order_book/1"}, r.names(sim.Subscribe, sim.Unsubscribe))
		assert.Empty(t, r.venue.Subscriptions())
	})
}

func TestRequestWithdrawnInTheQueueCostsNothing(t *testing.T) {
	run(t, sim.Config{Markets: sim.Perps(60)}, func(t *testing.T, r *rig) {
		all := books(r.Feed, r.markets)
		require.NoError(t, all[49].WaitLive(t.Context()))
		pass(0)
		all[50].Close() // waiting for budget
		all[55].Close() // behind it
		all[0].Close()  // its unsubscribe waits too, and is withdrawn in turn
		again := r.Book(r.markets[0])
		pass(time.Minute)

		assert.Len(t, r.names(sim.Subscribe, sim.Unsubscribe), 58)
		assert.NotContains(t, r.names(sim.Subscribe), "order_book/50")
		r.requireSameBook(again)
	})
}

func TestMarkedAndAccountChannelsOvertakeTheQueue(t *testing.T) {
	run(t, sim.Config{Markets: sim.Perps(100)}, func(t *testing.T, r *rig) {
		books(r.Feed, r.markets)
		r.untilLive(50, time.Second)
		r.Book(r.markets[99], feed.Marked())
		r.Orders(account)
		pass(time.Second)
		assert.Equal(t, []string{"order_book/99", "account_all_orders/100"}, r.names(sim.Subscribe)[50:52])
	})
}

func TestUnansweredSubscribesAreRetriedThenReported(t *testing.T) {
	run(t, rough(23, 1), func(t *testing.T, r *rig) {
		ignored := func(name string) bool { return len(name) == len("order_book/0") }
		r.venue.Intercept(func(req sim.Request) sim.Fault {
			return sim.Fault{Ignore: req.Kind == sim.Subscribe && ignored(req.Name)}
		})
		all := books(r.Feed, r.markets)
		err := all[0].WaitLive(t.Context())
		require.ErrorIs(t, err, feed.ErrFailed)
		require.ErrorIs(t, err, ws.ErrUnanswered)
		pass(4 * time.Minute)
		assert.Equal(t, feed.Summary{Live: 13, Failed: 10, Sockets: 1}, r.Summary())
		assert.Len(t, r.names(sim.Subscribe), 13+10*4)
		for _, status := range r.Statuses() {
			assert.Equal(t, ignored(status.Channel), status.State == feed.Failed, status.Channel)
		}

		r.venue.Intercept(nil)
		r.untilLive(23, 2*time.Minute)
		r.requireSameBook(all[0])
	})
}

func TestLostSnapshotIsFetchedAgain(t *testing.T) {
	run(t, sim.Config{BookRate: 1}, func(t *testing.T, r *rig) {
		r.venue.FailNext(sim.Subscribe, 1, sim.Fault{LoseReply: true})
		book := r.Book(r.markets[0])
		r.untilLive(1, 15*time.Second)
		r.requireSameBook(book)
		assert.Len(t, r.names(sim.Unsubscribe), 1)
	})
}

func TestASubscribeWithoutAnAnswerIsUndoneThoughTheNextWasRefused(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		r.Book(r.markets[1]) // keeps the socket open
		r.untilLive(1, 15*time.Second)
		faults := []sim.Fault{{LoseReply: true}}
		r.venue.Intercept(func(req sim.Request) (fault sim.Fault) {
			if req.Kind == sim.Subscribe {
				fault, faults = faults[0], []sim.Fault{{Code: 20013, Message: "invalid auth: expired token: account_tx:100"}}
			}
			return fault
		})
		txs := r.Txs(100)
		pass(30 * time.Second)
		txs.Close()
		pass(5 * time.Second)
		assert.Len(t, r.venue.Sockets()[0].Channels(), 1)
	})
}

func TestAnUnsubscribeIsRepeatedNowAndThenUntilItWorks(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		book := r.Book(r.markets[0])
		r.Book(r.markets[1]) // keeps the socket open
		r.untilLive(2, 15*time.Second)
		r.venue.FailNext(sim.Unsubscribe, 5, sim.Fault{Ignore: true})
		book.Close()
		pass(5 * time.Minute)
		assert.Len(t, r.names(sim.Unsubscribe), 4)
		pass(7 * time.Minute)
		assert.Len(t, r.venue.Sockets()[0].Channels(), 1)
	})
}

func TestAChannelWhoseUnsubscribesHaveFailedOpensAgainAtOnce(t *testing.T) {
	run(t, sim.Config{}, func(_ *testing.T, r *rig) {
		book := r.Book(r.markets[0])
		r.Book(r.markets[1]) // keeps the socket open
		r.untilLive(2, 15*time.Second)
		r.venue.FailNext(sim.Unsubscribe, 4, sim.Fault{Ignore: true})
		book.Close()
		pass(time.Minute)
		book = r.Book(r.markets[0])
		r.untilLive(2, 2*time.Second)
		r.requireSameBook(book)
	})
}

func TestAChannelWhoseUnsubscribesHaveFailedIsNotLeftBehindOnItsSocket(t *testing.T) {
	for refusals := range 2 {
		run(t, rough(4, 1), func(t *testing.T, r *rig) {
			all := books(r.Feed, r.markets) // the last is alone on the second socket
			r.untilLive(4, 30*time.Second)
			seen := map[sim.Kind]int{}
			r.venue.Intercept(func(req sim.Request) sim.Fault {
				seen[req.Kind]++
				if req.Kind == sim.Subscribe && seen[req.Kind] <= refusals {
					return sim.Fault{Code: 20013, Message: "invalid auth: expired token: order_book:0"}
				}
				return sim.Fault{Ignore: req.Kind == sim.Unsubscribe && seen[req.Kind] <= 5}
			})
			all[0].Close()
			pass(time.Minute)
			book := r.Book(r.markets[0])
			r.untilLive(4, time.Minute)
			r.requireSameBook(book)
			assert.Equal(t, 4, r.venue.Stats().Subscriptions, "after %d refusals", refusals)
		}, func(c *feed.Config) { c.PerSocket = 3 })
	}
}

func TestSnapshotAfterItsDeadlineStillCounts(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		r.venue.FailNext(sim.Subscribe, 1, sim.Fault{Delay: 15 * time.Second})
		book := r.Book(r.markets[0])
		pass(time.Minute)
		r.requireSameBook(book)
		assert.Empty(t, r.names(sim.Unsubscribe))
	})
}

func TestUnknownMarketsAreReportedAndLoseNoSlot(t *testing.T) {
	for seed := range uint64(5) {
		run(t, rough(40, seed), func(t *testing.T, r *rig) {
			var unknown []*feed.Latest[feed.Book]
			for i, m := range r.markets {
				unknown = append(unknown, r.Book(model.Market{ID: model.MarketID(9000 + i)}))
				r.Book(m)
			}
			r.until(20*time.Second, func() bool { return r.Summary() == feed.Summary{Live: 40, Failed: 40, Sockets: 1} })

			var yielded []error
			for _, err := range unknown[0].Updates(t.Context()) { // it ends by itself
				yielded = append(yielded, err)
			}
			require.Len(t, yielded, 1)
			var refusal *model.Error
			require.ErrorAs(t, yielded[0], &refusal)
			assert.Equal(t, consts.CodeBadChannel, refusal.Code)

			pass(10 * time.Minute)
			assert.Len(t, r.names(sim.Subscribe, sim.Unsubscribe), 80)
		})
	}
}

func TestNamelessErrorsNeverFailAValidChannel(t *testing.T) {
	faults := []sim.Fault{sim.TooManyMessages(), sim.TooManyInflight(), {Ignore: true}, {Delay: 12 * time.Second}, {Code: 30012}}
	for seed := range uint64(10) {
		run(t, rough(20, seed), func(t *testing.T, r *rig) {
			random, gaps := rand.New(rand.NewPCG(seed, 0)), rand.New(rand.NewPCG(seed, 1))
			r.venue.Intercept(func(req sim.Request) sim.Fault {
				if req.Kind != sim.Subscribe || time.Since(r.start) > time.Minute || random.IntN(3) > 0 {
					return sim.Fault{}
				}
				return faults[random.IntN(len(faults))]
			})
			for i, m := range r.markets {
				r.Book(m)
				r.Raw(fmt.Sprint("nonsense/", i))
				pass(time.Duration(gaps.IntN(3000)) * time.Millisecond)
			}
			r.until(10*time.Minute, func() bool { return r.Summary() == feed.Summary{Live: 20, Failed: 20, Sockets: 1} })
			assert.Len(t, r.venue.Subscriptions(), 20)
		})
	}
}

func TestFeedConvergesOnWhatIsWanted(t *testing.T) {
	for seed := range uint64(30) {
		cfg, copies := rough(12, seed), 1+int(seed%2)
		cfg.BookRate, cfg.Depth = 0.2, 3
		run(t, cfg, func(t *testing.T, r *rig) {
			random := rand.New(rand.NewPCG(seed, 1))
			var held []*feed.Latest[feed.Book]
			for range 150 {
				m, sockets := r.markets[random.IntN(len(r.markets))], r.venue.Sockets()
				switch n := random.IntN(100); {
				case n < 30:
					held = append(held, r.Book(m))
				case n < 40:
					held = append(held, r.Book(m, feed.Marked()))
				case n < 78 && len(held) > 0:
					i := random.IntN(len(held))
					held[i].Close()
					held = slices.Delete(held, i, i+1)
				case n < 88:
					r.venue.Gap(int(m.ID))
				case n < 94:
					fault := []sim.Fault{{Ignore: true}, {LoseReply: true}, sim.TooManyMessages()}[random.IntN(3)]
					r.venue.FailNext([]sim.Kind{sim.Subscribe, sim.Unsubscribe}[n%2], 1, fault)
				case n < 97 && len(sockets) > 0:
					sockets[random.IntN(len(sockets))].Cut()
				case len(sockets) > 0:
					sockets[random.IntN(len(sockets))].Shutdown(3 * time.Second)
				}
				pass(time.Duration(random.IntN(600)) * time.Millisecond)
			}
			r.venue.Intercept(nil)
			pass(3 * time.Minute)
			r.venue.SetActivity(0, 0)
			pass(time.Second)

			want := map[string]int{}
			for _, book := range held {
				want[book.Status().Channel] = copies
				r.requireSameBook(book)
			}
			require.Equal(t, want, r.venue.Subscriptions(), "seed %d", seed)
			assert.Zero(t, r.venue.Stats().Throttled)
		}, func(c *feed.Config) { c.PerSocket, c.Redundant = 5, copies > 1 })
	}
}

func TestSubscriptionPastTheLimitFailsLocally(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		all := books(r.Feed, r.markets[:3])
		require.ErrorIs(t, all[2].WaitLive(t.Context()), feed.ErrTooMany)
		r.untilLive(2, time.Second)
		all[0].Close()
		require.NoError(t, r.Book(r.markets[2]).WaitLive(t.Context()))
	}, func(c *feed.Config) { c.MaxSubscriptions = 2 })
}

func TestPrivateChannelWithoutCredentialsFailsBeforeDialling(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		require.ErrorIs(t, r.Orders(account).WaitLive(t.Context()), feed.ErrNoToken)
		pass(time.Hour)
		assert.Zero(t, r.venue.Stats().Dials)
	}, func(c *feed.Config) { c.Token = nil })
}

func TestTwoAccountsOrdersInOneMarketGetSeparateSockets(t *testing.T) {
	run(t, sim.Config{Accounts: []sim.Account{{L1Address: "0x1"}, {L1Address: "0x1"}}}, func(t *testing.T, r *rig) {
		next := int64(account)
		f := r.newFeed(func(c *feed.Config) {
			c.Token = func(context.Context, string) (string, error) {
				defer func() { next++ }()
				return r.venue.ReadOnlyToken(next, 48*time.Hour), nil
			}
		})
		require.NoError(t, f.MarketOrders(account, r.markets[0]).WaitLive(t.Context()))
		require.NoError(t, f.MarketOrders(account+1, r.markets[0]).WaitLive(t.Context()))
		assert.Equal(t, []string{"account_orders/0/101"}, r.venue.Sockets()[1].Channels())
	})
}

func TestNewListingsAreAnnounced(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		catalogue := new(model.Markets)
		f := r.newFeed(func(c *feed.Config) { c.Markets, c.Catalogue = r.listMarkets, catalogue })
		listings := f.Listings()
		pass(0)
		require.NoError(t, r.venue.AddMarket(sim.Market{ID: 5000, Symbol: "NEW"}))
		require.NoError(t, r.venue.AddMarket(sim.Market{ID: 5001, Symbol: "SOON", Inactive: true}))
		pass(time.Hour)

		listed := values(t, listings)
		require.Len(t, listed, 1)
		assert.Equal(t, "NEW", listed[0].Symbol)
		assert.Len(t, catalogue.List(), len(r.markets)+2)
	})
}
