package tx_test

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx"
	"github.com/paceline/paceline/venue/lighter"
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

func TestWithoutVolumeQuotaOrdersAreCancelledOneByOne(t *testing.T) {
	for name, getOut := range map[string]func(*desk) error{
		"halt": func(d *desk) error { return d.Halt(d.within(2 * time.Second)) },
		"cancel-all": func(d *desk) error {
			all, err := d.CancelAll(d.ctx, d.eth.ID)
			require.NoError(d.t, err)
			return all.Wait(d.within(time.Second))
		},
	} {
		t.Run(name, func(t *testing.T) {
			trade(t, setup{tier: sim.Premium}, func(t *testing.T, d *desk) {
				for range 3 {
					d.place(d.bid())
				}
				d.venue.SetVolumeQuota(account, 0)
				require.NoError(t, getOut(d))
				require.Empty(t, d.venue.OpenOrders(account))
				require.Equal(t, []int{14, 14, 14, 16, 15, 15, 15}, d.sentTypes())
			})
		})
	}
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
		require.Len(t, d.sent(), 1+11, "one every 55 s")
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

func TestOrdersCannotStarveTheHeartbeatOfVolumeQuota(t *testing.T) {
	for _, quota := range []int64{1, 20} {
		trade(t, setup{tier: sim.Premium, quota: quota}, func(t *testing.T, d *desk) {
			o := d.rest(d.bid())
			var group sync.WaitGroup
			ctx := d.within(10 * time.Minute)
			flood(ctx, &group, 1, func() {
				_, _ = d.Modify(ctx, tx.Modify(o, lot, dec("2001")))
				time.Sleep(300 * time.Millisecond)
			})
			for began := time.Now(); ctx.Err() == nil; time.Sleep(time.Second) {
				if err := d.Heartbeat(d.ctx, 5*time.Minute); time.Since(began) > 20*time.Second {
					require.NoError(t, err)
				}
			}
			group.Wait()
			require.Equal(t, model.OrderOpen, o.State().Status)
		})
	}
}

func TestTheFreeTransactionIsKeptForAHeartbeatHoweverLongItWaits(t *testing.T) {
	trade(t, setup{tier: sim.Premium, hook: noSocket}, func(t *testing.T, d *desk) {
		for range 60 {
			d.Budget.Report(&model.Error{Status: http.StatusMethodNotAllowed}) // a ban that goes on
			d.Budget.Volume().Set(0)
			fails(t, d.Heartbeat(d.within(time.Second), 5*time.Minute), model.ErrNotSent)
			require.ErrorIs(t, d.Budget.Volume().Check(budget.Order, 1, false), model.ErrVolumeQuota)
			time.Sleep(5 * time.Second)
		}
	})
}

func TestAHeartbeatTakesTheFirstFreeTransactionAfterMinutesWithoutOne(t *testing.T) {
	noQuota := sim.Fault{Status: http.StatusTooManyRequests, Code: 23000, Message: "Too Many Requests!:  Not enough volume quota"}
	for refusals := 28; refusals < 34; refusals++ {
		trade(t, setup{tier: sim.Premium}, func(t *testing.T, d *desk) {
			d.venue.FailNext(sim.Send, refusals, noQuota)
			var last time.Time
			for d.Heartbeat(d.ctx, 5*time.Minute) != nil {
				time.Sleep(time.Second)
			}
			for _, at := range d.arrivals(last, sim.Send) {
				require.True(t, last.IsZero() || at.Sub(last) < 5*time.Second, "a pause of %v", at.Sub(last))
				last = at
			}
		})
	}
}

func TestManyLoopsShareOneHeartbeat(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		var group sync.WaitGroup
		flood(d.within(50*time.Second), &group, 5, func() {
			assert.NoError(t, d.Heartbeat(d.ctx, 5*time.Minute))
			assert.NotZero(t, d.venue.Account(account).CancelAt, "nil means that it is armed")
			time.Sleep(10 * time.Millisecond)
		})
		group.Wait()
		require.Len(t, d.sent(), 1)
	})
}

func TestTheSwitchIsArmedAgainAfterWhateverClearsIt(t *testing.T) {
	for name, undo := range map[string]func(*desk){
		"cancel-all": func(d *desk) { _, _ = d.CancelAll(d.ctx, model.AllMarkets) },
		"halt":       func(d *desk) { require.NoError(d.t, d.Halt(d.ctx)) },
		"another program": func(d *desk) {
			c := d.venue.Keys(account)[1]
			credentials, err := lighter.NewCredentials(c.Account, c.Key, c.Secret)
			require.NoError(d.t, err)
			other, err := lighter.Connect(d.ctx, lighter.Config{URL: d.venue.URL(), DialContext: d.venue.DialContext, Credentials: credentials, Budget: d.Budget.Budget()})
			require.NoError(d.t, err)
			_, err = other.Shutdown(d.ctx)
			require.NoError(d.t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			trade(t, setup{}, func(t *testing.T, d *desk) {
				require.NoError(t, d.Heartbeat(d.ctx, 5*time.Minute))
				undo(d)
				time.Sleep(2 * time.Second)
				require.Len(t, d.sent(), 3)
				require.NotZero(t, d.venue.Account(account).CancelAt)
			})
		})
	}
}

func TestAHeartbeatThatTheVenueLosesIsNotCalledArmed(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		d.rest(d.bid())
		d.venue.FailNext(sim.Send, 1, sim.Fault{Drop: true})
		require.NoError(t, d.Heartbeat(d.ctx, 5*time.Minute))
		require.NotZero(t, d.venue.Account(account).CancelAt)
	})
}

func TestAVenueThatTakesOneScheduleAtATimeIsKeptArmed(t *testing.T) {
	trade(t, setup{venue: sim.Config{Readings: sim.Readings{RefuseSecondSchedule: true}}}, func(t *testing.T, d *desk) {
		for range 400 {
			require.NoError(t, d.Heartbeat(d.ctx, 5*time.Minute))
			time.Sleep(time.Second)
		}
		require.Greater(t, time.Until(d.venue.Account(account).CancelAt), 4*time.Minute)
	})
}

func TestHaltGetsOutPastASecondWriterAndEndsOnceThatStops(t *testing.T) {
	for _, tier := range []sim.Tier{sim.Standard, sim.Premium} {
		trade(t, setup{tier: tier}, func(t *testing.T, d *desk) {
			d.rest(d.bid())
			var group sync.WaitGroup
			flood(d.within(8*time.Second), &group, 1, func() {
				d.venue.SkipNonces(d.venue.Credentials(), 1)
				time.Sleep(30 * time.Millisecond)
			})
			halt := start(func() (struct{}, error) { return struct{}{}, d.Halt(d.ctx) })
			time.Sleep(3 * time.Second)
			require.Empty(t, d.venue.OpenOrders(account))
			require.NoError(t, halt.result())
			group.Wait()
			require.InDelta(t, 10, halt.took.Seconds(), 2)
		})
	}
}

func TestAHaltThatDragsOnLeavesTheBudgetAlone(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		d.rest(d.bid())
		d.venue.Intercept(func(r sim.Request) sim.Fault { return sim.Fault{Ignore: r.Kind == sim.Subscribe || r.Kind == sim.Read} })
		d.venue.CutSockets()
		late := time.Now().Add(5 * time.Minute)
		require.ErrorIs(t, d.Halt(d.within(10*time.Minute)), context.DeadlineExceeded)
		require.Empty(t, d.venue.OpenOrders(account))
		require.LessOrEqual(t, len(d.arrivals(late, sim.Send)), 5)
	})
}

// keepStop places a stop again whenever it ends, until that is refused.
func (d *desk) keepStop() {
	for {
		o, err := d.Place(d.ctx, d.stop())
		if err != nil {
			return
		}
		_, _ = o.Wait(d.ctx)
	}
}

func TestStopsThatAreReplacedDuringAHaltStayAndDoNotProlongIt(t *testing.T) {
	trade(t, setup{tier: sim.Premium}, func(t *testing.T, d *desk) {
		d.final(d.place(d.buy()))
		halt := start(func() (bool, error) { return true, d.Halt(d.within(time.Second)) })
		for range 8 {
			go d.keepStop()
		}
		require.NoError(t, halt.result())
		time.Sleep(time.Second)
		require.Len(t, d.venue.OpenOrders(account), 8)
		require.Len(t, d.sent(), 10)

		left, err := d.Shutdown(d.within(time.Second))
		require.NoError(t, err)
		require.Empty(t, left)
		time.Sleep(time.Second)
		require.Empty(t, d.venue.OpenOrders(account))
	})
}

func TestAHaltWithdrawsAQueuedExitThatWouldRest(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		d.final(d.place(d.buy()))
		d.spend(budget.Order)
		exit := d.startPlace(tx.Limit(d.eth, model.Sell, lot, dec("2600")).ReduceOnly().Within(2 * time.Minute))
		require.NoError(t, d.Halt(d.within(time.Second)))
		fails(t, exit.result(), model.ErrNotSent, tx.ErrHalted)
	})
}

func TestAHaltListsTheOrdersThoughThrottlesHaveLoweredTheShare(t *testing.T) {
	trade(t, setup{hook: noStreams}, func(t *testing.T, d *desk) {
		for range 6 {
			d.venue.FailNext(sim.Read, 1, sim.TooManyRequests())
			_, _ = d.REST.Account(budget.WithPriority(d.within(time.Second), budget.Cancel), account)
			time.Sleep(40 * time.Second)
		}
		d.spend(budget.Protective)
		d.venue.Intercept(func(r sim.Request) sim.Fault {
			if r.Kind == sim.Send {
				return noMargin
			}
			return noStreams(r)
		})
		require.NoError(t, d.Halt(d.within(15*time.Second)))
	})
}

func TestAHaltDoesNotWaitOutALookUpThatIsLost(t *testing.T) {
	trade(t, setup{tier: sim.Premium}, func(t *testing.T, d *desk) {
		d.rest(d.bid())
		var first sync.Once
		d.venue.Intercept(func(r sim.Request) sim.Fault {
			fault := noStreams(r)
			if r.Name == "tx" {
				first.Do(func() { fault.Ignore = true })
			}
			return fault
		})
		d.feedSocket().Cut()
		require.NoError(t, d.Halt(d.within(5*time.Second)))
	})
}

func TestAHaltIsConfirmedByASnapshotFromAfterItsCancelAll(t *testing.T) {
	trade(t, setup{tier: sim.Premium}, func(t *testing.T, d *desk) {
		d.rest(d.bid())
		streamsAt := time.Now().Add(4 * time.Second)
		d.venue.Intercept(func(r sim.Request) sim.Fault {
			if r.Kind == sim.Dial && time.Now().Before(streamsAt) {
				return noSocket(r)
			}
			return sim.Fault{Ignore: r.Kind == sim.Read}
		})
		d.feedSocket().Cut()
		require.NoError(t, d.Halt(d.within(15*time.Second)))
	})
}

func TestLookUpsThatTrailDoNotUseUpTheReadsThatAHaltNeeds(t *testing.T) {
	trade(t, setup{tier: sim.Premium}, func(t *testing.T, d *desk) {
		var orders []*tx.Order
		for range 40 {
			orders = append(orders, d.rest(d.bid()))
		}
		d.venue.Intercept(noStreams)
		d.venue.SetLookupLag(40 * time.Second)
		d.feedSocket().Cut()
		halt := start(func() (bool, error) { return true, d.Halt(d.within(50 * time.Second)) })
		time.Sleep(time.Second)
		for _, o := range orders {
			d.startCancel(o)
		}
		require.NoError(t, halt.result())
		require.Less(t, d.reads("tx"), 50)
	})
}

func TestAHaltLooksUpItsAcceptedCancelAllBeforeTheTriesThatWereLost(t *testing.T) {
	trade(t, setup{tier: sim.Premium}, func(t *testing.T, d *desk) {
		const ban, lag = time.Minute, 5 * time.Second
		d.final(d.place(tx.Limit(d.eth, model.Buy, lot, dec("2000")).IOC())) // so that the venue is known to report outcomes
		d.venue.Intercept(func(r sim.Request) sim.Fault {
			if r.Kind == sim.Send && r.Socket != 0 {
				return sim.Fault{Status: http.StatusInternalServerError}
			}
			return noSocket(r)
		})
		d.venue.SetLookupLag(lag)
		d.feedSocket().Cut()
		d.setup.client.Budget.Anonymous().Report(&model.Error{Status: http.StatusMethodNotAllowed})
		require.NoError(t, d.Halt(d.within(ban+lag+10*time.Second)))
	})
}

func TestAHaltEndsThoughAnImmediateOrderOnAnotherKeyWasDroppedUnseen(t *testing.T) {
	for places := range 3 { // so that the order and the cancel-all fall on the same key, and on different ones
		trade(t, setup{tier: sim.Premium, keys: 2}, func(t *testing.T, d *desk) {
			d.venue.Intercept(noStreams)
			d.feedSocket().Cut()
			for range places {
				d.startPlace(d.bid())
				time.Sleep(time.Millisecond)
			}
			d.venue.Intercept(func(r sim.Request) sim.Fault {
				fault := noStreams(r)
				fault.Drop = r.Kind == sim.Send && r.Txs[0].Price == 199900
				return fault
			})
			d.place(tx.Limit(d.eth, model.Buy, lot, dec("1999")).IOC())
			time.Sleep(5 * time.Second)
			require.NoError(t, d.Halt(d.within(15*time.Second)))
		})
	}
}

func TestAHaltWhoseCancelAllIsDroppedSpendsTheLastOfTheReserve(t *testing.T) {
	for cancels := range 2 { // after one, only the cancel-all's own place is left for the repeat
		trade(t, setup{hook: noSocket}, func(t *testing.T, d *desk) {
			o, _ := d.place(d.bid()), d.place(d.bid())
			d.spend(budget.Protective)
			for range cancels {
				require.NoError(t, d.startCancel(o).result())
			}
			d.faultOnce(noSocket, sim.Fault{Drop: true})
			halt := start(func() (struct{}, error) { return struct{}{}, d.Halt(d.ctx) })
			time.Sleep(3 * time.Second)
			require.Empty(t, d.venue.OpenOrders(account), "after %d cancels", cancels)
			require.NoError(t, halt.result())
		})
	}
}
