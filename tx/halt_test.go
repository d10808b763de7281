package tx_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

func TestHaltCancelsAllAndThenAllowsOnlyReducing(t *testing.T) {
	for name, hook := range map[string]func(sim.Request) sim.Fault{"streams": nil, "no streams": noStreams, "no socket": noSocket} {
		t.Run(name, func(t *testing.T) {
			trade(t, setup{hook: hook, client: patient}, func(t *testing.T, d *desk) {
				d.place(tx.Market(d.eth, model.Buy, lot, dec("2600")))
				d.place(d.bid())
				inFlight := d.startPlace(tx.Limit(d.eth, model.Buy, lot, dec("2000")))
				d.spend(budget.Order)
				queued := d.startPlace(d.bid())

				require.NoError(t, d.Halt(d.within(2*time.Second)))
				require.Empty(t, d.venue.OpenOrders(account))
				require.Zero(t, d.venue.Stats().Queued)
				require.Empty(t, d.OpenOrders())
				require.NoError(t, inFlight.result())
				fails(t, queued.result(), model.ErrNotSent, tx.ErrHalted)

				_, err := d.Place(d.ctx, d.bid())
				fails(t, err, model.ErrNotSent, tx.ErrHalted)
				d.place(tx.Market(d.eth, model.Sell, lot, dec("2400")).ReduceOnly())
				d.Resume()
				d.place(d.bid())
				d.neverRefused()
			})
		})
	}
}

func TestHaltLeavesNoOrderThatCouldStillLand(t *testing.T) {
	trade(t, setup{keys: 2}, func(t *testing.T, d *desk) {
		d.venue.FailNext(sim.Send, 1, sim.Fault{Lag: time.Minute})
		limbo := start(func() ([]*tx.Action, error) { return d.Batch(d.ctx, d.bid(), d.bid()) })
		time.Sleep(time.Second)
		require.NoError(t, d.Halt(d.within(20*time.Second)))
		fails(t, limbo.result(), model.ErrUnknown)
		time.Sleep(3 * time.Minute)
		require.Empty(t, d.venue.Orders(account))
	})
}

func TestHaltRepeatsWhenTheVenueLosesItsCancel(t *testing.T) {
	trade(t, setup{hook: noStreams}, func(t *testing.T, d *desk) {
		d.place(d.bid())
		d.venue.FailNext(sim.Send, 1, sim.Fault{Drop: true})
		require.NoError(t, d.Halt(d.within(10*time.Second)))
		require.Empty(t, d.venue.OpenOrders(account))
	})
}

func TestHaltCancelsOneByOneWithoutVolumeQuota(t *testing.T) {
	trade(t, setup{tier: sim.Premium, quota: 4}, func(t *testing.T, d *desk) {
		for range 5 {
			d.place(d.bid())
		}
		require.NoError(t, d.Halt(d.within(2*time.Second)))
		require.Empty(t, d.venue.OpenOrders(account))
		require.Equal(t, []int{14, 14, 14, 14, 14, 16, 15, 15, 15, 15, 15}, d.sentTypes())
	})
}

func TestShutdownListsWhatIsNotConfirmedGone(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		d.rest(d.bid())
		left, err := d.Shutdown(d.ctx)
		require.NoError(t, err)
		require.Empty(t, left)
		_, err = d.Cancel(d.ctx, nil)
		fails(t, err, model.ErrNotSent, tx.ErrClosed)

		d.Client = d.connect(account)
		o := d.rest(d.bid())
		d.venue.FailNext(sim.Send, 100, sim.Fault{Ignore: true})
		left, err = d.Shutdown(d.within(5 * time.Second))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.Equal(t, []*tx.Order{o}, left)
	})
}

func TestCloseLeavesOrdersRestingAndReportsCancelsThatDidNotLeave(t *testing.T) {
	trade(t, setup{client: patient}, func(t *testing.T, d *desk) {
		d.rest(d.bid())
		unwanted := d.rest(d.bid())
		d.venue.FailNext(sim.Send, 1, sim.Fault{Ignore: true})
		inFlight := d.startPlace(d.bid())
		d.spend(budget.Cancel)
		cancel, queued := d.startCancel(unwanted), d.startPlace(d.bid())

		err := d.Close()
		unsent, ok := errors.AsType[*tx.UnsentCancelsError](err)
		require.True(t, ok)
		require.Equal(t, []*tx.Order{unwanted}, unsent.Orders)
		require.ErrorContains(t, err, "buy 0.1 at 2000")
		fails(t, cancel.result(), model.ErrNotSent, tx.ErrClosed)
		fails(t, queued.result(), model.ErrNotSent, tx.ErrClosed)
		fails(t, inFlight.result(), model.ErrUnknown)
		require.Len(t, d.venue.OpenOrders(account), 2)
		require.NoError(t, d.Close())
	})
}

func TestTheDeadMansSwitchIsRearmedOnlyByHeartbeats(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		fails(t, d.Heartbeat(d.ctx, time.Minute), model.ErrNotSent, tx.ErrInvalid)
		o := d.rest(d.bid())
		for range 600 {
			require.NoError(t, d.Heartbeat(d.ctx, 5*time.Minute))
			time.Sleep(time.Second)
		}
		require.Len(t, d.sent(), 1+10)
		wait := start(func() (model.Order, error) { return o.Wait(d.ctx) })
		require.NoError(t, wait.result())
		require.InDelta(t, 5.5, wait.took.Minutes(), 0.52)

		require.NoError(t, d.Heartbeat(d.ctx, time.Hour))
		require.NoError(t, d.Disarm(d.ctx))
		time.Sleep(time.Second)
		require.Zero(t, d.venue.Account(account).CancelAt)
		require.NoError(t, d.Heartbeat(d.ctx, time.Hour))
		require.NoError(t, d.Close())
		time.Sleep(time.Second)
		require.NotZero(t, d.venue.Account(account).CancelAt, "it stays armed after Close")
	})
}

func TestAHeartbeatLeavesCancelAllsReserveAlone(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		d.spend(budget.Cancel)
		fails(t, d.Heartbeat(d.ctx, 5*time.Minute), model.ErrNotSent, tx.ErrExpired)
		_, err := d.CancelAll(d.within(trip+time.Millisecond), model.AllMarkets)
		require.NoError(t, err)
	})
}

func TestShutdownOnAContextThatHasEndedStillCancelsAll(t *testing.T) {
	for name, hook := range map[string]func(sim.Request) sim.Fault{"socket": nil, "no socket": noSocket} {
		t.Run(name, func(t *testing.T) {
			trade(t, setup{hook: hook, client: patient}, func(t *testing.T, d *desk) {
				d.place(d.bid())
				d.spend(budget.Order)
				queued := d.startPlace(d.bid())
				shutdown := start(func() ([]*tx.Order, error) { return d.Shutdown(d.within(0)) })
				require.ErrorIs(t, shutdown.result(), context.DeadlineExceeded)
				require.Len(t, shutdown.value, 1, "it is not confirmed gone")
				require.LessOrEqual(t, shutdown.took, time.Second)
				fails(t, queued.result(), model.ErrNotSent, tx.ErrHalted)
				time.Sleep(time.Second)
				require.Empty(t, d.venue.OpenOrders(account))
			})
		})
	}
}

func TestHeartbeatsWithoutVolumeQuotaWaitForTheFreeTransaction(t *testing.T) {
	trade(t, setup{tier: sim.Premium, quota: 1}, func(t *testing.T, d *desk) {
		d.place(d.bid())
		d.place(d.bid())
		for range 200 {
			if err := d.Heartbeat(d.ctx, 5*time.Minute); err != nil {
				require.ErrorIs(t, err, model.ErrVolumeQuota)
			}
			time.Sleep(trip)
		}
		require.NotZero(t, d.venue.Account(account).CancelAt)
		require.Len(t, d.sent(), 2+2, "one asks for the balance, and one is free")
	})
}

func TestAHaltThatDragsOnLeavesTheBudgetToItsLookUps(t *testing.T) {
	trade(t, setup{hook: noStreams}, func(t *testing.T, d *desk) {
		d.place(d.bid())
		d.venue.Intercept(func(r sim.Request) sim.Fault { return sim.Fault{Ignore: r.Kind == sim.Subscribe || r.Kind == sim.Read} })
		late := time.Now().Add(5 * time.Minute)
		require.ErrorIs(t, d.Halt(d.within(10*time.Minute)), context.DeadlineExceeded)
		require.InDelta(t, 4.5, len(d.arrivals(late, sim.Send)), 0.5, "about one sweep a minute")
	})
}
