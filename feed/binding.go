package feed

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/ws"
)

const (
	renewAhead   = time.Minute      // how long before its token expires a channel is subscribed again
	minTokenLife = 10 * time.Minute // a shorter-lived token is renewed no sooner
)

// requestKind is the request that a copy has to make next, or is making.
type requestKind uint8

const (
	noRequest requestKind = iota
	subscribeRequest
	unsubscribeRequest
)

// A binding is one copy of a channel on one connection. It has one request under way at a time, so that the
// venue cannot apply two out of order.
type binding struct {
	copy *channelCopy
	conn *connection

	subscribed         bool // a subscribe was written and not refused, so the venue may have it
	mustUnsubscribe    bool // its frames are of no use until it is unsubscribed and subscribed again
	failedUnsubscribes int

	pending      requestKind
	queue        *requestQueue
	cancel       context.CancelFunc
	subscribedAt time.Time // of the first subscribe that a snapshot may be the answer to
	token        string    // of its latest subscribe
	// timedOutAt is when a subscribe timed out. The answer may only be delayed by a slow socket, so the retry
	// waits until the socket has delivered all that was sent before then.
	timedOutAt time.Time
	// awaitsPong means that its snapshot was slow to come, and no pong has yet shown that the socket is
	// current.
	awaitsPong bool
	renewal    *time.Timer
}

func (c *channelCopy) nextRequest() requestKind {
	switch b, wanted := c.binding, c.sub.wanted(); {
	case b != nil && b.failedUnsubscribes >= maxTries && !wanted && c.pause != nil:
	case b != nil && b.subscribed && (b.mustUnsubscribe || !wanted):
		return unsubscribeRequest
	case wanted && c.pause == nil && (b == nil || c.active != b && !b.conn.ws.AsOf().Before(b.timedOutAt)):
		return subscribeRequest
	}
	return noRequest
}

// release removes a binding from its connection, and sends the venue nothing. The binding may be nil.
func (f *Feed) release(b *binding) {
	if b == nil || b.conn.bindings[b.copy.sub.key] != b {
		return
	}
	c, conn := b.copy, b.conn
	delete(conn.bindings, c.sub.key)
	if b.pending != noRequest {
		b.cancel()
	}
	if b.renewal != nil {
		b.renewal.Stop()
	}
	if c.binding == b {
		c.binding = nil
	}
	if c.active == b {
		f.markStale(c, errUnsubscribed)
	}
	conn.closeIfDrained()
}

// request starts a binding's next request. The queue is busy until the frame is written.
func (f *Feed) request(b *binding, q *requestQueue) {
	c, s, wasSubscribed := b.copy, b.copy.sub, b.subscribed
	ctx, cancel := context.WithCancel(f.alive)
	b.pending, b.queue, b.cancel, q.busy = c.nextRequest(), q, cancel, true
	req := ws.Request{
		Channel: s.channel, Unsubscribe: b.pending == unsubscribeRequest, Priority: f.priorityOf(q),
		Sent: func() { f.change(func() { f.sent(b) }) },
		Done: func(err error) {
			if errors.Is(err, model.ErrNotSent) && ctx.Err() != nil {
				err = errWithdrawn
			}
			f.change(func() { f.answered(b, wasSubscribed, err) })
		},
	}
	if s.auth != public && f.cfg.Token != nil {
		req.Token = func(ctx context.Context) (string, error) { return f.token(ctx, b) }
	}
	f.running.Go(func() {
		if err := b.conn.ws.Request(ctx, req); err != nil {
			req.Done(err)
		}
		f.change(func() { q.busy = false })
	})
}

var (
	errWithdrawn    = errors.New("withdrawn")
	errUnsubscribed = errors.New("unsubscribed")
)

func (f *Feed) sent(b *binding) {
	c := b.copy
	switch {
	case b != c.binding:
	case b.pending == unsubscribeRequest:
		b.mustUnsubscribe = true
		if c.active == b {
			f.markStale(c, errUnsubscribed)
		}
	default:
		if !b.subscribed {
			b.subscribed, b.subscribedAt = true, time.Now()
		}
		c.sub.advance(Queued, Sent)
	}
}

// answered handles the outcome of a request. If the answer was a snapshot, that has already been delivered.
func (f *Feed) answered(b *binding, wasSubscribed bool, err error) {
	c, did := b.copy, b.pending
	b.cancel()
	b.pending = noRequest
	if errors.Is(err, model.ErrBadToken) {
		c.sub.refusedToken = b.token
	}
	if b != c.binding || b.conn.ws.Err() != nil {
		return // its connection is lost, and moveOff handles that
	}
	var code consts.Code
	if refusal, ok := errors.AsType[*model.Error](err); ok && !errors.Is(err, model.ErrNotSent) {
		code = refusal.Code
	}
	switch {
	case errors.Is(err, errWithdrawn):
	case did == unsubscribeRequest:
		f.unsubscribeAnswered(b, err == nil || code == consts.CodeNotSubscribed)
	case err == nil || c.active == b:
	case code == consts.CodeBadChannel || code == consts.CodeBadParam:
		f.failSubscribe(c, err)
	case errors.Is(err, ws.ErrTooLarge): // asking again soon would bring the same snapshot
		b.mustUnsubscribe, c.failedSubscribes = true, max(c.failedSubscribes, maxTries-1)
		f.retrySubscribe(c, err)
	case code == consts.CodeAlreadySubscribed: // its snapshot was lost
		b.mustUnsubscribe = true
		f.retrySubscribe(c, err)
	default:
		if code == consts.CodeTooManySubscriptions {
			b.conn.markFull()
		}
		if errors.Is(err, ws.ErrUnanswered) {
			b.timedOutAt = time.Now()
			b.conn.ws.Probe()
		}
		// A refusal says nothing of an earlier subscribe, unless the socket is full.
		if code != 0 && (!wasSubscribed || code == consts.CodeTooManySubscriptions) {
			b.subscribed = false
		}
		f.retrySubscribe(c, err)
	}
	f.reconcile(c.sub)
}

// unsubscribeAnswered releases a binding that the venue has dropped. After maxTries failures, a channel that is wanted
// again is subscribed anyway on the same connection, which shows how things stand. Any other is tried now and then,
// since it would use up a subscription for as long as the socket lives.
func (f *Feed) unsubscribeAnswered(b *binding, confirmed bool) {
	c := b.copy
	if b.failedUnsubscribes >= maxTries {
		f.delaySubscribe(c, 0)
	}
	b.failedUnsubscribes++
	switch spent := b.failedUnsubscribes >= maxTries; {
	case confirmed:
		f.markStale(c, errUnsubscribed)
		f.release(b)
	case spent && c.sub.wanted():
		f.markStale(c, errUnsubscribed)
		b.mustUnsubscribe, b.failedUnsubscribes = false, 0
	case spent:
		f.delaySubscribe(c, longPause)
	}
}

// token gets an auth token for a binding. The venue may silently end a subscription when its token expires, so
// this also schedules a new subscribe for shortly before then.
func (f *Feed) token(ctx context.Context, b *binding) (string, error) {
	f.mu.Lock()
	refused := b.copy.sub.refusedToken
	f.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, f.cfg.Account.Budget().AnswerTimeout())
	defer cancel()
	token, err := f.cfg.Token(ctx, refused)
	if err != nil {
		return "", err
	}
	f.change(func() {
		b.token = token
		if sub := b.copy.sub; sub.refusedToken == refused && token != refused {
			sub.refusedToken = ""
		}
		if b.renewal != nil {
			b.renewal.Stop()
		}
		if expiry, ok := expiryOf(token); ok && b == b.copy.binding {
			// Two copies may have the same token, and must not be renewed together.
			stagger := time.Duration(b.copy.index) * renewAhead
			b.renewal = time.AfterFunc(max(expiry.Sub(f.cfg.Now())-renewAhead, minTokenLife)-stagger, func() {
				f.change(func() { f.repair(b, errors.New("renewing its token")) })
			})
		}
	})
	return token, nil
}

// expiryOf reads "expiry:account:key:signature" and "ro:account:scope:expiry:secret".
func expiryOf(token string) (time.Time, bool) {
	fields := strings.Split(token, ":")
	if len(fields) > 3 && fields[0] == "ro" {
		fields = fields[3:]
	}
	seconds, err := strconv.ParseUint(fields[0], 10, 40)
	return time.Unix(int64(seconds), 0), err == nil
}
