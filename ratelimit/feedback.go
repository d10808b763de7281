package ratelimit

import "time"

// Pause calls [Limit.Pause] on each of the gate's limits, under the gate's key.
// It reports whether any of them can pause.
func (g Gate) Pause(d time.Duration) (paused bool) {
	for _, l := range g.gate.limits {
		paused = l.Pause(g.key, d) || paused
	}
	return paused
}

// Inform passes news of a request that is still under way, such as a reply's headers, to the
// limiters that admitted it. It calls tell for each, on the terms of [Pool.Update]. Of a [Keyed],
// it tells the key's own limiter.
func (r *Permit) Inform(tell func(now Instant, l Limiter, c Charge)) {
	g := r.gate
	if g.gate == nil {
		return
	}
	p := g.gate.pool
	now := p.lock()
	defer p.unlock(now)
	for _, l := range g.gate.limits {
		c := Charge{ID: p.ids + r.turn, Key: g.key, N: l.units(g.n), At: r.at}
		if keyed, ok := l.limiter.(*Keyed); !ok {
			tell(now, l.limiter, c)
		} else if keyed.find(g.key) != keyed.blank {
			keyed.edit(now, g.key, 0, func(own Limiter) { tell(now, own, c) })
		}
		l.spec = l.limiter.Spec()
		p.queue.promote(l.limit, g.key)
	}
}
