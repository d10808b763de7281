package tx

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx/internal/life"
	"github.com/paceline/paceline/tx/internal/nonce"
)

const (
	// maxEnded is how many ended orders are remembered, so that late news cannot bring them back.
	maxEnded = 4096
	// maxUnconfirmed bounds the orders and the attempts that await news, for a venue that gives none.
	maxUnconfirmed = 1 << 14
	// clockError is how far our idea of the venue's time may be out.
	clockError = 2 * time.Second
)

// orders is the account's orders, by each name that the venue may use.
type orders struct {
	open     map[*Order]struct{}
	ended    []*Order // oldest first
	byClient map[model.ClientOrderIndex]*Order
	byIndex  map[model.OrderIndex]*Order

	started   time.Time // by the venue's clock
	lastStamp int64     // of the latest client index
	confirmed bool      // the venue has shown an order or a transaction, so it is one that does
}

func newOrders(started time.Time) orders {
	return orders{
		open: map[*Order]struct{}{}, byClient: map[model.ClientOrderIndex]*Order{}, byIndex: map[model.OrderIndex]*Order{},
		started: started,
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
	slices.SortFunc(list, func(a, b *Order) int { return cmp.Compare(a.born, b.born) })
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
func (t *Trader) newClientIndex() model.ClientOrderIndex {
	for s := &t.orders; ; {
		s.lastStamp = max(s.lastStamp+1, time.Now().UnixNano()/int64(stampUnit))
		i := model.ClientOrderIndex(s.lastStamp%(1<<40)<<8 | int64(t.keys[0].Index))
		if i != 0 && s.byClient[i] == nil {
			return i
		}
	}
}

// track starts to follow an order.
func (t *Trader) track(o *Order, phase life.Phase) {
	o.born, o.phase, o.since = t.turn(), phase, time.Now()
	t.orders.open[o] = struct{}{}
	if holder := t.orders.byClient[o.client]; o.client != 0 && (holder == nil || holder.phase == life.Ended) {
		t.orders.byClient[o.client] = o
	}
}

// source is where a row comes from.
type source uint8

const (
	fromUpdate   source = iota // the stream
	fromSnapshot               // the stream, on subscribing
	fromRead                   // REST, which may trail the truth
)

// find returns the handle of the order in a row, if there is one.
func (s *orders) find(row *model.Order, from source) *Order {
	if o := s.byIndex[row.Index]; o != nil && !errors.Is(o.err, ErrUntracked) {
		return o
	}
	o := s.byClient[row.ClientIndex]
	switch {
	case o == nil || o.index != 0 || o.phase == life.Ended || o.state.Market != row.Market:
		return nil
	case o.placed == nil || !o.named:
		return o
	case !o.placed.inDoubt() || o.state.Side != row.Side:
		return nil
	case !o.state.ReduceOnly && o.modified == nil && o.trim == nil && !o.state.Size.Equal(row.Size): // another program's
		return nil
	case from == fromUpdate || !row.Final():
		return o
	}
	// The row may be of an older order with that client index. Those that ended while the trader
	// was open are known by their indexes, so only those from just before can be mistaken for ours.
	changed := cmp.Or(row.TransactionTime, row.UpdatedAt)
	switch signed, executed := o.placed.attempts[0].Tx.venueAt, o.placed.executedAt; {
	case !executed.IsZero() && !changed.Before(executed):
	case changed.Before(signed.Add(-clockError)) || changed.Before(s.started.Add(clockError)):
		return nil
	}
	return o
}

// nameByEvent gives an order the index that its transaction's event names.
func (s *orders) nameByEvent(a *Action, tx *model.Tx) {
	event, _ := tx.Event() // without one, the order is known by its client index
	if o, made := a.orders[0], event.Taker; made.Index != 0 && made.ClientIndex == o.client && s.byIndex[made.Index] == nil {
		o.index, s.byIndex[made.Index] = made.Index, o
	}
}

// observe takes in an order as the venue showed it at some time, or later.
func (t *Trader) observe(row *model.Order, from source, at time.Time) {
	if row.Account != 0 && row.Account != t.cfg.Account || row.Index == 0 && row.ClientIndex == 0 {
		return
	}
	stream := &t.streams.orders
	t.orders.confirmed = true
	o := t.orders.find(row, from)
	switch {
	case o == nil && from == fromRead && (row.Final() || stream.state != streamDown): // the stream would have shown it
		return
	case o == nil:
		o = &Order{t: t, client: row.ClientIndex}
		if from != fromUpdate { // the position has its fills already
			o.state = *row
		}
		t.track(o, life.Live)
	case o.phase == life.Ended:
		return
	case o.phase == life.Gone && from == fromRead && !row.Final(): // most likely the read trails
		if stream.live() && o.watched != stream.watch() && at.After(stream.since) { // but the snapshot may be wrong
			stream.missed(never)
		}
		return
	case o.phase == life.Gone && from == fromSnapshot:
		o.move(life.Restore)
	}

	known, shown := &o.state, o.state.Status != model.OrderInProgress
	// The stream keeps order, and so counts for more than a time on a clock that can step back.
	earlier := from == fromRead && !row.TransactionTime.IsZero() && row.TransactionTime.Before(known.TransactionTime)
	older := row.Filled.LessThan(known.Filled) || earlier && row.Filled.Equal(known.Filled)
	news := row.Final() || !shown || row.Filled.GreaterThan(known.Filled) || row.TransactionTime.After(known.TransactionTime)
	switch {
	case from != fromRead:
		o.watched = stream.watch()
	case stream.state == streamDown:
	case o.watched != stream.watch() && !row.Final(): // the snapshot lacked it, so one of the two is wrong
		stream.missed(row.TransactionTime)
		return
	case o.watched == stream.watch() && news:
		stream.missed(row.TransactionTime)
	}
	if row.Index != 0 {
		o.index, t.orders.byIndex[row.Index] = row.Index, o
	}
	if row.Final() || !older && (news || from != fromRead || !stream.live()) {
		t.restate(o, row)
	}
	if o.move(life.Show); o.heard.Before(at) {
		o.heard = at
	}
	if o.placed != nil {
		t.placedByEvidence(o.placed)
	}
	if m := o.modified; m != nil && m.job == nil && m.inDoubt() && m.change.shownBy(row) && o.state.Price.Equal(row.Price) {
		t.conclude(m, nil)
	}
	if row.Final() {
		t.end(o, nil)
	}
}

func (t *Trader) restate(o *Order, row *model.Order) {
	if fill := row.Filled.Sub(o.state.Filled); fill.IsPositive() {
		t.cfg.Budget.Volume().Earned()
		if m, err := t.cfg.Markets.ByID(row.Market); err == nil && m.Type != model.Spot && row.Type != model.TWAPSubOrder {
			t.positions.filled(o, row.Market, row.Side, fill)
		}
	}
	o.state, o.liveAt = *row, cmp.Or(o.liveAt, time.Now())
	o.changes++
	o.wake()
}

// placedByEvidence concludes a transaction whose order the venue has shown.
func (t *Trader) placedByEvidence(a *Action) {
	if a.done {
		return
	}
	open := slices.DeleteFunc(slices.Clone(a.attempts), func(at *attempt) bool { return at.Fate == nonce.Void })
	if len(open) == 1 { // otherwise it is not plain which nonce it used
		open[0].Tx.key.nonces.Executed(open[0].Nonce, open[0], 0)
		defer t.review(open[0].Tx.key)
	}
	t.conclude(a, nil)
}

// end finishes an order, and whatever still waits to be sent for it.
func (t *Trader) end(o *Order, err error) {
	if o.phase == life.Ended {
		return
	}
	o.move(life.End)
	if o.err = err; err != nil && !errors.Is(err, ErrUntracked) {
		o.state.Status = model.OrderCanceled
	}
	o.changes++
	o.wake()
	t.halt.wake()
	o.endedAt = time.Now()
	t.noteEnd(o)
	t.orders.retire(o)
	if o.over() {
		t.dropJobs(o)
	}
}

func (s *orders) retire(o *Order) {
	delete(s.open, o)
	if o.placed == nil || len(o.placed.attempts) > 0 { // no news can come of one that never left
		if s.ended = append(s.ended, o); len(s.ended) <= maxEnded {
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

// bound gives up on the oldest of the orders that the venue has never shown, if they are too many.
func (t *Trader) bound() {
	if len(t.orders.open) <= maxUnconfirmed {
		return
	}
	unseen := t.orders.list(func(o *Order) bool { return o.state.Index == 0 && o.placed != nil && o.placed.job == nil })
	for _, o := range unseen[:max(len(unseen)-maxUnconfirmed*3/4, 0)] {
		t.conclude(o.placed, ErrUntracked)
		t.end(o, ErrUntracked)
	}
}
