package feed

import (
	"iter"
	"time"

	"github.com/paceline/paceline/model"
)

// Ticks is a price and a size as integers in their market's decimals.
type Ticks struct{ Price, Size int64 }

// Book is an order book at one instant. It never changes, so it can be kept and shared.
type Book struct {
	Market     *model.Market
	Bids, Asks Side
	Nonce      int64     // of the last update
	UpdatedAt  time.Time // by the venue's clock
}

// Side is the bids or the asks of a [Book], best first.
type Side struct {
	market *model.Market
	levels []Ticks
}

// Len returns the number of levels.
func (s Side) Len() int { return len(s.levels) }

// Best returns the best level, or false if the side is empty.
func (s Side) Best() (model.Level, bool) {
	if len(s.levels) == 0 {
		return model.Level{}, false
	}
	return s.level(0), true
}

// Levels yields the levels, each with its place from 0.
func (s Side) Levels() iter.Seq2[int, model.Level] {
	return func(yield func(int, model.Level) bool) {
		for i := range s.levels {
			if !yield(i, s.level(i)) {
				return
			}
		}
	}
}

// Ticks returns the levels without the cost of decimals. Do not change them.
func (s Side) Ticks() []Ticks { return s.levels }

func (s Side) level(i int) model.Level {
	return model.Level{Price: s.market.Price(s.levels[i].Price), Size: s.market.Size(s.levels[i].Size)}
}
