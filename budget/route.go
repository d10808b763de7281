package budget

import (
	"context"
	"errors"
	"time"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/ratelimit"
)

// storeRetry is how long a request waits for the offline allowance before it tries the Store again.
const storeRetry = 250 * time.Millisecond

// route is all that one kind of request pays at one priority. It does not change once it is open.
type route struct {
	budget   *Budget
	priority Priority
	getsOut  bool // it is a send of Protective priority or above
	evades   bool // the firewall's ban does not stop it
	limits   []ratelimit.Limit
	noted    []ratelimit.Limit // charged without waiting
	requests []toll            // the buckets that count it as a request
	types    []toll            // those that count its transactions

	most     int64 // the largest n that can ever pass, and the limit that says so
	mostName string

	gate     ratelimit.Gate
	note     ratelimit.Gate
	offline  ratelimit.Gate // for when the Store fails
	survives bool           // offline is set
}

// toll is a route's charge to one bucket.
type toll struct {
	bucket  *bucket
	stated  figures
	cost    int64 // zero means the request's n
	reserve int64 // what it has to leave
}

func (t toll) units(n int64) int64 {
	if t.cost > 0 {
		return t.cost
	}
	return n
}

func (t toll) on(l ratelimit.Limit) ratelimit.Limit {
	if t.cost > 0 {
		return l.Costing(t.cost)
	}
	return l
}

// newRoute starts a route. It and the methods that build on it need the Budget's lock.
func (b *Budget) newRoute(p Priority) *route { return b.newRouteUrgentFrom(p, Protective) }

// newRouteUrgentFrom starts a route that waits out a careful minute if its priority is below urgent.
func (b *Budget) newRouteUrgentFrom(p, urgent Priority) *route {
	r := &route{budget: b, priority: p, limits: []ratelimit.Limit{b.firewall.Costing(0)}, most: ratelimit.MaxUnits}
	if b.careful != nil && p < urgent {
		r.limits = append(r.limits, b.careful.Costing(0))
	}
	return r
}

// newSendRoute starts the route of a send. One that gets out still tries an open socket in a ban.
func (b *Budget) newSendRoute(p Priority, via Via) *route {
	r := b.newRoute(p)
	r.getsOut = p >= Protective
	if r.evades = r.getsOut && via == Socket; r.evades {
		r.limits = nil
	}
	return r
}

// pay makes the route wait for a bucket's pause, for room in its window beside the reserve, and for
// any more of its parts.
func (r *route) pay(b *bucket, cost, reserve int64, more ...ratelimit.Limit) toll {
	t := toll{b, b.stated, cost, reserve}
	r.limits = append(r.limits, r.pause(b).Costing(0), t.on(b.count()).Leaving(reserve))
	for _, l := range more {
		r.limits = append(r.limits, t.on(l))
	}
	if cost == 0 {
		r.bound(b.name, b.stated.limit)
	}
	return t
}

// pause returns the one of a bucket's pauses that the route waits for.
func (r *route) pause(b *bucket) ratelimit.Limit {
	if r.getsOut {
		return b.briefPause
	}
	return b.pause
}

func (r *route) bound(name string, most int64) {
	if most < r.most {
		r.most, r.mostName = most, name
	}
}

// open builds the route's gates. With an allowance, the route stays open on that while the Store fails.
func (r *route) open(allowance *ratelimit.Limit) (err error) {
	c := r.budget.config.Load()
	config := ratelimit.GateConfig{Priority: int(r.priority), MaxWaiters: c.Limits.MaxWaiters}
	if allowance != nil {
		config.StoreTimeout = urgentTurn
	}
	if r.note, err = r.budget.pool.Gate(config, r.noted...); err != nil {
		return err
	}
	if r.gate, err = r.budget.pool.Gate(config, r.limits...); err != nil || allowance == nil || c.Store == nil {
		return err
	}
	local := allowance.Costing(1)
	switch { // so that those more urgent find room here too
	case r.priority == Protective && c.Limits.Offline > 1:
		local = local.Leaving(c.Limits.Offline / 2)
	case r.priority < CancelAll && c.Limits.Offline > 1:
		local = local.Leaving(1)
	}
	r.offline, err = r.budget.pool.Gate(config, append(r.limits, local)...)
	r.survives = true
	return err
}

// admit takes the route's limits for a request of size n.
func (r *route) admit(ctx context.Context, n int64, patient bool) (p Permit, err error) {
	err = r.admitInto(ctx, &p, n, patient)
	return p, err
}

// admitHTTP admits a read or a dial, starting from a blank permit. It checks the firewall's ban once
// more at the end: one may have begun while the Store was asked, and this request would restart it.
func (r *route) admitHTTP(ctx context.Context, blank Permit, n int64, patient bool) (Permit, error) {
	for {
		p := blank
		if err := r.admitInto(ctx, &p, n, patient); err != nil || !r.budget.Banned() {
			return p, err
		}
		p.Rollback()
	}
}

// admitInto fills in a zero Permit. To return one through each call would add a fifth to an order's time.
func (r *route) admitInto(ctx context.Context, p *Permit, n int64, patient bool) error {
	if n > r.most {
		return model.NotSent(&ratelimit.LimitError{Limit: r.mostName, Reason: ratelimit.ErrBadCost})
	}
	var err error
	if r.getsOut || p.insists {
		err = r.passUrgently(ctx, p, n, patient)
	} else {
		err = p.pass(ctx, r.gate.For("", n), patient)
	}
	if err != nil {
		if err = r.admitOffline(ctx, p, n, patient, err); err != nil {
			return model.NotSent(err)
		}
	}
	r.takeNote(n)
	if n > 1 {
		r.keepReserves(n)
	}
	p.route, p.n = r, n
	return nil
}

func (p *Permit) pass(ctx context.Context, gate ratelimit.Gate, patient bool) (err error) {
	if patient {
		p.held, err = gate.Wait(ctx)
	} else {
		p.held, err = gate.Try(ctx)
	}
	return err
}

// admitOffline falls back on the allowance if err is the Store's failure. The allowance is small, so
// a request that has to wait for it keeps asking whether the Store is back.
func (r *route) admitOffline(ctx context.Context, p *Permit, n int64, patient bool, err error) error {
	for r.survives && errors.Is(err, ratelimit.ErrStore) {
		if err = p.passWithin(ctx, storeRetry, r.offline.Local().For("", n), patient); errors.Is(err, errTurnOver) {
			err = r.passUrgently(ctx, p, n, patient)
		}
	}
	return err
}

// keepReserves follows the admission of a request that may be larger than a learned share.
func (r *route) keepReserves(n int64) {
	for _, tolls := range [...][]toll{r.requests, r.types} {
		for i := range tolls {
			tolls[i].bucket.stretch(tolls[i].units(n) + tolls[i].reserve)
		}
	}
}

// force takes the route's limits for a request that has happened, whether or not there was room.
func (r *route) force(n int64) Permit {
	r.takeNote(n)
	return Permit{held: r.gate.For("", n).Force(), route: r, n: n}
}

func (r *route) takeNote(n int64) {
	if len(r.noted) > 0 {
		permit := r.note.For("", n).Force()
		permit.Release()
	}
}
