package ratelimit

import (
	"context"
	"errors"
	"time"
)

// errPanicked is the outcome of a call that did not return.
var errPanicked = errors.New("the call panicked")

// Within is [Gate.Wait] for at most d, and [Gate.Try] if d is not positive.
func (g Gate) Within(ctx context.Context, d time.Duration) (Permit, error) {
	if d <= 0 {
		return g.Try(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, d)
	defer cancel()
	return g.Wait(ctx)
}

// Do waits at the gate, runs call and releases the permit, even if call panics. Limiters that count
// failures hear of its error.
func (g Gate) Do(ctx context.Context, call func(context.Context) error) error {
	permit, err := g.Wait(ctx)
	if err != nil {
		return err
	}
	err = errPanicked
	defer func() { permit.Settle(Outcome{Sent: true, Err: err}) }()
	err = call(ctx)
	return err
}

// Decorate returns call behind the gate: see [Gate.Do].
func Decorate[In, Out any](g Gate, call func(context.Context, In) (Out, error)) func(context.Context, In) (Out, error) {
	return func(ctx context.Context, in In) (out Out, err error) {
		err = g.Do(ctx, func(ctx context.Context) (err error) {
			out, err = call(ctx, in)
			return err
		})
		return out, err
	}
}
