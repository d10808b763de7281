// Package ratelimit paces work against one limit or many at once.
//
// A [Limiter] is plain arithmetic: a rate, a rolling window, a count of work under way. A [Pool]
// owns the lock, the clock and the queue of its limiters. A [Gate] is a fixed view of some of a
// pool's limits, and a request through it takes all of them at one instant or none. Most callers
// want [New] and [Gate.Wait]:
//
//	gate, err := ratelimit.New(ratelimit.PerMinute(200).WithBurst(50))
//	...
//	permit, err := gate.Wait(ctx)
//	...
//	defer permit.Release()
//
// Waiters leave by priority and then by arrival. A waiter holds nothing. It stands in line at one
// limit that it is short of, and holds back only those behind it that need that limit.
//
// The package starts no goroutine and has nothing to close.
package ratelimit
