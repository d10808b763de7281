package httplimit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/paceline/paceline/ratelimit"
)

// TransportConfig is how a [Transport] paces requests. The zero value paces nothing.
type TransportConfig struct {
	// Base sends a request once it is admitted, so one that signs does so after the wait.
	// Nil means [http.DefaultTransport].
	Base http.RoundTripper
	// Gate is for the requests that match no endpoint. The zero Gate is no limit, here and below.
	Gate ratelimit.Gate
	// Endpoints maps [http.ServeMux] patterns, such as "POST /orders/{id}", to gates that apply in
	// place of Gate. To pay both, put the same limit in both gates.
	Endpoints map[string]ratelimit.Gate
	// For, if set, returns a request's key and cost at those gates: see [ratelimit.Gate.For].
	For func(*http.Request) (key string, n int64)
	// OnReply, if set, sees each reply that passed a gate, before the gate does. It may feed limits
	// from the headers, correct the cost, or mark the reply as a refusal.
	OnReply func(*Reply)
	// FailOpen lets this process's own limits decide while a pool's Store fails.
	FailOpen bool
}

// Transport is an [http.RoundTripper] that waits at a gate before each request, and never retries.
//
// A refusal pauses the gate, whatever its limits: see [Reply] and [ratelimit.Gate.Pause]. One that
// does not say for how long pauses it for a second, and for twice as long each time in a row.
// An error or a 5xx is a failure to a circuit breaker. A permit ends with the reply's headers or,
// in a gate that limits concurrency, when its body is closed or read to the end.
type Transport struct {
	config   TransportConfig
	patterns http.ServeMux // only matches, and never serves
	backoff  backoff
}

// NewTransport fails if a pattern is malformed or conflicts with another.
func NewTransport(config TransportConfig) (t *Transport, err error) {
	if config.Base == nil {
		config.Base = http.DefaultTransport
	}
	defer func() {
		if problem := recover(); problem != nil { // how a ServeMux reports a bad pattern
			t, err = nil, fmt.Errorf("endpoints: %v", problem)
		}
	}()
	config.Endpoints = maps.Clone(config.Endpoints)
	t = &Transport{config: config}
	for pattern := range config.Endpoints {
		t.patterns.Handle(pattern, http.NotFoundHandler())
	}
	return t, nil
}

type gateKey struct{}

// WithGate returns a context whose requests pass the gate, as it is, in place of a [Transport]'s own.
func WithGate(ctx context.Context, gate ratelimit.Gate) context.Context {
	return context.WithValue(ctx, gateKey{}, gate)
}

// WithoutLimit returns a context whose requests a [Transport] sends at once.
func WithoutLimit(ctx context.Context) context.Context { return WithGate(ctx, ratelimit.Gate{}) }

func (t *Transport) gateFor(r *http.Request) (ratelimit.Gate, backoffKey) {
	target := backoffKey{host: r.URL.Host}
	gate, ok := r.Context().Value(gateKey{}).(ratelimit.Gate)
	if ok {
		return gate, target
	}
	gate = t.config.Gate
	if len(t.config.Endpoints) > 0 {
		// A client may leave out what a server's request always has.
		url := *r.URL
		url.Path = cmp.Or(url.Path, "/")
		_, pattern := t.patterns.Handler(&http.Request{Method: cmp.Or(r.Method, http.MethodGet), Host: cmp.Or(r.Host, url.Host), URL: &url})
		if own, ok := t.config.Endpoints[pattern]; ok {
			gate, target.pattern = own, pattern
		}
	}
	if t.config.For != nil && gate != (ratelimit.Gate{}) {
		key, n := t.config.For(r)
		gate, target.key = gate.For(key, n), key
	}
	return gate, target
}

// RoundTrip implements [http.RoundTripper]. If the wait fails, its error is that of [ratelimit.Gate.Wait].
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	gate, target := t.gateFor(r)
	if gate == (ratelimit.Gate{}) {
		return t.config.Base.RoundTrip(r)
	}
	permit, err := gate.Wait(r.Context())
	if t.config.FailOpen && errors.Is(err, ratelimit.ErrStore) {
		permit, err = gate.Local().Wait(r.Context())
	}
	if err != nil {
		if r.Body != nil {
			r.Body.Close()
		}
		return nil, err
	}
	outcome := ratelimit.Outcome{Sent: true}
	defer func() { permit.Settle(outcome) }() // unless the reply has ended it, or the body has it
	sent := time.Now()
	resp, err := t.config.Base.RoundTrip(r)
	if err != nil {
		outcome.Err = err
		return nil, err
	}
	reply := NewReply(resp)
	if t.config.OnReply != nil {
		t.config.OnReply(reply)
	}
	if reply.Refused {
		reply.RetryAfter = t.backoff.refused(target, sent, reply.statedWait(&permit))
	} else if reply.Err == nil {
		t.backoff.served(target, sent)
	}
	concurrent := reply.inform(&permit)
	if concurrent && resp.Body != nil && resp.Body != http.NoBody && resp.StatusCode != http.StatusSwitchingProtocols {
		held := permit
		permit = ratelimit.Permit{}
		resp.Body = &heldBody{resp.Body, sync.OnceFunc(func() { reply.end(&held) })}
	} else {
		reply.end(&permit)
	}
	reply.observe(gate)
	return resp, nil
}

// CloseIdleConnections passes [http.Client.CloseIdleConnections] on to the base.
func (t *Transport) CloseIdleConnections() {
	(&http.Client{Transport: t.config.Base}).CloseIdleConnections()
}

// heldBody ends a permit when the body does.
type heldBody struct {
	io.ReadCloser
	release func()
}

func (b *heldBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.release()
	}
	return n, err
}

func (b *heldBody) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}
