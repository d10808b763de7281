package feed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/paceline/paceline/model"
)

// Fills streams an account's trades, oldest first and each once; see [model.Trade.FillOf]. With
// Config.History it reads whatever the socket missed, during an outage too, and holds later fills
// back until it has. A consumer that is slow loses nothing either. See also [After].
//
// Only the first snapshot has rows: any that the venue sent from before the stream was opened. A
// later one says that the stream has caught up after an error.
func (f *Feed) Fills(a model.AccountIndex, opts ...Option) *Stream[Event[model.Trade]] {
	o := publicAccount.with(opts)
	w := &fillWorker{feed: f, account: a, opened: time.Now(), origin: positionOf(0, f.cfg.Now().Add(-clockError))}
	if o.after > 0 {
		// A fill is new if its id is higher, or if it is made from now on: ids may have started again.
		w.origin = positionOf(o.after, f.cfg.Now().Add(clockError))
	}
	w.cursor, w.fetched, w.due = w.origin, w.origin, w.opened.Add(pollInterval)
	w.readable, w.afterID = w.resumes(), o.after
	w.live = subscribe(f, channel("account_all_trades", a), o, events[fillFrame](&fillDecoder{seen: fillDedup{}}))
	w.out = &fanout[Event[model.Trade]]{mu: &w.live.sub.mu}
	w.reader = w.out.listen(math.MaxInt) // unbounded, since the worker itself waits for room
	w.reader.taken = make(chan struct{}, 1)
	ctx, stop := context.WithCancel(f.alive)
	w.reader.onClose = func() {
		stop()
		w.live.Close()
	}
	if !f.spawn(func() { defer stop(); w.run(ctx) }) {
		w.out.close()
	}
	return &Stream[Event[model.Trade]]{w.reader, f, w.live.sub}
}

// After starts a [Feed.Fills] stream with the fills that follow a trade, such as the last one that
// the program stored before it stopped. Zero means none.
func After(id model.TradeID) Option { return func(o *options) { o.after = id } }

// fillFrame is one frame of an account's fills, as the worker gets it.
type fillFrame struct {
	Event[model.Trade]
	subscribed bool      // it is the venue's snapshot, so fills before it may have been missed
	stamp      time.Time // when the venue sent it, if it says
}

type fillDecoder struct {
	unsequenced
	seen  fillDedup
	at    time.Time
	frame payload
}

func (d *fillDecoder) decode(in input, frames []fillFrame) ([]fillFrame, error) {
	p := &d.frame
	if err := p.decode(in); err != nil {
		return frames, err
	}
	if news := d.seen.add(in, p.Trades); len(news) > 0 || in.restarts() {
		frames = append(frames, fillFrame{Event[model.Trade]{news, p.Snapshot, p.At}, in.restarts(), in.Timestamp()})
	}
	d.at = p.At
	return frames, nil
}

func (d *fillDecoder) snapshot() fillFrame {
	return fillFrame{Event: Event[model.Trade]{Snapshot: true, At: d.at}}
}

var errNoHistory = fmt.Errorf("%w: the feed has no History to read them from", ErrMissed)

// clockError is how far Config.Now may be from the venue's clock.
const clockError = time.Second

// fillWorker produces one consumer's fills. It merges those from the socket with those from the REST history.
type fillWorker struct {
	feed    *Feed
	account model.AccountIndex
	live    *Stream[fillFrame]
	out     *fanout[Event[model.Trade]]
	reader  *Reader[Event[model.Trade]]

	opened  time.Time
	origin  tradePosition // where the stream begins: after the trade that it resumes from, or when it was opened
	cursor  tradePosition // every fill from the origin up to here has been delivered
	fetched tradePosition // the newest of those that came from history
	gap     *fillGap

	afterID model.TradeID // the id given to [After], until a fill has followed it

	socket   socketState
	consumer consumerState

	gotFrame bool             // the socket has brought a frame
	readable bool             // the account's history is known to be ours to read: a read worked, or After was given
	due      time.Time        // of the next read of history, or zero
	read     chan historyRead // nil unless one is under way
}

type socketState uint8

const (
	socketDown socketState = iota
	socketUp
)

// consumerState is what the consumer was last told.
type consumerState uint8

const (
	toldNothing consumerState = iota // or only errors
	toldCurrent
	toldStale
)

func (w *fillWorker) resumes() bool { return w.origin.ID > 0 }

func (w *fillWorker) run(ctx context.Context) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		w.waitForRoom(ctx)
		next, ok, ended := w.live.take()
		switch {
		case ended:
			w.live.sub.locked(func() { w.out.finish(cmp.Or(next.err, ErrClosed)) })
			return
		case ok && next.err != nil:
			w.takeError(next.err)
			continue
		case ok:
			w.take(next.value)
			continue
		}
		timer.Stop()
		if !w.due.IsZero() && w.read == nil && w.feed.cfg.History != nil {
			timer.Reset(time.Until(w.due))
		}
		select {
		case <-w.live.wake:
		case <-timer.C:
			w.startRead(ctx)
		case <-w.overdue():
			w.sendError(stale(errHistoryBehind))
		case read := <-w.read:
			w.read = nil
			if ctx.Err() == nil {
				w.finishRead(read)
			}
		}
	}
}

// waitForRoom waits while the consumer's queue is full. The socket's queue may then overflow in its place,
// which is harmless, since the worker reads what was dropped from history.
func (w *fillWorker) waitForRoom(ctx context.Context) {
	for full := true; full && ctx.Err() == nil; {
		w.live.sub.locked(func() { full = w.reader.load >= w.feed.cfg.Buffer })
		if full {
			select {
			case <-w.reader.taken:
			case <-ctx.Done():
			}
		}
	}
}

func (w *fillWorker) takeError(err error) {
	overflow := errors.Is(err, ErrOverflow)
	if !overflow || w.feed.cfg.History == nil {
		w.sendError(err)
	}
	w.socket = socketDown
	if overflow { // a snapshot follows if the socket is up
		w.openGap(false)
	}
	w.readBy(time.Now().Add(briefOutage))
}

func (w *fillWorker) take(frame fillFrame) {
	first, fills := w.consumer == toldNothing, frame.Rows
	joins := !w.gotFrame // history may have started the stream before the socket did
	w.gotFrame = true
	if frame.Snapshot {
		w.socket = socketUp
	}
	if first {
		w.start(frame)
	} else if frame.subscribed && w.feed.cfg.History == nil {
		w.sendError(errNoHistory)
	}
	if frame.subscribed {
		fills = slices.DeleteFunc(slices.Clone(fills), func(t model.Trade) bool {
			return (first || !t.Time.IsZero()) && !follows(t, w.origin)
		})
	}
	switch {
	case frame.subscribed || joins && w.resumes():
		w.openGap(first && !w.resumes() && time.Since(w.opened) < briefOutage)
	case w.gap != nil && len(fills) > 0:
		w.noteNextFill(fills[0])
	case w.gap == nil && w.socket == socketUp:
		w.due = time.Time{}
	}
	w.forward(fills, frame.At)
	w.announceCaughtUp()
}

// start sends the first snapshot, with any of the venue's rows that are from before the origin.
func (w *fillWorker) start(frame fillFrame) {
	// The snapshot's timestamp dates the opening of the stream more exactly than Config.Now did. The result
	// can still only be too early, which loses no fill.
	opened := frame.stamp.Add(-frame.At.Sub(w.opened)).UnixMilli() - 1
	if gain := opened - w.origin.Milli; gain > 0 && gain < 2*clockError.Milliseconds() {
		w.origin.Milli, w.cursor.Milli = opened, max(opened, w.cursor.Milli)
	}
	var history []model.Trade
	if frame.subscribed && !w.resumes() {
		history = slices.DeleteFunc(slices.Clone(frame.Rows), func(t model.Trade) bool { return follows(t, w.origin) })
	}
	w.consumer = toldCurrent
	w.send(Event[model.Trade]{history, true, cmp.Or(frame.At, time.Now())}, nil)
	if w.socket != socketUp {
		w.sendError(errNoSnapshot)
	}
	if w.resumes() && w.feed.cfg.History == nil {
		w.sendError(errNoHistory)
	}
}

// follows reports whether a trade comes after a position. A position without an id is compared by time alone.
func follows(t model.Trade, p tradePosition) bool {
	if p.ID == 0 {
		p.ID = math.MaxInt64
	}
	return positionOf(t.ID, t.Time).after(p)
}

// forward delivers the socket's fills, less those that history has already brought. During a gap it may hold
// them back instead.
func (w *fillWorker) forward(fills []model.Trade, at time.Time) {
	fills = slices.DeleteFunc(slices.Clone(fills), w.wasFetched)
	if w.gap != nil && w.gap.phase != outOfOrder {
		w.gap.hold(fills, tapBuffers*w.feed.cfg.Buffer)
		return
	}
	for _, t := range fills {
		if p := positionOf(t.ID, t.Time); w.gap != nil {
			w.gap.deliveredEarly[t.ID] = p
		} else {
			w.cursor.advance(p)
		}
	}
	w.deliver(fills, at)
}

func (w *fillWorker) deliver(fills []model.Trade, at time.Time) {
	if len(fills) == 0 {
		return
	}
	if w.consumer == toldNothing {
		w.start(fillFrame{})
	}
	if fills[0].ID <= w.afterID {
		w.sendError(fmt.Errorf("%w: trade %d is new, so %d is not an earlier one of this venue", ErrMissed, fills[0].ID, w.afterID))
	}
	w.afterID = 0
	w.send(Event[model.Trade]{Rows: fills, At: at}, nil)
}

func (w *fillWorker) send(e Event[model.Trade], err error) {
	w.out.send(0, err, func() Event[model.Trade] { return e })
}

func (w *fillWorker) sendError(err error) {
	if w.consumer == toldCurrent {
		w.consumer = toldStale
	}
	w.send(Event[model.Trade]{}, err)
}

// announceCaughtUp follows an error with a snapshot, once the stream has caught up.
func (w *fillWorker) announceCaughtUp() {
	if w.consumer == toldStale && w.socket == socketUp && (w.gap == nil || w.gap.phase != awaitingHistory && len(w.gap.held) == 0) {
		w.consumer = toldCurrent
		w.send(Event[model.Trade]{Snapshot: true, At: time.Now()}, nil)
	}
}
