package ratelimit

import (
	"context"
	"fmt"
	"sync"
)

// Scopes keeps apart the limits of a session, held from open to close, and those of each call in it.
type Scopes struct{ session, call Gate }

// NewScopes pairs two gates. It fails if both have a limit that counts a permit until its release,
// since a call could then wait for ever on its own session.
func NewScopes(session, call Gate) (Scopes, error) {
	if session.gate == nil || call.gate == nil {
		return Scopes{}, errZeroGate
	}
	for _, l := range session.gate.limits {
		if spec := l.Spec(); spec.Holds && !spec.NoWait && call.gate.find(l.limit) != nil {
			return Scopes{}, fmt.Errorf("limit %q: a session holds it until it closes, so its calls cannot use it too", l.name)
		}
	}
	return Scopes{session, call}, nil
}

// Open waits at the session gate under the key.
func (s Scopes) Open(ctx context.Context, key string) (*Session, error) {
	permit, err := s.session.For(key, s.session.n).Wait(ctx)
	if err != nil {
		return nil, err
	}
	return &Session{Gate: s.call.For(key, s.call.n), release: sync.OnceFunc(permit.Release)}, nil
}

// Session is an open session. Its Gate is that of its calls, under the session's key.
// It is safe for concurrent use.
type Session struct {
	Gate
	release func()
}

// Close releases the session's permit. Calls that are under way keep theirs.
func (s *Session) Close() { s.release() }
