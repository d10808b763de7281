package main

import (
	"slices"

	"github.com/paceline/paceline/feed"
)

// plainBook is an order book as a plain client keeps it: decimals in sorted slices, best first.
type plainBook struct{ bids, asks []level }

func (p *plainBook) apply(f *bookFrame) {
	p.bids, p.asks = merge(p.bids, f.Book.Bids, -1), merge(p.asks, f.Book.Asks, 1)
}

func merge(side, changes []level, direction int) []level {
	for _, change := range changes {
		i, found := slices.BinarySearchFunc(side, change, func(a, b level) int { return direction * a.Price.Cmp(b.Price) })
		switch gone := change.Size.IsZero(); {
		case found && gone:
			side = slices.Delete(side, i, i+1)
		case found:
			side[i] = change
		case !gone:
			side = slices.Insert(side, i, change)
		}
	}
	return side
}

func (p *plainBook) equals(book feed.Book) bool {
	same := func(want []level, got feed.Side) bool {
		return slices.EqualFunc(want, got.Ticks(), func(l level, t feed.Ticks) bool {
			return l.Price.Equal(book.Market.Price(t.Price)) && l.Size.Equal(book.Market.Size(t.Size))
		})
	}
	return same(p.bids, book.Bids) && same(p.asks, book.Asks)
}
