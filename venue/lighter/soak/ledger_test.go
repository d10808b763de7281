package soak

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/shopspring/decimal"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

// ledger holds what the programs asked for, beside what the venue did.
type ledger struct {
	requests  map[int64]*request // by size
	orders    map[int64]*order   // by the venue's index
	live      map[*order]bool    // those that the venue has open
	handles   map[*tx.Order]*order
	positions [busyMarkets]timeline[int64]
}

func newLedger() ledger {
	l := ledger{requests: map[int64]*request{}, orders: map[int64]*order{}, live: map[*order]bool{}, handles: map[*tx.Order]*order{}}
	for i := range l.positions {
		l.positions[i].add(0)
	}
	return l
}

// A request is one order, group or modify that a program asked for. Each has a size of its own, by
// which the venue's records show it whatever else is the same, and is printed as #size.
type request struct {
	size       int64
	called     time.Time
	client     *client
	reduceOnly bool
	rests      bool     // of a reduce-only order: it simply rests, and so is not urgent
	modifies   *order   // nil unless it is a modify
	price      int64    // of a modify
	orders     []*order // those that it places

	accepted bool   // by the venue, whatever it answered
	effects  int    // how often the sequencer has applied it
	version  int    // of a modify that was applied: its place in the order's states
	denied   string // what the client said, if it said that the request took no effect
}

// subject is the request under which the journal files this one: a modify goes with its order.
func (r *request) subject() *request {
	if r.modifies != nil {
		return r.modifies.request
	}
	return r
}

// order returns the request's order with a client index.
func (r *request) order(clientIndex int64) *order {
	i := slices.IndexFunc(r.orders, func(o *order) bool { return o.clientIndex == clientIndex })
	if i < 0 {
		i, r.orders = len(r.orders), append(r.orders, &order{request: r, clientIndex: clientIndex})
	}
	return r.orders[i]
}

// An order is one that was asked for, whether or not it reached the book.
type order struct {
	request     *request
	clientIndex int64
	states      timeline[sim.Order] // at the venue
	born        time.Time           // when it reached the book
	lastFill    time.Time
	unwanted    bool // some call has asked for its cancel
	freed       bool // its client index has been offered for reuse
}

func (o *order) landed() bool { return len(o.states) > 0 }
func (o *order) isLive() bool { return o.landed() && o.states.now().Live() }

// namedBy reports whether a cancel or a modify names an order that has landed, by either index.
func (o *order) namedBy(t sim.Tx) bool {
	return t.Order == o.clientIndex || t.Order == o.states.now().Index
}

func (o *order) String() string {
	return fmt.Sprintf("order #%d (client index %d)", o.request.size, o.clientIndex)
}

// atVenue describes the order's true state.
func (o *order) atVenue() string {
	if !o.landed() {
		return "not on the book"
	}
	return fmt.Sprint(venueOrder(o.states.now()), " since ", clock(o.states[len(o.states)-1].at))
}

type venueOrder sim.Order

func (o venueOrder) String() string {
	return fmt.Sprintf("%s, %d of %d filled at %d, index %d", o.Status, o.Filled, o.Size, o.Price, o.Index)
}

// requestOf returns the request that a transaction carries out. It is nil for a cancel, and for the
// modify with which the trader trims an entry that it is cancelling, whose size can be any.
func (l *ledger) requestOf(t sim.Tx) *request {
	r := l.requests[t.Size]
	if r == nil || (t.Type == sim.TxModify) != (r.modifies != nil) {
		return nil
	}
	if o := r.modifies; o != nil && (r.price != t.Price || o.landed() && !o.namedBy(t)) {
		return nil
	}
	return r
}

// changed enters an order's new state, and returns the order. It is nil if nobody asked for it.
func (l *ledger) changed(state sim.Order, cause sim.Tx) *order {
	o := l.orders[state.Index]
	if o == nil {
		r := l.requestOf(cause)
		if r == nil {
			return nil
		}
		if o = r.order(state.ClientIndex); o.landed() { // it was applied twice
			o = &order{request: r, clientIndex: state.ClientIndex}
		}
		l.orders[state.Index], o.born = o, time.Now()
	}
	if state.Filled > 0 && (!o.landed() || state.Filled > o.states.now().Filled) {
		o.lastFill = time.Now()
	}
	o.states.add(state)
	if l.live[o] = true; !state.Live() {
		delete(l.live, o)
	}
	return o
}

// named returns the live order that a cancel or a modify names, or nil.
func (l *ledger) named(t sim.Tx) *order {
	for o := range l.live {
		if o.namedBy(t) {
			return o
		}
	}
	return nil
}

// identify returns the order that a handle stands for, or nil for an exit whose group is still being placed.
func (l *ledger) identify(h *tx.Order, state sim.Order) *order {
	if o := l.handles[h]; o != nil {
		return o
	} else if state.Index != 0 {
		return l.orders[state.Index]
	} else if r := l.requests[state.Size]; r != nil && r.modifies == nil {
		return r.order(state.ClientIndex)
	}
	return nil
}

// prune forgets what has ended. The client must agree with the venue.
func (l *ledger) prune() {
	clear(l.requests)
	maps.DeleteFunc(l.orders, func(_ int64, o *order) bool { return !o.isLive() })
	maps.DeleteFunc(l.handles, func(_ *tx.Order, o *order) bool { return !o.isLive() })
	for i := range l.positions {
		l.positions[i].forgetBefore(time.Now().Add(-time.Minute))
	}
}

// inTicks returns what a handle shows, in the venue's terms.
func inTicks(o model.Order, m model.Market) sim.Order {
	return sim.Order{
		Index: int64(o.Index), ClientIndex: int64(o.ClientIndex), Market: int(o.Market), Status: string(o.Status),
		Price: priceInTicks(o.Price, m), Size: sizeInTicks(o.Size, m), Filled: sizeInTicks(o.Filled, m),
	}
}

func priceInTicks(price decimal.Decimal, m model.Market) int64 {
	return price.Shift(int32(m.PriceDecimals)).IntPart()
}

func sizeInTicks(size decimal.Decimal, m model.Market) int64 {
	return size.Shift(int32(m.SizeDecimals)).IntPart()
}

func sameState(a, b sim.Order) bool {
	return a.Index == b.Index && a.Status == b.Status && a.Price == b.Price && a.Size == b.Size && a.Filled == b.Filled
}

// A timeline is the values that something has had, oldest first.
type timeline[T any] []struct {
	at    time.Time
	value T
}

func (t *timeline[T]) add(value T) { *t = append(*t, timeline[T]{{time.Now(), value}}...) }

func (t timeline[T]) now() T { return t[len(t)-1].value }

// find returns the place of the latest value that matches, or -1.
func (t timeline[T]) find(match func(T) bool) int {
	for i, entry := range slices.Backward(t) {
		if match(entry.value) {
			return i
		}
	}
	return -1
}

// heldUntil returns when the value in a place gave way to the next, or now. For -1 that is when the first came.
func (t timeline[T]) heldUntil(i int) time.Time {
	if i+1 == len(t) {
		return time.Now()
	}
	return t[i+1].at
}

func (t *timeline[T]) forgetBefore(at time.Time) {
	for len(*t) > 1 && (*t)[1].at.Before(at) {
		*t = (*t)[1:]
	}
	*t = slices.Clone(*t)
}
