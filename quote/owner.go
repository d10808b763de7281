package quote

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/tx"
)

// A list of the account's keys is waited for up to listTimeout, and asked for again no sooner than listGap after.
const listTimeout, listGap = 10 * time.Second, 3 * time.Second

// owner is who looks after an order.
type owner uint8

const (
	ownerOther   owner = iota // the program's own code, or another program
	ownerUs                   // it bears the mark of one of our keys, or of a revoked key, which no program can use
	ownerUnknown              // it bears another key's mark, and that key may have been revoked
)

// keyList is the account's keys at some time, or later. It is empty if the venue does not say.
type keyList struct {
	keys  []uint8
	asked time.Time
}

// ownerOf says whose an order is. A key counts as revoked only if a list that is newer than the
// order lacks it. An older list would also lack a key that has been added since.
func (q *Quoter) ownerOf(o *tx.Order) owner {
	key, list := uint8(o.ClientIndex()>>keyShift), q.keyList.Load()
	switch {
	case !isQuote(o.ClientIndex()):
		return ownerOther
	case slices.Contains(q.account.Keys, key):
		return ownerUs
	case q.account.ListKeys == nil, list != nil && (len(list.keys) == 0 || slices.Contains(list.keys, key)):
		return ownerOther
	case list == nil || list.asked.Before(o.Timeline().Live):
		return ownerUnknown
	}
	return ownerUs
}

// findOwners lists the account's keys for as long as there is a quote whose owner is unknown.
func (q *Quoter) findOwners() {
	unknown := func(o *tx.Order) bool { return q.ownerOf(o) == ownerUnknown }
	for {
		select {
		case <-q.unowned:
		case <-q.cleared.Done():
			return
		}
		for q.cleared.Err() == nil && slices.ContainsFunc(q.account.Trader.OpenOrders(), unknown) {
			q.listKeys()
			sleep(q.cleared, listGap)
		}
		q.listErr.Store(new(error))
	}
}

func (q *Quoter) listKeys() {
	ctx, cancel := context.WithTimeout(budget.WithPriority(q.cleared, budget.Order), listTimeout)
	defer cancel()
	asked := time.Now()
	keys, err := q.account.ListKeys(ctx)
	if err == nil {
		q.keyList.Store(&keyList{keys, asked})
		signal(q.news)
	} else {
		err = fmt.Errorf("no quote is added until the API keys are listed, as another key's quotes may be left over: %w", err)
	}
	if before := *q.listErr.Swap(&err); before == nil && err != nil && q.cleared.Err() == nil {
		q.account.Log.Warn().Err(err).Msg("the quoter cannot list the API keys, and keeps trying")
	}
}
