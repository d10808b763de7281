package feed

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/ws"
)

// oracle reads a frame with encoding/json and decimal arithmetic, and notes whether it is well formed.
type oracle struct{ bad bool }

type object = map[string]json.RawMessage

func read[T any](o *oracle, raw []byte) (v T) {
	if raw != nil && json.Unmarshal(raw, &v) != nil {
		o.bad = true
	}
	return v
}

func (o *oracle) object(raw []byte) object {
	fields := read[object](o, raw)
	o.bad = o.bad || fields == nil
	return fields
}

var plainDecimal = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)$`)

func (o *oracle) ticks(fields object) Ticks {
	scale := func(key string, decimals int) int64 {
		text := read[string](o, fields[key])
		d, err := decimal.NewFromString("0" + text)
		if err != nil || !plainDecimal.MatchString(text) {
			o.bad = true
			return 0
		}
		d = d.Shift(int32(decimals))
		o.bad = o.bad || !d.IsInteger() || !d.LessThan(decimal.New(1, 18))
		return d.IntPart()
	}
	return Ticks{scale("price", eth.PriceDecimals), scale("size", eth.SizeDecimals)}
}

// repeatsAKey reports whether an object has a key twice, which JSON gives no meaning.
func repeatsAKey(d *json.Decoder) bool {
	open, _ := d.Token()
	if open != json.Delim('{') && open != json.Delim('[') {
		return false
	}
	seen := map[json.Token]bool{}
	for d.More() {
		if open == json.Delim('{') {
			key, _ := d.Token()
			if seen[key] {
				return true
			}
			seen[key] = true
		}
		if repeatsAKey(d) {
			return true
		}
	}
	_, _ = d.Token()
	return false
}

func skipAmbiguous(t *testing.T, data []byte) {
	d := json.NewDecoder(bytes.NewReader(data))
	d.UseNumber()
	if json.Valid(data) && repeatsAKey(d) {
		t.Skip()
	}
}

// shuffled writes the same JSON with its keys in a random order.
func shuffled(random *rand.Rand, raw []byte) string {
	var (
		fields object
		list   []json.RawMessage
		parts  []string
	)
	switch {
	case json.Unmarshal(raw, &list) == nil && list != nil:
		for _, element := range list {
			parts = append(parts, shuffled(random, element))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case json.Unmarshal(raw, &fields) == nil && fields != nil:
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			parts = append(parts, fmt.Sprintf("%q:%s", key, shuffled(random, fields[key])))
		}
		random.Shuffle(len(parts), func(i, j int) { parts[i], parts[j] = parts[j], parts[i] })
		return "{" + strings.Join(parts, ",") + "}"
	}
	return string(raw)
}

// seed adds a frame, its reorderings, and a copy cut short and one damaged at every few bytes.
func seed(f *testing.F, frame []byte) {
	random := rand.New(rand.NewPCG(1, 1))
	f.Add(frame)
	for range 20 {
		f.Add([]byte(shuffled(random, frame)))
	}
	for i := 0; i < len(frame); i += 3 {
		damaged := bytes.Clone(frame)
		damaged[i] = `0-."e\ ,}`[random.IntN(9)]
		f.Add(damaged)
		f.Add(frame[:i])
	}
}

func FuzzBookFrameAgreesWithEncodingJSON(f *testing.F) {
	_, updates := busyBook(10, 4)
	seed(f, updates[0])
	f.Add(bookFrame("subscribed", nil, nil))
	for size := range strings.FieldsSeq(`0 7 7. .7 007 7.5 7.12345 7.12340 12345678 12345678.1234 123456789.1234 7.5.5 7e1 -7 7:`) {
		f.Add(bytes.Replace(bookFrame("update", []Ticks{{1, 1}}, nil), []byte("0.0001"), []byte(size), 1))
	}
	for digits := 1; digits <= 20; digits++ {
		f.Add(bytes.Replace(updates[0], []byte("20000000001"), []byte("91234567890123456789"[:digits]), 1))
	}
	f.Add([]byte(`{"order_book":{"asks":null,"bids":[{"price":"\u0031","size":""}],"nonce":null}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		skipAmbiguous(t, data)
		var o oracle
		book := read[object](&o, o.object(data)["order_book"])
		side := func(key string, sign int64) (levels []change) {
			for _, raw := range read[[]json.RawMessage](&o, book[key]) {
				l := o.ticks(o.object(raw))
				o.bad = o.bad || l.Price == 0
				levels = append(levels, change{rankedLevel: rankedLevel{sign * l.Price, l.Size}})
			}
			return levels
		}
		bids, asks := side("bids", bidSign), side("asks", askSign)
		want := [3]int64{read[int64](&o, book["nonce"]), read[int64](&o, book["begin_nonce"]), read[int64](&o, book["last_updated_at"])}

		var u bookUpdate
		err := u.decode(data, &eth)
		require.Equal(t, o.bad, err != nil, "%v", err)
		if err == nil {
			require.Equal(t, want, [3]int64{u.nonce, u.beginNonce, u.updatedAt})
			require.True(t, slices.Equal(bids, u.bids) && slices.Equal(asks, u.asks))
		}
	})
}

func FuzzTradeFrameAgreesWithEncodingJSON(f *testing.F) {
	seed(f, tradeFrame(2))
	f.Add([]byte(`{"trades":null,"liquidation_trades":[{"trade_id":4,"type":"liquidation","price":"1","size":"2"}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		skipAmbiguous(t, data)
		var o oracle
		frame, want := o.object(data), map[model.TradeID][]Trade{}
		for _, raw := range append(read[[]json.RawMessage](&o, frame["trades"]), read[[]json.RawMessage](&o, frame["liquidation_trades"])...) {
			row := o.object(raw)
			trade := Trade{
				Market: &eth, ID: read[model.TradeID](&o, row["trade_id"]), Type: read[model.TradeType](&o, row["type"]),
				Ticks: o.ticks(row), Taker: model.Side(!read[bool](&o, row["is_maker_ask"])),
				Time:     model.UnixTime(read[int64](&o, row["timestamp"])),
				AskOrder: read[model.OrderIndex](&o, row["ask_id"]), AskAccount: read[model.AccountIndex](&o, row["ask_account_id"]),
				BidOrder: read[model.OrderIndex](&o, row["bid_id"]), BidAccount: read[model.AccountIndex](&o, row["bid_account_id"]),
			}
			o.bad = o.bad || trade.ID <= 0 || trade.Ticks.Size == 0 || trade.Ticks.Price == 0 && trade.Type != model.SettlementTrade
			want[trade.ID] = append(want[trade.ID], trade)
		}

		got, err := (&tradeDecoder{market: &eth}).decode(input{Frame: ws.Frame{Data: data}}, nil)
		require.Equal(t, o.bad, err != nil, "%v", err)
		if err == nil {
			require.Len(t, got, len(want))
			for _, trade := range got {
				trade.Type = model.TradeType([]rune(trade.Type)) // encoding/json mends bad UTF-8
				require.Contains(t, want[trade.ID], trade)
			}
		}
	})
}

// The other channels share one decoder. It is more lenient than encoding/json, so they are compared
// only where both accept a frame.
func FuzzOtherFramesAgreeWithEncodingJSON(f *testing.F) {
	seed(f, []byte(`{"channel":"height","height":7,"orders":{"0":[{"order_index":5,"price":"1.5","status":"open"}]},`+
		`"position":{"market_id":1,"sign":-1,"position":"2"},"ticker":{"a":{"price":"3.25","size":""}},"trades":[{"trade_id":2,"price":"1","size":"1"}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		skipAmbiguous(t, data)
		frame := input{Frame: ws.Frame{Data: data, Kind: ws.Snapshot}}
		_, accountErr := newAccountDecoder().decode(frame, nil)
		var p payload
		err := p.decode(frame)
		require.Equal(t, err != nil, accountErr != nil)
		if err != nil {
			return
		}
		require.True(t, json.Valid(data))
		var o oracle
		fields := o.object(data)
		height := read[*int64](&o, fields["height"])
		ask := read[decimal.Decimal](&o, o.object(o.object(fields["ticker"])["a"])["price"])
		if !o.bad {
			require.Equal(t, height, p.Height)
			require.True(t, ask.Equal(p.Ticker.Ask.Price))
		}
	})
}
