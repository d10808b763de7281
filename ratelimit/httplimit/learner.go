package httplimit

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	"github.com/paceline/paceline/ratelimit"
)

// KindLearner is the kind of a [Learner].
const KindLearner ratelimit.Kind = "learner"

// knowledge is what a [Learner] has found out about its server.
type knowledge uint8

const (
	unknown   knowledge = iota // requests go one at a time
	limited                    // a reply has said what remains
	unlimited                  // replies state no limit
)

// maxSilentProbes is how many replies in a row must state nothing before a server that has stated
// something, or that answers only with client errors, is taken to have no limit.
const maxSilentProbes = 3

// Learner is a limiter that follows one limit of one server, as the replies to a [Transport] state
// it. It admits what is said to remain, less what is in flight, and honours Retry-After.
//
// While it does not know what remains, at first and when a spent allowance has reset, it lets one
// request go ahead alone to find out. If a server serves a request and has never stated a limit, it
// admits everything until one is stated. If a server stops stating its limit, it keeps to the last
// one. It spends an allowance at once, so put a [ratelimit.GCRA] beside it to spread the load.
type Learner struct {
	headers Headers
	pause   ratelimit.Cooldown
	quota   ratelimit.Quota

	knowledge    knowledge
	silentProbes int // probes in a row whose replies stated nothing
	clock        serverClock
	remaining    int64
	resetAt      ratelimit.Instant

	inFlight      map[uint64]int64 // by request: the value of finished when it was sent
	inFlightUnits int64
	finished      int64 // a running total of the units that are no longer in flight
	lastSent      ratelimit.Instant

	// Replies overtake each other, so a reply may not count the requests that overlapped it. These gather the
	// replies until nothing is in flight: see reconcile.
	reported   bool
	least      int64 // the lowest remaining that a reply has stated
	unreported int64 // units sent whose replies stated nothing
}

// NewLearner returns a Learner that knows nothing yet. [ratelimit.Pool.Gate] reports a bad quota,
// and a missing one if the headers need it.
func NewLearner(h Headers) *Learner {
	quota := ratelimit.Unlimited
	if h.Quota != (ratelimit.Quota{}) || h.Used != "" && h.Limit == "" {
		quota = h.Quota
	}
	return &Learner{headers: h, quota: quota.In(cmp.Or(h.Unit, quota.Unit)), inFlight: map[uint64]int64{}}
}

// Spec implements [ratelimit.Limiter]. The quota is the last limit stated, over the longest reset.
func (l *Learner) Spec() ratelimit.Spec {
	return ratelimit.Spec{Kind: KindLearner, Quota: l.quota, Holds: true}
}

// Delay implements [ratelimit.Limiter].
func (l *Learner) Delay(now ratelimit.Instant, c ratelimit.Charge) time.Duration {
	switch paused := l.pause.Delay(now, c); {
	case paused > 0 || l.knowledge == unlimited || c.N <= l.remaining:
		return paused
	case len(l.inFlight) > 0 && l.lastSent >= l.resetAt: // a probe is under way
		return ratelimit.UntilRelease
	}
	return max(l.resetAt-now, 0)
}

// Take implements [ratelimit.Limiter].
func (l *Learner) Take(now ratelimit.Instant, c ratelimit.Charge) {
	l.inFlight[c.ID], l.lastSent = l.finished, now
	l.inFlightUnits += c.N
	l.remaining -= c.N
}

// Settle implements [ratelimit.Limiter].
func (l *Learner) Settle(_ ratelimit.Instant, c ratelimit.Charge, o ratelimit.Outcome) {
	if l.finish(c) {
		l.remaining += c.N - o.Cost(c.N)
		l.unreported += o.Cost(c.N)
		l.reconcile()
	}
}

// readReply takes in the reply to a charge.
func (l *Learner) readReply(now ratelimit.Instant, c ratelimit.Charge, reply *Reply) {
	r, stated := l.headers.read(reply.Header)
	switch {
	case cached(reply.Header) || stated && l.clock.stale(reply.Header, now-c.At):
		l.Settle(now, c, ratelimit.Outcome{}) // it never reached the server
	case stated:
		l.follow(now, c, r)
	case reply.Refused:
		if l.knowledge == unlimited {
			l.knowledge, l.silentProbes = unknown, 0
		}
	case reply.StatusCode < http.StatusInternalServerError: // a failure may be a proxy's, and shows nothing
		l.readSilence(now, c, reply.StatusCode < http.StatusBadRequest)
	}
	if len(reply.costs) == 0 { // the permit may last as long as the body
		l.Settle(now, c, ratelimit.Outcome{Sent: true})
	}
}

// readSilence takes in a reply that states no limit. That matters only if the request was a probe, sent to
// find out what remains.
func (l *Learner) readSilence(now ratelimit.Instant, c ratelimit.Charge, served bool) {
	if c.At < l.resetAt || l.knowledge == unlimited {
		return
	}
	l.silentProbes++
	switch {
	case !l.quota.IsUnlimited():
		l.remaining, l.resetAt = l.quota.Limit-l.inFlightUnits, now+l.quota.Period
	case l.knowledge == unknown && served || l.silentProbes >= maxSilentProbes:
		l.knowledge = unlimited
	}
}

// follow takes in what the reply to a charge said of the limit.
func (l *Learner) follow(now ratelimit.Instant, c ratelimit.Charge, r report) {
	overlapped := l.finished - l.inFlight[c.ID]
	l.finish(c)
	if !l.reported {
		l.reported, l.least, l.resetAt = true, r.remaining, 0
	}
	l.knowledge, l.silentProbes = limited, 0
	l.least = min(l.least, r.remaining)
	most := r.remaining - l.inFlightUnits
	l.remaining = min(most, max(l.remaining, most-overlapped))
	l.resetAt = max(l.resetAt, now+r.reset)
	if r.limit > 0 {
		l.quota.Limit, l.quota.Period = r.limit, max(l.quota.Period, r.reset, r.window)
	}
	l.reconcile()
}

// finish takes a charge out of those in flight, and reports whether it was still there.
func (l *Learner) finish(c ratelimit.Charge) bool {
	_, inFlight := l.inFlight[c.ID]
	if inFlight {
		delete(l.inFlight, c.ID)
		l.inFlightUnits -= c.N
		l.finished += c.N
	}
	return inFlight
}

// reconcile corrects the count once nothing is in flight. The lowest figure that any reply stated is then
// the true one, less what was sent and not reported on.
func (l *Learner) reconcile() {
	if len(l.inFlight) > 0 {
		return
	}
	if l.reported {
		l.remaining = max(l.remaining, l.least-l.unreported)
	}
	l.reported, l.unreported = false, 0
}

// Pause implements [ratelimit.Pauser].
func (l *Learner) Pause(now ratelimit.Instant, key string, d time.Duration) {
	l.pause.Pause(now, key, d)
}

// Remaining implements [ratelimit.Limiter].
func (l *Learner) Remaining(now ratelimit.Instant, key string) int64 {
	switch {
	case l.Delay(now, ratelimit.Charge{N: 1}) > 0:
		return 0
	case l.knowledge == unlimited:
		return l.pause.Remaining(now, key)
	}
	return max(l.remaining, 1)
}

// Reset implements [ratelimit.Limiter]. It ends a pause, and the next request finds out afresh.
func (l *Learner) Reset(ratelimit.Instant, string) {
	*l = Learner{headers: l.headers, quota: l.quota, inFlight: l.inFlight, inFlightUnits: l.inFlightUnits, finished: l.finished}
}

// SetQuota implements [ratelimit.Limiter]. Only the server sets a Learner's quota.
func (l *Learner) SetQuota(_ ratelimit.Instant, q ratelimit.Quota) error {
	if !q.IsUnlimited() {
		return fmt.Errorf("%w: a learner's quota comes from the server", ratelimit.ErrBadQuota)
	}
	return nil
}
