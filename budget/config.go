package budget

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/ratelimit"
)

var (
	// ErrBadLimit is matched by the error for a figure that is negative, or that another figure makes
	// unreachable.
	ErrBadLimit = errors.New("bad limit")
	// ErrConflict is matched when two users of one Budget or Account state different settings.
	ErrConflict = errors.New("conflicting settings")
)

// Config sets up a [Budget]. The zero value has the venue's published limits.
type Config struct {
	Limits Limits
	// Share is the part of every limit that this Budget may use, from 0 to 1, where others spend
	// the rest unseen. Zero means all. Reserves for cancels and keepalives keep their size.
	Share float64
	// StartSpent begins with a careful minute: a client can connect, see its orders and cancel them,
	// and all else waits. Set it when the last run's requests still count at the venue, and neither
	// the state on disk nor a Store knows of them.
	StartSpent bool
	// Robinhood selects that deployment's weights. [Shared] and [Open] set it from the URL.
	Robinhood bool
	// Store shares the limits with other processes, in place of the state on disk.
	Store ratelimit.Store

	// InMemory keeps [Shared] and [Open] off the disk, so that the Budget ends with its process.
	InMemory bool
	// StateDir is where they keep the state of all venues. By default it is PACELINE_STATE_DIR, or
	// else "paceline" in the user's cache folder.
	StateDir string
	// Logger is told of each pause that a throttle starts, and when the state on disk cannot be used, or was lost.
	Logger *zerolog.Logger
}

func (c *Config) warn(err error) {
	if c.Logger != nil {
		c.Logger.Warn().Err(err).Msg("trouble with the budget's state on disk")
	}
}

// Limits overrides the figures of an IP. Rates are per minute, and zero means the default.
type Limits struct {
	Frames           int64 `toml:"frames"`            // subscribes, unsubscribes and keepalives; 200
	FrameBurst       int64 `toml:"frame_burst"`       // 50
	KeepaliveReserve int64 `toml:"keepalive_reserve"` // frames that only keepalives may use; 4
	InFlight         int64 `toml:"in_flight"`         // unanswered subscribes and unsubscribes; 35
	Dials            int64 `toml:"dials"`             // 255; each is a request as well
	DialWeight       int64 `toml:"dial_weight"`       // 90
	// Offline is how many urgent requests, and how many urgent frames, may go out in a minute while the Store
	// fails; 10. They are for cancelling and for staying connected. A keepalive that is due goes out regardless.
	Offline    int64 `toml:"offline"`
	MaxWaiters int   `toml:"max_waiters"` // for each kind of request and priority; 10,000

	AnswerTimeout time.Duration `toml:"answer_timeout"` // how long an unanswered message may still arrive; 10 s
	FirewallPause time.Duration `toml:"firewall_pause"` // 60 s

	Weights   map[consts.Endpoint]int64 `toml:"weights"`
	Anonymous AccountLimits             `toml:"anonymous"` // of requests without a token; Standard's
}

// Our own defaults. The venue's figures are in consts.
const (
	defaultFrameBurst       = 50
	defaultKeepaliveReserve = 4
	defaultInFlight         = 35 // the venue's 50, less room for answers that are on their way
	defaultOffline          = 10
	defaultAnswerTimeout    = 10 * time.Second
)

// resolve returns the config with every default filled in and the share applied, or the first
// figure that is wrong.
func (c Config) resolve() (Config, error) {
	if !(c.Share >= 0 && c.Share <= 1) {
		return c, fmt.Errorf("%w: Share is %v, want 0 to 1", ErrBadLimit, c.Share)
	}
	c.Share = cmp.Or(c.Share, 1)
	l, r := &c.Limits, resolver{share: c.Share}
	r.scaled("Frames", &l.Frames, consts.Frames)
	r.scaled("FrameBurst", &l.FrameBurst, min(defaultFrameBurst, r.unscale(l.Frames)))
	r.scaled("InFlight", &l.InFlight, min(defaultInFlight, r.unscale(l.Frames)))
	r.scaled("Dials", &l.Dials, consts.Dials)
	r.fill("KeepaliveReserve", &l.KeepaliveReserve, defaultKeepaliveReserve)
	r.fill("DialWeight", &l.DialWeight, consts.DialWeight)
	r.fill("Offline", &l.Offline, defaultOffline)
	r.duration("AnswerTimeout", &l.AnswerTimeout, defaultAnswerTimeout)
	r.duration("FirewallPause", &l.FirewallPause, consts.FirewallBan)
	r.fill("MaxWaiters", new(int64(l.MaxWaiters)), 0)
	r.atMost("FrameBurst", l.FrameBurst, "Frames", l.Frames)
	r.atMost("InFlight", l.InFlight, "Frames", l.Frames)
	r.below("KeepaliveReserve", l.KeepaliveReserve, "Frames", l.Frames)

	weights := map[consts.Endpoint]int64{}
	if c.Robinhood {
		weights = consts.RobinhoodWeights()
	}
	for _, endpoint := range slices.Sorted(maps.Keys(l.Weights)) {
		if weight := l.Weights[endpoint]; weight != 0 {
			r.fill(fmt.Sprintf("Weights[%q]", endpoint), &weight, 0)
			weights[endpoint] = weight
		}
	}
	l.Weights = weights
	return c, r.err
}

func (l *Limits) weight(e consts.Endpoint) int64 {
	if w, ok := l.Weights[e]; ok {
		return w
	}
	return e.Weight()
}

// resolver fills in figures and keeps the first fault that it finds.
type resolver struct {
	share float64
	err   error
}

func (r *resolver) fail(format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf("%w: "+format, append([]any{ErrBadLimit}, args...)...)
	}
}

func (r *resolver) fill(name string, figure *int64, fallback int64) {
	if *figure < 0 || *figure > ratelimit.MaxUnits {
		r.fail("%s is %d, which is negative or too large", name, *figure)
	}
	if *figure <= 0 {
		*figure = fallback
	}
}

// duration fills in a time. It refuses one under a millisecond: a bare number, in Go or in TOML, is read as
// nanoseconds, which nobody means.
func (r *resolver) duration(name string, d *time.Duration, fallback time.Duration) {
	r.fill(name, (*int64)(d), int64(fallback))
	if *d < time.Millisecond {
		r.fail(`%s is %v; give its unit, as in "10s"`, name, *d)
	}
}

// scaled fills in a figure of which we take only our share.
func (r *resolver) scaled(name string, figure *int64, fallback int64) {
	r.fill(name, figure, fallback)
	*figure = r.scale(*figure)
}

func (r *resolver) scale(n int64) int64 {
	const roundingError = 1e-9
	return min(max(int64(float64(n)*r.share+roundingError), 1), n)
}

func (r *resolver) unscale(n int64) int64 { return int64(float64(n) / r.share) }

func (r *resolver) atMost(name string, figure int64, boundName string, bound int64) {
	if figure > bound {
		r.fail("%s of %d is out of reach, since %s allows %d", name, figure, boundName, bound)
	}
}

func (r *resolver) below(reserveName string, reserve int64, name string, figure int64) {
	if reserve >= figure {
		r.fail("%s of %d leaves nothing beside the %s of %d", name, figure, reserveName, reserve)
	}
}
