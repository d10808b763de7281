package tx_test

import (
	"testing"
	"time"

	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx"
	"github.com/paceline/paceline/tx/sign"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

func (d *desk) stop() tx.OrderRequest {
	return tx.StopLoss(d.eth, model.Sell, decimal.Zero, dec("2400"), dec("2300")).WholePosition()
}

func (d *desk) bracket() (entry, exit *tx.Order) {
	orders, err := d.PlaceGroup(d.ctx, tx.Bracket(tx.Limit(d.eth, model.Buy, dec("1"), dec("2490")), d.stop()))
	require.NoError(d.t, err)
	time.Sleep(time.Second)
	return orders[0], orders[1]
}

func (d *desk) done(a *tx.Action, err error) {
	d.t.Helper()
	require.NoError(d.t, err)
	require.NoError(d.t, a.Wait(d.within(time.Minute)))
}

func TestAStopNeverOvertakesItsEntry(t *testing.T) {
	for _, keys := range []int{1, 3} {
		for name, delay := range map[string]func(*desk){
			"in flight": func(*desk) {},
			"queued":    func(d *desk) { d.spend(budget.Order) },
			"stranded":  func(d *desk) { d.venue.FailNext(sim.Send, 1, noMargin); d.startPlace(d.bid()) },
		} {
			t.Run(name, func(t *testing.T) {
				trade(t, setup{keys: keys, client: patient}, func(t *testing.T, d *desk) {
					delay(d)
					entry := d.startPlace(tx.Market(d.eth, model.Buy, lot, dec("2600")))
					stop := d.startPlace(d.stop())
					require.NoError(t, entry.result())
					require.NoError(t, stop.result())
					time.Sleep(time.Second)
					require.Equal(t, model.OrderPending, stop.value.State().Status)
				})
			})
		}
	}
}

func TestAnExitFromAPositionDoesNotWaitForQuotes(t *testing.T) {
	trade(t, setup{client: patient}, func(t *testing.T, d *desk) {
		d.final(d.place(tx.Market(d.eth, model.Buy, lot, dec("2600"))))
		d.spend(budget.Order)
		d.startPlace(d.bid())
		exit := d.startPlace(tx.Market(d.eth, model.Sell, lot, dec("2400")).ReduceOnly())
		require.NoError(t, exit.result())
		require.Equal(t, trip, exit.took)
	})
}

func TestCancellingAPartFilledEntryKeepsItsExits(t *testing.T) {
	for name, cancel := range map[string]func(*desk, *tx.Order){
		"known fill":      func(d *desk, o *tx.Order) { time.Sleep(time.Second); d.done(d.Cancel(d.ctx, o)) },
		"fill on its way": func(d *desk, o *tx.Order) { d.done(d.Cancel(d.ctx, o)) },
		"lost on the way": func(d *desk, o *tx.Order) {
			d.venue.FailNext(sim.Send, 1, sim.Fault{Drop: true})
			d.done(d.Cancel(d.ctx, o))
		},
		"in a batch": func(d *desk, o *tx.Order) {
			time.Sleep(time.Second)
			_, err := d.Batch(d.ctx, tx.Cancel(o))
			require.NoError(d.t, err)
		},
		"by OrCancel": func(d *desk, o *tx.Order) {
			time.Sleep(time.Second)
			d.spend(budget.Order)
			_, err := d.Modify(d.ctx, tx.Modify(o, dec("1"), dec("2480")).OrCancel())
			require.ErrorIs(d.t, err, tx.ErrBecameCancel)
		},
	} {
		t.Run(name, func(t *testing.T) {
			trade(t, setup{}, func(t *testing.T, d *desk) {
				entry, exit := d.bracket()
				d.venue.Fill(account, int64(entry.ClientIndex()), 4000)
				cancel(d, entry)
				d.final(entry)
				require.Equal(t, []*tx.Order{exit}, d.OpenOrders())
				require.Equal(t, "0.4", exit.State().Size.String())
			})
		})
	}
	trade(t, setup{}, func(t *testing.T, d *desk) {
		entry, _ := d.bracket()
		d.done(d.Cancel(d.ctx, entry))
		require.Empty(t, d.venue.OpenOrders(account), "an entry with no fills takes its exits with it")
	})
}

func TestAModifyRestatesWhatTheVenueWouldReset(t *testing.T) {
	for _, readings := range []sim.Readings{{}, {FiredTriggerZero: true}, {FiredReady: true}} {
		trade(t, setup{tier: sim.Premium, venue: sim.Config{Readings: readings}}, func(t *testing.T, d *desk) {
			entry, exit := d.bracket()
			_, err := d.Modify(d.ctx, tx.Modify(exit, lot, dec("2300")))
			fails(t, err, model.ErrNotSent, tx.ErrInvalid)
			d.done(d.Modify(d.ctx, tx.Modify(exit, decimal.Zero, dec("2301"))))
			d.venue.Fill(account, int64(entry.ClientIndex()), 10000)
			d.final(entry)
			d.done(d.Modify(d.ctx, tx.Modify(exit, decimal.Zero, dec("2302")).Trigger(dec("2401"))))
			require.Equal(t, "1 2302 2401", exit.State().Size.String()+" "+exit.State().Price.String()+" "+exit.State().TriggerPrice.String())

			fired := d.rest(tx.StopLossLimit(d.eth, model.Sell, lot, dec("2490"), dec("2495")))
			d.venue.SetPrice(0, 2480_00)
			time.Sleep(time.Second)
			d.done(d.Modify(d.ctx, tx.Modify(fired, lot, dec("2496"))))

			yielding := d.rest(tx.Limit(d.eth, model.Buy, lot, dec("2000")).OnSelfTrade(sign.ExpireTaker))
			own := d.rest(tx.Limit(d.eth, model.Sell, lot, dec("2480.02")))
			d.done(d.Modify(d.ctx, tx.Modify(yielding, lot, dec("2480.02"))))
			require.Equal(t, []model.OrderStatus{model.OrderCanceledSelfTrade, model.OrderOpen}, []model.OrderStatus{yielding.State().Status, own.State().Status})
		})
	}
}

func TestACancelAllOfASpotMarketCancelsItsOrdersOneByOne(t *testing.T) {
	for name, hook := range map[string]func(sim.Request) sim.Fault{"streams": nil, "no streams": noStreams} {
		t.Run(name, func(t *testing.T) {
			trade(t, setup{hook: hook, keys: 1}, func(t *testing.T, d *desk) {
				spot, err := d.Market("ETH/USDC")
				require.NoError(t, err)
				d.place(d.bid())
				d.place(tx.Limit(spot, model.Buy, lot, dec("2000")))
				d.place(tx.Limit(spot, model.Buy, lot, dec("2001")))
				d.done(d.CancelAll(d.ctx, spot.ID))
				require.Len(t, d.venue.OpenOrders(account), 1)
				require.NotContains(t, d.sentTypes(), sim.TxCancelAll)
			})
		})
	}
}

func TestAReusedClientIndexIsFoundAmongBidsWhoseIndexesFall(t *testing.T) {
	trade(t, setup{tier: sim.Premium}, func(t *testing.T, d *desk) {
		d.done(d.Cancel(d.ctx, d.rest(d.bid().ClientIndex(7))))
		require.NoError(t, d.Close())
		d.venue.Intercept(noStreams)
		d.Client = d.connect(account)
		require.Equal(t, model.OrderFilled, d.final(d.place(tx.Market(d.eth, model.Buy, lot, dec("2600")).ClientIndex(7))))
	})
}

func TestTheLeastAmountsBindEveryOrderThatRests(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		dust, o := dec("0.001"), d.rest(d.bid())
		for _, r := range []tx.Request{
			tx.Limit(d.eth, model.Sell, dust, dec("2600")).ReduceOnly(),
			tx.StopLossLimit(d.eth, model.Sell, dust, dec("2400"), dec("2390")),
			tx.Modify(o, dust, dec("2000")),
		} {
			_, err := d.Batch(d.ctx, r)
			fails(t, err, model.ErrNotSent, tx.ErrInvalid)
		}
		require.Equal(t, model.OrderFilled, d.final(d.place(tx.Market(d.eth, model.Buy, dust, dec("2600")))))

		outdated := d.eth
		outdated.PriceDecimals++
		_, err := d.Place(d.ctx, tx.Limit(outdated, model.Buy, lot, dec("2000")))
		fails(t, err, model.ErrNotSent, tx.ErrInvalid)
	})
}

func TestCancellingAnEntryNeverMovesItBackTowardsTheMarket(t *testing.T) {
	trade(t, setup{tier: sim.Premium}, func(t *testing.T, d *desk) {
		entry, _ := d.bracket()
		d.silence("account_all_orders")
		for _, price := range []string{"2310", "2330"} {
			_, err := d.Modify(d.ctx, tx.Modify(entry, dec("1"), dec(price)))
			require.NoError(t, err)
		}
		d.venue.SetPrice(int(d.eth.ID), 235_000)
		d.done(d.Cancel(d.ctx, entry))
		require.Empty(t, d.venue.Fills(account))
	})
}

func TestABatchCancelsAnEntryWithoutVolumeQuota(t *testing.T) {
	trade(t, setup{tier: sim.Premium}, func(t *testing.T, d *desk) {
		entry, _ := d.bracket()
		d.Budget.Volume().Set(0)
		actions, err := d.Batch(d.ctx, tx.Cancel(entry))
		require.NoError(t, err)
		d.done(actions[0], nil)
		require.Empty(t, d.venue.OpenOrders(account))
	})
}

func TestCloseNamesAnEntryThatABatchHasOnlyCutDown(t *testing.T) {
	trade(t, setup{tier: sim.Premium}, func(t *testing.T, d *desk) {
		entry, _ := d.bracket()
		time.Sleep(10 * time.Millisecond) // so that the answer comes before the trader's next look at its goals
		_, err := d.Batch(d.ctx, tx.Cancel(entry))
		require.NoError(t, err)
		var unsent *tx.UnsentCancelsError
		require.ErrorAs(t, d.Close(), &unsent)
		require.Equal(t, []*tx.Order{entry}, unsent.Orders)
	})
}

func TestTheCancelOfATrimmedEntryDoesNotWaitForABatchThatWouldTrimItAgain(t *testing.T) {
	trade(t, setup{venue: sim.Config{Latency: 20 * time.Millisecond, SequencerDelay: 20 * time.Millisecond}}, func(t *testing.T, d *desk) {
		entry, _ := d.bracket()
		time.Sleep(time.Second)
		d.venue.FailNext(sim.Send, 1, sim.Fault{Delay: 50 * time.Millisecond})
		d.startCancel(entry)
		time.Sleep(10 * time.Millisecond)
		d.spend(budget.Order)
		start(func() ([]*tx.Action, error) { return d.Batch(d.ctx, tx.Cancel(entry), d.bid().Within(2*time.Minute)) })
		time.Sleep(3 * time.Second)
		require.Empty(t, d.venue.OpenOrders(account))
	})
}
