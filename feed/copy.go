package feed

import (
	"container/list"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/paceline/paceline/ws"
)

const (
	maxTries   = 4               // failed subscribes in a row before the failure is reported
	longPause  = 5 * time.Minute // between later tries of a channel that has always been ignored, or is too large
	healthyAge = time.Minute     // a channel that has been live this long is repaired without a back-off
)

// channelCopy is one of a subscription's one or two copies. It outlives connections, and has a binding on each
// in turn. The feed's lock guards it.
type channelCopy struct {
	sub   *subscription
	index int

	binding *binding // the binding that is subscribed, or is being subscribed
	active  *binding // the binding whose frames are delivered: the same, or an older one on a retiring connection

	waitList         *list.List // the list of a requestQueue that it waits in, if any
	place            *list.Element
	pause            *time.Timer // set while its next subscribe is delayed, or an unsubscribe that keeps failing
	backoff          *backoff.ExponentialBackOff
	failedSubscribes int
	liveAt           time.Time
	repairing        bool // it is being subscribed again for a fault of its own, such as a gap, and not a lost connection
}

// other returns the subscription's other copy, or nil.
func (c *channelCopy) other() *channelCopy {
	if len(c.sub.copies) < maxCopies {
		return nil
	}
	return c.sub.copies[otherCopy(c.index)]
}

// healthy reports whether it gets its frames from a connection that is neither stale nor retiring.
func (c *channelCopy) healthy() bool {
	return c.active != nil && c.active == c.binding && c.binding.conn.stale == nil
}

// isBackup reports whether its subscribe can wait: the other copy is healthy, or gets to subscribe first.
func (c *channelCopy) isBackup() bool {
	other := c.other()
	return other != nil && (other.healthy() || c.index > 0)
}

// probeOther has the other copy's socket pinged, if there is one.
func (c *channelCopy) probeOther() {
	if other := c.other(); other != nil && other.active != nil {
		other.active.conn.ws.Probe()
	}
}

// deactivate stops delivering a copy's frames, and returns the binding that was active, if any.
func (f *Feed) deactivate(c *channelCopy) *binding {
	b := c.active
	if b == nil {
		return nil
	}
	c.active = nil
	if b != c.binding {
		f.release(b)
	}
	if time.Since(c.liveAt) >= healthyAge {
		c.backoff = nil
	}
	return b
}

// markStale deactivates a copy. Its streams get the cause, unless the other copy carries on.
func (f *Feed) markStale(c *channelCopy, cause error) {
	b := f.deactivate(c)
	if b == nil || c.sub.ended {
		return
	}
	if b.conn.ws.Err() != nil {
		c.probeOther() // connections tend to fail together, and the streams now depend on that one
	}
	f.merge(c.sub, func() { b.end(cause) })
}

// end tells the merger that a binding will bring no more frames. The caller holds the merger's lock.
func (b *binding) end(cause error) {
	c := b.copy
	c.sub.noteProgress(c.index, b.conn.ws.AsOf())
	c.sub.lose(c.index, cause)
}

// merge makes a change to a subscription's merger, and repairs any copy that the merger has dropped.
func (f *Feed) merge(s *subscription, change func()) {
	var faults [maxCopies]error
	s.locked(func() {
		change()
		for i := range s.states {
			faults[i], s.states[i].droppedFor = s.states[i].droppedFor, nil
		}
	})
	for i, c := range s.copies {
		if faults[i] != nil && c.active != nil {
			f.repairBadFrame(c.active, faults[i])
		}
	}
}

// repair gets a new snapshot for a binding whose frames can no longer be trusted. The venue sends one only in
// answer to a subscribe, so this unsubscribes first.
func (f *Feed) repair(b *binding, cause error) {
	c := b.copy
	if c.active != b {
		return
	}
	f.markStale(c, cause)
	if b == c.binding {
		b.mustUnsubscribe, c.repairing = true, true
		f.delaySubscribe(c, c.nextPause())
	}
	f.reconcile(c.sub)
}

// retrySubscribe schedules another try after a subscribe that brought no snapshot. After maxTries it also
// reports the failure.
func (f *Feed) retrySubscribe(c *channelCopy, cause error) {
	s, pause := c.sub, max(c.nextPause(), time.Second)
	c.failedSubscribes++
	if c.failedSubscribes >= maxTries {
		if errors.Is(cause, ws.ErrUnanswered) && c.liveAt.IsZero() || errors.Is(cause, ws.ErrTooLarge) {
			pause = max(pause, longPause)
		}
		if !s.receiving() && s.currentStatus().State != Failed {
			err := f.failure(s, cause)
			s.locked(func() { s.setState(Failed, err) })
		} else if c.failedSubscribes == maxTries && s.receiving() {
			_ = f.failure(s, cause) // only a notice, as the streams go on
		}
	}
	s.advance(Sent, Queued)
	f.delaySubscribe(c, pause)
}

// failSubscribe handles a refusal that retrying cannot cure, by ending the subscription. But if the other copy
// is receiving frames, only one server can be at fault, so it retries after all.
func (f *Feed) failSubscribe(c *channelCopy, cause error) {
	if other := c.other(); other == nil || other.active == nil {
		f.giveUp(c.sub, cause)
		return
	}
	f.release(c.binding)
	f.retrySubscribe(c, cause)
	f.reconcile(c.sub)
}

// nextPause returns the back-off before the next subscribe. It is zero the first time, and then grows until
// the copy has been live for healthyAge.
func (c *channelCopy) nextPause() time.Duration {
	if c.backoff != nil {
		return c.backoff.NextBackOff()
	}
	c.backoff = &backoff.ExponentialBackOff{
		InitialInterval: time.Second, MaxInterval: time.Minute, Multiplier: 2, RandomizationFactor: 0.5,
	}
	return 0
}

// delaySubscribe delays the next subscribe by d, in place of any earlier delay.
func (f *Feed) delaySubscribe(c *channelCopy, d time.Duration) {
	if c.pause != nil {
		c.pause.Stop()
		c.pause = nil
	}
	if d == 0 {
		return
	}
	var pause *time.Timer
	pause = time.AfterFunc(d, func() {
		f.change(func() {
			if c.pause == pause {
				c.pause = nil
				f.reconcile(c.sub)
			}
		})
	})
	c.pause = pause
}
