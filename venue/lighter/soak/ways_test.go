package soak

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

const (
	codeThrottled    = 23000
	codeNoKey        = 21109
	codePastDeadline = 21122
	codeAlreadyArmed = 21712
	codeFirewall     = http.StatusMethodNotAllowed

	anySocket = 0

	throttlePause    = 2 * time.Second
	urgentReadPause  = 4 * time.Second
	answerTimeout    = 10 * time.Second              // for which a client takes an unanswered request to be on its way
	unansweredCounts = time.Minute + 2*answerTimeout // the wait for its answer, that time, and the limit's minute

	// Standard's figures. A request weighs at least 400 there, and Builder has as many transactions and sends.
	requestWeight, minuteWeight, minuteTxs = 400, 24_000, 40
)

// ways tracks whether the venue would take a send, and by which way. It applies the excuses for when it would not.
type ways struct {
	sendSocket int                  // the newest that has carried a send
	streaming  map[int]bool         // those that have carried a subscribe, and so no send
	deaf       map[int]time.Time    // sockets that the venue does not read, and until when
	banned     time.Time            // until when
	lostAt     time.Time            // when one for sends last died
	unplugged  time.Time            // when the network last went down
	readsFail  time.Time            // until when
	foreign    map[int]time.Time    // keys whose nonce the client has yet to learn, and until when others move it
	throttles  map[bool][]time.Time // the recent ones, by whether sends share the limit

	spent []spend
}

// A spend is what one request took of the minute's limits.
type spend struct {
	at, until   time.Time // until is as long as a careful client has to count it
	weight, txs int
	doubtful    bool // the client need not count it: it arrived too late, or is a read that only the IP pays for
	tookReserve bool // though it was no cancel
}

func newWays() ways {
	return ways{streaming: map[int]bool{}, deaf: map[int]time.Time{}, foreign: map[int]time.Time{}, throttles: map[bool][]time.Time{}}
}

// checkWays applies the excuses that depend on the state of things.
func (j *judge) checkWays(sockets []*sim.Socket) {
	w, now := &j.ways, time.Now()
	if w.banned = latest(w.banned, j.network.lastBan(now).Add(time.Minute)); now.Before(w.banned) {
		j.excuse(otherFault, tickEvery)
		if !slices.ContainsFunc(sockets, func(s *sim.Socket) bool { return s.ID == w.sendSocket && now.After(w.deaf[s.ID]) }) {
			j.excuse(noWay, tickEvery)
		}
	}
	if len(w.foreign) > 0 && now.Before(latest(w.banned, w.readsFail)) {
		j.excuse(nonceUnknown, tickEvery)
	}
	if j.tier == sim.Standard || j.tier == sim.Builder {
		j.checkMinute()
	}
}

// checkMinute applies the excuses of a minute that is full.
func (j *judge) checkMinute() {
	j.ways.spent = slices.DeleteFunc(j.ways.spent, func(s spend) bool { return time.Now().After(s.until) })
	room, robbed := j.minute()
	if room <= 4 {
		j.excuse(minuteFull, tickEvery)
	}
	if room <= 1 && robbed.IsZero() { // the last place is cancel-all's
		j.excuse(reserveSpent, tickEvery)
	}
}

// minute returns how many more sends the minute has room for, counting those that were lost on the
// way too, and when something else last took from the cancels' reserve.
func (j *judge) minute() (room int, robbed time.Time) {
	txs := j.network.missing()
	weight := txs * requestWeight
	for _, s := range j.ways.spent {
		if weight, txs = weight+s.weight, txs+s.txs; s.tookReserve {
			robbed = s.at
		}
	}
	return min(minuteTxs-txs, (minuteWeight-weight)/requestWeight), robbed
}

func (j *judge) describeMinute() string {
	if len(j.ways.spent) == 0 {
		return ""
	}
	room, robbed := j.minute()
	if !robbed.IsZero() {
		return fmt.Sprintf("; the cancels' reserve went to another request at %s", clock(robbed))
	}
	return fmt.Sprintf("; the minute has room for %d", room)
}

// weighArrival applies what one request means for the ways out.
func (j *judge) weighArrival(a sim.Arrival, held time.Duration) {
	w, faulty := &j.ways, a.Fault != sim.Fault{} || held > 0
	if a.Kind == sim.Subscribe {
		w.streaming[a.Socket] = true
	}
	if a.Name == livelyChannel {
		j.current.resubscribed = a.At
	} else if a.Kind == sim.Subscribe && a.At.Before(w.deaf[a.Socket]) {
		j.silence([]string{a.Name}, a.At)
	}
	j.countSpend(a, faulty || a.At.Before(w.deaf[a.Socket]), held)
	if a.Code == codeThrottled && a.Refused != sim.VolumeQuota {
		j.pause(a)
	}
	if faulty || !slices.Contains([]sim.Reason{"", sim.BadNonce, sim.VolumeQuota, sim.NotFound}, a.Refused) {
		j.meetFault(a, a.Fault.Delay+a.Fault.CloseAfter)
	}
	if a.Fault.Cut && a.Socket != 0 || a.Fault.CloseAfter > 0 {
		j.loseSocket(a.Socket, a.Fault.CloseAfter)
	}
	if a.Kind == sim.Send && a.Socket != 0 {
		w.sendSocket = max(w.sendSocket, a.Socket)
		j.network.arrived(a.At.Add(-j.setup.Latency))
	}
	j.followNonce(a, faulty)
}

// meetFault notes a fault that acts on one request for a time.
func (j *judge) meetFault(a sim.Arrival, d time.Duration) {
	if topicOf(a)&traffic == 0 {
		j.excuse(otherFault, d)
	}
	if a.Kind == sim.Send {
		j.excuse(sendFailed, 0)
	} else if a.Name == "nextNonce" && len(j.ways.foreign) > 0 {
		j.excuse(nonceUnknown, d)
	}
}

// followNonce notes when a key's nonce moves behind the client's back, and when the client has learned it again.
func (j *judge) followNonce(a sim.Arrival, faulty bool) {
	w, served := &j.ways, a.Refused == "" && !faulty
	switch {
	case a.Name == "nextNonce" && served && a.At.After(w.readsFail):
		query, _ := url.ParseQuery(a.Query)
		if key, _ := strconv.Atoi(query.Get("api_key_index")); a.At.After(w.foreign[key]) {
			delete(w.foreign, key)
		}
	case a.Kind != sim.Send:
	case j.leftBefore(a.Txs[0], j.trader().opened):
		j.shareKey(a.Txs[0].Key, time.Second)
	case served && a.At.After(w.foreign[a.Txs[0].Key]):
		delete(w.foreign, a.Txs[0].Key)
	}
}

func (j *judge) countSpend(a sim.Arrival, faulty bool, held time.Duration) {
	if j.tier != sim.Standard && (j.tier != sim.Builder || a.Kind != sim.Send) || a.Socket != 0 && a.Kind != sim.Send {
		return
	}
	s := spend{at: a.At, until: a.At.Add(time.Minute + j.oneWay), weight: requestWeight, txs: len(a.Txs), doubtful: held > 0 || a.Kind == sim.Read && a.Token == ""}
	if faulty || a.Socket != 0 && a.At.Equal(j.ways.lostAt) || a.At.Sub(j.ways.unplugged) <= j.oneWay { // its answer dies with the connection
		s.until = a.At.Add(unansweredCounts)
	} else if a.Kind == sim.Read { // its caller may have given up
		s.until = s.until.Add(answerTimeout)
	}
	if a.Name == "recentTrades" {
		s.weight = 600
	}
	weight, txs := s.weight, s.txs
	for _, before := range j.ways.spent {
		// One that arrived just ahead may have been admitted after this one.
		if age := a.At.Sub(before.at); !before.doubtful && age < time.Minute && age > j.underWay() {
			weight, txs = weight+before.weight, txs+before.txs
		}
	}
	if a.Kind != sim.Read && !j.cancels(a) && !s.doubtful && (s.txs > 0 && txs > minuteTxs-3 || weight > minuteWeight-3*requestWeight) {
		s.tookReserve = true
		j.note(faults, "judge: that took from the cancels' reserve")
	}
	j.ways.spent = append(j.ways.spent, s)
}

// pause excuses the wait after a throttle. A cancel's is brief. That of other requests is the minute
// that the venue names, or else a second that doubles on repeats, which for a halt's reads stops at four.
func (j *judge) pause(a sim.Arrival) {
	ofSends := a.Kind == sim.Send || j.tier == sim.Standard
	recent := slices.DeleteFunc(j.ways.throttles[ofSends], func(at time.Time) bool { return a.At.Sub(at) > 2*time.Minute })
	j.ways.throttles[ofSends] = append(recent, a.At)
	d := min(time.Second<<min(len(recent), 6), time.Minute)
	ofHalt := min(d, urgentReadPause)
	if a.Kind == sim.Send && a.Refused != sim.Hook {
		d, ofHalt = time.Minute, time.Minute
	}
	j.excuse(otherFault, ofHalt+a.Fault.Delay)
	j.excuse(readsPaused, d+a.Fault.Delay)
	if ofSends {
		j.excuse(throttled, throttlePause+a.Fault.Delay)
	}
	if len(j.ways.foreign) > 0 {
		j.excuse(nonceUnknown, d+a.Fault.Delay)
	}
}

// loseSocket notes that a socket dies after a time. If it may be the one for sends, the answers to the latest die with it.
func (j *judge) loseSocket(socket int, after time.Duration) {
	if j.excuse(otherFault, after); socket != anySocket && j.ways.streaming[socket] {
		return
	}
	j.excuse(sendFailed, after)
	j.ways.lostAt = time.Now()
	for i, s := range j.ways.spent {
		if time.Since(s.at) <= j.oneWay {
			j.ways.spent[i].until = s.at.Add(unansweredCounts)
		}
	}
	j.upsetKeys(after)
}

// distrustReads notes that for a time reads fail, or give old answers.
func (j *judge) distrustReads(d time.Duration) {
	j.ways.readsFail = latest(j.ways.readsFail, time.Now().Add(d))
	j.excuse(otherFault, d)
}

// shareKey notes that another program sends on a key for a time.
func (j *judge) shareKey(key int, d time.Duration) {
	j.ways.foreign[key] = latest(j.ways.foreign[key], time.Now().Add(d))
	j.excuse(nonceUnknown, d)
	j.upsetKey(key, d)
}

func (j *judge) pruneWays(open []*sim.Socket) {
	maps.DeleteFunc(j.ways.deaf, func(_ int, until time.Time) bool { return time.Now().After(until) })
	maps.DeleteFunc(j.ways.streaming, func(id int, _ bool) bool {
		return !slices.ContainsFunc(open, func(s *sim.Socket) bool { return s.ID == id })
	})
	j.network.missing() // for it to forget the old ones
}

// cancels reports whether a send only cancels. The trim of an entry is part of its cancel.
func (j *judge) cancels(a sim.Arrival) bool {
	return len(a.Txs) > 0 && !slices.ContainsFunc(a.Txs, func(t sim.Tx) bool {
		return t.Type != sim.TxCancel && !isSweep(t) && (t.Type != sim.TxModify || j.requestOf(t) != nil)
	})
}

// isSweep reports whether a transaction cancels at once every order of a market, or of the account.
func isSweep(t sim.Tx) bool { return t.Type == sim.TxCancelAll && t.Timing == sim.CancelNow }

func isHeartbeat(t sim.Tx) bool { return t.Type == sim.TxCancelAll && t.Timing == sim.CancelScheduled }
