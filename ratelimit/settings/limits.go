package settings

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/paceline/paceline/ratelimit"
)

// ErrNeedsRestart is matched by the error for a change that a live [Gate] cannot make.
var ErrNeedsRestart = errors.New("cannot change without a restart")

// Limits are the settings of one gate. A request must fit all that are set, and one that is unset
// is no limit. The last three fields, and the unit of each quota, are fixed once the gate is built.
type Limits struct {
	Rate       ratelimit.Quota `toml:"rate,omitempty" env:"RATE"`             // a [ratelimit.GCRA]
	Window     ratelimit.Quota `toml:"window,omitempty" env:"WINDOW"`         // a [ratelimit.Window]
	Bucket     ratelimit.Quota `toml:"bucket,omitempty" env:"BUCKET"`         // a [ratelimit.Bucket]
	Concurrent ratelimit.Quota `toml:"concurrent,omitempty" env:"CONCURRENT"` // a [ratelimit.Inflight]
	// Overrides gives some keys quotas of their own. Where one is unset, the common quota applies.
	Overrides map[string]Quotas `toml:"overrides"`

	PerKey     bool `toml:"per_key" env:"PER_KEY"`         // each key has these limits to itself
	MaxKeys    int  `toml:"max_keys" env:"MAX_KEYS"`       // zero means [ratelimit.DefaultMaxKeys]
	MaxWaiters int  `toml:"max_waiters" env:"MAX_WAITERS"` // zero means [ratelimit.DefaultMaxWaiters]
}

// Quotas are one key's own quotas, as in [Limits].
type Quotas struct {
	Rate       ratelimit.Quota `toml:"rate,omitempty"`
	Window     ratelimit.Quota `toml:"window,omitempty"`
	Bucket     ratelimit.Quota `toml:"bucket,omitempty"`
	Concurrent ratelimit.Quota `toml:"concurrent,omitempty"`
}

// member is one of the limiters that a gate is made of.
type member struct {
	name   string
	create func(ratelimit.Quota) ratelimit.Limiter
	pick   func(Quotas) ratelimit.Quota
}

var members = [...]member{
	{"rate", asLimiter(ratelimit.NewGCRA), func(q Quotas) ratelimit.Quota { return q.Rate }},
	{"window", asLimiter(ratelimit.NewWindow), func(q Quotas) ratelimit.Quota { return q.Window }},
	{"bucket", asLimiter(ratelimit.NewBucket), func(q Quotas) ratelimit.Quota { return q.Bucket }},
	{"concurrent", asLimiter(ratelimit.NewInflight), func(q Quotas) ratelimit.Quota { return q.Concurrent }},
}

func asLimiter[L ratelimit.Limiter](create func(ratelimit.Quota) L) func(ratelimit.Quota) ratelimit.Limiter {
	return func(q ratelimit.Quota) ratelimit.Limiter { return create(q) }
}

// quota returns the member's common quota, which is zero if unset.
func (m member) quota(l Limits) ratelimit.Quota {
	return m.pick(Quotas{l.Rate, l.Window, l.Bucket, l.Concurrent})
}

func (m member) overrides(l Limits) map[string]ratelimit.Quota {
	set := map[string]ratelimit.Quota{}
	for key, quotas := range l.Overrides {
		if q := m.pick(quotas); q != (ratelimit.Quota{}) {
			set[key] = q
		}
	}
	return set
}

// hasRate reports whether the member limits the rate of any key.
func (m member) hasRate(l Limits) bool {
	quotas := append(slices.Collect(maps.Values(m.overrides(l))), m.quota(l))
	return slices.ContainsFunc(quotas, func(q ratelimit.Quota) bool { return q.Period > 0 && !q.IsUnlimited() })
}

// validateBurst lets a window have its limit as its burst, since that is what it does.
func (m member) validateBurst(q ratelimit.Quota) error {
	if q.Burst != 0 && q.Burst != q.Limit && m.create(q).Spec().Kind == ratelimit.KindWindow {
		return fmt.Errorf("%w: a window has no burst, and lets its whole limit through at once; give the burst to a rate", ratelimit.ErrBadQuota)
	}
	return nil
}

// Validate names a setting that is wrong.
func (l Limits) Validate() error {
	switch {
	case l.MaxKeys < 0:
		return fmt.Errorf("max_keys: %d is negative", l.MaxKeys)
	case l.MaxWaiters < 0:
		return fmt.Errorf("max_waiters: %d is negative", l.MaxWaiters)
	case len(l.Overrides) > 0 && !l.PerKey:
		return errors.New("overrides: they need per_key = true")
	}
	var metered ratelimit.Unit
	for _, m := range members {
		q := cmp.Or(m.quota(l), ratelimit.Unlimited)
		metered = cmp.Or(metered, q.Unit)
		if q.Unit != ratelimit.Operations && q.Unit != metered {
			return fmt.Errorf("%s: %w, not both %s and %s", m.name, ratelimit.ErrMixedUnits, metered, q.Unit)
		}
		if err := cmp.Or(m.create(q).Spec().Validate(), m.validateBurst(q)); err != nil {
			return fmt.Errorf("%s: %w", m.name, err)
		}
		for key, own := range m.overrides(l) {
			if err := cmp.Or(m.create(q).SetQuota(0, own), m.validateBurst(own)); err != nil {
				return fmt.Errorf("overrides.%q.%s: %w", key, m.name, err)
			}
		}
	}
	return nil
}

// Gate is a gate that was built from [Limits], and can be given new ones.
type Gate struct {
	ratelimit.Gate
	built    Limits
	rated    [len(members)]bool // which members limit a rate now; the pool's lock guards it
	limiters [len(members)]ratelimit.Limiter
}

// NewGate adds the limits "NAME/rate", "NAME/window", "NAME/bucket" and "NAME/concurrent" to the
// pool. Those that are unset are unlimited, so that a reload can set them.
func NewGate(pool *ratelimit.Pool, name string, l Limits) (*Gate, error) {
	err := l.Validate()
	if err != nil {
		return nil, err
	}
	g := &Gate{built: l}
	var limits []ratelimit.Limit
	for i, m := range members {
		q := cmp.Or(m.quota(l), ratelimit.Unlimited)
		g.limiters[i] = m.create(q)
		if l.PerKey {
			g.limiters[i] = ratelimit.NewKeyed(m.create, q).WithMaxKeys(l.MaxKeys)
		}
		limits = append(limits, pool.Add(name+"/"+m.name, g.limiters[i]))
	}
	if g.Gate, err = pool.Gate(ratelimit.GateConfig{MaxWaiters: l.MaxWaiters}, limits...); err != nil {
		return nil, err
	}
	return g, g.SetLimits(l)
}

// SetLimits changes all the gate's quotas in one step. What was spent stays spent, even where a
// rate, window or bucket replaces another of the three. An error changes nothing.
func (g *Gate) SetLimits(l Limits) error {
	if err := cmp.Or(l.Validate(), g.validateChange(l)); err != nil {
		return err
	}
	var errs []error
	limits := g.Limits()
	g.Pool().Update(func(now ratelimit.Instant) {
		var added, removed []int
		for i, m := range members {
			rated := m.hasRate(l)
			if g.rated[i] && !rated {
				removed = append(removed, i)
			} else {
				errs = append(errs, g.setMember(now, i, l))
			}
			if !g.rated[i] && rated {
				added = append(added, i)
			}
			g.rated[i] = rated
		}
		for _, from := range removed {
			for _, to := range added {
				if g.limiters[from].Spec().Quota.Unit == g.limiters[to].Spec().Quota.Unit {
					ratelimit.Carry(now, limits[from], limits[to])
				}
			}
			errs = append(errs, g.setMember(now, from, l))
		}
	}, limits...)
	return errors.Join(errs...)
}

func (g *Gate) setMember(now ratelimit.Instant, i int, l Limits) error {
	m := members[i]
	q := cmp.Or(m.quota(l), ratelimit.Unlimited.In(m.quota(g.built).Unit))
	if keyed, ok := g.limiters[i].(*ratelimit.Keyed); ok {
		return keyed.SetQuotas(now, q, m.overrides(l))
	}
	return g.limiters[i].SetQuota(now, q)
}

func (g *Gate) validateChange(l Limits) error {
	switch {
	case l.PerKey != g.built.PerKey:
		return fmt.Errorf("per_key: %w", ErrNeedsRestart)
	case l.MaxKeys != g.built.MaxKeys:
		return fmt.Errorf("max_keys: %w", ErrNeedsRestart)
	case l.MaxWaiters != g.built.MaxWaiters:
		return fmt.Errorf("max_waiters: %w", ErrNeedsRestart)
	}
	for _, m := range members {
		q := m.quota(l)
		if used := q != (ratelimit.Quota{}) || len(m.overrides(l)) > 0; used && q.Unit != m.quota(g.built).Unit {
			return fmt.Errorf("%s: its unit %w", m.name, ErrNeedsRestart)
		}
	}
	return nil
}
