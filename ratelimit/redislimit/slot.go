package redislimit

import (
	"math"
	"strings"
	"time"
)

// activeSlots is how many slots are kept active. Beyond it, those not in use go to the archive.
const activeSlots = 4096

// instant is a reading of the Store's monotonic clock: the time since it was opened.
type instant = time.Duration

func (s *Store) now() instant { return time.Since(s.epoch) }

// slot is this process's side of one limit under one key. The Store's lock guards it.
type slot struct {
	terms
	history
	stateKey, logKey string

	held    int64 // granted and not yet settled
	sent    int64 // what was held when the latest batch was made
	counted int64 // what was held when the server last answered
	unsent  unsent

	dirty bool   // it is in the sender's list
	batch uint64 // the last batch that it was in, and its place there
	index uint16
}

// history is the part of a slot that must be kept while the slot is not in use.
type history struct {
	seen   serverState // what to put back if the server loses it
	reset  float64     // the server's time of the last reset, which an old snapshot would undo
	served float64     // the server's time of the last grant; whoever has the earliest is next
	losses uint64      // the Store's count when it was last sent; if that has grown, it needs restoring
	step   instant     // a bucket's seen.at on our clock, no later than the admission that began it
	keep   instant     // from when nothing above matters, if nothing is held

	carried int64 // spent at a limit that this one replaced; the server has yet to hear of it
}

// serverState is a slot's state on the server. Times are the server's.
type serverState struct {
	used   float64 // apart from what this process holds
	at     float64
	paused float64 // until when
}

// unsent holds a slot's changes that the server has not been told of. It sums up any number of settled
// charges, so an outage costs no memory for each.
type unsent struct {
	spent, earlier float64 // in the span from since, and in the one before it
	since          instant
	largest        float64 // one charge above the whole limit leaves a debt
	pause          instant
	reset          bool
}

// spend adds units, or takes them back from a bucket. It forgets those that have outlasted the span
// for which they count, so that a long outage does not end in one great charge.
func (n *unsent) spend(now instant, units float64, span time.Duration) {
	if age := now - n.since; age >= span || n.spent == 0 && n.earlier == 0 {
		n.earlier, n.spent, n.since = n.spent, 0, now
		if age >= 2*span {
			n.earlier = 0
		}
	}
	n.spent += units
	n.largest = max(n.largest, units)
}

// slot returns the slot of some terms, and updates its quota. The slot may go to the archive at the
// next call, unless it is in use by then. All of the Store's methods in this file need its lock.
func (s *Store) slot(t terms) *slot {
	sl := s.slots[t.slotID]
	if sl == nil {
		s.makeRoom()
		t.key = strings.Clone(t.key) // the caller's may be part of something large
		sl = &slot{terms: t, history: history{losses: s.losses}, stateKey: s.prefix + t.field() + ":" + t.key}
		if t.algorithm == window {
			sl.logKey = sl.stateKey + ":log"
		}
		if a := s.archives[t.limitID]; a != nil {
			a.take(t.key, &sl.history)
		}
		s.slots[t.slotID] = sl
	}
	sl.quota, sl.override = t.quota, t.override
	return sl
}

// makeRoom retires a few slots, picked at random, if there are too many.
func (s *Store) makeRoom() {
	if len(s.slots) < activeSlots {
		return
	}
	now, tries := s.now(), 4
	for _, sl := range s.slots {
		s.retire(now, sl)
		if len(s.slots) < activeSlots || tries == 0 {
			return
		}
		tries--
	}
}

// retire drops a slot that no longer matters, and archives one that is not in use if there are too
// many. Those without a key, or with an override, are few and so stay.
func (s *Store) retire(now instant, sl *slot) {
	switch {
	case sl.held > 0 || sl.dirty || sl.batch == s.batch.number:
		return
	case sl.keep <= now:
	case len(s.slots) >= activeSlots && sl.key != "" && !sl.override:
		s.archive(sl)
	default:
		return
	}
	delete(s.slots, sl.slotID)
}

func (sl *slot) keepUntil(t instant) { sl.keep = max(sl.keep, t) }

// noteServerState takes in a slot's state from the latest answer.
func (s *Store) noteServerState(sl *slot, seen serverState) {
	if shift := seen.at - sl.seen.at; sl.algorithm == bucket && shift != 0 {
		before := sl.step
		sl.step = s.clock.at - s.clock.since(s.clock.at, seen.at)
		if math.Mod(shift, micros(sl.quota.Period)) == 0 { // it has stepped, and not been full meanwhile
			sl.step = min(sl.step, before+duration(shift))
		}
	}
	sl.seen, sl.counted = seen, sl.sent
}

// lastSeen returns what all processes had left at the server's last answer, with what has come back
// since, and the time until the allowance is whole.
func (s *Store) lastSeen(now instant, sl *slot) (remaining int64, reset time.Duration) {
	pause := s.pauseLeft(now, sl)
	if !sl.counts() {
		if pause > 0 {
			return 0, pause
		}
		return sl.quota.Limit, 0
	}
	used, age, period := sl.seen.used, s.clock.since(now, sl.seen.at), sl.quota.Period
	switch {
	case sl.algorithm == gcra:
		used = max(used-sl.earned(age), 0)
		reset = sl.cost(used)
	case sl.algorithm == bucket:
		limit := float64(sl.quota.Limit)
		reset = sl.cost(math.Ceil(used/limit)*limit) - age
		used = max(used-sl.earned(age), 0)
	case sl.algorithm == window && age >= period:
		used = 0
	case sl.algorithm == window && used > 0:
		reset = period - age
	}
	if sl.counted > 0 {
		reset = max(reset, period)
	}
	if pause > 0 {
		return 0, max(reset, pause)
	}
	return max(sl.allowance()-int64(math.Ceil(used))-sl.counted, 0), max(reset, 0)
}

func (s *Store) pauseLeft(now instant, sl *slot) time.Duration {
	if sl.seen.paused == 0 {
		return max(sl.unsent.pause-now, 0)
	}
	return max(-s.clock.since(now, sl.seen.paused), sl.unsent.pause-now, 0)
}

// grantID names one request's lease on a window or on work in flight.
type grantID struct {
	slot    *slot
	request uint64
}

// record notes a charge that the server has made.
func (s *Store) record(p *part) {
	sl := p.slot
	sl.served = s.clock.now
	if sl.algorithm == bucket {
		sl.step = min(sl.step, p.admitted)
	}
	if sl.holds() && p.n > 0 {
		sl.held += p.n
		sl.counted += p.n
		s.grants[grantID{sl, p.id}] += p.n
	}
}

// settle ends a charge, of which the server has taken p.n, and that cost used in the end.
func (s *Store) settle(now instant, p *part, used int64) {
	sl, units := p.slot, float64(used)
	var released int64
	switch {
	case sl.holds():
		id := grantID{sl, p.id}
		released = min(s.grants[id], p.n)
		s.grants[id] -= released
		if s.grants[id] == 0 {
			delete(s.grants, id)
		}
		sl.held -= released
	case used > 0:
		units -= float64(p.n)
	default:
		units = -s.refundable(now, p)
	}
	if !sl.counts() {
		units = 0
	}
	if units == 0 && released == 0 {
		return
	}
	span := max(sl.quota.Period, sl.cost(max(units, sl.unsent.largest)), s.config.Lease)
	sl.unsent.spend(now, units, span)
	sl.keepUntil(now + span)
	s.markDirty(sl)
}

// refundable returns what a rollback gives back to a GCRA or a bucket: what has refilled since the
// charge cannot be given too.
func (s *Store) refundable(now instant, p *part) float64 {
	sl := p.slot
	refilled := sl.earned(now - p.admitted)
	if sl.algorithm == bucket {
		refilled = sl.earned(now - sl.step)
		if p.admitted < sl.step {
			refilled += sl.earned(sl.step - p.admitted + sl.quota.Period - 1)
		}
	}
	return max(float64(p.n)-refilled, 0)
}
