package tx_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

var seeds = flag.Uint64("seeds", 24, "how many seeds each property test runs")

func TestRandomTradingUnderFaultsStaysTrue(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s := setup{
				tier: []sim.Tier{sim.Premium, sim.Plus, sim.Standard}[seed%3], quota: 1e6, keys: 1 + int(seed/3%3),
				venue: sim.Config{
					Seed: seed, Jitter: 150 * time.Millisecond, AckMedian: 400 * time.Millisecond, LaggingNonce: seed%2 == 1,
					SequencerDelay: time.Duration(seed%4) * 100 * time.Millisecond, TrustSignatures: true,
				},
			}
			limbo := seed%5 < 2
			trade(t, s, func(t *testing.T, d *desk) {
				l := &ledger{desk: d, placed: map[int64]placement{}, modified: map[int64]error{}}
				faults := randomFaults(rand.New(rand.NewPCG(seed, 0)), limbo)
				if seed%7 < 3 {
					faults = readsFail(faults, time.Now().Add(time.Minute), 150*time.Second)
				}
				d.venue.Intercept(faults)
				var group sync.WaitGroup
				ctx := d.within(3 * time.Minute)
				for worker := range uint64(8) {
					random := rand.New(rand.NewPCG(seed, worker+1))
					flood(ctx, &group, 1, func() { l.act(random) })
				}
				<-ctx.Done()

				// Half the seeds halt in the thick of it, and half once all is calm.
				if seed/2%2 == 0 {
					require.NoError(t, d.Halt(d.within(20*time.Minute)))
					require.Empty(t, d.venue.OpenOrders(account))
				}
				halted := len(d.venue.Orders(account))
				group.Wait()
				d.venue.Intercept(nil)
				time.Sleep(10 * time.Minute)
				l.check(t)
				if seed/2%2 == 0 {
					require.Len(t, d.venue.Orders(account), halted, "an order landed after Halt")
				}
				require.NoError(t, d.Halt(d.within(time.Minute)))
				require.Empty(t, d.venue.OpenOrders(account))
				if !limbo { // the budget stops counting a request that is later than the answer timeout
					require.Zero(t, d.venue.Stats().Throttled)
				}
			})
		})
	}
}

// randomFaults spoils some requests. With limbo, some sends arrive long after they were given up.
func randomFaults(random *rand.Rand, limbo bool) func(sim.Request) sim.Fault {
	nameless := noMargin
	nameless.OmitID = true
	sends := []sim.Fault{
		{LoseReply: true}, {Ignore: true}, {Cut: true}, {Cut: true, Ignore: true}, {Drop: true},
		{Status: http.StatusBadGateway}, {Status: http.StatusBadGateway, Apply: true},
		{Delay: 3 * time.Second}, {Delay: 12 * time.Second}, {Lag: 2 * time.Second},
		noMargin, nameless, sim.TooManyRequests(), {Code: 21506, Message: "too many pending"},
	}
	if limbo {
		sends = append(sends, sim.Fault{Lag: 25 * time.Second})
	}
	others := []sim.Fault{{Status: http.StatusServiceUnavailable}, {Cut: true}, {Delay: 2 * time.Second}, {CloseAfter: 20 * time.Second}}
	return func(r sim.Request) sim.Fault {
		switch {
		case r.Kind == sim.Send && random.IntN(12) == 0:
			return sends[random.IntN(len(sends))]
		case r.Kind != sim.Send && random.IntN(6) == 0:
			return others[random.IntN(len(others))]
		}
		return sim.Fault{}
	}
}

// readsFail adds a span in which no read is served.
func readsFail(others func(sim.Request) sim.Fault, from time.Time, span time.Duration) func(sim.Request) sim.Fault {
	return func(r sim.Request) sim.Fault {
		if r.Kind == sim.Read && r.At.After(from) && r.At.Sub(from) < span {
			return sim.Fault{Status: http.StatusBadGateway}
		}
		return others(r)
	}
}

// ledger is what callers were told. Each new order has its own client index, and each modify its own size.
type ledger struct {
	*desk
	mu        sync.Mutex
	last      int64
	placed    map[int64]placement
	modified  map[int64]error
	cancelled []*tx.Order
}

type placement struct {
	order *tx.Order
	err   error
}

func (l *ledger) record(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
}

func (l *ledger) next() (n int64) {
	l.record(func() { l.last++; n = l.last })
	return n
}

func (l *ledger) request(random *rand.Rand, index int64) tx.OrderRequest {
	side := model.Side(random.IntN(2) == 0)
	away := map[model.Side]decimal.Decimal{model.Buy: dec("2000"), model.Sell: dec("3000")}
	return []tx.OrderRequest{
		tx.Limit(l.eth, side, lot, away[side]).PostOnly(),
		tx.Limit(l.eth, side, lot, away[side]),
		tx.Limit(l.eth, side, lot, away[side.Opposite()]).PostOnly(),
		tx.Market(l.eth, side, dec("0.001"), tx.WorstPrice(l.eth, side, dec("2500"), dec("0.01"))),
	}[random.IntN(4)].ClientIndex(model.ClientOrderIndex(index))
}

// act does one random thing, at times with too little patience.
func (l *ledger) act(random *rand.Rand) {
	defer time.Sleep(time.Duration(1+random.IntN(1500)) * time.Millisecond)
	patience := time.Minute
	if random.IntN(8) == 0 {
		patience = time.Duration(random.IntN(400)) * time.Millisecond
	}
	ctx, cancel := context.WithTimeout(l.ctx, patience)
	defer cancel()

	var err error
	open := l.OpenOrders()
	switch choice := random.IntN(100); {
	case choice < 30 || len(open) == 0:
		var o *tx.Order
		index := l.next()
		o, err = l.Place(ctx, l.request(random, index))
		l.record(func() { l.placed[index] = placement{o, err} })
	case choice < 36:
		var actions []*tx.Action
		indexes := []int64{l.next(), l.next()}
		actions, err = l.Batch(ctx, l.request(random, indexes[0]), l.request(random, indexes[1]))
		for i, index := range indexes {
			p := placement{err: err}
			if actions != nil {
				p.order = actions[i].Orders()[0]
			}
			l.record(func() { l.placed[index] = p })
		}
	case choice < 60:
		o, size := open[random.IntN(len(open))], 1000+l.next()
		_, err = l.Modify(ctx, tx.Modify(o, l.eth.Size(size), o.State().Price))
		l.record(func() { l.modified[size] = err })
	case choice < 90:
		o := open[random.IntN(len(open))]
		if _, err = l.Cancel(ctx, o); err == nil {
			l.record(func() { l.cancelled = append(l.cancelled, o) })
		}
	case choice < 99:
		if resting := l.venue.OpenOrders(account); len(resting) > 0 {
			l.venue.Fill(account, resting[random.IntN(len(resting))].Index, 600)
		}
	default:
		_, err = l.CancelAll(ctx, model.AllMarkets)
	}
	if err != nil {
		assert.Len(l.t, kinds(err), 1, "%v", err)
	}
}

// history lists the sends that name an order.
func (l *ledger) history(o sim.Order) (lines string) {
	for _, send := range l.venue.Log(sim.Send) {
		for _, sent := range send.Txs {
			if sent.Order == o.ClientIndex || sent.Order == o.Index {
				lines += fmt.Sprintf("%s type %d, key %d, nonce %d, refused %q, %+v\n",
					send.At.Format("04:05.000"), sent.Type, sent.Key, sent.Nonce, send.Refused, send.Fault)
			}
		}
	}
	return lines
}

func didNothing(err error) bool {
	return errors.Is(err, model.ErrNotSent) || errors.Is(err, model.ErrRefused)
}

func (l *ledger) check(t *testing.T) {
	truth := map[int64]sim.Order{}
	for _, o := range l.venue.Orders(account) {
		require.NotContains(t, truth, o.ClientIndex, "an order exists twice")
		truth[o.ClientIndex] = o
	}
	modifies := map[int64]bool{}
	for _, applied := range l.venue.Applied() {
		if applied.Type == sim.TxModify {
			require.False(t, modifies[applied.Size], "a modify was applied twice")
			require.False(t, didNothing(l.modified[applied.Size]), "a modify was applied after %v", l.modified[applied.Size])
			modifies[applied.Size] = true
		}
	}

	unknown := 0
	for index, p := range l.placed {
		want, exists := truth[index]
		if errors.Is(p.err, model.ErrUnknown) {
			unknown++
		}
		if didNothing(p.err) {
			require.False(t, exists, "order %d exists after %v", index, p.err)
			continue
		}
		got, err := p.order.Wait(l.within(0))
		switch {
		case !exists:
			require.True(t, errors.Is(err, tx.ErrDropped) || errors.Is(err, tx.ErrFailed) || didNothing(err),
				"order %d: %v\n%s", index, err, l.history(sim.Order{ClientIndex: index, Index: index}))
			continue
		case want.Live():
			require.ErrorIs(t, err, context.DeadlineExceeded, "order %d", index)
		default:
			require.NoError(t, err, "order %d", index)
		}
		require.Equal(t,
			fmt.Sprint(want.Index, want.Status, l.eth.Size(want.Size), l.eth.Size(want.Filled)),
			fmt.Sprint(got.Index, string(got.Status), got.Size, got.Filled), "order %d", index)
	}
	for _, o := range l.cancelled {
		if index := int64(o.ClientIndex()); truth[index].Live() {
			t.Fatalf("%v is open after its cancel was accepted:\n%s", o, l.history(truth[index]))
		}
	}
	require.Len(t, l.OpenOrders(), len(l.venue.OpenOrders(account)))
	require.Equal(t, l.eth.Size(l.venue.Account(account).Positions[0]).String(), l.Position(l.eth.ID).Size.String())
	t.Logf("%d orders asked for, %d placed, %d of unknown outcome; %d modifies applied", len(l.placed), len(truth), unknown, len(modifies))
}
