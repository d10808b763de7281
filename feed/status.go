package feed

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// State is how far a subscription has got.
type State uint8

// The states.
const (
	Queued State = iota // waiting for a socket or for budget
	Sent                // written, and waiting for its first snapshot
	Live                // current
	Stale               // was live, and is catching up or being restored
	Failed              // see ErrFailed
)

func (s State) String() string { return [...]string{"queued", "sent", "live", "stale", "failed"}[s] }

// Status is a subscription's state, and why if it is Stale or Failed.
type Status struct {
	Channel string // as a request spells it
	State   State
	Err     error
	// Redundant means that two copies are current, so that losing either would go unnoticed.
	Redundant bool
}

// Summary counts the subscriptions that have consumers, by state, and the open sockets. A
// subscription that failed for good counts until its streams are closed.
type Summary struct {
	Queued, Sent, Live, Stale, Failed int
	Sockets                           int
	Redundant                         int // of the live ones
}

// Summary returns the counts.
func (f *Feed) Summary() Summary {
	f.mu.Lock()
	defer f.mu.Unlock()
	var n [Failed + 1]int
	redundant := 0
	for _, status := range f.statuses() {
		n[status.State]++
		if status.Redundant {
			redundant++
		}
	}
	return Summary{n[Queued], n[Sent], n[Live], n[Stale], n[Failed], len(f.conns), redundant}
}

// Statuses returns the status of each subscription that [Feed.Summary] counts, by channel.
func (f *Feed) Statuses() []Status {
	f.mu.Lock()
	all := f.statuses()
	f.mu.Unlock()
	slices.SortFunc(all, func(a, b Status) int { return strings.Compare(a.Channel, b.Channel) })
	return all
}

func (f *Feed) statuses() []Status {
	all := make([]Status, 0, len(f.subs))
	for _, s := range f.subs {
		if s.consumers > 0 {
			all = append(all, s.currentStatus())
		}
	}
	for s := range f.ended {
		all = append(all, s.currentStatus())
	}
	return all
}

// Status returns the state of the stream's subscription. That of a closed stream is Failed, with
// [ErrClosed].
func (s *Stream[T]) Status() Status {
	status, _ := s.watch()
	return status
}

// WaitLive waits until the subscription is live. It fails if the subscription does, if the stream
// is closed, or when ctx ends.
func (s *Stream[T]) WaitLive(ctx context.Context) error {
	for {
		status, changed := s.watch()
		if status.State == Live || status.State == Failed {
			return status.Err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			err := fmt.Errorf("%s is still %s: %w", status.Channel, status.State, context.Cause(ctx))
			if outage := s.feed.outage(); outage != nil {
				return fmt.Errorf("%w, with a socket down: %w", err, outage)
			}
			return err
		}
	}
}

// watch returns the status, and a channel that is closed when it may have changed.
func (s *Stream[T]) watch() (Status, <-chan struct{}) {
	s.sub.mu.Lock()
	defer s.sub.mu.Unlock()
	if s.closed {
		return Status{Channel: s.sub.channel, State: Failed, Err: ErrClosed}, nil
	}
	if s.sub.changed == nil {
		s.sub.changed = make(chan struct{})
	}
	return s.sub.status, s.sub.changed
}
