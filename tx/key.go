package tx

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx/internal/nonce"
	"github.com/paceline/paceline/tx/sign"
	"github.com/paceline/paceline/ws"
)

// Key is an API key of the account. No other program may send with it at the same time.
type Key struct {
	Index  uint8
	Signer sign.Signer `json:"-"`
	// MakerOnly confines the key to post-only orders, their modifies, and cancels.
	MakerOnly bool
	// Nonce is the next one to use. If it is zero the venue is asked.
	Nonce int64
}

// Format prints the index alone, whatever the verb, since a Signer may hold a secret in plain view.
func (k Key) Format(f fmt.State, _ rune) { _, _ = fmt.Fprintf(f, "API key %d", k.Index) }

// key is an API key at work: its sequence of nonces, and the timing around that.
type key struct {
	Key
	t        *Trader
	nonces   *nonce.Sequence[*attempt]
	accepted *attempt // the latest that was
	landing  *attempt // one that was accepted, which is kept until it has had time to be executed
	landed   *attempt // the one before that
	pause    backoff  // after the venue or the network could take nothing
	scratch  []byte   // for whoever is signing

	revoked  bool
	signing  bool // a sender is signing and writing with it
	reserved bool // within one call of choose, for a job that waits for it

	health  signerHealth
	witness witness
	search
}

func (k *key) open() bool { return k.nonces.State() == nonce.Open }

func (k *key) searching() bool { return k.nonces.State() == nonce.Searching }

// noteAccepted records the latest attempt that the venue has accepted.
func (k *key) noteAccepted(at *attempt, now time.Time) {
	if k.landing == nil || k.landing.overdue(now) {
		k.landed, k.landing = k.lastLanded(now), at
	}
	k.accepted = at
}

// lastLanded returns a recent attempt that was accepted and has had time to be executed, or nil.
func (k *key) lastLanded(now time.Time) *attempt {
	for _, at := range [...]*attempt{k.accepted, k.landing} {
		if at != nil && at.overdue(now) {
			return at
		}
	}
	return k.landed
}

// awaited returns the oldest and the newest flight whose answers the key needs, or nil.
func (k *key) awaited() (oldest, newest *flight) {
	if sends := k.nonces.Awaited(); len(sends) > 0 {
		return sends[0].Tickets[0].Tx.flight, sends[len(sends)-1].Tickets[0].Tx.flight
	}
	return nil, nil
}

func (k *key) idle() bool { return len(k.nonces.Awaited()) == 0 }

// stalled reports whether the key has waited for an answer for longer than something urgent can.
func (k *key) stalled(now time.Time) bool {
	oldest, _ := k.awaited()
	return oldest != nil && !k.signing && now.Sub(oldest.written) >= k.t.link.patience()
}

func (k *key) signs(j *job) bool { return !k.revoked && (j.maker || !k.MakerOnly) }

// hasNonce reports whether the key can give a lane a nonce now. A cancel must not depend on REST, and
// a wrong nonce does nothing, so the urgent lanes may guess.
func (k *key) hasNonce(l lane, now time.Time) bool {
	guess := l.urgent() && k.searching() && k.idle() && k.guesses.due(now)
	return (k.open() || guess) && !k.signing && !k.reserved && k.pause.due(now)
}

// fits reports whether the key has a nonce that a job may use.
func (k *key) fits(j *job, now time.Time) bool {
	return k.signs(j) && k.signerFree(j, now) && k.hasNonce(j.lane, now) && (k.open() || j.role.repeatable() && !j.batch) &&
		k.safeAt(j, k.nonces.Next()) && (j.role != roleFiller || j.actions[0] == k.filler)
}

// safeAt reports whether a job could be signed from a nonce on and still take effect only once.
func (k *key) safeAt(j *job, first int64) bool {
	for i, a := range j.actions {
		for _, at := range a.attempts {
			if !a.role.repeatable() && !k.nonces.Excludes(at.Ticket, first+int64(i)) {
				return false
			}
		}
	}
	return true
}

// pipelines reports whether a job can leave without waiting for the key's answers. Only one socket
// keeps order. No order goes behind one that is on its second try, or a run of bad orders would
// have it refused each time.
func (k *key) pipelines(j *job, socket *ws.Conn) bool {
	_, last := k.awaited()
	return last == nil || socket != nil && last.socket == socket && (j.role.cancels() || last.jobs[0].tries == 1 || last.jobs[0].role.cancels())
}

// rank is lowest for the key that suits a job best. In order of weight, that key is sure of its nonce,
// has no answer overdue, placed the order in question, has no HTTP request out, is maker-only, and awaits the fewest answers.
func (k *key) rank(j *job, now time.Time) (rank int) {
	a := j.actions[0]
	placed := a.role == roleModify && a.targets[0].placed != nil &&
		slices.ContainsFunc(a.targets[0].placed.attempts, func(at *attempt) bool { return at.key == k })
	oldest, _ := k.awaited()
	for _, good := range [...]bool{k.open(), !k.stalled(now), placed, oldest == nil || oldest.socket != nil, k.MakerOnly} {
		rank *= 2
		if !good {
			rank++
		}
	}
	return rank<<20 + len(k.nonces.Awaited())
}

// review draws the conclusions from the attempts whose fates have changed.
func (k *key) review() {
	for _, ticket := range k.nonces.Changed() {
		at := ticket.Tx
		if at.Fate.Final() {
			at.forget()
		}
		if at.due.IsZero() && at.Fate != nonce.Accepted {
			at.due = time.Now()
		}
		at.action.review()
	}
}

// demote takes work from a key that the venue finds unfit for it.
func (k *key) demote(refusal error) {
	keys := k.t.keys
	othersLeft := slices.ContainsFunc(keys, func(other *key) bool { return other != k && !other.revoked && !other.MakerOnly })
	k.t.cfg.Log.Error().Err(refusal).Uint8("key", k.Index).Bool("others", othersLeft).Msg("the venue rejects a key")
	switch {
	case errors.Is(refusal, model.ErrMakerOnly):
		k.MakerOnly = othersLeft
	case othersLeft || k.MakerOnly:
		k.revoked = true
	default: // it was the last, so all get another chance, and callers see why they fail
		for _, other := range keys {
			if other != k && other.revoked && !other.MakerOnly {
				other.revoked, k.revoked = false, true
			}
		}
	}
}
