package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"regexp"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/cmd/gateway/internal/accounts"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/ratelimit"
	"github.com/paceline/paceline/ratelimit/httplimit"
	"github.com/paceline/paceline/ratelimit/settings"
)

// Config is the gateway's settings. Start from [Defaults]; docs/gateway.md describes each.
type Config struct {
	Upstream   string `toml:"upstream" env:"UPSTREAM"`
	Listen     string `toml:"listen" env:"LISTEN"`
	Redis      string `toml:"redis" env:"REDIS"`
	StartSpent bool   `toml:"start_spent" env:"START_SPENT"`

	Secret   string        `toml:"secret" env:"SECRET"`
	LogLevel zerolog.Level `toml:"log_level" env:"LOG_LEVEL"`

	TxWait   time.Duration `toml:"tx_wait" env:"TX_WAIT"`
	TurnWait time.Duration `toml:"turn_wait" env:"TURN_WAIT"`
	ReadWait time.Duration `toml:"read_wait" env:"READ_WAIT"`

	MaxConnections         int `toml:"max_connections" env:"MAX_CONNECTIONS"`
	MaxSockets             int `toml:"max_sockets" env:"MAX_SOCKETS"`
	MaxBody                int `toml:"max_body" env:"MAX_BODY"`
	MaxFrame               int `toml:"max_frame" env:"MAX_FRAME"`
	MaxQueued              int `toml:"max_queued" env:"MAX_QUEUED"`
	MaxBacklog             int `toml:"max_backlog" env:"MAX_BACKLOG"`
	MaxSubscriptions       int `toml:"max_subscriptions" env:"MAX_SUBSCRIPTIONS"`
	MaxSocketSubscriptions int `toml:"max_socket_subscriptions" env:"MAX_SOCKET_SUBSCRIPTIONS"`

	Share  float64       `toml:"share" env:"SHARE"`
	Limits budget.Limits `toml:"limits"`
	accounts.Config

	Proxy httplimit.SurfaceLimits `toml:"proxy" envPrefix:"PROXY_"`
	Admin httplimit.SurfaceLimits `toml:"admin" envPrefix:"ADMIN_"`
}

// Defaults returns every setting but Upstream.
func Defaults() Config {
	return Config{
		Listen:   "127.0.0.1:8787",
		LogLevel: zerolog.InfoLevel,
		TxWait:   250 * time.Millisecond,
		TurnWait: 8 * time.Second, // with a turn in the queue, within the 10 s that many clients allow
		ReadWait: 30 * time.Second,

		MaxConnections:         4096,
		MaxSockets:             consts.Sockets,
		MaxBody:                128 << 10,
		MaxFrame:               64 << 10,
		MaxQueued:              2 * consts.SubscriptionsPerSocket,
		MaxBacklog:             16 << 20,
		MaxSubscriptions:       consts.Subscriptions,
		MaxSocketSubscriptions: consts.SubscriptionsPerSocket,

		Config: accounts.Config{MaxAccounts: 256},
		Proxy:  httplimit.SurfaceLimits{Concurrency: 2048, CallerConcurrency: 256},
		Admin:  httplimit.SurfaceLimits{Concurrency: 32, CallerConcurrency: 16, Rate: ratelimit.PerSecond(50)},
	}
}

// The bounds of a wait.
const (
	minWait = time.Millisecond
	maxWait = 2 * time.Minute
)

// secretForm is long enough not to be guessed, and fits in a URL's path as it is.
var secretForm = regexp.MustCompile(`^[A-Za-z0-9_~=+.-]{16,256}$`)

// Check names each setting that is wrong.
func (c Config) Check() error {
	var errs []error
	require := func(ok bool, format string, args ...any) {
		if !ok {
			errs = append(errs, fmt.Errorf(format, args...))
		}
	}
	_, err := consts.ParseEnv(c.Upstream)
	require(c.Upstream != "", "upstream is not set: give the venue's URL, such as --upstream %s", consts.Testnet.URL)
	require(c.Upstream == "" || err == nil, "upstream: %w", err)
	host, _, err := net.SplitHostPort(c.Listen)
	require(err == nil, "listen: want host:port: %w", err)
	require(err != nil || isLoopback(host) || c.Secret != "", "listen: %q is beyond loopback, so it needs a secret", c.Listen)
	require(c.Secret == "" || secretForm.MatchString(c.Secret), "secret: want 16 to 256 of letters, digits and _~=+.-")
	require(c.LogLevel != zerolog.NoLevel, "log_level is empty: want debug, info, warn, error or disabled")
	for name, wait := range map[string]time.Duration{"tx_wait": c.TxWait, "turn_wait": c.TurnWait, "read_wait": c.ReadWait} {
		require(wait >= minWait && wait <= maxWait, `%s is %v: want %v to %v, written like "250ms"`, name, wait, minWait, maxWait)
	}
	for name, n := range map[string]int{
		"max_connections": c.MaxConnections, "max_sockets": c.MaxSockets, "max_body": c.MaxBody, "max_frame": c.MaxFrame,
		"max_backlog": c.MaxBacklog, "max_accounts": c.MaxAccounts,
		"max_subscriptions": c.MaxSubscriptions, "max_socket_subscriptions": c.MaxSocketSubscriptions,
	} {
		require(n > 0 && n <= 1<<30, "%s is %d: want 1 to %d", name, n, 1<<30)
	}
	require(c.MaxQueued > 0 && c.MaxQueued <= 1<<20, "max_queued is %d: want 1 to %d", c.MaxQueued, 1<<20)
	return errors.Join(append(errs, c.Proxy.Validate(), c.Admin.Validate(), c.Config.Check(c.budget()))...)
}

// checkChange refuses a change that a running gateway cannot make.
func (c Config) checkChange(from Config) error {
	var fixed []string
	for name, same := range map[string]bool{
		"upstream": c.Upstream == from.Upstream, "listen": c.Listen == from.Listen, "redis": c.Redis == from.Redis,
	} {
		if !same {
			fixed = append(fixed, name)
		}
	}
	if len(fixed) > 0 {
		return fmt.Errorf("%s: %w", strings.Join(fixed, ", "), settings.ErrNeedsRestart)
	}
	return c.Check()
}

func (c Config) budget() budget.Config {
	env, _ := consts.ParseEnv(c.Upstream) // Check reports a bad one
	limits := c.Limits
	limits.Weights = map[consts.Endpoint]int64{accounts.DialEndpoint: cmp.Or(limits.DialWeight, consts.DialWeight)}
	maps.Copy(limits.Weights, c.Limits.Weights)
	return budget.Config{
		Limits: limits, Share: c.Share, StartSpent: c.StartSpent,
		Robinhood: env.URL == consts.Robinhood.URL || env.URL == consts.RobinhoodTestnet.URL,
	}
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}
