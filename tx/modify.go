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
	order     *Order
	change    change
	within    time.Duration
	selfTrade *sign.SelfTrade
}

// change is what a modify asks for. A size or trigger of zero is the order's own.
type change struct {
	size, price, trigger decimal.Decimal
	orCancel             bool
	// passive is the price furthest from trading, of this modify and the earlier ones that the order has yet to show.
	passive decimal.Decimal
}

func (c *change) shownBy(o *model.Order) bool {
	return o.Price.Equal(c.price) && (c.size.IsZero() || o.Size.Equal(c.size)) && (c.trigger.IsZero() || fired(o) || o.TriggerPrice.Equal(c.trigger))
}

// fired reports whether an order has no trigger left to wait for.
func fired(o *model.Order) bool { return o.TriggerPrice.IsZero() || o.Status == model.OrderOpen }

// Modify restates an order's size and price, and sends it to the back of its price's queue. The size
// is the new total, fills included: if no more than that has filled already, the order ends. For a
// reduce-only order, zero keeps the size as it is.
func Modify(o *Order, size, price decimal.Decimal) ModifyRequest {
	return ModifyRequest{order: o, change: change{size: size, price: price}}
}

// Trigger restates the trigger price too. Without it a stop loss or take profit keeps its own.
func (r ModifyRequest) Trigger(price decimal.Decimal) ModifyRequest {
	r.change.trigger = price
	return r
}

// Within sets how long the modify may wait to leave, in place of [Options.Deadline].
func (r ModifyRequest) Within(d time.Duration) ModifyRequest { r.within = d; return r }

// OrCancel has the order cancelled if the modify does not take effect in time, for whatever reason,
// so that the old price does not stay on the book. If that is plain before the call returns, its
// error matches [ErrBecameCancel]. A newer modify with OrCancel keeps this one's deadline,
// and one without it calls the cancel off.
func (r ModifyRequest) OrCancel() ModifyRequest { r.change.orCancel = true; return r }

// OnSelfTrade restates the order's self-trade mode. Without it the order keeps the one that this
// trader gave it. The venue does not say which an order has, so one that was found there gets the default.
func (r ModifyRequest) OnSelfTrade(s sign.SelfTrade) ModifyRequest { r.selfTrade = &s; return r }

func (r ModifyRequest) prepare(t *Trader) (*Action, error) {
	o, c := r.order, r.change
	if err := t.checkOwn(o); err != nil {
		return nil, err
	}
	if o.over() {
		return nil, ErrOrderDone
	}
	m, err := t.cfg.Markets.ByID(o.state.Market)
	if err != nil {
		return nil, invalid("%w", err)
	}
	if _, _, _, err = ticks(&m, c.size, c.price, c.trigger); err != nil {
		return nil, err
	}
	s := &o.state
	switch sizeless := s.Size.IsZero(); {
	case c.size.IsZero() && !s.ReduceOnly:
		return nil, invalid("size is zero")
	case !c.size.IsZero() && sizeless && !fired(s):
		return nil, invalid("size is %v, and must be zero until the order takes its size from a position or a parent", c.size)
	case c.size.IsZero() && sizeless && fired(s):
		return nil, invalid("size is zero, and the venue has yet to show the order's own")
	case !c.trigger.IsZero() && fired(s):
		return nil, invalid("the order has no trigger to wait for")
	}
	if err = checkBounds(&m, s, c.size, c.price); err != nil {
		return nil, err
	}
	if last := o.modified; last != nil && (!last.done || last.succeeded() && !o.shows(last)) { // the state has yet to show it
		c.size, c.trigger = orElse(c.size, last.change.size), orElse(c.trigger, last.change.trigger)
	}
	c.passive = c.price
	if last := o.unshownModify(); last != nil {
		c.passive = morePassive(s.Side, c.price, last.change.passive)
	}
	a := o.newModify(roleModify, orderLane, m, func() change { return c })
	a.change, a.within, a.reduces = c, r.within, s.ReduceOnly
	if r.selfTrade != nil {
		a.attributes.SelfTrade = *r.selfTrade
	}
	return a, a.validate(t, m)
}

// unshownModify returns the order's latest modify, unless the order's state has shown its effect.
func (o *Order) unshownModify() *Action {
	if last := o.modified; last != nil && (!last.succeeded() || !o.shows(last)) {
		return last
	}
	return nil
}

func morePassive(side model.Side, a, b decimal.Decimal) decimal.Decimal {
	if side == model.Sell {
		return decimal.Max(a, b)
	}
	return decimal.Min(a, b)
}

func orElse(d, fallback decimal.Decimal) decimal.Decimal {
	if d.IsZero() {
		return fallback
	}
	return d
}

// newModify returns a modify that restates all that the venue would otherwise reset, as it stands at signing.
func (o *Order) newModify(r role, l lane, m model.Market, asked func() change) *Action {
	s, scale := &o.state, model.Market{PriceDecimals: m.PriceDecimals, SizeDecimals: m.SizeDecimals}
	return &Action{
		role: r, kind: consts.TxModifyOrder, lane: l, market: m.ID, targets: []*Order{o},
		attributes: sign.Attributes{SelfTrade: o.selfTrade}, maker: s.Type == model.LimitOrder && s.TimeInForce == model.PostOnly,
		body: func(time.Time) sign.Body {
			c := asked()
			c.trigger = orElse(c.trigger, s.TriggerPrice)
			if fired(s) {
				c.trigger = decimal.Zero
			}
			size, price, trigger, _ := ticks(&scale, orElse(c.size, s.Size), c.price, c.trigger) // each was checked, or is the venue's
			return sign.ModifyOrder{MarketIndex: int64(s.Market), Index: o.ref(), BaseAmount: size, Price: price, TriggerPrice: trigger}
		},
	}
}
