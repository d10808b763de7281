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

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/ws"
)

const (
	// namelessWait is how long flights wait for their answers once a refusal without an id has come.
	namelessWait = 2 * time.Second
	// writeTimeout is short because a write that blocks holds up every send, and perhaps its own
	// caller past the end of its context. Frames are small, so only a dead socket blocks one.
	writeTimeout = 500 * time.Millisecond

	// A socket can look well and answer no send. After maxStalls in a row, HTTP takes over for socketRest.
	maxStalls  = 2
	socketRest = time.Minute
)

var (
	errNoAnswer = errors.New("no answer in time")
	errMute     = errors.New("it answers no sends, so they go over HTTP for a while")
)

// link is the socket that carries sends.
type link struct {
	socket     *ws.Conn // nil while it is down
	flights    map[uint64]*flight
	lastFlight uint64
	lastReply  time.Time
	muddled    *ws.Conn // a socket on which an answer is overdue, and could be taken for another's
	frame      []byte   // the driver's scratch space

	stalls    int    // waits in a row that no answer ended
	stalledAt uint64 // the last flight to leave before the latest of them
	hangUp    context.CancelCauseFunc
}

// keepSocket holds the socket open while it is of use, and calls tried after the first dial.
func (t *Trader) keepSocket(tried func()) {
	defer tried()
	err := t.useSocket(tried)
	for errors.Is(err, errMute) {
		sleep(t.alive, socketRest)
		err = t.useSocket(tried)
	}
	if t.alive.Err() == nil {
		t.cfg.Log.Error().Err(err).Msg("sends go over HTTP from now on")
	}
}

func (t *Trader) useSocket(tried func()) error {
	ctx, hangUp := context.WithCancelCause(t.alive)
	defer hangUp(nil)
	cfg := ws.Config{
		URL: t.cfg.Env.StreamURL(), Account: t.cfg.Budget, Handle: t.receive,
		DialContext: t.cfg.DialContext, WriteTimeout: writeTimeout,
	}
	return ws.Keep(ctx, cfg, func(e ws.Event) {
		defer tried()
		t.mu.Lock()
		defer t.mu.Unlock()
		defer t.kick()
		if e.Kind == ws.Opened {
			t.socket, t.hangUp = e.Conn, hangUp
			return
		}
		if t.socket == e.Conn {
			t.socket = nil
		}
		if e.Kind == ws.Closed {
			for _, f := range t.flightsOn(e.Conn) {
				t.land(f, model.Receipt{}, lost(e.Err))
			}
		}
		if !t.closed {
			t.cfg.Log.Warn().Err(e.Err).Msg("the socket for sends is down")
		}
	})
}

// lost makes an unknown outcome of a cause, whatever else that matches.
func lost(cause error) error { return fmt.Errorf("%w: %s", model.ErrUnknown, cause.Error()) }

func (t *Trader) flightsOn(socket *ws.Conn) []*flight {
	all := slices.SortedFunc(maps.Values(t.flights), func(a, b *flight) int { return cmp.Compare(a.id, b.id) })
	return slices.DeleteFunc(all, func(f *flight) bool { return f.socket != socket })
}

// expect starts the wait for a flight's answer. A socket that answers nothing for that long is replaced.
func (t *Trader) expect(f *flight) {
	timeout := t.cfg.Budget.Budget().AnswerTimeout()
	t.flights[f.id] = f
	f.timer = time.AfterFunc(timeout, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if f.landed {
			return
		}
		t.muddled = f.socket
		if f.id > t.stalledAt {
			t.stalls, t.stalledAt = t.stalls+1, t.lastFlight
		}
		switch {
		case t.stalls >= maxStalls:
			f.socket.Drop(errMute)
			t.hangUp(errMute)
			t.socket = nil
		case time.Since(t.lastReply) >= timeout:
			f.socket.Drop(errNoAnswer)
			if t.socket == f.socket {
				t.socket = nil
			}
		}
		t.land(f, model.Receipt{}, lost(errNoAnswer))
	})
}

// write signs a flight and writes it to its socket. The lock is not held.
func (t *Trader) write(f *flight) (err error) {
	b := t.frame[:0]
	b = append(b, `{"type":"jsonapi/sendtx`...)
	if f.batch {
		b = append(b, "batch"...)
	}
	b = strconv.AppendUint(append(b, `","data":{"id":"`...), f.id, 10)
	if f.batch {
		b, err = t.appendBatch(b, f)
	} else {
		b = strconv.AppendUint(append(b, `","tx_type":`...), uint64(f.actions[0].kind), 10)
		b, err = t.appendSigned(append(b, `,"tx_info":`...), f, 0)
	}
	if err != nil {
		return err
	}
	b = append(b, "}}"...)
	t.frame = b
	if err = f.socket.Write(t.alive, t.frame); errors.Is(err, model.ErrNotSent) {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.socket == f.socket {
			t.socket = nil
		}
	}
	return err
}

// appendBatch appends a batch's two lists, each of which is JSON within a string.
func (t *Trader) appendBatch(b []byte, f *flight) (_ []byte, err error) {
	var types, infos, text jx.Encoder
	var info []byte
	types.ArrStart()
	infos.ArrStart()
	for i, a := range f.actions {
		if info, err = t.appendSigned(info[:0], f, i); err != nil {
			return nil, err
		}
		types.UInt8(uint8(a.kind))
		infos.ByteStr(info)
	}
	types.ArrEnd()
	infos.ArrEnd()
	text.ByteStr(infos.Bytes())
	b = append(append(b, `","tx_types":"`...), types.Bytes()...)
	return append(append(b, `","tx_infos":`...), text.Bytes()...), nil
}

// reply is the answer to a send. The venue does not document it, so every form that clients have
// reported is read.
type reply struct {
	ID   string      `json:"id"`
	Code consts.Code `json:"code"`
	model.Receipt
}

// receive takes in a frame, on the socket's reader.
func (t *Trader) receive(socket *ws.Conn, frame ws.Frame) {
	if frame.Kind != ws.TxReply {
		return
	}
	r, err := reply{ID: string(frame.ID)}, frame.Err
	if err == nil {
		var nested struct {
			Data reply `json:"data"`
		}
		if model.Unmarshal(frame.Data, &r) == nil && r.Code == 0 && r.Hashes == nil && model.Unmarshal(frame.Data, &nested) == nil {
			nested.Data.ID = cmp.Or(nested.Data.ID, r.ID)
			r = nested.Data
		}
		switch {
		case r.Code != 0 && r.Code != consts.CodeOK:
			err = &model.Error{Code: r.Code, Message: r.Message}
		case r.Code == 0 && len(r.Hashes) == 0:
			return
		}
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	t.lastReply = frame.At
	if f := t.match(&r); f != nil {
		t.stalls = 0
		t.land(f, r.Receipt, err)
	} else if refusal, ok := errors.AsType[*model.Error](err); ok && r.ID == "" {
		t.nameless(socket, refusal)
	}
}

// match finds a reply's flight by its id, or else by its hash.
func (t *Trader) match(r *reply) *flight {
	if id, err := strconv.ParseUint(r.ID, 10, 64); err == nil || len(r.Hashes) == 0 {
		return t.flights[id]
	}
	hash := parseHash(r.Hashes[0])
	for _, f := range t.flights {
		if f.actions[0].hash == hash {
			return f
		}
	}
	return nil
}

// nameless deals with a refusal that has no id. To blame the wrong order would invite its caller to
// place it twice, so it is blamed only if it can be nothing else's. Otherwise the keys stop, and
// whatever stays unanswered is unknown.
func (t *Trader) nameless(socket *ws.Conn, refusal *model.Error) {
	const txCodes = 21 // the thousand that is about transactions
	flights := t.flightsOn(socket)
	ofTx := refusal.Code/1000 == txCodes || errors.Is(refusal, model.ErrVolumeQuota)
	if ofTx && len(flights) == 1 && t.muddled != socket {
		t.stalls = 0
		t.land(flights[0], model.Receipt{}, refusal)
		return
	}
	t.cfg.Log.Warn().Err(refusal).Int("unanswered", len(flights)).Msg("a refusal names no send")
	t.muddled = socket
	for _, f := range flights {
		if !f.suspected {
			f.suspected, f.key.stopped = true, true
			f.timer.Reset(namelessWait)
		}
	}
}
