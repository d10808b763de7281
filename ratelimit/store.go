package ratelimit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// ErrStore is matched by the error of a request that the pool's [Store] failed to decide,
// or was too slow to decide by the request's deadline. To fail open, try again through [Gate.Local].
var ErrStore = errors.New("the shared store failed")

// Store shares limits between processes. A request that a process's own limiters admit is then put to the
// Store, which decides on what all processes have spent. It counts nothing for the kinds of limiter that
// it does not know. It must be safe for concurrent use.
type Store interface {
	// Take charges all the claims at once, or none. It refuses with a [*LimitError] that names a
	// claim and says when to ask again. After any other error it undoes what it may have charged.
	// Claims may name one limit under several keys.
	Take(ctx context.Context, claims []Claim) error
	// Settle ends claims. One that is Forced was never taken, and counts if it was sent.
	// A request's claims may come in several calls. It never blocks, and may be called under a pool's lock.
	Settle(claims []Claim, o Outcome)
	// Pause refuses the claim's limit and key for d, whatever its kind and quota. It never blocks.
	Pause(claim Claim, d time.Duration)
}

// Observer is a [Store] that remembers its answers, so that [Gate.Standing] can count all processes.
type Observer interface {
	// LastSeen returns what all processes have left of the claim's limit and key, and the time until
	// the allowance is whole, if it knows. It never blocks, and is called under a pool's lock.
	LastSeen(claim Claim) (remaining int64, reset time.Duration, ok bool)
}

// Borrower is a [Store] that keeps no slice of claims once Take or Settle has returned, so that a
// pool can use the slice again. It matters only to a Store that answers within microseconds.
type Borrower interface {
	BorrowsClaims()
}

// StoreStatus is how a pool's [Store] is doing.
type StoreStatus struct {
	Shared bool // the pool has a Store
	// Err is why the Store cannot decide, or nil. It comes from the Store's method Err() error or,
	// if it has none, from the latest decision.
	Err      error
	Failures int64 // decisions that have ended in [ErrStore]
}

// StoreStatus reports on the pool's [Store], without asking it for a decision.
func (p *Pool) StoreStatus() StoreStatus {
	s := StoreStatus{Shared: p.store != nil, Failures: p.storeFailures.Load()}
	if store, ok := p.store.(interface{ Err() error }); ok {
		s.Err = store.Err()
	} else if err := p.storeErr.Load(); err != nil {
		s.Err = *err
	}
	return s
}

// Claim is a request's charge to one shared limit.
type Claim struct {
	Limit   string // the name in the pool
	Spec    Spec
	Charge  Charge // its Key is empty unless the limit is keyed; At is on the pool's own clock
	Reserve int64  // units that must remain after it
	Fixed   bool   // an Outcome's Used does not apply
	Waits   bool   // the request will ask again if it is refused, so a Store may keep its turn

	Override bool      // the quota is the key's own, not the limit's
	Forced   bool      // the Store was never asked, as after [Gate.Force] or [Gate.Local]
	Admitted time.Time // Charge.At on the system's clock
}

// Local returns the gate with the [Store] left out of its decisions. The Store still hears what
// was spent, on the terms of [Gate.Force].
func (g Gate) Local() Gate {
	if g.gate.local != nil {
		g.gate = g.gate.local
	}
	return g
}

// Claim returns how a [Store] knows the limit and key, for asking it directly.
func (l Limit) Claim(key string) Claim {
	defer l.pool.unlock(l.pool.lock())
	return l.claim(Charge{Key: key})
}

// claim needs the pool's lock, as do describe and claims.
func (l *Limit) claim(charge Charge) Claim {
	c := Claim{Charge: charge}
	l.describe(&c)
	return c
}

// describe fills in a claim whose Charge is set.
func (l *Limit) describe(c *Claim) {
	c.Charge.Key = l.lineKey(l.keyOf(c.Charge.Key))
	c.Limit, c.Spec, c.Reserve, c.Fixed, c.Override = l.name, l.spec, l.reserve, l.fixed, false
	if l.shared != nil {
		c.Spec.Quota = *l.shared
	} else if l.keyed {
		c.Spec.Quota, c.Override = l.quotaFor(c.Charge.Key)
	}
}

// claims returns the permit's claims, in room if that is large enough.
func (r *Permit) claims(room []Claim, waits bool) []Claim {
	g := r.gate
	claims, admitted := slices.Grow(room[:0], len(g.gate.limits)), g.gate.pool.epoch.Add(r.at)
	for i := range g.gate.limits {
		if l := &g.gate.limits[i]; !l.local {
			claims = claims[:len(claims)+1]
			c := &claims[len(claims)-1]
			c.Charge = Charge{ID: g.gate.pool.ids + r.seq, Key: g.key, N: l.units(g.n), At: r.at}
			c.Waits, c.Forced, c.Admitted = waits, g.gate.local == nil, admitted
			l.describe(c)
		}
	}
	return claims
}

// claimSlices holds slices that a [Borrower] has finished with.
var claimSlices = sync.Pool{New: func() any { return new([]Claim) }}

// settleInStore settles the permit's claims in the Store. It needs the pool's lock.
func (r *Permit) settleInStore(o Outcome) {
	p := r.gate.gate.pool
	claims := r.claims(p.settled, false)
	p.store.Settle(claims, o)
	if p.borrows {
		p.settled = claims
	}
}

// confirm asks the Store about a request that this process's limiters admitted without a wait. If it is
// refused it joins the queue, ranked by its arrival.
func (r Permit) confirm(ctx context.Context, mayWait bool) (Permit, error) {
	a := r.askStore(ctx, mayWait, r.at)
	if a.granted() {
		return r, nil
	}
	p := r.gate.gate.pool
	now := p.lock()
	r.undo(now)
	if a.err != nil {
		p.unlock(now)
		return Permit{}, a.err
	}
	w := newWaiter(r.gate, r.seq, r.at)
	w.noteRefusal(now, a)
	return w.await(ctx, now, a.blocker, a.wait, mayWait)
}

// storeAnswer is the Store's grant, refusal or failure.
type storeAnswer struct {
	blocker *Limit // the limit that refused the request
	wait    time.Duration
	err     error
	failed  bool // err is the Store's doing, not the context's
}

func (a storeAnswer) granted() bool { return a.blocker == nil && a.err == nil }

// askStore puts a request, which arrived at the gate at the given time, to the Store.
func (r *Permit) askStore(ctx context.Context, waits bool, arrived Instant) storeAnswer {
	g := r.gate.gate
	p := g.pool
	claims := claimSlices.Get().(*[]Claim)
	p.mu.Lock()
	*claims = r.claims(*claims, waits)
	p.mu.Unlock()

	a := storeAnswer{err: g.takeInStore(ctx, *claims)}
	if !p.borrows {
		*claims = nil
	}
	claimSlices.Put(claims)
	if refusal, ok := errors.AsType[*LimitError](a.err); ok {
		for i := range g.limits {
			if l := &g.limits[i]; l.name == refusal.Limit {
				a = storeAnswer{blocker: l, wait: max(refusal.Wait, time.Millisecond)}
				break
			}
		}
	}
	if a.err == nil {
		if p.storeErr.Load() != nil {
			p.storeErr.Store(nil)
		}
		return a
	}
	// A deadline that passes during the call is the Store's failure only if the call took most of
	// the request's time. Otherwise a long queue would fail open on a healthy Store.
	cause := a.err
	if ended := ctx.Err(); errors.Is(ended, context.DeadlineExceeded) && time.Since(p.epoch)-r.at >= r.at-arrived {
		cause = ended
	} else if ended != nil {
		return storeAnswer{err: ended}
	}
	p.storeErr.Store(&cause)
	p.storeFailures.Add(1)
	return storeAnswer{err: fmt.Errorf("%w: %w", ErrStore, cause), failed: true}
}

// takeInStore calls the Store, within the gate's timeout for it.
func (g *gate) takeInStore(ctx context.Context, claims []Claim) error {
	timeout := g.config.StoreTimeout
	if timeout <= 0 {
		return g.pool.store.Take(ctx, claims)
	}
	if deadline, bounded := ctx.Deadline(); bounded {
		timeout = min(timeout, time.Until(deadline)/2)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := g.pool.store.Take(ctx, claims)
	if errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, ErrLimited) {
		return fmt.Errorf("no answer within %v", timeout) // not wrapped, since the caller's deadline has not passed
	}
	return err
}

// undo takes back a local admission that was not confirmed. It needs the pool's lock.
func (r *Permit) undo(now Instant) {
	r.gate.settle(now, r.seq, r.at, Outcome{})
	for i := range r.gate.gate.limits {
		l := &r.gate.gate.limits[i]
		l.counts.Taken -= l.units(r.gate.n)
	}
}
