package redislimit

import (
	"crypto/sha256"
	"fmt"
	"math"
	"net/url"
	"time"

	"github.com/paceline/paceline/ratelimit"
)

const (
	formatVersion = 1
	longestName   = 128     // in a key; a longer one is hashed
	longest       = 1 << 60 // about 36 years, the most that any time is taken to be
)

// kind is how the script treats one of the kinds of limiter that it knows.
type kind struct {
	code  byte
	holds bool // a charge is leased until it is settled
	paced bool // it is a bucket that refills
}

var kinds = map[ratelimit.Kind]kind{
	ratelimit.KindWindow:   {code: 1, holds: true},
	ratelimit.KindInflight: {code: 2, holds: true},
	ratelimit.KindGCRA:     {code: 3, paced: true},
	ratelimit.KindBucket:   {code: 4, paced: true},
	ratelimit.KindCooldown: {code: 5},
}

// limitID is what processes share a limit by.
type limitID struct {
	Kind ratelimit.Kind
	Name string
}

func (id limitID) field() string { return string(id.Kind) + ":" + escape(id.Name) }

type slotID struct {
	limitID
	key string // escaped, and so short
}

func idOf(c *ratelimit.Claim) slotID {
	return slotID{limitID{c.Spec.Kind, c.Limit}, escape(c.Charge.Key)}
}

// keyPrefix holds the hash tag, which puts all of a namespace on one node of a cluster.
func keyPrefix(namespace string) string {
	return fmt.Sprintf("paceline:%d:{%s}:", formatVersion, escape(namespace))
}

// escape returns a short text without a colon or a brace, and different for different names.
func escape(name string) string {
	if len(name) > longestName {
		return fmt.Sprintf("#%x", sha256.Sum256([]byte(name)))
	}
	return url.QueryEscape(name)
}

// slot is this process's side of one limit under one key. The Store's lock guards it.
type slot struct {
	slotID
	kind
	field, stateKey, logKey string
	quota                   ratelimit.Quota

	held   int64     // granted and not yet settled
	served float64   // the server's time of the last grant; whoever has the earliest is next
	seen   sighting  // what to put back if the server loses it
	news   news      // what the server has yet to hear
	keep   time.Time // from when nothing above matters, if nothing is held

	dirty bool   // it is in the sender's list
	batch uint64 // the last batch that it was in, and its place there
	index uint16
}

// sighting is a slot's state on the server. Times are the server's.
type sighting struct {
	Used   float64 // apart from what this process holds
	At     float64
	Paused float64 // until when
}

// news sums up any number of settled charges, so an outage costs no memory for each.
type news struct {
	spent, earlier float64 // in the span from since, and in the one before it
	since          time.Time
	largest        float64 // one charge above the whole limit leaves a debt
	pause          time.Time
	reset, restore bool
}

// spend adds units, or takes them back from a bucket. It forgets those that have outlasted the span
// for which they count, so that a long outage does not end in one great charge.
func (n *news) spend(now time.Time, units float64, span time.Duration) {
	if age := now.Sub(n.since); age >= span {
		n.earlier, n.spent, n.since = n.spent, 0, now
		if age >= 2*span {
			n.earlier = 0
		}
	}
	n.spent += units
	n.largest = max(n.largest, units)
}

// slot returns the slot of a claim, under the quota in force, or nil if its kind is not shared.
func (s *Store) slot(c *ratelimit.Claim) *slot {
	id := idOf(c)
	sl := s.slots[id]
	if sl == nil {
		k, known := kinds[id.Kind]
		if !known {
			return nil
		}
		sl = &slot{slotID: id, kind: k, field: id.field()}
		sl.stateKey = s.prefix + sl.field + ":" + id.key
		if id.Kind == ratelimit.KindWindow {
			sl.logKey = sl.stateKey + ":log"
		}
		s.slots[id] = sl
	}
	if sl.quota = s.quotas[sl.field]; sl.quota.Limit == 0 {
		sl.quota = c.Spec.Quota
	}
	return sl
}

// allowance returns the most units that can be taken at once.
func (sl *slot) allowance() int64 {
	return ratelimit.Spec{Kind: sl.Kind, Quota: sl.quota}.Allowance()
}

// room returns how much may be in use for n more units to pass, and false if they never can.
// A metered charge above the allowance waits for all of it.
func (sl *slot) room(n int64) (int64, bool) {
	room := sl.allowance() - n
	return max(room, 0), room >= 0 || sl.quota.Unit != ratelimit.Operations
}

// cost returns the time in which the quota earns n units.
func (sl *slot) cost(n float64) time.Duration {
	return time.Duration(min(float64(sl.quota.Period)*n/float64(sl.quota.Limit), longest))
}

// refundable returns what a rollback gives back to a bucket: what has refilled since cannot be given too.
func (sl *slot) refundable(now time.Time, g grant) float64 {
	periods := float64(now.Sub(g.at)) / float64(sl.quota.Period)
	if sl.Kind == ratelimit.KindBucket {
		periods = math.Floor(periods)
	}
	return max(float64(g.n)-periods*float64(sl.quota.Limit), 0)
}

func (sl *slot) keepUntil(t time.Time) {
	if t.After(sl.keep) {
		sl.keep = t
	}
}

// grantID names one request's charge to one slot.
type grantID struct {
	slot    *slot
	request uint64
}

// grant is a charge that the server has made, and that may yet be released or rolled back.
type grant struct {
	n  int64
	at time.Time // from when a bucket refills it
}

// record notes a charge that the server has made. This and settle need the Store's lock.
func (s *Store) record(now time.Time, serverNow float64, p part) {
	sl, g := p.slot, grant{p.n, now}
	sl.served = serverNow
	if sl.holds {
		sl.held += p.n
	} else {
		g.at = now.Add(-duration(serverNow - sl.seen.At))
	}
	// A bucket's charge that refills sooner than a rollback could arrive is not worth remembering.
	if sl.holds && p.n > 0 || sl.paced && sl.refundable(now.Add(time.Millisecond), g) > 0 {
		s.grants[p.grantID] = g
	}
}

// settle ends a charge of which the server has taken some units, and that cost used in the end.
func (s *Store) settle(now time.Time, id grantID, taken, used int64) {
	sl, g := id.slot, s.grants[id]
	delete(s.grants, id)
	units := float64(used)
	switch {
	case sl.holds:
		sl.held -= g.n
	case !sl.paced:
		return
	case used > 0:
		units -= float64(taken)
	default:
		units = -sl.refundable(now, g)
	}
	if units == 0 && (sl.paced || g.n == 0) {
		return
	}
	span := max(sl.quota.Period, sl.cost(max(units, sl.news.largest)), s.config.Lease)
	sl.news.spend(now, units, span)
	sl.keepUntil(now.Add(span))
	s.touch(sl)
}
