package filelimit

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/paceline/paceline/ratelimit"
)

const (
	longestName = 128 // a longer one is hashed
	// poll is how soon a waiter asks again when only a release can make room.
	poll = 2 * time.Millisecond
)

// slotID is what processes share a limit by.
type slotID struct {
	kind       ratelimit.Kind
	limit, key string
	metered    bool
}

// name nearly tells a slot from all others, and is much cheaper to hash than the whole id.
func (id slotID) name() string { return cmp.Or(id.key, id.limit) }

func idOf(c *ratelimit.Claim) slotID {
	return slotID{c.Spec.Kind, shorten(c.Limit), shorten(c.Charge.Key), c.Spec.Quota.Unit != ratelimit.Operations}
}

func shorten(name string) string {
	if len(name) > longestName {
		return digest(name)
	}
	return name
}

// digest is apart so that shorten, which every claim passes through, is inlined.
func digest(name string) string { return fmt.Sprintf("#%x", sha256.Sum256([]byte(name))) }

var limiters = map[ratelimit.Kind]func(ratelimit.Quota) ratelimit.Limiter{
	ratelimit.KindWindow:   func(q ratelimit.Quota) ratelimit.Limiter { return ratelimit.NewWindow(q) },
	ratelimit.KindGCRA:     func(q ratelimit.Quota) ratelimit.Limiter { return ratelimit.NewGCRA(q) },
	ratelimit.KindBucket:   func(q ratelimit.Quota) ratelimit.Limiter { return ratelimit.NewBucket(q) },
	ratelimit.KindInflight: func(q ratelimit.Quota) ratelimit.Limiter { return ratelimit.NewInflight(q) },
}

// counted reports whether a claim's units are counted here. Any other claim can only be paused.
func counted(c *ratelimit.Claim) bool {
	switch c.Spec.Kind {
	case ratelimit.KindWindow, ratelimit.KindGCRA, ratelimit.KindBucket, ratelimit.KindInflight:
		return !c.Spec.Quota.IsUnlimited()
	}
	return false
}

// slot is one limit under one key, as all processes together have used it.
type slot struct {
	slotID
	number  int64
	quota   ratelimit.Quota   // that of its latest user
	limiter ratelimit.Limiter // nil until it has a quota
	holds   bool              // a charge counts until it is settled
	paused  instant           // until when
	changed instant           // when its quota was last set, or it was introduced
	usage   []usage
	turns   []turn // longest waiting first
}

// usage is one process's part in a slot.
type usage struct {
	process     *process
	held, spent int64
}

// turn is a refused request that will ask again. Room for it is kept from those who came later.
type turn struct {
	process        *process
	reserve, units int64
	until          instant
}

func (sl *slot) hasQuota(q ratelimit.Quota) bool {
	return sl.quota.Limit == q.Limit && sl.quota.Period == q.Period && sl.quota.Burst == q.Burst
}

// setQuota reports false for a quota that the slot's kind cannot have.
func (sl *slot) setQuota(now instant, q ratelimit.Quota) bool {
	if sl.metered {
		q.Unit = "units"
	}
	create := limiters[sl.kind]
	if create == nil || (ratelimit.Spec{Kind: sl.kind, Quota: q}).Validate() != nil {
		return false
	}
	if sl.limiter == nil {
		sl.limiter = create(q)
	}
	sl.quota, sl.changed, sl.holds = q, now, sl.limiter.Spec().Holds
	return sl.limiter.SetQuota(now, q) == nil
}

func (sl *slot) usageOf(p *process) *usage {
	for i := range sl.usage {
		if sl.usage[i].process == p {
			return &sl.usage[i]
		}
	}
	sl.usage = append(sl.usage, usage{process: p})
	return &sl.usage[len(sl.usage)-1]
}

func (sl *slot) take(now instant, p *process, n int64) {
	sl.limiter.Take(now, ratelimit.Charge{N: n, At: now})
	u := sl.usageOf(p)
	u.spent += n
	if sl.holds {
		u.held += n
		p.held += n
	}
}

// settle ends a charge of n units that was taken at a time, and that used some in the end.
func (sl *slot) settle(now instant, p *process, n, used int64, at instant) {
	sl.limiter.Settle(now, ratelimit.Charge{N: n, At: at}, ratelimit.Outcome{Sent: used > 0, Used: used})
	u := sl.usageOf(p)
	u.spent += used - n
	if sl.holds {
		u.held -= n
		p.held -= n
	}
}

// lapse ends what a process held, at the end of its lease. It may have sent all of it.
func (sl *slot) lapse(p *process) {
	for _, u := range sl.usage {
		// In parts, or many small charges could pass for one above the limit, whose debt lasts longer.
		part := max(sl.quota.Limit, u.held/16)
		for held := u.held; u.process == p && held > 0; held -= part {
			sl.settle(p.leaseEnd(), p, min(held, part), min(held, part), p.seen)
		}
	}
}

// turnOf returns the index of a process's turn for requests with that reserve, or -1.
func (sl *slot) turnOf(p *process, reserve int64) int {
	return slices.IndexFunc(sl.turns, func(t turn) bool { return t.process == p && t.reserve == reserve })
}

// setTurn renews a turn in its place, adds it at the end, or removes it if it has no units.
func (sl *slot) setTurn(now instant, t turn) {
	if i := sl.turnOf(t.process, t.reserve); i >= 0 {
		sl.turns[i] = t
	} else {
		sl.turns = append(sl.turns, t)
	}
	sl.turns = slices.DeleteFunc(sl.turns, func(t turn) bool { return t.units == 0 || t.until <= now })
}

// delay returns how long a process's claim has to wait.
func (sl *slot) delay(now instant, p *process, c *ratelimit.Claim) time.Duration {
	wait := max(sl.paused-now, 0)
	if !counted(c) {
		return wait
	}
	charge := ratelimit.Charge{N: c.Charge.N + c.Reserve}
	wait = max(wait, sl.untilFits(now, charge))
	if wait > 0 || c.Charge.N == 0 {
		return wait
	}
	// A request that has to leave a larger reserve is less urgent, so nobody waits for its turn.
	var until instant
	for _, t := range sl.turns {
		if t.process == p && t.reserve == c.Reserve {
			break
		}
		if t.process != p && t.reserve <= c.Reserve && t.until > now {
			charge.Ahead, until = charge.Ahead+t.units, max(until, t.until)
		}
	}
	if charge.Ahead == 0 {
		return 0
	}
	return min(sl.untilFits(now, charge), until-now)
}

func (sl *slot) untilFits(now instant, c ratelimit.Charge) time.Duration {
	if wait := sl.limiter.Delay(now, c); wait != ratelimit.UntilRelease {
		return wait
	}
	return poll
}

// saver is a limiter whose state can go in a snapshot: see [ratelimit.Mark].
type saver interface {
	Save(now instant) []ratelimit.Mark
	Load(ratelimit.Mark)
}

func (sl *slot) marks(now instant) []ratelimit.Mark {
	if l, ok := sl.limiter.(saver); ok {
		return l.Save(now)
	}
	return nil
}

func (sl *slot) held() (n int64) {
	for _, u := range sl.usage {
		n += u.held
	}
	return n
}
