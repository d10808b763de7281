package tx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
)

// queue holds the jobs that wait, each lane in order of turn.
type queue [lanes][]*job

func (q *queue) len() int { return len(q[cancelAllLane]) + len(q[cancelLane]) + len(q[orderLane]) }

func (q *queue) place(j *job) int {
	i, _ := slices.BinarySearchFunc(q[j.lane], j.turn, func(other *job, turn int64) int { return cmp.Compare(other.turn, turn) })
	return i
}

func (q *queue) add(j *job) {
	q[j.lane], j.queued = slices.Insert(q[j.lane], q.place(j), j), true
}

func (q *queue) remove(j *job) {
	if !j.queued {
		return
	}
	i := q.place(j)
	q[j.lane], j.queued = slices.Delete(q[j.lane], i, i+1), false
	if j.timer != nil {
		j.timer.Stop()
		j.timer = nil
	}
}

// enqueue queues a new job, and takes out whatever it makes pointless. That may finish the job itself.
func (t *Trader) enqueue(j *job) {
	for _, a := range j.actions {
		for _, o := range a.orders {
			t.track(o)
		}
		switch o := a.target; {
		case a.kind == consts.TxModifyOrder:
			t.supersede(o, j)
			o.jobs, o.modified = append(o.jobs, j), a
		case a.kind == consts.TxCancelOrder:
			t.withdraw(o, ErrWithdrawn, func(other *job) bool { return len(other.actions[0].orders) <= 1 && !other.batch })
			o.jobs = append(o.jobs, j)
		case a.cancels:
			for _, o := range t.openOrders(a.sweeps) {
				t.withdraw(o, ErrWithdrawn, (*job).adds)
			}
		}
	}
	switch {
	case j.pointless():
		t.excuse(j)
	case len(t.queue[j.lane]) >= t.cfg.MaxQueue:
		t.giveUp(j, ErrQueueFull)
	default:
		t.queue.add(j)
	}
}

// sweeps reports whether a cancel-all is for the order's market.
func (a *Action) sweeps(o *Order) bool {
	return !a.attributes.OneMarket || model.MarketID(a.attributes.MarketIndex) == o.state.Market
}

// pointless reports whether the job is a lone cancel of an order that has ended.
func (j *job) pointless() bool {
	a := j.single()
	return a != nil && a.kind == consts.TxCancelOrder && a.target.over()
}

// supersede ends an order's earlier modify. If that was waiting, the newer one gets its turn.
func (t *Trader) supersede(o *Order, newer *job) {
	if o.modified == nil || o.modified.job == nil || o.modified.job.batch {
		return
	}
	older := o.modified.job
	if older.queued && !newer.batch {
		newer.turn = older.turn
	}
	t.veto(older, ErrSuperseded)
}

// withdraw vetoes those of the jobs that place or modify an order which may be.
func (t *Trader) withdraw(o *Order, why error, may func(*job) bool) {
	jobs := slices.Clone(o.jobs)
	if o.placed != nil && o.placed.job != nil {
		jobs = append(jobs, o.placed.job)
	}
	for _, j := range jobs {
		if !j.cancels && may(j) {
			t.veto(j, why)
		}
	}
}

// dropJobs takes an ended order's lone modifies and cancels out of the queue.
func (t *Trader) dropJobs(o *Order) {
	if len(o.jobs) == 0 {
		return
	}
	for _, j := range slices.Clone(o.jobs) {
		switch {
		case j.queued && j.pointless():
			t.excuse(j)
		case !j.batch && !j.cancels:
			t.veto(j, ErrOrderDone)
		}
	}
}

// veto fails a job that waits. One in flight is left to its answer, and will not be sent again.
func (t *Trader) veto(j *job, why error) {
	j.veto = cmp.Or(j.veto, why)
	if j.queued {
		t.finish(j, j.failure(why))
	}
}

// abandon is veto for a job whose caller's context has ended.
func (t *Trader) abandon(j *job, why error) {
	if j.queued && errors.Is(why, context.DeadlineExceeded) {
		t.giveUp(j, fmt.Errorf("%w: %w", ErrExpired, why))
	}
	t.veto(j, why)
	t.kick()
}

// giveUp fails a job that cannot leave in time, and cancels the orders of the modifies that ask for that.
func (t *Trader) giveUp(j *job, why error) {
	var stale []*Order
	for _, a := range j.actions {
		if a.orCancel {
			stale = append(stale, a.target)
		}
	}
	err := j.failure(why)
	if len(stale) > 0 {
		err = fmt.Errorf("%w; %w", err, ErrBecameCancel)
	}
	t.finish(j, err)
	for _, o := range stale {
		t.chase(o)
	}
}

// keepTime has a waiting job fail at its deadline.
func (t *Trader) keepTime(j *job) {
	if !j.queued || j.deadline.IsZero() {
		return
	}
	j.timer = time.AfterFunc(time.Until(j.deadline), func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if j.queued {
			t.giveUp(j, errLate)
			t.kick()
		}
	})
}

var errLate = fmt.Errorf("%w: %w", ErrExpired, context.DeadlineExceeded)

// excuse finishes a cancel that has nothing left to do.
func (t *Trader) excuse(j *job) {
	t.finish(j, nil)
	t.conclude(j.actions[0], nil)
}

// finish gives a job its result.
func (t *Trader) finish(j *job, err error) {
	t.queue.remove(j)
	j.finished, j.err = true, err
	close(j.done)
	for _, a := range j.actions {
		a.job = nil
		if o := a.target; o != nil {
			o.jobs = slices.DeleteFunc(o.jobs, func(other *job) bool { return other == j })
		}
	}
	for _, a := range j.actions {
		switch {
		case err == nil || a.key != nil: // the venue has yet to say
		case j.doubt != nil:
			t.conclude(a, ErrUntracked)
		default:
			t.conclude(a, err)
		}
	}
}
