package breaker_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sony/gobreaker/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/ratelimit"
	"github.com/paceline/paceline/ratelimit/breaker"
	"github.com/paceline/paceline/ratelimit/limitertest"
)

func returning(err error) func(context.Context) error {
	return func(context.Context) error { return err }
}

func tripped(t *testing.T, others ...ratelimit.Limiter) ratelimit.Gate {
	gate, err := ratelimit.Compose(append(others, breaker.New(gobreaker.Settings{}))...)
	require.NoError(t, err)
	for range 6 {
		require.ErrorIs(t, gate.Do(t.Context(), returning(io.EOF)), io.EOF)
	}
	return gate
}

func TestBreakerConforms(t *testing.T) {
	limitertest.Run(t, func(ratelimit.Quota) ratelimit.Limiter { return breaker.New(gobreaker.Settings{}) })
}

func TestOpenCircuitRefusesAtOnceAndChargesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := tripped(t, ratelimit.NewWindow(ratelimit.PerHour(10)))
		time.Sleep(20 * time.Second)
		_, err := gate.Wait(t.Context())
		require.ErrorIs(t, err, gobreaker.ErrOpenState)
		refusal, _ := errors.AsType[*ratelimit.LimitError](err)
		assert.Equal(t, 40*time.Second+1, refusal.Wait)
		assert.EqualValues(t, 4, gate.Limits()[0].Remaining(""))

		time.Sleep(refusal.Wait)
		assert.NoError(t, gate.Do(t.Context(), returning(nil)))
	})
}

func TestHalfOpenCircuitIsDecidedByOneRealCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := tripped(t)
		time.Sleep(2 * time.Minute)
		trial, err := gate.Try(t.Context())
		require.NoError(t, err)
		_, err = gate.Wait(t.Context())
		require.ErrorIs(t, err, gobreaker.ErrTooManyRequests)

		trial.Rollback()
		require.ErrorIs(t, gate.Do(t.Context(), returning(context.Canceled)), context.Canceled)
		assert.EqualValues(t, 1, gate.Limits()[0].Remaining(""))

		assert.Panics(t, func() { _ = gate.Do(t.Context(), func(context.Context) error { panic("trial") }) })
		assert.Equal(t, time.Minute+1, gate.Delay())

		gate.Limits()[0].Reset("")
		assert.True(t, gate.Allow())
	})
}

func Example() {
	gate, err := ratelimit.Compose(
		ratelimit.NewGCRA(ratelimit.PerSecond(100).WithBurst(10)),
		breaker.New(gobreaker.Settings{ReadyToTrip: func(c gobreaker.Counts) bool { return c.ConsecutiveFailures >= 2 }}),
	)
	if err != nil {
		log.Fatal(err)
	}
	for range 3 {
		err := gate.Do(context.Background(), func(context.Context) error { return io.ErrUnexpectedEOF })
		fmt.Println(errors.Is(err, gobreaker.ErrOpenState))
	}
	// Output:
	// false
	// false
	// true
}
