package tx_test

import (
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
