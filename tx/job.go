package tx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx/internal/nonce"
)

// maxTries bounds how often one job is sent, unless it is harmless to repeat.
const maxTries = 6

var errLate = fmt.Errorf("%w: %w", ErrExpired, context.DeadlineExceeded)

type jobState uint8

const (
	jobNew      jobState = iota // it is about to be queued, for the first time or again
	jobQueued                   // it waits in its lane
	jobInFlight                 // it waits for the venue's answer
	jobFinished                 // it has its result
)

// job is one call's transactions, from the queue until the send has its result.
type job struct {
	t         *Trader
	actions   []*Action
	types     []consts.TxType
	role      role // the least of its actions'
	batch     bool // the caller's own batch, which goes whole and over HTTP
	maker     bool // a maker-only key may sign it all
	batchable bool // its type has no limit of its own, so it can share one request with other such jobs
	lane      lane
	rank      serial    // its place in the lane, which is zero for most
	serial    serial    // and among those of its rank
	deadline  time.Time // zero if it waits for ever
	after     []*Action // those that must reach the sequencer first

	state   jobState
	timer   *time.Timer // of the deadline, while it is queued
	flight  *flight     // while it is in flight
	aborted error       // why it must not be sent again
	tries   int
	refusal error // of the latest try that was refused
	setback error // why it was last queued again
	err     error
	signal
}

func (t *Trader) newJob(batch bool, actions ...*Action) *job {
	j := &job{t: t, actions: actions, batch: batch, role: roleCancelAll, maker: true, serial: t.nextSerial()}
	now := time.Now()
	for _, a := range actions {
		a.t, a.job, a.timeline.Queued = t, j, now
		j.types = append(j.types, a.kind)
		j.role, j.maker, j.lane = min(j.role, a.role), j.maker && a.maker, max(j.lane, a.lane)
		if !a.role.cancels() {
			j.leaveBy(now.Add(cmp.Or(a.within, t.cfg.Deadline)))
		}
	}
	j.rank = j.rankInLane()
	j.batchable = !batch && t.cfg.Budget.Interchangeable(j.types[0])
	return j
}

// rankInLane puts the repeats of cancels that were accepted behind first tries, since most are needless. The newest
// is the likeliest to have been dropped. A filler comes last, as any cancel does its work.
func (j *job) rankInLane() serial {
	switch a := j.actions[0]; {
	case j.role == roleFiller && j.lane == cancelLane:
		return math.MaxInt64
	case j.role == roleCancel && !j.batch && a.targets[0].cancelAccepted != 0:
		return math.MaxInt64 - a.targets[0].cancelAccepted
	}
	return 0
}

func (j *job) leaveBy(deadline time.Time) {
	if j.deadline.IsZero() || deadline.Before(j.deadline) {
		j.deadline = deadline
	}
}

func (j *job) late(now time.Time) bool { return !j.deadline.IsZero() && now.After(j.deadline) }

// executed reports whether the streams have shown the job. They outweigh an answer, which may be to a second copy.
func (j *job) executed() bool {
	return slices.ContainsFunc(j.actions, func(a *Action) bool { return a.done })
}

// addsRisk reports whether the job could add exposure.
func (j *job) addsRisk() bool {
	return slices.ContainsFunc(j.actions, func(a *Action) bool { return a.role <= roleModify && !a.reduces })
}

// places reports whether the job places an order that passes a test.
func (j *job) places(test func(*Order) bool) bool {
	return slices.ContainsFunc(j.actions, func(a *Action) bool { return slices.ContainsFunc(a.orders, test) })
}

// volume returns what the job costs in volume quota.
func (j *job) volume() (units int64) {
	for _, kind := range j.types {
		if kind.SpendsVolumeQuota() {
			units++
		}
	}
	return units
}

// sharesPermit reports whether the budget's permit for another job in its lane serves for this one.
func (j *job) sharesPermit(other *job) bool { return j == other || j.batchable && other.batchable }

// needless reports whether the job is a lone cancel or trim of an order that is off the book.
func (j *job) needless() bool {
	return !j.batch && (j.role == roleCancel || j.role == roleTrim) && j.actions[0].targets[0].over()
}

// send waits for a queued job's result. If ctx ends first, the result is not sent or unknown. A job that
// nobody waits for any more is not sent, or not again, unless it is a cancel that has already left.
func (j *job) send(ctx context.Context) error {
	j.waiters++
	j.t.queue.sendInline(ctx, j)
	j.waiters--
	cause := j.t.await(ctx, &j.signal, func() bool { return j.state == jobFinished })
	if errors.Is(cause, context.DeadlineExceeded) && j.state == jobQueued && (j.tries == 0 || !j.role.cancels()) {
		cause = errLate
	}
	switch {
	case j.state == jobFinished:
	case j.executed():
		j.finish(nil)
	case j.waiters == 0 && (j.tries == 0 || !j.role.cancels() || j.batch):
		j.abort(cause)
		j.t.queue.dispatch()
	}
	switch {
	case j.state == jobFinished:
		return j.err
	case j.tries == 0: // another caller still waits for it
		return model.NotSent(cause)
	case j.setback != nil:
		cause = fmt.Errorf("%w, after a try that ended in: %w", cause, j.setback)
	}
	return j.unknown(cause)
}

// abort fails the job if it has not left. Otherwise it is left to its answer, and will not be sent again.
func (j *job) abort(why error) {
	j.aborted = cmp.Or(j.aborted, why)
	switch {
	case j.state == jobQueued:
		j.fail(why)
	case j.state == jobInFlight && !errors.Is(why, ErrSuperseded): // or modifies that outpace a signer would never leave
		j.flight.recall()
	}
}

// neverRepeat is abort for a job that is still owed its first try.
func (j *job) neverRepeat(why error) {
	if j.aborted = cmp.Or(j.aborted, why); j.tries > 0 {
		j.abort(why)
	}
}

// retry puts the job back in its place, unless it may not be sent again.
func (j *job) retry(cause error) {
	j.state, j.flight, j.setback = jobNew, nil, cause
	switch {
	case j.t.closed:
		j.fail(errors.Join(ErrClosed, reason{cause}))
	case j.aborted != nil:
		j.fail(j.aborted)
	case j.tries >= maxTries && !j.role.repeatable() && !errors.Is(cause, errRecalled):
		j.fail(cause)
	case j.needless():
		j.skip()
	default:
		j.t.queue.insert(j)
		j.t.queue.enforceDeadline(j)
	}
}

// skip finishes a needless job as a success.
func (j *job) skip() { j.actions[0].conclude(nil) }

// fail finishes a job that will not be sent, or not again, with whichever of the three failures is true.
func (j *job) fail(cause error) {
	switch {
	case slices.ContainsFunc(j.actions, (*Action).mayHaveEffect) || errors.Is(cause, model.ErrUnknown):
		j.finish(j.unknown(cause))
	case j.refusal == nil:
		j.finish(model.NotSent(cause))
	case errors.Is(cause, model.ErrRefused):
		j.finish(cause)
	default:
		j.finish(fmt.Errorf("%w, and was not sent again: %w", j.refusal, reason{cause}))
	}
}

func (j *job) unknown(cause error) error {
	e := &UnknownError{Cause: reason{cause}}
	for _, a := range j.actions {
		if at := a.latest(); at != nil {
			e.Hashes = append(e.Hashes, at.hash.String())
		}
	}
	return e
}

// finish gives the job its result.
func (j *job) finish(err error) {
	t, now := j.t, time.Now()
	if j.state == jobQueued {
		t.queue.remove(j)
	}
	j.state, j.err, j.after, j.flight = jobFinished, err, nil, nil
	j.wake()
	for _, a := range j.actions {
		a.job = nil
		if err == nil && len(a.attempts) > 0 {
			a.timeline.Accepted = now
		}
		t.monitor.noteResult(a, err)
		if a.role == roleSwitch {
			t.deadMan.answered(err)
		}
		for _, at := range a.attempts {
			if at.Fate == nonce.Refused {
				at.forget()
			}
		}
	}
	for _, a := range j.actions {
		if err != nil && !a.mayHaveEffect() && !errors.Is(err, model.ErrUnknown) {
			a.conclude(err)
		}
		a.review()
		if a.role == roleModify && a.targets[0].repriceFailed(now) {
			a.targets[0].sendCancel(goalCancel)
			if j.err != nil && !errors.Is(j.err, ErrBecameCancel) {
				j.err = fmt.Errorf("%w; %w", j.err, ErrBecameCancel)
			}
		}
	}
}
