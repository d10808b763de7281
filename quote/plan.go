package quote

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// The cost of a side is the sum, over its levels, of weight × error². The error is the distance in
// basis points between the nth level and the nth best order, and a change is worth the cost that it
// removes. So when a ladder shifts by one step, the best change moves the last order to the front.
const (
	// missingError is the error that a level with no order counts as.
	missingError = 50
	// exposedShare is how much of its distance from the middle a quote has lost when it is about to be run over.
	exposedShare = 0.9
	// leastGain is the worth of a change that the cost does not favour, but that the ladder needs.
	leastGain = 1e-9

	// A size that is worked out from the price changes by a hair at each Set, and each fall would take
	// a send, to stay within what was asked. While sends are scarce, such a side is quoted 0.5% short.
	shaveDivisor = 200
	shaveFor     = 2 * time.Minute
)

// change is one order to place or modify.
type change struct {
	order *order // nil to place one
	rank  int    // of the level that it is for
	to    terms
	gain  float64
}

// plan compares one side's orders with its levels. It is reused from side to side, to save allocating.
type plan struct {
	*side
	now   time.Time
	shave bool

	ranked  []*order // best first, as they will be once what is on its way has taken effect
	serves  []int    // for each of those, the rank of the level that it is at, or -1
	served  []bool   // for each level, whether an order is at it
	strays  []int    // the places in ranked of the idle orders that are at no level
	room    int64    // what may be added to the stake
	against depth    // the front of the other side

	// Running totals of the orders' costs: as they are, each one rank lower, and each one higher.
	level, lower, higher []float64
}

// load starts on a side. Orders are matched to levels as a set: any order may serve any level.
func (p *plan) load(s *side, now time.Time, scarce bool) {
	p.side, p.now, p.shave = s, now, scarce && now.Before(s.shaveUntil)
	p.room, p.against = p.wanted(s.asked)-s.stake(), s.opposite.front()
	slices.SortStableFunc(s.orders, func(a, b *order) int { return cmp.Compare(a.target.depth, b.target.depth) })
	p.ranked, p.serves, p.strays = p.ranked[:0], p.serves[:0], p.strays[:0]
	p.served = append(p.served[:0], make([]bool, len(s.levels))...)
	rank := 0
	for _, o := range s.orders {
		if o.cancelling() {
			continue
		}
		at := o.target.depth
		for rank < len(s.levels) && s.levels[rank].off(at) > s.levels[rank].tolerance {
			rank++
		}
		if rank < len(s.levels) && -s.levels[rank].off(at) <= s.levels[rank].tolerance && !p.inTheWay(at) {
			p.serves, p.served[rank] = append(p.serves, rank), true
			rank++
		} else if p.serves = append(p.serves, -1); o.idle() {
			p.strays = append(p.strays, len(p.ranked))
		}
		p.ranked = append(p.ranked, o)
	}
}

// inTheWay reports whether an order keeps the other side from its best level.
func (p *plan) inTheWay(at depth) bool {
	return len(p.opposite.levels) > 0 && at.crosses(p.opposite.levels[0].depth)
}

func (p *plan) wanted(size int64) int64 {
	if p.shave {
		return size - size/shaveDivisor
	}
	return size
}

// size returns the size to quote at a level.
func (p *plan) size(rank int) int64 { return max(p.wanted(p.levels[rank].size), p.levels[rank].least) }

// cost returns what it costs to have a quote at some depth as the side's nth best.
func (p *plan) cost(at depth, rank int) float64 {
	if rank < 0 || rank >= len(p.levels) {
		return 0
	}
	l := &p.levels[rank]
	if off := l.off(at); math.Abs(off) > l.tolerance {
		return l.weight * off * off
	}
	return 0
}

// missing returns the cost of having no order for a level. It falls more slowly with the rank than
// an error does. An order is placed once and then stays, and deep levels would otherwise never get one.
func (p *plan) missing(rank int) float64 {
	return missingError * missingError * p.levels[rank].weight * float64(rank+1)
}

func (p *plan) sumCosts() {
	p.level, p.lower, p.higher = append(p.level[:0], 0), append(p.lower[:0], 0), append(p.higher[:0], 0)
	for i, o := range p.ranked {
		p.level = append(p.level, p.level[i]+p.cost(o.target.depth, i))
		p.lower = append(p.lower, p.lower[i]+p.cost(o.target.depth, i+1))
		p.higher = append(p.higher, p.higher[i]+p.cost(o.target.depth, i-1))
	}
}

// moveGain returns the cost that is removed by moving the order at one place in ranked to a depth,
// ahead of the order at another. Those in between shift by one rank.
func (p *plan) moveGain(from, before int, to depth) float64 {
	if from < before {
		return p.level[before] - p.level[from] - (p.higher[before] - p.higher[from+1]) - p.cost(to, before-1)
	}
	return p.level[min(from+1, len(p.ranked))] - p.level[before] - (p.lower[from] - p.lower[before]) - p.cost(to, before)
}

// best returns the most valuable change that is safe to send, if there is one.
func (p *plan) best(mayPlace bool) (best change, ok bool) {
	consider := func(o *order, rank int, gain float64) {
		gain = max(gain, leastGain)
		if gain > best.gain {
			if to, ok := p.fit(o, rank); ok {
				best = change{o, rank, to, gain}
			}
		}
	}
	p.sumCosts()
	n, before, stray := len(p.ranked), 0, 0
	for rank := range p.levels {
		if p.served[rank] {
			continue
		}
		to := p.levels[rank].depth
		for before < n && p.ranked[before].target.depth < to {
			before++
		}
		if mayPlace && n < len(p.levels) {
			consider(nil, rank, p.missing(n)+p.moveGain(n, before, to))
		}
		// Of the strays, only the two around the level and the two at the ends can be the best to move.
		for stray < len(p.strays) && p.strays[stray] < before {
			stray++
		}
		for _, i := range [...]int{stray, stray - 1, 0, len(p.strays) - 1} {
			if i >= 0 && i < len(p.strays) {
				consider(p.ranked[p.strays[i]], rank, p.moveGain(p.strays[i], before, to))
			}
		}
	}
	for i, o := range p.ranked {
		if rank := p.serves[i]; rank >= 0 && o.idle() {
			size := p.levels[rank].size
			to, ok := p.fit(o, rank)
			if by := max(to.total-o.shown.total, o.shown.total-to.total); ok && by > size-p.wanted(size) {
				off := missingError * min(float64(by)/float64(size), 1)
				consider(o, rank, p.levels[rank].weight*off*off)
			}
		}
	}
	return best, best.gain > 0
}

// fit returns the terms on which an order, or a new one, may be sent to a level: as much of its size
// as the side has room for.
func (p *plan) fit(o *order, rank int) (to terms, ok bool) {
	l := &p.levels[rank]
	var base, own, filled int64
	if o != nil {
		base, own, filled = o.base, o.stake(), o.filled
	}
	to = terms{l.depth, base + min(p.size(rank), own+max(p.room, 0))}
	return to, to.total >= l.least && to.total > filled && !l.depth.crosses(p.against) && !p.held(rank, p.now)
}

// surplus returns an order to cancel, if the side has more orders than levels.
func (p *plan) surplus() *order {
	if len(p.ranked) <= len(p.levels) {
		return nil
	}
	var last *order
	for i, o := range p.ranked {
		switch {
		case o.ended || p.serves[i] >= 0:
		case len(p.levels) == 0 || o.target.depth < p.levels[0].depth:
			return o
		default:
			last = o
		}
	}
	return last
}

// excess returns by how much the stake will be above what was asked, once what is on its way has taken effect.
func (p *plan) excess() int64 {
	excess := -p.asked
	for _, o := range p.orders {
		if o.cancelling() {
			excess += o.filled - o.base
		} else {
			excess += max(p.expected(o), o.filled) - o.base
		}
	}
	return excess
}

// expected returns the total size that an order is about to have. A modify that is overdue may be
// lost, so it is not counted on to make the order smaller.
func (p *plan) expected(o *order) int64 {
	if !o.changing.IsZero() && p.now.Sub(o.changing) > 2*sendWithin {
		return max(o.target.total, o.shown.total)
	}
	return o.target.total
}

// trim returns the order that is most above its level's size. If a modify can cut it down, by all of
// an excess where that leaves half of the level, trim returns that too.
func (p *plan) trim(excess int64) (c change, ok bool) {
	most := int64(math.MinInt64)
	for i, o := range p.ranked {
		if o.ended { // these are all that a side with no levels has left
			continue
		}
		rank := p.serves[i]
		if rank < 0 {
			rank = min(i, len(p.levels)-1)
		}
		if over := p.expected(o) - o.base - p.size(rank); over >= most {
			most, c = over, change{order: o, rank: rank, to: o.target, gain: urgent}
		}
	}
	if c.order == nil {
		return c, false
	}
	o, size := c.order, p.size(c.rank)
	if cut := o.target.total - o.base - excess - (p.asked - p.wanted(p.asked)); cut >= size/2 {
		size = min(size, cut)
	}
	c.to.total = max(o.base+size, p.market.bounds.least(c.to.depth.price()))
	return c, c.to.total < o.target.total && c.to.total > o.filled
}

// exposed returns the side's best order if the price is about to run over it: it has lost most of
// its distance from the middle of the ladder or, if that has one side, is far ahead of it.
func (p *plan) exposed() *order {
	if len(p.strays) == 0 || len(p.levels) == 0 {
		return nil
	}
	o, best := p.ranked[p.strays[0]], &p.levels[0]
	limit := float64(missingError)
	if others := p.opposite.levels; len(others) > 0 {
		limit = -best.off(-others[0].depth) / 2 * exposedShare
	}
	if -best.off(o.shown.depth) < limit {
		return nil
	}
	return o
}
