package soak

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/paceline/paceline/tx"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

const tickEvery = 250 * time.Millisecond

// judge holds the trader to its promises. It hears of every change at the venue as it happens,
// and from the programs of every call and result.
//
// The venue calls it under a lock of its own, so nothing may call the venue while holding mu.
// Methods that other parts of the soak call take mu, and the rest expect it to be held.
type judge struct {
	*world

	mu sync.Mutex
	ledger
	ways     ways
	out      out
	outcomes outcomes
	current  current
	armed    armed
	refusals refusals
	excused  map[*excuse]time.Time // until when
	queued   map[string]sim.Tx     // at the sequencer, by hash
}

func newJudge(w *world) *judge {
	j := &judge{
		world: w, ledger: newLedger(), ways: newWays(), outcomes: newOutcomes(), refusals: newRefusals(),
		excused: map[*excuse]time.Time{}, queued: map[string]sim.Tx{},
	}
	w.venue.Watch(j.hear)
	return j
}

// locked runs f under the judge's lock.
func (j *judge) locked(f func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	f()
}

// allowance is the network's delay in a promise's time: six round trips, as it can take a refused
// send, a read of the nonce and another send, each on a new connection.
func (j *judge) allowance() time.Duration { return 12 * j.oneWay }

// watch checks the promises' times until the shift ends.
func (j *judge) watch(s *shift) {
	s.running.Go(func() {
		for n := 0; s.sleep(tickEvery); n++ {
			sockets := j.venue.Sockets()
			j.locked(func() {
				j.checkWays(sockets)
				j.checkDuties()
				j.checkArmed()
				if n%4 == 0 && !j.trader().closed() {
					j.checkHandles()
					j.checkCurrent()
				}
			})
		}
	})
}

// hear takes in a change at the venue.
func (j *judge) hear(e sim.Event) {
	j.mu.Lock()
	defer j.mu.Unlock()
	switch e.Kind {
	case sim.Arrived:
		j.arrived(e.Arrival)
	case sim.Queued:
		j.queued[e.Tx.Hash] = e.Tx
		j.spendFreeTx(e.Tx)
		if r := j.requestOf(e.Tx); r != nil {
			r.accepted = true
		}
	case sim.Applied, sim.Failed, sim.Lost:
		j.sequenced(e.Kind, e.Tx)
	case sim.OrderChanged:
		j.orderChanged(e.Order, e.Tx)
	case sim.PositionChanged:
		j.positions[e.Market].add(e.Position)
		j.note(streams, "venue: the position in market %d is %d", e.Market, e.Position)
	case sim.SwitchChanged:
		j.switchChanged(e.CancelAt, e.Tx)
	case sim.SwitchFired:
		j.switchFired()
	}
}

func (j *judge) arrived(a sim.Arrival) {
	j.noteAbout(j.subjects(a.Txs...), topicOf(a), "venue: %v", arrival(a))
	held := j.heldFor(a)
	for _, t := range a.Txs {
		j.outcomes.left[t.Hash] = a.At.Add(-held)
	}
	j.weighArrival(a, held)
	j.judgeArrival(a, held)
}

func (j *judge) sequenced(outcome sim.EventKind, t sim.Tx) {
	delete(j.queued, t.Hash)
	about := topic(0)
	if outcome != sim.Applied || t.Type == sim.TxCancelAll {
		about = sends
	}
	j.noteAbout(j.subjects(t), about, "venue: %s %v", outcome, transaction(t))
	j.outcomes.byHash[t.Hash] = outcome
	if outcome == sim.Lost {
		j.excuse(sendFailed, 0)
		j.upsetKey(t.Key, 0)
		return
	}
	j.endQuiet(t)
	if outcome == sim.Applied {
		j.checkEffect(t)
		j.countHeartbeat(t)
	}
}

func (j *judge) orderChanged(state sim.Order, cause sim.Tx) {
	fresh := j.orders[state.Index] == nil
	o := j.changed(state, cause)
	if o == nil {
		j.fail(unasked, "%v came of %v", venueOrder(state), transaction(cause))
		return
	}
	j.noteAbout([]*request{o.request}, 0, "venue: %v is %v", o, venueOrder(state))
	if fresh {
		j.checkLanding(o)
	}
	if cause.Type == sim.TxModify && o.namedBy(cause) {
		j.checkModified(o, cause)
	}
	if !state.Live() {
		j.checkEnding(o, cause)
	}
}

// leftBefore reports whether a transaction can have left the client before a time.
func (j *judge) leftBefore(t sim.Tx, at time.Time) bool {
	left, arrived := j.outcomes.left[t.Hash]
	return arrived && left.Add(-j.underWay()).Before(at)
}

// subjects returns the requests under which the journal files some transactions.
func (j *judge) subjects(txs ...sim.Tx) (about []*request) {
	for _, t := range txs {
		if r := j.requestOf(t); r != nil {
			about = append(about, r.subject())
		} else if o := j.named(t); o != nil {
			about = append(about, o.request)
		}
	}
	return about
}

func topicOf(a sim.Arrival) topic {
	switch {
	case slices.ContainsFunc(a.Txs, func(t sim.Tx) bool { return t.Type == sim.TxCancelAll }):
		return sends | heartbeats
	case a.Kind == sim.Send || a.Name == "nextNonce":
		return sends
	case a.Kind == sim.Read && (a.Name == "tx" || a.Name == "apikeys" || strings.HasPrefix(a.Name, "account")):
		return reads
	case a.Kind == sim.Dial || a.Kind == sim.Ping || strings.HasPrefix(a.Name, "account"):
		return streams
	case a.Code == codeThrottled || a.Fault.Status == codeFirewall:
		return traffic | faults
	}
	return traffic
}

// shown returns what a handle shows.
func (j *judge) shown(h *tx.Order) sim.Order {
	state := h.State()
	return inTicks(state, j.busy[state.Market])
}

// restarting notes that the trading client has closed. Its successor has to learn the nonces, which its last sends may yet move.
func (j *judge) restarting() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.note(faults, "weather: the client restarts")
	clear(j.outcomes.open)
	j.outcomes.reusable, j.armed.asked = nil, time.Time{} // the next client has yet to be asked for a heartbeat
	j.spareHeartbeat()
	j.loseSocket(anySocket, 0)
	for _, key := range j.setup.Accounts[0].Keys {
		j.shareKey(key.Index, time.Second)
	}
}

// review ends a round, once the client agrees with the venue.
func (j *judge) review() {
	stats, sockets := j.venue.Stats(), j.venue.Sockets()
	j.locked(func() {
		j.checkCounts(stats)
		j.prune()
		j.outcomes.prune()
		j.refusals.prune()
		j.armed.unheard = nil
		j.pruneWays(sockets)
	})
}
