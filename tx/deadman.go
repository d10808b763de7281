package tx

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx/internal/nonce"
	"github.com/paceline/paceline/tx/sign"
)

const (
	minSwitch = 5 * time.Minute
	maxSwitch = 14 * 24 * time.Hour
	// switchSlack is how much later than asked the switch is set, so that it needs setting only that often.
	switchSlack = time.Minute
	// switchLead is how early it is set again, so that a busy caller never has to wait for that.
	switchLead = 5 * time.Second
)

// deadMan is the venue's dead man's switch. Its times are by our clock.
type deadMan struct {
	t      *Trader
	wanted time.Time     // when it should fire; zero for never
	armed  time.Time     // when the venue has confirmed that it will; zero if that is not known
	since  time.Time     // when the two last came apart
	called time.Time     // of the latest heartbeat
	after  time.Duration // what that asked for
	spans  spans

	send   *Action  // the latest, if nothing can have undone it
	passed *attempt // of that, once a later send has shown that the venue did not drop it
	sends  backoff
	offset time.Duration // of the venue's clock, when that was made
	slot   slot
	signal
}

// slot says whether the venue would take a new schedule. Its published rules have a new one replace
// the old, but one client reports that it refuses a second.
type slot uint8

const (
	slotReplaces slot = iota // it has never refused one for that
	slotFree                 // it takes one at a time, and has none
	slotTaken                // it may have one, which has to be cleared first
)

// mark records whether the slot is free or taken, if the venue is one to which that matters.
func (s *slot) mark(state slot) {
	if *s != slotReplaces {
		*s = state
	}
}

// spans are the times that heartbeats have lately asked for.
type spans struct {
	last, least time.Duration
	changes     int
	changedAt   time.Time
}

// choose returns the span to go by: the one asked for, or the shortest if callers keep disagreeing.
func (s *spans) choose(asked time.Duration, now time.Time) time.Duration {
	if now.Sub(s.changedAt) > switchSlack {
		s.changes, s.least = 0, asked
	}
	s.least = min(s.least, asked)
	if asked != s.last {
		s.last, s.changes, s.changedAt = asked, s.changes+1, now
	}
	if s.changes > 3 {
		return s.least
	}
	return asked
}

// Heartbeat keeps the venue's dead man's switch armed: if no further heartbeat comes, the switch
// falls due from after to a minute more after this one. After is from 5 minutes to 14 days. The
// venue then takes no orders, and fills none, until it has cancelled them all.
//
// Call it from the loop whose health it vouches for, as often as you like and from any number of
// goroutines: it sends about once a minute and otherwise returns at once. Nil means that the venue
// has armed the switch. After an error the trader goes on trying for up to a minute. The switch
// stays armed after Close. A cancel-all of every market clears it, so the trader arms it again.
func (t *Trader) Heartbeat(ctx context.Context, after time.Duration) error {
	if after < minSwitch || after > maxSwitch {
		return model.NotSent(invalid("the dead man's switch takes %v to %v, not %v", minSwitch, maxSwitch, after))
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.usable(ctx); err != nil {
		return model.NotSent(err)
	}
	d, now := &t.deadMan, time.Now()
	after = d.spans.choose(after, now)
	earliest := now.Add(after)
	d.called, d.after = now, after
	if spare := d.wanted.Sub(earliest); spare < switchLead || spare > switchSlack {
		d.wanted, d.since, d.sends = earliest.Add(switchSlack), now, backoff{}
	}
	d.converge(now)
	t.queue.dispatch()
	armed := func() bool { return !d.armed.Before(earliest) && !d.armed.After(d.wanted) }
	failed := func() bool {
		return d.send != nil && d.send.err != nil && !errors.Is(d.send.err, model.ErrCancelAllQueued)
	}
	if armed() {
		return nil
	}
	err := errLate
	if until := d.since.Add(t.cfg.Deadline); until.After(now) {
		ctx, stop := context.WithDeadline(ctx, until)
		defer stop()
		err = cmp.Or(t.await(ctx, &d.signal, func() bool { return armed() || failed() }), err)
	}
	switch a := d.send; {
	case armed():
		return nil
	case failed() && isAny(a.err, model.ErrNotSent, model.ErrRefused):
		return a.err
	case failed():
		return fmt.Errorf("%w: %w", model.ErrRefused, reason{a.err})
	case a != nil && a.mayHaveEffect():
		return &UnknownError{Hashes: []string{a.latest().hash.String()}, Cause: err}
	case errors.Is(err, context.DeadlineExceeded):
		return model.NotSent(errLate)
	}
	return model.NotSent(err)
}

// Disarm turns the dead man's switch off. Nil means that the venue has accepted that. If it then loses it, the
// trader sends it again.
func (t *Trader) Disarm(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.usable(ctx); err != nil {
		return model.NotSent(err)
	}
	d := &t.deadMan
	d.wanted = time.Time{}
	d.cleared()
	_, err := d.set(time.Time{}).sendShared(ctx)
	return err
}

// converge sends what it takes for the switch to be as wanted.
func (d *deadMan) converge(now time.Time) {
	t := d.t
	if d.send != nil && (t.clock.Offset()-d.offset).Abs() > switchLead {
		d.cleared() // a clock has jumped, so it is set for the wrong time
	}
	if d.wanted.IsZero() { // a Disarm that may have been lost is repeated
		if a := d.send; a.overdue(now) && a.latest().Fate.Doubted() && d.sends.due(now) {
			d.set(time.Time{})
		}
		return
	}
	if t.halt.mode == haltFinal && now.Sub(d.since) <= newsWait { // Shutdown leaves it off, unless that drags on
		return
	}
	// The venue takes no time nearer than minSwitch. Late is better than never, but not than what is set.
	if left := d.wanted.Sub(now); d.armed.Equal(d.wanted) || left < 0 || left < minSwitch && !d.armed.IsZero() {
		return
	}
	t.cfg.Budget.Volume().KeepFree(now)
	if a := d.send; a != nil {
		at := a.latest()
		if at != nil && at.Fate == nonce.Accepted && at.laterAccepted() {
			d.passed = at
		}
		// A skip casts doubt on all before it, but one that was passed is worth repeating only after a wrong nonce.
		taken := at != nil && !at.key.revoked && (at.Fate.Taken() || at == d.passed && at.Fate != nonce.Void && at.key.wrongAt.Before(at.signed))
		if taken && at.Fate == nonce.Presumed && a.round == 1 && t.reconciler.unreachable && t.streams.txs.wouldShow(at) {
			taken = false // the stream has passed it over, so another program may have had its nonce, and no look-up can tell
		}
		switch {
		case a.sending(), !a.done && at != nil && !at.overdue(now) && (at.Fate != nonce.Sent || a.onItsWay(now)):
			return
		case !a.done && at != nil && at.skipped() && at.notFound.IsZero() && !at.overdue(now.Add(-2*tick)) && !t.reconciler.unreachable:
			return // it has most likely been executed, and a look-up is about to say
		case a.sets.IsZero() && (taken || a.succeeded()):
			d.slot.mark(slotFree)
		case !a.done && taken && a.sets.Equal(d.wanted), !d.sends.due(now): // a look-up or a filler will tell
			return
		case !a.sets.IsZero() && a.mayHaveEffect():
			d.slot.mark(slotTaken)
		}
	}
	if d.slot == slotTaken {
		d.set(time.Time{})
		return
	}
	// It is set as late as it may be, to put off the next. But a prompt repeat keeps its time, so that the tries
	// before it cannot undo it.
	if latest := d.called.Add(d.after + switchSlack); latest.Sub(d.wanted).Abs() > switchLead {
		d.wanted = latest
	}
	d.set(d.wanted)
}

// rearm sets the switch again at once if it has just been cleared, so that a new order leaves behind it.
func (d *deadMan) rearm() {
	if d.send == nil && !d.wanted.IsZero() {
		d.converge(time.Now())
	}
}

// set queues a transaction that sets the switch for a time, or clears it if that is zero.
func (d *deadMan) set(to time.Time) *Action {
	t := d.t
	a := &Action{role: roleSwitch, kind: consts.TxCancelAll, lane: protectiveLane, market: model.AllMarkets, sets: to, reduces: true, maker: true}
	a.body = func(now time.Time) sign.Body {
		d.offset = t.clock.Offset()
		if to.IsZero() {
			d.armed = time.Time{}
			return sign.CancelAll{TimeInForce: sign.CancelAbort}
		}
		return sign.CancelAll{TimeInForce: sign.CancelScheduled, Time: now.Add(max(time.Until(to), minSwitch+switchLead)).UnixMilli()}
	}
	if !to.IsZero() {
		for _, old := range t.queue.barriers { // a repeat of an earlier clearing would undo it
			if old.role == roleSwitch && old.sending() {
				old.job.neverRepeat(ErrSuperseded)
			}
		}
		a.within = min(max(time.Until(to)-minSwitch, t.cfg.Deadline), switchSlack)
	}
	d.send, d.offset = a, t.clock.Offset()
	t.queue.submit(a)
	return a
}

// concluded takes in the outcome of a transaction for the switch.
func (d *deadMan) concluded(a *Action) {
	defer d.wake()
	if a == d.send && a.err == nil && a.latest().rival == nil { // otherwise it is sent again, on the rival's key
		d.armed = a.sets
		if !a.sets.IsZero() {
			d.t.cfg.Budget.Volume().KeepFree(a.sets.Add(-d.after - switchLead))
		}
	}
}

// answered takes in the result of a send for the switch.
func (d *deadMan) answered(err error) {
	switch {
	case errors.Is(err, model.ErrCancelAllQueued):
		d.slot = slotTaken
	case errors.Is(err, model.ErrVolumeQuota):
		d.t.cfg.Budget.Volume().KeepFree(time.Now())
		d.sends.tries = 0 // it is no sign that the next will fail, and the budget spaces that out
	}
}

// cleared records that something may have undone the switch, and whatever is on its way to set it.
func (d *deadMan) cleared() {
	old := d.send
	d.armed, d.since, d.send, d.sends = time.Time{}, time.Now(), nil, backoff{}
	d.slot.mark(slotFree)
	if old.sending() && !old.sets.IsZero() {
		old.job.abort(ErrSuperseded)
	}
}

// clearedBy reports whether a cancel-all that we do not await has turned the switch off since it was set.
func (d *deadMan) clearedBy(tx *model.Tx) bool {
	if d.wanted.IsZero() || d.send == nil || d.send.latest() == nil {
		return false
	}
	set := cmp.Or(d.send.executedAt, d.send.latest().signedByVenue.Add(-clockError))
	if !tx.TransactionTime.IsZero() && tx.TransactionTime.Before(set) {
		return false
	}
	var info struct {
		TimeInForce    int
		L2TxAttributes struct {
			Market *model.MarketID `json:"5"`
		}
	}
	_ = json.Unmarshal([]byte(tx.Info), &info) // if it cannot be read, it may be one
	market := info.L2TxAttributes.Market
	if info.TimeInForce == int(sign.CancelAbort) { // where each schedule needs one first, it is half of a heartbeat
		return d.slot == slotReplaces
	}
	return info.TimeInForce == 0 && (market == nil || *market == model.AllMarkets)
}
