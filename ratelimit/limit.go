package ratelimit

import (
	"fmt"
	"time"
)

// limit is a limiter in its pool. The pool's lock guards all that can change.
type limit struct {
	pool          *Pool
	name          string
	limiter       Limiter
	keyed         bool
	spec          Spec
	counts        Counts
	pauses        pauses           // unless the limiter is a Pauser, which keeps its own
	reportedTaken int64            // the highest Taken that Status has given, so that an undone admission does not lower it
	lines         map[string]*line // by lineKey; only those with someone in them

	pipelines prunedMap[pipeline] // by lineKey
	imposed   Quota               // see Impose; zero if there is none
	own       Quota               // the limiter's own, while it has the imposed one
}

// lineKey returns the key by which the limit queues, pauses and shares a request: none unless it is keyed.
func (l *limit) lineKey(key string) string {
	if l.keyed {
		return key
	}
	return ""
}

// Limit is a limiter in a pool, with the terms on which a gate uses it. By default a request pays
// its n, except that a limit of operations charges 1 in a gate that also has a metered limit.
type Limit struct {
	*limit
	fixed   bool
	cost    int64
	reserve int64
	local   bool
	shared  *Quota
	key     *string // set in a joined gate, where each limit has its own
}

// Costing returns the limit at a fixed cost, whatever a request's n.
func (l Limit) Costing(units int64) Limit {
	l.fixed, l.cost = true, units
	return l
}

// Leaving returns the limit with a reserve: a request waits until that many units would remain
// after it. Gates of higher priority that leave less can then pass when this one is spent.
func (l Limit) Leaving(units int64) Limit {
	l.reserve = units
	return l
}

// Local returns the limit as one that the pool's [Store] is not asked about.
func (l Limit) Local() Limit {
	l.local = true
	return l
}

// SharedAs returns the limit with q as the quota of all processes together. By default the pool's
// [Store] applies the limiter's own.
func (l Limit) SharedAs(q Quota) Limit {
	l.shared = &q
	return l
}

// Name returns the name under which the limit was added.
func (l Limit) Name() string { return l.name }

// Spec describes the limiter as it is now.
func (l Limit) Spec() Spec {
	defer l.pool.unlock(l.pool.lock())
	return l.spec
}

// Remaining returns how many units of the key's allowance this process could take now.
func (l Limit) Remaining(key string) int64 {
	now := l.pool.lock()
	defer l.pool.unlock(now)
	return l.remaining(now, key)
}

func (l *limit) remaining(now Instant, key string) int64 {
	left := l.limiter.Remaining(now, key)
	if now < l.pauses.latest {
		return min(left, l.pauses.byKey[l.lineKey(key)].room(now))
	}
	return left
}

// Reset forgets what this process has spent under the key, and ends its pause.
func (l Limit) Reset(key string) {
	now := l.pool.lock()
	defer l.pool.unlock(now)
	l.limiter.Reset(now, key)
	delete(l.pauses.byKey, l.lineKey(key))
	l.pool.queue.wakeFirst(l.limit, key)
}

// SetQuota changes the quota for all keys, and keeps what was spent.
func (l Limit) SetQuota(q Quota) (err error) {
	l.pool.Update(func(now Instant) { err = l.limiter.SetQuota(now, q) }, l)
	if err != nil {
		return fmt.Errorf("limit %q: %w", l.name, err)
	}
	return nil
}

// keyOf returns the key under which a request that is made under key is counted.
func (l *Limit) keyOf(key string) string {
	if l.key != nil {
		return *l.key
	}
	return key
}

// units returns what a request for n pays.
func (l *Limit) units(n int64) int64 {
	if l.fixed {
		return l.cost
	}
	return n
}

// delay returns the wait of a request for n, behind others who will take ahead units.
func (l *Limit) delay(now Instant, key string, n, ahead int64) time.Duration {
	if uint64(n) > MaxUnits {
		return Never
	}
	key = l.keyOf(key)
	wait := l.limiter.Delay(now, Charge{Key: key, N: l.units(n) + l.reserve, Ahead: ahead})
	if now < l.pauses.latest {
		return max(wait, l.restrictedFor(now, key, l.units(n)+l.reserve))
	}
	return wait
}

// outcome returns o as it concerns this limit: a corrected n does not change a fixed cost.
func (l *Limit) outcome(o Outcome) Outcome {
	if l.fixed {
		o.Used = 0
	}
	return o
}

// refuse counts a refusal and returns its error.
func (l *Limit) refuse(key string, wait time.Duration, reason error) error {
	l.counts.Refused++
	if wait == Never {
		reason = ErrBadCost
	}
	if wait >= UntilRelease {
		wait = 0
	}
	return &LimitError{l.name, wait, l.explain(l.keyOf(key), reason)}
}
