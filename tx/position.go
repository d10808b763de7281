package tx

import (
	"cmp"
	"slices"
	"time"

	"github.com/shopspring/decimal"

	"github.com/paceline/paceline/model"
)

// positionLag is how long positions may trail orders. A difference that lasts longer has some other
// cause, such as a liquidation.
const positionLag = 5 * time.Second

// positions is what the trader knows of the account's exposure. Positions and orders come on
// different streams, in either order, so it also tracks whether the two agree.
type positions struct {
	byMarket map[model.MarketID]*holding
	watch
}

type holding struct {
	model.Position
	heard, moved time.Time

	gap     decimal.Decimal // the fills that orders have shown, less the changes that the position has
	waiting []*Order        // those whose fills it may not show
	since   time.Time       // when it fell out of step with orders or settings; zero if it is in step
}

func newPositions(rows []model.Position) positions {
	p := positions{byMarket: map[model.MarketID]*holding{}}
	for _, row := range rows {
		p.of(row.Market).Position = row
	}
	return p
}

func (p *positions) of(market model.MarketID) *holding {
	if p.byMarket[market] == nil {
		p.byMarket[market] = &holding{Position: model.Position{Market: market}}
	}
	return p.byMarket[market]
}

// take records positions. One that a whole list lacks is flat.
func (p *positions) take(rows []model.Position, whole bool) {
	if whole {
		rows = slices.Clip(rows)
		for market := range p.byMarket {
			if !slices.ContainsFunc(rows, func(row model.Position) bool { return row.Market == market }) {
				rows = append(rows, model.Position{Market: market})
			}
		}
	}
	for _, row := range rows {
		h := p.of(row.Market)
		change := h.Size.Sub(row.Size)
		if h.Position, h.heard = row, time.Now(); !change.IsZero() {
			h.moved = h.heard
		}
		h.shift(change, h.heard)
		h.settle()
	}
	p.wake()
}

// takeRead records a whole list that may be as old as some time. It leaves the positions that have
// moved since then and are in step with orders.
func (p *positions) takeRead(rows []model.Position, oldest time.Time) {
	for market, h := range p.byMarket {
		if h.moved.After(oldest) && h.since.IsZero() {
			rows = append(slices.DeleteFunc(rows, func(row model.Position) bool { return row.Market == market }), h.Position)
		}
	}
	p.take(rows, true)
}

// explains reports whether a row has just the fills that its position has yet to show.
func (p *positions) explains(row model.Position) bool {
	h := p.of(row.Market)
	return len(h.waiting) > 0 && h.Size.Add(h.gap).Equal(row.Size)
}

// filled records a fill that an order has shown.
func (p *positions) filled(o *Order, market model.MarketID, side model.Side, size decimal.Decimal) {
	h := p.of(market)
	if o.filledAt.IsZero() {
		h.waiting = append(h.waiting, o)
	}
	if o.filledAt = time.Now(); side == model.Sell {
		size = size.Neg()
	}
	// Fills that cancel each other out say nothing of a position that has not moved meanwhile.
	if h.shift(size, o.filledAt); !h.moved.Before(h.since) {
		h.settle()
	}
}

func (h *holding) shift(by decimal.Decimal, now time.Time) {
	if h.gap = h.gap.Add(by); !h.gap.IsZero() {
		h.since = cmp.Or(h.since, now)
	}
}

// settle ends the waits if the position is in step with orders.
func (h *holding) settle() {
	if h.gap.IsZero() {
		h.since = time.Time{}
		h.release(time.Now())
	}
}

// release stops the orders that had filled by some time from waiting.
func (h *holding) release(by time.Time) {
	h.waiting = slices.DeleteFunc(h.waiting, func(o *Order) bool {
		if o.filledAt.After(by) {
			return false
		}
		o.filledAt = time.Time{}
		o.wake()
		return true
	})
}

// expect records that a setting, signed at some time, has been executed.
func (p *positions) expect(market model.MarketID, signed time.Time) {
	if h := p.of(market); !h.heard.After(signed) {
		h.since = cmp.Or(h.since, time.Now())
	}
}

func (p *positions) showSetting(market model.MarketID, signed time.Time) bool {
	h := p.of(market)
	return h.since.IsZero() || h.heard.After(signed)
}

// agree records that the positions were heard at some time, from a source that trails by at most lag.
// A gap that has lasted longer is written off, at a moment when no fill is fresh enough to be part of it.
func (p *positions) agree(asOf time.Time, lag time.Duration) {
	old := asOf.Add(-lag)
	for _, h := range p.byMarket {
		if h.since.IsZero() || h.since.After(old) {
			continue
		}
		fresh := func(o *Order) bool { return asOf.Sub(o.filledAt) < lag/3 || h.heard.Before(o.filledAt) }
		if h.release(old); !slices.ContainsFunc(h.waiting, fresh) {
			h.gap = decimal.Decimal{}
			h.settle()
			p.wake()
		}
	}
}

// unexplained reports whether a position moved to a side at some time, and no order has shown why.
func (p *positions) unexplained(market model.MarketID, side model.Side) (since time.Time, is bool) {
	h := p.byMarket[market]
	if h == nil || h.gap.IsZero() {
		return since, false
	}
	return h.since, h.gap.IsPositive() == (side == model.Sell)
}

// awaited reports whether anything has waited since some time for a position to show it.
func (p *positions) awaited(since time.Time) bool {
	for _, h := range p.byMarket {
		if (len(h.waiting) > 0 || p.waiters > 0) && !h.since.IsZero() && !h.since.After(since) {
			return true
		}
	}
	return false
}

// Position returns the account's position in a market. Its Size is negative when short, and zero when flat.
// See also [Trader.Stale].
func (t *Trader) Position(market model.MarketID) model.Position {
	t.mu.Lock()
	defer t.mu.Unlock()
	if h := t.positions.byMarket[market]; h != nil {
		return h.Position
	}
	return model.Position{Market: market}
}

// Positions returns the positions that are not flat, in market order.
func (t *Trader) Positions() (all []model.Position) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, h := range t.positions.byMarket {
		if !h.Size.IsZero() {
			all = append(all, h.Position)
		}
	}
	slices.SortFunc(all, func(a, b model.Position) int { return cmp.Compare(a.Market, b.Market) })
	return all
}
