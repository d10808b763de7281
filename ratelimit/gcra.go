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
	rate rate
	full Instant // when the bucket will be full again
}

// NewGCRA returns a GCRA with its whole burst available. [Pool.Gate] reports a bad quota.
func NewGCRA(q Quota) *GCRA { return &GCRA{rate: newRate(q)} }

// Spec implements [Limiter].
func (g *GCRA) Spec() Spec { return Spec{Kind: KindGCRA, Quota: g.rate.quota} }

// Delay implements [Limiter].
func (g *GCRA) Delay(now Instant, c Charge) time.Duration {
	return g.rate.delay(g.full-now, c.N, c.Ahead)
}

// Take implements [Limiter].
func (g *GCRA) Take(now Instant, c Charge) { g.full = g.rate.take(g.full, now, c.N) }

// Settle implements [Limiter].
func (g *GCRA) Settle(now Instant, c Charge, o Outcome) { g.full = g.rate.settle(g.full, now, c, o) }

// Remaining implements [Limiter].
func (g *GCRA) Remaining(now Instant, _ string) int64 { return g.rate.remaining(g.full - now) }

// Reset implements [Limiter].
func (g *GCRA) Reset(Instant, string) { g.full = 0 }

// SetQuota implements [Limiter].
func (g *GCRA) SetQuota(now Instant, q Quota) error {
	if err := g.Spec().validateChange(q); err != nil {
		return err
	}
	next := g.rate.next(q)
	g.rate, g.full = next, now+next.convert(&g.rate, g.full-now)
	return nil
}

// rate is a GCRA's arithmetic without its state, so that many keys can share it. A debt is the time until
// the bucket is full.
type rate struct {
	quota     Quota
	burst     int64
	interval  time.Duration // the cost of one unit
	depth     time.Duration // the cost of a whole burst
	lastLimit *rate         // while the quota is unlimited, the rate before that; older debts still run down at it
}

func newRate(q Quota) rate {
	r := rate{quota: q}
	switch {
	case q.IsUnlimited():
		r.burst = math.MaxInt64
	case Spec{Kind: KindGCRA, Quota: q}.Validate() == nil:
		r.burst = q.effectiveBurst()
		r.interval = scale(q.Period, 1, q.Limit)
		r.depth = r.cost(r.burst)
	}
	return r
}

// next returns the rate that follows r when the quota becomes q.
func (r rate) next(q Quota) rate {
	next := newRate(q)
	if q.IsUnlimited() {
		next.lastLimit = r.basis()
	}
	return next
}

// basis returns the rate that debts are measured in. It is nil if there has never been a limit.
func (r *rate) basis() *rate {
	if r.depth == 0 {
		return r.lastLimit
	}
	return r
}

// effectiveBurst returns the burst that a [GCRA] allows under a valid rate: Burst or, if that is
// zero, one unit and what accrues in 10 ms.
func (q Quota) effectiveBurst() int64 {
	if q.Burst > 0 {
		return q.Burst
	}
	return 1 + int64(min(float64(q.Limit)*float64(timerSlack)/float64(q.Period), MaxUnits))
}

func (r *rate) cost(n int64) time.Duration {
	if n == 1 {
		return r.interval
	}
	return r.costOfMany(n)
}

func (r *rate) costOfMany(n int64) time.Duration {
	if r.quota.Unit != Operations && r.interval > 0 && r.interval < finestInterval {
		return scale(r.quota.Period, n, r.quota.Limit)
	}
	return scale(r.interval, n, 1) // whole intervals, so that a burst fits exactly however it is cut up
}

func (r *rate) delay(debt time.Duration, n, ahead int64) time.Duration {
	n, fits := r.quota.fit(n, r.burst)
	if !fits {
		return Never
	}
	if r.depth == 0 {
		return 0
	}
	return max(max(debt, 0)+r.cost(n+ahead)-r.depth, 0)
}

func (r *rate) take(full, now Instant, n int64) Instant {
	return min(max(full, now)+r.cost(n), now+horizon)
}

func (r *rate) settle(full, now Instant, c Charge, o Outcome) Instant {
	used := o.Cost(c.N)
	switch {
	case used > c.N:
		return r.take(full, now, used-c.N)
	case o.Sent:
		return max(full-r.cost(c.N-used), 0)
	}
	// What has refilled since the charge cannot be given back too, or a late rollback would widen the burst.
	return max(full-max(r.cost(c.N)-(now-c.At), 0), 0)
}

func (r *rate) remaining(debt time.Duration) int64 {
	if debt <= 0 || r.depth == 0 {
		return r.burst
	}
	return max(r.burst-int64(scale(debt, r.burst, int64(r.depth))), 0)
}

// convert returns the debt that stands for as many units under r as it did under old.
func (r *rate) convert(old *rate, debt time.Duration) time.Duration {
	r, old = r.basis(), old.basis()
	if debt <= 0 || r == nil || old == nil {
		return 0
	}
	// The ratio of the two rates, taken over as many units as fit within the horizon at both.
	units := min(old.burst, int64(horizon/r.interval))
	return scale(debt, int64(r.cost(units)), int64(old.cost(units)))
}
