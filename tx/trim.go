package tx

import (
	"time"

	"github.com/shopspring/decimal"

	"github.com/paceline/paceline/model"
)

// The venue cancels a bracket's exits along with its entry, even if the entry has fills. So the
// cancel of an entry starts with a trim: a modify down to what has filled, which ends the entry as
// filled and wakes its exits.

// needsTrim reports whether the order is a resting entry with exits. A halt takes those too.
func (o *Order) needsTrim() bool {
	entry := o.state.Triggers0 != 0 || o.placed != nil && len(o.placed.orders) > 1 && o.placed.orders[0] == o && !o.state.ReduceOnly
	return entry && o.state.Type == model.LimitOrder && !o.immediate && o.phase.AtRisk() && !o.t.halt.underWay()
}

// newTrim asks for the least size that the venue takes, so that fills which are yet to be shown count
// too. It returns nil if that would not make the entry smaller.
func (o *Order) newTrim() *Action {
	m, err := o.t.cfg.Markets.ByID(o.state.Market)
	price := o.state.Price
	if last := o.unshownModify(); last != nil { // a price that the order has moved away from could trade at once
		price = morePassive(o.state.Side, price, last.change.passive)
	}
	if err != nil || !price.IsPositive() {
		return nil
	}
	size := decimal.Max(m.MinSize, m.CeilSize(m.MinNotional.DivRound(price, 18)), m.Size(1))
	if !size.LessThan(o.state.Size) {
		return nil
	}
	a := o.newModify(roleTrim, cancelLane, m, func() change { return change{size: decimal.Max(size, o.state.Filled), price: price} })
	a.reduces = true
	return a
}

func (o *Order) sendTrim() {
	o.trim = o.newTrim()
	if o.trim != nil {
		o.t.queue.submit(o.trim)
	}
}

// trimLost reports whether the order's trim has to be sent again before a cancel may follow it.
func (o *Order) trimLost(now time.Time) bool {
	if o.trim == nil || !o.needsTrim() {
		return false
	}
	if o.trim.sending() { // a caller's batch is not repeated, and may wait long for room
		return o.trim.job.batch && !o.trim.onItsWay(now)
	}
	at := o.trim.latest()
	return !o.trimmed() && at != nil && at.lost(now)
}

func (o *Order) trimmed() bool {
	return o.trim != nil && (o.trim.succeeded() || o.state.Size.LessThan(o.untrimmed))
}

// withoutTrims puts plain cancels in the place of a batch's trims, which would cost volume quota.
func withoutTrims(actions []*Action) []*Action {
	for i, a := range actions {
		if a.role == roleTrim {
			actions[i] = a.targets[0].newCancel()
		}
	}
	return actions
}
