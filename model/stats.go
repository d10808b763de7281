package model

import (
	"time"

	"github.com/shopspring/decimal"
)

// Level is the total size resting at one price. An empty side of a book is the zero Level.
type Level struct {
	Price decimal.Decimal `json:"price"`
	Size  decimal.Decimal `json:"size"`
}

// UnmarshalJSON implements [json.Unmarshaler] with [Unmarshal].
func (l *Level) UnmarshalJSON(data []byte) error { return Unmarshal(data, l) }

// Ticker is a market's best ask and bid.
type Ticker struct {
	Symbol    string    `json:"s"`
	Ask       Level     `json:"a"`
	Bid       Level     `json:"b"`
	UpdatedAt time.Time `json:"last_updated_at"`
}

// UnmarshalJSON implements [json.Unmarshaler] with [Unmarshal].
func (t *Ticker) UnmarshalJSON(data []byte) error { return Unmarshal(data, t) }

// Daily is a market's last price and its figures for the past 24 hours. Each source fills a part.
type Daily struct {
	LastPrice        decimal.Decimal `json:"last_trade_price"`
	DailyTrades      int64           `json:"daily_trades_count"`
	DailyVolume      decimal.Decimal `json:"daily_base_token_volume"`
	DailyQuoteVolume decimal.Decimal `json:"daily_quote_token_volume"`
	DailyLow         decimal.Decimal `json:"daily_price_low"`
	DailyHigh        decimal.Decimal `json:"daily_price_high"`
	DailyChange      decimal.Decimal `json:"daily_price_change"` // percent
}

// MarketStats is a market's live figures. A spot market has no mark price, interest or funding.
type MarketStats struct {
	Market MarketID `json:"market_id"`
	Symbol string   `json:"symbol"`
	Daily
	IndexPrice        decimal.Decimal `json:"index_price"`
	MarkPrice         decimal.Decimal `json:"mark_price"`
	MidPrice          decimal.Decimal `json:"mid_price"`
	BestAsk           decimal.Decimal `json:"best_ask_price"`
	BestBid           decimal.Decimal `json:"best_bid_price"`
	OpenInterest      decimal.Decimal `json:"open_interest"` // in USD
	OpenInterestLimit decimal.Decimal `json:"open_interest_limit"`
	NextFundingRate   decimal.Decimal `json:"current_funding_rate"` // an estimate, in signed percent an hour
	FundingRate       decimal.Decimal `json:"funding_rate"`         // the last one paid, likewise
	FundedAt          time.Time       `json:"funding_timestamp"`
	FundingClampSmall decimal.Decimal `json:"funding_clamp_small"`
	FundingClampBig   decimal.Decimal `json:"funding_clamp_big"`
	BaseInterestRate  decimal.Decimal `json:"base_interest_rate"`
	Premium           decimal.Decimal `json:"premium"`
}

// UnmarshalJSON implements [json.Unmarshaler] with [Unmarshal].
func (s *MarketStats) UnmarshalJSON(data []byte) error { return Unmarshal(data, s) }

// ExchangeStats is the whole venue's activity over the past 24 hours.
type ExchangeStats struct {
	DailyUSDVolume decimal.Decimal `json:"daily_usd_volume"`
	DailyTrades    int64           `json:"daily_trades_count"`
	Markets        []SymbolStats   `json:"order_book_stats"`
}

// UnmarshalJSON implements [json.Unmarshaler] with [Unmarshal].
func (s *ExchangeStats) UnmarshalJSON(data []byte) error { return Unmarshal(data, s) }

// SymbolStats is one market's part in [ExchangeStats].
type SymbolStats struct {
	Symbol string `json:"symbol"`
	Daily
}

// UnmarshalJSON implements [json.Unmarshaler] with [Unmarshal].
func (s *SymbolStats) UnmarshalJSON(data []byte) error { return Unmarshal(data, s) }

// Status is the venue's report on itself.
type Status struct {
	Status    int       `json:"status"` // 200 when up
	NetworkID int64     `json:"network_id"`
	Time      time.Time `json:"timestamp"`
}

// UnmarshalJSON implements [json.Unmarshaler] with [Unmarshal].
func (s *Status) UnmarshalJSON(data []byte) error { return Unmarshal(data, s) }
