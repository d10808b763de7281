package budget

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/paceline/paceline/ratelimit"
)

// urgentRecheck is the longest that an urgent request waits for the Store's answer. It is also how often one
// that waits for room checks whether it could go by the stated figures.
const urgentRecheck = time.Second

var errRecheck = errors.New("no answer in time")

// acquireUrgently takes the class's limits for a request that only the venue's own figures may delay. It does
// not wait for a slow Store. If the permit ignoresLearned, it does not wait for a share that we lowered
// ourselves either.
func (c *class) acquireUrgently(ctx context.Context, p *Permit, n int64, wait bool) error {
	gate := c.gate.For("", n)
	for rechecks := 0; ; rechecks++ {
		err := p.acquire(ctx, gate, false)
		switch {
		case !errors.Is(err, ratelimit.ErrLimited):
			return err
		case p.ignoresLearned && c.blockedOnlyByLoweredShare(n, rechecks > 0):
			p.held = gate.Force()
			return nil
		case !wait:
			return err
		}
		recheck, first := urgentRecheck, p.ignoresLearned && rechecks == 0
		if first { // a lowered pace delays each of a run of cancels by this much
			recheck /= 8
		}
		err = p.acquireWithin(ctx, recheck, gate, true)
		// The gate may foresee a missed deadline only because of the lowered pace.
		tooSlow := first && ctx.Err() == nil && errors.Is(err, context.DeadlineExceeded)
		if !tooSlow && !errors.Is(err, errRecheck) {
			return err
		}
	}
}

// acquireWithin is acquire that gives up with errRecheck after d. It cancels and sets no deadline, since a
// gate refuses at once a wait that would miss its deadline.
func (p *Permit) acquireWithin(ctx context.Context, d time.Duration, gate ratelimit.Gate, wait bool) error {
	limited, end := context.WithCancel(ctx)
	defer end()
	defer time.AfterFunc(d, end).Stop()
	err := p.acquire(limited, gate, wait)
	if errors.Is(err, context.Canceled) && ctx.Err() == nil {
		return errRecheck
	}
	return err
}

// blockedOnlyByLoweredShare reports whether a request has no room in a learned share, but would have at the stated
// figures. If it has already waited once, it is assumed to be held up by that share's slower pace.
func (c *class) blockedOnlyByLoweredShare(n int64, waited bool) (short bool) {
	fits := c.ignoresBan || !c.budget.Banned()
	for _, t := range slices.Concat(c.requests, c.types) {
		b := t.bucket
		fits = fits && c.pause(b).Remaining("") > 0
		short = short || waited && b.shrunk.Load() > 0
		b.update(func(now ratelimit.Instant) {
			needed := t.units(n) + t.reserve
			short, fits = short || b.window.Used(now)+needed > b.learned.limit, fits && b.usedHere(now)+needed <= b.stated.limit
		})
	}
	return short && fits
}
