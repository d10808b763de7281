package lightertest

import (
	"cmp"
	"time"

	"github.com/paceline/paceline/venue/lighter/lightertest/internal/agenda"
)

// firstOrderIndex is where the venue's order indexes start, and the client's end.
const firstOrderIndex = 1 << 48

const (
	limitOrder = iota
	marketOrder
	stopLoss
	stopLossLimit
	takeProfit
	takeProfitLimit
	twap
	twapSlice
)

const (
	immediateOrCancel = iota
	goodTillTime
	postOnly
)

const (
	inProgress        = "in-progress"
	pending           = "pending"
	open              = "open"
	filled            = "filled"
	canceled          = "canceled"
	canceledPostOnly  = "canceled-post-only"
	canceledReduce    = "canceled-reduce-only"
	canceledPosition  = "canceled-position-not-allowed"
	canceledMargin    = "canceled-margin-not-allowed"
	canceledSlippage  = "canceled-too-much-slippage"
	canceledLiquidity = "canceled-not-enough-liquidity"
	canceledSelfTrade = "canceled-self-trade"
	canceledExpired   = "canceled-expired"
	canceledOCO       = "canceled-oco"
	canceledChild     = "canceled-child"
	canceledBalance   = "canceled-invalid-balance"
)

// statuses lists them by number.
var statuses = []string{
	inProgress, pending, open, filled, canceled, canceledPostOnly, canceledReduce, canceledPosition,
	canceledMargin, canceledSlippage, canceledLiquidity, canceledSelfTrade, canceledExpired, canceledOCO, canceledChild,
	"canceled-liquidation", canceledBalance,
}

// A triggerStatus is what an order waits for, numbered as in a transaction's event.
type triggerStatus int

const (
	triggerNone triggerStatus = iota
	triggerReady
	triggerMark
	triggerTWAP
	triggerParent
)

// Order is an order as the venue holds it.
type Order struct {
	// Index rises with time for a market's asks, and falls for its bids.
	Index, ClientIndex int64
	Account            int64
	Market             int
	Ask                bool
	// Type and TimeInForce are numbered as in a transaction. Type 7 is a slice of a TWAP.
	Type, TimeInForce int
	ReduceOnly        bool
	Price, Trigger    int64
	// Size is the whole size, of which Filled has traded. A TWAP's Filled is the sum of its slices'.
	Size, Filled int64
	// Expiry is in Unix milliseconds.
	Expiry int64
	// Status is spelled as on the wire: "pending", "open", "filled", "canceled-post-only" and so on.
	Status string
	// Removed came off the order without trading: a self-trade's overlap, or what a TWAP's slices missed.
	Removed int64
	// Parent is the index of a child's parent, or of a slice's TWAP.
	Parent int64
}

// Live reports whether the order can still trade.
func (o Order) Live() bool { return o.Status == inProgress || o.Status == pending || o.Status == open }

// Remaining is what is left of the order, or was when it ended.
func (o Order) Remaining() int64 { return o.Size - o.Filled - o.Removed }

// terms are the attributes that an order keeps, until a modify replaces them.
type terms struct {
	onSelfTrade                    int64
	selfIsWallet                   bool
	integrator, takerFee, makerFee int64
}

type order struct {
	Order
	terms
	account  *account
	market   *market
	position *position

	children      [2]*order
	sibling       *order
	twap          *order // of a slice
	triggerStatus triggerStatus

	counted       orderCounts // what it adds to the caps
	resting       bool
	locked        int64 // of a spot balance
	place         int64 // its number in the market's queue
	filledValue   int64
	version       int64
	createRank    int64 // rises with each order that is created
	finishRank    int64 // and with each that finishes
	triggeredAt   int64
	height        int64
	createdAt     time.Time
	updatedAt     time.Time
	expiry, slice *agenda.Event
	frozen        *order // a copy for snapshots, until it changes
}

func (o *order) conditional() bool { return o.Type >= stopLoss && o.Type <= takeProfitLimit }
func (o *order) stops() bool       { return o.Type == stopLoss || o.Type == stopLossLimit }
func (o *order) dormant() bool     { return o.triggerStatus == triggerParent }

func (o *order) hasLimit() bool {
	return o.Type == limitOrder || o.Type == stopLossLimit || o.Type == takeProfitLimit
}

// fillable is how much of the order may trade now.
func (o *order) fillable() int64 {
	if o.ReduceOnly {
		return min(o.Remaining(), o.position.reducible(o.Ask))
	}
	return o.Remaining()
}

// takeWholePosition gives a reduce-only order that has no size that of the position, as far as the
// market's largest order allows.
func (o *order) takeWholePosition() {
	o.Size = cmp.Or(o.Size, min(o.position.reducible(o.Ask), o.market.maxSize(o.Price)))
}

// allowsAmount reports whether the order may have a price and a size, which is 0 if it has none yet.
func (o *order) allowsAmount(price, size int64) bool {
	m, exempt := o.market, size == 0 || o.TimeInForce == immediateOrCancel || o.Type == twap
	return size <= m.maxSize(price) && (exempt || size >= m.MinSize && m.value(price, size) >= minOrderValue)
}

// countAs changes what the order adds to the caps.
func (o *order) countAs(c orderCounts) {
	for _, total := range []*orderCounts{&o.account.counts, &o.position.counts} {
		total.active += c.active - o.counted.active
		total.pending += c.pending - o.counted.pending
	}
	o.counted = c
}

// register gives an order its index, and makes it live.
func (v *Venue) register(o *order) {
	m, p := o.market, o.position
	v.lastOrder++
	o.place = m.nextPlace(o.Ask)
	o.Index, o.Status, o.createRank, o.createdAt = m.orderIndex(o.place), open, v.lastOrder, v.txTime()
	o.account.orders[o.Index] = o
	if o.ClientIndex != 0 {
		o.account.orders[o.ClientIndex] = o
	}
	m.orders++
	p.orders++
	for _, child := range o.children {
		if child != nil {
			child.Parent = o.Index
		}
	}
	if o.conditional() {
		o.Status = pending
		m.untriggered = append(m.untriggered, o)
	}
	if o.ReduceOnly && !o.dormant() {
		p.reducers = append(p.reducers, o)
	}
	if o.Expiry != 0 {
		o.expiry = v.atClock(time.UnixMilli(o.Expiry).Add(v.cfg.Readings.ExpirySweep), func() {
			v.cancel(o, canceledExpired)
			v.publish(m)
		})
	}
	v.changed(o)
}

func (v *Venue) changed(o *order) {
	o.updatedAt, o.height, o.frozen = v.txTime(), v.height(), nil
	addOnce(&v.newsOf(o.account).orders, o)
	v.emit(o.account, Event{Kind: OrderChanged, Order: o.Order})
}

func (v *Venue) rest(o *order) {
	o.resting = true
	o.countAs(orderCounts{active: 1})
	o.market.side(o.Ask).edit(o.Price, func(l *level) {
		l.orders = append(l.orders, o)
		l.resting += o.Remaining()
	})
	v.lock(o, o.Remaining())
}

// shrink takes a size, which is about to come off an order's remainder, out of the book.
func (v *Venue) shrink(o *order, size int64) {
	if !o.resting {
		return
	}
	o.resting = size < o.Remaining()
	o.market.side(o.Ask).edit(o.Price, func(l *level) {
		l.resting -= size
		if !o.resting {
			remove(&l.orders, o)
		}
	})
	v.lock(o, o.Remaining()-size)
}

func (v *Venue) unrest(o *order) { v.shrink(o, o.Remaining()) }

// finish ends an order in matching, which wakes its children if it has filled at all.
func (v *Venue) finish(o *order, status string) { v.end(o, status, o.Filled) }

// cancel ends an order, which may be nil, in any other way. Its children go too, whatever it has filled.
func (v *Venue) cancel(o *order, status string) { v.end(o, status, 0) }

// cancelIfLapsed cancels an order that is about to trade or fire, if it has expired or its account's
// deadline has passed. It reports whether it did.
func (v *Venue) cancelIfLapsed(o *order) bool {
	switch {
	case v.passed(o.Expiry):
		v.cancel(o, canceledExpired)
	case v.overdue(o.account):
		v.cancel(o, canceled)
	}
	return !o.Live()
}

func (v *Venue) end(o *order, status string, childSize int64) {
	if o == nil || !o.Live() {
		return
	}
	a := o.account
	v.unrest(o)
	if o.Status == pending {
		remove(&o.market.untriggered, o)
	}
	if o.ReduceOnly {
		remove(&o.position.reducers, o)
	}
	delete(a.orders, o.Index)
	delete(a.orders, o.ClientIndex)
	o.countAs(orderCounts{})
	o.market.orders--
	o.position.orders--
	v.agenda.Cancel(o.expiry)
	v.agenda.Cancel(o.slice)
	o.expiry, o.slice = nil, nil
	v.lastFinish++
	o.Status, o.finishRank, a.lastFinish = status, v.lastFinish, v.lastFinish
	a.finished.add(o, v.cfg.History)
	v.changed(o)

	for _, child := range o.children {
		if child != nil && child.Live() && childSize > 0 {
			v.wake(child, childSize)
		} else {
			v.cancel(child, canceledChild)
		}
	}
}
