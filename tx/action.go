package tx

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx/internal/life"
	"github.com/paceline/paceline/tx/internal/nonce"
	"github.com/paceline/paceline/tx/sign"
)

// role is what an action is for.
type role uint8

const (
	place   role = iota // an order or a group
	modify              // of one order
	setting             // leverage or margin
	// The rest do no harm if they take effect twice, so they may be signed again without proof.
	schedule // sets or clears the dead man's switch
	filler   // cancels nothing, and only uses up a nonce
	// The rest get out, so they have no deadline.
	trim      // ends a bracket's entry at what it has filled
	cancel    // of one order
	cancelAll // of one market or all
)

func (r role) repeatable() bool { return r >= schedule }
func (r role) getsOut() bool    { return r >= trim }

// Action follows one transaction to its outcome. It is safe for concurrent use.
type Action struct {
	t          *Trader
	role       role
	kind       consts.TxType
	lane       lane
	market     model.MarketID
	body       func(now time.Time) sign.Body // asked at each signing, with the venue's time
	attributes sign.Attributes
	within     time.Duration
	reduces    bool     // it can only lessen exposure
	maker      bool     // a maker-only key may sign it
	orders     []*Order // those that it places
	change     change   // what a modify asks for

	// The trader's lock guards the rest.
	targets  []*Order // those that it modifies or cancels
	job      *job     // until the send has its result
	attempts []*attempt
	shutAt   int64 // the turn since which no attempt can be executed; zero until then

	firstLeft int64 // of a cancel-all: the turn at which it, or the one that it repeats, first left
	repeats   backoff

	timeline   Timeline
	done       bool
	err        error
	executedAt time.Time // by the venue's clock, if it said
	watch
}

// attempt is one signing of an action.
type attempt = nonce.Ticket[signing]

type signing struct {
	action  *Action
	key     *key
	flight  *flight // until it is answered
	hash    sign.Hash
	turn    int64
	at      time.Time
	venueAt time.Time
	due     time.Time // when news of it is overdue; zero until it is answered
	lookups backoff
}

func overdue(at *attempt, now time.Time) bool { return !at.Tx.due.IsZero() && !now.Before(at.Tx.due) }

// Hash returns the hash by which the venue knows the transaction. It is empty for a cancel that had
// no need to leave, and for a cancel-all that went as single cancels.
func (a *Action) Hash() string {
	a.t.mu.Lock()
	defer a.t.mu.Unlock()
	if at := a.latest(); at != nil {
		return at.Tx.hash.String()
	}
	return ""
}

// Orders returns the orders that the transaction places, if any.
func (a *Action) Orders() []*Order { return slices.Clone(a.orders) }

// Wait returns nil once the transaction has taken effect, and its orders and their positions show
// that. Otherwise the error matches [ErrFailed], [ErrDropped] or [ErrUntracked], or is the send's
// own if that had yet to be answered. A cancel is repeated until it works, so it fails only if its
// order fills first.
func (a *Action) Wait(ctx context.Context) error {
	t := a.t
	t.mu.Lock()
	defer t.mu.Unlock()
	if a.role == cancel {
		return a.awaitCancelled(ctx)
	}
	if err := t.await(ctx, &a.watch, func() bool { return a.done }); err != nil {
		return err
	}
	if a.err != nil && (a.role != cancelAll || len(a.targets) == 0 || errors.Is(a.err, ErrFailed)) {
		return a.err
	}
	for _, o := range slices.Concat(a.orders, a.targets) {
		if err := t.await(ctx, &o.watch, func() bool { return o.shows(a) && o.filledAt.IsZero() }); err != nil {
			return err
		}
	}
	if a.role == setting {
		return t.await(ctx, &t.positions.watch, func() bool { return t.positions.showSetting(a.market, a.latest().Tx.at) })
	}
	return nil
}

func (a *Action) awaitCancelled(ctx context.Context) error {
	o := a.targets[0]
	if err := a.t.await(ctx, &o.watch, o.settled); err != nil {
		return err
	}
	switch {
	case errors.Is(o.err, ErrUntracked):
		return o.err
	case o.state.Status != model.OrderFilled || len(a.attempts) == 0 || o.trimmed():
		return nil
	}
	return fmt.Errorf("%w: %w", ErrFailed, &model.Error{Message: "the order is not active: it has filled"})
}

// latest returns the attempt that was executed, or else the last, if there is one.
func (a *Action) latest() (at *attempt) {
	for _, at = range a.attempts {
		if at.Fate == nonce.Executed {
			break
		}
	}
	return at
}

// count returns how many of the action's attempts have a fate that passes a test.
func (a *Action) count(test func(nonce.Fate) bool) (n int) {
	for _, at := range a.attempts {
		if test(at.Fate) {
			n++
		}
	}
	return n
}

func (a *Action) any(test func(nonce.Fate) bool) bool { return a.count(test) > 0 }

// inDoubt reports whether some attempt has had an effect, or may have, or may yet.
func (a *Action) inDoubt() bool { return a.any(func(f nonce.Fate) bool { return !f.DidNothing() }) }

func (a *Action) succeeded() bool { return a.done && a.err == nil }

// validate checks what the venue's signer would.
func (a *Action) validate(t *Trader, m model.Market) error {
	if a.within < 0 {
		return invalid("the deadline is negative")
	}
	tx := sign.Tx{Body: a.body(t.clock.Now()), Attributes: a.attributes}
	if err := tx.Validate(m.Type == model.Spot); err != nil {
		return invalid("%w", err)
	}
	return nil
}

// review draws the conclusions from the tickets of a key whose fates have changed.
func (t *Trader) review(k *key) {
	for _, at := range k.nonces.Changed() {
		if at.Fate >= nonce.Executed && t.attempts[at.Tx.hash] == at {
			delete(t.attempts, at.Tx.hash)
		}
		if at.Tx.due.IsZero() && at.Fate != nonce.Accepted {
			at.Tx.due = time.Now()
		}
		t.reviewAction(at.Tx.action)
	}
}

// reviewAction brings an action and its orders into line with its attempts.
func (t *Trader) reviewAction(a *Action) {
	if a.shutAt == 0 && a.job == nil && !a.any(nonce.Fate.MayExecute) {
		a.shutAt = t.turn()
	}
	switch {
	case a.done || a.inDoubt():
	case a.job == nil:
		t.conclude(a, ErrDropped)
	default:
		for _, o := range a.orders {
			o.move(life.Return)
		}
	}
}

// report takes in the venue's word on one of our attempts.
func (t *Trader) report(at *attempt, tx *model.Tx, w nonce.Watch) {
	a, k, failure := at.Tx.action, at.Tx.key, tx.Failure()
	if failure == nil && tx.Status == model.TxPending {
		return
	}
	t.orders.confirmed = true
	var err error
	if failure != nil {
		err = fmt.Errorf("%w: %w", ErrFailed, failure)
	}
	if a.executedAt = tx.TransactionTime; failure != nil && failure.Code == 0 && tx.Status == model.TxFailed {
		k.nonces.Exclude(at) // it may never have reached its turn, so its nonce may be free
	} else {
		k.nonces.Executed(at.Nonce, at, w)
		k.fillers = backoff{}
	}
	if err == nil && len(a.orders) > 0 && a.orders[0].named {
		t.orders.nameByEvent(a, tx)
	}
	t.conclude(a, err)
	t.review(k)
}

// conclude records an action's outcome, and ends the orders that it failed to place.
func (t *Trader) conclude(a *Action, err error) {
	if a.done {
		return
	}
	a.done, a.err, a.timeline.Ended = true, err, time.Now()
	if a.shutAt == 0 && (!a.role.repeatable() || !a.any(nonce.Fate.MayExecute)) {
		a.shutAt = t.turn()
	}
	if a.job != nil && a.job.flight == nil { // otherwise its answer is about to come, with the venue's figures
		t.finish(a.job, nil)
	}
	a.wake()
	t.halt.wake()
	switch {
	case a.role == schedule:
		t.deadMan.concluded(a)
	case a.role == setting && err == nil:
		t.positions.expect(a.market, a.latest().Tx.at)
	case err != nil:
		for _, o := range a.orders {
			t.end(o, err)
		}
	}
}

// forget stops following an attempt whose fate is open.
func (t *Trader) forget(at *attempt) {
	at.Tx.key.nonces.Forget(at)
	if t.attempts[at.Tx.hash] == at {
		delete(t.attempts, at.Tx.hash)
	}
}
