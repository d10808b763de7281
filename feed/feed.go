package feed

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"iter"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/rest"
	"github.com/paceline/paceline/ws"
)

// Config describes a feed. URL and Account are required, and zero elsewhere means the default.
type Config struct {
	// URL is the stream's address, as from consts.Env.StreamURL.
	URL string
	// FallbackURL, if set, takes the place of a URL that refuses this IP's region.
	FallbackURL string
	// Account pays for dials, and its Budget for subscribes.
	Account *budget.Account
	// Token returns a current auth token, as a rest.TokenFunc does. It is called for every private
	// subscribe. Refused is empty, or a token that the venue has turned down for that channel.
	Token func(ctx context.Context, refused string) (string, error)
	// Now tells the venue's time, by which tokens expire and fills are dated. The default is our own.
	Now func() time.Time

	// Markets lists the venue's markets. If it is set, the feed calls it every Refresh (10 minutes)
	// and announces what is new on [Feed.Listings].
	Markets func(context.Context) ([]model.Market, error)
	Refresh time.Duration
	// Catalogue is kept up to date with those lists. If it starts empty, the first call is at once.
	Catalogue *model.Markets

	// History reads trades as rest.Client.Trades does. With it, [Feed.Fills] fetches what a socket missed.
	History func(context.Context, rest.TradeFilter) iter.Seq2[model.Trade, error]

	// Redundant makes every stream [Redundant].
	Redundant bool
	// Patience is how soon a socket that is silent or behind makes its streams stale.
	Patience ws.Patience

	// PerSocket and MaxSubscriptions bound the subscriptions on one socket and on all: 500 and 5,000.
	// A redundant channel counts twice.
	PerSocket, MaxSubscriptions int
	// Buffer is how many events may wait for one consumer: 1,024. A large frame counts as one for
	// every 4 KiB.
	Buffer int
	// MaxFrame, DialContext, TLS and Proxy are as in [ws.Config].
	MaxFrame    int64
	DialContext func(ctx context.Context, network, address string) (net.Conn, error)
	TLS         *tls.Config
	Proxy       func(*http.Request) (*url.URL, error)
	// Logger, if set, gets the notices. Of a fault that repeats, it gets one a minute, with a count.
	Logger *zerolog.Logger
}

func (c Config) socket(handle func(*ws.Conn, ws.Frame), stale func(*ws.Conn, error)) ws.Config {
	return ws.Config{
		URL: c.URL, FallbackURL: c.FallbackURL, Account: c.Account, Handle: handle, Stale: stale, Patience: c.Patience,
		DialContext: c.DialContext, TLS: c.TLS, Proxy: c.Proxy, MaxFrame: c.MaxFrame, SkipLarge: true,
	}
}

func (c Config) withDefaults() (Config, error) {
	for name, negative := range map[string]bool{
		"Refresh": c.Refresh < 0, "PerSocket": c.PerSocket < 0, "MaxSubscriptions": c.MaxSubscriptions < 0, "Buffer": c.Buffer < 0,
	} {
		if negative {
			return c, fmt.Errorf("%s is negative", name)
		}
	}
	if c.Now == nil {
		c.Now = time.Now
	}
	c.Refresh = cmp.Or(c.Refresh, 10*time.Minute)
	c.Catalogue = cmp.Or(c.Catalogue, new(model.Markets))
	c.PerSocket = cmp.Or(c.PerSocket, consts.SubscriptionsPerSocket)
	c.MaxSubscriptions = cmp.Or(c.MaxSubscriptions, min(consts.Subscriptions, min(c.PerSocket, consts.Subscriptions)*consts.Sockets))
	c.Buffer = cmp.Or(c.Buffer, 1024)
	c.Patience.Lag = cmp.Or(c.Patience.Lag, ws.DefaultLag)
	return c, c.socket(func(*ws.Conn, ws.Frame) {}, nil).Validate()
}

// Feed is a set of subscriptions and the sockets that carry them. It is safe for concurrent use.
type Feed struct {
	cfg     Config
	alive   context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	tap       *fanout[Record]
	notices   *fanout[Notice]
	listings  *fanout[model.Market]
	recorders recorderSet

	// mu guards the fields below, and every socket, connection, copy and binding. Its holder never waits for
	// the network, the budget or a consumer. It is taken before the lock of a subscription or a fanout.
	mu         sync.Mutex
	subs       map[string]*subscription // by channel
	ended      map[*subscription]bool   // those that have ended, and that a consumer has yet to close
	queues     [queueCount]requestQueue
	sockets    []*socket
	conns      map[*ws.Conn]*connection
	lastSub    int
	lastSocket int
	lastConn   int
	outages    int64
}

// New returns a feed, which the caller must Close. It dials only once a stream is opened.
func New(cfg Config) (*Feed, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, fmt.Errorf("feed: %w", err)
	}
	f := &Feed{
		cfg: cfg, subs: map[string]*subscription{}, ended: map[*subscription]bool{}, conns: map[*ws.Conn]*connection{},
		tap: newFanout[Record](), notices: newFanout[Notice](), listings: newFanout[model.Market](),
	}
	f.alive, f.stop = context.WithCancel(context.Background())
	f.running.Go(f.closeIdleSockets)
	if cfg.Markets != nil {
		known := cfg.Catalogue.List()
		f.running.Go(func() { f.refreshMarkets(known) })
	}
	if cfg.Logger != nil {
		notices := f.Notices()
		f.running.Go(func() { logNotices(cfg.Logger, notices) })
	}
	return f, nil
}

// Close closes the sockets and waits for the feed's goroutines. Every stream ends once its consumer
// has read the events that were queued.
func (f *Feed) Close() {
	f.mu.Lock()
	f.stop()
	for _, s := range f.subs {
		f.endSubscription(s, ErrClosed)
	}
	f.mu.Unlock()
	f.tap.close()
	f.notices.close()
	f.listings.close()
	f.running.Wait()
}

// spawn starts a goroutine that Close waits for, and reports false if it is too late for that.
func (f *Feed) spawn(run func()) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.alive.Err() == nil {
		f.running.Go(run)
	}
	return f.alive.Err() == nil
}

// change makes a change under the lock, and starts whatever work follows from it.
func (f *Feed) change(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
	f.dispatch()
}
