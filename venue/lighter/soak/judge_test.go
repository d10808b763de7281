package soak

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

const (
	anyKey  = 0
	applied = time.Second // by when the sequencer has dealt with what was accepted
	// A key that has been stopped for so long lets cancels try each nonce that it can be at.
	guessAfter = 2 * time.Second
)

var (
	requestLimits = []sim.Reason{sim.ReadLimit, sim.DialLimit, sim.SendLimit}
	wrongNonce    = []sim.Reason{sim.BadNonce}
)

// An excuse lets refusals of some kinds pass for a time. Those that were on their way together are
// one burst, and a client that goes on to draw more bursts than it needs to learn has no excuse.
type excuse struct {
	reasons     []sim.Reason
	from, until time.Time
	key         int
	bursts      int
	latest      time.Time // when its latest burst began
}

// A hold is a time in which a socket went unread. What it held arrives at its end.
type hold struct {
	socket int
	until  time.Time
	length time.Duration
}

// judge finds the fault behind each of the venue's refusals, and fails the run if there is none.
type judge struct {
	*world
	stats sim.Stats // as of the last review

	mu      sync.Mutex
	excuses []*excuse
	holds   []hold
	banned  []time.Time
	refused map[refusedToken][]time.Time
}

type refusedToken struct {
	token   string
	socket  int
	channel string
}

func newJudge(w *world) *judge { return &judge{world: w, refused: map[refusedToken][]time.Time{}} }

func (j *judge) allow(e excuse) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.excuses = append(j.excuses, &e)
}

func (j *judge) noteHold(socket int, length time.Duration) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.holds = append(j.holds, hold{socket, time.Now().Add(length), length})
}

func (j *judge) noteLostSocket() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lostSocket(time.Now())
}

func (j *judge) lostSocket(at time.Time) {
	for _, key := range j.setup.Accounts[0].Keys {
		j.upsetKey(key.Index, at, 0)
	}
}

// upsetKey excuses wrong nonces on a key until it has had a send accepted again. There is one
// burst more where the nonce that the client reads can trail what was accepted.
func (j *judge) upsetKey(key int, at time.Time, bursts int) {
	if j.setup.LaggingNonce {
		bursts++
	}
	j.excuses = append(j.excuses, &excuse{reasons: wrongNonce, from: at, until: at.AddDate(1, 0, 0), key: key, bursts: bursts})
}

// review judges what has arrived since the last time, and returns it.
func (j *judge) review() []sim.Arrival {
	j.mu.Lock()
	defer j.mu.Unlock()
	log, stats := j.venue.Log(), j.venue.Stats()
	count := func(s sim.Stats) int { return s.Reads + s.Dials + s.Sends + s.Frames }
	n := count(stats) - count(j.stats)
	if n > len(log) {
		j.t.Fatalf("the venue's log holds only %d of the round's %d requests", len(log), n)
	}
	log = log[len(log)-n:]
	j.banned = append(j.banned, j.network.takeBans()...)

	for i, a := range log {
		j.log.Debug().Func(func(e *zerolog.Event) { e.Msg(describe(a)) })
		held := j.heldFor(a)
		j.blame(a, held)
		if a.Socket == 0 {
			j.checkSilence(a, held)
		}
		if a.Refused != "" && a.Refused != sim.Hook {
			j.total.add("refusals: "+string(a.Refused), 1)
			if !j.excused(a, held) {
				j.fail("no fault explains this refusal: %s%s", describe(a), leadUp(log[:i], a))
			}
		}
	}
	j.checkCounts(stats)
	j.total.add("requests", n)

	now := time.Now()
	j.stats, j.holds = stats, nil
	j.excuses = slices.DeleteFunc(j.excuses, func(e *excuse) bool { return e.until.Before(now) })
	j.banned = slices.DeleteFunc(j.banned, func(at time.Time) bool { return now.Sub(at) > time.Minute })
	clear(j.refused)
	return log
}

// heldFor returns the longest that a fault can have kept a request from arriving.
func (j *judge) heldFor(a sim.Arrival) time.Duration {
	for _, h := range j.holds {
		if h.socket == a.Socket && h.until.Equal(a.At) {
			return h.length
		}
	}
	return a.Fault.Lag
}

// blame adds the excuses that follow from one request.
func (j *judge) blame(a sim.Arrival, held time.Duration) {
	if held > shortHold { // the client no longer counts it, so it takes the place of later ones
		displaces := max(len(a.Txs), 1)
		if a.Kind == sim.Read && j.tier != sim.Standard {
			displaces = 6 // the heaviest that the programs make weighs as much as six look-ups
		}
		j.excuses = append(j.excuses, &excuse{reasons: j.spends(a.Kind), from: a.At, until: a.At.Add(time.Minute), bursts: displaces})
	}
	if a.Fault.Cut && a.Socket != 0 || a.Fault.CloseAfter > 0 {
		j.lostSocket(a.At.Add(a.Fault.CloseAfter))
	}
	if a.Kind != sim.Send {
		return
	}
	switch key := a.Txs[0].Key; {
	case a.Fault != sim.Fault{} || held > 0 || a.Refused != "" && a.Refused != sim.BadNonce:
		j.upsetKey(key, a.At, 1) // for the sends behind it
	case a.Refused == "":
		j.excuses = slices.DeleteFunc(j.excuses, func(e *excuse) bool { return e.key == key && a.At.Sub(e.from) > applied })
	}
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

// checkSilence fails a request that left within a minute of the client's hearing from the firewall.
func (j *judge) checkSilence(a sim.Arrival, held time.Duration) {
	for _, heard := range j.banned {
		if after := a.At.Sub(heard) - held; after > j.underWay() && after < time.Minute {
			j.fail("%v after a 405 came %s", after, describe(a))
		}
	}
}

func (j *judge) excused(a sim.Arrival, held time.Duration) bool {
	switch a.Refused {
	case sim.Firewall: // checkSilence sees that the client does not keep it going
		return j.venue.Stats().Refused[sim.Firewall] == 0
	case sim.BadToken:
		return j.venue.Stats().Refused[sim.BadToken] == 0 && (held > 0 || a.Fault != sim.Fault{} || j.tokenUnknown(a))
	case sim.NotFound: // the true answer about a transaction that a fault kept from the sequencer
		return !j.weather.fair()
	}

	// A keepalive cannot wait for a pause to end, and what a fault kept from either side teaches nothing.
	blameless := a.Kind == sim.Ping || a.Kind == sim.Pong || held > 0 || a.Fault != sim.Fault{}
	var spare *excuse
	for _, e := range j.excuses {
		switch {
		case !slices.Contains(e.reasons, a.Refused) || a.At.Before(e.from) || a.At.After(e.until):
		case e.key != anyKey && e.key != a.Txs[0].Key:
		case blameless || a.At.Sub(e.latest) <= j.underWay():
			return true
		case e.key != anyKey && cancels(a) && a.At.Sub(e.from) >= guessAfter:
			return true
		case e.bursts > 0 && spare == nil:
			spare = e
		}
	}
	if spare != nil {
		spare.bursts, spare.latest = spare.bursts-1, a.At
	}
	return spare != nil
}

// tokenUnknown reports whether a request can have taken its token before word came that it was
// dead: a read while it waited for budget, or a subscribe before its channel's refusal was answered.
func (j *judge) tokenUnknown(a sim.Arrival) bool {
	use := refusedToken{a.Token, a.Socket, a.Name}
	if a.Kind == sim.Read {
		use.channel = ""
	}
	j.refused[use] = append(j.refused[use], a.At)
	if a.Kind == sim.Read {
		return len(j.refused[use]) <= readers+5 // with history, the audit and each key's resync
	}
	return a.At.Sub(j.refused[use][0]) <= j.setup.AckMax+j.underWay()
}

func cancels(a sim.Arrival) bool {
	return !slices.ContainsFunc(a.Txs, func(tx sim.Tx) bool { return tx.Type != sim.TxCancel && tx.Type != sim.TxCancelAll })
}

// checkCounts judges what the venue counts and does not log.
func (j *judge) checkCounts(now sim.Stats) {
	for _, c := range []struct {
		what   string
		count  func(sim.Stats) int
		causes []trouble
	}{
		{"subscriptions over the limit", func(s sim.Stats) int { return s.Refused[sim.SubscriptionLimit] }, nil},
		{"sockets closed for not reading", func(s sim.Stats) int { return s.SlowCloses }, nil},
		{"sockets closed as idle", func(s sim.Stats) int { return s.IdleCloses }, []trouble{halfOpens, stalls, limbo}},
		{
			"sockets closed for want of a pong", func(s sim.Stats) int { return s.PingCloses },
			[]trouble{halfOpens, stalls, limbo, lostReplies, serverErrors, throttles, lowerLimits},
		},
		{
			"needless subscribes and unsubscribes", func(s sim.Stats) int { return s.Refused[sim.Redundant] },
			[]trouble{lostReplies, lateReplies, lateRequests, limbo, stalls, serverErrors, throttles, lowerLimits},
		},
	} {
		if n := c.count(now) - c.count(j.stats); n > 0 && !j.weather.has(c.causes...) {
			j.fail("no fault explains %d %s", n, c.what)
		}
	}
}

// leadUp describes the last requests of a refused one's kind, or with none of any kind, newest first.
func leadUp(log []sim.Arrival, refused sim.Arrival) (text string) {
	for i, n := len(log)-1, 0; i >= 0 && n < 12; i-- {
		if a := log[i]; refused.Kind == "" || a.Kind == refused.Kind || a.Name == "nextNonce" && refused.Refused == sim.BadNonce {
			text, n = text+"\n  after "+describe(a), n+1
		}
	}
	return text
}

func describe(a sim.Arrival) string {
	text := fmt.Sprintf("%s %s %s %s on socket %d", clock(a.At), a.Kind, a.Name, a.Query, a.Socket)
	for _, tx := range a.Txs {
		text += fmt.Sprintf(" [type %d, key %d, nonce %d, order %d, size %d, %.8s]", tx.Type, tx.Key, tx.Nonce, tx.Order, tx.Size, tx.Hash)
	}
	if a.Fault != (sim.Fault{}) {
		text += fmt.Sprintf(", fault %+v", a.Fault)
	}
	if a.Refused != "" {
		text += fmt.Sprintf(", refused for %s (%d)", a.Refused, a.Code)
	}
	return text
}
