package tx

import (
	"context"
	"errors"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/model"
)

// maxDoubts is how often a witness may be missing too, about ten minutes' worth, before an attempt is given up.
const maxDoubts = 20

// witness is how a key shows that look-ups have caught up. They can trail by any time, so one that finds
// nothing is proof only after another has found a later transaction on the key.
type witness struct{ sought, found *attempt }

// witnessWait is how long look-ups have to show a witness, before a newer one takes its place.
const witnessWait = 2 * readLag

// lacksWitness reports whether the attempt's witness is missing and the key has sent no newer one. The
// venue may have dropped the witness too.
func (at *attempt) lacksWitness(now time.Time) bool {
	k := at.key
	missing := at.doubts > 0 && !at.action.done && !at.before(k.witness.found)
	return missing && (k.accepted == nil || now.Sub(k.accepted.signed) > witnessWait)
}

// askWitness looks up a transaction that came after an attempt. It keeps to one for a while, since the
// newest of a busy key would always be too new.
func (r *reconciler) askWitness(ctx context.Context, at *attempt, now time.Time) {
	w := &at.key.witness
	if !at.before(w.sought) || now.Sub(w.sought.signed) > witnessWait {
		w.sought = at.key.accepted
	}
	later := w.sought
	if !at.before(later) {
		r.askNonce(ctx, at)
		return
	}
	switch _, err := r.readTx(ctx, later); {
	case err == nil:
		w.found, at.lookups = later, backoff{}
	case errors.Is(err, model.ErrNotFound):
		at.doubts++
	}
}

// askNonce stands in for a witness on a key that gets nothing through: an expired attempt whose nonce is
// still free was never executed.
func (r *reconciler) askNonce(ctx context.Context, at *attempt) {
	switch next, err := at.key.readNonce(ctx, budget.Order); {
	case err != nil || at.Fate.Final():
	case next <= at.Nonce:
		at.exclude()
	default:
		at.doubts++
	}
}
