package soak

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/venue/lighter"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

const (
	account      = 100
	busyMarkets  = 3   // the first ones, which move and are traded
	quietMarkets = 120 // the rest, which only come and go on the recorder's watch list
	history      = 3000

	// The slowest cure is that of a channel ignored four times, which is tried again after five minutes.
	settleWithin = 8 * time.Minute
	// Throttles can cut the share of frames to one a minute. It regains four with each minute, so
	// it takes this long to replace a whole watch list.
	backlogWithin = 14 * time.Minute
)

// world is one seed's venue, with the programs that work on it.
type world struct {
	t      *testing.T
	seed   uint64
	random *rand.Rand // for the goroutine that runs the rounds
	total  *tally
	log    zerolog.Logger

	venue   *sim.Venue
	setup   sim.Config
	tier    sim.Tier
	oneWay  time.Duration // the longest that bytes take
	network network
	client  *lighter.Client
	data    *lighter.Client // the recorder's: the same client, or a second one without credentials
	busy    []model.Market

	weather  *weather
	judge    *judge
	maker    *maker
	recorder *recorder

	calling, failures atomic.Int32
}

func newWorld(t *testing.T, seed uint64, total *tally) *world {
	w := &world{t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 0)), total: total, log: zerolog.Nop()}
	if os.Getenv("SOAK_TRACE") != "" {
		w.log = zerolog.New(t.Output()).Hook(zerolog.HookFunc(func(e *zerolog.Event, _ zerolog.Level, _ string) { e.Str("at", clock(time.Now())) }))
	}
	stated := w.startVenue()
	w.connect(stated)
	w.judge = newJudge(w)
	w.weather = newWeather(w)
	w.maker = &maker{world: w}
	w.recorder = newRecorder(w)
	return w
}

// startVenue returns the limits that the client is told. Thousands of requests a minute would take
// too long to simulate, so the tiers that allow them get lower figures, which the programs can reach.
func (w *world) startVenue() (stated budget.AccountLimits) {
	r := w.random
	w.tier = []sim.Tier{sim.Standard, sim.Plus, sim.Premium, sim.Builder}[w.seed%4]
	var keys []sim.Key
	for i := range 1 + r.IntN(3) {
		keys = append(keys, sim.Key{Index: 4 + i, Nonce: r.Int64N(3), MakerOnly: i == 2 && w.tier == sim.Premium})
	}
	w.setup = sim.Config{
		Seed: w.seed, Algorithm: sim.Algorithms()[w.seed/4%3], History: history, Depth: 5, AckMax: 8 * time.Second,
		Latency:         pick(r, time.Millisecond, 20*time.Millisecond, 50*time.Millisecond),
		Jitter:          pick(r, 0, 20*time.Millisecond, 150*time.Millisecond),
		AckMedian:       pick(r, 50*time.Millisecond, 400*time.Millisecond, 3*time.Second),
		SequencerDelay:  pick(r, 0, 50*time.Millisecond, 300*time.Millisecond),
		LaggingNonce:    r.IntN(2) == 0,
		TrustSignatures: r.IntN(10) != 0,
		Markets:         sim.Perps(busyMarkets + quietMarkets),
		Accounts:        []sim.Account{{Index: account, Tier: w.tier, Keys: keys, VolumeQuota: ampleQuota}},
		Limits:          sim.Limits{ChargeRefused: r.IntN(4) == 0},
	}
	switch limits := &w.setup.Limits; w.tier {
	case sim.Plus, sim.Premium:
		stated.Sends, limits.Plus.Sends, limits.Premium.Sends = 100, 100, 100
	case sim.Builder:
		stated.ReadWeight, limits.Builder.ReadWeight = 36_000, 36_000
	}
	w.oneWay = w.setup.Latency + w.setup.Jitter
	w.venue = sim.Start(w.t, w.setup)
	w.network.venue = w.venue
	w.venue.Trade(0, 150) // more than a page of history
	w.log.Info().Msgf("%s with %d keys, %v, %v + %v each way, acks in %v, sequencer %v, lagging nonce %t", w.tier, len(keys),
		w.setup.Algorithm, w.setup.Latency, w.setup.Jitter, w.setup.AckMedian, w.setup.SequencerDelay, w.setup.LaggingNonce)
	return stated
}

func (w *world) connect(stated budget.AccountLimits) {
	shared, err := budget.New(budget.Config{})
	require.NoError(w.t, err)
	public := lighter.Config{URL: w.venue.URL(), Budget: shared, DialContext: w.network.dial, Logger: &w.log}
	public.Feed.PerSocket, public.Feed.Buffer = pick(w.random, 500, 40), pick(w.random, 1024, 16)

	private := public
	private.Limits, private.Credentials.Account = stated, account
	for _, key := range w.venue.Keys(account) {
		one, err := lighter.NewCredentials(account, key.Key, key.Secret)
		require.NoError(w.t, err)
		private.Credentials.Keys = append(private.Credentials.Keys, one.Keys...)
	}
	w.client, err = lighter.Connect(w.t.Context(), private)
	require.NoError(w.t, err)
	if w.data = w.client; w.random.IntN(3) == 0 {
		w.data, err = lighter.Connect(w.t.Context(), public)
		require.NoError(w.t, err)
	}
	for id := range model.MarketID(busyMarkets) {
		w.busy = append(w.busy, w.market(id))
	}
}

func (w *world) market(id model.MarketID) model.Market {
	m, err := w.client.MarketByID(id)
	require.NoError(w.t, err)
	return m
}

// round has the programs work under faults, and then judges them in the calm.
func (w *world) round(length time.Duration) {
	s := w.work(length)
	<-s.ctx.Done()
	w.weather.clear()
	w.await("the programs", 5*time.Minute, s.running.Wait)

	calm := time.Now()
	for backlog := calm; ; {
		time.Sleep(2 * time.Second)
		synctest.Wait()
		w.recorder.checkBooks()
		err := errors.Join(w.weather.lingering(), w.maker.agrees(), w.recorder.agrees())
		if w.framesWait() && time.Since(calm) < backlogWithin {
			backlog = time.Now()
		}
		if err == nil {
			break
		} else if time.Since(calm) > settleWithin && time.Since(backlog) > 2*w.setup.AckMax {
			w.fail("%v after the last fault: %v%s", time.Since(calm), err, leadUp(w.venue.Log(), sim.Arrival{}))
			break
		}
	}
	w.total.settled(time.Since(calm))
	arrivals := w.judge.review()
	w.maker.review(arrivals)
	w.recorder.review()
	w.total.add("rounds", 1)
}

func (w *world) framesWait() bool {
	return slices.ContainsFunc(w.client.Budget.Budget().Usage(), func(u budget.Usage) bool { return u.Name == "ip/frames" && u.Waiting > 0 })
}

// shift is the goroutines of one round. Calls that are under way when its context ends run their course.
type shift struct {
	ctx     context.Context
	running sync.WaitGroup
	random  *rand.Rand
}

func (w *world) work(length time.Duration) *shift {
	ctx, cancel := context.WithTimeout(w.t.Context(), length)
	context.AfterFunc(ctx, cancel)
	s := &shift{ctx: ctx, random: w.random}
	w.weather.start(s)
	w.moveMarkets(s)
	w.maker.start(s)
	w.recorder.start(s)
	poller{w}.start(s)
	return s
}

// every repeats a step until the shift ends, with random pauses of the given mean.
func (s *shift) every(mean time.Duration, step func(*rand.Rand)) {
	r := fork(s.random)
	s.running.Go(func() {
		for s.sleep(between(r, time.Millisecond, 2*mean)) {
			step(r)
		}
	})
}

// sleep reports whether the shift outlasted d.
func (s *shift) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-s.ctx.Done():
	}
	return s.ctx.Err() == nil
}

// crowd runs a step on n goroutines at once.
func crowd(r *rand.Rand, n int, step func(*rand.Rand)) {
	var all sync.WaitGroup
	for range n {
		own := fork(r)
		all.Go(func() { step(own) })
	}
	all.Wait()
}

func (w *world) moveMarkets(s *shift) {
	s.every(700*time.Millisecond, func(r *rand.Rand) {
		switch market := r.IntN(busyMarkets); r.IntN(10) {
		case 0, 1, 2:
			w.venue.Trade(market, 1+r.IntN(2))
		case 3:
			if open := w.venue.OpenOrders(account); len(open) > 0 {
				o := pick(r, open...)
				w.venue.Fill(account, o.Index, 1+r.Int64N(2*o.Size))
			}
		default:
			w.venue.Step(market)
		}
	})
}

// call makes one call of the client, which must return by its deadline.
func (w *world) call(name string, patience time.Duration, f func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(w.t.Context(), patience)
	defer cancel()
	start := time.Now()
	w.calling.Add(1)
	err := f(ctx)
	w.calling.Add(-1)
	over := time.Since(start) - patience
	if w.weather.has(stalls) { // a write that has begun is given half a second
		over -= 500 * time.Millisecond
	}
	if over > 0 {
		w.fail("%s returned %v after its deadline: %v", name, over, err)
	}
	gaveUp := errors.Is(err, model.ErrNotSent) || errors.Is(err, context.DeadlineExceeded)
	if err != nil && !gaveUp && w.weather.fair() {
		w.fail("%s failed without a fault: %v", name, err)
	}
	w.total.add("calls", 1)
	return err
}

// await fails the run if wait does not return in time.
func (w *world) await(what string, within time.Duration, wait func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		wait()
	}()
	select {
	case <-done:
	case <-time.After(within):
		w.t.Fatalf("%s did not return within %v:\n%s", what, within, otherGoroutines())
	}
}

// end closes the client in the thick of one more round, and sees that nothing is left of it.
func (w *world) end() {
	s := w.work(between(w.random, time.Second, 40*time.Second))
	<-s.ctx.Done()
	shutDown := w.random.IntN(2) == 0
	w.weather.upset()
	if shutDown {
		w.weather.clear()
		err := w.call("Shutdown", 10*time.Minute, func(ctx context.Context) error {
			_, err := w.client.Shutdown(ctx)
			return err
		})
		if err != nil {
			w.fail("Shutdown: %v", err)
		}
	}
	w.await("Close", 5*time.Second, func() {
		_ = w.client.Close() // cancels may well be waiting
		_ = w.data.Close()
	})
	synctest.Wait()
	if conns, calls := w.network.open.Load(), w.calling.Load(); conns+calls > 0 {
		w.fail("%d connections and %d calls outlive Close", conns, calls)
	}
	w.await("the programs", time.Minute, func() {
		w.recorder.reading.Wait()
		s.running.Wait()
	})
	if shutDown {
		time.Sleep(longHold + time.Minute)
		if open := w.venue.OpenOrders(account); len(open) > 0 {
			w.fail("open after Shutdown: %+v", open)
		}
	}
	w.venue.Close()
	synctest.Wait()
	if left := otherGoroutines(); left != "" {
		w.fail("goroutines outlive Close:\n%s", left)
	}
}

// fail reports the first few failures of a run, as the rest tend to follow from them.
func (w *world) fail(format string, args ...any) {
	w.t.Helper()
	if w.failures.Add(1) <= 5 {
		w.t.Errorf("%s %s", clock(time.Now()), fmt.Sprintf(format, args...))
	}
}

func clock(at time.Time) string { return at.UTC().Format("15:04:05.000") }

func fork(r *rand.Rand) *rand.Rand { return rand.New(rand.NewPCG(r.Uint64(), r.Uint64())) }

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func between(r *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(r.Int64N(int64(most-least)))
}

func sortedKeys[K cmp.Ordered, V any](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }
