package proxy

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"github.com/paceline/paceline/cmd/gateway/internal/conns"
	"github.com/paceline/paceline/cmd/gateway/internal/keyqueue"
	"github.com/paceline/paceline/cmd/gateway/internal/request"
	"github.com/paceline/paceline/internal/wire"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/ws"
)

// socket joins a client's socket to one at the venue. Neither reader waits for budget or for the
// client, so pings, acks and sends get through whatever is queued.
type socket struct {
	proxy  *Proxy
	caller caller
	client *client
	id     keyqueue.SocketID

	up                *ws.Conn        // to the venue
	down              *websocket.Conn // to the client; nil if its handshake failed
	writing           sync.Mutex
	toVenue, toClient *conns.Batch // the connections under up and down

	alive   context.Context // its cause is why the relay ended
	end     context.CancelCauseFunc
	running sync.WaitGroup

	controls controls
	sends    sends
	pings    pings
}

func newSocket(p *Proxy, v caller, c *client, id keyqueue.SocketID) *socket {
	s := &socket{proxy: p, caller: v, client: c, id: id}
	s.controls = controls{queue: make(chan *ws.Request, p.config.Load().MaxQueued), channels: map[string]bool{}, last: map[string]queuedFrame{}}
	s.toVenue, s.toClient = conns.NewBatches()
	s.alive, s.end = context.WithCancelCause(p.closing)
	return s
}

// run relays until either side ends, and then closes the other.
func (s *socket) run() {
	log := s.proxy.log.With().Str("client", s.client.Name).Uint64("socket", uint64(s.id)).Logger()
	log.Info().Msg("socket opened")
	s.client.Sockets.Add(1)
	defer s.client.Sockets.Add(-1)
	s.running.Go(func() { s.end(s.readClient()) })
	s.running.Go(s.sendControls)
	for tick := time.Tick(time.Second); s.alive.Err() == nil; {
		select {
		case now := <-tick: // an expired send has arrived by now, or never will
			s.sends.expire(func(out *outgoing) bool { return !now.Before(out.expires) }, nil)
		case <-s.up.Done():
			s.end(s.up.Err())
		case <-s.alive.Done():
		}
	}
	s.sends.close(s.up)
	why := context.Cause(s.alive)
	s.up.Close()
	s.toClient.Flush()
	_ = s.down.WriteControl(websocket.CloseMessage, closeFrame(why), time.Time{}) // the client may have gone
	slow := s.down.Close()
	s.running.Wait()
	s.sends.expire(func(*outgoing) bool { return true }, model.ErrUnknown)
	s.dropControls()
	log.Info().Int("code", closeCode(why)).AnErr("why", cmp.Or(slow, withoutText(why))).Msg("socket closed")
}

func closeFrame(why error) []byte {
	text := "gateway: the socket to the venue ended"
	if errors.Is(why, errClosing) {
		text = "gateway: shutting down"
	}
	return websocket.FormatCloseMessage(closeCode(why), text)
}

// closeCode passes on the code of the side that closed, if it gave one.
func closeCode(why error) int {
	closed, ok := errors.AsType[*websocket.CloseError](why)
	switch {
	case errors.Is(why, errClosing):
		return websocket.CloseGoingAway
	case ok && closed.Code != websocket.CloseAbnormalClosure:
		return closed.Code
	}
	return websocket.CloseInternalServerErr
}

// withoutText keeps a peer's own words out of the log.
func withoutText(why error) error {
	if closed, ok := errors.AsType[*websocket.CloseError](why); ok {
		return &websocket.CloseError{Code: closed.Code}
	}
	return why
}

func (s *socket) readClient() error {
	defer s.toVenue.Flush()
	s.down.SetPingHandler(func(payload string) error {
		s.ping(&payload)
		return nil
	})
	var buffer bytes.Buffer
	for {
		_, r, err := s.down.NextReader()
		if err == nil {
			buffer.Reset()
			_, err = buffer.ReadFrom(r)
		}
		if err != nil {
			return err
		}
		s.fromClient(buffer.Bytes())
	}
}

// fromClient keeps none of the frame's bytes. A frame of no known type is not forwarded, since the
// venue's answer to it could not be told from its answer to a send.
func (s *socket) fromClient(data []byte) {
	switch f, err := request.ParseFrame(data); {
	case err != nil && f.Kind == request.Transaction:
		s.refuse(&s.client.Sends, f.ID, err)
	case err != nil:
		s.refuse(&s.client.Frames, "", err)
	case f.Kind == request.Transaction:
		s.send(f, data)
	case f.Kind == request.Ping:
		s.ping(nil)
	case f.Kind == request.Subscribe, f.Kind == request.Unsubscribe:
		s.queueControl(f, data)
	}
}

func (s *socket) fromVenue(_ *ws.Conn, f ws.Frame) {
	switch f.Kind {
	case ws.Ping: // it is answered here
		return
	case ws.Pong:
		s.pong()
		return
	case ws.Throttle: // a subscribe is sent again, and a ping has no other answer
		s.pong()
		s.proxy.venueRefused(s.client.Name, f.Err)
		return
	case ws.ChannelError:
		s.proxy.venueRefused(s.client.Name, f.Err)
	case ws.TxReply:
		reply, ok := wire.ParseReply(f.Data)
		if !ok {
			break
		}
		if reply.Err == nil && s.sends.lone() { // its client is waiting, and the bookkeeping need not come first
			s.write(f.Data)
			s.toClient.Flush()
			s.answer(reply)
			return
		}
		s.answer(reply) // first, so that the budget hears of a refusal before the client can send again
	}
	s.write(f.Data)
}

// write never waits. If it fails, the connection has ended, as the reader will find.
func (s *socket) write(frame []byte) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.down != nil {
		_ = s.down.WriteMessage(websocket.TextMessage, frame)
	}
}
