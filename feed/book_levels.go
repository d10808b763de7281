package feed

import (
	"cmp"
	"slices"
)

// rankedLevel is a price level. Its rank is the price for a bid and minus the price for an ask, so that higher
// is better on both sides.
type rankedLevel struct{ rank, size int64 }

// sortedLevels is one side of a book, worst level first. Most changes are near the best price, so with that at
// the end of the slice they move few levels.
type sortedLevels []rankedLevel

// change is a level's new size, where zero deletes the level. The field at is its index, which apply finds.
type change struct {
	rankedLevel
	at int
}

// growth returns 1 for a change that adds a level, and -1 for one that deletes a level.
func (c *change) growth() int { return 2*int(min(c.size, 1)) - 1 }

// apply makes the changes, and moves each level at most once. It overwrites the slice of changes.
func (l sortedLevels) apply(changes []change) sortedLevels {
	// Resize in place, and set aside what adds or deletes a level.
	edits, offset, end := changes[:0], 0, len(l)
	for _, c := range bestFirst(changes) {
		c.at = l[:end].search(c.rank)
		found := c.at < end && l[c.at].rank == c.rank
		if found != (c.size > 0) {
			edits = append(edits, c)
			offset += c.growth()
		} else if found {
			l[c.at].size = c.size
		}
		end = c.at
	}

	// The levels between two edits move as one block, by the total growth of the edits below them.
	length, grown := len(l), len(l)+offset
	l = slices.Grow(l, max(offset, 0))[:max(length, grown)]
	moveAbove := func(i int) {
		start, end := edits[i].at+(1-edits[i].growth())/2, length
		if i > 0 {
			end = edits[i-1].at
		}
		copy(l[start+offset:], l[start:end])
	}
	for i := range edits { // blocks that move up go highest first, so that none overwrites another
		if offset > 0 {
			moveAbove(i)
		}
		offset -= edits[i].growth()
	}
	for i := len(edits) - 1; i >= 0; i-- { // blocks that move down go lowest first
		if e := &edits[i]; e.size > 0 {
			l[e.at+offset] = e.rankedLevel
		}
		offset += edits[i].growth()
		if offset < 0 {
			moveAbove(i)
		}
	}
	return l[:grown]
}

// search returns how many levels are below a rank. It is an exponential search from the top, so a rank near
// the best price is found as fast in a deep book as in a thin one.
func (l sortedLevels) search(rank int64) int {
	top := len(l) - 1
	if top < 0 || l[top].rank < rank {
		return top + 1
	}
	if top == 0 || l[top-1].rank < rank { // as in a dense update
		return top
	}
	span := 64
	for span <= top && l[top-span].rank >= rank {
		top, span = top-span, 4*span
	}
	// The level at top is never below the rank. Each step narrows the span under it to a quarter. It uses
	// arithmetic and not branches, which the processor could not predict here.
	below := func(i int) int { return int(uint64(l[max(i, 0)].rank-rank) >> 63) }
	for span >>= 2; span > 0; span >>= 2 {
		top -= span * (3 - below(top-span) - below(top-2*span) - below(top-3*span))
	}
	return max(top, 0)
}

// bestFirst sorts changes, and keeps the last of any for one price. The venue sends them sorted.
func bestFirst(changes []change) []change {
	for i := 1; i < len(changes); i++ {
		if changes[i-1].rank <= changes[i].rank {
			slices.Reverse(changes)
			slices.SortStableFunc(changes, func(a, b change) int { return cmp.Compare(b.rank, a.rank) })
			return slices.CompactFunc(changes, func(a, b change) bool { return a.rank == b.rank })
		}
	}
	return changes
}

// best returns the best levels, or all of them if depth is below 1. A price is sign times its rank.
func (l sortedLevels) best(depth int, sign int64) []Ticks {
	if depth < 1 || depth > len(l) {
		depth = len(l)
	}
	levels := make([]Ticks, depth)
	for i := range levels {
		r := l[len(l)-1-i]
		levels[i] = Ticks{sign * r.rank, r.size}
	}
	return levels
}
