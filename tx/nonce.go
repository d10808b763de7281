package tx

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
)

// The venue's nonce can trail what it has just accepted, so it is asked only after a pause, which
// doubles until the key works again.
const (
	firstResync = 500 * time.Millisecond
	lastResync  = 8 * time.Second
)

// Getting out must not depend on REST. A wrong nonce is refused and does nothing, so when the venue
// is slow to name the next one, cancels try each that it can be.
const (
	firstGuess = 2 * time.Second
	guessBack  = 8 // how many accepted transactions may be taken for lost
)

func (k *key) resume(nonce int64) {
	k.next, k.accepted, k.lost, k.wrong = nonce, nonce, 0, math.MaxInt64
	k.stopped, k.resting, k.guesses = false, false, nil
	if k.endResync != nil {
		k.endResync()
	}
}

// advance records that every nonce below one has been accepted.
func (k *key) advance(nonce int64) {
	k.accepted, k.next = max(k.accepted, nonce), max(k.next, nonce)
}

// sure reports whether the flights' answers alone tell the next nonce. A wrong nonce behind a
// refusal is expected, and an unknown outcome before an acceptance has arrived.
func (k *key) sure() bool { return k.lost <= k.accepted && k.wrong > k.accepted }

// account moves a key's count by the answer to one of its flights.
func (t *Trader) account(f *flight, err error) {
	k, end := f.key, f.nonce+int64(len(f.actions))
	k.flights--
	switch {
	case err == nil:
		if f.guessed {
			t.rewind(k, f.nonce)
		}
		k.pause = firstResync
		k.advance(end)
	case errors.Is(err, model.ErrUnknown):
		if k.lost = max(k.lost, end); f.guessed {
			k.guesses = k.candidates()
		}
	case errors.Is(err, model.ErrBadNonce) && f.guessed:
		k.guesses = k.guesses[1:]
	case errors.Is(err, model.ErrBadNonce):
		k.wrong = min(k.wrong, f.nonce)
	case f.unreachable || backlogged(err):
		k.resting, k.guesses = true, nil
		if f.unreachable { // trying costs nothing
			k.pause = firstResync
		}
	}
	k.stopped = k.stopped || err != nil
	switch {
	case !k.stopped || k.flights > 0 || f.guessed || t.closed:
	case k.sure() && !k.resting:
		k.resume(k.accepted)
	default:
		ctx, end := context.WithCancel(t.alive)
		k.endResync = end
		t.running.Go(func() { t.resync(ctx, k) })
		t.running.Go(func() { t.offerGuesses(ctx, k) })
	}
}

// backlogged reports whether the venue refused a send because too many others are pending.
func backlogged(err error) bool {
	refusal, ok := errors.AsType[*model.Error](err)
	return ok && refusal.Code == consts.CodeTooManyPending
}

// resync restarts a stopped key from the venue's count. Its context ends when the key resumes.
func (t *Trader) resync(ctx context.Context, k *key) {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.kick()
	for ctx.Err() == nil {
		pause := k.pause
		k.pause = min(2*pause, lastResync)
		t.mu.Unlock()
		sleep(ctx, pause)
		t.mu.Lock()
		if ctx.Err() != nil || k.flights > 0 { // a guess is out
			continue
		}
		if k.sure() { // it was only resting, or the streams have shown it meanwhile
			k.resume(k.accepted)
			return
		}
		t.mu.Unlock()
		nonce, err := t.cfg.REST.NextNonce(budget.WithPriority(ctx, budget.Cancel), t.cfg.Account, k.Index)
		t.mu.Lock()
		switch {
		case ctx.Err() != nil:
		case err != nil:
			t.cfg.Log.Warn().Err(err).Uint8("key", k.Index).Msg("cannot read the key's nonce")
		case k.flights == 0:
			t.rewind(k, nonce)
		}
	}
}

// offerGuesses gives a key that stays stopped one round of guesses after another.
func (t *Trader) offerGuesses(ctx context.Context, k *key) {
	for pause := firstGuess; sleep(ctx, pause); pause = min(2*pause, lastResync) {
		t.mu.Lock()
		if ctx.Err() == nil && len(k.guesses) == 0 && !k.sure() {
			k.guesses = k.candidates()
			t.kick()
		}
		t.mu.Unlock()
	}
}

// candidates returns what the next nonce can be: the unanswered sends are all lost, or some have
// arrived, or the venue has lost some that it accepted.
func (k *key) candidates() []int64 {
	nonces := []int64{k.accepted}
	for n := max(k.lost, k.accepted); n > max(k.executed, k.accepted-guessBack); n-- {
		if n != k.accepted {
			nonces = append(nonces, n)
		}
	}
	if !slices.Contains(nonces, k.executed) {
		nonces = append(nonces, k.executed)
	}
	return nonces
}

// guesser returns a stopped key on which an urgent job can try a nonce, if there is one.
func (t *Trader) guesser(j *job) *key {
	if j.lane == orderLane {
		return nil
	}
	for _, k := range t.keys {
		if k.mayGuess() && k.signs(j) {
			if own, strict, waits := t.ownKey(j); !waits && (!strict || own == k) {
				return k
			}
		}
	}
	return nil
}

func (k *key) mayGuess() bool { return len(k.guesses) > 0 && k.flights == 0 }

// rewind resumes a key at a nonce. Whatever was accepted from there on may have been lost.
func (t *Trader) rewind(k *key, nonce int64) {
	t.cfg.Log.Info().Uint8("key", k.Index).Int64("nonce", nonce).Int64("expected", k.accepted).Msg("nonce found again")
	if nonce < k.accepted {
		for _, a := range t.pending {
			if a.key == k && a.nonce >= nonce && a.job == nil {
				a.doubt()
			}
		}
	}
	k.executed = min(k.executed, nonce)
	k.resume(nonce)
}
