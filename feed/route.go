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
	renewAhead   = time.Minute      // of a token's expiry
	minTokenLife = 10 * time.Minute // a shorter-lived token is renewed no sooner
)

// step is what a subscription needs of the venue next.
type step uint8

const (
	nothing step = iota
	subscribing
	unsubscribing
)

// route is a replica's place on one link. It has one request under way at a time, so that the
// venue cannot apply two out of order.
type route struct {
	replica *replica
	link    *link

	held     bool // the venue may have it
	spoiled  bool // it must be unsubscribed before it is of use again
	failures int  // of its unsubscribes

	doing    step
	lane     *lane
	withdraw context.CancelFunc
	asked    time.Time // when the first subscribe was written that a snapshot may answer
	token    string    // of its latest subscribe
	// overdue is when a subscribe ran out unanswered. The answer may only be held up on a slow socket,
	// so the next try waits until the socket has delivered all that was sent by then.
	overdue time.Time
	// unproven means that its snapshot took long, and no pong has yet shown that the socket is not to blame.
	unproven bool
	renewal  *time.Timer
}

func (c *replica) next() step {
	switch r, wanted := c.route, c.sub.wanted(); {
	case r != nil && r.held && (r.spoiled || !wanted):
		return unsubscribing
	case wanted && c.pause == nil && (r == nil || c.feeding != r && !r.link.conn.AsOf().Before(r.overdue)):
		return subscribing
	}
	return nothing
}

// release takes a route, if there is one, off its link without a word to the venue.
func (f *Feed) release(r *route) {
	if r == nil || r.link.routes[r.replica.sub.key] != r {
		return
	}
	c, l := r.replica, r.link
	delete(l.routes, c.sub.key)
	if r.doing != nothing {
		r.withdraw()
	}
	if r.renewal != nil {
		r.renewal.Stop()
	}
	if c.route == r {
		c.route = nil
	}
	if c.feeding == r {
		f.markStale(c, errUnsubscribed)
	}
	l.closeIfDrained()
}

// request starts a route's next step. The lane is busy until the frame is written.
func (f *Feed) request(r *route, l *lane) {
	c, s := r.replica, r.replica.sub
	ctx, withdraw := context.WithCancel(f.alive)
	r.doing, r.lane, r.withdraw, l.busy = c.next(), l, withdraw, true
	req := ws.Request{
		Channel: s.channel, Unsubscribe: r.doing == unsubscribing, Priority: f.priorityOf(l),
		Sent: func() { f.change(func() { f.sent(r) }) },
		Done: func(err error) {
			if errors.Is(err, model.ErrNotSent) && ctx.Err() != nil {
				err = errWithdrawn
			}
			f.change(func() { f.answered(r, err) })
		},
	}
	if s.auth != public && f.cfg.Token != nil {
		req.Token = func(ctx context.Context) (string, error) { return f.token(ctx, r) }
	}
	f.running.Go(func() {
		if err := r.link.conn.Request(ctx, req); err != nil {
			req.Done(err)
		}
		f.change(func() { l.busy = false })
	})
}

var (
	errWithdrawn    = errors.New("withdrawn")
	errUnsubscribed = errors.New("unsubscribed")
)

func (f *Feed) sent(r *route) {
	c := r.replica
	switch {
	case r != c.route:
	case r.doing == unsubscribing:
		r.spoiled = true
		if c.feeding == r {
			f.markStale(c, errUnsubscribed)
		}
	default:
		if !r.held {
			r.held, r.asked = true, time.Now()
		}
		c.sub.advance(Queued, Sent)
	}
}

// answered concludes a request. A snapshot that answered it has already been delivered.
func (f *Feed) answered(r *route, err error) {
	c, did := r.replica, r.doing
	r.withdraw()
	r.doing = nothing
	if errors.Is(err, model.ErrBadToken) {
		c.sub.refused = r.token
	}
	if r != c.route || r.link.conn.Err() != nil {
		return // the loss of the link sees to it
	}
	var code consts.Code
	if refusal, ok := errors.AsType[*model.Error](err); ok && !errors.Is(err, model.ErrNotSent) {
		code = refusal.Code
	}
	switch {
	case errors.Is(err, errWithdrawn):
	case did == unsubscribing:
		if r.failures++; err == nil || code == consts.CodeNotSubscribed || r.failures >= maxMisses {
			f.markStale(c, errUnsubscribed)
			f.release(r)
		}
	case err == nil || c.feeding == r:
	case code == consts.CodeBadChannel || code == consts.CodeBadParam:
		f.refuse(c, err)
	case errors.Is(err, ws.ErrTooLarge): // asking again soon would bring the same snapshot
		r.spoiled, c.misses = true, max(c.misses, maxMisses-1)
		f.miss(c, err)
	case code == consts.CodeAlreadySubscribed: // its snapshot was lost
		r.spoiled = true
		f.miss(c, err)
	default:
		if code == consts.CodeTooManySubscriptions {
			r.link.markFull()
		}
		if errors.Is(err, ws.ErrUnanswered) {
			r.overdue = time.Now()
			r.link.conn.Probe()
		}
		r.held = r.held && code == 0
		f.miss(c, err)
	}
	f.reconsider(c.sub)
}

// token gets a token for a route. The venue may end a subscription with its token, and say
// nothing, so the route is renewed shortly before that.
func (f *Feed) token(ctx context.Context, r *route) (string, error) {
	f.mu.Lock()
	refused := r.replica.sub.refused
	f.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, f.cfg.Account.Budget().AnswerTimeout())
	defer cancel()
	token, err := f.cfg.Token(ctx, refused)
	if err != nil {
		return "", err
	}
	f.change(func() {
		r.token = token
		if r.renewal != nil {
			r.renewal.Stop()
		}
		if expiry, ok := expiryOf(token); ok && r == r.replica.route {
			// Two copies may have the same token, and must not be renewed together.
			stagger := time.Duration(r.replica.index) * renewAhead
			r.renewal = time.AfterFunc(max(expiry.Sub(f.cfg.Now())-renewAhead, minTokenLife)-stagger, func() {
				f.change(func() { f.repair(r, errors.New("renewing its token")) })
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
