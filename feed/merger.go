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

// merger makes one flow out of the copies of a channel, and knows whether that flow is current. It
// knows nothing of sockets, so a replay drives it just as a feed does. The caller of a method holds
// mu, unless the method says otherwise.
type merger struct {
	channel string
	journal *journal

	// mu also guards the sinks' readers. Each channel has its own, so decoding holds up no other.
	mu        sync.Mutex
	sinks     []sink
	sources   [maxCopies]source
	redundant bool
	restarted time.Time // when the snapshot arrived that the flow last began with
	status    Status
	changed   chan struct{} // closed at the next change of status; nil if nobody waits
}

// source is what a merger knows of one copy.
type source struct {
	phase phase
	late  error   // why its socket is stale, or nil
	held  []input // while it is joining: its snapshot and all that followed
	fault error   // why the merger dropped it, until the feed has seen to that

	asOf time.Time // it has brought all that the venue sent it until then
	// covered is how far the other copy must get before this one can join: to the arrival of its
	// snapshot, or of its latest early frame.
	covered time.Time
}

type phase uint8

const (
	absent phase = iota // not subscribed, or without a snapshot
	// A second copy's snapshot may be ahead of the first copy, and says nothing of the events in
	// between. Or it may be behind the first copy's own snapshot, and bring rows that are older than
	// that. So the second is joining until each is known to have got as far as the other's snapshot.
	joining
	serving
)

func (s *source) current() bool { return s.phase == serving && s.late == nil }

// input is a frame of one copy.
type input struct {
	ws.Frame
	copy      int
	redundant bool // the other copy may bring the same rows
	late      bool // its socket is stale
	// seamless marks a snapshot that joins a flow which goes on, and that consumers must not notice.
	seamless bool
	// early marks a joining copy's update that may be older than the snapshot the flow began with.
	// It is never news: if it is newer after all, the other copy has served it.
	early bool
	// For a redundant channel, asOf is the socket's [ws.Conn.AsOf], and asked is when the copy was subscribed.
	asOf, asked time.Time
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
	// follow names the only copy that is current.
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

// receive takes a frame. If that drops a copy, the copy's fault says why.
func (m *merger) receive(in input) {
	m.journal.frame(m.channel, in)
	s := &m.sources[in.copy]
	switch {
	case s.phase == serving:
		m.deliver(in)
	case s.phase == joining || in.snapshot():
		m.hold(in)
	}
}

// hold takes the frames of a copy that is not serving yet.
func (m *merger) hold(in input) {
	s := &m.sources[in.copy]
	if in.asked.After(s.asOf) { // nothing on it can be from before its subscribe
		s.asOf = in.asked
	}
	if in.early = s.asOf.Before(m.restarted); in.early || in.snapshot() {
		s.covered = in.At
	}
	s.phase, s.held = joining, append(s.held, in)
	if in.snapshot() {
		if m.sources[otherCopy(in.copy)].phase == serving && m.continues(in) {
			m.serve(in.copy, true)
		}
		m.settle()
	}
	if s.phase == joining {
		s.held[len(s.held)-1].Data = bytes.Clone(in.Data)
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

// reach says that all of a copy's frames up to a time have been received.
func (m *merger) reach(i int, asOf time.Time) {
	if asOf.After(m.sources[i].asOf) {
		m.sources[i].asOf = asOf
	}
	for j := range m.sources {
		s, other := &m.sources[j], &m.sources[otherCopy(j)]
		if s.phase == joining && other.phase == serving && !other.asOf.Before(s.covered) && !s.asOf.Before(m.restarted) {
			m.join(j)
		}
	}
}

func (m *merger) join(i int) {
	if m.sources[i].phase == joining {
		m.journal.event(m.channel, i, copyJoined, nil)
		m.serve(i, true)
		m.settle()
	}
}

// serve delivers what a joining copy has held.
func (m *merger) serve(i int, seamless bool) {
	s := &m.sources[i]
	held := s.held
	s.phase, s.held, held[0].seamless = serving, nil, seamless
	if !seamless {
		m.restarted = held[0].At
	}
	for _, in := range held {
		if in.early = in.early && seamless; s.phase == serving {
			m.deliver(in)
		}
	}
}

func (m *merger) deliver(in input) {
	s := &m.sources[in.copy]
	in.redundant, in.late = m.redundant, s.late != nil
	if in.restarts() && in.late {
		m.interrupt(Stale, m.staleness(s.late))
	} else if in.restarts() {
		m.become(Live, nil)
	}
	for _, sink := range m.sinks {
		if err := sink.receive(in); err != nil {
			m.drop(in.copy, err)
			s.fault = err
			m.settle()
			return
		}
	}
}

// setLate says that a copy's socket is stale, or with nil that it has caught up.
func (m *merger) setLate(i int, why error) {
	if why == nil {
		m.journal.event(m.channel, i, copyCurrent, nil)
	} else {
		m.journal.event(m.channel, i, copyLate, why)
	}
	m.sources[i].late = why
	m.settle()
}

// lose says that a copy will bring no more frames before a new snapshot.
func (m *merger) lose(i int, cause error) {
	m.journal.event(m.channel, i, copyLost, cause)
	m.drop(i, cause)
	m.settle()
}

func (m *merger) drop(i int, cause error) {
	last := m.sources[i].phase == serving && m.sources[otherCopy(i)].phase != serving
	m.sources[i] = source{}
	if last { // even streams that are stale already must hear that events may now be missed
		m.interrupt(Stale, m.staleness(cause))
	}
}

// settle draws the consequences of a change in the sources.
func (m *merger) settle() {
	for i := range m.sources {
		s, other := &m.sources[i], &m.sources[otherCopy(i)]
		if s.phase != joining {
			continue
		}
		if why := other.late; other.phase == serving && why != nil && s.late == nil {
			m.drop(otherCopy(i), why) // what it still has to bring is older than this snapshot
			other.fault = why
		}
		if other.phase != serving {
			m.serve(i, false)
		}
	}

	current := 0
	for i := range m.sources {
		s := &m.sources[i]
		if s.current() {
			current++
			m.relyOn(i)
		} else if s.phase == serving && !m.sources[otherCopy(i)].current() {
			m.become(Stale, m.staleness(s.late))
		}
	}
	m.status.Redundant = current == maxCopies
}

// relyOn makes the flow live on a copy that is current.
func (m *merger) relyOn(i int) {
	alone, resumed := !m.sources[otherCopy(i)].current(), m.status.State != Live
	m.become(Live, nil)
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

// become changes the state, unless it is that already.
func (m *merger) become(state State, why error) {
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
	m.sources = [maxCopies]source{}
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

func (m *merger) report() (status Status) {
	m.locked(func() { status = m.status })
	return status
}

// advance changes the state if it is from.
func (m *merger) advance(from, to State) {
	m.locked(func() {
		if m.status.State == from {
			m.become(to, nil)
		}
	})
}
