package tx

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/rest"
)

// vainLookups is how often an order that is off the book is searched for before it is given up.
const vainLookups = 3

// listOrders takes in the venue's open orders, and notes which of ours are not among them. Like
// the other look-ups, it is called without the lock.
func (t *Trader) listOrders(ctx context.Context) error {
	t.mu.Lock()
	asked := t.now()
	t.mu.Unlock()
	listed, err := t.cfg.REST.ActiveOrders(ctx, t.cfg.Account, model.AllMarkets)
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.kick()
	t.audit.served[consts.AccountActiveOrders] = true
	for i := range listed {
		t.observe(&listed[i], asked)
	}
	for o := range t.open {
		if o.heard.tick < asked.tick {
			o.unlisted = o.unlisted || t.wouldBeListed(o, asked.at.Add(-settleTime))
		} else if o.survives(asked.at) {
			t.chase(o)
		}
	}
	t.changed.wake()
	return nil
}

// wouldBeListed reports whether an order that the venue did not list has come and gone, and is not
// still to come. It goes by what was known at a time.
func (t *Trader) wouldBeListed(o *Order, by time.Time) bool {
	p := o.placed
	switch {
	case p == nil:
		return !o.born.at.After(by)
	case p.done:
		return !p.settled.at.After(by)
	case t.streamed || p.job != nil: // there will be better evidence
		return false
	case o.cancelled():
		return !o.cancel.answered.After(by)
	}
	return o.immediate && !p.doubtful && !p.answered.After(by)
}

// lookUpOrders finds out how orders stand: first among the open ones, and then among those that have ended.
func (t *Trader) lookUpOrders(ctx context.Context, orders []*Order) error {
	if err := t.lookUp(ctx, consts.AccountActiveOrders, func() error { return t.listOrders(ctx) }); err != nil {
		t.chaseUnseen(orders)
		return err
	}
	t.mu.Lock()
	asked := t.now()
	orders = slices.DeleteFunc(orders, func(o *Order) bool { return o.done || o.heard.tick > 0 && !o.unlisted })
	t.mu.Unlock()

	found, err := t.endedOrders(ctx, orders)
	// Of the orders that have had a client index, the newest is the one in question.
	slices.SortFunc(found, func(a, b model.Order) int { return cmp.Compare(b.Index, a.Index) })
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.kick()
	for _, o := range orders {
		i := slices.IndexFunc(found, func(s model.Order) bool { return o.is(&s, asked) })
		switch {
		case i >= 0:
			t.observe(&found[i], asked)
		case o.placed != nil && !o.placed.settledBy(asked) && !t.askedEnough(o.placed): // its transaction may explain it
		case o.unlisted && o.lookups >= vainLookups && (err == nil || errors.Is(err, errAbsent)):
			t.end(o, ErrUntracked)
		}
	}
	return err
}

// is reports whether a state that was asked for at a moment is this order's. A client index that the
// caller chose may be an older order's, unless this one was known by then to exist, or the state is
// too recent for that.
func (o *Order) is(s *model.Order, asked moment) bool {
	if o.state.Index != 0 {
		return s.Index == o.state.Index
	}
	recent := !o.soleSince.IsZero() && s.CreatedAt.Sub(o.soleSince) > clockSlack
	return s.ClientIndex == o.client && (!o.named || recent || o.placed.executed() && o.placed.settledBy(asked))
}

// endedOrders asks for orders by client index or, failing that, for the last page of those that have ended.
func (t *Trader) endedOrders(ctx context.Context, orders []*Order) (found []model.Order, err error) {
	var indexes []model.ClientOrderIndex
	for _, o := range orders {
		if o.client != 0 {
			indexes = append(indexes, o.client)
		}
	}
	for chunk := range slices.Chunk(indexes, consts.MaxOrderLookup) {
		err = t.lookUp(ctx, consts.AccountOrders, func() error {
			states, err := t.cfg.REST.OrdersByClientIndex(ctx, t.cfg.Account, chunk...)
			found = append(found, states...)
			return err
		})
		if err != nil {
			break
		}
	}
	if !errors.Is(err, errAbsent) && (err != nil || len(indexes) == len(orders)) {
		return found, err
	}
	err = t.lookUp(ctx, consts.AccountInactiveOrders, func() error {
		n := 0
		for state, err := range t.cfg.REST.InactiveOrders(ctx, t.cfg.Account, rest.OrderFilter{}) {
			if err != nil {
				return err
			}
			if found, n = append(found, state), n+1; n == consts.MaxPage {
				break
			}
		}
		return nil
	})
	return found, err
}

// lookUpAction asks for a transaction by its hash.
func (t *Trader) lookUpAction(ctx context.Context, a *Action) error {
	var (
		tx    model.Tx
		asked time.Time
	)
	err := t.lookUp(ctx, consts.Tx, func() (err error) {
		t.mu.Lock()
		done := a.done
		t.mu.Unlock()
		if asked = time.Now(); !done {
			tx, err = t.cfg.REST.Tx(ctx, a.hash.String())
		}
		return err
	})
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.kick()
	switch {
	case a.done:
	case err == nil && parseHash(tx.Hash) == a.hash:
		t.report(a, &tx)
		for _, o := range a.orders {
			o.nextLookup = time.Time{}
		}
	case !errors.Is(err, model.ErrNotFound):
		return err
	case a.passed || asked.Sub(a.expires) > clockSlack:
		t.conclude(a, t.verdict(a))
	case a.nonce < a.key.executed: // ask once more, in case the look-up trails the sequencer
		a.passed, a.nextLookup = true, time.Now().Add(overdue)
	}
	return nil
}

// verdict is the outcome of a transaction that the venue does not know, and can no longer take.
func (t *Trader) verdict(a *Action) error {
	if !a.doubtful && !t.streamed {
		return ErrUntracked // it was accepted by a venue that tells nothing
	}
	return ErrDropped
}
