package quote

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/tx"
)

const (
	listTimeout = 10 * time.Second // for a list of the account's keys
	listGap     = 3 * time.Second  // between lists, while one is needed
	listEvery   = time.Minute      // while another key's quotes rest, in case it is revoked
)

// owner is who looks after an order.
type owner uint8

const (
	ownerOther   owner = iota // the program's own code, or another program
	ownerUs                   // it bears the mark of one of our keys
	ownerNone                 // it bears the mark of a revoked key, so it is cancelled. To keep it would start a fight with any other quoter that does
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
	case list != nil && (len(list.keys) == 0 || slices.Contains(list.keys, key)):
		return ownerOther
	case list == nil || list.asked.Before(o.Timeline().Live):
		return ownerUnknown
	}
	return ownerNone
}

// findOwners lists the account's keys for as long as there is a quote whose owner is unknown, and now and
// then while there is another key's.
func (q *Quoter) findOwners() {
	found := func(whose owner) bool {
		return slices.ContainsFunc(q.account.Trader.OpenOrders(), func(o *tx.Order) bool { return isQuote(o.ClientIndex()) && q.ownerOf(o) == whose })
	}
	for {
		select {
		case <-q.unowned:
		case <-time.After(listEvery):
			if found(ownerOther) {
				_ = q.listKeys() // the last list stands
			}
		case <-q.cleared.Done():
			return
		}
		for q.cleared.Err() == nil && found(ownerUnknown) {
			q.noteListed(q.listKeys())
			sleep(q.cleared, listGap)
		}
		q.noteListed(nil)
	}
}

func (q *Quoter) listKeys() error {
	ctx, cancel := context.WithTimeout(budget.WithPriority(q.cleared, budget.Order), listTimeout)
	defer cancel()
	asked := time.Now()
	keys, err := q.account.ListKeys(ctx)
	if err != nil {
		return fmt.Errorf("no quote is added until the API keys are listed, as another key's quotes may be left over: %w", err)
	}
	q.keyList.Store(&keyList{keys, asked})
	signal(q.news)
	return nil
}

// noteListed keeps the result of a list that quotes wait for, and logs the first failure of a run.
func (q *Quoter) noteListed(err error) {
	if before := *q.listErr.Swap(&err); before == nil && err != nil && q.cleared.Err() == nil {
		q.account.Log.Warn().Err(err).Msg("the quoter cannot list the API keys, and keeps trying")
	}
}
