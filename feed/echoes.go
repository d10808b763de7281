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
	// maxEchoAge is longer than a socket can be behind without being given up.
	maxEchoAge = 2 * time.Minute
)

// echoes merges two copies of rows that have no sequence number. The first copy to bring a row
// serves it, and the other then owes an echo of it, which is dropped when it comes.
type echoes[T any] struct {
	// same says whether two servers mean the same row. The default is that it is equal throughout.
	same func(a, b *T) bool
	// newer, if set, says whether a is a later state than b of the same thing. It keeps a state
	// that one server skipped from being served out of turn.
	newer  func(a, b *T) bool
	owed   [maxCopies][]echo[T]
	served []echo[T] // lately, by either copy
}

type echo[T any] struct {
	row *T
	at  time.Time
}

// sift returns the rows of a frame that the other copy has not served.
func (e *echoes[T]) sift(in input, rows []T) []T {
	if !in.redundant {
		return rows
	}
	mine, theirs := &e.owed[in.copy], &e.owed[otherCopy(in.copy)]
	expire(theirs, in.At.Add(-maxEchoAge))
	expire(&e.served, in.At.Add(-maxEchoAge))
	switch {
	case in.restarts():
		*mine, *theirs, e.served = nil, nil, nil
		return rows
	case in.snapshot():
		// It may bring again any row since its subscribe, even one that the socket it replaces served.
		*mine = slices.Clone(e.served)
		expire(mine, in.asked)
		return nil
	}
	expire(mine, in.asOf.Add(-serverSkew))
	news := rows[:0]
	for i := range rows {
		if !e.settle(mine, &rows[i]) && !in.early {
			served := echo[T]{new(rows[i]), in.At}
			news, *theirs, e.served = append(news, rows[i]), append(*theirs, served), append(e.served, served)
		}
	}
	return news
}

// settle reports whether a row is no news, and strikes it off if it was owed.
func (e *echoes[T]) settle(owed *[]echo[T], row *T) bool {
	i := slices.IndexFunc(*owed, func(o echo[T]) bool {
		if e.same != nil {
			return e.same(o.row, row)
		}
		return reflect.DeepEqual(o.row, row)
	})
	if i < 0 {
		return e.newer != nil && slices.ContainsFunc(*owed, func(o echo[T]) bool { return e.newer(o.row, row) })
	}
	copy((*owed)[1:], (*owed)[:i]) // it is nearly always the first
	*owed = (*owed)[1:]
	return true
}

// expire forgets the echoes that were owed before a time.
func expire[T any](owed *[]echo[T], before time.Time) {
	for len(*owed) > 0 && (*owed)[0].at.Before(before) {
		*owed = (*owed)[1:]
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
