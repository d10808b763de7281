package ratelimit

import "time"

// Observe tells one of the gate's limits that a server has only so many units left for the gate's key, as
// when another program spends the same allowance. The limiter is charged until it has no more than that,
// and is never given anything back. Until the reset, a request that needs more than remains, with its
// gate's reserve, waits even if the limiter has refilled. If nothing remains, every process on the [Store]
// waits.
//
// First end the permit of the request whose reply this was, because a [Window] assumes that the server has
// not yet counted an open permit. A limit that the gate lacks is left alone.
func (g Gate) Observe(limit Limit, remaining int64, reset time.Duration) {
	for _, l := range g.gate.limits {
		if l.limit != limit.limit {
			continue
		}
		key := l.keyOf(g.key)
		if remaining <= 0 && reset > 0 {
			l.Pause(key, reset)
		}
		l.observe(key, remaining, min(reset, horizon))
	}
}

func (l *limit) observe(key string, remaining int64, reset time.Duration) {
	now := l.pool.lock()
	defer l.pool.unlock(now)
	l.pauses.edit(now, l.lineKey(key), func(s *restriction) { s.ceiling.learn(now, ceiling{remaining, now + reset}) })
	if keyed, ok := l.limiter.(*Keyed); ok {
		keyed.edit(now, key, 0, func(own Limiter) { lowerTo(now, own, key, remaining) })
	} else {
		lowerTo(now, l.limiter, key, remaining)
	}
	l.pool.queue.wakeFirst(l, key) // a new period may have raised the ceiling
}

// ceiling is what a server last had left of an allowance, and when that resets.
type ceiling struct {
	units int64
	until Instant
}

// learn takes in a report, which may be older than the last because replies overtake each other. Two
// reports whose resets are close together are about the same period, and then the lower count is the
// newer.
func (c *ceiling) learn(now Instant, report ceiling) {
	later := max(c.until, report.until)
	switch {
	case c.until > now && (report.until-c.until).Abs() <= (later-now)/2:
		*c = ceiling{min(c.units, report.units), later}
	case report.until == later:
		*c = report
	}
}

// lowerTo charges a limiter that is not a [Keyed] until no more than remaining is left.
func lowerTo(now Instant, l Limiter, key string, remaining int64) {
	spec := l.Spec()
	if spec.Quota.IsUnlimited() {
		return
	}
	used := spec.Allowance() - min(max(remaining, 0), MaxUnits)
	if w, ok := l.(*Window); ok {
		used += w.held
	}
	chargeUpTo(now, l, key, used)
}

// Gate returns the gate that admitted the request, with its key and cost. It reports false once
// the permit has ended.
func (r *Permit) Gate() (Gate, bool) { return r.gate, r.gate.gate != nil }

// Inform passes what is known of a request under way, such as its reply's headers, to the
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
		key := l.keyOf(g.key)
		c := Charge{ID: p.ids + r.seq, Key: key, N: l.units(g.n), At: r.at}
		if keyed, ok := l.limiter.(*Keyed); !ok {
			tell(now, l.limiter, c)
		} else if keyed.find(key) != keyed.template {
			keyed.edit(now, key, 0, func(own Limiter) { tell(now, own, c) })
		}
		l.spec = l.limiter.Spec()
		p.queue.wakeFirst(l.limit, key)
	}
}
