package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/feed"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/ratelimit"
	"github.com/paceline/paceline/tx"
	"github.com/paceline/paceline/venue/lighter"
)

const (
	answerGrace = 1500 * time.Millisecond // after the end, for the answers to orders and reads that have left
	cancelGrace = 3500 * time.Millisecond // after the end, for cancels

	cancelTries  = 4
	maxStranded  = 3 // orders that one worker may fail to cancel before it places no more
	repriceEvery = 5 * time.Minute
	polledDepth  = 10
)

// desk places orders, cancels them and polls the book, and counts what came of each call.
//
// It never uses a cancel-all, which would take other programs' orders too. Instead it keeps no
// more orders open than the budget's reserve can cancel, so each can be cancelled at once even
// when the minute is spent.
type desk struct {
	client *lighter.Client
	log    zerolog.Logger
	market model.Market
	order  atomic.Pointer[tx.OrderRequest]
	open   ratelimit.Gate

	reads, accepted, rejected, unknown, notSent atomic.Int64

	mu       sync.Mutex
	stranded []*tx.Order

	hungUp   sync.Once
	lastSubs feed.Summary
	unsent   *tx.UnsentCancelsError
}

func newDesk(ctx context.Context, client *lighter.Client, account model.AccountIndex, log *zerolog.Logger) (*desk, error) {
	markets := client.Markets.List()
	i := slices.IndexFunc(markets, func(m model.Market) bool {
		return m.Status != model.MarketInactive && !m.Config.ForceReduceOnly
	})
	if i < 0 {
		return nil, errors.New("the venue lists no market that takes orders")
	}
	d := &desk{client: client, market: markets[i], log: log.Sample(&zerolog.BurstSampler{Burst: 10, Period: 10 * time.Second})}

	// In the budget's own pool, so that processes which share the reserve share this too.
	pool := client.Budget.Budget().Pool()
	slots := pool.Add(fmt.Sprint("account ", account, "/open orders"), ratelimit.NewInflight(ratelimit.Concurrent(mostOpen(client.Budget))))
	var err error
	if d.open, err = pool.Gate(ratelimit.GateConfig{MaxWaiters: maxLoops}, slots); err != nil {
		return nil, err
	}
	d.reprice(ctx)
	return d, nil
}

// mostOpen is how many orders the reserve can cancel, within the venue's cap for one market.
func mostOpen(account *budget.Account) int64 {
	limits := account.Limits()
	n := limits.CancelReserve - limits.CancelAllReserve
	if account.Tier().HighVolume() {
		n *= consts.SafeBatch // cancels that wait leave together
	}
	return min(n, account.Tier().MarketOrders())
}

// shift is the three ends of a run, in the order in which they come.
type shift struct {
	starting   context.Context // nothing new starts after it
	answering  context.Context // orders and reads that have left are given up
	cancelling context.Context
}

// run trades until the end, or until ctx ends, and then cancels what is left.
func (d *desk) run(ctx context.Context, end time.Time, workers, readers int) {
	starting, stopStarting := context.WithDeadline(ctx, end)
	defer stopStarting()
	answering, stopAnswering := context.WithDeadline(ctx, end.Add(answerGrace))
	defer stopAnswering()
	cancelling, stopCancelling := context.WithCancel(context.WithoutCancel(ctx))
	s := shift{starting, answering, cancelling}

	var loops, clock sync.WaitGroup
	clock.Go(func() {
		<-starting.Done()
		if sleep(cancelling, cancelGrace) {
			stopCancelling()
			d.hangUp() // only this frees a write to a stalled socket
		}
	})
	for range workers {
		loops.Go(func() { d.work(s, end) })
	}
	for range readers {
		loops.Go(func() { d.poll(s) })
	}
	for sleep(starting, repriceEvery) {
		d.reprice(starting)
	}
	loops.Wait()
	stopCancelling()
	clock.Wait()
}

// work is one worker's run.
func (d *desk) work(s shift, end time.Time) {
	var stranded []*tx.Order
	for pauses := newPauses(); len(stranded) < maxStranded && s.starting.Err() == nil; {
		left, err := d.round(s, end)
		if left != nil {
			stranded = append(stranded, left)
		}
		if err == nil {
			pauses.Reset()
		} else {
			sleep(s.starting, max(pauses.NextBackOff(), d.client.Headroom().Next, retryAfter(err)))
		}
	}
	if s.starting.Err() == nil {
		d.log.Error().Msgf("a worker has stopped, since it could not cancel %d orders", len(stranded))
	}
	<-s.starting.Done()
	stranded = slices.DeleteFunc(stranded, func(o *tx.Order) bool { return d.cancel(s.cancelling, o) })
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stranded = append(d.stranded, stranded...)
}

// round places one order and cancels it. It returns the order if that may still be open, and why
// the order was not accepted.
func (d *desk) round(s shift, end time.Time) (*tx.Order, error) {
	slot, err := d.open.Wait(s.starting)
	if err != nil {
		return nil, err
	}
	defer slot.Release()
	wait := time.Until(end)
	if wait <= 0 { // which Within would take for the default
		return nil, context.DeadlineExceeded
	}
	// Waiting in the queue, for the whole run if need be, takes each place in the budget as it comes free.
	order, err := d.client.Place(s.answering, d.order.Load().Within(wait))
	d.count("order", err)
	if order == nil || d.cancel(s.cancelling, order) {
		return nil, err
	}
	return order, err
}

// cancel reports whether the venue has accepted a cancel of the order, or shown it ended.
func (d *desk) cancel(ctx context.Context, order *tx.Order) bool {
	pauses := newPauses()
	for try := 0; try < cancelTries && ctx.Err() == nil; try++ {
		action, err := d.client.Cancel(ctx, order)
		if err != nil || action.Hash() != "" {
			d.count("cancel", err)
		}
		if err == nil {
			return true
		}
		sleep(ctx, pauses.NextBackOff())
	}
	return order.State().Final()
}

// poll is one reader's run.
func (d *desk) poll(s shift) {
	for pauses := newPauses(); s.starting.Err() == nil; {
		err := d.read(s)
		if err == nil {
			d.reads.Add(1)
			pauses.Reset()
			continue
		}
		if s.starting.Err() == nil && !errors.Is(err, model.ErrNotSent) {
			d.log.Warn().Err(err).Msg("read failed")
		}
		sleep(s.starting, max(pauses.NextBackOff(), retryAfter(err)))
	}
}

// read takes its permit apart from the call, so that the end of the run stops its wait and not its answer.
func (d *desk) read(s shift) error {
	permit, err := d.client.Budget.Read(s.starting, consts.OrderBookOrders, budget.Normal)
	if err != nil {
		return err
	}
	defer permit.Rollback() // does nothing once the transport has ended it
	_, err = d.client.REST.OrderBookOrders(budget.WithPermit(s.answering, &permit), d.market.ID, polledDepth)
	return err
}

// retryAfter returns the wait that a limit named, if it knew one.
func retryAfter(err error) time.Duration {
	if limit, ok := errors.AsType[*ratelimit.LimitError](err); ok {
		return limit.Wait
	}
	return 0
}

func (d *desk) count(what string, err error) {
	switch {
	case err == nil:
		d.accepted.Add(1)
	case errors.Is(err, model.ErrUnknown):
		d.unknown.Add(1)
	case errors.Is(err, model.ErrRefused):
		d.rejected.Add(1)
		d.log.Warn().Err(err).Msg(what + " rejected")
	default:
		d.notSent.Add(1)
		if !errors.Is(err, tx.ErrExpired) && !errors.Is(err, context.Canceled) { // these only mean that the run ends first
			d.log.Warn().Err(err).Msg(what + " not sent")
		}
	}
}

func (d *desk) report() report {
	r := reportOf(d.client)
	r.Reads, r.Accepted, r.Rejected = d.reads.Load(), d.accepted.Load(), d.rejected.Load()
	r.Unknown, r.NotSent = d.unknown.Load(), d.notSent.Load()
	return r
}

// hangUp closes the trader and the feed side by side, since a stalled socket holds each for a second.
func (d *desk) hangUp() {
	d.hungUp.Do(func() {
		d.lastSubs = d.client.Feed.Summary()
		var closing sync.WaitGroup
		closing.Go(d.client.Feed.Close)
		d.unsent, _ = errors.AsType[*tx.UnsentCancelsError](d.client.Trader.Close())
		closing.Wait()
	})
}

// close hangs up after a run. It returns the final report, and the run's orders that may still be open.
func (d *desk) close() (report, []*tx.Order) {
	d.hangUp()
	r, left := d.report(), d.stranded
	r.Live, r.Stale = d.lastSubs.Live, d.lastSubs.Stale
	if d.unsent != nil { // the trader cancels again by itself when the venue loses a cancel that it had accepted
		left = append(left, slices.DeleteFunc(d.unsent.Orders, func(o *tx.Order) bool { return slices.Contains(left, o) })...)
	}
	return r, slices.DeleteFunc(left, func(o *tx.Order) bool { return o.State().Final() })
}
