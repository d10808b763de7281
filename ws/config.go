package ws

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/paceline/paceline/budget"
)

// The defaults of a [Config].
const (
	DefaultMaxFrame     = 8 << 20
	DefaultWriteTimeout = 5 * time.Second
	DefaultLag          = 5 * time.Second // of [Patience]
)

// Config describes a socket. URL, Account and Handle are required.
type Config struct {
	// URL is the stream's address, as from consts.Env.StreamURL.
	URL string
	// FallbackURL, if set, is where [Keep] turns once URL is refused as coming from a restricted region.
	FallbackURL string
	// Account pays for dials, and its Budget for control frames.
	Account *budget.Account
	// Handle gets every frame in order, on the socket's reader. It must not wait, write or call
	// [Conn.Close], and must copy whatever bytes it keeps.
	Handle func(*Conn, Frame)
	// Stale, if set, is called with [ErrSilent] or [ErrLagging] when the socket stops being current, and with
	// nil when it has caught up. Frames keep coming meanwhile, and none is lost. It has Handle's restrictions,
	// and may run while Handle does. Without it, timestamps and short silences are not watched.
	Stale func(*Conn, error)
	// Patience is how soon the socket is stale, and how soon it is given up.
	Patience Patience

	// DialContext opens the network connection. The default honours the proxy variables.
	DialContext func(ctx context.Context, network, address string) (net.Conn, error)
	// TLS and Proxy are as in [http.Transport]. Proxy is asked about the URL's http or https form.
	TLS   *tls.Config
	Proxy func(*http.Request) (*url.URL, error)
	// Header is added to the handshake.
	Header http.Header
	// MaxFrame is the most bytes in a frame. A larger one closes the socket with [ErrTooLarge].
	MaxFrame int64
	// SkipLarge keeps the socket open if such a frame names its channel. The frame is then [Malformed], with
	// ErrTooLarge and no Data.
	SkipLarge bool
	// WriteTimeout is how long a write may take before the socket is given up.
	WriteTimeout time.Duration
}

// Validate names what is wrong with the settings, if anything. [Dial] and [Keep] call it.
func (c Config) Validate() error {
	switch {
	case !isStreamURL(c.URL):
		// The URL is not quoted, as it may hold a token.
		return errors.New("ws: URL must be ws://host/path or wss://host/path")
	case c.FallbackURL != "" && !isStreamURL(c.FallbackURL):
		return errors.New("ws: FallbackURL must be ws://host/path or wss://host/path")
	case c.Account == nil:
		return errors.New("ws: Account is required")
	case c.Handle == nil:
		return errors.New("ws: Handle is required")
	case c.MaxFrame < 0:
		return errors.New("ws: MaxFrame is negative")
	case c.WriteTimeout < 0:
		return errors.New("ws: WriteTimeout is negative")
	case min(c.Patience.Silence, c.Patience.Lag, c.Patience.Pong) < 0:
		return errors.New("ws: a time in Patience is negative")
	}
	return nil
}

func isStreamURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && (u.Scheme == "ws" || u.Scheme == "wss") && u.Hostname() != "" && u.User == nil
}

func (c Config) withDefaults() Config {
	c.MaxFrame = cmp.Or(c.MaxFrame, DefaultMaxFrame)
	c.WriteTimeout = cmp.Or(c.WriteTimeout, DefaultWriteTimeout)
	c.Patience = c.Patience.withDefaults()
	return c
}
