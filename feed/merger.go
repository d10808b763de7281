package feed

import (
	"bytes"
	"fmt"
	"sync"
	"time"

	"github.com/paceline/paceline/ws"
)

// maxCopies is how many sockets hold a redundant channel.
const maxCopies = 2

// merger combines the copies of a channel into one sequence of frames, and tracks whether that is current. It
// knows nothing of sockets, so a replay can drive it just as a feed does. The caller of a method holds mu,
// unless the method says otherwise.
type merger struct {
	channel   string
	recorders *recorderSet

	// mu also guards the sinks' readers. Each channel has its own, so decoding holds up no other.
	mu        sync.Mutex
	sinks     []sink
	states    [maxCopies]copyState
	redundant bool
	restarted time.Time // the arrival of the last snapshot that consumers saw
	status    Status
	changed   chan struct{} // closed at the next change of status; nil if nobody waits
}

// copyState is what a merger knows of one copy.
type copyState struct {
	phase      phase
	late       error   // why its socket is stale, or nil
	buffered   []input // while it is joining: its snapshot and all that followed
	droppedFor error   // why the merger dropped it; the feed clears this when it starts the repair

	asOf time.Time // all that the venue sent it before this time has been received
	// joinsAt is how far the other copy must get before this one can join. It is the arrival of this copy's
	// snapshot, or of its latest early frame.
	joinsAt time.Time
}

type phase uint8

const (
	absent phase = iota // not subscribed, or without a snapshot
	// joining is a second copy that has its snapshot, and whose frames are buffered for now. Its snapshot may
	// be ahead of the first copy, and would hide the events in between. Or it may be behind the first copy's
	// snapshot, and bring older rows. So it serves only once each copy is known to have got as far as the
	// other's snapshot.
	joining
	serving
)

func (s *copyState) current() bool { return s.phase == serving && s.late == nil }

// input is a frame of one copy.
type input struct {
	ws.Frame
	copy      int
	redundant bool // the other copy may bring the same rows
	late      bool // its socket is stale
	// seamless marks the snapshot of a copy that joins while the other is serving. Consumers must not notice
	// it.
	seamless bool
	// early marks an update of a joining copy that may be older than the snapshot which consumers saw. Its
	// rows are not served: any that are newer after all have been served by the other copy.
	early bool
	// These are set only for a redundant channel: the socket's [ws.Conn.AsOf], and when the copy was
	// subscribed.
	asOf, subscribedAt time.Time
}

func (in input) snapshot() bool { return in.Kind == ws.Snapshot }

// restarts reports whether the frame replaces all that came before.
func (in input) restarts() bool { return in.snapshot() && !in.seamless }

// A sink turns a channel's frames into the values of one type of stream.
type sink interface {
	attach(*merger)
	receive(input) error
	// continues reports whether nothing can be missing between what was received and a snapshot.
	continues(snapshot input) bool
	// follow tells the sink that copy i is the only current one.
	follow(i int)
	interrupt(why error)
	// resume ends an interruption in which nothing was missed.
	resume()
	finish(why error)
}

func otherCopy(i int) int { return 1 - i }

func (m *merger) add(s sink) {
	s.attach(m)
	m.sinks = append(m.sinks, s)
}

// receive takes a frame. If the frame is bad, its copy is dropped, and droppedFor says why.
func (m *merger) receive(in input) {
	m.recorders.frame(m.channel, in)
	s := &m.states[in.copy]
	switch {
	case s.phase == serving:
		m.deliver(in)
	case s.phase == joining || in.snapshot():
		m.buffer(in)
	}
}

// buffer takes the frames of a copy that is not serving yet.
func (m *merger) buffer(in input) {
	s := &m.states[in.copy]
	if in.subscribedAt.After(s.asOf) { // none of its frames can be from before its subscribe
		s.asOf = in.subscribedAt
	}
	in.early = s.asOf.Before(m.restarted)
	if in.early || in.snapshot() {
		s.joinsAt = in.At
	}
	s.phase, s.buffered = joining, append(s.buffered, in)
	if in.snapshot() {
		if m.states[otherCopy(in.copy)].phase == serving && m.continues(in) {
			m.serve(in.copy, true)
		}
		m.updateStatus()
	}
	if s.phase == joining {
		s.buffered[len(s.buffered)-1].Data = bytes.Clone(in.Data)
	}
}

func (m *merger) continues(snapshot input) bool {
	for _, sink := range m.sinks {
		if !sink.continues(snapshot) {
			return false
		}
	}
	return true
}

// noteProgress records that all of a copy's frames up to a time have been received. That may let a copy join.
func (m *merger) noteProgress(i int, asOf time.Time) {
	if asOf.After(m.states[i].asOf) {
		m.states[i].asOf = asOf
	}
	for j := range m.states {
		s, other := &m.states[j], &m.states[otherCopy(j)]
		if s.phase == joining && other.phase == serving && !other.asOf.Before(s.joinsAt) && !s.asOf.Before(m.restarted) {
			m.join(j)
		}
	}
}

func (m *merger) join(i int) {
	if m.states[i].phase == joining {
		m.recorders.event(m.channel, i, copyJoined, nil)
		m.serve(i, true)
		m.updateStatus()
	}
}

// serve makes a joining copy a serving one, and delivers its buffered frames.
func (m *merger) serve(i int, seamless bool) {
	s := &m.states[i]
	buffered := s.buffered
	s.phase, s.buffered, buffered[0].seamless = serving, nil, seamless
	if !seamless {
		m.restarted = buffered[0].At
	}
	for _, in := range buffered {
		in.early = in.early && seamless
		if s.phase == serving {
			m.deliver(in)
		}
	}
}

func (m *merger) deliver(in input) {
	s := &m.states[in.copy]
	in.redundant, in.late = m.redundant, s.late != nil
	if in.restarts() && in.late {
		m.interrupt(Stale, m.staleness(s.late))
	} else if in.restarts() {
		m.setState(Live, nil)
	}
	for _, sink := range m.sinks {
		if err := sink.receive(in); err != nil {
			m.drop(in.copy, err)
			s.droppedFor = err
			m.updateStatus()
			return
		}
	}
}

// setLate says that a copy's socket is stale, or with nil that it has caught up.
func (m *merger) setLate(i int, why error) {
	if why == nil {
		m.recorders.event(m.channel, i, copyCurrent, nil)
	} else {
		m.recorders.event(m.channel, i, copyLate, why)
	}
	m.states[i].late = why
	m.updateStatus()
}

// lose says that a copy will bring no more frames before a new snapshot.
func (m *merger) lose(i int, cause error) {
	m.recorders.event(m.channel, i, copyLost, cause)
	m.drop(i, cause)
	m.updateStatus()
}

func (m *merger) drop(i int, cause error) {
	last := m.states[i].phase == serving && m.states[otherCopy(i)].phase != serving
	m.states[i] = copyState{}
	if last { // even streams that are stale already must hear that events may now be missed
		m.interrupt(Stale, m.staleness(cause))
	}
}

// updateStatus follows any change in a copy's state. It lets a joining copy take over from one that has
// failed, and makes the channel live or stale.
func (m *merger) updateStatus() {
	for i := range m.states {
		s, other := &m.states[i], &m.states[otherCopy(i)]
		if s.phase != joining {
			continue
		}
		if why := other.late; other.phase == serving && why != nil && s.late == nil {
			m.drop(otherCopy(i), why) // what it still has to bring is older than this snapshot
			other.droppedFor = why
		}
		if other.phase != serving {
			m.serve(i, false)
		}
	}

	current := 0
	for i := range m.states {
		s := &m.states[i]
		if s.current() {
			current++
			m.goLive(i)
		} else if s.phase == serving && !m.states[otherCopy(i)].current() {
			m.setState(Stale, m.staleness(s.late))
		}
	}
	m.status.Redundant = current == maxCopies
}

// goLive makes the channel live, given a copy that is current.
func (m *merger) goLive(i int) {
	alone, resumed := !m.states[otherCopy(i)].current(), m.status.State != Live
	m.setState(Live, nil)
	for _, sink := range m.sinks {
		if alone {
			sink.follow(i)
		}
		if resumed {
			sink.resume()
		}
	}
}

func (m *merger) staleness(cause error) error {
	return fmt.Errorf("%s is %w", m.channel, stale(cause))
}

// setState changes the state, unless it is that already.
func (m *merger) setState(state State, why error) {
	switch {
	case state == m.status.State:
	case why != nil:
		m.interrupt(state, why)
	default:
		m.setStatus(state, nil)
	}
}

func (m *merger) interrupt(state State, why error) {
	m.setStatus(state, why)
	for _, sink := range m.sinks {
		sink.interrupt(why)
	}
}

func (m *merger) end(why error) {
	m.states = [maxCopies]copyState{}
	m.setStatus(Failed, why)
	for _, sink := range m.sinks {
		sink.finish(why)
	}
}

func (m *merger) setStatus(state State, why error) {
	m.status = Status{Channel: m.channel, State: state, Err: why}
	m.notify()
}

func (m *merger) notify() {
	if m.changed != nil {
		close(m.changed)
		m.changed = nil
	}
}

// The methods below take the lock.

func (m *merger) locked(do func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	do()
}

func (m *merger) currentStatus() (status Status) {
	m.locked(func() { status = m.status })
	return status
}

// advance changes the state to another, but only if it is now from.
func (m *merger) advance(from, to State) {
	m.locked(func() {
		if m.status.State == from {
			m.setState(to, nil)
		}
	})
}
