package ws

import (
	"cmp"
	"fmt"
	"time"
)

const (
	keepaliveAfter = 30 * time.Second // of quiet in either direction
	keepaliveDue   = 50 * time.Second // after this much quiet a ping ignores the budget's pauses, since the venue drops an idle socket at 60 s
	watchFor       = 30 * time.Second // see [liveness.watched]
	maxStaleTime   = time.Minute      // a socket that has not caught up by then is given up

	// Updates closer together than this count as one, so that a single burst does not make a socket busy.
	burstSpan = 100 * time.Millisecond
	// Channels share a socket, so their timestamps may be out of order by a little.
	stampSlack = time.Second
)

// Patience is how long a socket may go without proving that it is current. Zero means the default.
type Patience struct {
	// Silence is how long a busy socket, or one that has been pinged, may say nothing before it is
	// stale: 2.5 s. A busy socket is pinged half way, in case its markets have only gone quiet.
	Silence time.Duration
	// Lag is how far a socket may run behind the venue before it is stale: 5 s.
	Lag time.Duration
	// Pong is how long a socket may say nothing after a ping before it is given up: 10 s.
	Pong time.Duration
}

func (p Patience) withDefaults() Patience {
	return Patience{cmp.Or(p.Silence, 2500*time.Millisecond), cmp.Or(p.Lag, DefaultLag), cmp.Or(p.Pong, 10*time.Second)}
}

// unusualGap is the silence that gets a busy socket pinged, and the least time between two pings.
func (p Patience) unusualGap() time.Duration { return p.Silence / 2 }

// unusualLag is the lag that gets a socket pinged. A stale socket must get below it to be current again.
func (p Patience) unusualLag() time.Duration { return p.Lag - p.Lag/4 }

// liveness works out whether a socket is current. It has no timers and does no I/O.
//
// Frames come in order, so a pong proves that everything sent before its ping has been read. Between pongs,
// the frames' own timestamps show how far the socket has got. Timestamps are only compared with one another,
// and each pong calibrates them again, so the venue's clock may be wrong and may jump.
type liveness struct {
	Patience
	opened, lastRead, lastWrite time.Time
	asOf                        time.Time // all that the venue sent until then has been read

	// A frame's transit is its arrival time minus its timestamp. That is its delay plus the offset between the
	// two clocks. bestTransit estimates the transit of a frame with no delay, so the lag is the difference.
	transit, bestTransit time.Duration
	stamps               stampState
	lag                  time.Duration // of the latest frame that showed it

	// A socket is busy while its updates average less than an unusualGap apart, so that silence means trouble.
	// To measure that, each update adds an unusualGap of credit, and the credit runs down with time.
	updated, creditUntil, busySince time.Time
	busy                            bool

	pongLag  time.Duration // the round trip of the latest ping that was answered
	pinged   time.Time
	probed   time.Time // when a consumer began to doubt the socket; answered once asOf gets there
	slowAt   time.Time // when a late frame last came to a socket that was probed or stale
	ping     pingState
	pongsDue int // more than one if a ping was thought lost and sent again

	stale      error     // why the socket is not current, or nil
	staleSince time.Time // spells that follow one another closely count as one
	caughtUp   time.Time
}

// stampState says whether the frames' timestamps can be used to measure lag.
type stampState uint8

const (
	unstamped    stampState = iota
	uncalibrated            // the first stamped frame may itself have been late, and only a pong can say by how much
	calibrated
)

type pingState uint8

const (
	noPing      pingState = iota
	pingWanted            // to be sent once the least gap between pings has passed
	pingQueued            // waiting for budget
	pingAwaited           // written, and not answered
)

func newLiveness(p Patience, now time.Time) liveness {
	return liveness{Patience: p, opened: now, lastRead: now, lastWrite: now, asOf: now}
}

// noteUpdate counts an update towards being busy.
func (l *liveness) noteUpdate(at time.Time) {
	if at.Sub(l.updated) < burstSpan {
		return
	}
	gap := l.unusualGap()
	credit := min(max(l.creditUntil.Sub(at), 0)+gap, 4*gap)
	if !l.busy {
		l.busySince = at
	}
	l.updated, l.creditUntil, l.busy = at, at.Add(credit), credit > 2*gap
}

// noteStamp takes the timestamp of a frame that arrived at a time.
func (l *liveness) noteStamp(at, stamp time.Time) {
	l.transit = at.Sub(l.opened) - stamp.Sub(l.opened) // at.Sub(l.opened) is monotonic, so our own clock may jump too
	if l.stamps != calibrated && at.Sub(l.asOf) >= l.unusualGap() {
		l.stamps = uncalibrated
		l.wantPing()
		return
	}
	if l.stamps != calibrated || l.transit < l.bestTransit {
		l.stamps, l.bestTransit = calibrated, l.transit
	}
	lag := l.transit - l.bestTransit
	if lag > at.Sub(l.asOf)+stampSlack {
		l.wantPing() // it seems older than frames before it, so the venue's clock must have gone back
		return
	}
	l.noteLag(at, lag)
	if l.ping == pingAwaited && l.asOf.Sub(l.pinged) > l.Lag {
		l.ping = pingWanted // its pong would have come by now
	}
}

func (l *liveness) notePing(at time.Time) {
	if at.Sub(l.pinged) >= keepaliveAfter {
		l.pongsDue = 0 // no pong comes this late
	}
	l.ping, l.pinged = pingAwaited, at
	l.pongsDue++
}

// notePong records a pong, and reports whether it counts as the answer to the latest ping. Pongs do not say
// which ping they answer. If an older ping's pong is mistaken for it, the next pong corrects the lag.
func (l *liveness) notePong(at time.Time) bool {
	if l.pongsDue == 0 {
		return false
	}
	l.pongsDue--
	if l.pongsDue > 0 && at.Sub(l.pinged) < l.lag-stampSlack {
		return false // it was on its way before that ping left
	}
	if l.ping == pingAwaited {
		l.ping = noPing
	}
	l.busy = l.busy && at.Sub(l.updated) < l.unusualGap()
	l.noteLag(at, at.Sub(l.pinged))
	l.calibrate()
	return true
}

// noteLag takes the lag that a timestamp or a pong has shown.
func (l *liveness) noteLag(at time.Time, lag time.Duration) {
	if lag >= l.unusualGap() && (l.asOf.Before(l.probed) || l.latelyStale(at)) {
		l.slowAt = at
	}
	l.lag, l.asOf = lag, later(l.asOf, at.Add(-lag))
}

// calibrate sets bestTransit, on the assumption that the latest frame was as late as the pong that has just
// come. Around a slow pong that can be far off, since a backlog arrives all at once. So there it may only make
// later frames look older, never newer.
func (l *liveness) calibrate() {
	best := l.transit - l.lag
	if l.stamps == calibrated && max(l.lag, l.pongLag) >= l.unusualLag() {
		best = min(best, l.bestTransit)
	}
	l.bestTransit, l.pongLag = best, l.lag
	if l.stamps == uncalibrated {
		l.stamps = calibrated
	}
}

// noteThrottle asks for another ping if one is unanswered. A throttle does not say which frame it refused, so
// it may have been that ping.
func (l *liveness) noteThrottle() {
	if l.ping == pingAwaited {
		l.ping = pingWanted
	}
}

// noteProbe asks for a ping, and starts the wait for proof now, since the budget may hold the ping up.
func (l *liveness) noteProbe(at time.Time) {
	l.wantPing()
	if !l.asOf.Before(l.probed) {
		l.probed = at
	}
}

func (l *liveness) wantPing() {
	if l.ping == noPing {
		l.ping = pingWanted
	}
}

// quietSince is when the socket last carried something both ways.
func (l *liveness) quietSince() time.Time { return earlier(l.lastRead, l.lastWrite) }

// watched reports whether the socket has lately been found slow, so that it has to keep proving that it is
// current. Frames without timestamps show no backlog, and a narrow link answers quickly whenever it is idle.
func (l *liveness) watched() bool { return l.asOf.Sub(l.slowAt) < watchFor }

// The deadlines below are the zero time if there is none.

func (l *liveness) pingAt() time.Time {
	at := l.quietSince().Add(keepaliveAfter)
	switch {
	case l.ping == pingQueued || l.ping == pingAwaited:
		return time.Time{}
	case l.ping == pingWanted || l.stale != nil || l.lag >= l.unusualLag():
		at = l.lastRead
	case l.busy:
		at = earlier(at, earlier(l.lastRead.Add(l.unusualGap()), l.asOf.Add(l.unusualLag())))
	}
	if l.watched() {
		at = earlier(at, l.asOf.Add(l.unusualLag()-l.lag))
	}
	return later(at, l.pinged.Add(l.unusualGap()))
}

func (l *liveness) silentAt() time.Time {
	switch {
	case l.busy:
		return l.lastRead.Add(l.Silence)
	case l.ping == pingAwaited:
		return later(l.lastRead, l.pinged).Add(l.Silence)
	}
	return time.Time{}
}

func (l *liveness) laggingAt() (at time.Time) {
	switch {
	case l.lag >= l.Lag:
		return l.lastRead
	case l.lag >= l.unusualLag(), l.watched(), l.lag >= l.Silence && l.ping == pingAwaited && l.pinged.Sub(l.asOf) < l.Lag:
		return l.asOf.Add(l.Lag)
	case l.busy:
		at = later(l.asOf, l.busySince).Add(l.Lag)
	}
	if l.ping == pingAwaited {
		at = earlier(at, later(l.asOf, l.pinged).Add(l.Lag))
	}
	if l.asOf.Before(l.probed) {
		at = earlier(at, l.probed.Add(l.Lag))
		if l.ping == pingAwaited { // other frames may still trickle in, and say nothing of their age
			at = earlier(at, later(l.asOf.Add(l.Lag), l.pinged.Add(l.Silence)))
		}
	}
	return at
}

func (l *liveness) deadAt() (at time.Time) {
	if l.ping == pingAwaited {
		at = later(l.lastRead, l.pinged).Add(l.Pong)
	}
	if l.stale != nil {
		at = earlier(at, l.staleSince.Add(max(maxStaleTime, l.Pong)))
	}
	return at
}

// next is the first deadline.
func (l *liveness) next() time.Time {
	at := earlier(l.pingAt(), l.deadAt())
	if l.stale == nil {
		at = earlier(at, earlier(l.silentAt(), l.laggingAt()))
	}
	return at
}

func (l *liveness) latelyStale(now time.Time) bool {
	return l.stale != nil || now.Sub(l.caughtUp) < l.Lag
}

// becomeStale reports whether the socket has just become stale.
func (l *liveness) becomeStale(now time.Time) bool {
	again := l.latelyStale(now)
	switch {
	case l.stale != nil:
		return false
	case passed(l.silentAt(), now):
		l.stale = ErrSilent
	case passed(l.laggingAt(), now):
		l.stale = fmt.Errorf("%w by more than %v", ErrLagging, l.Lag)
	default:
		return false
	}
	if !again {
		l.staleSince = now
	}
	return true
}

// becomeCurrent reports whether the socket has just caught up.
func (l *liveness) becomeCurrent(now time.Time) bool {
	if l.stale == nil || max(now.Sub(l.asOf), l.lag) >= l.unusualLag() {
		return false
	}
	l.stale, l.caughtUp = nil, now
	return true
}

func passed(deadline, now time.Time) bool { return !deadline.IsZero() && !now.Before(deadline) }

func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
