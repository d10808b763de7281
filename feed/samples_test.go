package feed_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/feed"
	"github.com/paceline/paceline/model"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

var eth = model.Market{Symbol: "ETH", Type: model.Perp, PriceDecimals: 2, SizeDecimals: 4}

func sample(t *testing.T, name string) []byte {
	t.Helper()
	const dir = "../../shared/lighter/samples"
	if _, err := os.Stat(dir); err != nil {
		t.Skip("the venue's sample frames are not beside the repository")
	}
	data, err := os.ReadFile(filepath.Join(dir, name+".json"))
	require.NoError(t, err)
	return bytes.TrimSpace(data)
}

func TestCapturedFramesBuildTheBookAndShowTheGap(t *testing.T) {
	builder := feed.NewBookBuilder(eth)
	require.ErrorIs(t, builder.Apply(sample(t, "captured/ws_book_1_delta")), feed.ErrStale)
	for _, name := range []string{"book_0_snapshot", "book_1_delta", "pong", "trade_update", "book_2_delta", "book_3_delta"} {
		require.NoError(t, builder.Apply(sample(t, "captured/ws_"+name)))
	}
	book, err := builder.Book(0)
	require.NoError(t, err)
	assert.EqualValues(t, 17926043048, book.Nonce)
	assert.Equal(t, time.UnixMicro(1785252530249625).UTC(), book.UpdatedAt)
	assert.Equal(t, "1914.28 0.1021, 1914.42 4.5605, 1914.54 177.7001, 1914.68 0.4, 1914.93 19.588, "+
		"1915.49 2.9243, 1915.52 31.3043, 1916.44 0.5223, 1918.36 0.2085", describe(book.Asks))
	assert.Equal(t, "1914.25 0.4622, 1914.24 0.5488, 1914.18 8.5318, 1914.11 10.2437, 1914.07 88.0308, 1914.04 199.7482, "+
		"1913.9 13.3579, 1913.57 0.0522, 1912.64 127.697, 1912.61 0.1045, 1910.7 0.2093", describe(book.Bids))
	best, ok := book.Bids.Best()
	assert.True(t, ok)
	assert.Equal(t, "1914.25", best.Price.String())
	assert.Equal(t, 9, book.Asks.Len())

	assert.Zero(t, builder.SlowFrames())

	require.ErrorIs(t, builder.Apply(sample(t, "captured/ws_book_4_after_gap")), feed.ErrGap)
	_, err = builder.Book(0)
	require.ErrorIs(t, err, feed.ErrStale)

	require.NoError(t, builder.Apply(sample(t, "nautilus/ws_order_book_subscribed")))
	book, _ = builder.Book(0)
	assert.Equal(t, "2325 99, 2341.25 340.1028", describe(book.Asks))
	update := sample(t, "nautilus/ws_order_book_update")
	require.NoError(t, builder.Apply(bytes.Replace(update, []byte("9182389998"), []byte("904845"), 1)))
	book, _ = builder.Book(1)
	assert.Equal(t, "2064.54 0.3285", describe(book.Asks))
	require.ErrorIs(t, builder.Apply(update), feed.ErrGap)
}

func describe(side feed.Side) string {
	var levels []string
	for _, l := range side.Levels() {
		levels = append(levels, fmt.Sprint(l.Price, " ", l.Size))
	}
	return strings.Join(levels, ", ")
}

// expect checks some of the values that a stream gives for a sample.
func expect[T any, S stream[T]](t *testing.T, name string, open func(*feed.Feed) S, show func(T) []any, want string) {
	t.Run(name, func(t *testing.T) {
		assert.Equal(t, want+"\n", fmt.Sprintln(show(lastValue(t, open, string(sample(t, name))))...))
	})
}

func TestMarketSamplesDecode(t *testing.T) {
	trades := func(f *feed.Feed) *feed.Stream[feed.Trade] { return f.Trades(eth) }
	trade := func(t feed.Trade) []any {
		return []any{t.ID, t.Type, t.Price(), t.Size(), t.Taker == model.Buy, t.Time.UnixMilli(), t.AskOrder, t.BidAccount}
	}
	expect(t, "captured/ws_trade_update", trades, trade, "26280867773 trade 1913.99 0.0008 true 1785252546746 281477536273316 326677")
	expect(t, "nautilus/ws_trade_update", trades, trade, "16164557907 trade 2181.83 0.1336 false 1773854156654 281476612587355 317068")

	tickers := func(f *feed.Feed) *feed.Latest[model.Ticker] { return f.Ticker(eth) }
	ticker := func(t model.Ticker) []any { return []any{t.Symbol, t.Bid.Price, t.Bid.Size, t.Ask.Price, t.Ask.Size} }
	expect(t, "nautilus/ws_ticker_subscribed", tickers, ticker, "ETH 2000 0.02 2325 99")
	expect(t, "nautilus/ws_ticker_update", tickers, ticker, "ETH 2064.3 1.0392 2064.48 0.495")

	candles := func(f *feed.Feed) *feed.Stream[feed.Event[model.Candle]] { return f.Candles(eth, model.Minute) }
	candle := func(e feed.Event[model.Candle]) []any {
		return []any{e.Snapshot, e.Rows[0].Time.Unix(), e.Rows[0].Close, e.Rows[0].Volume, e.Rows[0].QuoteVolume}
	}
	expect(t, "nautilus/ws_candle_subscribed", candles, candle, "true 1778821440 2263.97 13.223699999999997 29934.600011999984")
	expect(t, "nautilus/ws_candle_update", candles, candle, "false 1778821440 2263.89 13.224299999999998 29935.958345999985")

	expect(t, "nautilus/ws_height_update", func(f *feed.Feed) *feed.Latest[int64] { return f.Height() },
		func(height int64) []any { return []any{height} }, "227535532")
}

func TestStatsSamplesDecode(t *testing.T) {
	show := func(s model.MarketStats) []any { return []any{s.Symbol, s.IndexPrice, s.NextFundingRate, s.DailyHigh} }
	one := func(m model.Market) func(*feed.Feed) *feed.Latest[model.MarketStats] {
		return func(f *feed.Feed) *feed.Latest[model.MarketStats] { return f.Stats(m) }
	}
	expect(t, "nautilus/ws_market_stats_subscribed_single", one(model.Market{ID: 1}), show, "BTC 64400.1 -0.0028 67478.8")
	expect(t, "nautilus/ws_market_stats_update_single", one(eth), show, "ETH 2064.48 0.000001 2398")
	expect(t, "nautilus/ws_spot_market_stats_subscribed_single", one(model.Market{ID: 2048, Type: model.Spot}), show, "USDC 1 0 1.000002")

	type all = map[model.MarketID]model.MarketStats
	expect(t, "captured/ws_market_stats_all", func(f *feed.Feed) *feed.Latest[all] { return f.AllStats(model.Perp) },
		func(a all) []any { return show(a[116]) }, "GOOGL 332.58 0.0004 333.27")
	expect(t, "nautilus/ws_spot_market_stats_update_all", func(f *feed.Feed) *feed.Latest[all] { return f.AllStats(model.Spot) },
		func(a all) []any { return show(a[2048]) }, "USDC 1 0 1.000002")
}

func TestAccountSamplesDecode(t *testing.T) {
	const owner = 1234
	expect(t, "nautilus/ws_account_orders_update",
		func(f *feed.Feed) *feed.Stream[feed.Event[model.Order]] { return f.MarketOrders(owner, eth) },
		func(e feed.Event[model.Order]) []any {
			o := e.Rows[0]
			return []any{e.Snapshot, o.Index, o.ClientIndex, o.Side == model.Sell, o.Price, o.Remaining, o.Status}
		}, "false 281476929510110 42 true 2352.74 0.003 open")
	expect(t, "nautilus/ws_account_all_trades_update",
		func(f *feed.Feed) *feed.Stream[feed.Event[model.Trade]] { return f.Fills(owner) },
		func(e feed.Event[model.Trade]) []any {
			return []any{e.Rows[0].ID, e.Rows[0].BidClientIndex, e.Rows[0].Notional}
		},
		"19209006902 7001011966 314.324728")
	expect(t, "nautilus/ws_account_all_positions_update",
		func(f *feed.Feed) *feed.Stream[feed.Event[model.Position]] { return f.Positions(owner) },
		func(e feed.Event[model.Position]) []any {
			return []any{e.Rows[0].Symbol, e.Rows[0].Size, e.Rows[0].EntryPrice}
		},
		"ETH 1.5 2350.1")
	expect(t, "nautilus/ws_account_all_assets_update",
		func(f *feed.Feed) *feed.Stream[feed.Event[model.Asset]] { return f.Assets(owner) },
		func(e feed.Event[model.Asset]) []any {
			return []any{e.Snapshot, e.Rows[0].ID, e.Rows[0].Balance, e.Rows[0].MarginBalance}
		},
		"true 3 10 40")
	expect(t, "nautilus/ws_user_stats_update",
		func(f *feed.Feed) *feed.Latest[model.UserStats] { return f.UserStats(owner) },
		func(s model.UserStats) []any {
			return []any{s.Collateral, s.Cross.AvailableBalance, s.Total.BuyingPower}
		}, "40 40 0")
}

func TestAccountFramesTakeAnObjectOrAList(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		require.NoError(t, r.AccountMarket(account, eth).WaitLive(t.Context()))
		stream := r.AccountMarket(account, eth)
		r.send(`{"channel":"account_market/0/100","position":{"sign":-1,"position":"2.5"},"assets":null,` +
			`"funding_history":{"funding_id":8},"orders":[{"order_index":3,"status":"open"}],"type":"update/account_market"}`)
		update := values(t, stream)[1]
		assert.Equal(t, "-2.5", update.Positions[0].Size.String())
		assert.EqualValues(t, 8, update.Fundings[0].ID)

		late := values(t, r.AccountMarket(account, eth))[0]
		assert.True(t, late.Snapshot)
		assert.Equal(t, update.Positions, late.Positions)
		assert.Equal(t, update.Orders, late.Orders)
	})
}
