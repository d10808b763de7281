package feed

import (
	"errors"
	"sync"

	"github.com/go-faster/jx"

	"github.com/paceline/paceline/model"
)

// bookUpdate is a decoded frame. They are pooled, so that a book does not keep a snapshot's worth
// of scratch space.
type bookUpdate struct {
	json                         jx.Decoder
	bids, asks                   []change
	nonce, beginNonce, updatedAt int64
	slow                         bool // it took the general decoder
	missing                      bool // the frame has no book, which is not the same as an empty one
}

var bookUpdates = sync.Pool{New: func() any { return new(bookUpdate) }}

func (u *bookUpdate) decode(data []byte, m *model.Market) error {
	if u.decodeFast(data, m) {
		u.missing, u.slow = false, false
		return nil
	}
	return u.decodeGeneral(data, m)
}

// decodeGeneral reads a frame with its keys in any order. Only it reports a frame as malformed.
func (u *bookUpdate) decodeGeneral(data []byte, m *model.Market) error {
	*u = bookUpdate{bids: u.bids[:0], asks: u.asks[:0], slow: true, missing: true}
	return decodeFrame(&u.json, data, func(d *jx.Decoder, key []byte) error {
		if string(key) != "order_book" || d.Next() == jx.Null {
			return d.Skip()
		}
		u.missing = false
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

func decodeLevels(d *jx.Decoder, m *model.Market, sign int64, levels []change) ([]change, error) {
	err := decodeList(d, func(d *jx.Decoder) error {
		level := Ticks{Size: -1}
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
		if err == nil && (level.Price == 0 || level.Size < 0) { // a size that is missing is not a size of zero
			return errors.New("a level has no price or no size")
		}
		levels = append(levels, change{rankedLevel: rankedLevel{sign * level.Price, level.Size}})
		return err
	})
	return levels, err
}
