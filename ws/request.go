package ws

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-faster/jx"
	"github.com/gorilla/websocket"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/model"
)

// ErrUnanswered means that a request got no answer that was certainly its own within the budget's
// answer timeout. The venue may still act on it.
var ErrUnanswered = errors.New("no answer from the venue")

var errSuperseded = errors.New("a newer request for the channel was made")

// Request is a subscribe or an unsubscribe.
type Request struct {
	// Channel is spelled with slashes, such as "order_book/1".
	Channel     string
	Unsubscribe bool
	Priority    budget.Priority
	// Token, if set, supplies the auth token. It is called after each admission, so that no token
	// grows old in the queue.
	Token func(context.Context) (string, error)
	// Frame, if set, is sent as it is, in place of the frame made from the fields above.
	Frame []byte
	// Sent, if set, is called each time the frame is about to leave. It must not wait or write.
	Sent func()
	// Done, if set, is called exactly once if [Conn.Request] returns nil, perhaps before it
	// returns, and after [Config.Handle] has had the answer. It must not wait or write. It gets
	//
	//   - nil for an ack;
	//   - a [*model.Error] for a refusal other than a throttle;
	//   - [ErrUnanswered];
	//   - [model.ErrNotSent] if the frame was throttled and then withdrawn, or overtaken by a
	//     newer request for its channel;
	//   - [ErrClosed] if the socket ended first.
	Done func(error)
}

// Request waits for the message and in-flight limits, and returns once the frame is written. An
// error matches [model.ErrNotSent], and then nothing was spent.
//
// A frame that the venue throttles is sent again for as long as ctx lasts. Ending ctx withdraws a
// frame that is waiting, at no cost; one that is written keeps its slot until its answer.
func (c *Conn) Request(ctx context.Context, r Request) error {
	p := &pendingRequest{Request: r, ctx: ctx, key: Key(r.Channel)}
	c.requests.begin(p)
	err := c.send(p)
	if err != nil {
		c.requests.forget(p)
	}
	return err
}

// send returns nil once the request is in the table. From then on the table sees that Done is called.
func (c *Conn) send(p *pendingRequest) error {
	ctx, cancel := context.WithCancelCause(p.ctx)
	defer cancel(nil)
	defer context.AfterFunc(c.alive, func() { cancel(c.Err()) })()

	slot, err := c.budget.Frame(ctx, p.Priority)
	if err != nil {
		if ended := c.Err(); ended != nil {
			return model.NotSent(ended)
		}
		return err
	}
	frame, err := p.encode(ctx)
	if err != nil {
		slot.Rollback()
		return model.NotSent(err)
	}
	err = c.write(ctx, websocket.TextMessage, frame, func() error {
		if p.Sent != nil {
			p.Sent()
		}
		return c.track(p, slot)
	})
	if errors.Is(err, model.ErrNotSent) {
		slot.Rollback()
		return err
	}
	return nil
}

func (r Request) encode(ctx context.Context) ([]byte, error) {
	if r.Frame != nil {
		return r.Frame, nil
	}
	var e jx.Encoder
	field := func(name, value string) { e.Field(name, func(e *jx.Encoder) { e.Str(value) }) }
	e.ObjStart()
	if r.Unsubscribe {
		field("type", "unsubscribe")
	} else {
		field("type", "subscribe")
	}
	field("channel", r.Channel)
	if r.Token != nil && !r.Unsubscribe {
		token, err := r.Token(ctx)
		if err != nil {
			return nil, fmt.Errorf("auth token: %w", err)
		}
		field("auth", token)
	}
	e.ObjEnd()
	return e.Bytes(), nil
}

// track adds a request to the table and starts its timeout.
func (c *Conn) track(p *pendingRequest, slot *budget.Frame) error {
	return c.requests.add(p, slot, func(seq uint64) *time.Timer {
		return time.AfterFunc(c.budget.AnswerTimeout(), func() {
			if expired := c.requests.expire(seq, &c.running); expired != nil {
				defer c.running.Done()
				c.Probe() // the socket may be the cause
				c.resendOrFinish(expired)
			}
		})
	})
}

// resendOrFinish resends the throttled requests and reports the rest.
func (c *Conn) resendOrFinish(outcomes []outcome) {
	for _, o := range outcomes {
		if !errors.Is(o.err, model.ErrThrottled) {
			c.finish(o.request, o.err)
			continue
		}
		c.running.Go(func() {
			if err := c.send(o.request); err != nil {
				c.finish(o.request, cmp.Or(c.closed(), err))
			}
		})
	}
}

func (c *Conn) abandonRequests() {
	for _, p := range c.requests.close() {
		c.finish(p, c.closed())
	}
}

func (c *Conn) finish(p *pendingRequest, err error) {
	c.requests.forget(p)
	if p.Done != nil {
		p.Done(err)
	}
}

// closed returns nil while the socket is open, and then an error that matches ErrClosed.
func (c *Conn) closed() error {
	err := c.Err()
	if err == nil || errors.Is(err, ErrClosed) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrClosed, err)
}
