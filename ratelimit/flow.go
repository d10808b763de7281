package ratelimit

import "slices"

// rank orders waiters: by priority, and then by arrival.
type rank struct {
	priority int
	seq      uint64
}

func (a rank) before(b rank) bool {
	return a.priority > b.priority || a.priority == b.priority && a.seq < b.seq
}

// flowID identifies a flow: one gate and, if the gate is keyed, one key.
type flowID struct {
	gate  *gate
	key   string
	parts string // of a joined gate: all its gates and their keys. gate is then the first of them
}

func (g Gate) flowID() flowID {
	switch {
	case g.gate.joined != nil:
		return g.gate.joined.flowID()
	case g.gate.keyed:
		return flowID{gate: g.gate, key: g.key}
	}
	return flowID{gate: g.gate}
}

// flow is a first-in, first-out list of waiters that all need the same limits. Only its head can pass
// next, so the queue orders flows and not waiters. A long flow then costs no more than a short one.
type flow struct {
	flowID
	head, tail *waiter
	length     int64
	n          int64   // the total cost of its waiters
	costs      []int64 // of a joined gate: that total for each limit

	rank    rank   // of its head, as of when the flow was last made ready
	blocker *Limit // the limit that it waits at, or last waited at
	line    *line  // nil while it is ready
	index   int    // in its line's heap, or in the ready heap
}

// insert adds a waiter at the end. One that a Store has refused goes back to its place by arrival.
func (f *flow) insert(w *waiter) {
	w.flow, w.prev = f, f.tail
	if w.refusedBy != nil {
		for w.prev, w.next = nil, f.head; w.next != nil && w.next.seq < w.seq; {
			w.prev, w.next = w.next, w.next.next
		}
	}
	*f.after(w.prev), *f.before(w.next) = w, w
	f.count(w, 1)
}

func (f *flow) unlink(w *waiter) {
	*f.after(w.prev), *f.before(w.next) = w.next, w.prev
	w.flow, w.prev, w.next = nil, nil, nil
	f.count(w, -1)
}

// count adds a waiter to the flow's sums or, with a sign of -1, takes it out.
func (f *flow) count(w *waiter, sign int64) {
	f.length += sign
	f.n += sign * w.gate.n
	if f.parts == "" {
		return
	}
	if f.costs == nil {
		f.costs = make([]int64, len(w.gate.gate.limits))
	}
	for i := range f.costs {
		f.costs[i] += sign * w.gate.gate.limits[i].cost
	}
}

// blockerKey returns the key under which the flow waits, or last waited, at its blocker.
func (f *flow) blockerKey() string { return f.blocker.keyOf(f.key) }

// after returns the link to whoever follows w; nil stands for the front of the flow.
func (f *flow) after(w *waiter) **waiter {
	if w == nil {
		return &f.head
	}
	return &w.next
}

// before returns the link to whoever precedes w; nil stands for the end of the flow.
func (f *flow) before(w *waiter) **waiter {
	if w == nil {
		return &f.tail
	}
	return &w.prev
}

// units returns how much the flow's waiters will take from a limit.
func (f *flow) units(of *Limit) int64 {
	g := f.head.gate.gate
	i := g.index(of)
	if i < 0 {
		return 0
	}
	switch terms := &g.limits[i]; {
	case f.parts != "":
		return f.costs[i]
	case terms.fixed:
		return terms.cost * f.length
	}
	return f.n
}

// precedes reports whether all of h's waiters pass before a new request to g under the same key. They do
// if their priority is no lower, and they need no limit that g lacks.
func (h *gate) precedes(g *gate) bool {
	return h.config.Priority >= g.config.Priority &&
		!slices.ContainsFunc(h.limits, func(l Limit) bool { return g.find(l.limit) == nil })
}

func (f *flow) Less(other *flow) bool { return f.rank.before(other.rank) }
func (f *flow) SetIndex(i int)        { f.index = i }

// line holds the flows that wait at one limit under one key, best rank first.
type line struct {
	limit *limit
	key   string
	flows indexedHeap[*flow]
	due   Instant // when the first flow's wait is over; UntilRelease keeps it off the timer
	index int     // in the queue's heap of timed lines
}

func (l *line) Less(other *line) bool { return l.due < other.due }
func (l *line) SetIndex(i int)        { l.index = i }

// indexedHeap is a [container/heap] whose items know their position, so that any can be removed.
type indexedHeap[T interface {
	Less(T) bool
	SetIndex(int)
}] []T

func (h indexedHeap[T]) Len() int           { return len(h) }
func (h indexedHeap[T]) Less(i, j int) bool { return h[i].Less(h[j]) }

func (h indexedHeap[T]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].SetIndex(i)
	h[j].SetIndex(j)
}

func (h *indexedHeap[T]) Push(item any) {
	item.(T).SetIndex(len(*h))
	*h = append(*h, item.(T))
}

func (h *indexedHeap[T]) Pop() any {
	last := len(*h) - 1
	item := (*h)[last]
	*h = slices.Delete(*h, last, last+1)
	return item
}
