package redislimit

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/paceline/paceline/ratelimit"
)

const (
	changesLast = 10 * time.Minute // after the last process has gone
	resetsKept  = 10_000
)

// changes is how a process learns of the quotas and resets of others. Its lock comes before any
// pool's, and is also needed to write the Store's quotas.
type changes struct {
	sync.Mutex
	followers map[string][]follower // by limitID.field
	cursor    string                // the last reset that was read
}

type follower struct {
	limit ratelimit.Limit
	own   ratelimit.Quota // what it goes back to
}

func (f follower) apply(q ratelimit.Quota) {
	if q.Limit == 0 {
		q = f.own
	}
	_ = f.limit.SetQuota(q) // a limiter in another unit keeps its quota
}

// Follow applies every process's [Store.Reset] and [Store.SetQuota] to these limits of this one.
// Without it they change only the shared count, and a limiter here still holds to its own.
func (s *Store) Follow(limits ...ratelimit.Limit) {
	c := &s.changes
	c.Lock()
	defer c.Unlock()
	for _, l := range limits {
		spec := l.Spec()
		field, f := limitID{spec.Kind, l.Name()}.field(), follower{l, spec.Quota}
		if slices.ContainsFunc(c.followers[field], func(other follower) bool { return other.limit == l }) {
			continue
		}
		c.followers[field] = append(c.followers[field], f)
		if q, set := s.quotas[field]; set {
			f.apply(q)
		}
	}
}

// readChanges fetches and applies what is new. It also puts back quotas that the server has lost.
func (s *Store) readChanges(ctx context.Context) error {
	c := &s.changes
	c.Lock()
	defer c.Unlock()
	var (
		quotas *redis.MapStringStringCmd
		resets *redis.XMessageSliceCmd
	)
	err := s.pipeline(ctx, func(ctx context.Context, p redis.Pipeliner) {
		for field, q := range s.quotas {
			p.HSetNX(ctx, s.prefix+"quotas", field, encodeQuota(q))
		}
		p.Expire(ctx, s.prefix+"quotas", changesLast)
		quotas, resets = p.HGetAll(ctx, s.prefix+"quotas"), p.XRange(ctx, s.prefix+"resets", "("+c.cursor, "+")
	})
	if err != nil {
		return err
	}
	for field, text := range quotas.Val() {
		q, valid := decodeQuota(field, text)
		if !valid || q == s.quotas[field] {
			continue
		}
		s.mu.Lock()
		s.quotas[field] = q
		s.mu.Unlock()
		for _, f := range c.followers[field] {
			f.apply(q)
		}
	}
	for _, reset := range resets.Val() {
		c.cursor = reset.ID
		field, _ := reset.Values["limit"].(string)
		key, _ := reset.Values["key"].(string)
		for _, f := range c.followers[field] {
			f.limit.Reset(key)
		}
	}
	return nil
}

func encodeQuota(q ratelimit.Quota) []byte {
	text, _ := json.Marshal(q) // it holds only numbers and a string
	return text
}

func decodeQuota(field, text string) (q ratelimit.Quota, valid bool) {
	kind, _, _ := strings.Cut(field, ":")
	err := json.Unmarshal([]byte(text), &q)
	return q, err == nil && (q == ratelimit.Quota{} || ratelimit.Spec{Kind: ratelimit.Kind(kind), Quota: q}.Validate() == nil)
}

// pipeline sends some commands in one round trip, beside the batches.
func (s *Store) pipeline(ctx context.Context, add func(context.Context, redis.Pipeliner)) error {
	bounded, cancel := context.WithTimeout(ctx, s.config.Timeout)
	defer cancel()
	p := s.client.Pipeline()
	add(bounded, p)
	switch _, err := p.Exec(bounded); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	default:
		return s.config.failure(err)
	}
}
