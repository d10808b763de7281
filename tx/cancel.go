package tx

import (
	"slices"
	"time"
)

// A cancel that reaches the sequencer before its order finds nothing, and the order then rests. That
// can happen when the two go on different keys, or when the order's own fate is unknown. So each
// accepted cancel is checked against its orders, and any that it may have missed gets another. So
// does an order that the venue still lists long after, whatever went wrong.

// scope returns the orders that a cancel was signed for.
func (a *Action) scope() []*Order {
	if a.target != nil {
		return []*Order{a.target}
	}
	return a.swept
}

// follows reports whether the sequencer will have had the order before the cancel, or never will
// because the cancel has its nonce.
func (a *Action) follows(o *Order) bool {
	p := o.placed
	return p == nil || p.settledBy(a.signed) || p.key == a.key && p.nonce <= a.nonce
}

// cancelAccepted notes which orders a cancel is sure to find, and chases the rest.
func (t *Trader) cancelAccepted(a *Action) {
	for _, o := range a.scope() {
		o.condemn()
		switch {
		case o.done:
		case a.follows(o) || o.key != nil && o.key.revoked: // nothing more can land on such a key
			o.cancel = a
		case !o.cancelled() && (!o.immediate || o.placed.doubtful || o.placed.job != nil):
			t.chase(o)
		}
	}
	a.swept = nil
}

// condemn marks an order as one that should be gone soon.
func (o *Order) condemn() {
	if o.condemned.IsZero() {
		o.lookups, o.nextLookup = 0, time.Time{}
	}
	o.condemned = time.Now()
}

// survives reports whether an order should have been gone by a time, and no cancel is under way.
func (o *Order) survives(at time.Time) bool {
	return !o.condemned.IsZero() && at.Sub(o.condemned) >= overdue &&
		!slices.ContainsFunc(o.jobs, func(j *job) bool { return j.cancels })
}

// chaseUnseen goes by the streams' silence when the venue will not list its orders. The lock is not held.
func (t *Trader) chaseUnseen(orders []*Order) {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.kick()
	for _, o := range orders {
		if t.streamed && !o.unlisted && o.survives(time.Now()) {
			t.chase(o)
		}
	}
}

// chase queues a cancel that no caller waits for, and that cannot overtake the order.
func (t *Trader) chase(o *Order) {
	if t.closed || o.over() || slices.ContainsFunc(o.jobs, func(j *job) bool { return j.pinned }) {
		return
	}
	o.condemn()
	j := t.newJob(time.Now(), false, o.newCancel())
	j.pinned = true
	t.enqueue(j)
}
