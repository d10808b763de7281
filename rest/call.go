package rest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/internal/clock"
	"github.com/paceline/paceline/model"
)

// get reads an endpoint and decodes its reply as a T.
func get[T any](ctx context.Context, c *Client, endpoint consts.Endpoint, query url.Values) (T, error) {
	var reply T
	body, err := c.read(ctx, endpoint, query)
	if err == nil {
		err = decode(endpoint, body, &reply)
	}
	if err != nil {
		return *new(T), fmt.Errorf("GET %s: %w", endpoint.Path(), err)
	}
	return reply, nil
}

type onceKey struct{}

// WithoutRetries returns a context whose reads make one attempt each, for a caller that paces its own.
func WithoutRetries(ctx context.Context) context.Context {
	return context.WithValue(ctx, onceKey{}, struct{}{})
}

// read makes attempts until one is answered. The pause after a throttle is the budget's, so the
// backoff here only has to spread out attempts on a failing server.
func (c *Client) read(ctx context.Context, endpoint consts.Endpoint, query url.Values) ([]byte, error) {
	ctx, over := c.begin(ctx)
	defer over()
	target := c.url + endpoint.Path()
	if len(query) > 0 {
		target += "?" + query.Encode()
	}
	var refused []string // the tokens that the venue has turned down
	var last error       // why the latest retry was needed
	attempt := func() ([]byte, error) {
		body, err := c.readOnce(ctx, endpoint, target, &refused)
		if err != nil && !transient(err) {
			return nil, backoff.Permanent(err)
		}
		last = err
		return body, err
	}
	attempts := c.attempts
	if ctx.Value(onceKey{}) != nil {
		attempts = 1
	}
	body, err := backoff.Retry(ctx, attempt, backoff.WithMaxTries(uint(attempts)), backoff.WithMaxElapsedTime(0))
	// A retry that ran out of time must not hide the throttle or fault behind it.
	if err != nil && last != nil && (ctx.Err() != nil || errors.Is(err, model.ErrNotSent)) && !errors.Is(last, err) {
		return nil, fmt.Errorf("%w; on retrying: %w", last, err)
	}
	return body, err
}

// readOnce is one attempt. It is repeated with a fresh token the first time that one is refused,
// and after that for as long as the fresh one is of a key that has not been tried.
func (c *Client) readOnce(ctx context.Context, endpoint consts.Endpoint, target string, refused *[]string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	if err != nil {
		return nil, err
	}
	token, err := c.currentToken(ctx, "")
	for err == nil {
		// The token may be refused and replaced while the read waits for budget.
		body, failure := c.exchange(req.Clone(context.WithValue(ctx, admittedKey{}, func(header http.Header) {
			if current, err := c.currentToken(ctx, ""); err == nil && token != "" && current != "" {
				token = current
				header.Set("Authorization", strings.TrimSpace(token))
			}
		})), token)
		if failure == nil {
			c.tokenRefused.Store(false)
		}
		if token == "" || !refusesToken(endpoint, failure) {
			return body, failure
		}
		*refused = append(*refused, token)
		token, err = c.replaceToken(ctx, token)
		if len(*refused) > 1 && !ofAnotherKey(token, *refused) {
			return nil, failure
		}
	}
	return nil, model.NotSent(err)
}

// admittedKey holds a function that brings a request's header up to date once the budget has admitted it.
type admittedKey struct{}

// transient reports whether a read that failed may work if repeated.
func transient(err error) bool {
	if refusal, ok := errors.AsType[*model.Error](err); ok {
		return refusal.Is(model.ErrThrottled) || refusal.Is(model.ErrUnknown)
	}
	_, lost := errors.AsType[linkError](err)
	return lost
}

// exchange passes a request through the budget, and returns the body of a reply that reports no
// failure. It follows no redirect, which would be unpaid and could carry the token elsewhere.
func (c *Client) exchange(req *http.Request, token string) ([]byte, error) {
	token = strings.TrimSpace(token)
	if token != "" {
		req.Header.Set("Authorization", token)
	}
	resp, err := c.paced.RoundTrip(req)
	if errors.Is(err, context.Canceled) && errors.Is(context.Cause(req.Context()), ErrClosed) {
		return nil, fmt.Errorf("%w: %w", ErrClosed, err)
	} else if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := readAll(resp.Body, resp.ContentLength)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", model.ErrUnknown, err)
	}
	if refusal, ok := errors.AsType[*model.Error](model.ReplyError(resp.StatusCode, resp.Header, body)); ok {
		token = req.Header.Get("Authorization")
		if token != "" {
			refusal.Message = strings.ReplaceAll(refusal.Message, token, "[token]")
		}
		return nil, refusal
	}
	if int64(len(body)) > c.maxReply {
		return nil, fmt.Errorf("%w: %w: over MaxReply, %d bytes", model.ErrUnknown, ErrReplyTooLarge, c.maxReply)
	}
	return body, nil
}

// decode insists on the success code, lest some other JSON pass for an empty list of orders.
func decode(endpoint consts.Endpoint, body []byte, reply any) error {
	if endpoint != consts.Status && model.ReplyCode(body) != consts.CodeOK {
		return fmt.Errorf("%w: not the venue's JSON", ErrBadReply)
	}
	if err := model.Unmarshal(body, reply); err != nil {
		return fmt.Errorf("%w: %w", ErrBadReply, err)
	}
	return nil
}

// linkError is a failure of the network, as opposed to one of the budget's queue.
type linkError struct{ error }

func (e linkError) Unwrap() error { return e.error }

// bounded limits an exchange in time and size. It sits below the budget's transport, so its time
// starts at admission, which also makes it the place to learn the venue's clock. A body that is too large is cut one byte past the limit.
type bounded struct {
	base     http.RoundTripper
	timeout  time.Duration
	maxReply int64
	clock    *clock.Clock
}

func (b bounded) RoundTrip(req *http.Request) (*http.Response, error) {
	if update, ok := req.Context().Value(admittedKey{}).(func(http.Header)); ok {
		update(req.Header)
	}
	ctx, cancel := context.WithTimeout(req.Context(), b.timeout)
	defer cancel()
	sent := time.Now()
	resp, err := b.base.RoundTrip(req.WithContext(noteWrite(ctx)))
	if err == nil {
		received := time.Now()
		var body []byte
		body, err = readAll(io.LimitReader(resp.Body, b.maxReply+1), min(resp.ContentLength, b.maxReply+1))
		if resp.StatusCode == http.StatusOK || !fromProxy(resp.StatusCode, model.ReplyCode(body)) {
			b.clock.ObserveHeader(resp.Header, sent, received)
		}
		resp.Body.Close()
		resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	}
	switch {
	case err == nil:
		return resp, nil
	case ctx.Err() != nil && req.Context().Err() == nil:
		err = fmt.Errorf("%w (%v)", ErrTimeout, b.timeout)
	}
	return nil, linkError{err}
}

// readAll is [io.ReadAll] with room made for the expected size, which may be unknown (-1).
func readAll(r io.Reader, size int64) ([]byte, error) {
	buf := bytes.NewBuffer(make([]byte, 0, size+1+bytes.MinRead))
	_, err := buf.ReadFrom(r)
	return buf.Bytes(), err
}

// number is a query value.
func number[N ~int | ~int64 | ~uint8](n N) []string { return []string{strconv.FormatInt(int64(n), 10)} }

// Absent reports whether a read failed because the venue has no such endpoint. The CDN answers an
// unknown path with an empty 403.
func Absent(err error) bool {
	e, ok := errors.AsType[*model.Error](err)
	return errors.Is(err, ErrBadReply) || ok && !errors.Is(err, model.ErrUnknownAccount) &&
		(e.Status == http.StatusNotFound || e.Status == http.StatusForbidden && e.Code != consts.CodeRestricted || e.Code == consts.CodeNotFound)
}
