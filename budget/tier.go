package budget

import (
	"maps"
	"slices"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/ratelimit"
)

// AccountConfig names an L1 address and its limits.
type AccountConfig struct {
	L1Address string      // all of its sub-accounts and API keys share the limits
	Tier      consts.Tier // unset means Standard, until some caller states it
	Signer    bool        // the account will trade, so reads must leave room for orders
	// PaysDials charges the account for the Budget's anonymous dials as well, since a dial names no
	// account and the venue may count it against this one. Only the first account to say so pays.
	PaysDials bool
	Limits    AccountLimits
}

// AccountLimits overrides the figures of a tier. Rates are per minute, and zero means the tier's own.
type AccountLimits struct {
	// Requests is Standard's one pool for reads, dials and sends; 60. Other tiers have none.
	Requests int64 `toml:"requests"`
	// ReadWeight is 24,000, or 240,000 on Builder. On Standard it is the same pool in weight: a
	// request costs its weight or ReadWeight/Requests, whichever is more.
	ReadWeight int64 `toml:"read_weight"`
	// ReadBurst is how many ordinary reads may leave at once; 10, or a sixth of a weighted limit.
	ReadBurst int64 `toml:"read_burst"`
	// Sends counts send requests, a batch as one; 4,000 on Plus and Premium, else 60.
	Sends int64 `toml:"sends"`
	// SendBurst is how many sends may leave at once on Plus and Premium; a second's worth, 65.
	// Above a tenth of Sends, it is not shared with other processes.
	SendBurst int64 `toml:"send_burst"`
	// Transactions counts those without a limit in Types; 40. On Plus and Premium, orders and
	// cancels are exempt.
	Transactions int64 `toml:"transactions"`

	// CancelAllReserve is the sends that only a cancel-all may use; 1, or 4 on Plus and Premium.
	CancelAllReserve int64 `toml:"cancel_all_reserve"`
	// CancelReserve is the sends that orders leave, CancelAllReserve included; 4, or 2% on Plus and
	// Premium. [Protective] sends may use a third of the difference between the two.
	CancelReserve int64 `toml:"cancel_reserve"`
	// OrderReserve is what ordinary reads leave for orders and the reads they depend on: on
	// Standard 22 requests once there is a signer, elsewhere a weight of 600.
	OrderReserve int64 `toml:"order_reserve"`

	// Types overrides the limits of the transaction types that have their own, or gives others one.
	Types map[consts.TxType][]consts.Rate `toml:"-"`
	// BatchCountsOnce charges a batch as one transaction of each type. The venue has been seen to count each.
	BatchCountsOnce bool `toml:"batch_counts_once"`
}

// Validate reports a figure that is wrong for the tier or, if that is unset, for every tier.
func (l AccountLimits) Validate(tier consts.Tier) (err error) {
	for t := consts.Standard; tier == 0 && t <= consts.Builder; t++ {
		if l.Validate(t) == nil {
			return nil
		}
	}
	_, err = l.resolve(tier, &Config{Share: 1})
	return err
}

// resolve returns the limits with every default filled in and the share applied, or the first
// figure that is wrong. Sends stays zero on Standard unless it was set.
func (l AccountLimits) resolve(tier consts.Tier, cfg *Config) (AccountLimits, error) {
	r := resolver{share: cfg.Share}
	switch tier {
	case 0, consts.Standard:
		l.resolveStandard(&r)
	case consts.Plus, consts.Premium:
		l.resolveWeighted(&r, consts.ReadWeight)
		r.scaled("Sends", &l.Sends, consts.HighVolumeSends)
		r.fill("CancelAllReserve", &l.CancelAllReserve, min(4, max(l.Sends/50, 1)))
		r.fill("CancelReserve", &l.CancelReserve, max(l.Sends/50, l.CancelAllReserve))
		r.fill("SendBurst", &l.SendBurst, max((l.Sends-l.CancelReserve)/60, 1))
		r.atMost("SendBurst", l.SendBurst, "Sends", l.Sends)
		r.scaled("Transactions", &l.Transactions, consts.DefaultTransactions)
	case consts.Builder:
		weight := int64(consts.BuilderReadWeight)
		if cfg.Robinhood {
			weight = consts.RobinhoodBuilderReadWeight
		}
		l.resolveWeighted(&r, weight)
		r.scaled("Sends", &l.Sends, consts.StandardRequests)
		l.resolveLowVolume(&r, "Sends", l.Sends)
	default:
		r.fail("%v is no tier", tier)
	}
	r.atMost("DialWeight", cfg.Limits.DialWeight, "ReadWeight", l.ReadWeight)
	r.atMost("CancelAllReserve", l.CancelAllReserve, "CancelReserve", l.CancelReserve)
	if l.Sends > 0 {
		r.below("CancelReserve", l.CancelReserve, "Sends", l.Sends)
		r.atMost("Transactions", l.Transactions, "Sends, in full batches,", l.Sends*consts.MaxBatch)
	}
	l.resolveTypes(&r)
	return l, r.err
}

func (l *AccountLimits) resolveStandard(r *resolver) {
	const weightOfRequest = consts.ReadWeight / consts.StandardRequests
	r.fill("Requests", &l.Requests, consts.StandardRequests)
	r.scaled("ReadWeight", &l.ReadWeight, l.Requests*weightOfRequest)
	l.Requests = r.scale(l.Requests)
	r.atMost("Requests", l.Requests, "ReadWeight, at the default weight,", l.ReadWeight/consts.DefaultWeight)
	l.resolveLowVolume(r, "Requests", l.Requests)

	// 22 of 56 is an order every 3 s, with room for the time that each charge is held.
	ordinary := l.Requests - l.CancelReserve
	r.fill("OrderReserve", &l.OrderReserve, ordinary*22/56)
	r.below("OrderReserve", l.OrderReserve, "Requests, less CancelReserve,", ordinary)
	r.fill("ReadBurst", &l.ReadBurst, min(10, l.Requests))
	r.atMost("ReadBurst", l.ReadBurst, "Requests", l.Requests)
	r.scaled("Sends", &l.Sends, 0)
	r.atMost("Sends", l.Sends, "Requests", l.Requests)
	r.atMost("Transactions", l.Transactions, "Requests, in full batches,", l.Requests*consts.MaxBatch)
}

// resolveLowVolume fills in Standard's rules for sending, under the named limit on requests.
func (l *AccountLimits) resolveLowVolume(r *resolver, name string, requests int64) {
	r.scaled("Transactions", &l.Transactions, consts.DefaultTransactions)
	r.fill("CancelAllReserve", &l.CancelAllReserve, 1)
	r.fill("CancelReserve", &l.CancelReserve, max(4, l.CancelAllReserve))
	r.below("CancelReserve", l.CancelReserve, name, requests)
	r.below("CancelReserve", l.CancelReserve, "Transactions", l.Transactions)
	if l.SendBurst != 0 {
		r.fail("SendBurst applies to Plus and Premium alone")
	}
}

func (l *AccountLimits) resolveWeighted(r *resolver, weight int64) {
	if l.Requests != 0 {
		r.fail("Requests applies to Standard alone; set ReadWeight and Sends")
	}
	r.scaled("ReadWeight", &l.ReadWeight, weight)
	r.fill("OrderReserve", &l.OrderReserve, 2*consts.DefaultWeight)
	r.below("OrderReserve", l.OrderReserve, "ReadWeight", l.ReadWeight)
	reads := max(l.ReadWeight/consts.DefaultWeight, 1)
	r.fill("ReadBurst", &l.ReadBurst, max(reads/6, 1))
	r.atMost("ReadBurst", l.ReadBurst, "ReadWeight, at the default weight,", reads)
}

func (l *AccountLimits) resolveTypes(r *resolver) {
	types := consts.TypeLimits()
	for t, rates := range l.Types {
		if len(rates) > 0 {
			types[t] = slices.Clone(rates)
		}
	}
	for _, t := range slices.Sorted(maps.Keys(types)) {
		for i, rate := range types[t] {
			if err := (ratelimit.Quota{Limit: rate.Count, Period: rate.Per}).Validate(); err != nil || rate.Per == 0 {
				r.fail("Types[%d] is %d in %v, want both above zero", t, rate.Count, rate.Per)
			}
			if slices.ContainsFunc(types[t][:i], func(earlier consts.Rate) bool { return earlier.Per == rate.Per }) {
				r.fail("Types[%d] gives %v twice", t, rate.Per)
			}
			types[t][i].Count = r.scale(rate.Count)
		}
	}
	l.Types = types
}
