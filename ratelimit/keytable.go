package ratelimit

// sweepLength is how many keys one sweep looks at, which bounds the work of any request.
const sweepLength = 32

// keyTable holds a state for each key's hash, and makes room by dropping states that owe nothing.
type keyTable[S any] struct {
	states map[uint64]S
	idle   func(now Instant, state S) bool
	// size is how many states it holds before it sweeps. It grows only when a sweep finds little,
	// and never shrinks: Go's map keeps its memory anyway, and a sparse one is slow to sweep.
	size int
}

func newKeyTable[S any](idle func(Instant, S) bool) keyTable[S] {
	return keyTable[S]{states: map[uint64]S{}, idle: idle, size: 8 * sweepLength}
}

// makeRoom reports whether one more key can be added without holding more than most.
func (t *keyTable[S]) makeRoom(now Instant, most int) bool {
	if len(t.states) < min(t.size, most) {
		return true
	}
	before, seen := len(t.states), 0
	for hash, state := range t.states { // from a random place
		if t.idle(now, state) {
			delete(t.states, hash)
		}
		if seen++; seen == sweepLength {
			break
		}
	}
	if before-len(t.states) < sweepLength/8 {
		t.size = before + sweepLength
	}
	return len(t.states) < most
}
