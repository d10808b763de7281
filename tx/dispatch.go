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
	awaited   choice // what it waits for budget for
	interrupt context.CancelFunc
	heldBy    string // the limit that it last waited for
	heldUntil time.Time
}

// blame names the limit that the lane has waited for since a job joined it, if there is one.
func (s *sender) blame(j *job) {
	for _, a := range j.actions {
		if s.heldBy != "" && (s.awaited.job != nil || !s.heldUntil.Before(a.timeline.Queued)) {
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

// sendInline sends a new job on its caller's goroutine, if it can leave at once and no signer can
// hold the caller past its context. Otherwise the lane's sender will.
func (t *Trader) sendInline(ctx context.Context, j *job) {
	if s := &t.queue.senders[j.lane]; !s.busy && j.queued && t.queue.len() == 1 && !slices.ContainsFunc(t.keys, (*key).foreign) {
		s.busy = true
		t.running.Add(1)
		t.step(ctx, j.lane, false)
		t.running.Done()
		s.busy = false
	}
	t.keepTime(j)
	t.kick()
}

// submit queues an action that no caller waits for.
func (t *Trader) submit(a *Action) {
	j := t.newJob(false, a)
	t.enqueue(j)
	t.keepTime(j)
}

// kick sees that whatever can now leave does. It follows every change to the queue or a key.
func (t *Trader) kick() {
	for l, c := range t.choose() {
		s := &t.queue.senders[l]
		switch awaited := s.awaited.job; {
		case awaited != nil:
			if c.job == nil && !awaited.queued || c.job != nil && (!c.job.sharesPermit(awaited) || c.via != s.awaited.via) {
				s.interrupt()
			}
		case c.job != nil && !s.busy:
			s.busy = true
			t.running.Go(func() {
				t.mu.Lock()
				defer t.mu.Unlock()
				for t.step(t.alive, lane(l), true) {
					t.kick()
				}
				s.busy = false
			})
		}
	}
}

// step tries to send a lane's next job, and reports whether there was one. It frees the lock while
// the budget decides, and while it signs and writes.
func (t *Trader) step(ctx context.Context, l lane, patient bool) bool {
	first := t.choose()[l]
	if first.job == nil {
		return false
	}
	if err := t.obstacle(first.job); err != nil {
		t.fail(first.job, err)
		return true
	}
	var interrupt context.CancelFunc
	if deadline := first.job.deadline; deadline.IsZero() {
		ctx, interrupt = context.WithCancel(ctx)
	} else {
		ctx, interrupt = context.WithDeadline(ctx, deadline)
	}
	defer interrupt()
	permit, err := t.admit(ctx, interrupt, first, patient)
	if err != nil {
		if errors.Is(err, context.DeadlineExceeded) {
			err = fmt.Errorf("%w: %w", ErrExpired, err)
		}
		if patient && first.job.queued && !errors.Is(ctx.Err(), context.Canceled) {
			t.fail(first.job, err)
		}
		return true
	}
	c := t.choose()[l]
	if ctx.Err() != nil || c.job == nil || !c.job.sharesPermit(first.job) || c.via != first.via || t.obstacle(c.job) != nil {
		permit.Rollback()
		return true
	}
	f := t.assignNonces(c, t.gather(c), permit)
	if f.key.signing = true; !f.key.foreign() {
		t.transmit(f)
		return true
	}
	t.running.Go(func() { // so that a signer that hangs holds up only its own key
		t.mu.Lock()
		defer t.mu.Unlock()
		t.transmit(f)
		t.kick()
	})
	return true
}

// admit asks the budget for a job's permit, and notes the limit that it has to wait for. It frees the lock.
func (t *Trader) admit(ctx context.Context, interrupt context.CancelFunc, c choice, patient bool) (permit budget.Permit, err error) {
	s, priority := &t.queue.senders[c.job.lane], c.job.lane.priority()
	s.awaited, s.interrupt = c, interrupt
	t.mu.Unlock()
	permit, err = t.cfg.Budget.TrySendVia(ctx, c.via, priority, c.job.types...)
	t.mu.Lock()
	if short, ok := errors.AsType[*ratelimit.LimitError](err); ok && patient {
		s.heldBy = short.Limit
		t.unlocked(func() { permit, err = t.cfg.Budget.SendVia(ctx, c.via, priority, c.job.types...) })
		s.heldUntil = time.Now()
	}
	s.awaited = choice{}
	return permit, err
}

// obstacle says why a job may not leave.
func (t *Trader) obstacle(j *job) error {
	switch {
	case j.late(time.Now()):
		return errLate
	case j.role == cancelAll && t.wouldCancelNewer(j.actions[0]):
		return errSingly
	}
	return t.cfg.Budget.Volume().Check(j.lane.priority(), j.volume(), j.batch)
}

// choose returns the most urgent trading job that a key can take now, and the first such setting.
func (t *Trader) choose() (choices [lanes]choice) {
	if t.queue.len() == 0 || t.link.syncing {
		return choices
	}
	for _, k := range t.keys {
		k.claimed = false
	}
	now := time.Now()
	// A batch can wait long for room, so an urgent one comes after all the urgent jobs that are single.
	for _, pass := range [...]struct {
		last   lane
		single bool
	}{{protectiveLane, true}, {orderLane, false}} {
		for l := range pass.last + 1 {
			if choices[l] = t.chooseIn(l, pass.single, now); choices[l].job != nil {
				choices[settingLane] = t.chooseIn(settingLane, false, now)
				return choices
			}
		}
	}
	choices[settingLane] = t.chooseIn(settingLane, false, now)
	return choices
}

func (t *Trader) chooseIn(l lane, single bool, now time.Time) choice {
	for _, j := range t.queue.jobs[l] {
		if !slices.ContainsFunc(t.keys, func(k *key) bool { return k.available(l, now) }) {
			break
		}
		if l < orderLane && j.batch == single {
			continue
		}
		c := choice{j, t.keyFor(j, now), budget.HTTP}
		if !j.batch {
			c.via = t.link.via()
		}
		switch {
		case c.key == nil:
		case !c.key.takes(j, t.link.socketFor(c.via)), l < orderLane && c.key.silent(now.Add(-t.link.patience())):
			c.key.claimed = true // the job needs the key's answers first, so nothing later may add to them
		default:
			return c
		}
	}
	return choice{}
}

// keyFor returns the best key that may carry a job, if there is one.
func (t *Trader) keyFor(j *job, now time.Time) (best *key) {
	on, wait := j.precedence(now)
	switch {
	case wait:
		return nil
	case on == nil || !on.signs(j):
	case on.fits(j, now):
		return on
	case !j.role.getsOut(), on.open() && (on.claimed || on.signing && !on.foreign()): // it is only busy
		return nil
	}
	for _, k := range t.keys {
		if k.fits(j, now) && (best == nil || k.rank(j) < best.rank(j)) {
			best = k
		}
	}
	return best
}

// gather returns the chosen job with those that can leave in one socket batch with it.
func (t *Trader) gather(c choice) []*job {
	first, k := c.job, c.key
	jobs := []*job{first}
	joins := func(j *job) bool {
		return j.batchable && j.types[0] != consts.TxCancelAll && (j.refusal == nil || passing(j.refusal))
	}
	waiting := t.queue.jobs[first.lane]
	if len(waiting) == 1 || c.via != budget.Socket || !k.open() || !t.cfg.Budget.Tier().HighVolume() || !joins(first) {
		return jobs
	}
	units, _ := t.cfg.Budget.Volume().Allowance(first.lane.priority())
	units -= first.volume()
	now := time.Now()
	for _, j := range waiting[t.queue.place(first)+1:] {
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
