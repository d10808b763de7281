package ratelimit

import (
	"errors"
	"hash/maphash"
	"time"
)

// DefaultMaxKeys is how many keys a [Keyed] tracks at once, unless told otherwise.
const DefaultMaxKeys = 1_000_000

// fullTableWait is how long a new key is told to wait for a place in a full table.
const fullTableWait = time.Second

// keySeed is the same for every table, so that spending can be carried from one to another.
var keySeed = maphash.MakeSeed()

// ErrTooManyKeys is matched by the refusal of a new key while a [Keyed] is full of active keys.
var ErrTooManyKeys = errors.New("too many keys")

// Keyed gives each key a limiter of its own. Choose the key with [Gate.For].
//
// A key is active until its whole allowance is back and its permits have ended. Only then is it evicted,
// so eviction never forgets spending. While the table is full of active keys, new keys are delayed; only
// [Gate.Force], a pause or a cost corrected upwards adds one past the bound. Keys are held as seeded
// 64-bit hashes, so their length costs nothing, and two that collided would share one allowance.
type Keyed struct {
	create    func(Quota) Limiter
	template  Limiter // never charged; it holds the quota, and answers for every key that is not in a table
	holds     bool
	maxKeys   int
	overrides map[string]*keyState

	// A GCRA's state is one integer, so its keys share one limiter, into which each is loaded in turn.
	gcra       *GCRA
	gcraStates keyTable[Instant]
	states     keyTable[*keyState] // for all other limiters
}

// keyState is one key's limiter.
type keyState struct {
	Limiter
	open int // permits that have not ended; counted only if the limiter Holds
}

// NewKeyed returns a Keyed whose keys each get create(q), as in NewKeyed(NewGCRA, PerMinute(60)).
// A limiter must be as good as new whenever it has as much remaining as a new one.
func NewKeyed[L Limiter](create func(Quota) L, q Quota) *Keyed {
	k := &Keyed{
		create:   func(q Quota) Limiter { return create(q) },
		template: create(q),
		maxKeys:  DefaultMaxKeys,
	}
	k.holds = k.template.Spec().Holds
	if gcra, ok := k.template.(*GCRA); ok {
		k.gcra = new(*gcra)
		k.gcraStates.idle = func(now, full Instant) bool { return full <= now }
	} else {
		k.states.idle = func(now Instant, s *keyState) bool {
			return s.open == 0 && s.Remaining(now, "") >= k.template.Remaining(now, "")
		}
	}
	return k
}

// WithMaxKeys sets how many keys are tracked at once, and returns k. Less than 1 means [DefaultMaxKeys].
func (k *Keyed) WithMaxKeys(n int) *Keyed {
	k.maxKeys = n
	if n < 1 {
		k.maxKeys = DefaultMaxKeys
	}
	return k
}

// Spec implements [Limiter]. The kind is that of the keys' limiters.
func (k *Keyed) Spec() Spec {
	spec := k.template.Spec()
	spec.Keyed = true
	return spec
}

func (k *Keyed) hash(key string) uint64 { return maphash.String(keySeed, key) | 1 }

// find returns the key's limiter, or the template. The result is good until the next call.
func (k *Keyed) find(key string) Limiter {
	if s := k.overrides[key]; s != nil {
		return s.Limiter
	}
	hash := k.hash(key)
	if full := k.gcraStates.get(hash); full != nil {
		k.gcra.full = *full
		return k.gcra
	}
	if s := k.states.get(hash); s != nil {
		return (*s).Limiter
	}
	return k.template
}

// takeKnown is Delay and Take in one look-up, for a GCRA key that is already in the table. It reports
// false, and changes nothing, if the key is not there or n does not fit.
func (k *Keyed) takeKnown(now Instant, key string, n int64) bool {
	if len(k.overrides) > 0 && k.overrides[key] != nil {
		return false
	}
	full := k.gcraStates.get(k.hash(key))
	if full == nil || k.gcra.rate.delay(*full-now, n, 0) > 0 {
		return false
	}
	*full = k.gcra.rate.take(*full, now, n)
	return true
}

// edit lets change alter the key's limiter, and adds opened to its count of open charges.
func (k *Keyed) edit(now Instant, key string, opened int, change func(Limiter)) {
	s := k.overrides[key]
	switch {
	case s != nil:
	case k.gcra != nil:
		k.editGCRA(now, k.hash(key), change)
		return
	default:
		s = k.state(now, k.hash(key))
	}
	change(s.Limiter)
	if k.holds {
		s.open += opened
	}
}

func (k *Keyed) editGCRA(now Instant, hash uint64, change func(Limiter)) {
	if full := k.gcraStates.get(hash); full != nil {
		k.gcra.full = *full
		change(k.gcra)
		*full = k.gcra.full
		return
	}
	k.gcra.full = 0
	change(k.gcra)
	if k.gcra.full > now {
		k.gcraStates.put(now, hash, k.gcra.full, k.maxKeys)
	}
}

// state returns the hash's state, which it adds if need be.
func (k *Keyed) state(now Instant, hash uint64) *keyState {
	if s := k.states.get(hash); s != nil {
		return *s
	}
	s := k.newState()
	k.states.put(now, hash, s, k.maxKeys)
	return s
}

func (k *Keyed) newState() *keyState {
	s := &keyState{Limiter: k.create(k.template.Spec().Quota)}
	k.shareQuota(s.Limiter)
	return s
}

// shareQuota drops a key's copy of the common quota, which would be a third of its memory.
func (k *Keyed) shareQuota(l Limiter) {
	if own, common := quotaField(l), quotaField(k.template); own != nil && common != nil && **own == **common {
		*own = *common
	}
}

func quotaField(l Limiter) **Quota {
	switch l := l.(type) {
	case *Window:
		return &l.quota
	case *Bucket:
		return &l.quota
	}
	return nil
}

// full reports whether there is no room for a new key without a sweep.
func (k *Keyed) full() bool { return k.gcraStates.count+k.states.count >= k.maxKeys }

// Delay implements [Limiter].
func (k *Keyed) Delay(now Instant, c Charge) time.Duration {
	l := k.find(c.Key)
	wait := l.Delay(now, c)
	if k.full() && l == k.template {
		k.gcraStates.sweepNext(now)
		k.states.sweepNext(now)
		if k.full() {
			return max(wait, fullTableWait)
		}
	}
	return wait
}

// Explain implements [Explainer].
func (k *Keyed) Explain(now Instant, key string) error {
	l := k.find(key)
	if k.full() && l == k.template {
		return ErrTooManyKeys
	}
	if explainer, ok := l.(Explainer); ok {
		return explainer.Explain(now, key)
	}
	return nil
}

// Take implements [Limiter].
func (k *Keyed) Take(now Instant, c Charge) {
	k.edit(now, c.Key, 1, func(l Limiter) { l.Take(now, c) })
}

// Settle implements [Limiter].
func (k *Keyed) Settle(now Instant, c Charge, o Outcome) {
	if k.holds || o.Cost(c.N) > c.N || k.find(c.Key) != k.template {
		k.edit(now, c.Key, -1, func(l Limiter) { l.Settle(now, c, o) })
	}
}

// Remaining implements [Limiter].
func (k *Keyed) Remaining(now Instant, key string) int64 { return k.find(key).Remaining(now, key) }

// Reset implements [Limiter].
func (k *Keyed) Reset(now Instant, key string) {
	if k.find(key) != k.template {
		k.edit(now, key, 0, func(l Limiter) { l.Reset(now, key) })
	}
}

// Pause implements [Pauser]. It does nothing unless the keys' limiters are Pausers.
func (k *Keyed) Pause(now Instant, key string, d time.Duration) {
	if _, ok := k.template.(Pauser); ok {
		k.edit(now, key, 0, func(l Limiter) { l.(Pauser).Pause(now, key, d) })
	}
}

// SetQuota implements [Limiter], for all keys without an override. It visits each of them.
func (k *Keyed) SetQuota(now Instant, q Quota) error {
	if q == k.template.Spec().Quota {
		return nil
	}
	if err := k.template.SetQuota(now, q); err != nil {
		return err
	}
	if k.gcra != nil {
		old := k.gcra.rate
		k.gcra.rate = old.next(q)
		for _, full := range k.gcraStates.all() {
			*full = now + k.gcra.rate.convert(&old, *full-now)
		}
	}
	for _, s := range k.states.all() {
		if err := (*s).SetQuota(now, q); err != nil {
			return err
		}
		k.shareQuota((*s).Limiter)
	}
	return nil
}
