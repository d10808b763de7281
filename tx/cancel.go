package tx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx/internal/life"
	"github.com/paceline/paceline/tx/internal/nonce"
	"github.com/paceline/paceline/tx/sign"
)

// goal is what is wanted of an order. [Order.converge] works towards it, whether or not anyone waits.
type goal uint8

const (
	goalKeep    goal = iota
	goalReprice      // a modify must take effect by the order's repriceBy, or else goalCancel
	goalCancel
)

// CancelRequest describes the cancel of one order.
type CancelRequest struct{ order *Order }

// Cancel is for a batch. To cancel one order alone, call [Trader.Cancel].
func Cancel(o *Order) CancelRequest { return CancelRequest{o} }

func (r CancelRequest) prepare(t *Trader) (*Action, error) {
	if err := t.checkOwn(r.order); err != nil {
		return nil, err
	}
	if r.order.needsTrim() { // a batch has one place for it, and the cancel follows if need be
		if a := r.order.newTrim(); a != nil {
			return a, nil
		}
	}
	return r.order.newCancel(), nil
}

func newCancel(r role, l lane, market model.MarketID, index func() int64) *Action {
	return &Action{
		role: r, kind: consts.TxCancelOrder, lane: l, market: market, reduces: true, maker: true,
		body: func(time.Time) sign.Body { return sign.CancelOrder{MarketIndex: int64(market), Index: index()} },
	}
}

func (o *Order) newCancel() *Action {
	a := newCancel(roleCancel, cancelLane, o.state.Market, o.ref)
	a.targets = []*Order{o}
	return a
}

// Cancel cancels an order, and waits for budget for as long as ctx allows. It sends nothing if the
// order has ended, or has not left and can be withdrawn. Once a cancel has left, the trader repeats
// it until the order is gone, whatever this call returns. The order may still fill first:
// [Order.Wait] tells.
//
// The venue would cancel a bracket's exits along with its entry. So the entry is first cut down to
// what it has filled, which ends it as filled and wakes the exits.
func (t *Trader) Cancel(ctx context.Context, o *Order) (*Action, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := cmp.Or(t.usable(ctx), t.checkOwn(o)); err != nil {
		return nil, model.NotSent(err)
	}
	return o.sendCancel(o.goal).sendShared(ctx) // the goal changes only once it leaves
}

// sendShared waits for the answer to an action that may be shared with other callers.
func (a *Action) sendShared(ctx context.Context) (*Action, error) {
	err := a.err
	if a.sending() {
		err = a.job.send(ctx)
	} else if a.mayHaveEffect() {
		err = nil
	}
	if err != nil && !errors.Is(err, model.ErrUnknown) {
		return nil, err
	}
	return a, err
}

// sendCancel sets the order's goal, and returns its cancel: the one under way, or else a new one.
func (o *Order) sendCancel(g goal) *Action {
	now := time.Now()
	o.goal = g
	if o.over() {
		o.goal = goalCancel // in case a snapshot has wrongly dropped it
	}
	if c := o.cancel; c != nil && c.role == roleCancel && !o.over() && (c.sending() && !c.job.batch || o.awaitsCancel(now)) {
		return c
	}
	// If no fill is known, a trim is for one that may be on its way, and is not worth the cancels' reserve.
	if o.needsTrim() && (o.trim == nil || o.trimLost(now) || !o.trim.sending() && !o.trim.mayHaveEffect()) {
		if spare, _ := o.t.cfg.Budget.Headroom(); spare > 0 || o.state.Filled.IsPositive() || !o.t.streams.orders.live() {
			o.sendTrim()
		} else {
			o.trim = nil
		}
	}
	a := o.newCancel()
	o.t.queue.submit(a)
	return a
}

// converge sends what the order's goal calls for, if anything.
func (o *Order) converge(now time.Time) {
	t := o.t
	if o.repriceFailed(now) || t.halt.underWay() && o.blocksHalt() {
		o.goal = goalCancel
	}
	if o.goal != goalCancel || !o.phase.AtRisk() {
		return
	}
	if o.trimLost(now) && o.cancels.due(now) {
		o.sendTrim()
	}
	c, closed := o.cancel, t.cancels.closedMarkets[o.state.Market]
	switch {
	case c.sending() && (!c.job.batch || c.onItsWay(now)), t.cancels.sendingAll(o.state.Market):
	case o.provenCancelled():
		if !t.streams.orders.live() || c.latest().overdue(now) { // or else its final state is about to come
			o.move(life.Remove)
			t.queue.dropJobs(o)
		}
	case o.immediate && o.placed.decided != 0 && o.placed.overdue(now): // it has come and gone, or never will
		o.move(life.Remove)
	case o.immediate && o.state.Index == 0 && o.placed.count(nonce.Lost, nonce.Disputed) == 0: // it ends by itself
	case o.awaitsCancel(now), !o.cancels.due(now):
	case closed == nil:
		o.sendCancel(goalCancel)
	case closed.due(now): // one order tries for them all
		closed.try(now, time.Second, 30*time.Second)
		o.sendCancel(goalCancel)
	}
}

// provenCancelled reports whether the order's latest cancel has certainly taken it off the book.
func (o *Order) provenCancelled() bool {
	c := o.cancel
	if c == nil || len(c.attempts) == 0 {
		return false
	}
	switch at := c.latest(); {
	case !o.precedes(at):
		return false
	case at.Fate == nonce.Executed:
		return c.err == nil || errors.Is(c.err, model.ErrOrderInactive)
	default: // a venue that reports nothing will give no better evidence
		return !o.t.orders.venueReports && at.Fate == nonce.Accepted && at.laterAccepted()
	}
}

// awaitsCancel reports whether the venue has accepted a cancel that can still be counted on to find the order.
func (o *Order) awaitsCancel(now time.Time) bool {
	t, c := o.t, o.cancel
	if c == nil || c.sending() || c.done || len(c.attempts) == 0 {
		return false
	}
	at := c.latest()
	switch {
	case !at.Fate.Taken(), at.Fate == nonce.Presumed && t.halt.underWay() && t.streams.txs.live(): // a second is the quickest proof
		return false
	case o.placingInDoubt() && t.streams.txs.live() && at.signed.Before(t.streams.txs.since) && at.overdue(now):
		return false // the stream opened too late to show this one, and an order that was never placed has no other proof
	case !o.precedes(at):
		return o.placed.sending() // it is not yet plain where the order stands
	}
	shownOpen := o.phase == life.Live && (t.streams.orders.live() || at.overdue(o.heard))
	return !at.lost(now) && (!at.overdue(now) || !shownOpen)
}

// placingInDoubt reports whether it is worth a cancel to learn if the order was ever placed. One that the venue
// accepted is almost always in its history, so that is read first unless a halt is waiting.
func (o *Order) placingInDoubt() bool {
	return !o.arrived() && (o.placed.count(nonce.Accepted, nonce.Presumed) == 0 || o.searched > 0 || o.t.halt.underWay())
}

// precedes reports whether the sequencer has had the order before an attempt, or never will have it.
func (o *Order) precedes(later *attempt) bool {
	p := o.placed
	if p == nil || p.decided != 0 && p.decided < later.serial {
		return true
	}
	return !p.sending() && !slices.ContainsFunc(p.attempts, func(at *attempt) bool {
		return !at.Fate.DidNothing() && !at.key.revoked && (at.key != later.key || at.Nonce > later.Nonce)
	})
}

// cancelInstead cancels the orders of the modifies with OrCancel, among requests that cannot be queued.
// It returns the cause, which then matches [ErrBecameCancel] too.
func (t *Trader) cancelInstead(requests []Request, cause error) error {
	err := cause
	for _, r := range requests {
		if pointer, ok := r.(*ModifyRequest); ok && pointer != nil {
			r = *pointer
		}
		if m, ok := r.(ModifyRequest); ok && m.change.orCancel && !t.closed && t.checkOwn(m.order) == nil && !m.order.over() {
			m.order.sendCancel(goalCancel)
			t.queue.dispatch()
			err = fmt.Errorf("%w; %w", cause, ErrBecameCancel)
		}
	}
	return err
}

// reprice is a modify with OrCancel, and the time by which it or a later one must be on its way.
type reprice struct {
	modify *Action
	by     time.Time
}

// wantRepriced sets the goal of an order that has a new modify. A run of modifies keeps the first one's
// deadline until one of them takes effect, since all that time the old price rests.
func (o *Order) wantRepriced(a, older *Action) {
	switch {
	case o.goal == goalCancel:
	case !a.change.orCancel:
		o.goal = goalKeep
	case o.goal != goalReprice || older.succeeded():
		o.goal, o.repriceBy, o.earlier = goalReprice, a.job.deadline, reprice{}
	case older.onItsWay(time.Now()): // its deadline counts again if it turns out to be lost
		if o.earlier.modify == nil || o.earlier.modify.succeeded() {
			o.earlier.by = o.repriceBy
		}
		o.earlier.modify, o.repriceBy = older, a.job.deadline
	default:
		a.job.leaveBy(o.repriceBy)
		o.repriceBy = a.job.deadline
	}
}

// repriceFailed reports whether the order's old price would stay on the book against its caller's wish.
func (o *Order) repriceFailed(now time.Time) bool {
	m, earlier := o.modified, o.earlier.modify
	moving := func(a *Action) bool {
		return a.onItsWay(now) && (a.latest().Fate != nonce.Sent || !a.latest().key.stalled(now))
	}
	switch {
	case o.goal != goalReprice || o.over():
		return false
	case m.succeeded():
		o.goal = goalKeep
		return false
	case m.done, earlier != nil && !earlier.succeeded() && !now.Before(o.earlier.by) && !moving(earlier) && !moving(m):
		return true
	}
	return !now.Before(o.repriceBy) && !m.onItsWay(now)
}
