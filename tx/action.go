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
	rolePlace   role = iota // an order or a group
	roleModify              // of one order
	roleSetting             // leverage or margin
	// The rest do no harm if they take effect twice, so they may be signed again without proof.
	roleSwitch // sets or clears the dead man's switch
	roleFiller // cancels nothing, and only uses up a nonce
	// The rest take orders off the book, so they have no deadline.
	roleTrim      // ends a bracket's entry at what it has filled
	roleCancel    // of one order
	roleCancelAll // of one market or all
)

func (r role) repeatable() bool { return r >= roleSwitch }
func (r role) cancels() bool    { return r >= roleTrim }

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
	reduces    bool      // it can only lessen exposure
	maker      bool      // a maker-only key may sign it
	orders     []*Order  // those that it places
	change     change    // what a modify asks for
	sets       time.Time // when the switch is to fall due, for one that arms it

	// The trader's lock guards the rest.
	targets  []*Order // those that it modifies or cancels
	job      *job     // until the send has its result
	attempts []*attempt
	round    int    // 1 for the first send towards its goal, and more for a repeat
	decided  serial // since when no attempt has been able to reach the sequencer; zero while one can

	// Of a cancel-all, with those that it repeats:
	firstLeft serial
	repeats   backoff

	timeline   Timeline
	done       bool
	err        error
	executedAt time.Time // by the venue's clock, if it said
	signal
}

// Hash returns the hash by which the venue knows the transaction. It is empty for a cancel that had
// no need to leave, and for a cancel-all that went as single cancels.
func (a *Action) Hash() string {
	a.t.mu.Lock()
	defer a.t.mu.Unlock()
	if at := a.latest(); at != nil {
		return at.hash.String()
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
	if a.role == roleCancel {
		return a.awaitCancelled(ctx)
	}
	if err := t.await(ctx, &a.signal, func() bool { return a.done }); err != nil {
		return err
	}
	// The orders of a cancel-all that was lost are cancelled even so.
	if a.err != nil && (a.role != roleCancelAll || len(a.targets) == 0 || errors.Is(a.err, ErrFailed)) {
		return a.err
	}
	for _, o := range slices.Concat(a.orders, a.targets) {
		if err := t.await(ctx, &o.signal, func() bool { return o.shows(a) && o.filledAt.IsZero() }); err != nil {
			return err
		}
	}
	if a.role == roleSetting {
		return t.await(ctx, &t.positions.signal, func() bool { return t.positions.showsSetting(a.market, a.latest().signed) })
	}
	return nil
}

func (a *Action) awaitCancelled(ctx context.Context) error {
	o := a.targets[0]
	if err := a.t.await(ctx, &o.signal, o.complete); err != nil {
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

// latest returns the attempt that was executed, or else the last, if there is one.
func (a *Action) latest() (at *attempt) {
	for _, at = range a.attempts {
		if at.Fate == nonce.Executed {
			break
		}
	}
	return at
}

// count returns how many of the action's attempts have one of some fates.
func (a *Action) count(fates ...nonce.Fate) (n int) {
	for _, at := range a.attempts {
		if slices.Contains(fates, at.Fate) {
			n++
		}
	}
	return n
}

// mayExecute reports whether the sequencer could still get some attempt.
func (a *Action) mayExecute() bool {
	return slices.ContainsFunc(a.attempts, func(at *attempt) bool { return at.Fate.MayExecute() })
}

// mayHaveEffect reports whether some attempt has had an effect, or may have, or may yet.
func (a *Action) mayHaveEffect() bool {
	return slices.ContainsFunc(a.attempts, func(at *attempt) bool { return !at.Fate.DidNothing() })
}

// onItsWay reports whether the action has left, and nothing suggests that it is lost.
func (a *Action) onItsWay(now time.Time) bool {
	at := a.latest()
	return at != nil && (at.Fate == nonce.Sent && now.Sub(at.signed) < a.t.link.patience() ||
		at.Fate == nonce.Accepted && (!at.overdue(now) || at.laterAccepted()))
}

// overdue reports whether the action's send is over, and news of its outcome should have come.
func (a *Action) overdue(now time.Time) bool {
	return a != nil && a.job == nil && len(a.attempts) > 0 && a.latest().overdue(now)
}

// sending reports whether there is an action, and it is queued or in flight.
func (a *Action) sending() bool { return a != nil && a.job != nil }

func (a *Action) succeeded() bool { return a != nil && a.done && a.err == nil }

// review brings the action and its orders into line with the fates of its attempts.
func (a *Action) review() {
	if a.decided == 0 && a.job == nil && !a.mayExecute() {
		a.decided = a.t.nextSerial()
	}
	switch {
	case a.done || a.mayHaveEffect():
	case a.job == nil:
		a.conclude(ErrDropped)
	default:
		for _, o := range a.orders {
			o.move(life.Return)
		}
	}
}

// conclude records the action's outcome, and ends the orders that it failed to place.
func (a *Action) conclude(err error) {
	if a.done {
		return
	}
	t := a.t
	a.done, a.err, a.timeline.Ended = true, err, time.Now()
	if a.decided == 0 && (!a.role.repeatable() || !a.mayExecute()) {
		a.decided = t.nextSerial()
	}
	if a.job != nil && a.job.state != jobInFlight { // otherwise its answer is about to come, with the venue's figures
		a.job.finish(nil)
	}
	a.wake()
	t.halt.wake()
	switch {
	case a.role == roleSwitch:
		t.deadMan.concluded(a)
	case a.role == roleModify:
		a.targets[0].noteModified(a)
	case a.role == roleSetting && err == nil:
		t.positions.expectSetting(a.market, a.latest().signed)
	case err != nil:
		for _, o := range a.orders {
			o.end(err)
		}
	}
}

// concludePlaced concludes a transaction whose order the venue has shown.
func (a *Action) concludePlaced() {
	if a.done {
		return
	}
	possible := slices.DeleteFunc(slices.Clone(a.attempts), func(at *attempt) bool { return at.Fate == nonce.Void })
	if len(possible) == 1 { // otherwise it is not plain which nonce it used
		at := possible[0]
		at.key.nonces.Executed(at.Nonce, at.Ticket, 0)
		defer at.key.review()
	}
	a.conclude(nil)
}
