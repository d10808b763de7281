package feed

import (
	"errors"
	"fmt"
	"time"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/ws"
)

var errNewSnapshot = errors.New("replaced by a new snapshot")

// receive handles a frame, on the goroutine that reads its connection.
func (f *Feed) receive(wsConn *ws.Conn, frame ws.Frame) {
	f.mu.Lock()
	conn := f.conns[wsConn]
	f.tap.send(len(frame.Data), nil, func() Record { return conn.record(frame.At, frame.Data) })
	b := conn.bindingOf(frame.Channel)
	if b == nil || !b.delivers(frame.Kind) {
		f.handleControlFrame(conn, b, frame)
		f.mu.Unlock()
		return
	}
	c, s := b.copy, b.copy.sub
	in := input{Frame: frame, copy: c.index}
	var replaced *binding
	if in.snapshot() {
		replaced = f.activate(b)
	}
	// The subscription's lock is taken before the feed's is released. A later error, such as the loss of this
	// connection, therefore cannot overtake the frame.
	s.mu.Lock()
	if replaced != nil { // the old binding ends in the same critical section, so a book never looks stale during a handover
		replaced.end(errNewSnapshot)
	}
	if in.snapshot() {
		f.checkSnapshotAge(b, frame.At)
	}
	if other := c.other(); other != nil {
		in.asOf, in.subscribedAt = wsConn.AsOf(), b.subscribedAt
		s.noteProgress(c.index, in.asOf)
		if other.active != nil {
			s.noteProgress(other.index, other.active.conn.ws.AsOf())
		}
	}
	f.mu.Unlock()
	s.receive(in)
	dropped := s.states[0].droppedFor != nil || s.states[1].droppedFor != nil
	s.mu.Unlock()
	if dropped {
		f.change(func() { f.merge(s, func() {}) })
	}
}

var errSlowSnapshot = fmt.Errorf("%w, or was slow to send a snapshot", ws.ErrLagging)

// checkSnapshotAge marks a copy as late if its snapshot may be old. Account frames have no
// timestamps, so one that took long to come may have spent that time on a slow socket. A ping tells.
func (f *Feed) checkSnapshotAge(b *binding, arrived time.Time) {
	c, conn, lag := b.copy, b.conn, f.cfg.Patience.Lag
	b.awaitsPong = conn.stale == nil && c.sub.account && arrived.Sub(b.subscribedAt) >= lag && arrived.Sub(conn.ws.AsOf()) >= lag
	if b.awaitsPong {
		conn.ws.Probe()
		c.sub.setLate(c.index, errSlowSnapshot)
	} else if conn.stale != nil {
		c.sub.setLate(c.index, conn.stale)
	}
}

// takePong records for a binding that all frames from before the ping have arrived.
func (f *Feed) takePong(b *binding) {
	c, s, asOf := b.copy, b.copy.sub, b.conn.ws.AsOf()
	if c.active != b {
		if !b.timedOutAt.IsZero() {
			f.reconcile(s)
		}
		return
	}
	if c.other() != nil {
		f.merge(s, func() { s.noteProgress(c.index, asOf) })
	}
	if b.awaitsPong && b.conn.stale == nil && time.Since(asOf) < f.cfg.Patience.Lag {
		b.awaitsPong = false
		f.merge(s, func() { s.setLate(c.index, nil) })
	}
}

func (conn *connection) bindingOf(channel []byte) *binding {
	if b := conn.bindings[string(channel)]; b != nil || len(channel) == 0 {
		return b
	}
	return conn.bindings[ws.Key(string(channel))]
}

// delivers reports whether a frame of this kind goes to the streams. A snapshot does, even if it comes after
// its subscribe timed out.
func (b *binding) delivers(kind ws.Kind) bool {
	c := b.copy
	return kind == ws.Update && c.active == b || kind == ws.Snapshot && c.binding == b && !b.mustUnsubscribe
}

// activate makes a binding the active one, since it has brought a snapshot. It returns the binding that was
// active before, if any.
func (f *Feed) activate(b *binding) *binding {
	c := b.copy
	replaced := f.deactivate(c)
	c.active, b.subscribed = b, true
	c.liveAt, c.repairing, c.failedSubscribes = time.Now(), false, 0
	f.delaySubscribe(c, 0)
	if other := c.other(); c.sub.account && other != nil && other.active != nil {
		c.probeOther() // the two pongs let this copy join, however quiet the account is
		if b.subscribedAt.Before(other.liveAt) {
			b.conn.ws.Probe()
		}
	}
	f.reconcile(c.sub)
	f.dispatch()
	return replaced
}

// repairBadFrame repairs a binding whose frame could not be applied.
func (f *Feed) repairBadFrame(b *binding, cause error) {
	if errors.Is(cause, ws.ErrMalformed) || errors.Is(cause, ws.ErrTooLarge) {
		f.announce(Notice{Kind: BadFrame, Socket: b.conn.socket.id, Err: fmt.Errorf("%s: %w", b.copy.sub.key, cause)})
	}
	f.repair(b, cause)
}

// handleControlFrame acts on a frame that goes to no stream. The binding is nil if the frame names no channel
// of ours.
func (f *Feed) handleControlFrame(conn *connection, b *binding, frame ws.Frame) {
	switch {
	case frame.Kind == ws.Malformed && b != nil:
		f.repairBadFrame(b, frame.Err)
	case frame.Kind == ws.Malformed:
		f.announce(Notice{Kind: BadFrame, Socket: conn.socket.id, Err: frame.Err})
		// The frame could have been for any channel. A book notices a lost frame by its nonces, but an account
		// channel cannot.
		for _, b := range conn.sortedBindings() {
			if b.copy.sub.account {
				f.repair(b, frame.Err)
			}
		}
	case frame.Kind == ws.Pong:
		for _, b := range conn.bindings {
			f.takePong(b)
		}
	case b != nil && errors.Is(frame.Err, model.ErrBadToken):
		b.copy.sub.refusedToken = b.token
		f.repair(b, frame.Err)
	case b != nil && frame.Kind == ws.Unsubscribed:
		f.repair(b, errors.New("unsubscribed by the venue"))
	default:
		return
	}
	f.dispatch()
}
