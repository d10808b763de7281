package feed_test

import (
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/feed"
	"github.com/paceline/paceline/model"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
	"github.com/paceline/paceline/ws"
)

func idsOf(trades []feed.Trade) (ids []int64) {
	for _, t := range trades {
		ids = append(ids, int64(t.ID))
	}
	return ids
}

func TestEveryChannelGoesLive(t *testing.T) {
	run(t, sim.Config{BookRate: 2, TradeRate: 2}, func(t *testing.T, r *rig) {
		notices, eth, spot := r.Notices(), r.markets[0], r.markets[6]
		for _, open := range []func(){
			func() { r.Book(eth); r.Trades(eth); r.Ticker(eth); r.Height() },
			func() { r.Stats(eth); r.Stats(spot); r.AllStats(model.Perp); r.AllStats(model.Spot) },
			func() { r.Candles(eth, model.Minute); r.MarkCandles(eth, model.Hour) },
			func() { r.Orders(account); r.MarketOrders(account, eth); r.Fills(account); r.Txs(account) },
			func() { r.Positions(account); r.Assets(account); r.SpotEntries(account); r.UserStats(account) },
			func() { r.Account(account); r.AccountMarket(account, spot); r.Notifications(account) },
			func() { r.PoolData(account); r.PoolInfo(account); r.RFQ() },
		} {
			open()
		}
		pass(time.Minute)
		assert.Equal(t, feed.Summary{Live: 24, Sockets: 1}, r.Summary())
		assert.Len(t, r.names(sim.Subscribe), 24)
		assert.Equal(t, []feed.NoticeKind{feed.SocketUp}, kinds(values(t, notices)))
	})
}

func TestGapMakesABookStaleUntilANewSnapshot(t *testing.T) {
	run(t, sim.Config{Latency: 50 * time.Millisecond}, func(t *testing.T, r *rig) {
		book := r.Book(r.markets[0])
		require.NoError(t, book.WaitLive(t.Context()))
		for range 20 { // offsets and nonces jump
			r.venue.Step(0)
		}
		pass(time.Second)
		assert.Len(t, values(t, book), 1, "only the latest state is kept")

		r.venue.Gap(0)
		pass(50 * time.Millisecond)
		got, errs := drain(book)
		assert.Empty(t, got)
		require.Len(t, errs, 1)
		require.ErrorIs(t, errs[0], feed.ErrStale)
		require.ErrorIs(t, errs[0], feed.ErrGap)

		pass(200 * time.Millisecond)
		r.requireSameBook(book)
		assert.Len(t, r.names(sim.Unsubscribe), 1)
		assert.Empty(t, r.venue.Stats().Refused)
	})
}

func TestRepairsOfABookThatKeepsBreakingSlowDown(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		book := r.Book(r.markets[0])
		for range 600 {
			pass(time.Second)
			r.venue.Gap(0)
		}
		assert.Less(t, len(r.names(sim.Subscribe)), 25)

		pass(3 * time.Minute)
		r.venue.Gap(0)
		pass(0)
		r.requireSameBook(book)
	})
}

func TestRepairsWaitBehindNewSubscriptionsUnlessMarked(t *testing.T) {
	run(t, sim.Config{Markets: sim.Perps(100)}, func(t *testing.T, r *rig) {
		marked, all := r.Book(r.markets[0], feed.Marked()), books(r.Feed, r.markets)
		r.untilLive(50, time.Second)
		r.venue.Gap(0)
		r.venue.Gap(1)
		pass(time.Second)
		r.requireSameBook(marked)
		assert.Equal(t, feed.Stale, all[1].Status().State)
		r.untilLive(100, 20*time.Second)
	})
}

func TestBookCopyIsLimitedInDepthAndNeverChanges(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		top, whole := r.Book(r.markets[0], feed.Depth(2)), r.Book(r.markets[0])
		require.NoError(t, top.WaitLive(t.Context()))
		before, kept := r.venue.Book(0), values(t, top)[0]
		r.venue.SetPrice(0, 2510_00)
		pass(0)

		r.requireSameBook(whole)
		assert.Equal(t, []feed.Ticks{feed.Ticks(before.Asks[0]), feed.Ticks(before.Asks[1])}, kept.Asks.Ticks())
	})
}

func TestTradesReplayedByASnapshotAreDeliveredOnce(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		trades := r.Trades(r.markets[0])
		require.NoError(t, trades.WaitLive(t.Context()))
		r.venue.Trade(0, 4)
		pass(0)
		r.venue.CutSockets()
		r.venue.Trade(0, 3)
		pass(5 * time.Second)
		r.venue.Trade(0, 1)
		pass(0)

		got, errs := drain(trades)
		assert.Equal(t, r.venue.TradeIDs(0), idsOf(got))
		assert.True(t, got[len(got)-2].Replayed)
		assert.False(t, got[len(got)-1].Replayed)
		require.Len(t, errs, 1)
		require.ErrorIs(t, errs[0], feed.ErrStale)
	})
}

// tradesFrame has a trade for each id, made now.
func tradesFrame(verb string, ids ...int64) string {
	var rows []string
	for _, id := range ids {
		rows = append(rows, fmt.Sprintf(`{"trade_id":%d,"price":"1","size":"1","timestamp":%d}`, id, time.Now().UnixMilli()))
	}
	return `{"channel":"trade:0","trades":[` + strings.Join(rows, ",") + `],"type":"` + verb + `/trade"}`
}

func TestTradesComeOnceWhetherRepeatedLateOrNumberedAfresh(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		r.venue.FailNext(sim.Subscribe, 1, sim.Fault{Ignore: true})
		trades := r.Trades(r.markets[0])
		pass(0)
		r.send(tradesFrame("subscribed", 10))
		for _, ids := range [][]int64{{11, 12}, {11, 12, 14}, {13}, {14, 14}} {
			pass(time.Second)
			r.send(tradesFrame("update", ids...))
		}
		assert.Equal(t, []int64{10, 11, 12, 14, 13}, idsOf(values(t, trades)))

		pass(time.Hour)
		r.send(tradesFrame("subscribed", 1))
		r.send(tradesFrame("update", 1, 2, 12))
		got, _ := drain(trades)
		assert.Equal(t, []int64{1, 2, 12}, idsOf(got))
		assert.WithinDuration(t, time.Now(), got[0].Received, time.Millisecond)
	})
}

func TestBookSurvivesJSON(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		book := values(t, r.Book(r.markets[0], feed.Depth(2)))[0]
		text, err := json.Marshal(book)
		require.NoError(t, err)
		best, _ := book.Bids.Best()
		assert.Contains(t, string(text), fmt.Sprintf(`"Bids":[{"price":"%v","size":"%v"},`, best.Price, best.Size))

		var back feed.Book
		require.NoError(t, json.Unmarshal(text, &back))
		assert.Equal(t, book.Asks.Ticks(), back.Asks.Ticks())
		again, err := json.Marshal(back)
		require.NoError(t, err)
		assert.Equal(t, text, again)
	})
}

func TestReadingABookOverAnotherLeavesThatOneAlone(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		first, second := values(t, r.Book(r.markets[0]))[0], values(t, r.Book(r.markets[1]))[0]
		text, err := json.Marshal(second)
		require.NoError(t, err)
		reused := first
		require.NoError(t, json.Unmarshal(text, &reused))
		assert.Equal(t, r.markets[1].Symbol, reused.Market.Symbol)
		assert.Equal(t, r.markets[0], *first.Market)
	})
}

func TestABookUpdateWithoutANonceIsMalformed(t *testing.T) {
	frame := func(verb, bids string) []byte {
		return fmt.Appendf(nil, `{"channel":"order_book:0","order_book":{"bids":[%s]},"type":"%s/order_book"}`, bids, verb)
	}
	builder := feed.NewBookBuilder(model.Market{})
	require.NoError(t, builder.Apply(frame("subscribed", "")), "a book that was never used is at nonce 0")
	require.NoError(t, builder.Apply(frame("update", "")))
	require.ErrorIs(t, builder.Apply(frame("update", `{"price":"5","size":"1"}`)), ws.ErrMalformed)
}

func ordersFrame(verb string, index int, status string) string {
	return fmt.Sprintf(`{"channel":"account_all_orders:100","orders":{"0":[{"order_index":%d,"status":%q}]},"type":"%s/account_all_orders"}`,
		index, status, verb)
}

func TestLateConsumerGetsASnapshotForNoFrame(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		early := r.Orders(account)
		require.NoError(t, early.WaitLive(t.Context()))
		r.send(ordersFrame("update", 1, "open"))
		r.send(ordersFrame("update", 2, "open"))
		r.send(ordersFrame("update", 1, "filled"))

		late := values(t, r.Orders(account))
		require.Len(t, late, 1)
		assert.True(t, late[0].Snapshot)
		assert.Equal(t, []model.Order{{Index: 2, Status: "open"}}, late[0].Rows)

		events := values(t, early)
		require.Len(t, events, 4)
		assert.True(t, events[0].Snapshot)
		assert.False(t, events[1].Snapshot)
		assert.Len(t, r.names(sim.Subscribe), 1)
	})
}

func TestOverflowIsMarkedAndFollowedByASnapshot(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		orders := r.Orders(account)
		require.NoError(t, orders.WaitLive(t.Context()))
		for i := range 5 {
			r.send(ordersFrame("update", 1+i, "open"))
		}
		events, errs := drain(orders)
		assert.Equal(t, []error{feed.ErrOverflow}, errs)
		require.Len(t, events, 3)
		assert.True(t, events[0].Snapshot)
		assert.Len(t, events[0].Rows, 4)
		assert.EqualValues(t, 5, events[2].Rows[0].Index)
	}, func(c *feed.Config) { c.Buffer = 4 })
}

func TestFillsAreDeliveredOnceAcrossSnapshots(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		fills := r.Fills(account)
		require.NoError(t, fills.WaitLive(t.Context()))
		frame := func(verb, trades string) {
			trades = strings.ReplaceAll(trades, `{"trade_id"`, `{"price":"1","size":"1","trade_id"`)
			r.send(`{"channel":"account_all_trades:100","trades":` + trades + `,"type":"` + verb + `/account_all_trades"}`)
		}
		frame("update", `{"0":[{"trade_id":9}],"1":[{"trade_id":3,"market_id":1}]}`)
		frame("subscribed", `[{"trade_id":10},{"trade_id":9},{"trade_id":4,"market_id":1},{"trade_id":3,"market_id":1}]`)
		frame("update", `{"0":[{"trade_id":10},{"trade_id":11}]}`)

		events, _ := drain(fills)
		var ids []model.TradeID
		for _, e := range events {
			for _, fill := range e.Rows {
				ids = append(ids, fill.ID)
			}
		}
		assert.Equal(t, []model.TradeID{3, 9, 4, 10, 11}, ids)
	})
}

func TestRawAndTypedStreamsShareAChannel(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		raw := r.Raw(" order_book:0 ")
		require.NoError(t, raw.WaitLive(t.Context()))
		book := r.Book(r.markets[0])
		require.NoError(t, book.WaitLive(t.Context()))
		r.requireSameBook(book)

		require.NoError(t, r.Trades(r.markets[0]).WaitLive(t.Context()))
		rawTrades := r.Raw("trade/0")
		r.venue.Trade(0, 1)
		pass(0)
		assert.Contains(t, string(values(t, rawTrades)[0].Data), "update/trade")
		assert.Equal(t, []string{"order_book/0", "order_book/0", "trade/0"}, r.names(sim.Subscribe))
	})
}

func TestTapGivesEveryFrameAndMarksLoss(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		tap := r.Tap()
		require.NoError(t, r.Book(r.markets[0]).WaitLive(t.Context()))
		for range 5 {
			pass(time.Second)
			r.venue.Step(0)
		}
		pass(0)
		r.venue.CutSockets()
		pass(time.Second)
		r.venue.Step(0)
		pass(0)

		records, errs := drain(tap)
		require.Len(t, errs, 1)
		require.ErrorIs(t, errs[0], feed.ErrStale)
		assert.Contains(t, string(records[0].Data), "connected")
		assert.Equal(t, r.start.Add(time.Second), records[2].At)
		assert.Equal(t, []int{1, 2}, []int{records[len(records)-1].Socket, records[len(records)-1].Conn})
		replay := feed.NewBookBuilder(r.markets[0])
		for _, record := range records[1:] {
			require.NoError(t, replay.Apply(record.Data))
		}
		book, err := replay.Book(0)
		require.NoError(t, err)
		assert.Equal(t, r.venue.Book(0).Nonce, book.Nonce)

		for range 40 {
			r.send(`{}`)
		}
		_, errs = drain(tap)
		assert.Equal(t, []error{feed.ErrOverflow}, errs)
	}, func(c *feed.Config) { c.Buffer = 2 })
}

func TestLargeAndOddFramesLeaveTheSocketOpen(t *testing.T) {
	markets := []sim.Market{{ID: 0, Symbol: "DEEP", Depth: 2500}, {ID: 1, Symbol: "EMPTY", Depth: sim.None}}
	run(t, sim.Config{Markets: markets}, func(t *testing.T, r *rig) {
		tap, all := r.Tap(), books(r.Feed, r.markets)
		r.untilLive(2, time.Second)
		assert.Greater(t, len(values(t, tap)[1].Data), 150_000)
		notices, nonce := r.Notices(), r.venue.Book(1).Nonce
		for _, frame := range []string{
			`null`, `{}`, `{"type":"novelty","channel":"order_book:0"}`, `{"type":"update/novelty","channel":"novelty:0"}`,
			fmt.Sprintf(`{"type":"update/order_book","order_book":{"asks":null,"begin_nonce":%d,"nonce":%[1]d},"channel":"order_book:1"}`, nonce),
		} {
			r.send(frame)
		}
		r.requireSameBook(all[0])
		r.requireSameBook(all[1])
		assert.Empty(t, values(t, notices))
	})
}

func TestMalformedFrameMakesWhatItTouchedStale(t *testing.T) {
	for frame, touched := range map[string]string{
		`{"channel":"order_book:0","order_book":{"asks":[{"price":"1.234567"}]},"type":"update/order_book"}`: "order_book/0",
		`{"channel":"order_book:0","order_book":{"asks":[{"pri`:                                              "order_book/0",
		`{"nonce":!,"channel":"trade:0","type":"update/trade"}`:                                              "trade/0",
		`{"channel":"trade:0","trades":[{"price":"1"}],"type":"update/trade"}`:                               "trade/0",
		`{"channel":"account_tx:100","txs":[{"nonce":"x"}],"type":"update/account_tx"}`:                      "account_tx/100",
		`{"channel":"order_book:0","order_book":{"asks":[{"price":"1"}]},"type":"subscribed/order_book"}`:    "order_book/0",
		`{"channel":"order_book:0","type":"subscribed/order_book"}`:                                          "order_book/0",
		`{"channel":"trade:0","trades":[{"trade_id":9,"price":"","size":"1"}],"type":"update/trade"}`:        "trade/0",
		`{"channel":"trade:0","trades":[{"trade_id":9,"price":"1"}],"type":"update/trade"}`:                  "trade/0",
		`{"channel":"account_tx:100","txs":[{"nonce":1}],"type":"update/account_tx"}`:                        "account_tx/100",
		`{"txs":[{"non`: "account_tx/100",
	} {
		run(t, sim.Config{Latency: time.Second}, func(t *testing.T, r *rig) {
			storm(r.Feed, r.markets[:1])
			r.Txs(account)
			r.untilLive(3, 10*time.Second)
			notices := r.Notices()
			r.send(frame)
			pass(time.Second)
			for _, status := range r.Statuses() {
				if status.Channel == touched {
					require.ErrorIs(t, status.Err, ws.ErrMalformed, frame)
				} else {
					assert.Equal(t, feed.Live, status.State, frame)
				}
			}
			r.untilLive(3, 5*time.Second)
			assert.Equal(t, []feed.NoticeKind{feed.BadFrame}, kinds(values(t, notices)), frame)
		})
	}
}

func TestStalledConsumerOfBusyBooksHoldsNothingUp(t *testing.T) {
	cfg := rough(250, 1)
	cfg.Depth, cfg.History = 10, 10
	run(t, cfg, func(t *testing.T, r *rig) {
		all, stalled := books(r.Feed, r.markets), r.Tap()
		for _, book := range all[1:] {
			go func() {
				for _, err := range book.Updates(t.Context()) {
					assert.NoError(t, err)
				}
			}()
		}
		r.untilLive(250, 2*time.Minute)
		r.venue.SetActivity(20, 0)
		heapAfter := func(d time.Duration) int64 {
			pass(d)
			var m runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&m)
			return int64(m.HeapAlloc)
		}
		early := heapAfter(2 * time.Second)
		r.venue.Sockets()[0].Ping(time.Second)
		require.NoError(t, r.Height().WaitLive(t.Context()))
		growth := heapAfter(10*time.Second) - early
		t.Logf("the heap, of %d KiB, grew by %d KiB in 50,000 updates", early>>10, growth>>10)
		assert.Less(t, growth, int64(1<<20), "keeping the frames would take twenty times that")

		r.venue.SetActivity(0, 0)
		pass(time.Second)
		for _, book := range all {
			r.requireSameBook(book)
		}
		_, errs := drain(stalled)
		assert.Equal(t, []error{feed.ErrOverflow}, errs)
		assert.Len(t, values(t, all[0]), 1)
		assert.Equal(t, 1, r.venue.Stats().Dials)
	}, func(c *feed.Config) { c.Buffer = 16 })
}
