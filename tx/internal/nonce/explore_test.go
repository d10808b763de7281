package nonce

import (
	"encoding/binary"
	"flag"
	"fmt"
	"slices"
	"testing"

	"github.com/paceline/paceline/tx/internal/life"
)

var deeper = flag.Int("deeper", 0, "how many more faults and signings each explored run may have")

// A call is an order or a cancel, as the trader handles it.
type call struct {
	cancel   bool
	queued   bool
	phase    life.Phase
	tickets  []*Ticket[int]
	executed int
}

type place uint8

const (
	travelling place = iota
	arrived
)

// A message is one send, and where it and its answer are.
type message struct {
	send     *Send[int]
	call     *call
	place    place
	answer   Answer
	answered bool // the client has had its one answer
	executed bool
}

func (m *message) ticket() *Ticket[int] { return m.send.first() }

type news struct {
	nonce int64
	own   *message
}

// A world is a client's key, a network that keeps no order, and a venue.
type world struct {
	key      *Sequence[int]
	calls    []*call
	messages []*message
	epoch    Epoch
	faults   int // that may yet happen
	signings int // the most

	skips          bool // the venue knows skip-nonce
	next, executed int64
	rivalled       bool
	queue          []*message // accepted
	stream         []news     // on their way to the client
	broken         string     // the rule, if one is
}

func newWorld(cancels []bool, faults int, skips bool) *world {
	w := &world{key: New[int](0), epoch: 1, faults: faults + *deeper, signings: 4 + *deeper, skips: skips}
	for _, cancel := range cancels {
		w.calls = append(w.calls, &call{cancel: cancel, queued: true, phase: life.Queued})
	}
	return w
}

// A step is one thing that can happen next.
type step struct {
	name  string
	index int
	fault bool
	do    func()
}

func (w *world) steps() (steps []step) {
	add := func(name string, index int, fault bool, do func()) {
		if !fault || w.faults > 0 {
			steps = append(steps, step{name, index, fault, do})
		}
	}
	for i, c := range w.calls {
		if c.queued && len(w.messages) < w.signings && w.maySign(c) {
			add("sign", i, false, func() { w.sign(c) })
			break // calls leave in turn
		}
	}
	for i, m := range w.messages {
		if m.place == travelling {
			add("arrive", i, false, func() { w.arrive(m) })
			add("refuse", i, true, func() { m.place, m.answer = arrived, No })
			if w.takes(m) && !m.answered {
				add("apply, and refuse a copy", i, true, func() { w.arrive(m); m.answer = WrongNonce })
				add("apply, and refuse for no reason", i, true, func() { w.arrive(m); m.answer = No })
			}
		}
		if !m.answered {
			add("time out", i, true, func() { w.answer(m, Silence) })
			if m.place == arrived {
				add("answer", i, false, func() { w.answer(m, m.answer) })
			}
		}
	}
	if len(w.queue) > 0 {
		add("execute", 0, false, w.execute)
		add("drop", 0, true, func() { w.queue, w.next = nil, w.executed })
	} else {
		add("second writer", 0, true, func() { w.next, w.executed, w.rivalled = w.next+1, w.next+1, true })
	}
	if len(w.stream) > 0 {
		add("stream", 0, false, w.deliver)
		add("gap in the stream", 0, true, func() { w.stream, w.epoch = nil, w.epoch+1 })
	}
	if len(w.key.Awaited()) > 0 {
		add("stall", 0, true, w.stall)
	} else if w.key.State() == Searching {
		add("read", 0, false, func() { w.key.Read(w.next) })
		add("read that trails", 0, true, func() { w.key.Read(0) })
	}
	return steps
}

func (w *world) take(s step) {
	if s.do(); s.fault {
		w.faults--
	}
	w.key.Changed()
	for _, c := range w.calls {
		if c.queued && !slices.ContainsFunc(c.tickets, func(t *Ticket[int]) bool { return !t.Fate.DidNothing() }) {
			c.phase = c.phase.After(life.Return)
		}
	}
	w.check()
}

func (w *world) maySign(c *call) bool {
	if w.key.State() != Open {
		return c.cancel && w.key.State() == Searching && len(w.key.Awaited()) == 0
	}
	return c.cancel || !slices.ContainsFunc(c.tickets, func(t *Ticket[int]) bool { return !w.key.Excludes(t, w.key.Next()) })
}

func (w *world) sign(c *call) *message {
	m := &message{call: c}
	if w.key.State() == Open {
		m.send = w.key.Take(1, w.epoch)
	} else {
		m.send = w.key.Guess(100*int64(len(w.messages)+1), w.epoch)
	}
	c.queued, c.tickets, c.phase = false, append(c.tickets, m.ticket()), c.phase.After(life.Leave)
	w.messages = append(w.messages, m)
	return m
}

func (w *world) takes(m *message) bool {
	t := m.ticket()
	return t.Nonce == w.next || t.Skip && w.skips && t.Nonce > w.next
}

func (w *world) arrive(m *message) {
	if m.place, m.answer = arrived, WrongNonce; w.takes(m) {
		m.answer, w.next, w.queue = Yes, m.ticket().Nonce+1, append(w.queue, m)
	}
}

// answer sends again whatever was refused, for any reason, and a cancel after silence too.
func (w *world) answer(m *message, a Answer) {
	m.answered = true
	w.key.Answer(m.send, a)
	if c := m.call; m.ticket() == c.tickets[len(c.tickets)-1] && c.phase != life.Live {
		c.queued = a == No || a == WrongNonce || a == Silence && c.cancel
	}
}

func (w *world) stall() {
	w.key.Stall()
	for _, m := range w.messages {
		m.call.queued = m.call.queued || m.call.cancel && !m.answered
	}
}

func (w *world) execute() {
	m := w.queue[0]
	if fate := m.ticket().Fate; fate == Overtaken || fate == Presumed {
		w.broken = "a transaction was executed after it could no longer be"
	}
	w.queue, w.executed, m.executed = w.queue[1:], m.ticket().Nonce+1, true
	w.stream = append(w.stream, news{m.ticket().Nonce, m})
	m.call.executed++
}

func (w *world) deliver() {
	e := w.stream[0]
	w.stream = w.stream[1:]
	w.key.Executed(e.nonce, e.own.ticket(), w.epoch)
	e.own.call.queued, e.own.call.phase = false, e.own.call.phase.After(life.Show)
}

func (w *world) check() {
	for _, m := range w.messages {
		switch c, fate := m.call, m.ticket().Fate; {
		case !c.cancel && c.executed > 1:
			w.broken = "an order was doubled"
		case fate == Void && m.executed:
			w.broken = "a transaction that was executed is called void"
		case fate == Executed && !m.executed:
			w.broken = "a transaction that was not executed is called so"
		case m.executed && !c.phase.AtRisk() && fate != Refused:
			w.broken = "an order that is on the book is not counted as at risk"
		}
	}
}

// getOut sends a new cancel to a venue that is healthy from now on, and reports whether it is accepted.
func (w *world) getOut(reads bool) bool {
	const tries = 12
	for _, m := range w.messages {
		if !m.answered {
			w.answer(m, Silence)
		}
	}
	for range tries {
		if reads {
			w.key.Read(w.next)
		}
		m := w.sign(&call{cancel: true})
		w.arrive(m)
		if w.answer(m, m.answer); m.answer == Yes {
			return w.key.State() == Open && w.key.Next() == w.next
		}
	}
	return false
}

func bit(v bool) int64 {
	if v {
		return 1
	}
	return 0
}

// fingerprint is the same for two worlds only if they have the same futures.
func (w *world) fingerprint() string {
	var b []byte
	put := func(values ...int64) {
		for _, v := range values {
			b = binary.AppendVarint(b, v)
		}
	}
	s := w.key
	put(int64(s.state), s.next, s.accepted, s.executed, s.high, s.lost, s.wrong, s.wrongBefore, s.skipTo, bit(s.noSkip), int64(s.vainSkips), int64(len(s.guesses)))
	put(s.guesses...)
	put(int64(w.faults), w.next, w.executed, bit(w.rivalled), int64(len(w.queue)), int64(len(w.stream)), int64(len(w.messages)))
	for _, c := range w.calls {
		put(bit(c.queued), int64(c.phase))
	}
	for _, m := range w.messages {
		t := m.ticket()
		put(int64(slices.Index(w.calls, m.call)), int64(m.place), bit(m.answered), bit(m.executed), t.Nonce, bit(t.Skip), int64(t.Fate))
		put(int64(slices.Index(w.queue, m)), int64(slices.Index(w.stream, news{t.Nonce, m})), bit(t.epoch == w.epoch))
		if put(bit(m.send.answered != 0)); !m.answered {
			put(int64(m.answer), bit(m.send.round == s.round), bit(slices.Contains(s.awaited, m.send)), bit(m.send.reuses))
			for _, other := range w.messages {
				put(bit(other.send.answered != 0 && other.send.answered < m.send.taken))
			}
		} else if s.state == Draining {
			put(bit(m.send.round == s.round))
		}
	}
	return string(b)
}

// Every order of events is tried: sends overtake each other, answers come late or never, and the
// venue refuses, drops, trails, or both takes and refuses a send.
func TestNothingIsDoubledAndACancelAlwaysGetsOut(t *testing.T) {
	const order, cancel = false, true
	for name, c := range map[string]struct {
		calls  []bool
		faults int
	}{
		"two orders": {[]bool{order, order}, 2}, "an order and a cancel": {[]bool{order, cancel}, 2},
		"three orders": {[]bool{order, order, order}, 1}, "a cancel between orders": {[]bool{order, cancel, order}, 1},
	} {
		if testing.Short() {
			c.faults--
		}
		for _, skips := range []bool{true, false} {
			t.Run(fmt.Sprint(name, ", skips ", skips), func(t *testing.T) {
				t.Parallel()
				explore(t, func() *world { return newWorld(c.calls, c.faults, skips) })
			})
		}
	}
}

func explore(t *testing.T, start func() *world) {
	replay := func(path []uint8) (w *world, story []string) {
		w = start()
		for _, i := range path {
			s := w.steps()[i]
			if w.take(s); t.Failed() {
				story = append(story, fmt.Sprint(s.name, " ", s.index))
			}
		}
		return w, story
	}
	fail := func(path []uint8, why string) {
		t.Fail()
		_, story := replay(path)
		t.Fatalf("%s after %q", why, story)
	}
	seen := map[string]bool{}
	for todo := [][]uint8{nil}; len(todo) > 0; todo = todo[1:] {
		path := todo[0]
		w, _ := replay(path)
		if w.broken != "" {
			fail(path, w.broken)
		}
		state := w.fingerprint()
		if seen[state] {
			continue
		}
		seen[state] = true
		for i := range w.steps() {
			todo = append(todo, append(slices.Clip(path), uint8(i)))
		}
		if !w.getOut(true) {
			fail(path, "no cancel gets out")
		}
		// Without reads or skips, nothing can find a count that a second writer has moved.
		if w, _ = replay(path); (w.skips || !w.rivalled) && !w.getOut(false) {
			fail(path, "no cancel gets out while reads fail")
		}
	}
	t.Logf("%d states", len(seen))
}
