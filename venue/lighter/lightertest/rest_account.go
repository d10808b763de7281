package lightertest

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/paceline/paceline/tx/sign"
)

// accountsPerPage is how many accounts of an L1 address one reply holds.
const accountsPerPage = 100

// familyPage returns the accounts of an address from the cursor on, and writes the next cursor.
func (c *call) familyPage(address string) []*account {
	family := c.family(address)
	if len(family) == 0 {
		c.fail(errNoAccount)
	}
	from := int(min(max(0, c.optional("cursor", 0)), int64(len(family))))
	to := min(from+accountsPerPage, len(family))
	if to < len(family) {
		c.e.decimal("next_cursor", int64(to), 0)
	}
	return convert(family[from:to], c.replicaOf)
}

func (c *call) accountSummary(a *account) {
	e := &c.e
	e.number("code", 0)
	e.number("account_type", either[int64](c.family(a.wallet.address)[0].index == a.index, 0, 1))
	e.number("index", a.index)
	e.text("l1_address", a.wallet.address)
	e.number("cancel_all_time", a.cancelAt)
	e.number("total_order_count", int64(a.counts.active))
	e.number("pending_order_count", int64(a.counts.pending))
	e.money("available_balance", a.standing().available())
	e.money("collateral", a.collateral)
	e.fixed(`"total_isolated_order_count":0,"status":1,"transaction_time":0,"account_trading_mode":0`)
}

func (c *call) accountDetails() {
	var found []*account
	if c.choice("by", "index", "l1_address") == "l1_address" {
		found = c.familyPage(c.form.Get("value"))
	} else if a := c.accounts[c.required("value")]; a != nil {
		found = []*account{c.replicaOf(a)}
	} else {
		c.fail(invalid(29404, "not found"))
	}
	e, activeOnly := &c.e, c.form.Get("active_only") == "true"
	e.number("total", int64(len(found)))
	list(e, "accounts", found, func(a *account) {
		c.accountSummary(a)
		e.number("account_index", a.index)
		list(e, "positions", keep(byKey(a.positions), func(p *position) bool {
			return !p.market.Spot && (!activeOnly || p.size != 0 || p.counts != orderCounts{})
		}), e.position)
		list(e, "assets", c.holdings(a), e.holding)
		s := a.standing()
		e.money("total_asset_value", s.equity)
		e.money("cross_asset_value", s.equity)
		e.money("cross_initial_margin_requirement", s.margin)
		e.money("cross_maintenance_margin_requirement", s.maintenance())
		e.fixed(`"name":"","description":"","can_invite":false,"referral_points_percentage":"","can_rfq":false,` +
			`"can_rfq_market_ids":null,"created_at":0,"metadata":{"color":""},"shares":[],"pending_unlocks":[],"approved_integrators":[]`)
	})
}

func (c *call) accountsByAddress() {
	address := c.form.Get("l1_address")
	c.e.text("l1_address", address)
	list(&c.e, "sub_accounts", c.familyPage(address), c.accountSummary)
}

func (c *call) accountLimits() {
	w := c.owner.wallet
	c.e.text("user_tier", string(w.tier))
	c.e.text("user_tier_name", string(w.tier))
	c.e.number("current_maker_fee_tick", c.owner.makerFee)
	c.e.number("current_taker_fee_tick", c.owner.takerFee)
	c.e.fixed(`"max_llp_percentage":100,"max_llp_amount":"0.000000","can_create_public_pool":false,` +
		`"effective_lit_stakes":"0.00000000","leased_lit":"0.00000000","user_tier_last_update":0`)
	if w.hasQuota() && !c.cfg.Readings.NoQuotaInLimits {
		c.e.number("volume_quota_remaining", w.quota)
	}
}

func (c *call) activeOrders() {
	inMarket := c.marketFilter("market_type")
	list(&c.e, "orders", c.replicaOf(c.owner).liveOrders(func(o *order) bool { return inMarket(o.market) }), c.e.order)
}

func (c *call) inactiveOrders() {
	inMarket, onSide := c.marketFilter("market_type"), c.sideFilter()
	var from, to int64 = 0, math.MaxInt64
	if between := c.form.Get("between_timestamps"); between != "" {
		if _, err := fmt.Sscanf(between, "%d-%d", &from, &to); err != nil {
			c.fail(badParam("between_timestamps"))
		}
	}
	page(c, "orders", c.replicaOf(c.owner).finishedOrders(), func(o *order) int64 { return o.finishRank }, func(o *order) bool {
		return inMarket(o.market) && onSide(o.Ask) && blockSeconds(o.createdAt) >= from && blockSeconds(o.createdAt) <= to
	}, c.e.order)
}

// ordersByClientIndex reaches the live orders, and the last 1,000 finished within a day.
func (c *call) ordersByClientIndex() {
	var wanted []int64
	if json.Unmarshal([]byte("["+c.form.Get("client_order_indexes")+"]"), &wanted) != nil || len(wanted) < 1 || len(wanted) > 20 {
		c.fail(badParam("client_order_indexes"))
	}
	match := func(o *order) bool {
		return slices.Contains(wanted, o.ClientIndex) && (o.Live() || c.Now().Sub(o.updatedAt) <= day)
	}
	a := c.replicaOf(c.owner)
	list(&c.e, "orders", append(a.liveOrders(match), keep(firstOf(a.finishedOrders(), 1000, nil), match)...), c.e.order)
}

func (c *call) positionFunding() {
	inMarket, side := c.marketFilter("market_type"), c.choice("side", "", "all", "long", "short")
	start, end := instant(c.optional("start_timestamp", 0)), instant(c.optional("end_timestamp", c.Now().Unix()))
	var (
		m     *market
		hours []time.Time
	)
	if i := slices.IndexFunc(c.listed, isPerp); i >= 0 && inMarket(c.listed[i]) && side != "short" {
		m = c.listed[i]
		for ago := range fundingHours {
			hours = append(hours, c.onClock(c.started).Truncate(time.Hour).Add(-time.Duration(ago)*time.Hour))
		}
	}
	page(c, "position_fundings", slices.Values(hours), time.Time.Unix,
		func(at time.Time) bool { return !at.Before(start) && !at.After(end) },
		func(at time.Time) { c.e.positionFunding(m, at) })
}

func (c *call) reportedNonce(k *apiKey) int64 { return either(c.cfg.LaggingNonce, k.applied, k.Nonce) }

func (c *call) nextNonce() {
	k, bad := c.replicaOf(c.namedAccount()).usableKey(int(c.required("api_key_index")))
	c.fail(bad)
	if bad == nil {
		c.e.number("nonce", c.reportedNonce(k))
	}
}

func (c *call) apiKeys() {
	a, index := c.replicaOf(c.namedAccount()), int(c.optional("api_key_index", allKeys))
	if a == nil || index != allKeys && a.keys[index] == nil {
		c.fail(errNoKey)
		return
	}
	if !slices.ContainsFunc(byKey(a.keys), func(k *apiKey) bool { return !k.revoked }) {
		c.fail(errRevoked)
	}
	list(&c.e, "api_keys", keep(byKey(a.keys), func(k *apiKey) bool { return index == allKeys || index == k.Index }), func(k *apiKey) {
		c.e.number("account_index", a.index)
		c.e.number("api_key_index", int64(k.Index))
		c.e.number("nonce", c.reportedNonce(k))
		c.e.text("public_key", either(k.revoked, sign.PublicKey{}, k.public).String())
		c.e.number("transaction_time", either(k.revoked, 0, c.onClock(c.started).Add(-day).UnixMicro()))
	})
}

func (c *call) lookUpTx() {
	var found *queuedTx
	if c.choice("by", "hash", "sequence_index") == "hash" {
		if hash, err := hex.DecodeString(strings.TrimPrefix(c.form.Get("value"), "0x")); err == nil && len(hash) == len(sign.Hash{}) {
			found = c.txs[sign.Hash(hash)]
		}
	} else {
		sequence := c.required("value")
		for _, q := range c.txHistory.newest(1, func(q *queuedTx) bool { return q.sequence == sequence }) {
			found = q
		}
	}
	found = c.replicaOfTx(found)
	if found == nil {
		c.fail(refuse(NotFound, 21500, "transaction not found"))
		return
	}
	c.e.tx(found)
	c.e.fixed(`"committed_at":0,"verified_at":0`)
}

func (c *call) makerOnlyKeys() {
	c.e.array("api_key_indexes", func() {
		for _, k := range byKey(c.owner.keys) {
			if k.MakerOnly {
				c.e.Int(k.Index)
			}
		}
	})
}

func (c *call) setMakerOnlyKeys() {
	var indexes []int
	if json.Unmarshal([]byte(c.form.Get("api_key_indexes")), &indexes) != nil || c.owner.wallet.tier != Premium ||
		slices.ContainsFunc(indexes, func(i int) bool { return i < 4 }) {
		c.fail(badParam("api_key_indexes"))
		return
	}
	for _, k := range c.owner.keys {
		k.MakerOnly = slices.Contains(indexes, k.Index)
	}
}

func (c *call) changeTier() {
	a, tier := c.owner, Tier(c.form.Get("new_tier"))
	switch w := a.wallet; {
	case c.limits.of(tier) == nil:
		c.fail(invalid(62002, "invalid tier"))
	case tier == w.tier:
		c.fail(invalid(62003, "account is already in this tier"))
	case a.standing().exposure != 0:
		c.fail(invalid(62004, "account has open positions"))
	case len(a.orders) > 0 || a.counts != orderCounts{}:
		c.fail(invalid(62005, "account has open orders"))
	case c.At.Sub(w.tierSetAt) < day:
		c.fail(invalid(62006, "tier was changed too recently"))
	default:
		w.tier, w.tierSetAt = tier, c.At
	}
}
