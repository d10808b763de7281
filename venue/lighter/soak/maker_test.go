package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"github.com/shopspring/decimal"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

const (
	mostOpen  = 14 // a burst on top of it stays under Standard's cap of 30 in a market
	mostBurst = 5
)

// maker is the market maker, with a ledger of what it was told in this round. Every order and
// modify has a size of its own, by which the venue's records show it whatever else is the same.
type maker struct {
	*world
	lastApplied string // the hash of the latest transaction reviewed

	mu        sync.Mutex
	sizes     int64
	results   []result
	cancelled []*tx.Order // those that an accepted cancel was for
}

// A result is what a caller was told of one transaction.
type result struct {
	kind   int   // as the venue numbers it
	size   int64 // 0 for a cancel
	err    error
	action *tx.Action
	order  *tx.Order // the one that it places
}

func (m *maker) start(s *shift) {
	for range 2 {
		s.every(4*time.Second, m.act)
	}
	s.every(15*time.Second, func(r *rand.Rand) { crowd(r, mostBurst, m.act) })
	s.every(3*time.Minute, func(r *rand.Rand) { // more than any limit allows
		for range 60 {
			crowd(r, 3, m.act)
			if !s.sleep(200 * time.Millisecond) {
				return
			}
		}
	})
	s.every(time.Minute, func(*rand.Rand) {
		_ = m.call("Heartbeat", time.Minute, func(ctx context.Context) error { return m.client.Heartbeat(ctx, time.Hour) })
	})
	s.every(8*time.Minute, m.halt)
	s.every(20*time.Second, m.follow)
}

// follow waits for an order, which the trader then takes more trouble over.
func (m *maker) follow(r *rand.Rand) {
	open := m.client.OpenOrders()
	if len(open) == 0 {
		return
	}
	o := pick(r, open...)
	err := m.call("Wait", 30*time.Second, func(ctx context.Context) error {
		_, err := o.Wait(ctx)
		return err
	})
	rests := func(at sim.Order) bool { return at.ClientIndex == int64(o.ClientIndex()) }
	if (err == nil || errors.Is(err, tx.ErrDropped)) && slices.ContainsFunc(m.venue.OpenOrders(account), rests) {
		m.fail("%v is open at the venue, and its wait has ended: %v", o, err)
	}
}

// act does one thing that a market maker does, at times with too little patience.
func (m *maker) act(r *rand.Rand) {
	patience := time.Minute
	if r.IntN(8) == 0 {
		patience = between(r, 0, 400*time.Millisecond)
	}
	open := m.client.OpenOrders()
	room := len(open) < mostOpen
	_ = m.call("a send", patience, func(ctx context.Context) error {
		switch choice := r.IntN(100); {
		case len(open) == 0 || choice < 40 && room:
			return m.place(ctx, r)
		case choice < 46 && room:
			return m.batch(ctx, r, pick(r, open...))
		case choice < 72:
			request, size := m.modification(r, pick(r, open...))
			action, err := m.client.Modify(ctx, request)
			return m.note(result{kind: sim.TxModify, size: size, err: err, action: action})
		case choice < 99:
			o := pick(r, open...)
			action, err := m.client.Cancel(ctx, o)
			return m.note(result{kind: sim.TxCancel, err: err, action: action}, o)
		}
		action, err := m.client.CancelAll(ctx, model.AllMarkets)
		return m.note(result{kind: sim.TxCancelAll, err: err, action: action}, open...)
	})
}

func (m *maker) place(ctx context.Context, r *rand.Rand) error {
	request, size := m.order(r)
	o, err := m.client.Place(ctx, request)
	return m.note(result{kind: sim.TxCreate, size: size, err: err, order: o})
}

// batch replaces an order with two.
func (m *maker) batch(ctx context.Context, r *rand.Rand, old *tx.Order) error {
	first, firstSize := m.order(r)
	second, secondSize := m.order(r)
	actions, err := m.client.Batch(ctx, first, second, tx.Cancel(old))
	for i, size := range []int64{firstSize, secondSize} {
		told := result{kind: sim.TxCreate, size: size, err: err}
		if actions != nil {
			told.action, told.order = actions[i], actions[i].Orders()[0]
		}
		_ = m.note(told, old)
	}
	return err
}

func (m *maker) order(r *rand.Rand) (tx.OrderRequest, int64) {
	market, side, size := pick(r, m.busy...), pick(r, model.Buy, model.Sell), m.newSize()
	passive, through := m.price(r, market, side), m.price(r, market, side.Opposite())
	request := pick(r,
		tx.Limit(market, side, market.Size(size), passive).PostOnly(),
		tx.Limit(market, side, market.Size(size), passive).PostOnly(),
		tx.Limit(market, side, market.Size(size), passive),
		tx.Limit(market, side, market.Size(size), through).PostOnly(),
		tx.Market(market, side, market.Size(size), through),
	)
	if r.IntN(2) == 0 {
		request = request.ClientIndex(model.ClientOrderIndex(size))
	}
	return request, size
}

func (m *maker) modification(r *rand.Rand, o *tx.Order) (tx.ModifyRequest, int64) {
	state, size := o.State(), m.newSize()
	market := m.busy[state.Market]
	request := tx.Modify(o, market.Size(size), m.price(r, market, state.Side))
	return pick(r, request, request, request.OrCancel()), size
}

// price is a little way from the middle, on a side's own half of the book.
func (m *maker) price(r *rand.Rand, market model.Market, side model.Side) decimal.Decimal {
	mid := m.venue.Book(int(market.ID)).Mid
	away := 1 + r.Int64N(mid/2000)
	if side == model.Buy {
		away = -away
	}
	return market.Price(mid + away)
}

// newSize repeats only after many rounds.
func (m *maker) newSize() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sizes++
	return 1000 + m.sizes%50_000
}

// note enters a result in the ledger, with the orders that the transaction cancels, and returns its error.
func (m *maker) note(told result, cancels ...*tx.Order) error {
	outcome := "accepted"
	if told.err != nil {
		kinds := slices.DeleteFunc([]error{model.ErrNotSent, model.ErrRefused, model.ErrUnknown}, func(kind error) bool { return !errors.Is(told.err, kind) })
		if len(kinds) != 1 || errors.Is(told.err, tx.ErrInvalid) {
			m.fail("not one of the results of a valid send: %v", told.err)
			return told.err
		}
		outcome = kinds[0].Error()
	}
	m.log.Debug().Err(told.err).Int("type", told.kind).Int64("size", told.size).Func(func(e *zerolog.Event) { e.Str("cancels", fmt.Sprint(cancels)) }).Msg(outcome)
	m.total.add("sends: "+outcome, 1)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.results = append(m.results, told)
	if told.err == nil {
		m.cancelled = append(m.cancelled, cancels...)
	}
	return told.err
}

// halt gets out, and sees that the account then stays out.
func (m *maker) halt(r *rand.Rand) {
	defer m.client.Resume()
	m.log.Info().Msg("halting")
	if m.call("Halt", 3*time.Minute, m.client.Halt) != nil {
		return
	}
	m.log.Info().Msg("halted")
	m.total.add("halts", 1)
	for _, pause := range []time.Duration{0, pick(r, applied, longHold+applied)} {
		time.Sleep(pause)
		if open := m.venue.OpenOrders(account); len(open) > 0 {
			m.fail("open %v after Halt: %+v", pause, open)
		}
	}
}
