package feed

import (
	"bytes"
	"errors"
	"time"
)

// A topic is the sink that decodes a channel once for all its streams of one type.
type topic[T any] interface {
	sink
	open(limit int, o options) *Reader[T]
}

// An eventDecoder turns the frames of all copies into events, each once. It sees a snapshot first, and again
// after any loss. It may also be a snapshotter.
type eventDecoder[T any] interface {
	decode(in input, events []T) ([]T, error)
	continues(snapshot input) bool
}

// A snapshotter can sum up what it has seen as a snapshot.
type snapshotter[T any] interface{ snapshot() T }

type eventTopic[T any] struct {
	fanout[T]
	decoder eventDecoder[T]
	events  []T // reused
}

func events[T any](d eventDecoder[T]) topic[T] {
	t := &eventTopic[T]{decoder: d}
	if d, ok := d.(snapshotter[T]); ok {
		t.snapshot = d.snapshot
	}
	return t
}

func (t *eventTopic[T]) open(limit int, _ options) *Reader[T] { return t.join(limit, nil) }
func (t *eventTopic[T]) continues(snapshot input) bool        { return t.decoder.continues(snapshot) }
func (t *eventTopic[T]) follow(int)                           {}

func (t *eventTopic[T]) receive(in input) (err error) {
	if t.events, err = t.decoder.decode(in, t.events[:0]); err != nil {
		return err
	}
	if in.restarts() && !in.late {
		t.fault = nil
	}
	t.publish(len(in.Data), nil, t.events...)
	clear(t.events)
	return nil
}

// A stateDecoder builds a state from the frames of one copy.
type stateDecoder[T any] interface {
	// apply changes nothing if it fails.
	apply(input) error
	// version orders the states of two copies. It is 0 if the frames give no order.
	version() int64
	state(options) T
}

// maxLead bounds how long the state of a lost copy is served because it is ahead of a current copy. If it is
// still ahead after that, the venue's versions must have started again.
const maxLead = 15 * time.Second

// stateTopic keeps a state for each copy, since two servers need not send the same frames, and
// serves the one that is ahead.
type stateTopic[T any] struct {
	fanout[T]
	newDecoder   func() stateDecoder[T]
	copies       [maxCopies]stateDecoder[T]
	served       stateDecoder[T]
	servedIsLost bool // served belongs to a copy that is lost or stale, and stays only until the other catches up
}

func states[T any](newDecoder func() stateDecoder[T]) topic[T] {
	return &stateTopic[T]{newDecoder: newDecoder}
}

func (t *stateTopic[T]) open(limit int, o options) *Reader[T] {
	return t.join(limit, func() T { return t.served.state(o) })
}

func (t *stateTopic[T]) continues(input) bool { return true }

func (t *stateTopic[T]) receive(in input) error {
	d := t.copies[in.copy]
	if d == nil || in.seamless && d == t.served { // the snapshot may be older than what is served
		d = t.newDecoder()
		t.copies[in.copy] = d
	}
	if err := d.apply(in); err != nil {
		return err
	}
	switch {
	case d == t.served:
	case in.restarts() || d.version() > t.served.version() || t.servedIsLost && !in.late && in.At.Sub(t.received) > maxLead:
		t.served, t.servedIsLost = d, false
	case t.servedIsLost:
		t.adopt(d)
		return nil
	default:
		return nil
	}
	t.received = in.At
	if in.restarts() && !in.late {
		t.fault = nil
	}
	if t.fault == nil {
		t.publish(0, nil)
	}
	return nil
}

func (t *stateTopic[T]) follow(i int) {
	if d := t.copies[i]; d != nil && d != t.served {
		t.servedIsLost = true
		t.adopt(d)
	}
}

// adopt serves d in place of a lost copy's state, unless d is older.
func (t *stateTopic[T]) adopt(d stateDecoder[T]) {
	if d.version() < t.served.version() {
		return
	}
	t.served, t.servedIsLost = d, false
	if d.version() == 0 && t.fault == nil { // there is no telling whether it is the same state
		t.publish(0, nil)
	}
}

var errOtherCopy = stale(errors.New("the frames now come from another socket"))

// rawTopic passes on the frames of one copy at a time. Frames that are not understood cannot be merged.
type rawTopic struct {
	fanout[RawFrame]
	following int
}

func (t *rawTopic) attach(m *merger) {
	t.fanout.attach(m)
	for i := range m.states {
		if m.states[i].phase == serving && !m.states[otherCopy(i)].current() || m.states[i].current() {
			t.following, t.fault = i, m.status.Err
		}
	}
}

func (t *rawTopic) open(limit int, _ options) *Reader[RawFrame] { return t.join(limit, nil) }
func (t *rawTopic) continues(input) bool                        { return true }

func (t *rawTopic) receive(in input) error {
	if in.restarts() {
		t.following = in.copy
		if !in.late {
			t.fault = nil
		}
	}
	if in.copy == t.following && !in.seamless {
		t.publish(len(in.Data), nil, RawFrame{in.snapshot(), in.At, bytes.Clone(in.Data)})
	}
	return nil
}

func (t *rawTopic) follow(i int) {
	if i != t.following && t.fault == nil {
		t.publish(0, errOtherCopy, RawFrame{})
	}
	t.following = i
}
