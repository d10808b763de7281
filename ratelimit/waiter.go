package ratelimit

import (
	"context"
	"errors"
	"time"
)

// waiter is one queued request. The pool's lock guards its fields.
type waiter struct {
	Permit
	arrived Instant
	signal  chan struct{} // sent when this process's limiters admit it, or it fails with err
	err     error

	flow       *flow // nil once it has left the queue
	prev, next *waiter

	admitted bool
	from     *Limit // the limit that it last waited at

	// If the gate is shared, an admitted waiter then asks the Store. A refusal puts it back in the queue.
	refusals  int
	refusedBy *Limit  // the limit of the Store's last refusal
	notBefore Instant // when it may ask again
}

func newWaiter(g Gate, seq uint64, arrived Instant) *waiter {
	return &waiter{Permit: Permit{gate: g, seq: seq}, arrived: arrived}
}

// await queues a blocked request until it passes or fails. It is called with the pool's lock held, and
// frees it.
func (w *waiter) await(ctx context.Context, now Instant, blocker *Limit, wait time.Duration, mayWait bool) (Permit, error) {
	p := w.gate.gate.pool
	if err := w.refuseEarly(ctx, now, blocker, wait, mayWait); err != nil {
		p.unlock(now)
		return Permit{}, err
	}
	w.signal = make(chan struct{}, 1)
	p.queue.add(w, blocker)
	p.unlock(now)
	for {
		select {
		case <-w.signal:
		case <-ctx.Done():
			return Permit{}, w.giveUp(ctx.Err())
		}
		if w.err == nil && w.gate.gate.local != nil && !w.confirm(ctx) {
			continue
		}
		if w.err != nil {
			return Permit{}, w.err
		}
		return w.Permit, nil
	}
}

// refuseEarly returns the error of a request that should not queue: it can never fit, may not wait, finds
// the queue full, or is sure to miss its deadline.
func (w *waiter) refuseEarly(ctx context.Context, now Instant, blocker *Limit, wait time.Duration, mayWait bool) error {
	g := w.gate
	deadline, bounded := ctx.Deadline()
	full := g.gate.pool.queue.full(g)
	if wait == Never || blocker.spec.NoWait {
		return blocker.refuse(w.gate.key, wait, ErrLimited)
	}
	if mayWait && !full && !bounded {
		return nil
	}
	if w.refusedBy == nil { // one that the Store refused may be ahead of those in the queue
		blocker, wait = g.leastWait(now, blocker, wait)
	}
	switch {
	case !mayWait:
		return blocker.refuse(w.gate.key, wait, ErrLimited)
	case full:
		return blocker.refuse(w.gate.key, wait, ErrQueueFull)
	case wait > deadline.Sub(g.gate.pool.epoch)-now:
		return blocker.refuse(w.gate.key, wait, ErrDeadline)
	}
	return nil
}

// confirm asks the Store about a waiter that this process's limiters have admitted. It reports false if
// the waiter is back in the queue.
func (w *waiter) confirm(ctx context.Context) bool {
	a := w.askStore(ctx, true, w.arrived)
	p := w.gate.gate.pool
	now := p.lock()
	defer p.unlock(now)
	p.queue.stopAsking(w, a, now-w.at)
	if a.granted() {
		w.countWait(now)
		return true
	}
	w.undo(now)
	w.admitted = false
	switch deadline, bounded := ctx.Deadline(); {
	case a.failed:
		w.err = a.err
	case a.err != nil:
		w.err = w.ended(w.from, a.err)
	case a.wait == Never || bounded && a.wait > time.Until(deadline):
		w.err = a.blocker.refuse(w.gate.key, a.wait, ErrDeadline)
	default:
		w.noteRefusal(now, a)
		p.queue.add(w, a.blocker)
		return false
	}
	return true
}

// noteRefusal records the Store's refusal. The waiter asks again within a second however long the wait,
// since another process may give something back meanwhile.
func (w *waiter) noteRefusal(now Instant, a storeAnswer) {
	w.refusedBy, w.notBefore = a.blocker, now+min(a.wait, time.Second)
	w.refusals++
}

// lineKey returns the key of the line that the waiter was admitted in.
func (w *waiter) lineKey() string { return w.from.lineKey(w.from.keyOf(w.gate.key)) }

func (w *waiter) countWait(now Instant) {
	counts := &w.from.counts
	counts.Waited++
	counts.WaitTime += now - w.arrived
}

// giveUp takes a waiter whose context has ended out of the queue.
func (w *waiter) giveUp(cause error) error {
	p := w.gate.gate.pool
	now := p.lock()
	defer p.unlock(now)
	if w.admitted { // just as its context ended
		w.undo(now)
		if w.gate.gate.local != nil {
			p.queue.stopAsking(w, storeAnswer{err: cause}, 0)
			return w.ended(w.from, cause)
		}
	}
	if w.flow == nil {
		return cause
	}
	blocker := w.flow.blocker
	p.queue.remove(w)
	return w.ended(blocker, cause)
}

// ended returns the error of a waiter whose context ended while it waited at a limit.
func (w *waiter) ended(blocker *Limit, cause error) error {
	if errors.Is(cause, context.DeadlineExceeded) {
		return blocker.refuse(w.gate.key, 0, ErrDeadline)
	}
	return cause
}

// nextBlocker returns the limit at which the head of a flow has to wait, or nil if it can pass.
func (w *waiter) nextBlocker(now Instant) (*Limit, time.Duration) {
	g, at := w.gate, w.flow.blocker
	if now < w.notBefore {
		return w.refusedBy, w.notBefore - now
	}
	blocker, wait := g.longestWait(now)
	if blocker == nil {
		return g.blockedByWaiters(now, w.seq)
	}
	// It stays at its present limit while that has no room. Otherwise many flows could move back and
	// forth between two limits.
	if !blocker.sameLine(at) && wait != Never && !blocker.spec.NoWait {
		if d := g.gate.limits[g.gate.index(at)].delay(now, g.key, g.n, 0); d > 0 {
			return at, d
		}
	}
	return blocker, wait
}
