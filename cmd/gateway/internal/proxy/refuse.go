package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/paceline/paceline/cmd/gateway/internal/request"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/internal/wire"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/ratelimit"
)

const tooManyRequests = "Too Many Requests!"

// refusal returns an error of the gateway's own, in the venue's form. None has status 405, which
// clients take for the venue's firewall.
func refusal(status int, code consts.Code, message string) *model.Error {
	return &model.Error{Status: status, Code: code, Message: "gateway: " + message}
}

var (
	errWebPage     = refusal(http.StatusForbidden, consts.CodeBadParam, "requests from web pages are refused")
	errForeignHost = refusal(http.StatusForbidden, consts.CodeBadParam, "without a secret, Host must be localhost or a loopback address")
	errSecret      = refusal(http.StatusUnauthorized, consts.CodeBadParam, "the secret is missing or wrong")
	errMethod      = refusal(http.StatusBadRequest, consts.CodeBadParam, "the venue does not take this method on this path")
	errHandshake   = refusal(http.StatusBadRequest, consts.CodeBadParam, "this path takes a WebSocket handshake, with JSON encoding")
	errBody        = refusal(http.StatusBadRequest, consts.CodeBadParam, "the body could not be read")
	errLargeBody   = refusal(http.StatusRequestEntityTooLarge, consts.CodeBadParam, "the body is over max_body")
	errLargeBatch  = refusal(http.StatusBadRequest, consts.CodeBadParam, "this is more than the account may send in a whole period")

	errTooManySockets = refusal(http.StatusTooManyRequests, consts.CodeTooManyConnections, "max_sockets are open")

	errQueueFull     = refusal(0, consts.CodeTooManyFrames, "max_queued frames are waiting on this socket")
	errSubscriptions = refusal(0, consts.CodeTooManySubscriptions, "too many subscriptions")
	errLargeControl  = refusal(0, consts.CodeBadChannel, "the frame is too long to name a channel")
	errBadJSON       = refusal(0, consts.CodeBadJSON, "Invalid Json")
	errBadType       = refusal(0, consts.CodeBadType, "Invalid Type")

	// Code 23000 tells a client that nothing was sent. It would take any other for an unknown outcome.
	errClosing     = refusal(http.StatusServiceUnavailable, consts.CodeTooManyRequests, "shutting down; nothing was sent")
	errStore       = refusal(http.StatusServiceUnavailable, consts.CodeTooManyRequests, "the shared store is failing; nothing was sent")
	errUnreachable = refusal(http.StatusBadGateway, consts.CodeTooManyRequests, "the venue cannot be reached; nothing was sent")

	errNoAnswer = refusal(http.StatusBadGateway, consts.CodeTimeout, "no answer from the venue; the outcome is unknown")
)

// explain returns what a client is told of an error.
func explain(err error) *model.Error {
	if e, ok := errors.AsType[*model.Error](err); ok {
		return e
	}
	switch {
	case errors.Is(err, request.ErrBadJSON):
		return errBadJSON
	case errors.Is(err, request.ErrBadType):
		return errBadType
	case errors.Is(err, request.ErrBadTx):
		return refusal(http.StatusBadRequest, consts.CodeBadTx, err.Error())
	case errors.Is(err, ratelimit.ErrBadCost):
		return errLargeBatch
	case errors.Is(err, ratelimit.ErrStore):
		return errStore
	case errors.Is(err, model.ErrUnknown):
		return errNoAnswer
	case isShortage(err):
		return &model.Error{
			Status: http.StatusTooManyRequests, Code: consts.CodeTooManyRequests, Message: tooManyRequests,
			RetryAfter: max(waitOf(err), time.Second),
		}
	case errors.Is(err, model.ErrNotSent):
		return errUnreachable
	}
	return errNoAnswer
}

// explainSend is [explain] for a REST send. The official SDK takes its nonce back only on HTTP 400.
// After any other status, its next transaction would skip a nonce and be refused, even a cancel.
func explainSend(send *request.Send, err error) error {
	e := *explain(err)
	if send.SkipsNonce || e.Code != consts.CodeTooManyRequests {
		return err
	}
	e.Status = http.StatusBadRequest
	return fmt.Errorf("%w: %w", &e, err)
}

// isShortage reports whether a request was refused for lack of budget or time, rather than by a network failure.
func isShortage(err error) bool {
	_, network := errors.AsType[*net.OpError](err)
	return !network &&
		(errors.Is(err, ratelimit.ErrLimited) || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded))
}

func waitOf(err error) time.Duration {
	if short, ok := errors.AsType[*ratelimit.LimitError](err); ok && short.Wait < ratelimit.UntilRelease {
		return short.Wait
	}
	return 0
}

// refuse answers a request with an error, and counts it unless t is nil.
func (p *Proxy) refuse(w http.ResponseWriter, t *tally, err error) {
	e, h := p.countRefusal(t, err), w.Header()
	if e.RetryAfter > 0 {
		h.Set("Retry-After", strconv.FormatInt(int64((e.RetryAfter+time.Second-1)/time.Second), 10))
	}
	h["Date"] = nil // clients take that for the venue's clock
	h.Set("Content-Type", "application/json")
	w.WriteHeader(e.Status)
	_, _ = w.Write(marshal(errorBody{e.Code, e.Message})) // if the client has gone, there is nobody to tell
}

// refuse answers a frame with an error, and with the frame's id if it had one.
func (s *socket) refuse(t *tally, id string, err error) {
	e := s.proxy.countRefusal(t, err)
	s.write(marshal(struct {
		Error errorBody `json:"error"`
		ID    string    `json:"id,omitempty"`
	}{errorBody{e.Code, e.Message}, id}))
}

// countRefusal counts and logs a refusal. It leaves out the URL and the headers, which hold tokens.
func (p *Proxy) countRefusal(t *tally, err error) *model.Error {
	e := explain(err)
	event := p.noisy.Warn().Str("error", wire.Redact(err.Error())).Int("code", int(e.Code))
	if t != nil {
		t.refuse()
		event = event.Str("client", t.client)
	}
	event.Msg("refused")
	return e
}

type errorBody struct {
	Code    consts.Code `json:"code"`
	Message string      `json:"message"`
}

func marshal[T any](body T) []byte {
	text, _ := json.Marshal(body) // strings and numbers cannot fail
	return text
}
