package lightertest

import (
	"math"
	"slices"
	"time"
)

const (
	minOrderValue = 10 * usdc
	maxOrderValue = 1<<48 - 1
	leastNotice   = 5 * time.Minute
	day           = 24 * time.Hour
)

// The ways to group orders.
const (
	oneTriggersOther = 1
	oneCancelsOther  = 2
	oneTriggersPair  = 3
)

var (
	errMakerOnly = invalid(62007, "operation is not allowed for a maker only api key")
	errSize      = invalid(21701, "invalid base amount")
	errPrice     = invalid(21702, "invalid price")
	errTrigger   = invalid(21729, "invalid trigger price")
	errAmount    = invalid(21706, "invalid order base or quote amount")
	errExpiry    = invalid(21711, "invalid expiry")
	errGroupSize = invalid(21742, "invalid order group size")
	errPerpsOnly = invalid(21619, "invalid market type")
)

// check makes the API server's checks of one transaction, and counts its orders against the caps.
func (v *Venue) check(q *queuedTx) *refusal {
	life, readings := time.UnixMilli(q.expiredAt).Sub(q.queuedAt), &v.cfg.Readings
	switch {
	case life <= 0:
		return invalid(errTxInfo.code, "invalid tx info: expired")
	case life < readings.MinTxLife || readings.MaxTxLife > 0 && life > readings.MaxTxLife:
		return invalid(errTxInfo.code, "invalid tx info: ExpiredAt is out of range")
	case !q.signed.terms().valid():
		return errTxInfo
	case q.Type == TxGroup && len(q.signed.orders) == 0:
		return errGroupSize
	}
	if q.Type != TxCancelAll || q.OneMarket {
		q.market = v.open(v.markets[q.Market])
		if q.market == nil {
			return errNoMarket
		}
		if !isPerp(q.market) && q.Type != TxCreate && q.Type != TxCancel && q.Type != TxModify {
			return errPerpsOnly
		}
	}
	var r *refusal
	switch q.Type {
	case TxCreate, TxGroup:
		r = v.checkOrders(q)
	case TxCancel, TxModify:
		r = checkAmendment(q)
	case TxCancelAll:
		r = v.checkCancelAll(q)
	default:
		r = checkMargin(q)
	}
	if r != nil {
		return r
	}
	return v.bar(q)
}

// bar says why a transaction cannot enter a block now, if it cannot. The API server refuses such a
// transaction, and one that comes to be barred while it is queued is lost.
func (v *Venue) bar(q *queuedTx) *refusal {
	m, readings := q.market, &v.cfg.Readings
	cancels := q.Type == TxCancel || q.Type == TxCancelAll
	places := q.Type == TxCreate || q.Type == TxGroup || q.Type == TxModify
	switch {
	case m != nil && m.Inactive && (!cancels || readings.RefuseClosedCancels), places && !m.takesOrders(v.Now()):
		return invalid(21605, "invalid market status")
	case v.overdue(q.account) && (places || q.Timing != CancelNow && readings.RefuseLateSchedule):
		return errOverdue
	case q.Type == TxModify && isPerp(m) && q.account.standing().inLiquidation():
		return errLiquidation
	case q.Type == TxLeverage:
		return barLeverage(q)
	}
	return nil
}

func (t terms) valid() bool {
	const wholeFee = 1_000_000
	if t.takerFee > 0 || t.makerFee > 0 {
		return max(t.takerFee, t.makerFee) <= wholeFee && t.integrator != 0 && t.onSelfTrade == expireMaker && !t.selfIsWallet
	}
	return t.onSelfTrade < reduceBoth || t.onSelfTrade == reduceBoth && !t.selfIsWallet
}

// ahead reports whether an instant in milliseconds is between the least notice and most from now.
func ahead(now time.Time, instant int64, most time.Duration) bool {
	return instant >= now.Add(leastNotice).UnixMilli() && instant <= now.Add(most).UnixMilli()
}

// checkAmendment checks a cancel or a modify. That its order is gone shows only at the sequencer.
func checkAmendment(q *queuedTx) *refusal {
	if q.Order < 1 || q.Order >= 1<<60 {
		return invalid(21700, "invalid order index")
	}
	if q.Type == TxCancel {
		return nil
	}
	if o := q.account.orders[q.Order]; q.key.MakerOnly && o != nil && o.TimeInForce != postOnly {
		return errMakerOnly
	}
	return checkAmounts(q.market, q.Price, q.Size, q.signed.body["TriggerPrice"])
}

func checkAmounts(m *market, price, size, trigger int64) *refusal {
	switch {
	case price < 1 || price > math.MaxUint32 || m.binary() && price >= m.Payout:
		return errPrice
	case trigger > math.MaxUint32:
		return errTrigger
	case size >= 1<<48:
		return errSize
	case float64(m.value(max(price, m.mid), 1))*float64(size) > maxOrderValue:
		return errAmount
	}
	return nil
}

func (v *Venue) checkOrders(q *queuedTx) *refusal {
	for _, f := range q.signed.orders {
		if f["IsAsk"] > 1 || f["ReduceOnly"] > 1 {
			return invalid(21703, "invalid order side or reduce only flag")
		}
		o := &order{
			Order: Order{
				ClientIndex: f["ClientOrderIndex"], Account: q.Account, Market: int(f["MarketIndex"]),
				Ask: f["IsAsk"] == 1, Type: int(f["Type"]), TimeInForce: int(f["TimeInForce"]), ReduceOnly: f["ReduceOnly"] == 1,
				Price: f["Price"], Trigger: f["TriggerPrice"], Size: f["BaseAmount"], Expiry: f["OrderExpiry"], Status: inProgress,
			},
			account: q.account, market: q.market, position: q.account.position(q.market),
			terms: q.signed.terms(),
		}
		if o.Type > marketOrder {
			o.triggerStatus = either(o.Type == twap, triggerTWAP, triggerMark)
		}
		if r := checkShape(o, q.queuedAt); r != nil {
			return r
		}
		if !v.cfg.Readings.AcceptBadAmounts && !o.allowsAmount(o.Price, o.Size) {
			return errAmount
		}
		if q.key.MakerOnly && (o.Type != limitOrder || o.TimeInForce != postOnly) {
			return errMakerOnly
		}
		if r := v.checkRoom(o); r != nil {
			return r
		}
		q.orders = append(q.orders, o)
	}
	if q.Type == TxGroup {
		return link(q.signed.body["GroupingType"], q.orders)
	}
	return nil
}

// checkShape checks that an order's fields make sense together.
func checkShape(o *order, now time.Time) *refusal {
	m, immediate := o.market, o.TimeInForce == immediateOrCancel
	needsImmediate := o.Type == marketOrder || o.Type == stopLoss || o.Type == takeProfit
	switch {
	case o.ClientIndex >= firstOrderIndex:
		return invalid(21727, "invalid client order index")
	case o.Type > twap:
		return invalid(21704, "invalid order type")
	case o.TimeInForce > postOnly, needsImmediate && !immediate, o.Type == twap && o.TimeInForce != goodTillTime:
		return invalid(21705, "invalid order time in force")
	case m.Spot && o.ReduceOnly:
		return invalid(21740, "invalid reduce only mode")
	case m.Spot && o.conditional(), m.binary() && o.Type > marketOrder:
		return invalid(21618, "invalid order type for the market")
	case o.conditional() != (o.Trigger != 0):
		return errTrigger
	case !either(immediate && !o.conditional(), o.Expiry == 0, ahead(now, o.Expiry, 30*day)):
		return errExpiry
	case o.Size == 0 && !o.ReduceOnly:
		return errSize
	}
	return checkAmounts(m, o.Price, o.Size, o.Trigger)
}

// hasClientIndex reports whether a live or queued order has a client index.
func (a *account) hasClientIndex(index int64) bool {
	return index != 0 && (a.orders[index] != nil || slices.ContainsFunc(a.queue, func(q *queuedTx) bool {
		return slices.ContainsFunc(q.orders, func(o *order) bool { return o.ClientIndex == index })
	}))
}

// checkRoom checks an order against the account's other orders and, for a maker, its funds. If
// there is room, the order takes it.
func (v *Venue) checkRoom(o *order) *refusal {
	a, l := o.account, v.limits.of(o.account.wallet.tier)
	active := o.Type == limitOrder && o.TimeInForce != immediateOrCancel
	pending := o.Type > marketOrder
	switch {
	case v.cfg.Readings.RefuseDuplicates && a.hasClientIndex(o.ClientIndex):
		return errDuplicate
	case active && exceeds(a.counts.active+1, l.ActiveOrders):
		return refuse(OrderCap, 21717, "maximum active limit order count reached")
	case active && exceeds(o.position.counts.active+1, l.ActivePerMarket):
		return refuse(OrderCap, 21718, "maximum active limit order count per market reached")
	case pending && exceeds(a.counts.pending+1, l.PendingOrders):
		return refuse(OrderCap, 21719, "maximum pending order count reached")
	case pending && exceeds(o.position.counts.pending+1, l.PendingPerMarket):
		return refuse(OrderCap, 21720, "maximum pending order count per market reached")
	case active && o.TimeInForce == postOnly && !o.affords(o.Price, o.Size):
		return either(o.market.Spot, errBalance, invalid(21739, "not enough margin to create the order"))
	}
	o.countAs(orderCounts{active: either(active, 1, 0), pending: either(pending, 1, 0)})
	return nil
}

// link checks the orders of a group and ties them together.
func link(grouping int64, orders []*order) *refusal {
	errContents := invalid(21743, "invalid order group contents")
	switch {
	case grouping < oneTriggersOther || grouping > oneTriggersPair:
		return invalid(21741, "invalid grouping type")
	case len(orders) != either(grouping == oneTriggersPair, 3, 2):
		return errGroupSize
	}
	parent, children := orders[0], orders[1:]
	if grouping == oneCancelsOther {
		parent, children = nil, orders
	} else if parent.Type > marketOrder {
		return errContents
	}
	for i, child := range children {
		if !child.conditional() || !child.ReduceOnly || child.Market != orders[0].Market {
			return errContents
		}
		if child.ClientIndex != 0 && slices.ContainsFunc(orders, func(o *order) bool { return o != child && o.ClientIndex == child.ClientIndex }) {
			return errContents
		}
		if parent == nil {
			continue
		}
		if child.Size != 0 || child.Ask == parent.Ask || parent.Expiry != 0 && child.Expiry != parent.Expiry {
			return errContents
		}
		parent.children[i], child.triggerStatus = child, triggerParent
	}
	if len(children) == 2 {
		a, b := children[0], children[1]
		if a.Size != b.Size || a.Ask != b.Ask || a.Expiry != b.Expiry || a.stops() == b.stops() {
			return errContents
		}
		a.sibling, b.sibling = b, a
	}
	return nil
}
