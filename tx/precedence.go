package tx

import (
	"slices"
	"time"

	"github.com/paceline/paceline/model"
)

// The venue keeps the order of one key's transactions, and no order between keys. The queue, too,
// lets urgent jobs pass others. So a job names the actions that it must not overtake, and either
// follows them on their key or waits until they are done.

// predecessors appends the actions that a new one must not overtake.
func (q *queue) predecessors(list []*Action, a *Action) []*Action {
	add := func(earlier ...*Action) {
		for _, e := range earlier {
			if e != nil && e.decided == 0 {
				list = append(list, e)
			}
		}
	}
	for _, barrier := range q.barriers {
		if barrier.holdsBack(a) {
			add(barrier)
		}
	}
	switch a.role {
	case roleModify:
		add(a.targets[0].placed)
		add(a.targets[0].modifying...)
	case roleTrim, roleCancel:
		add(a.targets[0].placed)
	case rolePlace:
		for _, o := range a.orders {
			if !o.named { // an index that the trader makes is never used twice
				continue
			}
			for _, change := range q.changes {
				if older := change.targets[0]; older.client == o.client && older.namedByClient { // it would hit the new order
					add(change)
				}
			}
		}
		for _, entry := range a.orders[0].entries() {
			add(entry.placed)
			add(entry.modifying...)
		}
	}
	return list
}

// holdsBack reports whether a barrier must reach the sequencer before a later action.
func (a *Action) holdsBack(later *Action) bool {
	switch {
	case later.role == roleSwitch: // a cancel-all of every market clears the switch
		return a.role == roleSwitch || a.role == roleCancelAll && a.market == model.AllMarkets
	case a.role == roleCancelAll:
		return later.role == rolePlace && covers(a.market, later.market)
	}
	return a.role == roleSetting && a.market == later.market && (later.role == roleSetting || later.role == rolePlace && !later.reduces)
}

// entries returns the orders on their way that could open the position which this order is an exit for.
// The venue fails a reduce-only order that comes before its position. If there is a position already,
// only a stop waits, and not for quotes.
func (o *Order) entries() []*Order {
	exit := &o.state
	stop := !exit.TriggerPrice.IsZero()
	if !stop && !exit.ReduceOnly {
		return nil
	}
	size := o.t.positions.of(exit.Market).Size
	held := size.IsPositive() && exit.Side == model.Sell || size.IsNegative() && exit.Side == model.Buy
	return o.t.orders.list(func(other *Order) bool {
		s, moving := &other.state, !other.arrived() || other.modified != nil && !other.modified.done
		return moving && s.Market == exit.Market && s.Side != exit.Side && !s.ReduceOnly && (!held || stop && s.TimeInForce != model.PostOnly)
	})
}

// precedence returns the key on which a job's predecessors are on their way, if any, or that it has to wait.
func (j *job) precedence(now time.Time) (on *key, wait bool) {
	after := j.after
	if j.role == roleCancel && !j.batch { // it would take the exits of an entry that has not been trimmed
		if o := j.actions[0].targets[0]; o.trim != nil && o.needsTrim() {
			if o.trim.sending() || o.trimLost(now) {
				return nil, true
			}
			after = append(slices.Clip(after), o.trim)
		}
	}
	for _, a := range after {
		if a.decided != 0 {
			continue
		}
		// One that is queued again may be on the book already, and a cancel cannot wait for proof.
		if a.sending() && a.job.state == jobQueued && (!j.role.cancels() || !a.mayHaveEffect()) {
			return nil, true
		}
		for _, at := range a.attempts {
			switch {
			case j.role.cancels(): // it does not wait, but is checked afterwards, and repeated if it came too early
				if at.Fate.MayExecute() && !at.key.revoked {
					on = at.key
				}
			case !at.mayLand(now):
			case on != nil && on != at.key || at.Nonce > at.key.nonces.Next():
				return nil, true
			default:
				on = at.key
			}
		}
	}
	if on == nil && j.role == roleSwitch {
		if strays := j.actions[0].strays(now); len(strays) > 0 {
			on = strays[0].key
		}
	}
	return on, false
}

// strays returns the unanswered attempts that could undo an action for the switch by arriving late. That a later
// nonce was accepted does not rule one out, since the venue may drop that. So the action follows one on its key.
func (a *Action) strays(now time.Time) (list []*attempt) {
	for _, k := range a.t.keys {
		for _, ticket := range k.nonces.Tickets() {
			if at := ticket.Tx; at.action != a && at.action.holdsBack(a) && !at.Answered() && at.viable(now) && !at.armsLike(a) {
				list = append(list, at)
			}
		}
	}
	return list
}

// armsLike reports whether the attempt arms the switch for the same time as an action, with no jump of a clock between.
func (at *attempt) armsLike(a *Action) bool {
	jump := a.t.clock.Offset() - at.signedByVenue.Sub(at.signed)
	return !a.sets.IsZero() && at.action.sets.Equal(a.sets) && jump.Abs() <= switchLead
}

// dropLanded forgets the barriers and changes that can hold nothing back.
func (q *queue) dropLanded(now time.Time) {
	landed := func(a *Action) bool { return !a.mayLand(now) }
	q.barriers, q.changes = slices.DeleteFunc(q.barriers, landed), slices.DeleteFunc(q.changes, landed)
}

// mayLand reports whether the action may be executed after something that is sent now.
func (a *Action) mayLand(now time.Time) bool {
	return a.sending() || slices.ContainsFunc(a.attempts, func(at *attempt) bool { return at.mayLand(now) })
}
