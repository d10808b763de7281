package feed

import (
	"fmt"
	"slices"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/ws"
)

// subscription is one channel: who wants it, and how far it has got. The feed's lock guards all
// but the merger, which has its own.
type subscription struct {
	merger
	id        int
	key       string
	auth      auth
	account   bool
	market    *model.Market // of a book or of trades, for recordings
	consumers int
	marks     int  // the consumers that marked it
	over      bool // for good; a new consumer gets a new subscription
	replicas  []*replica
	refused   string // the last token that the venue turned down, for either copy
}

func (s *subscription) wanted() bool { return s.consumers > 0 && !s.over }

// fed reports whether any copy's frames are coming.
func (s *subscription) fed() bool {
	return slices.ContainsFunc(s.replicas, func(c *replica) bool { return c.feeding != nil })
}

// subscription returns the one for a channel, new if need be.
func (f *Feed) subscription(channel string) *subscription {
	s := f.subs[channel]
	if s == nil {
		f.lastSub++
		s = &subscription{id: f.lastSub, key: ws.Key(channel)}
		s.channel, s.journal, s.status.Channel = channel, &f.journal, channel
		f.subs[channel] = s
		f.addReplica(s)
	}
	return s
}

func (f *Feed) addReplica(s *subscription) {
	s.replicas = append(s.replicas, &replica{sub: s, index: len(s.replicas)})
	s.locked(func() { s.redundant = len(s.replicas) > 1 })
}

// checkRoom reports whether the wanted copies and some more are within the limit. It leaves out
// those on their way out, so that a swap always fits.
func (f *Feed) checkRoom(more int) error {
	if maxCopies*len(f.subs) <= f.cfg.MaxSubscriptions {
		return nil
	}
	for _, s := range f.subs {
		if s.wanted() {
			more += len(s.replicas)
		}
	}
	if more > f.cfg.MaxSubscriptions {
		return fmt.Errorf("%w: the limit is %d", ErrTooMany, f.cfg.MaxSubscriptions)
	}
	return nil
}

// hold counts a consumer in or out.
func (f *Feed) hold(s *subscription, o options, n int) {
	s.consumers += n
	if o.marked || o.account {
		s.marks += n
	}
	s.locked(s.notify) // a stream that closes may be waited on
	f.reconsider(s)
}

// resubscribe gets a new snapshot for every copy that has had one. A copy that is still joining goes
// first, or it would take over with its old snapshot.
func (f *Feed) resubscribe(s *subscription, cause error) {
	copies := slices.Clone(s.replicas)
	s.locked(func() {
		if s.sources[0].phase == serving {
			slices.Reverse(copies)
		}
	})
	for _, c := range copies {
		if c.feeding != nil {
			f.repair(c.feeding, cause)
		}
	}
}

// discardRequested refuses the snapshots that are already on their way, and asks again.
func (f *Feed) discardRequested(s *subscription) {
	for _, c := range s.replicas {
		if r := c.route; r != nil && r.held && !r.spoiled && c.feeding != r {
			r.spoiled = true
			f.holdBack(c, c.nextPause())
		}
	}
	f.reconsider(s)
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
		s.locked(func() { s.end(why) })
		f.ended[s] = true
		delete(f.subs, s.channel)
	}
	for _, c := range s.replicas {
		f.release(c.route)
	}
	f.reconsider(s)
}
