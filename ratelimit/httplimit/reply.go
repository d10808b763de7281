package httplimit

import (
	"cmp"
	"errors"
	"net/http"
	"time"

	"github.com/paceline/paceline/ratelimit"
)

// errServer is the outcome of a 5xx reply, for the limiters that count failures.
var errServer = errors.New("the server failed")

// Reply is what a response means to the gate that its request passed. A [Transport] makes one of
// each response, and shows it to [TransportConfig.OnReply]. Without a Transport:
//
//	reply := httplimit.NewReply(resp)
//	reply.Feed(weight, httplimit.Headers{Used: "X-MBX-Used-Weight-1m"})
//	reply.Settle(&permit)
type Reply struct {
	*http.Response
	// Refused means that the server wants fewer requests, so the gate pauses. It starts out set for
	// a 429 or 418, any error with Retry-After, and a 403 that says that nothing remains.
	Refused bool
	// RetryAfter is how long a refusal pauses the gate. Zero means until a spent allowance resets,
	// if the reply says when, and otherwise a second.
	RetryAfter time.Duration
	// Err is a failure, to a circuit breaker. It starts out set for a 5xx.
	Err error

	costs []int64
	feeds []feed
}

// feed is what a reply says of one limit.
type feed struct {
	limit ratelimit.Limit
	report
}

// NewReply reads a response's status and Retry-After.
func NewReply(resp *http.Response) *Reply {
	r := &Reply{Response: resp}
	status := resp.StatusCode
	if status < http.StatusBadRequest {
		return r
	}
	r.RetryAfter, r.Refused = readWait(resp.Header, headerRetryAfter, ResetSeconds|ResetDate|ResetTimestamp)
	if cached(resp.Header) {
		age, _ := readWait(resp.Header, headerAge, ResetSeconds)
		r.RetryAfter = max(r.RetryAfter-age, 0)
		r.Refused = r.RetryAfter > 0
	}
	switch {
	case status == http.StatusTooManyRequests || status == http.StatusTeapot: // exchanges ban with 418
		r.Refused = true
	case status == http.StatusForbidden:
		r.Refused = r.Refused || !cached(resp.Header) && untilReset(Headers{}.read(resp.Header)) > 0
	case status >= http.StatusInternalServerError:
		r.Err = errServer
	}
	return r
}

// Feed has a limit follow what the headers say is used or remains: see [ratelimit.Gate.Observe].
// A count of what is used is set against the limit's own quota, unless the headers give another.
// It reports false if they say nothing, or come from a cache. A [Learner] needs no feeding.
func (r *Reply) Feed(limit ratelimit.Limit, names Headers) bool {
	if names.Used != "" && names.Quota == (ratelimit.Quota{}) {
		names.Quota = limit.Spec().Quota
	}
	stated, ok := names.read(r.Header)
	if ok = ok && !cached(r.Header); ok {
		r.feeds = append(r.feeds, feed{limit, stated})
	}
	return ok
}

// SetCost replaces the estimate that the request was admitted with. A joined gate takes a cost for
// each of its gates, in the order of [ratelimit.Join]. Zero leaves the estimate.
func (r *Reply) SetCost(used ...int64) { r.costs = used }

// Settle tells the permit's gate all that the reply says, and ends the permit.
func (r *Reply) Settle(permit *ratelimit.Permit) {
	gate, open := permit.Gate()
	if !open {
		return
	}
	if r.Refused {
		r.RetryAfter = cmp.Or(r.statedWait(permit), firstBackoff)
	}
	r.inform(permit)
	r.end(permit)
	r.observe(gate)
}

// statedWait returns how long a refusal says that it lasts, or zero.
func (r *Reply) statedWait(permit *ratelimit.Permit) time.Duration {
	if r.RetryAfter > 0 || cached(r.Header) {
		return r.RetryAfter
	}
	wait := untilReset(Headers{}.read(r.Header))
	for _, f := range r.feeds {
		wait = max(wait, untilReset(f.report, true))
	}
	permit.Inform(func(_ ratelimit.Instant, l ratelimit.Limiter, _ ratelimit.Charge) {
		if learner, ok := l.(*Learner); ok {
			wait = max(wait, untilReset(learner.headers.read(r.Header)))
		}
	})
	return wait
}

// untilReset returns the wait for an allowance that the reply says is spent. It is zero if the reset was
// only guessed.
func untilReset(r report, stated bool) time.Duration {
	if !stated || r.remaining > 0 || r.guessed {
		return 0
	}
	return r.reset
}

// inform pauses the gate after a refusal and tells its learners. It reports whether the gate limits concurrency.
func (r *Reply) inform(permit *ratelimit.Permit) (concurrent bool) {
	if gate, _ := permit.Gate(); r.Refused {
		gate.Pause(r.RetryAfter) // first, or what follows could let a waiter out
	}
	permit.Inform(func(now ratelimit.Instant, l ratelimit.Limiter, c ratelimit.Charge) {
		if learner, ok := l.(*Learner); ok {
			learner.readReply(now, c, r)
		}
		spec := l.Spec()
		concurrent = concurrent || spec.Kind == ratelimit.KindInflight && !spec.Quota.IsUnlimited()
	})
	return concurrent
}

// end settles the permit at its true cost.
func (r *Reply) end(permit *ratelimit.Permit) {
	o := ratelimit.Outcome{Sent: true, Err: r.Err}
	if len(r.costs) == 0 {
		permit.Settle(o)
		return
	}
	outcomes := make([]ratelimit.Outcome, len(r.costs))
	for i, cost := range r.costs {
		o.Used = cost
		outcomes[i] = o
	}
	permit.SettleEach(outcomes...)
}

func (r *Reply) observe(gate ratelimit.Gate) {
	for _, f := range r.feeds {
		gate.Observe(f.limit, f.remaining, f.reset)
	}
}
