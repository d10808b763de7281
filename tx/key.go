package tx

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx/sign"
	"github.com/paceline/paceline/ws"
)

// The venue's nonce can trail what it has just accepted, so it is asked only after a pause, which
// doubles until the key works again.
const (
	firstResync = 500 * time.Millisecond
	lastResync  = 8 * time.Second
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

// key is one sequence of nonces. The venue takes only the next one, so after any flight that is not
// accepted the key stops until all its flights are answered, and then works out where it stands.
type key struct {
	Key
	next     int64
	accepted int64 // every nonce below it has been accepted
	executed int64 // and below this, executed

	flights int
	socket  *ws.Conn // what carries them; nil for HTTP
	careful bool     // the last is of a careful job
	held    bool     // scratch for pick

	revoked bool
	stopped bool
	lost    int64 // one past the highest nonce whose outcome is unknown
	wrong   int64 // the lowest nonce refused as wrong
	pause   time.Duration
	doubts  []*Action
}

func (k *key) resume(nonce int64) {
	k.next, k.accepted, k.stopped, k.lost, k.wrong = nonce, nonce, false, 0, math.MaxInt64
}

// advance records that every nonce below one has been accepted.
func (k *key) advance(nonce int64) {
	k.accepted, k.next = max(k.accepted, nonce), max(k.next, nonce)
}

func (k *key) signs(j *job) bool { return !k.revoked && (j.maker || !k.MakerOnly) }

// generalKey returns the first key, other than one, that can sign anything.
func (t *Trader) generalKey(except *key) *key {
	for _, k := range t.keys {
		if k != except && !k.revoked && !k.MakerOnly {
			return k
		}
	}
	return nil
}

// The refusals that are the fault of a key.
const (
	codeKeyMismatch consts.Code = 21108
	codeUnknownKey  consts.Code = 21109
	codeBadKeyIndex consts.Code = 21110
	codeKeyTooNew   consts.Code = 21136
	codeMakerOnly   consts.Code = 62007
)

// demote takes work from a key that the venue finds unfit for it, and reports whether another can
// do that work. The last general key is kept whatever the venue says, so that callers see why.
func (t *Trader) demote(k *key, refusal *model.Error) bool {
	if t.generalKey(k) == nil {
		return false
	}
	switch refusal.Code {
	case codeMakerOnly:
		k.MakerOnly = true
	case codeKeyMismatch, codeUnknownKey, codeBadKeyIndex, codeKeyTooNew, consts.CodeBadSignature:
		k.revoked = true
	default:
		return false
	}
	t.cfg.Log.Error().Err(refusal).Uint8("key", k.Index).Msg("other keys take over from this one")
	return true
}

// ready reports whether a send could go now without overtaking another. Only one socket keeps order.
func (k *key) ready(socket *ws.Conn) bool {
	return !k.stopped && (k.flights == 0 || socket != nil && k.socket == socket)
}

// takes reports whether a ready key can take the job behind its flights.
func (k *key) takes(j *job) bool { return k.flights == 0 || !j.batch && (j.cancels || !k.careful) }

// sure reports whether the flights' answers alone tell the next nonce. A wrong nonce behind a
// refusal is expected, and an unknown outcome before an acceptance has arrived.
func (k *key) sure() bool { return k.lost <= k.accepted && k.wrong > k.accepted }

// account moves a key's count by the answer to one of its flights.
func (t *Trader) account(f *flight, err error) {
	k := f.key
	k.flights--
	switch {
	case err == nil:
		k.pause = firstResync
		k.advance(f.nonce + int64(len(f.actions)))
	case errors.Is(err, model.ErrUnknown):
		k.lost = max(k.lost, f.nonce+int64(len(f.actions)))
	case errors.Is(err, model.ErrBadNonce):
		k.wrong = min(k.wrong, f.nonce)
	}
	k.stopped = k.stopped || err != nil
	switch {
	case !k.stopped || k.flights > 0 || t.closed:
	case k.sure():
		k.resume(k.accepted)
	default:
		t.running.Go(func() { t.resync(k) })
	}
}

// resync restarts a stopped key from the venue's count.
func (t *Trader) resync(k *key) {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.kick()
	for !t.closed {
		pause := k.pause
		k.pause = min(2*pause, lastResync)
		t.mu.Unlock()
		sleep(t.alive, pause)
		t.mu.Lock()
		if k.wrong == math.MaxInt64 && k.sure() { // the streams have shown it meanwhile
			k.resume(k.accepted)
			return
		}
		t.mu.Unlock()
		nonce, err := t.cfg.REST.NextNonce(budget.WithPriority(t.alive, budget.Cancel), t.cfg.Account, k.Index)
		t.mu.Lock()
		if err == nil {
			t.rewind(k, nonce)
			return
		}
		if !t.closed {
			t.cfg.Log.Warn().Err(err).Uint8("key", k.Index).Msg("cannot read the key's nonce")
		}
	}
}

// rewind resumes a key at a nonce. Whatever was accepted from there on may have been lost.
func (t *Trader) rewind(k *key, nonce int64) {
	t.cfg.Log.Info().Uint8("key", k.Index).Int64("nonce", nonce).Int64("expected", k.accepted).Msg("nonce read again")
	if nonce < k.accepted {
		for _, a := range t.pending {
			if a.key == k && a.nonce >= nonce {
				a.doubt()
			}
		}
	}
	k.executed = min(k.executed, nonce)
	k.resume(nonce)
}
