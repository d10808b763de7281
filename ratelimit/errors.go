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
