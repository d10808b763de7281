package model

import (
	"time"

	"github.com/shopspring/decimal"
)

// TradeID identifies a trade.
type TradeID int64

// TradeType says what caused a trade.
type TradeType string

// The causes of a trade.
const (
	RegularTrade     TradeType = "trade"
	LiquidationTrade TradeType = "liquidation"
	DeleverageTrade  TradeType = "deleverage"
	SettlementTrade  TradeType = "market-settlement"
)

// Role is the part that an account played in a trade.
type Role string

// The two roles.
const (
	Maker Role = "maker"
	Taker Role = "taker"
)

// FeeRate is a fee in millionths of notional.
type FeeRate int64

// Of returns the fee on a notional amount.
func (r FeeRate) Of(notional decimal.Decimal) decimal.Decimal {
	return notional.Mul(decimal.New(int64(r), -6))
}

// Trade is one match of two orders.
type Trade struct {
	ID        TradeID         `json:"trade_id"`
	TxHash    string          `json:"tx_hash"`
	Type      TradeType       `json:"type"`
	Market    MarketID        `json:"market_id"`
	Price     decimal.Decimal `json:"price"`
	Size      decimal.Decimal `json:"size"`
	Notional  decimal.Decimal `json:"usd_amount"`
	MakerSide Side            `json:"is_maker_ask"`

	AskOrder       OrderIndex       `json:"ask_id"`
	AskClientIndex ClientOrderIndex `json:"ask_client_id"`
	AskAccount     AccountIndex     `json:"ask_account_id"`
	AskPnL         decimal.Decimal  `json:"ask_account_pnl"`
	BidOrder       OrderIndex       `json:"bid_id"`
	BidClientIndex ClientOrderIndex `json:"bid_client_id"`
	BidAccount     AccountIndex     `json:"bid_account_id"`
	BidPnL         decimal.Decimal  `json:"bid_account_pnl"`

	TakerFee              FeeRate         `json:"taker_fee"`
	TakerPositionBefore   decimal.Decimal `json:"taker_position_size_before"`
	TakerEntryQuoteBefore decimal.Decimal `json:"taker_entry_quote_before"`
	TakerMarginBefore     MarginFraction  `json:"taker_initial_margin_fraction_before"`
	TakerSignChanged      bool            `json:"taker_position_sign_changed"`
	MakerFee              FeeRate         `json:"maker_fee"`
	MakerPositionBefore   decimal.Decimal `json:"maker_position_size_before"`
	MakerEntryQuoteBefore decimal.Decimal `json:"maker_entry_quote_before"`
	MakerMarginBefore     MarginFraction  `json:"maker_initial_margin_fraction_before"`
	MakerSignChanged      bool            `json:"maker_position_sign_changed"`

	BlockHeight     int64     `json:"block_height"`
	Time            time.Time `json:"timestamp"`
	TransactionTime time.Time `json:"transaction_time"`
}

// UnmarshalJSON implements [json.Unmarshaler] with [Unmarshal].
func (t *Trade) UnmarshalJSON(data []byte) error { return Unmarshal(data, t) }

// TakerSide returns the side of the order that crossed the spread.
func (t Trade) TakerSide() Side { return t.MakerSide.Opposite() }

// Fill is a trade as one of its two accounts sees it.
type Fill struct {
	Trade       TradeID
	Market      MarketID
	Side        Side
	Role        Role
	Order       OrderIndex
	ClientIndex ClientOrderIndex
	Price, Size decimal.Decimal
	Fee         decimal.Decimal // in the quote asset: the role's rate on the notional
	PnL         decimal.Decimal // realised, if the venue says
	Time        time.Time
}

// FillOf returns an account's part in the trade, or false if it had none.
func (t Trade) FillOf(account AccountIndex) (Fill, bool) {
	f := Fill{Trade: t.ID, Market: t.Market, Price: t.Price, Size: t.Size, Time: t.Time}
	switch account {
	case t.BidAccount:
		f.Side, f.Order, f.ClientIndex, f.PnL = Buy, t.BidOrder, t.BidClientIndex, t.BidPnL
	case t.AskAccount:
		f.Side, f.Order, f.ClientIndex, f.PnL = Sell, t.AskOrder, t.AskClientIndex, t.AskPnL
	default:
		return Fill{}, false
	}
	rate := t.TakerFee
	f.Role = Taker
	if f.Side == t.MakerSide {
		f.Role, rate = Maker, t.MakerFee
	}
	f.Fee = rate.Of(t.Price.Mul(t.Size))
	return f, true
}
