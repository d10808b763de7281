// Package limitertest checks that a limiter keeps the promises that a [ratelimit.Pool] relies on.
//
// [Run] tests a [ratelimit.Limiter] in virtual time, to the nanosecond. [RunShared] puts the same
// checks to a [ratelimit.Store] in real time: one gate spends, and a gate of another pool must
// see the result. The limiter's kind selects the checks, and its quota's burst equals its limit.
package limitertest

import (
	"cmp"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/paceline/paceline/ratelimit"
)

// Run tests the limiters that create returns. One that reports [ratelimit.Unlimited] whatever it
// is given, as a cooldown does, gets the checks that need no quota.
func Run(t *testing.T, create func(ratelimit.Quota) ratelimit.Limiter) {
	t.Helper()
	spec := create(ratelimit.PerSecond(1)).Spec()
	subject := Shared{
		Period: time.Second,
		Open: func(t *testing.T, q ratelimit.Quota) (spender, observer ratelimit.Gate) {
			gate, err := ratelimit.Compose(create(q))
			if err != nil {
				t.Fatal(err)
			}
			return gate, gate
		},
		Remaining: func(_ *testing.T, l ratelimit.Limit, key string) int64 { return l.Remaining(key) },
		Reset:     func(_ *testing.T, l ratelimit.Limit, key string) { l.Reset(key) },
	}
	for _, c := range checksFor(spec) {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { c.run(&trial{T: t, subject: subject, spec: spec}) })
		})
	}
}

// Shared is a limit that two pools share through a [ratelimit.Store].
type Shared struct {
	// Open returns two gates of different pools, each of one limit under q. They share a name
	// that no other call has used. It may be called concurrently.
	Open func(t *testing.T, q ratelimit.Quota) (spender, observer ratelimit.Gate)
	// Flush, if set, returns once the Store has applied all releases and pauses so far.
	Flush func(t *testing.T)
	// Remaining and Reset act on the Store's count. Without them their checks are skipped.
	Remaining func(t *testing.T, l ratelimit.Limit, key string) int64
	Reset     func(t *testing.T, l ratelimit.Limit, key string)
	// Period is the quota's period in the checks that have to wait. Zero means 400 ms.
	Period time.Duration
}

// RunShared tests a shared limit whose limiters are like the given one.
func RunShared(t *testing.T, like ratelimit.Spec, subject Shared) {
	t.Helper()
	subject.Period = cmp.Or(subject.Period, 400*time.Millisecond)
	for _, c := range checksFor(like) {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			c.run(&trial{T: t, subject: subject, spec: like, shared: true})
		})
	}
}

type check struct {
	name string
	run  func(*trial)
}

func checksFor(spec ratelimit.Spec) []check {
	switch {
	case spec.Kind == ratelimit.KindCooldown:
		return slices.Concat(openChecks, pauseChecks)
	case spec.Quota.IsUnlimited():
		return openChecks
	case spec.Kind == ratelimit.KindInflight:
		return slices.Concat(openChecks, quotaChecks, inflightChecks)
	}
	return slices.Concat(openChecks, quotaChecks, rateChecks)
}
