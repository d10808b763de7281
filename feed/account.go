package feed

import (
	"time"

	"github.com/shopspring/decimal"

	"github.com/paceline/paceline/model"
)

var (
	publicAccount  = options{account: true}
	privateAccount = options{account: true, auth: private}
)

// Orders streams an account's orders as they change. A snapshot has every open one, and says
// nothing of how the others ended.
func (f *Feed) Orders(a model.AccountIndex, opts ...Option) *Stream[Event[model.Order]] {
	return f.orders(channel("account_all_orders", a), opts)
}

// MarketOrders is Orders for one market.
func (f *Feed) MarketOrders(a model.AccountIndex, m model.Market, opts ...Option) *Stream[Event[model.Order]] {
	return f.orders(channel(channel("account_orders", m.ID), a), opts)
}

func (f *Feed) orders(channel string, opts []Option) *Stream[Event[model.Order]] {
	return subscribe(f, channel, privateAccount.with(opts), rows(func(p *payload) []model.Order { return p.Orders }, openOrders()))
}

// Positions streams an account's positions. One that a snapshot lacks is flat, and one that an
// update lacks is unchanged.
func (f *Feed) Positions(a model.AccountIndex, opts ...Option) *Stream[Event[model.Position]] {
	return subscribe(f, channel("account_all_positions", a), publicAccount.with(opts),
		rows(func(p *payload) []model.Position { return p.Positions }, positions()))
}

// Txs streams the outcomes of an account's transactions.
func (f *Feed) Txs(a model.AccountIndex, opts ...Option) *Stream[Event[model.Tx]] {
	return subscribe(f, channel("account_tx", a), privateAccount.with(opts),
		rows(func(p *payload) []model.Tx { return p.Txs }, new(noCache[model.Tx])))
}

// Assets streams an account's holdings.
func (f *Feed) Assets(a model.AccountIndex, opts ...Option) *Stream[Event[model.Asset]] {
	return subscribe(f, channel("account_all_assets", a), privateAccount.with(opts),
		rows(func(p *payload) []model.Asset { return p.Assets }, assets()))
}

// SpotEntries streams the average prices that an account paid for its assets.
func (f *Feed) SpotEntries(a model.AccountIndex, opts ...Option) *Stream[Event[model.SpotEntry]] {
	entries := &keyedCache[model.AssetID, model.SpotEntry]{key: func(e model.SpotEntry) model.AssetID { return e.Asset }}
	return subscribe(f, channel("account_spot_avg_entry_prices", a), privateAccount.with(opts),
		rows(func(p *payload) []model.SpotEntry { return p.SpotEntries }, entries))
}

// Notifications streams an account's liquidations, deleverages and announcements.
func (f *Feed) Notifications(a model.AccountIndex, opts ...Option) *Stream[Event[model.Notification]] {
	return subscribe(f, channel("notification", a), privateAccount.with(opts),
		rows(func(p *payload) []model.Notification { return p.Notifications }, new(noCache[model.Notification])))
}

// UserStats streams an account's collateral and margin.
func (f *Feed) UserStats(a model.AccountIndex, opts ...Option) *Latest[model.UserStats] {
	return subscribeLatest(f, channel("user_stats", a), publicAccount.with(opts),
		newest(func(p *payload) *model.UserStats { return p.UserStats }))
}

// Account streams an account's positions, assets, fills, funding, pool shares and totals together.
// It has no orders, and unlike [Feed.Fills] it does not fetch the fills that an outage hid.
func (f *Feed) Account(a model.AccountIndex, opts ...Option) *Stream[AccountEvent] {
	return subscribe(f, channel("account_all", a), publicAccount.with(opts), events(newAccountDecoder()))
}

// AccountMarket streams an account's orders, fills, position, assets and funding in one market.
func (f *Feed) AccountMarket(a model.AccountIndex, m model.Market, opts ...Option) *Stream[AccountEvent] {
	return subscribe(f, channel(channel("account_market", m.ID), a), privateAccount.with(opts), events(newAccountDecoder()))
}

// AccountEvent is an [Event] with several kinds of row, each as its own stream gives it.
type AccountEvent struct {
	Snapshot bool
	At       time.Time

	Orders    []model.Order           `json:"orders"`
	Trades    []model.Trade           `json:"trades"`
	Positions []model.Position        `json:"positions"`
	Assets    []model.Asset           `json:"assets"`
	Fundings  []model.PositionFunding `json:"funding_histories"`
	Shares    []model.PoolShares      `json:"shares"`
	Totals
}

// Totals is how much an account has traded.
type Totals struct {
	DailyTrades   int64           `json:"daily_trades_count"`
	WeeklyTrades  int64           `json:"weekly_trades_count"`
	MonthlyTrades int64           `json:"monthly_trades_count"`
	TotalTrades   int64           `json:"total_trades_count"`
	DailyVolume   decimal.Decimal `json:"daily_volume"`
	WeeklyVolume  decimal.Decimal `json:"weekly_volume"`
	MonthlyVolume decimal.Decimal `json:"monthly_volume"`
	TotalVolume   decimal.Decimal `json:"total_volume"`
}

func openOrders() rowCache[model.Order] {
	return &keyedCache[model.OrderIndex, model.Order]{
		key:      func(o model.Order) model.OrderIndex { return o.Index },
		rowDedup: rowDedup[model.Order]{same: sameOrder, newer: newerOrder},
		gone:     func(o model.Order) bool { return o.Status.Final() },
	}
}

func positions() rowCache[model.Position] {
	return &keyedCache[model.MarketID, model.Position]{
		key:      func(p model.Position) model.MarketID { return p.Market },
		rowDedup: rowDedup[model.Position]{same: samePosition},
	}
}

func assets() rowCache[model.Asset] {
	return &keyedCache[model.AssetID, model.Asset]{key: func(a model.Asset) model.AssetID { return a.ID }}
}

type accountDecoder struct {
	unsequenced
	fundings  noCache[model.PositionFunding]
	orders    rowCache[model.Order]
	fills     fillDedup
	positions rowCache[model.Position]
	assets    rowCache[model.Asset]
	shares    rowCache[model.PoolShares]
	totals    Totals
	at        time.Time
	frame     payload
}

func newAccountDecoder() *accountDecoder {
	return &accountDecoder{
		orders: openOrders(), fills: fillDedup{}, positions: positions(), assets: assets(),
		shares: &keyedCache[model.AccountIndex, model.PoolShares]{key: func(s model.PoolShares) model.AccountIndex { return s.Pool }},
	}
}

func (d *accountDecoder) decode(in input, events []AccountEvent) ([]AccountEvent, error) {
	p := &d.frame
	if err := p.decode(in); err != nil {
		return events, err
	}
	e := p.AccountEvent
	e.Orders = d.orders.add(in, e.Orders)
	e.Trades = d.fills.add(in, e.Trades)
	e.Positions = d.positions.add(in, append(e.Positions, p.Position...))
	e.Assets = d.assets.add(in, e.Assets)
	e.Shares = d.shares.add(in, e.Shares)
	e.Fundings = d.fundings.add(in, append(e.Fundings, p.Funding...))
	news := len(e.Orders) + len(e.Trades) + len(e.Positions) + len(e.Assets) + len(e.Shares) + len(e.Fundings)
	if in.redundant && !in.restarts() && news == 0 {
		return events, nil
	}
	if in.restarts() || e.TotalTrades > 0 {
		d.totals = e.Totals
	}
	e.Totals, d.at = d.totals, e.At
	return append(events, e), nil
}

func (d *accountDecoder) snapshot() AccountEvent {
	return AccountEvent{
		Snapshot: true, At: d.at, Totals: d.totals,
		Orders: d.orders.snapshot(), Positions: d.positions.snapshot(), Assets: d.assets.snapshot(), Shares: d.shares.snapshot(),
	}
}
