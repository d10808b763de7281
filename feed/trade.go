package feed

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/go-faster/jx"
	"github.com/shopspring/decimal"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/ws"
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
	Time     time.Time

	AskOrder, BidOrder     model.OrderIndex
	AskAccount, BidAccount model.AccountIndex
}

// Price returns the trade's price.
func (t Trade) Price() decimal.Decimal { return t.Market.Price(t.Ticks.Price) }

// Size returns the trade's size.
func (t Trade) Size() decimal.Decimal { return t.Market.Size(t.Ticks.Size) }

// tape tells a market's new trades from those that a snapshot, or a second socket, repeats. It
// relies on ids rising with time only across a snapshot.
type tape struct {
	floor, highest model.TradeID
	previous       model.TradeID
}

// rewind is called before a snapshot's trades.
func (t *tape) rewind() { t.floor = t.highest }

// isNew is given each frame's trades in order of id.
func (t *tape) isNew(id model.TradeID, snapshot bool) bool {
	if id <= t.floor || id == t.previous {
		return false
	}
	t.previous, t.highest = id, max(t.highest, id)
	if snapshot {
		t.floor = id
	}
	return true
}

type tradeDecoder struct {
	market *model.Market
	tape   tape
	json   jx.Decoder
}

func (t *tradeDecoder) decode(frame ws.Frame, trades []Trade) ([]Trade, error) {
	d, snapshot := &t.json, frame.Kind == ws.Snapshot
	err := decodeFrame(d, frame.Data, func(d *jx.Decoder, key []byte) error {
		if string(key) != "trades" && string(key) != "liquidation_trades" {
			return d.Skip()
		}
		return decodeList(d, func(d *jx.Decoder) error {
			trades = append(trades, Trade{Market: t.market, Taker: model.Sell, Replayed: snapshot})
			return trades[len(trades)-1].decode(d)
		})
	})
	if err != nil {
		return trades, err
	}
	if snapshot {
		t.tape.rewind()
	}
	slices.SortFunc(trades, func(a, b Trade) int { return cmp.Compare(a.ID, b.ID) })
	news := trades[:0]
	for _, trade := range trades {
		if t.tape.isNew(trade.ID, snapshot) {
			news = append(news, trade)
		}
	}
	return news, nil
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
	if err == nil && t.ID <= 0 {
		return errors.New("a trade has no id")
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
