package tx_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

// longestHold is the most that a storm holds a send on its way.
const longestHold = 12 * time.Second

// storm is a short time in which every other send goes wrong. So faults meet in twos and threes, as they
// seldom do in the soak.
type storm struct {
	*desk
	seed   uint64
	random *rand.Rand
}

func inStorms(t *testing.T, tiers []sim.Tier, test func(*testing.T, storm)) {
	healthy := func(sim.Request) sim.Fault { return sim.Fault{} }
	for seed := range *seeds {
		r := rand.New(rand.NewPCG(seed, 0))
		maybe := func() bool { return r.IntN(2) == 0 }
		s := setup{
			tier: tiers[r.IntN(len(tiers))], quota: 1e6, keys: 1 + r.IntN(3),
			hook: []func(sim.Request) sim.Fault{noStreams, noSocket, healthy}[r.IntN(3)],
			venue: sim.Config{
				Seed: seed, TrustSignatures: true, SequencerDelay: time.Duration(r.IntN(2)) * 300 * time.Millisecond, LaggingNonce: maybe(),
				Readings: sim.Readings{RefuseSecondSchedule: maybe(), RefuseFirstSkip: maybe(), RefuseDuplicates: maybe()},
			},
		}
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			trade(t, s, func(t *testing.T, d *desk) { test(t, storm{d, seed, r}) })
		})
	}
}

func (s storm) begin() {
	badNonce, r := int(consts.CodeBadNonce), rand.New(rand.NewPCG(s.seed, 1))
	faults := []sim.Fault{
		{LoseReply: true}, {Ignore: true}, {Drop: true}, {Cut: true}, {Delay: 3 * time.Second}, {Lag: 3 * time.Second}, {Lag: longestHold},
		{Status: http.StatusBadGateway, Apply: true}, {Code: badNonce, Apply: true}, {Code: badNonce}, sim.TooManyRequests(),
	}
	s.venue.Intercept(func(req sim.Request) sim.Fault {
		if req.Kind == sim.Send && r.IntN(2) == 0 {
			return faults[r.IntN(len(faults))]
		}
		return s.setup.hook(req)
	})
}

func (s storm) end() { s.venue.Intercept(s.setup.hook) }

func TestHeartbeatInAStormReturnsNilOnlyIfTheSwitchIsArmed(t *testing.T) {
	inStorms(t, []sim.Tier{sim.Premium, sim.Builder}, func(t *testing.T, s storm) {
		var changes atomic.Int64
		s.venue.Watch(func(e sim.Event) {
			if e.Kind == sim.SwitchChanged {
				changes.Add(1)
			}
		})
		beat := func(ctx context.Context) {
			before := changes.Load()
			if s.Heartbeat(ctx, 5*time.Minute) == nil && s.venue.Account(account).CancelAt.IsZero() {
				assert.NotEqual(t, before, changes.Load(), "the switch was off for the whole call")
			}
		}
		calls := []func(context.Context){
			beat, beat, beat, beat,
			func(ctx context.Context) { _ = s.Disarm(ctx) },
			func(ctx context.Context) { _, _ = s.CancelAll(ctx, model.AllMarkets) },
			func(ctx context.Context) { _ = s.Halt(ctx) },
		}
		var running sync.WaitGroup
		s.begin()
		for i, revokeAt := 0, s.random.IntN(100); i < 60; i++ {
			call, ctx := beat, s.within(time.Duration(s.random.IntN(8000))*time.Millisecond)
			if i%20 < 6 {
				call = calls[s.random.IntN(len(calls))]
			}
			if i == revokeAt && s.setup.keys > 1 {
				s.venue.RevokeKey(s.venue.Credentials())
			}
			running.Go(func() { call(ctx) })
			time.Sleep(time.Duration(s.random.IntN(2)*s.random.IntN(2000)) * time.Millisecond)
		}
		s.end()
		running.Wait()
		time.Sleep(time.Minute + longestHold) // for Builder's minute to have room

		beat(s.ctx) // it may first have to find a nonce, and clear an old schedule
		time.Sleep(5 * time.Second)
		require.NoError(t, s.Heartbeat(s.ctx, 5*time.Minute))
		require.NotZero(t, s.venue.Account(account).CancelAt)
	})
}

func TestTradingInAStormStaysTrueAndGetsOut(t *testing.T) {
	inStorms(t, []sim.Tier{sim.Premium}, func(t *testing.T, s storm) {
		l := &ledger{desk: s.desk, placed: map[int64]placement{}, modified: map[int64]error{}}
		var running sync.WaitGroup
		ctx := s.within(25 * time.Second)
		for worker := range uint64(4) {
			random := rand.New(rand.NewPCG(s.seed, worker+2))
			flood(ctx, &running, 1, func() { l.act(random) })
		}
		time.Sleep(time.Duration(s.random.IntN(2)) * 5 * time.Second) // or else it meets keys that have never been used
		s.begin()
		time.Sleep(15 * time.Second)
		halts, landed := s.random.IntN(2) == 0, 0
		if halts {
			running.Go(func() {
				assert.NoError(t, s.Halt(s.within(10*time.Second+longestHold+15*time.Second)))
				assert.Empty(t, s.venue.OpenOrders(account))
				landed = len(s.venue.Orders(account))
			})
		}
		<-ctx.Done()
		s.end()

		time.Sleep(longestHold + 3*time.Second)
		open := s.venue.OpenOrders(account)
		l.record(func() {
			for _, o := range l.cancelled {
				assert.False(t, slices.ContainsFunc(open, func(row sim.Order) bool { return row.ClientIndex == int64(o.ClientIndex()) }), "%v is open", o)
			}
		})
		running.Wait()
		time.Sleep(2 * time.Minute)
		sent := len(s.sent())
		time.Sleep(time.Minute)
		require.LessOrEqual(t, len(s.sent())-sent, s.setup.keys, "it goes on sending") // a key may need one filler as a witness

		s.venue.Intercept(nil)
		time.Sleep(12 * time.Minute)
		if halts {
			require.Len(t, s.venue.Orders(account), landed, "an order landed after Halt")
		}
		l.check(t)
	})
}
