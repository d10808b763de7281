package feed

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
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
	Received   time.Time // when that update was read, by ours
}

// UnmarshalJSON reads a book as [json.Marshal] writes it.
func (b *Book) UnmarshalJSON(data []byte) error {
	type plain Book
	*b = Book{} // other books may share its Market, which json would write over
	read := struct {
		*plain
		Bids, Asks []model.Level
	}{plain: (*plain)(b)}
	err := json.Unmarshal(data, &read)
	if err == nil {
		b.Bids, err = sideOf(b.Market, read.Bids)
	}
	if err == nil {
		b.Asks, err = sideOf(b.Market, read.Asks)
	}
	return err
}

// Side is the bids or the asks of a [Book], best first.
type Side struct {
	market *model.Market
	top    []Ticks   // the best levels; all of them if deep is nil
	deep   *deepSide // set only for a side with many levels
}

func sideOf(m *model.Market, levels []model.Level) (Side, error) {
	s := Side{market: m, top: make([]Ticks, len(levels))}
	for i, l := range levels {
		if m == nil {
			return Side{}, errors.New("feed: a book has levels and no market")
		}
		price, priceErr := model.ParseTicks([]byte(l.Price.String()), m.PriceDecimals)
		size, sizeErr := model.ParseTicks([]byte(l.Size.String()), m.SizeDecimals)
		if err := cmp.Or(priceErr, sizeErr); err != nil {
			return Side{}, fmt.Errorf("feed: level %v at %v: %w", l.Size, l.Price, err)
		}
		s.top[i] = Ticks{price, size}
	}
	return s, nil
}

// MarshalJSON writes the side as a list of [model.Level].
func (s Side) MarshalJSON() ([]byte, error) {
	levels := make([]model.Level, s.Len())
	for i := range levels {
		levels[i] = s.level(i)
	}
	return json.Marshal(levels)
}

// Len returns the number of levels.
func (s Side) Len() int {
	if s.deep != nil {
		return s.deep.length
	}
	return len(s.top)
}

// Best returns the best level, or false if the side is empty.
func (s Side) Best() (model.Level, bool) {
	if len(s.top) == 0 {
		return model.Level{}, false
	}
	return s.level(0), true
}

// Levels yields the levels, each with its place from 0.
func (s Side) Levels() iter.Seq2[int, model.Level] {
	return func(yield func(int, model.Level) bool) {
		for i := range s.Len() {
			if !yield(i, s.level(i)) {
				return
			}
		}
	}
}

// Ticks returns all the levels, without the cost of decimals. Do not change them. For a deep side,
// the first call puts the list together, which costs about as much as copying it.
func (s Side) Ticks() []Ticks {
	if s.deep != nil {
		return s.deep.all()
	}
	return s.top
}

func (s Side) level(i int) model.Level {
	levels := s.top
	if i >= len(levels) {
		levels = s.Ticks()
	}
	return model.Level{Price: s.market.Price(levels[i].Price), Size: s.market.Size(levels[i].Size)}
}
