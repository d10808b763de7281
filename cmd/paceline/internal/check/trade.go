package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/feed"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx"
	"github.com/paceline/paceline/tx/sign"
	"github.com/paceline/paceline/venue/lighter"
)

const (
	lineReady     = "ready to trade"
	lineSignature = "signature"
	lineHTTP      = "orders over HTTP"
	lineSocket    = "orders over the socket"
)

const (
	// The trader's defaults.
	usualLifetime  = 5 * time.Minute
	usualOrderLife = 28 * 24 * time.Hour
	// shortOrderLife is the least that the trader allows. It bounds what a killed run leaves behind.
	shortOrderLife = 6 * time.Minute
)

// trial is the part of a run that trades. It has at most one order out at a time.
type trial struct {
	sender
	book      *feed.Latest[feed.Book]
	orders    *feed.Stream[feed.Event[model.Order]]
	orderLife time.Duration

	signed   bool   // the venue has taken a signature of ours
	placed   int    // orders that may have reached it
	first    *order // the first to be cancelled as planned
	leftover error  // why an order may still be open
}

// trade returns an order that was placed and cancelled, if there was one.
func (c *checker) trade(s *streams) *order {
	if !c.Trade {
		c.record("trading", func(*Line) error { return skip("needs --trade") })
		return nil
	}
	t := &trial{sender: sender{checker: c, lifetime: usualLifetime}, orderLife: shortOrderLife}
	defer t.close()
	c.line(lineReady, func(ctx context.Context, l *Line) error { return t.getReady(ctx, l, s) },
		lineCredentials, lineTier, lineQuota, lineRegion, lineMarket, "channel order_book", lineOpenOrders, lineNonce)
	t.overHTTP()
	t.line(lineSocket, t.withOrder(t.stepByStep(budget.Socket)), lineReady, lineSignature)
	t.line("batch over the socket", t.withOrder(t.batch(budget.Socket, t.orderLife)), lineReady, lineSocket)
	t.line("pipelined", t.withOrder(t.pipelined), lineReady, lineSocket)
	t.line("skipped nonce", t.withOrder(t.skippedNonce), lineReady, lineSocket)
	t.line("client", t.withOrder(t.throughClient), lineReady, lineSocket)
	t.record("clean-up", t.cleanedUp)
	return t.first
}

// getReady makes sure that we would see our orders, and that no bot would lose its nonces to us.
func (t *trial) getReady(ctx context.Context, l *Line, s *streams) error {
	if _, err := s.await(ctx, s.private[0]); err != nil {
		return skip("needs channel " + s.private[0].name)
	}
	t.book, t.orders = s.feed.Book(t.market, feed.Depth(1)), s.feed.Orders(t.Credentials.Account)
	listed := t.nonce
	if err := cmp.Or(t.resync(ctx), t.book.WaitLive(ctx)); err != nil {
		return err
	}
	if t.nonce != listed {
		return advised{fmt.Errorf("%v has sent since the check began", t.Credentials.Keys[0]), remedyFor(model.ErrBadNonce)}
	}
	o, err := t.newOrder()
	if err == nil {
		l.say("bids of %v %s at about %v, post-only", o.market.Size(o.size), o.market.Symbol, o.market.Price(o.price))
	}
	return err
}

type orderTest func(context.Context, *Line, *order) error

// withOrder gives a test an order to place, and removes that afterwards.
func (t *trial) withOrder(test orderTest) func(context.Context, *Line) error {
	return func(ctx context.Context, l *Line) error {
		if t.leftover != nil {
			return skip("an earlier order may still be open")
		}
		if t.unsure {
			if err := t.resync(ctx); err != nil {
				return err
			}
		}
		o, err := t.newOrder()
		if err != nil {
			return err
		}
		err = test(ctx, l, o)
		t.leftover = t.remove(o)
		if o.left {
			t.placed++
		}
		if o.seen.Filled.IsPositive() {
			t.leftover = advised{errors.New("a bid has traded"), "close the position in " + o.market.Symbol + " yourself"}
		}
		if err == nil && o.hash != "" {
			t.first = cmp.Or(t.first, o)
		}
		return err
	}
}

func (t *trial) cleanedUp(l *Line) error {
	switch _, traded := errors.AsType[advised](t.leftover); {
	case traded:
		return t.leftover
	case t.leftover != nil:
		return advised{t.leftover, "cancel it in the venue's app, or cancel every order with `paceline halt`"}
	case t.placed == 0:
		return skip("no order was placed")
	}
	l.say("%s placed, and none is left", counted(t.placed, "order"))
	return nil
}

// place sends requests of which the first creates the order, and notes what their replies have.
func (t *trial) place(ctx context.Context, l *Line, o *order, via budget.Via, requests ...*request) error {
	err := t.send(ctx, via, requests...)
	create := requests[0]
	o.refused = errors.Is(create.err, model.ErrRefused)
	o.left = create.err == nil || errors.Is(create.err, model.ErrUnknown)
	if o.left {
		o.hash, t.signed = create.hashes[0], t.signed || create.err == nil
		_ = shapeOf[model.Receipt]().compare(l, [][]byte{create.answer}) // no field of it is a must, but the hash
	}
	return err
}

func (t *trial) create(o *order, life time.Duration) sign.Body {
	return o.create(t.rest.Clock().Now().Add(life))
}

// stepByStep places, modifies and cancels, and waits to see each step.
func (t *trial) stepByStep(via budget.Via) orderTest {
	return func(ctx context.Context, l *Line, o *order) error {
		create, modify := requestOf(t.create(o, t.orderLife)), requestOf(o.modify())
		for _, step := range []func() error{
			func() error { return t.place(ctx, l, o, via, create) },
			func() error { return t.expect(ctx, o, "open", o.open) },
			func() error { return t.send(ctx, via, modify) },
			func() error { return t.expect(ctx, o, "at its new price", o.modified) },
			func() error { return t.listed(ctx, l, o, via) },
			func() error { return t.send(ctx, via, requestOf(o.cancel())) },
			func() error { return t.expect(ctx, o, "cancelled", o.canceled) },
		} {
			if err := step(); err != nil {
				return err
			}
		}
		l.say("placed, modified and cancelled")
		if t.payer.Tier().HighVolume() { // of two sends, at most one is free and so silent on the quota
			l.note("replies %s the volume quota, and %s the sends left in the minute",
				states(cmp.Or(create.receipt.VolumeQuota, modify.receipt.VolumeQuota)), states(modify.receipt.SendsLeft))
		}
		return nil
	}
}

func states(figure *int64) string {
	if figure == nil {
		return "do not state"
	}
	return "state"
}

// listed waits for REST to show an open order, as the trader relies on while its stream is down.
// Once in a run is enough.
func (t *trial) listed(ctx context.Context, l *Line, o *order, via budget.Via) error {
	if via != budget.HTTP {
		return nil
	}
	for lag := time.Duration(0); lag < answerWait && sleep(ctx, lag); lag = 2*lag + time.Second {
		var open []model.Order
		err := t.read(l, holding[model.Order]("orders"), func() (err error) {
			open, err = t.rest.ActiveOrders(budget.WithPriority(ctx, budget.Order), t.Credentials.Account, o.market.ID)
			return err
		})
		if err != nil || o.among(open) {
			return err
		}
		l.note("%s was behind the stream", consts.AccountActiveOrders)
	}
	return fmt.Errorf("%s does not list an order that is open", consts.AccountActiveOrders)
}

// batch places and cancels in one request, so that even a long-lived order cannot be left behind.
func (t *trial) batch(via budget.Via, life time.Duration) orderTest {
	return func(ctx context.Context, l *Line, o *order) error {
		if err := t.place(ctx, l, o, via, requestOf(t.create(o, life), o.cancel())); err != nil {
			return err
		}
		l.say("placed and cancelled in one request")
		return t.expect(ctx, o, "cancelled", o.canceled)
	}
}

func (t *trial) pipelined(ctx context.Context, l *Line, o *order) error {
	requests := []*request{requestOf(t.create(o, t.orderLife)), requestOf(o.modify()), requestOf(o.cancel())}
	err := t.place(ctx, l, o, budget.Socket, requests...)
	if errors.Is(err, model.ErrBadNonce) {
		return advised{
			fmt.Errorf("the venue took the sends of one socket out of order: %w", err),
			"give a bot one API key for each goroutine that sends, or its sends will often be refused and repeated; and report it with the output of --json",
		}
	} else if err != nil {
		return err
	}
	l.say("placed, modified and cancelled without waiting for a reply")
	if slices.IsSortedFunc(requests, func(a, b *request) int { return a.place - b.place }) {
		l.note("the replies came in the order of their sends")
	} else {
		l.note("the replies came out of order")
	}
	return t.expect(ctx, o, "modified and cancelled", func() bool { return o.modified() && o.canceled() })
}

// skippedNonce tests the way in which a cancel gets past another writer on its key.
func (t *trial) skippedNonce(ctx context.Context, l *Line, o *order) error {
	if err := t.place(ctx, l, o, budget.Socket, requestOf(t.create(o, t.orderLife))); err != nil {
		return err
	}
	cancel := requestOf(o.cancel())
	cancel.skips = true
	if err := t.send(ctx, budget.Socket, cancel); errors.Is(err, model.ErrRefused) && !errors.Is(err, model.ErrThrottled) {
		return advised{err, "keep an API key for `paceline halt` alone, since it may not get past a bot on the same key"}
	} else if err != nil {
		return err
	}
	l.say("a cancel may leave a nonce unused")
	return t.expect(ctx, o, "cancelled", o.canceled)
}

// throughClient does as a bot does.
func (t *trial) throughClient(ctx context.Context, l *Line, o *order) error {
	key := t.Credentials.Keys[0]
	key.Nonce = t.nonce // the venue's may still trail our last send
	client, err := lighter.Connect(ctx, lighter.Config{
		Env: t.Env, Budget: t.Budget, DialContext: t.Dial, Trading: tx.Options{Lifetime: t.lifetime, Deadline: consts.Period},
		Credentials: lighter.Credentials{Account: t.Credentials.Account, Keys: []tx.Key{key}},
	})
	if err != nil {
		return err
	}
	defer client.Close()
	m, size := o.market, o.market.Size(o.size)
	t.unsure = true
	placed, err := client.Place(ctx, tx.Limit(m, model.Buy, size, m.Price(o.price+1)).PostOnly().ClientIndex(o.index).GoodFor(t.orderLife))
	o.left, o.refused = placed != nil, errors.Is(err, model.ErrRefused)
	if err != nil {
		return err
	}
	modify, err := client.Modify(ctx, tx.Modify(placed, size, m.Price(o.price)))
	if err == nil {
		err = modify.Wait(ctx)
	}
	if err == nil {
		err = errorOf(client.Cancel(ctx, placed))
	}
	if err == nil {
		err = errorOf(placed.Wait(ctx))
	}
	if err != nil {
		return err
	}
	l.say("lighter.Connect's trader placed, modified and cancelled")
	return t.expect(ctx, o, "modified and cancelled", func() bool { return o.modified() && o.canceled() })
}
