package tx

import (
	"context"
	"time"
)

// signal wakes the callers that wait for something to change.
type signal struct {
	waiters int
	changed chan struct{} // made by the first to wait
}

func (s *signal) wake() {
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

// await waits until ready, which is asked again whenever s wakes. It frees the lock meanwhile.
func (t *Trader) await(ctx context.Context, s *signal, ready func() bool) error {
	s.waiters++
	defer func() { s.waiters-- }()
	for !ready() {
		if t.closed {
			return ErrClosed
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if s.changed == nil {
			s.changed = make(chan struct{})
		}
		changed := s.changed
		t.unlocked(func() {
			select {
			case <-changed:
			case <-ctx.Done():
			case <-t.alive.Done():
			}
		})
	}
	return nil
}

// unlocked frees the lock for something that waits.
func (t *Trader) unlocked(wait func()) {
	t.mu.Unlock()
	defer t.mu.Lock()
	wait()
}

// update takes the lock for a change, and then sends whatever the change has made possible.
func (t *Trader) update(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
	t.queue.dispatch()
}

// spawn is update on a new goroutine, which Close waits for.
func (t *Trader) spawn(change func()) { t.running.Go(func() { t.update(change) }) }

// backoff spaces out the tries at one thing. The zero value is due.
type backoff struct {
	tries int
	next  time.Time
}

func (b *backoff) due(now time.Time) bool { return !now.Before(b.next) }

// try notes a try. The wait doubles from first to most. What has failed many times is likely to go
// on failing, and must not take the budget from all else, so it then waits half a minute.
func (b *backoff) try(now time.Time, first, most time.Duration) {
	const many, slowly = 30, 30 * time.Second
	wait := slowly
	if b.tries < many {
		wait = min(first<<min(b.tries, 10), most)
	}
	b.tries, b.next = b.tries+1, now.Add(wait)
}
