package feed

import (
	"errors"
	"fmt"
	"time"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/ws"
)

var errNewSnapshot = errors.New("replaced by a new snapshot")

// receive takes a frame from a link's reader.
func (f *Feed) receive(conn *ws.Conn, frame ws.Frame) {
	f.mu.Lock()
	l := f.links[conn]
	f.tap.send(len(frame.Data), nil, func() Record { return l.record(frame.At, frame.Data) })
	r := l.routeOf(frame.Channel)
	if r == nil || !r.feeds(frame.Kind) {
		f.inspect(l, r, frame)
		f.mu.Unlock()
		return
	}
	c, s := r.replica, r.replica.sub
	in := input{Frame: frame, copy: c.index}
	var replaced *route
	if in.snapshot() {
		replaced = f.feedFrom(r)
	}
	// Taking the subscription's lock before leaving the feed's keeps its frames and troubles in order.
	s.mu.Lock()
	if replaced != nil { // under the same lock as its successor, so that a state is never seen stale
		replaced.end(errNewSnapshot)
	}
	if in.snapshot() {
		f.checkSnapshotAge(r, frame.At)
	}
	if twin := c.twin(); twin != nil {
		in.asOf, in.asked = conn.AsOf(), r.asked
		s.reach(c.index, in.asOf)
		if twin.feeding != nil {
			s.reach(twin.index, twin.feeding.link.conn.AsOf())
		}
	}
	f.mu.Unlock()
	s.receive(in)
	dropped := s.sources[0].fault != nil || s.sources[1].fault != nil
	s.mu.Unlock()
	if dropped {
		f.change(func() { f.merge(s, func() {}) })
	}
}

var errSlowSnapshot = fmt.Errorf("%w, or was slow to send a snapshot", ws.ErrLagging)

// checkSnapshotAge marks a copy as late if its snapshot may be old. Account frames have no
// timestamps, so one that took long to come may have spent that time on a slow socket. A ping tells.
func (f *Feed) checkSnapshotAge(r *route, arrived time.Time) {
	c, l, lag := r.replica, r.link, f.cfg.Patience.Lag
	r.unproven = l.stale == nil && c.sub.account && arrived.Sub(r.asked) >= lag && arrived.Sub(l.conn.AsOf()) >= lag
	if r.unproven {
		l.conn.Probe()
		c.sub.setLate(c.index, errSlowSnapshot)
	} else if l.stale != nil {
		c.sub.setLate(c.index, l.stale)
	}
}

// takePong passes on to a route what a pong has proved about its socket.
func (f *Feed) takePong(r *route) {
	c, s, asOf := r.replica, r.replica.sub, r.link.conn.AsOf()
	if c.feeding != r {
		if !r.overdue.IsZero() {
			f.reconsider(s)
		}
		return
	}
	if c.twin() != nil {
		f.merge(s, func() { s.reach(c.index, asOf) })
	}
	if r.unproven && r.link.stale == nil && time.Since(asOf) < f.cfg.Patience.Lag {
		r.unproven = false
		f.merge(s, func() { s.setLate(c.index, nil) })
	}
}

func (l *link) routeOf(channel []byte) *route {
	if r := l.routes[string(channel)]; r != nil || len(channel) == 0 {
		return r
	}
	return l.routes[ws.Key(string(channel))]
}

// feeds reports whether a route's frame is one for its streams. A snapshot is, even if it comes
// after its subscribe was given up.
func (r *route) feeds(kind ws.Kind) bool {
	c := r.replica
	return kind == ws.Update && c.feeding == r || kind == ws.Snapshot && c.route == r && !r.spoiled
}

// feedFrom has a route that has brought a snapshot take over, and returns the one that it replaces, if any.
func (f *Feed) feedFrom(r *route) *route {
	c := r.replica
	replaced := f.unfeed(c)
	c.feeding, r.held = r, true
	c.liveAt, c.repairs, c.misses = time.Now(), false, 0
	f.holdBack(c, 0)
	if twin := c.twin(); c.sub.account && twin != nil && twin.feeding != nil {
		c.probeTwin() // the two pongs let this copy join, however quiet the account is
		if r.asked.Before(twin.liveAt) {
			r.link.conn.Probe()
		}
	}
	f.reconsider(c.sub)
	f.dispatch()
	return replaced
}

// reject repairs a route whose frame was of no use.
func (f *Feed) reject(r *route, cause error) {
	if errors.Is(cause, ws.ErrMalformed) || errors.Is(cause, ws.ErrTooLarge) {
		f.announce(Notice{Kind: BadFrame, Socket: r.link.socket.id, Err: fmt.Errorf("%s: %w", r.replica.sub.key, cause)})
	}
	f.repair(r, cause)
}

// inspect acts on the frames that are for no stream. The route is nil if the frame names none.
func (f *Feed) inspect(l *link, r *route, frame ws.Frame) {
	switch {
	case frame.Kind == ws.Malformed && r != nil:
		f.reject(r, frame.Err)
	case frame.Kind == ws.Malformed:
		f.announce(Notice{Kind: BadFrame, Socket: l.socket.id, Err: frame.Err})
		// It could have been anything. A book finds out by its nonces, but an account never would.
		for _, r := range l.sortedRoutes() {
			if r.replica.sub.account {
				f.repair(r, frame.Err)
			}
		}
	case frame.Kind == ws.Pong:
		for _, r := range l.routes {
			f.takePong(r)
		}
	case r != nil && errors.Is(frame.Err, model.ErrBadToken):
		r.replica.sub.refused = r.token
		f.repair(r, frame.Err)
	case r != nil && frame.Kind == ws.Unsubscribed:
		f.repair(r, errors.New("unsubscribed by the venue"))
	default:
		return
	}
	f.dispatch()
}
