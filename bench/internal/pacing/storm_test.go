package pacing

import (
	"bytes"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/venue/lighter"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

func connect(t *testing.T, venue *sim.Venue, credentials lighter.Credentials) *lighter.Client {
	fresh, err := budget.New(budget.Config{})
	require.NoError(t, err)
	c, err := lighter.Connect(t.Context(), lighter.Config{
		URL: venue.URL(), DialContext: venue.DialContext, Budget: fresh, Credentials: credentials,
	})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.Close()) })
	return c
}

// watchStorm waits until every subscription is live, or for twice as long as that should take.
func watchStorm(venue *sim.Venue, live func() int) Run {
	start := time.Now()
	for live() < Subscriptions && time.Since(start) < 2*Earliest {
		time.Sleep(100 * time.Millisecond)
	}
	run := Run{Arrivals: arrivals(venue, start, sim.Subscribe, sim.Ping), Lost: Subscriptions - live()}
	if run.Lost == 0 {
		run.AllLive = time.Since(start)
	}
	return run
}

func pacelineStorm(t *testing.T, venue *sim.Venue) Run {
	c := connect(t, venue, lighter.Credentials{})
	for _, m := range c.Markets.List() {
		c.Feed.Book(m)
		c.Feed.Trades(m)
	}
	return watchStorm(venue, func() int { return min(c.Feed.Summary().Live, venue.Stats().Subscriptions) })
}

// plainStorm sends each subscribe once, and opens sockets as they fill.
func plainStorm(pace pacer) func(*testing.T, *sim.Venue) Run {
	const burst, perSocket = 50, 500
	return func(t *testing.T, venue *sim.Venue) Run {
		var channels []string
		for _, m := range venue.Markets() {
			channels = append(channels, fmt.Sprint("order_book/", m.ID), fmt.Sprint("trade/", m.ID))
		}
		var (
			running sync.WaitGroup
			live    atomic.Int64
		)
		defer running.Wait()
		defer venue.CutSockets()
		running.Go(func() {
			frames, dialer := pace(FramesAllowed, burst), websocket.Dialer{NetDialContext: venue.DialContext}
			for share := range slices.Chunk(channels, perSocket) {
				conn, _, err := dialer.Dial(venue.StreamURL(), nil) //nolint:bodyclose // gorilla closes it
				if !assert.NoError(t, err) {
					return
				}
				running.Go(func() { countSnapshots(conn, &live) })
				for _, channel := range share {
					assert.NoError(t, frames.Wait(t.Context()))
					assert.NoError(t, conn.WriteJSON(map[string]string{"type": "subscribe", "channel": channel}))
				}
			}
		})
		return watchStorm(venue, func() int { return int(live.Load()) })
	}
}

func countSnapshots(conn *websocket.Conn, live *atomic.Int64) {
	defer conn.Close()
	for {
		_, frame, err := conn.ReadMessage()
		if err != nil {
			return
		}
		if bytes.Contains(frame, []byte(`"subscribed/`)) {
			live.Add(1)
		}
	}
}
