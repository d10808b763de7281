package tx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx/internal/life"
	"github.com/paceline/paceline/tx/internal/nonce"
)

// lastTryTime is how long one cancel-all gets on a context that has ended.
const lastTryTime = time.Second

// haltMode says which new orders are refused.
type haltMode uint8

const (
	haltOff   haltMode = iota
	haltOn             // until Resume: those that add risk
	haltFinal          // in Shutdown: those that add risk, and those that would rest
)

// halt is the state of getting out. While a call of Halt is under way, the goal of each order that
// blocks it is to be cancelled.
type halt struct {
	t     *Trader
	mode  haltMode
	calls int
	began serial // of the latest call
	signal
}

func (h *halt) underWay() bool { return h.calls > 0 }

func (h *halt) refusesOrders() bool { return h.mode != haltOff || h.underWay() }

func (h *halt) refuses(j *job) bool {
	return h.refusesOrders() && j.addsRisk() || h.mode == haltFinal && j.places(func(o *Order) bool { return !o.immediate })
}

// Halt gets out. It refuses new orders other than reduce-only ones, cancels all, and returns when no
// order is open or can still land, other than the reduce-only ones placed since. Positions are left as they are.
//
// If ctx ends first, [Trader.OpenOrders] has what is not confirmed gone, and the trader keeps
// cancelling it. If ctx has ended already, one cancel-all is still sent, within a second. Trading
// stays halted until [Trader.Resume].
func (t *Trader) Halt(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.usable(context.Background()); err != nil {
		return fmt.Errorf("tx: halt: %w", err)
	}
	h, began := &t.halt, time.Now()
	h.mode, h.calls, h.began = max(h.mode, haltOn), h.calls+1, t.nextSerial()
	defer func() { h.calls-- }()
	for {
		if err := h.clearBook(ctx); err != nil {
			return fmt.Errorf("tx: halt is not confirmed: %w", err)
		}
		if !h.keyIsShared(ctx, began) && !t.orders.any((*Order).blocksHalt) {
			return nil
		}
		if err := ctx.Err(); err != nil {
			return fmt.Errorf("tx: halt is not confirmed, as another program is sending on the key: %w", err)
		}
	}
}

// clearBook is one round of a halt.
func (h *halt) clearBook(ctx context.Context) error {
	t := h.t
	began, round := time.Now(), t.nextSerial()
	t.queue.withdrawAll(model.AllMarkets, ErrHalted)
	for _, o := range t.orders.list(func(*Order) bool { return true }) {
		o.lookups = backoff{}
		if o.blocksHalt() {
			o.goal = goalCancel
			// Withdraw the queued exits that would rest, and still send the immediate ones.
			t.queue.withdraw(o, ErrHalted, func(j *job) bool { return !j.places(func(o *Order) bool { return o.immediate }) })
		}
	}
	// Reuse a cancel-all that is still on its way, unless an order was sent after it.
	a := t.cancels.unconfirmed[model.AllMarkets]
	if a == nil || a.done || !a.sending() && a.latest().Fate != nonce.Accepted ||
		t.orders.any(func(o *Order) bool { return o.blocksHalt() && o.serial > a.firstLeft }) {
		a = t.cancels.submit(newCancelAll(model.AllMarkets))
	}
	if a.sending() {
		a.job.waiters++ // so that no caller of CancelAll who shares it can take it back
	}
	t.queue.dispatch()
	if ctx.Err() != nil {
		h.lastTry(a)
	}
	err := t.await(ctx, &h.signal, func() bool {
		now := time.Now() // the caller may well flatten next, so a position that is about to come is worth a wait
		positionTrails := t.streams.positions.live() && t.positions.awaited(now) && !t.positions.awaited(now.Add(-positionLag))
		return h.knowsEveryOrder(a, began, round) && !t.orders.any((*Order).blocksHalt) && !positionTrails
	})
	if !t.streams.orders.live() && !t.cancels.cancelledAllSince(h.began) {
		t.cancels.unseenBefore[model.AllMarkets] = t.clock.Now()
	}
	if err != nil {
		return errors.Join(err, a.err)
	}
	return nil
}

// lastTry gives a cancel-all, or failing that single cancels, a moment of their own to leave. A program
// that is told to stop often has no context left but the one that has just ended.
func (h *halt) lastTry(cancelAll *Action) {
	ctx, stop := context.WithTimeout(h.t.alive, lastTryTime)
	defer stop()
	if _, err := cancelAll.sendShared(ctx); err != nil && ctx.Err() == nil {
		_, _ = h.t.cancels.oneByOne(ctx, model.AllMarkets, h.t.nextSerial()) // the halt's own context has the error
	}
}

// keyIsShared reports whether another program is still sending on a key whose nonces have gone wrong
// since some time. It may be placing orders, so a halt cannot be confirmed yet. It frees the lock.
func (h *halt) keyIsShared(ctx context.Context, since time.Time) bool {
	for _, k := range h.t.keys {
		if k.wrongAt.Before(since) {
			continue
		}
		began := time.Now()
		quiet, stop := context.WithTimeout(ctx, time.Second)
		_ = h.t.await(quiet, new(signal), func() bool { return false })
		stop()
		reading, stop := context.WithTimeout(ctx, haltReadWait)
		next, err := k.readNonce(reading, budget.Cancel) // the book is clear, so no cancel needs its place
		stop()
		moved := err == nil && next > max(k.nonces.Next(), k.lastRead)
		k.lastRead = max(k.lastRead, next)
		if moved || k.wrongAt.After(began) || ctx.Err() != nil {
			return true
		}
	}
	return false
}

// blocksHalt reports whether a halt waits for the order. It leaves alone the exits that are placed during
// it, or a bot that replaces its stops would keep it from ending.
func (o *Order) blocksHalt() bool {
	newExit := o.placed != nil && o.placed.reduces && o.serial > o.t.halt.began
	return o.phase < life.Gone && !newExit
}

// knowsEveryOrder reports whether there can be no open order that the trader has never heard of. The
// round began with a cancel-all, which is the best evidence. If that failed, the stream or a list will do.
func (h *halt) knowsEveryOrder(first *Action, began time.Time, round serial) bool {
	t, a, stream := h.t, h.t.cancels.latestOfAll, &h.t.streams.orders
	if a == nil || a.firstLeft < cmp.Or(first.firstLeft, round) {
		a = first
	}
	switch at := a.latest(); {
	case a.succeeded():
		return true
	case at != nil && at.Fate == nonce.Accepted && !t.orders.venueReports:
		return at.laterAccepted()
	case at != nil && at.Fate == nonce.Accepted && at.laterAccepted() && stream.live() && at.overdue(stream.since):
		return true // the stream opened too late to show it, and its snapshot shows what is left
	case t.cancels.sendingAll(model.AllMarkets), t.cancels.unconfirmed[model.AllMarkets] != nil && at != nil && !at.laterExecuted():
		return false
	}
	return stream.live() || t.reconciler.listedAt.After(began)
}

// Resume allows new orders again, once every call of Halt has returned.
func (t *Trader) Resume() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.halt.mode == haltOn {
		t.halt.mode = haltOff
	}
}

// Shutdown halts and then closes. Meanwhile it refuses even reduce-only orders, if they would rest. If
// the halt fails, it returns the orders that are not confirmed gone.
func (t *Trader) Shutdown(ctx context.Context) ([]*Order, error) {
	if len(t.keys) == 0 {
		return nil, nil
	}
	t.update(func() { t.halt.mode = haltFinal })
	err := t.Halt(ctx)
	defer context.AfterFunc(ctx, t.abandonSigners)()
	_ = t.Close() // its cancels are for orders that are gone, or that are returned here
	if err != nil {
		return t.OpenOrders(), err
	}
	return nil, nil
}
