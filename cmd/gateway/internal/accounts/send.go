package accounts

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/cmd/gateway/internal/request"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/internal/wire"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/ratelimit"
)

const (
	// cancelPause is the longest that the budget pauses cancels after a throttle. A cancel waits that
	// out, since its bot may not send it again.
	cancelPause = 2 * time.Second
	// receiptTime is how long the receipt of an order is expected for.
	receiptTime = time.Second
	// overflowName names the limits, those of Plus, for what goes past Standard's on an unknown tier.
	overflowName = "overflow"
)

// tierClues is what an account's sends have shown of its tier, while nothing else has. Only Plus and
// Premium have a volume quota. Its balance is in the receipts of their orders, except for one free
// order every 15 s, and never in those of cancels.
type tierClues struct {
	standard   bool          // two orders close together showed no balance, or the venue throttled a send
	ordered    time.Time     // when the latest order was admitted
	unanswered int           // orders whose receipts are expected
	answered   chan struct{} // closed by the next answer
	noBalance  time.Time     // when the latest receipt of one showed no balance
	overflowed time.Time     // when a send last went past Standard's limits
}

func spendsQuota(types []consts.TxType) bool {
	return slices.ContainsFunc(types, consts.TxType.SpendsVolumeQuota)
}

// Send is a client's send, on its way to one of the venue's transports.
type Send struct {
	*request.Send
	Client string
	Via    budget.Via

	snapshot // of its account, when it last asked for room
}

func (s *Send) priority() budget.Priority { return budget.Order + budget.Priority(s.Urgency) }

// cost returns how many single orders the send counts as on an address.
func (s *Send) cost(addr *address) int {
	if addr.Tier().HighVolume() {
		return 1
	}
	return len(s.Types)
}

// TrySend admits a send only if that takes no wait at all. If it does not, call [Directory.Send].
func (d *Directory) TrySend(ctx context.Context, s *Send) (budget.Permit, bool) {
	s.snapshot = d.use(s.Key.Account, wire.Token{}, true)
	if d.needsAddress(s) {
		return budget.Permit{}, false
	}
	permit, err := d.admit(ctx, s, (*budget.Account).TrySendVia)
	return permit, err == nil
}

// needsAddress reports whether an order should wait for its account's address to be looked up. It does
// only if that may be an address without room, where the order would spend the reserve for cancels.
func (d *Directory) needsAddress(s *Send) bool {
	if s.lookupDone == nil || s.payer != d.unknown || s.Cancels() {
		return false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, addr := range d.addresses {
		if room, _ := addr.Headroom(); addr != d.unknown && room < len(s.account.history)+s.cost(addr) {
			return true
		}
	}
	return d.remote // another machine may have spent an address that this one has not met
}

// Send admits a send, waiting for room until the deadline. When waiting ends, the send gets one last
// try; when ctx does, it gets none. A cancel waits for no look-up.
//
// If there is no room and the tier is unknown, it waits for receipts, since one may show a higher tier.
func (d *Directory) Send(ctx, waiting context.Context, deadline time.Time, s *Send) (permit budget.Permit, err error) {
	decided := func() bool {
		s.snapshot = d.use(s.Key.Account, wire.Token{}, true)
		permit, err = d.admit(ctx, s, (*budget.Account).TrySendVia)
		return !errors.Is(err, ratelimit.ErrLimited)
	}
	s.snapshot = d.use(s.Key.Account, wire.Token{}, true)
	if d.needsAddress(s) {
		s.awaitLookup(waiting)
	}
	if decided() {
		return permit, err
	}
	forReceipts := waiting
	if !s.SkipsNonce {
		forReceipts = ctx // a cancel behind it needs its nonce, and is better late than refused
	}
	for until := s.ordered.Add(receiptTime); s.expectsReceipt() && await(forReceipts, s.answered, until); {
		if decided() {
			return permit, err
		}
	}
	if permit, ok := d.overflow(ctx, s, limitOf(err)); ok {
		return permit, nil
	}
	if !s.Cancels() && s.awaitLookup(waiting) && decided() {
		return permit, err
	}
	if s.Cancels() && strings.HasSuffix(limitOf(err), "pause") {
		deadline = deadline.Add(cancelPause)
	}
	waiting, cancel := context.WithDeadline(waiting, deadline)
	defer cancel()
	if permit, late := d.admit(waiting, s, (*budget.Account).SendVia); late == nil {
		return permit, nil
	}
	if s.Urgency == wire.Ordinary {
		s.payer.orders.Refused(s.Client, s.cost(s.payer))
	}
	return permit, err // which says how long the wait is
}

func (s *snapshot) expectsReceipt() bool {
	return s.tierUnknown && s.unanswered > 0 && time.Since(s.overflowed) >= consts.Period
}

// limitOf names the limit that refused a request, if one did.
func limitOf(err error) string {
	if short, ok := errors.AsType[*ratelimit.LimitError](err); ok {
		return short.Limit
	}
	return ""
}

// admit charges a send by way of take, unless it would use room that other clients are owed.
func (d *Directory) admit(ctx context.Context, s *Send,
	take func(*budget.Account, context.Context, budget.Via, budget.Priority, ...consts.TxType) (budget.Permit, error),
) (budget.Permit, error) {
	shared, cost := s.Urgency == wire.Ordinary, s.cost(s.payer) // the reserves are first come, first served
	if shared {
		if owed := s.payer.orders.Owed(s.Client); owed > 0 {
			if room, next := s.payer.Headroom(); room < cost+owed {
				return budget.Permit{}, &ratelimit.LimitError{Limit: "fair share", Wait: next, Reason: ratelimit.ErrLimited}
			}
		}
	}
	permit, err := take(s.payer.Account, ctx, s.Via, s.priority(), s.Types...)
	if err == nil {
		if shared {
			s.payer.orders.Had(s.Client, cost)
		}
		d.record(s.account, s.payer, event{types: s.Types})
	}
	return permit, err
}

// overflow admits a cancel that one of Standard's limits has refused while the tier is unknown, and
// leaves it to the venue to judge. Whatever follows it passes too, since no reserve is left to protect.
func (d *Directory) overflow(ctx context.Context, s *Send, limit string) (permit budget.Permit, ok bool) {
	full := limit == s.payer.name+"/transactions" || limit == s.payer.name+"/requests" // and not just paused
	if !s.tierUnknown || !full || !s.Cancels() && time.Since(s.overflowed) >= consts.Period {
		return permit, false
	}
	tier, limits := Config{}.limitsFor(AccountConfig{}, consts.Plus)
	overflow, err := d.budget.Account(budget.AccountConfig{L1Address: overflowName, Tier: tier, Limits: limits})
	if err == nil {
		permit, err = overflow.TrySendVia(ctx, s.Via, s.priority(), s.Types...)
	}
	if err != nil {
		return permit, false
	}
	s.payer = nil // so that the account's own limits hear of the send, and of any throttle
	d.record(s.account, s.payer, event{types: s.Types})
	d.mu.Lock()
	defer d.mu.Unlock()
	s.account.overflowed = time.Now()
	return permit, true
}

// Answered learns from the venue's answer to a send.
func (d *Directory) Answered(s *Send, receipt model.Receipt, refusal error) {
	throttled := errors.Is(refusal, model.ErrThrottled)
	if throttled { // its permit pauses only the limits that admitted it
		d.record(s.account, s.payer, event{throttle: refusal})
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	a := d.find(s.Key.Account)
	if spendsQuota(s.Types) {
		a.unanswered = max(a.unanswered-1, 0)
	}
	if a.answered != nil {
		close(a.answered)
		a.answered = nil
	}
	if receipt.SendsLeft != nil {
		a.payer.SendsLeft(*receipt.SendsLeft)
	}
	switch hasQuota := receipt.VolumeQuota != nil && *receipt.VolumeQuota > 0; {
	case hasQuota && a.tier <= consts.Standard && d.accounts[a.index] == a:
		a.tier = consts.Plus // whose limits are Premium's
		if a.payer.tier.HighVolume() {
			a.tier = a.payer.tier
		}
		d.learned(a, "tier", nil)
	case refusal != nil:
		a.standard = a.standard || throttled
	case spendsQuota(s.Types):
		a.standard = a.standard || a.used.Sub(a.noBalance) < consts.FreeTxInterval/2
		a.noBalance = a.used
	}
}
