package ratelimit

import "time"

// All methods in this file need the pool's lock.

// takeNow charges a new request if it can pass, and otherwise returns what blocks it.
func (g Gate) takeNow(now Instant) (*Limit, time.Duration) {
	if g.gate.soleKeyed != nil && g.takeKnownKey(now) {
		return nil, 0
	}
	blocker, wait := g.checkNew(now)
	if blocker == nil {
		g.take(now, g.gate.pool.seq)
	}
	return blocker, wait
}

// takeKnownKey admits the commonest keyed request in one step: the gate is one keyed GCRA, the key is
// in its table and has room, and nothing is waiting or paused. Any other takes the general way.
func (g Gate) takeKnownKey(now Instant) bool {
	keyed, p := g.gate.soleKeyed, g.gate.pool
	if p.queue.busy() || uint64(g.n-1) >= MaxUnits {
		return false
	}
	l := g.gate.limits[0].limit
	if now < l.pauses.latest || !keyed.takeKnown(now, g.key, g.n) {
		return false
	}
	p.seq++
	l.counts.Taken += g.n
	return true
}

// checkNew gives a new request its sequence number. It returns the limit that blocks the request and the
// wait there, or nil if it can pass.
func (g Gate) checkNew(now Instant) (*Limit, time.Duration) {
	p := g.gate.pool
	p.seq++
	if !p.queue.busy() {
		return g.longestWait(now)
	}
	p.queue.dispatch(now)
	if blocker, wait := g.longestWait(now); blocker != nil {
		return blocker, wait
	}
	return g.blockedByWaiters(now, p.seq)
}

// longestWait returns the limit at which the request would wait longest, or nil if all have room. A limit
// that never queues comes first, since it refuses the request.
func (g Gate) longestWait(now Instant) (blocker *Limit, wait time.Duration) {
	for i := range g.gate.limits {
		l := &g.gate.limits[i]
		d := l.delay(now, g.key, g.n, 0)
		if d > 0 && l.spec.NoWait {
			return l, d
		}
		if d > wait {
			blocker, wait = l, d
		}
	}
	return blocker, wait
}

// blockedByWaiters returns a limit of the gate that a request of better rank is waiting for, or is asking
// the Store about, and that request's wait. So a new request never takes what an earlier one needs.
func (g Gate) blockedByWaiters(now Instant, seq uint64) (*Limit, time.Duration) {
	me := rank{g.gate.config.Priority, seq}
	for i := range g.gate.limits {
		l := &g.gate.limits[i]
		key := l.lineKey(l.keyOf(g.key))
		if line := l.lines[key]; line != nil && line.flows[0].rank.before(me) {
			if line.due >= UntilRelease {
				return l, UntilRelease
			}
			return l, line.due - now
		}
		if g.gate.local != nil && l.pipelines.byKey[key].blocks(me.priority) {
			return l, UntilRelease
		}
	}
	return nil, 0
}

// leastWait lengthens a request's wait by the units of the waiters that are sure to pass before it. The
// result is a lower bound, so it leaves out a limit whose wait depends on a release.
func (g Gate) leastWait(now Instant, blocker *Limit, wait time.Duration) (*Limit, time.Duration) {
	if wait == UntilRelease {
		wait = 0
	}
	flows := g.gate.pool.queue.flowsAhead(g)
	for i := range g.gate.limits {
		l := &g.gate.limits[i]
		var ahead int64
		for _, flow := range flows {
			ahead += flow.units(l)
		}
		if d := l.delay(now, g.key, g.n, ahead); d > wait && d != UntilRelease {
			blocker, wait = l, d
		}
	}
	return blocker, wait
}

// take charges every limit of the gate.
func (g Gate) take(now Instant, seq uint64) {
	id := g.gate.pool.ids + seq
	for i := range g.gate.limits {
		l := &g.gate.limits[i]
		if n := l.units(g.n); n > 0 || l.spec.Holds {
			l.limiter.Take(now, Charge{ID: id, Key: l.keyOf(g.key), N: n, At: now})
			l.counts.Taken += n
		}
	}
}

// settle passes a request's outcome to the limiters that need it, and wakes those who wait at them.
func (g Gate) settle(now Instant, seq uint64, at Instant, o Outcome) {
	p := g.gate.pool
	for i := range g.gate.limits {
		l := &g.gate.limits[i]
		if !l.spec.Holds && (o.Sent && o.Used == 0 || l.fixed && l.cost == 0) {
			continue
		}
		l.limiter.Settle(now, Charge{ID: p.ids + seq, Key: l.keyOf(g.key), N: l.units(g.n), At: at}, l.outcome(o))
		if len(l.lines) > 0 {
			p.queue.wakeFirst(l.limit, l.keyOf(g.key))
		}
	}
}
