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
	"github.com/paceline/paceline/ratelimit"
	"github.com/paceline/paceline/rest"
	"github.com/paceline/paceline/tx/internal/life"
	"github.com/paceline/paceline/tx/internal/nonce"
)

const (
	readTimeout = 10 * time.Second
	pollAfter   = 3 * time.Second  // most outages of a stream are over by then
	readLag     = time.Minute      // the most that a look-up is taken to trail the sequencer
	absentFor   = 10 * time.Minute // how long an endpoint that the venue lacks is left alone
	giveUpAfter = 10 * time.Minute // for what the venue answers about, and does not know
	fairSearch  = 8                // searches of history before an order is given up
)

// reconciler asks over REST about what the streams have not told. With healthy streams it asks
// nothing. It has an allowance of its own, so that it cannot crowd out orders.
type reconciler struct {
	t           *Trader
	standard    ratelimit.Gate
	weighted    ratelimit.Gate
	absent      map[consts.Endpoint]time.Time
	served      map[consts.Endpoint]bool // such a one may fail, but is not absent
	next        int                      // the question whose turn it is
	failures    backoff                  // of reads in a row that have failed
	unreachable bool                     // the latest failed for another reason than our own budget
	listedAt    time.Time                // when the latest list of open orders was asked for
	triedAt     time.Time                // and the latest that may have failed
	positionsAt time.Time                // likewise
	droppedAt   time.Time                // when a snapshot last lacked an order, which a list then has to bear out

	positionReads backoff
	quotaReads    backoff
	clockReads    backoff
	clockInDoubt  bool
}

func newReconciler(t *Trader) reconciler {
	standard, _ := ratelimit.New(ratelimit.PerMinute(4).WithBurst(4)) // both are valid
	weighted, _ := ratelimit.New(ratelimit.PerMinute(30).WithBurst(10))
	return reconciler{
		t: t, standard: standard, weighted: weighted,
		absent: map[consts.Endpoint]time.Time{}, served: map[consts.Endpoint]bool{},
	}
}

// pace returns the tier's allowance, and how often a stream that is down is polled in its place.
func (r *reconciler) pace() (allowance ratelimit.Gate, poll time.Duration) {
	if r.t.cfg.Budget.Tier() == consts.Standard {
		return r.standard, 40 * time.Second
	}
	return r.weighted, 5 * time.Second
}

// Each question makes its reads, if there is a need.
var questions = [...]func(*reconciler, context.Context, time.Time){
	(*reconciler).askHistory, (*reconciler).askTx, (*reconciler).askPositions,
	(*reconciler).askOpenOrders, (*reconciler).askQuota, (*reconciler).askClock,
}

// round gives each question a turn, for as long as the allowance lasts. It frees the lock while it reads.
func (r *reconciler) round(time.Time) {
	for range questions {
		if allowance, _ := r.pace(); r.t.closed || !r.failures.due(time.Now()) || allowance.Remaining() == 0 {
			break
		}
		ask := questions[r.next]
		r.next = (r.next + 1) % len(questions)
		ask(r, r.t.alive, time.Now())
	}
}

// confirmSwitch looks up a heartbeat of which there is no news. Its caller waits for that, so it is outside the allowance.
func (r *reconciler) confirmSwitch(now time.Time) {
	if a := r.t.deadMan.send; a != nil && !a.done && r.worthTrying(now) {
		r.lookUp(budget.WithPriority(r.t.alive, budget.Protective), now, func(other *Action) bool { return other == a })
	}
}

// confirmHalt makes the reads that a halt waits for, outside the allowance.
func (r *reconciler) confirmHalt(now time.Time) {
	if r.t.halt.calls > 0 && r.worthTrying(now) {
		r.lookUp(budget.WithPriority(r.t.alive, budget.Cancel), now, r.confirmsHalt)
		r.askForHalt(r.t.alive, now)
	}
}

// worthTrying spaces out even the urgent reads while reads fail, to leave some budget for when they work again.
func (r *reconciler) worthTrying(now time.Time) bool { return !r.unreachable || r.failures.due(now) }

// confirmsHalt reports whether an action's outcome could show that a halt is complete.
func (r *reconciler) confirmsHalt(a *Action) bool {
	return a == r.t.halt.sweep || slices.ContainsFunc(a.orders, func(o *Order) bool { return o.immediate && o.blocksHalt() }) ||
		slices.ContainsFunc(a.targets, func(o *Order) bool { return o.cancel == a && o.blocksHalt() })
}

// askForHalt lists the open orders for a halt that has neither a cancel-all nor the stream to go by.
func (r *reconciler) askForHalt(ctx context.Context, now time.Time) {
	t := r.t
	if !t.streams.orders.live() && !t.sweepUnderWay(model.AllMarkets) && t.sweeps[model.AllMarkets] == nil &&
		(t.halt.sweep == nil || !t.halt.sweep.succeeded() || t.halt.sweep.firstLeft < t.halt.began) && now.Sub(r.triedAt) > pollAfter {
		priority := budget.Cancel
		if r.triedAt = now; t.cfg.Budget.Tier() == consts.Standard { // there it would take a cancel's place
			priority = budget.Protective
		}
		_ = r.list(budget.WithPriority(ctx, priority)) // it is logged, and tried again
	}
}

var errAbsent = errors.New("the venue lacks the endpoint")

func (r *reconciler) lacks(endpoint consts.Endpoint) bool {
	return time.Since(r.absent[endpoint]) < absentFor
}

// read makes one read, and frees the lock meanwhile.
func (r *reconciler) read(ctx context.Context, endpoint consts.Endpoint, get func(context.Context) error) (err error) {
	t := r.t
	if r.lacks(endpoint) {
		return errAbsent
	}
	if _, chosen := budget.PriorityOf(ctx); !chosen {
		allowance, _ := r.pace()
		allowance.Allow()
		ctx = budget.WithPriority(ctx, budget.Order)
	}
	timed, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	t.unlocked(func() { err = get(timed) })
	defer t.kick()
	switch {
	case err == nil || endpoint == consts.Tx && errors.Is(err, model.ErrNotFound):
		r.served[endpoint], r.failures, r.unreachable = true, backoff{}, false
	case !r.served[endpoint] && rest.Absent(err):
		r.absent[endpoint] = time.Now()
	case ctx.Err() == nil:
		r.failures.tries, r.unreachable = min(r.failures.tries, 2), !errors.Is(err, ratelimit.ErrLimited) || t.cfg.Budget.Budget().Banned()
		if r.failures.try(time.Now(), time.Second, 3*time.Second); r.failures.tries == 1 {
			t.cfg.Log.Warn().Err(err).Msg("cannot look up what the streams missed")
		}
	}
	return err
}

// retry notes one look-up of something, and spaces out the next.
func (r *reconciler) retry(b *backoff, now time.Time) {
	if r.t.halt.calls > 0 {
		b.tries = min(b.tries, 2)
	}
	b.try(now, time.Second, 30*time.Second)
}

// polls reports whether it is time to read in place of a stream.
func (r *reconciler) polls(s *stream, last, now time.Time) bool {
	_, every := r.pace()
	return !s.live() && now.Sub(s.since) >= pollAfter && now.Sub(last) >= every
}

// unclear reports whether news of an order is overdue, and someone needs it.
func (r *reconciler) unclear(o *Order, now time.Time) bool {
	late := func(a *Action) bool { return a != nil && a.job == nil && a.latest() != nil && overdue(a.latest(), now) }
	switch {
	case !o.lookups.due(now):
		return false
	case o.phase == life.Sent:
		needed := r.t.streams.orders.live() || o.waiters+o.placed.waiters > 0 || o.goal != goalRest && r.t.orders.confirmed || r.t.halt.calls > 0
		return late(o.placed) && (needed || o.placed.latest().Fate != nonce.Accepted)
	case o.phase == life.Live:
		return o.goal == goalCancel && late(o.cancel) || late(o.modified) && o.modified.succeeded() && !o.shows(o.modified)
	}
	// If history lacks an order that may never have been placed, its transaction is the thing to ask about.
	return o.phase != life.Queued && (o.arrived() || o.searched < 2 || r.lacks(consts.Tx))
}

func (r *reconciler) askOpenOrders(ctx context.Context, now time.Time) {
	t := r.t
	unclear := t.orders.list(func(o *Order) bool {
		return r.unclear(o, now) && (o.phase < life.Missing && !o.immediate || o.phase == life.Missing && o.searched > o.listed)
	})
	poll := len(t.orders.open) > 0 && r.polls(&t.streams.orders, r.triedAt, now)
	if r.lacks(consts.AccountActiveOrders) || len(unclear) == 0 && !poll && !r.droppedAt.After(r.listedAt) {
		return
	}
	for _, o := range unclear {
		if o.listed = o.searched; o.phase != life.Missing {
			r.retry(&o.lookups, now)
		}
	}
	r.triedAt = now
	if r.list(ctx) == nil {
		for _, o := range unclear {
			if o.heard.Before(now) {
				o.move(life.Omit)
			}
		}
	}
}

// listAtOnce is list for a trader that is opening. It does not wait for budget, and leaves the
// cancels' reserve alone. The lock is not held.
func (r *reconciler) listAtOnce(ctx context.Context) error {
	soon, cancel := context.WithTimeout(ctx, dialWait)
	defer cancel()
	permit, err := r.t.cfg.Budget.Read(soon, consts.AccountActiveOrders, budget.Protective)
	if err != nil {
		return err
	}
	defer permit.Rollback() // does nothing once the transport has ended it
	r.t.mu.Lock()
	defer r.t.mu.Unlock()
	return r.list(budget.WithPermit(budget.WithPriority(ctx, budget.Protective), &permit))
}

// list takes in the venue's open orders. While the stream is down, those that it lacks are missing.
func (r *reconciler) list(ctx context.Context) error {
	t, asked := r.t, time.Now()
	var rows []model.Order
	if err := r.read(ctx, consts.AccountActiveOrders, func(ctx context.Context) (err error) {
		rows, err = t.cfg.REST.ActiveOrders(ctx, t.cfg.Account, model.AllMarkets)
		return err
	}); err != nil {
		return err
	}
	r.listedAt = asked
	for i := range rows {
		t.observe(&rows[i], fromRead, asked)
	}
	for o := range t.orders.open {
		due := o.phase == life.Live || o.phase == life.Sent && overdue(o.placed.latest(), asked)
		if due && o.heard.Before(asked) && !t.streams.orders.live() {
			o.move(life.Omit)
		}
	}
	return nil
}

// askHistory looks for the orders that may have ended: in pages of the account's history, and for a
// few that those lack, by client index.
func (r *reconciler) askHistory(ctx context.Context, now time.Time) {
	t := r.t
	wanted := t.orders.list(func(o *Order) bool { return r.unclear(o, now) && (o.phase >= life.Missing || o.immediate) })
	if len(wanted) == 0 {
		return
	}
	pages := 1 + len(wanted)/(consts.MaxPage/2)
	for _, o := range wanted {
		pages = max(pages, min(o.searched, fairSearch))
		r.retry(&o.lookups, now)
	}
	err := r.pageHistory(ctx, wanted, pages)
	var indexes []model.ClientOrderIndex
	for _, o := range wanted {
		if o.phase != life.Ended && o.client != 0 && (o.searched > 1 || o.arrived() || err != nil) && len(indexes) < consts.MaxOrderLookup {
			indexes = append(indexes, o.client)
		}
	}
	if len(indexes) > 0 {
		var rows []model.Order
		if r.read(ctx, consts.AccountOrders, func(ctx context.Context) (err error) {
			rows, err = t.cfg.REST.OrdersByClientIndex(ctx, t.cfg.Account, indexes...)
			return err
		}) == nil {
			err = nil
		}
		r.takeHistory(rows, now)
	}
	for _, o := range wanted {
		if err != nil && !r.lacks(consts.AccountInactiveOrders) {
			break
		}
		if o.searched++; o.searched >= fairSearch && o.arrived() && o.phase >= life.Missing && now.Sub(o.since) > giveUpAfter {
			t.end(o, ErrUntracked)
		}
	}
}

// pageHistory reads history, newest first, until it has found the orders or read so many pages.
func (r *reconciler) pageHistory(ctx context.Context, wanted []*Order, pages int) error {
	t, asked := r.t, time.Now()
	return r.read(ctx, consts.AccountInactiveOrders, func(ctx context.Context) error {
		var page []model.Order
		take := func() (found bool) {
			t.mu.Lock()
			defer t.mu.Unlock()
			r.takeHistory(page, asked)
			page = page[:0]
			return !slices.ContainsFunc(wanted, func(o *Order) bool { return o.phase != life.Ended })
		}
		defer take()
		for row, err := range t.cfg.REST.InactiveOrders(ctx, t.cfg.Account, rest.OrderFilter{}) {
			if err != nil {
				return err
			}
			if page = append(page, row); len(page) == consts.MaxPage {
				if pages--; take() || pages == 0 {
					break
				}
				allowance, _ := r.pace()
				allowance.Allow()
			}
		}
		return nil
	})
}

// takeHistory takes in rows newest first, since of the orders that have had a client index the newest is in question.
func (r *reconciler) takeHistory(rows []model.Order, asked time.Time) {
	slices.SortStableFunc(rows, func(a, b model.Order) int { return b.TransactionTime.Compare(a.TransactionTime) })
	for i := range rows {
		r.t.observe(&rows[i], fromRead, asked)
	}
}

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
	r.retry(&r.positionReads, now)
	r.positionsAt = now
	var account model.Account
	err := r.read(ctx, consts.Account, func(ctx context.Context) (err error) {
		account, err = t.cfg.REST.Account(ctx, t.cfg.Account)
		return err
	})
	if err == nil && stream.live() && slices.ContainsFunc(account.Positions, t.positions.explains) {
		stream.missed(time.Time{})
	}
	if err == nil && !stream.live() {
		t.positions.takeRead(account.Positions, now.Add(-positionLag))
	}
	if err == nil {
		t.positions.agree(now, readLag)
	} else if r.lacks(consts.Account) {
		t.positions.agree(now, positionLag)
	}
}

// wanted reports whether an action's outcome is needed: by a caller, by a goal, or to explain an
// order that is nowhere to be found.
func (r *reconciler) wanted(a *Action) bool {
	switch {
	case a.waiters > 0:
		return true
	case a.role == place:
		return a.job != nil || slices.ContainsFunc(a.orders, func(o *Order) bool { return o.searched > 0 || r.unreachable })
	}
	return a.role == modify && a.targets[0].goal == goalReprice
}

func (r *reconciler) askTx(ctx context.Context, now time.Time) { r.lookUp(ctx, now, r.wanted) }

// lookUp asks by its hash for the transaction that has waited longest, of those that pass a test.
func (r *reconciler) lookUp(ctx context.Context, now time.Time, test func(*Action) bool) {
	t := r.t
	var attempts []*attempt
	for _, k := range t.keys {
		for _, at := range k.nonces.Tickets() {
			if a := at.Tx.action; !a.done && at.Fate != nonce.Refused && overdue(at, now) && at.Tx.lookups.due(now) && test(a) {
				attempts = append(attempts, at)
			}
		}
	}
	if len(attempts) == 0 || r.lacks(consts.Tx) {
		return
	}
	at := slices.MinFunc(attempts, func(a, b *attempt) int {
		return cmp.Or(a.Tx.lookups.next.Compare(b.Tx.lookups.next), cmp.Compare(b.Tx.turn, a.Tx.turn))
	})
	r.retry(&at.Tx.lookups, now)
	limit := t.cfg.Lifetime + readLag
	expired := now.Sub(at.Tx.at) > limit && t.clock.Now().Sub(at.Tx.venueAt) > limit
	var tx model.Tx
	err := r.read(ctx, consts.Tx, func(ctx context.Context) (err error) {
		tx, err = t.cfg.REST.Tx(ctx, at.Tx.hash.String())
		return err
	})
	switch a := at.Tx.action; {
	case at.Fate >= nonce.Executed:
	case err == nil && parseHash(tx.Hash) == at.Tx.hash:
		if txs := &t.streams.txs; txs.wouldShow(at) && tx.Status >= model.TxExecuted {
			txs.missed(time.Time{})
			txs.spoke = false
		}
		t.report(at, &tx, 0)
		for _, o := range slices.Concat(a.orders, a.targets) {
			o.lookups = backoff{}
		}
	case !errors.Is(err, model.ErrNotFound):
	case !expired: // until then, the look-up may only be late
		if now.Sub(at.Tx.due) > readLag && at.Fate == nonce.Overtaken {
			at.Tx.lookups.next = at.Tx.at.Add(limit + tick)
		}
	case at.Fate == nonce.Accepted && !t.orders.confirmed:
		t.forget(at)
		t.conclude(a, ErrUntracked)
	default:
		at.Tx.key.nonces.Exclude(at)
		t.review(at.Tx.key)
	}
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
