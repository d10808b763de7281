// Package breaker makes a gobreaker circuit breaker one of a gate's limits.
//
// It learns of failures from each permit's [ratelimit.Outcome], which [ratelimit.Gate.Do] and
// httplimit's Transport fill in. While it is open the gate refuses at once, queues nothing and
// charges no other limit. The refusal matches [ratelimit.ErrLimited], and [gobreaker.ErrOpenState]
// or [gobreaker.ErrTooManyRequests].
package breaker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/paceline/paceline/ratelimit"
)

// Kind is the kind of a [Breaker].
const Kind ratelimit.Kind = "breaker"

const defaultTimeout = time.Minute

var errNotSent = errors.New("rolled back")

// Breaker is a [ratelimit.Limiter]. A rollback or a cancelled call counts as neither success nor failure.
type Breaker struct {
	settings gobreaker.Settings
	circuit  *gobreaker.TwoStepCircuitBreaker[struct{}]
	opened   time.Time
	calls    map[uint64]func(error) // how to end each call under way
}

// New returns a closed Breaker. With zero settings it opens after six failures in a row, and tries
// one call after a minute. The settings' functions run under the pool's lock, so they must not use it.
func New(settings gobreaker.Settings) *Breaker {
	b := &Breaker{settings: settings, calls: map[uint64]func(error){}}
	b.settings.MaxRequests = max(settings.MaxRequests, 1)
	b.settings.Timeout = cmp.Or(max(settings.Timeout, 0), defaultTimeout)
	b.settings.IsExcluded = func(err error) bool {
		return errors.Is(err, errNotSent) || errors.Is(err, context.Canceled) ||
			settings.IsExcluded != nil && settings.IsExcluded(err)
	}
	b.settings.OnStateChange = func(name string, from, to gobreaker.State) {
		if to == gobreaker.StateOpen {
			b.opened = time.Now()
		}
		if settings.OnStateChange != nil {
			settings.OnStateChange(name, from, to)
		}
	}
	b.Reset(0, "")
	return b
}

// Spec implements [ratelimit.Limiter].
func (b *Breaker) Spec() ratelimit.Spec {
	return ratelimit.Spec{Kind: Kind, Quota: ratelimit.Unlimited, Holds: true, NoWait: true}
}

// Delay implements [ratelimit.Limiter].
func (b *Breaker) Delay(now ratelimit.Instant, c ratelimit.Charge) time.Duration {
	switch {
	case b.Remaining(now, c.Key) > 0:
		return 0
	case b.circuit.State() == gobreaker.StateOpen:
		return max(b.settings.Timeout-time.Since(b.opened), 0) + 1 // it is still open at the timeout itself
	}
	return ratelimit.UntilRelease
}

// Explain implements [ratelimit.Explainer].
func (b *Breaker) Explain(ratelimit.Instant, string) error {
	switch b.circuit.State() {
	case gobreaker.StateOpen:
		return gobreaker.ErrOpenState
	case gobreaker.StateHalfOpen:
		return gobreaker.ErrTooManyRequests
	}
	return nil
}

// Take implements [ratelimit.Limiter]. A call forced through an open circuit is not counted.
func (b *Breaker) Take(_ ratelimit.Instant, c ratelimit.Charge) {
	if done, err := b.circuit.Allow(); err == nil {
		b.calls[c.ID] = done
	}
}

// Settle implements [ratelimit.Limiter].
func (b *Breaker) Settle(_ ratelimit.Instant, c ratelimit.Charge, o ratelimit.Outcome) {
	if !o.Sent {
		o.Err = errNotSent
	}
	if done, ok := b.calls[c.ID]; ok {
		delete(b.calls, c.ID)
		done(o.Err)
	}
}

// Remaining implements [ratelimit.Limiter]. While half open, it is the number of trial calls left.
func (b *Breaker) Remaining(ratelimit.Instant, string) int64 {
	switch b.circuit.State() {
	case gobreaker.StateOpen:
		return 0
	case gobreaker.StateHalfOpen:
		counts := b.circuit.Counts()
		return max(int64(b.settings.MaxRequests)-int64(counts.Requests)+int64(counts.TotalExclusions), 0)
	}
	return ratelimit.Unlimited.Limit
}

// Reset implements [ratelimit.Limiter]. It closes the circuit, and forgets the calls under way.
func (b *Breaker) Reset(ratelimit.Instant, string) {
	b.circuit = gobreaker.NewTwoStepCircuitBreaker[struct{}](b.settings)
	clear(b.calls)
}

// SetQuota implements [ratelimit.Limiter].
func (b *Breaker) SetQuota(_ ratelimit.Instant, q ratelimit.Quota) error {
	if !q.IsUnlimited() {
		return fmt.Errorf("%w: a breaker has no quota", ratelimit.ErrBadQuota)
	}
	return nil
}
