package tx

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx/sign"
)

// maxPending bounds the transactions whose outcome is awaited, for a venue that never reports any.
const maxPending = 1 << 14

// Action follows one transaction to its outcome. It is safe for concurrent use.
type Action struct {
	t          *Trader
	kind       consts.TxType
	body       sign.Body
	attributes sign.Attributes
	orders     []*Order // those that it places
	target     *Order   // the one that it modifies or cancels
	within     time.Duration
	cancels    bool // it is a cancel, or a cancel-all that acts at once
	reduces    bool // it can only lessen exposure
	maker      bool // a maker-only key may sign it
	orCancel   bool

	// The trader's lock guards the rest.
	job   *job     // until the send has its result
	swept []*Order // what a cancel-all was signed to cancel

	// Its latest signing. The key is nil while no signed copy can take effect.
	key      *key
	nonce    int64
	hash     sign.Hash
	signed   moment
	expires  time.Time
	answered time.Time // when it was accepted or given up on
	doubtful bool      // it may not have arrived, so the next transaction may take its nonce
	passed   bool      // a look-up has missed it although its nonce was used

	done    bool
	err     error
	settled moment // when it became done
	watch
}

// Hash returns the hash by which the venue knows the transaction. It is empty for a cancel that had
// no need to leave.
func (a *Action) Hash() string {
	a.t.mu.Lock()
	defer a.t.mu.Unlock()
	if a.key == nil {
		return ""
	}
	return a.hash.String()
}

// Orders returns the orders that the transaction places, if any.
func (a *Action) Orders() []*Order { return slices.Clone(a.orders) }

// Wait returns nil once the transaction has taken effect. Otherwise the error matches [ErrFailed],
// [ErrDropped] or [ErrUntracked], or is the send's own if that had yet to be answered.
func (a *Action) Wait(ctx context.Context) error {
	a.t.mu.Lock()
	defer a.t.mu.Unlock()
	if err := a.t.await(ctx, &a.watch, func() bool { return a.done }); err != nil {
		return err
	}
	return a.err
}

// validate checks what the venue's signer would.
func (a *Action) validate(m model.Market) error {
	if a.within < 0 {
		return invalid("the deadline is negative")
	}
	tx := sign.Tx{Body: a.body, Attributes: a.attributes}
	if err := tx.Validate(m.Type == model.Spot); err != nil {
		return invalid("%w", err)
	}
	return nil
}

func (a *Action) executed() bool { return a.done && a.err == nil }

func (a *Action) settledBy(m moment) bool { return a.done && a.settled.tick < m.tick }

// follow starts to listen for the outcome of a transaction that is about to leave.
func (t *Trader) follow(a *Action) {
	t.pending[a.hash] = a
	if len(t.pending) <= maxPending {
		return
	}
	for _, old := range t.pending {
		if old.job == nil && old.signed.tick < a.signed.tick-maxPending/2 {
			t.conclude(old, ErrUntracked)
		}
	}
}

// unsign forgets a transaction's signing, so that it may be signed again.
func (t *Trader) unsign(a *Action) {
	t.unfollow(a)
	a.key, a.answered, a.swept = nil, time.Time{}, nil
}

func (t *Trader) unfollow(a *Action) {
	if t.pending[a.hash] == a {
		delete(t.pending, a.hash)
	}
	if a.doubtful {
		a.doubtful = false
		a.key.doubts = slices.DeleteFunc(a.key.doubts, func(d *Action) bool { return d == a })
	}
}

// doubt marks a transaction that the venue may not have.
func (a *Action) doubt() {
	if !a.done && !a.doubtful {
		a.doubtful = true
		a.key.doubts = append(a.key.doubts, a)
	}
}

// conclude records a transaction's outcome, and ends the orders that it failed to place.
func (t *Trader) conclude(a *Action, err error) {
	if a.done {
		return
	}
	t.unfollow(a)
	a.done, a.err, a.settled = true, err, t.now()
	a.wake()
	t.changed.wake()
	if err != nil {
		for _, o := range a.orders {
			t.end(o, err)
		}
	}
}

// report takes in the venue's word on a transaction.
func (t *Trader) report(a *Action, tx *model.Tx) {
	switch failure := tx.Failure(); {
	case failure == nil && tx.Status == model.TxPending:
	case failure == nil:
		t.applied(a, nil)
	case failure.Code == 0 && tx.Status == model.TxFailed: // it may never have reached its turn
		t.conclude(a, fmt.Errorf("%w: %w", ErrFailed, failure))
	default:
		t.applied(a, fmt.Errorf("%w: %w", ErrFailed, failure))
	}
}

// applied records that the sequencer has given a transaction its nonce, so that no other that was
// signed with that nonce can land. Acceptance is not enough, as what is accepted can still be lost.
func (t *Trader) applied(a *Action, err error) {
	if a.done {
		return
	}
	k := a.key
	rivals := slices.Clone(k.doubts)
	if a.doubtful { // its nonce may since have been accepted for another
		rivals = slices.Collect(maps.Values(t.pending))
	}
	t.conclude(a, err)
	k.executed = max(k.executed, a.nonce+1)
	k.advance(k.executed)
	for _, rival := range rivals {
		if rival.key == k && rival.nonce == a.nonce && rival.job == nil {
			t.conclude(rival, ErrDropped)
		}
	}
}
