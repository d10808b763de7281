package tx

import (
	"cmp"
	"errors"
	"time"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx/internal/nonce"
	"github.com/paceline/paceline/tx/sign"
)

const (
	// newsWait is how long after a transaction should have been executed the streams may be silent about it.
	newsWait = 1500 * time.Millisecond
	// maxBacklog is the furthest ahead that the venue's prediction of that time is believed.
	maxBacklog = 30 * time.Second
)

// settle takes in the flight's result, which is nil or matches one of the three failures. Only the
// first call counts.
func (f *flight) settle(receipt model.Receipt, err error) {
	if f.settled() {
		return
	}
	t := f.key.t
	t.link.done(f, err)
	f.permit.Settle(err)
	f.volume.Settle(receipt, err)
	if receipt.SendsLeft != nil {
		t.cfg.Budget.SendsLeft(*receipt.SendsLeft)
	}
	answer := answerOf(err, f.attempts[0].Skip)
	f.key.answered(f, answer, err)
	f.expectNews(answer, receipt.PredictedAt)
	f.adoptHashes(receipt.Hashes)
	for _, j := range f.jobs { // each may have been queued or sent again meanwhile
		switch {
		case (err == nil || j.executed()) && (j.flight == f || j.state == jobQueued):
			j.finish(nil)
		case j.flight == f:
			f.notAccepted(j, answer, err)
		}
	}
	f.key.review()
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

// answered takes in the answer to one of the key's flights.
func (k *key) answered(f *flight, answer nonce.Answer, err error) {
	now, wasSearching, role := time.Now(), k.searching(), f.jobs[0].role
	k.nonces.Answer(f.send, answer)
	switch {
	case answer == nonce.Yes:
		k.noteAccepted(&f.attempts[len(f.txs)-1], now)
		k.pause, k.guesses, k.readsTrail = backoff{}, backoff{}, false
		f.noteCancels()
		a := f.attempts[0].action
		if a.role != roleFiller {
			delete(k.t.cancels.closedMarkets, a.market)
			k.fillers = backoff{}
		}
		if a.role != roleFiller || !k.contested() { // a filler can skip past a second writer, and an order cannot
			k.reads = backoff{}
		}
	case f.unsigned: // the signer failed, which says nothing of the venue
	case backlogged(err), errors.Is(err, model.ErrNotSent) && !f.socketDied():
		k.pause.try(now, tick, time.Second)
		// Trying costs little or nothing, and must not slow what follows once it works again.
		k.pause.tries, k.reads.tries, k.guesses, k.fillers = min(k.pause.tries, 2), min(k.reads.tries, 4), backoff{}, backoff{}
	case answer == nonce.Silence && role.cancels(), answer == nonce.WrongNonce && role != roleFiller:
		k.guesses.tries = min(k.guesses.tries, quickGuesses) // however long that lasts, the next must follow soon
	case errors.Is(err, model.ErrThrottled): // it says nothing of the guess, and the budget spaces out the next
		k.guesses = backoff{}
	case answer == nonce.No && wrongKey(err):
		k.demote(err)
		k.nonces.Exclude(f.attempts[0].Ticket) // a second copy would not be refused so
	}
	if !wasSearching && k.searching() {
		k.guesses.next = now
		if k.reads.tries == 0 && now.Sub(k.wrongAt) > readTimeout {
			k.guesses.next = now.Add(time.Second) // a read comes first, unless another program has just outrun one
		}
	}
	if answer == nonce.WrongNonce && k.searching() {
		k.wrongAt = now
	}
}

// noteCancels marks the orders that an accepted flight cancels.
func (f *flight) noteCancels() {
	for i := range f.attempts {
		if at := &f.attempts[i]; at.action.role >= roleCancel {
			for _, o := range at.action.targets {
				o.cancelAccepted = cmp.Or(o.cancelAccepted, at.serial)
			}
		}
	}
}

// expectNews sets when the outcomes of the flight's transactions are overdue.
func (f *flight) expectNews(answer nonce.Answer, predicted time.Time) {
	t, now := f.key.t, time.Now()
	var wait time.Duration
	switch answer {
	case nonce.Yes:
		ahead := predicted.Sub(t.clock.Now())
		if !predicted.IsZero() && ahead.Abs() > maxBacklog {
			t.reconciler.clockInDoubt = true
		}
		wait = 2 * tick
		if t.streams.txs.live() {
			wait = newsWait
		}
		wait += min(max(ahead, 0), maxBacklog)
	case nonce.Silence:
		wait = newsWait
	}
	for i := range f.attempts {
		at := &f.attempts[i]
		at.flight, at.due = nil, now.Add(wait)
		if answer != nonce.Yes {
			at.lookups.next = now.Add(newsWait)
		}
	}
}

// adoptHashes goes by the venue's hashes for the flight's transactions, should they differ from ours.
func (f *flight) adoptHashes(hashes []string) {
	t := f.key.t
	for i, text := range hashes[:min(len(hashes), len(f.attempts))] {
		switch at, hash := &f.attempts[i], parseHash(text); {
		case hash == at.hash:
			t.streams.hashesAgree = true
		case hash != sign.Hash{} && t.attempts[at.hash] == at && t.attempts[hash] == nil:
			delete(t.attempts, at.hash)
			at.hash, t.attempts[hash], t.streams.hashesAgree = hash, at, false
		}
	}
}

// notAccepted fails one of the flight's jobs, or queues it again. Then its key's sequence sees to it
// that it cannot take effect twice.
func (f *flight) notAccepted(j *job, answer nonce.Answer, err error) {
	t, refused := j.t, errors.Is(err, model.ErrRefused)
	if refused {
		j.refusal = err
	}
	var again bool
	switch {
	case answer == nonce.WrongNonce: // a filler leaves the rest of the cancels' reserve to those that it has shown to be lost
		again = j.role != roleFiller || j.lane != cancelLane
	case answer == nonce.Silence || transient(err):
		again = j.role.repeatable() && !j.batch || errors.Is(err, model.ErrBadToken)
	case !refused: // it was never written
		again = j.role.repeatable() || f.unsigned || f.socketDied()
	case wrongKey(err):
		again = j.tries < len(t.keys)
	case len(f.jobs) > 1: // the fault of some member, so each goes alone
		again = true
	case unexplained(err): // perhaps for its time. An HTTP reply has told the venue's, and a socket's has not.
		again = t.clock.Offset() != f.offset || f.socket != nil && t.link.syncClock(j)
	}
	if again {
		j.retry(err)
	} else if j.fail(err); j.role == roleCancel && !j.batch && refused {
		t.cancels.refused(j.actions[0].targets[0], err)
	}
}

func (f *flight) socketDied() bool { return f.socket != nil && f.socket.Err() != nil }

// backlogged reports whether the venue refused a send because too many others are pending.
func backlogged(err error) bool {
	refusal, ok := errors.AsType[*model.Error](err)
	return ok && refusal.Code == consts.CodeTooManyPending
}

// transient reports whether a refusal is about the moment, and not about the transaction.
func transient(err error) bool {
	return backlogged(err) || isAny(err, model.ErrThrottled, model.ErrBadNonce, model.ErrBadToken)
}

// wrongKey reports whether a refusal is about the key, so that another might be taken.
func wrongKey(err error) bool { return isAny(err, model.ErrBadKey, model.ErrMakerOnly) }

// unexplained reports whether a refusal is of no kind that we know, as one for a wrong time would be.
func unexplained(err error) bool {
	return errors.Is(err, model.ErrRefused) && !transient(err) && !wrongKey(err) && !isAny(err,
		model.ErrVolumeQuota, model.ErrSwitchDue, model.ErrCancelAllQueued, model.ErrMargin, model.ErrLiquidation,
		model.ErrOrderCap, model.ErrPriceBand, model.ErrOrderSize, model.ErrReduceOnly, model.ErrDuplicateIndex,
		model.ErrOrderInactive, model.ErrMarketClosed, model.ErrRestricted)
}
