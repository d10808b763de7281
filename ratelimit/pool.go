package ratelimit

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

// Pool owns the lock, the clock and the queue that a set of limiters share.
// It is safe for concurrent use. Get one from [NewPool] or [NewSharedPool].
type Pool struct {
	epoch   time.Time
	store   Store
	borrows bool   // the store is a [Borrower]
	ids     uint64 // added to a request's seq to make its ID, so that pools on one Store differ

	fastPath atomic.Pointer[fastPath]

	storeErr      atomic.Pointer[error] // of the latest decision
	storeFailures atomic.Int64

	mu           sync.Mutex
	now          Instant // the latest instant that a limiter has seen
	seq          uint64  // the sequence number of the latest request
	queue        queue
	limits       []*limit
	soleGCRA     *GCRA // the only limiter, if it suits the fast path
	fastPathOpen bool  // its state is in fastPath now

	settled []Claim // room for the claims of the next Settle
}

// NewPool returns an empty pool.
func NewPool() *Pool { return NewSharedPool(nil) }

// NewSharedPool returns an empty pool whose admissions the store confirms, if it is not nil.
func NewSharedPool(store Store) *Pool {
	p := &Pool{epoch: time.Now(), store: store, ids: rand.Uint64()}
	_, p.borrows = store.(Borrower)
	p.queue.wake = func() { p.unlock(p.lock()) }
	return p
}

// lock takes the lock and returns the present. The clock is read first, because it costs more than
// all that happens under the lock.
func (p *Pool) lock() Instant {
	now := time.Since(p.epoch)
	p.mu.Lock()
	if p.fastPathOpen {
		p.closeFastPath()
	}
	p.now = max(p.now, now)
	return p.now
}

// unlock admits the waiters that now fit, and frees the lock.
func (p *Pool) unlock(now Instant) {
	if p.queue.busy() {
		p.queue.dispatch(now)
	}
	if p.soleGCRA != nil {
		p.openFastPath(now)
	}
	p.mu.Unlock()
}

// Add puts a limiter in the pool. From then on it may be touched only within [Pool.Update] or
// [Permit.Inform]. The name appears in errors and status, and is what processes on one [Store]
// share the limit by.
func (p *Pool) Add(name string, l Limiter) Limit {
	defer p.unlock(p.lock())
	spec := l.Spec()
	added := &limit{pool: p, name: name, limiter: l, spec: spec, keyed: spec.Keyed}
	p.limits = append(p.limits, added)
	p.soleGCRA = nil
	if len(p.limits) == 1 && p.store == nil && spec.Quota.Unit == Operations {
		p.soleGCRA, _ = l.(*GCRA)
	}
	return Limit{limit: added}
}

// Update runs change under the pool's lock, as one step, and then lets waiters see the result.
// It may call the pool's limiters, but not the pool, its limits or its gates. Name the limits that
// it changes, or the pool has to look at all of them afterwards.
func (p *Pool) Update(change func(now Instant), changed ...Limit) {
	now := p.lock()
	defer p.unlock(now)
	p.eachOf(changed, func(l *limit) { l.restoreOwnQuota(now) })
	defer p.eachOf(changed, func(l *limit) {
		l.applyImposedQuota(now)
		p.refresh(l)
	})
	change(now)
}

// eachOf visits the named limits or, if none are named, all the pool's.
func (p *Pool) eachOf(named []Limit, visit func(*limit)) {
	for _, l := range named {
		visit(l.limit)
	}
	if len(named) == 0 {
		for _, l := range p.limits {
			visit(l)
		}
	}
}

// refresh follows a change to a limiter. It reads the spec again, and wakes the first flow in each of its
// lines.
func (p *Pool) refresh(l *limit) {
	l.spec = l.limiter.Spec()
	for key := range l.lines {
		p.queue.wakeFirst(l, key)
	}
}

// Status is a snapshot of one limit in this process.
type Status struct {
	Name      string
	Spec      Spec
	Remaining int64 // of the empty key, if the limit is keyed
	Waiting   int   // requests that wait at this limit
	Counts
}

// Counts are a limit's running totals. They never fall.
type Counts struct {
	Taken    int64         // units admitted
	Refused  int64         // requests that this limit refused
	Waited   int64         // requests admitted after waiting at this limit
	WaitTime time.Duration // how long those had waited
}

// Status returns the state of each limit, in the order in which they were added.
func (p *Pool) Status() []Status {
	now := p.lock()
	defer p.unlock(now)
	waiting := p.queue.lengths()
	all := make([]Status, len(p.limits))
	for i, l := range p.limits {
		all[i] = Status{l.name, l.spec, l.remaining(now, ""), waiting[l], l.counts}
		l.reportedTaken = max(l.reportedTaken, l.counts.Taken)
		all[i].Taken = l.reportedTaken
	}
	return all
}
