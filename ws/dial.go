package ws

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/gorilla/websocket"

	"github.com/paceline/paceline/internal/wire"
	"github.com/paceline/paceline/model"
)

const (
	handshakeTimeout = 10 * time.Second
	bufferSize       = 32 << 10 // a batch of transactions leaves in one piece
)

// Dial waits for the account's budget and opens a socket, which the caller must Close. The context bounds only
// the dial. A refused handshake is a [*model.Error], and has already been reported to the budget.
func Dial(ctx context.Context, cfg Config) (*Conn, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	c, err := open(ctx, cfg)
	if err != nil {
		return nil, err
	}
	c.start()
	return c, nil
}

// open returns a socket that is not being read yet.
func open(ctx context.Context, cfg Config) (*Conn, error) {
	permit, err := cfg.Account.Dial(ctx)
	if err != nil {
		return nil, fmt.Errorf("ws: dial: %w", err)
	}
	socket, err := handshake(ctx, cfg)
	permit.Settle(err)
	if err != nil {
		return nil, fmt.Errorf("ws: dial: %w", err)
	}
	return newConn(socket, cfg.withDefaults()), nil
}

func handshake(ctx context.Context, cfg Config) (*websocket.Conn, error) {
	dialer := websocket.Dialer{
		HandshakeTimeout: handshakeTimeout, ReadBufferSize: bufferSize, WriteBufferSize: bufferSize,
		TLSClientConfig: withoutHTTP2(cfg.TLS),
	}
	connect := cfg.DialContext
	if connect == nil {
		connect = new(net.Dialer).DialContext
	}
	var unwatch func() bool // set once there is a connection
	dialer.NetDialContext = func(dialCtx context.Context, network, address string) (net.Conn, error) {
		conn, err := connect(dialCtx, network, address)
		if err == nil {
			// While it awaits the reply, gorilla heeds a deadline but not a cancellation.
			unwatch = context.AfterFunc(ctx, func() { conn.Close() })
		}
		return conn, err
	}
	if err := useProxy(&dialer, cfg); err != nil {
		return nil, model.NotSent(err)
	}

	socket, reply, err := dialer.DialContext(ctx, cfg.URL, cfg.Header)
	if reply != nil {
		defer reply.Body.Close()
	}
	switch {
	case unwatch == nil:
		return nil, model.NotSent(err)
	case !unwatch():
		return nil, context.Cause(ctx)
	case err != nil && reply != nil:
		body, _ := io.ReadAll(reply.Body) // gorilla has it in memory
		body = []byte(wire.Redact(string(body)))
		return nil, cmp.Or(model.ReplyError(reply.StatusCode, reply.Header, body), err)
	}
	return socket, err
}

// withoutHTTP2 returns a copy of the settings that offers no protocol. Those shared with net/http
// offer HTTP/2, on which a WebSocket cannot start.
func withoutHTTP2(shared *tls.Config) *tls.Config {
	own := cmp.Or(shared.Clone(), new(tls.Config))
	own.NextProtos = nil
	return own
}
