// Package keyqueue lets each API key's sends leave in the order of their nonces, across transports.
//
// A send leaves as soon as the one before it has, so the venue sees the timing that the bot gave
// them. An order is held in two cases, both only when it could overtake an unanswered send on another
// connection: if that send left late, or if the two arrived too close together to keep their order.
// A cancel is never held, and ends the waits of all that are ahead of it.
package keyqueue

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/paceline/paceline/cmd/gateway/internal/request"
)

const (
	// Sends on two connections that are closer than minGap reach the venue in order only by luck.
	minGap = 500 * time.Microsecond
	// headStart is more than the delays of two connections to the venue usually differ by.
	headStart = 20 * time.Millisecond
	// stuckAfter is how long a cancel that skips nonces waits for the sends ahead of it to be written.
	// They wait for nothing else by then, so it takes that long only if a write or the store is stuck.
	stuckAfter = 20 * time.Millisecond
	// memory is how long a queue remembers a missing nonce. It covers what the client had written
	// before it heard of the refusal.
	memory = time.Second
)

// SocketID names the socket that carries a send.
type SocketID uint64

// REST is the SocketID of a REST call, which keeps order with no other send.
const REST SocketID = 0

// Queues holds a queue for each key that has sent lately. The zero value is ready, and safe for
// concurrent use.
type Queues struct {
	mu    sync.Mutex
	byKey map[request.Key]*queue
	swept time.Time
}

type queue struct {
	waiting []*Ticket // by nonce, until they are sent or fail
	last    *Ticket   // the latest to be sent
	failed  *Ticket   // the first whose nonce is still missing
}

type state uint8

const (
	waiting state = iota
	sent
	done // it was answered, or did not leave
)

// Ticket is a send's place in its queue. It must end in [Ticket.Sent] or [Ticket.Fail].
type Ticket struct {
	request.Send
	Socket   SocketID
	Deadline time.Time // after it, the send is held no longer

	mu        *sync.Mutex // that of all the queues
	queue     *queue
	arrived   time.Time
	state     state
	since     time.Time     // when it was sent, or failed
	err       error         // why it did not leave
	wake      chan struct{} // made only if it has to wait
	interrupt func()        // see Wait
}

// Join puts a send in its key's queue. If ready is false, call [Ticket.Wait] before anything else.
func (qs *Queues) Join(s request.Send, socket SocketID, maxWait time.Duration) (t *Ticket, ready bool) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	now := time.Now()
	q := qs.queueOf(s.Key, now)
	t = &Ticket{Send: s, Socket: socket, Deadline: now.Add(maxWait), mu: &qs.mu, queue: q, arrived: now}
	place := len(q.waiting)
	for place > 0 && t.precedes(q.waiting[place-1]) {
		place--
	}
	q.waiting = slices.Insert(q.waiting, place, t)
	for _, ahead := range q.waiting[:place] {
		if ahead.interrupt != nil && ahead.yieldsTo(t) {
			ahead.interrupt()
			ahead.notify()
		}
	}
	_, ready = t.check(now)
	return t, ready && t.err == nil
}

func (qs *Queues) queueOf(key request.Key, now time.Time) *queue {
	if q := qs.byKey[key]; q != nil {
		return q
	}
	if qs.byKey == nil {
		qs.byKey = map[request.Key]*queue{}
	}
	if now.Sub(qs.swept) > memory {
		qs.swept = now
		old := func(t *Ticket) bool { return t == nil || now.Sub(t.since) > memory }
		maps.DeleteFunc(qs.byKey, func(_ request.Key, q *queue) bool { return len(q.waiting) == 0 && old(q.last) && old(q.failed) })
	}
	qs.byKey[key] = new(queue)
	return qs.byKey[key]
}

// precedes reports whether t goes before a send that arrived earlier. The same nonce on another
// connection replaces that send, as when a client has given up on a dead socket.
func (t *Ticket) precedes(earlier *Ticket) bool {
	return t.Nonce < earlier.Nonce || t.Nonce == earlier.Nonce && t.Socket != earlier.Socket
}

// yieldsTo reports whether t must stop waiting for the sake of a later send. A cancel does so only
// for a cancel-all that can go without it.
func (t *Ticket) yieldsTo(later *Ticket) bool {
	return later.Cancels() && (!t.Cancels() || later.SkipsNonce && later.Urgency > t.Urgency)
}

// check reports whether the send's wait is over, which sets t.err if it cannot leave. If not, it
// returns when to check again, or the zero time if only another send's progress can help.
func (t *Ticket) check(now time.Time) (again time.Time, over bool) {
	q, last := t.queue, t.queue.last
	switch first := q.waiting[0] == t; {
	case !first && t.Cancels() && t.SkipsNonce: // the venue refuses the lower nonces if they arrive after it
		again = t.arrived.Add(stuckAfter)
	case !first:
		return again, false
	case q.failed != nil && !t.SkipsNonce && t.Nonce > q.failed.Nonce && now.Sub(q.failed.since) < memory:
		t.err = q.failed.err
	case last == nil, last.state == done, t.Nonce <= last.Nonce, t.Socket == last.Socket && t.Socket != REST:
	case !slices.ContainsFunc(q.waiting, (*Ticket).Cancels):
		// Half of the gap that the bot left is no delay unless the last left late, and lets the queue catch up.
		lead := headStart
		if gap := t.arrived.Sub(last.arrived); gap >= minGap {
			lead = min(gap/2, headStart)
		}
		again = last.since.Add(min(lead, max(t.Deadline.Sub(last.since), minGap)))
	}
	return again, !now.Before(again)
}

// Wait returns nil when the send may ask for its budget. From now on, interrupt is called as soon as
// a cancel is behind the send, which should then leave at once or fail.
func (t *Ticket) Wait(ctx context.Context, interrupt func()) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.wake, t.interrupt = make(chan struct{}, 1), interrupt
	if slices.ContainsFunc(t.queue.waiting[slices.Index(t.queue.waiting, t):], t.yieldsTo) {
		interrupt()
	}
	for again, over := t.check(time.Now()); !over; again, over = t.check(time.Now()) {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		var timer <-chan time.Time
		if !again.IsZero() {
			timer = time.After(time.Until(again))
		}
		t.mu.Unlock()
		select {
		case <-t.wake:
		case <-timer:
		case <-ctx.Done():
		}
		t.mu.Lock()
	}
	return t.err
}

func (t *Ticket) notify() {
	select {
	case t.wake <- struct{}{}:
	default:
	}
}

// Sent says that the send has left, so that the next may.
func (t *Ticket) Sent() { t.advance(sent, nil) }

// Answered says that the send can no longer be overtaken.
func (t *Ticket) Answered() { t.advance(done, nil) }

// Fail says that the send did not reach the venue. Those that need its nonce get the same error.
func (t *Ticket) Fail(err error) { t.advance(done, err) }

func (t *Ticket) advance(to state, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	q := t.queue
	switch {
	case err != nil:
		t.since, t.err = time.Now(), err
		if q.failed == nil || t.Nonce <= q.failed.Nonce || t.since.Sub(q.failed.since) >= memory {
			q.failed = t
		}
	case t.state == waiting:
		t.since, q.last, q.failed = time.Now(), t, nil
	}
	if t.state == waiting {
		i := slices.Index(q.waiting, t)
		q.waiting = slices.Delete(q.waiting, i, i+1)
	}
	t.state = max(t.state, to)
	if len(q.waiting) > 0 {
		q.waiting[0].notify()
	}
}
