package rest_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/model"
)

// These replies are our own, with the venue's keys. The other decoders are tested against the simulator.

func TestAccountReplyDecodes(t *testing.T) {
	got, err := always(t, `{"code":200,"accounts":[{"index":1,"l1_address":"0xab","account_type":2,"status":1,"account_trading_mode":3,`+
		`"cancel_all_time":1800000000000,"total_order_count":4,"pending_order_count":5,"collateral":"6","available_balance":"7",`+
		`"total_asset_value":"8","cross_asset_value":"9","cross_initial_margin_requirement":"10","cross_maintenance_margin_requirement":"11",`+
		`"positions":[{"market_id":12,"sign":-1,"position":"13"}],"assets":[{"asset_id":14}],"shares":[{"public_pool_index":15}]}]}`,
	).Account(t.Context(), 1)
	require.NoError(t, err)
	assert.Equal(t, model.Account{
		Index: 1, L1Address: "0xab", Type: 2, Status: 1, TradingMode: 3, CancelAllAt: millis(1800000000000), TotalOrders: 4, PendingOrders: 5,
		Collateral: dec("6"), AvailableBalance: dec("7"), TotalAssetValue: dec("8"), CrossAssetValue: dec("9"),
		CrossInitialMargin: dec("10"), CrossMaintenanceMargin: dec("11"), Positions: []model.Position{{Market: 12, Sign: -1, Size: dec("-13")}},
		Assets: []model.Asset{{ID: 14}}, Shares: []model.PoolShares{{Pool: 15}},
	}, got)
}

func TestMarketDetailsReplyDecodes(t *testing.T) {
	got, err := always(t, `{"code":200,"order_book_details":[{"symbol":"SOL","market_id":1,"market_type":"perp","status":"active",`+
		`"price_decimals":2,"size_decimals":3,"min_base_amount":"4","min_quote_amount":"5","order_quote_limit":"6","taker_fee":"7","maker_fee":"8",`+
		`"liquidation_fee":"9","quote_multiplier":10,"default_initial_margin_fraction":11,"min_initial_margin_fraction":12,`+
		`"maintenance_margin_fraction":13,"closeout_margin_fraction":14,"last_trade_price":15.5,"daily_trades_count":16,"open_interest":17,`+
		`"market_config":{"force_reduce_only":true}}],"spot_order_book_details":[{"market_id":2048,"market_type":"spot","supported_price_decimals":4}]}`,
	).MarketDetails(t.Context(), model.AllMarkets)
	require.NoError(t, err)
	assert.Equal(t, []model.MarketDetail{
		{
			Market: model.Market{
				Symbol: "SOL", ID: 1, Type: model.Perp, Status: model.MarketActive, PriceDecimals: 2, SizeDecimals: 3,
				MinSize: dec("4"), MinNotional: dec("5"), MaxNotional: dec("6"), TakerFee: dec("7"), MakerFee: dec("8"), LiquidationFee: dec("9"),
				QuoteMultiplier: 10, DefaultInitialMargin: 11, MinInitialMargin: 12, MaintenanceMargin: 13, CloseoutMargin: 14,
				Config: model.MarketConfig{ForceReduceOnly: true},
			},
			Daily: model.Daily{LastPrice: dec("15.5"), DailyTrades: 16}, OpenInterest: dec("17"),
		},
		{Market: model.Market{ID: 2048, Type: model.Spot, PriceDecimals: 4, SupportedPriceDecimals: 4}},
	}, got)
}
