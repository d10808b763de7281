package model_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
)

func TestFailureComesFromTheEventOrTheStatus(t *testing.T) {
	for _, c := range []struct {
		status model.TxStatus
		event  string
		want   *model.Error
	}{
		{model.TxPending, ``, nil},
		{model.TxExecuted, `{"ae":""}`, nil},
		{model.TxExecuted, `{"m":{},"ae":"no margin"}`, &model.Error{Message: "no margin"}},
		{model.TxExecuted, `{"ae":"{\"code\":21739,\"message\":\"no margin\"}"}`, &model.Error{Code: 21739, Message: "no margin"}},
		{model.TxExecuted, `{"ae":{"code":21739,"message":"no margin"}}`, &model.Error{Code: 21739, Message: "no margin"}},
		{model.TxFailed, ``, &model.Error{Message: "transaction failed"}},
	} {
		assert.Equal(t, c.want, model.Tx{Status: c.status, EventInfo: c.event}.Failure(), c.event)
	}
}

func TestEventHoldsOrdersInTicks(t *testing.T) {
	event, err := model.Tx{EventInfo: `{"m":3,"t":{"p":10,"s":2},"mo":null,"to":{"i":7,"u":8,"is":5,"rs":3,"ia":1,"ro":0,"st":5}}`}.Event()
	require.NoError(t, err)
	assert.Equal(t, model.TxEvent{
		Market: 3, Fill: model.EventFill{PriceTicks: 10, SizeTicks: 2},
		Taker: model.EventOrder{Index: 7, ClientIndex: 8, SizeTicks: 5, RemainingTicks: 3, Side: model.Sell, StatusNumber: 5},
	}, event)
	assert.Equal(t, model.OrderCanceledPostOnly, event.Taker.Status())
	assert.Equal(t, model.OrderCanceledBalance, model.EventOrder{StatusNumber: 16}.Status())
	assert.Equal(t, model.OrderCanceled, model.EventOrder{StatusNumber: 17}.Status())
}

func TestOnlyFilledAndCancelledOrdersAreFinal(t *testing.T) {
	for status, final := range map[model.OrderStatus]bool{
		"": false, "in-progress": false, "pending": false, "open": false, "filled": true, "canceled": true, "canceled-new-reason": true,
	} {
		assert.Equal(t, final, model.Order{Status: status}.Final(), status)
	}
}

func TestTierIsReadFromEitherName(t *testing.T) {
	for _, limits := range []model.AccountLimits{{UserTier: "premium"}, {UserTier: "tier_3", UserTierName: "Premium"}} {
		tier, err := limits.Tier()
		require.NoError(t, err)
		assert.Equal(t, consts.Premium, tier)
	}
	_, err := model.AccountLimits{UserTier: "gold"}.Tier()
	assert.ErrorContains(t, err, "gold")
}
