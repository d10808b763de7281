// Package lanes keeps each API key's sends in their order of arrival, across transports.
//
// The venue takes a key's nonces only in order. One socket keeps order, so a send may follow
// another on it at once. Any other way could overtake, so it waits for the answers. Once a send has
// failed to leave, those behind it would be refused for their nonces, so they fail too.
package lanes

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/cmd/gateway/internal/wire"
)

const (
	// gapLife is how long later nonces fail after one that did not leave. It covers those that the
	// client had written before it heard.
	gapLife = time.Second
	// overdue is how long an unanswered send holds up cancels. By then its answer is more likely lost
	// than the send is on its way, and a cancel that does overtake it is only refused for its nonce.
	overdue = time.Second
	// maxLanes is the number of lanes past which none is kept for its gap alone.
	maxLanes = 4096
)

// Way names the socket that carries a send.
type Way uint64

// HTTP is the way of a REST call, which keeps order with no other.
const HTTP Way = 0

// Lanes holds a lane for each key that has a send under way. The zero value is ready, and safe for
// concurrent use.
type Lanes struct {
	mu    sync.Mutex
	lanes map[wire.Key]*lane
}

type lane struct {
	key    wire.Key
	queue  []*Ticket // those that have not left
	flying []*Ticket // those that have, all by one way, and that could still be overtaken
	leftAt time.Time // of the last

	gap      error // why gapNonce did not leave; nil if there is no gap
	gapNonce int64
	gapTimer *time.Timer
}

// Ticket is a send's place in its lane. End it with [Ticket.Fail], or with [Ticket.Left] and
// [Ticket.Answered] in either order.
type Ticket struct {
	lanes  *Lanes
	lane   *lane
	way    Way
	nonce  int64
	urgent bool

	called   bool          // its wait is over
	err      error         // why it must not leave
	wake     chan struct{} // made only if it has to wait
	answered bool
}

// Join puts a send at the end of its key's lane.
func (ls *Lanes) Join(s wire.Send, way Way) *Ticket {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.lanes[s.Key]
	if l == nil {
		if ls.lanes == nil {
			ls.lanes = map[wire.Key]*lane{}
		}
		l = &lane{key: s.Key}
		ls.lanes[s.Key] = l
	}
	t := &Ticket{lanes: ls, lane: l, way: way, nonce: s.Nonce, urgent: s.Priority >= budget.Cancel}
	if l.gap != nil && s.Nonce > l.gapNonce && !s.SkipsNonce {
		t.call(l.gap)
		return t
	}
	l.closeGap()
	l.queue = append(l.queue, t)
	ls.advance(l)
	if !t.called {
		t.wake = make(chan struct{})
	}
	return t
}

// advance calls the first in the lane if it may leave, and forgets a lane that holds nothing.
func (ls *Lanes) advance(l *lane) {
	if len(l.queue) == 0 {
		if len(l.flying) == 0 && l.gap == nil && ls.lanes[l.key] == l {
			delete(ls.lanes, l.key)
		}
		return
	}
	if t := l.queue[0]; !t.called && (l.keepsOrder(t) || l.givesUpFor(t)) {
		t.call(nil)
	}
}

// keepsOrder reports whether a send that left now could overtake no other.
func (l *lane) keepsOrder(t *Ticket) bool {
	return len(l.flying) == 0 || t.way == l.flying[0].way && t.way != HTTP
}

// givesUpFor reports whether a send need not wait for the answers. One whose nonce is no higher
// replaces the last rather than follows it, as when a client has given up on a dead socket.
func (l *lane) givesUpFor(t *Ticket) bool {
	return t.nonce <= l.flying[len(l.flying)-1].nonce || t.urgent && time.Since(l.leftAt) >= overdue
}

func (l *lane) closeGap() {
	if l.gap != nil {
		l.gapTimer.Stop()
		l.gap, l.gapTimer = nil, nil
	}
}

func (ls *Lanes) openGap(l *lane, nonce int64, why error) {
	l.closeGap()
	if len(ls.lanes) > maxLanes {
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(gapLife, func() {
		ls.mu.Lock()
		defer ls.mu.Unlock()
		if l.gapTimer == timer {
			l.closeGap()
			ls.advance(l)
		}
	})
	l.gap, l.gapNonce, l.gapTimer = why, nonce, timer
}

func (t *Ticket) call(err error) {
	if !t.called && t.wake != nil {
		close(t.wake)
	}
	t.called, t.err = true, err
}

// Ready reports whether the send could leave as soon as it joined.
func (t *Ticket) Ready() bool { return t.wake == nil && t.Err() == nil }

// Err returns the error of a send ahead that has failed, if one has.
func (t *Ticket) Err() error {
	t.lanes.mu.Lock()
	defer t.lanes.mu.Unlock()
	return t.err
}

// Wait returns nil when the send may leave, or else the context's error or [Ticket.Err].
func (t *Ticket) Wait(ctx context.Context) error {
	if t.wake != nil {
		select {
		case <-t.wake:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return t.Err()
}

// Left says that the send has been written to its socket, or handed to HTTP.
func (t *Ticket) Left() {
	t.change(func(l *lane) {
		if i := slices.Index(l.queue, t); i >= 0 {
			l.queue = l.queue[i+1:]
		}
		if !l.keepsOrder(t) {
			l.flying = nil // or they would hold up the next in its place
		}
		if !t.answered && t.err == nil {
			l.flying, l.leftAt = append(l.flying, t), time.Now()
		}
	})
}

// Answered says that the send can no longer be overtaken, or that no answer will come.
// Later calls do nothing.
func (t *Ticket) Answered() { t.change(t.answer) }

func (t *Ticket) answer(l *lane) {
	if i := slices.Index(l.flying, t); i >= 0 {
		l.flying = slices.Delete(l.flying, i, i+1)
	}
	t.answered = true
}

// Fail says that the send did not reach the venue. Those behind it get the same error.
func (t *Ticket) Fail(err error) {
	t.change(func(l *lane) {
		if t.err != nil {
			return // one ahead of it has seen to the lane
		}
		from := max(slices.Index(l.queue, t), 0) // if it has left the queue, all are behind it
		for _, behind := range l.queue[from:] {
			behind.call(err)
		}
		l.queue = slices.Delete(l.queue, from, len(l.queue))
		t.call(err)
		t.answer(l)
		t.lanes.openGap(l, t.nonce, err)
	})
}

func (t *Ticket) change(f func(*lane)) {
	t.lanes.mu.Lock()
	defer t.lanes.mu.Unlock()
	f(t.lane)
	t.lanes.advance(t.lane)
}
