package tx

import (
	"cmp"
	"slices"
	"time"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx/internal/life"
)

const (
	// maxEnded is how many ended orders are remembered, so that late news cannot bring them back.
	maxEnded = 4096
	// maxUnconfirmed bounds the orders and the attempts that await news, for a venue that gives none.
	maxUnconfirmed = 1 << 14
)

// orders is the account's orders, by each name that the venue may use.
type orders struct {
	t        *Trader
	open     map[*Order]struct{}
	ended    []*Order // oldest first
	byClient map[model.ClientOrderIndex]*Order
	byIndex  map[model.OrderIndex]*Order

	started      time.Time // by the venue's clock
	lastStamp    int64     // of the latest client index
	venueReports bool      // the venue has shown an order or a transaction, so it is one that does
}

func newOrders(t *Trader) orders {
	return orders{
		t: t, started: t.clock.Now(),
		open: map[*Order]struct{}{}, byClient: map[model.ClientOrderIndex]*Order{}, byIndex: map[model.OrderIndex]*Order{},
	}
}

// Order returns the open or lately ended order with a client index, even if it has yet to leave.
func (t *Trader) Order(i model.ClientOrderIndex) (*Order, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	o, ok := t.orders.byClient[i]
	return o, ok
}

// OpenOrders returns the orders that are not known to be off the book, oldest first. They include
// those still on their way, and those that the account had before or that other programs placed.
func (t *Trader) OpenOrders() []*Order {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.orders.list(func(o *Order) bool { return o.phase < life.Gone })
}

// list returns the orders that have not ended and pass a test, oldest first.
func (s *orders) list(keep func(*Order) bool) (list []*Order) {
	for o := range s.open {
		if keep(o) {
			list = append(list, o)
		}
	}
	slices.SortFunc(list, func(a, b *Order) int { return cmp.Compare(a.serial, b.serial) })
	return list
}

func (s *orders) any(test func(*Order) bool) bool {
	for o := range s.open {
		if test(o) {
			return true
		}
	}
	return false
}

// stampUnit is shorter than any tier allows between orders, so stamps do not run ahead of the clock.
// Forty bits of it come round after 254 days, and an order lives for 30 at most.
const stampUnit = 20 * time.Microsecond

// newClientIndex returns 40 bits of the clock and then the first key's index, so that neither a
// restart nor a program with other keys repeats it.
func (s *orders) newClientIndex() model.ClientOrderIndex {
	for {
		s.lastStamp = max(s.lastStamp+1, time.Now().UnixNano()/int64(stampUnit))
		i := model.ClientOrderIndex(s.lastStamp%(1<<40)<<8 | int64(s.t.keys[0].Index))
		if i != 0 && s.byClient[i] == nil {
			return i
		}
	}
}

// track starts to follow an order.
func (s *orders) track(o *Order, phase life.Phase) {
	o.serial, o.phase, o.since = s.t.nextSerial(), phase, time.Now()
	s.open[o] = struct{}{}
	if holder := s.byClient[o.client]; o.client != 0 && (holder == nil || holder.phase == life.Ended) {
		s.byClient[o.client] = o
	}
}

// retire moves an order from the open ones to the ended, and forgets the oldest of those.
func (s *orders) retire(o *Order) {
	delete(s.open, o)
	if o.placed == nil || len(o.placed.attempts) > 0 { // no news can come of one that never left
		s.ended = append(s.ended, o)
		if len(s.ended) <= maxEnded {
			return
		}
		o, s.ended[0], s.ended = s.ended[0], nil, s.ended[1:]
	}
	if s.byClient[o.client] == o {
		delete(s.byClient, o.client)
	}
	if s.byIndex[o.index] == o {
		delete(s.byIndex, o.index)
	}
}

// forgetOldest gives up on the oldest of the orders that the venue has never shown, if they are too many.
func (s *orders) forgetOldest() {
	if len(s.open) <= maxUnconfirmed {
		return
	}
	unseen := s.list(func(o *Order) bool { return o.state.Index == 0 && o.placed != nil && !o.placed.sending() })
	for _, o := range unseen[:max(len(unseen)-maxUnconfirmed*3/4, 0)] {
		o.placed.conclude(ErrUntracked)
		o.end(ErrUntracked)
	}
}
