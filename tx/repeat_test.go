package tx_test

import (
	"context"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

// silence drops the updates of the channels that match a pattern, while their socket stays well.
func (d *desk) silence(channel string) {
	update := regexp.MustCompile(`"update/` + channel + `"`)
	d.venue.Rewrite(func(sent []byte) []byte {
		if update.Match(sent) {
			return []byte(`{"type":"pong"}`)
		}
		return sent
	})
}

func TestASilentStreamDoesNotMultiplyHeartbeats(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		d.silence("account_tx")
		require.NoError(t, d.Heartbeat(d.within(time.Minute), 5*time.Minute))
		time.Sleep(4 * time.Minute)
		require.LessOrEqual(t, len(d.sent()), 3)
	})
}

func TestAFillThatOnlyThePositionShowsIsFound(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		o := d.rest(d.bid())
		d.silence("account_all_orders")
		d.venue.Fill(account, int64(o.ClientIndex()), 1000)
		time.Sleep(time.Second)
		d.venue.Rewrite(nil)
		require.Equal(t, model.OrderFilled, d.final(o))
	})
}

func TestLoopsThatDisagreeOnTheSpanStillShareAHeartbeat(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		for turn := range 300 {
			require.NoError(t, d.Heartbeat(d.ctx, time.Duration(5+turn%2*5)*time.Minute))
			time.Sleep(time.Second)
		}
		require.LessOrEqual(t, len(d.sent()), 12)
	})
}

func TestADisarmThatTheVenueLosesIsRepeated(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		d.rest(d.bid())
		require.NoError(t, d.Heartbeat(d.ctx, 5*time.Minute))
		d.venue.FailNext(sim.Send, 1, sim.Fault{Drop: true})
		require.NoError(t, d.Disarm(d.ctx))
		time.Sleep(10 * time.Minute)
		require.Len(t, d.venue.OpenOrders(account), 1)
	})
}

func TestOrCancelOnAContextThatHasEndedCancels(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		o := d.rest(d.bid())
		ended, cancel := context.WithCancel(d.ctx)
		cancel()
		_, err := d.Modify(ended, tx.Modify(o, lot, dec("1900")).OrCancel())
		require.ErrorIs(t, err, tx.ErrBecameCancel)
		time.Sleep(3 * time.Second)
		require.Empty(t, d.venue.OpenOrders(account))
	})
}

func TestOrCancelCancelsIfTheModifyOrItsBatchIsInvalid(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		first, second, offTick := d.rest(d.bid()), d.rest(d.bid()), dec("1900.0001")
		_, err := d.Modify(d.ctx, tx.Modify(first, lot, offTick).OrCancel())
		fails(t, err, model.ErrNotSent, tx.ErrInvalid, tx.ErrBecameCancel)
		_, err = d.Batch(d.ctx, tx.Modify(second, lot, dec("1900")).OrCancel(), tx.Limit(d.eth, model.Buy, lot, offTick))
		fails(t, err, model.ErrNotSent, tx.ErrInvalid, tx.ErrBecameCancel)
		byPointer := new(tx.Modify(d.rest(d.bid()), lot, dec("1900")).OrCancel())
		_, err = d.Batch(d.ctx, slices.Repeat([]tx.Request{byPointer}, 51)...)
		fails(t, err, model.ErrNotSent, tx.ErrInvalid, tx.ErrBecameCancel)
		time.Sleep(time.Second)
		require.Empty(t, d.venue.OpenOrders(account))
	})
}

func TestAnotherProgramsOrderIsFoundWhileTheStreamsAreDown(t *testing.T) {
	trade(t, setup{tier: sim.Premium}, func(t *testing.T, d *desk) {
		other := d.connect(account)
		d.venue.Intercept(noSocket)
		d.venue.CutSockets()
		time.Sleep(time.Second)
		_, err := other.Place(d.ctx, d.bid())
		require.NoError(t, err)
		time.Sleep(5 * time.Second)
		require.Len(t, d.OpenOrders(), 1)
	})
}

func TestCancelsThatAClosedMarketRefusesLeaveRoomForOthers(t *testing.T) {
	venue := sim.Config{Readings: sim.Readings{RefuseClosedCancels: true}}
	trade(t, setup{venue: venue}, func(t *testing.T, d *desk) {
		other := d.rest(tx.Limit(d.btc, model.Buy, dec("0.01"), dec("50000")).PostOnly())
		for range 20 {
			d.rest(d.bid())
		}
		time.Sleep(time.Minute)
		d.venue.SetMarketStatus(int(d.eth.ID), sim.Inactive)
		_, _ = d.CancelAll(d.within(10*time.Second), d.eth.ID)
		time.Sleep(2 * time.Minute)
		require.Len(t, d.venue.OpenOrders(account), 21)
		_, err := d.Cancel(d.within(3*time.Second), other)
		require.NoError(t, err)
	})
}

func TestACancelDoesNotWaitBehindABatchThatLacksRoom(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		cancels := make([]tx.Request, 25)
		for i := range cancels {
			cancels[i] = tx.Cancel(d.place(d.bid()))
		}
		last := d.rest(d.bid())
		batch := start(func() ([]*tx.Action, error) { return d.Batch(d.ctx, cancels...) })
		_, err := d.Cancel(d.within(time.Second), last)
		require.NoError(t, err)
		require.NoError(t, batch.result())
	})
}

func TestCancellingAMarketOrderInAQueuedBatchStopsIt(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		d.spend(budget.Normal)
		buy := tx.Market(d.eth, model.Buy, lot, dec("2600")).ClientIndex(5).Within(2 * time.Minute)
		batch := start(func() ([]*tx.Action, error) { return d.Batch(d.ctx, buy, d.bid().Within(2*time.Minute)) })
		o, _ := d.Order(5)
		_, err := d.Cancel(d.within(time.Second), o)
		require.NoError(t, err)
		fails(t, batch.result(), model.ErrNotSent, tx.ErrWithdrawn)
		require.Empty(t, d.sent())
	})
}

func TestACallerThatLeavesASharedCancelIsToldThatItHasNotLeft(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		o := d.rest(d.bid())
		d.spend(budget.Cancel)
		other := d.startCancel(o)
		_, err := d.Cancel(d.within(time.Second), o)
		fails(t, err, model.ErrNotSent)
		require.NoError(t, other.result())
	})
}

func TestAnOrderThatASnapshotWronglyLacksCanStillBeCancelled(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		o := d.rest(d.bid())
		time.Sleep(10 * time.Second)
		tx.InboxOf(d.Trader).Orders(nil, true)
		require.Empty(t, d.OpenOrders())
		time.Sleep(5 * time.Second)
		require.Equal(t, []*tx.Order{o}, d.OpenOrders())
		d.done(d.Cancel(d.ctx, o))
		require.Empty(t, d.venue.OpenOrders(account))
	})
}

func TestFillsThatOffsetEachOtherDoNotEndAWaitBeforeThePositionIsHeard(t *testing.T) {
	trade(t, setup{tier: sim.Premium}, func(t *testing.T, d *desk) {
		bid, ask := d.rest(d.bid()), d.rest(tx.Limit(d.eth, model.Sell, lot, dec("3000")))
		var rows []model.Order
		for _, o := range []*tx.Order{bid, ask} {
			row := o.State()
			row.Status, row.Filled = model.OrderFilled, lot
			rows = append(rows, row)
		}
		tx.InboxOf(d.Trader).Orders(rows, false)
		_, err := ask.Wait(d.within(time.Second))
		require.ErrorIs(t, err, context.DeadlineExceeded, "a third fill may have come between the two")
		tx.InboxOf(d.Trader).Positions([]model.Position{{Market: d.eth.ID}}, false)
		_, err = ask.Wait(d.within(time.Millisecond))
		require.NoError(t, err)
	})
}

func TestAHaltIsConfirmedWhileAnotherReadHangs(t *testing.T) {
	trade(t, setup{tier: sim.Premium}, func(t *testing.T, d *desk) {
		d.rest(d.bid())
		d.venue.Intercept(func(r sim.Request) sim.Fault {
			return sim.Fault{Ignore: r.Kind == sim.Subscribe || r.Kind == sim.Read && r.Name != "tx"}
		})
		d.feedSocket().Cut()
		time.Sleep(4 * time.Second)
		require.NoError(t, d.Halt(d.within(5*time.Second)))
	})
}

func TestASendThatTheStreamHasShownDoesNotHoldUpItsKey(t *testing.T) {
	trade(t, setup{tier: sim.Premium}, func(t *testing.T, d *desk) {
		d.venue.FailNext(sim.Send, 1, sim.Fault{LoseReply: true})
		o := d.rest(d.bid())
		time.Sleep(2 * time.Second)
		cancel := d.startCancel(o)
		require.NoError(t, cancel.result())
		require.Equal(t, trip, cancel.took)
		require.Equal(t, 1, d.reads("nextNonce"), "the one at the start")
	})
}

func TestTheSwitchIsArmedAgainWhileAHaltDragsOn(t *testing.T) {
	trade(t, setup{tier: sim.Premium}, func(t *testing.T, d *desk) {
		require.NoError(t, d.Heartbeat(d.ctx, 5*time.Minute))
		d.venue.Intercept(func(r sim.Request) sim.Fault { return sim.Fault{Ignore: r.Kind == sim.Subscribe || r.Kind == sim.Read} })
		d.feedSocket().Cut()
		require.Error(t, d.Halt(d.within(5*time.Second)))
		require.False(t, d.venue.Account(account).CancelAt.IsZero())
	})
}

func TestASnapshotFromBeforeAnOrderDoesNotStopItsCancel(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		o := d.rest(d.bid())
		tx.InboxOf(d.Trader).Orders(nil, true)
		d.done(d.Cancel(d.ctx, o))
		require.Empty(t, d.venue.OpenOrders(account))
	})
}

func TestAReadThatTrailsDoesNotUndoAPosition(t *testing.T) {
	trade(t, setup{tier: sim.Premium}, func(t *testing.T, d *desk) {
		d.venue.SetLookupLag(30 * time.Second)
		d.final(d.place(d.buy()))
		time.Sleep(10 * time.Second)
		d.venue.Intercept(noStreams)
		d.feedSocket().Cut()
		for range 60 {
			time.Sleep(time.Second)
			require.Equal(t, "0.1", d.Position(d.eth.ID).Size.String())
		}
	})
}

func TestAHeartbeatThatIsLostAndThenSkippedIsSentAgain(t *testing.T) {
	trade(t, setup{tier: sim.Premium, hook: noStreams}, func(t *testing.T, d *desk) {
		d.venue.FailNext(sim.Send, 1, sim.Fault{Drop: true})
		_ = d.Heartbeat(d.within(200*time.Millisecond), 5*time.Minute)
		d.final(d.place(d.buy()))
		time.Sleep(3 * time.Second)
		require.False(t, d.venue.Account(account).CancelAt.IsZero())
	})
}

func TestAWaitDoesNotEndOnAPositionThatShowsOnlyOlderFillsOfItsSize(t *testing.T) {
	trade(t, setup{tier: sim.Premium}, func(t *testing.T, d *desk) {
		older, newer := d.rest(d.bid()), d.rest(d.bid())
		read := make(chan struct{}, 100)
		d.venue.Intercept(func(r sim.Request) sim.Fault {
			if r.Name == "account" {
				read <- struct{}{}
			}
			return noStreams(r)
		})
		d.feedSocket().Cut()
		d.venue.Fill(account, int64(older.ClientIndex()), 1000)
		<-read
		time.Sleep(time.Millisecond)
		d.venue.Fill(account, int64(newer.ClientIndex()), 1000)
		d.final(newer)
		require.Equal(t, "0.2", d.Position(d.eth.ID).Size.String())
	})
}
