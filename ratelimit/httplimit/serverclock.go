package httplimit

import (
	"net/http"
	"time"
)

// clockSlack is how far two fresh replies may disagree about the time.
const clockSlack = 5 * time.Second

// serverClock follows the Date of a server's replies, to notice one that a cache has replayed
// without saying so.
type serverClock struct {
	trusted, doubted reading
}

// reading is a reply's Date, and how far ahead of our clock it was on arrival.
type reading struct {
	date  time.Time
	ahead time.Duration
}

// stale reports whether a reply is dated well before its request was sent. flight is the time since then.
func (c *serverClock) stale(h http.Header, flight time.Duration) bool {
	date, err := http.ParseTime(h.Get("Date"))
	if err != nil {
		return false
	}
	r := reading{date, time.Until(date)}
	behind := !c.trusted.date.IsZero() && r.ahead < c.trusted.ahead-flight-clockSlack
	// A clock that was set back keeps running, where a stored reply stands still.
	running := date.After(c.doubted.date) && (r.ahead-c.doubted.ahead).Abs() <= clockSlack
	if behind && !running {
		c.doubted = r
		return true
	}
	*c = serverClock{trusted: r}
	return false
}
