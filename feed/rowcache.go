package feed

import (
	"cmp"
	"maps"
	"slices"

	"github.com/paceline/paceline/model"
)

// A rowCache is what a channel keeps of its rows, for the streams that did not see its snapshot.
type rowCache[T any] interface {
	// add takes in a frame's rows, and returns those that have not been served yet.
	add(in input, rows []T) []T
	snapshot() []T
}

// noCache keeps nothing.
type noCache[T any] struct{ rowDedup[T] }

func (p *noCache[T]) add(in input, rows []T) []T { return p.dropRepeats(in, rows) }
func (*noCache[T]) snapshot() []T                { return nil }

// lastRowCache keeps one row.
type lastRowCache[T any] struct {
	rowDedup[T]
	last []T
}

func (l *lastRowCache[T]) add(in input, rows []T) []T {
	rows = l.dropRepeats(in, rows)
	if len(rows) > 0 || in.restarts() {
		l.last = rows[max(0, len(rows)-1):]
	}
	return rows
}

func (l *lastRowCache[T]) snapshot() []T { return l.last }

// keyedCache keeps the newest row for each key.
type keyedCache[K cmp.Ordered, T any] struct {
	rowDedup[T]
	key  func(T) K
	gone func(T) bool // if set, says which rows to drop
	rows map[K]T
}

func (t *keyedCache[K, T]) add(in input, rows []T) []T {
	rows = t.dropRepeats(in, rows)
	t.put(rows, in.restarts())
	return rows
}

func (t *keyedCache[K, T]) put(rows []T, replace bool) {
	if replace {
		t.rows = make(map[K]T, len(rows))
	}
	for _, row := range rows {
		if t.gone != nil && t.gone(row) {
			delete(t.rows, t.key(row))
		} else {
			t.rows[t.key(row)] = row
		}
	}
}

func (t *keyedCache[K, T]) snapshot() []T {
	return slices.SortedFunc(maps.Values(t.rows), func(a, b T) int { return cmp.Compare(t.key(a), t.key(b)) })
}

// fillDedup keeps only what it takes to deliver each of an account's trades once.
type fillDedup map[model.MarketID]*tradeDedup

func (t fillDedup) add(in input, trades []model.Trade) []model.Trade {
	if in.seamless {
		return nil
	}
	return t.unseen(trades)
}

func (fillDedup) snapshot() []model.Trade { return nil }

// unseen sorts trades, oldest first, and keeps those that it has not been given before.
func (t fillDedup) unseen(trades []model.Trade) []model.Trade {
	slices.SortFunc(trades, func(a, b model.Trade) int { return cmp.Compare(a.ID, b.ID) })
	return slices.DeleteFunc(trades, func(trade model.Trade) bool {
		if t[trade.Market] == nil {
			t[trade.Market] = new(tradeDedup)
		}
		return !t[trade.Market].add(positionOf(trade.ID, trade.Time))
	})
}
