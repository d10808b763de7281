package tx

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
)

// job is one call's transactions, from the queue until the send has its result. It is queued, in
// flight or finished.
type job struct {
	actions  []*Action
	types    []consts.TxType
	batch    bool // the caller's own batch, which goes whole and over HTTP
	cancels  bool // true of all its actions, as is the next
	maker    bool
	common   bool // a permit for it serves for any other such job, or a socket batch of them
	lane     lane
	turn     int64     // its place in the lane
	deadline time.Time // zero if it waits for ever
	pinned   bool      // a cancel that must go on its order's key

	queued bool
	timer  *time.Timer
	veto   error // why it must not be sent again

	tries   int
	alone   bool  // it goes in no batch, since one that it was in was refused
	careful bool  // no order is sent behind it before its answer, since it was stranded once
	refusal error // of the latest try
	doubt   error // the unknown outcome of an earlier try; only a cancel has one

	finished bool
	err      error
	done     chan struct{}
}

func (t *Trader) newJob(now time.Time, batch bool, actions ...*Action) *job {
	j := &job{actions: actions, batch: batch, cancels: true, maker: true, turn: t.now().tick, done: make(chan struct{})}
	for _, a := range actions {
		a.t, a.job = t, j
		j.types = append(j.types, a.kind)
		j.cancels, j.maker, j.lane = j.cancels && a.cancels, j.maker && a.maker, max(j.lane, laneOf(a))
		if !a.cancels {
			j.leaveBy(now.Add(cmp.Or(a.within, t.cfg.Deadline)))
		}
	}
	j.common = !batch && t.cfg.Budget.Interchangeable(j.types[0])
	return j
}

func (j *job) leaveBy(deadline time.Time) {
	if j.deadline.IsZero() || deadline.Before(j.deadline) {
		j.deadline = deadline
	}
}

func (j *job) late(now time.Time) bool { return !j.deadline.IsZero() && now.After(j.deadline) }

// adds reports whether the job could add exposure.
func (j *job) adds() bool {
	return slices.ContainsFunc(j.actions, func(a *Action) bool { return a.kind.Trades() && !a.reduces })
}

// single returns the job's action, or nil if it is a batch.
func (j *job) single() *Action {
	if j.batch {
		return nil
	}
	return j.actions[0]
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

// ridesOn reports whether the budget's permit for another job serves for this one.
func (j *job) ridesOn(other *job) bool {
	return j == other || j.lane == other.lane && j.common && other.common
}

func (j *job) unknown(cause error) error {
	e := &UnknownError{Cause: cause}
	for _, a := range j.actions {
		e.Hashes = append(e.Hashes, a.hash.String())
	}
	return e
}

// failure returns the true result of a job that will not be sent, or not again.
func (j *job) failure(cause error) error {
	switch {
	case j.doubt != nil:
		return j.doubt
	case j.refusal == nil:
		return model.NotSent(cause)
	case errors.Is(cause, model.ErrNotSent):
		cause = errors.New(cause.Error()) // a result matches one of the three alone
	}
	return fmt.Errorf("%w, and was not sent again: %w", j.refusal, cause)
}

// lane is a level of the queue, most urgent first.
type lane uint8

const (
	cancelAllLane lane = iota
	cancelLane
	orderLane
	lanes
)

func laneOf(a *Action) lane {
	switch {
	case a.cancels && a.kind == consts.TxCancelAll:
		return cancelAllLane
	case a.reduces && a.kind != consts.TxModifyOrder:
		return cancelLane
	}
	return orderLane
}

func (l lane) priority() budget.Priority {
	return [lanes]budget.Priority{budget.CancelAll, budget.Cancel, budget.Order}[l]
}
