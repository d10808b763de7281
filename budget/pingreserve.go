package budget

import (
	"time"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/ratelimit"
)

// pingSpan is how far back pings are counted. It is longer than a storm of subscribes keeps the window of
// frames full.
const pingSpan = consts.Period / 2

// pingReserve makes subscribes leave room for as many pings and pongs as have lately been sent. A pong that
// has to wait for room loses its socket, and a ping that has to wait makes its streams stale. Busy sockets, or
// a venue that pings often, need more than the fixed reserve holds.
type pingReserve struct {
	*ratelimit.Window // the pings and pongs of the last pingSpan
	frames            *bucket
}

func newPingReserve(frames *bucket) pingReserve {
	return pingReserve{ratelimit.NewWindow(ratelimit.Quota{Limit: frames.stated.limit, Period: pingSpan}), frames}
}

// Delay holds back only subscribes and unsubscribes, which come with a cost of zero. Pings and pongs are
// counted and never delayed.
func (p pingReserve) Delay(now ratelimit.Instant, c ratelimit.Charge) time.Duration {
	room := min(p.Used(now), p.frames.learned.limit/2)
	if c.N > 0 || room <= p.frames.stated.reserve {
		return 0
	}
	return p.frames.window.Delay(now, ratelimit.Charge{N: 1 + room})
}
