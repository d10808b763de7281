package feed

import (
	"container/list"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/paceline/paceline/ws"
)

const (
	maxMisses  = 4               // subscribes in a row without a snapshot, before it is reported
	longPause  = 5 * time.Minute // between later tries of a channel that is ignored, or is too large
	healthyAge = time.Minute     // live for so long, a channel's next repair is at once
)

// replica keeps one copy of a subscription on some socket. The feed's lock guards it.
type replica struct {
	sub   *subscription
	index int

	route   *route // where it is, or is being, subscribed
	feeding *route // where its frames come from: route, or an older one on a retiring link

	queue   *list.List // the queue that it waits in, if any
	place   *list.Element
	pause   *time.Timer // holds the next subscribe back
	backoff *backoff.ExponentialBackOff
	misses  int
	liveAt  time.Time
	repairs bool // it lost its state by itself, and not with its socket
}

// twin returns the subscription's other replica, or nil.
func (c *replica) twin() *replica {
	if len(c.sub.replicas) < maxCopies {
		return nil
	}
	return c.sub.replicas[otherCopy(c.index)]
}

// healthy reports whether it is fed by a socket that is current and is staying.
func (c *replica) healthy() bool {
	return c.feeding != nil && c.feeding == c.route && c.route.link.stale == nil
}

// spare reports whether it is the second copy: its twin is serving, or gets to subscribe first.
func (c *replica) spare() bool {
	twin := c.twin()
	return twin != nil && (twin.healthy() || c.index > 0)
}

// probeTwin has the other copy's socket pinged, if there is one.
func (c *replica) probeTwin() {
	if twin := c.twin(); twin != nil && twin.feeding != nil {
		twin.feeding.link.conn.Probe()
	}
}

// unfeed stops the flow of a replica's frames, and returns the route that brought them, if any.
func (f *Feed) unfeed(c *replica) *route {
	r := c.feeding
	if r == nil {
		return nil
	}
	c.feeding = nil
	if r != c.route {
		f.release(r)
	}
	if time.Since(c.liveAt) >= healthyAge {
		c.backoff = nil
	}
	return r
}

// markStale unfeeds a replica. Its streams hear why, unless its twin carries on.
func (f *Feed) markStale(c *replica, cause error) {
	r := f.unfeed(c)
	if r == nil || c.sub.over {
		return
	}
	if r.link.conn.Err() != nil {
		c.probeTwin() // sockets tend to go together, and all now rests on that one
	}
	f.merge(c.sub, func() { r.end(cause) })
}

// end tells the merger, whose lock the caller holds, that a route has brought its last frame.
func (r *route) end(cause error) {
	c := r.replica
	c.sub.reach(c.index, r.link.conn.AsOf())
	c.sub.lose(c.index, cause)
}

// merge makes a change to a subscription's merger, and repairs any copy that the merger has dropped.
func (f *Feed) merge(s *subscription, change func()) {
	var faults [maxCopies]error
	s.locked(func() {
		change()
		for i := range s.sources {
			faults[i], s.sources[i].fault = s.sources[i].fault, nil
		}
	})
	for i, c := range s.replicas {
		if faults[i] != nil && c.feeding != nil {
			f.reject(c.feeding, faults[i])
		}
	}
}

// repair gets a new snapshot for a route whose frames can no longer be trusted. The venue gives
// one only after an unsubscribe.
func (f *Feed) repair(r *route, cause error) {
	c := r.replica
	if c.feeding != r {
		return
	}
	f.markStale(c, cause)
	if r == c.route {
		r.spoiled, c.repairs = true, true
		f.holdBack(c, c.nextPause())
	}
	f.reconsider(c.sub)
}

// miss notes a subscribe that brought no snapshot, and may yet work.
func (f *Feed) miss(c *replica, cause error) {
	s, pause := c.sub, max(c.nextPause(), time.Second)
	if c.misses++; c.misses >= maxMisses {
		if errors.Is(cause, ws.ErrUnanswered) || errors.Is(cause, ws.ErrTooLarge) {
			pause = max(pause, longPause)
		}
		if !s.fed() && s.report().State != Failed {
			err := f.failure(s, cause)
			s.locked(func() { s.become(Failed, err) })
		} else if c.misses == maxMisses && s.fed() {
			_ = f.failure(s, cause) // only a notice, as the streams go on
		}
	}
	s.advance(Sent, Queued)
	f.holdBack(c, pause)
}

// refuse takes a refusal that no retry can cure. If the twin is fed, the fault must be one server's.
func (f *Feed) refuse(c *replica, cause error) {
	if twin := c.twin(); twin == nil || twin.feeding == nil {
		f.giveUp(c.sub, cause)
		return
	}
	f.release(c.route)
	f.miss(c, cause)
	f.reconsider(c.sub)
}

// nextPause is nothing for a channel's first trouble, and then grows until it has been healthy.
func (c *replica) nextPause() time.Duration {
	if c.backoff != nil {
		return c.backoff.NextBackOff()
	}
	c.backoff = &backoff.ExponentialBackOff{
		InitialInterval: time.Second, MaxInterval: time.Minute, Multiplier: 2, RandomizationFactor: 0.5,
	}
	return 0
}

// holdBack delays the next subscribe by d, in place of any earlier delay.
func (f *Feed) holdBack(c *replica, d time.Duration) {
	if c.pause != nil {
		c.pause.Stop()
		c.pause = nil
	}
	if d == 0 {
		return
	}
	var pause *time.Timer
	pause = time.AfterFunc(d, func() {
		f.change(func() {
			if c.pause == pause {
				c.pause = nil
				f.reconsider(c.sub)
			}
		})
	})
	c.pause = pause
}
