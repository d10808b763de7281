package budget

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/ratelimit"
)

// metered is the unit of every bucket. With it, a charge larger than the limit waits for an empty window
// instead of failing. So no request becomes impossible because a refusal has lowered our share.
const metered ratelimit.Unit = "units"

// figures are a bucket's limits, in its own units. A bucket has two sets: as stated by the settings, and as
// learned from refusals.
type figures struct {
	tier          consts.Tier
	limit         int64
	period        time.Duration
	unit          int64 // what a typical request costs
	shown         int64 // how many units Usage shows as one: Standard is counted in weight and shown in requests
	reserve       int64 // the largest reserve that any request must leave free
	keptForUrgent int64 // how much of the limit ordinary traffic may not use; see shapedQuota
	burst         int64
	slots         int64 // most in flight
}

// perMinute returns the figures of a plain count.
func perMinute(limit, reserve int64) figures {
	return figures{limit: limit, period: consts.Period, unit: 1, shown: 1, reserve: reserve}
}

func (f figures) windowQuota() ratelimit.Quota {
	return ratelimit.Quota{Limit: f.limit, Period: f.period, Unit: metered}
}

// shapedQuota is the part of the limit that ordinary traffic may use. It is never under a twentieth.
func (f figures) shapedQuota() ratelimit.Quota {
	limit := max(f.limit-f.keptForUrgent, f.limit/20, 1)
	return ratelimit.Quota{Limit: limit, Period: f.period, Burst: f.burst, Unit: metered}
}

func (f figures) slotsQuota() ratelimit.Quota { return ratelimit.Concurrent(max(f.slots, 1)) }

// part is one limiter of a bucket.
type part struct {
	limiter ratelimit.Limiter
	limit   ratelimit.Limit
	quota   func(figures) ratelimit.Quota
}

// A bucket is one of the venue's limits, with what we have learned about it. It always has a window, which
// bounds it, and pauses, which follow a refusal. Its other limiters are added when a class first needs them.
type bucket struct {
	pool     *ratelimit.Pool
	disk     *disk // may be nil
	name     string
	window   *ratelimit.Window
	cooldown ratelimit.Cooldown
	pause    ratelimit.Limit
	// briefPause is what urgent sends wait for in place of pause. See [bucket.pauseBriefly].
	briefPause ratelimit.Limit
	briefCause atomic.Pointer[throttle] // what last started it
	// cappedPause is what reads of Cancel priority wait for: pause, cut to [maxCappedPause] unless the venue named a longer wait.
	cappedPause ratelimit.Limit

	updating sync.Mutex        // taken after the Budget's lock and before the pool's
	limits   []ratelimit.Limit // the pause and the parts

	// These change only under both the Budget's lock and the pool's, so either will do to read them.
	stated figures
	parts  map[string]part // by the suffix of their name

	adaptation              // under the pool's lock
	shrunk     atomic.Int64 // the learned limit if it is below the stated one, else zero
}

func newBucket(pool *ratelimit.Pool, disk *disk, name string, f figures) *bucket {
	b := &bucket{pool: pool, disk: disk, name: name, stated: f, parts: map[string]part{}}
	b.window = ratelimit.NewWindow(f.windowQuota())
	b.adaptation = adaptation{learned: f, refused: ratelimit.NewWindow(f.windowQuota()), unseen: ratelimit.NewWindow(f.windowQuota())}
	b.part("", figures.windowQuota, func(ratelimit.Quota) ratelimit.Limiter { return b.window })
	b.pause = b.add("/pause", &b.cooldown)
	b.briefPause = b.add("/brief-pause", new(ratelimit.Cooldown))
	b.cappedPause = b.add("/capped-pause", new(ratelimit.Cooldown))
	b.update(b.load)
	return b
}

func (b *bucket) add(suffix string, limiter ratelimit.Limiter) ratelimit.Limit {
	b.updating.Lock()
	defer b.updating.Unlock()
	limit := b.pool.Add(b.name+suffix, limiter)
	b.limits = append(b.limits, limit)
	return limit
}

// update runs change under the pool's lock, at a cost that does not grow with the other buckets.
func (b *bucket) update(change func(now ratelimit.Instant)) {
	b.updating.Lock()
	defer b.updating.Unlock()
	b.pool.Update(change, b.limits...)
}

// part returns one of the bucket's limits. Processes share it at the stated figure, while each
// holds itself to what it has learned. This and the methods that call it need the Budget's lock.
func (b *bucket) part(suffix string, quota func(figures) ratelimit.Quota, create func(ratelimit.Quota) ratelimit.Limiter) ratelimit.Limit {
	p, ok := b.parts[suffix]
	if !ok {
		limiter := create(quota(b.stated))
		p = part{limiter, b.add(suffix, limiter), quota}
		b.update(func(now ratelimit.Instant) {
			b.parts[suffix] = p
			b.apply(now)
		})
	}
	return p.limit.SharedAs(quota(b.stated))
}

// count returns the window that bounds all of the bucket's traffic.
func (b *bucket) count() ratelimit.Limit { return b.part("", figures.windowQuota, nil) }

const ordinarySuffix = "/reads"

// ordinary returns a window for ordinary traffic alone.
func (b *bucket) ordinary() ratelimit.Limit {
	return b.part(ordinarySuffix, figures.shapedQuota, func(q ratelimit.Quota) ratelimit.Limiter { return ratelimit.NewWindow(q) })
}

const paceSuffix = "/pace"

// shaper returns the GCRA that spreads traffic out. A window alone bursts and then stalls.
func (b *bucket) shaper() ratelimit.Limit {
	return b.part(paceSuffix, figures.shapedQuota, func(q ratelimit.Quota) ratelimit.Limiter { return ratelimit.NewGCRA(q) })
}

const slotsSuffix = "/in-flight"

// slots returns the count of unanswered messages.
func (b *bucket) slots() ratelimit.Limit {
	return b.part(slotsSuffix, figures.slotsQuota, func(q ratelimit.Quota) ratelimit.Limiter { return ratelimit.NewInflight(q) })
}

// restate changes the stated figures. What was spent is kept, and so is any lower figure that a
// refusal has taught, unless that was on another tier.
func (b *bucket) restate(f figures) {
	b.update(func(now ratelimit.Instant) {
		old, learned := b.stated, b.learned
		keep := func(learned, was, is int64) int64 {
			if learned < was && old.tier == f.tier {
				return min(learned, is)
			}
			return is
		}
		b.stated, b.learned = f, f
		b.learned.limit = max(keep(learned.limit, old.limit, f.limit), f.floor())
		b.learned.burst = keep(learned.burst, old.burst, f.burst)
		b.learned.slots = keep(learned.slots, old.slots, f.slots)
		b.apply(now)
		b.load(now)
	})
}

// apply gives every part its learned quota. It needs the pool's lock.
func (b *bucket) apply(now ratelimit.Instant) {
	var shrunk int64
	if b.learned.limit < b.stated.limit {
		shrunk = b.learned.limit
	}
	b.shrunk.Store(shrunk)
	if b.disk != nil {
		b.disk.withhold(b.name, b.stated.limit-b.learned.limit)
	}
	// What is kept for orders gives way before it leaves reads under a third of a lowered share, or they would all but stop.
	f := b.learned
	least := min((f.limit-f.reserve)/3, b.stated.limit-b.stated.keptForUrgent)
	f.keptForUrgent = min(f.keptForUrgent, f.limit-least)
	for _, p := range b.parts {
		// A figure that a limiter refuses leaves the last good one in force, which is safe.
		_ = p.limiter.SetQuota(now, p.quota(f))
	}
}
