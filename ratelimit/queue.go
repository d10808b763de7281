package ratelimit

import (
	"container/heap"
	"time"
)

// queue holds a pool's waiters. The pool's lock guards it.
//
// Waiters are grouped in flows, and each flow is in one of two states:
//
//	blocked  in the line of one limit that has no room for its head
//	ready    to be checked by dispatch, before the pool's lock is freed
//
// A line's first flow becomes ready when its wait is over, or when the limit changes. Dispatch takes the
// ready flows by rank, and admits each one's head or puts the flow in a line again. Whenever a flow moves
// on from a limit, the next one there becomes ready. So an event costs a few heap operations however many
// wait, and one timer serves the whole pool.
type queue struct {
	waiting    int
	asking     int // waiters that have left their flows to ask the Store
	flows      map[flowID]*flow
	gates      map[*limit]gateSet // the gates that have waiters: see waitingGatesAt
	ready      indexedHeap[*flow] // empty whenever the pool's lock is free
	timedLines indexedHeap[*line] // the lines that wait for a time and not a release, soonest first

	wake    func()
	timer   *time.Timer
	timerAt Instant // when the timer fires; zero if it is stopped
}

type gateSet map[*gate]struct{}

// busy reports whether dispatch has any work: a waiter, or a timer to stop.
func (q *queue) busy() bool { return q.waiting > 0 || q.asking > 0 || q.timerAt != 0 }

// full reports whether g's gate, or its key, has as many waiters as it allows.
func (q *queue) full(g Gate) bool {
	id := g.flowID()
	flow := q.flows[id]
	return id.gate.waiting >= g.gate.config.MaxWaiters ||
		flow != nil && g.gate.keyed && flow.length >= int64(g.gate.config.MaxWaitersPerKey)
}

// flowsAhead returns the flows whose waiters are all sure to pass before a new request to g. Their gates
// have no limit that g lacks, so it is enough to look at the gates listed at g's own limits.
func (q *queue) flowsAhead(g Gate) []*flow {
	var ahead []*flow
	if g.gate.joined != nil { // only its own flow is known to have the same keys
		if flow := q.flows[g.flowID()]; flow != nil {
			ahead = append(ahead, flow)
		}
		return ahead
	}
	for i := range g.gate.limits {
		for other := range q.gates[g.gate.limits[i].limit] {
			if flow := q.flows[Gate{gate: other, key: g.key}.flowID()]; flow != nil && other.precedes(g.gate) {
				ahead = append(ahead, flow)
			}
		}
	}
	return ahead
}

// waitingGatesAt returns the set in which g is listed while it has waiters. A gate is listed at its last
// limit only. The first is often one that every gate has, such as a common pause, and would make one long
// list.
func (q *queue) waitingGatesAt(g *gate) gateSet {
	last := g.limits[len(g.limits)-1].limit
	if q.gates[last] == nil {
		q.gates[last] = gateSet{}
	}
	return q.gates[last]
}

// lengths returns how many requests wait at each limit.
func (q *queue) lengths() map[*limit]int {
	lengths := map[*limit]int{}
	for _, flow := range q.flows {
		lengths[flow.blocker.limit] += int(flow.length)
	}
	return lengths
}

// add queues a waiter. If it starts a new flow, blocker is the limit that has no room for it.
func (q *queue) add(w *waiter, blocker *Limit) {
	if q.flows == nil {
		q.flows, q.gates = map[flowID]*flow{}, map[*limit]gateSet{}
	}
	id := w.gate.flowID()
	q.waiting++
	id.gate.waiting++
	if id.gate.waiting == 1 {
		q.waitingGatesAt(id.gate)[id.gate] = struct{}{}
	}
	f := q.flows[id]
	if f == nil {
		f = &flow{flowID: id, blocker: blocker}
		q.flows[id] = f
		f.insert(w)
		q.makeReady(f)
	} else if f.insert(w); f.head == w {
		q.recheck(f)
	}
}

func (q *queue) remove(w *waiter) {
	f := w.flow
	wasHead := f.head == w
	f.unlink(w)
	q.waiting--
	f.gate.waiting--
	if f.gate.waiting == 0 {
		delete(q.waitingGatesAt(f.gate), f.gate)
	}
	switch {
	case f.head == nil:
		q.detach(f)
		delete(q.flows, f.flowID)
	case wasHead:
		q.recheck(f)
	}
}

// recheck has dispatch look at a flow again, because its head has changed.
func (q *queue) recheck(f *flow) {
	q.detach(f)
	q.makeReady(f)
}

func (q *queue) makeReady(f *flow) {
	f.rank = rank{f.gate.config.Priority, f.head.seq}
	heap.Push(&q.ready, f)
}

// detach takes a flow out of its line or the ready heap. If it was first at its limit, the next flow there
// becomes ready.
func (q *queue) detach(f *flow) {
	first := f.index == 0
	if f.line == nil {
		heap.Remove(&q.ready, f.index)
		first = true
	} else {
		q.leaveLine(f)
	}
	if first {
		q.wakeFirst(f.blocker.limit, f.blockerKey())
	}
}

// wakeFirst makes the first flow in a line ready, if there is one.
func (q *queue) wakeFirst(at *limit, key string) {
	if line := at.lines[at.lineKey(key)]; line != nil {
		first := line.flows[0]
		q.leaveLine(first)
		q.makeReady(first)
	}
}

func (q *queue) leaveLine(f *flow) {
	line := f.line
	if f.index == 0 {
		q.setDue(line, UntilRelease)
	}
	heap.Remove(&line.flows, f.index)
	f.line = nil
	if len(line.flows) == 0 {
		delete(line.limit.lines, line.key)
	}
}

// joinLine moves the first ready flow to the line of a limit, where it has the given wait. If it leaves
// another limit, the next flow there becomes ready.
func (q *queue) joinLine(now Instant, at *Limit, wait time.Duration) {
	f := heap.Pop(&q.ready).(*flow)
	if !f.blocker.sameLine(at) {
		q.wakeFirst(f.blocker.limit, f.blockerKey())
	}
	key := at.lineKey(at.keyOf(f.key))
	f.blocker, f.line = at, at.lines[key]
	if f.line == nil {
		if at.lines == nil {
			at.lines = map[string]*line{}
		}
		f.line = &line{limit: at.limit, key: key, due: UntilRelease}
		at.lines[key] = f.line
	}
	heap.Push(&f.line.flows, f)
	if f.index > 0 {
		return
	}
	if wait < UntilRelease {
		wait = now + min(wait, horizon)
	}
	q.setDue(f.line, wait)
}

// setDue sets when a line's first flow is to be checked. UntilRelease means at no set time.
func (q *queue) setDue(l *line, due Instant) {
	if l.due != UntilRelease {
		heap.Remove(&q.timedLines, l.index)
	}
	l.due = due
	if due != UntilRelease {
		heap.Push(&q.timedLines, l)
	}
}

// dispatch admits every waiter that can pass now, in order, and sets the timer for the next.
func (q *queue) dispatch(now Instant) {
	for len(q.timedLines) > 0 && q.timedLines[0].due <= now {
		q.wakeFirst(q.timedLines[0].limit, q.timedLines[0].key)
	}
	for len(q.ready) > 0 {
		w := q.ready[0].head
		switch blocker, wait := w.nextBlocker(now); {
		case blocker == nil:
			q.admit(now, w)
		case wait == Never || blocker.spec.NoWait:
			w.err = blocker.refuse(w.gate.key, wait, ErrLimited)
			q.remove(w)
			w.signal <- struct{}{}
		default:
			q.joinLine(now, blocker, wait)
		}
	}
	q.setTimer(now)
}

func (q *queue) admit(now Instant, w *waiter) {
	w.gate.take(now, w.seq)
	w.at, w.admitted, w.from = now, true, w.flow.blocker
	if w.gate.gate.local == nil {
		w.countWait(now)
	} else {
		q.startAsking(w)
	}
	q.remove(w)
	w.signal <- struct{}{}
}

func (q *queue) setTimer(now Instant) {
	var timerAt Instant
	if len(q.timedLines) > 0 {
		timerAt = q.timedLines[0].due
	}
	switch {
	case timerAt == q.timerAt:
	case timerAt == 0:
		q.timer.Stop()
	case q.timer == nil:
		q.timer = time.AfterFunc(timerAt-now, q.wake)
	default:
		q.timer.Reset(timerAt - now)
	}
	q.timerAt = timerAt
}
