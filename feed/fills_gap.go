package feed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/ratelimit"
	"github.com/paceline/paceline/rest"
)

const (
	briefOutage  = 2 * time.Second  // history is first read this long into an outage, or when it ends
	pollInterval = 10 * time.Second // between reads of history during a longer outage
	historyLag   = 30 * time.Second // how long later fills wait for a history that trails the socket, or is refused
	maxGapAge    = 10 * time.Minute // how long they wait for a history that fails
)

var errHistoryBehind = errors.New("the venue's history is behind its stream")

// fillGap is a time in which the socket may have missed fills. History may trail the socket, so the gap is
// known to be closed only once history contains a fill that the socket brought after it.
type fillGap struct {
	phase gapPhase
	ended time.Time
	// firstSubscribe marks the short gap between opening the stream and its first snapshot. That seldom hides
	// a fill, so no error is reported if the account's history is not ours to read.
	firstSubscribe bool
	nextFill       tradePosition // the first fill that the socket brought after the gap, if any
	nextFillAt     time.Time
	held           []model.Trade
	deliveredEarly map[model.TradeID]tradePosition // the socket's fills that went out before the gap was closed
}

// gapPhase says what happens to the socket's fills while a gap is open.
type gapPhase uint8

const (
	awaitingHistory gapPhase = iota // they are held back, and history has not answered yet
	historyBehind                   // they are held back until history has caught up with them
	outOfOrder                      // they are delivered, having waited long enough; older ones from history then come out of order
)

func (g *fillGap) hold(fills []model.Trade, limit int) {
	g.held = append(g.held, fills...)
	if excess := len(g.held) - limit; excess > 0 { // the oldest are dropped, so history must now reach past them
		g.held = g.held[excess:]
		if g.nextFill.ID > 0 {
			g.nextFill.advance(positionOf(g.held[0].ID, g.held[0].Time))
		}
	}
}

// openGap notes that fills before now may have been missed.
func (w *fillWorker) openGap(firstSubscribe bool) {
	if w.feed.cfg.History == nil {
		return
	}
	g := &fillGap{ended: time.Now(), firstSubscribe: firstSubscribe, deliveredEarly: map[model.TradeID]tradePosition{}}
	if w.gap != nil {
		g.held, g.deliveredEarly = w.gap.held, w.gap.deliveredEarly
	}
	w.gap, w.due = g, g.ended
}

// overdue returns a channel that fires when fills have been held back long enough to tell the consumer that
// the stream is stale.
func (w *fillWorker) overdue() <-chan time.Time {
	if g := w.gap; g != nil && len(g.held) > 0 && w.consumer == toldCurrent {
		return time.After(time.Until(cmp.Or(g.nextFillAt, g.ended).Add(briefOutage)))
	}
	return nil
}

func (w *fillWorker) noteNextFill(t model.Trade) {
	if g := w.gap; g.nextFill.ID == 0 {
		g.nextFill, g.nextFillAt = positionOf(t.ID, t.Time), time.Now()
		w.readBy(g.nextFillAt)
	}
}

func (w *fillWorker) readBy(due time.Time) {
	if w.due.IsZero() || due.Before(w.due) {
		w.due = due
	}
}

type historyRead struct {
	gap   *fillGap // the one that had ended when the read began
	began time.Time
	fills []model.Trade // after the cursor, newest first
	older tradePosition // the newest trade that is not after the cursor, or zero if history ended first
	err   error
}

func (w *fillWorker) startRead(ctx context.Context) {
	read, cursor, done := historyRead{gap: w.gap, began: time.Now()}, w.cursor, make(chan historyRead, 1)
	w.due, w.read = time.Time{}, done
	w.feed.running.Go(func() {
		ctx, cancel := context.WithTimeout(budget.WithPriority(ctx, budget.Normal), maxGapAge)
		defer cancel()
		for t, err := range w.feed.cfg.History(ctx, rest.TradeFilter{Account: &w.account}) {
			read.err = err
			if err != nil || t.ID == cursor.ID || !follows(t, cursor) {
				read.older = positionOf(t.ID, t.Time)
				break
			}
			read.fills = append(read.fills, t)
		}
		done <- read
	})
}

func (w *fillWorker) finishRead(read historyRead) {
	if read.err == nil {
		w.readable = true
		w.takeHistory(read)
	}
	if g := w.gap; g != nil && g == read.gap {
		w.reviewGap(g, read)
	}
	if w.socket == socketDown {
		w.readBy(time.Now().Add(pollInterval))
	}
	w.announceCaughtUp()
}

// takeHistory delivers the fills of a read that the socket has not.
func (w *fillWorker) takeHistory(read historyRead) {
	if w.resumes() && read.older.ID == w.origin.ID { // use the stored trade's own time, which is right even if Config.Now is not
		w.origin.advance(read.older)
		w.fetched.advance(read.older)
		w.cursor.advance(read.older)
	}
	fills := slices.DeleteFunc(read.fills, func(t model.Trade) bool { return !follows(t, w.cursor) })
	slices.SortFunc(fills, func(a, b model.Trade) int { return cmp.Compare(a.ID, b.ID) })
	if read.older.ID == 0 && w.cursor.ID > 0 && len(fills) > 0 {
		w.sendError(fmt.Errorf("%w: the venue's history does not reach back to trade %d", ErrMissed, w.cursor.ID))
	}
	if w.cursor.ID == 0 && read.began.Sub(w.opened) >= historyLag {
		w.cursor.ID = read.older.ID // from now on compare by id, which is right even if the venue's clock jumps
	}
	for _, t := range fills {
		w.fetched.advance(positionOf(t.ID, t.Time))
		w.cursor.advance(w.fetched)
	}
	if g := w.gap; g != nil {
		g.held = slices.DeleteFunc(g.held, w.wasFetched)
		fills = slices.DeleteFunc(fills, func(t model.Trade) bool { return g.deliveredEarly[t.ID].ID != 0 })
	}
	w.deliver(fills, time.Now())
}

func (w *fillWorker) wasFetched(t model.Trade) bool {
	return w.fetched.ID > 0 && !follows(t, w.fetched)
}

// reviewGap closes a gap after a read, or plans the next.
func (w *fillWorker) reviewGap(g *fillGap, read historyRead) {
	waited, trailed := time.Since(g.ended), time.Since(cmp.Or(g.nextFillAt, g.ended))
	switch hasNextFill := g.nextFill.ID > 0; {
	case hasNextFill && w.fetched.ID > 0 && !g.nextFill.after(w.fetched):
		w.closeGap()
		return
	case w.refusedForGood(read.err) && g.firstSubscribe:
		w.closeGap()
		return
	case w.refusedForGood(read.err) && waited >= historyLag || hasNextFill && trailed >= maxGapAge && w.socket == socketUp && !lacksBudget(read.err):
		w.sendError(fmt.Errorf("%w: %w", ErrMissed, cmp.Or(read.err, errHistoryBehind)))
		w.closeGap()
		return
	case hasNextFill || read.err != nil:
		w.readBy(time.Now().Add(min(max(trailed/2, time.Second), historyLag)))
	case waited < briefOutage:
		w.readBy(g.ended.Add(2 * briefOutage))
	case read.began.Sub(g.ended) < historyLag:
		w.readBy(g.ended.Add(historyLag))
	}

	switch {
	case read.err == nil && read.began.Sub(g.ended) >= historyLag:
		w.release()
	case read.err == nil:
		g.phase = max(g.phase, historyBehind)
	case g.phase != outOfOrder && w.consumer == toldCurrent:
		w.sendError(stale(fmt.Errorf("reading missed fills: %w", read.err)))
	}
}

// refusedForGood reports whether retrying a read is pointless. A refused token counts only if history has
// never been readable, as with someone else's account.
func (w *fillWorker) refusedForGood(err error) bool {
	if errors.Is(err, model.ErrBadToken) || errors.Is(err, model.ErrBadKey) {
		return !w.readable
	}
	return errors.Is(err, model.ErrRefused) && !errors.Is(err, model.ErrThrottled)
}

// lacksBudget reports whether a read failed for a rate limit, which says nothing against history.
func lacksBudget(err error) bool {
	return errors.Is(err, model.ErrThrottled) || errors.Is(err, ratelimit.ErrLimited)
}

// release delivers the fills that were held back, and holds no more.
func (w *fillWorker) release() {
	held := w.gap.held
	w.gap.phase, w.gap.held = outOfOrder, nil
	slices.SortStableFunc(held, func(a, b model.Trade) int { return cmp.Compare(a.ID, b.ID) })
	w.forward(held, time.Now())
}

func (w *fillWorker) closeGap() {
	w.release()
	for _, p := range w.gap.deliveredEarly {
		w.cursor.advance(p)
	}
	w.gap, w.due = nil, time.Time{}
}
