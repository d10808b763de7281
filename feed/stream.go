package feed

import (
	"cmp"
	"errors"
	"time"

	"github.com/paceline/paceline/model"
)

// Stream is one consumer's subscription to a channel. The channel stays subscribed until its last stream is
// closed.
type Stream[T any] struct {
	*Reader[T]
	feed *Feed
	sub  *subscription
}

// Probe pings the stream's sockets at once, so that one that is dead or slow is stale within seconds and then
// replaced. Call it when you suspect that the stream is behind, as when an accepted order has not shown. On
// healthy sockets nothing changes. Probe does not wait, and calls close together share a ping.
func (s *Stream[T]) Probe() {
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	for _, c := range s.sub.copies {
		if b := cmp.Or(c.active, c.binding); b != nil {
			b.conn.ws.Probe()
		}
	}
}

// Resubscribe gets a new snapshot. Call it when you know that the channel has missed something. Every stream
// on the channel yields [ErrStale], and then a snapshot that was asked of the venue after this call. It costs
// two messages for each copy, so repeated calls back off. It does not wait.
func (s *Stream[T]) Resubscribe() {
	s.feed.change(func() {
		s.feed.resubscribe(s.sub, errors.New("a consumer asked for a new snapshot"))
		s.feed.discardRequested(s.sub)
	})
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

// Received returns when the newest state was read from its socket, or the zero time before the first.
func (l *Latest[T]) Received() time.Time {
	l.sub.mu.Lock()
	defer l.sub.mu.Unlock()
	return l.from.received
}

// An Option adjusts one stream.
type Option func(*options)

type options struct {
	marked    bool
	account   bool
	auth      auth
	depth     int
	redundant bool
	market    *model.Market
	after     model.TradeID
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

// Redundant holds the channel on two sockets, so that its streams notice nothing when one of them
// dies, lags or has a gap. Whichever is ahead is served. The second copy costs a subscribe, which
// waits for all first ones, and it stays for as long as the channel is subscribed.
func Redundant() Option { return func(o *options) { o.redundant = true } }

// Depth limits the books of a [Feed.Book] stream to the best n levels a side. That saves memory, and
// for a deep book the time of [Side.Ticks]. With n below 1 they are whole.
func Depth(n int) Option { return func(o *options) { o.depth = n } }

// Private sends a token with the subscribe of a [Feed.Raw] stream.
func Private() Option { return func(o *options) { o.auth = private } }

func (o options) with(opts []Option) options {
	for _, opt := range opts {
		opt(&o)
	}
	return o
}

// subscribe opens a stream. The topic is used only if the channel has none yet for this type.
func subscribe[T any](f *Feed, channel string, o options, fresh topic[T]) *Stream[T] {
	var stream *Stream[T]
	f.change(func() {
		s := f.subscription(channel)
		isNew, t := len(s.sinks) == 0, topicOf[T](&s.merger)
		s.auth, s.account, s.market = max(s.auth, o.auth), s.account || o.account, cmp.Or(s.market, o.market)
		f.countConsumer(s, o, +1)
		if _, raw := sink(fresh).(*rawTopic); t == nil && !raw {
			f.resubscribe(s, errors.New("a new consumer needs a snapshot"))
		}
		s.locked(func() {
			if t == nil {
				t = fresh
				s.add(t)
				if isNew || o.market != nil {
					f.recorders.add(s.opening())
				}
			}
			stream = &Stream[T]{t.open(f.cfg.Buffer, o), f, s}
		})
		stream.onClose = func() { f.change(func() { f.countConsumer(s, o, -1) }) }
		if f.alive.Err() != nil {
			f.endSubscription(s, ErrClosed)
		} else if err := f.admitStream(s, o, isNew); err != nil {
			f.giveUp(s, err)
		}
	})
	return stream
}

// admitStream gives a subscription the copies that a stream asks for, or says why it cannot work.
func (f *Feed) admitStream(s *subscription, o options, isNew bool) error {
	if isNew && o.auth == private && f.cfg.Token == nil {
		return ErrNoToken
	}
	if (o.redundant || f.cfg.Redundant) && len(s.copies) < maxCopies {
		if err := f.checkRoom(1); err == nil {
			f.addCopy(s)
			f.reconcile(s)
		} else if isNew {
			return err
		} else {
			_ = f.failure(s, err) // only a notice: the other streams must not pay for this one
		}
	} else if isNew {
		return f.checkRoom(0)
	}
	return nil
}

func subscribeLatest[T any](f *Feed, channel string, o options, newDecoder func() stateDecoder[T]) *Latest[T] {
	return &Latest[T]{subscribe(f, channel, o, states(newDecoder))}
}

// topicOf returns the merger's topic of a type, or nil.
func topicOf[T any](m *merger) topic[T] {
	for _, existing := range m.sinks {
		if t, ok := existing.(topic[T]); ok {
			return t
		}
	}
	return nil
}
