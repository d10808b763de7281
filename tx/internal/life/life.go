// Package life is the state machine of one order: where it is, as far as there is proof. It has no
// lock, clock or I/O.
package life

// Phase is where an order is.
type Phase uint8

// The phases. An order that was found on the venue starts as Live.
const (
	_       Phase = iota // in the table below: the event changes nothing
	Queued               // no signed copy of it can take effect
	Sent                 // one can, or has, and the venue has yet to show the order
	Live                 // the venue has shown it open
	Missing              // a list lacks it: it may have ended, be yet to come, or be too new for the list
	Gone                 // it is off the book for good, and how it ended is still to be learnt
	Ended                // its final state is known
)

// Event is evidence about an order.
type Event uint8

// The events.
const (
	Leave   Event = iota // a copy was signed
	Return               // every copy did nothing
	Show                 // the venue showed it open
	Omit                 // a list of open orders lacks it
	Remove               // there is proof that it is off the book
	Restore              // the stream shows it open after all
	End                  // the venue showed its final state, or it will never be placed
	events
)

var transitions = [Ended + 1][events]Phase{
	Queued:  {Leave: Sent, Show: Live, End: Ended},
	Sent:    {Return: Queued, Show: Live, Omit: Missing, Remove: Gone, End: Ended},
	Live:    {Omit: Missing, Remove: Gone, End: Ended},
	Missing: {Return: Queued, Show: Live, Remove: Gone, End: Ended},
	Gone:    {Restore: Live, End: Ended}, // a list that shows it open is out of date
}

// After returns the phase that an event leads to.
func (p Phase) After(e Event) Phase {
	if next := transitions[p][e]; next != 0 {
		return next
	}
	return p
}

// AtRisk reports whether the order may be on the book, now or without another send.
func (p Phase) AtRisk() bool { return p == Sent || p == Live || p == Missing }
