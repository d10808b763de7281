package tx

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx/sign"
)

// maxFinished is how many ended orders are remembered, so that late news cannot bring them back.
const maxFinished = 4096

// book is what the trader knows of the account's orders and transactions.
type book struct {
	open     map[*Order]struct{}
	finished []*Order // oldest first
	byClient map[model.ClientOrderIndex]*Order
	byIndex  map[model.OrderIndex]*Order
	pending  map[sign.Hash]*Action // left, and no outcome yet

	// byClient has the client index of every order that was made since this time.
	knownSince time.Time

	lastStamp  int64     // of the latest client index
	subscribed bool      // the order stream has given a snapshot
	streamed   bool      // it has carried news, so its silence means something
	outage     bool      // it is down now
	outageAt   time.Time // when it last went down
}

func newBook() book {
	return book{
		open: map[*Order]struct{}{}, byClient: map[model.ClientOrderIndex]*Order{}, byIndex: map[model.OrderIndex]*Order{},
		pending: map[sign.Hash]*Action{}, knownSince: time.Now(),
	}
}

// Order returns the open or lately ended order with a client index, even if it has yet to leave.
func (t *Trader) Order(i model.ClientOrderIndex) (*Order, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	o, ok := t.byClient[i]
	return o, ok
}

// OpenOrders returns the orders that are not known to have ended, oldest first. They include those
// still on their way, and those that the account had before or that other programs placed.
func (t *Trader) OpenOrders() []*Order {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.openOrders(func(o *Order) bool { return !o.unlisted })
}

func (t *Trader) openOrders(keep func(*Order) bool) []*Order {
	var orders []*Order
	for o := range t.open {
		if keep(o) {
			orders = append(orders, o)
		}
	}
	slices.SortFunc(orders, func(a, b *Order) int { return cmp.Compare(a.born.tick, b.born.tick) })
	return orders
}

// stampUnit is shorter than any tier allows between orders, so stamps do not run ahead of the clock.
// Forty bits of it come round after 254 days, and an order lives for 30 at most.
const stampUnit = 20 * time.Microsecond

// newClientIndex returns 40 bits of the clock and then the first key's index, so that neither a
// restart nor a program with other keys repeats it.
func (t *Trader) newClientIndex(now time.Time) model.ClientOrderIndex {
	for {
		t.lastStamp = max(t.lastStamp+1, now.UnixNano()/int64(stampUnit))
		i := model.ClientOrderIndex(t.lastStamp%(1<<40)<<8 | int64(t.keys[0].Index))
		if i != 0 && t.byClient[i] == nil {
			return i
		}
	}
}

// track starts to follow an order.
func (t *Trader) track(o *Order) {
	o.born = t.now()
	t.open[o] = struct{}{}
	holder := t.byClient[o.client]
	if holder == nil {
		o.soleSince = t.knownSince
	}
	if o.client != 0 && (holder == nil || holder.done) {
		t.byClient[o.client] = o
	}
}

// observe takes in an order's state, as the venue had it at a moment or later.
func (t *Trader) observe(state *model.Order, asOf moment) {
	if state.Account != 0 && state.Account != t.cfg.Account || state.Index == 0 && state.ClientIndex == 0 {
		return
	}
	o := t.handleOf(state)
	if o.over() {
		return
	}
	stale := asOf.tick < o.heard.tick || state.Filled.LessThan(o.state.Filled) ||
		!state.TransactionTime.IsZero() && state.TransactionTime.Before(o.state.TransactionTime)
	o.heard, o.suspect, o.unlisted = t.now(), false, false
	if stale && !state.Final() {
		return
	}
	if state.Filled.GreaterThan(o.state.Filled) {
		t.cfg.Budget.Volume().Earned()
	}
	if o.state = *state; state.Index != 0 {
		t.byIndex[state.Index] = o
	}
	if o.placed != nil {
		t.applied(o.placed, nil)
	}
	if state.Final() {
		t.end(o, nil)
	} else {
		o.changes++
		o.wake()
	}
}

// handleOf returns the handle of an order that the venue shows, and makes one if there is none.
func (t *Trader) handleOf(state *model.Order) *Order {
	if o := t.byIndex[state.Index]; o != nil && (!o.done || o.over()) {
		return o
	}
	if o := t.byClient[state.ClientIndex]; o != nil && o.state.Index == 0 && !o.done && o.left() && o.state.Market == state.Market {
		return o
	}
	o := &Order{t: t, client: state.ClientIndex}
	t.track(o)
	return o
}

// end finishes an order, and whatever still waits to be sent for it.
func (t *Trader) end(o *Order, err error) {
	if o.done {
		return
	}
	o.done, o.err = true, err
	if err != nil && !errors.Is(err, ErrUntracked) {
		o.state.Status = model.OrderCanceled
	}
	o.changes++
	o.wake()
	t.changed.wake()
	delete(t.open, o)
	if o.over() {
		t.dropJobs(o)
	}

	if t.finished = append(t.finished, o); len(t.finished) > maxFinished {
		old := t.finished[0]
		t.finished[0], t.finished = nil, t.finished[1:]
		if t.byClient[old.client] == old {
			delete(t.byClient, old.client)
			t.knownSince = slices.MaxFunc([]time.Time{t.knownSince, old.madeBy()}, time.Time.Compare)
		}
		if t.byIndex[old.state.Index] == old {
			delete(t.byIndex, old.state.Index)
		}
	}
}
