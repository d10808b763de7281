package tx

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/ratelimit"
	"github.com/paceline/paceline/rest"
)

const (
	readTimeout  = 10 * time.Second
	haltReadWait = 3 * time.Second  // for one of a halt's reads, before it goes on
	pollAfter    = 3 * time.Second  // most outages of a stream are over by then
	readLag      = time.Minute      // the most that a look-up is taken to trail the sequencer
	absentFor    = 10 * time.Minute // how long an endpoint that the venue lacks is left alone
	giveUpAfter  = 10 * time.Minute // for what the venue answers about, and does not know
	fairSearch   = 8                // searches of history before an order is given up
)

// reconciler asks over REST about what the streams have not told. With healthy streams it asks
// nothing. It has an allowance of its own, so that it cannot crowd out orders.
type reconciler struct {
	t           *Trader
	standard    ratelimit.Gate
	weighted    ratelimit.Gate
	forCancels  ratelimit.Gate // lists that confirm cancels, and a halt's look-ups that find nothing
	absent      map[consts.Endpoint]time.Time
	served      map[consts.Endpoint]bool // such a one may fail, but is not absent
	next        int                      // the question whose turn it is
	failures    backoff                  // of reads in a row that have failed
	unreachable bool                     // the latest failed for another reason than our own budget
	listedAt    time.Time                // when the latest list of open orders was asked for
	triedAt     time.Time                // and the latest that may have failed
	positionsAt time.Time                // likewise
	switchAt    time.Time                // likewise
	droppedAt   time.Time                // when a snapshot last lacked an order, which a list then has to bear out

	positionReads backoff
	quotaReads    backoff
	clockReads    backoff
	clockInDoubt  bool
}

func newReconciler(t *Trader) reconciler {
	standard, _ := ratelimit.New(ratelimit.PerMinute(4).WithBurst(4)) // all three are valid
	weighted, _ := ratelimit.New(ratelimit.PerMinute(30).WithBurst(10))
	forCancels, _ := ratelimit.New(ratelimit.PerMinute(20).WithBurst(8))
	return reconciler{
		t: t, standard: standard, weighted: weighted, forCancels: forCancels,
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

// mayRead reports whether the allowance has room. A long outage can leave more to ask than Standard's
// would get through in minutes, so once the streams are back, a minute that is nearly unused will do too.
func (r *reconciler) mayRead() bool {
	const nearlyAll = 30 // of Standard's 36 orders
	if allowance, _ := r.pace(); allowance.Remaining() > 0 {
		return true
	}
	txs, room := &r.t.streams.txs, nearlyAll
	if rate := r.t.cfg.Budget.OrderRate(); rate <= room { // refusals have lowered the share
		room = rate/2 + 1
	}
	return txs.live() && txs.spoke && r.standardHasRoom(room)
}

// standardHasRoom reports whether the tier is Standard, and its minute has room for so many orders.
func (r *reconciler) standardHasRoom(orders int) bool {
	if r.t.cfg.Budget.Tier() != consts.Standard {
		return false
	}
	spare, _ := r.t.cfg.Budget.Headroom()
	return spare >= orders
}

// Each question makes its reads, if there is a need.
var questions = [...]func(*reconciler, context.Context, time.Time){
	(*reconciler).askHistory, (*reconciler).askTx, (*reconciler).askPositions,
	(*reconciler).askOpenOrders, (*reconciler).askQuota, (*reconciler).askClock, (*reconciler).askSwitch,
}

// round gives each question a turn, for as long as the allowance lasts. It frees the lock while it reads.
func (r *reconciler) round(time.Time) {
	for range questions {
		if r.t.closed || !r.failures.due(time.Now()) || !r.mayRead() {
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
		_ = r.lookUp(budget.WithPriority(r.t.alive, budget.Protective), now, func(other *Action) bool { return other == a })
	}
}

// confirmCancels makes the reads that show whether cancels have worked, outside the allowance. One that
// hangs is left to run, so that it cannot use up a halt's time.
func (r *reconciler) confirmCancels(now time.Time) {
	t := r.t
	var read func(time.Time)
	switch {
	case t.halt.underWay() && r.worthTrying(now):
		read = r.readForHalt
	case !t.halt.underWay() && r.failures.due(now) && t.orders.any(r.awaitsList) && r.forCancels.Remaining() > 0:
		read = r.listAfterCancels
	default:
		return
	}
	reading, done := context.WithTimeout(t.alive, haltReadWait)
	t.spawn(func() {
		defer done()
		read(now)
	})
	t.unlocked(func() { <-reading.Done() })
}

// awaitsList reports whether only a list can show if the venue has dropped an order's cancel: that was
// accepted, news of it is overdue, and the open orders have not been listed since.
func (r *reconciler) awaitsList(o *Order) bool {
	if !o.cancel.overdue(time.Now()) || !o.phase.AtRisk() || r.lacks(consts.AccountActiveOrders) {
		return false
	}
	at := o.cancel.latest()
	return at.Fate.Taken() && r.listedAt.Before(at.due) && (r.triedAt.Before(at.due) || time.Since(r.triedAt) > time.Second) && r.affordsList()
}

// affordsList limits those lists where the order stream has never opened. The venue may have none, and each cancel
// would draw a list, so the allowance has to do. Standard's is small: while a lack of sockets could be the cause,
// a list may also take room that orders leave unused.
func (r *reconciler) affordsList() bool {
	const third = 12 // of Standard's 36 orders
	return r.t.streams.orders.epoch != 0 || r.t.link.via() == budget.HTTP && r.standardHasRoom(third)
}

// listAfterCancels checks any number of cancels with one read. It leaves the reserves alone.
func (r *reconciler) listAfterCancels(now time.Time) {
	orders := r.t.orders.list(r.awaitsList)
	if len(orders) == 0 || !r.forCancels.Allow() { // a round may have asked meanwhile
		return
	}
	for _, o := range orders {
		r.spaceOut(&o.lookups, now)
	}
	r.triedAt = now
	_ = r.list(budget.WithPriority(r.t.alive, budget.Order)) // it is logged, and tried again
}

// readForHalt looks up the cancels, and lists the open orders if there is neither a cancel-all nor the stream to go by.
func (r *reconciler) readForHalt(now time.Time) {
	t, c := r.t, &r.t.cancels
	if r.forCancels.Remaining() > 0 && errors.Is(r.lookUp(budget.WithPriority(t.alive, budget.Cancel), now, r.confirmsHalt), model.ErrNotFound) {
		r.forCancels.Allow()
	}
	cancelledAll := c.sendingAll(model.AllMarkets) || c.unconfirmed[model.AllMarkets] != nil || c.cancelledAllSince(t.halt.began)
	if !t.streams.orders.live() && !cancelledAll && now.Sub(r.triedAt) > pollAfter {
		_ = r.listToCancel(t.alive) // it is logged, and tried again
	}
}

// worthTrying spaces out even the urgent reads while reads or sends fail, to leave some budget for when they work again.
func (r *reconciler) worthTrying(now time.Time) bool {
	return (!r.unreachable || r.failures.due(now)) && (!r.t.link.rationed() || r.mayRead())
}

// confirmsHalt reports whether an action's outcome could show that a halt is complete.
func (r *reconciler) confirmsHalt(a *Action) bool {
	return a == r.t.cancels.latestOfAll || slices.ContainsFunc(a.orders, func(o *Order) bool { return o.immediate && o.blocksHalt() }) ||
		slices.ContainsFunc(a.targets, func(o *Order) bool { return o.cancel == a && o.blocksHalt() })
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
	_, urgent := budget.PriorityOf(ctx)
	if !urgent {
		ctx = budget.WithPriority(ctx, budget.Order)
	}
	if allowance, _ := r.pace(); !urgent || t.link.rationed() {
		allowance.Allow()
	}
	if r.unreachable { // retries would triple what a failing venue costs, and leave no budget for when it works again
		ctx = rest.WithoutRetries(ctx)
	}
	timed, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	t.unlocked(func() { err = get(timed) })
	defer t.queue.dispatch()
	switch {
	case err == nil || endpoint == consts.Tx && errors.Is(err, model.ErrNotFound):
		r.served[endpoint], r.failures, r.unreachable = true, backoff{}, false
	case !r.served[endpoint] && rest.Absent(err):
		r.absent[endpoint] = time.Now()
	case ctx.Err() == nil:
		r.failures.tries, r.unreachable = min(r.failures.tries, 2), !errors.Is(err, ratelimit.ErrLimited) || t.cfg.Budget.Budget().Banned()
		r.failures.try(time.Now(), time.Second, 3*time.Second)
		if r.failures.tries == 1 {
			t.cfg.Log.Warn().Err(err).Msg("cannot look up what the streams missed")
		}
	}
	return err
}

// spaceOut notes one look-up of something, and spaces out the next.
func (r *reconciler) spaceOut(b *backoff, now time.Time) {
	if r.t.halt.underWay() {
		b.tries = min(b.tries, 2)
	}
	b.try(now, time.Second, 30*time.Second)
}

// polls reports whether it is time to read in place of a stream.
func (r *reconciler) polls(s *stream, last, now time.Time) bool {
	_, every := r.pace()
	return !s.live() && now.Sub(s.since) >= pollAfter && now.Sub(last) >= every
}
