package feed

import (
	"encoding/binary"
	"math/bits"

	"github.com/paceline/paceline/model"
)

// decodeUsual reads a book frame that is laid out byte for byte as the venue writes them, and
// reports whether it was. Comparing known text is several times as fast as tokenising it.
func (u *bookUpdate) decodeUsual(data []byte, m *model.Market) bool {
	if uint(m.PriceDecimals) > wordDigits || uint(m.SizeDecimals) > wordDigits {
		return false
	}
	c := cursor(data)
	c, _ = c.past(`{"channel":"order_book:`).integer()
	c, _ = c.past(`","last_updated_at":`).integer()
	c, _ = c.past(`,"offset":`).integer()
	c, _ = c.past(`,"order_book":{"code":`).integer()
	c, u.asks = c.past(`,"asks":[`).levels(m, askSign, u.asks[:0])
	c, u.bids = c.past(`],"bids":[`).levels(m, bidSign, u.bids[:0])
	c, _ = c.past(`],"offset":`).integer()
	c, u.nonce = c.past(`,"nonce":`).integer()
	c, u.updatedAt = c.past(`,"last_updated_at":`).integer()
	c, u.beginNonce = c.past(`,"begin_nonce":`).integer()
	c, _ = c.past(`},"timestamp":`).integer()
	return string(c) == `,"type":"update/order_book"}` || string(c) == `,"type":"subscribed/order_book"}`
}

// cursor is the rest of a frame. At anything unexpected it becomes empty, and then nothing matches.
type cursor []byte

func (c cursor) has(text string) bool { return len(c) >= len(text) && string(c[:len(text)]) == text }

func (c cursor) past(text string) cursor {
	if !c.has(text) {
		return nil
	}
	return c[len(text):]
}

const wordDigits = 8

var powersOfTen = [wordDigits + 1]int64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8}

// word returns the next eight bytes, with a digit as its value. Every number has so many after it.
func (c cursor) word() uint64 {
	if len(c) < wordDigits {
		return 1<<64 - 1
	}
	return binary.LittleEndian.Uint64(c) ^ 0x3030303030303030
}

// leadingDigits counts the bytes of a word before the first that is above 9.
func leadingDigits(word uint64) int {
	return bits.TrailingZeros64(((word+0x7676767676767676)|word)&0x8080808080808080) >> 3
}

// valueOf returns the number in the first n digits of a word, by joining neighbours three times.
func valueOf(word uint64, n int) int64 {
	word <<= uint(64 - 8*n)
	word = word * (10<<8 + 1) >> 8 & 0x00ff00ff00ff00ff
	word = word * (100<<16 + 1) >> 16 & 0x0000ffff0000ffff
	return int64(word * (10000<<32 + 1) >> 32)
}

// integer reads up to 16 digits, which is a time in microseconds.
func (c cursor) integer() (cursor, int64) {
	word := c.word()
	n := leadingDigits(word)
	if n == 0 || n > 1 && c[0] == '0' {
		return nil, 0
	}
	if n < wordDigits {
		return c[n:], valueOf(word, n)
	}
	next := c[wordDigits:].word()
	n = leadingDigits(next)
	return c[wordDigits+n:], valueOf(word, wordDigits)*powersOfTen[n] + valueOf(next, n)
}

// ticks reads a decimal with up to eight digits on each side of its point.
func (c cursor) ticks(decimals int) (cursor, int64) {
	word := c.word()
	n := leadingDigits(word)
	if n == 0 || n == len(c) {
		return nil, 0
	}
	ticks := valueOf(word, n)
	if c[n] != '.' {
		return c[n:], ticks * powersOfTen[decimals]
	}
	c = c[n+1:]
	word = c.word()
	if n = leadingDigits(word); n == decimals { // as it nearly always is, so the processor can read on
		return c[decimals:], ticks*powersOfTen[decimals] + valueOf(word, decimals)
	}
	if n > decimals {
		return nil, 0
	}
	return c[n:], (ticks*powersOfTen[n] + valueOf(word, n)) * powersOfTen[decimals-n]
}

// levels spells out its comparisons, which the compiler then makes without a call.
func (c cursor) levels(m *model.Market, sign int64, levels []change) (cursor, []change) {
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
		levels = append(levels, change{rung: rung{sign * price, size}})
		if len(c) < len(next) || string(c[:len(next)]) != next {
			return c.past(`"}`), levels
		}
	}
}
