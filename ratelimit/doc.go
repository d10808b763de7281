// Package ratelimit paces work against one limit or many at once. Most callers want [New] and [Gate.Wait]:
//
//	gate, err := ratelimit.New(ratelimit.PerMinute(200).WithBurst(50))
//	...
//	permit, err := gate.Wait(ctx)
//	...
//	defer permit.Release()
//
// A [Limiter] is plain arithmetic: a rate, a rolling window, a count of work under way. A [Pool] owns the
// lock, the clock and the queue of its limiters. A [Gate] is a fixed set of a pool's limits, and a request
// through it takes all of them at one instant or none.
//
// Waiters are served by priority and then by arrival. A waiter reserves nothing while it waits. It waits
// at one limit that has no room for it, and delays only the later requests that need that same limit.
//
// The package starts no goroutine and has nothing to close.
package ratelimit
