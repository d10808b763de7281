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

const (
	// shortPause follows a refusal for which the venue states no cooldown.
	shortPause = time.Second
	// maxRetryAfter keeps one wrong header from stopping cancels for good. The venue can always say it again.
	maxRetryAfter = 10 * time.Minute
)

// namedRate matches the part of a refusal that gives the limit, as in "40 requests per 60 second".
var namedRate = regexp.MustCompile(`(\d{1,9}) requests? per (\d{1,5}) second`)

// Report tells the Budget of a refusal that no [Permit] stands for: 30009, 30010, or a 23000 on the
// socket that names no request. Errors that are not throttles are ignored.
func (a *Account) Report(err error) {
	t := a.classes.Load()
	if ofType := a.budget.report(err, t.counted[HTTP].at(Order), 1, a.budget.Refusals()); ofType && t.tier.HighVolume() {
		// On these tiers orders do not wait for the per-type limit. The refused send may have been an order,
		// so pause all sends too.
		t.sends.learn(refusal{cost: 1, pause: shortPause}, a.budget.config.Load().Logger)
	}
}

// report starts the pause that a refusal calls for, if it is a throttle. The refused request was of class c
// and size n, and left after so many earlier refusals. It reports whether the refusal was about the type of transaction.
func (b *Budget) report(err error, c *class, n, earlier int64) (ofType bool) {
	e, ok := errors.AsType[*model.Error](err)
	if !ok || !e.Is(model.ErrThrottled) {
		return false
	}
	this := &throttle{b.refusals.Add(1), time.Now()}
	cfg := b.config.Load()
	if e.Code == consts.CodeTooManyFrames || e.Code == consts.CodeTooManyInFlight {
		b.frames.learn(refusal{cost: 1, pause: shortPause, inFlight: e.Code == consts.CodeTooManyInFlight}, cfg.Logger)
		return false
	}

	wait := min(e.RetryAfter, maxRetryAfter)
	if e.Is(model.ErrFirewall) {
		wait = max(wait, cfg.Limits.FirewallPause)
		b.firewall.Pause("", wait)
	}
	named := rateIn(e.Message)
	limited := c.requests
	ofType = c.limitsType((&resolver{share: cfg.Share}).scale(named.Count))
	if ofType {
		limited = c.types
	}
	for _, t := range limited {
		cost := t.units(n)
		if !e.Is(model.ErrFirewall) { // a ban says nothing about an open socket
			t.bucket.pauseBriefly(this, earlier)
			if c.urgentSend && c.priority >= Cancel && wait > 0 { // the venue has told a cancel to wait
				t.bucket.briefPause.Pause("", wait)
			}
		}
		// A period longer than the bucket's is that of some other limit, such as the one on withdrawals.
		atLeast := max(wait, min(named.Per, t.stated.period))
		t.bucket.learn(refusal{cost: cost, pause: t.cooldown(cost), atLeast: atLeast, firewall: e.Is(model.ErrFirewall)}, cfg.Logger)
	}
	return ofType
}

// throttle is a refusal's number in the Budget's count, and when it came.
type throttle struct {
	number int64
	at     time.Time
}

// pauseBriefly holds urgent sends back after a throttle. Being refused again costs less than leaving an order on
// the book, so the wait is short. If the refused request left before the last such wait began, the time counts
// from then, since a slow socket can bring such refusals one by one for many seconds.
func (b *bucket) pauseBriefly(cause *throttle, earlier int64) {
	pause := shortPause
	if b.pause.Remaining("") == 0 {
		pause *= 2
	}
	if last := b.briefCause.Load(); last != nil && last.number > earlier {
		cause = last
	}
	b.briefCause.Store(cause)
	if pause -= time.Since(cause.at); pause > 0 {
		b.briefPause.Pause("", pause)
	}
}

// Banned reports whether the firewall's ban is known to be in force. It stops HTTP requests and dials, but not
// open sockets.
func (b *Budget) Banned() bool {
	return b.firewall.Remaining("") == 0 || b.disk.paused(firewallName) > 0
}

// rateIn returns the limit that a refusal's message names. What the message does not say is zero.
func rateIn(message string) consts.Rate {
	if m := namedRate.FindStringSubmatch(message); m != nil {
		count, _ := strconv.ParseInt(m[1], 10, 64)
		seconds, _ := strconv.Atoi(m[2])
		return consts.Rate{Count: count, Per: time.Duration(seconds) * time.Second}
	}
	if strings.Contains(message, "L1Address ratelimit") {
		return consts.Rate{Per: consts.Period}
	}
	return consts.Rate{}
}

// limitsType reports whether a refusal is about the type of transaction, given our share of the count that it
// names. It is if that is below the limit on requests, and it must then not pause reads or other types.
func (c *class) limitsType(count int64) bool {
	return count > 0 && len(c.types) > 0 && count < c.requests[0].stated.limit/c.requests[0].stated.shown
}

// cooldown returns the venue's pause after a refusal. For a weighted limit that is the time in which the cost
// refills.
func (t bucketCost) cooldown(cost int64) time.Duration {
	if t.stated.unit == t.stated.shown {
		return shortPause
	}
	return time.Duration(float64(t.stated.period) * float64(max(cost, t.stated.unit)) / float64(t.stated.limit))
}
