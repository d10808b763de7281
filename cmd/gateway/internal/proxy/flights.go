package proxy

import (
	"bytes"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/cmd/gateway/internal/lanes"
	"github.com/paceline/paceline/cmd/gateway/internal/wire"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/ratelimit"
	"github.com/paceline/paceline/ws"
)

// lastAnswers is how long a relay that is ending waits for the answers to its sends.
const lastAnswers = time.Second

// flights is a socket's sends.
type flights struct {
	waiting atomic.Int64 // to leave

	mu     sync.Mutex
	open   []*flight     // written and unanswered, oldest first
	landed chan struct{} // if set, closed when none is open
	timer  *time.Timer   // for the oldest; it is left running when that is answered, so that few sends set one
}

type flight struct {
	id       string
	permit   budget.Permit
	ticket   *lanes.Ticket
	deadline time.Time
}

// send runs on the client's reader, and leaves a send that has to wait to a goroutine.
func (s *socket) send(f wire.Frame, data []byte) {
	p, config := s.proxy, s.proxy.config.Load()
	c := p.clients.get(s.visitor.clientName(&f.Send.Key))
	ticket := p.lanes.Join(f.Send, s.way)
	if permit, ok := p.trySend(s.alive, c, f.Send, ticket); ok {
		s.launch(c, &flight{id: f.ID, permit: permit, ticket: ticket}, data)
		return
	}
	if s.flights.waiting.Load() >= int64(config.MaxQueued) {
		ticket.Fail(ratelimit.ErrQueueFull)
		s.refuse(&c.sends, f.ID, ratelimit.ErrQueueFull)
		return
	}
	s.flights.waiting.Add(1)
	s.sendLater(c, f.ID, f.Send, ticket, bytes.Clone(data), time.Now().Add(config.TxWait))
}

func (s *socket) sendLater(c *client, id string, send wire.Send, ticket *lanes.Ticket, data []byte, deadline time.Time) {
	s.running.Go(func() {
		defer s.flights.waiting.Add(-1)
		permit, err := s.proxy.admitSend(s.alive, deadline, c, send, ticket)
		if err != nil {
			s.refuse(&c.sends, id, err)
			return
		}
		s.launch(c, &flight{id: id, permit: permit, ticket: ticket}, data)
	})
}

// launch writes a send that has been admitted.
func (s *socket) launch(c *client, f *flight, data []byte) {
	s.flights.add(f, s.proxy.budget.AnswerTimeout())
	err := s.up.Write(s.alive, data)
	if !errors.Is(err, model.ErrNotSent) {
		f.ticket.Left()
		c.sends.pass()
		return
	}
	if s.flights.remove(f) {
		f.permit.Rollback()
	}
	f.ticket.Fail(ratelimit.ErrLimited)
	s.refuse(&c.sends, f.id, ratelimit.ErrLimited)
}

func (fs *flights) add(f *flight, answerTimeout time.Duration) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.open = append(fs.open, f)
	f.deadline = time.Now().Add(answerTimeout)
	if fs.timer == nil {
		fs.timer = time.AfterFunc(answerTimeout, fs.expire)
	}
}

// expire ends the flights that have arrived by now, or never will.
func (fs *flights) expire() {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for len(fs.open) > 0 && !time.Now().Before(fs.open[0].deadline) {
		fs.take(0).settle(nil)
	}
	if fs.timer = nil; len(fs.open) > 0 {
		fs.timer = time.AfterFunc(time.Until(fs.open[0].deadline), fs.expire)
	}
}

func (f *flight) settle(err error) {
	f.permit.Settle(err)
	f.ticket.Answered()
}

// land settles the send that a reply answers. The venue leaves the id out of some replies.
// Such a one goes to the oldest send, which has certainly arrived.
func (fs *flights) land(reply ws.Frame) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	i := slices.IndexFunc(fs.open, func(f *flight) bool { return f.id == string(reply.ID) })
	if len(reply.ID) == 0 && len(fs.open) > 0 {
		i = max(i, 0)
	}
	if i >= 0 { // otherwise its send has expired
		fs.take(i).settle(reply.Err)
	}
}

// remove reports whether the flight was still open, which makes it the caller's to settle.
func (fs *flights) remove(f *flight) bool {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	i := slices.Index(fs.open, f)
	if i >= 0 {
		fs.take(i)
	}
	return i >= 0
}

func (fs *flights) take(i int) *flight {
	f := fs.open[i]
	copy(fs.open[1:], fs.open[:i]) // answers come nearly in order, so this side is the short one
	fs.open[0], fs.open = nil, fs.open[1:]
	if len(fs.open) == 0 && fs.landed != nil {
		close(fs.landed)
		fs.landed = nil
	}
	return f
}

// await gives the open flights a moment to be answered. Closing at once could reset the
// connection under a send, and would leave a client that is still there without its answer.
func (fs *flights) await(ended <-chan struct{}) {
	landed := make(chan struct{})
	fs.mu.Lock()
	fs.landed = landed
	none := len(fs.open) == 0
	fs.mu.Unlock()
	if !none {
		select {
		case <-landed:
		case <-ended:
		case <-time.After(lastAnswers):
		}
	}
}

// abandon gives up on the sends of a socket that has ended.
func (fs *flights) abandon() {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for len(fs.open) > 0 {
		fs.take(0).settle(model.ErrUnknown)
	}
	if fs.timer != nil {
		fs.timer.Stop()
	}
}
