package soak

import (
	"context"
	"slices"
	"time"

	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

const (
	notArmed       rule = "Armed: Heartbeat returns nil, and the switch is not armed"
	leftOff        rule = "Armed: the switch stays off"
	fired          rule = "Armed: the switch fires on a live bot"
	manyHeartbeats rule = "Armed: far more than one send a minute"
)

const (
	switchAfter = 5 * time.Minute
	// The switch fires unexcused if the venue would have taken a heartbeat for this long, in all, since the last.
	ampleToRearm = 3 * time.Minute
	// A heartbeat may be applied this often, with a few in hand and one more for each reason to repeat it.
	heartbeatEvery, heartbeatsInHand = 45 * time.Second, 3
	freeTxEvery                      = 16 * time.Second
)

// armed is the state of the promise about the dead man's switch.
type armed struct {
	deadline timeline[time.Time] // zero while it is off
	foreign  bool                // an earlier client's cancel-all turned it off
	asked    time.Time           // the first call of Heartbeat since it went off
	chance   time.Duration       // for how long the venue would have taken a heartbeat, since the last
	rationed time.Time           // when the heartbeats so far will have been earned
	noted    time.Time           // when a result was last logged
	unheard  []string            // the hashes of those that met a fault, or whose answers are held on the way
	noQuota  bool
}

func (a *armed) off() bool { return len(a.deadline) == 0 || a.deadline.now().IsZero() }

// heartbeat makes one call of Heartbeat.
func (j *judge) heartbeat(ctx context.Context, c *client) error {
	called := time.Now()
	j.locked(func() {
		if a := &j.armed; a.off() && a.asked.IsZero() && !c.closed() {
			a.asked = called
		}
	})
	err := c.Heartbeat(ctx, switchAfter)

	j.mu.Lock()
	defer j.mu.Unlock()
	a := &j.armed
	if (err != nil || time.Since(called) > 0) && time.Since(a.noted) > time.Second {
		a.noted = time.Now()
		j.note(heartbeats, "call: Heartbeat of %s returns %v", clock(called), err)
	}
	// The venue's clock is known only from replies, which give it in whole seconds.
	enough := called.Add(switchAfter - 2*time.Second - j.allowance())
	i := a.deadline.find(func(at time.Time) bool { return at.After(enough) })
	if err == nil && !a.foreign && (i < 0 || a.deadline.heldUntil(i).Before(called)) {
		j.failWith(notArmed, clues{topics: heartbeats | faults, since: called.Add(-70 * time.Second)},
			"Heartbeat was called at %s, and the switch is not set for %s or later", clock(called), clock(enough))
	}
	return err
}

func (j *judge) switchChanged(at time.Time, cause sim.Tx) {
	a := &j.armed
	a.deadline.forgetBefore(time.Now().Add(-time.Minute))
	a.deadline.add(at)
	a.asked, a.chance = time.Time{}, 0
	a.foreign = at.IsZero() && j.leftBefore(cause, j.trader().opened) // see [earlierClient]
	if at.IsZero() {
		j.note(heartbeats, "venue: the switch is off")
		j.spareHeartbeat()
	} else {
		j.note(heartbeats, "venue: the switch is set for %s", clock(at))
	}
}

func (j *judge) switchFired() {
	j.total.add("switches fired in an outage", 1)
	j.note(heartbeats|faults, "venue: the switch fires")
	if j.armed.chance > ampleToRearm {
		j.failWith(fired, clues{topics: heartbeats, since: time.Now().Add(-switchAfter - time.Minute)},
			"the venue would have taken a heartbeat for %v since the last", j.armed.chance)
	}
	j.refusals.allow(allowed{code: codePastDeadline, until: time.Now().Add(j.setup.Readings.SwitchSweep), bursts: 100})
}

func (j *judge) checkArmed() {
	a, c := &j.armed, j.trader()
	if c.closed() || a.foreign && time.Since(a.deadline[len(a.deadline)-1].at) < time.Minute {
		a.asked = time.Time{}
		return
	}
	if time.Now().After(j.stoppedUntil(toFire)) {
		a.chance += tickEvery
	}
	if !a.off() || a.asked.IsZero() {
		return
	}
	for _, t := range j.queued { // see [sequencing]
		if t.Type == sim.TxCancelAll {
			a.asked = time.Now()
		}
	}
	if from, late := j.overdue(toArm, a.asked, armWithin+j.allowance()); late {
		j.failWith(leftOff, clues{topics: heartbeats | faults, since: from.Add(-10 * time.Second)},
			"Heartbeat has been called since %s, with no excuse since %s%s", clock(a.asked), clock(from), j.describeMinute())
	}
}

// spareHeartbeat allows one more heartbeat, for a reason that calls for it.
func (j *judge) spareHeartbeat() {
	j.armed.rationed = latest(j.armed.rationed, time.Now()).Add(-heartbeatEvery)
}

// spendFreeTx notes a transaction that was accepted at zero quota. An order that a heartbeat has to wait
// behind is no excuse, unless it is a stop or an immediate exit, which must not wait either.
func (j *judge) spendFreeTx(t sim.Tx) {
	r := j.requests[t.Size]
	urgent := t.Type == sim.TxCancelAll || r != nil && r.reduceOnly && !r.rests && r.modifies == nil
	if a := &j.armed; a.noQuota && (urgent || t.Type != sim.TxCancel && a.asked.IsZero()) {
		j.excuse(quotaSpent, freeTxEvery)
	}
}

func (j *judge) countHeartbeat(t sim.Tx) {
	a, now := &j.armed, time.Now()
	if !isHeartbeat(t) {
		return
	}
	j.total.add("heartbeats applied", 1)
	if slices.Contains(a.unheard, t.Hash) {
		return
	}
	if a.rationed = latest(a.rationed, now.Add(-heartbeatEvery)).Add(heartbeatEvery); a.rationed.Sub(now) > heartbeatsInHand*heartbeatEvery {
		j.failWith(manyHeartbeats, clues{topics: heartbeats, since: now.Add(-3 * time.Minute)}, "%v is one too many", transaction(t))
	}
}
