package tx

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/paceline/paceline/budget"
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
	nonces    *nonce.Sequence[signing]
	accepted  *attempt  // the latest that was
	contested time.Time // when a nonce was last wrong for no reason of ours
	lastRead  int64     // the highest nonce that a halt has read
	frame     []byte    // scratch space for whoever is signing

	revoked    bool
	signing    bool // a sender is signing and writing with it
	reading    bool // its nonce is being read
	readsTrail bool // they give a nonce that is known to be wrong
	claimed    bool // scratch for choose

	rest    backoff // after the venue or the network could take nothing
	reads   backoff
	guesses backoff
	fillers backoff
	filler  *Action
}

func (k *key) open() bool { return k.nonces.State() == nonce.Open }

// awaited returns the oldest and the newest flight whose answers the key needs, or nil.
func (k *key) awaited() (oldest, newest *flight) {
	if sends := k.nonces.Awaited(); len(sends) > 0 {
		return sends[0].Tickets[0].Tx.flight, sends[len(sends)-1].Tickets[0].Tx.flight
	}
	return nil, nil
}

func (k *key) idle() bool { return len(k.nonces.Awaited()) == 0 }

func (k *key) signs(j *job) bool { return !k.revoked && (j.maker || !k.MakerOnly) }

// foreign reports whether the key's signer is the user's own, which may take any time.
func (k *key) foreign() bool {
	_, ours := k.Signer.(*sign.Key)
	return !ours
}

// available reports whether the key has a nonce for a lane. Getting out must not depend on REST, and
// a wrong nonce does nothing, so the urgent lanes may guess.
func (k *key) available(l lane, now time.Time) bool {
	guess := l < orderLane && k.nonces.State() == nonce.Searching && k.idle() && k.guesses.due(now)
	return (k.open() || guess) && !k.signing && !k.claimed && k.rest.due(now)
}

// fits reports whether the key has a nonce that a job may use.
func (k *key) fits(j *job, now time.Time) bool {
	return k.signs(j) && k.available(j.lane, now) && (k.open() || j.role.repeatable() && !j.batch) &&
		k.safeAt(j, k.nonces.Next()) && (j.role != filler || j.actions[0] == k.filler)
}

// safeAt reports whether a job could be signed from a nonce on and still take effect only once.
func (k *key) safeAt(j *job, first int64) bool {
	for i, a := range j.actions {
		for _, at := range a.attempts {
			if !a.role.repeatable() && !k.nonces.Excludes(at, first+int64(i)) {
				return false
			}
		}
	}
	return true
}

// takes reports whether a job could go behind the key's flights. Only one socket keeps order. No
// order goes behind one that is on its second try, or a run of bad orders would strand it each time.
func (k *key) takes(j *job, socket *ws.Conn) bool {
	_, last := k.awaited()
	return last == nil || socket != nil && last.socket == socket && (j.role.getsOut() || last.jobs[0].tries == 1 || last.jobs[0].role.getsOut())
}

// rank is lowest for the key that suits a job best: sure of its nonce, the order's own, maker-only, idle.
func (k *key) rank(j *job) (rank int) {
	a := j.actions[0]
	own := a.role == modify && a.targets[0].placed != nil && slices.ContainsFunc(a.targets[0].placed.attempts, func(at *attempt) bool { return at.Tx.key == k })
	oldest, _ := k.awaited()
	busy := oldest != nil && oldest.socket == nil
	for _, good := range [...]bool{k.open(), own, !busy, k.MakerOnly} {
		if rank *= 2; !good {
			rank++
		}
	}
	return rank<<20 + len(k.nonces.Awaited())
}

// passed reports whether the venue has since accepted a nonce no lower than an attempt's, and if that
// was accepted too, after it was due. The attempt has then been executed or never will be, unless
// the venue drops the later one.
func (k *key) passed(at *attempt) bool {
	later := k.accepted
	return later != nil && later.Fate != nonce.Lost && later.Nonce >= at.Nonce && later.Tx.turn > at.Tx.turn &&
		(at.Fate != nonce.Accepted || overdue(at, later.Tx.at))
}

// demote takes work from a key that the venue finds unfit for it.
func (t *Trader) demote(k *key, refusal error) {
	othersLeft := slices.ContainsFunc(t.keys, func(other *key) bool { return other != k && !other.revoked && !other.MakerOnly })
	t.cfg.Log.Error().Err(refusal).Uint8("key", k.Index).Bool("others", othersLeft).Msg("the venue rejects a key")
	switch {
	case errors.Is(refusal, model.ErrMakerOnly):
		k.MakerOnly = othersLeft
	case othersLeft || k.MakerOnly:
		k.revoked = true
	default: // it was the last, so all get another chance, and callers see why they fail
		for _, other := range t.keys {
			if other != k && other.revoked && !other.MakerOnly {
				other.revoked, k.revoked = false, true
			}
		}
	}
}

// tendKey gets a key that has stopped going again, and settles the attempts of which there is no news.
func (t *Trader) tendKey(k *key, now time.Time) {
	if t.queue.urgent() && k.silent(now.Add(-t.link.patience())) {
		oldest, _ := k.awaited()
		t.link.stalled(oldest)
		k.guesses = backoff{}
		k.nonces.Stall()
		t.review(k)
	}
	if k.nonces.State() == nonce.Searching && !k.reading && !k.revoked && k.reads.due(now) && (k.reads.tries == 0 || t.queue.len() > 0) {
		k.reading = true
		k.reads.try(now, 2*tick, 4*time.Second)
		t.running.Go(func() { t.readNonce(k) })
	}

	need, market := lanes, model.MarketID(0)
	exit := func(j *job) bool { return j.role == place }
	if k.nonces.State() == nonce.Searching && (k.readsTrail && t.queue.len() > 0 || slices.ContainsFunc(t.queue.jobs[protectiveLane], exit)) {
		need, market = protectiveLane, model.AllMarkets // orders may not guess, so a filler finds the nonce for them
	}
	tickets := slices.DeleteFunc(slices.Clone(k.nonces.Tickets()), func(at *attempt) bool { return !overdue(at, now) })
	for i, at := range tickets {
		a := at.Tx.action
		switch {
		case a.job == nil && (i < len(tickets)-maxUnconfirmed || (a.done || a.role != place && a.waiters == 0) && now.Sub(at.Tx.at) > t.cfg.Lifetime+giveUpAfter):
			t.forget(at)
			t.conclude(a, ErrUntracked)
		case a.job != nil && a.job.queued && !a.role.repeatable() && k.open() && !k.safeAt(a.job, k.nonces.Next()) && now.Sub(at.Tx.due) > proofWait:
			t.fail(a.job, errNoProof)
		default:
			if l := t.fillerLane(at); l < need {
				need, market = l, a.market
			}
			if k.accepted != nil && at.Fate == nonce.Lost && at.Nonce > k.nonces.Next() && overdue(at, k.accepted.Tx.at) && k.idle() {
				k.nonces.SkipAhead()
			}
		}
	}
	if need < lanes && k.fillers.due(now) && !k.revoked {
		t.fill(k, need, market)
	}
}

// proofWait is how long a job waits for proof that the venue did not take it as well as refuse it.
const proofWait = 5 * time.Second

var errNoProof = errors.New("it was refused for its nonce, which has since been used, perhaps by a copy of it")

// fillerLane returns how urgently an overdue attempt needs a later transaction on its key, or lanes
// if it needs none. That either takes its nonce or shows that the nonce is used.
func (t *Trader) fillerLane(at *attempt) lane {
	a, blind := at.Tx.action, !t.streams.txs.wouldShow(at)
	unwanted := slices.ContainsFunc(a.orders, func(o *Order) bool { return o.goal == goalCancel })
	switch {
	case at.Tx.key.passed(at) || at.Fate == nonce.Overtaken || at.Fate == nonce.Refused && a.job == nil:
		return lanes
	case at.Fate == nonce.Accepted:
		if a.done || blind && !a.role.getsOut() && a != t.deadMan.send || a.role == cancel && a.targets[0].over() {
			return lanes
		}
		// A venue whose stream has never spoken would draw a filler for every cancel, so there reads must tell.
		pressing := t.halt.calls > 0 || t.reconciler.unreachable || a.role == schedule && overdue(at, time.Now().Add(-time.Second))
		if !pressing && !t.streams.txs.spoke {
			return lanes
		}
	case a.role == filler && blind || a.done && !a.role.repeatable() || a.role.repeatable() && (a.job != nil || at.Fate == nonce.Disputed):
		return lanes
	case unwanted:
		return cancelLane
	}
	if a.role.getsOut() || a.role == schedule || unwanted {
		return protectiveLane
	}
	return min(a.lane, orderLane)
}

// fill queues a filler: the cancel of an order that never existed.
func (t *Trader) fill(k *key, l lane, market model.MarketID) {
	if old := k.filler; old != nil && old.job != nil {
		if old.lane <= l || !old.job.queued {
			return
		}
		t.veto(old.job, ErrSuperseded)
	}
	if k.open() && !k.idle() {
		return // that will do as well
	}
	if market == model.AllMarkets {
		list := t.cfg.Markets.List()
		if market = 0; len(list) > 0 {
			market = list[max(slices.IndexFunc(list, model.Market.Active), 0)].ID
		}
	}
	index := int64(t.newClientIndex())
	k.filler = newCancel(filler, l, market, func() int64 { return index })
	t.submit(k.filler)
}

// silent reports whether the key has waited for an answer since some time, and had none.
func (k *key) silent(since time.Time) bool {
	oldest, _ := k.awaited()
	return oldest != nil && !k.signing && !oldest.written.After(since)
}

// readNonce asks the venue for a key's next nonce. The lock is not held.
func (t *Trader) readNonce(k *key) {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.kick()
	priority := budget.Order
	if t.queue.urgent() {
		priority = budget.Protective
	}
	before := k.accepted
	next, err := t.nextNonce(t.alive, k, priority)
	switch k.reading = false; {
	case t.closed || k.nonces.State() != nonce.Searching || k.accepted != before:
	case errors.Is(err, model.ErrBadKey):
		t.demote(k, err)
	case err != nil:
		if k.reads.tries = min(k.reads.tries, 4); k.reads.tries == 2 {
			t.cfg.Log.Warn().Err(err).Uint8("key", k.Index).Msg("the key is stopped, as its nonce cannot be read; cancels still get out")
		}
	default:
		t.cfg.Log.Debug().Uint8("key", k.Index).Int64("nonce", next).Msg("read the key's nonce again")
		k.readsTrail = !k.nonces.Read(next)
	}
}

// nextNonce reads a key's next nonce, and frees the lock meanwhile.
func (t *Trader) nextNonce(ctx context.Context, k *key, p budget.Priority) (next int64, err error) {
	ctx, cancel := context.WithTimeout(budget.WithPriority(ctx, p), readTimeout)
	defer cancel()
	t.unlocked(func() { next, err = t.cfg.REST.NextNonce(ctx, t.cfg.Account, k.Index) })
	return next, err
}
