package rest

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
)

// When a kept connection dies under a read, net/http repeats the read at once, whatever the budget
// or a pause would say. It has no switch for that, but it asks for the proxy before each try, and
// an error there ends the request. The client's own retry then waits its turn.

var errBroken = errors.New("the connection broke before the reply")

type writtenKey struct{}

// noteWrite returns a context whose request is not repeated once it has been written.
func noteWrite(ctx context.Context) context.Context {
	written := new(atomic.Bool)
	ctx = context.WithValue(ctx, writtenKey{}, written)
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { written.Store(true) }})
}

// stopRepeats leaves sends alone, since net/http repeats one only if nothing of it left.
func stopRepeats(proxy func(*http.Request) (*url.URL, error)) func(*http.Request) (*url.URL, error) {
	return func(req *http.Request) (*url.URL, error) {
		if written, ok := req.Context().Value(writtenKey{}).(*atomic.Bool); ok && written.Load() && req.Method == http.MethodGet {
			return nil, errBroken
		}
		return proxy(req)
	}
}
