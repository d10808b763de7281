package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/quote"
	"github.com/paceline/paceline/tx"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

const (
	ladderDisagrees rule = "Quoter: the book never comes to show the ladder"
	quotesLeft      rule = "Quoter: Close leaves quotes"

	ladderAge = 30 * time.Second // the default MaxAge
	// bystanders is above the client indexes of the orders that are not the quoter's.
	bystanders = 1 << 20
)

// TestQuoter runs the quoter in the soak's world and weather, in place of the market maker.
func TestQuoter(t *testing.T) {
	first, seeds := setting(t, "SOAK_FIRST", 1, strconv.Atoi), setting(t, "SOAK_SEEDS", defaultSeeds(8), strconv.Atoi)
	length := setting(t, "SOAK_LENGTH", roundLength, time.ParseDuration)
	var total tally
	for seed := first; seed < first+seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := newLadderBot(newWorld(t, uint64(seed), &total))
				defer b.end()
				for left := length; left > 0 && !t.Failed(); left -= roundLength {
					b.round(min(left, roundLength))
				}
			})
		})
	}
	if t.Log(&total); t.Failed() {
		t.Log(total.broken(seeds))
	}
}

// ladderBot keeps ladders in the busy markets, and now and then resizes, pulls or neglects them.
type ladderBot struct {
	*world
	stakes *stakes

	mu      sync.Mutex
	client  *client
	quoter  *quote.Quoter
	ladders [busyMarkets][]quote.Level
	placed  model.ClientOrderIndex // of the latest bystander
}

func newLadderBot(w *world) *ladderBot {
	w.life.stop() // the maker's heartbeats and the trader's judge, neither of which has begun
	w.life.running.Wait()
	w.life = newShift(w.t.Context(), w.random)
	b := &ladderBot{world: w, stakes: newStakes(w.judge)}
	b.stakes.watch(w.life)
	return b
}

func (b *ladderBot) round(length time.Duration) {
	s := newShift(b.t.Context(), b.random)
	b.weather.start(s)
	b.moveMarkets(s)
	for market := range busyMarkets {
		b.quoteMarket(s, market)
	}
	s.every(time.Minute, b.placeBystander)
	time.Sleep(length)
	s.stop()
	b.weather.clear()
	b.await("the programs", faultsFade+time.Minute, s.running.Wait)
	b.settle()
	b.total.add("rounds", 1)
	b.forget()
}

func (b *ladderBot) quoteMarket(s *shift, market int) {
	levels, lots := 3, int64(4)
	var dropped []model.Side // as by a position limit
	s.every(time.Second, func(r *rand.Rand) {
		switch {
		case oneIn(r, 200):
			s.sleep(between(r, 5*time.Second, 2*ladderAge))
		case oneIn(r, 150):
			b.set(market, nil)
			s.sleep(between(r, time.Second, time.Minute))
		case oneIn(r, 80) && market != 0: // in the first market, any excess at all is the quoter's own
			levels, lots = 1+r.IntN(4), 2+r.Int64N(4)
		case oneIn(r, 40) && market != 0:
			dropped = pick(r, nil, nil, []model.Side{model.Buy}, []model.Side{model.Sell})
		}
		ladder := b.ladder(market, levels, lots, r.NormFloat64()*pick(r, 0, 2.0, 2, 15))
		b.set(market, slices.DeleteFunc(ladder, func(l quote.Level) bool { return slices.Contains(dropped, l.Side) }))
	})
}

// ladder returns levels 20 basis points apart, around a price that is some way from the market's.
func (b *ladderBot) ladder(market, levels int, lots int64, skew float64) (ladder []quote.Level) {
	m, mid := b.busy[market], float64(b.venue.Book(market).Mid)
	size := m.CeilSize(m.MinNotional.Div(m.Price(b.setup.Markets[market].Price))).Mul(m.Size(lots).Shift(int32(m.SizeDecimals)))
	for n := range levels {
		away := float64(n+1) * 20
		ladder = append(ladder,
			quote.Level{Side: model.Buy, Price: m.Price(int64(mid * (1 + (skew-away)/1e4))), Size: size},
			quote.Level{Side: model.Sell, Price: m.Price(int64(mid * (1 + (skew+away)/1e4))), Size: size})
	}
	return ladder
}

// set gives a ladder to the quoter of the latest client, if that is open.
func (b *ladderBot) set(market int, ladder []quote.Level) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var err error
	if c := b.trader(); c != b.client {
		var q *quote.Quoter
		if q, err = c.Quoter(quote.Config{}); err == nil {
			b.client, b.quoter = c, q
			b.stakes.restarted(c)
		}
	}
	if err == nil {
		err = b.quoter.Set(b.busy[market], ladder...)
	}
	if errors.Is(err, tx.ErrClosed) || errors.Is(err, quote.ErrClosed) {
		return
	}
	require.NoError(b.t, err)
	b.ladders[market] = ladder
	b.stakes.asked(b.busy[market], ladder)
	b.total.add("ladders", 1)
}

// placeBystander keeps a few orders on the book that look much like quotes.
func (b *ladderBot) placeBystander(r *rand.Rand) {
	if len(b.venue.OpenOrders(account))-len(b.quotes()) >= 3 {
		return
	}
	market := r.IntN(busyMarkets)
	far := b.ladder(market, 20, 4, 0)[38+r.IntN(2)]
	b.placed++
	ctx, cancel := context.WithTimeout(b.t.Context(), 10*time.Second)
	defer cancel()
	if _, err := b.trader().Place(ctx, tx.Limit(b.busy[market], far.Side, far.Size, far.Price).PostOnly().ClientIndex(b.placed)); err == nil {
		b.total.add("bystanders", 1)
	}
}

func (b *ladderBot) quotes() []sim.Order {
	return slices.DeleteFunc(b.venue.OpenOrders(account), func(o sim.Order) bool { return o.ClientIndex < bystanders })
}

// settle holds the ladders still until the venue has exactly them.
func (b *ladderBot) settle() {
	var want []string
	for market, m := range b.busy {
		b.ladders[market] = b.ladder(market, 2, 4, 0)
		for _, l := range b.ladders[market] {
			want = append(want, fmt.Sprint(m.Symbol, l.Side, l.Price, l.Size))
		}
	}
	slices.Sort(want)
	for calm := time.Now(); !b.t.Failed(); time.Sleep(2 * time.Second) {
		for market, ladder := range b.ladders {
			b.set(market, ladder)
		}
		var got []string
		for _, o := range b.quotes() {
			m := b.busy[o.Market]
			got = append(got, fmt.Sprint(m.Symbol, model.Side(o.Ask), m.Price(o.Price), m.Size(o.Remaining())))
		}
		if slices.Sort(got); slices.Equal(want, got) && b.weather.lingering() == nil && !b.trader().Stale() {
			b.total.settled(time.Since(calm))
			return
		} else if time.Since(calm) > settleWithin {
			b.failWith(ladderDisagrees, clues{topics: sends | faults, since: time.Now().Add(-time.Minute)},
				"it has %q, not %q; stale: %t; the first market is %+v", got, want, b.trader().Stale(), b.quoter.Status(b.busy[0]))
		}
	}
}

func (b *ladderBot) end() {
	if !b.t.Failed() {
		for _, m := range b.busy {
			b.stakes.asked(m, nil)
		}
		if err := b.quoter.Close(); err != nil || len(b.quotes()) > 0 {
			b.failWith(quotesLeft, clues{topics: sends | faults, since: time.Now().Add(-2 * time.Minute)},
				"%d, and returns %v; the trader has %v", len(b.quotes()), err, b.trader().OpenOrders())
		}
	}
	b.life.stop()
	b.closeClients()
	b.await("the programs", 2*time.Minute, func() {
		b.recorder.wait()
		b.life.running.Wait()
	})
	b.venue.Close()
	synctest.Wait()
	if left := otherGoroutines(); left != "" {
		b.fail(outlives, "goroutines:\n%s", left)
	}
	if b.t.Failed() || b.trace {
		b.describe()
	}
}
