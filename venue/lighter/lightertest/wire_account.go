package lightertest

import (
	"slices"
	"time"
)

var (
	orderTypes   = []string{"limit", "market", "stop-loss", "stop-loss-limit", "take-profit", "take-profit-limit", "twap"}
	timesInForce = []string{"immediate-or-cancel", "good-till-time", "post-only"}
)

func (e *encoder) order(o *order) {
	m := o.market
	e.id("order_index", "order_id", o.Index)
	e.id("client_order_index", "client_order_id", o.ClientIndex)
	e.number("market_index", int64(m.ID))
	e.number("owner_account_index", o.Account)
	e.decimal("initial_base_amount", o.Size, m.SizeDecimals)
	e.decimal("price", o.Price, m.PriceDecimals)
	e.number("nonce", o.Index-firstOrderIndex)
	e.decimal("remaining_base_amount", either(o.Live(), o.remaining(), 0), m.SizeDecimals)
	e.flag("is_ask", o.Ask)
	e.number("base_size", either(o.Live(), o.remaining(), 0))
	e.number("base_price", o.Price)
	e.decimal("filled_base_amount", o.Filled, m.SizeDecimals)
	e.money("filled_quote_amount", o.filledValue)
	e.text("side", "")
	e.text("type", orderTypes[o.Type])
	e.text("time_in_force", timesInForce[o.TimeInForce])
	e.flag("reduce_only", o.ReduceOnly)
	e.decimal("trigger_price", o.Trigger, m.PriceDecimals)
	e.number("order_expiry", o.Expiry)
	e.text("status", o.Status)
	e.text("trigger_status", o.triggerStatus())
	e.number("trigger_time", o.triggeredAt)
	e.id("parent_order_index", "parent_order_id", o.parent)
	e.decimal("to_trigger_order_id_0", indexOf(o.children[0]), 0)
	e.decimal("to_trigger_order_id_1", indexOf(o.children[1]), 0)
	e.decimal("to_cancel_order_id_0", indexOf(o.sibling), 0)
	e.fixed(`"integrator_fee_collector_index":"0","integrator_taker_fee":"0","integrator_maker_fee":"0"`)
	e.number("block_height", o.height)
	e.number("timestamp", o.createdAt.Unix())
	e.number("created_at", o.createdAt.Unix())
	e.number("updated_at", o.updatedAt.Unix())
	e.number("transaction_time", o.updatedAt.UnixMicro())
	e.number("order_version", o.version)
}

func indexOf(o *order) int64 {
	if o == nil {
		return 0
	}
	return o.Index
}

// scaledOrder writes an order as a transaction's event does.
func (e *encoder) scaledOrder(field string, o Order) {
	e.object(field, func() {
		e.number("i", o.Index)
		e.number("u", o.ClientIndex)
		e.number("a", o.Account)
		e.number("is", o.Size)
		e.number("p", o.Price)
		e.number("rs", o.Size-o.Filled)
		e.number("ia", either[int64](o.Ask, 1, 0))
		e.number("ot", int64(o.Type))
		e.number("f", int64(o.TimeInForce))
		e.number("ro", either[int64](o.ReduceOnly, 1, 0))
		e.number("tp", o.Trigger)
		e.number("e", o.Expiry)
		e.number("st", int64(slices.Index(statuses, o.Status)))
		e.number("ts", 0)
	})
}

func (e *encoder) position(p *position) {
	m := p.market
	e.number("market_id", int64(m.ID))
	e.text("symbol", m.Symbol)
	e.decimal("initial_margin_fraction", p.fraction, 2)
	e.number("open_order_count", int64(p.counts.active))
	e.number("pending_order_count", int64(p.counts.pending))
	e.number("position_tied_order_count", 0)
	e.number("sign", signed(1, p.size < 0))
	e.decimal("position", abs(p.size), m.SizeDecimals)
	e.decimal("avg_entry_price", p.entryPrice(), m.PriceDecimals)
	e.money("position_value", p.value())
	e.money("unrealized_pnl", p.unrealized())
	e.money("realized_pnl", p.realized)
	e.text("liquidation_price", "0")
	e.number("margin_mode", either[int64](p.isolated, 1, 0))
	e.money("allocated_margin", p.allocated)
}

// A holding is an account's balance of one asset.
type holding struct {
	id       int
	symbol   string
	balance  int64
	decimals int
}

func (v *Venue) holdings(a *account) []holding {
	all := []holding{{usdcAsset, "USDC", a.collateral, usdcDecimals}}
	for _, m := range v.listed {
		if m.Spot {
			all = append(all, holding{m.baseAsset(), m.baseSymbol(), a.position(m).holding(), m.SizeDecimals})
		}
	}
	return all
}

func (e *encoder) holding(h holding) {
	e.text("symbol", h.symbol)
	e.number("asset_id", int64(h.id))
	e.decimal("balance", h.balance, h.decimals)
	e.decimal("locked_balance", 0, h.decimals)
	e.text("margin_mode", "disabled")
	e.decimal("margin_balance", either(h.id == usdcAsset, h.balance, 0), h.decimals)
}

func (e *encoder) tx(t *queuedTx) {
	e.text("hash", t.hash.String())
	e.number("type", int64(t.Type))
	e.text("info", t.info)
	e.text("event_info", t.event)
	e.number("status", either[int64](t.appliedAt.IsZero(), 1, 2))
	e.number("transaction_index", 0)
	e.text("l1_address", t.account.wallet.address)
	e.number("account_index", t.Account)
	e.number("api_key_index", int64(t.Key))
	e.number("nonce", t.Nonce)
	e.number("expire_at", t.expiredAt)
	e.number("block_height", t.height)
	e.number("queued_at", t.queuedAt.UnixMilli())
	e.number("executed_at", either(t.appliedAt.IsZero(), 0, t.appliedAt.UnixMilli()))
	e.number("sequence_index", t.sequence)
	e.text("parent_hash", "")
	e.number("transaction_time", later(t.queuedAt, t.appliedAt).UnixMicro())
}

// fundingHours is how many hourly payments each account made, in the first perpetual market,
// before the venue started.
const fundingHours = 250

func (e *encoder) positionFunding(m *market, at time.Time) {
	rate := m.fundingRate(at)
	e.number("timestamp", at.Unix())
	e.number("market_id", int64(m.ID))
	e.number("funding_id", at.Unix()/3600)
	e.money("change", -m.value(m.Price, pow10(m.SizeDecimals))*rate/1_000_000)
	e.decimal("rate", rate, 6)
	e.decimal("position_size", pow10(m.SizeDecimals), m.SizeDecimals)
	e.fixed(`"position_side":"long","discount":"0.000000"`)
}
