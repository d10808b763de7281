package tx

import (
	"errors"
	"slices"
	"time"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/rest"
	"github.com/paceline/paceline/tx/sign"
)

// A signer of the user's own may be slow, or hang. So it signs on a goroutine of its own, and until
// it has finished the flight can be recalled. Its key takes no other work until the call returns.

// slowSignature is the time above which the signer, and not the limit on requests, bounds a key's
// rate. Socket batches then gain nothing, and would only hold up cancels.
const slowSignature = 15 * time.Millisecond

var errRecalled = errors.New("it was taken back from a slow signer")

// customSigner reports whether the key's signer is the user's own.
func (k *key) customSigner() bool {
	_, ours := k.Signer.(*sign.Key)
	return !ours
}

// transmitCustom is transmit for a custom signer. It looks after each signature whether the flight is still wanted.
func (f *flight) transmitCustom() {
	k := f.key
	signed := make([]rest.Signed, len(f.txs))
	var err error
	for i := 0; i < len(signed) && err == nil && !f.settled(); i++ {
		began := time.Now()
		k.t.unlocked(func() { signed[i], err = f.sign(i) })
		k.signsSlowly = time.Since(began) > slowSignature
		if f.unwanted(time.Now()) {
			f.recall()
		}
	}
	f.unsigned = false
	if f.settled() {
		err = model.NotSent(errRecalled)
	} else if err == nil {
		k.t.unlocked(func() { err = k.t.link.send(f, signed) })
	}
	f.transmitted(err)
}

// unwanted reports whether one of the flight's jobs has ended or is too late.
func (f *flight) unwanted(now time.Time) bool {
	return slices.ContainsFunc(f.jobs, func(j *job) bool { return j.state == jobFinished || j.late(now) })
}

// holdsUpUrgent reports whether the flight is a batch that is slow to sign, while something more urgent waits.
func (f *flight) holdsUpUrgent(now time.Time) bool {
	waiting := f.key.t.queue.jobs[:min(f.jobs[0].lane, orderLane)]
	return len(f.txs) > 1 && now.Sub(f.written) > tick && slices.ContainsFunc(waiting, func(jobs []*job) bool { return len(jobs) > 0 })
}

// recall takes back a flight, unless it has been signed. Those of its jobs that are still wanted are queued again.
func (f *flight) recall() {
	if f.unsigned && !f.settled() {
		f.key.nonces.Exclude(f.attempts[0].Ticket)
		f.settle(model.Receipt{}, model.NotSent(errRecalled))
	}
}
