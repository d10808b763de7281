package feed_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/feed"
	"github.com/paceline/paceline/model"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

// These frames are our own, with the venue's keys, so they test every decoder where the venue's samples are absent.

type stream[T any] interface {
	updater[T]
	Status() feed.Status
}

// lastValue has the venue send an empty snapshot and then a frame, in which CHANNEL becomes the
// stream's, and returns the last value that the stream gives.
func lastValue[T any, S stream[T]](t *testing.T, open func(*feed.Feed) S, frame string) (last T) {
	t.Helper()
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		r.venue.FailNext(sim.Subscribe, 1, sim.Fault{Ignore: true})
		s := open(r.Feed)
		pass(0)
		r.send(`{"type":"subscribed/any","channel":"` + s.Status().Channel + `"}`)
		r.send(strings.Replace(frame, "CHANNEL", s.Status().Channel, 1))
		got, _ := drain(s)
		require.Equal(t, feed.Live, s.Status().State)
		last = got[len(got)-1]
	})
	return last
}

func update(fields string) string { return `{"channel":"CHANNEL",` + fields + `,"type":"update/any"}` }

// lastRow is lastValue for the one row of an account's update.
func lastRow[T any](t *testing.T, open func(*feed.Feed, model.AccountIndex, ...feed.Option) *feed.Stream[feed.Event[T]], fields string) T {
	t.Helper()
	e := lastValue(t, func(f *feed.Feed) *feed.Stream[feed.Event[T]] { return open(f, account) }, update(fields))
	require.False(t, e.Snapshot)
	require.Len(t, e.Rows, 1)
	return e.Rows[0]
}

var dec = decimal.RequireFromString

func second(n int64) time.Time { return time.Unix(1_800_000_000+n, 0).UTC() }

func TestMarketFramesDecode(t *testing.T) {
	assert.Equal(t, model.Ticker{
		Symbol: "ETH", Ask: model.Level{Price: dec("2.5"), Size: dec("1")}, Bid: model.Level{Price: dec("2.4"), Size: dec("3")}, UpdatedAt: second(1),
	}, lastValue(t, func(f *feed.Feed) *feed.Latest[model.Ticker] { return f.Ticker(eth) },
		update(`"ticker":{"s":"ETH","a":{"price":"2.5","size":"1"},"b":{"price":"2.4","size":"3"},"last_updated_at":1800000001000000}`)))

	assert.EqualValues(t, 77, lastValue(t, func(f *feed.Feed) *feed.Latest[int64] { return f.Height() }, update(`"height":77`)))

	candles := lastValue(t, func(f *feed.Feed) *feed.Stream[feed.Event[model.Candle]] { return f.Candles(eth, model.Minute) },
		update(`"candles":[{"t":1800000000000,"o":2,"h":4,"l":1,"c":3,"v":5.5,"V":16.5,"i":9}]`))
	assert.Equal(t, []model.Candle{{
		Time: second(0), Open: dec("2"), High: dec("4"), Low: dec("1"), Close: dec("3"), Volume: dec("5.5"), QuoteVolume: dec("16.5"), LastTrade: 9,
	}}, candles.Rows)
}

func TestStatsFramesDecode(t *testing.T) {
	const row = `{"symbol":"SOL","market_id":3,"index_price":"1","mark_price":"2","mid_price":"3","best_ask_price":"4","best_bid_price":"5",` +
		`"open_interest":"6","open_interest_limit":"7","funding_clamp_small":"8","funding_clamp_big":"9","last_trade_price":"10",` +
		`"current_funding_rate":"-11","funding_rate":"12","funding_timestamp":1800000002000,"daily_base_token_volume":13,` +
		`"daily_quote_token_volume":14,"daily_price_low":15,"daily_price_high":16,"daily_price_change":-17.5,"base_interest_rate":"18","premium":"19"}`
	want := model.MarketStats{
		Market: 3, Symbol: "SOL", IndexPrice: dec("1"), MarkPrice: dec("2"), MidPrice: dec("3"), BestAsk: dec("4"), BestBid: dec("5"),
		OpenInterest: dec("6"), OpenInterestLimit: dec("7"), FundingClampSmall: dec("8"), FundingClampBig: dec("9"),
		NextFundingRate: dec("-11"), FundingRate: dec("12"), FundedAt: second(2), BaseInterestRate: dec("18"), Premium: dec("19"),
		Daily: model.Daily{
			LastPrice: dec("10"), DailyVolume: dec("13"), DailyQuoteVolume: dec("14"), DailyLow: dec("15"), DailyHigh: dec("16"), DailyChange: dec("-17.5"),
		},
	}
	type all = map[model.MarketID]model.MarketStats
	for kind, key := range map[model.MarketType]string{model.Perp: "market_stats", model.Spot: "spot_market_stats"} {
		one := func(f *feed.Feed) *feed.Latest[model.MarketStats] { return f.Stats(model.Market{ID: 3, Type: kind}) }
		assert.Equal(t, want, lastValue(t, one, update(fmt.Sprintf(`%q:%s`, key, row))))
		every := func(f *feed.Feed) *feed.Latest[all] { return f.AllStats(kind) }
		assert.Equal(t, all{3: want}, lastValue(t, every, update(fmt.Sprintf(`%q:{"3":%s}`, key, row))))
	}
}

func TestTradingFramesDecode(t *testing.T) {
	assert.Equal(t, model.Order{
		Index: 1, ClientIndex: 2, Market: 3, Account: 4, Nonce: 5, Version: 6, Side: model.Sell, Type: model.StopLossLimitOrder,
		TimeInForce: model.GoodTillTime, ReduceOnly: true, Status: model.OrderPending, TriggerStatus: model.TriggerMarkPrice,
		Price: dec("7"), TriggerPrice: dec("8"), Size: dec("9"), Remaining: dec("10"), Filled: dec("11"), FilledQuote: dec("12"),
		Parent: 13, Triggers0: 14, Triggers1: 15, Cancels: 16, BlockHeight: 17,
		Expiry: second(1), TriggerTime: second(2), Time: second(3), CreatedAt: second(4), UpdatedAt: second(5), TransactionTime: second(6),
	}, lastRow(t, (*feed.Feed).Orders, `"orders":{"3":[{"order_index":1,"client_order_index":2,"market_index":3,"owner_account_index":4,"nonce":5,`+
		`"order_version":6,"is_ask":true,"type":"stop-loss-limit","time_in_force":"good-till-time","reduce_only":true,"status":"pending",`+
		`"trigger_status":"mark-price","price":"7","trigger_price":"8","initial_base_amount":"9","remaining_base_amount":"10",`+
		`"filled_base_amount":"11","filled_quote_amount":"12","parent_order_index":13,"to_trigger_order_id_0":"14","to_trigger_order_id_1":"15",`+
		`"to_cancel_order_id_0":"16","block_height":17,"order_expiry":1800000001000,"trigger_time":1800000002000,"timestamp":1800000003,`+
		`"created_at":1800000004,"updated_at":1800000005,"transaction_time":1800000006000000}]}`))

	assert.Equal(t, model.Trade{
		ID: 1, TxHash: "ab", Type: model.LiquidationTrade, Market: 2, Price: dec("3"), Size: dec("4"), Notional: dec("12"), MakerSide: model.Sell,
		AskOrder: 5, AskClientIndex: 6, AskAccount: 7, AskPnL: dec("8"), BidOrder: 9, BidClientIndex: 10, BidAccount: 11, BidPnL: dec("-13"),
		TakerFee: 14, TakerPositionBefore: dec("15"), TakerEntryQuoteBefore: dec("16"), TakerMarginBefore: 17, TakerSignChanged: true,
		MakerFee: 18, MakerPositionBefore: dec("19"), MakerEntryQuoteBefore: dec("20"), MakerMarginBefore: 21,
		BlockHeight: 22, Time: second(1), TransactionTime: second(2),
	}, lastRow(t, (*feed.Feed).Fills, `"trades":{"2":[{"trade_id":1,"tx_hash":"ab","type":"liquidation","market_id":2,"price":"3","size":"4",`+
		`"usd_amount":"12","is_maker_ask":true,"ask_id":5,"ask_client_id":6,"ask_account_id":7,"ask_account_pnl":"8","bid_id":9,"bid_client_id":10,`+
		`"bid_account_id":11,"bid_account_pnl":"-13","taker_fee":14,"taker_position_size_before":"15","taker_entry_quote_before":"16",`+
		`"taker_initial_margin_fraction_before":17,"taker_position_sign_changed":true,"maker_fee":18,"maker_position_size_before":"19",`+
		`"maker_entry_quote_before":"20","maker_initial_margin_fraction_before":21,"block_height":22,"timestamp":1800000001000,`+
		`"transaction_time":1800000002000000}]}`))

	assert.Equal(t, model.Position{
		Market: 1, Symbol: "BTC", Size: dec("-2"), Sign: -1, EntryPrice: dec("3"), Value: dec("4"), UnrealizedPnL: dec("5"), RealizedPnL: dec("6"),
		LiquidationPrice: dec("7"), MarginMode: model.Isolated, AllocatedMargin: dec("8"), InitialMarginPercent: dec("9"), FundingPaid: dec("10"),
		Discount: dec("11"), OpenOrders: 12, PendingOrders: 13, TiedOrders: 14,
	}, lastRow(t, (*feed.Feed).Positions, `"positions":{"1":{"market_id":1,"symbol":"BTC","position":"2","sign":-1,"avg_entry_price":"3",`+
		`"position_value":"4","unrealized_pnl":"5","realized_pnl":"6","liquidation_price":"7","margin_mode":1,"allocated_margin":"8",`+
		`"initial_margin_fraction":"9","total_funding_paid_out":"10","total_discount":"11","open_order_count":12,"pending_order_count":13,`+
		`"position_tied_order_count":14}}`))

	assert.Equal(t, model.Tx{Hash: "ab", Type: 15, Status: model.TxExecuted, EventInfo: `{"i":5}`, Account: 1, KeyIndex: 4, Nonce: 6, ExecutedAt: second(1)},
		lastRow(t, (*feed.Feed).Txs, `"txs":[{"hash":"ab","type":15,"status":2,"event_info":"{\"i\":5}","account_index":1,"api_key_index":4,`+
			`"nonce":6,"executed_at":1800000001000}]`))
}

func TestHoldingsFramesDecode(t *testing.T) {
	assert.Equal(t, model.Asset{ID: 1, Symbol: "ETH", Balance: dec("2"), Locked: dec("3"), MarginBalance: dec("4"), MarginMode: model.MarginEnabled},
		lastRow(t, (*feed.Feed).Assets,
			`"assets":{"1":{"symbol":"ETH","asset_id":1,"balance":"2","locked_balance":"3","margin_balance":"4","margin_mode":"enabled"}}`))
	assert.Equal(t, model.SpotEntry{Asset: 1, EntryPrice: dec("2"), Size: dec("3"), LastTrade: 4},
		lastRow(t, (*feed.Feed).SpotEntries, `"avg_entry_prices":{"1":{"asset_id":1,"avg_entry_price":"2","asset_size":"3","last_trade_id":4}}`))
	assert.Equal(t, model.Notification{ID: "n", Kind: model.Deleverage, Content: model.NotificationContent{SettlementPrice: dec("2")}},
		lastRow(t, (*feed.Feed).Notifications, `"notifs":[{"id":"n","kind":"deleverage","content":{"settlement_price":"2"}}]`))

	assert.Equal(t, model.UserStats{
		MarginStats: model.MarginStats{
			Collateral: dec("1"), PortfolioValue: dec("2"), Leverage: dec("3"), AvailableBalance: dec("4"), MarginUsage: dec("5"), BuyingPower: dec("6"),
		},
		TradingMode: 1, Cross: model.MarginStats{Collateral: dec("7")}, Total: model.MarginStats{Collateral: dec("8")},
	}, lastValue(t, func(f *feed.Feed) *feed.Latest[model.UserStats] { return f.UserStats(account) },
		update(`"stats":{"collateral":"1","portfolio_value":"2","leverage":"3","available_balance":"4","margin_usage":"5","buying_power":"6",`+
			`"account_trading_mode":1,"cross_stats":{"collateral":"7"},"total_stats":{"collateral":"8"}}`)))

	e := lastValue(t, func(f *feed.Feed) *feed.Stream[feed.AccountEvent] { return f.Account(account) },
		update(`"total_trades_count":5,"daily_volume":6.5,"shares":[{"public_pool_index":1,"shares_amount":2,"entry_usdc":"3"}],`+
			`"funding_histories":{"0":[{"funding_id":4,"change":"-0.5","position_side":"long"}]}`))
	assert.Equal(t, feed.Totals{TotalTrades: 5, DailyVolume: dec("6.5")}, e.Totals)
	assert.Equal(t, []model.PoolShares{{Pool: 1, Shares: 2, EntryUSDC: dec("3")}}, e.Shares)
	assert.Equal(t, []model.PositionFunding{{ID: 4, Change: dec("-0.5"), Direction: model.Long}}, e.Fundings)
}
