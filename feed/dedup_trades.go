package feed

import (
	"time"

	"github.com/paceline/paceline/model"
)

const (
	dedupLength = 128
	// reuseAfter is the least time between two trades with one id. Ids start again only when a
	// deployment is wiped.
	reuseAfter = time.Minute
)

// tradePosition is a point in a market's sequence of trades.
type tradePosition struct {
	ID    model.TradeID `json:"id"`
	Milli int64         `json:"ms"` // the trade's time, or 0 if it has none
}

func positionOf(id model.TradeID, at time.Time) tradePosition {
	if at.IsZero() {
		return tradePosition{ID: id}
	}
	return tradePosition{id, at.UnixMilli()}
}

// after reports whether p is the later position. It compares the time as well as the id, since ids may start
// again.
func (p tradePosition) after(other tradePosition) bool {
	return p.ID > other.ID || p.Milli > other.Milli
}

func (p *tradePosition) advance(to tradePosition) {
	p.ID, p.Milli = max(p.ID, to.ID), max(p.Milli, to.Milli)
}

// tradeDedup tells a market's new trades from those that a snapshot, an update or another socket repeats.
// It remembers the latest ones, and takes anything from before those for a repeat.
type tradeDedup struct {
	recent  [dedupLength]tradePosition // a ring
	added   int
	floor   tradePosition // nothing up to here is new
	highest model.TradeID
}

// add reports whether a trade is new.
func (t *tradeDedup) add(p tradePosition) bool {
	if t.has(p) {
		return false
	}
	slot := &t.recent[t.added%dedupLength]
	if t.added >= dedupLength {
		t.raiseFloor(*slot)
	}
	*slot, t.added, t.highest = p, t.added+1, max(t.highest, p.ID)
	return true
}

func (t *tradeDedup) has(p tradePosition) bool {
	if p.ID > t.highest {
		return false
	}
	for i := t.added - 1; i >= max(0, t.added-dedupLength); i-- {
		if seen := t.recent[i%dedupLength]; seen.ID == p.ID && p.Milli-seen.Milli < reuseAfter.Milliseconds() {
			return true
		}
	}
	return !p.after(t.floor)
}

// raiseFloor makes every trade up to p count as a repeat.
func (t *tradeDedup) raiseFloor(p tradePosition) {
	if p.after(t.floor) {
		t.floor, t.highest = p, max(t.highest, p.ID)
	}
}

// newest returns the trade that was added last.
func (t *tradeDedup) newest() tradePosition {
	if t.added == 0 {
		return t.floor
	}
	return t.recent[(t.added-1)%dedupLength]
}
