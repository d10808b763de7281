package tx

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/rest"
	"github.com/paceline/paceline/tx/internal/life"
	"github.com/paceline/paceline/tx/internal/nonce"
	"github.com/paceline/paceline/tx/sign"
	"github.com/paceline/paceline/ws"
)

// flight is one request to the venue: a transaction or a batch, on consecutive nonces of one key.
type flight struct {
	id       uint64
	jobs     []*job
	key      *key
	send     *nonce.Send[*attempt]
	attempts []attempt
	txs      []sign.Tx
	socket   *ws.Conn      // nil for HTTP
	offset   time.Duration // of the venue's clock, when it was made
	permit   budget.Permit
	volume   budget.VolumeClaim
	unsigned bool // a custom signer is still at work on it
	missed   bool // it is counted in [misses]
	written  time.Time
	suspect  time.Time // when a refusal without an id came that may have been its answer
}

func (f *flight) batch() bool { return len(f.jobs) > 1 || f.jobs[0].batch }

func (f *flight) settled() bool { return f.attempts[0].flight == nil }

// timedOut reports whether the flight has waited for its answer for long enough.
func (f *flight) timedOut(now time.Time) bool {
	if !f.suspect.IsZero() {
		return now.Sub(f.suspect) >= namelessWait
	}
	return now.Sub(f.written) >= f.key.t.cfg.Budget.Budget().AnswerTimeout()
}

// newFlight takes jobs out of the queue and gives them their nonces. From here on they count as sent.
func newFlight(c choice, jobs []*job, permit budget.Permit) *flight {
	k, t := c.key, c.key.t
	now, venueNow := time.Now(), t.clock.Now()
	f := &flight{jobs: jobs, key: k, socket: t.link.socketFor(c.via), offset: t.clock.Offset(), permit: permit, written: now}
	n, volume := 0, int64(0)
	for _, j := range jobs {
		t.queue.remove(j)
		j.state, j.flight, j.tries = jobInFlight, f, j.tries+1
		n, volume = n+len(j.actions), volume+j.volume()
	}
	k.signing = true
	if k.open() {
		k.outrunSecondWriter(jobs, venueNow.UnixMilli())
		f.send = k.nonces.Take(n, t.streams.txs.current())
	} else {
		f.send = k.nonces.Guess(venueNow.UnixMilli(), t.streams.txs.current())
		k.spaceGuesses(now)
	}
	f.volume, f.attempts, f.txs = t.cfg.Budget.ClaimVolume(volume, f.batch()), make([]attempt, n), make([]sign.Tx, 0, n)
	for _, j := range jobs {
		for _, a := range j.actions {
			at, ticket := &f.attempts[len(f.txs)], &f.send.Tickets[len(f.txs)]
			tx := sign.Tx{
				ChainID: t.cfg.Env.ChainID, Account: int64(t.cfg.Account), KeyIndex: k.Index, Nonce: ticket.Nonce,
				ExpiredAt: venueNow.Add(t.cfg.Lifetime).UnixMilli(), Body: a.body(venueNow), Attributes: a.attributes,
			}
			tx.Attributes.SkipNonce = ticket.Skip
			*at = attempt{Ticket: ticket, action: a, key: k, flight: f, hash: tx.Hash(), serial: t.nextSerial(), signed: now, signedByVenue: venueNow}
			ticket.Tx, t.attempts[at.hash], f.txs = at, at, append(f.txs, tx)
			a.leave(at)
		}
	}
	return f
}

// leave records a new attempt, and what follows from its having left.
func (a *Action) leave(at *attempt) {
	if last := len(a.attempts) - 1; last >= 0 && a.role.repeatable() && a.attempts[last].Fate.DidNothing() {
		a.attempts[last].forget() // or hours without a network would leave thousands
		a.attempts = a.attempts[:last]
	}
	a.attempts, a.timeline.Admitted = append(a.attempts, at), at.signed
	var repeats *backoff
	switch t := a.t; a.role {
	case rolePlace:
		for _, o := range a.orders {
			o.move(life.Leave)
			o.epoch = t.streams.orders.current()
		}
	case roleTrim, roleCancel:
		a.targets[0].goal, repeats = goalCancel, &a.targets[0].cancels
	case roleCancelAll:
		t.cancels.allLeft(a)
		repeats = &a.repeats
	case roleSwitch:
		repeats = &t.deadMan.sends
		for _, stray := range a.strays(at.signed) {
			if !stray.before(at) || stray.key != at.key {
				at.rival = stray
			}
		}
	case roleFiller:
		repeats = &at.key.fillers
	}
	if repeats != nil && a.job.tries == 1 {
		repeats.try(at.signed, tick, 2*time.Second)
		a.round = repeats.tries
	}
}

// transmit signs the flight and sends it. It frees the lock meanwhile.
func (f *flight) transmit() {
	t := f.key.t
	t.link.expect(f)
	if f.key.customSigner() {
		f.unsigned, f.key.health.calledAt = true, f.written
		t.spawn(f.transmitCustom)
		return
	}
	var err error
	t.unlocked(func() {
		signed := make([]rest.Signed, len(f.txs))
		for i := 0; i < len(signed) && err == nil; i++ {
			signed[i], err = f.sign(i)
		}
		if err == nil {
			err = t.link.send(f, signed)
		}
	})
	f.transmitted(err)
}

// transmitted frees the flight's key, and takes in the result of signing and writing.
func (f *flight) transmitted(err error) {
	f.key.signing, f.written = false, time.Now()
	if !errors.Is(err, model.ErrNotSent) {
		for i := range f.attempts {
			line := &f.attempts[i].action.timeline
			line.Written = cmp.Or(line.Accepted, f.written) // the answer may have come before the lock did
		}
	}
	if err != nil {
		f.settle(model.Receipt{}, err)
	}
}

// sign signs one of the flight's transactions. The lock is not held.
func (f *flight) sign(i int) (rest.Signed, error) {
	const usualSize = 512
	signature, err := f.key.Signer.Sign(f.attempts[i].hash) // which changes only once it is answered
	if err != nil {
		return rest.Signed{}, model.NotSent(fmt.Errorf("signing with key %d: %w", f.key.Index, err))
	}
	return rest.Signed{Type: f.txs[i].Type(), Info: f.txs[i].AppendInfo(make([]byte, 0, usualSize), signature)}, nil
}
