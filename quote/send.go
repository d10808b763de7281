package quote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx"
	"github.com/paceline/paceline/tx/sign"
)

const (
	// sendWithin is how long a change may wait in the trader's queue. After that it is out of date, and
	// in the way of other orders.
	sendWithin = time.Second
	// cancelStagger has cancels, each on its own goroutine, join the trader's queue in order.
	cancelStagger = 100 * time.Microsecond
)

// send starts a change. With orCancel, a modify that fails has its order cancelled. The market's lock is held.
//
// Quotes expire when they meet another order of the account. By the venue's default they would cancel it.
func (q *Quoter) send(s *side, c change, orCancel bool, now time.Time) {
	m, o := s.market, c.order
	size, price := m.Size(c.to.total), m.Price(c.to.depth.price())
	if o == nil {
		o = &order{side: s, index: q.newIndex(now), shown: terms{depth: c.to.depth}}
		s.orders = append(s.orders, o)
		q.slots--
		listed, _ := q.account.Markets.ByID(m.ID) // for its status today; a market is never delisted
		r := tx.Limit(listed, s.side, size, price).PostOnly().ClientIndex(o.index).OnSelfTrade(sign.ExpireTaker).Within(sendWithin)
		q.running.Go(func() { q.place(o, r) })
	} else {
		r := tx.Modify(o.handle, size, price).OnSelfTrade(sign.ExpireTaker).Within(sendWithin)
		if orCancel {
			r = r.OrCancel()
		}
		q.running.Go(func() { q.modify(o, r) })
	}
	o.rank, o.target, o.changing = c.rank, c.to, now
}

// update changes an order under its market's lock, and has the next round look at the result.
func (q *Quoter) update(o *order, change func()) {
	m := o.side.market
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	signal(q.news)
}

func (q *Quoter) place(o *order, r tx.OrderRequest) {
	handle, err := q.account.Trader.Place(q.alive, r)
	if handle == nil {
		q.update(o, func() { q.end(o, err) })
		return
	}
	q.update(o, func() { o.handle = handle })
	q.follow(o, handle)
}

// follow keeps an order's record up to date until it ends.
func (q *Quoter) follow(o *order, handle *tx.Order) {
	var (
		last model.Order
		err  error
	)
	for last, err = range handle.Updates(q.alive) {
		q.update(o, func() {
			placing, filled := o.shown.total == 0, o.filled
			state := handle.State() // a modify may have shown a later one
			if state.Status == model.OrderInProgress {
				return
			}
			o.show(&state)
			if placing && !state.Final() {
				q.changed(o)
			}
			if o.filled > filled {
				q.pace.earned.Store(true)
			}
		})
	}
	if err == nil && last.Status != model.OrderFilled {
		err = &EndedError{last.Status}
	}
	q.update(o, func() { q.end(o, err) })
}

func (q *Quoter) modify(o *order, r tx.ModifyRequest) {
	action, err := q.account.Trader.Modify(q.alive, r)
	if action != nil {
		err = action.Wait(q.alive)
	}
	q.update(o, func() {
		state := o.handle.State()
		if o.ended || state.Final() { // follow ends it
			return
		}
		o.show(&state)
		switch {
		case err == nil:
			q.changed(o)
		case errors.Is(err, tx.ErrUntracked) || errors.Is(err, tx.ErrInvalid) || errors.Is(err, tx.ErrBecameCancel):
			q.failed(o, err)
			o.changing = o.changing.Add(-stuckAfter) // it is of no more use, so the next round cancels it
		default:
			q.failed(o, err)
			o.changing, o.target = time.Time{}, o.shown
		}
	})
}

// changed records that the venue shows an order's change.
func (q *Quoter) changed(o *order) {
	o.changing, o.target, o.side.market.err = time.Time{}, o.shown, nil
	delete(o.side.holds, o.rank)
}

// failed holds back the level that an order was sent to, since another try would most likely fail too.
func (q *Quoter) failed(o *order, err error) {
	s, upTo := o.side, farthest
	ended, _ := errors.AsType[*EndedError](err)
	switch {
	case errors.Is(err, tx.ErrClosed) || q.alive.Err() != nil || o.recall != nil || errors.Is(err, tx.ErrExpired): // no fault of the level's
		return
	case ended != nil && (ended.Status == model.OrderCanceledPostOnly || ended.Status == model.OrderCanceledSelfTrade):
		upTo = o.target.depth
	}
	if s.market.err == nil {
		q.account.Log.Warn().Err(err).Str("market", s.market.Symbol).Stringer("side", s.side).Msg("a quote failed, and will be tried again")
	}
	s.market.err = err
	s.fail(o.rank, upTo, time.Now())
}

// end records that an order is off the book, or never reached it.
func (q *Quoter) end(o *order, err error) {
	if err != nil {
		q.failed(o, err)
	}
	o.shown.total = o.filled
	o.ended, o.changing, o.target = true, time.Time{}, o.shown
	if o.recall != nil {
		o.recall()
	}
	if o.filled == o.base {
		o.side.orders = slices.DeleteFunc(o.side.orders, func(other *order) bool { return other == o })
	}
}

// departure is a cancel that a round has decided on.
type departure struct {
	order  *order
	handle *tx.Order
	wanted context.Context // until it is taken back
	rank   int
}

// cancel has an order cancelled at the end of the round, and reports whether that is new. The market's lock is held.
func (q *Quoter) cancel(o *order) bool {
	if o.ended || o.recall != nil {
		return false
	}
	handle := o.handle
	if handle == nil { // Place has yet to return, but the trader can withdraw the order or chase it
		handle, _ = q.account.Trader.Order(o.index)
		if handle == nil {
			return false
		}
	}
	d := departure{order: o, handle: handle}
	for _, other := range o.side.orders {
		if other.shown.depth < o.shown.depth {
			d.rank++
		}
	}
	d.wanted, o.recall = context.WithCancel(q.alive)
	q.leaving = append(q.leaving, d)
	return true
}

// sendCancels sends the round's cancels. Where they have to wait, the best quote of each side goes first.
func (q *Quoter) sendCancels() {
	slices.SortStableFunc(q.leaving, func(a, b departure) int { return cmp.Compare(a.rank, b.rank) })
	for i, d := range q.leaving {
		q.running.Go(func() {
			sleep(d.wanted, time.Duration(i)*cancelStagger)
			_, err := q.account.Trader.Cancel(d.wanted, d.handle)
			if !errors.Is(err, model.ErrNotSent) { // it has left, so the trader keeps at it
				return
			}
			sleep(d.wanted, sendWithin)
			q.update(d.order, func() { // a later round decides afresh
				d.order.recall()
				d.order.recall = nil
			})
		})
	}
	clear(q.leaving)
	q.leaving = q.leaving[:0]
}

// EndedError says that the venue, or another part of the program, cancelled a quote.
type EndedError struct{ Status model.OrderStatus }

func (e *EndedError) Error() string { return fmt.Sprintf("a quote ended as %s", e.Status) }
