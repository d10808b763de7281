package ratelimit

import (
	"fmt"
	"math"
	"math/bits"
	"time"
)

// Instant is a reading of a [Pool]'s monotonic clock: the time since the pool was made.
type Instant = time.Duration

// The two delays that are not a time.
const (
	// UntilRelease means that only the release of a permit can make room.
	UntilRelease time.Duration = math.MaxInt64 - 1
	// Never means that the charge is larger than the whole allowance.
	Never time.Duration = math.MaxInt64
)

// horizon, about 36 years, caps every computed time so that a few can be added safely.
const horizon time.Duration = 1 << 60

// Limiter is the arithmetic of one limit. It belongs to one [Pool], which calls it under its lock
// with instants that never go back, so it must not block, and needs no lock or clock of its own.
type Limiter interface {
	// Spec describes the limiter. Only its Quota may change, and only within [Pool.Update] or
	// [Permit.Inform].
	Spec() Spec
	// Delay returns the least time until c fits: zero, a wait, [UntilRelease] or [Never].
	// It takes nothing.
	Delay(now Instant, c Charge) time.Duration
	// Take charges c. It cannot fail. A charge of nothing reaches it only if Spec().Holds is set.
	Take(now Instant, c Charge)
	// Settle ends a charge, at most once. It is sure to be called only if Spec().Holds is set, or
	// for a rollback or a corrected cost.
	Settle(now Instant, c Charge, o Outcome)
	// Remaining returns how many units could be taken now.
	Remaining(now Instant, key string) int64
	// Reset forgets what was spent. Charges that are still held will be settled later.
	Reset(now Instant, key string)
	// SetQuota changes the quota and keeps what was spent.
	SetQuota(now Instant, q Quota) error
}

// Charge is one request's cost to one limiter.
type Charge struct {
	ID  uint64 // the request's, the same for Take and Settle
	Key string
	N   int64
	// Ahead is set for Delay alone: the units that others will take first. A limiter that ignores
	// it still works, but its waiters learn later that they will miss a deadline.
	Ahead int64
	At    Instant // when the request was admitted; set for Take and Settle
}

// Outcome is how a request ended. The zero value is a rollback.
type Outcome struct {
	Sent bool  // false if the work never happened
	Used int64 // the true cost, if the one admitted was an estimate; zero leaves it
	Err  error // how the work failed, for limiters that count failures
}

// Cost returns what a request that was admitted for n units cost in the end.
func (o Outcome) Cost(n int64) int64 {
	switch {
	case !o.Sent:
		return 0
	case o.Used > 0:
		return min(o.Used, MaxUnits)
	}
	return n
}

// Kind names a limiter's algorithm. A [Store] shares the kinds that it knows.
type Kind string

// The kinds of this package's limiters.
const (
	KindGCRA     Kind = "gcra"
	KindWindow   Kind = "window"
	KindInflight Kind = "inflight"
	KindCooldown Kind = "cooldown"
)

// Spec is what a [Pool] needs to know of a limiter.
type Spec struct {
	Kind   Kind
	Quota  Quota
	Keyed  bool // each key has an allowance of its own, and waits apart from the others
	Holds  bool // it counts a request until its release, so Settle is always called
	NoWait bool // a request that it delays is refused, never queued
}

// Allowance returns how many units an unused limiter of this kind lets through at once.
func (s Spec) Allowance() int64 {
	switch {
	case s.Kind == KindGCRA && !s.Quota.IsUnlimited():
		return s.Quota.effectiveBurst()
	case s.Kind == KindBucket:
		return s.Quota.capacity()
	}
	return s.Quota.Limit
}

// Validate reports a quota that is bad, or wrong for the kind.
func (s Spec) Validate() error {
	q := s.Quota
	switch err := q.Validate(); {
	case err != nil || q.IsUnlimited():
		return err
	case s.Kind == KindInflight && q.Period != 0:
		return fmt.Errorf("%w: a count of work in flight has no period", ErrBadQuota)
	case s.Kind != KindInflight && q.Period == 0:
		return fmt.Errorf("%w: a rate needs a period", ErrBadQuota)
	}
	return nil
}

// validateChange reports whether the limiter can go on under q.
func (s Spec) validateChange(q Quota) error {
	if q.Unit != s.Quota.Unit {
		return fmt.Errorf("%w: the unit cannot change from %q to %q", ErrBadQuota, s.Quota.Unit, q.Unit)
	}
	s.Quota = q
	return s.Validate()
}

// scale returns d×n/per, rounded up and capped at horizon. All three are positive or zero.
func scale(d time.Duration, n, per int64) time.Duration {
	hi, lo := bits.Mul64(uint64(d), uint64(n))
	if hi >= uint64(per) {
		return horizon
	}
	quo, rem := bits.Div64(hi, lo, uint64(per))
	return min(time.Duration(min(quo, uint64(horizon))+min(rem, 1)), horizon)
}
