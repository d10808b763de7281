package tx

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx/internal/nonce"
)

// askPositions reads the positions in place of the stream, or for a fill that they have yet to show.
func (r *reconciler) askPositions(ctx context.Context, now time.Time) {
	t, stream := r.t, &r.t.streams.positions
	patience := newsWait
	if !stream.live() || !t.streams.orders.live() {
		patience = 0
	}
	awaited := t.positions.awaited(now.Add(-patience))
	if !awaited {
		r.positionReads = backoff{}
	}
	if due := awaited && r.positionReads.due(now); !due && !r.polls(stream, r.positionsAt, now) {
		return
	}
	r.spaceOut(&r.positionReads, now)
	r.positionsAt = now
	account, err := r.readAccount(ctx)
	newer := func(row model.Position) bool {
		return t.positions.explains(row) && !t.positions.undoes(row, now.Add(-readLag))
	}
	switch {
	case err == nil && stream.live() && slices.ContainsFunc(account.Positions, newer):
		stream.missed(never)
		fallthrough
	case err == nil:
		t.positions.takeRead(account.Positions, now, stream.live())
	case r.lacks(consts.Account):
		t.positions.writeOff(now, positionLag)
	}
}

// askSwitch reads whether the switch is still armed, after an outage of the stream that would show another
// program clearing it. On Standard it takes only room that orders leave unused.
func (r *reconciler) askSwitch(ctx context.Context, now time.Time) {
	const half = 18 // of Standard's 36 orders
	t, d, txs := r.t, &r.t.deadMan, &r.t.streams.txs
	a := d.send
	if !a.succeeded() || d.armed.IsZero() || now.Sub(a.timeline.Ended) < positionLag {
		return
	}
	unseen := txs.live() && txs.since.After(a.timeline.Ended) && txs.since.After(r.switchAt)
	if !unseen || t.cfg.Budget.Tier() == consts.Standard && !r.standardHasRoom(half) {
		return
	}
	r.switchAt = now
	if account, err := r.readAccount(budget.WithPriority(ctx, budget.Order)); err == nil && account.CancelAllAt.IsZero() && d.send == a {
		d.cleared()
	}
}

func (r *reconciler) readAccount(ctx context.Context) (account model.Account, err error) {
	err = r.read(ctx, consts.Account, func(ctx context.Context) (err error) {
		account, err = r.t.cfg.REST.Account(ctx, r.t.cfg.Account)
		return err
	})
	return account, err
}

// wanted reports whether an action's outcome is needed: by a caller, by a goal, or to explain an
// order that is nowhere to be found.
func (r *reconciler) wanted(a *Action) bool {
	switch {
	case a.waiters > 0:
		return true
	case a.role.cancels() && !r.t.streams.txs.spoke: // see [attempt.fillerLane]
		return !a.latest().laterAccepted() && slices.ContainsFunc(a.targets, func(o *Order) bool { return o.phase.AtRisk() })
	case a.role == rolePlace:
		return a.job != nil || slices.ContainsFunc(a.orders, func(o *Order) bool { return o.searched > 0 || r.unreachable })
	}
	return a.role == roleModify && a.targets[0].goal == goalReprice
}

func (r *reconciler) askTx(ctx context.Context, now time.Time) { _ = r.lookUp(ctx, now, r.wanted) }

// worthLookingUp reports whether a look-up of the attempt is due. An outage can leave dozens of lost tries of
// one cancel, and they must not take the reads from a later one that the venue has accepted.
func (at *attempt) worthLookingUp(now time.Time) bool {
	latest := at.action.latest()
	outdone := at != latest && latest.Fate.Taken() && !latest.absent()
	repeating := at.Fate == nonce.Disputed && at.action.role.cancels() && at.action.job != nil // the next try will tell
	return at.Fate != nonce.Refused && at.overdue(now) && at.lookups.due(now) && !outdone && !repeating
}

// lookUp asks by its hash for the transaction that has waited longest, of those that pass a test.
// It returns the read's error, which it has already dealt with.
func (r *reconciler) lookUp(ctx context.Context, now time.Time, test func(*Action) bool) error {
	t := r.t
	var attempts []*attempt
	for _, k := range t.keys {
		for _, ticket := range k.nonces.Tickets() {
			at := ticket.Tx
			if a := at.action; !a.done && at.worthLookingUp(now) && test(a) {
				attempts = append(attempts, at)
			}
		}
	}
	if len(attempts) == 0 || r.lacks(consts.Tx) {
		return nil
	}
	at := slices.MinFunc(attempts, func(a, b *attempt) int {
		return cmp.Or(a.lookups.next.Compare(b.lookups.next), cmp.Compare(b.serial, a.serial))
	})
	r.spaceOut(&at.lookups, now)
	limit := t.cfg.Lifetime + readLag
	expired := now.Sub(at.signed) > limit && t.clock.Now().Sub(at.signedByVenue) > limit
	caughtUp := at.before(at.key.witness.found) || at.key.revoked || at.action.role == roleFiller
	tx, err := r.readTx(ctx, at)
	switch a := at.action; {
	case at.Fate.Final():
	case err == nil && parseHash(tx.Hash) == at.hash:
		if txs := &t.streams.txs; txs.wouldShow(at) && tx.Status >= model.TxExecuted {
			txs.missed(tx.TransactionTime)
			txs.spoke = false
		}
		at.report(&tx, 0)
		for _, o := range slices.Concat(a.orders, a.targets) {
			o.lookups = backoff{}
		}
	case !errors.Is(err, model.ErrNotFound):
	case !expired: // until then, the look-up may only be late
		at.notFound = now
		if at.absent() && at.laterExecuted() {
			at.lookups.next = at.signed.Add(limit + tick)
		}
	case at.Fate == nonce.Accepted && !t.orders.venueReports, at.doubts >= maxDoubts:
		at.forget()
		a.conclude(ErrUntracked)
	case !caughtUp:
		at.notFound = now
		r.askWitness(ctx, at, now)
	default:
		at.exclude()
	}
	return err
}

func (r *reconciler) readTx(ctx context.Context, at *attempt) (tx model.Tx, err error) {
	err = r.read(ctx, consts.Tx, func(ctx context.Context) (err error) {
		tx, err = r.t.cfg.REST.Tx(ctx, at.hash.String())
		return err
	})
	return tx, err
}

// askQuota reads the volume quota when the replies to sends have not kept it up to date.
func (r *reconciler) askQuota(ctx context.Context, now time.Time) {
	t, volume := r.t, r.t.cfg.Budget.Volume()
	if !r.quotaReads.due(now) || !volume.Outdated() {
		return
	}
	r.quotaReads.next = now.Add(time.Minute)
	_ = r.read(ctx, consts.AccountLimits, func(ctx context.Context) error {
		limits, err := t.cfg.REST.AccountLimits(ctx, t.cfg.Account)
		if err == nil && limits.VolumeQuota != nil {
			volume.Set(*limits.VolumeQuota)
		}
		return err
	})
}

// askClock reads the venue's time when a reply has named one that is far from it.
func (r *reconciler) askClock(ctx context.Context, now time.Time) {
	if !r.clockInDoubt || !r.clockReads.due(now) {
		return
	}
	before := r.t.clock.Offset()
	r.clockInDoubt = false
	if r.read(ctx, consts.Status, r.t.cfg.REST.SyncClock) == nil && r.t.clock.Offset() == before {
		r.clockReads.next = now.Add(absentFor) // the replies are not to be believed
	}
}
