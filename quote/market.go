package quote

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx"
)

// market is one market's ladder and orders. It has a lock of its own, so that Set never waits for
// the planning of other markets. The lock guards its sides and their orders too.
type market struct {
	model.Market // for its id and its ticks, which do not change

	mu         sync.Mutex
	bounds     bounds
	state      State
	renewed    time.Time // the last Set, or else when the first order was taken over
	bids, asks side
	err        error // of the latest change, if it failed
}

func newMarket(m model.Market, now time.Time) *market {
	k := &market{Market: m, state: Inherited, renewed: now}
	k.bids = side{market: k, side: model.Buy, opposite: &k.asks}
	k.asks = side{market: k, side: model.Sell, opposite: &k.bids}
	return k
}

func (m *market) sides() [2]*side { return [...]*side{&m.bids, &m.asks} }

func (m *market) side(s model.Side) *side {
	if s == model.Buy {
		return &m.bids
	}
	return &m.asks
}

// enter changes the market's state. If it is to be quoted again, the cancels that have yet to leave are taken back.
func (m *market) enter(state State) {
	if state == Quoting && m.state != Quoting {
		for _, o := range slices.Concat(m.bids.orders, m.asks.orders) {
			if o.recall != nil {
				o.recall()
			}
		}
	}
	m.state = state
}

// side is the levels that are wanted on one side of a market, and the orders that stand for them.
type side struct {
	market   *market
	opposite *side
	side     model.Side

	levels []level // best first
	asked  int64   // their total size
	orders []*order
	holds  map[int]hold // by rank

	exposedSince time.Time // zero unless its best order is about to be run over
	wobbled      time.Time // when asked last changed by a hair
	shaveUntil   time.Time
}

// set takes in a new ladder, and starts the count of fills afresh.
func (s *side) set(levels []level, now time.Time) {
	var asked int64
	for i := range levels {
		asked += levels[i].size
	}
	if step := max(asked-s.asked, s.asked-asked); step > 0 && step <= asked/shaveDivisor {
		if now.Sub(s.wobbled) < shaveFor {
			s.shaveUntil = now.Add(shaveFor)
		}
		s.wobbled = now
	}
	s.levels, s.asked = levels, asked
	s.orders = slices.DeleteFunc(s.orders, func(o *order) bool { return o.ended })
	for _, o := range s.orders {
		o.base = o.filled
	}
}

// stake returns the most that can have filled since the last Set, whatever comes of what is on its way.
func (s *side) stake() (size int64) {
	for _, o := range s.orders {
		size += o.stake()
	}
	return size
}

// front returns the best depth at which one of the side's orders may be resting.
func (s *side) front() depth {
	front := farthest
	for _, o := range s.orders {
		if !o.ended {
			front = min(front, o.shown.depth, o.target.depth)
		}
	}
	return front
}

// terms are an order's price and its total size, fills included.
type terms struct {
	depth depth
	total int64
}

// order is one of the quoter's orders.
type order struct {
	side   *side
	index  model.ClientOrderIndex
	handle *tx.Order // nil for a moment after it is placed
	rank   int       // of the level that it was last sent to
	orphan bool      // it is a revoked key's

	shown  terms // by the venue; the zero total until it has shown the order
	target terms // what the change on its way asks for, and otherwise shown
	filled int64
	base   int64 // what had filled by the last Set

	changing time.Time          // when the change on its way began; zero if there is none
	recall   context.CancelFunc // takes back its cancel, if that has yet to leave; nil unless it is being cancelled
	// An order that ends with fills, or may have, stays until the next Set, to count them and to keep its level from being filled again.
	ended bool
}

func (o *order) stake() int64 { return max(o.shown.total, o.target.total, o.filled) - o.base }

func (o *order) cancelling() bool { return o.recall != nil && !o.ended }

// idle reports whether the order rests, with nothing on its way for it.
func (o *order) idle() bool { return !o.ended && o.recall == nil && o.changing.IsZero() }

// show takes in the order's state at the venue.
func (o *order) show(state *model.Order) {
	m := &o.side.market.Market
	// These are the venue's own figures, so they are on its ticks.
	price, _ := m.PriceTicks(state.Price)
	total, _ := m.SizeTicks(state.Size)
	o.filled, _ = m.SizeTicks(state.Filled)
	o.shown = terms{depthOf(state.Side, price), total}
	if o.changing.IsZero() {
		o.target = o.shown
	}
}

// hold keeps a level from being tried again too soon after a failure.
type hold struct {
	until time.Time
	wait  time.Duration
	upTo  depth // a level that has moved behind this is not held
}

const firstHold, longestHold = time.Second, time.Minute

// fail holds a level for twice as long as the last time.
func (s *side) fail(rank int, upTo depth, now time.Time) {
	if s.holds == nil {
		s.holds = map[int]hold{}
	}
	wait := min(max(2*s.holds[rank].wait, firstHold), longestHold)
	s.holds[rank] = hold{now.Add(wait), wait, upTo}
}

func (s *side) held(rank int, now time.Time) bool {
	h, ok := s.holds[rank]
	return ok && now.Before(h.until) && s.levels[rank].depth <= h.upTo
}
