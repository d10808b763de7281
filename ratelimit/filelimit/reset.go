package filelimit

import (
	"context"
	"crypto/rand"
	"net/url"
	"strings"
	"time"

	"github.com/paceline/paceline/ratelimit"
)

// A reset is announced in a note, named after its limit and key, whose value tells it from the last.
const (
	resetPrefix = "reset/"
	resetKept   = 5 * time.Second
	followEvery = 200 * time.Millisecond
)

// followers are the limits that hear of other processes' resets. The Store's lock guards them.
type followers struct {
	byName map[string][]ratelimit.Limit // by resetPrefixOf
	heard  map[string]string            // the notes that have been acted on
	stop   context.CancelFunc           // nil until there is a follower
}

func resetPrefixOf(limit string) string { return resetPrefix + url.QueryEscape(shorten(limit)) + "/" }

// Reset forgets what all processes have spent under the key, and ends its pause. Open permits still
// count. It resets the given limit too, and soon those that other processes [Store.Follow].
func (s *Store) Reset(_ context.Context, limit ratelimit.Limit, key string) error {
	claim := limit.Claim(key)
	id := idOf(&claim)
	name, value := resetPrefixOf(claim.Limit)+id.key, rand.Text()
	s.mu.Lock()
	err := s.commit(func(now instant) error {
		if sl := s.state.find(id); sl != nil {
			s.record.add(opReset, sl.number)
		}
		return s.addNote(now, name, value, resetKept)
	})
	if s.followers.heard != nil {
		s.followers.heard[name] = value
	}
	s.mu.Unlock()
	if err == nil {
		limit.Reset(key)
	}
	return err
}

// Follow applies other processes' resets to this one's own limiters, within 200 ms. Without it, or
// for a key of over 128 bytes, they still hold the process to its own count.
func (s *Store) Follow(limits ...ratelimit.Limit) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := &s.followers
	if f.stop == nil && !s.closed {
		var ctx context.Context
		ctx, f.stop = context.WithCancel(context.Background())
		s.callbacks.Go(func() { s.followResets(ctx) })
	}
	if f.byName == nil {
		f.byName, f.heard = map[string][]ratelimit.Limit{}, map[string]string{}
	}
	for _, l := range limits {
		f.byName[resetPrefixOf(l.Name())] = append(f.byName[resetPrefixOf(l.Name())], l)
	}
}

// followResets has to poll, since a limiter that refuses a request never asks the Store.
func (s *Store) followResets(ctx context.Context) {
	for tick := time.Tick(followEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			for _, reset := range s.newResets() {
				reset() // it takes a pool's lock, which comes before the Store's
			}
		}
	}
}

func (s *Store) newResets() (resets []func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var notes map[string]Note
	_ = s.commit(func(now instant) error { // a closed Store has none
		notes = s.state.liveNotes(now)
		return nil
	})
	heard := map[string]string{}
	for name, note := range notes {
		rest, isReset := strings.CutPrefix(name, resetPrefix)
		heard[name] = note.Value
		if !isReset || s.followers.heard[name] == note.Value {
			continue
		}
		limit, key, _ := strings.Cut(rest, "/")
		for _, l := range s.followers.byName[resetPrefix+limit+"/"] {
			resets = append(resets, func() { l.Reset(key) })
		}
	}
	s.followers.heard = heard
	return resets
}
