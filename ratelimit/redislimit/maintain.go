package redislimit

import (
	"context"
	"runtime"
	"slices"
	"time"
)

const (
	// beat is how often an idle process calls, and so how soon it learns that the server has lost its data.
	beat             = 200 * time.Millisecond
	renewalsPerLease = 3
	sweepEvery       = 10 * time.Second
	// restoresAtOnce keeps the round trips that restore the archives short, since decisions share them.
	restoresAtOnce = 64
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
		case <-renewals.C:
			s.renew(s.now())
		case <-beats.C:
			s.mu.Lock()
			up := s.unreachable() == nil
			s.beatDue = up
			s.wake()
			if up && !s.clock.holding() {
				beats.Reset(beat)
			} else {
				beats.Reset(recoveryBeat)
			}
			s.mu.Unlock()
			if up {
				_ = s.readChanges(ctx) // the next beat tries again
			}
		}
	}
}

// yield lets decisions in, in the middle of a long job under the lock.
func (s *Store) yield() {
	s.mu.Unlock()
	runtime.Gosched()
	s.mu.Lock()
}

// renew restates all that the process holds, and forgets the slots that no longer matter.
func (s *Store) renew(now instant) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.down != nil {
		s.dirty = slices.DeleteFunc(s.dirty, func(sl *slot) bool {
			sl.dirty = sl.held > 0 || sl.keep > now
			return !sl.dirty
		})
	}
	visited := 0
	for _, sl := range s.slots {
		if sl.held > 0 {
			sl.keepUntil(now + s.config.Lease)
			s.markDirty(sl)
		}
		s.retire(now, sl)
		visited++
		if visited%batchSize == 0 {
			s.yield()
		}
	}
	s.wake()
}

// maintainArchives sweeps now and then, and at once when the server has lost its data, until ctx ends.
func (s *Store) maintainArchives(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.lost:
		case <-time.After(sweepEvery):
		}
		s.sweep(ctx, s.now())
	}
}

// sweep goes through the archives a shard at a time. It drops what no longer matters, and restores
// what the server has lost.
func (s *Store) sweep(ctx context.Context, now instant) {
	s.mu.Lock()
	defer s.mu.Unlock()
	losses := s.losses
	for id, a := range s.archives {
		for i := range a.shards {
			lost := a.sweep(i, now, s.losses)
			for _, key := range lost {
				s.markDirty(s.slot(terms{slotID: slotID{id, key}, algorithm: algorithmOf(id.kind), quota: a.quota}))
			}
			s.wake()
			for s.yield(); len(lost) > 0 && len(s.dirty) >= restoresAtOnce && ctx.Err() == nil; {
				pause := time.Millisecond
				if s.down != nil {
					pause = retryEvery
				}
				s.mu.Unlock()
				time.Sleep(pause)
				s.mu.Lock()
			}
			if ctx.Err() != nil {
				return
			}
		}
		if len(a.shards) == 0 {
			delete(s.archives, id)
		}
	}
	s.swept = losses
}
