package tx_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

func TestALateModifyMissesANewOrderWithItsClientIndex(t *testing.T) {
	trade(t, setup{keys: 2}, func(t *testing.T, d *desk) {
		old := d.rest(d.bid().ClientIndex(1))
		d.venue.FailNext(sim.Send, 1, sim.Fault{Lag: 5 * time.Second})
		late := start(func() ([]*tx.Action, error) { return d.Batch(d.ctx, tx.Modify(old, dec("5"), dec("2400"))) })
		d.venue.Fill(account, int64(old.State().Index), 1000)
		require.Equal(t, model.OrderFilled, d.final(old))

		next := d.rest(d.bid().ClientIndex(1))
		require.NoError(t, late.result())
		time.Sleep(time.Second)
		require.Equal(t, "2000", next.State().Price.String())
	})
}

func TestALateCancelMissesANewOrderWithItsClientIndex(t *testing.T) {
	trade(t, setup{tier: sim.Premium, keys: 2, hook: noSocket}, func(t *testing.T, d *desk) {
		arrives := time.Now().Add(6 * time.Second)
		d.venue.Intercept(func(r sim.Request) (f sim.Fault) {
			switch {
			case r.Name == "nextNonce" && time.Now().Before(arrives):
				f.Status = http.StatusServiceUnavailable
			case r.Kind != sim.Send || r.Txs[0].Type != sim.TxCancel:
				return noSocket(r)
			case r.Txs[0].Key == int(d.venue.Credentials().Key):
				f.Lag = time.Until(arrives)
				arrives = arrives.Add(time.Millisecond)
			}
			return f
		})
		old := d.place(d.bid().ClientIndex(1))
		d.startCancel(old)
		time.Sleep(4 * time.Second)
		require.Empty(t, d.venue.OpenOrders(account))
		require.Equal(t, model.OrderCanceled, d.final(old))
		_, err := d.Place(d.within(trip), d.bid().ClientIndex(1))
		require.ErrorIs(t, err, model.ErrNotSent, "it waits for the late cancel")

		d.place(d.bid().ClientIndex(1))
		time.Sleep(10 * time.Second)
		require.Len(t, d.venue.OpenOrders(account), 1)
	})
}

func TestAQuickRestartAtFullSpeedRepeatsNoClientIndex(t *testing.T) {
	trade(t, setup{tier: sim.Premium, quota: 1e6, keys: 4, venue: sim.Config{TrustSignatures: true}}, func(t *testing.T, d *desk) {
		batch := slices.Repeat([]tx.Request{tx.Limit(d.eth, model.Buy, lot, dec("2000")).IOC()}, 50)
		for range 2 {
			var calls []*call[[]*tx.Action]
			for range 40 {
				calls = append(calls, start(func() ([]*tx.Action, error) { return d.Batch(d.ctx, batch...) }))
			}
			for _, c := range calls {
				require.NoError(t, c.result())
			}
			require.NoError(t, d.Close())
			time.Sleep(trip * 2)
			d.Client = d.connect(account)
		}
		indexes := map[int64]bool{}
		for _, sent := range d.sent() {
			indexes[sent.Order] = true
		}
		require.Equal(t, 2*40*50, len(indexes))
	})
}
