// Package proxy stands between any number of bots and the venue, and makes them share one budget.
//
// Each request is checked for access, which keeps out web pages and callers without the secret, and is
// assigned to a client. Reads, dials and control frames then take turns with other clients' in the
// budget's queue. Sends go through a queue for each API key, and wait only a moment. What is admitted
// is forwarded as it came, and what is not is refused in the venue's own format.
package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/cmd/gateway/internal/accounts"
	"github.com/paceline/paceline/cmd/gateway/internal/conns"
	"github.com/paceline/paceline/cmd/gateway/internal/keyqueue"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/ratelimit"
	"github.com/paceline/paceline/ratelimit/httplimit"
	"github.com/paceline/paceline/rest"
)

// Options are what a [Proxy] is given besides its settings. The zero value is usable.
type Options struct {
	Log     zerolog.Logger
	Version string
	// Store shares the budget with other machines, in place of the state on disk.
	Store ratelimit.Store
	// Reload loads the settings again and passes them to [Proxy.Configure].
	Reload func() error
	// Dial replaces the network on the way to the venue.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// Proxy is one gateway. Call [Proxy.Serve] once.
type Proxy struct {
	options     Options
	log         zerolog.Logger
	noisy       zerolog.Logger // rate-limited, for lines that a client can cause at will
	venueLog    zerolog.Logger // rate-limited apart, for the venue's refusals
	config      atomic.Pointer[Config]
	certificate atomic.Pointer[tls.Certificate] // nil without TLS
	env         consts.Env

	budget   *budget.Budget
	accounts *accounts.Directory
	clients  *lru.Cache[string, *client]
	queues   keyqueue.Queues
	conns    *conns.Table

	refusals refusals
	requests *prometheus.CounterVec

	own                        *ratelimit.Pool // the gateway's own limits, as opposed to the venue's
	turns                      ratelimit.Gate  // see Proxy.turn
	urgent                     ratelimit.Gate  // see urgentPerMinute
	proxySurface, adminSurface *httplimit.Surface
	reads, admin               http.Handler
	transport                  *http.Transport
	paced                      http.RoundTripper // the transport, behind the budget
	target                     *url.URL

	closing context.Context
	close   context.CancelCauseFunc

	running                           sync.WaitGroup
	lastSocket                        atomic.Uint64
	sockets, subscriptions, throttled atomic.Int64
}

// New checks the settings and returns a gateway that has sent nothing yet.
func New(config Config, options Options) (*Proxy, error) {
	if err := config.Check(); err != nil {
		return nil, err
	}
	env, _ := consts.ParseEnv(config.Upstream) // checked above
	target, _ := url.Parse(env.URL)
	p := &Proxy{
		options: options, env: env, target: target, own: ratelimit.NewPool(), conns: conns.NewTable(), transport: rest.NewTransport(options.Dial),
		log: options.Log, noisy: sampled(options.Log), venueLog: sampled(options.Log),
		refusals: refusals{counts: map[string]int64{}},
	}
	p.clients, _ = lru.New[string, *client](maxClients) // only a bad size fails
	certificate, err := config.certificate()
	if err != nil {
		return nil, err
	}
	p.apply(config, certificate)
	p.transport.ResponseHeaderTimeout = replyTimeout

	limits := config.budget()
	limits.Store, limits.Logger = options.Store, &p.log
	if p.budget, err = budget.Open(env.URL, limits); err != nil {
		return nil, err
	}
	p.accounts, err = accounts.New(p.budget, options.Store != nil, env.URL, upstream{p}, config.Config, p.log)
	if err = errors.Join(err, p.openSurfaces(config)); err != nil {
		return nil, errors.Join(err, p.budget.Close())
	}
	// Each call brings the permit of its own account, so whose transport this is does not matter.
	p.paced = p.budget.Anonymous().Transport(upstream{p})
	p.closing, p.close = context.WithCancelCause(context.Background())
	return p, nil
}

func sampled(log zerolog.Logger) zerolog.Logger {
	return log.Sample(&zerolog.BurstSampler{Burst: 10, Period: 10 * time.Second})
}

func (p *Proxy) openSurfaces(config Config) (err error) {
	turns := ratelimit.NewKeyed(ratelimit.NewInflight, ratelimit.Concurrent(1))
	if p.turns, err = p.own.Gate(ratelimit.GateConfig{}, p.own.Add("proxy/turns", turns)); err != nil {
		return err
	}
	urgent := ratelimit.NewKeyed(ratelimit.NewWindow, ratelimit.PerMinute(urgentPerMinute)).WithMaxKeys(maxClients)
	if p.urgent, err = p.own.Gate(ratelimit.GateConfig{}, p.own.Add("proxy/urgent", urgent)); err != nil {
		return err
	}
	p.proxySurface, err = httplimit.NewSurface(p.own, "proxy", config.Proxy, httplimit.Options{
		Key:    func(r *http.Request) string { return callOf(r).client.Name },
		Refuse: func(w http.ResponseWriter, r *http.Request, err error) { p.refuse(w, &callOf(r).client.Reads, err) },
	})
	if err != nil {
		return err
	}
	if p.adminSurface, err = httplimit.NewSurface(p.own, "admin", config.Admin, httplimit.Options{}); err != nil {
		return err
	}
	p.reads, p.admin = p.proxySurface.Wrap(http.HandlerFunc(p.serveRead)), p.adminSurface.Wrap(p.newAdmin())
	return nil
}

// Configure puts new settings in force. It drops no socket and forgets nothing that was spent, and
// settings that are refused change nothing. Calls must take turns.
func (p *Proxy) Configure(config Config) error {
	if err := config.checkChange(*p.config.Load()); err != nil {
		return err
	}
	certificate, err := config.certificate()
	if err != nil {
		return err
	}
	if err := p.budget.Configure(config.budget()); err != nil {
		return fmt.Errorf("limits: %w", err)
	}
	p.apply(config, certificate)
	return errors.Join(
		p.accounts.Configure(config.Config), p.proxySurface.SetLimits(config.Proxy), p.adminSurface.SetLimits(config.Admin))
}

func (p *Proxy) apply(config Config, certificate *tls.Certificate) {
	p.config.Store(&config)
	p.certificate.Store(certificate)
	p.conns.SetLimits(min(config.MaxConnections, config.MaxMemory/memoryPerConnection), config.MaxMemory/heldPart)
}

// route sends a request that is allowed in to the part that serves it.
func (p *Proxy) route(w http.ResponseWriter, r *http.Request) {
	v, err := p.checkAccess(r)
	defer v.conn.SetIdle(true)
	switch {
	case err != nil:
		p.refuse(w, nil, err)
	case isAdmin(r.URL.Path):
		p.admin.ServeHTTP(w, r)
	case r.URL.Path == consts.StreamPath:
		p.serveSocket(w, r, v)
	default:
		p.serveREST(w, r, v)
	}
}
