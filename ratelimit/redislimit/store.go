package redislimit

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/paceline/paceline/ratelimit"
)

var (
	// ErrClosed is the error of a [Store] that has been closed.
	ErrClosed = errors.New("the Redis store is closed")
	// ErrRecovering is the error of a [Store] whose server has just started, or lost its data.
	ErrRecovering = errors.New("redis: waiting for processes to restore their counts")
)

// maxUnsent bounds the keys whose work a Store remembers for a server that it cannot reach.
const maxUnsent = 1 << 16

// Store is a [ratelimit.Store] on Redis. It is safe for concurrent use, and for any number of pools.
//
// Once a round trip has failed or timed out, decisions fail at once until the server answers again.
type Store struct {
	config  *Config
	client  client
	prefix  string // of every key
	process string // this Store's name among those in the namespace
	epoch   time.Time
	stop    context.CancelFunc
	workers sync.WaitGroup
	changes changes

	mu       sync.Mutex
	slots    map[slotID]*slot
	archives map[limitID]*archive
	grants   map[grantID]int64
	quotas   map[limitID]sharedQuota // nil until they have been read
	paused   map[limitID]instant     // until when some key of the limit may be paused
	clock    clock                   // in the latest answer
	recovery
	sender
}

var (
	_ ratelimit.Store    = (*Store)(nil)
	_ ratelimit.Borrower = (*Store)(nil)
)

// Open returns a Store once it is ready to decide, or has found the server unreachable. It then keeps
// trying, and [Store.Err] says why. Open fails on what no wait would cure, such as a wrong password.
//
// The first process in a namespace waits 400 ms, in which any that outlived a restart of the server
// put their counts back.
func Open(ctx context.Context, config Config) (*Store, error) {
	c, err := config.resolve()
	if err != nil {
		return nil, err
	}
	client, err := newClient(c)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrBadConfig, err)
	}
	s := &Store{
		config: &c, client: client, prefix: keyPrefix(c.Namespace), process: rand.Text()[:12],
		epoch: time.Now(), recovery: recovery{lost: make(chan struct{}, 1)},
		slots: map[slotID]*slot{}, archives: map[limitID]*archive{}, grants: map[grantID]int64{}, paused: map[limitID]instant{},
	}
	s.work.L, s.changes.followers = &s.mu, map[limitID][]ratelimit.Limit{}
	running, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.workers.Go(s.send)
	if err := s.join(ctx); err != nil && (ctx.Err() != nil || isMisconfigured(err)) {
		_ = s.shutDown(0)
		return nil, err
	}
	s.workers.Go(func() { s.maintain(running) })
	s.workers.Go(func() { s.maintainArchives(running) })
	return s, nil
}

// join introduces the process, and waits until the server is ready to decide.
func (s *Store) join(ctx context.Context) error {
	for {
		s.mu.Lock()
		if err := s.submit(ctx, &request{}); err != nil {
			return err
		}
		s.mu.Lock()
		hold := s.clock.holdEnds() - s.now()
		s.mu.Unlock()
		if hold <= 0 {
			return s.readChanges(ctx)
		}
		select {
		case <-time.After(min(hold, beat)): // it may end early
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Err returns why the Store cannot decide now, or nil. It makes no round trip.
func (s *Store) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.undecidable()
}

func (s *Store) undecidable() error {
	if err := s.unreachable(); err != nil {
		return err
	}
	if s.quotas == nil || s.clock.holding() && s.now() < s.clock.holdEnds() {
		return ErrRecovering
	}
	return nil
}

// String implements [fmt.Stringer], so that printing a Store reads nothing that changes.
func (s *Store) String() string { return s.config.String() }

// Close sends what the server has not heard yet, and reports if it could not within about the
// timeout. Permits that are still open end when the lease does.
func (s *Store) Close() error { return s.shutDown(s.config.Timeout) }

func (s *Store) shutDown(timeout time.Duration) error {
	s.mu.Lock()
	first := !s.closed()
	if first {
		s.closeBy = time.Now().Add(timeout)
	}
	s.mu.Unlock()
	s.stop()
	s.work.Signal()
	s.workers.Wait()
	if !first {
		return nil
	}
	s.batch.bound.stop()
	return errors.Join(s.down, s.client.close())
}

// BorrowsClaims implements [ratelimit.Borrower].
func (*Store) BorrowsClaims() {}

// Take implements [ratelimit.Store]. A caller that has the connection to itself makes the round
// trip, and so notices a cancelled context only when that ends. A deadline is always kept.
//
// Without the server, the pauses that this process last saw still refuse a request, so failing open
// does not lift them. Any other request that has no quota to fit passes.
func (s *Store) Take(ctx context.Context, claims []ratelimit.Claim) error {
	r := &request{parts: make([]part, 0, len(claims))}
	s.mu.Lock()
	for i := range claims {
		c := &claims[i]
		p := s.partOf(c)
		switch {
		case p.counts():
			var fits bool
			p.room, fits = p.terms.room(p.n + p.reserve)
			if !fits {
				s.mu.Unlock()
				return &ratelimit.LimitError{Limit: c.Limit, Wait: ratelimit.Never, Reason: ratelimit.ErrBadCost}
			}
		case p.kind == ratelimit.KindCooldown || s.paused[p.limitID] > 0:
			p.n, p.room = 0, ratelimit.Unlimited.Limit
		default:
			continue
		}
		r.parts, r.waits = append(r.parts, p), c.Waits
	}
	err := s.undecidable()
	if err == nil && len(r.parts) > 0 {
		err = s.submit(ctx, r)
	} else {
		s.mu.Unlock()
	}
	if err == nil || errors.Is(err, ratelimit.ErrLimited) {
		return err
	}
	if pause := s.knownPause(r); pause != nil || !slices.ContainsFunc(r.parts, func(p part) bool { return p.counts() }) {
		return pause
	}
	return err
}

func (s *Store) partOf(c *ratelimit.Claim) part {
	admitted := max(c.Admitted.Sub(s.epoch), -longest) // a claim made by hand may have none
	return part{terms: s.termsOf(c), limit: c.Limit, id: c.Charge.ID, admitted: admitted, n: c.Charge.N, reserve: c.Reserve}
}

// knownPause refuses a request if this process knows of a pause on it.
func (s *Store) knownPause(r *request) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range r.parts {
		if wait := s.pauseLeft(s.now(), s.slot(r.parts[i].terms)); wait > 0 {
			return r.parts[i].refusal(wait)
		}
	}
	return nil
}

// Settle implements [ratelimit.Store]. The server hears of it no later than of the next Take.
func (s *Store) Settle(claims []ratelimit.Claim, o ratelimit.Outcome) {
	now := s.now()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed() {
		return
	}
	for i := range claims {
		c, outcome := &claims[i], o
		if c.Fixed {
			outcome.Used = 0
		}
		p, used := s.partOf(c), outcome.Cost(c.Charge.N)
		if c.Forced {
			p.n = 0
		}
		switch {
		case p.algorithm == pauseOnly, used == p.n && (used == 0 || p.refills()):
		case s.slots[p.slotID] == nil && (!p.counts() || len(s.dirty) >= maxUnsent && s.down != nil):
		default:
			p.slot = s.slot(p.terms)
			s.settle(now, &p, used)
		}
	}
	s.wake()
}

// Pause implements [ratelimit.Store], for any kind of limiter. It never shortens a pause. A limit
// that has no quota for the server to count is paused in other processes within 200 ms.
func (s *Store) Pause(claim ratelimit.Claim, d time.Duration) {
	until := s.now() + min(d, longest)
	s.mu.Lock()
	defer s.mu.Unlock()
	if sl := s.slot(s.termsOf(&claim)); !s.closed() && d > 0 && until > sl.unsent.pause {
		sl.unsent.pause = until
		sl.keepUntil(until)
		s.paused[sl.limitID] = max(s.paused[sl.limitID], until)
		s.markDirty(sl)
		s.wake()
	}
}

// LastSeen returns what all processes together had left when this one last heard of the claim's limit
// and key, and the time until the allowance is whole. It makes no round trip.
func (s *Store) LastSeen(claim ratelimit.Claim) (remaining int64, reset time.Duration, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.termsOf(&claim)
	if !t.counts() {
		return 0, 0, false
	}
	sl := s.slot(t)
	if sl.seen.at == 0 {
		return 0, 0, false
	}
	remaining, reset = s.lastSeen(s.now(), sl)
	return remaining, reset, true
}
