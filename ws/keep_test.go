package ws_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/model"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
	"github.com/paceline/paceline/ws"
)

// keep runs Keep until the test ends.
func (r *rig) keep() *journal[ws.EventKind] {
	events, done := new(journal[ws.EventKind]), make(chan error)
	go func() { done <- ws.Keep(r.t.Context(), r.cfg, func(e ws.Event) { events.add(e.Kind) }) }()
	r.t.Cleanup(func() { assert.ErrorIs(r.t, <-done, context.Canceled) })
	pass(0)
	return events
}

func TestBackoffGrowsThroughFlapsAndResetsAfterHealth(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		const flaps, life = 10, 100 * time.Millisecond
		r.venue.FailNext(sim.Dial, flaps, sim.Fault{CloseAfter: life})
		r.keep()
		pass(time.Hour)
		dials := r.venue.Log(sim.Dial)
		require.Len(t, dials, flaps+1)
		for i := range flaps {
			middle := min(400*time.Millisecond<<i, 40*time.Second)
			assert.InDelta(t, middle, dials[i+1].At.Sub(dials[i].At)-life, float64(middle/2))
		}

		r.venue.CutSockets()
		pass(600 * time.Millisecond)
		assert.Len(t, r.venue.Sockets(), 1)
	})
}

func TestRedialsAreJitteredAndPaced(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		for range 40 {
			r.keep()
		}
		pass(30 * time.Second)
		r.venue.CutSockets()
		pass(2 * time.Minute)
		instants := map[time.Time]bool{}
		for _, dial := range r.venue.Log(sim.Dial)[40:50] {
			instants[dial.At] = true
		}
		assert.Len(t, instants, 10)
		assert.Len(t, r.venue.Sockets(), 40)
		assert.Zero(t, r.venue.Stats().Throttled)
	})
}

func TestReplacementOpensBeforeTheShutdown(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		events := r.keep()
		r.venue.Sockets()[0].Shutdown(5 * time.Second)
		pass(time.Minute)
		assert.Equal(t, []ws.EventKind{ws.Opened, ws.Retiring, ws.Opened, ws.Closed}, events.all())
	})
}

func TestRestrictedRegionIsFinal(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		r.venue.FailNext(sim.Dial, 1, sim.Restricted())
		err := ws.Keep(t.Context(), r.cfg, func(ws.Event) {})
		require.ErrorIs(t, err, model.ErrRestricted)
		require.ErrorContains(t, err, "restricted jurisdiction")
	})
}
