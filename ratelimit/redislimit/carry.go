package redislimit

import "github.com/paceline/paceline/ratelimit"

var _ ratelimit.Carrier = (*Store)(nil)

// Carry implements [ratelimit.Carrier], with the totals that this process last saw. The server hears
// of the active keys in the next round trips, and of the others in the background or on their next use.
func (s *Store) Carry(from, to ratelimit.Claim, overrides map[string]ratelimit.Quota) {
	own := make(map[string]ratelimit.Quota, len(overrides))
	for key, q := range overrides {
		own[escape(key)] = q
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	now, common := s.now(), s.termsOf(&to)
	s.eachCopy(s.termsOf(&from), func(old *slot) {
		t := common
		t.key = old.key
		if own[t.key] != (ratelimit.Quota{}) {
			t.quota, t.override = own[t.key], true
		}
		old.seen.paused, old.unsent.pause = 0, 0 // a pause stays with the old limit, and is no spending
		left, _ := s.lastSeen(now, old)
		if used := min(old.allowance()-left, t.allowance()); used > 0 && t.counts() {
			sl := s.slot(t)
			sl.carried = used
			sl.keepUntil(now + max(t.quota.Period, t.cost(float64(used))))
		}
	})
	for _, sl := range s.slots {
		if sl.carried > 0 {
			s.markDirty(sl)
		}
	}
	s.wake()
	s.sweepSoon()
}

// eachCopy visits a copy of each slot of a limit, the archived ones too. It needs the Store's lock.
// The visitor may add slots of other limits.
func (s *Store) eachCopy(limit terms, visit func(*slot)) {
	var active []slot
	for id, sl := range s.slots {
		if id.limitID == limit.limitID {
			active = append(active, *sl)
		}
	}
	for i := range active {
		visit(&active[i])
	}
	a := s.archives[limit.limitID]
	if a == nil {
		return
	}
	for _, b := range a.shards {
		for len(b) > 0 {
			key, packed, size := b.first()
			limit.key, b = string(key), b[size:]
			visit(&slot{terms: limit, history: unpack(packed)})
		}
	}
}
