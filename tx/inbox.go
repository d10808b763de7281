package tx

import (
	"cmp"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx/internal/life"
	"github.com/paceline/paceline/tx/internal/nonce"
	"github.com/paceline/paceline/tx/sign"
)

// streams is how far each of the account's streams can be believed.
type streams struct {
	orders, positions, txs stream
	late                   bool // news of a send is so late that they may be dead, and a probe has yet to tell

	probedAt, reopenedAt time.Time
}

type streamState uint8

const (
	streamDown   streamState = iota // until its next snapshot
	streamLive                      // it has shown every change since its snapshot
	streamBehind                    // a read has shown a change that it has not
)

type stream struct {
	state   streamState
	since   time.Time // when it entered the state
	stretch nonce.Watch
	spoke   bool      // it has carried an update, so its silence means something
	mark    time.Time // the venue's time of the change that it is behind
}

func (s *stream) live() bool { return s.state == streamLive }

// wouldShow reports whether the stream would have shown an attempt, had that been executed.
func (s *stream) wouldShow(at *attempt) bool { return s.live() && s.spoke && !at.Tx.at.Before(s.since) }

func (s *stream) watch() nonce.Watch {
	if s.state == streamDown {
		return 0
	}
	return s.stretch
}

func (s *stream) enter(state streamState) {
	if s.state != state {
		s.state, s.since = state, time.Now()
	}
}

// never is a time that no update reaches, for a stream that only a snapshot can put right.
var never = time.Unix(1<<40, 0)

// missed records that the stream has not shown a change that the venue made at some time.
func (s *stream) missed(at time.Time) {
	if s.enter(streamBehind); at.After(s.mark) {
		s.mark = at
	}
}

// heard records a snapshot, or an update as of one of the venue's times.
func (s *stream) heard(snapshot bool, at time.Time) {
	if s.spoke = s.spoke || !snapshot; snapshot {
		s.stretch++
	}
	if snapshot || s.state == streamBehind && !at.Before(s.mark) {
		s.enter(streamLive)
		s.mark = time.Time{}
	}
}

// checkStreams has the streams' socket tested if news is overdue, and the streams opened afresh if
// one stays behind. It frees the lock meanwhile.
func (t *Trader) checkStreams(now time.Time) {
	const verdict = 10 * time.Second // by which a probe has had one
	s, probe := &t.streams, false
	s.late = false
	expect := func(sent, due time.Time) {
		probe = probe || due.After(s.probedAt) && !now.Before(due)
		s.late = s.late || sent.After(s.txs.since) && now.Sub(due) > newsWait && now.Sub(due) < verdict
	}
	for _, k := range t.keys {
		for _, at := range k.nonces.Tickets() {
			if at.Fate.MayExecute() && !at.Tx.action.done {
				expect(at.Tx.at, cmp.Or(at.Tx.due, at.Tx.at.Add(newsWait)))
			}
		}
	}
	for o := range t.orders.open { // one stream can be dead and another not
		for _, a := range [...]*Action{o.placed, o.modified} {
			if a != nil && a.succeeded() && now.Sub(a.timeline.Ended) < verdict && !o.shows(a) {
				expect(a.timeline.Admitted, a.timeline.Ended.Add(time.Second))
			}
		}
	}
	if s.orders.live() && t.orders.any(func(o *Order) bool { return t.mayHaveFilledUnseen(o, now) }) {
		s.orders.missed(never)
	}
	if t.positions.awaited(now.Add(-time.Second)) {
		probe, s.late = probe || now.Sub(s.probedAt) > verdict, s.late || t.positions.awaited(now.Add(-2*newsWait))
	}
	if probe && s.orders.state != streamDown {
		s.probedAt = now
		t.unlocked(t.cfg.Probe)
	}
	behind := func(s *stream) bool { return s.state == streamBehind && now.Sub(s.since) > newsWait }
	if (behind(&s.orders) || behind(&s.positions) || behind(&s.txs)) && now.Sub(s.reopenedAt) > verdict {
		s.reopenedAt = now
		t.unlocked(t.cfg.Resubscribe)
	}
}

// mayHaveFilledUnseen reports whether a fill of the order would explain a change of position that nothing has.
func (t *Trader) mayHaveFilledUnseen(o *Order, now time.Time) bool {
	since, unexplained := t.positions.unexplained(o.state.Market, o.state.Side)
	return unexplained && o.phase == life.Live && now.Sub(since) > 2*newsWait &&
		since.After(t.streams.orders.since) && since.After(t.streams.positions.since) &&
		!t.orders.any(func(other *Order) bool {
			return other.state.Market == o.state.Market && (other.phase >= life.Missing || other.state.Type == model.TWAPOrder)
		})
}

// Inbox is where a trader takes in the account's streams. Its methods never wait.
type Inbox struct{ t *Trader }

// InboxOf returns a trader's inbox. lighter.Connect feeds it.
func InboxOf(t *Trader) Inbox { return Inbox{t} }

// Orders takes in changed orders, or a snapshot of the open ones.
func (in Inbox) Orders(rows []model.Order, snapshot bool) {
	t, now := in.t, time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.kick()
	stream := &t.streams.orders
	if !snapshot {
		for i := range rows {
			stream.heard(false, rows[i].TransactionTime)
			t.observe(&rows[i], fromUpdate, now)
		}
		return
	}
	stream.heard(true, now)
	for i := range rows {
		t.observe(&rows[i], fromSnapshot, now)
	}
	for o := range t.orders.open {
		switch o.lookups = (backoff{}); {
		case o.watched == stream.stretch:
		case o.phase == life.Live && o.watched != 0: // the stream had shown it, so the snapshot is not too old to have it
			o.move(life.Remove)
			t.reconciler.droppedAt = now
		default:
			o.move(life.Omit)
		}
	}
	t.halt.wake()
}

// Positions takes in changed positions, or a snapshot of them all.
func (in Inbox) Positions(rows []model.Position, snapshot bool) {
	in.t.mu.Lock()
	defer in.t.mu.Unlock()
	if snapshot { // one that is behind may be so in any market
		in.t.streams.positions.heard(true, time.Time{})
	}
	in.t.positions.take(rows, snapshot)
}

// Txs takes in the outcomes of transactions, other programs' too.
func (in Inbox) Txs(rows []model.Tx, snapshot bool) {
	t := in.t
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.kick()
	w := t.streams.txs.watch()
	if t.streams.txs.heard(snapshot, time.Time{}); snapshot {
		w = 0
	}
	byNonce := func(a, b model.Tx) int { return cmp.Compare(a.Nonce, b.Nonce) }
	if !slices.IsSortedFunc(rows, byNonce) {
		rows = slices.SortedStableFunc(slices.Values(rows), byNonce)
	}
	for i := range rows {
		tx := &rows[i]
		hash := parseHash(tx.Hash)
		if at := t.attempts[hash]; at != nil {
			t.report(at, tx, w)
			continue
		}
		if !t.hashesAgree || hash == (sign.Hash{}) || tx.Status < model.TxExecuted || tx.Account != t.cfg.Account {
			continue
		}
		if tx.Type == consts.TxCancelAll && !snapshot && !t.deadMan.wanted.IsZero() && t.deadMan.clearedBy(tx) {
			t.switchCleared()
		}
		for _, k := range t.keys {
			if k.Index == tx.KeyIndex {
				k.nonces.Executed(tx.Nonce, nil, w)
				t.review(k)
			}
		}
	}
}

// Outage says that the order stream is down until its next snapshot.
func (in Inbox) Outage() { in.down(&in.t.streams.orders) }

// PositionOutage says the same of the position stream.
func (in Inbox) PositionOutage() { in.down(&in.t.streams.positions) }

// TxOutage says the same of the stream of transactions.
func (in Inbox) TxOutage() { in.down(&in.t.streams.txs) }

func (in Inbox) down(s *stream) {
	in.t.mu.Lock()
	defer in.t.mu.Unlock()
	s.enter(streamDown)
}

// Stale reports whether orders or positions may be more than 5 s out of date: a stream is down, as
// both are for a moment after the start, or has missed something that is still being looked up.
// What the trader shows then comes from reads over REST.
func (t *Trader) Stale() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	return t.closed || t.streams.late || !t.streams.orders.live() || !t.streams.positions.live() || t.orders.any(func(o *Order) bool {
		// One that history has lacked for a minute, and that nothing has confirmed, was never placed.
		return o.phase >= life.Missing && (o.arrived() || o.searched == 0 || now.Sub(o.since) < time.Minute)
	})
}

// parseHash returns the zero hash for text that is not one.
func parseHash(text string) (h sign.Hash) {
	if b, err := hex.DecodeString(strings.TrimPrefix(text, "0x")); err == nil && len(b) == len(h) {
		h = sign.Hash(b)
	}
	return h
}
