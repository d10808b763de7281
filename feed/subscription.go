package feed

import (
	"fmt"
	"slices"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/ws"
)

// A subscription is one channel, with a count of its consumers and its one or two copies. The feed's lock
// guards it, except for the merger, which has its own.
type subscription struct {
	merger
	id              int
	key             string
	auth            auth
	account         bool
	market          *model.Market // of a book or of trades, for recordings
	consumers       int
	markedConsumers int  // how many of the consumers gave the option Marked
	ended           bool // it failed for good or the feed closed; a new consumer gets a new subscription
	copies          []*channelCopy
	refusedToken    string // a token that the venue turned down for either copy, until it is replaced
}

func (s *subscription) wanted() bool { return s.consumers > 0 && !s.ended }

// receiving reports whether any copy's frames are coming.
func (s *subscription) receiving() bool {
	return slices.ContainsFunc(s.copies, func(c *channelCopy) bool { return c.active != nil })
}

// subscription returns the one for a channel, new if need be.
func (f *Feed) subscription(channel string) *subscription {
	s := f.subs[channel]
	if s == nil {
		f.lastSub++
		s = &subscription{id: f.lastSub, key: ws.Key(channel)}
		s.channel, s.recorders, s.status.Channel = channel, &f.recorders, channel
		f.subs[channel] = s
		f.addCopy(s)
	}
	return s
}

func (f *Feed) addCopy(s *subscription) {
	s.copies = append(s.copies, &channelCopy{sub: s, index: len(s.copies)})
	s.locked(func() { s.redundant = len(s.copies) > 1 })
}

// checkRoom returns an error if the wanted copies, with more added, exceed MaxSubscriptions. Copies that are
// being unsubscribed do not count, so closing one stream and opening another always fits.
func (f *Feed) checkRoom(more int) error {
	if maxCopies*len(f.subs) <= f.cfg.MaxSubscriptions {
		return nil
	}
	for _, s := range f.subs {
		if s.wanted() {
			more += len(s.copies)
		}
	}
	if more > f.cfg.MaxSubscriptions {
		return fmt.Errorf("%w: the limit is %d", ErrTooMany, f.cfg.MaxSubscriptions)
	}
	return nil
}

// countConsumer adds a consumer, or with an n of -1 removes one.
func (f *Feed) countConsumer(s *subscription, o options, n int) {
	s.consumers += n
	if o.marked || o.account {
		s.markedConsumers += n
	}
	s.locked(s.notify) // wakes a WaitLive on a stream that has closed
	f.reconcile(s)
}

// resubscribe gets a new snapshot for every copy that has had one. A copy that is still joining goes
// first, or it would take over with its old snapshot.
func (f *Feed) resubscribe(s *subscription, cause error) {
	copies := slices.Clone(s.copies)
	s.locked(func() {
		if s.states[0].phase == serving {
			slices.Reverse(copies)
		}
	})
	for _, c := range copies {
		if c.active != nil {
			f.repair(c.active, cause)
		}
	}
}

// discardRequested makes sure that no snapshot is used whose subscribe has already been written. Those copies
// subscribe again.
func (f *Feed) discardRequested(s *subscription) {
	for _, c := range s.copies {
		if b := c.binding; b != nil && b.subscribed && !b.mustUnsubscribe && c.active != b {
			b.mustUnsubscribe = true
			f.delaySubscribe(c, c.nextPause())
		}
	}
	f.reconcile(s)
}

func (f *Feed) failure(s *subscription, cause error) error {
	err := fmt.Errorf("%s: %w: %w", s.channel, ErrFailed, cause)
	f.announce(Notice{Kind: SubscribeFailed, Err: err})
	return err
}

// giveUp ends a subscription that can never work.
func (f *Feed) giveUp(s *subscription, cause error) { f.endSubscription(s, f.failure(s, cause)) }

// endSubscription ends a subscription and its streams.
func (f *Feed) endSubscription(s *subscription, why error) {
	if !s.ended {
		s.ended = true
		s.locked(func() { s.end(why) })
		f.ended[s] = true
		delete(f.subs, s.channel)
	}
	for _, c := range s.copies {
		f.release(c.binding)
	}
	f.reconcile(s)
}
