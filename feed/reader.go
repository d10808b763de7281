package feed

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sync"
	"time"
)

// bytesPerEvent is how much of a frame counts as one event in a queue.
const bytesPerEvent = 4 << 10

// Reader is one consumer's place in a flow of values. It collects from the moment that it is
// opened until it is closed. Goroutines that share one divide its values between them. Slices and
// maps in a value may be shared with other consumers, so do not change them.
type Reader[T any] struct {
	from    *fanout[T]
	wake    chan struct{}
	taken   chan struct{} // if set, is signalled when the queue gets shorter
	onClose func()

	// The fanout's lock guards the rest.
	latest func() T // set if only the newest state matters, and then nothing is queued
	unread bool     // latest has something new
	queue  []item[T]
	head   int
	load   int // the weight of the queue
	limit  int
	closed bool
}

type item[T any] struct {
	value  T
	err    error
	weight int
}

// Updates yields values until ctx ends, the reader is closed, or a subscription fails for good.
// An error comes in place of a value, and the range goes on after it: see [ErrStale], [ErrOverflow]
// and [ErrFailed]. Leaving the range neither closes the reader nor loses a value.
func (r *Reader[T]) Updates(ctx context.Context) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		defer signal(r.wake) // this range may have taken a signal that another needs
		for ctx.Err() == nil {
			next, ok, ended := r.take()
			switch {
			case ok && (!yield(next.value, next.err) || ended):
				return
			case ok:
			case ended:
				return
			default:
				select {
				case <-r.wake:
				case <-ctx.Done():
				}
			}
		}
	}
}

// take returns the next item if there is one, and whether no more will follow.
func (r *Reader[T]) take() (next item[T], ok, ended bool) {
	o := r.from
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case r.closed:
		return next, false, true
	case r.head < len(r.queue):
		next, r.queue[r.head] = r.queue[r.head], next
		r.load -= next.weight
		signal(r.taken)
		r.head++
		if r.head*2 >= len(r.queue) {
			r.queue, r.head = slices.Delete(r.queue, 0, r.head), 0
		}
		return next, true, false
	case o.end != nil:
		return item[T]{err: o.end}, !errors.Is(o.end, ErrClosed), true
	case r.unread:
		r.unread = false
		next.value, next.err = r.current()
		return next, true, false
	}
	return next, false, false
}

func (r *Reader[T]) current() (value T, err error) {
	switch o := r.from; {
	case r.closed:
		return value, ErrClosed
	case o.end != nil:
		return value, o.end
	case o.fault != nil:
		return value, o.fault
	}
	return r.latest(), nil
}

// Close ends the reader, and withdraws its interest in any subscription. It may be called twice.
func (r *Reader[T]) Close() {
	o := r.from
	o.mu.Lock()
	first := !r.closed
	r.closed, r.queue, r.head = true, nil, 0
	o.readers = slices.DeleteFunc(o.readers, func(other *Reader[T]) bool { return other == r })
	o.mu.Unlock()
	signal(r.wake)
	if first && r.onClose != nil {
		r.onClose()
	}
}

func signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

func (r *Reader[T]) push(it item[T]) {
	r.queue, r.load = append(r.queue, it), r.load+it.weight
}

// A fanout hands values to its readers, and never waits for one. The caller of a method holds mu,
// unless the method says otherwise.
type fanout[T any] struct {
	mu       *sync.Mutex
	readers  []*Reader[T]
	received time.Time // of the newest state
	fault    error     // why there is no current state, or nil
	end      error     // why nothing more will come
	snapshot func() T  // if set, gives a snapshot for a reader that joins late or overflows
}

func newFanout[T any]() *fanout[T] { return &fanout[T]{mu: new(sync.Mutex)} }

func (o *fanout[T]) join(limit int, latest func() T) *Reader[T] {
	r := &Reader[T]{from: o, wake: make(chan struct{}, 1), limit: limit, latest: latest}
	o.readers = append(o.readers, r)
	switch {
	case o.fault == errNoSnapshot: //nolint:errorlint // only the bare value means that nothing has happened yet
	case latest != nil:
		r.unread = true
	case o.fault != nil:
		r.push(item[T]{err: o.fault, weight: 1})
	default:
		o.sendSnapshot(r)
	}
	return r
}

func (o *fanout[T]) sendSnapshot(r *Reader[T]) {
	if o.snapshot != nil && o.fault == nil {
		r.push(item[T]{value: o.snapshot(), weight: 1})
	}
}

// publish tells the readers of one frame's values, or of a change of state. The values of a frame
// are queued together, so a consumer that keeps up never overflows.
func (o *fanout[T]) publish(frameSize int, err error, values ...T) {
	for _, r := range o.readers {
		r.unread = r.latest != nil
		if r.latest == nil && len(values) > 0 {
			o.enqueue(r, max(1, frameSize/bytesPerEvent/len(values)), err, values)
		}
		signal(r.wake)
	}
}

func (o *fanout[T]) enqueue(r *Reader[T], weight int, err error, values []T) {
	if r.load >= r.limit {
		clear(r.queue)
		r.queue, r.head, r.load = r.queue[:0], 0, 0
		r.push(item[T]{err: ErrOverflow})
		o.sendSnapshot(r)
	}
	for _, v := range values {
		r.push(item[T]{v, err, weight})
	}
}

// attach puts the fanout under a channel's lock, with no snapshot yet.
func (o *fanout[T]) attach(m *merger) { o.mu, o.fault = &m.mu, errNoSnapshot }

func (o *fanout[T]) interrupt(why error) {
	var none T
	o.fault = why
	o.publish(0, why, none)
}

func (o *fanout[T]) resume() {
	o.fault = nil
	if o.snapshot != nil {
		o.publish(0, nil, o.snapshot())
	} else {
		o.publish(0, nil)
	}
}

func (o *fanout[T]) finish(why error) {
	o.end = why
	o.publish(0, nil)
}

// listen, send and close take the lock, for the fanouts that belong to no subscription.

func (o *fanout[T]) listen(limit int) *Reader[T] {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.join(limit, nil)
}

// send makes its value only if somebody is reading.
func (o *fanout[T]) send(frameSize int, err error, value func() T) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.readers) > 0 && o.end == nil {
		o.publish(frameSize, err, value())
	}
}

func (o *fanout[T]) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.finish(ErrClosed)
}
