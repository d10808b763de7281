package ratelimit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// Join returns a gate for requests that must pass several gates of one pool, each under its own key
// and at its own cost. Such a request takes all their limits at one instant, or none:
//
//	gate, err := ratelimit.Join(users.For(user, 1), tenants.For(tenant, 1))
//	gate, err := ratelimit.Join(input.For(user, promptTokens), output.For(user, maxTokens))
//
// It queues with the first gate's priority and within its bounds. A limit that two of the gates
// have under one key is charged by both. To correct each gate's cost, use [Permit.SettleEach].
func Join(gates ...Gate) (Gate, error) {
	parts := make([]Gate, 0, len(gates))
	for _, g := range gates {
		switch {
		case g.gate == nil:
			return Gate{}, errZeroGate
		case g.gate.pool != gates[0].gate.pool:
			return Gate{}, errors.New("joined gates must come from one pool")
		}
		parts = append(parts, g.parts()...)
	}
	switch len(parts) {
	case 0:
		return Gate{}, errZeroGate
	case 1:
		return parts[0], nil
	}
	return join(parts), nil
}

// joined holds the gates that a gate was joined from.
type joined struct {
	parts []Gate // none of them joined
	flow  flowID // worked out when it is first needed, under the pool's lock
}

// parts returns the gates that g was joined from, or else g.
func (g Gate) parts() []Gate {
	if g.gate.joined != nil {
		return g.gate.joined.parts
	}
	return []Gate{g}
}

// join makes a gate whose every limit has a key of its own and a fixed cost.
func join(parts []Gate) Gate {
	first := queueingGate(parts)
	g := &gate{pool: first.pool, config: first.config, unit: parts[0].gate.unit, joined: &joined{parts: parts}}
	n, asksStore := int64(1), false
	for i := range parts {
		part := &parts[i]
		if uint64(part.n) > MaxUnits {
			n = -1 // so that it is refused as the part alone would be
		}
		g.limits = slices.Grow(g.limits, len(part.gate.limits)*(len(parts)-i))
		for _, l := range part.gate.limits {
			l = l.Costing(l.units(min(max(part.n, 0), MaxUnits)))
			l.key = &part.key
			if at := g.index(&l); at < 0 {
				g.limits = append(g.limits, l)
			} else {
				twin := &g.limits[at]
				twin.cost, twin.reserve = min(twin.cost+l.cost, MaxUnits), max(twin.reserve, l.reserve)
				twin.local = twin.local && l.local
			}
		}
		g.keyed, g.holds, g.shared = g.keyed || part.gate.keyed, g.holds || part.gate.holds, g.shared || part.gate.shared
		asksStore = asksStore || part.gate.local != nil
	}
	if asksStore {
		g.makeLocal()
		g.local.joined = &joined{parts: make([]Gate, len(parts))}
		for i, part := range parts {
			g.local.joined.parts[i] = part.Local()
		}
	}
	return Gate{gate: g, n: n}
}

// queueingGate returns the gate whose priority and bounds apply to the joined parts: the first that has a
// limit.
func queueingGate(parts []Gate) *gate {
	first := slices.IndexFunc(parts, func(g Gate) bool { return len(g.gate.limits) > 0 })
	return parts[max(first, 0)].gate
}

// with returns the joined gate with another key and cost for its first part.
func (j *joined) with(key string, n int64) Gate {
	parts := slices.Clone(j.parts)
	parts[0].key, parts[0].n = key, n
	return join(parts)
}

// flowID is the same for all requests that join the same gates under the same keys.
func (j *joined) flowID() flowID {
	if j.flow.gate == nil {
		j.flow.gate = queueingGate(j.parts)
		for _, part := range j.parts {
			j.flow.parts += fmt.Sprintf("%p%q", part.gate, part.flowID().key)
		}
	}
	return j.flow
}

// sameLine reports whether two uses of a limit wait in the same line. They must be the same limit and, in
// a joined gate, have the same key if the limit is keyed.
func (l *Limit) sameLine(other *Limit) bool {
	return l.limit == other.limit && l.lineKey(l.keyOf("")) == l.lineKey(other.keyOf(""))
}

// index returns the position of the gate's limit that is in the same line as l, or -1.
func (g *gate) index(l *Limit) int {
	for i := range g.limits {
		if g.limits[i].sameLine(l) {
			return i
		}
	}
	return -1
}

// SettleEach ends the permit of a joined gate with an outcome for each of its gates, in the order
// of [Join]. A gate that is given none is released. Of any other gate it is [Permit.Settle].
func (r *Permit) SettleEach(outcomes ...Outcome) {
	switch g := r.gate.gate; {
	case g == nil:
	case len(outcomes) == 0:
		r.Release()
	case g.joined == nil:
		r.Settle(outcomes[0])
	default:
		now := g.pool.lock()
		r.endEach(now, outcomes, Outcome{Sent: true})
		g.pool.unlock(now)
		r.gate.gate = nil
	}
}

// endEach is end for a joined gate. The parts for which there is no outcome get the one in rest.
func (r *Permit) endEach(now Instant, outcomes []Outcome, rest Outcome) {
	g := r.gate.gate
	for _, l := range g.limits {
		var sum Outcome
		for i, part := range g.joined.parts {
			terms := part.gate.find(l.limit)
			if terms == nil || l.lineKey(part.key) != l.lineKey(*l.key) {
				continue
			}
			o := rest
			if i < len(outcomes) {
				o = outcomes[i]
			}
			sum.Used += terms.outcome(o).Cost(terms.units(part.n))
			sum.Sent, sum.Err = sum.Sent || o.Sent, cmp.Or(sum.Err, o.Err)
		}
		// Each limit is settled as a gate of its own, whose n is what the limit was charged.
		l.fixed = false
		alone := &gate{pool: g.pool, limits: []Limit{l}, shared: g.shared && !l.local, local: g.local}
		(&Permit{Gate{gate: alone, n: l.cost}, r.seq, r.at}).end(now, sum)
	}
}
