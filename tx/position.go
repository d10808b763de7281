package tx

import (
	"cmp"
	"maps"
	"slices"

	"github.com/paceline/paceline/model"
)

// positions is what the trader knows of the account's exposure.
type positions struct {
	byMarket map[model.MarketID]model.Position
	live     bool   // their stream is up
	heard    moment // when it last spoke; zero if it never has
	wanted   bool   // a caller has asked for them since they were last read over REST
}

func (p *positions) take(rows []model.Position, snapshot bool) {
	if snapshot || p.byMarket == nil {
		p.byMarket = make(map[model.MarketID]model.Position, len(rows))
	}
	for _, row := range rows {
		p.byMarket[row.Market] = row
	}
}

// Position returns the account's position in a market. Its Size is negative when short, and zero when flat.
// See also [Trader.Stale].
func (t *Trader) Position(market model.MarketID) model.Position {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.positions.wanted = true
	p := t.positions.byMarket[market]
	p.Market = market
	return p
}

// Positions returns the positions that are not flat, in market order.
func (t *Trader) Positions() []model.Position {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.positions.wanted = true
	all := slices.SortedFunc(maps.Values(t.positions.byMarket), func(a, b model.Position) int { return cmp.Compare(a.Market, b.Market) })
	return slices.DeleteFunc(all, func(p model.Position) bool { return p.Size.IsZero() })
}
