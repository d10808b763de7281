package tx

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/ratelimit"
)

// sender is the right to take jobs from one lane. One goroutine has it at a time. It holds no key
// while it waits for budget.
type sender struct {
	busy      bool
	admitting choice // what it is asking the budget for, if anything
	interrupt context.CancelFunc
	heldBy    string // the limit that it last waited for
	heldUntil time.Time
}

// noteLimit puts in a job's timelines the limit that the lane has waited for since the job joined it.
func (s *sender) noteLimit(j *job) {
	for _, a := range j.actions {
		if s.heldBy != "" && (s.admitting.job != nil || !s.heldUntil.Before(a.timeline.Queued)) {
			a.timeline.HeldBy = s.heldBy
		}
	}
}

// choice is a job that could leave now, and how.
type choice struct {
	job *job
	key *key
	via budget.Via
}

// fits reports whether a permit that was asked for another choice serves for this one.
func (c choice) fits(asked choice) bool {
	return c.job != nil && c.job.sharesPermit(asked.job) && c.via == asked.via
}

// sendInline sends a new job on its caller's goroutine, if it can leave at once.
// Otherwise the lane's sender will.
func (q *queue) sendInline(ctx context.Context, j *job) {
	if s := &q.senders[j.lane]; !s.busy && j.state == jobQueued && q.len() == 1 {
		s.busy = true
		q.t.running.Add(1)
		q.sendNext(ctx, j.lane, false)
		q.t.running.Done()
		s.busy = false
	}
	if j.timer == nil {
		q.enforceDeadline(j)
	}
	q.dispatch()
}

// dispatch starts the senders that have work, and interrupts those that wait for the wrong permit.
// It follows every change to the queue or a key.
func (q *queue) dispatch() {
	for l, c := range q.choose() {
		switch s := &q.senders[l]; {
		case s.admitting.job != nil:
			if !c.fits(s.admitting) && (c.job != nil || s.admitting.job.state != jobQueued) {
				s.interrupt()
			}
		case c.job != nil && !s.busy:
			s.busy = true
			q.t.spawn(func() {
				for q.sendNext(q.t.alive, lane(l), true) {
					q.dispatch()
				}
				s.busy = false
			})
		}
	}
}

// sendNext tries to send a lane's next job, and reports whether there was one. It frees the lock while
// the budget decides, and while it signs and writes.
func (q *queue) sendNext(ctx context.Context, l lane, wait bool) bool {
	first := q.choose()[l]
	if first.job == nil {
		return false
	}
	if err := q.obstacle(first.job); err != nil {
		first.job.fail(err)
		return true
	}
	permit, admitted := q.admit(ctx, first, wait)
	if !admitted {
		return true
	}
	c := q.choose()[l] // the queue may have changed meanwhile
	if ctx.Err() != nil || !c.fits(first) || q.obstacle(c.job) != nil {
		permit.Rollback()
		return true
	}
	newFlight(c, q.gather(c), permit).transmit()
	return true
}

// admit asks the budget for a job's permit, and frees the lock meanwhile. If it has waited in vain, the job fails.
func (q *queue) admit(ctx context.Context, c choice, wait bool) (permit budget.Permit, admitted bool) {
	t, j := q.t, c.job
	s, priority := &q.senders[j.lane], j.lane.priority()
	s.admitting = c
	switch {
	case !wait && !t.cfg.Budget.Budget().Remote(): // it has its answer at once, and a timer would add microseconds
		s.interrupt = func() {}
	case j.deadline.IsZero():
		ctx, s.interrupt = context.WithCancel(ctx)
	default:
		ctx, s.interrupt = context.WithDeadline(ctx, j.deadline)
	}
	defer s.interrupt()
	var err error
	t.unlocked(func() { permit, err = t.cfg.Budget.TrySendVia(ctx, c.via, priority, j.types...) })
	if short, ok := errors.AsType[*ratelimit.LimitError](err); ok && wait {
		s.heldBy = short.Limit
		t.unlocked(func() { permit, err = t.cfg.Budget.SendVia(ctx, c.via, priority, j.types...) })
		s.heldUntil = time.Now()
	}
	s.admitting = choice{}
	if err != nil && wait && j.state == jobQueued && !errors.Is(ctx.Err(), context.Canceled) {
		if errors.Is(err, context.DeadlineExceeded) {
			err = fmt.Errorf("%w: %w", ErrExpired, err)
		}
		j.fail(err)
	}
	return permit, err == nil
}

// obstacle says why a job may not leave.
func (q *queue) obstacle(j *job) error {
	switch {
	case j.late(time.Now()):
		return errLate
	case j.role == roleCancelAll && q.t.cancels.wouldTakeNewer(j.actions[0]):
		return errOneByOne
	}
	return q.t.cfg.Budget.Volume().Check(j.lane.priority(), j.volume(), j.batch)
}

// choose returns the most urgent trading job that a key can take now, and the first such setting.
func (q *queue) choose() (choices [lanes]choice) {
	if l := &q.t.link; q.len() == 0 || l.clockSync.underWay || l.probing() || l.resting() {
		return choices
	}
	for _, k := range q.t.keys {
		k.reserved = false
	}
	// A batch can wait long for room, so an urgent one comes after all the urgent jobs that are single.
	order := [...]struct {
		lane    lane
		batches bool
	}{{cancelAllLane, false}, {cancelLane, false}, {protectiveLane, false}, {cancelLane, true}, {protectiveLane, true}, {orderLane, true}}
	now := time.Now()
	for _, next := range order {
		choices[next.lane] = q.chooseIn(next.lane, next.batches, now)
		if choices[next.lane].job != nil {
			break
		}
	}
	choices[settingLane] = q.chooseIn(settingLane, true, now)
	return choices
}

func (q *queue) chooseIn(l lane, batches bool, now time.Time) choice {
	link := &q.t.link
	for _, j := range q.jobs[l] {
		if !slices.ContainsFunc(q.t.keys, func(k *key) bool { return k.hasNonce(l, now) }) {
			break
		}
		if l.urgent() && j.batch != batches {
			continue
		}
		c := choice{j, q.keyFor(j, now), budget.HTTP}
		if !j.batch {
			c.via = link.via()
		}
		switch {
		case c.key == nil:
		case !c.key.pipelines(j, link.socketFor(c.via)), l.urgent() && c.key.stalled(now):
			c.key.reserved = true // the job needs the key's answers first, so nothing later may add to them
		default:
			return c
		}
	}
	return choice{}
}

// keyFor returns the best key that may carry a job, if there is one. A job follows its predecessors
// on their key. Only a cancel takes another, and only if that key has stopped.
func (q *queue) keyFor(j *job, now time.Time) (best *key) {
	on, wait := j.precedence(now)
	switch {
	case wait:
		return nil
	case on == nil || !on.signs(j):
	case on.fits(j, now):
		return on
	case !j.role.cancels(), on.open() && (on.reserved || on.signing && !on.customSigner()):
		return nil
	}
	for _, k := range q.t.keys {
		if k.fits(j, now) && (best == nil || k.rank(j, now) < best.rank(j, now)) {
			best = k
		}
	}
	return best
}

// gather returns the chosen job with those that can leave in one socket batch with it.
func (q *queue) gather(c choice) []*job {
	first, k, account := c.job, c.key, q.t.cfg.Budget
	jobs := []*job{first}
	joins := func(j *job) bool { // one that was refused for some fault of a batch goes alone
		return j.batchable && j.types[0] != consts.TxCancelAll && (j.refusal == nil || transient(j.refusal))
	}
	waiting := q.jobs[first.lane]
	if len(waiting) == 1 || c.via != budget.Socket || !k.open() || k.health.took > slowSignature || !account.Tier().HighVolume() || !joins(first) {
		return jobs
	}
	units, _ := account.Volume().Allowance(first.lane.priority())
	units -= first.volume()
	now := time.Now()
	for _, j := range waiting[q.index(first)+1:] {
		if len(jobs) == consts.SafeBatch || j.batch || units < 0 { // nothing overtakes a caller's batch
			break
		}
		if !joins(j) || j.late(now) || !k.signs(j) || !k.safeAt(j, k.nonces.Next()+int64(len(jobs))) || j.volume() > units {
			continue
		}
		if on, wait := j.precedence(now); !wait && (on == nil || on == k) {
			jobs, units = append(jobs, j), units-j.volume()
		}
	}
	return jobs
}
