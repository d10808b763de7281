package filelimit

import (
	"context"
	"fmt"
	"time"

	"github.com/paceline/paceline/ratelimit"
)

// Remaining returns how many units of the key's allowance all processes together have left.
// It is zero during a pause.
func (s *Store) Remaining(_ context.Context, limit ratelimit.Limit, key string) (int64, error) {
	remaining, _, err := s.Peek(limit.Claim(key))
	return remaining, err
}

// LastSeen implements [ratelimit.Observer]. It is always up to date, since looking costs no round trip.
func (s *Store) LastSeen(claim ratelimit.Claim) (remaining int64, reset time.Duration, ok bool) {
	claim.Charge.N, claim.Reserve = claim.Spec.Allowance(), 0
	remaining, reset, err := s.Peek(claim)
	return remaining, reset, err == nil
}

// Peek returns what all processes together have left of a claim's limit, which is nothing during
// a pause, and the least time until the claim fits. It takes nothing.
func (s *Store) Peek(c ratelimit.Claim) (remaining int64, wait time.Duration, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	err = s.commit(func(now instant) (err error) {
		remaining, wait = c.Spec.Allowance(), 0
		var paused instant
		if sl := s.state.find(idOf(&c)); sl != nil {
			paused = sl.paused
			if counted(&c) {
				if sl, err = s.slotUnder(sl.slotID, c.Spec.Quota); err != nil {
					return err
				}
				remaining, wait = sl.limiter.Remaining(now, ""), sl.untilFits(now, ratelimit.Charge{N: c.Charge.N + c.Reserve})
			}
		}
		if s.guards(c.Limit) {
			paused = max(paused, s.state.careful)
		}
		if paused > now {
			remaining, wait = 0, max(wait, paused-now)
		}
		return nil
	})
	return remaining, wait, err
}

// Note is a short text that is kept beside the limits for a while, such as what a refusal taught.
type Note struct {
	Value string
	Left  time.Duration // until it is forgotten
}

// SetNote keeps a value under a name for all processes, in place of any other. The two may have 512
// bytes together. Like all of the state, they should hold no secret.
func (s *Store) SetNote(name, value string, keep time.Duration) error {
	if len(name)+len(value) > maxNoteLen {
		return fmt.Errorf("a note may have %d bytes with its name, not %d", maxNoteLen, len(name)+len(value))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.commit(func(now instant) error { return s.addNote(now, name, value, keep) })
}

func (s *Store) addNote(now instant, name, value string, keep time.Duration) error {
	if s.state.notes[name].until <= now && len(s.state.notes) >= maxNotes && len(s.state.liveNotes(now)) >= maxNotes {
		return ErrFull
	}
	s.record.add(opNote, int64(now+min(max(keep, 0), longest))).texts(name, value)
	return nil
}

// Note returns the note of that name, if there is one.
func (s *Store) Note(name string) (found Note, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.commit(func(now instant) error { // a closed Store has none
		n := s.state.notes[name]
		found, ok = Note{n.value, n.until - now}, n.until > now
		return nil
	})
	if !ok {
		return Note{}, false
	}
	return found, true
}

func (s *state) liveNotes(now instant) map[string]Note {
	live := map[string]Note{}
	for name, n := range s.notes {
		if n.until > now {
			live[name] = Note{n.value, n.until - now}
		}
	}
	return live
}
