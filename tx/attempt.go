package tx

import (
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx/internal/nonce"
	"github.com/paceline/paceline/tx/sign"
)

// attempt is one signing of an action. Its ticket has its nonce and its fate.
type attempt struct {
	*nonce.Ticket[*attempt]
	action *Action
	key    *key
	flight *flight // until it is answered
	hash   sign.Hash

	serial        serial
	signed        time.Time
	signedByVenue time.Time // the same, by the venue's clock
	due           time.Time // when news of it is overdue; zero until it is answered
	lookups       backoff
	notFound      time.Time // when a look-up last did not find it
	doubts        int       // how often, since it expired, a look-up has not found its [witness] either
	rival         *attempt  // of one for the switch: a stray that its execution does not rule out
}

func (at *attempt) overdue(now time.Time) bool { return !at.due.IsZero() && !now.Before(at.due) }

// absent reports whether a look-up has not found the attempt, long after it was due.
func (at *attempt) absent() bool { return at.notFound.Sub(at.due) > readLag }

// laterAccepted reports whether the venue has accepted a later attempt on the key, with a nonce no lower. This
// one has then been executed or never will be, unless the venue drops the later one. It drops what
// is queued behind a dropped transaction, so a later one that left before this was due shows nothing.
func (at *attempt) laterAccepted() bool {
	later := at.key.accepted
	return at.before(later) && later.Fate != nonce.Lost && (at.Fate != nonce.Accepted || at.overdue(later.signed))
}

// before reports whether there is a later attempt on the key, and the sequencer cannot take this one after it.
func (at *attempt) before(later *attempt) bool {
	return later != nil && later.Nonce >= at.Nonce && later.serial > at.serial
}

// skipped reports whether the venue accepted the attempt, and nothing but a later skip has cast doubt on that.
func (at *attempt) skipped() bool {
	return at.Fate == nonce.Lost && at.Answered() && at.key.wrongAt.Before(at.signed) && !at.key.revoked
}

// mayLand reports whether the attempt may be executed after something that is sent now.
func (at *attempt) mayLand(now time.Time) bool {
	landed := at.Fate == nonce.Accepted && at.overdue(now) || at.Fate == nonce.Disputed && at.overdue(now.Add(-newsWait))
	passed := at.laterAccepted() && at.before(at.key.lastLanded(now)) // until then, both may wait at the sequencer
	return at.viable(now) && !landed && !passed
}

// viable reports whether the sequencer would still take the attempt.
func (at *attempt) viable(now time.Time) bool {
	return at.Fate.MayExecute() && !at.key.revoked && now.Sub(at.signed) <= at.key.t.cfg.Lifetime+readLag
}

// laterExecuted reports whether a higher nonce has been executed, so that only a look-up can say more.
func (at *attempt) laterExecuted() bool {
	return at.Fate == nonce.Overtaken || at.Fate == nonce.Presumed
}

// lost reports whether the attempt is worth repeating: its fate is in doubt, or a stream that would
// have shown it has not.
func (at *attempt) lost(now time.Time) bool {
	unshown := at.Fate == nonce.Accepted && at.overdue(now) && (at.key.revoked || at.key.t.streams.txs.wouldShow(at))
	return at.Fate.Doubted() || unshown
}

// report takes in the venue's word on the attempt. If it comes from the stream, e is that stream's epoch.
func (at *attempt) report(tx *model.Tx, e nonce.Epoch) {
	a, k, failure := at.action, at.key, tx.Failure()
	if failure == nil && tx.Status == model.TxPending {
		return
	}
	a.t.orders.venueReports = true
	a.t.link.misses.clear() // sends do arrive, whatever becomes of their answers
	var err error
	if failure != nil {
		err = fmt.Errorf("%w: %w", ErrFailed, failure)
	}
	if e != 0 && at.Fate == nonce.Accepted {
		a.t.streams.lateBy = min(time.Since(at.due), snapshotLag)
	}
	a.executedAt = tx.TransactionTime
	if failure != nil && failure.Code == 0 && tx.Status == model.TxFailed {
		k.nonces.Exclude(at.Ticket) // it may never have reached its turn, so its nonce may be free
	} else {
		k.nonces.Executed(at.Nonce, at.Ticket, e)
		if !k.contested() {
			k.fillers = backoff{}
		}
	}
	if err == nil && len(a.orders) > 0 && a.orders[0].named {
		a.t.orders.indexFromEvent(a.orders[0], tx)
	}
	a.conclude(err)
	k.review()
}

// exclude takes in proof that the attempt was never executed, and never will be.
func (at *attempt) exclude() {
	at.key.nonces.Exclude(at.Ticket)
	at.key.review()
}

// forget stops following the attempt.
func (at *attempt) forget() {
	at.key.nonces.Forget(at.Ticket)
	if all := at.key.t.attempts; all[at.hash] == at {
		delete(all, at.hash)
	}
}

// parseHash returns the zero hash for text that is not one.
func parseHash(text string) (h sign.Hash) {
	text = strings.TrimPrefix(text, "0x")
	if len(text) != hex.EncodedLen(len(h)) {
		return h
	}
	if _, err := hex.Decode(h[:], []byte(text)); err != nil {
		return sign.Hash{}
	}
	return h
}
