package soak

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The promises' times. The network's delay is added to each.
const (
	cancelWithin  = 3 * time.Second
	haltWithin    = 15 * time.Second
	currentWithin = 5 * time.Second
	armWithin     = 5 * time.Second // the default deadline of a request
)

// A timer is one of the times that the judge holds the trader to.
type timer uint8

const (
	toCancel timer = 1 << iota // Out: until the venue accepts a cancel
	toHalt                     // Out: until Halt returns
	toShow                     // Current: until a change shows, or Stale is true
	toSettle                   // Current: until the handle of an order that ended unseen is final
	toArm                      // Armed: until a switch that is off is armed
	toFire                     // Armed: the time in which the switch could have been put back

	toSend = toCancel | toHalt | toSettle | toArm
)

// An excuse is a state of things in which no client could keep a promise. The timers that it
// stops start again from zero when it ends. One that stops none is applied where its name is used.
type excuse struct {
	stops     timer
	when, why string
}

// These are all the excuses, and docs/testing.md repeats them.
var (
	sendFailed = &excuse{
		toSend, "At the instant that a send meets a fault, the socket for sends dies or stalls, or the sequencer loses a transaction or fails the cancel",
		"The venue did not take that try, and may not say so",
	}
	sequencing = &excuse{0, "While the cancel, the heartbeat or a cancel-all waits at the sequencer", "The venue has it"}
	noWay      = &excuse{
		toSend | toFire, "While the network is down, or the firewall's minute runs and the socket for sends is not working",
		"Nothing can arrive, and each HTTP request restarts a ban",
	}
	throttled = &excuse{
		toSend | toFire, "For 2 s after a throttle on a limit that sends share",
		"The venue has just said that it takes no more",
	}
	nonceUnknown = &excuse{
		toSend | toFire, "While another program sends on a key, and then while its nonce cannot be read",
		"The nonce can be any number",
	}
	slowStore    = &excuse{toSend, "While the `Store` is slow", "The user has asked that it confirm each request"}
	reserveSpent = &excuse{
		toSend, "On Standard and Builder, while the minute is full and only cancels and reads have taken its last three places",
		"The venue would refuse one more",
	}
	minuteFull = &excuse{
		toArm | toSettle, "On Standard and Builder, while only the reserves are left", "Heartbeats and look-ups may not spend what is kept for cancels",
	}
	quotaSpent = &excuse{toArm, "For 16 s after each free transaction, at zero volume quota", "The venue would refuse a heartbeat"}
	otherFault = &excuse{
		toHalt | toSettle, "While any other fault acts on the trader's requests or streams",
		"Both times run from the last fault, since they need the venue's answers",
	}
	readsPaused = &excuse{
		toSettle, "While reads wait out a pause that doubles with each throttle",
		"A refused read can earn a ban, which would stop cancels over HTTP",
	}
	quietSocket = &excuse{
		toShow | toSettle, "For up to a minute after a quiet socket goes half-open or slow, until a transaction is executed",
		"Silence is no evidence there, and pings are rationed",
	}
	earlierClient = &excuse{
		0, "An order or cancel-all that was signed before a restart, and lands after it",
		"The new client cannot know of it",
	}

	excuses = []*excuse{
		sendFailed, sequencing, noWay, throttled, nonceUnknown, slowStore, reserveSpent, minuteFull, quotaSpent,
		otherFault, readsPaused, quietSocket, earlierClient,
	}
)

// excuse applies an excuse from now, for a time.
func (j *judge) excuse(e *excuse, d time.Duration) {
	j.excused[e] = latest(j.excused[e], time.Now().Add(d))
}

// overdue reports whether a timer that started at since has run past its limit, and from when it ran.
func (j *judge) overdue(t timer, since time.Time, limit time.Duration) (from time.Time, late bool) {
	if time.Since(since) <= limit {
		return since, false
	}
	since = latest(since, j.stoppedUntil(t))
	return since, time.Since(since) > limit
}

func (j *judge) stoppedUntil(t timer) (until time.Time) {
	for _, e := range excuses {
		if e.stops&t != 0 {
			until = latest(until, j.excused[e])
		}
	}
	return until
}

func TestDocsListEveryExcuse(t *testing.T) {
	docs, err := os.ReadFile("../../../docs/testing.md")
	require.NoError(t, err)
	var table string
	for _, e := range excuses {
		table += fmt.Sprintf("| %s | %s | %s |\n", e.when, e.promises(), e.why)
	}
	require.Contains(t, string(docs), "|---|\n"+table+"\n", "the table should be:\n%s", table)
}

func (e *excuse) promises() string {
	switch {
	case e.stops == 0:
		return "Any"
	case e.stops&toSend == toSend:
		return "Out, Armed, ended handles"
	case e.stops&toHalt != 0:
		return "`Halt`, ended handles"
	case e.stops&toShow != 0:
		return "Current"
	case e.stops == toSettle:
		return "Ended handles"
	case e.stops&toSettle != 0:
		return "Armed, ended handles"
	}
	return "Armed"
}
