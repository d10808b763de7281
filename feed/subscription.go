package feed

import (
	"container/list"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/paceline/paceline/ws"
)

const (
	maxMisses     = 4               // subscribes in a row without a snapshot, before it is reported
	probeInterval = 5 * time.Minute // between later tries of a channel that the venue ignores
	healthyAge    = time.Minute     // live for so long, a channel's next repair is at once
)

// subscription is one channel: who wants it, and how far it has got. The feed's lock guards it.
type subscription struct {
	id           int
	channel, key string
	auth         auth
	account      bool
	consumers    int
	marks        int  // the consumers that marked it
	over         bool // for good; a new consumer gets a new subscription

	route   *route // where it is, or is being, subscribed
	feeding *route // where its frames come from: route, or an older one on a retiring link

	queue   *list.List // the queue that it waits in, if any
	place   *list.Element
	pause   *time.Timer // holds the next subscribe back
	backoff *backoff.ExponentialBackOff
	misses  int
	liveAt  time.Time
	repairs bool   // it lost its state by itself, and not with its socket
	refused string // the last token that the venue turned down

	// mu guards the rest and the sinks' readers, so that decoding holds up no other channel.
	mu      sync.Mutex
	sinks   []sink
	status  Status
	changed chan struct{} // closed at the next change; nil if nobody waits
}

func (s *subscription) wanted() bool { return s.consumers > 0 && !s.over }

// subscription returns the one for a channel, new if need be.
func (f *Feed) subscription(channel string) *subscription {
	s := f.subs[channel]
	if s == nil {
		f.lastSub++
		s = &subscription{id: f.lastSub, channel: channel, key: ws.Key(channel), status: Status{Channel: channel}}
		f.subs[channel] = s
	}
	return s
}

// overLimit leaves out the subscriptions that are on their way out, so that a swap always fits.
func (f *Feed) overLimit() bool {
	n := len(f.subs)
	if n > f.cfg.MaxSubscriptions {
		for _, s := range f.subs {
			if !s.wanted() {
				n--
			}
		}
	}
	return n > f.cfg.MaxSubscriptions
}

// hold counts a consumer in or out.
func (f *Feed) hold(s *subscription, o options, n int) {
	s.consumers += n
	if o.marked || o.account {
		s.marks += n
	}
	s.mu.Lock()
	s.notify() // a stream that closes may be waited on
	s.mu.Unlock()
	f.reconsider(s)
}

func (s *subscription) notify() {
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

// set changes the state, and passes any error on to the streams. The caller holds s.mu.
func (s *subscription) set(state State, why error) {
	if state == s.status.State {
		return
	}
	s.status.State, s.status.Err = state, why
	s.notify()
	if why != nil {
		for _, sink := range s.sinks {
			sink.interrupt(why)
		}
	}
}

func (s *subscription) end(why error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.status.State, s.status.Err = Failed, why
	s.notify()
	for _, sink := range s.sinks {
		sink.finish(why)
	}
}

func (s *subscription) report() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.status
}

// advance changes the state if it is from.
func (s *subscription) advance(from, to State) {
	if s.report().State == from {
		s.become(to, nil)
	}
}

func (s *subscription) become(state State, why error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.set(state, why)
}

// starve stops the flow of frames, and tells the streams why.
func (f *Feed) starve(s *subscription, cause error) {
	r := s.feeding
	if r == nil {
		return
	}
	s.feeding = nil
	if r != s.route {
		f.release(r)
	}
	if time.Since(s.liveAt) >= healthyAge {
		s.backoff = nil
	}
	s.become(Stale, s.staleness(cause))
}

func (s *subscription) staleness(cause error) error {
	return fmt.Errorf("%s is %w", s.channel, stale(cause))
}

// repair gets a new snapshot for a route whose frames can no longer be trusted. The venue gives
// one only after an unsubscribe.
func (f *Feed) repair(r *route, cause error) {
	s := r.sub
	if s.feeding != r {
		return
	}
	f.starve(s, cause)
	if r == s.route {
		r.spoiled, s.repairs = true, true
		f.holdBack(s, s.nextPause())
	}
	f.reconsider(s)
}

// miss notes a subscribe that brought no snapshot, and may yet work.
func (f *Feed) miss(s *subscription, cause error) {
	pause := max(s.nextPause(), time.Second)
	if s.misses++; s.misses >= maxMisses {
		if errors.Is(cause, ws.ErrUnanswered) {
			pause = max(pause, probeInterval)
		}
		if s.feeding == nil && s.report().State != Failed {
			s.become(Failed, f.failure(s, cause))
		}
	}
	s.advance(Sent, Queued)
	f.holdBack(s, pause)
}

// nextPause is nothing for a channel's first trouble, and then grows until it has been healthy.
func (s *subscription) nextPause() time.Duration {
	if s.backoff != nil {
		return s.backoff.NextBackOff()
	}
	s.backoff = &backoff.ExponentialBackOff{
		InitialInterval: time.Second, MaxInterval: time.Minute, Multiplier: 2, RandomizationFactor: 0.5,
	}
	return 0
}

// holdBack delays the next subscribe by d, in place of any earlier delay.
func (f *Feed) holdBack(s *subscription, d time.Duration) {
	if s.pause != nil {
		s.pause.Stop()
		s.pause = nil
	}
	if d == 0 {
		return
	}
	var pause *time.Timer
	pause = time.AfterFunc(d, func() {
		f.change(func() {
			if s.pause == pause {
				s.pause = nil
				f.reconsider(s)
			}
		})
	})
	s.pause = pause
}

func (f *Feed) failure(s *subscription, cause error) error {
	err := fmt.Errorf("%s: %w: %w", s.channel, ErrFailed, cause)
	f.announce(Notice{Kind: SubscribeFailed, Err: err})
	return err
}

// giveUp ends a subscription that can never work.
func (f *Feed) giveUp(s *subscription, cause error) { f.retire(s, f.failure(s, cause)) }

// retire ends a subscription and its streams.
func (f *Feed) retire(s *subscription, why error) {
	if !s.over {
		s.over = true
		s.end(why)
		f.ended[s] = true
		delete(f.subs, s.channel)
	}
	f.release(s.route)
	f.reconsider(s)
}
