package ws

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/paceline/paceline/model"
)

const (
	firstRedial = 400 * time.Millisecond // each wait is jittered by half either way
	lastRedial  = 40 * time.Second
	healthyAge  = time.Minute // a socket that lasts this long resets the back-off
)

// EventKind is what happened to a kept socket.
type EventKind uint8

// The kinds of event. Each socket has one Opened, perhaps one Retiring, and one Closed.
const (
	// Opened comes before the socket's first frame. It ends an outage, if there was one.
	Opened EventKind = iota
	// Retiring means that the venue will soon close the socket, and a replacement is being
	// dialled. The old one works on until the venue or its owner closes it, so its Closed may come
	// before or after the replacement's Opened.
	Retiring
	// Closed comes after the socket's last callback. It begins an outage, unless a newer socket is open.
	Closed
	// DialFailed has no socket. Another dial follows, unless Keep returns.
	DialFailed
)

// Event is a change in what [Keep] holds.
type Event struct {
	Kind EventKind
	Conn *Conn
	Err  error // why, for Closed and DialFailed
}

// Keep holds a socket open until ctx ends, and tells notify of each change. Calls of notify take
// turns; it must not wait, or call [Conn.Close]. To have a socket replaced, call [Conn.Drop].
//
// The first dial is at once. Later ones follow a jittered back-off that grows through failures and
// short-lived sockets alike. Each dial costs a request, so run Keep only while there is something
// to carry.
//
// Keep returns once its sockets are closed: with the context's cause, a fault in cfg, or
// [model.ErrRestricted], which no retry can cure.
func Keep(ctx context.Context, cfg Config, notify func(Event)) error {
	if err := cfg.Validate(); err != nil {
		return err
	}
	var (
		notifying sync.Mutex
		retiring  sync.WaitGroup
	)
	announce := func(e Event) {
		notifying.Lock()
		defer notifying.Unlock()
		notify(e)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer retiring.Wait()
	defer cancel()

	redial := backoff.ExponentialBackOff{
		InitialInterval: firstRedial, MaxInterval: lastRedial, Multiplier: 2, RandomizationFactor: 0.5,
	}
	for wait := time.Duration(0); sleep(ctx, wait); wait = redial.NextBackOff() {
		c, err := open(ctx, cfg)
		if err != nil {
			if ctx.Err() == nil {
				announce(Event{Kind: DialFailed, Err: err})
			}
			if errors.Is(err, model.ErrRestricted) {
				cfg.URL, cfg.FallbackURL = cfg.FallbackURL, ""
				if cfg.URL == "" {
					return err
				}
			}
			continue
		}
		announce(Event{Kind: Opened, Conn: c})
		c.start()
		awaitClose := func() {
			select {
			case <-c.Done():
			case <-ctx.Done():
				c.Close()
			}
			announce(Event{Closed, c, c.Err()})
		}
		select {
		case <-c.retiring:
			announce(Event{Kind: Retiring, Conn: c})
			retiring.Go(awaitClose)
		case <-c.Done():
			awaitClose()
		case <-ctx.Done():
			awaitClose()
		}
		if time.Since(c.keepalive.opened) >= healthyAge {
			redial.Reset()
		}
	}
	return context.Cause(ctx)
}

// sleep waits for d, and reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}
