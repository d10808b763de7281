package quote

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/shopspring/decimal"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx"
)

// Level is one quote that a bot wants on the book.
type Level struct {
	Side        model.Side
	Price, Size decimal.Decimal
	// Weight is how much an error in this level matters, beside those in all other levels and markets.
	// The default is 1 for the best level of a side, and 1/n⁴ for the nth.
	Weight float64
	// Tolerance is how many basis points an order may be from Price and still be left alone. A modify
	// loses the order's place in the queue, which can be worth more than a small error.
	Tolerance float64
}

// ErrCrossed means that a bid is at or above an ask of the same ladder.
var ErrCrossed = errors.New("the ladder is crossed")

// LevelError names the level for which [Quoter.Set] refused a ladder. It matches [tx.ErrInvalid] and its cause.
type LevelError struct {
	Symbol string
	Index  int // among the call's levels, from 0
	Level  Level
	// Cause matches [ErrCrossed], [model.ErrPrecision], [model.ErrRange], [model.ErrOrderSize] or [model.ErrOrderCap].
	Cause error
}

func (e *LevelError) Error() string {
	return fmt.Sprintf("quote: %s level %d (%v %s at %s): %v", e.Symbol, e.Index, e.Level.Side, brief(e.Level.Size), brief(e.Level.Price), e.Cause)
}

// Unwrap returns [tx.ErrInvalid] and the cause.
func (e *LevelError) Unwrap() []error { return []error{tx.ErrInvalid, e.Cause} }

// brief prints a decimal without writing out a huge exponent.
func brief(d decimal.Decimal) string {
	if e := d.Exponent(); e < -40 || e > 40 {
		return fmt.Sprintf("%ve%d", d.Coefficient(), e)
	}
	return d.String()
}

// depth is a price in ticks, negated for bids, so that on both sides a lower depth is a better quote.
type depth int64

func depthOf(side model.Side, price int64) depth {
	if side == model.Buy {
		return depth(-price)
	}
	return depth(price)
}

func (d depth) price() int64 { return int64(max(d, -d)) }

// crosses reports whether two quotes on opposite sides would trade.
func (d depth) crosses(opposite depth) bool { return d+opposite <= 0 }

// farthest is the depth of an empty side, which nothing crosses.
const farthest depth = 1 << 40

// level is a Level in ticks.
type level struct {
	depth       depth
	size, least int64 // least is the smallest order that the venue takes at this price
	weight      float64
	tolerance   float64
	index       int // in the call
}

// off returns by how many basis points a quote is behind the level. It is negative if the quote is ahead.
func (l *level) off(d depth) float64 { return float64(d-l.depth) * 1e4 / float64(l.depth.price()) }

// ladder is a market's levels, each side best first.
type ladder struct{ bids, asks []level }

// bounds are a market's limits on one order, in ticks.
type bounds struct{ minSize, minValue, maxValue int64 }

func boundsOf(m *model.Market) bounds {
	inTicks := func(d decimal.Decimal, decimals int) int64 {
		if n := d.Shift(int32(decimals)).Ceil().BigInt(); n.IsInt64() {
			return n.Int64()
		}
		return math.MaxInt64
	}
	value := m.PriceDecimals + m.SizeDecimals
	return bounds{max(inTicks(m.MinSize, m.SizeDecimals), 1), inTicks(m.MinNotional, value), cmp.Or(inTicks(m.MaxNotional, value), math.MaxInt64)}
}

// least returns the smallest size that the venue takes at a price.
func (b bounds) least(price int64) int64 { return max(b.minSize, (b.minValue-1)/price+1) }

// newLadder checks a bot's levels against the rules of a market and a tier.
func newLadder(m *model.Market, b bounds, tier consts.Tier, levels []Level) (ladder, error) {
	var all ladder
	refuse := func(i int, cause error) (ladder, error) { return ladder{}, &LevelError{m.Symbol, i, levels[i], cause} }
	if most := int(tier.MarketOrders()); len(levels) > most {
		return refuse(most, fmt.Errorf("%w: a %v account may have %d in a market", model.ErrOrderCap, tier, most))
	}
	for i := range levels {
		l, err := newLevel(m, b, &levels[i])
		if err != nil {
			return refuse(i, err)
		}
		l.index = i
		if levels[i].Side == model.Buy {
			all.bids = append(all.bids, l)
		} else {
			all.asks = append(all.asks, l)
		}
	}
	for _, side := range [...][]level{all.bids, all.asks} {
		slices.SortStableFunc(side, func(a, b level) int { return cmp.Compare(a.depth, b.depth) })
		for i := range side {
			square := float64((i + 1) * (i + 1))
			side[i].weight = cmp.Or(side[i].weight, 1/(square*square))
		}
	}
	if len(all.bids) > 0 && len(all.asks) > 0 && all.bids[0].depth.crosses(all.asks[0].depth) {
		first, second := min(all.bids[0].index, all.asks[0].index), max(all.bids[0].index, all.asks[0].index)
		return refuse(second, fmt.Errorf("%w: level %d is a %v at %v", ErrCrossed, first, levels[first].Side, levels[first].Price))
	}
	return all, nil
}

// maxWeight bounds a weight and a tolerance, so that sums of costs keep their precision.
const maxWeight = 1e9

func newLevel(m *model.Market, b bounds, l *Level) (level, error) {
	price, err := m.PriceTicks(l.Price)
	if err != nil {
		return level{}, err
	}
	size, err := m.SizeTicks(l.Size)
	inRange := func(f float64) bool { return f >= 0 && f <= maxWeight } // NaN is not
	switch {
	case err != nil:
		return level{}, err
	case price == 0:
		return level{}, fmt.Errorf("a price of zero is %w", model.ErrRange)
	case size < b.least(price):
		return level{}, fmt.Errorf("%w: the least size at that price is %v", model.ErrOrderSize, m.Size(b.least(price)))
	case size > b.maxValue/price:
		return level{}, fmt.Errorf("%w: the most size at that price is %v", model.ErrOrderSize, m.Size(b.maxValue/price))
	case !inRange(l.Weight) || !inRange(l.Tolerance):
		return level{}, fmt.Errorf("weight %v or tolerance %v is %w: want 0 to %g", l.Weight, l.Tolerance, model.ErrRange, maxWeight)
	}
	return level{depth: depthOf(l.Side, price), size: size, least: b.least(price), weight: l.Weight, tolerance: l.Tolerance}, nil
}
