package proxy

import (
	"context"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"github.com/paceline/paceline/budget"
)

const (
	// pingSpacing holds all sockets together to 50 forwarded pings a minute, a quarter of the frames.
	pingSpacing = 1200 * time.Millisecond
	pingWait    = 50 * time.Millisecond // for the budget
	pongWait    = 2 * time.Second       // after which the venue's socket is probed, and closed if it is dead
)

// pings is a socket's unanswered pings. A bot judges its feed by its pongs, so they come from
// the venue as often as the budget can spare a frame. The gateway answers the others itself, but
// never while it waits for a pong from the venue.
type pings struct {
	mu        sync.Mutex
	forwarded time.Time
	answered  chan struct{} // gets the venue's pong; nil unless one is awaited
	text      int           // the JSON pings that wait
	control   *string       // the payload of the latest protocol ping, whose pong answers earlier ones too
}

// ping takes a client's ping: a JSON one if control is nil.
func (s *socket) ping(control *string) {
	p := &s.pings
	p.mu.Lock()
	defer p.mu.Unlock()
	if control == nil {
		p.text++
	} else {
		p.control = control
	}
	switch {
	case p.answered != nil:
	case time.Since(p.forwarded) < pingSpacing*time.Duration(s.proxy.sockets.Load()):
		s.pongLocked()
	default:
		answered := make(chan struct{})
		p.forwarded, p.answered = time.Now(), answered
		s.running.Go(func() { s.forwardPing(answered) })
	}
}

func (s *socket) forwardPing(answered <-chan struct{}) {
	ctx, cancel := context.WithTimeout(s.alive, pingWait)
	defer cancel()
	frame, err := s.proxy.budget.Frame(ctx, budget.Background)
	if err != nil { // subscribes need the frames, and a client that hears no pong hangs up
		s.pong()
		return
	}
	frame.Sent(nil)
	_ = s.up.Write(s.alive, []byte(`{"type":"ping"}`)) // if it fails, the socket has ended
	select {
	case <-answered:
		frame.Answered()
	case <-time.After(pongWait):
		s.up.Probe()
	case <-s.alive.Done():
	}
}

// pong answers the pings that wait.
func (s *socket) pong() {
	s.pings.mu.Lock()
	defer s.pings.mu.Unlock()
	s.pongLocked()
}

func (s *socket) pongLocked() {
	p := &s.pings
	for ; p.text > 0; p.text-- {
		s.write([]byte(`{"type":"pong"}`))
	}
	if p.control != nil {
		_ = s.down.WriteControl(websocket.PongMessage, []byte(*p.control), time.Time{}) // as in write
	}
	if p.answered != nil {
		close(p.answered)
	}
	p.control, p.answered = nil, nil
}
