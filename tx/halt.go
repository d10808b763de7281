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

// halt is the state of getting out. While a call of Halt is under way, every order's goal is to be cancelled.
type halt struct {
	t     *Trader
	on    bool // until Resume
	calls int
	began serial // of the latest call
	signal
}

func (h *halt) underWay() bool { return h.calls > 0 }

func (h *halt) refusesOrders() bool { return h.on || h.underWay() }

// Halt gets out. It refuses new orders other than reduce-only ones, cancels all, and returns when no
// order is open or can still land. Positions are left as they are.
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
	h.on, h.calls, h.began = true, h.calls+1, t.nextSerial()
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
	for o := range t.orders.open {
		o.lookups = backoff{}
		if o.blocksHalt() {
			o.goal = goalCancel
		}
	}
	// One that has left and may not have been executed yet will do, as long as no order has followed it.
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
		next, err := k.readNonce(ctx, budget.Protective)
		moved := err == nil && next > max(k.nonces.Next(), k.lastRead)
		k.lastRead = max(k.lastRead, next)
		if moved || k.wrongAt.After(began) || ctx.Err() != nil {
			return true
		}
	}
	return false
}

// blocksHalt reports whether a halt waits for the order. It does not for the exits that are sent during it.
func (o *Order) blocksHalt() bool {
	return o.phase < life.Gone && (!o.immediate || !o.state.ReduceOnly || o.serial < o.t.halt.began)
}

// knowsEveryOrder reports whether there can be no open order that the trader has never heard of. The
// round began with a cancel-all, which is the best evidence. If that failed, the stream or a list will do.
func (h *halt) knowsEveryOrder(first *Action, began time.Time, round serial) bool {
	t, a := h.t, h.t.cancels.latestOfAll
	if a == nil || a.firstLeft < cmp.Or(first.firstLeft, round) {
		a = first
	}
	switch at := a.latest(); {
	case a.succeeded():
		return true
	case at != nil && at.Fate == nonce.Accepted && !t.orders.venueReports:
		return at.passed()
	case t.cancels.sendingAll(model.AllMarkets), t.cancels.unconfirmed[model.AllMarkets] != nil && at != nil && !at.outrun():
		return false
	}
	return t.streams.orders.live() || t.reconciler.listedAt.After(began)
}

// Resume allows new orders again, once every call of Halt has returned.
func (t *Trader) Resume() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.halt.on = false
}

// Shutdown halts and then closes. If the halt fails, it returns the orders that are not confirmed gone.
func (t *Trader) Shutdown(ctx context.Context) ([]*Order, error) {
	if len(t.keys) == 0 {
		return nil, nil
	}
	err := t.Halt(ctx)
	_ = t.Close() // its cancels are for orders that are gone, or that are returned here
	if err != nil {
		return t.OpenOrders(), err
	}
	return nil, nil
}
