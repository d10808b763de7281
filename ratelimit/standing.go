package ratelimit

import (
	"fmt"
	"time"
)

// Standing is where a key stands with the tightest rate of a gate, in this process. It is what a
// server tells its callers.
type Standing struct {
	Allowance int64 // the most units that can be taken at once; zero if the gate has no rate
	Remaining int64
	Reset     time.Duration // until the allowance is whole again
	Fits      bool          // whether Remaining covers one more such request
	// Ongoing is set if some limit counts work for as long as it is under way, as an [Inflight] does.
	Ongoing bool
}

// Standing reports on the rate that has room for the fewest such requests.
func (g Gate) Standing() Standing {
	p := g.gate.pool
	now := p.lock()
	defer p.unlock(now)
	var (
		tightest Standing
		ongoing  bool
		fewest   = Unlimited.Limit
	)
	for i := range g.gate.limits {
		l := &g.gate.limits[i]
		spec := l.specFor(g.key)
		if spec.Holds && spec.Kind != KindWindow && (spec.Kind != KindInflight || !spec.Quota.IsUnlimited()) {
			ongoing = true
		}
		if spec.Quota.Period == 0 || spec.Quota.IsUnlimited() {
			continue
		}
		s := Standing{Allowance: max(spec.Allowance()-l.reserve, 1), Remaining: max(l.limiter.Remaining(now, g.key)-l.reserve, 0)}
		s.Reset = min(l.limiter.Delay(now, Charge{Key: g.key, N: spec.Allowance()}), horizon)
		if room := s.Remaining / max(l.units(g.n), 1); room < fewest || room == fewest && s.Reset > tightest.Reset {
			tightest, fewest = s, room
			tightest.Fits = room > 0
		}
	}
	tightest.Ongoing = ongoing
	return tightest
}

// specFor returns the limit's spec with the quota that applies to a key. It needs the pool's lock.
func (l *limit) specFor(key string) Spec {
	spec := l.spec
	spec.Quota = l.quotaFor(key)
	return spec
}

// Allowance returns how many units a rested limiter of this kind lets through at once.
func (s Spec) Allowance() int64 {
	switch {
	case s.Kind == KindGCRA && !s.Quota.IsUnlimited():
		return s.Quota.EffectiveBurst()
	case s.Kind == KindBucket:
		return s.Quota.Capacity()
	}
	return s.Quota.Limit
}

// Explainer is a limiter that can say why it delays a key, when the cause is not a spent allowance.
// The refusal then matches that error too.
type Explainer interface {
	Explain(now Instant, key string) error
}

// explain adds the limiter's own cause, if any, to the reason for a refusal. It needs the pool's lock.
func (l *limit) explain(key string, reason error) error {
	if explainer, ok := l.limiter.(Explainer); ok {
		if cause := explainer.Explain(l.pool.now, key); cause != nil {
			return fmt.Errorf("%w: %w", reason, cause)
		}
	}
	return reason
}
