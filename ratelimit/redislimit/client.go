package redislimit

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// client is the way to the server. Whoever made it, a call ends within the timeout.
type client struct {
	redis    redis.UniversalClient
	borrowed bool // it is the user's
	timeout  time.Duration
	password string
	detour   *detour // nil unless it is a cluster's
}

// newClient returns a client that has not connected yet. One that it makes repeats a command once,
// at once, which hides a connection that died while idle. That is safe because a batch takes effect
// only once.
func newClient(c Config) (client, error) {
	made := client{redis: c.Client, borrowed: c.Client != nil, timeout: c.Timeout, password: c.Password}
	quiet := &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	switch {
	case made.borrowed:
		switch theirs := c.Client.(type) {
		case *redis.Client:
			made.password = theirs.Options().Password
		case *redis.ClusterClient:
			made.password = theirs.Options().Password
		}
	case c.Cluster:
		o, err := redis.ParseClusterURL(c.URL)
		if err != nil {
			return made, err
		}
		o.Password, o.Protocol, o.DisableIdentity, o.MaintNotificationsConfig = c.Password, 2, true, quiet
		o.ContextTimeoutEnabled, o.DialTimeout, o.ReadTimeout, o.WriteTimeout = true, c.Timeout, c.Timeout, c.Timeout
		o.Dialer = deferredErrorDialer(&redis.Options{TLSConfig: o.TLSConfig, DialTimeout: c.Timeout})
		made.redis = redis.NewClusterClient(o)
	default:
		o, err := redis.ParseURL(c.URL)
		if err != nil {
			return made, err
		}
		o.Password, o.Protocol, o.DisableIdentity, o.MaintNotificationsConfig = c.Password, 2, true, quiet
		o.ContextTimeoutEnabled, o.DialTimeout, o.ReadTimeout, o.WriteTimeout = true, c.Timeout, c.Timeout, c.Timeout
		o.Dialer = deferredErrorDialer(&redis.Options{TLSConfig: o.TLSConfig, DialTimeout: c.Timeout})
		o.MaxRetries, o.MinRetryBackoff, o.MaxRetryBackoff = 1, -1, -1
		made.redis = redis.NewClient(o)
	}
	if cluster, ok := made.redis.(*redis.ClusterClient); ok {
		made.detour = &detour{cluster: cluster, key: keyPrefix(c.Namespace) + "probe"}
	}
	return made, nil
}

func (c *client) close() error {
	if c.borrowed {
		return nil
	}
	return c.redis.Close()
}

// eval runs a script. It may still read its arguments after it has failed.
func (c *client) eval(ctx context.Context, script *redis.Script, keys []string, args ...any) (*redis.Cmd, error) {
	bounded, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	return c.evalWithin(ctx, bounded, script, keys, args...)
}

// evalWithin is eval for a caller that has added the timeout to ctx itself.
func (c *client) evalWithin(ctx, bounded context.Context, script *redis.Script, keys []string, args ...any) (*redis.Cmd, error) {
	var cmd *redis.Cmd
	if c.borrowed {
		cmd = abandonable(bounded, func() *redis.Cmd { return script.Run(bounded, c.target(bounded), keys, args...) })
	} else {
		cmd = script.Run(bounded, c.target(bounded), keys, args...)
	}
	switch {
	case cmd.Err() == nil:
		return cmd, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	}
	c.detour.reset(isTimeout(cmd.Err()))
	// A dead node cannot redirect, so go-redis would keep to it until its map of slots is a minute old.
	if cluster, ok := c.redis.(interface{ ReloadState(context.Context) }); ok {
		cluster.ReloadState(ctx)
	}
	return nil, c.failure(cmd.Err())
}

func (c *client) target(ctx context.Context) redis.Scripter {
	if node := c.detour.node(ctx); node != nil {
		return node
	}
	return c.redis
}

// abandonable stops waiting for a command when ctx ends, which go-redis by default does not. The
// command then runs on until the client's own timeout, or its Close.
func abandonable(ctx context.Context, run func() *redis.Cmd) *redis.Cmd {
	done := make(chan *redis.Cmd, 1)
	go func() { done <- run() }()
	select {
	case cmd := <-done:
		return cmd
	case <-ctx.Done():
		return redis.NewCmdResult(nil, ctx.Err())
	}
}

// deferredErrorDialer reports a failed dial on the connection's first use. Told of it directly, go-redis
// writes to standard error and then dials only once a second, too late to restore a restarted server.
func deferredErrorDialer(o *redis.Options) func(context.Context, string, string) (net.Conn, error) {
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
func (c *client) failure(err error) error {
	if _, fromServer := errors.AsType[redis.Error](err); fromServer && c.password != "" && strings.Contains(err.Error(), c.password) {
		err = serverError(strings.ReplaceAll(err.Error(), c.password, "***"))
	}
	if isTimeout(err) {
		// Not wrapped: callers would take it for the end of their own context.
		return fmt.Errorf("redis: no answer within %v", c.timeout)
	}
	return fmt.Errorf("redis: %w", err)
}

func isTimeout(err error) bool {
	timeout, ok := errors.AsType[net.Error](err)
	return ok && timeout.Timeout()
}

// serverError is a [redis.Error] whose text has been changed.
type serverError string

func (e serverError) Error() string { return string(e) }
func (serverError) RedisError()     {}

// transientErrors are the starts of the server's errors that end without a change to our settings.
var transientErrors = []string{
	"LOADING", "BUSY", "CLUSTERDOWN", "MASTERDOWN", "TRYAGAIN", "READONLY", "NOREPLICAS", "OOM", "MISCONF", "max number of clients",
}

// isMisconfigured reports whether the server was reached, and it or TLS rejected our settings.
func isMisconfigured(err error) bool {
	if _, ok := errors.AsType[redis.Error](err); ok {
		for _, start := range transientErrors {
			if redis.HasErrorPrefix(err, start) {
				return false
			}
		}
		return true
	}
	// go-redis unwraps these, and a TLS alert has no exported type.
	return strings.Contains(err.Error(), "tls: ") || strings.Contains(err.Error(), "x509: ") || errors.Is(err, redis.ErrClosed)
}
