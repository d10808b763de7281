package tx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx/internal/life"
	"github.com/paceline/paceline/tx/internal/nonce"
	"github.com/paceline/paceline/tx/sign"
)

// errOneByOne is why a cancel-all is not sent, if its orders are to be cancelled singly.
var errOneByOne = errors.New("its orders are cancelled one by one")

// cancels is what getting out needs to know beyond each order's own goal.
type cancels struct {
	t             *Trader
	unconfirmed   map[model.MarketID]*Action  // the cancel-alls that have left, and are not known to have worked
	latestOfAll   *Action                     // the latest cancel-all of every market to leave
	closedMarkets map[model.MarketID]*backoff // where the venue refuses cancels
	// unseenBefore has, for each scope that was left to single cancels while the order stream may have been down,
	// the venue's time of that. A list can trail, so older orders may yet come to light.
	unseenBefore map[model.MarketID]time.Time
}

func newCancels(t *Trader) cancels {
	return cancels{
		t: t, unconfirmed: map[model.MarketID]*Action{},
		closedMarkets: map[model.MarketID]*backoff{}, unseenBefore: map[model.MarketID]time.Time{},
	}
}

// covers reports whether a cancel-all of some scope takes a market's orders.
func covers(scope, market model.MarketID) bool { return scope == model.AllMarkets || scope == market }

func (o *Order) in(scope model.MarketID) bool { return covers(scope, o.state.Market) }

// CancelAll cancels the account's orders in a market, or in [model.AllMarkets]. It goes before all
// else, on a reserve of its own, and withdraws the orders there that still wait, reduce-only ones aside.
// Where the venue takes no cancel-all, as in a spot market or without volume quota, it cancels them
// one by one. Either way, once it has left the trader keeps at it until they are gone.
func (t *Trader) CancelAll(ctx context.Context, market model.MarketID) (*Action, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.usable(ctx); err != nil {
		return nil, model.NotSent(err)
	}
	called := t.nextSerial()
	if m, err := t.cfg.Markets.ByID(market); err == nil && m.Type != model.Perp && m.Type != "" {
		t.queue.withdrawAll(market, ErrWithdrawn)
		return t.cancels.oneByOne(ctx, market, called)
	}
	a := newCancelAll(market)
	if err := a.validate(t, model.Market{}); err != nil {
		return nil, model.NotSent(err)
	}
	a, err := t.cancels.submit(a).sendShared(ctx)
	if ctx.Err() == nil && isAny(err, errOneByOne, model.ErrVolumeQuota, model.ErrRefused) {
		return t.cancels.oneByOne(ctx, market, called)
	}
	return a, err
}

// oneByOne cancels the orders in a market that other programs placed, or that are from before some serial.
func (c *cancels) oneByOne(ctx context.Context, market model.MarketID, before serial) (*Action, error) {
	t := c.t
	all := &Action{t: t, role: roleCancelAll, done: true}
	var singles []*Action
	start := func() {
		for _, o := range t.orders.list(func(o *Order) bool {
			return o.in(market) && o.phase.AtRisk() && (o.placed == nil || o.serial < before) && !slices.Contains(all.targets, o)
		}) {
			all.targets, singles = append(all.targets, o), append(singles, o.sendCancel(goalCancel))
		}
		t.queue.dispatch()
	}
	start()
	var failure error
	if !t.streams.orders.live() { // there may be more
		c.unseenBefore[market] = t.clock.Now()
		failure = t.reconciler.listToCancel(ctx)
		start()
	}
	for _, a := range singles {
		_, err := a.sendShared(ctx)
		failure = cmp.Or(failure, err)
	}
	if failure != nil { // those that it knows of have their goal even so
		return all, &UnknownError{Cause: fmt.Errorf("cancelling one by one: %w", reason{failure})}
	}
	return all, nil
}

func newCancelAll(market model.MarketID) *Action {
	a := &Action{
		role: roleCancelAll, kind: consts.TxCancelAll, lane: cancelAllLane, market: market, reduces: true, maker: true,
		body: func(time.Time) sign.Body { return sign.CancelAll{} },
	}
	if market != model.AllMarkets {
		a.attributes = sign.Attributes{OneMarket: true, MarketIndex: int64(market)}
	}
	return a
}

// submit queues a cancel-all, and returns it or one just like it that has yet to leave.
func (c *cancels) submit(a *Action) *Action {
	q := &c.t.queue
	for _, j := range q.jobs[cancelAllLane] {
		if same := j.actions[0]; same.market == a.market && same.firstLeft == 0 {
			q.withdrawAll(a.market, ErrWithdrawn)
			return same
		}
	}
	q.submit(a)
	return a
}

// allLeft makes a cancel-all that is leaving the cancel of each order that it is for.
func (c *cancels) allLeft(a *Action) {
	a.firstLeft = cmp.Or(a.firstLeft, c.t.nextSerial())
	a.targets = c.t.orders.list(func(o *Order) bool { return o.phase.AtRisk() && o.in(a.market) })
	for _, o := range a.targets {
		o.goal = goalCancel
		if !o.cancel.sending() || o.cancel.role == roleCancelAll {
			o.cancel = a
		}
	}
	c.unconfirmed[a.market] = a
	if a.market == model.AllMarkets {
		c.latestOfAll = a
		c.t.deadMan.cleared()
	}
}

// wouldTakeNewer reports whether repeating a cancel-all would take an order that was sent after it.
func (c *cancels) wouldTakeNewer(a *Action) bool {
	return a.firstLeft != 0 && c.t.orders.any(func(o *Order) bool {
		return o.placed != nil && o.goal != goalCancel && o.phase.AtRisk() && o.in(a.market)
	})
}

// cancelledAllSince reports whether a cancel-all of every market that left after some serial has worked.
func (c *cancels) cancelledAllSince(s serial) bool {
	return c.latestOfAll.succeeded() && c.latestOfAll.firstLeft > s
}

// sendingAll reports whether a cancel-all that covers a market is queued or in flight.
func (c *cancels) sendingAll(market model.MarketID) bool {
	return slices.ContainsFunc(c.t.queue.barriers, func(a *Action) bool { return a.role == roleCancelAll && a.sending() && covers(a.market, market) })
}

// converge repeats the cancel-alls that the venue may have lost, and then has each order follow its
// goal. So a cancel-all that was refused, or is too late to repeat, leaves its orders to single cancels.
func (c *cancels) converge(now time.Time) {
	t := c.t
	for market, a := range c.unconfirmed {
		at := a.latest()
		switch {
		case a.sending():
		case at.Fate == nonce.Executed || at.Fate == nonce.Refused || c.wouldTakeNewer(a) || now.Sub(at.signed) > giveUpAfter:
			delete(c.unconfirmed, market)
			if at.Fate != nonce.Executed && !at.Fate.Taken() && at.signedByVenue.After(c.unseenBefore[market]) {
				c.unseenBefore[market] = at.signedByVenue
			}
		case a.uncheckable(now) && a.repeats.due(now):
			at.key.nonces.SkipAhead(at.key.nonces.Next() + 1) // there may be no room for a wrong nonce
			fallthrough
		case (at.lost(now) || a.sparedAnOrder()) && at.overdue(now) && a.repeats.due(now):
			again := newCancelAll(market)
			again.firstLeft, again.repeats = a.firstLeft, a.repeats
			delete(c.unconfirmed, market)
			t.queue.submit(again)
		}
	}
	c.takeUnseen()
	for _, o := range t.orders.list(func(o *Order) bool { return o.goal != goalKeep || t.halt.underWay() }) {
		o.converge(now)
	}
}

// fewRepeats is how often a cancel-all is sent on evidence that may be wrong.
const fewRepeats = 3

// uncheckable reports whether a halt has no news of its cancel-all, and the filler that would show a drop cannot
// leave. On Standard only the cancels' reserve may be left, and a repeat is the best use of that.
func (a *Action) uncheckable(now time.Time) bool {
	at := a.latest()
	stuck := at.key.filler.sending() && at.key.filler.job.state == jobQueued && at.overdue(now.Add(-2*tick))
	return a.t.halt.underWay() && stuck && at.Fate == nonce.Accepted && !at.Skip && !at.laterAccepted() && a.repeats.tries < fewRepeats
}

// sparedAnOrder reports whether an order was shown open after a cancel-all should have taken it. A list that
// trails shows that too, for as long as it trails, so it counts only for the first few sends.
func (a *Action) sparedAnOrder() bool {
	at := a.latest()
	return a.repeats.tries < fewRepeats && slices.ContainsFunc(a.targets, func(o *Order) bool { return o.phase == life.Live && at.overdue(o.heard) && o.precedes(at) })
}

// takeUnseen sets the goal of the orders that a cancel-all by single cancels did not know of.
func (c *cancels) takeUnseen() {
	for scope, before := range c.unseenBefore {
		for o := range c.t.orders.open {
			placedAt := o.state.CreatedAt // which can be seconds early
			if o.state.Filled.IsZero() {
				placedAt = cmp.Or(o.state.TransactionTime, placedAt)
			}
			if o.placed == nil && o.in(scope) && !placedAt.After(before) {
				o.goal = goalCancel
			}
		}
	}
	if c.t.streams.orders.live() {
		clear(c.unseenBefore)
	}
}

// refused slows the repeats of a cancel that the venue will not take, or they would spend what is
// kept for those that it will.
func (c *cancels) refused(o *Order, refusal error) {
	const worth = 5 // in tries
	o.cancels.tries += worth
	market := o.state.Market
	if !errors.Is(refusal, model.ErrMarketClosed) {
		return
	}
	if c.closedMarkets[market] == nil {
		c.closedMarkets[market] = &backoff{tries: 1, next: time.Now().Add(time.Second)}
	}
	for _, other := range c.t.orders.list(func(o *Order) bool { return o.in(market) && o.cancel != nil }) {
		if j := other.cancel.job; j != nil && j.role == roleCancel && !j.batch {
			other.goal, j.refusal = goalCancel, refusal
			j.abort(refusal)
		}
	}
}
