package model_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/model"
)

var dec = decimal.RequireFromString

// parse decodes through encoding/json, as a user would.
func parse[T any](t *testing.T, text string) T {
	t.Helper()
	var v T
	require.NoError(t, json.Unmarshal([]byte(text), &v))
	return v
}

func TestDecimalsDecodeExactlyInEveryForm(t *testing.T) {
	for wire, want := range map[string]string{
		`"2500.250"`: "2500.25", `2500.25`: "2500.25", `7`: "7", `""`: "0", `null`: "0", `"-0.5"`: "-0.5",
		`1.2e-7`: "0.00000012", `13.223699999999997`: "13.223699999999997", `"\u0031.5"`: "1.5",
		`"72057594037927936.000001"`: "72057594037927936.000001",
	} {
		assert.Equal(t, want, parse[model.Level](t, `{"price": `+wire+` }`).Price.String(), wire)
	}
}

func TestBadValuesAreRefusedByName(t *testing.T) {
	for key, values := range map[string][]string{
		"price":       {`"1e999999999"`, `1e-999999999`, `"` + strings.Repeat("9", 1<<20) + `"`, `"1,5"`, `"NaN"`, `true`, `{}`},
		"order_index": {`9223372036854775808`, `1.5`, `"x"`, `[1]`},
		"is_ask":      {`2`, `"sell"`},
		"timestamp":   {`"yesterday"`},
		"status":      {`{}`, `true`},
	} {
		for _, value := range values {
			err := model.Unmarshal(fmt.Appendf(nil, `{%q:%s}`, key, value), new(model.Order))
			require.ErrorContains(t, err, key+": ", "%.40s", value)
			assert.Less(t, len(err.Error()), 200)
		}
	}
	assert.ErrorContains(t, model.Unmarshal([]byte(`{"api_key_index":256}`), new(model.APIKey)), "256")
}

func TestMalformedJSONIsRefused(t *testing.T) {
	deep := `{"x":` + strings.Repeat("[", 1<<20)
	for _, text := range []string{``, `{`, `{"price":"1"`, `{"price":"1"}x`, `{}{}`, `{}"`, `{}[`, `{}-`, `[]`, `<html>`, deep} {
		assert.Error(t, model.Unmarshal([]byte(text), new(model.Level)), "%.20s", text)
	}
	assert.NoError(t, model.Unmarshal([]byte(" {}\r\n"), new(model.Level)))
	assert.ErrorContains(t, model.Unmarshal([]byte(`{}`), model.Level{}), "pointer")
}

func TestTimesDecodeFromEveryUnit(t *testing.T) {
	want := time.Date(2026, 5, 5, 0, 36, 23, 0, time.UTC)
	for _, wire := range []string{"1777941383", "1777941383000", "1777941383000000", "1777941383000000000", `"2026-05-05T00:36:23Z"`} {
		assert.Equal(t, want, parse[model.Order](t, `{"created_at":`+wire+`}`).CreatedAt, wire)
	}
	for _, unset := range []string{"0", "-1", "null", `""`} {
		assert.Zero(t, parse[model.Order](t, `{"created_at":`+unset+`}`).CreatedAt, unset)
	}
}

func TestIDsPastFloatPrecisionAreExact(t *testing.T) {
	order := parse[model.Order](t, `{"order_index":1152921504606846975,"to_cancel_order_id_0":"1152921504606846973"}`)
	assert.Equal(t, model.OrderIndex(1<<60-1), order.Index)
	assert.Equal(t, model.OrderIndex(1<<60-3), order.Cancels)
}

func TestCandleKeysKeepTheirCase(t *testing.T) {
	c := parse[model.Candle](t, `{"V":6,"o":1,"h":2,"l":3,"c":4,"v":5,"O":9,"H":9,"L":9,"C":9}`)
	assert.Equal(t, "1 2 3 4 5 6", fmt.Sprint(c.Open, c.High, c.Low, c.Close, c.Volume, c.QuoteVolume))
}

func TestListsDecodeFromEveryShape(t *testing.T) {
	const a, b = `{"trade_id":1}`, `{"trade_id":2}`
	for wire, want := range map[string][]model.Trade{
		`null`: nil, `[]`: nil, `{}`: nil, `{"0":null}`: nil,
		a:                                     {{ID: 1}},
		`[` + a + `,null,` + b + `]`:          {{ID: 1}, {ID: 2}},
		`{"7":` + a + `,"4095":` + b + `}`:    {{ID: 1}, {ID: 2}},
		`{ "7":[` + a + `], "8":[` + b + `]}`: {{ID: 1}, {ID: 2}},
	} {
		got := []model.Trade{{ID: 9}}
		require.NoError(t, model.Unmarshal([]byte(wire), &got), wire)
		assert.Equal(t, want, got, wire)
	}
}

func TestMapsAndRawMessagesOwnTheirData(t *testing.T) {
	var v struct {
		Rounds map[model.MarketID]decimal.Decimal `json:"rounds"`
		Raw    json.RawMessage                    `json:"raw"`
	}
	data := []byte(`{"rounds":{"0":"1.5","4095":""},"raw":{"a":[1]}}`)
	require.NoError(t, model.Unmarshal(data, &v))
	clear(data)
	assert.Equal(t, "map[0:1.5 4095:0]", fmt.Sprint(v.Rounds))
	assert.JSONEq(t, `{"a":[1]}`, string(v.Raw))
}

func TestShortsAreNegative(t *testing.T) {
	assert.Equal(t, "-1.5", parse[model.Position](t, `{"position":"1.5","sign":-1}`).Size.String())
	assert.Equal(t, "1.5", parse[model.Position](t, `{"sign":1,"position":"1.5"}`).Size.String())
	assert.Equal(t, "-0.2", parse[model.Funding](t, `{"rate":"0.2","direction":"short"}`).Rate.String())
}

func TestNotificationsDecodeByKind(t *testing.T) {
	list := parse[[]model.Notification](t, `[
		{"id":"n1","kind":"liquidation","acked_at":null,"content":{"is_ask":true,"market_index":3,"avg_price":"9.5"}},
		{"id":2,"kind":"announcement","created_at":"2026-05-05T00:00:00Z","content":{"title":"T","content":"text"}}]`)
	assert.Equal(t, model.Notification{ID: "n1", Kind: model.Liquidation,
		Content: model.NotificationContent{Side: model.Sell, Market: 3, AveragePrice: dec("9.5")}}, list[0])
	assert.Equal(t, model.Notification{ID: "2", Kind: model.Announcement, CreatedAt: time.Date(2026, 5, 5, 0, 0, 0, 0, time.UTC),
		Content: model.NotificationContent{Title: "T", Text: "text"}}, list[1])
}

// everything has a field for each noun that a sample holds.
type everything struct {
	Accounts  []model.Account      `json:"accounts"`
	Assets    []model.Asset        `json:"assets"`
	Candles   []model.Candle       `json:"candles"`
	Fundings  []model.Funding      `json:"fundings"`
	Markets   []model.MarketDetail `json:"order_book_details"`
	Orders    []model.Order        `json:"orders"`
	Positions []model.Position     `json:"positions"`
	Trades    []model.Trade        `json:"trades"`
	Stats     []model.MarketStats  `json:"market_stats"`
	SpotStats []model.MarketStats  `json:"spot_market_stats"`
	Ticker    model.Ticker         `json:"ticker"`
	User      model.UserStats      `json:"stats"`
}

// samples returns the venue's samples by name, or none if they are not beside this checkout.
func samples(t testing.TB) map[string][]byte {
	paths, _ := filepath.Glob("../../shared/lighter/samples/*/*.json")
	all := map[string][]byte{}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		all[filepath.Base(path)] = data
	}
	return all
}

func TestStreamedNounsDecodeFromSamples(t *testing.T) {
	all := samples(t)
	if len(all) == 0 {
		t.Skip("the venue's samples are not beside this checkout")
	}
	read := func(name string) (v everything) {
		require.NoError(t, model.Unmarshal(all[name+".json"], &v))
		return v
	}
	assert.Equal(t, model.Ticker{
		Symbol: "ETH", UpdatedAt: time.UnixMicro(1774883844921166).UTC(),
		Ask: model.Level{Price: dec("2064.48"), Size: dec("0.4950")}, Bid: model.Level{Price: dec("2064.30"), Size: dec("1.0392")},
	}, read("ws_ticker_update").Ticker)
	s := read("ws_market_stats_all").Stats[0]
	assert.Equal(t, "116 332.8 332.89 617554.8948070001", fmt.Sprint(s.Market, s.MarkPrice, s.LastPrice, s.DailyQuoteVolume))
	u := read("ws_user_stats_update").User
	assert.Equal(t, "40 40 40", fmt.Sprint(u.Collateral, u.Cross.PortfolioValue, u.Total.AvailableBalance))
	p := read("ws_account_all_positions_update").Positions[0]
	assert.Equal(t, "1.5 2350.1 1900 0.05", fmt.Sprint(p.Size, p.EntryPrice, p.LiquidationPrice, p.FundingPaid))
}

func FuzzNounsSurviveARoundTrip(f *testing.F) {
	f.Add([]byte(`{"positions":{"1":{"sign":-1,"position":"2"}},"fundings":[{"rate":"1","direction":"short"}]}`))
	own, err := os.ReadFile("testdata/frames.jsonl")
	require.NoError(f, err)
	for frame := range bytes.Lines(own) {
		f.Add(frame)
	}
	for _, data := range samples(f) {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second everything
		if model.Unmarshal(data, &first) != nil {
			return
		}
		saved, err := json.Marshal(first)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(saved, &second))
		again, err := json.Marshal(second)
		require.NoError(t, err)
		require.JSONEq(t, string(saved), string(again))
	})
}
