package tx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/shopspring/decimal"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx/internal/life"
	"github.com/paceline/paceline/tx/internal/nonce"
	"github.com/paceline/paceline/tx/sign"
)

// Order follows one order to its end. It is safe for concurrent use.
type Order struct {
	t         *Trader
	client    model.ClientOrderIndex
	placed    *Action // nil if the order was found on the venue
	named     bool    // the caller chose the client index, so an older order may have had it too
	immediate bool    // it neither rests nor waits

	// The trader's lock guards the rest. First, what is known:
	state           model.Order
	index           model.OrderIndex // known a little before the state has it
	phase           life.Phase
	since           time.Time // when it entered the phase
	liveAt, endedAt time.Time
	serial          serial      // of when the trader began to follow it
	heard           time.Time   // when the venue last showed it open, or was asked for the list that did
	epoch           nonce.Epoch // the order stream's epoch in which it is up to date
	filledAt        time.Time   // when it showed a fill that the position has yet to; zero if there is none
	namedByClient   bool        // a transaction has named it by its client index
	selfTrade       sign.SelfTrade
	err             error
	changes         int
	lookups         backoff
	searched        int // how often history has lacked it since it went missing
	listed          int // what searched was when the open orders were last read for it
	signal

	// And what is wanted:
	goal      goal
	repriceBy time.Time       // with goalReprice
	earlier   reprice         // with goalReprice, the modify that was on its way when a later one came
	modified  *Action         // its latest modify
	modifying []*Action       // those of its modifies that may still reach the sequencer
	unshown   *Action         // the earliest of them that the sequencer has had, and that its state may not show yet
	trim      *Action         // its latest trim
	untrimmed decimal.Decimal // its size before that
	cancel    *Action         // its latest cancel, or the cancel-all that took it in
	cancels   backoff
	// cancelAccepted is the serial of the first of its cancels that the venue accepted, or zero.
	cancelAccepted serial
}

// ClientIndex returns the order's id. It is zero for an order that another program placed without one.
func (o *Order) ClientIndex() model.ClientOrderIndex { return o.client }

// State returns the order as the venue last showed it. Until then it is as requested, with the
// status [model.OrderInProgress] and no Index. An order that never reached the book is cancelled.
func (o *Order) State() model.Order {
	o.t.mu.Lock()
	defer o.t.mu.Unlock()
	return o.state
}

// Wait returns the order's final state, filled or cancelled and why, once the position shows its
// fills. If the order never reached the book, or its end is not known, the error is that of [Action.Wait].
func (o *Order) Wait(ctx context.Context) (model.Order, error) {
	o.t.mu.Lock()
	defer o.t.mu.Unlock()
	if err := o.t.await(ctx, &o.signal, o.complete); err != nil {
		return o.state, err
	}
	return o.state, o.err
}

// Updates yields the order's state now and after each change, and stops after the final one or an
// error as from [Order.Wait]. A slow reader skips to the latest, and loses nothing, as fills add up.
func (o *Order) Updates(ctx context.Context) iter.Seq2[model.Order, error] {
	return func(yield func(model.Order, error) bool) {
		for shown := -1; ; {
			o.t.mu.Lock()
			err := o.t.await(ctx, &o.signal, func() bool { return o.changes != shown && (o.phase != life.Ended || o.complete()) })
			state, last := o.state, o.phase == life.Ended || err != nil
			shown = o.changes
			if err == nil {
				err = o.err
			}
			o.t.mu.Unlock()
			if !yield(state, err) || last {
				return
			}
		}
	}
}

func (o *Order) String() string {
	s := o.State()
	id := fmt.Sprint("client index ", s.ClientIndex)
	if s.ClientIndex == 0 {
		id = fmt.Sprint("index ", s.Index)
	}
	return fmt.Sprintf("%v %v at %v in market %d (%s, %s)", s.Side, s.Size, s.Price, s.Market, id, s.Status)
}

func (o *Order) move(e life.Event) {
	if next := o.phase.After(e); next != o.phase {
		o.phase, o.since = next, time.Now()
		if next != life.Live { // or reads that trail would have it go missing and come back without a pause
			o.lookups, o.searched, o.listed = backoff{}, 0, 0
		}
	}
}

// complete reports whether the order has ended, and the position shows its fills.
func (o *Order) complete() bool { return o.phase == life.Ended && o.filledAt.IsZero() }

// over reports whether the order is known to be off the book for good.
func (o *Order) over() bool { return o.phase >= life.Gone && !errors.Is(o.err, ErrUntracked) }

// arrived reports whether the sequencer is known to have placed the order.
func (o *Order) arrived() bool { return o.placed == nil || o.placed.succeeded() }

// shows reports whether the order's state has the effect of an action that was executed.
func (o *Order) shows(a *Action) bool {
	switch {
	case o.phase == life.Ended:
		return true
	case a.role == rolePlace:
		return o.state.Status != model.OrderInProgress
	case a.role != roleModify:
		return false
	}
	later := !a.executedAt.IsZero() && o.state.TransactionTime.After(a.executedAt)
	return later || a.change.shownBy(&o.state) || o.modified != a && o.modified.succeeded() && o.shows(o.modified)
}

// noteModified takes in the sequencer's outcome of a modify. The order's stream owes news of it, or of the
// order's end if the order was not active. A later modify must not put that off.
func (o *Order) noteModified(a *Action) {
	ended := errors.Is(a.err, ErrFailed) && errors.Is(a.err, model.ErrOrderInactive) && o.state.Status == model.OrderOpen
	if a.err != nil && !ended || a.executedAt.IsZero() || o.state.TransactionTime.IsZero() {
		return
	}
	if old := o.unshown; old == nil || o.shows(old) || a.timeline.Ended.Sub(old.timeline.Ended) >= probeTime {
		o.unshown = a
	}
}

// ref returns the index by which a transaction names the order. The client index is known at once.
// But one that the trader did not make may pass to a newer order while the transaction is on its way.
func (o *Order) ref() int64 {
	if o.index == 0 || o.placed != nil && !o.named {
		o.namedByClient = true
		return int64(o.client)
	}
	return int64(o.index)
}

// restate takes a row for the order's state.
func (o *Order) restate(row *model.Order, from source) {
	t := o.t
	if fill := row.Filled.Sub(o.state.Filled); fill.IsPositive() {
		t.cfg.Budget.Volume().Earned()
		if m, err := t.cfg.Markets.ByID(row.Market); err == nil && m.Type != model.Spot && row.Type != model.TWAPSubOrder {
			t.positions.filled(o, row, fill, from)
		}
	}
	o.state, o.liveAt = *row, cmp.Or(o.liveAt, time.Now())
	o.changes++
	o.wake()
}

// end finishes the order, and whatever still waits to be sent for it.
func (o *Order) end(err error) {
	if o.phase == life.Ended {
		return
	}
	t := o.t
	o.move(life.End)
	o.err, o.endedAt = err, time.Now()
	if err != nil && !errors.Is(err, ErrUntracked) {
		o.state.Status = model.OrderCanceled
	}
	o.changes++
	o.wake()
	t.halt.wake()
	t.monitor.noteEnd(o)
	t.orders.retire(o)
	if o.over() {
		t.queue.dropJobs(o)
	}
}
