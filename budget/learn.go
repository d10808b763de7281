package budget

import (
	"time"

	"github.com/rs/zerolog"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/ratelimit"
)

const (
	maxPause = time.Minute
	// maxCappedPause leaves a halt time for a few look-ups within its 15 s.
	maxCappedPause = 4 * time.Second

	cutBurst = 10 // the burst after a first refusal, in requests
	// steadySteps is how many minutes without a refusal each recover the same small step. Each later minute
	// doubles the step, since by then the cause has probably passed.
	steadySteps = 5
)

// adaptation is what refusals have taught about one bucket. The venue's figures change, and other programs
// spend them too, so we back off fast and recover slowly.
type adaptation struct {
	learned  figures
	refused  *ratelimit.Window // the charges in the bucket's window that the venue refused
	unseen   *ratelimit.Window // those that stand for others' requests, which may have expired; see [Account.SendsLeft]
	burstCut bool              // the burst has been cut, so the next refusal must be about the rate
	repeats  int               // pauses since the last minute without a refusal
	steps    int               // minutes of recovery since the last refusal
	cleanAt  ratelimit.Instant
	timer    *time.Timer
	saved    string // the note on disk that it last wrote or loaded
}

// refusal is one throttle, as it concerns a bucket.
type refusal struct {
	cost     int64
	pause    time.Duration // doubled on repeats, up to maxPause
	atLeast  time.Duration // a wait that the venue named
	firewall bool          // it is a ban of the IP
	inFlight bool          // too many were unanswered, rather than too many sent
}

// floor is the smallest share: the reserves, which never shrink, and one request.
func (f figures) floor() int64 { return min(f.reserve+f.unit, f.limit) }

// learn pauses all that shares the bucket and slows it down. Refusals during a pause were already
// on their way when it began, so they are the same event, and are not logged.
func (b *bucket) learn(r refusal, log *zerolog.Logger) {
	pause := r.atLeast
	var left time.Duration
	var held, stated int64 // zero unless the event is new
	b.update(func(now ratelimit.Instant) {
		b.load(now) // another process may have met the same event
		charge := ratelimit.Charge{N: r.cost}
		b.refused.Take(now, charge)
		b.refused.Settle(now, charge, ratelimit.Outcome{Sent: true})
		lost := b.refused.Used(now)
		if b.cooldown.Delay(now, charge) == 0 {
			pause = max(pause, min(r.pause<<min(b.repeats, 20), maxPause))
			b.repeats++
			b.backOff(r, b.used(now)-lost)
			b.apply(now)
			held, stated = b.learned.limit/b.stated.shown, b.stated.limit/b.stated.shown
		}
		b.cooldown.Pause(now, "", pause)
		left = b.cooldown.Delay(now, charge)
		b.steps = 0
		b.recoverAfter(now, left+consts.Period)
		b.save(left)
	})
	if pause > 0 {
		b.pause.Pause("", pause) // for the other processes
	}
	b.cappedPause.Pause("", max(min(left, maxCappedPause), r.atLeast))
	if stated > 0 && log != nil {
		log.Warn().Str("limit", b.name).Stringer("pause", pause).Int64("holding_to", held).Int64("of", stated).
			Bool("firewall", r.firewall).Msg("the venue throttled a request, so its limit is paused and slowed")
	}
}

func (b *bucket) backOff(r refusal, gotThrough int64) {
	l := &b.learned
	switch {
	case r.inFlight:
		l.slots = max(l.slots/2, 1)
	case !b.burstCut:
		b.burstCut, l.burst = true, min(l.burst, cutBurst*l.unit)
	case r.firewall && gotThrough <= b.stated.floor(): // the ban has gone on, and no lower share would have avoided it
	default:
		l.limit = max(min(gotThrough*95/100, l.limit), l.limit/2, b.stated.floor())
	}
}

// raiseToFit raises a learned share to units: the size of a request that was just admitted, plus the reserves.
// A request larger than the share is admitted into an empty window, and would otherwise leave no room for a
// cancel.
func (b *bucket) raiseToFit(units int64) {
	if share := b.shrunk.Load(); share == 0 || units <= share {
		return
	}
	b.update(func(now ratelimit.Instant) {
		b.learned.limit = max(b.learned.limit, min(units, b.stated.limit))
		b.apply(now)
	})
}

// fullOnlyAtLoweredShare reports whether the window is full at the learned share, but has room at the stated
// figure. That happens when the share falls below what is already spent, and leaves no reserve for up to a
// period.
func (b *bucket) fullOnlyAtLoweredShare() (only bool) {
	b.update(func(now ratelimit.Instant) {
		only = b.window.Used(now) >= b.learned.limit && b.used(now) < b.stated.limit
	})
	return only
}

func (b *bucket) recoverAfter(now ratelimit.Instant, d time.Duration) {
	b.cleanAt = now + d
	if b.timer == nil {
		b.timer = time.AfterFunc(d, func() { b.update(b.recover) })
	} else {
		b.timer.Reset(d)
	}
}

// recover takes one step back towards the stated figures, after a minute without a refusal.
func (b *bucket) recover(now ratelimit.Instant) {
	if now < b.cleanAt { // a refusal came in as the timer fired
		return
	}
	b.recoverOneMinute()
	b.apply(now)
	if b.recovering() {
		b.recoverAfter(now, consts.Period)
	}
}

func (b *bucket) recovering() bool { return b.burstCut || b.learned != b.stated }

func (b *bucket) recoverOneMinute() {
	l, stated := &b.learned, b.stated
	b.repeats, b.steps = 0, b.steps+1
	stride := int64(1) << min(max(b.steps-steadySteps, 0), 6) // 64 steps of 2% are the whole limit
	l.slots = min(l.slots+stride, stated.slots)
	if l.limit < stated.limit {
		l.limit = min(l.limit+stride*max(stated.limit/50, 1), stated.limit)
	} else {
		b.burstCut, l.burst = false, min(l.burst+l.unit, stated.burst)
	}
}
