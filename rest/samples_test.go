package rest_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/rest"
)

func sample(t *testing.T, name string) string {
	data, err := os.ReadFile("../../shared/lighter/samples/" + name + ".json")
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip("the venue's samples are not beside this checkout")
	}
	require.NoError(t, err)
	return string(data)
}

func serving(t *testing.T, name string) *rest.Client {
	return always(t, sample(t, "nautilus/http_"+name))
}

func millis(n int64) time.Time { return time.UnixMilli(n).UTC() }

func TestAccountSample(t *testing.T) {
	got, err := serving(t, "account").Account(t.Context(), 123456)
	require.NoError(t, err)
	zero := dec("0.000000")
	assert.Equal(t, model.Account{
		Index: 123456, L1Address: fmt.Sprintf("0x%040d", 0), Status: 1, Collateral: zero, AvailableBalance: zero,
		TotalAssetValue: zero, CrossAssetValue: zero, CrossInitialMargin: zero, CrossMaintenanceMargin: zero,
		Positions: []model.Position{{
			Market: 1, Symbol: "BTC", Sign: 1, Size: dec("0.00000"), EntryPrice: dec("0.0"), Value: zero, UnrealizedPnL: zero,
			RealizedPnL: zero, LiquidationPrice: dec("0"), AllocatedMargin: zero, InitialMarginPercent: dec("10.00"),
		}},
		Assets: []model.Asset{{ID: 3, Symbol: "USDC", Balance: zero, Locked: zero, MarginBalance: zero, MarginMode: model.MarginDisabled}},
	}, got)
}

func TestMarketSample(t *testing.T) {
	eth := model.Market{
		Symbol: "ETH", Type: model.Perp, Status: model.MarketActive, PriceDecimals: 2, SizeDecimals: 4,
		SupportedPriceDecimals: 2, SupportedSizeDecimals: 4, SupportedQuoteDecimals: 6,
		MinSize: dec("0.0050"), MinNotional: dec("10.000000"), MaxNotional: dec("281474976.710655"),
		TakerFee: dec("0.0000"), MakerFee: dec("0.0000"), LiquidationFee: dec("1.0000"),
		QuoteMultiplier: 1, DefaultInitialMargin: 500, MinInitialMargin: 200, MaintenanceMargin: 120, CloseoutMargin: 80,
	}
	c := serving(t, "order_book_details")
	markets, err := c.Markets(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []model.Market{eth}, markets)
	details, err := c.MarketDetails(t.Context(), 0)
	require.NoError(t, err)
	assert.Equal(t, []model.MarketDetail{{Market: eth, OpenInterest: dec("27350.8981"), Daily: model.Daily{
		LastPrice: dec("2361.31"), DailyTrades: 428074, DailyVolume: dec("195399.1521"), DailyQuoteVolume: dec("460664167.955905"),
		DailyLow: dec("2313.36"), DailyHigh: dec("2398"), DailyChange: dec("-0.5215684126709949"),
	}}}, details)
}

func TestBookOrdersSample(t *testing.T) {
	got, err := serving(t, "order_book_orders").OrderBookOrders(t.Context(), 0, 1)
	require.NoError(t, err)
	assert.Equal(t, model.BookOrders{
		Asks: []model.BookOrder{{Index: 281476929689581, Account: 281474976641952, Price: dec("2361.32"), Size: dec("0.0317"), Remaining: dec("0.0317"), Expiry: millis(1780364303894)}},
		Bids: []model.BookOrder{{Index: 562947905454787, Account: 281474976618239, Price: dec("2361.17"), Size: dec("3.4125"), Remaining: dec("3.4125"), Expiry: millis(1780537103955)}},
	}, got)
}

func TestOrdersSample(t *testing.T) {
	at := millis(1777941383576)
	want := []model.Order{{
		Index: 281476929510110, ClientIndex: 42, Account: 712440, Nonce: 9182390020, Side: model.Sell, Type: model.LimitOrder,
		TimeInForce: model.GoodTillTime, Status: model.OrderOpen, TriggerStatus: model.TriggerNone, Price: dec("2352.74"),
		TriggerPrice: dec("0.00"), Size: dec("0.0050"), Remaining: dec("0.0050"), Filled: dec("0.0000"), FilledQuote: dec("0.000000"),
		BlockHeight: 227535532, Expiry: millis(1780360584479), Time: at, CreatedAt: at, UpdatedAt: at, TransactionTime: at.Add(735 * time.Microsecond),
	}}
	c := serving(t, "orders")
	got, err := c.ActiveOrders(t.Context(), 712440, model.AllMarkets)
	require.NoError(t, err)
	assert.Equal(t, want, got)
	assert.Equal(t, want, collect(t, c.InactiveOrders(t.Context(), 712440, rest.OrderFilter{})), "its cursor repeats")
}

func TestTradesSamples(t *testing.T) {
	got, err := serving(t, "recent_trades").RecentTrades(t.Context(), 0, 1)
	require.NoError(t, err)
	at := millis(1777945103092)
	require.Equal(t, []model.Trade{{
		ID: 19211490282, TxHash: fmt.Sprintf("000000128ba361090000019df5c94af4%048d", 0), Type: model.RegularTrade,
		Price: dec("2361.31"), Size: dec("0.0005"), Notional: dec("1.180655"), MakerSide: model.Buy,
		AskOrder: 281476929689557, AskAccount: 719347, BidOrder: 562947905454831, BidClientIndex: 410940644, BidAccount: 281474976639642,
		TakerPositionBefore: dec("0.6611"), TakerEntryQuoteBefore: dec("1556.462172"), TakerMarginBefore: 200,
		MakerFee: 28, MakerPositionBefore: dec("-76.0264"), MakerEntryQuoteBefore: dec("179127.402288"), MakerMarginBefore: 200,
		BlockHeight: 227557648, Time: at, TransactionTime: at.Add(648 * time.Microsecond),
	}}, got)
	assert.Equal(t, model.Sell, got[0].TakerSide())
	assert.Equal(t, "0.00003305834", got[0].MakerFee.Of(got[0].Notional).String())

	for _, name := range []string{"recent_trades_missing", "recent_trades_null"} {
		got, err := serving(t, name).RecentTrades(t.Context(), 0, 1)
		require.NoError(t, err)
		assert.Empty(t, got)
	}
}

func TestCandlesSample(t *testing.T) {
	from := millis(1700000000000)
	got := collect(t, serving(t, "candles").Candles(t.Context(), rest.Span{Resolution: model.Minute, From: from, To: from.Add(time.Hour)}))
	assert.Equal(t, []model.Candle{
		{Time: from, Open: dec("2361.11"), High: dec("2362.22"), Low: dec("2360.00"), Close: dec("2361.31"), Volume: dec("1.2345"), QuoteVolume: dec("2914.872195"), LastTrade: 19211490282},
		{Time: from.Add(time.Minute), Open: dec("2361.31"), High: dec("2363.00"), Low: dec("2361.10"), Close: dec("2362.50"), Volume: dec("0.5000"), QuoteVolume: dec("1181.905"), LastTrade: 19211490283},
	}, got)
}

func TestFundingsSample(t *testing.T) {
	from := millis(1778702400000)
	got := collect(t, serving(t, "fundings").Fundings(t.Context(), rest.Span{Resolution: model.Hour, From: from, To: from.Add(2 * time.Hour)}))
	assert.Equal(t, []model.Funding{
		{Time: from, Rate: dec("0.0012"), Value: dec("0.02707872"), Payer: model.Long},
		{Time: from.Add(time.Hour), Rate: dec("-0.0002"), Value: dec("0.00452778"), Payer: model.Short},
	}, got)
}

func TestNextNonceSample(t *testing.T) {
	nonce, err := serving(t, "next_nonce").NextNonce(t.Context(), me, 4)
	require.NoError(t, err)
	assert.EqualValues(t, 1234567890, nonce)
}

func TestSendSample(t *testing.T) {
	body := sample(t, "captured/http_sendtx_ok")
	cfg := answering(t, func(*http.Request) string { return body })
	permit, err := cfg.Account.Send(t.Context(), budget.Cancel, consts.TxCancelOrder)
	require.NoError(t, err)
	got, err := newClient(t, cfg).SendTx(t.Context(), &permit, rest.Signed{Type: consts.TxCancelOrder, Info: []byte(`{}`)})
	require.NoError(t, err)
	assert.Contains(t, got.Message, "didn't use volume quota")
	assert.Equal(t, model.Receipt{Hashes: []string{"txhash"}, PredictedAt: millis(1766088500120), Message: got.Message}, got)
}
