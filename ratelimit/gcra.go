package ratelimit

import (
	"math"
	"time"
)

// timerSlack is how late a timer may fire. Even spacing tolerates that much, or a fast quota would
// lose most of its rate to the lateness.
const timerSlack = 10 * time.Millisecond

// finestInterval is the cost of a metered unit below which rounding it up to a whole nanosecond
// would lose over 0.01% of the rate. A byte may cost less than a nanosecond.
const finestInterval = 10 * time.Microsecond

// GCRA spaces units at the quota's rate and allows its burst after a rest. It is a token bucket
// with smooth refill, kept in one integer.
//
// It shapes traffic and does not bound it: a Period may see Limit plus Burst. To stay under
// someone else's "n a minute", use a [Window], or both.
type GCRA struct {
	pace pace
	full Instant // when the bucket will be full again
}

// NewGCRA returns a rested GCRA. [Pool.Gate] reports a bad quota.
func NewGCRA(q Quota) *GCRA { return &GCRA{pace: newPace(q)} }

// Spec implements [Limiter].
func (g *GCRA) Spec() Spec { return Spec{Kind: KindGCRA, Quota: g.pace.quota} }

// Delay implements [Limiter].
func (g *GCRA) Delay(now Instant, c Charge) time.Duration {
	return g.pace.delay(g.full-now, c.N, c.Ahead)
}

// Take implements [Limiter].
func (g *GCRA) Take(now Instant, c Charge) { g.full = g.pace.take(g.full, now, c.N) }

// Settle implements [Limiter].
func (g *GCRA) Settle(now Instant, c Charge, o Outcome) { g.full = g.pace.settle(g.full, now, c, o) }

// Remaining implements [Limiter].
func (g *GCRA) Remaining(now Instant, _ string) int64 { return g.pace.remaining(g.full - now) }

// Reset implements [Limiter].
func (g *GCRA) Reset(Instant, string) { g.full = 0 }

// SetQuota implements [Limiter].
func (g *GCRA) SetQuota(now Instant, q Quota) error {
	if err := g.Spec().validateChange(q); err != nil {
		return err
	}
	next := g.pace.next(q)
	g.pace, g.full = next, now+next.convert(&g.pace, g.full-now)
	return nil
}

// pace is the GCRA's arithmetic, apart from its state. A debt is the time until the bucket is full.
type pace struct {
	quota    Quota
	burst    int64
	interval time.Duration // the cost of one unit
	depth    time.Duration // the cost of a whole burst
	lifted   *pace         // of an unlimited pace, the last that was a limit; older debts still run down at it
}

func newPace(q Quota) pace {
	p := pace{quota: q}
	switch {
	case q.IsUnlimited():
		p.burst = math.MaxInt64
	case Spec{Kind: KindGCRA, Quota: q}.Validate() == nil:
		p.burst = q.effectiveBurst()
		p.interval = scale(q.Period, 1, q.Limit)
		p.depth = p.cost(p.burst)
	}
	return p
}

// next returns the pace that follows p when the quota becomes q.
func (p pace) next(q Quota) pace {
	next := newPace(q)
	if q.IsUnlimited() {
		next.lifted = p.basis()
	}
	return next
}

// basis returns the pace that debts are measured in. It is nil if there has never been a limit.
func (p *pace) basis() *pace {
	if p.depth == 0 {
		return p.lifted
	}
	return p
}

// effectiveBurst returns the burst that a [GCRA] allows under a valid rate: Burst or, if that is
// zero, one unit and what accrues in 10 ms.
func (q Quota) effectiveBurst() int64 {
	if q.Burst > 0 {
		return q.Burst
	}
	return 1 + int64(min(float64(q.Limit)*float64(timerSlack)/float64(q.Period), MaxUnits))
}

func (p *pace) cost(n int64) time.Duration {
	if n == 1 {
		return p.interval
	}
	return p.costOfMany(n)
}

func (p *pace) costOfMany(n int64) time.Duration {
	if p.quota.Unit != Operations && p.interval > 0 && p.interval < finestInterval {
		return scale(p.quota.Period, n, p.quota.Limit)
	}
	return scale(p.interval, n, 1) // whole intervals, so that a burst fits exactly however it is cut up
}

func (p *pace) delay(debt time.Duration, n, ahead int64) time.Duration {
	n, fits := p.quota.fit(n, p.burst)
	if !fits {
		return Never
	}
	if p.depth == 0 {
		return 0
	}
	return max(max(debt, 0)+p.cost(n+ahead)-p.depth, 0)
}

func (p *pace) take(full, now Instant, n int64) Instant {
	return min(max(full, now)+p.cost(n), now+horizon)
}

func (p *pace) settle(full, now Instant, c Charge, o Outcome) Instant {
	used := o.Cost(c.N)
	switch {
	case used > c.N:
		return p.take(full, now, used-c.N)
	case o.Sent:
		return max(full-p.cost(c.N-used), 0)
	}
	// What has refilled since the charge cannot be given back too, or a late rollback would widen the burst.
	return max(full-max(p.cost(c.N)-(now-c.At), 0), 0)
}

func (p *pace) remaining(debt time.Duration) int64 {
	if debt <= 0 || p.depth == 0 {
		return p.burst
	}
	return max(p.burst-int64(scale(debt, p.burst, int64(p.depth))), 0)
}

// convert returns the debt that stands for as many units under p as it did under old.
func (p *pace) convert(old *pace, debt time.Duration) time.Duration {
	if p, old = p.basis(), old.basis(); debt <= 0 || p == nil || old == nil {
		return 0
	}
	// The ratio of the two rates, taken over as many units as fit within the horizon at both.
	units := min(old.burst, int64(horizon/p.interval))
	return scale(debt, int64(p.cost(units)), int64(old.cost(units)))
}
