package lightertest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/paceline/paceline/venue/lighter/lightertest/internal/meter"
)

// readMeters count an IP's or an address's reads both ways.
type readMeters struct{ requests, weight meter.Meter }

// ipState is what the one IP address has spent.
type ipState struct {
	reads                             readMeters
	dials, messages, second, refusals meter.Meter
	bannedUntil                       time.Time
	banInjected                       bool
	upgrading, lastSocket             int
}

// A wallet is an L1 address: what its accounts share.
type wallet struct {
	address      string
	tier         Tier
	reads        readMeters
	sends        meter.Meter
	transactions meter.Meter
	types        map[int]*meter.Meter
	quota        int64
	unrewarded   int64 // traded value, in millionths of a USDC, that has yet to earn quota
	freeTxAt     time.Time
	tierSetAt    time.Time
}

func (w *wallet) hasQuota() bool { return w.tier == Plus || w.tier == Premium }

// A claim is what a request needs of one limit.
type claim struct {
	meter  *meter.Meter
	rule   meter.Rule
	cost   int
	reason Reason
}

func (v *Venue) perMinute(limit int, neighbour float64) meter.Rule {
	return meter.Rule{Algorithm: meter.Algorithm(v.cfg.Algorithm), Limit: limit, Period: time.Minute, Neighbour: neighbour}
}

// take charges all the claims, or returns the first that does not fit.
func (v *Venue) take(now time.Time, claims ...claim) (short *claim) {
	for i, c := range claims {
		if c.rule.Limit > 0 && !c.meter.Fits(c.rule, now, c.cost) && short == nil {
			short = &claims[i]
		}
	}
	if short == nil || v.limits.ChargeRefused {
		for _, c := range claims {
			if c.rule.Limit > 0 {
				c.meter.Charge(c.rule, now, c.cost)
			}
		}
	}
	return short
}

func (v *Venue) readClaims(m *readMeters, l *TierLimits, endpoint string, reason Reason) []claim {
	weight := cmp.Or(v.limits.Weights[endpoint], 300)
	if _, own := v.limits.Weights[endpoint]; !own && strings.HasPrefix(endpoint, "referral/") {
		weight = 3000
	}
	return []claim{
		{&m.requests, v.perMinute(l.Requests, v.limits.Neighbour.Reads), 1, reason},
		{&m.weight, v.perMinute(l.ReadWeight, v.limits.Neighbour.Reads), weight, reason},
	}
}

// admitRead charges a read to the address of its token, or without a good one to the IP.
func (v *Venue) admitRead(r Request, caller *account) *refusal {
	meters, limits := &v.ip.reads, &v.limits.Anonymous
	if caller != nil {
		meters, limits = &caller.wallet.reads, v.limits.of(caller.wallet.tier)
	}
	if v.take(r.At, v.readClaims(meters, limits, r.Name, ReadLimit)...) != nil {
		return refuse(ReadLimit, codeThrottled, tooManyRequests)
	}
	return nil
}

func (v *Venue) admitDial(r Request) *refusal {
	owner := v.roster[0].wallet
	claims := append(v.readClaims(&v.ip.reads, &v.limits.Anonymous, r.Name, DialLimit),
		claim{&v.ip.dials, v.perMinute(v.limits.Dials, 0), 1, DialLimit})
	claims = append(claims, v.readClaims(&owner.reads, v.limits.of(owner.tier), r.Name, DialLimit)...)
	switch {
	case v.take(r.At, claims...) != nil:
		return refuse(DialLimit, codeThrottled, tooManyRequests)
	case exceeds(len(v.sockets)+v.ip.upgrading+1, v.limits.Connections):
		return errConnections
	}
	return nil
}

func (v *Venue) admitFrame(r Request) *refusal {
	switch {
	case v.take(r.At,
		claim{&v.ip.messages, v.perMinute(v.limits.Messages, v.limits.Neighbour.Messages), 1, MessageLimit},
		claim{&v.ip.second, meter.Rule{Limit: v.limits.MessagesPerSecond, Period: time.Second}, 1, MessageLimit},
	) != nil:
		return errMessages
	case r.Kind != Pong && exceeds(v.stats.Inflight+1, v.limits.Inflight):
		return errInflight
	}
	return nil
}

// admitSend charges a send to the address of the account that it names.
func (v *Venue) admitSend(r Request) *refusal {
	if len(r.Txs) == 0 || v.accounts[r.Txs[0].Account] == nil {
		return nil // there is nobody to charge, and it will be refused as invalid
	}
	w := v.accounts[r.Txs[0].Account].wallet
	l := v.limits.of(w.tier)
	claims := []claim{
		{&w.reads.requests, v.perMinute(l.Requests, v.limits.Neighbour.Reads), 1, SendLimit},
		{&w.sends, v.perMinute(l.Sends, v.limits.Neighbour.Sends), 1, SendLimit},
	}
	for _, tx := range r.Txs {
		c := claim{&w.transactions, v.perMinute(l.Transactions, 0), 1, TypeLimit}
		if rate, own := v.limits.Types[tx.Type]; own {
			if w.types[tx.Type] == nil {
				w.types[tx.Type] = new(meter.Meter)
			}
			c.meter, c.rule.Limit, c.rule.Period = w.types[tx.Type], rate.Count, rate.Period
		} else if w.hasQuota() && (tx.spendsQuota() || tx.Type == TxCancel) {
			continue
		}
		if i := slices.IndexFunc(claims, func(have claim) bool { return have.meter == c.meter }); i >= 0 {
			claims[i].cost++
		} else {
			claims = append(claims, c)
		}
	}
	short := v.take(r.At, claims...)
	if short == nil {
		return nil
	}
	return refuse(short.reason, codeThrottled, fmt.Sprintf("%s: L1Address ratelimit reached %s: %d requests per %.0f second is allowed",
		tooManyRequests, w.address, short.rule.Limit, short.rule.Period.Seconds()))
}

// firewall stands before admit, which gives the API server's verdict on an HTTP request.
func (v *Venue) firewall(now time.Time, admit func() *refusal) *refusal {
	if now.Before(v.ip.bannedUntil) {
		v.ip.bannedUntil = now.Add(v.limits.Ban)
		banned := *errFirewall
		banned.injected = v.ip.banInjected
		return &banned
	}
	throttle := admit()
	if throttle != nil && v.take(now, claim{meter: &v.ip.refusals, rule: v.perMinute(v.limits.BanAfter, 0), cost: 1}) != nil {
		v.ip.bannedUntil, v.ip.banInjected = now.Add(v.limits.Ban), false
		return errFirewall
	}
	return throttle
}
