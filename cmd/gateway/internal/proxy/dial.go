package proxy

import (
	"bufio"
	"cmp"
	"context"
	"net"
	"net/http"

	"github.com/gorilla/websocket"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/cmd/gateway/internal/accounts"
	"github.com/paceline/paceline/cmd/gateway/internal/lanes"
	"github.com/paceline/paceline/cmd/gateway/internal/spool"
	"github.com/paceline/paceline/cmd/gateway/internal/wire"
	"github.com/paceline/paceline/ws"
)

// freeDials is how many sockets a minute a client may open ahead of everyone's reads. Any more wait
// their turn among them and leave room for orders, so that a bot which reconnects in a loop starves nobody.
const freeDials = 10

var upgrader = websocket.Upgrader{
	ReadBufferSize: 16 << 10,
	CheckOrigin:    func(*http.Request) bool { return true }, // the door has
}

// serveSocket opens the venue's socket first, so that a refusal reaches the client as HTTP.
func (p *Proxy) serveSocket(w http.ResponseWriter, r *http.Request, v visitor) {
	query, config := r.URL.Query(), p.config.Load()
	token := wire.ParseToken(cmp.Or(r.Header.Get("Authorization"), query.Get("auth")))
	c := p.clients.get(v.clientName(keyOf(&token)))
	if !isHandshake(r) || cmp.Or(query.Get("encoding"), "json") != "json" {
		p.refuse(w, &c.dials, errHandshake)
		return
	}
	p.relays.Add(1)
	defer p.relays.Done()
	defer p.sockets.Add(-1)
	if p.sockets.Add(1) > int64(config.MaxSockets) {
		p.refuse(w, &c.dials, errTooManySockets)
		return
	}

	s := newSocket(p, v, c, lanes.Way(p.lastWay.Add(1)))
	defer s.end(nil)
	s.writing.Lock() // the venue's greeting waits for the client's side
	err := s.dial(r)
	if err != nil {
		p.refuse(w, &c.dials, cmp.Or(context.Cause(p.closing), err))
		return
	}
	c.dials.pass()
	p.accounts.Notice(token)
	s.down, err = upgrader.Upgrade(spooling{w, config.MaxBacklog}, r, nil)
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
	ctx, done := p.waiting(r.Context())
	defer done()
	priority := budget.Cancel
	if !p.freeDials.For(s.client.name, 1).Allow() {
		turn, err := p.turn(s.client, "dials").Wait(ctx)
		if err != nil {
			return err
		}
		defer turn.Release()
		room, err := p.admitRead(ctx, s.client, wire.Token{}, accounts.DialEndpoint, "")
		if err != nil {
			return err
		}
		room.Rollback() // the dial itself pays
		priority = budget.Normal
	}
	config := ws.Config{
		URL: p.env.StreamURL(), Account: p.budget.Anonymous(), Handle: s.fromVenue, DialContext: p.options.Dial,
		Header: http.Header{"User-Agent": r.Header["User-Agent"], "Authorization": r.Header["Authorization"]},
	}
	if r.URL.RawQuery != "" {
		config.URL += "?" + r.URL.RawQuery
	}
	return p.accounts.Dial(ctx, priority, func() (err error) {
		s.up, err = ws.Dial(ctx, config)
		return err
	})
}

// spooling hands the upgrader a connection whose writes never wait.
type spooling struct {
	http.ResponseWriter
	backlog int
}

func (w spooling) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	return spool.New(conn, w.backlog), buffered, nil
}
