// Package nonce is the state machine of one API key: which nonce comes next, and what has become
// of each transaction that was signed. It has no lock, clock or I/O.
//
// The venue takes a key's transactions only in nonce order. A refusal uses no nonce, and an
// accepted transaction can still be dropped, which gives back its nonce and those behind it.
package nonce

import "slices"

// State says what a [Sequence] can hand out.
type State uint8

// The states of a sequence.
const (
	// Open means that the next nonce is known. Any answer but yes leads to Draining.
	Open State = iota
	// Draining waits for the answers to the other sends. If they tell the next nonce it leads to
	// Open, and otherwise to Searching.
	Draining
	// Searching allows only guesses. A read, the stream or an accepted guess leads to Open.
	Searching
)

// Answer is the reply to a send.
type Answer uint8

// The answers.
const (
	Yes        Answer = iota
	No                // refused, or never written
	Duplicate         // refused because its order exists
	WrongNonce        // refused for its nonce
	Silence           // none came, or it says nothing
)

const none = -1

// Sequence is one key's nonces. T is what the caller keeps with each ticket.
type Sequence[T any] struct {
	state   State
	round   int        // rises whenever the count starts afresh, so that older answers cannot stop the key
	awaited []*Send[T] // the sends of this round whose answers can still tell the count, oldest first
	events  int        // how many there have been, to order them

	next     int64
	accepted int64 // every nonce below it was accepted
	executed int64 // and below this one, executed
	high     int64 // one past the highest that was ever handed out
	lost     int64 // one past the highest of this round whose answer never came
	wrong    int64 // the lowest of this round that was refused as wrong

	wrongBefore int64 // that of the round before

	skipTo    int64 // the next send must start no lower, lest one with skip-nonce be executed after it
	noSkip    bool  // the venue refused the latest skip
	vainSkips int   // how many in a row it has refused that were no guesses
	guesses   []int64

	open    []*Ticket[T] // those whose fate is not final, oldest first
	changed []*Ticket[T]
}

// New returns a sequence that starts at the venue's next nonce.
func New[T any](next int64) *Sequence[T] {
	s := &Sequence[T]{executed: next, wrong: none}
	s.reopen(next)
	return s
}

// State returns the state.
func (s *Sequence[T]) State() State { return s.state }

// Awaited returns the sends whose answers the sequence needs, oldest first. It needs none from a send
// whose nonces are known to be used. Any change to s invalidates the list.
func (s *Sequence[T]) Awaited() []*Send[T] { return s.awaited }

// Next returns the nonce that Take would give.
func (s *Sequence[T]) Next() int64 { return max(s.next, s.skipTo) }

// Tickets returns those whose fate is not final, oldest first. Any change to s invalidates the list.
func (s *Sequence[T]) Tickets() []*Ticket[T] { return s.open }

// Changed returns the tickets whose fate has changed since the last call.
func (s *Sequence[T]) Changed() []*Ticket[T] {
	changed := s.changed
	s.changed = nil
	return changed
}

// Take gives n transactions the next nonces. The state must be Open.
func (s *Sequence[T]) Take(n int, e Epoch) *Send[T] {
	send := s.issue(s.Next(), s.skipTo > s.next, n, e)
	s.next = send.end()
	return send
}

// Two guesses stand for a skip: to just past all that this sequence has signed, and to the clock.
const (
	skipOwn = -2 - iota
	skipAll
)

// Guess gives one transaction a nonce that may be right. The state must be Searching, with no send
// out. A skip comes first, as it is right wherever the count stands. Programs that always skip use
// the time in milliseconds, so passing that also gets ahead of a second writer.
func (s *Sequence[T]) Guess(millis int64, e Epoch) *Send[T] {
	if len(s.guesses) == 0 {
		s.guesses = s.candidates()
	}
	switch guess := s.guesses[0]; guess {
	case skipOwn:
		return s.issue(s.high, true, 1, e)
	case skipAll:
		return s.issue(max(s.high, millis), true, 1, e)
	default:
		return s.issue(guess, false, 1, e)
	}
}

// candidates lists where the count can stand: the unanswered sends were all lost, some of them
// arrived, or the venue has dropped some that it accepted. A long list has more skips among the rest, since
// one that was refused may have been taken all the same, and then only another can be right.
func (s *Sequence[T]) candidates() []int64 {
	const most, skipEvery = 24, 5
	list := []int64{skipOwn, skipAll, s.accepted}
	if s.wrong != none || s.noSkip {
		list = list[1:]
	}
	for _, t := range slices.Backward(s.open) {
		if after := t.Nonce + 1; len(list) < most && !slices.Contains(list, after) {
			if len(list)%skipEvery == 0 {
				list = append(list, skipAll)
			}
			list = append(list, after)
		}
	}
	return slices.Compact(append(list, s.executed))
}

func (s *Sequence[T]) issue(nonce int64, skip bool, n int, e Epoch) *Send[T] {
	s.events++
	send := &Send[T]{Tickets: make([]Ticket[T], n), sequence: s, round: s.round, taken: s.events, reuses: nonce < s.high}
	s.awaited = append(s.awaited, send)
	for i := range send.Tickets {
		send.Tickets[i] = Ticket[T]{Nonce: nonce + int64(i), Skip: skip && i == 0, Fate: Sent, send: send, epoch: e}
		s.open = append(s.open, &send.Tickets[i])
	}
	s.high = max(s.high, send.end())
	if skip {
		s.skipTo = send.end()
		for _, t := range s.open { // a skip hides a gap, and may be taken with no word of that
			s.apply(t, doubt)
		}
	}
	return send
}

// SkipAhead has the next send pass every nonce that was ever handed out, and start no lower than least. At a
// venue that keeps refusing that, the count cannot reach what was lost far ahead of it, so that is given up.
func (s *Sequence[T]) SkipAhead(least int64) {
	const tries, far = 3, 1 << 20
	if s.vainSkips < tries {
		s.skipTo = max(s.high, least)
		return
	}
	for _, t := range s.open {
		if t.Fate == Lost && t.Nonce > s.accepted+far {
			s.apply(t, overtake)
		}
	}
}

// Answer takes in the reply to a send. Each send gets one.
func (s *Sequence[T]) Answer(send *Send[T], a Answer) {
	s.events++
	first := send.first()
	if a != Silence {
		send.answered = s.events
	}
	for i := range send.Tickets {
		s.apply(&send.Tickets[i], [...]event{Yes: accept, No: refuse, Duplicate: dispute, WrongNonce: dispute, Silence: lose}[a])
	}
	switch {
	case a == Yes:
		s.learnFrom(send)
	case a == WrongNonce && first.Skip:
		s.noSkip, s.skipTo = true, 0
	}
	if i := slices.Index(s.awaited, send); i >= 0 {
		s.awaited = slices.Delete(s.awaited, i, i+1)
		s.step(send, a)
	}
	if a == Yes {
		s.advance(send.end())
	}
}

// learnFrom applies what an acceptance says about the other tickets.
func (s *Sequence[T]) learnFrom(send *Send[T]) {
	first := send.first()
	if first.Skip {
		s.noSkip, s.vainSkips = false, 0
	}
	if !send.reuses {
		return
	}
	for _, t := range slices.Clone(s.open) {
		if t.Answered() && t.send.answered < send.taken && first.Nonce <= t.Nonce {
			s.apply(t, reuse)
		}
	}
}

// step moves the state by the answer to a send of this round.
func (s *Sequence[T]) step(send *Send[T], a Answer) {
	switch first := send.first(); {
	case a == Yes:
		if s.state == Searching {
			s.reopen(send.end())
		}
		return
	case a == Silence:
		s.lost, s.guesses = max(s.lost, send.end()), nil
	case a != WrongNonce:
	case s.state == Searching:
		s.guesses = s.guesses[min(1, len(s.guesses)):]
		if !first.Skip && first.Nonce == s.accepted { // so a read that is lower is to be believed
			s.wrong = s.accepted
		}
	case first.Skip:
		s.wrong, s.vainSkips = s.accepted, s.vainSkips+1
	case s.wrong == none || first.Nonce < s.wrong:
		s.wrong = first.Nonce
	}
	if s.state == Open {
		s.state = Draining
	}
	if s.state == Draining && len(s.awaited) == 0 {
		s.drained()
	}
}

// drained decides where the count stands, once no answer is awaited.
func (s *Sequence[T]) drained() {
	sure := s.sure()
	for _, t := range s.open {
		switch {
		case sure && t.send.round == s.round && t.Nonce > s.accepted:
			s.apply(t, explain)
		case s.wrong == s.accepted:
			s.apply(t, doubt)
		}
	}
	s.state = Searching
	if sure {
		s.reopen(s.accepted)
	}
}

// sure reports whether the answers tell the next nonce. A wrong nonce behind a refusal is to be
// expected, and a send without an answer has arrived if a later one was accepted.
func (s *Sequence[T]) sure() bool { return s.lost <= s.accepted && s.wrong != s.accepted }

// Stall stops waiting for the answers that are out, so that a guess can leave.
func (s *Sequence[T]) Stall() {
	for _, t := range s.open {
		if t.Fate == Sent {
			s.apply(t, lose)
			s.lost = max(s.lost, t.Nonce+1)
		}
	}
	searching := s.state == Searching
	s.round, s.awaited, s.guesses = s.round+1, nil, nil
	if !searching {
		s.drained()
	}
}

// Read takes in the venue's word on the next nonce, which may trail what it has accepted. So it
// counts for less than an acceptance, until the nonce after that has been refused. Read reports
// false, and changes nothing, for a nonce that has been refused twice running.
func (s *Sequence[T]) Read(nonce int64) bool {
	if s.state != Searching {
		return true
	}
	switch {
	case s.wrong != s.accepted:
		nonce = max(nonce, s.accepted)
	case s.wrong != s.executed:
		nonce = max(nonce, s.executed)
	}
	switch {
	case nonce == s.wrong && s.wrong == s.wrongBefore:
		return false
	case len(s.awaited) > 0: // a guess is out, and nothing may overtake it; this is the next
		s.guesses = slices.Insert(s.guesses, min(1, len(s.guesses)), nonce)
	default:
		s.executed = min(s.executed, nonce) // the testnet is wiped from time to time
		s.reopen(nonce)
	}
	return true
}

func (s *Sequence[T]) reopen(next int64) {
	s.state, s.round, s.awaited, s.guesses = Open, s.round+1, nil, nil
	s.next, s.accepted, s.high = next, next, max(s.high, next)
	s.lost, s.wrong, s.wrongBefore = 0, none, s.wrong
}

// advance records that every nonce below one is used.
func (s *Sequence[T]) advance(nonce int64) {
	s.accepted, s.next, s.high = max(s.accepted, nonce), max(s.next, nonce), max(s.high, nonce)
	if s.state != Searching { // a guess is awaited to its end, so that nothing overtakes it
		s.awaited = slices.DeleteFunc(s.awaited, func(send *Send[T]) bool { return send.end() <= nonce })
	}
	switch {
	case len(s.awaited) > 0:
	case s.state == Draining:
		s.drained()
	case s.state == Searching && s.sure():
		s.reopen(s.accepted)
	}
}

// Executed records that a nonce has been executed: by own, or if that is nil by no ticket that is
// still open. If the stream said so, e is its epoch. The stream lists a key's transactions in order, so
// one that it passes over within an epoch was not executed.
func (s *Sequence[T]) Executed(nonce int64, own *Ticket[T], e Epoch) {
	if own != nil {
		s.apply(own, execute)
	}
	for i := 0; i < len(s.open); {
		t := s.open[i]
		switch {
		case t.Nonce > nonce:
			t.epoch = max(t.epoch, e)
		case t.Nonce == nonce, e != 0 && t.epoch == e && t.Fate != Accepted:
			s.Exclude(t)
			continue
		default:
			s.apply(t, overtake)
			t.epoch = 0
		}
		i++
	}
	s.executed = max(s.executed, nonce+1)
	s.advance(s.executed)
}

// Exclude records proof that a ticket was never executed. Nor then were those behind it in its send.
func (s *Sequence[T]) Exclude(t *Ticket[T]) {
	for i := t.Nonce - t.send.first().Nonce; i < int64(len(t.send.Tickets)); i++ {
		s.apply(&t.send.Tickets[i], exclude)
	}
}

// Forget stops following a ticket.
func (s *Sequence[T]) Forget(t *Ticket[T]) {
	if i := slices.Index(s.open, t); i >= 0 {
		s.open = slices.Delete(s.open, i, i+1)
	}
}

func (s *Sequence[T]) apply(t *Ticket[T], e event) {
	fate := transitions[t.Fate][e]
	if fate == 0 {
		return
	}
	t.Fate, s.changed = fate, append(s.changed, t)
	if fate.Final() {
		s.Forget(t)
	}
}
