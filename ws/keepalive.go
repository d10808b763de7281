package ws

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/model"
)

const retryPause = time.Second

// keepalive is what a Conn's reader, writers and watcher share about its liveness.
type keepalive struct {
	// These three are atomic because Config.Stale runs under mu and takes the caller's own locks. Code that
	// holds those locks, and writers, must therefore not need mu. The two times are durations since the socket
	// opened: of the latest write, and the value of [Conn.AsOf].
	wrote, handled atomic.Int64
	probe          atomic.Bool
	wake           chan struct{} // makes the watcher check its deadlines again

	mu sync.Mutex
	liveness
	pingPermit *budget.Frame // of the latest ping

	// The venue's unanswered pings. Pings that arrive while one is waiting are answered by the same pong.
	textPings    chan struct{}
	controlPings chan string
}

// Probe pings the socket. If it is dead, it soon becomes stale and is then closed. Probe never waits, and
// calls close together share a ping.
func (c *Conn) Probe() {
	c.keepalive.probe.Store(true)
	offer(c.keepalive.wake, struct{}{})
}

// AsOf returns how far the socket is known to have got: every frame that the venue sent before that time has
// been handled. On a quiet socket it is the time of the last ping that was answered.
func (c *Conn) AsOf() time.Time {
	return c.keepalive.opened.Add(time.Duration(c.keepalive.handled.Load()))
}

// Lag returns how far the socket runs behind the venue, as of the latest timestamp or pong. Do not call it
// from [Config.Stale], or while holding a lock that Config.Stale takes.
func (c *Conn) Lag() time.Duration {
	c.keepalive.mu.Lock()
	defer c.keepalive.mu.Unlock()
	return c.keepalive.lag
}

func (c *Conn) listenForPings() {
	k := &c.keepalive
	k.liveness, k.wake = newLiveness(c.cfg.Patience, time.Now()), make(chan struct{}, 1)
	k.textPings, k.controlPings = make(chan struct{}, 1), make(chan string, 1)
	c.socket.SetPingHandler(func(payload string) error {
		c.beforeFrame(Frame{At: time.Now()})
		offer(k.controlPings, payload)
		return nil
	})
}

// beforeFrame updates the socket's liveness with a frame. If the frame is late, the socket becomes stale
// before the frame is handled.
func (c *Conn) beforeFrame(f Frame) (wasStale bool, asOf time.Time) {
	k := &c.keepalive
	k.mu.Lock()
	defer k.mu.Unlock()
	busy, ping, watched := k.busy, k.ping, k.watched()
	k.lastRead = f.At
	switch {
	case f.Kind == Pong && k.notePong(f.At):
		k.pingPermit.Answered()
		k.handled.Store(int64(k.asOf.Sub(k.opened))) // at once, since a pong has no content to handle
	case f.Kind == Throttle:
		k.noteThrottle()
	case carriesData(f.Kind) && c.cfg.Stale != nil:
		if stamp := f.Timestamp(); !stamp.IsZero() {
			k.noteStamp(f.At, stamp)
		}
		if f.Kind == Update {
			k.noteUpdate(f.At)
		}
	}
	// The watcher is woken only if a deadline may have come nearer. Most frames just put them off.
	if k.lag >= k.unusualLag() || k.busy != busy || k.ping != ping || k.watched() != watched {
		c.checkStale(f.At)
		offer(k.wake, struct{}{})
	}
	return k.stale != nil, k.asOf
}

// afterFrame advances [Conn.AsOf] and may end staleness, which is safe only once the frame has been handled.
func (c *Conn) afterFrame(at time.Time, wasStale bool, asOf time.Time) {
	k := &c.keepalive
	k.handled.Store(int64(asOf.Sub(k.opened)))
	if !wasStale {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.becomeCurrent(at) {
		c.reportStale()
		offer(k.wake, struct{}{})
	}
}

func (c *Conn) checkStale(now time.Time) {
	if c.keepalive.becomeStale(now) {
		c.reportStale()
	}
}

func (c *Conn) reportStale() {
	if c.cfg.Stale != nil && c.Err() == nil {
		c.cfg.Stale(c, c.keepalive.stale)
	}
}

// watch acts on the socket's deadlines until it ends.
func (c *Conn) watch() {
	timer := time.NewTimer(keepaliveAfter)
	defer timer.Stop()
	for c.Err() == nil {
		if next := c.checkDeadlines(time.Now()); !next.IsZero() {
			timer.Reset(time.Until(next))
		}
		select {
		case <-timer.C:
		case <-c.keepalive.wake:
		case <-c.alive.Done():
		}
	}
}

func (c *Conn) checkDeadlines(now time.Time) (next time.Time) {
	k := &c.keepalive
	k.mu.Lock()
	defer k.mu.Unlock()
	k.lastWrite = k.opened.Add(time.Duration(k.wrote.Load()))
	if k.probe.Load() { // until a new ping leaves, since one that has already left cannot answer it
		k.noteProbe(now)
	}
	c.checkStale(now)
	if passed(k.deadAt(), now) {
		c.Drop(cmp.Or(k.stale, ErrSilent))
	} else if passed(k.pingAt(), now) {
		k.ping = pingQueued
		due := k.quietSince().Add(keepaliveDue)
		c.running.Go(func() { c.sendKeepalive(due, websocket.TextMessage, `{"type":"ping"}`, c.pingLeaving) })
	}
	return k.next()
}

func (c *Conn) pingLeaving(cost *budget.Frame) {
	k := &c.keepalive
	k.mu.Lock()
	defer k.mu.Unlock()
	k.notePing(time.Now())
	k.pingPermit = cost
	k.probe.Store(false)
	offer(k.wake, struct{}{})
}

func (c *Conn) answerPings() {
	for {
		select {
		case <-c.keepalive.textPings:
			c.sendKeepalive(time.Now(), websocket.TextMessage, `{"type":"pong"}`, nil)
		case payload := <-c.keepalive.controlPings:
			c.sendKeepalive(time.Now(), websocket.PongMessage, payload, nil)
		case <-c.alive.Done():
			return
		}
	}
}

// sendKeepalive returns when the frame is written or the socket has ended.
func (c *Conn) sendKeepalive(due time.Time, messageType int, data string, leaving func(*budget.Frame)) {
	frame, err := c.budget.Keepalive(c.alive, due)
	for err != nil { // the queue is full, or a shared store is down
		if !sleep(c.alive, retryPause) {
			return
		}
		frame, err = c.budget.Keepalive(c.alive, due)
	}
	err = c.write(c.alive, messageType, []byte(data), func() error {
		frame.Sent(nil)
		if leaving != nil {
			leaving(frame)
		}
		return nil
	})
	if errors.Is(err, model.ErrNotSent) {
		frame.Rollback()
	}
}
