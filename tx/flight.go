package tx

import (
	"errors"
	"fmt"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx/sign"
	"github.com/paceline/paceline/ws"
)

// maxTries bounds how often one job is sent.
const maxTries = 6

// flight is one request to the venue: a transaction or a batch, on consecutive nonces of one key.
type flight struct {
	id      uint64
	jobs    []*job
	actions []*Action
	key     *key
	nonce   int64 // the first
	expires time.Time
	batch   bool
	socket  *ws.Conn // nil for HTTP
	permit  budget.Permit
	volume  budget.VolumeClaim
	timer   *time.Timer

	guessed     bool // its key is stopped, and the nonce is a guess
	unreachable bool // it found no connection over HTTP
	suspected   bool // a refusal without an id may have been its answer
	landed      bool
}

// board takes jobs out of the queue and gives them their nonces. From here on they count as sent.
func (t *Trader) board(jobs []*job, k *key, permit budget.Permit) *flight {
	if k.stopped {
		k.next = k.guesses[0]
	}
	t.lastFlight++
	f := &flight{
		id: t.lastFlight, jobs: jobs, key: k, nonce: k.next, expires: time.Now().Add(t.cfg.Lifetime),
		batch: len(jobs) > 1 || jobs[0].batch, permit: permit, guessed: k.stopped,
	}
	var volume int64
	for _, j := range jobs {
		t.queue.remove(j)
		j.tries++
		volume += j.volume()
		f.actions = append(f.actions, j.actions...)
	}
	for i, a := range f.actions {
		tx := t.transaction(f, i)
		a.key, a.nonce, a.hash, a.signed, a.expires = k, tx.Nonce, tx.Hash(), t.now(), f.expires
		t.follow(a)
		for _, o := range a.orders {
			o.key = k
		}
		if o := a.target; o != nil && o.key == nil && !a.cancels {
			o.key = k
		} else if o == nil && a.cancels {
			a.swept = t.openOrders(func(o *Order) bool { return o.left() && a.sweeps(o) })
		}
	}
	f.volume = t.cfg.Budget.ClaimVolume(volume, f.batch)
	if !jobs[0].batch && t.socket != nil {
		f.socket = t.socket
		t.expect(f)
	}
	k.next += int64(len(f.actions))
	k.careful = jobs[0].careful && !jobs[0].cancels || k.careful && k.flights > 0
	k.flights, k.socket = k.flights+1, f.socket
	return f
}

// transaction returns a flight's i-th transaction. It reads nothing that changes.
func (t *Trader) transaction(f *flight, i int) sign.Tx {
	return sign.Tx{
		ChainID: t.cfg.Env.ChainID, Account: int64(t.cfg.Account), KeyIndex: f.key.Index,
		Nonce: f.nonce + int64(i), ExpiredAt: f.expires.UnixMilli(),
		Body: f.actions[i].body, Attributes: f.actions[i].attributes,
	}
}

// transmit signs and writes a flight. The lock is not held.
func (t *Trader) transmit(f *flight) {
	send := t.post
	if f.socket != nil {
		send = t.write
	}
	if err := send(f); err != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.land(f, model.Receipt{}, err)
	}
}

// appendSigned appends the tx_info of a flight's i-th transaction.
func (t *Trader) appendSigned(dst []byte, f *flight, i int) ([]byte, error) {
	signature, err := f.key.Signer.Sign(f.actions[i].hash) // only the driver changes a hash
	if err != nil {
		return nil, model.NotSent(fmt.Errorf("signing with key %d: %w", f.key.Index, err))
	}
	tx := t.transaction(f, i)
	return tx.AppendInfo(dst, signature), nil
}

// land takes in a flight's result, which is nil or matches one of the three failures. Only the
// first call counts.
func (t *Trader) land(f *flight, receipt model.Receipt, err error) {
	if f.landed {
		return
	}
	f.landed = true
	if f.socket != nil {
		f.timer.Stop()
		delete(t.flights, f.id)
	}
	f.permit.Settle(err)
	f.volume.Settle(receipt, err)
	t.account(f, err)

	now := time.Now()
	for _, a := range f.actions {
		a.answered = now
	}
	for _, j := range f.jobs {
		switch {
		case err == nil || j.actions[0].done: // the streams outweigh an answer, which may be to a duplicate
			t.accepted(j)
		case errors.Is(err, model.ErrUnknown):
			t.unanswered(j, err)
		default:
			t.turnedBack(j, f, err)
		}
	}
	t.kick()
}

func (t *Trader) accepted(j *job) {
	t.finish(j, nil)
	for _, a := range j.actions {
		if a.cancels {
			t.cancelAccepted(a)
		}
	}
}

// unanswered deals with a job that may or may not have arrived.
func (t *Trader) unanswered(j *job, cause error) {
	err := j.unknown(cause)
	t.cfg.Log.Warn().Err(err).Msg("no answer to a send")
	if j.cancels && !j.batch {
		if j.doubt = err; t.retry(j) {
			return
		}
	}
	for _, a := range j.actions {
		a.doubt()
	}
	t.finish(j, err)
}

// turnedBack deals with a job that certainly did nothing, and so can safely be signed again.
func (t *Trader) turnedBack(j *job, f *flight, err error) {
	refusal, refused := errors.AsType[*model.Error](err)
	if refused {
		j.refusal = err
	}
	if f.unreachable || f.guessed && errors.Is(err, model.ErrBadNonce) {
		j.tries-- // a cancel outwaits these
	}
	var again bool
	switch {
	case errors.Is(err, model.ErrBadNonce): // no fault of its own
		again, j.alone, j.careful = true, false, true
	case !refused:
		again = j.cancels || f.socket != nil && f.socket.Err() != nil
	case t.demote(f.key, refusal):
		again = true
	case errors.Is(err, model.ErrThrottled) || backlogged(err):
		again = j.cancels
	case len(f.jobs) > 1: // the fault of some member
		again, j.alone = true, true
	}
	if again && t.retry(j) {
		return
	}
	for _, a := range j.actions {
		t.unsign(a)
	}
	switch why := t.barrier(j); {
	case again && why != nil:
		err = j.failure(why)
	case j.doubt != nil || !refused:
		err = j.failure(err)
	}
	t.finish(j, err)
}

// barrier says why a job must not be sent again, if there is a reason besides its tries.
func (t *Trader) barrier(j *job) error {
	if t.closed {
		return ErrClosed
	}
	return j.veto
}

// retry puts a job back in its place, unless it may not be sent again.
func (t *Trader) retry(j *job) bool {
	if j.tries >= maxTries || t.barrier(j) != nil {
		return false
	}
	for _, a := range j.actions {
		t.unsign(a)
	}
	if j.pointless() {
		t.excuse(j)
	} else {
		t.queue.add(j)
		t.keepTime(j)
	}
	return true
}
