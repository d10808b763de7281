package ratelimit

import (
	"context"
	"slices"
	"time"
)

// Gate admits requests that fit all of its limits. It is a small value that is safe to copy and
// for concurrent use. Get one from [New], [Compose] or [Pool.Gate]; most callers then want [Gate.Wait].
type Gate struct {
	gate *gate
	key  string
	n    int64
}

// For returns the gate for requests that are made under a key and cost n of the gate's [Gate.Unit].
// Without it the key is empty and n is 1. On a gate from [Join], it sets the key and cost of the first
// part.
func (g Gate) For(key string, n int64) Gate {
	if g.gate != nil && g.gate.joined != nil {
		return g.gate.joined.with(key, n)
	}
	return Gate{g.gate, key, n}
}

// Unit returns what n counts: the unit of the gate's metered limits, else [Operations].
func (g Gate) Unit() Unit { return g.gate.unit }

// Pool returns the pool that the gate belongs to.
func (g Gate) Pool() *Pool { return g.gate.pool }

// Limits returns the gate's limits, in the order given.
func (g Gate) Limits() []Limit { return slices.Clone(g.gate.limits) }

// Allow admits and releases one request if it can pass now, without overtaking a waiter.
// If the pool's [Store] fails it reports false; [Gate.Try] tells the two apart.
func (g Gate) Allow() bool {
	if fast := g.fastPath(); fast != nil {
		switch fast.take(time.Since(g.gate.pool.epoch)) {
		case admitted:
			return true
		case refused:
			fast.refused.Add(1)
			return false
		}
	}
	return g.allow()
}

func (g Gate) fastPath() *fastPath {
	if g.gate.plain && g.n == 1 {
		return g.gate.pool.fastPath.Load()
	}
	return nil
}

func (g Gate) allow() bool {
	if g.gate.local != nil {
		permit, err := g.Try(context.Background())
		permit.Release()
		return err == nil
	}
	p := g.gate.pool
	now := p.lock()
	blocker, _ := g.takeNow(now)
	switch {
	case blocker != nil:
		blocker.counts.Refused++
	case g.gate.holds:
		(&Permit{g, p.seq, now}).end(now, Outcome{Sent: true})
	}
	p.unlock(now)
	return blocker == nil
}

// Try admits a request now or fails with a [*LimitError]. The context bounds the call to a [Store].
func (g Gate) Try(ctx context.Context) (Permit, error) { return g.admit(ctx, false) }

// Wait admits a request as soon as it can. It fails with a [*LimitError] if the queue is full, if
// the cost can never fit, or once it is plain that the context's deadline will pass first.
func (g Gate) Wait(ctx context.Context) (Permit, error) { return g.admit(ctx, true) }

// Force charges for work that happens whether or not there is room, and never waits.
// The pool's [Store] hears of it on release. A cost outside 0 to [MaxUnits] is brought into that range.
func (g Gate) Force() Permit {
	g.n = min(max(g.n, 0), MaxUnits)
	p := g.gate.pool
	now := p.lock()
	defer p.unlock(now)
	p.seq++
	g.take(now, p.seq)
	return Permit{g.Local(), p.seq, now}
}

// Delay returns the least time that [Gate.Wait] would take in this process, counting those in the
// queue. It may be [UntilRelease] or [Never].
func (g Gate) Delay() time.Duration {
	p := g.gate.pool
	now := p.lock()
	defer p.unlock(now)
	blocker, wait := g.checkNew(now)
	if blocker == nil {
		return 0
	}
	if _, least := g.leastWait(now, blocker, wait); least > 0 {
		return least
	}
	return UntilRelease
}

// Remaining returns how many such requests this process could admit now, one after another.
func (g Gate) Remaining() int64 {
	p := g.gate.pool
	now := p.lock()
	defer p.unlock(now)
	if blocker, _ := g.checkNew(now); blocker != nil {
		return 0
	}
	requests := Unlimited.Limit
	for _, l := range g.gate.limits {
		if units, left := l.units(g.n), l.limiter.Remaining(now, l.keyOf(g.key)); units > 0 && left <= MaxUnits { // more is no limit
			requests = min(requests, (left-l.reserve)/units)
		}
	}
	return max(requests, 1) // a metered request may pass although it is larger than what remains
}

func (g Gate) admit(ctx context.Context, mayWait bool) (Permit, error) {
	if err := ctx.Err(); err != nil {
		return Permit{}, err
	}
	p := g.gate.pool
	if fast := g.fastPath(); fast != nil {
		if now := time.Since(p.epoch); fast.take(now) == admitted {
			return Permit{gate: g, at: now}, nil
		}
	}
	now := p.lock()
	blocker, wait := g.takeNow(now)
	seq := p.seq
	if blocker != nil {
		return newWaiter(g, seq, now).await(ctx, now, blocker, wait, mayWait)
	}
	p.unlock(now)
	if g.gate.local != nil {
		return Permit{g, seq, now}.confirm(ctx, mayWait)
	}
	return Permit{g, seq, now}, nil
}
