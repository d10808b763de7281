package feed

import (
	"errors"
	"fmt"

	"github.com/paceline/paceline/ws"
)

// Stream is one consumer's hold on a channel. The channel stays subscribed until its last stream
// is closed.
type Stream[T any] struct {
	*Reader[T]
	feed *Feed
	sub  *subscription
}

// Latest is a stream of a state, such as a book. Its range yields the newest state whenever that
// has changed, and skips those that the consumer was too slow for.
type Latest[T any] struct{ *Stream[T] }

// Current returns a consistent copy of the state, or why there is no current one. It may be called
// from any goroutine.
func (l *Latest[T]) Current() (T, error) {
	l.sub.mu.Lock()
	defer l.sub.mu.Unlock()
	return l.current()
}

// An Option adjusts one stream.
type Option func(*options)

type options struct {
	marked  bool
	account bool
	auth    auth
	depth   int
}

// auth is whether a channel's subscribe carries a token.
type auth uint8

const (
	public auth = iota
	tokenIfAny
	private
)

// Marked puts a channel ahead of unmarked ones whenever it is subscribed, restored or repaired.
// Account channels are always marked.
func Marked() Option { return func(o *options) { o.marked = true } }

// Depth limits the copies that a [Feed.Book] stream makes to the best n levels a side, which is
// far cheaper for a deep book. With n below 1 they are whole.
func Depth(n int) Option { return func(o *options) { o.depth = n } }

// Private sends a token with the subscribe of a [Feed.Raw] stream.
func Private() Option { return func(o *options) { o.auth = private } }

func (o options) with(opts []Option) options {
	for _, opt := range opts {
		opt(&o)
	}
	return o
}

// A decoder turns a channel's frames into values. It sees a snapshot first, and again after any
// error. It may also be a stateDecoder or a recaller.
type decoder[T any] interface {
	// decode appends the frame's events, if it is a decoder of events.
	decode(frame ws.Frame, events []T) ([]T, error)
}

type stateDecoder[T any] interface {
	decoder[T]
	state(options) T
}

// A recaller can sum up what it has seen as a snapshot.
type recaller[T any] interface{ recall() T }

// A sink takes a subscription's frames and troubles, under the subscription's lock.
type sink interface {
	receive(ws.Frame) error
	interrupt(why error)
	finish(why error)
}

// topic is the sink that decodes a channel once for all its streams of one type.
type topic[T any] struct {
	fanout[T]
	decoder decoder[T]
	events  []T // reused
}

func (t *topic[T]) receive(frame ws.Frame) (err error) {
	if frame.Kind == ws.Update && t.fault != nil {
		return nil //nolint:nilerr // its streams have been told, and wait for a snapshot
	}
	if t.events, err = t.decoder.decode(frame, t.events[:0]); err != nil {
		return err
	}
	t.fault = nil
	t.publish(len(frame.Data), nil, t.events...)
	clear(t.events)
	return nil
}

func (t *topic[T]) interrupt(why error) {
	var none T
	t.fault = why
	t.publish(0, why, none)
}

// subscribe opens a stream. The decoder is used only if the channel has none yet for this type.
func subscribe[T any](f *Feed, channel string, o options, d decoder[T]) *Stream[T] {
	var stream *Stream[T]
	f.change(func() {
		s := f.subscription(channel)
		isNew := len(s.sinks) == 0
		s.mu.Lock()
		t, missedSnapshot := topicOf(s, d)
		var latest func() T
		if d, ok := t.decoder.(stateDecoder[T]); ok {
			latest = func() T { return d.state(o) }
		}
		stream = &Stream[T]{t.join(f.cfg.Buffer, latest), f, s}
		s.mu.Unlock()

		stream.onClose = func() { f.change(func() { f.hold(s, o, -1) }) }
		s.auth, s.account = max(s.auth, o.auth), s.account || o.account
		f.hold(s, o, +1)
		switch {
		case f.alive.Err() != nil:
			f.retire(s, ErrClosed)
		case isNew && o.auth == private && f.cfg.Token == nil:
			f.giveUp(s, ErrNoToken)
		case isNew && f.overLimit():
			f.giveUp(s, fmt.Errorf("%w: the limit is %d", ErrTooMany, f.cfg.MaxSubscriptions))
		case missedSnapshot:
			f.repair(s.feeding, errors.New("a new consumer needs a snapshot"))
		}
	})
	return stream
}

func subscribeLatest[T any](f *Feed, channel string, o options, d stateDecoder[T]) *Latest[T] {
	return &Latest[T]{subscribe(f, channel, o, d)}
}

// topicOf finds or adds the subscription's topic of a type, and reports whether it needs a
// snapshot that has already gone by.
func topicOf[T any](s *subscription, d decoder[T]) (t *topic[T], missedSnapshot bool) {
	for _, existing := range s.sinks {
		if t, ok := existing.(*topic[T]); ok {
			return t, false
		}
	}
	t = &topic[T]{fanout: fanout[T]{mu: &s.mu, fault: errNoSnapshot}, decoder: d}
	if d, ok := d.(recaller[T]); ok {
		t.recall = d.recall
	}
	s.sinks = append(s.sinks, t)
	if _, raw := any(d).(rawDecoder); raw && s.feeding != nil {
		t.fault = nil
	}
	return t, s.feeding != nil && t.fault != nil
}
