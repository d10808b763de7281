package filelimit

import (
	"cmp"

	"github.com/paceline/paceline/ratelimit"
)

var _ ratelimit.Carrier = (*Store)(nil)

// Carry implements [ratelimit.Carrier]. Other processes see the result as soon as it returns.
func (s *Store) Carry(from, to ratelimit.Claim, overrides map[string]ratelimit.Quota) {
	quotas := make(map[string]ratelimit.Quota, len(overrides))
	for key, q := range overrides {
		quotas[shorten(key)] = q
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, spent := range s.spentByKey(idOf(&from)) {
		target := to
		target.Charge.Key, target.Spec.Quota = key, cmp.Or(quotas[key], to.Spec.Quota)
		if counted(&target) && s.chargeUpTo(&target, spent) != nil {
			return // the Store is closed or full, and then admits nothing under these keys either
		}
	}
}

// spentByKey returns what counts now against each key of a limit.
func (s *Store) spentByKey(limit slotID) (spent map[string]int64) {
	_ = s.commit(func(now instant) error { // a closed Store has nothing
		spent = map[string]int64{}
		for _, sl := range s.state.slots {
			limit.key = sl.key
			if sl.slotID == limit && sl.limiter != nil && sl.spent(now) > 0 {
				spent[sl.key] = sl.spent(now)
			}
		}
		return nil
	})
	return spent
}

// chargeUpTo charges a claim's slot until it has spent so much, or its whole allowance.
func (s *Store) chargeUpTo(c *ratelimit.Claim, spent int64) error {
	return s.commit(func(now instant) error {
		sl, err := s.slotUnder(idOf(c), c.Spec.Quota)
		if err != nil {
			return err
		}
		if n := min(spent, c.Spec.Allowance()) - sl.spent(now); n > 0 {
			s.record.add(opTake, sl.number, n).add(opSettle, sl.number, n, n, 0)
		}
		return nil
	})
}

// spent returns how much of its allowance the slot lacks. It must have a quota.
func (sl *slot) spent(now instant) int64 {
	return sl.limiter.Spec().Allowance() - sl.limiter.Remaining(now, "")
}
