package redislimit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/paceline/paceline/ratelimit"
)

// ErrNotShared is matched by the error of a limit whose kind the Store does not count.
var ErrNotShared = errors.New("this kind of limiter is not shared")

// announceReset keeps about the last 10,000 resets, until ten minutes after the last.
var announceReset = redis.NewScript(`
redis.call('XADD', KEYS[1], 'MAXLEN', '~', 10000, '*', unpack(ARGV))
return redis.call('EXPIRE', KEYS[1], 600)`)

// Remaining returns how many units of the key's allowance all processes together have left.
func (s *Store) Remaining(ctx context.Context, limit ratelimit.Limit, key string) (int64, error) {
	claim := limit.Claim(key)
	sl, err := s.visit(ctx, &claim, false)
	if err != nil {
		return 0, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.clock.holding() {
		return 0, ErrRecovering
	}
	remaining, _ := s.lastSeen(s.clock.at, sl)
	if sl.algorithm == pauseOnly && sl.kind != ratelimit.KindCooldown && remaining > 0 {
		return 0, fmt.Errorf("limit %q: %w", claim.Limit, ErrNotShared)
	}
	return remaining, nil
}

// Reset forgets what all processes have spent under the key, and ends its pause. Open permits still
// count. It resets the given limit too, and soon those that other processes [Store.Follow].
func (s *Store) Reset(ctx context.Context, limit ratelimit.Limit, key string) error {
	claim := limit.Claim(key)
	sl, err := s.visit(ctx, &claim, true)
	if err != nil {
		return err
	}
	limit.Reset(key)
	s.mu.Lock()
	entry := []any{
		"limit", sl.field(), "key", claim.Charge.Key, "quota", encodeQuota(sl.quota), "override", sl.override,
		"at", sl.reset, "lasts", micros(sl.keep - s.now()),
	}
	s.mu.Unlock()
	_, err = s.client.eval(ctx, announceReset, []string{s.prefix + "resets"}, entry...)
	return err
}

// visit makes a round trip about one claim's slot.
func (s *Store) visit(ctx context.Context, claim *ratelimit.Claim, reset bool) (*slot, error) {
	s.mu.Lock()
	r := &request{about: &part{terms: s.termsOf(claim)}}
	if reset && s.unreachable() == nil {
		sl := s.slot(r.about.terms)
		sl.unsent, sl.carried = unsent{reset: true}, 0
		sl.keepUntil(s.now() + s.config.Lease)
		s.markDirty(sl)
	}
	if err := s.submit(ctx, r); err != nil {
		return nil, err
	}
	return r.about.slot, nil
}

// SetQuota changes the quota that all processes share, and keeps what was spent. It applies to each
// key that has no override. It outlasts their reloads and restarts, until the zero Quota withdraws it.
// A process can use more than its own limiter allows only if it called [Store.Follow], as this does.
func (s *Store) SetQuota(ctx context.Context, limit ratelimit.Limit, q ratelimit.Quota) error {
	spec := limit.Spec()
	if algorithmOf(spec.Kind) == pauseOnly {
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
	return s.readChanges(ctx, newQuota{limitOf(spec.Kind, limit.Name()), encodeQuota(q)})
}

func encodeQuota(q ratelimit.Quota) string {
	if q == (ratelimit.Quota{}) {
		return withdrawn
	}
	text, _ := json.Marshal(q.String()) // a string cannot fail
	return string(text)
}
