package quote

import (
	"cmp"
	"container/heap"
	"slices"
	"time"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx"
)

const (
	// Rounds follow news, no closer together than roundGap, and come every tick without it.
	roundGap = 10 * time.Millisecond
	tick     = 100 * time.Millisecond
	// scanEvery is how often the account's open orders are searched for quotes of an earlier run.
	scanEvery = 500 * time.Millisecond
	// staleGrace is how long the trader may be stale before all is pulled. Nothing new is sent meanwhile.
	staleGrace = time.Second
	// startGrace takes its place at first, since a trader is stale until its streams have opened.
	startGrace = 10 * time.Second
	// stuckAfter is how long the outcome of a change may stay unknown before its order is cancelled.
	stuckAfter = 10 * time.Second
	// exposedFor is how long an order that is about to be run over waits for a modify, where cancels are not free.
	exposedFor = 3 * time.Second
	// spareSlots is what is left to other orders of the account's cap on open ones.
	spareSlots = 5
)

func (q *Quoter) run() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-q.news:
		case <-ticker.C:
		case <-q.account.Trader.Done():
			q.stop()
			return
		}
		if q.round(time.Now()) {
			q.clear()
			return
		}
		sleep(q.alive, roundGap)
	}
}

// round sends what stands between the orders and the ladders: first whatever lowers the risk, and
// then the best changes that the pace allows. It reports whether the Quoter is closing and has no orders left.
func (q *Quoter) round(now time.Time) (cleared bool) {
	stale, closing := q.account.Trader.Stale(), q.isClosing()
	watch := q.deadMan.watch(now)
	improve := !stale && (watch.armed || q.cfg.NoHeartbeat)
	if !stale {
		q.pullAt = now.Add(staleGrace)
	}
	if !now.Before(q.scanAt) || closing {
		q.scan(now)
	}
	if stale || watch.fencing { // it may learn of any number of orders before the next round
		q.scanAt = now
	}
	markets := q.list()
	q.pace.begin(now)
	q.queue, cleared = q.queue[:0], closing && !watch.fencing && !q.unsure
	for _, m := range markets {
		m.mu.Lock()
		q.review(m, q.stateOf(m, closing, watch.abandoned, now), improve, now)
		cleared = cleared && m.bids.front() == farthest && m.asks.front() == farthest
		m.mu.Unlock()
	}
	q.improve(now)
	q.retreat(markets, now)
	q.sendCancels()
	return cleared
}

// review makes a market safe and, if it may be improved, queues its sides. Its lock is held.
func (q *Quoter) review(m *market, state State, improve bool, now time.Time) {
	m.enter(state)
	for _, s := range m.sides() {
		q.makeSafe(s, now)
		if state != Quoting || !improve {
			continue
		}
		if c, ok := q.plan.best(q.slots > 0); ok {
			q.queue = append(q.queue, candidate{s, c.gain})
		}
		q.noteExposure(s, now)
	}
}

func (q *Quoter) stateOf(m *market, closing, abandoned bool, now time.Time) State {
	switch {
	case closing || m.state == Pulled:
		return Pulled
	case abandoned || now.Sub(m.renewed) >= q.cfg.MaxAge:
		return Expired
	case !now.Before(q.pullAt):
		return Stale
	case len(m.bids.levels)+len(m.asks.levels) == 0:
		return Inherited
	}
	return Quoting
}

// scan compares the quoter's orders with the trader's list of those that may be on the book.
func (q *Quoter) scan(now time.Time) {
	open := q.account.Trader.OpenOrders()
	q.scanAt, q.slots = now.Add(scanEvery), int(q.account.Budget.Tier().AccountOrders())-spareSlots-len(open)
	q.unsure = false
	unclaimed := make(map[model.ClientOrderIndex]*tx.Order, len(open))
	for _, handle := range open {
		switch q.ownerOf(handle) {
		case ownerUs, ownerNone:
			unclaimed[handle.ClientIndex()] = handle
		case ownerUnknown: // nobody may be looking after it, and then it counts against the ladder
			q.scanAt, q.slots, q.unsure = now, 0, true
			signal(q.unowned)
		case ownerOther:
		}
	}
	for _, m := range q.list() {
		m.mu.Lock()
		for _, o := range slices.Concat(m.bids.orders, m.asks.orders) {
			// The trader can know that an order is gone minutes before it knows whether it was ever placed.
			o.ended = o.ended || o.cancelling() && unclaimed[o.index] == nil
			if !o.ended {
				delete(unclaimed, o.index)
			}
		}
		m.mu.Unlock()
	}
	for _, handle := range unclaimed {
		q.adopt(handle, now)
	}
}

// adopt takes over a quote that an earlier run left.
func (q *Quoter) adopt(handle *tx.Order, now time.Time) {
	state := handle.State()
	listed, err := q.account.Markets.ByID(state.Market)
	if err != nil || state.Final() || state.TimeInForce != model.PostOnly {
		return
	}
	m := q.market(listed, now)
	m.mu.Lock()
	defer m.mu.Unlock()
	o := &order{side: m.side(state.Side), index: handle.ClientIndex(), handle: handle, orphan: q.ownerOf(handle) != ownerUs}
	o.show(&state)
	o.base, o.side.orders = o.filled, append(o.side.orders, o)
	q.running.Go(func() { q.follow(o, handle) })
}

// makeSafe takes off a side whatever its ladder does not ask for, however scarce the budget is. If
// the side is being quoted, it leaves the plan loaded with it.
func (q *Quoter) makeSafe(s *side, now time.Time) {
	state := s.market.state
	for _, o := range s.orders {
		if state != Quoting && state != Inherited || o.orphan || !o.changing.IsZero() && now.Sub(o.changing) > stuckAfter {
			q.cancel(o)
		}
	}
	if state != Quoting {
		s.exposedSince = time.Time{}
		return
	}
	for p := &q.plan; ; {
		p.load(s, now, q.pace.scarce())
		o := p.surplus()
		if excess := p.excess(); o == nil && excess > 0 {
			c, ok := p.trim(excess)
			o = c.order
			switch {
			case !ok:
			case o.idle() && q.pace.take(c.gain):
				q.send(s, c, true, now)
				continue
			case !o.idle() && now.Sub(o.changing) < sendWithin:
				return // it can be modified in a moment
			}
		}
		if o == nil || !q.cancel(o) {
			return
		}
	}
}

// improve sends changes, the most valuable first, for as long as the pace allows.
func (q *Quoter) improve(now time.Time) {
	heap.Init(&q.queue)
	for len(q.queue) > 0 {
		top := &q.queue[0]
		s := top.side
		s.market.mu.Lock()
		q.plan.load(s, now, q.pace.scarce())
		c, ok := q.plan.best(q.slots > 0)
		ok = ok && s.market.state == Quoting
		// After a send the side stays on top, until its next change proves to be worth less.
		stillBest, refused := ok && c.gain >= top.gain, false
		if stillBest {
			refused = !q.pace.take(c.gain)
			if !refused {
				q.send(s, c, c.order != nil && c.order == q.plan.exposed(), now)
			}
		}
		s.market.mu.Unlock()
		switch {
		case refused:
			return
		case !ok:
			heap.Pop(&q.queue)
		case !stillBest:
			top.gain = c.gain
			heap.Fix(&q.queue, 0)
		}
	}
}

func (q *Quoter) noteExposure(s *side, now time.Time) {
	if q.plan.exposed() == nil {
		s.exposedSince = time.Time{}
	} else if s.exposedSince.IsZero() {
		s.exposedSince = now
	}
}

// retreat cancels the orders that are about to be run over, and that no modify has rescued. Where the
// volume quota is what is short, a cancel is free, so it goes at once.
func (q *Quoter) retreat(markets []*market, now time.Time) {
	patience := exposedFor
	if q.pace.highVolume && q.pace.scarce() {
		patience = 0
	}
	for _, m := range markets {
		m.mu.Lock()
		for _, s := range m.sides() {
			if s.exposedSince.IsZero() || now.Sub(s.exposedSince) < patience {
				continue
			}
			q.plan.load(s, now, q.pace.scarce())
			// Where cancels take the orders' room, a queue of them would shut out the address's other orders.
			if o := q.plan.exposed(); o != nil && (q.pace.highVolume || len(q.leaving) == 0 && q.account.Trader.Headroom().Queued == 0) {
				q.cancel(o)
			}
		}
		m.mu.Unlock()
	}
}

// candidate is a side, and the worth of its best change.
type candidate struct {
	side *side
	gain float64
}

// candidates is a heap with the most valuable on top.
type candidates []candidate

func (c candidates) Len() int           { return len(c) }
func (c candidates) Less(i, j int) bool { return cmp.Less(c[j].gain, c[i].gain) }
func (c candidates) Swap(i, j int)      { c[i], c[j] = c[j], c[i] }
func (c *candidates) Push(x any)        { *c = append(*c, x.(candidate)) }
func (c *candidates) Pop() any          { *c = (*c)[:len(*c)-1]; return nil }
