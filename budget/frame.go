package budget

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/paceline/paceline/ratelimit"
)

// Frame is the admission of one control frame. It is freed exactly once: by [Frame.Answered], by
// [Frame.Rollback], or by its deadline. A written frame whose socket dies may still arrive, so
// leave that one to the deadline. A Frame is safe for concurrent use.
type Frame struct {
	mu            sync.Mutex
	permit        Permit
	timer         *time.Timer
	expired       func()
	sent          bool
	expiredUnsent *class // its class, if it timed out before it was written
}

// frameClasses are the classes of a Budget's control frames.
type frameClasses struct {
	control   byPriority[class]
	keepalive *class
	overdue   *class // a pong, or a ping that can wait no longer
}

func (l *Limits) frameFigures() figures {
	f := perMinute(l.Frames, l.KeepaliveReserve)
	f.burst, f.slots = l.FrameBurst, l.InFlight
	return f
}

func (b *Budget) openFrames() error {
	var (
		classes frameClasses
		errs    []error
	)
	frames := b.frames
	for p := Background; p <= CancelAll; p++ {
		c := b.newClassUrgentFrom(p, Marked)
		c.charge(frames, 1, frames.stated.reserve, frames.shaper(), frames.slots())
		c.limits = append(c.limits, b.pings.Costing(0))
		if p >= Marked {
			errs = append(errs, c.open(&b.offlineFrames))
		} else {
			errs = append(errs, c.open(nil))
		}
		*classes.control.at(p) = *c
	}
	classes.keepalive = b.newClass(Cancel)
	// The firewall's ban does not affect an open socket, and waiting it out would leave streams stale.
	classes.keepalive.limits = nil
	classes.keepalive.charge(frames, 1, min(frames.stated.reserve-1, 1), frames.shaper()) // the last place is for a pong
	classes.keepalive.forced = []ratelimit.Limit{b.pings}
	classes.overdue = b.newClass(CancelAll)
	classes.overdue.limits = []ratelimit.Limit{frames.count()}
	classes.overdue.forced = []ratelimit.Limit{b.pings}
	errs = append(errs, classes.keepalive.open(&b.offlineFrames), classes.overdue.open(&b.offlineFrames))
	// While the Store fails, a due keepalive needs only room in this process's window. The allowance
	// is too small for many sockets, and restoring one that was closed as idle costs far more frames.
	classes.overdue.offline = classes.overdue.gate
	b.classes.Store(&classes)
	return errors.Join(errs...)
}

// Frame admits one subscribe or unsubscribe, on any socket.
func (b *Budget) Frame(ctx context.Context, p Priority) (*Frame, error) {
	return newFrame(b.classes.Load().control.at(p).admit(ctx, 1, true))
}

// Keepalive admits one ping or pong, from a reserve and without an in-flight slot. Once it is due, it no
// longer waits for a pause or for a share that refusals have lowered, since losing the socket would cost far
// more.
func (b *Budget) Keepalive(ctx context.Context, due time.Time) (*Frame, error) {
	classes := b.classes.Load()
	early, cancel := context.WithDeadline(ctx, due)
	defer cancel()
	if early.Err() == nil {
		if permit, err := classes.keepalive.admit(early, 1, true); err == nil {
			return newFrame(permit, nil)
		}
	}
	<-early.Done()
	if ctx.Err() == nil && b.frames.fullOnlyAtLoweredShare() {
		return newFrame(classes.overdue.force(1), nil)
	}
	return newFrame(classes.overdue.admit(ctx, 1, true))
}

func newFrame(permit Permit, err error) (*Frame, error) {
	if err != nil {
		return nil, err
	}
	f := &Frame{permit: permit}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.timer = time.AfterFunc(permit.class.budget.AnswerTimeout(), f.expire)
	return f, nil
}

func (f *Frame) expire() {
	f.mu.Lock()
	if !f.sent {
		f.expiredUnsent = f.permit.class
	}
	f.permit.Release()
	expired := f.expired
	f.expired = nil
	f.mu.Unlock()
	if expired != nil {
		expired()
	}
}

// Sent says that the frame is being written, and restarts its deadline. If that passes without an
// answer, expired is called, unless it is nil. A frame that waited past its deadline pays again.
func (f *Frame) Sent(expired func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.expiredUnsent != nil {
		f.permit, f.expiredUnsent = f.expiredUnsent.force(1), nil
	}
	if c := f.permit.class; c != nil {
		f.expired, f.sent = expired, true
		f.timer.Reset(c.budget.AnswerTimeout())
	}
}

// Answered says that the frame's ack or error has come.
func (f *Frame) Answered() { f.end((*Permit).Release) }

// Rollback says that the frame was never written, and gives its cost back.
func (f *Frame) Rollback() { f.end((*Permit).Rollback) }

func (f *Frame) end(how func(*Permit)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.timer.Stop()
	how(&f.permit)
	f.expired, f.expiredUnsent = nil, nil
}
