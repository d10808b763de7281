package budget

import (
	"errors"
	"fmt"
	"slices"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/ratelimit"
)

// maxTypeLimitedClasses bounds the classes that an account keeps, since batches can mix types in endless ways.
const maxTypeLimitedClasses = 256

// typeLimitedSend identifies the class of a send that has types with limits of their own: by its priority,
// transport and sorted types.
type typeLimitedSend struct {
	priority Priority
	via      Via
	types    [consts.MaxBatch]consts.TxType
	length   int
}

// sendClass returns the class of a send, and how many of its transactions the default per-type limit counts.
func (a *Account) sendClass(p Priority, via Via, types []consts.TxType) (*class, int64, error) {
	t := a.classes.Load()
	switch {
	case t.transactions == nil:
		return nil, 0, errors.New("a transaction needs the account of its L1 address")
	case len(types) == 0 || len(types) > consts.MaxBatch:
		return nil, 0, fmt.Errorf("a send carries 1 to %d transactions, not %d", consts.MaxBatch, len(types))
	}
	var n int64
	typeLimited := false
	for _, txType := range types {
		if t.ownRate[txType] {
			typeLimited = true
		} else if !t.tier.HighVolume() || !txType.Trades() {
			n++
		}
	}
	if t.limits.BatchCountsOnce {
		n = min(n, 1)
	}
	switch {
	case typeLimited:
		c, err := a.typeLimitedClass(t, typeLimitedSend{priority: p.clamped(), via: via}, types, n)
		return c, n, err
	case n == 0:
		return t.send[via].at(p), 0, nil
	}
	return t.counted[via].at(p), n, nil
}

// typeLimitedClass returns the class of a send that carries types with limits of their own.
func (a *Account) typeLimitedClass(t *accountClasses, send typeLimitedSend, types []consts.TxType, counted int64) (*class, error) {
	send.length = len(types)
	slices.Sort(send.types[:copy(send.types[:], types)])
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	if c := t.typeLimited[send]; c != nil {
		return c, nil
	}
	c, err := a.openTypeLimitedClass(t, a.budget.newSendClass(send.priority, send.via), types, counted)
	if err == nil && len(t.typeLimited) < maxTypeLimitedClasses {
		t.typeLimited[send] = c
	}
	return c, err
}

func (a *Account) openTypeLimitedClass(t *accountClasses, c *class, types []consts.TxType, counted int64) (*class, error) {
	t.chargeSend(c)
	if counted > 0 {
		t.chargeTransactions(c, counted)
	}
	counts := map[consts.TxType]int64{}
	for _, txType := range types {
		if counts[txType] == 0 || !t.limits.BatchCountsOnce {
			counts[txType]++
		}
	}
	for txType, count := range counts {
		for _, rate := range t.limits.Types[txType] {
			f := perMinute(rate.Count, 0)
			f.period = rate.Per
			b := a.bucket(t, typeBucketName(txType, rate), f)
			if count > rate.Count {
				return nil, &ratelimit.LimitError{Limit: b.name, Reason: ratelimit.ErrBadCost}
			}
			c.types = append(c.types, c.charge(b, count, 0))
		}
	}
	return c, c.openForRequests()
}

func typeBucketName(t consts.TxType, rate consts.Rate) string {
	return fmt.Sprintf("type-%d-per-%v", t, rate.Per)
}
