package httplimit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paceline/paceline/ratelimit"
)

// DefaultSurfaceWait is how long a request may stand in each of a [Surface]'s queues, unless
// [Options] says otherwise.
const DefaultSurfaceWait = 30 * time.Second

// SurfaceLimits are the limits of a [Surface]. A limit left at zero is no limit, and a queue left
// at zero is no queue.
type SurfaceLimits struct {
	// Concurrency caps the requests that this process serves at once, for all callers together.
	Concurrency int64 `toml:"concurrency" env:"CONCURRENCY"`
	// Queue is how many requests may wait for that cap.
	Queue int `toml:"queue" env:"QUEUE"`
	// Rate is each caller's token bucket: see [ratelimit.Bucket]. One whose burst is below its limit is
	// filled several times a period, so that it keeps the rate.
	Rate ratelimit.Quota `toml:"rate,omitempty" env:"RATE"`
	// Overrides gives some callers, by key, a rate of their own.
	Overrides map[string]ratelimit.Quota `toml:"overrides"`
	// CallerConcurrency caps one caller's share of Concurrency and Queue. Without it, a caller whose
	// requests are slow can fill both and stay within its rate.
	CallerConcurrency int64 `toml:"caller_concurrency" env:"CALLER_CONCURRENCY"`
	// CallerQueue is how many of one caller's requests may wait for its own limits. It must be less
	// than Concurrency, since one refill can admit them all.
	CallerQueue int `toml:"caller_queue" env:"CALLER_QUEUE"`
}

// DefaultSurfaceLimits suit a small API: 256 requests at once, and for each caller 32 at once and
// 100 a second with room for 200.
func DefaultSurfaceLimits() SurfaceLimits {
	return SurfaceLimits{Concurrency: 256, CallerConcurrency: 32, Rate: ratelimit.PerSecond(100).WithBurst(200)}
}

// Validate names each setting that is wrong.
func (l SurfaceLimits) Validate() error {
	count := func(name string, n int64) error {
		if n < 0 || n > ratelimit.MaxUnits {
			return fmt.Errorf("%s: %d is negative or too large", name, n)
		}
		return nil
	}
	errs := []error{
		count("concurrency", l.Concurrency), count("queue", int64(l.Queue)),
		count("caller_concurrency", l.CallerConcurrency), count("caller_queue", int64(l.CallerQueue)),
		validateRate("rate", cmp.Or(l.Rate, ratelimit.Unlimited)),
	}
	for key, q := range l.Overrides {
		errs = append(errs, validateRate(fmt.Sprintf("overrides.%q", key), q))
	}
	if l.Concurrency > 0 && int64(l.CallerQueue) >= l.Concurrency {
		errs = append(errs, fmt.Errorf("caller_queue: %d must be less than concurrency, %d", l.CallerQueue, l.Concurrency))
	}
	return errors.Join(errs...)
}

func validateRate(name string, q ratelimit.Quota) error {
	if q.Unit != ratelimit.Operations {
		return fmt.Errorf("%s: %w: a surface counts requests, not %s", name, ratelimit.ErrBadQuota, q.Unit)
	}
	if err := (ratelimit.Spec{Kind: ratelimit.KindBucket, Quota: q}).Validate(); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// Surface guards one part of a server, such as its API or its admin pages. A request passes its
// caller's own limits first, so a flood waits or is refused where it is in nobody else's way.
type Surface struct {
	pool    *ratelimit.Pool
	options *Options

	buckets, callerSlots         *ratelimit.Keyed
	slots                        *ratelimit.Inflight
	rate, callerLimit, slotLimit ratelimit.Limit

	changing sync.Mutex
	gates    atomic.Pointer[surfaceGates]
}

type surfaceGates struct{ caller, all stage }

// stage is a gate and the length of its queue.
type stage struct {
	gate  ratelimit.Gate
	queue int
}

// NewSurface adds the limits "NAME/rate", "NAME/caller_concurrency" and "NAME/concurrency" to the
// pool. If the pool has a Store, the rate is shared through it, and so are resets and blocks.
func NewSurface(pool *ratelimit.Pool, name string, limits SurfaceLimits, options Options) (*Surface, error) {
	if err := limits.Validate(); err != nil {
		return nil, err
	}
	s := &Surface{
		pool:        pool,
		options:     options.withDefaults(),
		buckets:     ratelimit.NewKeyed(ratelimit.NewBucket, ratelimit.Unlimited),
		callerSlots: ratelimit.NewKeyed(ratelimit.NewInflight, ratelimit.Unlimited),
		slots:       ratelimit.NewInflight(ratelimit.Unlimited),
	}
	s.rate = pool.Add(name+"/rate", s.buckets)
	s.callerLimit = pool.Add(name+"/caller_concurrency", s.callerSlots).Local().Costing(1)
	s.slotLimit = pool.Add(name+"/concurrency", s.slots).Local()
	s.gates.Store(&surfaceGates{stage{queue: -1}, stage{queue: -1}})
	if err := s.SetLimits(limits); err != nil {
		return nil, err
	}
	s.rate.Follow()
	return s, nil
}

// SetLimits changes the limits of a live surface in one step. What was spent stays spent, requests
// under way stay counted, and an error changes nothing.
func (s *Surface) SetLimits(l SurfaceLimits) error {
	if err := l.Validate(); err != nil {
		return err
	}
	s.changing.Lock()
	defer s.changing.Unlock()
	gates := *s.gates.Load()
	err := errors.Join(
		gates.caller.resize(s.pool, l.CallerQueue, ratelimit.GateConfig{MaxWaitersPerKey: l.CallerQueue}, s.rate, s.callerLimit),
		gates.all.resize(s.pool, l.Queue, ratelimit.GateConfig{MaxWaiters: l.Queue}, s.slotLimit),
	)
	if err != nil {
		return err
	}
	overrides := make(map[string]ratelimit.Quota, len(l.Overrides))
	for key, q := range l.Overrides {
		overrides[key] = bucketQuota(q)
	}
	s.pool.Update(func(now ratelimit.Instant) {
		err = errors.Join(
			s.buckets.SetQuotas(now, bucketQuota(cmp.Or(l.Rate, ratelimit.Unlimited)), overrides),
			s.callerSlots.SetQuota(now, cmp.Or(ratelimit.Concurrent(l.CallerConcurrency), ratelimit.Unlimited)),
			s.slots.SetQuota(now, cmp.Or(ratelimit.Concurrent(l.Concurrency), ratelimit.Unlimited)),
		)
		s.gates.Store(&gates)
	}, s.rate, s.callerLimit, s.slotLimit)
	return err
}

// bucketQuota returns the quota at which a bucket admits a rate. A bucket loses what a refill cannot fit, so
// "60/min burst 5" would admit 5 a minute. It becomes 5 every 5 s.
func bucketQuota(q ratelimit.Quota) ratelimit.Quota {
	if q.Burst == 0 || q.Burst >= q.Limit || q.IsUnlimited() {
		return q
	}
	micros := math.Ceil(float64(q.Period) / float64(time.Microsecond) * float64(q.Burst) / float64(q.Limit))
	return ratelimit.Quota{Limit: q.Burst, Period: time.Duration(micros) * time.Microsecond}
}

// resize keeps the gate unless its queue changes, because a new gate counts its waiters from zero.
func (st *stage) resize(pool *ratelimit.Pool, queue int, config ratelimit.GateConfig, limits ...ratelimit.Limit) (err error) {
	if st.queue != queue {
		st.queue = queue
		st.gate, err = pool.Gate(config, limits...)
	}
	return err
}

func (st *stage) maxWait(o *Options) time.Duration {
	if st.queue == 0 {
		return 0
	}
	return cmp.Or(o.MaxWait, DefaultSurfaceWait)
}

// Standing returns where a caller stands with its rate, in all processes on the pool's Store. The
// key is what [Options.Key] returns for it. While it is blocked, nothing remains and Fits is false.
func (s *Surface) Standing(ctx context.Context, key string) (ratelimit.Standing, error) {
	left, err := s.rate.SharedRemaining(ctx, key)
	if err != nil {
		return ratelimit.Standing{}, err
	}
	standing := s.gates.Load().caller.gate.For(key, 1).Standing()
	standing.Remaining = min(standing.Remaining, left)
	standing.Requests, standing.Fits = standing.Remaining, left > 0
	return standing, nil
}

// Reset gives a caller its whole allowance back and ends its block, in all processes on the pool's
// Store. Its requests that are under way still count against concurrency.
func (s *Surface) Reset(ctx context.Context, key string) error { return s.rate.SharedReset(ctx, key) }

// Block refuses a caller for d, in all processes on the pool's Store, even if the surface has no
// rate. It never shortens a block.
func (s *Surface) Block(key string, d time.Duration) { s.rate.Pause(key, d) }

// Wrap returns next behind the surface's limits. All handlers that one surface wraps share them.
func (s *Surface) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		o, gates := s.options, s.gates.Load()
		caller, err := o.gateFor(r, gates.caller.gate)
		if err != nil {
			o.Refuse(w, r, err)
			return
		}
		own, err := o.admit(r.Context(), caller, gates.caller.maxWait(o))
		defer own.Release()
		if err == nil {
			var slot ratelimit.Permit
			slot, err = o.admit(r.Context(), gates.all.gate, gates.all.maxWait(o))
			defer slot.Release()
		}
		if err != nil {
			own.Rollback() // a full server is not the caller's doing
		}
		o.answer(w, r, next, caller.Standing(), err)
	})
}
