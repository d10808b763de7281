package tx

import (
	"context"
	"fmt"
	"time"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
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
	resting bool  // it stays stopped for a pause even if its nonce is sure
	lost    int64 // one past the highest nonce whose outcome is unknown
	wrong   int64 // the lowest nonce refused as wrong
	pause   time.Duration
	doubts  []*Action

	endResync context.CancelFunc
	guesses   []int64 // the nonces that cancels may try while it is stopped, likeliest first
}

func (k *key) signs(j *job) bool { return !k.revoked && (j.maker || !k.MakerOnly) }

// foreign reports whether the key's signer is the user's own, which may take any time.
func (k *key) foreign() bool {
	_, ours := k.Signer.(*sign.Key)
	return !ours
}

// generalKey returns the first key, other than one, that can sign anything.
func (t *Trader) generalKey(except *key) *key {
	for _, k := range t.keys {
		if k != except && !k.revoked && !k.MakerOnly {
			return k
		}
	}
	return nil
}

// demote takes work from a key that the venue finds unfit for it, and reports whether another can
// do that work. The last general key is kept whatever the venue says, so that callers see why.
func (t *Trader) demote(k *key, refusal *model.Error) bool {
	if t.generalKey(k) == nil {
		return false
	}
	switch refusal.Code {
	case consts.CodeMakerOnly:
		k.MakerOnly = true
	case consts.CodeKeyMismatch, consts.CodeUnknownKey, consts.CodeBadKeyIndex, consts.CodeKeyNeedsNewerSDK, consts.CodeBadSignature:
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
