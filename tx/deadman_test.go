package tx_test

import (
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

func TestADisarmThatHadToWaitIsNotRepeatedBehindALaterHeartbeat(t *testing.T) {
	tradeRemotely(t, 1, func(d *desk, slow func(time.Duration)) {
		const signing = 40 * time.Millisecond
		slow(signing)
		d.venue.SetSequencerDelay(time.Second)
		var once sync.Once
		d.venue.Intercept(func(r sim.Request) (f sim.Fault) {
			if r.Kind == sim.Send && r.Txs[0].Timing == sim.CancelAbort {
				once.Do(func() { f = sim.Fault{Code: int(consts.CodeBadNonce), Apply: true} })
			}
			return f
		})
		d.startPlace(d.bid())
		start(func() (struct{}, error) { return struct{}{}, d.Disarm(d.ctx) })
		start(func() (*tx.Action, error) { return d.CancelAll(d.ctx, model.AllMarkets) })
		time.Sleep(signing * 3 / 2) // the cancel-all has passed the Disarm, which still waits
		require.NoError(t, d.Heartbeat(d.ctx, 5*time.Minute))
		time.Sleep(10 * time.Second)
		require.NotZero(t, d.venue.Account(account).CancelAt)
	})
}

func TestACancelAllHeldOnTheWayCannotUndoALaterHeartbeat(t *testing.T) {
	trade(t, setup{tier: sim.Premium, keys: 3, hook: noSocket}, func(t *testing.T, d *desk) {
		var held sync.Once
		d.venue.Intercept(func(r sim.Request) sim.Fault {
			fault := noSocket(r)
			switch {
			case r.Kind != sim.Send:
			case r.Txs[0].Type == sim.TxCancel: // a filler, which would use up the cancel-all's nonce
				fault.Drop = true
			default:
				held.Do(func() { fault.Lag = 12 * time.Second })
			}
			return fault
		})
		require.NoError(t, d.Halt(d.ctx))
		time.Sleep(3 * time.Second)
		require.NoError(t, d.Heartbeat(d.ctx, 5*time.Minute))
		time.Sleep(20 * time.Second)
		require.NotZero(t, d.venue.Account(account).CancelAt)
	})
}

func TestAnOrderAfterACancelAllLeavesBehindTheSwitch(t *testing.T) {
	trade(t, setup{venue: sim.Config{Latency: time.Millisecond}}, func(t *testing.T, d *desk) {
		require.NoError(t, d.Heartbeat(d.ctx, 5*time.Minute))
		_, err := d.CancelAll(d.ctx, model.AllMarkets)
		require.NoError(t, err)
		d.place(d.bid())
		require.NoError(t, d.Close())
		time.Sleep(time.Second)
		require.Len(t, d.venue.OpenOrders(account), 1)
		require.False(t, d.venue.Account(account).CancelAt.IsZero())
	})
}

func TestShutdownLeavesTheSwitchOffBesideAHeartbeatLoop(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		d.rest(d.bid())
		loop := start(func() (struct{}, error) {
			for {
				if err := d.Heartbeat(d.ctx, 5*time.Minute); err != nil {
					return struct{}{}, err
				}
				time.Sleep(10 * time.Millisecond)
			}
		})
		time.Sleep(time.Second)
		_, err := d.Shutdown(d.ctx)
		require.NoError(t, err)
		require.ErrorIs(t, loop.result(), tx.ErrClosed)
		time.Sleep(time.Second)
		require.Zero(t, d.venue.Account(account).CancelAt)
	})
}

func TestASwitchThatIsClearedDuringAnOutageIsArmedAgain(t *testing.T) {
	for _, tier := range []sim.Tier{sim.Standard, sim.Premium} {
		trade(t, setup{tier: tier}, func(t *testing.T, d *desk) {
			require.NoError(t, d.Heartbeat(d.ctx, 5*time.Minute))
			d.venue.Intercept(noStreams)
			d.feedSocket().Cut()
			require.NoError(t, d.connect(account).Disarm(d.ctx))
			time.Sleep(time.Second)
			require.Zero(t, d.venue.Account(account).CancelAt)
			d.venue.Intercept(nil)
			time.Sleep(20 * time.Second)
			require.NotZero(t, d.venue.Account(account).CancelAt)
		})
	}
}

func TestADroppedHeartbeatIsFoundWhileALaterSendHangs(t *testing.T) {
	trade(t, setup{tier: sim.Premium, hook: noSocket}, func(t *testing.T, d *desk) {
		d.venue.FailNext(sim.Send, 1, sim.Fault{Drop: true})
		require.Error(t, d.Heartbeat(d.within(2*trip), 5*time.Minute))
		d.venue.FailNext(sim.Send, 1, sim.Fault{Lag: 25 * time.Second})
		d.startPlace(d.bid())
		time.Sleep(4 * time.Second)
		require.NotZero(t, d.venue.Account(account).CancelAt)
	})
}

func TestADroppedHeartbeatWhoseNonceAnotherProgramTakesIsSentAgain(t *testing.T) {
	trade(t, setup{tier: sim.Premium}, func(t *testing.T, d *desk) {
		d.rest(d.bid())
		d.venue.FailNext(sim.Send, 1, sim.Fault{Drop: true})
		require.Error(t, d.Heartbeat(d.within(2*trip), 5*time.Minute))
		d.venue.FailNext(sim.Read, 1000, sim.Fault{Status: http.StatusServiceUnavailable})
		d.venue.SkipNonces(d.venue.Credentials(), 1)
		d.rest(d.bid())
		time.Sleep(3 * time.Second)
		require.NotZero(t, d.venue.Account(account).CancelAt)
	})
}

func TestLostTriesOfAHeartbeatCallForNoMoreOnceItIsExecuted(t *testing.T) {
	trade(t, setup{tier: sim.Premium, keys: 2, hook: noSocket}, func(t *testing.T, d *desk) {
		faults := []sim.Fault{{Ignore: true, Cut: true}, {Ignore: true, Cut: true}, {Drop: true}}
		heartbeats := 0
		d.venue.Intercept(func(r sim.Request) sim.Fault {
			switch {
			case r.Kind != sim.Send:
				return noSocket(r)
			case r.Txs[0].Type == sim.TxCancel: // a filler, which would use up a lost try's nonce
				return sim.Fault{Drop: true}
			}
			if heartbeats++; heartbeats <= len(faults) {
				return faults[heartbeats-1]
			}
			return sim.Fault{}
		})
		require.NoError(t, d.Heartbeat(d.ctx, 5*time.Minute))
		time.Sleep(20 * time.Second)
		require.NotZero(t, d.venue.Account(account).CancelAt)
		require.Equal(t, 1, d.heartbeatsTaken())
	})
}

func TestASkipBehindAHeartbeatIsFollowedByALookUpBeforeARepeat(t *testing.T) {
	for _, dropped := range []bool{false, true} {
		trade(t, setup{tier: sim.Premium, hook: noSocket}, func(t *testing.T, d *desk) {
			first, order := d.place(d.bid()), d.place(d.bid())
			d.venue.SkipNonces(d.venue.Credentials(), 1) // after a wrong nonce, a guess does not wait for a read
			require.NoError(t, d.startCancel(first).result())
			faults := []sim.Fault{{Drop: dropped}, {Ignore: true, Cut: true}}
			d.venue.Intercept(func(r sim.Request) (f sim.Fault) {
				if r.Kind != sim.Send || len(faults) == 0 {
					return noSocket(r)
				}
				f, faults = faults[0], faults[1:]
				return f
			})
			heartbeat := start(func() (struct{}, error) { return struct{}{}, d.Heartbeat(d.ctx, 5*time.Minute) })
			time.Sleep(trip)
			d.startCancel(order)
			time.Sleep(2 * time.Second)
			require.NotZero(t, d.venue.Account(account).CancelAt)
			require.NoError(t, heartbeat.result())
			require.Equal(t, 1, d.heartbeatsTaken())
		})
	}
}

// heartbeatsTaken counts the sends for the switch that met no fault or refusal.
func (d *desk) heartbeatsTaken() int {
	return len(slices.DeleteFunc(d.venue.Log(sim.Send), func(a sim.Arrival) bool {
		return a.Txs[0].Type != sim.TxCancelAll || a.Refused != "" || a.Fault != sim.Fault{}
	}))
}
