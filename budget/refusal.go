package budget

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
)

// shortPause follows a refusal for which the venue states no cooldown.
const shortPause = time.Second

// namedRate matches the part of a refusal that gives the limit, as in "40 requests per 60 second".
var namedRate = regexp.MustCompile(`(\d{1,9}) requests? per (\d{1,5}) second`)

// Report tells the Budget of a refusal that no [Permit] stands for: 30009, 30010, or a 23000 on the
// socket that names no request. Errors that are not throttles are ignored.
func (a *Account) Report(err error) {
	a.budget.report(err, a.routes.Load().counted.at(Order), 1)
}

// report starts the pause that a refusal calls for, if it is a throttle. The refused request took
// route r at a cost of n.
func (b *Budget) report(err error, r *route, n int64) {
	e, ok := errors.AsType[*model.Error](err)
	if !ok || !e.Is(model.ErrThrottled) {
		return
	}
	b.refusals.Add(1)
	if e.Code == consts.CodeTooManyFrames || e.Code == consts.CodeTooManyInFlight {
		b.frames.learn(refusal{cost: 1, pause: shortPause, inFlight: e.Code == consts.CodeTooManyInFlight})
		return
	}

	wait, count := e.RetryAfter, int64(0)
	if m := namedRate.FindStringSubmatch(e.Message); m != nil {
		count, _ = strconv.ParseInt(m[1], 10, 64)
		seconds, _ := strconv.Atoi(m[2])
		wait = max(wait, time.Duration(seconds)*time.Second)
	} else if strings.Contains(e.Message, "L1Address ratelimit") {
		wait = max(wait, consts.Period)
	}
	if e.Is(model.ErrFirewall) {
		wait = max(wait, b.config.Load().Limits.FirewallPause)
		b.firewall.Pause("", wait)
	}
	for _, t := range r.blame(count) {
		cost := t.units(n)
		t.bucket.learn(refusal{cost: cost, pause: t.cooldown(cost), atLeast: wait})
	}
}

// blame returns the buckets that a refusal is about. One that names a count lower than the limit
// on requests is about the type of transaction, and must not stop reads or other types.
func (r *route) blame(count int64) []toll {
	if count > 0 && len(r.types) > 0 && count < r.requests[0].stated.limit/r.requests[0].stated.shown {
		return r.types
	}
	return r.requests
}

// cooldown is the venue's for a weighted limit: the time in which the cost refills.
func (t toll) cooldown(cost int64) time.Duration {
	if t.stated.unit == t.stated.shown {
		return shortPause
	}
	return time.Duration(float64(t.stated.period) * float64(max(cost, t.stated.unit)) / float64(t.stated.limit))
}
