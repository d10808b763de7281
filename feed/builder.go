package feed

import (
	"errors"
	"fmt"
	"sync"

	"github.com/go-faster/jx"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/ws"
)

// The signs that turn a price into a rank and back.
const (
	bidSign = 1
	askSign = -1
)

// BookBuilder builds a market's book from its frames. A [Feed] uses one for each book, and a
// program can use one to replay a recording. It is not safe for concurrent use.
type BookBuilder struct {
	market     *model.Market
	key        string
	bids, asks ladder
	nonce      int64
	updatedAt  int64
	fault      error // why the book is not current
}

// NewBookBuilder returns a builder that is stale until its first snapshot.
func NewBookBuilder(m model.Market) *BookBuilder {
	return &BookBuilder{market: &m, key: ws.Key(channel("order_book", m.ID)), fault: errNoSnapshot}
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
		err = errors.New("unsubscribed")
	case frame.Kind == ws.Snapshot || frame.Kind == ws.Update && b.fault == nil:
		_, err = b.decode(frame, nil)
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

func (b *BookBuilder) state(o options) Book {
	return Book{
		Market: b.market, Nonce: b.nonce, UpdatedAt: model.UnixTime(b.updatedAt),
		Bids: Side{b.market, b.bids.best(o.depth, bidSign)},
		Asks: Side{b.market, b.asks.best(o.depth, askSign)},
	}
}

// decode reads the whole frame before it touches the book, as the nonces may follow the levels.
func (b *BookBuilder) decode(frame ws.Frame, _ []Book) ([]Book, error) {
	u := bookUpdates.Get().(*bookUpdate)
	defer bookUpdates.Put(u)
	if err := u.decode(frame.Data, b.market); err != nil {
		return nil, err
	}
	if frame.Kind == ws.Snapshot {
		b.bids, b.asks, b.fault = b.bids[:0], b.asks[:0], nil
	} else if u.beginNonce != b.nonce {
		return nil, fmt.Errorf("%w: an update begins at nonce %d, and the book is at %d", ErrGap, u.beginNonce, b.nonce)
	}
	b.bids, b.asks = b.bids.apply(u.bids), b.asks.apply(u.asks)
	b.nonce, b.updatedAt = u.nonce, u.updatedAt
	return nil, nil
}

// bookUpdate is a decoded frame. They are pooled, so that a book does not keep a snapshot's worth
// of scratch space.
type bookUpdate struct {
	json                         jx.Decoder
	bids, asks                   []rung
	nonce, beginNonce, updatedAt int64
}

var bookUpdates = sync.Pool{New: func() any { return new(bookUpdate) }}

func (u *bookUpdate) decode(data []byte, m *model.Market) error {
	*u = bookUpdate{bids: u.bids[:0], asks: u.asks[:0]}
	return decodeFrame(&u.json, data, func(d *jx.Decoder, key []byte) error {
		if string(key) != "order_book" || d.Next() == jx.Null {
			return d.Skip()
		}
		return d.ObjBytes(func(d *jx.Decoder, key []byte) (err error) {
			switch string(key) {
			case "bids":
				u.bids, err = decodeLevels(d, m, bidSign, u.bids[:0])
			case "asks":
				u.asks, err = decodeLevels(d, m, askSign, u.asks[:0])
			case "nonce":
				u.nonce, err = decodeInt[int64](d)
			case "begin_nonce":
				u.beginNonce, err = decodeInt[int64](d)
			case "last_updated_at":
				u.updatedAt, err = decodeInt[int64](d)
			default:
				err = d.Skip()
			}
			return err
		})
	})
}

func decodeLevels(d *jx.Decoder, m *model.Market, sign int64, levels []rung) ([]rung, error) {
	err := decodeList(d, func(d *jx.Decoder) error {
		var level Ticks
		err := d.ObjBytes(func(d *jx.Decoder, key []byte) (err error) {
			switch string(key) {
			case "price":
				level.Price, err = decodeTicks(d, m.PriceDecimals)
			case "size":
				level.Size, err = decodeTicks(d, m.SizeDecimals)
			default:
				err = d.Skip()
			}
			return err
		})
		if err == nil && level.Price == 0 && level.Size > 0 {
			return errors.New("a level has no price")
		}
		levels = append(levels, rung{sign * level.Price, level.Size})
		return err
	})
	return levels, err
}
