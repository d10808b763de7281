package nonce

// Fate is what is known of one signed transaction.
type Fate uint8

// The fates. The last two are final.
const (
	_         Fate = iota // in the table below: the event changes nothing
	Sent                  // no answer has come yet
	Accepted              // the venue has queued it, and may yet drop it
	Refused               // the venue said no, for a reason of its own
	Disputed              // the venue said no, but would say the same to a second copy of one that it had taken
	Lost                  // it may have been executed, or may still be
	Overtaken             // it can no longer be executed, and may have been
	Presumed              // it was accepted and can no longer be executed, so it almost certainly was
	Executed              // the sequencer has given it its nonce
	Void                  // it never was executed, and never can be
)

// MayExecute reports whether the sequencer could still get the transaction.
func (f Fate) MayExecute() bool { return f == Sent || f == Accepted || f == Disputed || f == Lost }

// Taken reports whether the venue has accepted the transaction, and nothing since has cast doubt on that.
func (f Fate) Taken() bool { return f == Accepted || f == Presumed }

// Doubted reports whether the transaction may well have had no effect, though the venue gave no reason against it.
func (f Fate) Doubted() bool { return f == Disputed || f == Lost || f == Overtaken || f == Void }

// Final reports whether the fate can no longer change.
func (f Fate) Final() bool { return f >= Executed }

// DidNothing reports whether the transaction is known to have had no effect.
func (f Fate) DidNothing() bool { return f == Refused || f == Void }

// event is evidence about a ticket.
type event uint8

const (
	accept   event = iota // its answer is yes
	refuse                // its answer is no
	dispute               // its answer is one that a second copy would get
	lose                  // its answer never came
	explain               // an earlier refusal left a gap before its nonce
	doubt                 // the venue's count is not ours, so it may have dropped what it accepted
	reuse                 // after its answer, a nonce no higher than its own was accepted
	overtake              // a higher nonce was executed
	execute               // it was executed
	exclude               // there is proof that it was not, and cannot be
	events
)

var transitions = [Void + 1][events]Fate{
	Sent:      {accept: Accepted, refuse: Refused, dispute: Disputed, lose: Lost, overtake: Overtaken, execute: Executed, exclude: Void},
	Accepted:  {doubt: Lost, reuse: Lost, overtake: Presumed, execute: Executed, exclude: Void},
	Refused:   {reuse: Void, execute: Executed, exclude: Void},
	Disputed:  {explain: Refused, reuse: Void, overtake: Overtaken, execute: Executed, exclude: Void},
	Lost:      {accept: Accepted, refuse: Refused, dispute: Disputed, overtake: Overtaken, execute: Executed, exclude: Void},
	Overtaken: {refuse: Refused, execute: Executed, exclude: Void},
	Presumed:  {execute: Executed, exclude: Void},
}

// Epoch numbers a time in which a stream has had no gap. It rises with each snapshot, and zero is none.
type Epoch int

// Ticket is one transaction's claim on one nonce.
type Ticket[T any] struct {
	Tx    T
	Nonce int64
	Skip  bool // it is signed with the skip-nonce attribute
	Fate  Fate

	send  *Send[T]
	epoch Epoch // the stream's epoch in which it is known not to have been executed yet
}

// Answered reports whether the venue has replied to the transaction, which so is no longer on its way there.
func (t *Ticket[T]) Answered() bool { return t.send.answered != 0 }

// Send is one request: tickets with consecutive nonces, which the venue takes or refuses together.
type Send[T any] struct {
	Tickets []Ticket[T]

	sequence        *Sequence[T]
	round           int
	taken, answered int  // by the sequence's count of events
	reuses          bool // its nonces have been handed out before
}

func (s *Send[T]) first() *Ticket[T] { return &s.Tickets[0] }

func (s *Send[T]) end() int64 { return s.first().Nonce + int64(len(s.Tickets)) }

// Excludes reports whether a transaction can be signed again at a nonce with no risk that both
// signings take effect. A refusal is not trusted that far. But if the old signing was taken after
// all, the venue's count is past its nonce, and a new one that is no higher must fail.
func (s *Sequence[T]) Excludes(old *Ticket[T], nonce int64) bool {
	return old.Fate == Void || (old.Fate == Refused || old.Fate == Disputed) && old.send.sequence == s && nonce <= old.Nonce
}
