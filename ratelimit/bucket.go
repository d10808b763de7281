package ratelimit

import (
	"cmp"
	"time"
)

// KindBucket is the kind of a [Bucket].
const KindBucket Kind = "bucket"

// Bucket is a token bucket with stepped refill. It holds Burst units or, if that is zero, Limit. It
// gets Limit back all at once each Period, counted from the first take out of a full bucket.
//
// Two refills' worth can pass just either side of a step. For smooth refill use a [GCRA].
type Bucket struct {
	quota     *Quota // as in a Window
	spent     int64
	step      Instant // the latest refill, or the first take since the bucket was full
	lastLimit *Quota  // while it is unlimited, the last limit; what was spent under that still refills at it
}

// NewBucket returns a full Bucket. [Pool.Gate] reports a bad quota.
func NewBucket(q Quota) *Bucket { return &Bucket{quota: &q} }

// capacity returns how many units a [Bucket] holds: Burst or, if that is zero, Limit.
func (q Quota) capacity() int64 {
	if q.IsUnlimited() {
		return q.Limit
	}
	return cmp.Or(q.Burst, q.Limit)
}

// Spec implements [Limiter].
func (b *Bucket) Spec() Spec { return Spec{Kind: KindBucket, Quota: quotaAt(b.quota)} }

func (b *Bucket) refill(now Instant) {
	q := b.quota
	if b.lastLimit != nil {
		q = b.lastLimit
	}
	if b.spent > 0 && now-b.step >= q.Period {
		steps := (now - b.step) / q.Period
		b.step = now - (now-b.step)%q.Period
		b.spent = max(b.spent-int64(scale(steps, q.Limit, 1)), 0)
	}
	if b.spent == 0 {
		b.step = now
	}
}

// Delay implements [Limiter].
func (b *Bucket) Delay(now Instant, c Charge) time.Duration {
	n, fits := b.quota.fit(c.N, b.quota.capacity())
	if !fits {
		return Never
	}
	b.refill(now)
	short := b.spent + c.Ahead + n - b.quota.capacity()
	if short <= 0 {
		return 0
	}
	return b.step + scale(b.quota.Period, (short-1)/b.quota.Limit+1, 1) - now
}

// Take implements [Limiter].
func (b *Bucket) Take(now Instant, c Charge) {
	if !b.quota.IsUnlimited() {
		b.refill(now)
		b.spent = min(b.spent+c.N, int64(horizon))
	}
}

// Settle implements [Limiter].
func (b *Bucket) Settle(now Instant, c Charge, o Outcome) {
	back := c.N - o.Cost(c.N)
	if back <= 0 || b.quota.IsUnlimited() {
		b.Take(now, Charge{N: -back})
		return
	}
	b.refill(now)
	if !o.Sent && b.spent > 0 && b.step > c.At {
		// What has refilled since the charge cannot be given back too.
		steps := (b.step-c.At-1)/b.quota.Period + 1
		back = max(back-int64(scale(steps, b.quota.Limit, 1)), 0)
	}
	b.spent = max(b.spent-back, 0)
}

// Remaining implements [Limiter].
func (b *Bucket) Remaining(now Instant, _ string) int64 {
	b.refill(now)
	return max(b.quota.capacity()-b.spent, 0)
}

// Reset implements [Limiter].
func (b *Bucket) Reset(Instant, string) { b.spent = 0 }

// SetQuota implements [Limiter].
func (b *Bucket) SetQuota(now Instant, q Quota) error {
	if err := b.Spec().validateChange(q); err != nil {
		return err
	}
	b.refill(now)
	if !q.IsUnlimited() {
		b.lastLimit = nil
	} else if !b.quota.IsUnlimited() {
		b.lastLimit = b.quota
	}
	b.quota = new(q)
	return nil
}
