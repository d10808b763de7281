package feed

import (
	"time"

	"github.com/shopspring/decimal"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/ws"
)

var (
	publicAccount  = options{account: true}
	privateAccount = options{account: true, auth: private}
)

// Orders streams an account's orders as they change. A snapshot has every open one, and says
// nothing of how the others ended.
func (f *Feed) Orders(a model.AccountIndex) *Stream[Event[model.Order]] {
	return f.orders(channel("account_all_orders", a))
}

// MarketOrders is Orders for one market.
func (f *Feed) MarketOrders(a model.AccountIndex, m model.Market) *Stream[Event[model.Order]] {
	return f.orders(channel(channel("account_orders", m.ID), a))
}

func (f *Feed) orders(channel string) *Stream[Event[model.Order]] {
	return subscribe(f, channel, privateAccount, rows(func(p *payload) []model.Order { return p.Orders }, openOrders()))
}

// Fills streams an account's trades, oldest first and each once. The rows of the first snapshot
// are history; those of a later one are recent fills that the outage hid, and there may be more.
func (f *Feed) Fills(a model.AccountIndex) *Stream[Event[model.Trade]] {
	return subscribe(f, channel("account_all_trades", a), publicAccount,
		rows(func(p *payload) []model.Trade { return p.Trades }, fills{}))
}

// Positions streams an account's positions. One that a snapshot lacks is flat, and one that an
// update lacks is unchanged.
func (f *Feed) Positions(a model.AccountIndex) *Stream[Event[model.Position]] {
	return subscribe(f, channel("account_all_positions", a), publicAccount,
		rows(func(p *payload) []model.Position { return p.Positions }, positions()))
}

// Txs streams the outcomes of an account's transactions.
func (f *Feed) Txs(a model.AccountIndex) *Stream[Event[model.Tx]] {
	return subscribe(f, channel("account_tx", a), privateAccount,
		rows(func(p *payload) []model.Tx { return p.Txs }, passing[model.Tx]{}))
}

// Assets streams an account's holdings.
func (f *Feed) Assets(a model.AccountIndex) *Stream[Event[model.Asset]] {
	return subscribe(f, channel("account_all_assets", a), privateAccount,
		rows(func(p *payload) []model.Asset { return p.Assets }, assets()))
}

// SpotEntries streams the average prices that an account paid for its assets.
func (f *Feed) SpotEntries(a model.AccountIndex) *Stream[Event[model.SpotEntry]] {
	entries := &table[model.AssetID, model.SpotEntry]{key: func(e model.SpotEntry) model.AssetID { return e.Asset }}
	return subscribe(f, channel("account_spot_avg_entry_prices", a), privateAccount,
		rows(func(p *payload) []model.SpotEntry { return p.SpotEntries }, entries))
}

// Notifications streams an account's liquidations, deleverages and announcements.
func (f *Feed) Notifications(a model.AccountIndex) *Stream[Event[model.Notification]] {
	return subscribe(f, channel("notification", a), privateAccount,
		rows(func(p *payload) []model.Notification { return p.Notifications }, passing[model.Notification]{}))
}

// UserStats streams an account's collateral and margin.
func (f *Feed) UserStats(a model.AccountIndex) *Latest[model.UserStats] {
	return subscribeLatest(f, channel("user_stats", a), publicAccount,
		newest(func(p *payload) *model.UserStats { return p.UserStats }))
}

// Account streams an account's positions, assets, fills, funding, pool shares and totals together.
// It has no orders.
func (f *Feed) Account(a model.AccountIndex) *Stream[AccountEvent] {
	return subscribe(f, channel("account_all", a), publicAccount, newAccountDecoder())
}

// AccountMarket streams an account's orders, fills, position, assets and funding in one market.
func (f *Feed) AccountMarket(a model.AccountIndex, m model.Market) *Stream[AccountEvent] {
	return subscribe(f, channel(channel("account_market", m.ID), a), privateAccount, newAccountDecoder())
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

func openOrders() memory[model.Order] {
	return &table[model.OrderIndex, model.Order]{
		key:  func(o model.Order) model.OrderIndex { return o.Index },
		gone: func(o model.Order) bool { return o.Status.Final() },
	}
}

func positions() memory[model.Position] {
	return &table[model.MarketID, model.Position]{key: func(p model.Position) model.MarketID { return p.Market }}
}

func assets() memory[model.Asset] {
	return &table[model.AssetID, model.Asset]{key: func(a model.Asset) model.AssetID { return a.ID }}
}

type accountDecoder struct {
	orders    memory[model.Order]
	fills     fills
	positions memory[model.Position]
	assets    memory[model.Asset]
	shares    memory[model.PoolShares]
	totals    Totals
	at        time.Time
}

func newAccountDecoder() *accountDecoder {
	return &accountDecoder{
		orders: openOrders(), fills: fills{}, positions: positions(), assets: assets(),
		shares: &table[model.AccountIndex, model.PoolShares]{key: func(s model.PoolShares) model.AccountIndex { return s.Pool }},
	}
}

func (d *accountDecoder) decode(frame ws.Frame, events []AccountEvent) ([]AccountEvent, error) {
	p, err := decodePayload(frame)
	if err != nil {
		return events, err
	}
	e := p.AccountEvent
	e.Orders = d.orders.absorb(e.Orders, e.Snapshot)
	e.Trades = d.fills.absorb(e.Trades, e.Snapshot)
	e.Positions = d.positions.absorb(append(e.Positions, p.Position...), e.Snapshot)
	e.Assets = d.assets.absorb(e.Assets, e.Snapshot)
	e.Shares = d.shares.absorb(e.Shares, e.Snapshot)
	e.Fundings = append(e.Fundings, p.Funding...)
	if e.Snapshot || e.TotalTrades > 0 {
		d.totals = e.Totals
	}
	e.Totals, d.at = d.totals, e.At
	return append(events, e), nil
}

func (d *accountDecoder) recall() AccountEvent {
	return AccountEvent{
		Snapshot: true, At: d.at, Totals: d.totals,
		Orders: d.orders.recall(), Positions: d.positions.recall(), Assets: d.assets.recall(), Shares: d.shares.recall(),
	}
}
