package ratelimit

import "time"

const (
	// nearStore is the round trip below which asking for one waiter at a time keeps up with any queue.
	nearStore = 50 * time.Microsecond
	// widestPipeline is enough for 100,000 requests a second with the Store 10 ms away.
	widestPipeline = 1024
	// maxRefusals is how often the Store may refuse a waiter before it asks alone, so that those behind it
	// cannot overtake it for ever.
	maxRefusals = 3
)

// pipeline bounds how many waiters from one line ask the [Store] at once. If they asked one at a time, the
// line would move once a round trip. If all asked at once, most would be refused. So the bound adapts as a
// congestion window does: it grows by one with each grant, and falls with a refusal.
type pipeline struct {
	asking   int
	extra    int // how many may ask beside the first
	priority int // the highest among those asking
}

// blocks reports whether a request has to wait for an answer before it may ask. One with a higher priority
// than all that are asking never does.
func (p pipeline) blocks(priority int) bool { return p.asking > p.extra && priority <= p.priority }

// adapt takes in one answer, which came after the given round trip.
func (p *pipeline) adapt(a storeAnswer, roundTrip time.Duration) {
	switch {
	case a.failed:
		p.extra = widestPipeline // so that the other waiters fail together, not one timeout after another
	case a.err != nil:
	case a.blocker != nil && a.wait > roundTrip:
		p.extra = 0 // the limit holds the line up, not the round trip
	case a.blocker != nil:
		p.extra = max(p.extra-1, 0)
	case roundTrip > nearStore:
		p.extra = min(p.extra+1, widestPipeline)
	}
}

// startAsking counts a waiter that leaves its line to ask the Store.
func (q *queue) startAsking(w *waiter) {
	all, key := &w.from.pipelines, w.lineKey()
	p, known := all.byKey[key]
	if !known {
		all.prune(func(key string, p pipeline) bool { return p.asking == 0 && w.from.lines[key] == nil })
	}
	if priority := w.gate.gate.config.Priority; p.asking == 0 || priority > p.priority {
		p.priority = priority
	}
	if w.refusals >= maxRefusals {
		p.extra = 0
	}
	p.asking++
	q.asking++
	all.byKey[key] = p
}

// stopAsking lets the line move on, after an answer or without one.
func (q *queue) stopAsking(w *waiter, a storeAnswer, roundTrip time.Duration) {
	all, key := &w.from.pipelines, w.lineKey()
	p := all.byKey[key]
	p.asking--
	q.asking--
	p.adapt(a, roundTrip)
	all.byKey[key] = p
	q.wakeFirst(w.from.limit, key)
}
