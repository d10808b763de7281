package tx

import (
	"time"

	"github.com/shopspring/decimal"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx/sign"
)

// ModifyRequest describes a change to an open order. Its methods return a changed copy.
type ModifyRequest struct {
	order                *Order
	size, price, trigger decimal.Decimal
	within               time.Duration
	orCancel             bool
}

// Modify restates an order's size and price.
func Modify(o *Order, size, price decimal.Decimal) ModifyRequest {
	return ModifyRequest{order: o, size: size, price: price}
}

// Trigger restates the trigger price too. Without it a stop loss or take profit keeps its own.
func (r ModifyRequest) Trigger(price decimal.Decimal) ModifyRequest { r.trigger = price; return r }

// Within sets how long the modify may wait to leave, in place of [Options.Deadline].
func (r ModifyRequest) Within(d time.Duration) ModifyRequest { r.within = d; return r }

// OrCancel has the order cancelled if the modify cannot leave in time, so that the old price does
// not stay on the book. The modify then fails with [ErrBecameCancel].
func (r ModifyRequest) OrCancel() ModifyRequest { r.orCancel = true; return r }

func (r ModifyRequest) prepare(t *Trader, _ time.Time) (*Action, error) {
	o := r.order
	if err := t.checkOwn(o); err != nil {
		return nil, err
	}
	if o.over() {
		return nil, ErrOrderDone
	}
	if o.market == nil {
		m, err := t.cfg.Markets.ByID(o.state.Market)
		if err != nil {
			return nil, invalid("%w", err)
		}
		o.market = &m
	}
	if r.trigger.IsZero() {
		r.trigger = o.state.TriggerPrice
		if last := o.modified; last != nil && (!last.done || last.executed() && last.settled.tick > o.heard.tick) {
			r.trigger = o.market.Price(last.body.(sign.ModifyOrder).TriggerPrice) // the state has yet to show it
		}
	}
	size, price, trigger, err := ticks(o.market, r.size, r.price, r.trigger)
	switch {
	case err != nil || o.state.ReduceOnly:
	case size == 0:
		err = invalid("size is zero")
	default:
		err = checkBounds(o.market, r.size, r.price, o.state.Type == model.LimitOrder)
	}
	if err != nil {
		return nil, err
	}
	a := &Action{
		kind: consts.TxModifyOrder, target: o, within: r.within, orCancel: r.orCancel,
		reduces: o.state.ReduceOnly, maker: o.state.Type == model.LimitOrder && o.state.TimeInForce == model.PostOnly,
		body: sign.ModifyOrder{MarketIndex: int64(o.state.Market), Index: o.ref(), BaseAmount: size, Price: price, TriggerPrice: trigger},
	}
	return a, a.validate(*o.market)
}

// CancelRequest describes the cancel of one order.
type CancelRequest struct{ order *Order }

// Cancel is for a batch. To cancel one order alone, call [Trader.Cancel].
func Cancel(o *Order) CancelRequest { return CancelRequest{o} }

func (r CancelRequest) prepare(t *Trader, _ time.Time) (*Action, error) {
	if err := t.checkOwn(r.order); err != nil {
		return nil, err
	}
	a := r.order.newCancel()
	return a, a.validate(model.Market{})
}

func (o *Order) newCancel() *Action {
	return &Action{
		kind: consts.TxCancelOrder, target: o, cancels: true, reduces: true, maker: true,
		body: sign.CancelOrder{MarketIndex: int64(o.state.Market), Index: o.ref()},
	}
}

func (t *Trader) checkOwn(o *Order) error {
	if o == nil || o.t != t {
		return invalid("the order is nil, or another trader's")
	}
	return nil
}

// cancelAll cancels at once in one market, or in [model.AllMarkets].
type cancelAll model.MarketID

func (market cancelAll) prepare(*Trader, time.Time) (*Action, error) {
	a := &Action{kind: consts.TxCancelAll, body: sign.CancelAll{}, cancels: true, reduces: true, maker: true}
	if model.MarketID(market) != model.AllMarkets {
		a.attributes = sign.Attributes{OneMarket: true, MarketIndex: int64(market)}
	}
	return a, a.validate(model.Market{})
}

// leverage sets a market's leverage and margin mode.
type leverage struct {
	market model.Market
	times  int
	mode   model.MarginMode
}

func (l leverage) prepare(*Trader, time.Time) (*Action, error) {
	const whole = 10_000
	m := &l.market
	if err := checkMarket(m); err != nil {
		return nil, err
	}
	most := whole / max(int(m.MinInitialMargin), 1)
	switch {
	case m.Type == model.Spot:
		return nil, invalid("%s is a spot market, which has no leverage", m.Symbol)
	case l.times < 1 || l.times > most:
		return nil, invalid("leverage in %s is from 1 to %d, not %d", m.Symbol, most, l.times)
	}
	a := &Action{kind: consts.TxUpdateLeverage, body: sign.UpdateLeverage{
		MarketIndex: int64(m.ID), InitialMarginFraction: int64(whole / l.times), MarginMode: sign.MarginMode(l.mode),
	}}
	return a, a.validate(*m)
}

// margin moves USDC to an isolated position, or from it if negative.
type margin struct {
	market model.Market
	usdc   decimal.Decimal
}

func (m margin) prepare(*Trader, time.Time) (*Action, error) {
	const usdcDecimals, mostUSDC = 6, 1<<60 - 1
	if err := checkMarket(&m.market); err != nil {
		return nil, err
	}
	amount, err := model.ToTicks(m.usdc.Abs(), usdcDecimals, mostUSDC)
	if err != nil {
		return nil, invalid("margin: %w", err)
	}
	body := sign.UpdateMargin{MarketIndex: int64(m.market.ID), USDCAmount: amount, Direction: sign.AddMargin}
	if m.usdc.IsNegative() {
		body.Direction = sign.RemoveMargin
	}
	a := &Action{kind: consts.TxUpdateMargin, body: body}
	return a, a.validate(m.market)
}
