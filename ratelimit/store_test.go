package ratelimit_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/ratelimit"
)

// scriptedStore refuses with each of its waits in turn, where zero agrees, and then agrees to all.
type scriptedStore struct {
	latency time.Duration
	fault   error

	mu      sync.Mutex
	waits   []time.Duration
	asked   [][]ratelimit.Claim
	settled []ratelimit.Outcome
	paused  []time.Duration
}

func (s *scriptedStore) Take(_ context.Context, claims []ratelimit.Claim) error {
	time.Sleep(s.latency)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.asked = append(s.asked, claims)
	if len(s.waits) == 0 {
		return s.fault
	}
	wait := s.waits[0]
	if s.waits = s.waits[1:]; wait == 0 {
		return nil
	}
	return &ratelimit.LimitError{Limit: claims[len(claims)-1].Limit, Wait: wait, Reason: ratelimit.ErrLimited}
}

func (s *scriptedStore) Settle(_ []ratelimit.Claim, o ratelimit.Outcome) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.settled = append(s.settled, o)
}

func (s *scriptedStore) Pause(_ ratelimit.Claim, d time.Duration) { s.paused = append(s.paused, d) }

func sharedWindow(store ratelimit.Store) (*ratelimit.Pool, ratelimit.Limit) {
	pool := ratelimit.NewSharedPool(store)
	return pool, pool.Add("requests", ratelimit.NewWindow(ratelimit.PerMinute(10)))
}

func TestAWaiterThatTheStoreRefusesKeepsItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &scriptedStore{waits: []time.Duration{500 * time.Millisecond, 0, 200 * time.Millisecond, 0, time.Minute}}
		pool, window := sharedWindow(store)
		gate := gateOf(t, pool, 0, window)
		first, second, third := enqueue(t.Context(), gate), enqueue(t.Context(), gate), enqueue(t.Context(), gate)
		require.EqualValues(t, 10, window.Remaining(""), "a waiter holds nothing")
		first.passesAfter(t, 500*time.Millisecond)
		second.passesAfter(t, 700*time.Millisecond)
		third.passesAfter(t, 1700*time.Millisecond) // a long wait is checked again each second
		require.Len(t, store.asked, 6, "only the first in line asks")
		require.EqualValues(t, 3, pool.Status()[0].Taken)
	})
}

func TestAnUrgentRequestAsksTheStoreForItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &scriptedStore{waits: []time.Duration{time.Minute}}
		pool, window := sharedWindow(store)
		ordinary := enqueue(t.Context(), gateOf(t, pool, 0, window.Leaving(2)))
		enqueue(t.Context(), gateOf(t, pool, 1, window)).passesAfter(t, 0)
		ordinary.passesAfter(t, time.Second)
		require.EqualValues(t, 2, store.asked[0][0].Reserve)
		require.Zero(t, store.asked[1][0].Reserve)
	})
}

func TestTheStoresWaitCountsAgainstADeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, window := sharedWindow(&scriptedStore{waits: []time.Duration{time.Minute, time.Second, time.Minute, time.Minute}})
		gate := gateOf(t, pool, 0, window)
		enqueue(within(t, 10*time.Second), gate).failsAfter(t, 0, ratelimit.ErrDeadline)
		enqueue(within(t, 10*time.Second), gate).failsAfter(t, time.Second, ratelimit.ErrDeadline)
		_, err := gate.Try(t.Context())
		require.Equal(t, ratelimit.LimitError{Limit: "requests", Wait: time.Minute, Reason: ratelimit.ErrLimited}, refusalOf(t, err))
		require.EqualValues(t, 10, window.Remaining(""))
	})
}

func TestACostThatTheStoreCanNeverFitFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, window := sharedWindow(&scriptedStore{waits: []time.Duration{ratelimit.Never, time.Second, ratelimit.Never}})
		enqueue(t.Context(), gateOf(t, pool, 0, window)).failsAfter(t, 0, ratelimit.ErrBadCost)
		enqueue(t.Context(), gateOf(t, pool, 0, window)).failsAfter(t, time.Second, ratelimit.ErrBadCost)
	})
}

func TestCallersChooseHowToFailWhenTheStoreDoes(t *testing.T) {
	down := errors.New("down")
	pool, window := sharedWindow(&scriptedStore{fault: down})
	gate := gateOf(t, pool, 0, window)
	_, err := gate.Wait(t.Context())
	require.ErrorIs(t, err, ratelimit.ErrStore)
	require.ErrorIs(t, err, down)
	require.False(t, gate.Allow())
	require.True(t, gate.Local().Allow())
	require.EqualValues(t, 9, window.Remaining(""))
}

func TestTheStoreHearsOfSharedLimitsAlone(t *testing.T) {
	store := new(scriptedStore)
	pool, window := sharedWindow(store)
	pause := pool.Add("pause", new(ratelimit.Cooldown))
	permit, err := gateOf(t, pool, 0, window.SharedAs(ratelimit.PerMinute(99)), pause.Local()).Wait(t.Context())
	require.NoError(t, err)
	permit.Rollback()
	pause.Local().Pause("", time.Second)
	pause.Pause("", time.Minute)

	require.Len(t, store.asked[0], 1)
	require.Equal(t, ratelimit.PerMinute(99), store.asked[0][0].Spec.Quota)
	require.Equal(t, []ratelimit.Outcome{{}}, store.settled)
	require.Equal(t, []time.Duration{time.Minute}, store.paused)
}
