package tx

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shopspring/decimal"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx/internal/life"
)

// Place sends an order, and returns when the venue has accepted it. If the outcome is unknown, the
// order is returned along with the error. With any other error it is nil.
func (t *Trader) Place(ctx context.Context, r OrderRequest) (*Order, error) {
	a, err := t.sendOne(ctx, &r)
	if a == nil {
		return nil, err
	}
	return a.orders[0], err
}

// PlaceGroup is [Trader.Place] for linked orders.
func (t *Trader) PlaceGroup(ctx context.Context, r GroupRequest) ([]*Order, error) {
	a, err := t.sendOne(ctx, r)
	if a == nil {
		return nil, err
	}
	return a.Orders(), err
}

// Modify changes an order. It takes the place of a modify that still waits, which fails with [ErrSuperseded].
func (t *Trader) Modify(ctx context.Context, r ModifyRequest) (*Action, error) {
	return t.sendOne(ctx, r)
}

// SetLeverage sets the account's leverage and margin mode in a perpetual market.
func (t *Trader) SetLeverage(ctx context.Context, m model.Market, times int, mode model.MarginMode) (*Action, error) {
	return t.sendOne(ctx, leverage{m, times, mode})
}

// AddMargin moves USDC to an isolated position, or from it if the amount is negative.
func (t *Trader) AddMargin(ctx context.Context, m model.Market, usdc decimal.Decimal) (*Action, error) {
	return t.sendOne(ctx, margin{m, usdc})
}

// Batch sends up to 50 requests in order, as one HTTP request that is accepted or refused whole.
// Once accepted, they succeed or fail apart. A batch waits like the least urgent of its members.
func (t *Trader) Batch(ctx context.Context, requests ...Request) ([]*Action, error) {
	return t.send(ctx, true, requests...)
}

func (t *Trader) sendOne(ctx context.Context, r Request) (*Action, error) {
	actions, err := t.send(ctx, false, r)
	if actions == nil {
		return nil, err
	}
	return actions[0], err
}

// send returns the actions if they may take effect.
func (t *Trader) send(ctx context.Context, batch bool, requests ...Request) ([]*Action, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	j, err := t.jobFor(ctx, batch, requests)
	if err != nil {
		return nil, model.NotSent(t.cancelInstead(requests, err))
	}
	if !t.halt.underWay() {
		t.deadMan.rearm()
	}
	t.queue.add(j)
	if err = j.send(ctx); err != nil && !errors.Is(err, model.ErrUnknown) {
		return nil, err
	}
	return j.actions, err
}

// usable says why the trader can send nothing for a caller, if it cannot.
func (t *Trader) usable(ctx context.Context) error {
	switch {
	case len(t.keys) == 0:
		return fmt.Errorf("%w: there are no credentials", ErrNoKey)
	case t.closed:
		return ErrClosed
	}
	return ctx.Err()
}

// jobFor turns requests into a job, or says why it cannot be queued.
func (t *Trader) jobFor(ctx context.Context, batch bool, requests []Request) (*job, error) {
	if err := t.usable(ctx); err != nil {
		return nil, err
	}
	if len(requests) == 0 || len(requests) > consts.MaxBatch {
		return nil, invalid("a batch has 1 to %d requests, not %d", consts.MaxBatch, len(requests))
	}
	actions := make([]*Action, len(requests))
	for i, r := range requests {
		var err error
		if r == nil {
			err = invalid("it is nil")
		} else if actions[i], err = r.prepare(t); err == nil {
			err = t.checkIndexes(actions[i], actions[:i])
		}
		if err != nil && batch {
			return nil, fmt.Errorf("request %d: %w", i, err)
		} else if err != nil {
			return nil, err
		}
	}
	j := t.newJob(batch, actions...)
	if batch && t.cfg.Budget.Volume().Check(j.lane.priority(), j.volume(), batch) != nil {
		j = t.newJob(batch, withoutTrims(actions)...)
	}
	if deadline, ok := ctx.Deadline(); ok {
		j.leaveBy(deadline)
	}
	switch {
	case t.halt.refuses(j):
		return nil, ErrHalted
	case !slices.ContainsFunc(t.keys, func(k *key) bool { return k.signs(j) }):
		return nil, fmt.Errorf("%w: every key is maker-only, or was rejected", ErrNoKey)
	}
	return j, nil
}

func (t *Trader) checkOwn(o *Order) error {
	if o == nil || o.t != t {
		return invalid("the order is nil, or another trader's")
	}
	return nil
}

// checkIndexes refuses a client index that an open order has, or one earlier in the batch.
func (t *Trader) checkIndexes(a *Action, earlier []*Action) error {
	for _, o := range a.orders {
		holder := t.orders.byClient[o.client]
		taken := holder != nil && holder.phase != life.Ended
		for _, e := range earlier {
			for _, other := range e.orders {
				taken = taken || other.client == o.client
			}
		}
		if taken {
			return invalid("client order index %d is in use", o.client)
		}
	}
	return nil
}

// Headroom is how much a trader can send.
type Headroom struct {
	// Orders is how many more order requests could leave now. On Plus and Premium each can carry 15 orders.
	Orders int
	// Next is the least wait until one can, and zero if Orders is not.
	Next time.Duration
	// Queued is how many requests of any kind wait to leave.
	Queued int
	// VolumeQuota is the balance as last reported and counted down since, or -1. Orders leave the last 10.
	VolumeQuota int64
}

// Headroom says how many orders can leave now, and when the next can.
func (t *Trader) Headroom() Headroom {
	t.mu.Lock()
	defer t.mu.Unlock()
	h := Headroom{Queued: t.queue.len(), VolumeQuota: -1}
	if len(t.keys) == 0 {
		return h
	}
	volume := t.cfg.Budget.Volume()
	if balance, ok := volume.Balance(); ok {
		h.VolumeQuota = balance
	}
	h.Orders, h.Next = t.cfg.Budget.Headroom()
	h.Next = min(h.Next, consts.Period) // the budget may only know that it depends on an answer
	units, free := volume.Allowance(budget.Order)
	if free == 0 {
		units = max(units, 1)
	} else if units == 0 {
		h.Next = max(h.Next, free)
	}
	h.Orders = max(int(min(int64(h.Orders), units))-h.Queued, 0)
	if t.halt.refusesOrders() || t.closed {
		h.Orders = 0
	}
	return h
}
