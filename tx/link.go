package tx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/go-faster/jx"

	"github.com/paceline/paceline/budget"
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
	// avoidFor is how long a way that has left a send unanswered is avoided, and slowFor how long
	// a socket is after a late answer.
	avoidFor, slowFor = time.Minute, 10 * time.Second
	// syncEvery is the least time between two reads of the venue's clock.
	syncEvery = 10 * time.Second
)

var errNoAnswer = errors.New("no answer in time")

// link is the two ways to the venue: one socket, and HTTP.
type link struct {
	t          *Trader
	socket     *ws.Conn // nil while it is down
	retiring   *ws.Conn // one that the venue is about to close, which is better than none in a ban
	flights    map[uint64]*flight
	logged     bool // its outage has been
	lastFlight uint64
	lastReply  time.Time
	ambiguous  *ws.Conn // a socket on which an answer is overdue, and could be taken for another's

	roundTrip   time.Duration // smoothed
	avoidUntil  time.Time     // the socket has left a send unanswered, so until then HTTP is preferred
	muteSockets int           // how many in a row have been closed for answering no send

	syncing  bool // sends wait for the venue's time
	syncedAt time.Time
	unsynced []*job // refused, and to be sent again only if that time is a surprise
}

func newLink(t *Trader) link { return link{t: t, flights: map[uint64]*flight{}} }

// via returns the way that is likelier to work.
func (l *link) via() budget.Via {
	if (l.socket == nil || l.avoidsSocket()) && (l.socketFor(budget.Socket) == nil || !l.t.cfg.Budget.Budget().Banned()) {
		return budget.HTTP
	}
	return budget.Socket
}

func (l *link) avoidsSocket() bool { return !l.avoidUntil.IsZero() && time.Now().Before(l.avoidUntil) }

func (l *link) socketFor(via budget.Via) *ws.Conn {
	if via == budget.Socket {
		return cmp.Or(l.socket, l.retiring)
	}
	return nil
}

// patience is how long something urgent waits for an answer before it tries another way.
func (l *link) patience() time.Duration { return time.Second + 2*l.roundTrip }

// stalled turns sends to the other way than that of a flight which has had no answer.
func (l *link) stalled(f *flight) {
	switch f.socket {
	case nil:
		l.avoidUntil = time.Time{}
	case l.socket:
		l.avoidUntil = time.Now().Add(avoidFor)
	}
}

// done records the end of a flight.
func (l *link) done(f *flight, err error) {
	if delete(l.flights, f.id); f.socket != nil {
		f.timer.Stop()
	}
	switch {
	case err == nil || errors.Is(err, model.ErrRefused):
		switch {
		case f.socket == nil || f.socket != l.socket || !l.avoidsSocket():
		case time.Since(f.written) > l.patience():
			l.avoidUntil = time.Now().Add(slowFor)
		default:
			l.avoidUntil = time.Time{}
		}
		if !f.jobs[0].finished { // if news came sooner by another way, this way is slow and not the network
			l.roundTrip += (min(time.Since(f.written), l.roundTrip+time.Second) - l.roundTrip) / 8
		}
	case f.socket == nil:
		l.stalled(f)
	case errors.Is(err, model.ErrNotSent) && f.socket.Err() != nil:
		l.drop(f.socket)
	}
}

func (l *link) drop(socket *ws.Conn) {
	if l.socket == socket {
		l.socket = nil
	}
	if l.retiring == socket {
		l.retiring = nil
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
		defer tried()
		t.mu.Lock()
		defer t.mu.Unlock()
		defer t.kick()
		if e.Kind == ws.Opened {
			if l.socket, l.logged = e.Conn, false; l.muteSockets < 2 { // a socket can look well and answer no send
				l.avoidUntil = time.Time{}
			}
			return
		}
		if l.drop(e.Conn); e.Kind == ws.Retiring {
			l.retiring = e.Conn
		}
		if e.Kind == ws.Closed {
			for _, f := range l.flightsOn(e.Conn) {
				t.settle(f, model.Receipt{}, lost(e.Err))
			}
		}
		if e.Err != nil && !t.closed && !l.logged {
			l.logged = true
			t.cfg.Log.Warn().Err(e.Err).Msg("the socket for sends is down")
		}
	})
	if t.alive.Err() == nil {
		t.cfg.Log.Error().Err(err).Msg("sends go over HTTP from now on")
	}
}

func lost(cause error) error { return fmt.Errorf("%w: %w", model.ErrUnknown, reason{cause}) }

func (l *link) flightsOn(socket *ws.Conn) []*flight {
	all := slices.SortedFunc(maps.Values(l.flights), func(a, b *flight) int { return cmp.Compare(a.id, b.id) })
	return slices.DeleteFunc(all, func(f *flight) bool { return f.socket != socket })
}

// expect starts the wait for a flight's answer. A socket that answers none for that long is replaced.
func (l *link) expect(f *flight) {
	t := l.t
	l.lastFlight++
	if f.id, l.flights[l.lastFlight] = l.lastFlight, f; f.socket == nil {
		return // HTTP has a time-out of its own
	}
	f.timer = time.AfterFunc(t.cfg.Budget.Budget().AnswerTimeout(), func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if f.settled {
			return
		}
		if l.ambiguous = f.socket; l.lastReply.Before(f.written) && l.socket == f.socket {
			l.stalled(f)
			l.socket, l.muteSockets = nil, l.muteSockets+1
			f.socket.Drop(errNoAnswer)
		}
		t.settle(f, model.Receipt{}, lost(errNoAnswer))
	})
}

// write signs a flight and writes it to its socket. The lock is not held.
func (l *link) write(f *flight) (err error) {
	b := f.key.frame[:0]
	b = append(b, `{"type":"jsonapi/sendtx`...)
	if f.batch() {
		b = append(b, "batch"...)
	}
	b = strconv.AppendUint(append(b, `","data":{"id":"`...), f.id, 10)
	if f.batch() {
		b, err = f.appendBatch(b)
	} else {
		b = strconv.AppendUint(append(b, `","tx_type":`...), uint64(f.txs[0].Type()), 10)
		b, err = f.appendSigned(append(b, `,"tx_info":`...), 0)
	}
	if err != nil {
		return err
	}
	b = append(b, "}}"...)
	f.key.frame = b
	return f.socket.Write(l.t.alive, b)
}

// appendBatch appends a batch's two lists, each of which is JSON within a string.
func (f *flight) appendBatch(b []byte) (_ []byte, err error) {
	var types, infos, text jx.Encoder
	var info []byte
	types.ArrStart()
	infos.ArrStart()
	for i := range f.txs {
		if info, err = f.appendSigned(info[:0], i); err != nil {
			return nil, err
		}
		types.UInt8(uint8(f.txs[i].Type()))
		infos.ByteStr(info)
	}
	types.ArrEnd()
	infos.ArrEnd()
	text.ByteStr(infos.Bytes())
	b = append(append(b, `","tx_types":"`...), types.Bytes()...)
	return append(append(b, `","tx_infos":`...), text.Bytes()...), nil
}

// post signs a flight and starts its HTTP request. The lock is not held.
func (l *link) post(f *flight) error {
	t, txs := l.t, make([]rest.Signed, len(f.txs))
	for i := range f.txs {
		info, err := f.appendSigned(nil, i)
		if err != nil {
			return err
		}
		txs[i] = rest.Signed{Type: f.txs[i].Type(), Info: info}
	}
	t.running.Go(func() {
		var (
			receipt model.Receipt
			err     error
		)
		if f.batch() {
			receipt, err = t.cfg.REST.SendTxBatch(t.alive, &f.permit, txs)
		} else {
			receipt, err = t.cfg.REST.SendTx(t.alive, &f.permit, txs[0])
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		t.settle(f, receipt, err)
	})
	return nil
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
	l.t.mu.Lock()
	defer l.t.mu.Unlock()
	f := l.match(&reply)
	if f == nil && reply.Err != nil && reply.ID == "" {
		f = l.blame(socket, &reply)
	}
	if f != nil && f.socket != nil {
		l.lastReply, l.muteSockets = frame.At, 0
		l.t.settle(f, reply.Receipt, reply.Err)
	}
}

// match finds a reply's flight by its id, or else by its hash.
func (l *link) match(r *wire.Reply) *flight {
	if id, err := strconv.ParseUint(r.ID, 10, 64); err == nil || len(r.Receipt.Hashes) == 0 {
		return l.flights[id]
	}
	hash := parseHash(r.Receipt.Hashes[0])
	for _, f := range l.flights {
		if f.send.Tickets[0].Tx.hash == hash {
			return f
		}
	}
	return nil
}

// blame finds the flight of a refusal that has no id. To blame the wrong order would invite its
// caller to place it twice, so it must be nothing else's. Otherwise what stays unanswered is unknown.
func (l *link) blame(socket *ws.Conn, r *wire.Reply) *flight {
	flights := l.flightsOn(socket)
	if r.AboutTx() && len(flights) == 1 && l.ambiguous != socket {
		return flights[0]
	}
	l.t.cfg.Log.Warn().Err(r.Err).Int("unanswered", len(flights)).Msg("a refusal names no send")
	l.ambiguous = socket
	for _, f := range flights {
		if !f.suspected {
			f.suspected = true
			f.timer.Reset(namelessWait)
		}
	}
	return nil
}

// syncClock holds all sends while the venue's time is read, for a job that the socket has refused
// without saying why. It reports false if the time was read only lately.
func (l *link) syncClock(j *job) bool {
	t := l.t
	if !l.syncing && time.Since(l.syncedAt) < syncEvery || t.closed {
		return false
	}
	if l.unsynced = append(l.unsynced, j); l.syncing {
		return true
	}
	l.syncing = true
	before := t.clock.Offset()
	ctx, cancel := context.WithTimeout(budget.WithPriority(t.alive, budget.Protective), l.patience())
	t.running.Go(func() {
		defer cancel()
		_ = t.cfg.REST.SyncClock(ctx) // without it, the refusals stand
		t.mu.Lock()
		defer t.mu.Unlock()
		for _, j := range l.unsynced {
			if j.queued && t.clock.Offset() == before {
				t.fail(j, j.refusal)
			}
		}
		l.syncing, l.syncedAt, l.unsynced = false, time.Now(), nil
		t.kick()
	})
	return true
}
