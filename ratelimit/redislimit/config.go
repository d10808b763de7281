package redislimit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

const (
	defaultTimeout = time.Second
	defaultLease   = 10 * time.Second
	minLease       = renewalsPerLease * beat
)

// ErrBadConfig is matched by the error of a [Config] that cannot be used.
var ErrBadConfig = errors.New("bad Redis settings")

// Config sets up a [Store]. Printing it shows no password.
type Config struct {
	// URL is redis://[user:password@]host[:port][/db], rediss:// for TLS, or unix:///path.
	// Empty means the environment's REDIS_URL.
	URL string
	// Password replaces the URL's. If neither has one, it is the environment's REDIS_PASSWORD.
	Password string
	// Namespace names whatever enforces the limits, such as a venue's host. Only processes in one
	// namespace share. It is required; letter case and surrounding spaces do not count.
	Namespace string
	// Cluster says that the URL is a node of a Redis Cluster. Add others as ?addr=host:port.
	Cluster bool
	// Timeout bounds one round trip, connecting included; 1 s.
	Timeout time.Duration
	// Lease is how long the permits of a process outlive it; 10 s, and at least 600 ms.
	Lease time.Duration
}

// String implements [fmt.Stringer].
func (c Config) String() string { return fmt.Sprintf("Redis namespace %q", c.Namespace) }

// GoString implements [fmt.GoStringer].
func (c Config) GoString() string { return c.String() }

// resolve returns the config with its defaults filled in. Its errors never quote the URL.
func (c Config) resolve() (Config, error) {
	c.URL = cmp.Or(strings.TrimSpace(c.URL), strings.TrimSpace(os.Getenv("REDIS_URL")))
	c.Namespace = strings.ToLower(strings.TrimSpace(c.Namespace))
	c.Timeout, c.Lease = cmp.Or(c.Timeout, defaultTimeout), cmp.Or(c.Lease, defaultLease)
	u, err := url.Parse(c.URL)
	switch {
	case c.URL == "":
		return c, fmt.Errorf("%w: no URL was given, and REDIS_URL is not set", ErrBadConfig)
	case err != nil || u.Opaque != "" || u.Scheme == "" || u.Host != "" && strings.Contains(u.Path+u.RawQuery+u.Fragment, "@"):
		// A password with a bare / ? or # spills into the parts that other errors do quote.
		return c, fmt.Errorf("%w: want a URL like redis://:password@host:6379/0, its password percent-encoded", ErrBadConfig)
	case u.Scheme != "unix" && u.Host == "":
		return c, fmt.Errorf("%w: the URL names no host", ErrBadConfig)
	case c.Namespace == "":
		return c, fmt.Errorf("%w: a namespace is required", ErrBadConfig)
	case c.Timeout < 0:
		return c, fmt.Errorf("%w: the timeout is negative", ErrBadConfig)
	case c.Lease < minLease:
		return c, fmt.Errorf("%w: the lease is %v, want at least %v", ErrBadConfig, c.Lease, minLease)
	}
	inURL, _ := u.User.Password()
	c.Password = cmp.Or(c.Password, inURL, strings.TrimRight(os.Getenv("REDIS_PASSWORD"), "\r\n"))
	return c, nil
}

// client returns a client that has not connected yet. It repeats a command once, at once, which
// hides a connection that died while idle. That is safe because a batch takes effect only once.
func (c Config) client() (redis.UniversalClient, error) {
	quiet := &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	if c.Cluster {
		o, err := redis.ParseClusterURL(c.URL)
		if err != nil {
			return nil, err
		}
		o.Password, o.Protocol, o.DisableIdentity, o.MaintNotificationsConfig = c.Password, 2, true, quiet
		o.ContextTimeoutEnabled, o.ReadTimeout, o.WriteTimeout = true, c.Timeout, c.Timeout
		o.Dialer = patientDialer(&redis.Options{TLSConfig: o.TLSConfig, DialTimeout: c.Timeout})
		return redis.NewClusterClient(o), nil
	}
	o, err := redis.ParseURL(c.URL)
	if err != nil {
		return nil, err
	}
	o.Password, o.Protocol, o.DisableIdentity, o.MaintNotificationsConfig = c.Password, 2, true, quiet
	o.ContextTimeoutEnabled, o.ReadTimeout, o.WriteTimeout = true, c.Timeout, c.Timeout
	o.Dialer = patientDialer(&redis.Options{TLSConfig: o.TLSConfig, DialTimeout: c.Timeout})
	o.MaxRetries, o.MinRetryBackoff, o.MaxRetryBackoff = 1, -1, -1
	return redis.NewClient(o), nil
}

// patientDialer reports a failed dial on the connection's first use. Told of it directly, go-redis
// writes to standard error and then dials only once a second, too late to restore a restarted server.
func patientDialer(o *redis.Options) func(context.Context, string, string) (net.Conn, error) {
	dial := redis.NewDialer(o)
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if err != nil {
			conn, _ = net.Pipe()
			conn = failedConn{conn, err}
		}
		return conn, nil
	}
}

type failedConn struct {
	net.Conn
	err error
}

func (c failedConn) Read([]byte) (int, error)  { return 0, c.err }
func (c failedConn) Write([]byte) (int, error) { return 0, c.err }

// failure words an error of the client's. A server that does not know a command quotes its arguments.
func (c Config) failure(err error) error {
	if _, fromServer := errors.AsType[redis.Error](err); fromServer && c.Password != "" && strings.Contains(err.Error(), c.Password) {
		err = errors.New(strings.ReplaceAll(err.Error(), c.Password, "***"))
	}
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		// Not wrapped: callers would take it for the end of their own context.
		return fmt.Errorf("redis: no answer within %v", c.Timeout)
	}
	return fmt.Errorf("redis: %w", err)
}
