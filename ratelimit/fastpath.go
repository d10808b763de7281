package ratelimit

import (
	"sync/atomic"
	"time"
)

// fastPath avoids the lock for the commonest pool: one GCRA, with nobody waiting.
//
// While the lock is free, the GCRA's state is kept in one atomic word, so a request for one unit costs a
// clock read and a compare-and-swap. Taking the lock closes the word and moves the state back to the GCRA,
// so no other code needs to know of this.
type fastPath struct {
	word    atomic.Uint64 // high bits: when the bucket is full, counted from base; low bits: the units taken
	refused atomic.Int64
	_       [cacheLine]byte // so that reading the rest does not fetch the word a second time

	// These never change: a new quota, or a base that is too far back, makes a new fastPath.
	base            Instant
	interval, depth time.Duration
}

const (
	cacheLine    = 64
	countBits    = 16
	countMask    = 1<<countBits - 1
	closed       = countMask // a full count sends requests to the lock, which empties it
	fastPathSpan = time.Duration(1) << (63 - countBits)
)

type verdict uint8

const (
	undecided verdict = iota
	admitted
	refused
)

func (f *fastPath) take(now Instant) verdict {
	now -= f.base
	for {
		word := f.word.Load()
		full := max(Instant(word>>countBits), now) + f.interval
		switch {
		case word&countMask == countMask || full >= fastPathSpan:
			return undecided
		case full-now > f.depth:
			return refused
		case f.word.CompareAndSwap(word, uint64(full)<<countBits|(word&countMask+1)):
			return admitted
		}
	}
}

// openFastPath moves the GCRA's state to the word, if nothing waits or is paused and the times fit. It
// needs the lock.
func (p *Pool) openFastPath(now Instant) {
	g := p.soleGCRA
	if p.queue.busy() || now < p.limits[0].pauses.latest || g.rate.depth == 0 || max(g.rate.depth, g.full-now) > fastPathSpan/4 {
		return
	}
	f := p.fastPath.Load()
	if f == nil || f.interval != g.rate.interval || f.depth != g.rate.depth || now-f.base > fastPathSpan/2 {
		f = &fastPath{base: now, interval: g.rate.interval, depth: g.rate.depth}
	}
	f.word.Store(uint64(max(g.full-f.base, 0)) << countBits)
	p.fastPath.Store(f)
	p.fastPathOpen = true
}

// closeFastPath moves the state and the counts back. It needs the lock.
func (p *Pool) closeFastPath() {
	f, counts := p.fastPath.Load(), &p.limits[0].counts
	word := f.word.Swap(closed)
	p.soleGCRA.full, p.fastPathOpen = f.base+Instant(word>>countBits), false
	counts.Taken += int64(word & countMask)
	counts.Refused += f.refused.Swap(0)
}
