package redislimit

import (
	"context"
	"maps"
	"slices"
	"time"
)

const (
	// beat is how often an idle process calls, and so how soon it learns that the server has lost its data.
	beat             = 200 * time.Millisecond
	renewalsPerLease = 3
)

// maintain keeps the process known to the server, and its leases alive, until ctx ends.
func (s *Store) maintain(ctx context.Context) {
	beats, renewals := time.NewTicker(beat), time.NewTicker(s.config.Lease/renewalsPerLease)
	defer beats.Stop()
	defer renewals.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-renewals.C:
			s.renew(now)
		case <-beats.C:
			s.mu.Lock()
			up := s.unusable() == nil
			s.beatDue = up
			s.wake()
			s.mu.Unlock()
			if up {
				_ = s.readChanges(ctx) // the next beat tries again
			}
		}
	}
}

// renew restates all that the process holds, and forgets what no longer matters.
func (s *Store) renew(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, sl := range s.batch.slots {
		sl.keepUntil(now)
	}
	for _, r := range s.queue {
		if r.about != nil {
			r.about.keepUntil(now)
		}
		for _, p := range r.parts {
			p.slot.keepUntil(now)
		}
	}
	stale := func(sl *slot) bool { return sl.held == 0 && sl.keep.Before(now) }
	s.dirty = slices.DeleteFunc(s.dirty, stale)
	for id, sl := range s.slots {
		if sl.held > 0 {
			sl.keepUntil(now.Add(s.config.Lease))
			s.touch(sl)
		} else if stale(sl) {
			delete(s.slots, id)
		}
	}
	maps.DeleteFunc(s.grants, func(id grantID, g grant) bool {
		return id.slot.paced && id.slot.refundable(now, g) == 0
	})
	s.wake()
}
