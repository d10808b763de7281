package feed

import (
	"bytes"

	"github.com/paceline/paceline/model"
)

// decodeUsual reads a book frame that is laid out byte for byte as the venue writes them, and
// reports whether it was. Comparing known text is about twice as fast as tokenising it.
func (u *bookUpdate) decodeUsual(data []byte, m *model.Market) bool {
	c := cursor{data: data}
	c.intAfter(`{"channel":"order_book:`)
	c.intAfter(`","last_updated_at":`)
	c.intAfter(`,"offset":`)
	c.intAfter(`,"order_book":{"code":`)
	u.asks = c.levelsAfter(`,"asks":[`, m, askSign, u.asks[:0])
	u.bids = c.levelsAfter(`],"bids":[`, m, bidSign, u.bids[:0])
	c.intAfter(`],"offset":`)
	u.nonce = c.intAfter(`,"nonce":`)
	u.updatedAt = c.intAfter(`,"last_updated_at":`)
	u.beginNonce = c.intAfter(`,"begin_nonce":`)
	c.intAfter(`},"timestamp":`)
	rest := c.data[c.at:]
	return string(rest) == `,"type":"update/order_book"}` || string(rest) == `,"type":"subscribed/order_book"}`
}

// cursor reads expected text. At anything else it jumps to the end, where nothing matches.
type cursor struct {
	data []byte
	at   int
}

func (c *cursor) fail() { c.at = len(c.data) }

func (c *cursor) skip(text string) bool {
	end := c.at + len(text)
	if end > len(c.data) || string(c.data[c.at:end]) != text {
		return false
	}
	c.at = end
	return true
}

func (c *cursor) intAfter(text string) (n int64) {
	const maxDigits = 18 // so many always fit
	if !c.skip(text) {
		c.fail()
	}
	rest, digits := c.data[c.at:], 0
	for ; digits < len(rest) && rest[digits]-'0' <= 9; digits++ {
		n = n*10 + int64(rest[digits]-'0')
	}
	if c.at += digits; digits == 0 || digits > maxDigits || digits > 1 && rest[0] == '0' {
		c.fail()
	}
	return n
}

// ticks reads up to a closing quote.
func (c *cursor) ticks(decimals int) int64 {
	rest := c.data[c.at:]
	end := max(0, bytes.IndexByte(rest, '"'))
	ticks, err := model.ParseTicks(rest[:end], decimals)
	if c.at += end; err != nil {
		c.fail()
	}
	return ticks
}

func (c *cursor) levelsAfter(text string, m *model.Market, sign int64, levels []rung) []rung {
	if !c.skip(text) {
		c.fail()
	}
	if !c.skip(`{"price":"`) {
		return levels
	}
	for {
		price := c.ticks(m.PriceDecimals)
		if price == 0 || !c.skip(`","size":"`) {
			c.fail()
		}
		levels = append(levels, rung{sign * price, c.ticks(m.SizeDecimals)})
		if !c.skip(`"},{"price":"`) {
			break
		}
	}
	if !c.skip(`"}`) {
		c.fail()
	}
	return levels
}
