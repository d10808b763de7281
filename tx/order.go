package tx

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/paceline/paceline/model"
)

// Order follows one order to its end. It is safe for concurrent use.
type Order struct {
	t         *Trader
	client    model.ClientOrderIndex
	placed    *Action // nil if the order was found on the venue
	named     bool    // the caller chose the client index, so an older order may have had it too
	immediate bool    // it neither rests nor waits

	// The trader's lock guards the rest.
	market    *model.Market // nil until needed, if the order was found on the venue
	state     model.Order
	born      moment
	soleSince time.Time // no other order since then has had its client index; zero if one has
	heard     moment    // when the venue last showed it; zero if it never has
	changes   int
	key       *key      // the one that carries its modifies
	jobs      []*job    // its unfinished modifies and cancels
	modified  *Action   // its latest modify
	cancel    *Action   // an accepted cancel that cannot have come too early
	condemned time.Time // when a cancel of it was last accepted or chased
	suspect   bool      // the streams may have missed news of it
	unlisted  bool      // it is off the book, and how it ended is still to be learnt
	done      bool
	err       error
	watch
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

// Wait returns the order's final state: filled, or cancelled and why. If the order never reached
// the book, or its end is not known, the error is that of [Action.Wait].
func (o *Order) Wait(ctx context.Context) (model.Order, error) {
	o.t.mu.Lock()
	defer o.t.mu.Unlock()
	if err := o.t.await(ctx, &o.watch, func() bool { return o.done }); err != nil {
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
			err := o.t.await(ctx, &o.watch, func() bool { return o.changes != shown })
			state, last := o.state, o.done || err != nil
			if shown = o.changes; err == nil {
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

// over reports whether the order is known to have ended.
func (o *Order) over() bool { return o.done && !errors.Is(o.err, ErrUntracked) }

// left reports whether the order has been signed and written.
func (o *Order) left() bool { return o.placed == nil || o.placed.key != nil }

// arrived reports whether the sequencer is known to have had the order, so that nothing can overtake it.
func (o *Order) arrived() bool { return o.placed == nil || o.placed.done }

// madeBy returns the latest time at which the venue can have made the order.
func (o *Order) madeBy() time.Time {
	if o.placed == nil {
		return o.born.at
	}
	return o.placed.expires
}

// cancelled reports whether a cancel is on its way that is sure to find the order.
func (o *Order) cancelled() bool {
	return o.cancel != nil && !o.cancel.doubtful && !errors.Is(o.cancel.err, ErrDropped)
}

// ref returns the index by which a transaction names the order. The client index is known at once.
// But one that the trader did not make may pass to a newer order while the transaction is on its way.
func (o *Order) ref() int64 {
	if o.state.Index == 0 || o.placed != nil && !o.named {
		return int64(o.client)
	}
	return int64(o.state.Index)
}
