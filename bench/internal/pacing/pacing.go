// Package pacing runs three clients against the simulated venue, in virtual time: paceline, token
// buckets with the same figures, and no pacing at all.
//
// Only a test binary has virtual time, so the trials are this package's tests. Given -record FILE
// they write their [Results] there as JSON.
package pacing

import "time"

// The trials' sizes, and the venue's limits and our reserves in each Period.
const (
	Period = time.Minute

	Subscriptions = 1200
	FrameLimit    = 200
	FramesAllowed = FrameLimit - 4 // keepalives have the rest
	// Earliest is when the last subscribe can be written, if every period's worth leaves at its start.
	Earliest = (Subscriptions - 1) / FramesAllowed * Period

	FloodTime       = 5 * Period
	RequestLimit    = 60
	RequestsAllowed = RequestLimit - 4 // cancels have the rest
)

// Results are those of both trials.
type Results struct {
	Storm Trial // subscribing to everything at once
	Flood Trial // reads and orders on a Standard account, without end
}

// Trial is what became of each client on the same work.
type Trial struct{ Paceline, Buckets, Unpaced Run }

// Run is what the venue saw of one client.
type Run struct {
	Arrivals []Arrival // of all that counts against the limit, in order
	Refusals int
	Lost     int           // subscriptions that never went live
	AllLive  time.Duration // when the last did, if none was lost
}

// Arrival is one request, timed from the start of its run.
type Arrival struct {
	At   time.Duration
	Work bool // it was served, and is no keepalive
}

// Used returns the work that was served in the first span, as a share of an allowance for each Period.
func (r Run) Used(span time.Duration, allowance int) float64 {
	served := 0
	for _, a := range r.Arrivals {
		if a.Work && a.At < span {
			served++
		}
	}
	return float64(served) / float64(allowance) / float64(span) * float64(Period)
}

// Rolling returns how many requests arrived in the Period that ends at t.
func (r Run) Rolling(t time.Duration) (n int) {
	for _, a := range r.Arrivals {
		if t-Period < a.At && a.At <= t {
			n++
		}
	}
	return n
}
