package ws_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
	"github.com/paceline/paceline/ws"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a simulated venue in virtual time, and the settings of a socket to it.
type rig struct {
	t      *testing.T
	venue  *sim.Venue
	budget *budget.Budget
	cfg    ws.Config
	frames journal[ws.Frame]
}

type journal[T any] struct {
	mu      sync.Mutex
	entries []T
}

func (j *journal[T]) add(v T) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, v)
}

func (j *journal[T]) all() []T {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.entries)
}

func run(t *testing.T, cfg sim.Config, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		b, err := budget.New(budget.Config{})
		require.NoError(t, err)
		r := &rig{t: t, venue: sim.Start(t, cfg), budget: b}
		r.cfg = ws.Config{
			URL: r.venue.StreamURL(), Account: b.Anonymous(), DialContext: r.venue.DialContext,
			Handle: func(_ *ws.Conn, f ws.Frame) { r.frames.add(ws.Frame{Kind: f.Kind, ID: bytes.Clone(f.ID), Err: f.Err}) },
		}
		test(t, r)
	})
}

func (r *rig) dial() *ws.Conn {
	c, err := ws.Dial(r.t.Context(), r.cfg)
	require.NoError(r.t, err)
	r.t.Cleanup(c.Close)
	return c
}

func (r *rig) used(limit string) int64 {
	usage := r.budget.Usage()
	i := slices.IndexFunc(usage, func(u budget.Usage) bool { return u.Name == limit })
	require.GreaterOrEqual(r.t, i, 0, "%+v", usage)
	return usage[i].Used
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func transaction(id int) []byte {
	return fmt.Appendf(nil, `{"type":"jsonapi/sendtx","data":{"id":"%d","tx_type":15,"tx_info":{}}}`, id)
}

func TestThrottledHandshakeStartsTheSharedPause(t *testing.T) {
	for name, c := range map[string]struct {
		fault sim.Fault
		pause time.Duration
	}{"API server": {sim.TooManyRequests(), time.Second}, "firewall": {sim.Challenge(), time.Minute}} {
		run(t, sim.Config{}, func(t *testing.T, r *rig) {
			r.venue.FailNext(sim.Dial, 1, c.fault)
			_, err := ws.Dial(t.Context(), r.cfg)
			require.ErrorIs(t, err, model.ErrThrottled, name)
			start := time.Now()
			r.dial()
			assert.Equal(t, c.pause, time.Since(start), name)
		})
	}
}

func TestDialThatNeverConnectsCostsNothing(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		r.cfg.DialContext = func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("no route") }
		_, err := ws.Dial(t.Context(), r.cfg)
		require.ErrorIs(t, err, model.ErrNotSent)
		assert.Zero(t, r.used("ip/requests"))
	})
}

func TestCancellingEndsAHandshakeAtOnce(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		r.venue.FailNext(sim.Dial, 1, sim.Fault{Ignore: true})
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		start := time.Now()
		_, err := ws.Dial(ctx, r.cfg)
		require.ErrorIs(t, err, context.Canceled)
		assert.Equal(t, time.Second, time.Since(start))
	})
}

func TestTransactionsArePipelinedInOrderAndUnpaced(t *testing.T) {
	run(t, sim.Config{Latency: time.Second}, func(t *testing.T, r *rig) {
		c, start := r.dial(), time.Now()
		for id := range 300 {
			require.NoError(t, c.Write(t.Context(), transaction(id)))
		}
		assert.Zero(t, time.Since(start))
		assert.Zero(t, r.used("ip/frames"))

		pass(2 * time.Second)
		replies := r.frames.all()[1:]
		require.Len(t, replies, 300)
		for id, reply := range replies {
			assert.Equal(t, ws.TxReply, reply.Kind)
			assert.Equal(t, fmt.Sprint(id), string(reply.ID))
		}
	})
}

func TestThrottleWithoutAnIDReachesTheBudgetAndTheOwner(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		const throttle = `{"error":{"code":23000,"message":"Too Many Requests!"}`
		r.dial()
		r.venue.Sockets()[0].Send(throttle + `}`)
		pass(0)
		assert.Zero(t, r.budget.Refusals(), "the anonymous account sent nothing")
		assert.Equal(t, ws.TxReply, r.frames.all()[1].Kind)
		require.ErrorIs(t, r.frames.all()[1].Err, model.ErrThrottled)

		var err error
		r.cfg.Account, err = r.budget.Account(budget.AccountConfig{L1Address: r.venue.Account(100).L1Address, Signer: true})
		require.NoError(t, err)
		r.dial()
		r.venue.Sockets()[1].Send(throttle + `,"id":"its permit reports this one"}`)
		r.venue.Sockets()[1].Send(throttle + `}`)
		pass(0)
		assert.EqualValues(t, 1, r.budget.Refusals())
	})
}

func TestWritesToAStalledPeerTimeOutAndSayWhatMayHaveLeft(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		c, start := r.dial(), time.Now()
		socket := r.venue.Sockets()[0]
		socket.Stall()
		var (
			writers sync.WaitGroup
			errs    [20]error
		)
		for i := range errs {
			writers.Go(func() {
				if i%2 == 0 {
					errs[i] = c.Write(t.Context(), transaction(i))
				} else {
					errs[i] = c.Request(t.Context(), ws.Request{Channel: "height"})
				}
			})
			pass(0)
		}
		socket.Ping(time.Hour)
		socket.PingControl(time.Hour)
		pass(0)
		assert.Len(t, r.frames.all(), 2, "the reader goes on")

		writers.Wait()
		<-c.Done()
		assert.Equal(t, ws.DefaultWriteTimeout, time.Since(start))
		require.ErrorIs(t, errs[0], model.ErrUnknown)
		for _, err := range errs[1:] {
			require.ErrorIs(t, err, model.ErrNotSent)
		}
		assert.Zero(t, r.used("ip/frames"))
	})
}

func TestRacingWritersNeverInterleave(t *testing.T) {
	run(t, sim.Config{Buffer: 4 << 10}, func(t *testing.T, r *rig) {
		c := r.dial()
		var writers sync.WaitGroup
		for i := range 20 {
			writers.Go(func() {
				long := append(transaction(i), bytes.Repeat([]byte(" "), 50_000)...)
				assert.NoError(t, c.Write(t.Context(), long))
			})
			writers.Go(func() { assert.NoError(t, c.Request(t.Context(), ws.Request{Channel: "nonsense"})) })
		}
		writers.Wait()
		pass(time.Second)
		assert.Len(t, r.venue.Log(sim.Send, sim.Subscribe), 40)
		assert.Empty(t, r.venue.Log(sim.Unknown))
	})
}

func TestKeepaliveHoldsAnIdleSocketOpenEvenInAPause(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		c := r.dial()
		pass(10 * time.Minute)
		assert.Len(t, r.venue.Log(sim.Ping), 20)

		for range 20 {
			r.cfg.Account.Report(&model.Error{Status: 405})
			pass(30 * time.Second)
		}
		assert.Len(t, r.venue.Log(sim.Ping), 40, "the firewall's ban does not affect an open socket")

		for range 600 {
			r.cfg.Account.Report(&model.Error{Code: consts.CodeTooManyFrames})
			pass(time.Second)
		}
		require.NoError(t, c.Err())
		assert.InDelta(t, 40+12, len(r.venue.Log(sim.Ping)), 1, "one for each 50 s")
	})
}
