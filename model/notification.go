package model

import (
	"time"

	"github.com/shopspring/decimal"
)

// NotificationKind says what a notification is about. The venue may add kinds.
type NotificationKind string

// The kinds of notification.
const (
	Liquidation  NotificationKind = "liquidation"
	Deleverage   NotificationKind = "deleverage"
	Announcement NotificationKind = "announcement"
)

// Notification is a message from the venue to an account.
type Notification struct {
	ID        string              `json:"id"`
	Kind      NotificationKind    `json:"kind"`
	Account   AccountIndex        `json:"account_index"`
	Acked     bool                `json:"ack"`
	CreatedAt time.Time           `json:"created_at"`
	UpdatedAt time.Time           `json:"updated_at"`
	AckedAt   time.Time           `json:"acked_at"`
	Content   NotificationContent `json:"content"`
}

// UnmarshalJSON implements [json.Unmarshaler] with [Unmarshal].
func (n *Notification) UnmarshalJSON(data []byte) error { return Unmarshal(data, n) }

// NotificationContent is a notification's body. Which fields are set depends on its kind.
type NotificationContent struct {
	// A liquidation or a deleverage.
	ID         string          `json:"id"`
	Market     MarketID        `json:"market_index"`
	Time       time.Time       `json:"timestamp"`
	Size       decimal.Decimal `json:"size"`
	USDCAmount decimal.Decimal `json:"usdc_amount"`

	// A liquidation.
	Side         Side            `json:"is_ask"`
	Price        decimal.Decimal `json:"price"`
	AveragePrice decimal.Decimal `json:"avg_price"`

	// A deleverage.
	SettlementPrice decimal.Decimal `json:"settlement_price"`

	// An announcement.
	Title     string    `json:"title"`
	Text      string    `json:"content"`
	CreatedAt time.Time `json:"created_at"`
}
