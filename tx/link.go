package tx

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/rest"
	"github.com/paceline/paceline/ws"
)

const (
	// avoidFor is how long the socket is avoided once it has left a send unanswered, and slowFor how
	// long after a late answer, or after an error of its own on something urgent.
	avoidFor, slowFor = time.Minute, 10 * time.Second
	// probeFor covers the pause after a throttle, and the next try.
	probeFor = 3 * time.Second
	// syncEvery is the least time between two reads of the venue's clock.
	syncEvery = 10 * time.Second
)

var errNoAnswer = errors.New("no answer in time")

// link is the two ways to the venue: one socket, and HTTP.
type link struct {
	t          *Trader
	flights    map[uint64]*flight // the unanswered ones, by id
	lastID     uint64
	roundTrip  time.Duration // smoothed
	avoidUntil time.Time     // until when HTTP is preferred to the socket
	lastStall  time.Time     // when the newest flight that has stalled was written
	httpAnswer time.Time     // when HTTP last answered a send
	probeUntil time.Time     // after a throttle, until when urgent sends go one at a time
	clockSync  clockSync
	misses     misses
	sockets
}

func newLink(t *Trader) link { return link{t: t, flights: map[uint64]*flight{}} }

// via returns the way that is likelier to work. In a firewall ban that is any socket at all.
func (l *link) via() budget.Via {
	if l.socket != nil && !l.avoidsSocket() || l.socketFor(budget.Socket) != nil && l.t.cfg.Budget.Budget().Banned() {
		return budget.Socket
	}
	return budget.HTTP
}

func (l *link) avoidsSocket() bool { return !l.avoidUntil.IsZero() && time.Now().Before(l.avoidUntil) }

func (l *link) socketFor(via budget.Via) *ws.Conn {
	if via == budget.Socket {
		return cmp.Or(l.socket, l.retiring)
	}
	return nil
}

// patience is how long something urgent waits for an answer before it tries another way.
func (l *link) patience() time.Duration { return time.Second + 2*l.roundTrip }

// stalled turns sends to the other way than that of a flight which has had no answer. If a newer flight
// has stalled already, that one decides. But they stay on HTTP if it has answered since the last stall, and
// the socket still owes an answer.
func (l *link) stalled(f *flight) {
	if f.written.Before(l.lastStall) {
		return
	}
	owed := l.unanswered(func(older *flight) bool { return older.socket == l.socket && older.socket != nil })
	switch {
	case f.socket == nil && (len(owed) == 0 || l.httpAnswer.Before(l.lastStall)):
		l.avoidUntil = time.Time{}
	case f.socket != nil && f.socket == l.socket:
		l.avoidUntil = time.Now().Add(avoidFor)
	}
	l.lastStall = f.written
}

// probing reports whether an urgent send is finding out if a throttle is over. Others wait for its answer,
// since a venue that charges for refusals would otherwise stay in debt to their repeats.
func (l *link) probing() bool {
	if l.probeUntil.IsZero() || time.Now().After(l.probeUntil) {
		return false
	}
	return len(l.unanswered(func(f *flight) bool { return f.jobs[0].lane.urgent() && time.Since(f.written) < l.patience() })) > 0
}

// expect starts the wait for a flight's answer.
func (l *link) expect(f *flight) {
	l.lastID++
	l.misses.lastTry = f.written
	f.id, l.flights[l.lastID] = l.lastID, f
}

// send writes a flight to its socket, or starts its HTTP request. The lock is not held.
func (l *link) send(f *flight, txs []rest.Signed) error {
	t := l.t
	if f.socket != nil {
		f.key.scratch = appendFrame(f.key.scratch[:0], f.id, txs, f.batch())
		return f.socket.Write(t.alive, f.key.scratch)
	}
	t.running.Go(func() {
		var (
			receipt model.Receipt
			err     error
		)
		if f.batch() {
			receipt, err = t.cfg.REST.SendTxBatch(t.alive, &f.permit, txs)
		} else {
			receipt, err = t.cfg.REST.SendTx(t.alive, &f.permit, txs[0])
		}
		t.update(func() { f.settle(receipt, err) })
	})
	return nil
}

// done learns from the end of a flight how well its way works.
func (l *link) done(f *flight, err error) {
	delete(l.flights, f.id)
	l.misses.note(f, err)
	switch took := time.Since(f.written); {
	case err == nil || errors.Is(err, model.ErrRefused):
		l.probeUntil = time.Time{}
		if errors.Is(err, model.ErrThrottled) {
			l.probeUntil = time.Now().Add(probeFor)
		}
		if f.socket == nil {
			l.httpAnswer = time.Now()
		} else if f.socket == l.socket && l.avoidsSocket() {
			l.avoidUntil = time.Time{}
			if took > l.patience() {
				l.avoidUntil = time.Now().Add(slowFor)
			}
		}
		if f.jobs[0].state != jobFinished { // if news came sooner by another way, this way is slow and not the network
			l.roundTrip += (min(took, l.roundTrip+time.Second) - l.roundTrip) / 8
		}
	case f.unsigned: // the signer failed, which says nothing of the way
	case f.socket == nil && !f.written.Before(l.lastStall): // one that fails does not outweigh a stall that shows later
		l.avoidUntil = time.Time{}
	case errors.Is(err, model.ErrNotSent) && f.socketDied():
		l.drop(f.socket)
	}
	if f.socket != nil && f.socket == l.socket && f.jobs[0].lane.urgent() && (faultOfWay(err) || f.inVain(err)) && !l.avoidsSocket() {
		l.avoidUntil = time.Now().Add(slowFor)
	}
}

// faultOfWay reports whether the venue has answered with an error that the other way might not draw.
func faultOfWay(err error) bool {
	_, answered := errors.AsType[*model.Error](err)
	return answered && (unexplained(err) || isAny(err, model.ErrUnknown, model.ErrBadToken, model.ErrRestricted))
}

// inVain reports whether the flight repeats what has come to nothing several times, as when the venue accepts a
// cancel and then drops it. Throttles do not count, since both ways share the limit.
func (f *flight) inVain(err error) bool {
	j := f.jobs[0]
	return !errors.Is(err, model.ErrThrottled) && (j.tries >= missRun || backlogged(err) && j.tries > 2 || j.role.cancels() && j.actions[0].round > 1)
}

// converge deals with the flights whose answers are late. It gives up on the oldest, and queues the
// urgent jobs again if a second copy does no harm.
func (l *link) converge(now time.Time) {
	for _, f := range l.unanswered(func(f *flight) bool { return f.socket != nil && f.timedOut(now) }) { // HTTP has its own time-out
		l.timeOut(f)
	}
	for _, f := range l.flights {
		if f.unsigned {
			f.recallIfStuck(now)
		}
		for _, j := range f.jobs {
			switch {
			case j.flight != f:
			case j.executed():
				j.finish(nil)
			case j.role.repeatable() && j.lane.urgent() && !j.batch && now.Sub(f.written) >= l.patienceWith(j):
				l.misses.add(f)
				j.retry(errNoAnswer)
			}
		}
	}
}

// patienceWith returns how long an urgent job waits for an answer before it is sent again. Each copy
// of a heartbeat may arrive and spend quota, so those slow down, and all the more while the switch is armed.
func (l *link) patienceWith(j *job) time.Duration {
	copies := len(j.actions[0].attempts)
	switch {
	case j.role != roleSwitch || copies <= 1:
		return l.patience()
	case l.t.deadMan.armed.IsZero():
		return 2 * l.patience()
	}
	return l.t.cfg.Budget.Budget().AnswerTimeout()
}

// clockSync is a read of the venue's time, which all sends wait for.
type clockSync struct {
	underWay bool
	ended    time.Time
	jobs     []*job // refused, and to be sent again only if that time is a surprise
}

// syncClock reads the venue's time, for a job that the socket has refused without saying why. It
// reports false if the time was read only lately.
func (l *link) syncClock(j *job) bool {
	t, s := l.t, &l.clockSync
	if !s.underWay && time.Since(s.ended) < syncEvery || t.closed {
		return false
	}
	s.jobs = append(s.jobs, j)
	if s.underWay {
		return true
	}
	s.underWay = true
	before := t.clock.Offset()
	t.spawn(func() {
		ctx, cancel := context.WithTimeout(budget.WithPriority(t.alive, budget.Protective), l.patience())
		defer cancel()
		t.unlocked(func() { _ = t.cfg.REST.SyncClock(ctx) }) // without it, the refusals stand
		for _, j := range s.jobs {
			if j.state == jobQueued && t.clock.Offset() == before {
				j.fail(j.refusal)
			}
		}
		*s = clockSync{ended: time.Now()}
	})
	return true
}
