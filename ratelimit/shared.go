package ratelimit

import (
	"context"
	"errors"
	"fmt"
)

// Controller is a [Store] that can also read and reset what all processes have spent.
type Controller interface {
	// Remaining returns what all processes together have left of the key's allowance: none during a pause.
	Remaining(ctx context.Context, limit Limit, key string) (int64, error)
	// Reset forgets what they have spent under the key, ends its pause, and calls [Limit.Reset].
	Reset(ctx context.Context, limit Limit, key string) error
}

// controller returns nil if the limit is not shared.
func (l Limit) controller() (Controller, error) {
	if l.pool.store == nil || l.local {
		return nil, nil
	}
	if c, ok := l.pool.store.(Controller); ok {
		return c, nil
	}
	return nil, fmt.Errorf("limit %q: its store cannot read or reset a key: %w", l.name, errors.ErrUnsupported)
}

// SharedRemaining is [Limit.Remaining], with what other processes have spent through the pool's
// [Store]. If that is no [Controller], the error matches [errors.ErrUnsupported].
func (l Limit) SharedRemaining(ctx context.Context, key string) (int64, error) {
	c, err := l.controller()
	if c == nil {
		return l.Remaining(key), err
	}
	left, err := c.Remaining(ctx, l, key)
	return min(left, l.Remaining(key)), err
}

// SharedReset is [Limit.Reset], in the pool's [Store] too, on the terms of [Limit.SharedRemaining].
// It reaches the limiters of those other processes that [Limit.Follow] the limit.
func (l Limit) SharedReset(ctx context.Context, key string) error {
	c, err := l.controller()
	switch {
	case err != nil:
		return err
	case c != nil:
		return c.Reset(ctx, l, key)
	}
	l.Reset(key)
	return nil
}

// Follow has other processes' resets and quota changes applied to this process's limiter too. It does
// nothing unless the pool's [Store] has a method Follow(...Limit).
func (l Limit) Follow() {
	if store, ok := l.pool.store.(interface{ Follow(...Limit) }); ok && !l.local {
		store.Follow(l)
	}
}
