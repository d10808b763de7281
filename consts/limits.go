package consts

import "time"

// Period is the span over which the venue counts every rate below.
const Period = time.Minute

// Limits of one L1 address. Anonymous requests have Standard's, counted by IP.
const (
	StandardRequests           = 60 // reads, dials and sends together; Builder's sends too
	ReadWeight                 = 24_000
	BuilderReadWeight          = 240_000
	RobinhoodBuilderReadWeight = 150_000
	HighVolumeSends            = 4_000 // send requests on Plus and Premium; a batch is one
	DefaultTransactions        = 40    // transactions of the types that have no limit of their own
)

// Limits of one IP's WebSockets. Transactions count towards neither Frames nor InFlight.
const (
	Frames                 = 200
	InFlight               = 50
	Dials                  = 255
	Sockets                = 255
	SubscriptionsPerSocket = 500
	Subscriptions          = 5_000
)

// Sizes of a transaction batch.
const (
	MaxBatch  = 50 // the REST limit
	SafeBatch = 15 // the socket's limit, and what the CDN is known to let through over REST
)

// Times that the venue keeps.
const (
	FirewallBan    = time.Minute      // restarted by each request made during it
	IdleClose      = time.Minute      // a socket that is silent both ways is dropped
	FreeTxInterval = 16 * time.Second // documented as 15 s; 16 s is what proved reliable
	MaxTokenLife   = 8 * time.Hour
)

// TxType is a transaction's number on the wire.
type TxType uint8

// The transaction types that this module sends.
const (
	TxCreateOrder    TxType = 14
	TxCancelOrder    TxType = 15
	TxCancelAll      TxType = 16
	TxModifyOrder    TxType = 17
	TxUpdateLeverage TxType = 20
	TxGroupedOrders  TxType = 28
	TxUpdateMargin   TxType = 29
)

// SpendsVolumeQuota reports whether the type costs a unit of volume quota on the tiers that have one.
func (t TxType) SpendsVolumeQuota() bool {
	return t == TxCreateOrder || t == TxCancelAll || t == TxModifyOrder || t == TxGroupedOrders
}

// Trades reports whether the type places, changes or cancels orders.
func (t TxType) Trades() bool { return t.SpendsVolumeQuota() || t == TxCancelOrder }

// Rate is a count in any span of the given length.
type Rate struct {
	Count int64
	Per   time.Duration
}

// TypeLimits returns the limits of the transaction types that have their own.
func TypeLimits() map[TxType][]Rate {
	return map[TxType][]Rate{
		8:  {{300, Period}},                   // change key
		9:  {{2, Period}},                     // create sub-account
		10: {{2, Period}},                     // create public pool
		12: {{120, Period}},                   // transfer
		13: {{2, Period}, {3, 2 * time.Hour}}, // withdraw
		18: {{1, 15 * time.Second}},           // mint shares
		36: {{1, 15 * time.Second}},           // unstake
	}
}
