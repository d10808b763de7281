package ratelimit

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// The reasons for a [LimitError].
var (
	// ErrLimited means that there is no room now. The next two match it as well.
	ErrLimited = errors.New("no room")
	// ErrQueueFull means that the gate has as many waiters as it allows.
	ErrQueueFull = fmt.Errorf("%w, and the queue is full", ErrLimited)
	// ErrDeadline means that room did not or would not come in time.
	// It matches [context.DeadlineExceeded].
	ErrDeadline = fmt.Errorf("%w in time: %w", ErrLimited, context.DeadlineExceeded)
	// ErrBadCost means that no wait would help.
	ErrBadCost = errors.New("the cost is negative or more than the whole allowance")
)

// LimitError says which limit refused a request, why, and for how long.
type LimitError struct {
	Limit string
	// Wait is the least time until the request could pass, counting those ahead of it.
	// It is zero if that depends on a release alone.
	Wait   time.Duration
	Reason error
}

func (e *LimitError) Error() string {
	if e.Wait == 0 {
		return fmt.Sprintf("limit %q: %v", e.Limit, e.Reason)
	}
	return fmt.Sprintf("limit %q: %v (wait %v)", e.Limit, e.Reason, e.Wait)
}

// Unwrap returns the reason.
func (e *LimitError) Unwrap() error { return e.Reason }

// Explainer is a limiter that can say why it delays a key, when the cause is not a spent allowance.
// The refusal then matches that error too.
type Explainer interface {
	Explain(now Instant, key string) error
}

// explain adds the limiter's own cause, if any, to the reason for a refusal. It needs the pool's lock.
func (l *limit) explain(key string, reason error) error {
	if explainer, ok := l.limiter.(Explainer); ok {
		if cause := explainer.Explain(l.pool.now, key); cause != nil {
			return fmt.Errorf("%w: %w", reason, cause)
		}
	}
	return reason
}
