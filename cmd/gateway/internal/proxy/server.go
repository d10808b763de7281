package proxy

import (
	"context"
	stdlog "log"
	"net"
	"net/http"
	"time"
)

const (
	maxHeader     = 16 << 10
	headerTimeout = 10 * time.Second
	bodyTimeout   = 30 * time.Second
	replyTimeout  = 30 * time.Second // from admission to the venue's headers
	idleTimeout   = 2 * time.Minute
	drainTimeout  = 5 * time.Second
)

// surplusKey marks the context of a connection that is over the limit.
type surplusKey struct{}

// Serve answers on the listener until ctx ends or the listener fails. Then it refuses what is still
// waiting, lets what has left be answered, closes every socket, and returns when all have ended.
func (p *Proxy) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler:           p,
		MaxHeaderBytes:    maxHeader,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       bodyTimeout,
		WriteTimeout:      bodyTimeout + maxWait + replyTimeout,
		IdleTimeout:       idleTimeout,
		ConnContext:       p.countIn,
		ConnState:         p.countOut,
		ErrorLog:          stdlog.New(p.noisy, "", 0),
	}
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	err := server.Serve(listener)
	if ctx.Err() != nil {
		err = nil
	}

	p.close(errClosing)
	draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	if server.Shutdown(draining) != nil {
		server.Close()
	}
	p.relays.Wait()
	p.accounts.Close()
	p.transport.CloseIdleConnections()
	return err
}

// countIn lets a connection over the limit in, so that it can be told why it is refused. Past twice
// the limit there is no room even for that.
func (p *Proxy) countIn(ctx context.Context, conn net.Conn) context.Context {
	open, limit := p.connections.Add(1), int64(p.config.Load().MaxConnections)
	if open > 2*limit {
		conn.Close()
	}
	if open > limit {
		return context.WithValue(ctx, surplusKey{}, true)
	}
	return ctx
}

func (p *Proxy) countOut(_ net.Conn, state http.ConnState) {
	if state == http.StateClosed || state == http.StateHijacked { // sockets have their own limit
		p.connections.Add(-1)
	}
}
