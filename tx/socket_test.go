package tx_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/model"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

func TestACancelGetsOutOverHTTPWhenSocketsAnswerNoSends(t *testing.T) {
	for _, fault := range []sim.Fault{{Ignore: true}, {Code: 30001, Message: "Invalid Type", OmitID: true}} {
		trade(t, setup{}, func(t *testing.T, d *desk) {
			o := d.rest(d.bid())
			d.venue.Intercept(func(r sim.Request) sim.Fault {
				if r.Kind == sim.Send && r.Socket != 0 {
					return fault
				}
				return sim.Fault{}
			})
			_, err := d.Cancel(d.within(30*time.Second), o)
			require.NoError(t, err)
			require.Equal(t, model.OrderCanceled, d.final(o))

			d.venue.Intercept(nil)
			time.Sleep(time.Minute + time.Second)
			d.place(d.bid())
			sends := d.venue.Log(sim.Send)
			require.NotZero(t, sends[len(sends)-1].Socket, "the socket is tried again")
		})
	}
}

func TestAnOldStallOverHTTPDoesNotSendACancelBackToADeadSocket(t *testing.T) {
	keys := []sim.Account{{Tier: sim.Premium, Keys: []sim.Key{{Index: 4}, {Index: 5}, {Index: 6}}}}
	trade(t, setup{venue: sim.Config{Accounts: keys}, keys: 3}, func(t *testing.T, d *desk) {
		first, second, third := d.rest(d.bid()), d.rest(d.bid()), d.rest(d.bid())
		d.venue.Intercept(func(r sim.Request) sim.Fault { return sim.Fault{Ignore: r.Kind == sim.Send && r.Socket != 0} })
		d.done(d.Cancel(d.ctx, first)) // from now on the socket is avoided
		time.Sleep(3 * time.Second)

		healed := time.Now().Add(time.Second)
		d.venue.Intercept(func(r sim.Request) sim.Fault {
			return sim.Fault{Ignore: r.Kind == sim.Send && (r.Socket != 0 || r.Txs[0].Key != 4 && time.Now().Before(healed))}
		})
		d.startCancel(second) // which keeps the first key busy, so that the next two take the others
		cancel := d.startCancel(third)
		time.Sleep(90 * time.Millisecond)
		order := d.startPlace(d.bid())
		require.NoError(t, cancel.result())
		require.Less(t, cancel.took, 3*time.Second)
		_ = order.result()
	})
}

func TestAnErrorOverHTTPDoesNotSendACancelBackToADeadSocket(t *testing.T) {
	trade(t, setup{tier: sim.Premium, keys: 2}, func(t *testing.T, d *desk) {
		o := d.rest(d.bid())
		deadSocket := func(r sim.Request) sim.Fault { return sim.Fault{Ignore: r.Kind == sim.Send && r.Socket != 0} }
		d.venue.Intercept(deadSocket)
		cancel := d.startCancel(o)
		time.Sleep(trip)
		d.faultOnce(deadSocket, sim.Fault{Status: 503})
		_, err := d.Batch(d.ctx, d.bid())
		fails(t, err, model.ErrUnknown)
		require.NoError(t, cancel.result())
		require.Less(t, cancel.took, 2*time.Second)
	})
}

func TestOneHeldRequestDoesNotTurnCancelsBackToADeadSocket(t *testing.T) {
	trade(t, setup{tier: sim.Premium}, func(t *testing.T, d *desk) {
		first, second := d.rest(d.bid()), d.rest(d.bid())
		d.sendSocket().HalfOpen()
		d.done(d.Cancel(d.ctx, first)) // which turns sends to HTTP
		time.Sleep(time.Second)
		d.venue.FailNext(sim.Send, 1, sim.Fault{Lag: 25 * time.Second})
		cancelled := d.startCancel(second)
		require.NoError(t, cancelled.result())
		require.Less(t, cancelled.took, 2*time.Second)
	})
}
