package tx

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/ratelimit"
	"github.com/paceline/paceline/rest"
)

const (
	auditEvery  = time.Second
	settleTime  = time.Second     // within which the venue applies what it accepts, and its lists show it
	overdue     = 3 * time.Second // after which the streams' silence is worth a look-up
	lastLookup  = time.Minute     // the longest wait between two look-ups of one thing
	clockSlack  = 30 * time.Second
	absentFor   = 10 * time.Minute // how long an endpoint that the venue lacks is left alone
	forgetAfter = 10 * time.Minute // past its expiry, for a transaction that nobody waits for
	fairTrial   = 10               // look-ups of an order's transaction before the order is given up

	// One round looks up no more than these.
	roundOrders  = 3 * consts.MaxOrderLookup
	roundActions = 5
)

var errAbsent = errors.New("the venue lacks the endpoint")

// audit asks over REST about what the streams have not told. With healthy streams it asks nothing,
// and where they never came, only for what a caller wants or is in doubt about. It has an allowance of
// its own, so that it cannot crowd out orders.
type audit struct {
	allowance ratelimit.Gate
	absent    map[consts.Endpoint]time.Time
	served    map[consts.Endpoint]bool // such a one may fail, but is not absent
	pollEvery time.Duration            // so long that polls leave some of the allowance to look-ups
	nextPoll  time.Time
}

func newAudit(tier consts.Tier) audit {
	quota, pollEvery := ratelimit.PerMinute(30).WithBurst(10), 5*time.Second
	if tier == consts.Standard {
		quota, pollEvery = ratelimit.PerMinute(4).WithBurst(4), 40*time.Second
	}
	allowance, _ := ratelimit.New(quota) // both are valid
	return audit{
		allowance: allowance, absent: map[consts.Endpoint]time.Time{}, served: map[consts.Endpoint]bool{},
		pollEvery: pollEvery, nextPoll: time.Now().Add(overdue),
	}
}

// keepAuditing runs until the trader closes. Here and in the look-ups, the lock is not held.
func (t *Trader) keepAuditing() {
	ctx := budget.WithPriority(t.alive, budget.Order)
	for sleep(ctx, auditEvery) {
		var err error
		if orders := t.dueOrders(); len(orders) > 0 {
			err = t.lookUpOrders(ctx, orders)
		}
		for _, a := range t.dueActions() {
			err = cmp.Or(err, t.lookUpAction(ctx, a))
		}
		if err = cmp.Or(err, t.poll(ctx)); err != nil && !errors.Is(err, errAbsent) && ctx.Err() == nil {
			t.cfg.Log.Warn().Err(err).Msg("cannot look up what the streams missed")
		}
	}
}

// due reports whether the wait since the last look-up has passed.
func (w *watch) due(now time.Time) bool { return !now.Before(w.nextLookup) }

func (w *watch) backOff(now time.Time) {
	w.nextLookup = now.Add(min(overdue<<min(w.lookups, 8), lastLookup))
	w.lookups++
}

// late reports whether news of a transaction is overdue.
func (a *Action) late(now time.Time) bool {
	return a.job == nil && now.Sub(a.answered) >= overdue
}

// unclear reports whether an order's state is worth asking about.
func (t *Trader) unclear(o *Order, now time.Time) bool {
	switch {
	case o.placed != nil && !o.placed.late(now):
		return false
	case o.suspect || o.placed != nil && o.placed.doubtful || o.waiters > 0 && (t.outage || !t.streamed):
		return true
	case o.survives(now) && !o.unlisted:
		return t.streamed || !o.cancelled()
	}
	return t.streamed && (o.heard.tick == 0 || o.unlisted)
}

// dueOrders returns the orders to look up now, those that have waited longest first.
func (t *Trader) dueOrders() []*Order {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	orders := t.openOrders(func(o *Order) bool { return o.due(now) && t.unclear(o, now) })
	slices.SortStableFunc(orders, func(a, b *Order) int { return a.nextLookup.Compare(b.nextLookup) })
	orders = orders[:min(len(orders), roundOrders)]
	for _, o := range orders {
		o.backOff(now)
	}
	return orders
}

// dueActions returns the transactions to look up now, and forgets those that are of no more interest.
func (t *Trader) dueActions() (actions []*Action) {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.kick()
	now := time.Now()
	for _, a := range t.pending {
		switch {
		case !a.late(now):
		case a.waiters == 0 && (len(a.orders) == 0 || a.doubtful && t.askedEnough(a)) && now.Sub(a.expires) > forgetAfter:
			t.conclude(a, ErrUntracked)
		case a.due(now) && a.wanted():
			actions = append(actions, a)
		}
	}
	slices.SortFunc(actions, func(a, b *Action) int {
		return cmp.Or(a.nextLookup.Compare(b.nextLookup), cmp.Compare(a.signed.tick, b.signed.tick))
	})
	actions = actions[:min(len(actions), roundActions)]
	for _, a := range actions {
		a.backOff(now)
	}
	return actions
}

// askedEnough reports whether there is no more hope of learning a transaction's outcome. Time alone
// does not show that, since a pause can hold every look-up back.
func (t *Trader) askedEnough(a *Action) bool {
	return a.lookups >= fairTrial || t.audit.lacks(consts.Tx)
}

func (a *audit) lacks(endpoint consts.Endpoint) bool {
	return time.Since(a.absent[endpoint]) < absentFor
}

// wanted reports whether a transaction's outcome is needed: by a caller, or to explain an order
// that has been looked up in vain.
func (a *Action) wanted() bool {
	if len(a.orders) > 0 {
		return a.waiters > 0 || a.orders[0].lookups > 0
	}
	return a.waiters > 0 || a.doubtful && !a.cancels // a cancel is judged by its order
}

// lookUp makes one read on the audit's allowance, which a halt lifts.
func (t *Trader) lookUp(ctx context.Context, endpoint consts.Endpoint, read func() error) error {
	t.mu.Lock()
	skip := t.audit.lacks(endpoint)
	t.mu.Unlock()
	if skip {
		return errAbsent
	}
	for !t.mayLookUp() {
		if !sleep(ctx, auditEvery) {
			return ctx.Err()
		}
	}
	err := read()
	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil || endpoint == consts.Tx && errors.Is(err, model.ErrNotFound) {
		t.audit.served[endpoint] = true
	}
	if t.audit.served[endpoint] || !rest.Absent(err) {
		return err
	}
	t.audit.absent[endpoint] = time.Now()
	return errAbsent
}

func (t *Trader) mayLookUp() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.halting > 0 || t.audit.allowance.Allow()
}
