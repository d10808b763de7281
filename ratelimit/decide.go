package ratelimit

import "time"

// takeNow charges a new request if it can pass, and otherwise returns what blocks it.
func (g Gate) takeNow(now Instant) (*Limit, time.Duration) {
	if g.gate.soleKeyed != nil && g.takeKnownKey(now) {
		return nil, 0
	}
	short, wait := g.arrive(now)
	if short == nil {
		g.take(now, g.gate.pool.turn)
	}
	return short, wait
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
	p.turn++
	l.counts.Taken += g.n
	return true
}

// arrive gives a new request its turn, and returns what keeps it from passing, if anything.
// All methods in this file need the pool's lock.
func (g Gate) arrive(now Instant) (*Limit, time.Duration) {
	p := g.gate.pool
	p.turn++
	if !p.queue.busy() {
		return g.mostShort(now)
	}
	p.queue.dispatch(now)
	if short, wait := g.mostShort(now); short != nil {
		return short, wait
	}
	return g.heldBack(now, p.turn)
}

// mostShort returns the limit that the request is most short of, and the wait for it.
func (g Gate) mostShort(now Instant) (short *Limit, wait time.Duration) {
	for i := range g.gate.limits {
		l := &g.gate.limits[i]
		d := l.delay(now, g.key, g.n, 0)
		if d > 0 && l.spec.NoWait {
			return l, d
		}
		if d > wait {
			short, wait = l, d
		}
	}
	return short, wait
}

// heldBack returns a limit for which someone ahead of the request stands in line, or is asking the
// Store, and their wait.
func (g Gate) heldBack(now Instant, turn uint64) (*Limit, time.Duration) {
	me := place{g.gate.config.Priority, turn}
	for i := range g.gate.limits {
		l := &g.gate.limits[i]
		key := l.lineKey(l.keyOf(g.key))
		if line := l.lines[key]; line != nil && line.lanes[0].place.before(me) {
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

// earliest improves on a request's wait by counting those who are sure to pass before it. The
// result is a lower bound, so it counts nothing for a limit that waits on a release.
func (g Gate) earliest(now Instant, short *Limit, wait time.Duration) (*Limit, time.Duration) {
	if wait == UntilRelease {
		wait = 0
	}
	lanes := g.gate.pool.queue.lanesAhead(g)
	for i := range g.gate.limits {
		l := &g.gate.limits[i]
		var ahead int64
		for _, lane := range lanes {
			ahead += lane.units(l)
		}
		if d := l.delay(now, g.key, g.n, ahead); d > wait && d != UntilRelease {
			short, wait = l, d
		}
	}
	return short, wait
}

func (g Gate) take(now Instant, turn uint64) {
	id := g.gate.pool.ids + turn
	for i := range g.gate.limits {
		l := &g.gate.limits[i]
		if n := l.units(g.n); n > 0 || l.spec.Holds {
			l.limiter.Take(now, Charge{ID: id, Key: l.keyOf(g.key), N: n, At: now})
			l.counts.Taken += n
		}
	}
}

func (g Gate) settle(now Instant, turn uint64, at Instant, o Outcome) {
	p := g.gate.pool
	for i := range g.gate.limits {
		l := &g.gate.limits[i]
		if !l.spec.Holds && (o.Sent && o.Used == 0 || l.fixed && l.cost == 0) {
			continue
		}
		l.limiter.Settle(now, Charge{ID: p.ids + turn, Key: l.keyOf(g.key), N: l.units(g.n), At: at}, l.outcome(o))
		if len(l.lines) > 0 {
			p.queue.promote(l.limit, l.keyOf(g.key))
		}
	}
}
