package feed

import (
	"errors"
	"fmt"
	"time"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/ws"
)

// The signs that turn a price into a rank and back.
const (
	bidSign = 1
	askSign = -1
)

// BookBuilder builds a market's book from its frames. A [Feed] uses one for each copy of a book, and
// a program can use one on frames of its own. It is not safe for concurrent use.
type BookBuilder struct {
	market     *model.Market
	key        string
	bids, asks liveSide
	nonce      int64
	updatedAt  int64
	received   time.Time
	slowFrames int
	fault      error // why the book is not current
}

// NewBookBuilder returns a builder that is stale until its first snapshot.
func NewBookBuilder(m model.Market) *BookBuilder {
	return &BookBuilder{
		market: &m, key: ws.Key(channel("order_book", m.ID)), fault: errNoSnapshot,
		bids: liveSide{sign: bidSign}, asks: liveSide{sign: askSign},
	}
}

// Apply takes one connection's frames in order, and passes over those that are not this book's.
// An error matches [ErrStale], and [ErrGap] or [ws.ErrMalformed] if that is why; every update then
// gives the same error until the next snapshot. Apply does not allocate once the book has grown.
func (b *BookBuilder) Apply(data []byte) error {
	frame := ws.Parse(data)
	var err error
	switch {
	case string(frame.Channel) != b.key:
		return nil
	case frame.Kind == ws.Malformed:
		err = frame.Err
	case frame.Kind == ws.Unsubscribed:
		err = errUnsubscribed
	case frame.Kind == ws.Snapshot || frame.Kind == ws.Update && b.fault == nil:
		err = b.decode(&frame)
	}
	if err != nil {
		b.fault = stale(err)
	}
	return b.fault
}

// Book returns a copy of the best depth levels a side, or of all with depth below 1, or why the
// book is not current.
func (b *BookBuilder) Book(depth int) (Book, error) {
	if b.fault != nil {
		return Book{}, b.fault
	}
	return b.state(options{depth: depth}), nil
}

// SlowFrames returns how many frames were not laid out as the venue is known to write them, and so
// took the general decoder. That gives the same book, in several times as long.
func (b *BookBuilder) SlowFrames() int { return b.slowFrames }

func (b *BookBuilder) state(o options) Book {
	return Book{
		Market: b.market, Nonce: b.nonce, UpdatedAt: model.UnixTime(b.updatedAt), Received: b.received,
		Bids: b.bids.freeze(b.market, o.depth), Asks: b.asks.freeze(b.market, o.depth),
	}
}

func bookDecoder(m model.Market) func() stateDecoder[Book] {
	return func() stateDecoder[Book] { return NewBookBuilder(m) }
}

func (b *BookBuilder) version() int64 { return b.nonce }

func (b *BookBuilder) apply(in input) error { return b.decode(&in.Frame) }

// decode reads the whole frame before it touches the book, as the nonces may follow the levels.
func (b *BookBuilder) decode(frame *ws.Frame) error {
	u := bookUpdates.Get().(*bookUpdate)
	defer bookUpdates.Put(u)
	if err := u.decode(frame.Data, b.market); err != nil {
		return err
	}
	if u.slow {
		b.slowFrames++
	}
	if u.missing {
		return malformed(errors.New("the frame has no book"))
	}
	if u.nonce == 0 && frame.Kind == ws.Update && len(u.bids)+len(u.asks) > 0 {
		return malformed(errors.New("an update has no nonce, so a gap would not show"))
	}
	if frame.Kind == ws.Snapshot {
		b.bids.clear()
		b.asks.clear()
		b.fault = nil
	} else if u.beginNonce != b.nonce {
		return fmt.Errorf("%w: an update begins at nonce %d, and the book is at %d", ErrGap, u.beginNonce, b.nonce)
	}
	b.bids.apply(u.bids)
	b.asks.apply(u.asks)
	b.nonce, b.updatedAt, b.received = u.nonce, u.updatedAt, frame.At
	return nil
}
