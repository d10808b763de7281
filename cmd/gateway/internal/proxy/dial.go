package proxy

import (
	"bufio"
	"cmp"
	"context"
	"net"
	"net/http"
	"time"

	"github.com/gorilla/websocket"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/cmd/gateway/internal/accounts"
	"github.com/paceline/paceline/cmd/gateway/internal/keyqueue"
	"github.com/paceline/paceline/internal/wire"
	"github.com/paceline/paceline/ratelimit"
	"github.com/paceline/paceline/ws"
)

var upgrader = websocket.Upgrader{
	ReadBufferSize: 16 << 10,
	CheckOrigin:    func(*http.Request) bool { return true }, // checkAccess has done that
}

// serveSocket opens the venue's socket first, so that a refusal reaches the client as HTTP.
func (p *Proxy) serveSocket(w http.ResponseWriter, r *http.Request, v caller) {
	query, config := r.URL.Query(), p.config.Load()
	token := wire.ParseToken(wire.TokenIn(r.Header, query))
	c := p.tokenClient(v, token)
	v.conn.SetIdle(false)
	if !isHandshake(r) || cmp.Or(query.Get("encoding"), "json") != "json" {
		p.refuse(w, &c.Dials, errHandshake)
		return
	}
	p.running.Add(1)
	defer p.running.Done()
	defer p.sockets.Add(-1)
	if p.sockets.Add(1) > int64(config.MaxSockets) {
		p.refuse(w, &c.Dials, errTooManySockets)
		return
	}

	s := newSocket(p, v, c, keyqueue.SocketID(p.lastSocket.Add(1)))
	defer s.end(nil)
	s.writing.Lock() // the venue's greeting must wait until the client's socket is open
	err := s.dial(r)
	if err != nil {
		p.refuse(w, &c.Dials, cmp.Or(context.Cause(p.closing), err))
		return
	}
	c.Dials.pass()
	p.accounts.SawToken(token)
	s.down, err = upgrader.Upgrade(spooling{w, s}, r, nil)
	s.writing.Unlock()
	if err != nil {
		s.up.Close()
		return
	}
	s.down.SetReadLimit(int64(config.MaxFrame))
	s.run()
}

func isHandshake(r *http.Request) bool {
	return r.Method == http.MethodGet && websocket.IsWebSocketUpgrade(r) &&
		r.Header.Get("Sec-Websocket-Key") != "" && r.Header.Get("Sec-Websocket-Version") == "13"
}

func (s *socket) dial(r *http.Request) error {
	p := s.proxy
	ctx, done := p.waitContext(r.Context(), p.config.Load().ReadWait)
	defer done()
	priority := budget.Protective
	if !p.urgent.For(s.client.Name, 1).Allow() {
		turn, err := p.turn(s.client, "dials").Wait(ctx)
		if err != nil {
			return err
		}
		defer turn.Release()
		// ws.Dial goes ahead of all reads in the IP's queue, so first wait as long as a read would.
		if err := pause(ctx, p.budget.Anonymous().ReadDelay(accounts.DialEndpoint, budget.Normal)); err != nil {
			return err
		}
		priority = budget.Normal
	}
	config := ws.Config{
		URL: p.env.StreamURL(), Account: p.budget.Anonymous(), Handle: s.fromVenue, DialContext: s.connect,
		Header: http.Header{"User-Agent": r.Header["User-Agent"], "Authorization": r.Header["Authorization"]},
	}
	if p.options.Dial == nil {
		config.Proxy = http.ProxyFromEnvironment
	}
	if r.URL.RawQuery != "" {
		config.URL += "?" + r.URL.RawQuery
	}
	return p.accounts.Dial(ctx, priority, func() (err error) {
		s.up, err = ws.Dial(ctx, config)
		p.venueRefused(s.client.Name, err)
		return err
	})
}

func (s *socket) connect(ctx context.Context, network, address string) (_ net.Conn, err error) {
	if s.toVenue.Conn, err = s.proxy.transport.DialContext(ctx, network, address); err != nil {
		return nil, err
	}
	return s.toVenue, nil
}

// pause waits out a delay, unless that would pass the context's deadline.
func pause(ctx context.Context, delay time.Duration) error {
	if deadline, _ := ctx.Deadline(); delay > time.Until(deadline) {
		return &ratelimit.LimitError{Limit: "reads", Wait: delay, Reason: ratelimit.ErrDeadline}
	}
	select {
	case <-time.After(delay):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// spooling hands the upgrader a connection whose writes never wait.
type spooling struct {
	http.ResponseWriter
	socket *socket
}

func (w spooling) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	_, buffered, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	s := w.socket
	s.toClient.Conn = s.caller.conn.Spool(s.proxy.config.Load().MaxBacklog)
	return s.toClient, buffered, nil
}
