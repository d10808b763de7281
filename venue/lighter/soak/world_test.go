package soak

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"slices"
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
	traderDisagrees rule = "True: the trader never comes to agree with the venue"
	feedDisagrees   rule = "Books: the feed never comes to agree with the venue"

	account      = 100
	busyMarkets  = 3   // the first ones, which move and are traded
	quietMarkets = 120 // the rest, which only come and go on the recorder's watch list
	history      = 1500

	// The longest fault lasts two minutes, and a pause or a ban can follow it.
	faultsFade = 5 * time.Minute
	// The slowest cure is that of a channel ignored four times, which is tried again after five minutes.
	settleWithin = 8 * time.Minute
	// Throttles can cut the share of frames to one a minute. It takes ten minutes to recover, so
	// it can take this long to replace a whole watch list.
	backlogWithin = 14 * time.Minute
)

// world is one seed's venue, with the programs that work on it.
type world struct {
	*journal
	random *rand.Rand // for the goroutine that runs the rounds
	log    zerolog.Logger
	life   *shift // what goes on between rounds too

	venue   *sim.Venue
	setup   sim.Config
	tier    sim.Tier
	oneWay  time.Duration // the longest that bytes take
	lively  bool          // the first market's book changes steadily, which makes its socket a busy one
	busy    []model.Market
	weighed bool         // for its memory, so one client works hard throughout
	revoked atomic.Int32 // a key, or 0

	network *network
	store   *store         // nil unless the budget has one
	config  lighter.Config // less the account's part
	stated  budget.AccountLimits
	latest  atomic.Pointer[client]
	data    *lighter.Client // the recorder's: the first trading client, or one without credentials
	calling atomic.Int32

	weather  *weather
	judge    *judge
	maker    *maker
	recorder *recorder
}

func newWorld(t *testing.T, seed uint64, total *tally) *world {
	w := &world{journal: newJournal(t, seed, total), random: rand.New(rand.NewPCG(seed, 0))}
	if w.log = zerolog.New(w.journal); !w.trace {
		w.log = w.log.Level(zerolog.InfoLevel)
	}
	w.startVenue()
	w.weather, w.judge = newWeather(w), newJudge(w)
	w.configure()
	require.NoError(t, w.connect(t.Context()))
	if w.data = w.trader().Client; oneIn(w.random, 2) {
		var err error
		w.data, err = lighter.Connect(t.Context(), w.config)
		require.NoError(t, err)
	}
	for id := range model.MarketID(busyMarkets) {
		w.busy = append(w.busy, w.market(id))
	}
	w.maker, w.recorder = &maker{world: w}, newRecorder(w)
	w.life = newShift(t.Context(), w.random)
	w.judge.watch(w.life)
	w.maker.keepArmed(w.life)
	return w
}

func (w *world) startVenue() {
	r := w.random
	w.tier, w.lively = []sim.Tier{sim.Standard, sim.Plus, sim.Premium, sim.Builder}[w.seed%4], oneIn(r, 3)
	var keys []sim.Key
	for i := range 1 + r.IntN(3) {
		keys = append(keys, sim.Key{Index: 4 + i, Nonce: r.Int64N(3), MakerOnly: i == 2 && w.tier == sim.Premium})
	}
	w.setup = sim.Config{
		Seed: w.seed, Algorithm: sim.Algorithms()[w.seed/4%3], History: history, Depth: 5, BookBatch: 50 * time.Millisecond, AckMax: 8 * time.Second,
		Latency:         pick(r, time.Millisecond, 20*time.Millisecond, 50*time.Millisecond),
		Jitter:          pick(r, 0, 20*time.Millisecond, 150*time.Millisecond),
		AckMedian:       pick(r, 50*time.Millisecond, 400*time.Millisecond, 3*time.Second),
		SequencerDelay:  pick(r, 0, 50*time.Millisecond, 300*time.Millisecond),
		ClockSkew:       time.Duration(pick(r, 0, 0, 3, 3, 240)*pick(r, 1, -1)) * time.Second,
		LaggingNonce:    oneIn(r, 2),
		TrustSignatures: !oneIn(r, 20),
		Readings:        readings(fork(r)),
		Markets:         sim.Perps(busyMarkets + quietMarkets),
		Accounts:        []sim.Account{{Index: account, Tier: w.tier, Keys: keys, VolumeQuota: ampleQuota}},
		Limits:          sim.Limits{ChargeRefused: oneIn(r, 4)},
	}
	if w.tier == sim.Builder { // its own figure would take too long to reach
		w.stated.ReadWeight, w.setup.Limits.Builder.ReadWeight = 36_000, 36_000
	}
	w.oneWay = w.setup.Latency + w.setup.Jitter
	w.venue = sim.Start(w.t, w.setup)
	w.network = &network{venue: w.venue, conns: map[net.Conn]bool{}}
	w.venue.Trade(0, 150) // more than a page of history
}

// readings chooses among the things that the real venue might do.
func readings(r *rand.Rand) sim.Readings {
	maybe := func() bool { return oneIn(r, 3) }
	return sim.Readings{
		MaxTxLife: pick(r, 0, 0, 10*time.Minute), RefuseFirstSkip: maybe(), RefuseDuplicates: maybe(), AcceptBadAmounts: maybe(),
		BoundEachFill: maybe(), FiredTriggerZero: maybe(), FiredReady: maybe(),
		SwitchSweep: pick(r, 0, 0, 30*time.Second), RefuseLateSchedule: maybe(), RefuseSecondSchedule: oneIn(r, 8),
		FillsInSnapshot: maybe(), NoQuotaOnSocket: maybe(), NoQuotaInLimits: maybe(), RemainingSends: maybe(),
	}
}

// describe logs what the seed chose.
func (w *world) describe() {
	c := w.setup
	w.t.Logf("%s with %d keys, %v, %v + %v each way, acks in %v, sequencer %v, clock %v ahead, lagging nonce %t, store %t, redundant %t, readings%s; its last round had %q",
		w.tier, len(c.Accounts[0].Keys), c.Algorithm, c.Latency, c.Jitter, c.AckMedian, c.SequencerDelay, c.ClockSkew, c.LaggingNonce,
		w.store != nil, w.config.Feed.Redundant, setFields(c.Readings), w.weather.chosen())
}

func (w *world) market(id model.MarketID) model.Market {
	m, err := w.data.MarketByID(id)
	require.NoError(w.t, err)
	return m
}

// round has the programs work under faults, and then waits for the client to agree with the venue.
func (w *world) round(length time.Duration) {
	s := w.work(length)
	if w.weather.has(blackouts) && oneIn(w.random, 6) && !w.weighed {
		w.longOutage()
	}
	w.weather.clear()
	defer time.AfterFunc(faultsFade, w.judge.endHalts).Stop()
	w.await("the programs", faultsFade+time.Minute, s.running.Wait)
	if w.settle(); !w.t.Failed() {
		w.judge.review()
		w.recorder.review()
		w.forget()
		w.total.add("rounds", 1)
	}
}

// work runs the programs for a time, and then tells them to stop.
func (w *world) work(length time.Duration) *shift {
	s := newShift(w.t.Context(), w.random)
	w.weather.start(s)
	w.moveMarkets(s)
	w.maker.start(s)
	w.recorder.start(s)
	poller{w}.start(s)
	time.Sleep(length)
	s.stop()
	return s
}

// longOutage takes the network away for up to three hours, with sends on their way.
func (w *world) longOutage() {
	r, d := fork(w.random), between(w.random, 10*time.Minute, 3*time.Hour)
	w.life.running.Go(func() { crowd(r, 3, w.maker.act) })
	time.Sleep(between(w.random, 0, 2*w.oneWay))
	w.note(faults, "weather: no network for %v", d)
	w.total.add("faults: hours without a network", 1)
	w.weather.unplug(d)
	time.Sleep(time.Minute)
	w.fillOne(w.random)
	time.Sleep(d - time.Minute)
}

func (w *world) settle() {
	calm := time.Now()
	for backlog := calm; !w.t.Failed(); {
		time.Sleep(2 * time.Second)
		synctest.Wait()
		w.recorder.checkBooks()
		trader, feed := w.judge.unsettled(), w.recorder.agrees()
		if w.framesWait() && time.Since(calm) < backlogWithin {
			backlog = time.Now()
		}
		err := errors.Join(w.weather.lingering(), trader, feed)
		if err == nil {
			w.total.settled(time.Since(calm))
			return
		} else if time.Since(calm) > settleWithin && time.Since(backlog) > 2*w.setup.AckMax {
			broken := traderDisagrees
			if feed != nil {
				broken = feedDisagrees
			}
			w.failWith(broken, clues{subjectOf(trader), reads | streams | faults, calm.Add(-10 * time.Second)}, "%v after the last fault: %v", time.Since(calm), err)
		}
	}
}

func (w *world) framesWait() bool {
	return slices.ContainsFunc(w.config.Budget.Usage(), func(u budget.Usage) bool {
		return (u.Name == "ip/frames" || u.Name == "ip/frames/in-flight") && u.Waiting > 0
	})
}

func (w *world) moveMarkets(s *shift) {
	s.every(time.Second, func(r *rand.Rand) {
		switch market := r.IntN(busyMarkets); r.IntN(10) {
		case 0, 1, 2:
			w.venue.Trade(market, 1+r.IntN(2))
		case 3, 4:
			w.fillOne(r)
		default:
			w.venue.Step(market)
		}
	})
	s.running.Go(func() {
		for w.lively && s.sleep(500*time.Millisecond) {
			w.venue.Step(0)
		}
	})
}

func (w *world) fillOne(r *rand.Rand) {
	if open := w.venue.OpenOrders(account); len(open) > 0 {
		o := pick(r, open...)
		w.venue.Fill(account, o.Index, 1+r.Int64N(2*o.Size+1))
	}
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
		w.fail(lateCall, "%s did not return within %v:\n%s", what, within, otherGoroutines())
	}
}

// end closes the client in the thick of one more round, and sees that nothing is left of it.
func (w *world) end() {
	s := newShift(w.t.Context(), w.random)
	if !w.t.Failed() {
		s = w.work(between(w.random, time.Second, 40*time.Second))
	}
	w.weather.upset()
	w.await("a restart", time.Hour, w.weather.awaitRestart)
	shutDown := oneIn(w.random, 2) && !w.t.Failed()
	if c := w.trader(); shutDown {
		defer time.AfterFunc(20*time.Second, w.weather.clear).Stop()
		defer time.AfterFunc(20*time.Second+faultsFade, w.judge.endHalts).Stop()
		w.maker.halting.Add(1)
		w.judge.halt(c, "Shutdown", func(ctx context.Context) error {
			_, err := c.Shutdown(ctx)
			return err
		})
	}
	w.closeClients()
	w.life.stop()
	w.await("the programs", 2*time.Minute, func() {
		w.recorder.wait()
		s.running.Wait()
		w.life.running.Wait()
	})
	if shutDown {
		time.Sleep(longHold + time.Minute) // for the judge to see if anything lands
	}
	w.venue.Close()
	synctest.Wait()
	if left := otherGoroutines(); left != "" {
		w.fail(outlives, "goroutines:\n%s", left)
	}
	if w.t.Failed() || w.trace {
		w.describe()
	}
}
