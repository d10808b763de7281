package feed

import (
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/paceline/paceline/model"
)

func channel[ID ~int64](name string, id ID) string { return fmt.Sprintf("%s/%d", name, id) }

// Book streams a market's order book. After a gap it is stale until a new snapshot is in.
func (f *Feed) Book(m model.Market, opts ...Option) *Latest[Book] {
	return subscribeLatest(f, channel("order_book", m.ID), options{market: &m}.with(opts), bookDecoder(m))
}

// Trades streams a market's trades, liquidations included, oldest first and each once.
func (f *Feed) Trades(m model.Market, opts ...Option) *Stream[Trade] {
	return subscribe(f, channel("trade", m.ID), options{market: &m}.with(opts), events(&tradeDecoder{market: &m}))
}

// Ticker streams a market's best bid and ask, which the venue sends sooner than a book's.
func (f *Feed) Ticker(m model.Market, opts ...Option) *Latest[model.Ticker] {
	return subscribeLatest(f, channel("ticker", m.ID), options{}.with(opts),
		newest(func(p *payload) *model.Ticker { return p.Ticker }))
}

// Stats streams a market's prices, funding and daily figures.
func (f *Feed) Stats(m model.Market, opts ...Option) *Latest[model.MarketStats] {
	return subscribeLatest(f, channel(statsChannel(m.Type), m.ID), options{}.with(opts),
		newest(func(p *payload) *model.MarketStats {
			if stats := p.marketStats(); len(stats) > 0 {
				return &stats[0]
			}
			return nil
		}))
}

// AllStats streams the figures of every market of a type, [model.Perp] or [model.Spot], for one subscription.
func (f *Feed) AllStats(t model.MarketType, opts ...Option) *Latest[map[model.MarketID]model.MarketStats] {
	type byMarket = map[model.MarketID]model.MarketStats
	return subscribeLatest(f, statsChannel(t)+"/all", options{}.with(opts), func() stateDecoder[byMarket] {
		all := keyedCache[model.MarketID, model.MarketStats]{key: func(s model.MarketStats) model.MarketID { return s.Market }}
		return &payloadState[byMarket]{
			merge: func(p *payload, snapshot bool) { all.put(p.marketStats(), snapshot) },
			copy:  func() byMarket { return maps.Clone(all.rows) },
		}
	})
}

func statsChannel(t model.MarketType) string {
	if t == model.Spot {
		return "spot_market_stats"
	}
	return "market_stats"
}

// Candles streams a market's open candle as it changes. At a rollover an event has two rows, the
// closed one first.
func (f *Feed) Candles(m model.Market, r model.Resolution, opts ...Option) *Stream[Event[model.Candle]] {
	return f.candles("candle", m, r, opts)
}

// MarkCandles is Candles for the mark price.
func (f *Feed) MarkCandles(m model.Market, r model.Resolution, opts ...Option) *Stream[Event[model.Candle]] {
	return f.candles("mark_price_candle", m, r, opts)
}

func (f *Feed) candles(name string, m model.Market, r model.Resolution, opts []Option) *Stream[Event[model.Candle]] {
	return subscribe(f, channel(name, m.ID)+"/"+string(r), options{}.with(opts),
		rows(func(p *payload) []model.Candle { return p.Candles }, &lastRowCache[model.Candle]{rowDedup: rowDedup[model.Candle]{newer: newerCandle}}))
}

// Height streams the block height, which rises twice a second.
func (f *Feed) Height(opts ...Option) *Latest[int64] {
	return subscribeLatest(f, "height", options{}.with(opts), newest(func(p *payload) *int64 { return p.Height }))
}

// RawFrame is a channel's frame, undecoded.
type RawFrame struct {
	Snapshot bool
	At       time.Time // when it was read
	Data     []byte
}

// Raw streams any channel's frames, such as those of "bo_market_stats/7". A stream that joins a
// channel already live starts with its next update. See also [Private].
func (f *Feed) Raw(channel string, opts ...Option) *Stream[RawFrame] {
	return f.raw(strings.ReplaceAll(strings.TrimSpace(channel), ":", "/"), options{}.with(opts))
}

// PoolData streams a public pool's orders, trades and positions.
func (f *Feed) PoolData(pool model.AccountIndex, opts ...Option) *Stream[RawFrame] {
	return f.raw(channel("pool_data", pool), options{auth: tokenIfAny}.with(opts))
}

// PoolInfo streams a public pool's shares and returns.
func (f *Feed) PoolInfo(pool model.AccountIndex, opts ...Option) *Stream[RawFrame] {
	return f.raw(channel("pool_info", pool), options{auth: tokenIfAny}.with(opts))
}

// RFQ streams requests for quotes, to an account that the venue has allowed them.
func (f *Feed) RFQ(opts ...Option) *Stream[RawFrame] { return f.raw("rfq", privateAccount.with(opts)) }

func (f *Feed) raw(channel string, o options) *Stream[RawFrame] {
	return subscribe(f, channel, o, new(rawTopic))
}
