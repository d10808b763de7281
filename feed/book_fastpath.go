package feed

import (
	"github.com/paceline/paceline/internal/digits"
	"github.com/paceline/paceline/model"
)

// decodeFast reads a book frame that is laid out byte for byte as the venue writes them, and
// reports whether it was. Comparing known text is several times as fast as tokenising it.
func (u *bookUpdate) decodeFast(data []byte, m *model.Market) bool {
	if uint(m.PriceDecimals) > digits.PerWord || uint(m.SizeDecimals) > digits.PerWord {
		return false
	}
	c := frameRest(data)
	c, _ = c.skip(`{"channel":"order_book:`).integer()
	c, _ = c.skip(`","last_updated_at":`).integer()
	c, _ = c.skip(`,"offset":`).integer()
	c, _ = c.skip(`,"order_book":{"code":`).integer()
	c, u.asks = c.skip(`,"asks":[`).levels(m, askSign, u.asks[:0])
	c, u.bids = c.skip(`],"bids":[`).levels(m, bidSign, u.bids[:0])
	c, _ = c.skip(`],"offset":`).integer()
	c, u.nonce = c.skip(`,"nonce":`).integer()
	c, u.updatedAt = c.skip(`,"last_updated_at":`).integer()
	c, u.beginNonce = c.skip(`,"begin_nonce":`).integer()
	c, _ = c.skip(`},"timestamp":`).integer()
	return string(c) == `,"type":"update/order_book"}` || string(c) == `,"type":"subscribed/order_book"}`
}

// frameRest is the unread part of a frame. A method that meets unexpected text returns an empty one, on which
// every later method fails too. So only the end of the frame needs a check.
type frameRest []byte

func (c frameRest) has(text string) bool { return len(c) >= len(text) && string(c[:len(text)]) == text }

func (c frameRest) skip(text string) frameRest {
	if !c.has(text) {
		return nil
	}
	return c[len(text):]
}

// integer reads up to 16 digits, which is enough for a time in microseconds.
func (c frameRest) integer() (frameRest, int64) {
	word := digits.Load(c)
	n := word.Count()
	if n == 0 || n > 1 && c[0] == '0' {
		return nil, 0
	}
	if n < digits.PerWord {
		return c[n:], int64(word.Value(n))
	}
	next := digits.Load(c[digits.PerWord:])
	n = next.Count()
	return c[digits.PerWord+n:], int64(word.Value(digits.PerWord)*digits.Pow10[n] + next.Value(n))
}

// ticks reads a decimal with up to eight digits on each side of its point.
func (c frameRest) ticks(decimals int) (frameRest, int64) {
	word := digits.Load(c)
	n := word.Count()
	if n == 0 || n == len(c) {
		return nil, 0
	}
	ticks := word.Value(n)
	if c[n] != '.' {
		return c[n:], int64(ticks * digits.Pow10[decimals])
	}
	c = c[n+1:]
	word = digits.Load(c)
	n = word.Count()
	if n == decimals { // the usual case; advancing by a known length lets the processor read ahead
		return c[decimals:], int64(ticks*digits.Pow10[decimals] + word.Value(decimals))
	}
	if n > decimals {
		return nil, 0
	}
	return c[n:], int64((ticks*digits.Pow10[n] + word.Value(n)) * digits.Pow10[decimals-n])
}

// levels reads a list of levels. It compares with constants in place, and not through has, so that the
// compiler can inline the comparisons.
func (c frameRest) levels(m *model.Market, sign int64, levels []change) (frameRest, []change) {
	const first, middle, next = `{"price":"`, `","size":"`, `"},{"price":"`
	if !c.has(first) {
		return c, levels
	}
	for c = c[len(first):]; ; c = c[len(next):] {
		var price, size int64
		c, price = c.ticks(m.PriceDecimals)
		if price == 0 || len(c) < len(middle) || string(c[:len(middle)]) != middle {
			return nil, levels
		}
		c, size = c[len(middle):].ticks(m.SizeDecimals)
		levels = append(levels, change{rankedLevel: rankedLevel{sign * price, size}})
		if len(c) < len(next) || string(c[:len(next)]) != next {
			return c.skip(`"}`), levels
		}
	}
}
