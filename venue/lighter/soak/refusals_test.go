package soak

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

const (
	unexplained rule = "Refusals: no fault explains it"
	wrongNonces rule = "Refusals: too many wrong nonces"
	inBan       rule = "Refusals: a request within a minute of a 405"

	anyKey       = 0
	revokedToken = "revoked" // stands for every token of the revoked key, since a new one is no better
	// nonceTries is how many bursts of wrong nonces one fault on a key explains: those behind the
	// send that met it, and the guesses of cancels.
	nonceTries = 8
	// lateAckNoticed is the client's wait for an ack, and then for a pong.
	lateAckNoticed = 12500 * time.Millisecond

	codeBadNonce, codeBadSchedule, codeDuplicate, codeMakerOnly = 21104, 21714, 21728, 62007
)

var requestLimits = []sim.Reason{sim.ReadLimit, sim.DialLimit, sim.SendLimit}

// refusals finds the fault behind each of the venue's refusals, and fails the run if there is none.
type refusals struct {
	allowed         []*allowed
	holds           []hold
	tokens          map[tokenUse][]time.Time // when each was refused
	shown           map[string]time.Time     // when each token first came
	expired         time.Time                // when the venue last ended every token
	hiddenAt        time.Time                // when a minute of reads with dead tokens and no answers began
	listedMakerKeys bool                     // to the latest client
	listedAt        time.Time
	stats           sim.Stats // as of the last review
}

// allowed lets refusals of some kinds pass for a time. Those that were on their way together are
// one burst, and a client may draw only as many bursts as it needs to learn.
type allowed struct {
	reasons []sim.Reason
	code    int                    // if it has no reasons
	only    func(sim.Arrival) bool // if set, the requests that it is for
	until   time.Time
	key     int
	settles time.Time // for wrong nonces: a send that is accepted after this ends it
	bursts  int
	latest  time.Time // when its latest burst began
	// renews, if set, makes it last until a minute after its latest burst, with one more burst in each such time.
	renews time.Duration
}

func (e *allowed) startBurst(at, heard time.Time) {
	e.bursts, e.latest = e.bursts-1, heard
	for e.renews > 0 && e.until.Before(at.Add(time.Minute)) {
		e.until, e.bursts = e.until.Add(e.renews), e.bursts+1
	}
}

// A hold is a time in which a socket went unread. What it held arrives at its end.
type hold struct {
	socket int
	until  time.Time
	length time.Duration
}

type tokenUse struct {
	token   string
	socket  int
	channel string
}

func newRefusals() refusals {
	return refusals{tokens: map[tokenUse][]time.Time{}, shown: map[string]time.Time{}}
}

func (r *refusals) allow(a allowed) {
	r.allowed = append(slices.DeleteFunc(r.allowed, func(a *allowed) bool { return a.until.Before(time.Now()) }), &a)
}

// allowLowerLimit allows the refusals of a limit that is low for a time.
//
// A token bucket that charges refused requests goes into debt, and refuses until that is paid off,
// even at its old figure. No client can see the debt or avoid it, since a cancel must be tried
// every 3 s. There the refusals may go on, at the same pace, until a minute passes without one.
func (j *judge) allowLowerLimit(reasons []sim.Reason, d time.Duration) {
	urgent := allowed{reasons: reasons, only: j.urgent, until: time.Now().Add(d), bursts: int(d/throttlePause) + 1}
	reads := allowed{reasons: reasons, only: j.urgentRead, until: urgent.until, bursts: int(d/urgentReadPause) + 1}
	other := allowed{reasons: reasons, until: urgent.until, bursts: 8} // its pauses double from 0.75 s, so two minutes have room for eight
	if j.setup.Limits.ChargeRefused && j.setup.Algorithm == sim.TokenBucket {
		urgent.renews, reads.renews, other.renews = throttlePause, urgentReadPause, time.Minute
	}
	j.refusals.allow(urgent)
	j.refusals.allow(reads)
	j.refusals.allow(other)
}

// upsetKey allows wrong nonces on a key for a time, two bursts a second, and then until it has had a send accepted.
func (j *judge) upsetKey(key int, d time.Duration) {
	now := time.Now()
	j.refusals.allow(allowed{
		reasons: []sim.Reason{sim.BadNonce}, key: key, until: now.AddDate(1, 0, 0), settles: now.Add(d + time.Second),
		bursts: nonceTries + int(2*d.Seconds()),
	})
}

func (j *judge) upsetKeys(d time.Duration) {
	for _, key := range j.setup.Accounts[0].Keys {
		j.upsetKey(key.Index, d)
	}
}

// holdSocket notes that the venue does not read a socket for a time.
func (j *judge) holdSocket(socket int, d time.Duration) {
	until := time.Now().Add(d)
	j.refusals.holds = append(j.refusals.holds, hold{socket, until, d})
	j.ways.deaf[socket] = latest(j.ways.deaf[socket], until)
	j.excuse(otherFault, d)
	if socket >= j.ways.sendSocket {
		j.loseSocket(socket, 0)
	}
}

// holdRequest notes a request that will arrive late.
func (j *judge) holdRequest(r sim.Request, d time.Duration) {
	j.mu.Lock()
	defer j.mu.Unlock()
	a := sim.Arrival{Request: r}
	j.noteAbout(j.subjects(r.Txs...), topicOf(a), "weather: held for %v: %v", d, arrival(a))
	j.checkBan(a)
	j.meetFault(a, d)
	if r.Kind == sim.Send {
		j.upsetKey(r.Txs[0].Key, 0)
	}
	j.countSpend(a, true, d) // the client counts it from now
}

// heldFor returns the longest that a fault can have kept a request from arriving.
func (j *judge) heldFor(a sim.Arrival) time.Duration {
	for _, h := range j.refusals.holds {
		// A hold ends early when the venue closes, at the end of a run.
		if left := h.until.Sub(a.At); h.socket == a.Socket && left >= 0 && left < h.length {
			return h.length - left
		}
	}
	return a.Fault.Lag
}

func (j *judge) judgeArrival(a sim.Arrival, held time.Duration) {
	j.total.add("requests", 1)
	j.blame(a, held)
	if held == 0 { // holdRequest has checked the others, whose wait can end early
		j.checkBan(a)
	}
	if a.Refused == "" || a.Refused == sim.Hook {
		return
	}
	j.total.add("refusals: "+string(a.Refused), 1)
	if !j.explained(a, held) {
		broken := unexplained
		if a.Refused == sim.BadNonce {
			broken = wrongNonces
		}
		j.failWith(broken, clues{topics: topicOf(a) | faults, since: a.At.Add(-15 * time.Second)}, "%v", arrival(a))
	}
}

// checkBan fails an HTTP request that left within a minute of the client's reading a 405.
func (j *judge) checkBan(a sim.Arrival) {
	if after := a.At.Sub(j.network.lastBan(a.At.Add(-j.underWay() - 1))); a.Socket == 0 && after < time.Minute {
		j.failWith(inBan, clues{topics: faults, since: a.At.Add(-time.Minute)}, "%v after a 405 came %v", after, arrival(a))
	}
}

// blame allows the refusals that follow from one request.
func (j *judge) blame(a sim.Arrival, held time.Duration) {
	if held > shortHold { // the client no longer counts it, so it takes the place of later ones
		displaces := max(len(a.Txs), 1)
		if a.Kind == sim.Read && j.tier != sim.Standard {
			displaces = 6 // the heaviest that the programs make weighs as much as six look-ups
		}
		j.refusals.allow(allowed{reasons: j.spends(a.Kind), until: a.At.Add(time.Minute), bursts: displaces})
		j.refusals.allow(allowed{reasons: j.spends(a.Kind), only: j.urgent, until: a.At.Add(time.Minute), bursts: int(time.Minute / throttlePause)})
	}
	if a.Kind == sim.Read {
		j.blameRead(a, held)
	}
	if a.Kind != sim.Send {
		return
	}
	if (a.Refused == "" || a.Fault.Apply) && slices.ContainsFunc(a.Txs, isHeartbeat) {
		j.refusals.allow(allowed{code: codeAlreadyArmed, until: a.At.Add(switchAfter + 2*time.Minute), bursts: 2})
		if a.Fault != (sim.Fault{}) { // the client cannot tell that it was taken
			j.refusals.allow(allowed{code: codeAlreadyArmed, until: a.At.Add(time.Minute), bursts: 1})
		}
	}
	if a.Code == codeBadNonce { // one that was accepted may have been dropped
		j.spareHeartbeat()
	}
	if isHeartbeat(a.Txs[0]) && (a.Fault != sim.Fault{} || held > 0 || a.At.Before(j.ways.deaf[a.Socket])) { // the client has to take it for lost
		j.armed.unheard = append(j.armed.unheard, a.Txs[0].Hash)
	}
	switch key := a.Txs[0].Key; {
	case a.Fault != sim.Fault{} || held > 0 || a.Refused != "" && a.Refused != sim.BadNonce:
		j.upsetKey(key, a.Fault.Delay)
	case a.Refused == "":
		for _, e := range j.refusals.allowed { // only those that are on their way already may still be refused
			if e.key == key && !e.settles.IsZero() && a.At.After(e.settles) {
				e.until, e.settles = a.At.Add(j.oneWay), time.Time{}
			}
		}
	}
}

func (j *judge) blameRead(a sim.Arrival, held time.Duration) {
	r, faulty := &j.refusals, a.Fault != sim.Fault{} || held > 0
	if _, ok := r.shown[a.Token]; !ok {
		r.shown[a.Token] = a.At.Add(-held - j.oneWay)
	}
	// The venue counts a read with a dead token against the IP. A client learns that from the answer, unless a fault or
	// the IP's own limit takes its place. Nor can it know when that count ends, and its doubling pauses make seven tries in a minute.
	dead := a.Token != "" && (!r.shown[a.Token].After(r.expired) || j.ofRevokedKey(a.Token))
	if a.Refused == sim.BadToken {
		r.allow(allowed{reasons: []sim.Reason{sim.ReadLimit, sim.DialLimit}, until: a.At.Add(j.underWay()), bursts: 1})
	}
	if dead && (faulty || a.Refused == sim.ReadLimit) {
		bursts := 1
		if a.At.Sub(r.hiddenAt) > time.Minute {
			bursts, r.hiddenAt = 7, a.At
		}
		r.allow(allowed{reasons: []sim.Reason{sim.ReadLimit, sim.DialLimit}, until: a.At.Add(time.Minute), bursts: bursts})
	}
	if a.Name == "getMakerOnlyApiKeys" && !faulty && a.Refused == "" {
		r.listedMakerKeys, r.listedAt = true, a.At
	}
}

func (j *judge) ofRevokedKey(token string) bool {
	parts := strings.Split(token, ":")
	return len(parts) > 2 && parts[2] == strconv.Itoa(int(j.revoked.Load()))
}

// spends returns the limits that a kind of request counts against.
func (j *judge) spends(kind sim.Kind) []sim.Reason {
	switch {
	case kind != sim.Send && kind != sim.Read && kind != sim.Dial:
		return []sim.Reason{sim.MessageLimit, sim.InflightLimit}
	case j.tier == sim.Standard && kind == sim.Send:
		return append([]sim.Reason{sim.TypeLimit}, requestLimits...)
	case j.tier == sim.Standard:
		return requestLimits
	case kind == sim.Send:
		return []sim.Reason{sim.SendLimit, sim.TypeLimit}
	}
	return []sim.Reason{sim.ReadLimit, sim.DialLimit}
}

// underWay is the longest from a refusal until the last request that left in ignorance of it arrives:
// the answer's way back, a new connection, and the request's way there.
func (j *judge) underWay() time.Duration { return 4 * j.oneWay }

func (j *judge) explained(a sim.Arrival, held time.Duration) bool {
	// A keepalive cannot wait for a pause to end, and what a fault kept from either side teaches nothing.
	unheard := a.Kind == sim.Send && a.At.Before(j.ways.deaf[a.Socket])
	blameless := a.Kind == sim.Ping || a.Kind == sim.Pong || held > 0 || a.Fault != sim.Fault{} || unheard
	switch a.Refused {
	case sim.Firewall: // checkCounts sees that the client did not earn it
		return true
	case sim.BadToken:
		return blameless || j.tokenUnknown(a)
	case sim.NotFound: // the true answer about a transaction that a fault kept from the sequencer
		return !j.weather.fair()
	}
	if held > 0 && (a.Code == codeBadSchedule || a.Refused == sim.BadNonce) { // its time or nonce was right when it left
		return true
	}
	if a.Code == codeDuplicate && slices.ContainsFunc(a.Txs, j.hasQueuedCopy) {
		return true
	}
	if a.Code == codeMakerOnly && !j.refusals.listedMakerKeys { // only this can tell the client, once
		j.refusals.listedMakerKeys = !blameless
		j.refusals.allow(allowed{code: codeMakerOnly, until: a.At.Add(j.underWay()), latest: a.At})
	}
	var spare *allowed
	for _, e := range j.refusals.allowed {
		switch {
		case !slices.Contains(e.reasons, a.Refused) && (e.code == 0 || e.code != a.Code) || a.At.After(e.until):
		case e.key != anyKey && (len(a.Txs) == 0 || e.key != a.Txs[0].Key):
		case e.only != nil && !e.only(a):
		case blameless || a.At.Sub(e.latest) <= j.underWay():
			return true
		case e.bursts > 0 && spare == nil:
			spare = e
		}
	}
	if spare != nil {
		spare.startBurst(a.At, a.At.Add(j.unheard(a)))
	}
	return spare != nil
}

// hasQueuedCopy reports whether an earlier signing of the same call still waits at the sequencer. A client can
// know from its nonce that it will be dropped, but not when the venue will free its client index.
func (j *judge) hasQueuedCopy(t sim.Tx) bool {
	r := j.requestOf(t)
	return r != nil && slices.ContainsFunc(slices.Collect(maps.Values(j.queued)), func(queued sim.Tx) bool { return j.requestOf(queued) == r })
}

// unheard returns how long a socket that is slow can keep a subscribe's refusal from a client that
// has no reason yet to doubt it.
func (j *judge) unheard(a sim.Arrival) time.Duration {
	if a.Kind != sim.Subscribe && a.Kind != sim.Unsubscribe {
		return 0
	}
	return min(max(j.ways.deaf[a.Socket].Sub(a.At), 0), lateAckNoticed)
}

// urgent reports whether a send is one that a trader may go on trying, though the venue throttles it.
func (j *judge) urgent(a sim.Arrival) bool {
	return slices.ContainsFunc(a.Txs, func(t sim.Tx) bool {
		r := j.requestOf(t)
		return r == nil || r.reduceOnly
	})
}

// urgentRead reports whether a read may be one that a halt, or the start of a client, has to wait for.
func (j *judge) urgentRead(a sim.Arrival) bool {
	return a.Kind == sim.Read && (len(j.out.halts) > 0 || j.trader().closed())
}

// tokenUnknown reports whether a request can have taken its token before word came that it was
// dead: a read while it waited for budget, or a subscribe before its channel's refusal was answered.
func (j *judge) tokenUnknown(a sim.Arrival) bool {
	use := tokenUse{a.Token, a.Socket, a.Name}
	if j.ofRevokedKey(a.Token) {
		use.token = revokedToken
	}
	if a.Kind == sim.Read {
		use.channel = ""
	}
	j.refusals.tokens[use] = append(j.refusals.tokens[use], a.At)
	if a.Kind == sim.Read {
		together := a.At.Sub(j.refusals.tokens[use][0]) <= j.oneWay
		return together || len(j.refusals.tokens[use]) <= readers+5 // with history, the audit and each key's resync
	}
	return a.At.Sub(j.refusals.tokens[use][0]) <= j.setup.AckMax+j.underWay()
}

// checkCounts judges what the venue counts and does not log.
func (j *judge) checkCounts(now sim.Stats) {
	for _, c := range []struct {
		what   string
		count  func(sim.Stats) int
		causes []trouble
	}{
		{"bans that the client earned", func(s sim.Stats) int { return s.Refused[sim.Firewall] }, nil},
		{"tokens that were bad from the start", func(s sim.Stats) int { return s.Refused[sim.BadToken] }, nil},
		{"subscriptions over the limit", func(s sim.Stats) int { return s.Refused[sim.SubscriptionLimit] }, nil},
		{"sockets closed for not reading", func(s sim.Stats) int { return s.SlowCloses }, nil},
		{"sockets closed as idle", func(s sim.Stats) int { return s.IdleCloses }, []trouble{halfOpens, stalls, limbo, blackouts}},
		{
			"sockets closed for want of a pong", func(s sim.Stats) int { return s.PingCloses },
			[]trouble{halfOpens, stalls, slowLinks, limbo, lostReplies, serverErrors, throttles, lowerLimits},
		},
		{
			"needless subscribes and unsubscribes", func(s sim.Stats) int { return s.Refused[sim.Redundant] },
			[]trouble{lostReplies, lateReplies, lateRequests, limbo, stalls, slowLinks, serverErrors, throttles, lowerLimits},
		},
	} {
		if n := c.count(now) - c.count(j.refusals.stats); n > 0 && !j.weather.has(c.causes...) {
			j.fail(unexplained, "%d %s", n, c.what)
		}
	}
	j.refusals.stats = now
}

// prune forgets a round. A key that has not been used since it was upset keeps the latest of its allowances.
func (r *refusals) prune() {
	r.holds = nil
	clear(r.tokens)
	maps.DeleteFunc(r.shown, func(_ string, at time.Time) bool { return time.Since(at) > time.Hour })
	last := map[int]*allowed{}
	for _, a := range r.allowed {
		if !a.settles.IsZero() {
			last[a.key] = a
		}
	}
	r.allowed = slices.DeleteFunc(r.allowed, func(a *allowed) bool { return a.key != anyKey && a != last[a.key] })
}
