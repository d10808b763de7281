package ratelimit

import (
	"errors"
	"fmt"
)

// SetQuotas gives the keys of the map their own quotas, and all others the common one. Each key goes
// straight from its old quota to its new one and keeps what it has spent, and an error changes
// nothing. Once k is in a pool, call it within [Pool.Update], or use [Limit.SetOverrides].
func (k *Keyed) SetQuotas(now Instant, common Quota, overrides map[string]Quota) error {
	if err := k.newState().SetQuota(now, common); err != nil {
		return err
	}
	for key, q := range overrides {
		if err := k.newState().SetQuota(now, q); err != nil {
			return fmt.Errorf("key %q: %w", key, err)
		}
	}
	var errs []error
	next := make(map[string]*keyState, len(overrides))
	for key, q := range overrides {
		next[key] = k.takeOut(key)
		errs = append(errs, next[key].SetQuota(now, q))
	}
	errs = append(errs, k.SetQuota(now, common))
	for key, s := range k.overrides {
		errs = append(errs, s.SetQuota(now, common))
		if k.gcra != nil {
			own, table := s.Limiter.(*GCRA), &k.gcra.rate
			if table.basis() == nil {
				table.lastLimit = own.rate.lastLimit
			}
			k.gcraStates.put(now, k.hash(key), now+table.convert(&own.rate, own.full-now), k.maxKeys)
		} else {
			k.states.put(now, k.hash(key), s, k.maxKeys)
		}
	}
	k.overrides = next
	return errors.Join(errs...)
}

// takeOut moves a key's state out of the overrides or the tables, and returns it.
func (k *Keyed) takeOut(key string) *keyState {
	if s := k.overrides[key]; s != nil {
		delete(k.overrides, key)
		return s
	}
	s := k.newState()
	if full := k.gcraStates.get(k.hash(key)); full != nil {
		s.Limiter, *full = &GCRA{k.gcra.rate, *full}, 0
	}
	if kept := k.states.get(k.hash(key)); kept != nil {
		s, *kept = *kept, s
	}
	return s
}

// SetOverrides calls [Keyed.SetQuotas] with the common quota as it is. It fails if the limiter is
// not a [Keyed].
func (l Limit) SetOverrides(quotas map[string]Quota) error {
	err := errors.New("only a keyed limit has overrides")
	if keyed, ok := l.limiter.(*Keyed); ok {
		l.pool.Update(func(now Instant) { err = keyed.SetQuotas(now, keyed.Spec().Quota, quotas) }, l)
	}
	if err != nil {
		return fmt.Errorf("limit %q: %w", l.name, err)
	}
	return nil
}

// quotaFor returns the quota that applies to a key, and whether it is the key's own. It needs the
// pool's lock.
func (l *limit) quotaFor(key string) (q Quota, override bool) {
	if keyed, ok := l.limiter.(*Keyed); ok && keyed.overrides[key] != nil {
		return keyed.overrides[key].Spec().Quota, true
	}
	return l.spec.Quota, false
}

// specFor returns the limit's spec with the quota that applies to a key. It needs the pool's lock.
func (l *limit) specFor(key string) Spec {
	spec := l.spec
	spec.Quota, _ = l.quotaFor(key)
	return spec
}
