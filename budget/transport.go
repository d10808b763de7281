package budget

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/internal/wire"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/ratelimit"
)

// ErrNoPermit is the error of a send that reaches [Account.Transport] without an unused permit.
var ErrNoPermit = errors.New("a send needs a permit from Account.Send in its context")

type permitKey struct{}

// WithPermit returns a context whose one request passes [Account.Transport] on a permit that was
// taken earlier. The transport ends the permit.
func WithPermit(ctx context.Context, p *Permit) context.Context {
	return context.WithValue(ctx, permitKey{}, p)
}

// Transport returns a transport that makes each request wait for its weight, at the priority in
// its context, and that learns from refusals. Replies pass through unchanged. A nil base means
// [http.DefaultTransport].
//
// A read without a token is charged to the IP, as the venue charges it. A send must come
// [WithPermit], since it is admitted before it is signed. An error matches [model.ErrNotSent] if
// nothing left, and otherwise [model.ErrUnknown].
func (a *Account) Transport(base http.RoundTripper) http.RoundTripper {
	if base == nil {
		base = http.DefaultTransport
	}
	return &transport{a, base}
}

type transport struct {
	account *Account
	base    http.RoundTripper
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	permit, err := t.admit(req)
	if err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, err
	}
	defer permit.Abandon() // unless it has ended, and also if the base panics

	// net/http silently repeats a request whose idle connection dies under it, and the venue may
	// have counted each attempt.
	var asked, attempts atomic.Int32
	ctx := httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{
		GetConn: func(string) { asked.Add(1) },
		GotConn: func(httptrace.GotConnInfo) { attempts.Add(1) },
	})
	resp, err := t.base.RoundTrip(req.WithContext(ctx))
	for range attempts.Load() - 1 {
		repeat := permit.class.force(permit.n)
		repeat.Abandon()
	}
	switch {
	case err == nil:
		failure := wire.PeekError(resp)
		if errors.Is(failure, model.ErrBadToken) && !consts.EndpointAt(req.URL.Path).Sends() && t.account != t.account.budget.anonymous {
			t.account.budget.anonymous.Record(consts.EndpointAt(req.URL.Path)) // the venue counts a read with a bad token against the IP
		}
		permit.Settle(failure)
		return resp, nil
	case asked.Load() > 0 && attempts.Load() == 0:
		permit.Rollback()
		return nil, model.NotSent(err)
	}
	return nil, fmt.Errorf("%w: %w", model.ErrUnknown, err)
}

func (t *transport) admit(req *http.Request) (*Permit, error) {
	ctx := req.Context()
	if permit, _ := ctx.Value(permitKey{}).(*Permit); permit != nil && permit.class != nil {
		err := ctx.Err()
		if b := t.account.budget; err == nil && b.Banned() { // the ban began after it was admitted
			err = &ratelimit.LimitError{Limit: b.firewall.Name(), Reason: ratelimit.ErrLimited}
		}
		if err != nil {
			permit.Rollback()
			return nil, model.NotSent(err)
		}
		return permit, nil
	}
	endpoint := consts.EndpointAt(req.URL.Path)
	if endpoint.Sends() {
		return nil, model.NotSent(ErrNoPermit)
	}
	p, _ := PriorityOf(ctx)
	classes := t.account.classes.Load()
	c, cost := classes.read.at(p), classes.cost(endpoint)
	if wire.TokenIn(req.Header, req.URL.Query()) == "" {
		c, cost = classes.tokenless.at(p), max(cost, t.account.budget.anonymous.classes.Load().cost(endpoint))
	}
	permit, err := c.admitHTTP(ctx, cost, true)
	return &permit, err
}
