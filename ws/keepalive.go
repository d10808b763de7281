package ws

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/model"
)

const (
	pingAfter   = 30 * time.Second // of quiet in either direction
	pingDue     = 50 * time.Second // from then on a ping ignores pauses: the venue drops an idle socket at 60 s
	pongTimeout = 10 * time.Second
	retryPause  = time.Second
)

// pulse is the signs of life on a socket.
type pulse struct {
	opened       time.Time
	heard, spoke atomic.Int64                 // since opened
	ping         atomic.Pointer[budget.Frame] // ours, unanswered

	// The venue's unanswered pings. Those that come while one waits share its pong.
	textPings    chan struct{}
	controlPings chan string
}

func (p *pulse) mark(last *atomic.Int64, now time.Time) { last.Store(int64(now.Sub(p.opened))) }

func (p *pulse) quietSince() time.Time {
	return p.opened.Add(time.Duration(min(p.heard.Load(), p.spoke.Load())))
}

func (p *pulse) ponged() {
	if ping := p.ping.Swap(nil); ping != nil {
		ping.Answered()
	}
}

func (c *Conn) listenForPings() {
	p := &c.pulse
	p.opened, p.textPings, p.controlPings = time.Now(), make(chan struct{}, 1), make(chan string, 1)
	c.socket.SetPingHandler(func(payload string) error {
		p.mark(&p.heard, time.Now())
		offer(p.controlPings, payload)
		return nil
	})
}

// keepAlive pings a quiet socket, and ends it if nothing at all comes back. A quiet market still
// answers pings, so it is left alone.
func (c *Conn) keepAlive() {
	p := &c.pulse
	for sleep(c.alive, time.Until(p.quietSince().Add(pingAfter))) {
		if time.Since(p.quietSince()) < pingAfter {
			continue
		}
		var asked time.Duration
		c.sendKeepalive(p.quietSince().Add(pingDue), websocket.TextMessage, `{"type":"ping"}`, func(ping *budget.Frame) {
			asked = time.Since(p.opened)
			p.ping.Store(ping)
		})
		if sleep(c.alive, pongTimeout) && time.Duration(p.heard.Load()) < asked {
			c.Drop(ErrSilent)
		}
	}
}

func (c *Conn) answerPings() {
	for {
		select {
		case <-c.pulse.textPings:
			c.sendKeepalive(time.Now(), websocket.TextMessage, `{"type":"pong"}`, nil)
		case payload := <-c.pulse.controlPings:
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
