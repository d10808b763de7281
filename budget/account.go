package budget

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strings"
	"sync/atomic"
	"time"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/ratelimit"
)

// Account holds the limits of one L1 address, or of the IP's anonymous requests. It is safe for
// concurrent use.
//
// Its admissions wait in the Budget's queue, and fail at once if the context's deadline cannot be
// met. Their errors match [model.ErrNotSent], and wrap a [*ratelimit.LimitError] or the context's.
type Account struct {
	budget  *Budget
	name    string
	classes atomic.Pointer[accountClasses]
	volume  Volume

	// Under the Budget's lock.
	config  AccountConfig // as stated
	buckets map[string]*bucket
}

// Account returns the limits of an L1 address, and makes them on the first call. Later calls may
// state a tier where none was, with its limits, or add a signer. To contradict what was stated is
// an [ErrConflict].
func (b *Budget) Account(config AccountConfig) (*Account, error) {
	config.L1Address = normalAddress(config.L1Address)
	if config.L1Address == "" || config.L1Address == b.anonymous.name {
		return nil, errors.New("an account needs its L1 address")
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	a := b.accounts[config.L1Address]
	if a == nil {
		a = &Account{budget: b, name: config.L1Address}
	}
	config, err := a.config.merge(config)
	if err == nil && !reflect.DeepEqual(config, a.config) {
		err = a.configure(config)
	}
	if err != nil {
		return nil, fmt.Errorf("account %q: %w", a.name, err)
	}
	b.accounts[a.name] = a
	if config.PaysDials {
		b.dialPayer.CompareAndSwap(nil, a)
	}
	return a, nil
}

// FindAccount returns the account of an L1 address, if it exists and its tier has been stated.
func (b *Budget) FindAccount(l1Address string) (*Account, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if a := b.accounts[normalAddress(l1Address)]; a != nil && a.config.Tier != 0 {
		return a, true
	}
	return nil, false
}

func normalAddress(l1Address string) string { return strings.ToLower(strings.TrimSpace(l1Address)) }

// merge returns what holds once a second caller has stated next.
func (c AccountConfig) merge(next AccountConfig) (AccountConfig, error) {
	var none AccountLimits
	switch {
	case c.Tier != 0 && next.Tier != 0 && c.Tier != next.Tier:
		return c, fmt.Errorf("%w: its tier is %v, not %v", ErrConflict, c.Tier, next.Tier)
	case reflect.DeepEqual(next.Limits, none):
		next.Limits = c.Limits
	case (c.Tier != 0 || !reflect.DeepEqual(c.Limits, none)) && !reflect.DeepEqual(c.Limits, next.Limits):
		return c, fmt.Errorf("%w: it already has other limits", ErrConflict)
	}
	next.Tier, next.Signer = cmp.Or(next.Tier, c.Tier), next.Signer || c.Signer
	return next, nil
}

// Configure changes the tier and figures of a live account, and keeps what was spent. An unset tier
// stays as it is. On an error nothing changes. Anonymous requests follow [Budget.Configure] instead.
func (a *Account) Configure(tier consts.Tier, limits AccountLimits) error {
	if a == a.budget.anonymous {
		return errors.New("the limits of anonymous requests are part of the Budget's")
	}
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	config := a.config
	config.Tier, config.Limits = cmp.Or(tier, config.Tier), limits
	return a.configure(config)
}

// Budget returns the Budget that the account belongs to.
func (a *Account) Budget() *Budget { return a.budget }

// Tier returns the tier whose limits apply.
func (a *Account) Tier() consts.Tier { return a.classes.Load().tier }

// Limits returns the stated figures in force, with the defaults filled in and the share applied.
func (a *Account) Limits() AccountLimits {
	limits := a.classes.Load().limits
	limits.Types = maps.Clone(limits.Types)
	return limits
}

// Read admits one REST call that is not a send, and that carries the account's token if it has one.
func (a *Account) Read(ctx context.Context, endpoint consts.Endpoint, p Priority) (Permit, error) {
	classes := a.classes.Load()
	return classes.read.at(p).admitHTTP(ctx, classes.cost(endpoint), true)
}

// Dial admits the opening of one socket, which costs both the IP and the account a request.
func (a *Account) Dial(ctx context.Context) (Permit, error) {
	if a == a.budget.anonymous {
		a = cmp.Or(a.budget.dialPayer.Load(), a)
	}
	return a.classes.Load().dial.admitHTTP(ctx, 1, true)
}

// Record charges reads that have already been made.
func (a *Account) Record(endpoints ...consts.Endpoint) {
	classes := a.classes.Load()
	for _, endpoint := range endpoints {
		permit := classes.read.at(Order).force(classes.cost(endpoint))
		permit.Release()
	}
}

// RecordIfRoom charges reads that the venue may or may not have counted against this account. It charges only
// what fits outside the reserve for cancels, which is too valuable to spend on a guess.
func (a *Account) RecordIfRoom(endpoints ...consts.Endpoint) {
	classes := a.classes.Load()
	for _, endpoint := range endpoints {
		if permit, err := classes.read.at(Order).admit(context.Background(), classes.cost(endpoint), false); err == nil {
			permit.Release()
		}
	}
}

// RecordSend charges a send that has already left.
func (a *Account) RecordSend(types ...consts.TxType) error {
	c, n, err := a.sendClass(Order, HTTP, types)
	if err == nil {
		permit := c.force(n)
		permit.Release()
	}
	return err
}

// Send admits one request, by either transport, that carries transactions of the given types.
// Take the nonces and sign after it returns, so that nothing goes stale in the queue.
func (a *Account) Send(ctx context.Context, p Priority, types ...consts.TxType) (permit Permit, err error) {
	err = a.send(ctx, &permit, p, HTTP, types, true)
	return
}

// TrySend is [Account.Send] without the wait.
func (a *Account) TrySend(ctx context.Context, p Priority, types ...consts.TxType) (permit Permit, err error) {
	err = a.send(ctx, &permit, p, HTTP, types, false)
	return
}

// Via is the transport of a send.
type Via uint8

// The transports.
const (
	HTTP   Via = iota
	Socket     // one that is already open
)

// SendVia is [Account.Send] for a caller that has chosen its transport. On a socket, a send of [Protective]
// priority or above does not wait out the firewall's ban.
func (a *Account) SendVia(ctx context.Context, via Via, p Priority, types ...consts.TxType) (permit Permit, err error) {
	err = a.send(ctx, &permit, p, via, types, true)
	return
}

// TrySendVia is [Account.SendVia] without the wait.
func (a *Account) TrySendVia(ctx context.Context, via Via, p Priority, types ...consts.TxType) (permit Permit, err error) {
	err = a.send(ctx, &permit, p, via, types, false)
	return
}

// SendsLeft reports how many sends the venue says remain in the rolling minute. If this process counts more,
// others have spent the difference, and it is charged here. We cannot tell when those sends will expire, so
// the reserves are never charged, and cancels and heartbeats do not wait for them.
func (a *Account) SendsLeft(left int64) {
	t := a.classes.Load()
	if !t.tier.HighVolume() {
		return
	}
	t.sends.update(func(now ratelimit.Instant) {
		if unseen := (ratelimit.Charge{N: t.sends.window.Remaining(now, "") - max(left, t.limits.CancelReserve)}); unseen.N > 0 {
			for _, w := range [...]*ratelimit.Window{t.sends.window, t.sends.unseen} {
				w.Take(now, unseen)
				w.Settle(now, unseen, ratelimit.Outcome{Sent: true})
			}
		}
	})
}

func (a *Account) send(ctx context.Context, permit *Permit, p Priority, via Via, types []consts.TxType, wait bool) error {
	for {
		tier := a.Tier()
		c, n, err := a.sendClass(p, min(via, Socket), types)
		if err != nil {
			return model.NotSent(err)
		}
		permit.ignoresLearned = p >= Cancel || p == Protective && (types[0] == consts.TxCancelAll || types[0] == consts.TxCancelOrder)
		if err = c.admitInto(ctx, permit, n, wait); err != nil || a.Tier() == tier {
			return err
		}
		permit.Rollback() // the tier changed while it waited, and the new one counts sends elsewhere
	}
}

// Interchangeable reports whether the type has no limit of its own, so that a permit for it can carry any
// other such type. That is true of orders, modifies and cancels, unless [AccountLimits.Types] names them.
func (a *Account) Interchangeable(t consts.TxType) bool {
	return t.Trades() && !a.classes.Load().ownRate[t]
}

// Headroom returns how many single orders could leave now and, if none, the least time until one can.
func (a *Account) Headroom() (orders int, next time.Duration) {
	c, n, err := a.sendClass(Order, HTTP, []consts.TxType{consts.TxCreateOrder})
	if err != nil {
		return 0, ratelimit.Never
	}
	gate := c.gate.For("", n)
	left := gate.Remaining()
	if left == 0 {
		next = gate.Delay()
	}
	if d := a.budget.disk; d != nil {
		shared, wait := d.headroom(c, n)
		left, next = min(left, shared), max(next, wait)
	}
	return int(left), next
}
