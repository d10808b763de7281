package tx

import (
	"context"
	"slices"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/rest"
	"github.com/paceline/paceline/tx/internal/life"
	"github.com/paceline/paceline/tx/internal/nonce"
)

// unclear reports whether news of an order is overdue, and someone needs it.
func (r *reconciler) unclear(o *Order, now time.Time) bool {
	switch {
	case !o.lookups.due(now):
		return false
	case o.phase == life.Sent:
		needed := r.t.streams.orders.live() || o.waiters+o.placed.waiters > 0 || o.goal != goalKeep && r.t.orders.venueReports || r.t.halt.underWay()
		return o.placed.overdue(now) && (needed || o.placed.latest().Fate != nonce.Accepted)
	case o.phase == life.Live:
		return o.goal == goalCancel && o.cancel.overdue(now) || o.modified.overdue(now) && o.modified.succeeded() && !o.shows(o.modified)
	}
	// If history lacks an order that may never have been placed, its transaction is the thing to ask about.
	return o.phase != life.Queued && (o.arrived() || o.searched < 2 || r.lacks(consts.Tx))
}

// askOpenOrders lists the open orders: for one that is unclear, in place of the stream, or to check a snapshot.
func (r *reconciler) askOpenOrders(ctx context.Context, now time.Time) {
	t := r.t
	unclear := t.orders.list(func(o *Order) bool {
		return r.unclear(o, now) && (o.phase < life.Missing && !o.immediate || o.phase == life.Missing && o.searched > o.listed)
	})
	poll := r.polls(&t.streams.orders, r.triedAt, now)
	if r.lacks(consts.AccountActiveOrders) || len(unclear) == 0 && !poll && !r.droppedAt.After(r.listedAt) {
		return
	}
	for _, o := range unclear {
		o.listed = o.searched
		if o.phase != life.Missing {
			r.spaceOut(&o.lookups, now)
		}
	}
	r.triedAt = now
	if r.list(ctx) == nil {
		for _, o := range unclear {
			if o.heard.Before(now) {
				o.move(life.Omit)
			}
		}
	}
}

// listAtStart is list for a trader that is opening. It does not wait for budget, and leaves the
// cancels' reserve alone. The lock is not held.
func (r *reconciler) listAtStart(ctx context.Context) error {
	soon, cancel := context.WithTimeout(ctx, dialWait)
	defer cancel()
	permit, err := r.t.cfg.Budget.Read(soon, consts.AccountActiveOrders, budget.Protective)
	if err != nil {
		return err
	}
	defer permit.Rollback() // does nothing once the transport has ended it
	r.t.mu.Lock()
	defer r.t.mu.Unlock()
	return r.list(budget.WithPermit(budget.WithPriority(ctx, budget.Protective), &permit))
}

// listToCancel is list for getting out, outside the allowance.
func (r *reconciler) listToCancel(ctx context.Context) error {
	priority := budget.Cancel
	if r.t.cfg.Budget.Tier() == consts.Standard && r.t.orders.any(func(o *Order) bool { return o.phase.AtRisk() }) { // it would take a cancel's place
		priority = budget.Protective
	}
	r.triedAt = time.Now()
	return r.list(budget.WithPriority(ctx, priority))
}

// list takes in the venue's open orders. While the stream is down, those that it lacks are missing.
func (r *reconciler) list(ctx context.Context) error {
	t, asked := r.t, time.Now()
	var rows []model.Order
	if err := r.read(ctx, consts.AccountActiveOrders, func(ctx context.Context) (err error) {
		rows, err = t.cfg.REST.ActiveOrders(ctx, t.cfg.Account, model.AllMarkets)
		return err
	}); err != nil {
		return err
	}
	r.listedAt = asked
	for i := range rows {
		t.orders.observe(&rows[i], fromRead, asked)
	}
	for o := range t.orders.open {
		due := o.phase == life.Live || o.phase == life.Sent && o.placed.latest().overdue(asked)
		if due && o.heard.Before(asked) && !t.streams.orders.live() {
			o.move(life.Omit)
		}
	}
	return nil
}

// askHistory looks for the orders that may have ended: in pages of the account's history, and for a
// few that those lack, by client index.
func (r *reconciler) askHistory(ctx context.Context, now time.Time) {
	t := r.t
	wanted := t.orders.list(func(o *Order) bool { return r.unclear(o, now) && (o.phase >= life.Missing || o.immediate) })
	if len(wanted) == 0 {
		return
	}
	pages := 1 + len(wanted)/(consts.MaxPage/2)
	for _, o := range wanted {
		pages = max(pages, min(o.searched, fairSearch))
		r.spaceOut(&o.lookups, now)
	}
	err := r.pageHistory(ctx, wanted, pages)
	var indexes []model.ClientOrderIndex
	for _, o := range wanted {
		if o.phase != life.Ended && o.client != 0 && (o.searched > 1 || o.arrived() || err != nil) && len(indexes) < consts.MaxOrderLookup {
			indexes = append(indexes, o.client)
		}
	}
	if len(indexes) > 0 {
		var rows []model.Order
		if r.read(ctx, consts.AccountOrders, func(ctx context.Context) (err error) {
			rows, err = t.cfg.REST.OrdersByClientIndex(ctx, t.cfg.Account, indexes...)
			return err
		}) == nil {
			err = nil
		}
		r.takeHistory(rows, now)
	}
	for _, o := range wanted {
		if err != nil && !r.lacks(consts.AccountInactiveOrders) {
			break
		}
		o.searched++
		if o.searched >= fairSearch && o.arrived() && o.phase >= life.Missing && now.Sub(o.since) > giveUpAfter {
			o.end(ErrUntracked)
		}
	}
}

// pageHistory reads history, newest first, until it has found the orders or read so many pages.
func (r *reconciler) pageHistory(ctx context.Context, wanted []*Order, pages int) error {
	t, asked := r.t, time.Now()
	return r.read(ctx, consts.AccountInactiveOrders, func(ctx context.Context) error {
		var page []model.Order
		take := func() (found bool) {
			t.mu.Lock()
			defer t.mu.Unlock()
			r.takeHistory(page, asked)
			page = page[:0]
			return !slices.ContainsFunc(wanted, func(o *Order) bool { return o.phase != life.Ended })
		}
		defer take()
		for row, err := range t.cfg.REST.InactiveOrders(ctx, t.cfg.Account, rest.OrderFilter{}) {
			if err != nil {
				return err
			}
			page = append(page, row)
			if len(page) == consts.MaxPage {
				pages--
				if take() || pages == 0 {
					break
				}
				allowance, _ := r.pace()
				allowance.Allow()
			}
		}
		return nil
	})
}

// takeHistory takes in rows newest first, since of the orders that have had a client index the newest is in question.
func (r *reconciler) takeHistory(rows []model.Order, asked time.Time) {
	slices.SortStableFunc(rows, func(a, b model.Order) int { return b.TransactionTime.Compare(a.TransactionTime) })
	for i := range rows {
		r.t.orders.observe(&rows[i], fromRead, asked)
	}
}
