package quote_test

import (
	"context"
	"math"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/quote"
	"github.com/paceline/paceline/tx"
	"github.com/paceline/paceline/venue/lighter"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

func TestALadderThatRestsCostsOnlyHeartbeats(t *testing.T) {
	for _, a := range []sim.Account{standard, opening, ample} {
		onDesk(t, a, func(d *desk) {
			ladder := d.ladder(mid, 15, lot)
			assert.Len(d, d.sent(func() { d.keep(90*time.Second, ladder...) }), len(ladder))
			d.rests(ladder...)
			sends := d.venue.Stats().Sends
			assert.Empty(d, d.sent(func() { d.keep(10*time.Minute, ladder...) }))
			assert.InDelta(d, 11, d.venue.Stats().Sends-sends, 1)
		})
	}
}

func TestAShiftOfOneStepCostsOneModifyASide(t *testing.T) {
	onDesk(t, ample, func(d *desk) {
		d.keep(2*time.Second, d.ladder(mid, 20, lot)...)
		d.venue.SetPrice(0, mid+step/2)
		shifted := d.ladder(mid+step, 20, lot)
		assert.Equal(d, []int{sim.TxModify, sim.TxModify}, types(d.sent(func() { d.keep(2*time.Second, shifted...) })))
		d.rests(shifted...)
	})
}

func TestTheMostValuableChangeGoesFirst(t *testing.T) {
	onDesk(t, standard, func(d *desk) {
		d.keep(time.Minute, d.ladder(mid, 3, lot)...)
		moved := d.ladder(mid, 3, lot)
		moved[0], moved[1], moved[4] = d.bid(mid-step-25, lot), d.ask(mid+step+100, lot), d.bid(mid-3*step-100, lot)
		moved[5] = d.ask(mid+3*step+50, lot)
		moved[5].Weight = 1
		var prices []int64
		for _, tx := range d.sent(func() { d.keep(20*time.Second, moved...) }) {
			prices = append(prices, tx.Price)
		}
		assert.Equal(d, []int64{mid + step + 100, mid + 3*step + 50, mid - step - 25, mid - 3*step - 100}, prices)
	})
}

func TestAnOrderWithinToleranceKeepsItsPlace(t *testing.T) {
	onDesk(t, ample, func(d *desk) {
		d.keep(2*time.Second, d.bid(mid-step, lot))
		near, far := d.bid(mid-step+45, lot), d.bid(mid-step+55, lot)
		near.Tolerance, far.Tolerance = 2, 2
		assert.Empty(d, d.sent(func() { d.keep(5*time.Second, near) }))
		assert.Empty(d, d.Status(d.eth).Bids.Waiting)
		d.keep(time.Second, far)
		d.rests(far)
	})
}

func TestAnOrderWithinToleranceStillMakesWayForTheOtherSide(t *testing.T) {
	onVenue(t, sim.Config{Accounts: []sim.Account{ample}, Depth: sim.None}, quote.Config{}, func(d *desk) {
		d.keep(2*time.Second, d.ladder(mid, 1, lot)...)
		jumped := d.ladder(mid+3*step, 1, lot)
		jumped[1].Tolerance = 100
		d.keep(2*time.Second, jumped...)
		d.rests(jumped...)
	})
}

func TestAJumpNeverCrossesItsOwnQuotes(t *testing.T) {
	for _, a := range []sim.Account{standard, ample} {
		onVenue(t, sim.Config{Accounts: []sim.Account{a}, Markets: []sim.Market{{Symbol: "ETH", Price: mid, Depth: sim.None}}}, quote.Config{}, func(d *desk) {
			for _, around := range []int64{mid, mid + 20*step, mid - 20*step} {
				ladder := d.ladder(around, 5, lot)
				d.keep(time.Minute, ladder...)
				d.rests(ladder...)
			}
			for _, o := range d.venue.Orders(account) {
				assert.NotEqual(d, string(model.OrderCanceledSelfTrade), o.Status)
			}
		})
	}
}

func TestFillsAreQuotedAgainOnlyAfterTheNextSet(t *testing.T) {
	onDesk(t, ample, func(d *desk) {
		ladder := d.ladder(mid, 2, lot)
		d.keep(2*time.Second, ladder...)
		assert.Empty(d, d.sent(func() {
			d.venue.Fill(account, d.orderAt(mid-step).Index, lot)
			d.venue.Fill(account, d.orderAt(mid+step).Index, 400)
			time.Sleep(20 * time.Second)
		}))
		assert.Equal(d, "0.2", d.Status(d.eth).Bids.AtStake.String())
		d.keep(time.Second, ladder...)
		d.rests(ladder...)
	})
}

func TestASideMayFillAfterTheLadderHasDroppedIt(t *testing.T) {
	for _, filled := range []int64{lot / 2, lot} {
		onDesk(t, standard, func(d *desk) {
			bid, ask := d.bid(mid-step, lot), d.ask(mid+step, lot)
			d.keep(10*time.Second, bid, ask)
			require.NoError(d, d.Set(d.eth, ask))
			d.venue.Fill(account, d.orderAt(mid-step).Index, filled) // before its cancel arrives
			time.Sleep(5 * time.Second)
			d.rests(ask)
			assert.Equal(d, d.eth.Size(filled).String(), d.Status(d.eth).Bids.AtStake.String())
			d.keep(10*time.Second, bid, ask)
			d.rests(bid, ask)
		})
	}
}

func TestAnUnknownOutcomeCountsAsAtStake(t *testing.T) {
	for _, fault := range []sim.Fault{{LoseReply: true}, {Lag: 25 * time.Second}, {Drop: true}, {Cut: true}, {Status: 502, Apply: true}} {
		onVenue(t, sim.Config{Accounts: []sim.Account{ample}}, quote.Config{NoHeartbeat: true}, func(d *desk) {
			d.venue.FailNext(sim.Send, 1, fault)
			for range 60 {
				d.keep(time.Second, d.bid(mid-step, lot))
				require.LessOrEqual(d, d.resting(model.Buy), int64(lot), "%+v", fault)
			}
			d.rests(d.bid(mid-step, lot))
		})
	}
}

func TestASmallerLadderTakesEffectAtOnceWhateverThePace(t *testing.T) {
	for _, a := range []sim.Account{standard, opening, ample} {
		for _, size := range []int64{lot - 1, lot * 9 / 10, lot / 4} {
			onDesk(t, a, func(d *desk) {
				d.keep(90*time.Second, d.ladder(mid, 5, lot)...)
				smaller := d.ladder(mid, 4, size)
				d.keep(3*time.Second, smaller...)
				assert.LessOrEqual(d, max(d.resting(model.Buy), d.resting(model.Sell)), 4*size, "%v, %d", a, size)
				d.keep(4*time.Minute, smaller...)
				d.rests(smaller...)
			})
		}
	}
}

func TestAModifyThatIsLostDoesNotHideAnExcess(t *testing.T) {
	onVenue(t, sim.Config{Accounts: []sim.Account{ample}}, quote.Config{NoHeartbeat: true}, func(d *desk) {
		d.keep(2*time.Second, d.bid(mid-step, 2*lot), d.bid(mid-2*step, lot))
		d.venue.FailNext(sim.Send, 1, sim.Fault{Ignore: true})
		require.NoError(d, d.Set(d.eth, d.bid(mid-step, lot), d.bid(mid-2*step, 2*lot))) // no excess, so an ordinary modify
		time.Sleep(200 * time.Millisecond)
		d.keep(3*time.Second, d.bid(mid-step, lot), d.bid(mid-2*step, lot))
		require.LessOrEqual(d, d.resting(model.Buy), int64(2*lot))
	})
}

func TestSizesThatWobbleDoNotEatTheBudget(t *testing.T) {
	onDesk(t, opening, func(d *desk) {
		const size = 1_000_000
		d.keep(time.Minute, d.ladder(mid, 2, size)...)
		sent := d.sent(func() {
			for fall := range int64(300) {
				d.keep(time.Second, d.ladder(mid, 2, size-10*fall)...)
				require.LessOrEqual(d, d.resting(model.Buy), 2*(size-10*fall))
			}
		})
		assert.Less(d, len(sent), 30)
		d.keep(3*time.Minute, d.ladder(mid, 2, size)...)
		d.rests(d.ladder(mid, 2, size)...)
	})
}

func TestBadLevelsAreNamedAndChangeNothing(t *testing.T) {
	onDesk(t, standard, func(d *desk) {
		good := d.ladder(mid, 1, lot)
		d.keep(5*time.Second, good...)
		with := func(change func(*quote.Level)) []quote.Level {
			l := d.bid(mid-2*step, lot)
			change(&l)
			return append(d.ladder(mid+10, 1, lot), l)
		}
		sent := d.sent(func() {
			for _, bad := range []struct {
				cause  error
				levels []quote.Level
			}{
				{quote.ErrCrossed, with(func(l *quote.Level) { l.Price = d.eth.Price(mid + 10 + step) })},
				{model.ErrPrecision, with(func(l *quote.Level) { l.Price = decimal.RequireFromString("2490.001") })},
				{model.ErrPrecision, with(func(l *quote.Level) { l.Size = decimal.RequireFromString("0.10001") })},
				{model.ErrRange, with(func(l *quote.Level) { l.Price = decimal.Zero })},
				{model.ErrRange, with(func(l *quote.Level) { l.Price = decimal.New(1, math.MaxInt32) })},
				{model.ErrRange, with(func(l *quote.Level) { l.Size = l.Size.Neg() })},
				{model.ErrRange, with(func(l *quote.Level) { l.Weight = math.NaN() })},
				{model.ErrRange, with(func(l *quote.Level) { l.Tolerance = -1 })},
				{model.ErrOrderSize, with(func(l *quote.Level) { l.Size = decimal.Decimal{} })},
				{model.ErrOrderSize, with(func(l *quote.Level) { l.Size = d.eth.Size(40) })},
				{model.ErrOrderSize, with(func(l *quote.Level) { l.Size = decimal.New(1, 9) })},
				{model.ErrOrderCap, d.ladder(mid, 16, lot)[:31]},
			} {
				err := d.Set(d.eth, bad.levels...)
				assert.ErrorIs(d, err, bad.cause)
				assert.ErrorIs(d, err, tx.ErrInvalid)
				var named *quote.LevelError
				require.ErrorAs(d, err, &named)
				assert.Equal(d, len(bad.levels)-1, named.Index, "%v", err)
			}
			assert.ErrorIs(d, d.Set(model.Market{}, good...), tx.ErrInvalid)
			assert.ErrorIs(d, d.Set(model.Market{ID: 77, Symbol: "NONE"}), model.ErrUnknownMarket)
			time.Sleep(10 * time.Second)
		})
		assert.Empty(d, sent)
		assert.EqualError(d, d.Set(d.eth, d.ask(mid, lot), d.bid(mid, lot)),
			"quote: ETH level 1 (buy 0.1 at 2500): the ladder is crossed: level 0 is a sell at 2500")
	})
}

func TestLaddersArePulled(t *testing.T) {
	for state, cause := range map[quote.State]func(*desk){
		quote.Pulled:  func(d *desk) { d.keep(3 * time.Second) },
		quote.Expired: func(*desk) { time.Sleep(30 * time.Second) },
		quote.Stale: func(d *desk) {
			d.venue.FailNext(sim.Dial, 1000, sim.Fault{Status: 503})
			d.venue.CutSockets()
			d.keep(3*time.Second, d.ladder(mid, 3, lot)...)
		},
	} {
		for _, a := range []sim.Account{standard, ample} {
			onDesk(t, a, func(d *desk) {
				ladder := d.ladder(mid, 3, lot)
				d.keep(20*time.Second, ladder...)
				cause(d)
				d.rests()
				assert.Equal(d, state, d.Status(d.eth).State)
				d.venue.Intercept(nil)
				d.keep(90*time.Second, ladder...)
				d.rests(ladder...)
			})
		}
	}
}

func TestCancelsThatWaitGoBestFirstAndCanBeTakenBack(t *testing.T) {
	onDesk(t, standard, func(d *desk) {
		ladder := d.ladder(mid, 15, lot)
		d.keep(time.Minute, ladder...)
		d.keep(3 * time.Second)
		left := len(d.venue.OpenOrders(account))
		require.Greater(d, left, 10, "the minute has no room for more cancels")
		for _, o := range d.venue.OpenOrders(account) {
			assert.GreaterOrEqual(d, max(o.Price-mid, mid-o.Price), int64((len(ladder)-left)/2+1)*step)
		}
		assert.NotContains(d, types(d.sent(func() { d.keep(2*time.Minute, ladder...) })), sim.TxCancel)
		d.rests(ladder...)
	})
}

func TestSetIsTheHeartbeat(t *testing.T) {
	armed := func(d *desk) bool { return !d.venue.Account(account).CancelAt.IsZero() }
	onDesk(t, standard, func(d *desk) {
		d.keep(7*time.Minute, d.bid(mid-step, lot))
		require.NoError(d, d.client.Close(), "as good as a crash")
		d.rests(d.bid(mid-step, lot))
		assert.ErrorContains(d, d.Close(), "1 quotes may still rest")
		assert.ErrorIs(d, d.Set(d.eth), quote.ErrClosed)
		time.Sleep(6 * time.Minute)
		d.rests()
	})
	onDesk(t, standard, func(d *desk) {
		d.keep(5*time.Second, d.bid(mid-step, lot))
		assert.True(d, armed(d))
		require.NoError(d, d.Close())
		d.rests()
		time.Sleep(time.Second)
		assert.False(d, armed(d), "it would go on to cancel other orders")
	})
	onVenue(t, sim.Config{}, quote.Config{NoHeartbeat: true}, func(d *desk) {
		d.keep(5*time.Second, d.bid(mid-step, lot))
		assert.False(d, armed(d))
	})
}

func TestARestartTakesOverItsQuotesAndNoOthers(t *testing.T) {
	onDesk(t, ample, func(d *desk) {
		ladder, manual, neighbours := d.ladder(mid, 3, lot), d.bid(mid-9*step, lot), d.ask(mid+9*step, lot)
		_, err := d.client.Place(d.Context(), tx.Limit(d.eth, manual.Side, manual.Size, manual.Price).PostOnly())
		require.NoError(d, err)
		neighbour, err := connect(d.T, d.venue, d.budget, d.venue.Keys(account)[1]).Quoter(quote.Config{MaxAge: time.Hour})
		require.NoError(d, err)
		require.NoError(d, neighbour.Set(d.eth, neighbours))
		btc, _ := d.client.Market("BTC")
		require.NoError(d, d.Set(btc, level(btc, model.Buy, 590_000, 100)))
		d.keep(3*time.Second, ladder...)
		require.NoError(d, d.client.Close())

		before := d.venue.Orders(account)
		d.start(quote.Config{})
		d.keep(20*time.Second, ladder...)
		assert.Equal(d, before, d.venue.Orders(account))
		assert.Equal(d, quote.Inherited, d.Status(btc).State)
		d.keep(15*time.Second, ladder...)
		d.rests(append(ladder, manual, neighbours)...)
		require.NoError(d, d.Close())
		d.rests(manual, neighbours)
	})
}

func TestARestartCancelsTheQuotesOfAKeyThatHasBeenRevoked(t *testing.T) {
	onDesk(t, ample, func(d *desk) {
		d.keep(2*time.Second, d.ladder(mid, 2, lot)...)
		_ = d.client.Close()
		keys := d.venue.Keys(account)
		d.venue.RevokeKey(keys[0])
		var err error
		d.Quoter, err = connect(d.T, d.venue, d.budget, keys[1]).Quoter(quote.Config{})
		require.NoError(d, err)
		sent := d.sent(func() { d.keep(5*time.Second, d.ladder(mid, 1, lot)...) })
		d.rests(d.ladder(mid, 1, lot)...)
		assert.NotContains(d, types(sent), sim.TxModify, "another quoter would take a quote that kept the revoked key's mark")
	})
}

func TestTheQuotesOfAKeyThatIsRevokedLaterAreCancelledWithinAMinute(t *testing.T) {
	onDesk(t, ample, func(d *desk) {
		old, ours := d.venue.Keys(account)[1], d.bid(mid-step, lot)
		client := connect(d.T, d.venue, d.budget, old)
		neighbour, err := client.Quoter(quote.Config{})
		require.NoError(d, err)
		require.NoError(d, neighbour.Set(d.eth, d.bid(mid-9*step, lot)))
		d.keep(10*time.Second, ours)
		require.Len(d, d.venue.OpenOrders(account), 2)
		_ = client.Close()
		d.venue.RevokeKey(old)
		d.keep(65*time.Second, ours)
		d.rests(ours)
	})
}

func TestCloseWaitsToLearnWhoseTheQuotesAre(t *testing.T) {
	onDesk(t, ample, func(d *desk) {
		d.keep(2*time.Second, d.ladder(mid, 2, lot)...)
		_ = d.client.Close()
		keys := d.venue.Keys(account)
		d.venue.RevokeKey(keys[0])
		client := connect(d.T, d.venue, d.budget, keys[1])
		time.Sleep(time.Second)
		d.venue.FailNext(sim.Read, 2, sim.Fault{Status: http.StatusForbidden})
		q, err := client.Quoter(quote.Config{})
		require.NoError(d, err)
		require.NoError(d, q.Close())
		d.rests()
	})
}

func TestNoQuoteIsAddedUntilTheKeysCanBeListed(t *testing.T) {
	onDesk(t, ample, func(d *desk) {
		d.keep(2*time.Second, d.ladder(mid, 2, lot)...)
		_ = d.client.Close()
		keys := d.venue.Keys(account)
		d.venue.RevokeKey(keys[0])
		d.venue.Intercept(func(r sim.Request) sim.Fault {
			if r.Name == "apikeys" {
				return sim.Fault{Status: http.StatusServiceUnavailable}
			}
			return sim.Fault{}
		})
		var err error
		d.Quoter, err = connect(d.T, d.venue, d.budget, keys[1]).Quoter(quote.Config{})
		require.NoError(d, err)
		assert.Empty(d, d.sent(func() { d.keep(20*time.Second, d.ladder(mid, 1, lot)...) }))
		require.ErrorContains(d, d.Status(d.eth).Err, "API keys")
		waiting := connect(d.T, d.venue, d.budget, keys[1])
		_, err = waiting.Quoter(quote.Config{})
		require.NoError(d, err)
		time.Sleep(time.Second)
		began := time.Now()
		require.NoError(d, waiting.Close())
		require.Less(d, time.Since(began), time.Second, "closing the client stops a quoter that waits for the list")

		d.venue.Intercept(nil)
		d.keep(5*time.Second, d.ladder(mid, 1, lot)...)
		d.rests(d.ladder(mid, 1, lot)...)
		require.NoError(d, d.Status(d.eth).Err)
	})
}

func TestTheQuotesOfAKeyThatIsAddedLaterAreLeftAlone(t *testing.T) {
	onDesk(t, ample, func(d *desk) {
		_ = d.client.Close()
		added := d.venue.Keys(account)[1]
		d.venue.RevokeKey(added)
		d.start(quote.Config{})
		ours, theirs := d.bid(mid-step, lot), d.bid(mid-9*step, lot)
		d.keep(5*time.Second, ours)

		d.venue.RestoreKey(added)
		neighbour, err := connect(d.T, d.venue, d.budget, added).Quoter(quote.Config{MaxAge: time.Hour})
		require.NoError(d, err)
		require.NoError(d, neighbour.Set(d.eth, theirs))
		assert.Equal(d, []int{sim.TxCreate}, types(d.sent(func() { d.keep(time.Minute, ours) })))
		d.rests(ours, theirs)
	})
}

func TestAQuoteNeverCancelsAnOrderThatItCrosses(t *testing.T) {
	onVenue(t, sim.Config{Accounts: []sim.Account{ample}, Markets: []sim.Market{{Symbol: "ETH", Price: mid, Depth: sim.None}}}, quote.Config{}, func(d *desk) {
		manual := d.ask(mid, lot)
		_, err := d.client.Place(d.Context(), tx.Limit(d.eth, manual.Side, manual.Size, manual.Price))
		require.NoError(d, err)
		d.keep(2*time.Second, d.bid(mid-step, lot))
		d.keep(10*time.Second, d.bid(mid+step, lot)) // a modify, and then new orders
		d.rests(manual)
	})
}

func TestALevelThatFailsIsTriedLessOftenAndHoldsUpNoOther(t *testing.T) {
	onDesk(t, ample, func(d *desk) {
		taking, resting := d.bid(mid+step, lot), d.bid(mid-step, lot)
		assert.Less(d, len(d.sent(func() { d.keep(3*time.Minute, taking, resting) })), 12)
		d.rests(resting)
		var ended *quote.EndedError
		require.ErrorAs(d, d.Status(d.eth).Err, &ended)
		assert.Equal(d, model.OrderCanceledPostOnly, ended.Status)

		d.keep(time.Second, d.bid(mid-step/2, lot), resting)
		d.rests(d.bid(mid-step/2, lot), resting)
		assert.NoError(d, d.Status(d.eth).Err)
	})
}

func TestAHaltStopsItUntilResume(t *testing.T) {
	onDesk(t, ample, func(d *desk) {
		ladder := d.ladder(mid, 3, lot)
		d.keep(2*time.Second, ladder...)
		require.NoError(d, d.client.Halt(d.Context()))
		assert.Empty(d, d.sent(func() { d.keep(time.Minute, ladder...) }))
		d.client.Resume()
		d.keep(2*time.Second, ladder...)
		d.rests(ladder...)
	})
}

func TestStatusAndOthers(t *testing.T) {
	onDesk(t, standard, func(d *desk) {
		book := d.client.Feed.Book(d.eth)
		defer book.Close()
		others := d.venue.Book(0).Bids
		d.keep(10*time.Second, d.bid(others[0].Price, lot), d.bid(mid-20*step, lot))
		b, err := book.Current()
		require.NoError(d, err)
		require.Equal(d, len(others)+1, b.Bids.Len())
		for i, l := range slices.Collect(d.Others(d.eth, model.Buy, b.Bids.Levels())) {
			assert.True(d, l.Price.Equal(d.eth.Price(others[i].Price)) && l.Size.Equal(d.eth.Size(others[i].Size)), "level %d is %v", i, l)
		}

		require.NoError(d, d.Set(d.eth, d.bid(others[0].Price-step, lot), d.bid(mid-20*step, lot), d.ask(mid+step, lot)))
		s := d.Status(d.eth)
		assert.Equal(d, quote.Quoting, s.State)
		assert.Len(d, s.Bids.Resting, 2)
		assert.Equal(d, []model.Level{{Price: d.eth.Price(others[0].Price - step), Size: d.eth.Size(lot)}}, s.Bids.Waiting)
		assert.InDelta(d, -10, s.Bids.Off, 0.1)
		assert.Len(d, s.Asks.Waiting, 1)
	})
}

func TestAClientHasOneQuoterAtATime(t *testing.T) {
	onDesk(t, standard, func(d *desk) {
		_, err := d.client.Quoter(quote.Config{})
		assert.ErrorIs(d, err, lighter.ErrQuoterOpen)
		require.NoError(d, d.Close())
		_, err = d.client.Quoter(quote.Config{MaxAge: -1})
		assert.ErrorContains(d, err, "MaxAge")
		_, err = d.client.Quoter(quote.Config{})
		assert.NoError(d, err)

		reader, err := lighter.Connect(d.Context(), lighter.Config{URL: d.venue.URL(), DialContext: d.venue.DialContext, Budget: d.budget})
		require.NoError(d, err)
		defer reader.Close()
		_, err = reader.Quoter(quote.Config{})
		assert.ErrorIs(d, err, tx.ErrNoKey)
	})
}

func TestShutdownSaysWhatMayStillRest(t *testing.T) {
	onDesk(t, ample, func(d *desk) {
		d.keep(2*time.Second, d.ladder(mid, 2, lot)...)
		d.venue.FailNext(sim.Send, 1000, sim.Fault{Ignore: true})
		ctx, cancel := context.WithTimeout(d.Context(), 5*time.Second)
		defer cancel()
		err := d.Shutdown(ctx)
		assert.ErrorIs(d, err, context.DeadlineExceeded)
		assert.ErrorContains(d, err, "4 quotes")
		assert.NotZero(d, d.venue.Account(account).CancelAt)
	})
}
