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
// it has finished the flight can be recalled: its jobs fail as not sent, or are queued again.

const (
	// slowSignature is the time above which the signer, and not the limit on requests, bounds a key's
	// rate. Socket batches then gain nothing, and would only hold up cancels.
	slowSignature = 15 * time.Millisecond
	// signerRest is how long other keys are preferred after a setback.
	signerRest = 30 * time.Second
	// signerGrace is how long Close waits for a signer to return.
	signerGrace = 10 * time.Second
)

var errRecalled = errors.New("it was taken back from a slow signer")

// signerHealth is how a key's custom signer has been doing.
type signerHealth struct {
	calledAt time.Time
	took     time.Duration // the latest call to succeed
	setbacks backoff       // the calls since then that have failed, or that were still out at a recall
}

// hangs reports whether the latest call has taken much longer than the one before.
func (h *signerHealth) hangs(now time.Time) bool {
	return now.Sub(h.calledAt) >= min(max(time.Second, 2*h.took), time.Minute)
}

func (h *signerHealth) setBack() {
	h.setbacks.tries = min(h.setbacks.tries, 3) // it is never left alone for long, as it may be the only way out
	h.setbacks.try(time.Now(), tick, time.Second)
}

// customSigner reports whether the key's signer is the user's own.
func (k *key) customSigner() bool {
	_, ours := k.Signer.(*sign.Key)
	return !ours
}

// signerFree reports whether the key's signer may be called for a job. For a while after a setback, it is
// called only if no other key can do the work.
func (k *key) signerFree(j *job, now time.Time) bool {
	healthy := func(other *key) bool { return other.health.setbacks.due(now.Add(-signerRest)) && other.signs(j) }
	return healthy(k) || k.health.setbacks.due(now) && !slices.ContainsFunc(k.t.keys, healthy)
}

// transmitCustom is transmit for a custom signer. After each signature it checks that the flight is still wanted.
func (f *flight) transmitCustom() {
	t := f.key.t
	signed := make([]rest.Signed, len(f.txs))
	var err error
	for i := 0; i < len(signed) && err == nil && !f.settled(); i++ {
		signed[i], err = f.signCustom(i)
		if f.unwanted(time.Now()) {
			f.recall()
		}
	}
	if err == nil {
		f.key.health.setbacks = backoff{}
	}
	if f.settled() { // the recall was its setback
		return
	}
	f.unsigned = false
	if err == nil {
		t.unlocked(func() { err = t.link.send(f, signed) })
	} else {
		f.key.health.setBack()
	}
	f.transmitted(err)
}

// signCustom is sign with a wait that Close can give up. It frees the lock meanwhile.
func (f *flight) signCustom(i int) (rest.Signed, error) {
	k, began := f.key, time.Now()
	k.health.calledAt = began
	type result struct {
		signed rest.Signed
		err    error
	}
	returned, r := make(chan result, 1), result{err: model.NotSent(ErrClosed)}
	go func() {
		signed, err := f.sign(i)
		returned <- result{signed, err}
	}()
	k.t.unlocked(func() {
		select {
		case r = <-returned:
		case <-k.t.signers.Done():
		}
	})
	if r.err == nil {
		k.health.took = time.Since(began)
	}
	return r.signed, r.err
}

// recallIfStuck recalls an unsigned flight that is not wanted, whose signer hangs, or that is a batch in
// the way of something more urgent.
func (f *flight) recallIfStuck(now time.Time) {
	if f.unwanted(now) || f.key.health.hangs(now) || len(f.txs) > 1 && now.Sub(f.written) > tick && f.holdsUpUrgent() {
		f.recall()
	}
}

// holdsUpUrgent reports whether a more urgent job waits, other than one that has to follow the flight.
func (f *flight) holdsUpUrgent() bool {
	moreUrgent := slices.Concat(f.key.t.queue.jobs[:min(f.jobs[0].lane, orderLane)]...)
	return slices.ContainsFunc(moreUrgent, func(j *job) bool {
		return !slices.ContainsFunc(j.after, func(a *Action) bool { return a.sending() && a.job.flight == f })
	})
}

// unwanted reports whether one of the flight's jobs has ended or is too late.
func (f *flight) unwanted(now time.Time) bool {
	return slices.ContainsFunc(f.jobs, func(j *job) bool { return j.state == jobFinished || j.late(now) })
}

// recall takes back a flight and frees its key, unless it has been signed.
func (f *flight) recall() {
	if !f.unsigned || f.settled() {
		return
	}
	k := f.key
	k.signing = false
	k.health.setBack()
	k.nonces.Exclude(f.attempts[0].Ticket)
	f.settle(model.Receipt{}, model.NotSent(errRecalled))
}
