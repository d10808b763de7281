package budget

import (
	"cmp"
	"math"
	"slices"

	"github.com/paceline/paceline/consts"
)

// OrderRate returns how many single orders a minute has room for beside the reserves, if nothing else
// is sent. It is lower while a refusal has cut the share. [Account.Headroom] says how many are left.
func (a *Account) OrderRate() int {
	c, n, err := a.sendClass(Order, HTTP, []consts.TxType{consts.TxCreateOrder})
	if err != nil {
		return 0
	}
	rate := float64(math.MaxInt32)
	for _, t := range slices.Concat(c.requests, c.types) {
		orders := (cmp.Or(t.bucket.shrunk.Load(), t.stated.limit) - t.reserve) / t.units(n)
		rate = min(rate, float64(orders)*float64(consts.Period)/float64(t.stated.period))
	}
	return max(int(rate), 0)
}
