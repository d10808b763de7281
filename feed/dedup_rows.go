package feed

import (
	"reflect"
	"slices"
	"time"

	"github.com/paceline/paceline/model"
)

const (
	// serverSkew is how much later than another a server may send the same row.
	serverSkew = 5 * time.Second
	// maxRepeatAge is longer than a socket can be behind without being given up.
	maxRepeatAge = 2 * time.Minute
)

// rowDedup merges two copies of rows that have no sequence number. A row is served by the first copy to bring
// it. It is then expected from the other copy, and dropped when it comes.
type rowDedup[T any] struct {
	// same reports whether two servers mean the same row. The default compares every field.
	same func(a, b *T) bool
	// newer, if set, says whether a is a later state than b of the same thing. It keeps a state
	// that one server skipped from being served out of turn.
	newer    func(a, b *T) bool
	expected [maxCopies][]servedRow[T]
	served   []servedRow[T] // the rows that either copy served within maxRepeatAge
}

type servedRow[T any] struct {
	row *T
	at  time.Time
}

// dropRepeats returns the rows of a frame that the other copy has not served.
func (e *rowDedup[T]) dropRepeats(in input, rows []T) []T {
	if !in.redundant {
		return rows
	}
	mine, theirs := &e.expected[in.copy], &e.expected[otherCopy(in.copy)]
	expire(theirs, in.At.Add(-maxRepeatAge))
	expire(&e.served, in.At.Add(-maxRepeatAge))
	switch {
	case in.restarts():
		*mine, *theirs, e.served = nil, nil, nil
		return rows
	case in.snapshot():
		// A copy is joining. It may bring any row since its subscribe, even one that was served from the
		// connection it replaces.
		*mine = slices.Clone(e.served)
		expire(mine, in.subscribedAt)
		return nil
	}
	expire(mine, in.asOf.Add(-serverSkew))
	news := rows[:0]
	for i := range rows {
		if !e.isRepeat(mine, &rows[i]) && !in.early {
			served := servedRow[T]{new(rows[i]), in.At}
			news, *theirs, e.served = append(news, rows[i]), append(*theirs, served), append(e.served, served)
		}
	}
	return news
}

// isRepeat reports whether a row has been served, or is older than one that has. If the row was expected, it
// is taken off the list.
func (e *rowDedup[T]) isRepeat(expected *[]servedRow[T], row *T) bool {
	i := slices.IndexFunc(*expected, func(o servedRow[T]) bool {
		if e.same != nil {
			return e.same(o.row, row)
		}
		return reflect.DeepEqual(o.row, row)
	})
	if i < 0 {
		return e.newer != nil && slices.ContainsFunc(*expected, func(o servedRow[T]) bool { return e.newer(o.row, row) })
	}
	copy((*expected)[1:], (*expected)[:i]) // cheap, since i is nearly always 0
	*expected = (*expected)[1:]
	return true
}

// expire removes the rows that were served before a time.
func expire[T any](expected *[]servedRow[T], before time.Time) {
	for len(*expected) > 0 && (*expected)[0].at.Before(before) {
		*expected = (*expected)[1:]
	}
}

// sameOrder compares what can change in an order. Its other fields are fixed, or follow from these.
func sameOrder(a, b *model.Order) bool {
	return a.Index == b.Index && a.Version == b.Version && a.TransactionTime.Equal(b.TransactionTime) &&
		a.Status == b.Status && a.TriggerStatus == b.TriggerStatus && a.Price.Equal(b.Price) && a.TriggerPrice.Equal(b.TriggerPrice) &&
		a.Size.Equal(b.Size) && a.Remaining.Equal(b.Remaining) && a.Filled.Equal(b.Filled)
}

func newerOrder(a, b *model.Order) bool {
	return a.Index == b.Index && (a.Final() || a.TransactionTime.After(b.TransactionTime))
}

// samePosition leaves out what follows the mark price, which each server may read at its own moment.
func samePosition(a, b *model.Position) bool {
	return a.Market == b.Market && a.Size.Equal(b.Size) && a.Sign == b.Sign && a.EntryPrice.Equal(b.EntryPrice) &&
		a.RealizedPnL.Equal(b.RealizedPnL) && a.FundingPaid.Equal(b.FundingPaid) && a.Discount.Equal(b.Discount) &&
		a.MarginMode == b.MarginMode && a.AllocatedMargin.Equal(b.AllocatedMargin) && a.InitialMarginPercent.Equal(b.InitialMarginPercent) &&
		a.OpenOrders == b.OpenOrders && a.PendingOrders == b.PendingOrders && a.TiedOrders == b.TiedOrders
}

func newerCandle(a, b *model.Candle) bool {
	return a.Time.After(b.Time) || a.Time.Equal(b.Time) && (a.Volume.GreaterThan(b.Volume) || a.Samples > b.Samples)
}
