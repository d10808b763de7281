package redislimit

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/paceline/paceline/ratelimit"
)

// ErrClosed is the error of a [Store] that has been closed.
var ErrClosed = errors.New("the Redis store is closed")

// Store is a [ratelimit.Store] on Redis. It is safe for concurrent use, and for any number of pools.
//
// Once a round trip has failed or timed out, decisions fail at once until the server answers again.
type Store struct {
	config  *Config
	client  redis.UniversalClient
	prefix  string // of every key
	process string // this Store's name among those in the namespace
	stop    context.CancelFunc
	workers sync.WaitGroup
	changes changes

	mu     sync.Mutex
	slots  map[slotID]*slot
	grants map[grantID]grant
	quotas map[string]ratelimit.Quota // from SetQuota, by limitID.field; a zero one has been withdrawn
	sender
}

var _ ratelimit.Store = (*Store)(nil)

// Open connects, and fails if the server does not answer. The first process in a namespace waits
// 400 ms, in which any that outlived a restart of the server put their counts back.
func Open(ctx context.Context, config Config) (*Store, error) {
	c, err := config.resolve()
	if err != nil {
		return nil, err
	}
	client, err := c.client()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrBadConfig, err)
	}
	s := &Store{
		config: &c, client: client, prefix: keyPrefix(c.Namespace), process: rand.Text()[:12],
		slots: map[slotID]*slot{}, grants: map[grantID]grant{}, quotas: map[string]ratelimit.Quota{},
	}
	s.work.L, s.changes.followers = &s.mu, map[string][]follower{}
	running, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.workers.Go(s.send)
	if err := s.join(ctx); err != nil {
		_ = s.shutDown(0)
		return nil, err
	}
	s.workers.Go(func() { s.maintain(running) })
	return s, nil
}

// join introduces the process, and waits until the server is ready to decide.
func (s *Store) join(ctx context.Context) error {
	s.mu.Lock()
	hello := &request{}
	if err := s.submit(ctx, hello); err != nil {
		return err
	}
	s.changes.cursor = fmt.Sprint(int64(hello.clock.Now/1000), "-0")
	select {
	case <-time.After(duration(hello.clock.Hold - hello.clock.Now)):
		return s.readChanges(ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// String implements [fmt.Stringer], so that printing a Store reads nothing that changes.
func (s *Store) String() string { return s.config.String() }

// Close sends what the server has not heard yet, and reports if it could not within about the
// timeout. Permits that are still open end when the lease does.
func (s *Store) Close() error { return s.shutDown(s.config.Timeout) }

func (s *Store) shutDown(patience time.Duration) error {
	s.mu.Lock()
	first := !s.closed()
	if first {
		s.closeBy = time.Now().Add(patience)
	}
	s.mu.Unlock()
	s.stop()
	s.work.Signal()
	s.workers.Wait()
	if !first {
		return nil
	}
	return errors.Join(s.down, s.client.Close())
}

// Take implements [ratelimit.Store]. A caller that has the connection to itself makes the round
// trip, and so notices a cancelled context only when that ends. A deadline is always kept.
func (s *Store) Take(ctx context.Context, claims []ratelimit.Claim) error {
	r := &request{parts: make([]part, 0, len(claims))}
	s.mu.Lock()
	if err := s.unusable(); err != nil {
		s.mu.Unlock()
		return err
	}
	for i := range claims {
		c := &claims[i]
		sl := s.slot(c)
		if sl == nil || sl.paced && sl.quota.IsUnlimited() {
			continue
		}
		room, fits := sl.room(c.Charge.N + c.Reserve)
		if !fits {
			s.mu.Unlock()
			return &ratelimit.LimitError{Limit: c.Limit, Wait: ratelimit.Never, Reason: ratelimit.ErrBadCost}
		}
		r.parts = append(r.parts, part{grantID{sl, c.Charge.ID}, c.Charge.N, room, c.Reserve})
		r.waits = c.Waits
	}
	if len(r.parts) == 0 {
		s.mu.Unlock()
		return nil
	}
	return s.submit(ctx, r)
}

// Settle implements [ratelimit.Store]. The server hears of it no later than of the next Take.
func (s *Store) Settle(claims []ratelimit.Claim, o ratelimit.Outcome) {
	now := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed() {
		return
	}
	// Only claims that hold units are sure to be remembered, so they speak for the whole request.
	forced := slices.ContainsFunc(claims, func(c ratelimit.Claim) bool {
		sl := s.slots[idOf(&c)]
		return kinds[c.Spec.Kind].holds && c.Charge.N > 0 && s.grants[grantID{sl, c.Charge.ID}].n == 0
	})
	for i := range claims {
		c := &claims[i]
		outcome := o
		if c.Fixed {
			outcome.Used = 0
		}
		if c.Charge.N == 0 && outcome.Used == 0 {
			continue
		}
		if sl := s.slot(c); sl != nil {
			taken := c.Charge.N
			if forced {
				taken = 0
			}
			s.settle(now, grantID{sl, c.Charge.ID}, taken, outcome.Cost(c.Charge.N))
		}
	}
	s.wake()
}

// Pause implements [ratelimit.Store]. It never shortens a pause.
func (s *Store) Pause(claim ratelimit.Claim, d time.Duration) {
	until := time.Now().Add(min(d, longest))
	s.mu.Lock()
	defer s.mu.Unlock()
	if sl := s.slot(&claim); sl != nil && !s.closed() && until.After(sl.news.pause) {
		sl.news.pause = until
		sl.keepUntil(until)
		s.touch(sl)
		s.wake()
	}
}
