package tx

import (
	"cmp"
	"slices"
	"time"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx/internal/life"
	"github.com/paceline/paceline/tx/internal/nonce"
)

// A dead socket is found within probeTime of a probe, and within keepaliveTime without one.
const probeTime, keepaliveTime = 10 * time.Second, time.Minute

// suspectFor is how long the streams stay suspect after late news, which may have more behind it. By
// then the probe for that news has shown whether their socket is behind.
const suspectFor = snapshotLag - newsWait

// never is a time that no update reaches, for a stream that only a snapshot can put right.
var never = time.Unix(1<<40, 0)

type streamState uint8

const (
	streamDown   streamState = iota // until its next snapshot
	streamLive                      // it has shown every change since its snapshot
	streamBehind                    // there is evidence of a change that it has not shown
)

// stream is how far one of the account's streams can be believed.
type stream struct {
	state  streamState
	since  time.Time // when it entered the state
	epoch  nonce.Epoch
	spoke  bool      // it has carried an update, so its silence means something
	behind time.Time // the venue's time of the change that it has not shown
}

func (s *stream) live() bool { return s.state == streamLive }

// wouldShow reports whether the stream would have shown an attempt, had that been executed.
func (s *stream) wouldShow(at *attempt) bool {
	return s.live() && s.spoke && !at.signed.Before(s.since)
}

// current returns the stream's epoch, or zero while it is down.
func (s *stream) current() nonce.Epoch {
	if s.state == streamDown {
		return 0
	}
	return s.epoch
}

func (s *stream) enter(state streamState) {
	if s.state != state {
		s.state, s.since = state, time.Now()
	}
}

// missed records that the stream has not shown a change that the venue made at some time.
func (s *stream) missed(when time.Time) {
	s.enter(streamBehind)
	if when.After(s.behind) {
		s.behind = when
	}
}

// snapshot starts a new epoch.
func (s *stream) snapshot() {
	s.epoch, s.behind = s.epoch+1, time.Time{}
	s.enter(streamLive)
}

// updated records an update, as of one of the venue's times.
func (s *stream) updated(when time.Time) {
	s.spoke = true
	if s.state == streamBehind && !when.Before(s.behind) {
		s.behind = time.Time{}
		s.enter(streamLive)
	}
}

// streams is the account's three streams, and the watch that is kept on them.
type streams struct {
	t                      *Trader
	orders, positions, txs stream
	hashesAgree            bool          // the venue names transactions by the hashes that we sign
	suspectAt              time.Time     // when news was last so late that they may be dead or far behind
	lateBy                 time.Duration // how long after it was due the latest news came

	heardAt, probedAt, resubscribedAt time.Time
}

func newStreams(t *Trader) streams {
	down := stream{since: time.Now()}
	return streams{t: t, orders: down, positions: down}
}

// check has the streams' socket tested if news is overdue, and the streams opened afresh if one
// stays behind. It frees the lock meanwhile.
func (s *streams) check(now time.Time) {
	t := s.t
	if s.orders.live() && t.orders.any(func(o *Order) bool { return s.mayHaveMissedFill(o, now) }) {
		s.orders.missed(never)
	}
	probe, suspect := s.overdueNews(now)
	if suspect {
		s.suspectAt = now
	}
	if probe && s.orders.state != streamDown {
		s.probedAt = now
		t.unlocked(t.cfg.Probe)
	}
	stuck := func(s *stream) bool { return s.state == streamBehind && now.Sub(s.since) > newsWait }
	if (stuck(&s.orders) || stuck(&s.positions) || stuck(&s.txs)) && now.Sub(s.resubscribedAt) > probeTime {
		s.resubscribedAt = now
		t.unlocked(t.cfg.Resubscribe)
	}
}

// overdueNews reports whether some news has fallen due since the last probe, and whether some is so
// late that the streams are suspect. One stream can be dead and another not, so it looks at each.
func (s *streams) overdueNews(now time.Time) (probe, suspect bool) {
	t := s.t
	expect := func(a *Action, due time.Time) {
		// A snapshot may have come in place of the news, but not while it left the order in question open.
		owed := a.timeline.Admitted.After(s.txs.since) || slices.ContainsFunc(a.targets, func(o *Order) bool { return o.phase == life.Live })
		late, silent := now.Sub(due), s.txs.spoke && s.heardAt.Before(due) // a probe may have been held up
		probe = probe || due.After(s.probedAt) && late >= 0
		suspect = suspect || owed && late > newsWait && (late < probeTime || silent && late < keepaliveTime)
	}
	for _, k := range t.keys {
		for _, ticket := range k.nonces.Tickets() {
			if at := ticket.Tx; (at.Fate.MayExecute() || at.Fate == nonce.Presumed) && !at.action.done {
				expect(at.action, cmp.Or(at.due, at.signed.Add(newsWait)))
			}
		}
	}
	for o := range t.orders.open {
		for _, a := range [...]*Action{o.placed, o.modified, o.unshown} {
			if a != nil && (a.succeeded() || a == o.unshown) && now.Sub(a.timeline.Ended) < probeTime && !o.shows(a) {
				// News of the transaction may itself have come late, so its time is only a bound.
				due := a.timeline.Ended.Add(time.Second)
				if at := a.latest(); at != nil && at.due.After(at.signed.Add(newsWait)) && at.due.Before(due) {
					due = at.due
				}
				expect(a, due)
			}
		}
	}
	if t.positions.awaited(now.Add(-time.Second)) {
		probe, suspect = probe || now.Sub(s.probedAt) > probeTime, suspect || t.positions.overdue(now)
	}
	return probe, suspect
}

// mayHaveMissedFill reports whether a fill of the order would explain a change of position that nothing has.
func (s *streams) mayHaveMissedFill(o *Order, now time.Time) bool {
	since, unexplained := s.t.positions.unexplained(o.state.Market, o.state.Side)
	return unexplained && o.phase == life.Live && now.Sub(since) > 2*newsWait &&
		since.After(s.orders.since) && since.After(s.positions.since) &&
		!s.t.orders.any(func(other *Order) bool {
			return other.state.Market == o.state.Market && (other.phase >= life.Missing || other.state.Type == model.TWAPOrder)
		})
}

// Stale reports whether orders or positions may be more than 5 s out of date: a stream is down, as
// both are for a moment after the start, or has missed something that is still being looked up.
// What the trader shows then comes from reads over REST.
func (t *Trader) Stale() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	s := &t.streams
	suspect := now.Sub(s.suspectAt) < suspectFor || t.positions.overdue(now)
	return t.closed || suspect || !s.orders.live() || !s.positions.live() || s.txs.state == streamBehind || t.orders.any(func(o *Order) bool {
		return o.phase >= life.Missing && !o.likelyNeverPlaced(now)
	})
}

// likelyNeverPlaced reports whether neither history nor a look-up knows of an order that is missing. Proof can take minutes more.
func (o *Order) likelyNeverPlaced(now time.Time) bool {
	if o.arrived() || o.searched == 0 {
		return false
	}
	return o.placed.latest().absent() || o.t.reconciler.lacks(consts.Tx) && now.Sub(o.since) > readLag
}
