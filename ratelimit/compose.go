package ratelimit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
)

// DefaultMaxWaiters is the bound on a gate's queue unless its config sets one.
const DefaultMaxWaiters = 10_000

// ErrMixedUnits is matched by the error of a gate whose limits meter different things.
// Give each unit a gate of its own, and [Join] them.
var ErrMixedUnits = errors.New("a gate can meter only one unit")

var errZeroGate = errors.New("a gate must come from New, Compose or Pool.Gate")

// GateConfig is how a gate's requests queue. The zero value is usable.
type GateConfig struct {
	Priority         int // higher goes first
	MaxWaiters       int // zero means DefaultMaxWaiters; for no queue at all, call Gate.Try
	MaxWaitersPerKey int // in a gate with a keyed limit; zero means MaxWaiters
	// StoreTimeout, if set, is how long the pool's [Store] may take before a request fails with
	// [ErrStore]. The Store then also gets at most half of the time to the request's deadline, which
	// leaves the rest for [Gate.Local].
	StoreTimeout time.Duration
}

// New returns a gate of one [GCRA], in a pool of its own.
func New(q Quota) (Gate, error) { return Compose(NewGCRA(q)) }

// Compose returns a gate of all the limiters, in a pool of their own. Each is named after its
// kind. The longest wait wins, whatever their order.
func Compose(limiters ...Limiter) (Gate, error) {
	pool := NewPool()
	limits := make([]Limit, len(limiters))
	seen := map[Kind]int{}
	for i, l := range limiters {
		kind := l.Spec().Kind
		name := string(kind)
		seen[kind]++
		if seen[kind] > 1 {
			name = fmt.Sprint(name, " ", seen[kind])
		}
		limits[i] = pool.Add(name, l)
	}
	return pool.Gate(GateConfig{}, limits...)
}

// gate is the part of a Gate that all its keys and costs share.
type gate struct {
	pool    *Pool
	config  GateConfig
	limits  []Limit
	unit    Unit
	keyed   bool
	holds   bool    // a release must reach some limiter
	plain   bool    // it is one limit on the default terms, and so may use the fast path
	shared  bool    // the Store hears what it spends
	local   *gate   // the same gate, but not asking the Store; nil if this one does not ask it either
	joined  *joined // nil unless it came from Join
	waiting int

	soleKeyed *Keyed // the limiter, if the gate is plain and that is a keyed GCRA
}

// Gate returns a gate of the given limits, which must be this pool's. With none it admits everything.
func (p *Pool) Gate(config GateConfig, limits ...Limit) (Gate, error) {
	if p.epoch.IsZero() {
		return Gate{}, errors.New("a pool must come from NewPool or NewSharedPool")
	}
	if config.MaxWaiters < 0 || config.MaxWaitersPerKey < 0 {
		return Gate{}, errors.New("a gate's most waiters cannot be negative")
	}
	config.MaxWaiters = cmp.Or(config.MaxWaiters, DefaultMaxWaiters)
	config.MaxWaitersPerKey = cmp.Or(config.MaxWaitersPerKey, config.MaxWaiters)
	g := &gate{pool: p, config: config}

	defer p.unlock(p.lock())
	for _, l := range limits {
		if l.limit == nil || l.pool != p {
			return Gate{}, errors.New("a gate's limits must come from its own pool")
		}
		if err := g.add(l); err != nil {
			return Gate{}, fmt.Errorf("limit %q: %w", l.name, err)
		}
	}
	for i, l := range g.limits {
		if !l.fixed && l.spec.Quota.Unit != g.unit {
			g.limits[i] = l.Costing(1)
		}
	}
	g.plain = len(limits) == 1 && !limits[0].fixed && limits[0].reserve == 0
	if g.plain {
		if keyed, ok := limits[0].limiter.(*Keyed); ok && keyed.gcra != nil {
			g.soleKeyed = keyed
		}
	}
	if p.store != nil && slices.ContainsFunc(limits, func(l Limit) bool { return !l.local }) {
		g.shared = true
		g.makeLocal()
	}
	return Gate{gate: g, n: 1}, nil
}

// makeLocal adds the copy of the gate that does not ask the Store. The Store learns of that one's work on
// release.
func (g *gate) makeLocal() {
	g.local = new(*g)
	g.local.holds = true
}

func (g *gate) add(l Limit) error {
	unit, err := l.spec.Quota.Unit, l.spec.Validate()
	if err == nil && l.shared != nil {
		err = l.spec.validateChange(*l.shared)
	}
	switch {
	case err != nil:
		return err
	case uint64(l.cost) > MaxUnits || uint64(l.reserve) > MaxUnits:
		return ErrBadCost
	case g.find(l.limit) != nil:
		return errors.New("given twice")
	case l.fixed || unit == Operations:
	case g.unit != Operations && g.unit != unit:
		return fmt.Errorf("%w, not both %s and %s", ErrMixedUnits, g.unit, unit)
	default:
		g.unit = unit
	}
	g.limits = append(g.limits, l)
	g.keyed = g.keyed || l.keyed
	g.holds = g.holds || l.spec.Holds
	return nil
}

// find returns l as the gate uses it, with its cost and reserve, or nil.
func (g *gate) find(l *limit) *Limit {
	for i := range g.limits {
		if g.limits[i].limit == l {
			return &g.limits[i]
		}
	}
	return nil
}
