package filelimit

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/paceline/paceline/ratelimit"
)

var (
	// ErrClosed is the error of a [Store] that has been closed.
	ErrClosed = errors.New("the file store is closed")
	// ErrFull means that the state has as many limits and keys in use, or notes, as it may hold.
	ErrFull = errors.New("the file store is full")
)

const (
	defaultLease = 10 * time.Second
	// carefulFor is how long spending that was lost with the state is taken to count.
	carefulFor = time.Minute
	// A waiter's turn is kept until it is due to ask again, at most askAgain, and turnGrace longer.
	askAgain  = time.Second
	turnGrace = 100 * time.Millisecond
	// longest, about 36 years, caps a pause so that instants cannot overflow.
	longest time.Duration = 1 << 60
)

// Config describes a [Store]. Only Dir is required.
type Config struct {
	// Dir is the folder that the processes share. It is made if need be, for this user alone.
	Dir string
	// Lease is how long open permits outlive a process that has died or is frozen; 10 s.
	Lease time.Duration
	// Careful names the limit that is refused for a minute after the state was lost, so that
	// requests without it still pass. If it is empty, all limits are.
	Careful string
	// Warn is told when the state is lost, and when the Store falls back on memory. It must not call the Store.
	Warn func(error)
	// Noted is called, on a goroutine of its own, once the Store has seen that the notes may have changed.
	Noted func()
}

// Store is a [ratelimit.Store] in a folder. It is safe for concurrent use, and for any number of pools.
type Store struct {
	config    Config
	clock     clock
	callbacks sync.WaitGroup

	mu        sync.Mutex
	closed    bool
	self      process // how this Store introduces itself
	grants    map[grantID]grant
	takes     [256]take   // the latest, by request
	renewal   *time.Timer // set while it is pending
	followers followers
	replica
}

var (
	_ ratelimit.Store    = (*Store)(nil)
	_ ratelimit.Borrower = (*Store)(nil)
	_ ratelimit.Observer = (*Store)(nil)
)

// grantID names one request's charge to one slot that counts it until it is settled.
type grantID struct {
	slotID
	request uint64
}

type grant struct {
	units int64
	quota ratelimit.Quota
}

// take is when a request was charged here, which a rollback needs to know to the nanosecond.
type take struct {
	request uint64
	at      instant
}

func (s *Store) takeOf(c *ratelimit.Claim) *take { return &s.takes[c.Charge.ID%uint64(len(s.takes))] }

// Open joins the processes that share the folder. It fails only for a bad Config: if the folder
// cannot be used, the Store says so to Warn and works in memory until it can.
func Open(config Config) (*Store, error) {
	if config.Dir == "" {
		return nil, errors.New("a file store needs its folder")
	}
	config.Lease = cmp.Or(config.Lease, defaultLease)
	if config.Lease < 10*time.Millisecond || config.Lease > longest {
		return nil, errors.New("a file store's lease must be at least 10 ms")
	}
	var err error
	if config.Dir, err = filepath.Abs(config.Dir); err != nil {
		return nil, err
	}
	s := &Store{config: config, clock: newClock(), grants: map[grantID]grant{}}
	s.self = process{id: rand.Int64() | 1, pid: int64(os.Getpid()), program: programName(), lease: config.Lease}
	s.startInMemory()
	return s, s.commit(nil)
}

// programName leaves out the arguments, which may hold secrets.
func programName() string {
	path, _ := os.Executable() // without one the process goes by its pid alone
	return shorten(filepath.Base(path))
}

// Close lets go of the folder. What was spent is there already, and open permits end with the lease.
func (s *Store) Close() error {
	s.mu.Lock()
	if !s.closed {
		s.closed = true
		if s.renewal != nil {
			s.renewal.Stop()
		}
		if s.followers.stop != nil {
			s.followers.stop()
		}
		s.leaveFolder()
		s.log.close()
	}
	s.mu.Unlock()
	s.callbacks.Wait()
	return nil
}

// BorrowsClaims implements [ratelimit.Borrower].
func (*Store) BorrowsClaims() {}

// Take implements [ratelimit.Store]. It waits for nothing, so it has no use for the context.
func (s *Store) Take(_ context.Context, claims []ratelimit.Claim) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var refusal error
	if err := s.commit(func(now instant) error {
		var room [8]*slot
		slots, err := s.slotsOf(claims, room[:0])
		if err == nil {
			refusal = s.decide(now, claims, slots)
		}
		return err
	}); err != nil || refusal != nil {
		return cmp.Or(err, refusal)
	}
	for i := range claims {
		if c := &claims[i]; c.Spec.Holds && c.Charge.N > 0 && counted(c) {
			s.grants[grantID{idOf(c), c.Charge.ID}] = grant{c.Charge.N, c.Spec.Quota}
		}
	}
	s.keepLease()
	return nil
}

// slotsOf appends the slot of each claim. That of one that is not counted is nil unless it exists.
func (s *Store) slotsOf(claims []ratelimit.Claim, slots []*slot) ([]*slot, error) {
	for i := range claims {
		c := &claims[i]
		if !counted(c) {
			slots = append(slots, s.state.find(idOf(c)))
			continue
		}
		sl, err := s.slotUnder(idOf(c), c.Spec.Quota)
		if err != nil {
			return nil, err
		}
		slots = append(slots, sl)
	}
	return slots, nil
}

// decide writes the charges of a request that fits. For one that does not, it returns the refusal.
func (s *Store) decide(now instant, claims []ratelimit.Claim, slots []*slot) error {
	short, wait := -1, time.Duration(0)
	if now < s.state.careful {
		short = slices.IndexFunc(claims, func(c ratelimit.Claim) bool { return s.guards(c.Limit) })
		if short >= 0 {
			wait = s.state.careful - now
		}
	}
	for i, sl := range slots {
		if sl != nil {
			if d := sl.delay(now, s.me, &claims[i]); d > wait {
				short, wait = i, d
			}
		}
	}
	for i, sl := range slots {
		c := &claims[i]
		if c.Charge.N == 0 || !counted(c) {
			continue
		}
		if short < 0 {
			s.record.add(opTake, sl.number, c.Charge.N)
			*s.takeOf(c) = take{c.Charge.ID, now}
		}
		if c.Waits && i == short && wait != ratelimit.Never {
			s.keepTurn(now, sl, c, wait)
		} else if c.Waits && sl.turnOf(s.me, c.Reserve) >= 0 { // a waiter has a turn at one limit at most
			s.record.add(opTurn, sl.number, c.Reserve, 0, 0)
		}
	}
	switch {
	case short < 0:
		return nil
	case wait == ratelimit.Never:
		return &ratelimit.LimitError{Limit: claims[short].Limit, Wait: wait, Reason: ratelimit.ErrBadCost}
	}
	return &ratelimit.LimitError{Limit: claims[short].Limit, Wait: wait, Reason: ratelimit.ErrLimited}
}

// guards reports whether a careful minute refuses the limit.
func (s *Store) guards(limit string) bool { return s.config.Careful == "" || limit == s.config.Careful }

func (s *Store) keepTurn(now instant, sl *slot, c *ratelimit.Claim, wait time.Duration) {
	until := now + min(wait, askAgain) + turnGrace
	if i := sl.turnOf(s.me, c.Reserve); i < 0 || sl.turns[i].until < until-turnGrace/2 { // a poll need not write each time
		s.record.add(opTurn, sl.number, c.Reserve, c.Charge.N, int64(until))
	}
}

// Settle implements [ratelimit.Store]. Other processes see the result as soon as it returns.
func (s *Store) Settle(claims []ratelimit.Claim, o ratelimit.Outcome) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// It fails only if the Store is closed, and then the lease ends the claims.
	_ = s.commit(func(instant) error {
		for i := range claims {
			if err := s.settle(&claims[i], o); errors.Is(err, errPrepared) {
				return err
			}
		}
		return nil
	})
	for i := range claims {
		if c := &claims[i]; c.Spec.Holds {
			delete(s.grants, grantID{idOf(c), c.Charge.ID})
		}
	}
}

// settle writes the end of one claim.
func (s *Store) settle(c *ratelimit.Claim, o ratelimit.Outcome) error {
	if c.Fixed {
		o.Used = 0
	}
	id, used := idOf(c), o.Cost(c.Charge.N)
	taken := grant{quota: c.Spec.Quota}
	var age time.Duration
	switch {
	case c.Spec.Holds:
		granted, ok := s.grants[grantID{id, c.Charge.ID}]
		if !ok && (used == 0 || !counted(c)) {
			return nil
		}
		taken.units = granted.units
		if !counted(c) {
			taken.quota = granted.quota
		}
	case !counted(c):
		return nil
	default:
		if !c.Forced {
			taken.units = c.Charge.N
		}
		if used == taken.units {
			return nil
		}
		if t := s.takeOf(c); t.request == c.Charge.ID {
			age = s.record.at - t.at
		} else {
			age = time.Since(c.Admitted) // a little more, so a little less is given back
		}
	}
	sl, err := s.slotUnder(id, taken.quota)
	if err == nil {
		s.record.add(opSettle, sl.number, taken.units, used, int64(min(age, longest)))
	}
	return err
}

// Pause implements [ratelimit.Store]. It never shortens a pause.
func (s *Store) Pause(claim ratelimit.Claim, d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A Store that is closed or full admits nothing under that key anyway.
	_ = s.commit(func(now instant) error {
		sl, err := s.slot(idOf(&claim))
		if err == nil {
			s.record.add(opPause, sl.number, int64(now+min(max(d, 0), longest)))
		}
		return err
	})
}

// keepLease shows that this process is alive, for as long as it holds units. Any record does.
func (s *Store) keepLease() {
	if s.renewal != nil || len(s.grants) == 0 || s.closed {
		return
	}
	s.renewal = time.AfterFunc(s.config.Lease/4, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.renewal = nil
		if len(s.grants) > 0 {
			_ = s.commit(func(instant) error { // it fails only if the Store is closed
				s.record.add(opRenew)
				return nil
			})
			s.keepLease()
		}
	})
}
