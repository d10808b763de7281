package check

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/internal/wire"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/rest"
	"github.com/paceline/paceline/tx/sign"
	"github.com/paceline/paceline/ws"
)

// answerWait is how long a reply, or news of an order, may take.
const answerWait = 10 * time.Second

// sender signs with the first key and sends exactly as it is told. The library's trader would choose
// the transport itself, and repair the very faults that are being looked for.
type sender struct {
	*checker
	lifetime time.Duration // of a transaction
	unsure   bool          // a send may have used a nonce without our knowing

	conn    *ws.Conn
	replies chan []byte
	lastID  int
}

// request is one message to the venue: a transaction, or a batch if there are several.
type request struct {
	bodies []sign.Body
	// skips leaves one nonce unused.
	skips bool

	id     string
	permit budget.Permit
	txs    []rest.Signed
	hashes []string
	next   int64 // the nonce after its last

	answer  []byte // the reply as it came
	place   int    // of a socket's reply among those to the requests written with it, from 1
	receipt model.Receipt
	err     error // one of the four results of a send
}

func requestOf(bodies ...sign.Body) *request { return &request{bodies: bodies, err: model.ErrNotSent} }

func (r *request) types() (types []consts.TxType, priority budget.Priority) {
	priority = budget.Cancel
	for _, body := range r.bodies {
		t := (&sign.Tx{Body: body}).Type()
		types = append(types, t)
		if t.SpendsVolumeQuota() {
			priority = budget.Order
		}
	}
	return types, priority
}

// send admits all of the requests, and then sends them without waiting for a reply in between, which
// only a socket can do for more than one. Once they have left it waits for their replies even if ctx
// ends, so as to know what there is to clean up. It returns the first error.
func (s *sender) send(ctx context.Context, via budget.Via, requests ...*request) error {
	if err := s.prepare(ctx, via, requests); err != nil {
		for _, r := range requests {
			r.permit.Rollback()
		}
		return model.NotSent(err)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), answerWait)
	defer cancel()
	if via == budget.HTTP {
		s.post(ctx, requests[0])
	} else {
		s.exchange(ctx, requests)
	}
	var first error
	for _, r := range requests {
		err := r.err
		if err == nil {
			s.nonce = max(s.nonce, r.next)
			err = r.checkHashes()
		}
		if errors.Is(err, model.ErrUnknown) || errors.Is(err, model.ErrBadNonce) {
			s.unsure = true
		}
		if first == nil {
			first = err
		}
	}
	return first
}

func (s *sender) prepare(ctx context.Context, via budget.Via, requests []*request) (err error) {
	if via == budget.Socket && (s.conn == nil || s.conn.Err() != nil) {
		if err := s.open(ctx); err != nil {
			return err
		}
	}
	for _, r := range requests {
		types, priority := r.types()
		if r.permit, err = s.payer.SendVia(ctx, via, priority, types...); err != nil {
			return err
		}
	}
	nonce, key := s.nonce, s.Credentials.Keys[0]
	for _, r := range requests {
		if r.skips {
			nonce++
		}
		for _, body := range r.bodies {
			t := sign.Tx{
				ChainID: s.Env.ChainID, Account: int64(s.Credentials.Account), KeyIndex: key.Index, Nonce: nonce,
				ExpiredAt: s.rest.Clock().Now().Add(s.lifetime).UnixMilli(), Body: body, Attributes: sign.Attributes{SkipNonce: r.skips},
			}
			info, hash, err := t.AppendSigned(nil, key.Signer)
			if err != nil {
				return err
			}
			r.txs, r.hashes = append(r.txs, rest.Signed{Type: t.Type(), Info: info}), append(r.hashes, hash.String())
			nonce++
		}
		r.next = nonce
	}
	return nil
}

// resync reads the nonce again, after long enough for it to have caught up.
func (s *sender) resync(ctx context.Context) error {
	sleep(ctx, time.Second)
	nonce, err := s.nextNonce(ctx)
	if err == nil {
		s.nonce, s.unsure = nonce, false
	}
	return err
}

func (r *request) checkHashes() error {
	same := func(theirs, ours string) bool { return strings.EqualFold(strings.TrimPrefix(theirs, "0x"), ours) }
	if !slices.EqualFunc(r.receipt.Hashes, r.hashes, same) {
		return errors.New("the reply's tx_hash is not the hash that was signed")
	}
	return nil
}

func (s *sender) post(ctx context.Context, r *request) {
	s.recorder.take()
	if len(r.txs) == 1 {
		r.receipt, r.err = s.rest.SendTx(ctx, &r.permit, r.txs[0])
	} else {
		r.receipt, r.err = s.rest.SendTxBatch(ctx, &r.permit, r.txs)
	}
	r.answer = bytes.Join(s.recorder.take(), nil)
}

func (s *sender) open(ctx context.Context) (err error) {
	replies := make(chan []byte, 64)
	s.close()
	s.replies = replies
	s.conn, err = s.dial(ctx, func(_ *ws.Conn, frame ws.Frame) {
		if frame.Kind == ws.TxReply {
			select {
			case replies <- bytes.Clone(frame.Data):
			default: // far more than was asked for
			}
		}
	})
	return err
}

func (s *sender) close() {
	if s.conn != nil {
		s.conn.Close()
	}
}

var errNoReply = fmt.Errorf("%w: no reply that we can read came within %v", model.ErrUnknown, answerWait)

func (s *sender) exchange(ctx context.Context, requests []*request) {
	var waiting []*request
	for _, r := range requests {
		s.lastID++
		r.id = strconv.Itoa(s.lastID)
		r.err = s.conn.Write(ctx, r.frame())
		if r.err == nil {
			r.err, waiting = errNoReply, append(waiting, r)
		}
	}
	for place := 1; len(waiting) > 0 && ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case frame := <-s.replies:
			reply, ok := wire.ParseReply(frame)
			if i := answered(waiting, reply); ok && i >= 0 {
				r := waiting[i]
				r.answer, r.place, r.receipt, r.err = frame, place, reply.Receipt, reply.Err
				waiting, place = slices.Delete(waiting, i, i+1), place+1
			}
		}
	}
	for _, r := range requests {
		r.permit.Settle(r.err)
	}
	if len(waiting) > 0 {
		s.close() // a late reply must not be taken for another request's
	}
}

// answered returns which of the waiting requests a reply is for, or -1.
func answered(waiting []*request, reply wire.Reply) int {
	return slices.IndexFunc(waiting, func(r *request) bool {
		if reply.ID != "" {
			return reply.ID == r.id
		}
		return len(waiting) == 1 || slices.Equal(reply.Receipt.Hashes, r.hashes)
	})
}

func (r *request) frame() []byte {
	type object = map[string]any
	text := func(v any) []byte {
		encoded, _ := json.Marshal(v) // numbers, strings and signed JSON always encode
		return encoded
	}
	if len(r.txs) == 1 {
		return text(object{"type": "jsonapi/sendtx", "data": object{"id": r.id, "tx_type": r.txs[0].Type, "tx_info": json.RawMessage(r.txs[0].Info)}})
	}
	var types []int
	var infos []string
	for _, tx := range r.txs {
		types, infos = append(types, int(tx.Type)), append(infos, string(tx.Info))
	}
	return text(object{"type": "jsonapi/sendtxbatch", "data": object{"id": r.id, "tx_types": string(text(types)), "tx_infos": string(text(infos))}})
}
