package httplimit

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"
)

// The pause after a refusal that names no wait doubles from the first to the longest.
const (
	firstBackoff   = time.Second
	longestBackoff = time.Minute
)

// backoffKey tells apart the requests that a server may limit separately.
type backoffKey struct{ host, pattern, key string }

// backoff remembers each key whose last reply was a refusal that named no wait.
type backoff struct {
	count   atomic.Int64 // of streaks, so that a reply takes no lock while there are none
	mu      sync.Mutex
	streaks map[backoffKey]streak
	swept   time.Time
}

// streak is the latest of a key's pauses in a row.
type streak struct {
	began time.Time
	pause time.Duration
}

// refused returns the pause for a request that was sent at a time, and refused with the stated wait.
func (b *backoff) refused(target backoffKey, sent time.Time, stated time.Duration) time.Duration {
	if stated > 0 {
		return stated
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	if now.Sub(b.swept) > longestBackoff {
		b.swept = now
		maps.DeleteFunc(b.streaks, func(_ backoffKey, s streak) bool { return now.Sub(s.began) > 2*longestBackoff })
	}
	s, known := b.streaks[target]
	if !known || sent.After(s.began) { // those that were in flight together are one refusal
		s = streak{now, min(max(2*s.pause, firstBackoff), longestBackoff)}
	}
	if b.streaks == nil {
		b.streaks = map[backoffKey]streak{}
	}
	b.streaks[target] = s
	b.count.Store(int64(len(b.streaks)))
	return max(s.began.Add(s.pause).Sub(now), firstBackoff)
}

// served ends the key's streak, if the request was sent since its latest refusal.
func (b *backoff) served(target backoffKey, sent time.Time) {
	if b.count.Load() == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if sent.After(b.streaks[target].began) {
		delete(b.streaks, target)
		b.count.Store(int64(len(b.streaks)))
	}
}
