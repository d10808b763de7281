package ratelimit

import (
	"errors"
	"fmt"
	"math"
	"time"
)

// Unit is what a quota counts. Any name will do; every unit but [Operations] is metered.
//
// An operation that costs more than a whole allowance is an error. A metered one waits until the
// allowance is whole, and leaves a debt for those who follow.
type Unit string

// The common units.
const (
	Operations Unit = ""
	Bytes      Unit = "bytes"
	Tokens     Unit = "tokens"
)

// Quota is an allowance: Limit units in each Period or, with no Period, at any one time.
type Quota struct {
	Limit  int64
	Period time.Duration
	// Burst is how many units a [GCRA] lets through at once after a rest. They come on top of the
	// rate, so a burst of Limit allows twice Limit in the first Period. Zero spaces units evenly.
	// To a [Bucket] it is the capacity, and other limiters ignore it.
	Burst int64
	Unit  Unit
}

// Unlimited is the quota that allows everything. The zero Quota is an error instead.
var Unlimited = Quota{Limit: math.MaxInt64, Period: time.Second}

// MaxUnits bounds a quota's figures and a request's cost, so that sums of them cannot overflow.
const MaxUnits = 1 << 44

const maxPeriod = 366 * 24 * time.Hour

// ErrBadQuota is matched by the errors of quotas that make no sense.
var ErrBadQuota = errors.New("bad quota")

// PerSecond returns a quota of n a second.
func PerSecond(n int64) Quota { return Quota{Limit: n, Period: time.Second} }

// PerMinute returns a quota of n a minute.
func PerMinute(n int64) Quota { return Quota{Limit: n, Period: time.Minute} }

// PerHour returns a quota of n an hour.
func PerHour(n int64) Quota { return Quota{Limit: n, Period: time.Hour} }

// PerDay returns a quota of n in 24 hours.
func PerDay(n int64) Quota { return Quota{Limit: n, Period: 24 * time.Hour} }

// WithBurst returns the quota with the given burst.
func (q Quota) WithBurst(n int64) Quota {
	q.Burst = n
	return q
}

// In returns the quota counted in the given unit.
func (q Quota) In(u Unit) Quota {
	q.Unit = u
	return q
}

// IsUnlimited reports whether the quota allows everything.
func (q Quota) IsUnlimited() bool { return q.Limit == Unlimited.Limit }

// Validate reports a figure that is zero, negative or too large.
func (q Quota) Validate() error {
	switch {
	case q.IsUnlimited():
		return nil
	case q.Limit < 1 || q.Limit > MaxUnits:
		return fmt.Errorf("%w: the limit is %d, want 1 to %d", ErrBadQuota, q.Limit, int64(MaxUnits))
	case q.Period < 0 || q.Period > maxPeriod:
		return fmt.Errorf("%w: the period is %v, want at most a year", ErrBadQuota, q.Period)
	case q.Burst < 0 || q.Burst > MaxUnits:
		return fmt.Errorf("%w: the burst is %d, want 0 to %d", ErrBadQuota, q.Burst, int64(MaxUnits))
	case scale(scale(q.Period, 1, q.Limit), q.Burst, 1) >= horizon:
		return fmt.Errorf("%w: a burst of %d would take over 36 years to refill", ErrBadQuota, q.Burst)
	}
	return nil
}

// quotaAt lets the zero value of a limiter be reported as a bad quota.
func quotaAt(q *Quota) Quota {
	if q == nil {
		return Quota{}
	}
	return *q
}

// fit returns how much of an allowance a cost of n has to wait for, and false if it never fits.
func (q *Quota) fit(n, allowance int64) (int64, bool) {
	return min(n, allowance), n <= allowance || q.Unit != Operations
}
