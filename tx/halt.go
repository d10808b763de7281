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

// partingTime is how long one cancel-all gets on a context that has ended.
const partingTime = time.Second

// halt is the state of getting out. While a call of Halt is under way, every order's goal is to be cancelled.
type halt struct {
	on    bool // until Resume
	calls int
	began int64   // the turn of the latest
	sweep *Action // the latest cancel-all of every market to leave
	watch
}

func (h *halt) refusesOrders() bool { return h.on || h.calls > 0 }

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
	h.on, h.calls, h.began = true, h.calls+1, t.turn()
	defer func() { h.calls-- }()
	for {
		if err := t.clearBook(ctx); err != nil {
			return fmt.Errorf("tx: halt is not confirmed: %w", err)
		}
		if !t.rivalWrites(ctx, began) && !t.orders.any((*Order).blocksHalt) {
			return nil
		}
		if err := ctx.Err(); err != nil {
			return fmt.Errorf("tx: halt is not confirmed, as another program is sending on the key: %w", err)
		}
	}
}

// clearBook is one round of a halt.
func (t *Trader) clearBook(ctx context.Context) error {
	began, turn := time.Now(), t.turn()
	t.withdrawAll(model.AllMarkets, ErrHalted)
	for o := range t.orders.open {
		if o.lookups = (backoff{}); o.blocksHalt() {
			o.goal = goalCancel
		}
	}
	// One that has left and may not have been executed yet will do, as long as no order has followed it.
	a := t.sweeps[model.AllMarkets]
	if a == nil || a.done || a.job == nil && a.latest().Fate != nonce.Accepted || t.orders.any(func(o *Order) bool { return o.blocksHalt() && o.born > a.firstLeft }) {
		a = t.sweep(newSweep(model.AllMarkets))
	}
	t.kick()
	if ctx.Err() != nil {
		t.part(a)
	}
	err := t.await(ctx, &t.halt.watch, func() bool {
		trailing := t.streams.positions.live() && t.positions.awaited(time.Now()) // its caller may well flatten next
		return t.vouched(a, began, turn) && !t.orders.any((*Order).blocksHalt) && !trailing
	})
	if err != nil {
		return errors.Join(err, a.err)
	}
	return nil
}

// part gives a cancel-all, or failing that single cancels, a moment of their own to leave. A program
// that is told to stop often has no context left but the one that has just ended.
func (t *Trader) part(sweep *Action) {
	ctx, stop := context.WithTimeout(t.alive, partingTime)
	defer stop()
	if _, err := sweep.result(ctx); err != nil && ctx.Err() == nil {
		_, _ = t.cancelEach(ctx, model.AllMarkets, t.turn()) // the halt's own context has the error
	}
}

// rivalWrites reports whether another program is still sending on a key whose nonces have gone wrong
// since some time. It may be placing orders, so a halt cannot be confirmed yet.
func (t *Trader) rivalWrites(ctx context.Context, since time.Time) bool {
	for _, k := range t.keys {
		if k.contested.Before(since) {
			continue
		}
		began := time.Now()
		quiet, stop := context.WithTimeout(ctx, time.Second)
		_ = t.await(quiet, new(watch), func() bool { return false })
		stop()
		next, err := t.nextNonce(ctx, k, budget.Protective)
		moved := err == nil && next > max(k.nonces.Next(), k.lastRead)
		if k.lastRead = max(k.lastRead, next); moved || k.contested.After(began) || ctx.Err() != nil {
			return true
		}
	}
	return false
}

// blocksHalt reports whether a halt waits for the order. It does not for the exits that are sent during it.
func (o *Order) blocksHalt() bool {
	return o.phase < life.Gone && (!o.immediate || !o.state.ReduceOnly || o.born < o.t.halt.began)
}

// vouched reports whether there can be no order that the trader has never heard of, in a halt that
// began with a cancel-all, at some time and turn.
func (t *Trader) vouched(first *Action, began time.Time, turn int64) bool {
	a := t.halt.sweep
	if a == nil || a.firstLeft < cmp.Or(first.firstLeft, turn) {
		a = first
	}
	switch at := a.latest(); {
	case a.succeeded():
		return true
	case at != nil && at.Fate == nonce.Accepted && !t.orders.confirmed:
		return at.Tx.key.passed(at)
	case t.sweepUnderWay(model.AllMarkets) || t.sweeps[model.AllMarkets] != nil && at != nil && at.Fate != nonce.Overtaken:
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
