package limitertest

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paceline/paceline/ratelimit"
)

var openChecks = []check{
	{"an unlimited quota admits everything", func(t *trial) {
		t.open(ratelimit.Unlimited)
		for range 50 {
			t.spend(1_000_000)
		}
	}},
	{"a bad quota is an error and changes nothing", func(t *trial) {
		t.openSlow()
		before := t.limit().Spec()
		for _, bad := range []ratelimit.Quota{{}, t.quota(-1), t.quota(1).In("another unit")} {
			if err := t.limit().SetQuota(bad); !errors.Is(err, ratelimit.ErrBadQuota) {
				t.Errorf("setting %#v: got %v, want a bad quota", bad, err)
			}
		}
		if after := t.limit().Spec(); after != before {
			t.Errorf("the spec went from %+v to %+v", before, after)
		}
	}},
}

var quotaChecks = []check{
	{"admits its allowance and no more", func(t *trial) {
		t.openSlow()
		t.leaves(key, allowance)
		if got := t.refused(1).Limit; got != t.limit().Name() {
			t.Errorf("the refusal names %q, want %q", got, t.limit().Name())
		}
	}},
	{"takes n units or none", func(t *trial) {
		t.openSlow()
		t.spend(allowance - 1)
		t.refused(2)
		t.leaves(key, 1)
	}},
	{"more operations than the allowance never fit", func(t *trial) {
		t.openSlow()
		if err := t.refused(allowance + 1).Reason; !errors.Is(err, ratelimit.ErrBadCost) {
			t.Errorf("got %v, want a bad cost", err)
		}
		t.leaves(key, allowance)
	}},
	{"a metered cost above the allowance passes when it is whole", func(t *trial) {
		t.open(t.quota(allowance).In(ratelimit.Bytes))
		t.spend(2 * allowance)
		t.leaves(key, 0)
	}},
	{"asking for the delay takes nothing", func(t *trial) {
		t.openSlow()
		for range 2 * allowance {
			if d := t.observer.For(key, allowance).Delay(); d != 0 {
				t.Fatalf("the delay is %v, want none", d)
			}
		}
		t.leaves(key, allowance)
	}},
	{"a rollback gives the cost back", func(t *trial) {
		t.openSlow()
		start := time.Now()
		t.take(allowance).Rollback()
		// In real time a rollback keeps back what may have refilled meanwhile, which takes as long again to refill.
		time.Sleep(time.Since(start))
		t.leaves(key, allowance)
	}},
	{"reports what remains", func(t *trial) {
		if t.subject.Remaining == nil {
			t.Skip("the subject has no Remaining")
		}
		t.openSlow()
		t.remains(allowance)
		t.spend(allowance - 1)
		t.remains(1)
		t.spend(1)
		t.remains(0)
	}},
	{"a larger quota keeps what was spent", func(t *trial) {
		t.openSlow()
		t.spend(allowance)
		t.setQuota(t.quota(allowance + 2))
		t.leaves(key, 2)
	}},
	{"a smaller quota keeps what was spent", func(t *trial) {
		t.openSlow()
		t.spend(1)
		t.setQuota(t.quota(2))
		t.leaves(key, 1)
	}},
	{"keys are apart if and only if it is keyed", func(t *trial) {
		t.openSlow()
		t.spend(allowance - 1)
		if t.spec.Keyed {
			t.leaves("another", allowance)
			t.leaves(key, 1)
		} else {
			t.leaves("another", 1)
		}
	}},
	{"a crowd gets the allowance between them", func(t *trial) {
		t.openSlow()
		var admitted atomic.Int64
		var crowd sync.WaitGroup
		for range 4 * allowance {
			for _, gate := range []ratelimit.Gate{t.spender, t.observer} {
				crowd.Go(func() {
					if _, err := gate.For(key, 1).Try(t.Context()); err == nil {
						admitted.Add(1)
					}
				})
			}
		}
		crowd.Wait()
		if got := admitted.Load(); got > allowance {
			t.Fatalf("%d were admitted, want at most %d", got, allowance)
		}
		t.leaves(key, allowance-admitted.Load())
	}},
	{"a cancelled wait takes nothing", func(t *trial) {
		t.openSlow()
		t.spend(allowance - 1)
		t.flush()
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(t.subject.Period/4, cancel)
		if _, err := t.observer.For(key, 2).Wait(ctx); !errors.Is(err, context.Canceled) {
			t.Fatalf("got %v, want a cancellation", err)
		}
		t.leaves(key, 1)
	}},
}

var rateChecks = []check{
	{"a refusal names the wait", func(t *trial) {
		t.openSlow()
		t.spend(allowance)
		wait := t.refused(1).Wait
		if day := t.quota(allowance).Period; wait < day/allowance-patience || wait > day {
			t.Fatalf("the wait is %v, want between one unit's time and the period, %v", wait, day)
		}
		if !t.shared {
			t.passesAfter(wait)
		}
	}},
	{"waiters get the rate and no more", func(t *trial) {
		t.openQuick()
		start := time.Now()
		t.spend(allowance)
		for range 2 * allowance {
			t.await(1)
		}
		took, want := time.Since(start), 2*t.subject.Period
		if took < want-want/100 || !t.shared && took != want {
			t.Errorf("two periods' worth took %v, want %v", took, want)
		}
	}},
	{"a rest saves up no more than the allowance", func(t *trial) {
		t.openQuick()
		t.spend(1)
		time.Sleep(3 * t.subject.Period)
		start := time.Now()
		t.spend(allowance)
		t.await(1)
		if took, want := time.Since(start), t.subject.Period/allowance; took < want-want/100 {
			t.Errorf("a unit beyond the allowance passed after %v, want at least %v", took, want)
		}
	}},
	{"a cost can be corrected down", func(t *trial) {
		t.open(t.quota(allowance).In(ratelimit.Tokens))
		t.take(allowance).Settle(ratelimit.Outcome{Sent: true, Used: 1})
		t.leaves(key, allowance-1)
	}},
	{"a cost can be corrected up", func(t *trial) {
		t.open(t.quota(allowance).In(ratelimit.Tokens))
		t.take(1).Settle(ratelimit.Outcome{Sent: true, Used: allowance - 1})
		t.leaves(key, 1)
	}},
	{"a reset forgets what was spent", func(t *trial) {
		t.openSlow()
		t.spend(allowance)
		t.reset()
		t.leaves(key, allowance)
	}},
}

var inflightChecks = []check{
	{"time alone frees nothing", func(t *trial) {
		t.openSlow()
		t.spend(allowance)
		time.Sleep(t.subject.Period)
		t.leaves(key, 0)
	}},
	{"a release frees its units, once", func(t *trial) {
		t.openSlow()
		t.spend(1)
		permit := t.take(2)
		permit.Release()
		permit.Release()
		t.leaves(key, allowance-1)
	}},
	{"a release admits a waiter", func(t *trial) {
		t.openSlow()
		start := time.Now()
		time.AfterFunc(t.subject.Period, t.take(allowance).Release)
		t.await(1)
		if took := time.Since(start); took < t.subject.Period || !t.shared && took != t.subject.Period {
			t.Errorf("the waiter passed after %v, want %v", took, t.subject.Period)
		}
	}},
}

var pauseChecks = []check{
	{"a pause refuses until it ends", func(t *trial) {
		t.openSlow()
		start := time.Now()
		t.spender.Limits()[0].Pause(key, t.subject.Period)
		t.await(1)
		if took, want := time.Since(start), t.subject.Period; took < want-want/100 || !t.shared && took != want {
			t.Errorf("the pause lasted %v, want %v", took, want)
		}
	}},
	{"a shorter pause does not end a longer one", func(t *trial) {
		t.openSlow()
		t.spender.Limits()[0].Pause(key, time.Hour)
		t.spender.Limits()[0].Pause(key, time.Millisecond)
		if wait := t.refused(1).Wait; wait < time.Hour-patience || wait > time.Hour {
			t.Errorf("the wait is %v, want an hour", wait)
		}
	}},
	{"a pause stops other keys if and only if it is not keyed", func(t *trial) {
		t.openSlow()
		t.spender.Limits()[0].Pause(key, time.Hour)
		t.refused(1)
		if got := t.observer.For("another", 1).Allow(); got != t.spec.Keyed {
			t.Errorf("another key passed: %v, want %v", got, t.spec.Keyed)
		}
	}},
	{"a reset ends a pause", func(t *trial) {
		t.openSlow()
		t.spender.Limits()[0].Pause(key, time.Hour)
		t.reset()
		t.await(1)
	}},
}
