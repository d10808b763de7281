package tx

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/go-faster/jx"

	"github.com/paceline/paceline/internal/wire"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/rest"
	"github.com/paceline/paceline/ws"
)

const (
	// namelessWait is how long flights wait for their answers once a refusal without an id has come.
	namelessWait = 2 * time.Second
	// writeTimeout is short because a write that blocks holds up its key, and perhaps its own caller
	// past the end of its context. Frames are small, so only a dead socket blocks one.
	writeTimeout = 500 * time.Millisecond
)

// sockets is the link's socket, and what is known of those before it.
type sockets struct {
	socket    *ws.Conn // nil while it is down
	retiring  *ws.Conn // one that the venue is about to close, which is better than none in a ban
	ambiguous *ws.Conn // one on which an answer is overdue, and could be taken for another's
	lastReply time.Time
	mute      int  // how many in a row have been closed for answering no send
	logged    bool // the outage has been
}

func (s *sockets) drop(socket *ws.Conn) {
	if s.socket == socket {
		s.socket = nil
	}
	if s.retiring == socket {
		s.retiring = nil
	}
}

// keep holds the socket open, and calls tried after the first dial. The lock is not held.
func (l *link) keep(tried func()) {
	t := l.t
	defer tried()
	cfg := ws.Config{
		URL: t.cfg.Env.StreamURL(), Account: t.cfg.Budget, Handle: l.receive, WriteTimeout: writeTimeout,
		DialContext: t.cfg.DialContext, TLS: t.cfg.TLS, Proxy: t.cfg.Proxy,
	}
	err := ws.Keep(t.alive, cfg, func(e ws.Event) {
		t.update(func() { l.socketChanged(e) })
		tried()
	})
	if t.alive.Err() == nil {
		t.cfg.Log.Error().Err(err).Msg("sends go over HTTP from now on")
	}
}

func (l *link) socketChanged(e ws.Event) {
	l.drop(e.Conn)
	switch e.Kind {
	case ws.Opened:
		l.socket, l.logged = e.Conn, false
		if l.mute < 2 { // a socket can look well and answer no send
			l.avoidUntil = time.Time{}
		}
	case ws.Retiring:
		l.retiring = e.Conn
	case ws.Closed:
		for _, f := range l.flightsOn(e.Conn) {
			f.settle(model.Receipt{}, outcomeUnknown(e.Err))
		}
	}
	if e.Err != nil && !l.t.closed && !l.logged {
		l.logged = true
		l.t.cfg.Log.Warn().Err(e.Err).Msg("the socket for sends is down")
	}
}

func outcomeUnknown(cause error) error { return fmt.Errorf("%w: %w", model.ErrUnknown, reason{cause}) }

// unanswered returns the flights that await their answers and pass a test, oldest first.
func (l *link) unanswered(test func(*flight) bool) (list []*flight) {
	for _, f := range l.flights {
		if !f.unsigned && test(f) {
			list = append(list, f)
		}
	}
	slices.SortFunc(list, func(a, b *flight) int { return cmp.Compare(a.id, b.id) })
	return list
}

func (l *link) flightsOn(socket *ws.Conn) []*flight {
	return l.unanswered(func(f *flight) bool { return f.socket == socket })
}

// timeOut gives up a flight. If its socket has answered nothing since, that is replaced.
func (l *link) timeOut(f *flight) {
	l.ambiguous = f.socket
	if l.lastReply.Before(f.written) && l.socket == f.socket {
		l.stalled(f)
		l.socket, l.mute = nil, l.mute+1
		f.socket.Drop(errNoAnswer)
	}
	f.settle(model.Receipt{}, outcomeUnknown(errNoAnswer))
}

// appendFrame appends the message that sends one transaction, or a batch.
func appendFrame(b []byte, id uint64, txs []rest.Signed, batch bool) []byte {
	if !batch {
		b = strconv.AppendUint(append(b, `{"type":"jsonapi/sendtx","data":{"id":"`...), id, 10)
		b = strconv.AppendUint(append(b, `","tx_type":`...), uint64(txs[0].Type), 10)
		return append(append(append(b, `,"tx_info":`...), txs[0].Info...), "}}"...)
	}
	var types, infos, text jx.Encoder // each list is JSON within a string
	types.ArrStart()
	infos.ArrStart()
	for _, tx := range txs {
		types.UInt8(uint8(tx.Type))
		infos.ByteStr(tx.Info)
	}
	types.ArrEnd()
	infos.ArrEnd()
	text.ByteStr(infos.Bytes())
	return fmt.Appendf(b, `{"type":"jsonapi/sendtxbatch","data":{"id":"%d","tx_types":"%s","tx_infos":%s}}`, id, types.Bytes(), text.Bytes())
}

// receive takes in a frame, on the socket's reader. The lock is not held.
func (l *link) receive(socket *ws.Conn, frame ws.Frame) {
	if frame.Kind != ws.TxReply {
		return
	}
	reply, ok := wire.ParseReply(frame.Data)
	if !ok {
		return
	}
	l.t.update(func() {
		f := l.match(&reply)
		if f == nil && reply.Err != nil && reply.ID == "" {
			f = l.matchNameless(socket, &reply)
		}
		if f != nil && f.socket != nil {
			l.lastReply, l.mute = frame.At, 0
			f.settle(reply.Receipt, reply.Err)
		}
	})
}

// match finds a reply's flight by its id, or else by its hash.
func (l *link) match(r *wire.Reply) *flight {
	if id, err := strconv.ParseUint(r.ID, 10, 64); err == nil || len(r.Receipt.Hashes) == 0 {
		return l.flights[id]
	}
	hash := parseHash(r.Receipt.Hashes[0])
	for _, f := range l.flights {
		if f.attempts[0].hash == hash {
			return f
		}
	}
	return nil
}

// matchNameless finds the flight of a refusal that has no id. To name the wrong order would invite its
// caller to place it twice, so there must be no other that it could be. Otherwise what stays unanswered is unknown.
func (l *link) matchNameless(socket *ws.Conn, r *wire.Reply) *flight {
	flights := l.flightsOn(socket)
	if r.AboutTx() && len(flights) == 1 && l.ambiguous != socket {
		return flights[0]
	}
	l.t.cfg.Log.Warn().Err(r.Err).Int("unanswered", len(flights)).Msg("a refusal names no send")
	l.ambiguous = socket
	for _, f := range flights {
		f.suspect = cmp.Or(f.suspect, time.Now())
	}
	return nil
}
