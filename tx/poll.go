package tx

import (
	"cmp"
	"context"
	"time"

	"github.com/paceline/paceline/consts"
)

// poll stands in for the streams while they are down. A stream that never came is replaced only for
// a caller who asks. Like the look-ups, it is called without the lock.
func (t *Trader) poll(ctx context.Context) (err error) {
	orders, positions := t.duePolls()
	if positions {
		err = t.lookUp(ctx, consts.Account, func() error { return t.pollPositions(ctx) })
	}
	if orders {
		err = cmp.Or(t.lookUp(ctx, consts.AccountActiveOrders, func() error { return t.pollOrders(ctx) }), err)
	}
	return err
}

func (t *Trader) duePolls() (orders, positions bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now, p := time.Now(), &t.positions
	if !t.outage && p.live {
		t.audit.nextPoll = now.Add(overdue) // most outages are over by then
	}
	if now.Before(t.audit.nextPoll) {
		return false, false
	}
	orders, positions = t.outage && t.subscribed && len(t.open) > 0, !p.live && (p.heard.tick > 0 || p.wanted)
	if orders || positions {
		t.audit.nextPoll, p.wanted = now.Add(t.audit.pollEvery), false
	}
	return orders, positions
}

func (t *Trader) pollPositions(ctx context.Context) error {
	t.mu.Lock()
	asked := t.now()
	t.mu.Unlock()
	account, err := t.cfg.REST.Account(ctx, t.cfg.Account)
	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil && !t.positions.live && t.positions.heard.tick < asked.tick {
		t.positions.take(account.Positions, true)
	}
	return err
}

// pollOrders lists the open orders, and has those that are gone looked up.
func (t *Trader) pollOrders(ctx context.Context) error {
	err := t.listOrders(ctx)
	t.mu.Lock()
	defer t.mu.Unlock()
	for o := range t.open {
		o.suspect = o.suspect || o.unlisted
	}
	return err
}
