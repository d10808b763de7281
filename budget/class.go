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

// A class is one kind of request at one priority, with every limit that it is charged to. Each class has its
// own gate, and so its own queue. It does not change once it is open.
type class struct {
	budget     *Budget
	priority   Priority
	urgentSend bool // it is a send of Protective priority or above
	urgentRead bool // it is a read of Cancel priority or above
	ignoresBan bool // the firewall's ban does not stop it
	limits     []ratelimit.Limit
	forced     []ratelimit.Limit // charged without waiting
	requests   []bucketCost      // the buckets that count it as a request
	types      []bucketCost      // those that count its transactions

	maxSize      int64 // the largest n that can ever be admitted
	maxSizeLimit string

	gate       ratelimit.Gate
	forcedGate ratelimit.Gate
	offline    ratelimit.Gate // for when the Store fails
	hasOffline bool           // offline has been opened
}

// bucketCost is what a class is charged in one bucket.
type bucketCost struct {
	bucket  *bucket
	stated  figures
	fixed   int64 // the cost, or zero if that is the request's size n
	reserve int64 // what must remain free after it
}

func (t bucketCost) units(n int64) int64 {
	if t.fixed > 0 {
		return t.fixed
	}
	return n
}

func (t bucketCost) on(l ratelimit.Limit) ratelimit.Limit {
	if t.fixed > 0 {
		return l.Costing(t.fixed)
	}
	return l
}

// newClass starts a class. It and the methods that add to a class need the Budget's lock.
func (b *Budget) newClass(p Priority) *class { return b.newClassUrgentFrom(p, Protective) }

// newClassUrgentFrom starts a class. If its priority is below urgent, it also waits out a careful minute (see
// [Config.StartSpent]).
func (b *Budget) newClassUrgentFrom(p, urgent Priority) *class {
	c := &class{budget: b, priority: p, limits: []ratelimit.Limit{b.firewall.Costing(0)}, maxSize: ratelimit.MaxUnits}
	if b.careful != nil && p < urgent {
		c.limits = append(c.limits, b.careful.Costing(0))
	}
	return c
}

// newSendClass starts the class of a send. An urgent send on an open socket ignores the firewall's ban.
func (b *Budget) newSendClass(p Priority, via Via) *class {
	c := b.newClass(p)
	c.urgentSend = p >= Protective
	c.ignoresBan = c.urgentSend && via == Socket
	if c.ignoresBan {
		c.limits = nil
	}
	return c
}

// charge adds a bucket to the class. Its requests wait for the bucket's pause, for room in its window above
// the reserve, and for any further limits given.
func (c *class) charge(b *bucket, cost, reserve int64, more ...ratelimit.Limit) bucketCost {
	t := bucketCost{b, b.stated, cost, reserve}
	c.limits = append(c.limits, c.pause(b).Costing(0), t.on(b.count()).Leaving(reserve))
	for _, l := range more {
		c.limits = append(c.limits, t.on(l))
	}
	if cost == 0 {
		c.bound(b.name, b.stated.limit)
	}
	return t
}

// pause returns whichever of a bucket's pauses the class waits for.
func (c *class) pause(b *bucket) ratelimit.Limit {
	switch {
	case c.urgentSend:
		return b.briefPause
	case c.urgentRead:
		return b.cappedPause
	}
	return b.pause
}

func (c *class) bound(name string, maxSize int64) {
	if maxSize < c.maxSize {
		c.maxSize, c.maxSizeLimit = maxSize, name
	}
}

// open builds the class's gates. If an offline allowance is given, the class can draw on it while the Store
// fails.
func (c *class) open(allowance *ratelimit.Limit) (err error) {
	cfg := c.budget.config.Load()
	config := ratelimit.GateConfig{Priority: int(c.priority), MaxWaiters: cfg.Limits.MaxWaiters}
	if allowance != nil {
		config.StoreTimeout = urgentRecheck
	}
	if c.forcedGate, err = c.budget.pool.Gate(config, c.forced...); err != nil {
		return err
	}
	if c.gate, err = c.budget.pool.Gate(config, c.limits...); err != nil || allowance == nil || cfg.Store == nil {
		return err
	}
	local := allowance.Costing(1)
	switch { // leave some of the allowance for more urgent requests
	case c.priority == Protective && cfg.Limits.Offline > 1:
		local = local.Leaving(cfg.Limits.Offline / 2)
	case c.priority < CancelAll && cfg.Limits.Offline > 1:
		local = local.Leaving(1)
	}
	c.offline, err = c.budget.pool.Gate(config, append(c.limits, local)...)
	c.hasOffline = true
	return err
}

// admit takes the class's limits for a request of size n.
func (c *class) admit(ctx context.Context, n int64, wait bool) (p Permit, err error) {
	err = c.admitInto(ctx, &p, n, wait)
	return p, err
}

// admitHTTP admits a read or a dial. It checks the firewall's ban once more at the end: one may have
// begun while the Store was asked, and this request would restart it.
func (c *class) admitHTTP(ctx context.Context, n int64, wait bool) (Permit, error) {
	for {
		p := Permit{ignoresLearned: c.urgentRead}
		if err := c.admitInto(ctx, &p, n, wait); err != nil || !c.budget.Banned() {
			return p, err
		}
		p.Rollback()
	}
}

// admitInto is admit that fills in the caller's Permit. Returning it by value through each call would add a
// fifth to an order's time.
func (c *class) admitInto(ctx context.Context, p *Permit, n int64, wait bool) error {
	if n > c.maxSize {
		return model.NotSent(&ratelimit.LimitError{Limit: c.maxSizeLimit, Reason: ratelimit.ErrBadCost})
	}
	var err error
	if c.urgentSend || p.ignoresLearned {
		err = c.acquireUrgently(ctx, p, n, wait)
	} else {
		err = p.acquire(ctx, c.gate.For("", n), wait)
	}
	if err != nil {
		if err = c.admitOffline(ctx, p, n, wait, err); err != nil {
			return model.NotSent(err)
		}
	}
	c.chargeForced(n)
	if n > 1 {
		c.keepReserves(n)
	}
	p.class, p.n, p.refusals = c, n, c.budget.Refusals()
	return nil
}

func (p *Permit) acquire(ctx context.Context, gate ratelimit.Gate, wait bool) (err error) {
	if wait {
		p.held, err = gate.Wait(ctx)
	} else {
		p.held, err = gate.Try(ctx)
	}
	return err
}

// admitOffline falls back on the allowance if err is the Store's failure. The allowance is small, so
// a request that has to wait for it keeps asking whether the Store is back.
func (c *class) admitOffline(ctx context.Context, p *Permit, n int64, wait bool, err error) error {
	for c.hasOffline && errors.Is(err, ratelimit.ErrStore) {
		if err = p.acquireWithin(ctx, storeRetry, c.offline.Local().For("", n), wait); errors.Is(err, errRecheck) {
			err = c.acquireUrgently(ctx, p, n, wait)
		}
	}
	return err
}

// keepReserves raises any learned share that an admitted request of size n has overrun, so that the reserves
// are still there.
func (c *class) keepReserves(n int64) {
	for _, costs := range [...][]bucketCost{c.requests, c.types} {
		for i := range costs {
			costs[i].bucket.raiseToFit(costs[i].units(n) + costs[i].reserve)
		}
	}
}

// force takes the class's limits for a request that has already happened, whether or not there was room.
func (c *class) force(n int64) Permit {
	c.chargeForced(n)
	return Permit{held: c.gate.For("", n).Force(), class: c, n: n, refusals: c.budget.Refusals()}
}

func (c *class) chargeForced(n int64) {
	if len(c.forced) > 0 {
		permit := c.forcedGate.For("", n).Force()
		permit.Release()
	}
}
