package feed

import (
	"bytes"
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
	if r == nil || !f.admit(r, frame.Kind) {
		f.inspect(l, r, frame)
		f.mu.Unlock()
		return
	}
	// Taking the subscription's lock before leaving the feed's keeps its frames and troubles in order.
	s := r.sub
	s.mu.Lock()
	if frame.Kind == ws.Snapshot {
		s.set(Live, nil)
	}
	f.mu.Unlock()
	err := s.deliver(frame)
	s.mu.Unlock()
	if err != nil {
		f.change(func() { f.reject(r, frame, err) })
	}
}

func (l *link) routeOf(channel []byte) *route {
	if r := l.routes[string(channel)]; r != nil || len(channel) == 0 {
		return r
	}
	return l.routes[ws.Key(string(channel))]
}

// admit reports whether a route's frame is one for its streams. A snapshot is, even if it comes
// after its subscribe was given up.
func (f *Feed) admit(r *route, kind ws.Kind) bool {
	s := r.sub
	if kind != ws.Snapshot || r != s.route || r.spoiled {
		return kind == ws.Update && s.feeding == r
	}
	f.starve(s, errNewSnapshot)
	s.feeding, r.held = r, true
	s.liveAt, s.repairs, s.misses = time.Now(), false, 0
	f.holdBack(s, 0)
	f.reconsider(s)
	f.dispatch()
	return true
}

// deliver hands a frame to every sink. If one cannot use it, all are stale before any is read.
func (s *subscription) deliver(frame ws.Frame) error {
	for _, sink := range s.sinks {
		if err := sink.receive(frame); err != nil {
			s.set(Stale, s.staleness(err))
			return err
		}
	}
	return nil
}

func (f *Feed) reject(r *route, frame ws.Frame, cause error) {
	if errors.Is(cause, ws.ErrMalformed) {
		f.announce(Notice{Kind: BadFrame, Socket: r.link.socket.id, Err: fmt.Errorf("%s: %w", frame.Channel, cause)})
	}
	f.repair(r, cause)
}

// inspect acts on the frames that are for no stream. The route is nil if the frame names none.
func (f *Feed) inspect(l *link, r *route, frame ws.Frame) {
	switch {
	case frame.Kind == ws.Malformed:
		if r == nil {
			r = l.routeOf(salvageChannel(frame.Data))
		}
		if r != nil {
			f.reject(r, frame, frame.Err)
			break
		}
		f.announce(Notice{Kind: BadFrame, Socket: l.socket.id, Err: frame.Err})
		// It could have been anything. A book finds out by its nonces, but an account never would.
		for _, r := range l.sortedRoutes() {
			if r.sub.account {
				f.repair(r, frame.Err)
			}
		}
	case r != nil && errors.Is(frame.Err, model.ErrBadToken):
		r.sub.refused = r.token
		f.repair(r, frame.Err)
	case r != nil && frame.Kind == ws.Unsubscribed:
		f.repair(r, errors.New("unsubscribed by the venue"))
	default:
		return
	}
	f.dispatch()
}

// salvageChannel looks for a channel's name beyond the point where a frame stops being JSON.
func salvageChannel(data []byte) []byte {
	_, rest, _ := bytes.Cut(data, []byte(`"channel":"`))
	name, _, _ := bytes.Cut(rest, []byte(`"`))
	return name
}
