package proxy

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paceline/paceline/cmd/gateway/internal/request"
	"github.com/paceline/paceline/internal/wire"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/ratelimit"
	"github.com/paceline/paceline/ws"
)

const (
	// lastAnswers is how long a relay that is ending waits for its sends to leave, and then for their answers.
	lastAnswers = time.Second
	waiterSize  = 8 << 10 // the stack of a send that waits
)

// sends is a socket's transactions.
type sends struct {
	waiting atomic.Int64 // to leave

	mu     sync.Mutex
	open   []*outgoing // written and unanswered, oldest first
	closed bool        // no more may leave, since their answers would come too late
}

// send runs on the client's reader, and leaves a send that has to wait to a goroutine. What the
// client wrote before it closed still leaves if there is room, as it would have reached the venue.
func (s *socket) send(f request.Frame, data []byte) {
	out := s.proxy.join(s.caller, f.Send, s.id)
	out.id = f.ID
	if out.admitted {
		s.forwardSend(out, data)
		return
	}
	s.sends.waiting.Add(1)
	kept := bytes.Clone(data)
	s.caller.conn.Hold(waiterSize + len(kept))
	s.running.Go(func() {
		defer s.caller.conn.Hold(-waiterSize - len(kept))
		defer s.sends.waiting.Add(-1)
		if err := s.proxy.admitSend(context.Background(), s.alive, out); err != nil {
			s.refuse(&out.client.Sends, out.id, err)
		} else {
			s.forwardSend(out, kept)
		}
	})
}

// forwardSend writes a send that has been admitted.
func (s *socket) forwardSend(out *outgoing, data []byte) {
	out.expires = time.Now().Add(s.proxy.budget.AnswerTimeout())
	added := s.sends.add(out)
	// The socket's own timeout bounds the write.
	if added && !errors.Is(s.up.Write(context.Background(), data), model.ErrNotSent) {
		out.Sent()
		out.client.Sends.pass()
		return
	}
	if !added || s.sends.take(func(other *outgoing) bool { return other == out }) != nil {
		out.permit.Rollback()
	}
	out.Fail(ratelimit.ErrLimited)
	s.refuse(&out.client.Sends, out.id, ratelimit.ErrLimited)
}

// answer settles the send that a reply is for. The venue leaves the id out of some replies.
// Such a one goes to the oldest send, which has certainly arrived.
func (s *socket) answer(reply wire.Reply) {
	s.proxy.venueRefused(s.client.Name, reply.Err)
	if out := s.sends.take(func(out *outgoing) bool { return reply.ID == "" || reply.ID == out.id }); out != nil {
		s.proxy.accounts.Answered(&out.charge, reply.Receipt, reply.Err)
		out.settle(reply.Err)
	}
}

func (out *outgoing) settle(err error) {
	out.permit.Settle(err)
	out.Answered()
}

// add reports whether the send may leave.
func (ss *sends) add(out *outgoing) bool {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if !ss.closed {
		ss.open = append(ss.open, out)
	}
	return !ss.closed
}

// take returns the oldest open send that matches, which is then the caller's to settle, or nil.
func (ss *sends) take(match func(*outgoing) bool) *outgoing {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	i := slices.IndexFunc(ss.open, match)
	if i < 0 {
		return nil
	}
	out := ss.open[i]
	ss.open = slices.Delete(ss.open, i, i+1)
	return out
}

// expire settles the open sends that match, as having had no answer.
func (ss *sends) expire(match func(*outgoing) bool, err error) {
	for out := ss.take(match); out != nil; out = ss.take(match) {
		out.settle(err)
	}
}

func (ss *sends) lone() bool {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	return len(ss.open) == 1
}

func (ss *sends) settled() bool {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	return ss.waiting.Load() == 0 && len(ss.open) == 0
}

// close gives the sends a moment to leave, refuses any more, and gives the last a moment to be answered.
// Closing at once could reset the connection under one, and would leave its client without an answer.
func (ss *sends) close(up *ws.Conn) {
	ss.await(up)
	ss.mu.Lock()
	ss.closed = true
	ss.mu.Unlock()
	ss.await(up)
}

func (ss *sends) await(up *ws.Conn) {
	for giveUp := time.Now().Add(lastAnswers); !ss.settled() && up.Err() == nil && time.Now().Before(giveUp); {
		time.Sleep(lastAnswers / 100)
	}
}
