package tx

import (
	"cmp"
	"slices"
	"time"

	"github.com/shopspring/decimal"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx/internal/life"
)

// positionLag is how long positions may trail orders. A difference that lasts longer has some other
// cause, such as a liquidation.
const positionLag = 5 * time.Second

// positions is what the trader knows of the account's exposure. Positions and orders come on
// different streams, in either order, so it also tracks whether the two agree.
type positions struct {
	orders   *orders
	byMarket map[model.MarketID]*position
	lateFill time.Time // when a fill last came that had been seconds on its way
	signal
}

// position is one market's position, and how it stands to the fills that orders have shown.
type position struct {
	model.Position
	orders       *orders
	heard, moved time.Time
	past         []pastSize // the latest, oldest first

	gap     decimal.Decimal // the fills that orders have shown, less the changes that the position has
	waiting []*Order        // those whose fills it may not show
	since   time.Time       // when it fell out of step with orders or settings; zero if it is in step
}

// pastSize is a size that a position had until some time.
type pastSize struct {
	size  decimal.Decimal
	until time.Time
}

const maxPastSizes = 256

// undoes reports whether a row would move its position back to a size that it had since some time,
// with no fill to explain that. Such a row is most likely out of date.
func (p *positions) undoes(row model.Position, since time.Time) bool {
	pos := p.of(row.Market)
	if p.explains(row) && pos.since.After(since) { // a gap that is older than the move from that size matches only by chance
		since = pos.since
	}
	return !row.Size.Equal(pos.Size) &&
		slices.ContainsFunc(pos.past, func(past pastSize) bool { return past.until.After(since) && past.size.Equal(row.Size) })
}

func newPositions(all *orders, rows []model.Position) positions {
	p := positions{orders: all, byMarket: map[model.MarketID]*position{}}
	for _, row := range rows {
		p.of(row.Market).Position = row
	}
	return p
}

func (p *positions) of(market model.MarketID) *position {
	if p.byMarket[market] == nil {
		p.byMarket[market] = &position{Position: model.Position{Market: market}, orders: p.orders}
	}
	return p.byMarket[market]
}

// withFlat adds to a whole list the positions that it lacks, which are flat.
func (p *positions) withFlat(rows []model.Position) []model.Position {
	rows = slices.Clip(rows)
	for market := range p.byMarket {
		if !slices.ContainsFunc(rows, func(row model.Position) bool { return row.Market == market }) {
			rows = append(rows, model.Position{Market: market})
		}
	}
	return rows
}

// take records positions from the stream.
func (p *positions) take(rows []model.Position) {
	for _, row := range rows {
		pos := p.of(row.Market)
		pos.take(row)
		pos.releaseIfInStep(pos.heard)
	}
	p.wake()
}

func (pos *position) take(row model.Position) {
	change := pos.Size.Sub(row.Size)
	pos.heard = time.Now()
	if !change.IsZero() {
		pos.moved, pos.past = pos.heard, append(pos.past[max(len(pos.past)-maxPastSizes, 0):], pastSize{pos.Size, pos.heard})
	}
	pos.Position = row
	pos.gap = pos.gap.Add(change)
	if !pos.gap.IsZero() {
		pos.since = cmp.Or(pos.since, pos.heard)
	}
}

// takeRead takes in a whole list that was asked for at some time. It is shown only if the stream is not live. A read
// can trail the stream, and another read. So unless orders explain it, it neither moves a position
// back to where it has lately been, nor moves one that has only just moved.
func (p *positions) takeRead(rows []model.Position, asked time.Time, live bool) {
	lag := readLag
	if live {
		lag = positionLag // the two would have to be behind together
	}
	for _, row := range p.withFlat(rows) {
		pos := p.of(row.Market)
		justMoved := asked.Sub(pos.moved) < positionLag && pos.since.IsZero()
		if !live && !p.undoes(row, asked.Add(-readLag)) && (!justMoved || row.Size.Equal(pos.Size)) {
			pos.take(row)
		}
		if row.Size.Equal(pos.Size) {
			pos.releaseIfMoved(asked)
			pos.writeOff(asked, lag)
		}
	}
	p.wake()
}

// explains reports whether a row has just the fills that its position has yet to show.
func (p *positions) explains(row model.Position) bool {
	pos := p.of(row.Market)
	return len(pos.waiting) > 0 && pos.Size.Add(pos.gap).Equal(row.Size)
}

// filled records a fill that an order has shown. Only the stream gives fills in the order that they
// happened. One from elsewhere may be newer than the position, and still close the gap that an older one left.
func (p *positions) filled(o *Order, row *model.Order, size decimal.Decimal, from source) {
	pos := p.of(row.Market)
	if o.filledAt.IsZero() {
		pos.waiting = append(pos.waiting, o)
	}
	o.filledAt = time.Now()
	if from == fromUpdate && !row.TransactionTime.IsZero() && o.t.clock.Now().Sub(row.TransactionTime) > positionLag-newsWait-clockError {
		p.lateFill = o.filledAt
	}
	if row.Side == model.Sell {
		size = size.Neg()
	}
	pos.gap, pos.since = pos.gap.Add(size), cmp.Or(pos.since, o.filledAt)
	// An old gap that this fill closes may be chance, so the position gets until the next tick to move.
	if from == fromUpdate && o.filledAt.Sub(pos.since) < time.Second {
		pos.releaseIfMoved(o.filledAt)
	}
}

// releaseIfMoved is releaseIfInStep, unless the fills only offset each other and the position has yet to show any.
func (pos *position) releaseIfMoved(now time.Time) {
	if !pos.moved.Before(pos.since) {
		pos.releaseIfInStep(now)
	}
}

// releaseIfInStep ends the waits for the fills that were known by some time, if there is no gap. That
// says nothing while an order has left the book with fills that are not known.
func (pos *position) releaseIfInStep(by time.Time) {
	unsettled := func(o *Order) bool { return o.phase >= life.Missing && o.arrived() && o.state.Market == pos.Market }
	if pos.gap.IsZero() && (len(pos.waiting) == 0 || !pos.orders.any(unsettled)) {
		pos.release(by)
		pos.noteInStep()
	}
}

func (pos *position) noteInStep() {
	if len(pos.waiting) == 0 {
		pos.since = time.Time{}
	}
}

// release stops the orders that had filled by some time from waiting.
func (pos *position) release(by time.Time) {
	pos.waiting = slices.DeleteFunc(pos.waiting, func(o *Order) bool {
		if o.filledAt.After(by) {
			return false
		}
		o.filledAt = time.Time{}
		o.wake()
		return true
	})
}

// expectSetting records that a setting, signed at some time, has been executed.
func (p *positions) expectSetting(market model.MarketID, signed time.Time) {
	if pos := p.of(market); !pos.heard.After(signed) {
		pos.since = cmp.Or(pos.since, time.Now())
	}
}

// showsSetting reports whether the position shows a setting that was signed at some time.
func (p *positions) showsSetting(market model.MarketID, signed time.Time) bool {
	pos := p.of(market)
	return pos.since.IsZero() || pos.heard.After(signed)
}

// writeOff forgets gaps without a read to go by. One that a Wait depends on is given some time, since
// a stream can be seconds behind before that shows.
func (p *positions) writeOff(now time.Time, ifAwaited time.Duration) {
	for _, pos := range p.byMarket {
		pos.releaseIfMoved(now)
		if len(pos.waiting) > 0 {
			pos.writeOff(now, ifAwaited)
		} else {
			pos.writeOff(now, positionLag)
		}
	}
	p.wake()
}

// writeOff forgets a gap that has lasted longer than lag, given that the position was confirmed at some time
// by a source that trails by no more. It waits for a moment when no fill is fresh enough to be part of the gap.
func (pos *position) writeOff(asOf time.Time, lag time.Duration) {
	old := asOf.Add(-lag)
	if pos.since.IsZero() || pos.since.After(old) {
		return
	}
	fresh := func(o *Order) bool { return asOf.Sub(o.filledAt) < lag/3 || pos.heard.Before(o.filledAt) }
	pos.release(old)
	if !slices.ContainsFunc(pos.waiting, fresh) {
		pos.gap = decimal.Decimal{}
		pos.release(asOf)
		pos.noteInStep()
	}
}

// unexplained reports whether a position moved to a side at some time, and no order has shown why.
func (p *positions) unexplained(market model.MarketID, side model.Side) (since time.Time, is bool) {
	pos := p.byMarket[market]
	if pos == nil || pos.gap.IsZero() {
		return since, false
	}
	return pos.since, pos.gap.IsPositive() == (side == model.Sell)
}

// awaited reports whether anything has waited since some time for a position to show it.
func (p *positions) awaited(since time.Time) bool {
	for _, pos := range p.byMarket {
		if (len(pos.waiting) > 0 || p.waiters > 0) && !pos.since.IsZero() && !pos.since.After(since) {
			return true
		}
	}
	return false
}

// overdue reports whether something has waited for a position for so long that their stream is suspect.
// If the fill itself was late, the position has no time left.
func (p *positions) overdue(now time.Time) bool {
	return p.awaited(now.Add(-newsWait)) || now.Sub(p.lateFill) < newsWait && p.awaited(now)
}

// Position returns the account's position in a market. Its Size is negative when short, and zero when flat.
// See also [Trader.Stale].
func (t *Trader) Position(market model.MarketID) model.Position {
	t.mu.Lock()
	defer t.mu.Unlock()
	if pos := t.positions.byMarket[market]; pos != nil {
		return pos.Position
	}
	return model.Position{Market: market}
}

// Positions returns the positions that are not flat, in market order.
func (t *Trader) Positions() (all []model.Position) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, pos := range t.positions.byMarket {
		if !pos.Size.IsZero() {
			all = append(all, pos.Position)
		}
	}
	slices.SortFunc(all, func(a, b model.Position) int { return cmp.Compare(a.Market, b.Market) })
	return all
}
