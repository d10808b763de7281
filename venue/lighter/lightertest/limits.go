package lightertest

import (
	"cmp"
	"maps"
	"time"
)

// Limits holds the venue's figures. Zero means the published figure, and [None] no limit. Rates
// are a minute unless they say otherwise. All clients of a venue share one IP address.
type Limits struct {
	// Anonymous limits dials, and reads without a token, by IP. Its default is Standard's.
	Anonymous TierLimits
	// The tiers limit sends, and reads with a token, by L1 address. A dial names no account, so it
	// is charged to the first account's address as well as to the IP.
	Standard, Plus, Premium, Builder TierLimits

	// Weights overrides the weights of endpoints by name, such as "recentTrades" or "stream".
	Weights map[string]int
	// Types overrides the limits of transaction types that have their own, by number.
	Types map[int]Rate
	// FreeTxEvery is how often a single transaction costs no volume quota: 15 s.
	FreeTxEvery time.Duration
	// HTTPBatch and SocketBatch are the most transactions in a batch: 50 and 15.
	HTTPBatch, SocketBatch int

	// Messages limits frames other than transactions, pings and pongs of both kinds included: 200.
	Messages int
	// MessagesPerSecond limits those frames in any one second. There is no such limit by default.
	MessagesPerSecond int
	// Inflight limits unanswered frames: 50. A frame keeps its place even if its socket dies.
	Inflight int
	// Subscriptions is for one socket, and TotalSubscriptions for all: 500 and 5,000.
	Subscriptions, TotalSubscriptions int
	// Connections limits open sockets, and Dials new ones: 255 each.
	Connections, Dials int
	// Silence closes a socket on which the client sent nothing, with code 1000: 120 s. Idle closes
	// one on which neither side did, without a close frame: 60 s.
	Silence, Idle time.Duration

	// Ban is how long the firewall's ban lasts after the latest HTTP request: 60 s.
	Ban time.Duration
	// BanAfter is how many throttled HTTP requests a minute the firewall puts up with. By default
	// only [Venue.Ban] starts a ban.
	BanAfter int
	// ChargeRefused makes a throttled request spend the limits too.
	ChargeRefused bool
	// Neighbour is someone else who spends the same limits.
	Neighbour Neighbour
}

// TierLimits holds the figures that depend on the tier.
type TierLimits struct {
	// Requests is one pool for reads, dials and sends: 60 on Standard, and none on the others.
	Requests int
	// ReadWeight limits the weight of reads and dials: 24,000, or 240,000 on Builder.
	ReadWeight int
	// Sends limits sendTx and sendTxBatch over both transports: 4,000, or 60 on Builder. Standard
	// has only Requests.
	Sends int
	// Transactions limits the transactions whose type has no limit of its own, each member of a
	// batch counted: 40. On Plus and Premium, orders, modifies and cancels are exempt.
	Transactions int
	// ActiveOrders and PendingOrders cap an account's resting and untriggered orders, and the
	// other two cap them in one market.
	ActiveOrders, ActivePerMarket, PendingOrders, PendingPerMarket int
	// TakerDelay is the speed bump of orders that are not post-only, and CancelDelay that of
	// cancels and modifies: 300 ms each, or on Premium 140 ms and none.
	TakerDelay, CancelDelay time.Duration
}

// Rate is a count in a period.
type Rate struct {
	Count  int
	Period time.Duration
}

// Neighbour gives the fraction, from 0 to 1, that someone else steadily spends of each limit. The
// neighbour is never refused, and shows in no count or log.
type Neighbour struct {
	Messages float64 // of Messages
	Reads    float64 // of Requests and ReadWeight, for the IP and every address
	Sends    float64 // of Sends
}

func (l Limits) withDefaults() Limits {
	const bump = 300 * time.Millisecond
	standard := TierLimits{60, 24_000, None, 40, 250, 30, 50, 10, bump, bump}
	l.Anonymous = l.Anonymous.or(standard)
	l.Standard = l.Standard.or(standard)
	l.Plus = l.Plus.or(TierLimits{None, 24_000, 4000, 40, 750, 250, 500, 100, bump, bump})
	l.Premium = l.Premium.or(TierLimits{None, 24_000, 4000, 40, 1500, 1000, 1000, 100, 140 * time.Millisecond, None})
	l.Builder = l.Builder.or(TierLimits{Requests: None, ReadWeight: 240_000, Sends: 60}.or(standard))

	weights := map[string]int{
		"nextNonce": 6, "publicPools": 50, "publicPoolsMetadata": 50, "txFromL1TxHash": 50, "stream": 90,
		"accountInactiveOrders": 100, "accountActiveOrders": 100, "accountOrders": 100, "deposit/latest": 100,
		"exchangeMetrics": 120, "executeStats": 120, "apikeys": 150, "trades": 200, "transferFeeInfo": 500,
		"recentTrades": 600, "changeAccountTier": 3000, "tokens": 3000, "tokens/revoke": 3000,
		"setAccountMetadata": 3000, "notification/ack": 3000, "createIntentAddress": 3000, "fastwithdraw": 3000,
		"tokens/create": 23_000,
	}
	maps.Copy(weights, l.Weights)
	types := map[int]Rate{
		8: {300, time.Minute}, 9: {2, time.Minute}, 10: {2, time.Minute}, 12: {120, time.Minute},
		13: {2, time.Minute}, 18: {1, 15 * time.Second}, 20: {40, time.Minute}, 36: {1, 15 * time.Second},
	}
	for txType, r := range l.Types {
		types[txType] = Rate{cmp.Or(r.Count, types[txType].Count), cmp.Or(r.Period, types[txType].Period, time.Minute)}
	}
	l.Weights, l.Types = weights, types

	l.FreeTxEvery = cmp.Or(l.FreeTxEvery, 15*time.Second)
	l.HTTPBatch = cmp.Or(l.HTTPBatch, 50)
	l.SocketBatch = cmp.Or(l.SocketBatch, 15)
	l.Messages = cmp.Or(l.Messages, 200)
	l.Inflight = cmp.Or(l.Inflight, 50)
	l.Subscriptions = cmp.Or(l.Subscriptions, 500)
	l.TotalSubscriptions = cmp.Or(l.TotalSubscriptions, 5000)
	l.Connections = cmp.Or(l.Connections, 255)
	l.Dials = cmp.Or(l.Dials, 255)
	l.Silence = cmp.Or(l.Silence, 120*time.Second)
	l.Idle = cmp.Or(l.Idle, 60*time.Second)
	l.Ban = cmp.Or(l.Ban, 60*time.Second)
	return l
}

func (t TierLimits) or(d TierLimits) TierLimits {
	return TierLimits{
		cmp.Or(t.Requests, d.Requests), cmp.Or(t.ReadWeight, d.ReadWeight),
		cmp.Or(t.Sends, d.Sends), cmp.Or(t.Transactions, d.Transactions),
		cmp.Or(t.ActiveOrders, d.ActiveOrders), cmp.Or(t.ActivePerMarket, d.ActivePerMarket),
		cmp.Or(t.PendingOrders, d.PendingOrders), cmp.Or(t.PendingPerMarket, d.PendingPerMarket),
		cmp.Or(t.TakerDelay, d.TakerDelay), cmp.Or(t.CancelDelay, d.CancelDelay),
	}
}

// of returns the figures of a tier, or nil for an unknown one.
func (l *Limits) of(t Tier) *TierLimits {
	switch t {
	case Standard:
		return &l.Standard
	case Plus:
		return &l.Plus
	case Premium:
		return &l.Premium
	case Builder:
		return &l.Builder
	}
	return nil
}

// exceeds reports whether n is over a limit that may be None.
func exceeds(n, limit int) bool { return limit > 0 && n > limit }

// SetLimits changes figures while the venue runs. What has been spent stays spent. The function
// is given the figures in force, and must not call the venue.
func (v *Venue) SetLimits(change func(*Limits)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	change(&v.limits)
	v.limits = v.limits.withDefaults()
	for _, s := range v.sockets {
		s.watchIdle()
	}
}
