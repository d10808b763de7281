package feed

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/go-faster/jx"
	"github.com/shopspring/decimal"

	"github.com/paceline/paceline/model"
)

// Trade is the public side of a trade. [Feed.Fills] has an account's own in full.
type Trade struct {
	Market *model.Market
	ID     model.TradeID
	Type   model.TradeType
	Ticks  Ticks
	Taker  model.Side
	// Replayed means that it came in a snapshot: it happened before the subscribe, or in an outage.
	Replayed bool
	Time     time.Time // by the venue's clock
	Received time.Time // when it was read, by ours

	AskOrder, BidOrder     model.OrderIndex
	AskAccount, BidAccount model.AccountIndex
}

// Price returns the trade's price.
func (t Trade) Price() decimal.Decimal { return t.Market.Price(t.Ticks.Price) }

// Size returns the trade's size.
func (t Trade) Size() decimal.Decimal { return t.Market.Size(t.Ticks.Size) }

func (t *Trade) position() tradePosition { return positionOf(t.ID, t.Time) }

type tradeDecoder struct {
	market *model.Market
	seen   tradeDedup
	json   jx.Decoder
}

func (t *tradeDecoder) decode(in input, trades []Trade) ([]Trade, error) {
	trades, err := t.read(in, trades)
	if err != nil || len(trades) == 0 {
		return trades, err
	}
	oldest, news := trades[0].position(), trades[:0]
	for i := range trades {
		if t.seen.add(trades[i].position()) {
			news = append(news, trades[i])
		}
	}
	if in.restarts() {
		t.seen.raiseFloor(oldest) // anything older would come out of order
	}
	return news, nil
}

// continues reports whether a snapshot reaches back to a trade that has been delivered.
func (t *tradeDecoder) continues(snapshot input) bool {
	trades, err := t.read(snapshot, nil)
	if len(trades) == 0 {
		return err == nil && t.seen.highest == 0
	}
	return err == nil && t.seen.has(trades[0].position())
}

// read appends all of a frame's trades, oldest first.
func (t *tradeDecoder) read(in input, trades []Trade) ([]Trade, error) {
	err := decodeFrame(&t.json, in.Data, func(d *jx.Decoder, key []byte) error {
		if string(key) != "trades" && string(key) != "liquidation_trades" {
			return d.Skip()
		}
		return decodeList(d, func(d *jx.Decoder) error {
			trades = append(trades, Trade{Market: t.market, Taker: model.Sell, Replayed: in.restarts(), Received: in.At})
			return trades[len(trades)-1].decode(d)
		})
	})
	slices.SortFunc(trades, func(a, b Trade) int { return cmp.Compare(a.ID, b.ID) })
	return trades, err
}

func (t *Trade) decode(d *jx.Decoder) error {
	err := d.ObjBytes(func(d *jx.Decoder, key []byte) (err error) {
		switch string(key) {
		case "trade_id":
			t.ID, err = decodeInt[model.TradeID](d)
		case "type":
			t.Type, err = decodeTradeType(d)
		case "price":
			t.Ticks.Price, err = decodeTicks(d, t.Market.PriceDecimals)
		case "size":
			t.Ticks.Size, err = decodeTicks(d, t.Market.SizeDecimals)
		case "is_maker_ask":
			var makerAsk bool
			if makerAsk, err = decodeBool(d); makerAsk {
				t.Taker = model.Buy
			}
		case "timestamp":
			var stamp int64
			stamp, err = decodeInt[int64](d)
			t.Time = model.UnixTime(stamp)
		case "ask_id":
			t.AskOrder, err = decodeInt[model.OrderIndex](d)
		case "bid_id":
			t.BidOrder, err = decodeInt[model.OrderIndex](d)
		case "ask_account_id":
			t.AskAccount, err = decodeInt[model.AccountIndex](d)
		case "bid_account_id":
			t.BidAccount, err = decodeInt[model.AccountIndex](d)
		default:
			err = d.Skip()
		}
		return err
	})
	if err == nil && (t.ID <= 0 || t.Ticks.Size == 0 || t.Ticks.Price == 0 && t.Type != model.SettlementTrade) {
		return errors.New("a trade has no id, no price or no size")
	}
	return err
}

func decodeTradeType(d *jx.Decoder) (model.TradeType, error) {
	text, err := decodeText(d)
	if string(text) == string(model.RegularTrade) {
		return model.RegularTrade, err // without allocating
	}
	return model.TradeType(text), err
}
