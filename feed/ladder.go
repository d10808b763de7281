package feed

import (
	"cmp"
	"slices"
)

// rung is a level. Its rank is a bid's price or an ask's negated, so that higher is better on both sides.
type rung struct{ rank, size int64 }

// ladder is one side of a book, worst first: most changes are near the best price, and move little there.
type ladder []rung

// apply sets the sizes of some levels, zero deleting one, in time linear in the two lengths at
// worst. It uses changes as scratch space.
func (l ladder) apply(changes []rung) ladder {
	changes = worstFirst(changes)

	// Going up, resize and delete. New levels are set aside.
	added := changes[:0]
	at, read, write := 0, 0, 0
	for _, c := range changes {
		at += l[at:].seekUp(c.rank)
		switch found := at < len(l) && l[at].rank == c.rank; {
		case found && c.size > 0:
			l[at].size = c.size
		case found:
			write += l.shift(write, read, at)
			at++
			read = at
		case c.size > 0:
			added = append(added, c)
		}
	}
	l = l[:write+l.shift(write, read, len(l))]

	// Going down, open a gap for each new level.
	end := len(l)
	l = append(l, added...)
	for i := len(added) - 1; i >= 0 && end > 0; i-- {
		start := l[:end].seekDown(added[i].rank)
		l.shift(start+i+1, start, end)
		l[start+i], end = added[i], start
		if end == 0 {
			copy(l, added[:i])
		}
	}
	return l
}

// shift moves the rungs from start to end so that they begin at to, and returns how many they are.
func (l ladder) shift(to, start, end int) int {
	if to != start {
		copy(l[to:], l[start:end])
	}
	return end - start
}

// seekUp is seek for a rank that is likely to be at the bottom, as in a dense update.
func (l ladder) seekUp(rank int64) int {
	for i := range min(len(l), 2) {
		if l[i].rank >= rank {
			return i
		}
	}
	return l.seekDown(rank)
}

// seekDown returns how many rungs are below a rank. It gallops down from the top, so a rank near
// the best price is found as soon in a deep book as in a thin one.
func (l ladder) seekDown(rank int64) int {
	low, high := 0, len(l)
	for stride := 1; stride <= high; stride *= 4 {
		if l[high-stride].rank < rank {
			low = high - stride + 1
			break
		}
		high -= stride
	}
	for low < high {
		if mid := int(uint(low+high) >> 1); l[mid].rank < rank {
			low = mid + 1
		} else {
			high = mid
		}
	}
	return low
}

// worstFirst sorts changes, and keeps the last of any for one price. The venue sends them best
// first, which only needs reversing.
func worstFirst(changes []rung) []rung {
	slices.Reverse(changes)
	for i := 1; i < len(changes); i++ {
		if changes[i-1].rank >= changes[i].rank {
			slices.SortStableFunc(changes, func(a, b rung) int { return cmp.Compare(a.rank, b.rank) })
			return slices.CompactFunc(changes, func(a, b rung) bool { return a.rank == b.rank })
		}
	}
	return changes
}

// best returns the best levels, or all of them if depth is below 1. A price is sign times its rank.
func (l ladder) best(depth int, sign int64) []Ticks {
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
