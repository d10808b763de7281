package lightertest_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

// A mirror is a book built from frames.
type mirror struct {
	sides map[string]map[int64]int64
	nonce int64
}

// apply takes a frame in, and reports whether it followed on from the last.
func (m *mirror) apply(frame doc) bool {
	book := frame.at("order_book")
	if frame.text("type") == "subscribed/order_book" {
		*m = mirror{sides: map[string]map[int64]int64{"bids": {}, "asks": {}}}
	}
	for name, side := range m.sides {
		for _, l := range book.list(name) {
			if side[l.number("price")] = l.number("size"); l.number("size") == 0 {
				delete(side, l.number("price"))
			}
		}
	}
	follows := book.number("begin_nonce") == m.nonce
	m.nonce = book.number("nonce")
	return follows
}

func (m *mirror) requireEquals(t *testing.T, truth sim.Book) {
	t.Helper()
	levels := func(name string) (all []sim.Level) {
		for _, price := range slices.Sorted(maps.Keys(m.sides[name])) {
			all = append(all, sim.Level{Price: price, Size: m.sides[name][price]})
		}
		return all
	}
	bids := levels("bids")
	slices.Reverse(bids)
	require.Equal(t, truth, sim.Book{Bids: bids, Asks: levels("asks"), Nonce: m.nonce, Mid: truth.Mid})
}

func TestFramesBuildTheTrueBook(t *testing.T) {
	run(t, sim.Config{BookRate: 20, Depth: 50, Jitter: 150 * time.Millisecond}, func(t *testing.T, r *rig) {
		s := r.dial()
		s.subscribe("order_book/1")
		var m mirror
		require.True(t, m.apply(s.next()))
		pass(30 * time.Second)
		r.SetActivity(0, 0)
		pass(time.Second)
		updates := s.drain()
		require.InDelta(t, 600, len(updates), 4)
		for _, frame := range updates {
			require.True(t, m.apply(frame))
		}
		m.requireEquals(t, r.Book(1))
		require.Len(t, r.Book(1).Asks, 50)

		r.Gap(1)
		require.False(t, m.apply(s.next()))
	})
}

func TestAMarketThatNobodyFollowsStandsStill(t *testing.T) {
	run(t, sim.Config{BookRate: 20, TradeRate: 5}, func(t *testing.T, r *rig) {
		s := r.dial()
		s.subscribe("order_book/0")
		pass(time.Second)
		s.say(`{"type":"unsubscribe","channel":"order_book/0"}`)
		frames := s.drain()
		require.Equal(t, "unsubscribed", frames[len(frames)-1].text("type"))
		before := r.Book(0)
		pass(time.Minute)
		require.Equal(t, before, r.Book(0))
	})
}

func TestASnapshotReplaysOldTrades(t *testing.T) {
	run(t, sim.Config{TradeRate: 2}, func(t *testing.T, r *rig) {
		s := r.dial()
		s.subscribe("trade/0")
		require.Len(t, s.next().list("trades"), 10)
		pass(time.Second)
		fresh := s.drain()
		require.Len(t, fresh, 2)
		again := r.dial()
		again.subscribe("trade/0")
		require.Equal(t, fresh[1].text("trades.0.trade_id"), again.next().text("trades.0.trade_id"))
		require.Equal(t, fresh[1].number("trades.0.trade_id"), r.TradeIDs(0)[11])
	})
}

func TestEveryChannelAcksAndThoseWithNewsUpdate(t *testing.T) {
	lively := []string{
		"order_book/0", "ticker/0", "trade/0", "market_stats/0", "market_stats/all", "spot_market_stats/2048",
		"spot_market_stats/all", "candle/0/1m", "mark_price_candle/0/1h", "height", "account_all/100",
		"account_all_positions/100", "account_all_trades/100", "user_stats/100", "account_all_orders/100",
		"account_orders/0/100", "account_market/0/100", "account_all_assets/100", "account_tx/100",
		"account_spot_avg_entry_prices/100", "pool_data/100",
	}
	still := []string{"notification/100", "pool_info/100", "rfq", "order_book/1", "account_orders/1/100"}
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		s, spelled := r.dial(), map[string]string{}
		for _, channel := range slices.Concat(lively, still) {
			s.subscribeWith(channel, r.token(time.Hour))
			ack := s.next()
			require.Equal(t, "subscribed/"+strings.Split(channel, "/")[0], ack.text("type"))
			spelled[ack.text("channel")] = channel
		}
		require.Subset(t, slices.Collect(maps.Keys(spelled)), []string{"candle:0:1m", "account_orders:0", "account_market/0/100"})
		require.ElementsMatch(t, slices.Concat(lively, still), r.Sockets()[0].Channels())

		spot := r.market(buy, 2600_00, oneETH)
		spot.MarketIndex = 2048
		r.apply(spot)
		r.apply(r.market(buy, 2600_00, oneETH))
		pass(time.Second)
		updated := map[string]bool{}
		for _, frame := range s.drain() {
			updated[spelled[frame.text("channel")]] = true
		}
		require.ElementsMatch(t, lively, slices.Collect(maps.Keys(updated)))
	})
}

func TestBadFramesGetTheVenuesErrors(t *testing.T) {
	markets := append(sim.DefaultMarkets(), sim.Market{ID: 9, Inactive: true})
	run(t, sim.Config{Markets: markets, Accounts: []sim.Account{{}, {}}}, func(t *testing.T, r *rig) {
		s := r.dial()
		s.subscribe("order_book/0")
		s.next()
		for _, c := range []struct{ channel, token, want string }{
			{"order_book/0", "", "30003 Already Subscribed to : order_book:0"},
			{"order_book:1", "", "30005 Invalid Channel"},
			{"order_book/77", "", "30005 Invalid Channel:  (marketId)"},
			{"order_book/9", "", "30005 Invalid Channel:  (marketId)"},
			{"market_stats/2048", "", "30005 Invalid Channel:  (marketId)"},
			{"account_tx/100", "", "20001 invalid param : auth field is required: account_tx:100"},
			{"account_orders/0/100", r.token(0), "20013 invalid auth: expired token: account_orders:0"},
			{"account_tx/101", r.token(time.Hour), "20013 invalid auth: account mismatch: account_tx:101"},
		} {
			s.subscribeWith(c.channel, c.token)
			got := s.next()
			require.Equal(t, c.want, fmt.Sprint(got.code(), " ", got.text("error.message")))
		}
		for frame, code := range map[string]int{`{"type":"unsubscribe","channel":"trade/0"}`: 30002, `{"type":"x"}`: 30001, `{`: 30000} {
			s.say("%s", frame)
			require.Equal(t, code, s.next().code())
		}
		require.Zero(t, r.Stats().Inflight)
	})
}

func TestAcksAreLogNormalCappedAndSeeded(t *testing.T) {
	delays := func(seed uint64) (all []time.Duration) {
		cfg := sim.Config{Seed: seed, AckMedian: 400 * time.Millisecond, Limits: sim.Limits{Messages: sim.None}}
		run(t, cfg, func(_ *testing.T, r *rig) {
			s := r.dial()
			for range 3000 {
				start := time.Now()
				s.subscribe("rubbish")
				s.next()
				all = append(all, time.Since(start))
			}
		})
		return all
	}
	got := delays(1)
	require.Equal(t, got, delays(1))
	require.NotEqual(t, got, delays(2))
	slices.Sort(got)
	require.InEpsilon(t, 400*time.Millisecond, got[len(got)/2], 0.1)
	require.Equal(t, 8*time.Second, got[len(got)-1])
}

func TestRequestsForOneChannelTakeEffectInOrder(t *testing.T) {
	run(t, sim.Config{AckMedian: 400 * time.Millisecond}, func(t *testing.T, r *rig) {
		s := r.dial()
		for range 20 {
			s.subscribe("order_book/0")
			s.say(`{"type":"unsubscribe","channel":"order_book/0"}`)
		}
		for range 20 {
			require.Equal(t, "subscribed/order_book", s.next().text("type"))
			require.Equal(t, "unsubscribed", s.next().text("type"))
		}
	})
}

func TestAnEmptyBookStillAcks(t *testing.T) {
	run(t, sim.Config{Depth: sim.None}, func(t *testing.T, r *rig) {
		s := r.dial()
		s.subscribe("order_book/0")
		require.Equal(t, []any{}, s.next().at("order_book.asks").value)
		s.subscribe("ticker/0")
		require.Equal(t, map[string]any{"price": "", "size": ""}, s.next().at("ticker.a").value)
	})
}

func TestACandleRollsOverWithTheClosedOneFirst(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		s := r.dial()
		s.subscribe("candle/0/1m")
		first := s.next().number("candles.0.t")
		pass(59900 * time.Millisecond)
		s.ping()
		r.Trade(0, 1)
		both := s.next()
		require.Equal(t, []int64{first, first + 60_000}, []int64{both.number("candles.0.t"), both.number("candles.1.t")})
	})
}

func TestANewListingCanBeFollowed(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		s := r.dial()
		s.subscribe("market_stats/all")
		s.next()
		require.NoError(t, r.AddMarket(sim.Market{ID: 5000, Symbol: "NEW"}))
		require.Equal(t, "NEW", s.next().text("market_stats.5000.symbol"))
		require.Equal(t, "NEW", r.anonymous("orderBooks?market_id=5000").text("order_books.0.symbol"))
		s.subscribe("trade/5000")
		s.next()
		require.Equal(t, map[string]int{"market_stats/all": 1, "trade/5000": 1}, r.Subscriptions())
	})
}
