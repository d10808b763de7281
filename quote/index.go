package quote

import (
	"time"

	"github.com/paceline/paceline/model"
)

// A quote is known by its client order index, which outlasts a restart. From the top, its 48 bits
// are a tag, an API key's index, a 24-bit serial number and 0xFF. The trader's own indexes end in a
// key's index, which is never 0xFF.
const (
	indexTag   = 0xB7<<40 | 0xFF
	keyShift   = 32
	serialMask = 1<<24 - 1
)

// newIndex returns an index that no known order has. Serial numbers follow the clock, so that they
// also differ from those of orders that the last run left on their way.
func (q *Quoter) newIndex(now time.Time) model.ClientOrderIndex {
	for {
		q.serial = max(q.serial+1, now.UnixMilli())
		i := model.ClientOrderIndex(indexTag | int64(q.account.Keys[0])<<keyShift | q.serial&serialMask<<8)
		if _, taken := q.account.Trader.Order(i); !taken {
			return i
		}
	}
}

// isQuote reports whether an index is that of any quoter's order.
func isQuote(i model.ClientOrderIndex) bool { return i&^(serialMask<<8|0xFF<<keyShift) == indexTag }
