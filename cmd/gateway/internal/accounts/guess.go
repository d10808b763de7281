package accounts

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
)

const (
	// overflowName names the limits, those of Plus, for what goes past Standard's on an unknown tier.
	overflowName = "overflow"
	// receiptTime is how long the receipt of an order is expected for.
	receiptTime = time.Second
)

// guess is what an account's sends have shown of its tier, while nothing else has. Only Plus and
// Premium have a volume quota. Its balance is in the receipts of their orders, all but the one free
// order in 15 s, and never in those of cancels.
type guess struct {
	standard   bool      // two orders close together showed no balance, or the venue throttled a send
	ordered    time.Time // when the latest order was admitted
	noBalance  time.Time // when the latest receipt of one showed no balance
	overflowed time.Time // when a send last went past Standard's limits
}

func spendsQuota(types []consts.TxType) bool {
	return slices.ContainsFunc(types, consts.TxType.SpendsVolumeQuota)
}

// Answered learns from the venue's answer to a send.
func (d *Directory) Answered(send *Send, receipt model.Receipt, refusal error) {
	hasQuota := receipt.VolumeQuota != nil && *receipt.VolumeQuota > 0
	d.mu.Lock()
	a := d.find(send.Key.Account)
	payer, news := a.payer, hasQuota && a.reported <= consts.Standard && d.accounts[a.index] == a
	switch {
	case news:
		a.reported = consts.Plus // whose limits are Premium's
		if payer.reported.HighVolume() {
			a.reported = payer.reported
		}
	case refusal != nil:
		a.standard = a.standard || errors.Is(refusal, model.ErrThrottled)
	case spendsQuota(send.Types):
		a.standard = a.standard || a.used.Sub(a.noBalance) < consts.FreeTxInterval/2
		a.noBalance = a.used
	}
	d.mu.Unlock()
	if errors.Is(refusal, model.ErrThrottled) { // its permit pauses only the limits that admitted it
		d.charged(a, send.payer, spend{throttle: refusal})
	}
	if receipt.SendsLeft != nil {
		payer.SendsLeft(*receipt.SendsLeft)
	}
	if news {
		d.learn(a, "tier", nil)
	}
}

// expectsReceipt reports whether an order is on its way whose receipt may show the tier.
func (s standing) expectsReceipt() bool {
	return s.untested && time.Since(s.ordered) < receiptTime && time.Since(s.overflowed) >= consts.Period
}

// overflow admits a cancel that one of Standard's limits has refused while the tier is unknown, and
// leaves it to the venue to judge. Whatever follows it passes too, since no reserve is left to protect.
func (d *Directory) overflow(ctx context.Context, s standing, send *Send, limit string) (permit budget.Permit, ok bool) {
	full := limit == s.payer.name+"/transactions" || limit == s.payer.name+"/requests" // and not just paused
	if !s.untested || !full || !send.Cancels() && time.Since(s.overflowed) >= consts.Period {
		return permit, false
	}
	tier, limits := Config{}.figures(Stated{}, consts.Plus)
	overflow, err := d.budget.Account(budget.AccountConfig{L1Address: overflowName, Tier: tier, Limits: limits})
	if err == nil {
		permit, err = overflow.TrySendVia(ctx, send.Via, send.priority(), send.Types...)
	}
	if err != nil {
		return permit, false
	}
	sent := spend{types: send.Types}
	sent.chargeTo(s.payer)
	d.charged(s.account, s.payer, sent)
	d.mu.Lock()
	defer d.mu.Unlock()
	s.account.overflowed = time.Now()
	return permit, true
}
