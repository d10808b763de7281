package ws

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/model"
)

// Why a socket ends, besides the network's own errors. ErrSilent and ErrLagging first make it stale.
var (
	ErrClosed   = errors.New("socket closed")
	ErrSilent   = errors.New("socket fell silent")
	ErrLagging  = errors.New("socket is behind the venue")
	ErrTooLarge = errors.New("frame too large")
)

const closeTimeout = time.Second

// Conn is one socket. It is safe for concurrent use, and cannot be reopened.
type Conn struct {
	cfg     Config
	budget  *budget.Budget
	socket  *websocket.Conn
	limited io.LimitedReader // the frame that is being read

	alive   context.Context // its cause is why the socket ended
	end     context.CancelCauseFunc
	running sync.WaitGroup
	done    chan struct{}

	writing   chan struct{} // held while writing; a channel, so that writers go in order and can give up
	retiring  chan struct{} // gets a value when the venue announces a shutdown
	keepalive keepalive
	requests  requestTable
}

func newConn(socket *websocket.Conn, cfg Config) *Conn {
	c := &Conn{
		cfg: cfg, budget: cfg.Account.Budget(), socket: socket,
		done: make(chan struct{}), writing: make(chan struct{}, 1), retiring: make(chan struct{}, 1),
	}
	c.alive, c.end = context.WithCancelCause(context.Background())
	c.listenForPings()
	return c
}

func (c *Conn) start() {
	c.running.Go(c.watch)
	c.running.Go(c.answerPings)
	go func() {
		c.Drop(c.read())
		c.abandonRequests()
		c.running.Wait()
		close(c.done)
	}()
}

// Done is closed when the socket has ended, its last callback has returned and its goroutines are gone.
func (c *Conn) Done() <-chan struct{} { return c.done }

// Err returns why the socket ended, or nil while it is open.
func (c *Conn) Err() error { return context.Cause(c.alive) }

// Drop ends the socket for a reason, without waiting. It may be called from a callback.
func (c *Conn) Drop(reason error) {
	c.end(reason)
	// Closing a TLS connection writes, so it could wait; the network connection under it does not.
	conn := c.socket.NetConn()
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	conn.Close()
}

// Close sends a close frame, ends the socket with [ErrClosed] and waits for [Conn.Done].
func (c *Conn) Close() {
	if c.Err() == nil {
		c.end(ErrClosed)
		message := websocket.FormatCloseMessage(websocket.CloseNormalClosure, "")
		_ = c.socket.WriteControl(websocket.CloseMessage, message, time.Now().Add(closeTimeout)) // best effort
	}
	c.Drop(ErrClosed)
	<-c.done
}

// Write sends a frame without pacing it, so the caller must already have a permit for it. Frames leave in the
// order of the calls, and none waits for a reply: replies go to [Config.Handle] as [TxReply].
//
// The context bounds only the wait behind other writes. An error matches [model.ErrNotSent] if nothing was
// written. Otherwise it matches [model.ErrUnknown], and the socket has ended.
func (c *Conn) Write(ctx context.Context, frame []byte) error {
	return c.write(ctx, websocket.TextMessage, frame, nil)
}

// write calls commit, if there is one, when the frame is next to leave. An error from it stops the frame.
func (c *Conn) write(ctx context.Context, messageType int, data []byte, commit func() error) error {
	select {
	case c.writing <- struct{}{}:
		defer func() { <-c.writing }()
	case <-ctx.Done():
	case <-c.alive.Done():
	}
	err := cmp.Or(c.Err(), context.Cause(ctx))
	if err == nil && commit != nil {
		err = commit()
	}
	if err != nil {
		return model.NotSent(err)
	}
	now := time.Now()
	c.keepalive.wrote.Store(int64(now.Sub(c.keepalive.opened)))
	_ = c.socket.SetWriteDeadline(now.Add(c.cfg.WriteTimeout)) // gorilla only stores it
	if err := c.socket.WriteMessage(messageType, data); err != nil {
		c.Drop(fmt.Errorf("write: %w", err))
		return fmt.Errorf("%w: %w", model.ErrUnknown, c.Err())
	}
	return nil
}

// buffers are shared, so that an idle socket does not keep room for its largest snapshot.
var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// read hands over frames until the socket ends.
func (c *Conn) read() error {
	for {
		_, r, err := c.socket.NextReader()
		if err != nil {
			return fmt.Errorf("read: %w", err)
		}
		buffer := buffers.Get().(*bytes.Buffer)
		f, err := c.readFrame(r, buffer)
		if err != nil {
			return err
		}
		f.At = time.Now()
		wasStale, asOf := c.beforeFrame(f)
		c.receive(f)
		c.afterFrame(f.At, wasStale, asOf)
		buffers.Put(buffer)
	}
}

func (c *Conn) readFrame(r io.Reader, buffer *bytes.Buffer) (f Frame, err error) {
	buffer.Reset()
	c.limited = io.LimitedReader{R: r, N: min(c.cfg.MaxFrame, math.MaxInt64-1) + 1}
	_, err = buffer.ReadFrom(&c.limited)
	if err == nil && c.limited.N > 0 {
		return Parse(buffer.Bytes()), nil
	}
	if err == nil {
		f = Frame{Kind: Malformed, Channel: salvageChannel(buffer.Bytes()), Err: fmt.Errorf("%w: the limit is %d bytes", ErrTooLarge, c.cfg.MaxFrame)}
		if !c.cfg.SkipLarge || len(f.Channel) == 0 {
			return f, f.Err
		}
		_, err = io.Copy(io.Discard, r)
	}
	if err != nil {
		return f, fmt.Errorf("read: %w", err)
	}
	return f, nil
}

func (c *Conn) receive(f Frame) {
	var answered []outcome
	switch f.Kind {
	case Throttle:
		c.cfg.Account.Report(f.Err) // first, so that the pause begins before the slot is free
		answered = c.requests.answer(f)
	case Snapshot, Unsubscribed, ChannelError:
		answered = c.requests.answer(f)
	case Malformed:
		if errors.Is(f.Err, ErrTooLarge) { // it may be the snapshot that a subscribe waits for
			answered = c.requests.answer(f)
		}
	case TxReply:
		// The anonymous account cannot send, so on its socket the refusal is some other account's.
		if len(f.ID) == 0 && f.Err != nil && c.cfg.Account != c.budget.Anonymous() {
			c.cfg.Account.Report(f.Err)
		}
	case Ping:
		offer(c.keepalive.textPings, struct{}{})
	case Shutdown:
		offer(c.retiring, struct{}{})
	}
	c.cfg.Handle(c, f)
	c.resendOrFinish(answered)
}

// offer sends v unless the channel is full.
func offer[T any](ch chan<- T, v T) {
	select {
	case ch <- v:
	default:
	}
}
