package tx

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx/internal/life"
	"github.com/paceline/paceline/tx/internal/nonce"
	"github.com/paceline/paceline/tx/sign"
	"github.com/paceline/paceline/ws"
)

const (
	// maxTries bounds how often one job is sent, unless it is harmless to repeat.
	maxTries = 6
	// newsWait is how long after a transaction should have been executed the streams may be silent about it.
	newsWait = 1500 * time.Millisecond
	// maxBacklog is the furthest ahead that the venue's prediction of that time is believed.
	maxBacklog = 30 * time.Second
)

// flight is one request to the venue: a transaction or a batch, on consecutive nonces of one key.
type flight struct {
	id       uint64
	jobs     []*job
	key      *key
	send     *nonce.Send[signing]
	txs      []sign.Tx
	socket   *ws.Conn // nil for HTTP
	offset   time.Duration
	permit   budget.Permit
	volume   budget.VolumeClaim
	deadline time.Time // by which it must be signed, if there is one
	written  time.Time
	timer    *time.Timer

	suspected bool // a refusal without an id may have been its answer
	settled   bool
}

func (f *flight) batch() bool { return len(f.jobs) > 1 || f.jobs[0].batch }

// assignNonces takes jobs out of the queue and makes a flight of them. From here on they count as sent.
func (t *Trader) assignNonces(c choice, jobs []*job, permit budget.Permit) *flight {
	k, now, venueNow := c.key, time.Now(), t.clock.Now()
	f := &flight{jobs: jobs, key: k, socket: t.link.socketFor(c.via), offset: t.clock.Offset(), permit: permit, written: now, deadline: jobs[0].deadline}
	var n, volume int64
	for _, j := range jobs {
		t.queue.remove(j)
		t.queue.senders[j.lane].blame(j)
		j.flight, j.tries = f, j.tries+1
		n, volume = n+int64(len(j.actions)), volume+j.volume()
	}
	if k.open() {
		f.send = k.nonces.Take(int(n), t.streams.txs.watch())
	} else {
		f.send = k.nonces.Guess(venueNow.UnixMilli(), t.streams.txs.watch())
		k.guesses.try(now, 20*time.Millisecond, time.Second)
	}
	f.volume = t.cfg.Budget.ClaimVolume(volume, f.batch())

	f.txs = make([]sign.Tx, 0, n)
	for _, j := range jobs {
		for _, a := range j.actions {
			at := &f.send.Tickets[len(f.txs)]
			tx := sign.Tx{
				ChainID: t.cfg.Env.ChainID, Account: int64(t.cfg.Account), KeyIndex: k.Index, Nonce: at.Nonce,
				ExpiredAt: venueNow.Add(t.cfg.Lifetime).UnixMilli(), Body: a.body(venueNow), Attributes: a.attributes,
			}
			tx.Attributes.SkipNonce = at.Skip
			at.Tx = signing{action: a, key: k, flight: f, hash: tx.Hash(), turn: t.turn(), at: now, venueAt: venueNow}
			f.txs, a.attempts, t.attempts[at.Tx.hash] = append(f.txs, tx), append(a.attempts, at), at
			a.timeline.Admitted = now
			t.leaving(a, k)
		}
	}
	return f
}

// leaving records what follows from an action's having left.
func (t *Trader) leaving(a *Action, k *key) {
	var repeats *backoff
	switch a.role {
	case place:
		for _, o := range a.orders {
			o.move(life.Leave)
			o.watched = t.streams.orders.watch()
		}
	case trim, cancel:
		a.targets[0].goal, repeats = goalCancel, &a.targets[0].cancels
	case cancelAll:
		t.sweepLeaving(a)
		repeats = &a.repeats
	case schedule:
		repeats = &t.deadMan.sends
	case filler:
		repeats = &k.fillers
	}
	if repeats != nil && a.job.tries == 1 {
		repeats.try(time.Now(), tick, 2*time.Second)
	}
}

// transmit signs and sends a flight. It frees the lock meanwhile.
func (t *Trader) transmit(f *flight) {
	send := t.link.post
	if t.link.expect(f); f.socket != nil {
		send = t.link.write
	}
	t.mu.Unlock()
	err := send(f)
	t.mu.Lock()
	f.key.signing, f.written = false, time.Now()
	for i := range f.send.Tickets {
		if line := &f.send.Tickets[i].Tx.action.timeline; !errors.Is(err, model.ErrNotSent) {
			line.Written = f.written
			if !line.Accepted.IsZero() { // the answer came before the lock did
				line.Written = line.Accepted
			}
		}
	}
	if err != nil {
		t.settle(f, model.Receipt{}, err)
	}
}

// appendSigned appends the tx_info of a flight's i-th transaction. The lock is not held.
func (f *flight) appendSigned(dst []byte, i int) ([]byte, error) {
	signature, err := f.key.Signer.Sign(f.send.Tickets[i].Tx.hash) // which changes only once it is answered
	if err != nil {
		return nil, model.NotSent(fmt.Errorf("signing with key %d: %w", f.key.Index, err))
	}
	if f.key.foreign() && !f.deadline.IsZero() && time.Now().After(f.deadline) {
		return nil, model.NotSent(fmt.Errorf("signing with key %d: %w", f.key.Index, errLate))
	}
	return f.txs[i].AppendInfo(dst, signature), nil
}

// settle takes in a flight's result, which is nil or matches one of the three failures. Only the
// first call counts.
func (t *Trader) settle(f *flight, receipt model.Receipt, err error) {
	if f.settled {
		return
	}
	f.settled = true
	t.link.done(f, err)
	f.permit.Settle(err)
	f.volume.Settle(receipt, err)
	if receipt.SendsLeft != nil {
		t.cfg.Budget.SendsLeft(*receipt.SendsLeft)
	}
	answer := answerOf(err, f.txs[0].Attributes.SkipNonce)
	t.tellKey(f, receipt, answer, err)
	t.noteHashes(f, receipt.Hashes)
	for _, j := range f.jobs {
		switch {
		case j.finished:
		case (err == nil || j.executed()) && (j.flight == f || j.queued):
			t.finish(j, nil)
		case j.flight == f:
			t.turnBack(j, f, answer, err)
		}
	}
	t.review(f.key)
	t.kick()
}

// noteHashes goes by the venue's names for a flight's transactions, should they differ from ours.
func (t *Trader) noteHashes(f *flight, names []string) {
	for i, name := range names[:min(len(names), len(f.txs))] {
		at, hash := &f.send.Tickets[i], parseHash(name)
		switch {
		case hash == at.Tx.hash:
			t.hashesAgree = true
		case hash != sign.Hash{} && t.attempts[at.Tx.hash] == at && t.attempts[hash] == nil:
			delete(t.attempts, at.Tx.hash)
			at.Tx.hash, t.attempts[hash], t.hashesAgree = hash, at, false
		}
	}
}

// answerOf says what a send's result means for its nonces. A venue that does not know skips may
// refuse one in any words.
func answerOf(err error, skipped bool) nonce.Answer {
	switch {
	case err == nil:
		return nonce.Yes
	case errors.Is(err, model.ErrUnknown):
		return nonce.Silence
	case errors.Is(err, model.ErrBadNonce), skipped && (unexplained(err) || errors.Is(err, model.ErrBadKey)):
		return nonce.WrongNonce
	case errors.Is(err, model.ErrDuplicateIndex):
		return nonce.Duplicate
	}
	return nonce.No
}

// tellKey passes a flight's answer on to its key.
func (t *Trader) tellKey(f *flight, receipt model.Receipt, answer nonce.Answer, err error) {
	k, now := f.key, time.Now()
	searching, due := k.nonces.State() == nonce.Searching, now
	k.nonces.Answer(f.send, answer)
	switch {
	case answer == nonce.Yes:
		k.readsTrail = false
		k.accepted, k.rest, k.reads, k.guesses = &f.send.Tickets[len(f.txs)-1], backoff{}, backoff{}, backoff{}
		ahead := receipt.PredictedAt.Sub(t.clock.Now())
		if !receipt.PredictedAt.IsZero() && ahead.Abs() > maxBacklog {
			t.reconciler.clockInDoubt = true
		}
		if due = now.Add(min(max(ahead, 0), maxBacklog) + 2*tick); t.streams.txs.live() {
			due = due.Add(newsWait - 2*tick)
		}
		if a := f.jobs[0].actions[0]; a.role != filler {
			delete(t.closedMarkets, a.market)
			k.fillers = backoff{}
		}
	case answer == nonce.Silence:
		due = now.Add(newsWait)
	case backlogged(err), errors.Is(err, model.ErrNotSent) && (f.socket == nil || f.socket.Err() == nil):
		k.rest.try(now, tick, time.Second)
		// Trying costs little or nothing, and must not slow what follows once it works again.
		k.rest.tries, k.reads.tries, k.guesses, k.fillers = min(k.rest.tries, 2), min(k.reads.tries, 4), backoff{}, backoff{}
	case answer == nonce.No && (errors.Is(err, model.ErrBadKey) || errors.Is(err, model.ErrMakerOnly)):
		t.demote(k, err)
		k.nonces.Exclude(&f.send.Tickets[0]) // a second copy would not be refused so
	}
	if !searching && k.nonces.State() == nonce.Searching {
		if k.guesses.next = now; k.reads.tries == 0 && now.Sub(k.contested) > readTimeout {
			k.guesses.next = now.Add(time.Second) // a read comes first, unless one has just been outrun
		}
	}
	if answer == nonce.WrongNonce && k.nonces.State() == nonce.Searching {
		k.contested = now
	}
	for i := range f.send.Tickets {
		at := &f.send.Tickets[i].Tx
		if at.flight, at.due = nil, due; answer != nonce.Yes {
			at.lookups.next = now.Add(newsWait)
		}
	}
}

// turnBack decides whether a job that was not accepted is sent again. If so, its key's sequence sees
// to it that it cannot take effect twice.
func (t *Trader) turnBack(j *job, f *flight, answer nonce.Answer, err error) {
	refused := errors.Is(err, model.ErrRefused)
	if refused {
		j.refusal = err
	}
	var again bool
	switch {
	case answer == nonce.WrongNonce:
		again = true
	case answer == nonce.Silence || passing(err):
		again = j.role.repeatable() && !j.batch || errors.Is(err, model.ErrBadToken)
	case !refused: // it was never written
		again = j.role.repeatable() || f.socket != nil && f.socket.Err() != nil
	case errors.Is(err, model.ErrBadKey) || errors.Is(err, model.ErrMakerOnly):
		again = j.tries < len(t.keys)
	case len(f.jobs) > 1: // the fault of some member, so each goes alone
		again = true
	case unexplained(err):
		again = t.clock.Offset() != f.offset || f.socket != nil && t.link.syncClock(j)
	}
	if again {
		t.retry(j, err)
		return
	}
	if t.fail(j, err); j.role == cancel && !j.batch && refused {
		t.cancelRefused(j.actions[0].targets[0], err)
	}
}

// repeatUnanswered queues the urgent jobs again whose answers are late, if a second copy does no harm.
func (t *Trader) repeatUnanswered(now time.Time) {
	for _, f := range t.link.flights {
		for _, j := range f.jobs {
			switch {
			case j.flight != f:
			case j.executed():
				t.finish(j, nil)
			case j.role.repeatable() && j.lane < orderLane && !j.batch && now.Sub(f.written) >= t.patienceWith(j):
				t.retry(j, errNoAnswer)
			}
		}
	}
}

// patienceWith returns how long an urgent job waits for an answer before it is sent again. Each copy
// of a heartbeat may arrive and spend quota, so those slow down, and all the more while the switch is armed.
func (t *Trader) patienceWith(j *job) time.Duration {
	times := 1
	if j.role == schedule {
		times = min(j.actions[0].count(nonce.Fate.MayExecute), 3)
		if times > 1 && !t.deadMan.armed.IsZero() {
			return t.cfg.Budget.Budget().AnswerTimeout()
		}
	}
	return time.Duration(max(times, 1)) * t.link.patience()
}

// retry puts a job back in its place, unless it may not be sent again.
func (t *Trader) retry(j *job, cause error) {
	switch j.flight = nil; {
	case t.closed:
		t.fail(j, errors.Join(ErrClosed, reason{cause}))
	case j.veto != nil:
		t.fail(j, j.veto)
	case j.tries >= maxTries && !j.role.repeatable():
		t.fail(j, cause)
	case j.pointless():
		t.excuse(j)
	default:
		t.queue.add(j)
		t.keepTime(j)
	}
}

// backlogged reports whether the venue refused a send because too many others are pending.
func backlogged(err error) bool {
	refusal, ok := errors.AsType[*model.Error](err)
	return ok && refusal.Code == consts.CodeTooManyPending
}

// passing reports whether a refusal is about the moment, and not about the transaction.
func passing(err error) bool {
	return backlogged(err) || isAny(err, model.ErrThrottled, model.ErrBadNonce, model.ErrBadToken)
}

// unexplained reports whether a refusal is of no kind that we know, as one for a time would be.
func unexplained(err error) bool {
	return errors.Is(err, model.ErrRefused) && !passing(err) && !isAny(err,
		model.ErrVolumeQuota, model.ErrBadKey, model.ErrMakerOnly, model.ErrSwitchDue, model.ErrCancelAllQueued, model.ErrMargin,
		model.ErrLiquidation, model.ErrOrderCap, model.ErrPriceBand, model.ErrOrderSize, model.ErrReduceOnly,
		model.ErrDuplicateIndex, model.ErrOrderInactive, model.ErrMarketClosed, model.ErrRestricted)
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}
