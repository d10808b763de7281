// Package fair keeps one greedy client from starving the others.
//
// The budget's queue is first come, first served. [Turns] makes that a round robin, by letting each
// client stand in it only once. That is not enough for orders, which may wait only a moment for
// room that comes back a minute later, so [Shares] keeps some back for those who have had less.
package fair

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/paceline/paceline/ratelimit"
)

// Turns gives out one turn at a time for each key, in order of arrival. A key costs memory only
// while its turn is taken. The zero value is ready, and safe for concurrent use.
type Turns[K comparable] struct {
	mu    sync.Mutex
	lines map[K][]chan struct{} // who waits, for each turn that is taken
}

// Take waits for the key's turn, which the caller must [Turns.Pass] on. Past the deadline, unless
// that is zero, it fails with [ratelimit.ErrDeadline].
func (t *Turns[K]) Take(ctx context.Context, key K, deadline time.Time) (err error) {
	turn := t.join(key)
	if turn == nil {
		return nil
	}
	var late <-chan time.Time
	if !deadline.IsZero() {
		late = time.After(time.Until(deadline))
	}
	select {
	case <-turn:
		return nil
	case <-late:
		err = ratelimit.ErrDeadline
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if !t.leave(key, turn) { // it came at the same moment
		t.Pass(key)
	}
	return err
}

// Pass ends the key's turn.
func (t *Turns[K]) Pass(key K) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if line := t.lines[key]; len(line) > 0 {
		close(line[0])
		t.lines[key] = line[1:]
	} else {
		delete(t.lines, key)
	}
}

// join returns nil if the turn was free.
func (t *Turns[K]) join(key K) chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	line, taken := t.lines[key]
	if !taken {
		if t.lines == nil {
			t.lines = map[K][]chan struct{}{}
		}
		t.lines[key] = nil
		return nil
	}
	turn := make(chan struct{})
	t.lines[key] = append(line, turn)
	return turn
}

func (t *Turns[K]) leave(key K, turn chan struct{}) (wasWaiting bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	i := slices.Index(t.lines[key], turn)
	if i >= 0 {
		t.lines[key] = slices.Delete(t.lines[key], i, i+1)
	}
	return i >= 0
}
