package tx

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx/internal/nonce"
)

// proofWait is how long a job waits for proof that the venue did not take it as well as refuse it.
const proofWait = 5 * time.Second

var errNoProof = errors.New("it was refused for its nonce, which has since been used, perhaps by a copy of it")

// search is how a key finds out where its nonces stand. It has three means: a read, a guess by
// something urgent, and a filler. A filler is the cancel of an order that never existed. Its answer
// shows whether the venue has the transactions before it, and it takes the nonce of one that is lost.
type search struct {
	reads, guesses, fillers backoff
	filler                  *Action

	reading    bool      // a read is under way
	readsTrail bool      // reads give a nonce that is known to be wrong
	wrongAt    time.Time // when a nonce was last wrong for no reason of ours
	lastRead   int64     // the highest nonce that a halt has read
}

// quickGuesses is how many guesses may follow one another faster than a minute of 40 sends could keep up.
const quickGuesses = 12

// spaceGuesses notes a guess, and spaces out the next.
func (k *key) spaceGuesses(now time.Time) {
	most := time.Second
	if k.guesses.tries >= quickGuesses && !k.t.cfg.Budget.Tier().HighVolume() {
		most = missGap
	}
	k.guesses.try(now, 20*time.Millisecond, most)
}

// converge gets a key that has stopped going again, and finds out about the attempts of which there is no news.
func (k *key) converge(now time.Time) {
	t := k.t
	if (t.queue.urgent() || t.halt.underWay()) && k.stalled(now) {
		oldest, _ := k.awaited()
		t.link.stalled(oldest)
		k.guesses = backoff{}
		k.nonces.Stall()
		k.review()
	}
	guessOnly := t.link.rationed() && t.queue.urgent()
	needed := k.reads.tries == 0 || t.queue.len() > 0 || k.contested() // a filler that is guessing leaves the queue at once
	if k.searching() && !k.reading && !k.revoked && !guessOnly && k.reads.due(now) && needed {
		k.reading = true
		k.reads.try(now, 2*tick, 4*time.Second)
		t.spawn(k.resync)
	}
	need, market := k.followUp(now)
	k.review()
	exit := func(j *job) bool { return j.role == rolePlace }
	if need > protectiveLane && k.searching() && (k.readsTrail && t.queue.len() > 0 || slices.ContainsFunc(t.queue.jobs[protectiveLane], exit)) {
		need, market = protectiveLane, model.AllMarkets // orders may not guess, so a filler finds the nonce for them
	}
	switch {
	case need == lanes && k.filler.sending() && k.filler.job.state == jobQueued: // another send has done its work
		k.filler.job.abort(ErrSuperseded)
	case need < lanes && k.fillers.due(now) && !k.revoked:
		k.sendFiller(need, market)
	}
}

// followUp goes through the overdue attempts. It returns the most urgent lane in which one needs a
// filler, or lanes if none does.
func (k *key) followUp(now time.Time) (need lane, market model.MarketID) {
	need = lanes
	tickets := slices.DeleteFunc(slices.Clone(k.nonces.Tickets()), func(t *nonce.Ticket[*attempt]) bool { return !t.Tx.overdue(now) })
	for i, ticket := range tickets {
		at := ticket.Tx
		a, j := at.action, at.action.job
		unwatched := (a.done || a.role != rolePlace && a.waiters == 0) && now.Sub(at.signed) > k.t.cfg.Lifetime+giveUpAfter
		switch {
		case j == nil && (unwatched || i < len(tickets)-maxUnconfirmed):
			at.forget()
			if at == a.latest() { // after a long outage, a newer one may only just have left
				a.conclude(ErrUntracked)
			}
		case j != nil && j.state == jobQueued && k.open() && !k.safeAt(j, k.nonces.Next()) && now.Sub(at.due) > proofWait:
			j.fail(errNoProof)
		default:
			if l := at.fillerLane(now); l < need {
				need, market = l, a.market
			}
			if k.accepted != nil && at.Fate == nonce.Lost && at.Nonce > k.nonces.Next() && at.overdue(k.accepted.signed) && k.idle() {
				k.nonces.SkipAhead(0) // or it could be executed once the count has reached it
			}
		}
	}
	return need, market
}

// fillerLane returns how urgently an overdue attempt needs a filler behind it, or lanes if it needs none.
func (at *attempt) fillerLane(now time.Time) lane {
	a, t := at.action, at.key.t
	unseen := !t.streams.txs.wouldShow(at)
	unwanted := slices.ContainsFunc(a.orders, func(o *Order) bool { return o.goal == goalCancel })
	switch {
	case at.lacksWitness(now):
		return orderLane
	case at.laterAccepted() || at.laterExecuted() || at.Fate == nonce.Refused && a.job == nil:
		return lanes
	case at.Fate == nonce.Accepted && at.absent() && !a.done && a.role != roleFiller: // it may have been dropped, so it needs one
	case at.Fate == nonce.Accepted: // it has most likely been executed, so it must matter
		// An immediate order gets no cancel, so nothing else would tell a halt that the venue has dropped it.
		matters := a.role.cancels() || a == t.deadMan.send || unwanted && a.orders[0].immediate && t.halt.underWay()
		likelyLate := t.streams.lateBy > 0 && !at.overdue(now.Add(-t.streams.lateBy-2*tick)) // as the last news was
		if a.done || (unseen || likelyLate) && !matters || a.role == roleCancel && a.targets[0].over() {
			return lanes
		}
		// A venue whose stream has never spoken would draw a filler for every cancel, so there a look-up comes first.
		lookUpFailed := t.reconciler.unreachable || a.role.cancels() && !at.notFound.IsZero()
		pressing := t.halt.underWay() || a.role == roleSwitch && at.overdue(now.Add(-time.Second))
		if !t.streams.txs.spoke && !lookUpFailed && !pressing {
			return lanes
		}
		if a.role.cancels() && t.streams.orders.epoch != 0 && !t.halt.underWay() {
			return at.cancelFillerLane(now)
		}
	case a.role == roleFiller && unseen, a.done && !a.role.repeatable(), a.role.repeatable() && (a.job != nil || at.Fate == nonce.Disputed):
		return lanes
	case unwanted:
		return cancelLane
	}
	if a.role.cancels() || a.role == roleSwitch || unwanted {
		return protectiveLane
	}
	return min(a.lane, orderLane)
}

// cancelFillerLane is fillerLane for a cancel that was accepted. On Standard a filler takes the place of a later
// cancel, so there it goes only if a list of the open orders cannot tell in time, or if the minute has plenty of room.
func (at *attempt) cancelFillerLane(now time.Time) lane {
	const plenty = 30
	a, t := at.action, at.key.t
	listDue := at.overdue(now.Add(-2 * (tick + t.link.roundTrip)))
	spare, _ := t.cfg.Budget.Headroom()
	switch {
	case a.role == roleCancel && at.lost(now): // its repeat does the same work
		return lanes
	case listDue && t.reconciler.listedAt.Before(at.due):
		return cancelLane
	case spare >= plenty: // a list may trail, and lack an order that is still open
		return protectiveLane
	}
	return lanes
}

// contested reports whether another program may be sending on the key right now.
func (k *key) contested() bool { return time.Since(k.wrongAt) < k.t.link.patience() }

// outrunSecondWriter has jobs that are harmless to repeat go on skipping to the clock, just after a guess
// that did so. A program that is sending on the key would otherwise take the next nonce each time.
func (k *key) outrunSecondWriter(jobs []*job, millis int64) {
	followsClock := millis-k.nonces.Next() < k.t.link.patience().Milliseconds()
	if followsClock && k.contested() && !slices.ContainsFunc(jobs, func(j *job) bool { return !j.role.repeatable() }) {
		k.nonces.SkipAhead(millis)
	}
}

// sendFiller queues a filler, unless one as urgent is on its way, or any other send whose answer can be waited for.
func (k *key) sendFiller(l lane, market model.MarketID) {
	if old := k.filler; old.sending() {
		if old.lane <= l || old.job.state != jobQueued {
			return
		}
		old.job.abort(ErrSuperseded)
	}
	if k.open() && !k.idle() && (!l.urgent() || !k.stalled(time.Now())) {
		return
	}
	if market == model.AllMarkets {
		list := k.t.cfg.Markets.List()
		market = 0
		if len(list) > 0 {
			market = list[max(slices.IndexFunc(list, model.Market.Active), 0)].ID
		}
	}
	index := int64(k.t.orders.newClientIndex())
	k.filler = newCancel(roleFiller, l, market, func() int64 { return index })
	k.t.queue.submit(k.filler)
}

// resync asks the venue for the key's next nonce, and frees the lock meanwhile.
func (k *key) resync() {
	t, before, priority := k.t, k.accepted, budget.Order
	if t.queue.urgent() {
		priority = budget.Protective
	}
	next, err := k.readNonce(t.alive, priority)
	k.reading = false
	switch {
	case t.closed || !k.searching() || k.accepted != before:
	case errors.Is(err, model.ErrBadKey):
		k.demote(err)
	case err != nil:
		k.reads.tries = min(k.reads.tries, 4)
		if k.guesses.tries == 0 { // the first guess has waited only for this read
			k.guesses = backoff{}
		}
		if k.reads.tries == 2 {
			t.cfg.Log.Warn().Err(err).Uint8("key", k.Index).Msg("the key is stopped, as its nonce cannot be read; cancels still get out")
		}
	default:
		t.cfg.Log.Debug().Uint8("key", k.Index).Int64("nonce", next).Msg("read the key's nonce again")
		k.readsTrail = !k.nonces.Read(next)
	}
}

// readNonce frees the lock while it reads.
func (k *key) readNonce(ctx context.Context, p budget.Priority) (next int64, err error) {
	ctx, cancel := context.WithTimeout(budget.WithPriority(ctx, p), readTimeout)
	defer cancel()
	k.t.unlocked(func() { next, err = k.t.cfg.REST.NextNonce(ctx, k.t.cfg.Account, k.Index) })
	return next, err
}
