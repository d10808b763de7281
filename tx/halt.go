package tx

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/model"
)

const (
	lastSweepPause = 8 * time.Second
	partingTime    = time.Second
)

// Halt gets out. It refuses new orders other than reduce-only ones, cancels all, sees every send
// that is under way to its end, and repeats until the venue shows no order open. Without volume
// quota it cancels one by one. Positions are left as they are.
//
// If ctx ends first, [Trader.OpenOrders] has what is not confirmed gone. If it has ended already, one
// cancel-all is still sent, within a second. Trading stays halted until [Trader.Resume].
func (t *Trader) Halt(ctx context.Context) error {
	h := &halt{t: t}
	defer h.running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.keys) == 0 {
		return fmt.Errorf("tx: halt: %w: there are no credentials", ErrNoKey)
	}
	t.halted = true
	t.halting++
	defer func() { t.halting-- }()
	for _, o := range t.openOrders(func(*Order) bool { return true }) {
		t.withdraw(o, ErrHalted, (*job).adds)
	}
	t.kick()
	if ctx.Err() != nil {
		h.trouble = t.partingSweep()
	}

	h.running.Go(func() { h.run(ctx) })
	if err := t.await(ctx, &t.changed, h.complete); err != nil {
		return fmt.Errorf("tx: halt is not confirmed: %w", errors.Join(err, h.trouble))
	}
	return nil
}

// partingSweep gives one cancel-all a moment of its own, and frees the lock meanwhile. A program
// that is told to stop often has no context left but the one that has just ended.
func (t *Trader) partingSweep() error {
	t.mu.Unlock()
	defer t.mu.Lock()
	ctx, stop := context.WithTimeout(t.alive, partingTime)
	defer stop()
	_, err := t.CancelAll(ctx, model.AllMarkets)
	return err
}

// Resume allows new orders again. Call it only after Halt has returned.
func (t *Trader) Resume() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.halted = false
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

// halt is one call of Halt. The trader's lock guards it.
type halt struct {
	t       *Trader
	running sync.WaitGroup
	sweeps  []*Action
	listed  bool  // the venue has listed its open orders since the first sweep
	trouble error // the latest failure
}

// complete needs the venue's word on orders that the trader never heard of, and an end to each that it knows.
func (h *halt) complete() bool {
	vouched := h.listed
	for _, sweep := range h.sweeps {
		vouched = vouched || sweep.executed()
	}
	for o := range h.t.open {
		if closing := o.immediate && o.state.ReduceOnly; !o.unlisted && !closing {
			return false
		}
	}
	return vouched
}

func (h *halt) run(ctx context.Context) {
	var listing <-chan struct{}
	began := time.Now()
	for pause := settleTime; ; pause = min(2*pause, h.longestPause(began)) {
		sweep, err := h.t.CancelAll(ctx, model.AllMarkets)
		if h.note(ctx, err, func() { h.swept(sweep, err) }) || !sleep(ctx, pause) {
			return
		}
		if listing == nil {
			listing = h.list(ctx)
		}
		select {
		case <-listing:
			listing = nil
		case <-time.After(lastSweepPause): // a read that hangs must not hold the next sweep back
		}
		if h.note(ctx, nil, func() {}) {
			return
		}
	}
}

// longestPause spaces the sweeps out once nothing sent before the halt can still land. On a share
// that refusals have lowered, they would otherwise leave no budget for the look-ups that end it.
func (h *halt) longestPause(began time.Time) time.Duration {
	if time.Since(began) > h.t.cfg.Lifetime+clockSlack {
		return time.Minute
	}
	return lastSweepPause
}

// list starts to read the open orders, and returns a channel that is closed at the end.
func (h *halt) list(ctx context.Context) <-chan struct{} {
	done := make(chan struct{})
	h.running.Go(func() {
		defer close(done)
		err := h.t.listOrders(budget.WithPriority(ctx, budget.Cancel))
		h.note(ctx, err, func() { h.listed = h.listed || err == nil })
	})
	return done
}

// swept falls back on single cancels, which cost no volume quota, if the venue refused the cancel-all.
func (h *halt) swept(sweep *Action, err error) {
	if sweep != nil {
		h.sweeps = append(h.sweeps, sweep)
	}
	if errors.Is(err, model.ErrRefused) {
		for _, o := range h.t.openOrders(func(o *Order) bool { return !o.unlisted && (o.arrived() || !o.cancelled()) }) {
			h.t.chase(o)
		}
		h.t.kick()
	}
}

// note records a step's result, and reports whether there is no more to do.
func (h *halt) note(ctx context.Context, err error, record func()) bool {
	h.t.mu.Lock()
	defer h.t.mu.Unlock()
	if ctx.Err() != nil {
		return true
	}
	record()
	if err != nil {
		h.trouble = err
	}
	h.t.changed.wake()
	return h.complete()
}
