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

	"github.com/paceline/paceline/ratelimit"
)

// errServer is the outcome of a 5xx reply, for the limiters that count failures.
var errServer = errors.New("the server failed")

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
	// FailOpen lets this process's own limits decide while a pool's Store fails.
	FailOpen bool
}

// Transport is an [http.RoundTripper] that waits at a gate before each request, and never retries.
//
// Retry-After on a 429 or 503 pauses the gate's [Learner] and [ratelimit.Cooldown], if it has any.
// An error or a 5xx is a failure to a circuit breaker. A permit ends with the reply's headers or,
// in a gate that limits concurrency, when its body is closed or read to the end.
type Transport struct {
	config   TransportConfig
	patterns http.ServeMux // only matches, and never serves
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

func (t *Transport) gateFor(r *http.Request) ratelimit.Gate {
	gate, ok := r.Context().Value(gateKey{}).(ratelimit.Gate)
	if ok {
		return gate
	}
	gate = t.config.Gate
	if len(t.config.Endpoints) > 0 {
		// A client may leave out what a server's request always has.
		url := *r.URL
		url.Path = cmp.Or(url.Path, "/")
		_, pattern := t.patterns.Handler(&http.Request{Method: cmp.Or(r.Method, http.MethodGet), Host: cmp.Or(r.Host, url.Host), URL: &url})
		if own, ok := t.config.Endpoints[pattern]; ok {
			gate = own
		}
	}
	if t.config.For != nil && gate != (ratelimit.Gate{}) {
		return gate.For(t.config.For(r))
	}
	return gate
}

// RoundTrip implements [http.RoundTripper]. If the wait fails, its error is that of [ratelimit.Gate.Wait].
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	gate := t.gateFor(r)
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
	defer func() { permit.Settle(outcome) }()
	resp, err := t.config.Base.RoundTrip(r)
	if err != nil {
		outcome.Err = err
		return nil, err
	}
	if resp.StatusCode >= http.StatusInternalServerError {
		outcome.Err = errServer
	}
	if wait, ok := retryAfter(resp); ok {
		gate.Pause(wait)
	}
	concurrent := inform(&permit, resp.Header)
	if concurrent && resp.Body != nil && resp.Body != http.NoBody && resp.StatusCode != http.StatusSwitchingProtocols {
		held := permit
		permit = ratelimit.Permit{}
		resp.Body = &heldBody{resp.Body, sync.OnceFunc(func() { held.Settle(outcome) })}
	}
	return resp, nil
}

// inform gives a reply's headers to the gate's learners, and reports whether it limits concurrency.
func inform(permit *ratelimit.Permit, h http.Header) (concurrent bool) {
	permit.Inform(func(now ratelimit.Instant, l ratelimit.Limiter, c ratelimit.Charge) {
		if learner, ok := l.(*Learner); ok {
			report, stated := learner.headers.read(h)
			learner.hear(now, c, report, stated)
		}
		spec := l.Spec()
		concurrent = concurrent || spec.Kind == ratelimit.KindInflight && !spec.Quota.IsUnlimited()
	})
	return concurrent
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
