package ratelimit

import (
	"iter"
	"time"
)

const (
	shardKeys = 512 // in each shard of a full table, which bounds the work of one request
	maxShards = 1 << 14
	// After a sweep of a full table that freed little, the next waits sweepPause for each key that was kept.
	// So a flood of new keys holds the pool's lock for about 1% of the time.
	sweepPause = 20 * time.Microsecond
	smallShard = 64 // one with no more keys is cheap to sweep, and needs no pause
)

// keyTable holds a state for each key's hash, and makes room by dropping idle states.
//
// It is many small open-addressed tables. One that fills up is rebuilt, half full, from the states
// that are still active. Go's map needs nearly three times the memory when keys come and go.
type keyTable[S any] struct {
	idle      func(now Instant, state S) bool
	shards    []keyShard[S]
	count     int
	lastSwept int // the shard that a full table swept last
	nextSweep Instant
	survivors []keySlot[S] // scratch
}

type keyShard[S any] struct {
	slots []keySlot[S]
	count int
}

type keySlot[S any] struct {
	hash  uint64 // zero if the slot is free, which no key's hash is
	state S
}

func (t *keyTable[S]) shard(hash uint64) *keyShard[S] {
	return &t.shards[hash>>32*uint64(len(t.shards))>>32]
}

// slot returns the hash's slot, or the free one where it belongs.
func (s *keyShard[S]) slot(hash uint64) *keySlot[S] {
	for i := int(uint64(uint32(hash)) * uint64(len(s.slots)) >> 32); ; i++ {
		if i == len(s.slots) {
			i = 0
		}
		if slot := &s.slots[i]; slot.hash == hash || slot.hash == 0 {
			return slot
		}
	}
}

// get returns the hash's state, or nil. The pointer is good until the table changes.
func (t *keyTable[S]) get(hash uint64) *S {
	if t.count == 0 {
		return nil
	}
	if s := t.shard(hash); s.count > 0 {
		if slot := s.slot(hash); slot.hash != 0 {
			return &slot.state
		}
	}
	return nil
}

// put sets the hash's state. It never refuses: most only chooses the number of shards.
func (t *keyTable[S]) put(now Instant, hash uint64, state S, most int) {
	if t.shards == nil {
		t.shards = make([]keyShard[S], min(most/shardKeys+1, maxShards))
	}
	s := t.shard(hash)
	if s.count >= len(s.slots)*3/4 {
		t.sweep(now, s)
	}
	slot := s.slot(hash)
	if slot.hash == 0 {
		s.count++
		t.count++
	}
	*slot = keySlot[S]{hash, state}
}

// sweepNext sweeps the shards in turn, one each call.
func (t *keyTable[S]) sweepNext(now Instant) {
	before := t.count
	if before == 0 || now < t.nextSweep {
		return
	}
	t.lastSwept = (t.lastSwept + 1) % len(t.shards)
	s := &t.shards[t.lastSwept]
	t.sweep(now, s)
	if s.count > smallShard && before-t.count < s.count/8 {
		t.nextSweep = now + time.Duration(s.count)*sweepPause
	}
}

// sweep drops a shard's idle states, and leaves it with room.
func (t *keyTable[S]) sweep(now Instant, s *keyShard[S]) {
	active := t.survivors[:0]
	for _, slot := range s.slots {
		if slot.hash != 0 && !t.idle(now, slot.state) {
			active = append(active, slot)
		}
	}
	t.survivors = active
	defer clear(active)
	switch size := 2*len(active) + 8; {
	case len(s.slots) < size-size/8 || len(s.slots) > size+size/8+4:
		s.slots = make([]keySlot[S], size)
	case len(active) == s.count:
		return
	default:
		clear(s.slots)
	}
	for _, slot := range active {
		*s.slot(slot.hash) = slot
	}
	t.count -= s.count - len(active)
	s.count = len(active)
}

func (t *keyTable[S]) all() iter.Seq2[uint64, *S] {
	return func(yield func(uint64, *S) bool) {
		for _, s := range t.shards {
			for i := range s.slots {
				if s.slots[i].hash != 0 && !yield(s.slots[i].hash, &s.slots[i].state) {
					return
				}
			}
		}
	}
}
