package ratelimit

import (
	"errors"
	"fmt"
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
		if k.gcra != nil {
			k.fulls.put(now, k.hash(key), s.Limiter.(*GCRA).full, k.maxKeys)
		} else {
			k.states.put(now, k.hash(key), s, k.maxKeys)
		}
	}
	k.overrides = next
	return errors.Join(errs...)
}

// takeOut returns a key's state, and leaves an idle one in its place.
func (k *Keyed) takeOut(key string) *keyState {
	if s := k.overrides[key]; s != nil {
		delete(k.overrides, key)
		return s
	}
	s := k.newState()
	if full := k.fulls.get(k.hash(key)); full != nil {
		s.Limiter.(*GCRA).full, *full = *full, 0
	}
	if kept := k.states.get(k.hash(key)); kept != nil {
		s, *kept = *kept, s
	}
	return s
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
