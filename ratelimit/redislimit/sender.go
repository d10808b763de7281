package redislimit

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/paceline/paceline/ratelimit"
)

const (
	retryEvery = 50 * time.Millisecond
	// batchSize bounds the claims in a round trip, and the other slots, so that no script runs long.
	batchSize = 256
)

// request is one caller's wait for a round trip. Without parts it only waits.
type request struct {
	parts []part
	waits bool  // it will ask again if it is refused, so the process needs a turn
	about *part // a slot that the round trip must cover

	done chan struct{} // nil if the caller makes the round trip itself
	over bool          // the caller has its answer, or has left
	err  error
}

// part is one claim of a request.
type part struct {
	terms
	slot             *slot  // set once it is in a batch
	limit            string // its name in the pool
	id               uint64
	admitted         instant
	n, room, reserve int64
}

func (p *part) refusal(wait time.Duration) error {
	return &ratelimit.LimitError{Limit: p.limit, Wait: wait, Reason: ratelimit.ErrLimited}
}

func (r *request) finish(err error) {
	if r.over {
		return
	}
	r.over, r.err = true, err
	if r.done != nil {
		close(r.done)
	}
}

// sender is the part of a Store that makes round trips, one at a time. The Store's lock guards it.
type sender struct {
	queue   []*request
	dirty   []*slot // those with unsent changes
	beatDue bool

	work     sync.Cond // tells the goroutine that there may be some
	busy     bool      // someone is making a round trip
	batch    batch     // the latest
	answered uint64    // the number of the latest that has an answer
	down     error     // why the latest has no answer yet
	closeBy  time.Time // when to stop trying; zero while the Store is open
}

func (s *sender) closed() bool { return !s.closeBy.IsZero() }

func (s *sender) unreachable() error {
	if s.closed() {
		return ErrClosed
	}
	return s.down
}

func (s *sender) pending() bool {
	return len(s.queue) > 0 || len(s.dirty) > 0 || s.beatDue || s.down != nil
}

func (s *sender) wake() {
	if !s.busy && (s.pending() || s.closed()) {
		s.work.Signal()
	}
}

// markDirty puts a slot in a coming round trip.
func (s *sender) markDirty(sl *slot) {
	if !sl.dirty {
		sl.dirty = true
		s.dirty = append(s.dirty, sl)
	}
}

// submit returns the server's answer to a request. It is called with the lock held, and frees it.
func (s *Store) submit(ctx context.Context, r *request) error {
	if err := s.unreachable(); err != nil {
		s.mu.Unlock()
		return err
	}
	s.queue = append(s.queue, r)
	deadline, bounded := ctx.Deadline()
	if !s.busy && len(s.queue) == 1 && (!bounded || time.Until(deadline) > s.config.Timeout) {
		s.busy = true
		s.exchange()
		s.busy = false
		s.wake()
		s.mu.Unlock()
		return r.err
	}
	r.done = make(chan struct{})
	s.wake()
	s.mu.Unlock()
	select {
	case <-r.done:
	case <-ctx.Done():
		s.mu.Lock()
		r.finish(ctx.Err())
		s.mu.Unlock()
	}
	return r.err
}

// send makes the round trips that no caller makes, until the Store is closed and they are all done.
func (s *Store) send() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		for s.busy || !s.pending() && !s.closed() {
			s.work.Wait()
		}
		if !s.pending() || s.down != nil && s.closed() && time.Now().After(s.closeBy) {
			return
		}
		s.busy = true
		s.exchange()
		if s.down != nil {
			s.mu.Unlock()
			time.Sleep(retryEvery)
			s.mu.Lock()
		}
		s.busy = false
	}
}

// exchange makes one round trip, and frees the lock meanwhile. A batch without an answer may have
// taken effect or not, so it is sent again until it has one, although its callers fail at once.
func (s *Store) exchange() {
	if s.down == nil {
		s.gather()
	}
	b := &s.batch
	s.mu.Unlock()
	answer, err := b.run(&s.client)
	s.mu.Lock()
	if err == nil {
		s.down = nil
		s.apply(answer)
		return
	}
	s.down = err
	for _, r := range slices.Concat(b.requests, s.queue) {
		r.finish(s.down)
	}
	s.queue = nil
}

// gather makes the next batch from the oldest requests and unsent changes.
func (s *Store) gather() {
	b, now := &s.batch, s.now()
	b.begin(s.prefix, s.process)
	include := func(p *part) {
		p.slot = s.slot(p.terms)
		b.include(now, s.losses, p.slot)
	}
	n := 0
	for claims := 0; n < len(s.queue) && claims < batchSize; n++ {
		r := s.queue[n]
		if r.over {
			continue
		}
		b.requests = append(b.requests, r)
		if r.about != nil {
			include(r.about)
		}
		for i := range r.parts {
			include(&r.parts[i])
		}
		claims += max(len(r.parts), 1)
	}
	s.queue = dropFirst(s.queue, n)
	n = min(len(s.dirty), batchSize)
	for _, sl := range s.dirty[:n] {
		sl.dirty = false
		b.include(now, s.losses, sl)
	}
	s.dirty = dropFirst(s.dirty, n)
	b.end(s.config.Lease, s.beatDue)
	s.beatDue = false
}

// dropFirst keeps the memory of a list that it empties, and never moves a long one.
func dropFirst[T any](list []T, n int) []T {
	clear(list[:n])
	if n == len(list) {
		return list[:0]
	}
	return list[n:]
}

// apply takes in the answer to the latest batch.
func (s *Store) apply(a answer) {
	b, now := &s.batch, s.now()
	if a.lost || !s.clock.holding() {
		s.heldSince = now
	}
	s.clock, s.clock.at = a.clock, now
	s.answered, b.restores = b.number, false
	if a.lost {
		s.startRestoring()
	}
	for _, sl := range b.resets {
		sl.reset, sl.losses = a.now, s.losses
	}
	for _, sl := range b.slots {
		seen, lasts := a.nextSlot()
		if sl.losses == s.losses {
			s.noteServerState(sl, seen)
		}
		sl.keepUntil(now + lasts)
	}
	for i, r := range b.requests {
		switch part, wait, refused := a.refusal(i); {
		case !refused:
			s.grant(now, r)
		case a.holding():
			r.finish(ErrRecovering)
		default:
			r.finish(r.parts[part].refusal(wait))
		}
	}
}

// grant records a request's charges, and takes them back if its caller has left.
func (s *Store) grant(now instant, r *request) {
	for i := range r.parts {
		p := &r.parts[i]
		s.record(p)
		if r.over {
			s.settle(now, p, 0)
		}
	}
	r.finish(nil)
}
