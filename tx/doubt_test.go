package tx_test

import (
	"context"
	"net/http"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

// faultOnce gives the next send a fault, on top of a hook.
func (d *desk) faultOnce(hook func(sim.Request) sim.Fault, once sim.Fault) {
	var first sync.Once
	d.venue.Intercept(func(r sim.Request) sim.Fault {
		fault := hook(r)
		if r.Kind == sim.Send {
			first.Do(func() { fault = once })
		}
		return fault
	})
}

func TestATransactionIsFollowedByTheVenuesHashIfThatDiffers(t *testing.T) {
	hash := regexp.MustCompile(`[0-9a-f]{80}`)
	trade(t, setup{venue: sim.Config{SequencerDelay: time.Second}}, func(t *testing.T, d *desk) {
		d.venue.Rewrite(func(sent []byte) []byte {
			return hash.ReplaceAllFunc(sent, func(h []byte) []byte { return slices.Concat(h[40:], h[:40]) })
		})
		a, err := d.SetLeverage(d.ctx, d.eth, 5, model.Cross)
		d.done(a, err)
		ours := d.sent()[0].Hash
		require.Equal(t, ours[40:]+ours[:40], a.Hash())
		require.Zero(t, d.reads("tx"))
	})
}

func TestAWrongNonceThatNothingExplainsLeavesTheOrderUnknown(t *testing.T) {
	trade(t, setup{hook: bare, client: patient}, func(t *testing.T, d *desk) {
		d.faultOnce(bare, sim.Fault{Code: 21104, Message: "invalid nonce", Apply: true})
		placed := d.startPlace(d.bid())
		fails(t, placed.result(), model.ErrUnknown)
		require.Less(t, placed.took, 6*time.Second)
		time.Sleep(time.Minute)
		require.Len(t, d.venue.OpenOrders(account), 1)
	})
}

func TestAnOrderThatHistoryNeverShowsEndsUntracked(t *testing.T) {
	trade(t, setup{tier: sim.Premium}, func(t *testing.T, d *desk) {
		o := d.rest(d.bid())
		time.Sleep(10 * time.Second)
		d.venue.Intercept(func(r sim.Request) sim.Fault {
			if r.Name == "accountInactiveOrders" || r.Name == "accountOrders" {
				return sim.Fault{Status: http.StatusNotFound, Message: "404 page not found"}
			}
			return sim.Fault{}
		})
		d.feedSocket().Cut()
		d.venue.Fill(account, int64(o.ClientIndex()), 1000)
		began := time.Now()
		state, err := o.Wait(d.within(time.Hour))
		require.ErrorIs(t, err, tx.ErrUntracked)
		require.False(t, state.Final(), "it claims no end")
		require.Equal(t, 10*time.Minute, time.Since(began).Truncate(time.Minute))
		require.False(t, d.Stale())
	})
}

func TestAnotherProgramsOrderWithOurClientIndexIsNotTakenForOurs(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		d.venue.FailNext(sim.Send, 1, sim.Fault{Lag: time.Second})
		placed := d.startPlace(d.bid().ClientIndex(7))
		ours, _ := d.Order(7)
		for i, differ := range []func(*model.Order){
			func(row *model.Order) { row.Side = model.Sell },
			func(row *model.Order) { row.Size = dec("0.2") },
		} {
			row := ours.State()
			row.Index, row.Status = model.OrderIndex(1<<48+900+i), model.OrderCanceled
			differ(&row)
			tx.InboxOf(d.Trader).Orders([]model.Order{row}, false)
		}
		require.NoError(t, placed.result())
		time.Sleep(time.Second)
		require.Equal(t, model.OrderOpen, ours.State().Status)
	})
}

func TestAHaltWithNoTimeAndNoQuotaStillCancels(t *testing.T) {
	trade(t, setup{tier: sim.Premium}, func(t *testing.T, d *desk) {
		d.rest(d.bid())
		d.venue.SetVolumeQuota(account, 0)
		ended, cancel := context.WithCancel(d.ctx)
		cancel()
		_, _ = d.Shutdown(ended)
		time.Sleep(time.Second)
		require.Empty(t, d.venue.OpenOrders(account))
	})
}

func TestATransactionThatFailsBeforeItsTurnLeavesItsNonceUsable(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		d.venue.FailNext(sim.Send, 1, sim.Fault{Drop: true})
		o := d.place(d.bid())
		sent := d.sent()[0]
		failed := model.Tx{Hash: sent.Hash, Account: account, KeyIndex: uint8(sent.Key), Nonce: sent.Nonce, Status: model.TxFailed}
		tx.InboxOf(d.Trader).Txs([]model.Tx{failed}, false)
		_, err := o.Wait(d.within(time.Second))
		require.ErrorIs(t, err, tx.ErrFailed)
		d.rest(d.bid())
		require.Len(t, d.venue.OpenOrders(account), 1)
	})
}

func TestALostCancelIsRepeatedThoughNoStreamHasEverOpenedAndReadsTrail(t *testing.T) {
	trade(t, setup{tier: sim.Premium, hook: noStreams}, func(t *testing.T, d *desk) {
		d.venue.SetLookupLag(time.Minute)
		o := d.place(d.bid())
		d.faultOnce(noStreams, sim.Fault{Drop: true})
		require.NoError(t, d.startCancel(o).result())
		time.Sleep(3 * time.Second)
		require.Empty(t, d.venue.OpenOrders(account))
	})
}

func TestReadsThatFailAreNotRetriedBeyondTheTradersAllowance(t *testing.T) {
	trade(t, setup{tier: sim.Premium}, func(t *testing.T, d *desk) {
		d.rest(d.bid())
		d.venue.Intercept(func(r sim.Request) sim.Fault {
			if r.Kind == sim.Read {
				return sim.Fault{Status: http.StatusServiceUnavailable}
			}
			return noStreams(r)
		})
		d.feedSocket().Cut()
		before := d.reads("")
		time.Sleep(2 * time.Minute)
		require.LessOrEqual(t, d.reads("")-before, 10+2*30)
	})
}

func TestCancelsKeepAheadOfASecondWriter(t *testing.T) {
	trade(t, setup{tier: sim.Premium}, func(t *testing.T, d *desk) {
		var orders []*tx.Order
		for range 100 {
			orders = append(orders, d.place(d.bid()))
		}
		for _, o := range orders {
			d.venue.SkipNonces(d.venue.Credentials(), 1)
			d.startCancel(o)
			time.Sleep(50 * time.Millisecond)
		}
		time.Sleep(time.Second)
		require.Empty(t, d.venue.OpenOrders(account))
		require.Less(t, d.venue.Stats().Refused[sim.BadNonce], 20)
	})
}

func TestThrottledCancelsAreTriedOneAtATime(t *testing.T) {
	trade(t, setup{tier: sim.Premium, keys: 3}, func(t *testing.T, d *desk) {
		d.rest(d.bid())
		d.venue.FailNext(sim.Send, 1000, sim.TooManyRequests())
		for _, market := range []model.MarketID{d.eth.ID, d.btc.ID, model.AllMarkets} {
			start(func() (*tx.Action, error) { return d.CancelAll(d.ctx, market) })
		}
		time.Sleep(time.Minute)
		require.Less(t, len(d.sent()), 35)
		d.venue.Intercept(nil)
		time.Sleep(3 * time.Second)
		require.Empty(t, d.venue.OpenOrders(account))
	})
}

func TestACancelDoesNotWaitForProofThatItsGroupWasNotPlaced(t *testing.T) {
	trade(t, setup{tier: sim.Premium}, func(t *testing.T, d *desk) {
		d.final(d.place(d.buy()))
		d.faultOnce(noStreams, sim.Fault{Code: 21104, Message: "invalid nonce", Apply: true})
		d.venue.SetLookupLag(time.Minute)
		d.feedSocket().Cut()
		takeProfit := tx.TakeProfit(d.eth, model.Sell, lot, dec("2700"), dec("2600"))
		pair := tx.OneCancelsOther(tx.StopLoss(d.eth, model.Sell, lot, dec("2400"), dec("2300")).ClientIndex(7), takeProfit)
		start(func() ([]*tx.Order, error) { return d.PlaceGroup(d.ctx, pair) })
		time.Sleep(2 * trip)
		stop, _ := d.Order(7)
		d.startCancel(stop)
		time.Sleep(3 * time.Second)
		require.Len(t, d.venue.OpenOrders(account), 1)
	})
}

func TestACancelAllBySingleCancelsTakesAnOrderThatATrailingListLacked(t *testing.T) {
	trade(t, setup{tier: sim.Premium}, func(t *testing.T, d *desk) {
		d.venue.SetLookupLag(20 * time.Second)
		d.rest(d.bid())
		require.NoError(t, d.Close())
		d.venue.Intercept(noStreams)
		restarted := d.connect(account)
		d.Budget.Volume().Set(0)
		_, err := restarted.CancelAll(d.ctx, model.AllMarkets)
		require.NoError(t, err)
		require.Len(t, d.venue.OpenOrders(account), 1)
		time.Sleep(30 * time.Second)
		require.Empty(t, d.venue.OpenOrders(account))
	})
}

func TestAnOldThrottleDoesNotMakeCancelsGoOneAtATime(t *testing.T) {
	trade(t, setup{tier: sim.Premium}, func(t *testing.T, d *desk) {
		orders := []*tx.Order{d.rest(d.bid()), d.rest(d.bid()), d.rest(d.bid())}
		d.venue.FailNext(sim.Send, 1, sim.TooManyRequests())
		require.Error(t, d.startPlace(d.bid()).result())
		time.Sleep(5 * time.Second)
		d.venue.FailNext(sim.Send, 3, sim.Fault{LoseReply: true})
		for _, o := range orders {
			d.startCancel(o)
		}
		time.Sleep(time.Second)
		require.Empty(t, d.venue.OpenOrders(account))
	})
}

func TestAHaltWithoutStreamsSparesWhatAnotherProgramPlacesAfterIt(t *testing.T) {
	trade(t, setup{tier: sim.Premium, hook: noStreams}, func(t *testing.T, d *desk) {
		require.NoError(t, d.Halt(d.within(15*time.Second)))
		d.Resume()
		_, err := d.connect(account).Place(d.ctx, d.bid())
		require.NoError(t, err)
		time.Sleep(time.Minute)
		require.Len(t, d.venue.OpenOrders(account), 1)
	})
}

func TestAModifyFollowsOneInFlightThoughTheOneBetweenThemFailed(t *testing.T) {
	trade(t, setup{tier: sim.Premium, keys: 3}, func(t *testing.T, d *desk) {
		d.rest(d.bid())
		require.NoError(t, d.Close())
		d.venue.Intercept(noSocket)
		d.Client = d.connect(account) // to which any key is as good as another for that order
		o := d.OpenOrders()[0]
		d.faultOnce(noSocket, sim.Fault{Lag: 500 * time.Millisecond})
		first := d.startModify(tx.Modify(o, lot, dec("1990")))
		_, err := d.Modify(d.ctx, tx.Modify(o, lot, dec("1980")).Within(time.Millisecond))
		require.ErrorIs(t, err, tx.ErrExpired)
		require.NoError(t, d.startModify(tx.Modify(o, lot, dec("1970"))).result())
		require.NoError(t, first.result())
		time.Sleep(time.Second)
		require.EqualValues(t, 197_000, d.venue.OpenOrders(account)[0].Price)
	})
}

func TestModifiesBehindOneThatIsLostDoNotPutOffItsCancel(t *testing.T) {
	trade(t, setup{tier: sim.Premium}, func(t *testing.T, d *desk) {
		o := d.rest(d.bid())
		d.venue.FailNext(sim.Send, 1, sim.Fault{Lag: 25 * time.Second})
		for i := range 8 {
			price := dec("2001").Add(decimal.NewFromInt(int64(i)))
			within := 10 * time.Second
			if i == 0 {
				within = time.Second
			}
			d.startModify(tx.Modify(o, lot, price).OrCancel().Within(within))
			time.Sleep(500 * time.Millisecond)
		}
		require.Empty(t, d.venue.OpenOrders(account))
	})
}

func TestADroppedCancelAllIsRepeatedWholeThoughAnotherProgramTookItsNonce(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		for range 30 {
			d.rest(d.bid())
		}
		d.venue.Intercept(noStreams)
		d.feedSocket().Cut()
		time.Sleep(time.Second)
		d.faultOnce(noStreams, sim.Fault{Drop: true})
		halt := start(func() (bool, error) { return true, d.Halt(d.within(15 * time.Second)) })
		time.Sleep(2 * trip)
		d.venue.SkipNonces(d.venue.Credentials(), 1)
		time.Sleep(3 * time.Second)
		require.Empty(t, d.venue.OpenOrders(account))
		require.NoError(t, halt.result())
	})
}

func TestCancelsWithoutStreamsLeaveTheRestOfAStandardMinuteToOtherCancels(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		time.Sleep(time.Minute) // for what Connect has spent
		var orders []*tx.Order
		for range 27 {
			orders = append(orders, d.place(d.bid()))
		}
		time.Sleep(time.Second)
		d.venue.Intercept(noStreams)
		d.feedSocket().Cut()
		for _, o := range orders[:12] {
			cancelled := d.startCancel(o)
			require.NoError(t, cancelled.result())
			require.Less(t, cancelled.took, time.Second)
			time.Sleep(2 * time.Second)
		}
	})
}

func TestALostOrderThatWasCancelledWithoutStreamsIsGoneOnceTheyReturn(t *testing.T) {
	for _, laterOrders := range []int{0, 1} {
		trade(t, setup{tier: sim.Premium}, func(t *testing.T, d *desk) {
			d.done(d.Cancel(d.ctx, d.rest(d.bid())))
			d.faultOnce(noStreams, sim.Fault{Cut: true, Ignore: true})
			d.feedSocket().Cut()
			lost, err := d.Place(d.ctx, d.bid())
			require.ErrorIs(t, err, model.ErrUnknown)
			time.Sleep(3 * time.Second)
			_, err = d.Cancel(d.ctx, lost)
			require.NoError(t, err)
			time.Sleep(3 * time.Second)
			d.venue.Intercept(nil)
			time.Sleep(time.Minute) // for the feed to subscribe again
			for range laterOrders {
				d.rest(d.bid())
			}
			time.Sleep(5 * time.Second)
			require.False(t, d.Stale())
			require.Len(t, d.OpenOrders(), laterOrders)
		})
	}
}

func TestACancelAllThatFailsUnclearlyStillTakesAnOrderThatComesToLight(t *testing.T) {
	trade(t, setup{tier: sim.Premium}, func(t *testing.T, d *desk) {
		d.venue.SetLookupLag(20 * time.Second)
		d.rest(d.bid())
		require.NoError(t, d.Close())
		var sends atomic.Int32
		d.venue.Intercept(func(r sim.Request) sim.Fault {
			switch {
			case r.Kind == sim.Subscribe:
				return sim.Fault{Lag: time.Second}
			case r.Kind == sim.Send && r.Txs[0].Type == int(consts.TxCancelAll) && sends.Add(1) == 1:
				return sim.Fault{Status: http.StatusBadGateway}
			case r.Kind == sim.Send && r.Txs[0].Type == int(consts.TxCancelAll):
				return noMargin
			}
			return sim.Fault{}
		})
		d.Client = d.connect(account)
		require.Empty(t, d.OpenOrders(), "the list trails")
		_, err := d.CancelAll(d.ctx, d.eth.ID)
		require.ErrorIs(t, err, model.ErrUnknown)
		time.Sleep(6 * time.Second)
		require.Empty(t, d.venue.OpenOrders(account))
	})
}

func TestLookUpsThatTrailPastAnOrdersExpiryDoNotProveItDropped(t *testing.T) {
	for _, fault := range []sim.Fault{{Status: http.StatusBadGateway, Apply: true}, {}} {
		trade(t, setup{}, func(t *testing.T, d *desk) {
			d.rest(d.bid())
			d.faultOnce(noSocket, fault)
			d.venue.CutSockets()
			d.venue.SetLookupLag(8 * time.Minute)
			time.Sleep(time.Second)
			o, _ := d.Place(d.ctx, tx.Market(d.eth, model.Buy, lot, dec("2600")))
			final, err := o.Wait(d.within(10 * time.Minute))
			require.NoError(t, err)
			require.Equal(t, model.OrderFilled, final.Status)
		})
	}
}

func TestAFirstOrderThatTheVenueDropsIsProvedDropped(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		d.venue.FailNext(sim.Send, 1, sim.Fault{Drop: true})
		_, err := d.place(d.bid()).Wait(d.within(2 * time.Minute))
		require.ErrorIs(t, err, tx.ErrDropped)
	})
}

func TestAnOrderIsProvedDroppedThoughTheKeysLastSendWasDroppedToo(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		resting := d.rest(d.bid())
		d.faultOnce(noSocket, sim.Fault{Status: http.StatusBadGateway})
		d.venue.CutSockets()
		time.Sleep(time.Second)
		o, err := d.Place(d.ctx, tx.Market(d.eth, model.Buy, lot, dec("2600")))
		require.ErrorIs(t, err, model.ErrUnknown)
		time.Sleep(time.Minute)
		d.faultOnce(noSocket, sim.Fault{Drop: true})
		_, err = d.Modify(d.ctx, tx.Modify(resting, lot, dec("1999")))
		require.NoError(t, err)

		_, err = o.Wait(d.within(9 * time.Minute))
		require.ErrorIs(t, err, tx.ErrDropped)
	})
}

func TestAnExitStaysBehindAnUnansweredEntryThatIsStillAtTheSequencer(t *testing.T) {
	var venue sim.Config
	venue.Limits.Premium.TakerDelay = 1400 * time.Millisecond
	trade(t, setup{tier: sim.Premium, keys: 2, hook: noSocket, venue: venue}, func(t *testing.T, d *desk) {
		d.faultOnce(noSocket, sim.Fault{Status: http.StatusGatewayTimeout, Apply: true})
		_, err := d.Place(d.ctx, d.buy())
		require.ErrorIs(t, err, model.ErrUnknown)
		time.Sleep(4 * trip)
		ask := tx.Limit(d.eth, model.Sell, lot, dec("3000")).PostOnly()
		d.place(ask) // the venue accepts a later nonce on the entry's key
		d.startPlace(ask)
		time.Sleep(time.Millisecond) // and that key is busy
		exit := d.place(ask.ReduceOnly())
		time.Sleep(5 * time.Second)
		require.Equal(t, model.OrderOpen, exit.State().Status)
	})
}
