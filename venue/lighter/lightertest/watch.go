package lightertest

import "time"

// EventKind is what happened in an [Event].
type EventKind string

// The kinds of event, each with the fields that it sets.
const (
	Arrived EventKind = "arrived" // Arrival, once the request has been served or refused
	Queued  EventKind = "queued"  // Tx was accepted, whatever a fault then answers
	Applied EventKind = "applied" // Tx took effect; the changes that it made come first
	Failed  EventKind = "failed"  // Tx used its nonce without effect
	Lost    EventKind = "lost"    // Tx never reached the sequencer

	// For the rest, Tx is the transaction that was being applied, or zero if there was none.

	OrderChanged    EventKind = "order changed"    // Order
	PositionChanged EventKind = "position changed" // Market and Position
	SwitchChanged   EventKind = "switch changed"   // CancelAt
	SwitchFired     EventKind = "switch fired"     // the deadline has passed; the sweep may come later
)

// Event is a change in the venue's true state.
type Event struct {
	Kind    EventKind
	Account int64 // zero for Arrived
	Arrival Arrival
	Tx      Tx
	Order   Order
	Market  int
	// Position is the new size, negative when short.
	Position int64
	// CancelAt is when the dead man's switch fires, on the machine's clock, or zero once cleared.
	CancelAt time.Time
}

// Watch has watcher called with every event from now on, in order, as it happens; nil removes it.
// The watcher must neither wait nor call the venue.
func (v *Venue) Watch(watcher func(Event)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.watcher = watcher
}

// emit reports a change in an account, with its cause.
func (v *Venue) emit(a *account, e Event) {
	if v.watcher == nil {
		return
	}
	e.Account = a.index
	if v.cause != nil {
		e.Tx = v.cause.Tx
	}
	v.watcher(e)
}

func (v *Venue) emitSwitch(a *account) {
	e := Event{Kind: SwitchChanged}
	if a.cancelAt != 0 {
		e.CancelAt = v.offClock(time.UnixMilli(a.cancelAt))
	}
	v.emit(a, e)
}
