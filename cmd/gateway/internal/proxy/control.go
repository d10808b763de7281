package proxy

import (
	"bytes"
	"errors"
	"sync"
	"time"

	"github.com/paceline/paceline/cmd/gateway/internal/request"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/ws"
)

const (
	maxControl   = 2 << 10 // bytes; a private subscribe has about 260
	controlRetry = time.Second
	retryAge     = time.Second // a frame that repeats one which has waited this long is the client's retry
)

// controls is a socket's subscribes and unsubscribes.
type controls struct {
	queue chan *ws.Request

	mu       sync.Mutex
	channels map[string]bool        // the channels that count towards the limits on subscriptions
	last     map[string]queuedFrame // each channel's latest frame, until it leaves
}

type queuedFrame struct {
	*ws.Request
	since time.Time
}

// queuedSize is about what a waiting frame takes, with its place in the queue and its channel's name.
func queuedSize(frame []byte) int { return 256 + 2*len(frame) }

func (s *socket) queueControl(f request.Frame, data []byte) {
	if len(data) > maxControl {
		s.refuse(&s.client.Frames, "", errLargeControl)
		return
	}
	s.proxy.accounts.SawToken(f.Token)
	c := &s.controls
	c.mu.Lock()
	defer c.mu.Unlock()
	// A retry of a queued frame is dropped. It would cost budget and be refused, and the first gets an answer.
	if w, ok := c.last[f.Channel]; ok && bytes.Equal(w.Frame, data) && time.Since(w.since) >= retryAge {
		return
	}
	r := &ws.Request{Channel: f.Channel, Unsubscribe: f.Kind == request.Unsubscribe, Frame: bytes.Clone(data)}
	select {
	case c.queue <- r:
		c.last[r.Channel] = queuedFrame{r, time.Now()}
		s.client.Queued.Add(1)
		s.caller.conn.Hold(queuedSize(r.Frame))
	default:
		s.refuse(&s.client.Frames, "", errQueueFull)
	}
}

// dequeue says that a frame waits no longer.
func (s *socket) dequeue(r *ws.Request) {
	s.client.Queued.Add(-1)
	s.caller.conn.Hold(-queuedSize(r.Frame))
	c := &s.controls
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.last[r.Channel].Request == r {
		delete(c.last, r.Channel)
	}
}

// sendControls sends the queued frames in order, until the relay ends.
func (s *socket) sendControls() {
	for {
		select {
		case r := <-s.controls.queue:
			s.sendControl(r)
			s.dequeue(r)
		case <-s.alive.Done():
			return
		}
	}
}

func (s *socket) sendControl(r *ws.Request) {
	switch {
	case r.Unsubscribe:
		s.uncountChannel(r.Channel)
	case s.countChannel(r.Channel):
		r.Done = func(err error) {
			if e, _ := errors.AsType[*model.Error](err); err != nil && (e == nil || e.Code != consts.CodeAlreadySubscribed) {
				s.uncountChannel(r.Channel)
			}
		}
	default:
		s.refuse(&s.client.Frames, "", errSubscriptions)
		return
	}
	for s.request(r) != nil { // the socket has ended, or the store is failing
		select {
		case <-time.After(controlRetry):
		case <-s.alive.Done():
			return
		}
	}
	s.client.Frames.pass()
}

// request sends a frame in the client's turn.
func (s *socket) request(r *ws.Request) error {
	turn, err := s.proxy.turn(s.client, "frames").Wait(s.alive)
	if err != nil {
		return err
	}
	defer turn.Release()
	return s.up.Request(s.alive, *r)
}

// countChannel counts a subscription, unless the venue would refuse it as one too many.
func (s *socket) countChannel(channel string) bool {
	c, config, total := &s.controls, s.proxy.config.Load(), &s.proxy.subscriptions
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.channels[channel] {
		return true
	}
	if total.Add(1) > int64(config.MaxSubscriptions) || len(c.channels) >= config.MaxSocketSubscriptions {
		total.Add(-1)
		return false
	}
	c.channels[channel] = true
	return true
}

func (s *socket) uncountChannel(channel string) {
	c := &s.controls
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.channels[channel] {
		delete(c.channels, channel)
		s.proxy.subscriptions.Add(-1)
	}
}

// dropControls takes a socket that has ended out of the counts.
func (s *socket) dropControls() {
	for range len(s.controls.queue) {
		s.dequeue(<-s.controls.queue)
	}
	s.proxy.subscriptions.Add(-int64(len(s.controls.channels)))
}
