package redislimit

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/redis/go-redis/v9"

	"github.com/paceline/paceline/ratelimit"
)

// ErrNotShared is matched by the error of a limit whose kind the Store passes over.
var ErrNotShared = errors.New("this kind of limiter is not shared")

// Remaining returns how many units of the key's allowance all processes together have left.
func (s *Store) Remaining(ctx context.Context, limit ratelimit.Limit, key string) (int64, error) {
	r, err := s.visit(ctx, limit.Claim(key), false)
	if err != nil {
		return 0, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch sl := r.about; {
	case max(sl.seen.Paused, r.clock.Hold) > r.clock.Now:
		return 0, nil
	case sl.quota.IsUnlimited():
		return sl.quota.Limit, nil
	default:
		return max(sl.allowance()-int64(math.Ceil(sl.seen.Used))-sl.held, 0), nil
	}
}

// Reset forgets what all processes have spent under the key, and ends its pause. Open permits still
// count. It resets the given limit too, and soon those that other processes [Store.Follow].
func (s *Store) Reset(ctx context.Context, limit ratelimit.Limit, key string) error {
	claim := limit.Claim(key)
	if _, err := s.visit(ctx, claim, true); err != nil {
		return err
	}
	limit.Reset(key)
	return s.pipeline(ctx, func(ctx context.Context, p redis.Pipeliner) {
		values := []string{"limit", idOf(&claim).field(), "key", claim.Charge.Key}
		p.XAdd(ctx, &redis.XAddArgs{Stream: s.prefix + "resets", MaxLen: resetsKept, Approx: true, Values: values})
		p.Expire(ctx, s.prefix+"resets", changesLast)
	})
}

// visit makes a round trip about one claim's slot.
func (s *Store) visit(ctx context.Context, claim ratelimit.Claim, reset bool) (*request, error) {
	s.mu.Lock()
	r := &request{about: s.slot(&claim)}
	if r.about == nil {
		s.mu.Unlock()
		return nil, fmt.Errorf("limit %q: %w", claim.Limit, ErrNotShared)
	}
	if reset && s.unusable() == nil {
		r.about.news = news{reset: true}
	}
	return r, s.submit(ctx, r)
}

// SetQuota changes the quota that all processes share, for all keys, and keeps what was spent. It
// overrides their own settings until the zero Quota withdraws it, or none has run for ten minutes.
// A process can use more than its own limiter allows only if it called [Store.Follow], as this does.
func (s *Store) SetQuota(ctx context.Context, limit ratelimit.Limit, q ratelimit.Quota) error {
	spec := limit.Spec()
	if k := kinds[spec.Kind]; !k.holds && !k.paced {
		return fmt.Errorf("limit %q has no quota to share: %w", limit.Name(), ErrNotShared)
	}
	if q != (ratelimit.Quota{}) {
		if q.Unit != spec.Quota.Unit {
			return fmt.Errorf("limit %q: %w: its unit is %q", limit.Name(), ratelimit.ErrBadQuota, spec.Quota.Unit)
		}
		if err := (ratelimit.Spec{Kind: spec.Kind, Quota: q}).Validate(); err != nil {
			return fmt.Errorf("limit %q: %w", limit.Name(), err)
		}
	}
	s.Follow(limit)
	err := s.pipeline(ctx, func(ctx context.Context, p redis.Pipeliner) {
		id := limitID{spec.Kind, limit.Name()}
		p.HSet(ctx, s.prefix+"quotas", id.field(), encodeQuota(q))
		p.Expire(ctx, s.prefix+"quotas", changesLast)
	})
	if err != nil {
		return err
	}
	return s.readChanges(ctx)
}
