package tx_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx"
	"github.com/paceline/paceline/tx/sign"
)

func TestTheSelfTradeSettingDecidesWhichOrderGoes(t *testing.T) {
	for setting, want := range map[sign.SelfTrade][]model.OrderStatus{
		sign.ExpireMaker: {model.OrderCanceledSelfTrade, model.OrderOpen},
		sign.ExpireTaker: {model.OrderOpen, model.OrderCanceledSelfTrade},
		sign.CancelBoth:  {model.OrderCanceledSelfTrade, model.OrderCanceledSelfTrade},
	} {
		trade(t, setup{}, func(t *testing.T, d *desk) {
			mid := d.eth.Price(d.venue.Book(0).Mid)
			maker := d.rest(tx.Limit(d.eth, model.Buy, lot, mid))
			taker := d.rest(tx.Limit(d.eth, model.Sell, lot, mid).OnSelfTrade(setting))
			require.Equal(t, want, []model.OrderStatus{maker.State().Status, taker.State().Status})
		})
	}
}

func TestAModifyCanWaitPastTheDefaultDeadline(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		o := d.rest(d.bid())
		d.spend(budget.Order)
		modify := d.startModify(tx.Modify(o, lot, dec("2001")).Within(2 * time.Minute))
		require.NoError(t, modify.result())
		require.Greater(t, modify.took, 50*time.Second)
	})
}
