package tx

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/ratelimit"
	"github.com/paceline/paceline/tx/internal/life"
)

// lane is a level of the queue, most urgent first.
type lane uint8

const (
	cancelAllLane lane = iota
	cancelLane
	protectiveLane // heartbeats, and reduce-only orders that do not simply rest
	orderLane
	settingLane // apart, since settings have a limit of their own to wait for
	lanes
)

func (l lane) urgent() bool { return l < orderLane }

func (l lane) priority() budget.Priority {
	return [lanes]budget.Priority{budget.CancelAll, budget.Cancel, budget.Protective, budget.Order, budget.Order}[l]
}

// queue holds the jobs that wait to leave.
type queue struct {
	t        *Trader
	jobs     [lanes][]*job // each lane by rank and serial
	senders  [lanes]sender
	barriers []*Action // cancel-alls, heartbeats and settings that later sends must not overtake
	changes  []*Action // modifies, trims and cancels that a new order with the same client index must not overtake
}

func (q *queue) len() (n int) {
	for _, jobs := range q.jobs {
		n += len(jobs)
	}
	return n
}

// urgent reports whether a job waits in an urgent lane.
func (q *queue) urgent() bool {
	return len(q.jobs[cancelAllLane])+len(q.jobs[cancelLane])+len(q.jobs[protectiveLane]) > 0
}

func (q *queue) index(j *job) int {
	i, _ := slices.BinarySearchFunc(q.jobs[j.lane], j, func(a, b *job) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.serial, b.serial))
	})
	return i
}

func (q *queue) insert(j *job) {
	q.jobs[j.lane], j.state = slices.Insert(q.jobs[j.lane], q.index(j), j), jobQueued
}

// remove takes out a queued job, whose new state is for the caller to set.
func (q *queue) remove(j *job) {
	i := q.index(j)
	q.jobs[j.lane] = slices.Delete(q.jobs[j.lane], i, i+1)
	q.senders[j.lane].noteLimit(j)
	if j.timer != nil {
		j.timer.Stop()
		j.timer = nil
	}
}

// submit queues an action that the trader sends of its own accord.
func (q *queue) submit(a *Action) {
	j := q.t.newJob(false, a)
	q.add(j)
	q.enforceDeadline(j)
}

// add queues a new job, and takes out whatever it makes needless. That may finish the job itself.
func (q *queue) add(j *job) {
	for _, a := range j.actions {
		j.after = q.predecessors(j.after, a)
		if a.role == roleModify || a.role == roleTrim || a.role == roleCancel {
			q.changes = append(q.changes, a)
		}
		switch a.role {
		case rolePlace:
			for _, o := range a.orders {
				q.t.orders.track(o, life.Queued)
			}
		case roleModify:
			q.supersede(a.targets[0], a)
		case roleTrim:
			a.targets[0].trim, a.targets[0].untrimmed = a, a.targets[0].state.Size
		case roleCancel:
			a.targets[0].cancel = a
			q.withdraw(a.targets[0], ErrWithdrawn, func(other *job) bool {
				// Others go with it only if it would be too late to cancel once it had left.
				return a.targets[0].immediate || len(other.actions[0].orders) <= 1 && !other.batch
			})
		case roleCancelAll:
			q.withdrawAll(a.market, ErrWithdrawn)
			q.barriers = append(q.barriers, a)
		case roleSwitch, roleSetting:
			q.barriers = append(q.barriers, a)
		}
	}
	j.after = slices.DeleteFunc(j.after, func(a *Action) bool { return a.job == j })
	switch {
	case j.needless():
		j.skip()
	case q.t.closed:
		j.fail(ErrClosed)
	case len(q.jobs[j.lane]) >= q.t.cfg.MaxQueue && (j.batch || !j.role.cancels()): // cancels are as few as the orders
		j.fail(ErrQueueFull)
	default:
		q.insert(j)
	}
}

// supersede makes a modify its order's latest. If an earlier one waits, it fails and gives up its place.
func (q *queue) supersede(o *Order, a *Action) {
	older := o.modified
	o.modified, o.selfTrade = a, a.attributes.SelfTrade
	o.modifying = append(slices.DeleteFunc(o.modifying, func(m *Action) bool { return !m.mayLand(time.Now()) }), a)
	o.wantRepriced(a, older)
	if !older.sending() || older.job.batch {
		return
	}
	if older.job.state == jobQueued && !a.job.batch {
		a.job.serial, a.job.after = older.job.serial, append(a.job.after, older.job.after...)
	}
	older.job.abort(ErrSuperseded)
}

// withdraw aborts the jobs that place or modify an order, if they pass a test.
func (q *queue) withdraw(o *Order, why error, test func(*job) bool) {
	for _, a := range [...]*Action{o.modified, o.placed} {
		if a.sending() && test(a.job) {
			a.job.abort(why)
		}
	}
}

// withdrawAll aborts the jobs that could add exposure in a market.
func (q *queue) withdrawAll(market model.MarketID, why error) {
	for _, o := range q.t.orders.list(func(o *Order) bool { return o.in(market) }) {
		q.withdraw(o, why, (*job).addsRisk)
	}
}

// dropJobs takes out the lone modifies and cancels of an order that is off the book.
func (q *queue) dropJobs(o *Order) {
	for _, a := range [...]*Action{o.modified, o.trim, o.cancel} {
		switch {
		case !a.sending() || a.job.batch:
		case a.role == roleModify:
			a.job.abort(ErrOrderDone)
		case a.job.state == jobQueued && a.job.needless():
			a.job.skip()
		}
	}
}

// enforceDeadline has a queued job fail at its deadline, or at once if the budget has no room by then.
func (q *queue) enforceDeadline(j *job) {
	if j.state != jobQueued || j.deadline.IsZero() {
		return
	}
	left := time.Until(j.deadline)
	if j.lane == orderLane && q.len() > 1 { // alone, it would hear that from the budget
		if _, next := q.t.cfg.Budget.Headroom(); next < ratelimit.UntilRelease && next > left {
			j.fail(fmt.Errorf("%w: the budget has no room for %v", errLate, next))
			return
		}
	}
	if left <= 0 {
		j.fail(errLate)
		return
	}
	j.timer = time.AfterFunc(left, func() {
		q.t.update(func() {
			if j.state == jobQueued {
				j.fail(errLate)
			}
		})
	})
}

// unsentCancels returns an [*UnsentCancelsError] if a cancel has yet to leave.
func (q *queue) unsentCancels() error {
	named, markets := map[*Order]bool{}, map[model.MarketID]bool{}
	unsent := slices.Concat(q.jobs[:]...)
	for _, f := range q.t.link.flights {
		if f.unsigned {
			unsent = append(unsent, f.jobs...)
		}
	}
	for _, j := range unsent {
		for _, a := range j.actions {
			if a.role == roleCancelAll {
				markets[a.market] = true
			} else if a.role == roleCancel || a.change.orCancel {
				named[a.targets[0]] = true
			}
		}
	}
	for o := range q.t.orders.open {
		if o.goal == goalCancel && o.cancel == nil && o.phase.AtRisk() && !o.immediate { // its cancel is due with the next tick
			named[o] = true
		}
	}
	if len(named)+len(markets) == 0 {
		return nil
	}
	return &UnsentCancelsError{q.t.orders.list(func(o *Order) bool {
		return named[o] || o.phase.AtRisk() && (markets[model.AllMarkets] || markets[o.state.Market])
	})}
}
