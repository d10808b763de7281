package ratelimit

import (
	"errors"
	"fmt"
	"hash/maphash"
)

// SetOverrides gives the keys of the map their own quotas, and returns all others to the common
// one. Each keeps what it has spent, and an error changes nothing. Once k is in a pool, call it
// within [Pool.Update], or use [Limit.SetOverrides].
func (k *Keyed) SetOverrides(now Instant, quotas map[string]Quota) error {
	for key, q := range quotas {
		if err := k.newState().SetQuota(now, q); err != nil {
			return fmt.Errorf("key %q: %w", key, err)
		}
	}
	var errs []error
	next := make(map[string]*keyState, len(quotas))
	for key, q := range quotas {
		next[key] = k.takeOut(key)
		errs = append(errs, next[key].SetQuota(now, q))
	}
	for key, s := range k.overrides {
		errs = append(errs, s.SetQuota(now, k.blank.Spec().Quota))
		if hash := maphash.String(k.seed, key); k.gcra != nil {
			k.fulls.states[hash] = s.Limiter.(*GCRA).full
		} else {
			k.states.states[hash] = s
		}
	}
	k.overrides = next
	return errors.Join(errs...)
}

// takeOut removes a key's state from wherever it is kept, and returns it.
func (k *Keyed) takeOut(key string) *keyState {
	hash := maphash.String(k.seed, key)
	defer delete(k.overrides, key)
	defer delete(k.fulls.states, hash)
	defer delete(k.states.states, hash)
	switch {
	case k.overrides[key] != nil:
		return k.overrides[key]
	case k.gcra != nil:
		return &keyState{Limiter: &GCRA{pace: k.gcra.pace, full: k.fulls.states[hash]}}
	case k.states.states[hash] != nil:
		return k.states.states[hash]
	}
	return k.newState()
}

// SetOverrides calls [Keyed.SetOverrides]. It fails if the limiter is not a [Keyed].
func (l Limit) SetOverrides(quotas map[string]Quota) error {
	err := errors.New("only a keyed limit has overrides")
	if keyed, ok := l.limiter.(*Keyed); ok {
		l.pool.Update(func(now Instant) { err = keyed.SetOverrides(now, quotas) })
	}
	if err != nil {
		return fmt.Errorf("limit %q: %w", l.name, err)
	}
	return nil
}

// quotaFor returns the quota that applies to a key. It needs the pool's lock.
func (l *limit) quotaFor(key string) Quota {
	if keyed, ok := l.limiter.(*Keyed); ok && keyed.overrides[key] != nil {
		return keyed.overrides[key].Spec().Quota
	}
	return l.spec.Quota
}
