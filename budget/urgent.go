package budget

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/paceline/paceline/ratelimit"
)

// urgentTurn is the longest that an urgent request waits for the Store's answer, and how often it
// looks for another way while it waits for room.
const urgentTurn = time.Second

var errTurnOver = errors.New("no answer in time")

// passUrgently takes the route's limits for a request that must not be held up by anything but the
// venue's own figures: not by a slow Store, and a cancel or a heartbeat not by a share that we lowered ourselves.
func (r *route) passUrgently(ctx context.Context, p *Permit, n int64, patient bool) error {
	gate := r.gate.For("", n)
	for turns := 0; ; turns++ {
		err := p.pass(ctx, gate, false)
		switch {
		case !errors.Is(err, ratelimit.ErrLimited):
			return err
		case p.insists && r.shortOnlyAsLearned(n, turns > 0):
			p.held = gate.Force()
			return nil
		case !patient:
			return err
		}
		turn := urgentTurn
		if p.insists && turns == 0 { // a lowered pace holds each of a run of cancels for this long
			turn /= 8
		}
		err = p.passWithin(ctx, turn, gate, true)
		tooSlow := p.insists && turns == 0 && ctx.Err() == nil && errors.Is(err, context.DeadlineExceeded) // perhaps by the share's pace
		if !tooSlow && !errors.Is(err, errTurnOver) {
			return err
		}
	}
}

// passWithin is pass that ends with errTurnOver after d. That sets no deadline, which would make a
// wait fail at once.
func (p *Permit) passWithin(ctx context.Context, d time.Duration, gate ratelimit.Gate, patient bool) error {
	turn, end := context.WithCancel(ctx)
	defer end()
	defer time.AfterFunc(d, end).Stop()
	err := p.pass(turn, gate, patient)
	if errors.Is(err, context.Canceled) && ctx.Err() == nil {
		return errTurnOver
	}
	return err
}

// shortOnlyAsLearned reports whether a request lacks room in a learned share, and would have it at
// the stated figures. One that has waited a turn is taken to be held by that share's slower pace.
func (r *route) shortOnlyAsLearned(n int64, waited bool) (short bool) {
	fits := r.evades || !r.budget.Banned()
	for _, t := range slices.Concat(r.requests, r.types) {
		b := t.bucket
		fits = fits && r.pause(b).Remaining("") > 0
		short = short || waited && b.shrunk.Load() > 0
		b.update(func(now ratelimit.Instant) {
			needed := t.units(n) + t.reserve
			short, fits = short || b.window.Used(now)+needed > b.learned.limit, fits && b.used(now)+needed <= b.stated.limit
		})
	}
	return short && fits
}
