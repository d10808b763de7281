package budget

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paceline/paceline/ratelimit"
	"github.com/paceline/paceline/ratelimit/filelimit"
)

// pruneAfter is how long another venue's state may lie unused, with nothing in it that counts.
const pruneAfter = 10 * time.Minute

// disk is the Store of a Budget that shares with the machine's other processes. It adds two things
// to the file's count of the stated figures: the Share, and what refusals have taught.
type disk struct {
	file   *filelimit.Store
	budget atomic.Pointer[Budget] // nil until it has been made
	closed atomic.Bool
	share  diskShare

	anyWithheld atomic.Bool
	withheld    sync.Map // by a window's name, the int64 by which its learned share is below the stated figure

	facts facts
}

func openDisk(v venue, cfg *Config) (*disk, error) {
	dir, err := v.stateDir(cfg)
	if err != nil {
		return nil, err
	}
	d := new(disk)
	d.file, err = filelimit.Open(filelimit.Config{
		Dir: dir, Careful: carefulName, Warn: cfg.warn,
		Lease: max(cfg.Limits.AnswerTimeout, time.Second), // what a dead process wrote may still arrive
		Noted: func() {
			if b := d.budget.Load(); b != nil {
				b.loadAdaptations()
			}
		},
	})
	if err != nil {
		return nil, err
	}
	d.file.Prune(pruneAfter)
	return d, nil
}

func (d *disk) Close() error {
	d.closed.Store(true)
	return d.file.Close()
}

func (d *disk) isClosed() bool { return d != nil && d.closed.Load() }

func (d *disk) withhold(window string, units int64) {
	if units > 0 {
		d.withheld.Store(window, units)
		d.anyWithheld.Store(true)
	} else if d.anyWithheld.Load() {
		d.withheld.Delete(window)
	}
}

// BorrowsClaims implements [ratelimit.Borrower].
func (*disk) BorrowsClaims() {}

// Take implements [ratelimit.Store].
func (d *disk) Take(ctx context.Context, claims []ratelimit.Claim) error {
	if len(claims) > 0 {
		d.facts.renew(d.file, claims[0].Admitted)
	}
	// Only requests that are not urgent have to fit in a learned share, so that one process's refusals never
	// keep another from cancelling. They are the ones that carry the careful minute's limit.
	if d.anyWithheld.Load() && slices.ContainsFunc(claims, func(c ratelimit.Claim) bool { return c.Limit == carefulName }) {
		claims = slices.Clone(claims)
		for i := range claims {
			d.leaveWithheld(&claims[i])
		}
	}
	suffix := d.share.current()
	if suffix == "" {
		return d.file.Take(ctx, claims)
	}
	err := d.file.Take(ctx, d.share.expand(suffix, claims...))
	if err == nil {
		d.share.hold(suffix, claims)
	} else if refusal, ok := errors.AsType[*ratelimit.LimitError](err); ok {
		refusal.Limit = strings.TrimSuffix(refusal.Limit, suffix)
	}
	return err
}

func (d *disk) leaveWithheld(c *ratelimit.Claim) {
	if units, ok := d.withheld.Load(c.Limit); ok {
		c.Reserve += units.(int64)
	}
}

// Settle implements [ratelimit.Store].
func (d *disk) Settle(claims []ratelimit.Claim, o ratelimit.Outcome) {
	d.file.Settle(d.share.release(claims), o)
}

// Pause implements [ratelimit.Store].
func (d *disk) Pause(claim ratelimit.Claim, wait time.Duration) { d.file.Pause(claim, wait) }

// peek returns how many units all processes have left beside the claim's reserve, and the wait for
// its charge. It may be called under the pool's lock.
func (d *disk) peek(claim ratelimit.Claim) (left int64, wait time.Duration) {
	left = math.MaxInt64
	for _, c := range d.share.expand(d.share.current(), claim) {
		if remaining, until, err := d.file.Peek(c); err == nil {
			left, wait = min(left, remaining-c.Reserve), max(wait, until)
		}
	}
	return left, wait
}

// paused returns for how long any process has paused the cooldown of that name.
func (d *disk) paused(name string) time.Duration {
	if d == nil {
		return 0
	}
	_, wait := d.peek(ratelimit.Claim{Limit: name, Spec: new(ratelimit.Cooldown).Spec()})
	return wait
}

// used returns what is known to be spent of the bucket. It needs the pool's lock.
func (b *bucket) used(now ratelimit.Instant) int64 { return max(b.window.Used(now), b.usedHere(now)) }

// usedHere is used, less what only the venue has counted: what the machine's processes have spent.
func (b *bucket) usedHere(now ratelimit.Instant) int64 {
	own := b.window.Used(now) - b.unseen.Used(now)
	if b.disk == nil {
		return own
	}
	left, _ := b.disk.peek(b.claim(b.stated))
	return max(own, b.stated.limit-left)
}

func (b *bucket) claim(stated figures) ratelimit.Claim {
	return ratelimit.Claim{Limit: b.name, Spec: ratelimit.NewWindow(stated.windowQuota()).Spec()}
}

// headroom returns how many requests of size n the machine's processes have left in a class below
// [Protective], and the wait for the first. It looks only at windows and pauses.
func (d *disk) headroom(c *class, n int64) (requests int64, wait time.Duration) {
	requests, wait = math.MaxInt64, max(d.paused(firewallName), d.paused(carefulName))
	for _, t := range slices.Concat(c.requests, c.types) {
		c := t.bucket.claim(t.stated)
		c.Charge.N, c.Reserve = t.units(n), t.reserve
		d.leaveWithheld(&c)
		left, until := d.peek(c)
		requests, wait = min(requests, left/c.Charge.N), max(wait, until, d.paused(t.bucket.pause.Name()))
	}
	if wait > 0 {
		return 0, wait
	}
	return max(requests, 1), 0
}
