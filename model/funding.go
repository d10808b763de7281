package model

import (
	"time"

	"github.com/shopspring/decimal"
)

// Direction is the side of a position.
type Direction string

// The two directions.
const (
	Long  Direction = "long"
	Short Direction = "short"
)

// Funding is one round of a market's funding.
type Funding struct {
	Time  time.Time       `json:"timestamp"`
	Rate  decimal.Decimal `json:"rate"`  // percent; negative when shorts pay
	Value decimal.Decimal `json:"value"` // as the venue gives it, unsigned
	Payer Direction       `json:"direction"`
}

// UnmarshalJSON implements [json.Unmarshaler] with [Unmarshal].
func (f *Funding) UnmarshalJSON(data []byte) error { return Unmarshal(data, f) }

func (f *Funding) finish() {
	if f.Payer == Short {
		f.Rate = f.Rate.Abs().Neg()
	}
}

// FundingRate is a market's current rate on this or another exchange.
type FundingRate struct {
	Market   MarketID        `json:"market_id"`
	Exchange string          `json:"exchange"`
	Symbol   string          `json:"symbol"`
	Rate     decimal.Decimal `json:"rate"` // a fraction, for 8 hours
}

// UnmarshalJSON implements [json.Unmarshaler] with [Unmarshal].
func (f *FundingRate) UnmarshalJSON(data []byte) error { return Unmarshal(data, f) }

// PositionFunding is what one round of funding did to a position.
type PositionFunding struct {
	ID        int64           `json:"funding_id"`
	Market    MarketID        `json:"market_id"`
	Time      time.Time       `json:"timestamp"`
	Change    decimal.Decimal `json:"change"`
	Rate      decimal.Decimal `json:"rate"`
	Discount  decimal.Decimal `json:"discount"`
	Size      decimal.Decimal `json:"position_size"`
	Direction Direction       `json:"position_side"`
}

// UnmarshalJSON implements [json.Unmarshaler] with [Unmarshal].
func (f *PositionFunding) UnmarshalJSON(data []byte) error { return Unmarshal(data, f) }
