package limitertest

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/paceline/paceline/ratelimit"
)

const (
	allowance = 4
	key       = "tenant"
	// patience bounds a wait that should be short, so that a broken limiter fails and does not hang.
	patience = 20 * time.Second
)

// trial is one check under way, with the words that checks are written in.
type trial struct {
	*testing.T
	subject           Shared
	spec              ratelimit.Spec
	shared            bool
	spender, observer ratelimit.Gate
}

// quota returns a quota so slow that nothing refills during a check.
func (t *trial) quota(n int64) ratelimit.Quota {
	if t.spec.Kind == ratelimit.KindInflight {
		return ratelimit.Concurrent(n)
	}
	return ratelimit.PerDay(n).WithBurst(n)
}

func (t *trial) open(q ratelimit.Quota) { t.spender, t.observer = t.subject.Open(t.T, q) }

func (t *trial) openSlow() { t.open(t.quota(allowance)) }

func (t *trial) openQuick() {
	t.open(ratelimit.Quota{Limit: allowance, Period: t.subject.Period, Burst: allowance})
}

func (t *trial) limit() ratelimit.Limit { return t.observer.Limits()[0] }

func (t *trial) flush() {
	if t.subject.Flush != nil {
		t.subject.Flush(t.T)
	}
}

// take admits n units, and leaves their permit to the caller.
func (t *trial) take(n int64) *ratelimit.Permit {
	t.Helper()
	t.flush()
	permit, err := t.spender.For(key, n).Try(t.Context())
	if err != nil {
		t.Fatalf("taking %d: %v", n, err)
	}
	return &permit
}

// spend uses n units up: a rate counts them after their release, a count in flight until it.
func (t *trial) spend(n int64) {
	t.Helper()
	if permit := t.take(n); t.spec.Kind != ratelimit.KindInflight {
		permit.Release()
	}
}

// refused checks that n units are refused, and returns why.
func (t *trial) refused(n int64) ratelimit.LimitError {
	t.Helper()
	t.flush()
	_, err := t.observer.For(key, n).Try(t.Context())
	refusal, ok := errors.AsType[*ratelimit.LimitError](err)
	if !ok {
		t.Fatalf("asking for %d: got %v, want a refusal", n, err)
	}
	return *refusal
}

// leaves checks that exactly n more units can be taken under a key, by taking them.
func (t *trial) leaves(key string, n int64) {
	t.Helper()
	t.flush()
	for taken := range n + 1 {
		_, err := t.observer.For(key, 1).Try(t.Context())
		if taken < n && err != nil {
			t.Fatalf("%d units were left, want %d: %v", taken, n, err)
		}
		if taken == n && !errors.Is(err, ratelimit.ErrLimited) {
			t.Fatalf("after the last of %d units: got %v, want no room", n, err)
		}
	}
}

// await waits for n units, and releases them.
func (t *trial) await(n int64) {
	t.Helper()
	t.flush()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	permit, err := t.observer.For(key, n).Wait(ctx)
	if err != nil {
		t.Fatalf("waiting for %d: %v", n, err)
	}
	permit.Release()
}

// passesAfter checks that one unit fits after the wait and, in virtual time, no sooner.
func (t *trial) passesAfter(wait time.Duration) {
	t.Helper()
	if !t.shared {
		time.Sleep(wait - 1)
		t.refused(1)
		wait = 1
	}
	time.Sleep(wait)
	if !t.observer.For(key, 1).Allow() {
		t.Fatal("no room after the wait that the refusal named")
	}
}

func (t *trial) setQuota(q ratelimit.Quota) {
	t.Helper()
	t.flush()
	for _, gate := range []ratelimit.Gate{t.spender, t.observer} {
		if err := gate.Limits()[0].SetQuota(q); err != nil {
			t.Fatal(err)
		}
	}
}

func (t *trial) remains(want int64) {
	t.Helper()
	t.flush()
	if got := t.subject.Remaining(t.T, t.limit(), key); got != want {
		t.Fatalf("%d units remain, want %d", got, want)
	}
}

func (t *trial) reset() {
	if t.subject.Reset == nil {
		t.Skip("the subject has no Reset")
	}
	t.flush()
	t.subject.Reset(t.T, t.limit(), key)
}
