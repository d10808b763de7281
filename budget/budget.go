package budget

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/ratelimit"
)

// Budget holds the limits of one IP at one venue. It is safe for concurrent use, and keeps no
// goroutine running.
type Budget struct {
	pool      *ratelimit.Pool
	disk      *disk                  // nil unless it is the Store
	config    atomic.Pointer[Config] // resolved
	classes   atomic.Pointer[frameClasses]
	refusals  atomic.Int64
	anonymous *Account
	dialPayer atomic.Pointer[Account] // see AccountConfig.PaysDials

	ban             ratelimit.Cooldown
	firewall        ratelimit.Limit  // paused during the firewall's ban
	careful         *ratelimit.Limit // paused for the first minute if earlier spending is unknown; nil if that cannot happen
	frames          *bucket
	pings           ratelimit.Limit
	dials           ratelimit.Limit
	offlineRequests ratelimit.Limit
	offlineFrames   ratelimit.Limit

	mu       sync.Mutex // guards what follows, and all building of classes
	accounts map[string]*Account
	buckets  []*bucket
}

const (
	framesName   = "ip/frames"
	dialsName    = "ip/dials"
	firewallName = "ip/firewall"
	carefulName  = "ip/careful"
)

// New returns a Budget of its own, which touches no file. Clients on one IP must share one, so
// most programs want [Shared].
func New(config Config) (*Budget, error) {
	c, err := config.resolve()
	if err != nil {
		return nil, err
	}
	pool := ratelimit.NewSharedPool(c.Store)
	window := func(name string, n int64) ratelimit.Limit {
		return pool.Add(name, ratelimit.NewWindow(ratelimit.PerMinute(n)))
	}
	b := &Budget{pool: pool, accounts: map[string]*Account{}}
	b.firewall = pool.Add(firewallName, &b.ban)
	b.disk, _ = c.Store.(*disk)
	if b.disk != nil {
		b.disk.share.set(config)
		b.careful = new(pool.Add(carefulName, new(ratelimit.Cooldown)))
	} else if c.StartSpent {
		b.careful = new(pool.Add(carefulName, new(ratelimit.Cooldown)).Local())
	}
	b.frames = b.newBucket(framesName, c.Limits.frameFigures())
	b.pings = pool.Add("ip/pongs", newPingReserve(b.frames)).Local()
	b.dials = window(dialsName, c.Limits.Dials)
	if c.Store != nil {
		b.offlineRequests = window("offline/requests", c.Limits.Offline)
		b.offlineFrames = window("offline/frames", c.Limits.Offline)
	}
	b.anonymous = &Account{budget: b, name: "ip"}
	b.config.Store(&c)
	if err := b.Configure(config); err != nil {
		return nil, err
	}
	if c.StartSpent {
		b.careful.Local().Pause("", consts.Period)
	}
	return b, nil
}

// Configure changes the figures of a live Budget, and keeps what was spent. On an error nothing
// changes. Only Limits and Share can change.
func (b *Budget) Configure(config Config) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	old := b.config.Load()
	config.Store, config.Logger, config.Robinhood = old.Store, old.Logger, config.Robinhood || old.Robinhood
	c, err := config.resolve()
	if err != nil {
		return err
	}
	anonymous := AccountConfig{Limits: c.Limits.Anonymous}
	// Anonymous requests send no transactions. This keeps a small Share from making that limit invalid.
	anonymous.Limits.Transactions = max(anonymous.Limits.Requests, consts.StandardRequests)
	if _, err := anonymous.Limits.resolve(consts.Standard, &c); err != nil {
		return fmt.Errorf("anonymous requests: %w", err)
	}
	accounts := slices.Sorted(maps.Keys(b.accounts))
	for _, address := range accounts {
		a := b.accounts[address].config
		if _, err := a.Limits.resolve(a.Tier, &c); err != nil {
			return fmt.Errorf("account %q: %w", address, err)
		}
	}

	b.config.Store(&c)
	if b.disk != nil {
		b.disk.share.set(config)
	}
	b.frames.restate(c.Limits.frameFigures())
	errs := []error{b.dials.SetQuota(ratelimit.PerMinute(c.Limits.Dials)), b.openFrames(), b.anonymous.configure(anonymous)}
	if c.Store != nil {
		offline := ratelimit.PerMinute(c.Limits.Offline)
		errs = append(errs, b.offlineRequests.SetQuota(offline), b.offlineFrames.SetQuota(offline))
	}
	for _, address := range accounts {
		a := b.accounts[address]
		errs = append(errs, a.configure(a.config))
	}
	return errors.Join(errs...)
}

func (b *Budget) newBucket(name string, f figures) *bucket {
	added := newBucket(b.pool, b.disk, name, f)
	b.buckets = append(b.buckets, added)
	return added
}

// Anonymous returns the account of requests that carry no token. It cannot send transactions.
func (b *Budget) Anonymous() *Account { return b.anonymous }

// AnswerTimeout returns how long a message that got no answer is taken to be on its way.
func (b *Budget) AnswerTimeout() time.Duration { return b.config.Load().Limits.AnswerTimeout }

// Refusals returns how many throttles have been reported.
func (b *Budget) Refusals() int64 { return b.refusals.Load() }

// Pool returns the pool of all the Budget's limiters, for metrics.
func (b *Budget) Pool() *ratelimit.Pool { return b.pool }

// Remote reports whether admissions have to ask a Store of the user's, so that even a try can take time.
func (b *Budget) Remote() bool { return b.disk == nil && b.config.Load().Store != nil }
