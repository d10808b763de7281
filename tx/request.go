package tx

import (
	"time"

	"github.com/shopspring/decimal"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/internal/wire"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx/sign"
)

// The venue takes an expiry from 5 minutes to 30 days after an order arrives. These bounds leave
// time for it to get there.
const (
	minOrderLife     = 6 * time.Minute
	defaultOrderLife = 28 * 24 * time.Hour
	maxOrderLife     = 29 * 24 * time.Hour
)

// Request is an [OrderRequest], a [GroupRequest], a [ModifyRequest] or a [CancelRequest]: what a
// batch is made of. A request is a plain value, and is checked when it is sent.
type Request interface {
	// prepare checks the request and turns it into a transaction. The trader's lock is held.
	prepare(t *Trader) (*Action, error)
}

// OrderRequest describes a new order. Its methods return a changed copy.
type OrderRequest struct {
	market               model.Market
	size, price, trigger decimal.Decimal
	order                sign.CreateOrder // all but the amounts and the expiry
	attributes           sign.Attributes
	life, within         time.Duration
	sizeless             bool
}

func newOrder(kind sign.OrderType, tif sign.TimeInForce, m model.Market, side model.Side, size, trigger, price decimal.Decimal) OrderRequest {
	return OrderRequest{
		market: m, size: size, price: price, trigger: trigger, life: defaultOrderLife,
		order: sign.CreateOrder{MarketIndex: int64(m.ID), IsAsk: side == model.Sell, Type: kind, TimeInForce: tif},
	}
}

// Limit is an order that rests at its price, for 28 days unless [OrderRequest.GoodFor] says otherwise.
func Limit(m model.Market, side model.Side, size, price decimal.Decimal) OrderRequest {
	return newOrder(sign.Limit, sign.GoodTillTime, m, side, size, decimal.Decimal{}, price)
}

// Market is an order that fills at once, at an average price no worse than worst: see [WorstPrice].
// Single fills may be beyond it. To bound each, use [Limit] with [OrderRequest.IOC].
func Market(m model.Market, side model.Side, size, worst decimal.Decimal) OrderRequest {
	return newOrder(sign.Market, sign.ImmediateOrCancel, m, side, size, decimal.Decimal{}, worst)
}

// StopLoss becomes a market order when the mark price moves against the position to trigger.
func StopLoss(m model.Market, side model.Side, size, trigger, worst decimal.Decimal) OrderRequest {
	return newOrder(sign.StopLoss, sign.ImmediateOrCancel, m, side, size, trigger, worst)
}

// StopLossLimit is a [StopLoss] that becomes a limit order.
func StopLossLimit(m model.Market, side model.Side, size, trigger, price decimal.Decimal) OrderRequest {
	return newOrder(sign.StopLossLimit, sign.GoodTillTime, m, side, size, trigger, price)
}

// TakeProfit becomes a market order when the mark price moves in the position's favour to trigger.
func TakeProfit(m model.Market, side model.Side, size, trigger, worst decimal.Decimal) OrderRequest {
	return newOrder(sign.TakeProfit, sign.ImmediateOrCancel, m, side, size, trigger, worst)
}

// TakeProfitLimit is a [TakeProfit] that becomes a limit order.
func TakeProfitLimit(m model.Market, side model.Side, size, trigger, price decimal.Decimal) OrderRequest {
	return newOrder(sign.TakeProfitLimit, sign.GoodTillTime, m, side, size, trigger, price)
}

// TWAP is an order that the venue fills in slices over a span, each at an average price no worse than worst.
func TWAP(m model.Market, side model.Side, size, worst decimal.Decimal, over time.Duration) OrderRequest {
	return newOrder(sign.TWAP, sign.GoodTillTime, m, side, size, decimal.Decimal{}, worst).GoodFor(over)
}

// WorstPrice returns the furthest price on the market's ticks that is within slippage, a fraction
// such as 0.005, of a reference price.
func WorstPrice(m model.Market, side model.Side, reference, slippage decimal.Decimal) decimal.Decimal {
	if side == model.Sell {
		return m.CeilPrice(reference.Sub(reference.Mul(slippage)))
	}
	return m.FloorPrice(reference.Add(reference.Mul(slippage)))
}

// PostOnly has the order cancelled if it would take from another account. By default, an order of
// this account's that it crosses is cancelled instead: see [OrderRequest.OnSelfTrade].
func (r OrderRequest) PostOnly() OrderRequest { r.order.TimeInForce = sign.PostOnly; return r }

// IOC has whatever does not fill at once cancelled.
func (r OrderRequest) IOC() OrderRequest { r.order.TimeInForce = sign.ImmediateOrCancel; return r }

// ReduceOnly lets the order only shrink a position, and so allows it during a halt. The venue fails it
// if there is no position yet, and cancels it when the position closes. Unless it is a plain resting
// order it goes ahead of other orders, but never of an entry that it may be for.
func (r OrderRequest) ReduceOnly() OrderRequest { r.order.ReduceOnly = true; return r }

// WholePosition makes a reduce-only order that is as large as the position. Its size must be zero.
func (r OrderRequest) WholePosition() OrderRequest { r.sizeless = true; return r.ReduceOnly() }

// GoodFor sets how long the order may rest or wait: from 6 minutes to 29 days.
func (r OrderRequest) GoodFor(d time.Duration) OrderRequest { r.life = d; return r }

// Within sets how long the order may wait to leave, in place of [Options.Deadline].
func (r OrderRequest) Within(d time.Duration) OrderRequest { r.within = d; return r }

// ClientIndex sets the order's id. Without it the order gets one that is unique across restarts.
func (r OrderRequest) ClientIndex(i model.ClientOrderIndex) OrderRequest {
	r.order.ClientOrderIndex = int64(i)
	return r
}

// OnSelfTrade says what happens if the order meets one of the same account.
func (r OrderRequest) OnSelfTrade(s sign.SelfTrade) OrderRequest {
	r.attributes.SelfTrade = s
	return r
}

func (r OrderRequest) prepare(t *Trader) (*Action, error) {
	a := r.newAction(consts.TxCreateOrder)
	order, err := r.draft(t, a)
	if err != nil {
		return nil, err
	}
	life := r.life
	a.maker = order.Type == sign.Limit && order.TimeInForce == sign.PostOnly
	a.body = func(now time.Time) sign.Body { return expiring(order, now.Add(life)) }
	return a, a.validate(t, r.market)
}

func (r *OrderRequest) newAction(kind consts.TxType) *Action {
	a := &Action{role: rolePlace, kind: kind, lane: orderLane, market: r.market.ID, attributes: r.attributes, within: r.within, reduces: r.order.ReduceOnly}
	if (wire.Tx{Type: kind, ReduceOnly: a.reduces, OrderType: uint8(r.order.Type), TimeInForce: uint8(r.order.TimeInForce)}).Urgency() == wire.Protective {
		a.lane = protectiveLane
	}
	return a
}

func immediate(o *sign.CreateOrder) bool {
	return o.TimeInForce == sign.ImmediateOrCancel && o.Type <= sign.Market
}

func expiring(o sign.CreateOrder, at time.Time) sign.CreateOrder {
	if !immediate(&o) {
		o.OrderExpiry = at.UnixMilli()
	}
	return o
}

// draft returns the order in ticks, and adds its handle to the action.
func (r *OrderRequest) draft(t *Trader, a *Action) (body sign.CreateOrder, err error) {
	m, body := &r.market, r.order
	if err = t.checkMarket(m); err != nil {
		return body, err
	}
	if body.BaseAmount, body.Price, body.TriggerPrice, err = ticks(m, r.size, r.price, r.trigger); err != nil {
		return body, err
	}
	switch {
	case r.sizeless && body.BaseAmount != 0:
		return body, invalid("size is %v, and must be zero in an order that takes its size from a position or a parent", r.size)
	case !r.sizeless && body.BaseAmount == 0:
		return body, invalid("size is zero")
	case r.life < minOrderLife || r.life > maxOrderLife:
		return body, invalid("an order is good for %v to %v, not %v", minOrderLife, maxOrderLife, r.life)
	case !body.ReduceOnly && m.Status != "" && !m.Active(): // a status that is out of date must not keep anyone in
		return body, invalid("market %s is %s", m.Symbol, m.Status)
	}
	named := body.ClientOrderIndex != 0
	if !named {
		body.ClientOrderIndex = int64(t.orders.newClientIndex())
	}
	o := &Order{
		t: t, placed: a, client: model.ClientOrderIndex(body.ClientOrderIndex), named: named, immediate: immediate(&body),
		selfTrade: a.attributes.SelfTrade,
		state: model.Order{
			ClientIndex: model.ClientOrderIndex(body.ClientOrderIndex), Market: m.ID, Account: t.cfg.Account,
			Side: model.Side(body.IsAsk), Type: orderTypes[body.Type], TimeInForce: timesInForce[body.TimeInForce],
			ReduceOnly: body.ReduceOnly, Status: model.OrderInProgress,
			Price: r.price, TriggerPrice: r.trigger, Size: r.size, Remaining: r.size,
		},
	}
	a.orders = append(a.orders, o)
	return body, checkBounds(m, &o.state, r.size, r.price)
}

var (
	orderTypes = [...]model.OrderType{
		sign.Limit: model.LimitOrder, sign.Market: model.MarketOrder, sign.TWAP: model.TWAPOrder,
		sign.StopLoss: model.StopLossOrder, sign.StopLossLimit: model.StopLossLimitOrder,
		sign.TakeProfit: model.TakeProfitOrder, sign.TakeProfitLimit: model.TakeProfitLimitOrder,
	}
	timesInForce = [...]model.TimeInForce{
		sign.ImmediateOrCancel: model.ImmediateOrCancel, sign.GoodTillTime: model.GoodTillTime, sign.PostOnly: model.PostOnly,
	}
)

// ticks converts an order's amounts exactly.
func ticks(m *model.Market, size, price, trigger decimal.Decimal) (sizeTicks, priceTicks, triggerTicks int64, err error) {
	if sizeTicks, err = m.SizeTicks(size); err == nil {
		priceTicks, err = m.PriceTicks(price)
	}
	if err == nil && !trigger.IsZero() {
		triggerTicks, err = m.PriceTicks(trigger)
	}
	if err != nil {
		err = invalid("%w", err)
	}
	return sizeTicks, priceTicks, triggerTicks, err
}

// checkMarket catches a Market whose ticks are not the venue's, such as the zero one, which would
// otherwise be market 0 at the wrong scale.
func (t *Trader) checkMarket(m *model.Market) error {
	if m.Symbol == "" {
		return invalid("the market is unset; take it from the venue's list")
	}
	if listed, err := t.cfg.Markets.ByID(m.ID); err == nil && (listed.PriceDecimals != m.PriceDecimals || listed.SizeDecimals != m.SizeDecimals) {
		return invalid("this copy of market %d has other decimals than the venue's list; take it from the list again", m.ID)
	}
	return nil
}

// checkBounds checks an order's size and price against the market's limits. The least amounts bind
// all but an IOC or a TWAP.
func checkBounds(m *model.Market, o *model.Order, size, price decimal.Decimal) error {
	value, least := size.Mul(price), !size.IsZero() && o.TimeInForce != model.ImmediateOrCancel && o.Type != model.TWAPOrder
	switch {
	case least && size.LessThan(m.MinSize):
		return invalid("size %v is below %s's least, %v", size, m.Symbol, m.MinSize)
	case least && value.LessThan(m.MinNotional):
		return invalid("value %v is below %s's least, %v", value, m.Symbol, m.MinNotional)
	case m.MaxNotional.IsPositive() && value.GreaterThan(m.MaxNotional):
		return invalid("value %v is above %s's most, %v", value, m.Symbol, m.MaxNotional)
	}
	return nil
}

// GroupRequest describes linked orders in one perpetual market, which are one transaction. The
// first order's deadline and self-trade setting are the group's.
type GroupRequest struct {
	kind   sign.GroupingType
	orders []OrderRequest
}

// Bracket is an entry order with exits: a stop loss, a take profit, or one of each, which then cancel
// each other. Exits have a size of zero and the opposite side. They are made reduce-only, and last as
// long as the entry. They wake only when the entry ends, with the size that it filled, so a part-filled
// entry that still rests has no protection. [Trader.Cancel] ends it and keeps them.
func Bracket(entry OrderRequest, exits ...OrderRequest) GroupRequest {
	g := GroupRequest{sign.OneTriggersOther, []OrderRequest{entry}}
	if len(exits) > 1 {
		g.kind = sign.OneTriggersPair
	}
	for _, exit := range exits {
		g.orders = append(g.orders, exit.WholePosition().GoodFor(entry.life))
	}
	return g
}

// OneCancelsOther is a stop loss and a take profit of one size and side. Both are made reduce-only.
// The first to fire cancels the other, even if it fills nothing. Cancelling one leaves the other.
func OneCancelsOther(a, b OrderRequest) GroupRequest {
	return GroupRequest{sign.OneCancelsOther, []OrderRequest{a.ReduceOnly(), b.ReduceOnly()}}
}

func (g GroupRequest) prepare(t *Trader) (*Action, error) {
	if len(g.orders) == 0 {
		return nil, invalid("the group is empty")
	}
	a, orders := g.orders[0].newAction(consts.TxGroupedOrders), make([]sign.CreateOrder, len(g.orders))
	for i := range g.orders {
		var err error
		if orders[i], err = g.orders[i].draft(t, a); err != nil {
			return nil, err
		}
	}
	a.body = func(now time.Time) sign.Body {
		body := sign.GroupedOrders{GroupingType: g.kind}
		for i, order := range orders {
			body.Orders = append(body.Orders, expiring(order, now.Add(g.orders[i].life)))
		}
		return body
	}
	return a, a.validate(t, g.orders[0].market)
}
