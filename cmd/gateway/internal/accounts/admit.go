package accounts

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/cmd/gateway/internal/fair"
	"github.com/paceline/paceline/cmd/gateway/internal/request"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/internal/wire"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/ratelimit"
)

// DialEndpoint is the name under which opening a socket is charged to an address.
const DialEndpoint consts.Endpoint = "stream"

// lookupPatience is how long after a look-up began a request still waits for it.
const lookupPatience = time.Second

// cancelPause is the longest that the budget pauses cancels after a throttle. A cancel waits that
// out, since its bot may not send it again.
const cancelPause = 2 * time.Second

// standing is an account's state at one moment.
type standing struct {
	account  *account
	payer    *address
	trusted  bool            // the venue is known to take the key's tokens
	untested bool            // nothing has shown the tier, not even that it is Standard
	pending  <-chan struct{} // a look-up that may change the payer or its tier
	began    time.Time
	guess
}

// use notes that a client named an account, and starts its look-ups.
func (d *Directory) use(index model.AccountIndex, token wire.Token, signs bool) standing {
	d.mu.Lock()
	defer d.mu.Unlock()
	a := d.find(index)
	d.refresh(a, token)
	a.signer = a.signer || signs
	if err := d.noteSigner(a); err != nil {
		d.log.Error().Err(err).Msg("cannot keep room for orders")
	}
	s := standing{account: a, payer: a.payer, began: a.began, guess: a.guess}
	guessed := cmp.Or(a.stated.Tier, d.config.Tier, a.reported) == 0
	s.trusted = !guessed && !a.doubts(token)
	s.untested = guessed && !a.standard && d.accounts[index] == a && !a.payer.reported.HighVolume()
	if guessed || a.payer == d.unknown {
		s.pending = a.done
	}
	return s
}

// awaitLookup waits for a look-up that has only just begun, and reports whether there was one.
func (s standing) awaitLookup(ctx context.Context) bool {
	left := lookupPatience - time.Since(s.began)
	if s.pending == nil || left <= 0 {
		return false
	}
	select {
	case <-s.pending:
	case <-time.After(left):
	case <-ctx.Done():
	}
	return true
}

// charged notes a request that payer admitted, for the limits that the account may yet move to.
func (d *Directory) charged(a *account, payer *address, s spend) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if a.payer != payer { // it moved while the request waited
		s.chargeTo(a.payer)
	}
	if spendsQuota(s.types) {
		a.ordered = a.used
	}
	if a.knownAddress() == "" {
		a.spent.add(s)
	}
}

// Notice starts the look-ups that a token allows, and charges nothing.
func (d *Directory) Notice(token wire.Token) {
	if token.Live() {
		d.use(token.Account, token, token.Signs())
	}
}

// Expect starts the look-up of an account that is about to send, so that its first order finds the right limits.
func (d *Directory) Expect(index model.AccountIndex) { d.use(index, wire.Token{}, false) }

// Read is a read whose payers are known.
type Read struct {
	directory *Directory
	endpoint  consts.Endpoint
	standing
}

// Read finds who pays for a read. One with a token is charged to the token's address. The venue
// counts one with a bad token against the IP, so that is charged as well unless the token is likely good.
func (d *Directory) Read(ctx context.Context, token wire.Token, endpoint consts.Endpoint) Read {
	if !token.Live() {
		return Read{d, endpoint, standing{payer: d.ip, trusted: true}}
	}
	s := d.use(token.Account, token, token.Signs())
	if s.awaitLookup(ctx) {
		s = d.use(token.Account, token, token.Signs())
	}
	return Read{d, endpoint, s}
}

// Queue names the limits that the read waits for.
func (r Read) Queue() string { return r.payer.name }

// Burst returns the recent reads on those limits.
func (r Read) Burst() *fair.Burst { return &r.payer.reads }

// Delay returns the least time that the read would wait in the budget's queue.
func (r Read) Delay() time.Duration {
	delay := r.payer.ReadDelay(r.endpoint, budget.Normal)
	if !r.trusted {
		delay = max(delay, r.directory.ip.ReadDelay(r.endpoint, budget.Normal))
	}
	return delay
}

// Room returns how many such reads the minute has room for.
func (r Read) Room() int { return r.payer.ReadRoom(r.endpoint) }

// Admit charges the read by way of take, which is [budget.Account.Read] or [budget.Account.TryRead].
func (r Read) Admit(ctx context.Context, p budget.Priority,
	take func(*budget.Account, context.Context, consts.Endpoint, budget.Priority) (budget.Permit, error),
) (permit budget.Permit, err error) {
	var inCase budget.Permit
	if !r.trusted {
		if inCase, err = take(r.directory.ip.Account, ctx, r.endpoint, p); err != nil {
			return permit, err
		}
	}
	if permit, err = take(r.payer.Account, ctx, r.endpoint, p); err != nil {
		inCase.Rollback()
		return permit, err
	}
	inCase.Abandon()
	if r.account != nil {
		r.directory.charged(r.account, r.payer, spend{endpoint: r.endpoint})
	}
	return permit, nil
}

// TurnedDown says that the venue refused a read for its token.
func (d *Directory) TurnedDown(token wire.Token, endpoint consts.Endpoint) {
	d.mu.Lock()
	defer d.mu.Unlock()
	a := d.find(token.Account)
	if !a.doubts(token) {
		d.budget.Anonymous().Record(endpoint)
	}
	if a.doubted == nil {
		a.doubted = map[uint8]time.Time{}
	}
	a.doubted[token.KeyIndex] = a.used.Add(consts.Period)
}

func (a *account) doubts(token wire.Token) bool { return a.used.Before(a.doubted[token.KeyIndex]) }

// Recheck looks up the tier of a token's account again, since it may have changed.
func (d *Directory) Recheck(token wire.Token) {
	d.mu.Lock()
	defer d.mu.Unlock()
	a := d.find(token.Account)
	a.tierDue = time.Time{}
	d.refresh(a, token)
}

// Send is a client's send, on its way to one of the venue's transports.
type Send struct {
	*request.Send
	Client string
	Via    budget.Via

	payer *address // the limits that admitted it
}

func (s *Send) priority() budget.Priority { return budget.Order + budget.Priority(s.Urgency) }

// TrySend admits a send only if that takes no wait at all. If it does not, call [Directory.Send].
func (d *Directory) TrySend(ctx context.Context, send *Send) (budget.Permit, bool) {
	s := d.use(send.Key.Account, wire.Token{}, true)
	if d.needsLookup(s, send) {
		return budget.Permit{}, false
	}
	permit, err := d.admit(ctx, s, send, (*budget.Account).TrySendVia)
	return permit, err == nil
}

// needsLookup reports whether an order should wait for its account's address. That is only while it
// may turn out to be one that has no room, where the order would spend the reserve for cancels.
func (d *Directory) needsLookup(s standing, send *Send) bool {
	if s.pending == nil || s.payer != d.unknown || send.Cancels() {
		return false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, addr := range d.addresses {
		if room, _ := addr.Headroom(); addr != d.unknown && room < len(s.account.spent)+addr.cost(send) {
			return true
		}
	}
	return false
}

// Send admits a send, waiting for room until the deadline. When waiting ends, the send gets one last
// try; when ctx does, it gets none. A cancel waits for no look-up.
//
// If there is no room and the tier is unknown, it calls awaitAnswer, since a receipt may show a higher tier.
func (d *Directory) Send(ctx, waiting context.Context, deadline time.Time, send *Send, awaitAnswer func(context.Context)) (permit budget.Permit, err error) {
	s := d.use(send.Key.Account, wire.Token{}, true)
	full := func() bool {
		s = d.use(send.Key.Account, wire.Token{}, true)
		permit, err = d.admit(ctx, s, send, (*budget.Account).TrySendVia)
		return errors.Is(err, ratelimit.ErrLimited)
	}
	if d.needsLookup(s, send) {
		s.awaitLookup(waiting)
	}
	if !full() {
		return permit, err
	}
	if s.expectsReceipt() {
		if send.SkipsNonce {
			awaitAnswer(waiting)
		} else {
			awaitAnswer(ctx) // a cancel behind it needs its nonce, and is better late than refused
		}
		if !full() {
			return permit, err
		}
	}
	if permit, ok := d.overflow(ctx, s, send, limitOf(err)); ok {
		return permit, nil
	}
	if !send.Cancels() && s.awaitLookup(waiting) && !full() {
		return permit, err
	}
	if send.Cancels() && strings.HasSuffix(limitOf(err), "pause") {
		deadline = deadline.Add(cancelPause)
	}
	waiting, cancel := context.WithDeadline(waiting, deadline)
	defer cancel()
	if permit, late := d.admit(waiting, s, send, (*budget.Account).SendVia); late == nil {
		return permit, nil
	}
	if send.Urgency == wire.Ordinary {
		s.payer.orders.Refused(send.Client, s.payer.cost(send))
	}
	return permit, err // which says how long the wait is
}

// limitOf names the limit that refused a request, if one did.
func limitOf(err error) string {
	if short, ok := errors.AsType[*ratelimit.LimitError](err); ok {
		return short.Limit
	}
	return ""
}

// admit charges a send by way of take, unless it would use room that other clients are owed.
func (d *Directory) admit(ctx context.Context, s standing, send *Send,
	take func(*budget.Account, context.Context, budget.Via, budget.Priority, ...consts.TxType) (budget.Permit, error),
) (budget.Permit, error) {
	shares, rationed := &s.payer.orders, send.Urgency == wire.Ordinary
	cost := s.payer.cost(send)
	var owed int
	if rationed { // a client that only cancels is owed nothing, so it does not ask
		owed = shares.Owed(send.Client)
	}
	if owed > 0 {
		if room, next := s.payer.Headroom(); room < cost+owed {
			return budget.Permit{}, &ratelimit.LimitError{Limit: "fair share", Wait: next, Reason: ratelimit.ErrLimited}
		}
	}
	permit, err := take(s.payer.Account, ctx, send.Via, send.priority(), send.Types...)
	if err == nil {
		if rationed {
			shares.Had(send.Client, cost)
		}
		send.payer = s.payer
		d.charged(s.account, s.payer, spend{types: send.Types})
	}
	return permit, err
}

// cost returns how many single orders a send counts as.
func (addr *address) cost(send *Send) int {
	if addr.Tier().HighVolume() {
		return 1
	}
	return len(send.Types)
}

// Dial charges a socket to every address, since a dial names no account and the venue may count it
// against any that the IP uses. It waits for those that have an account, and then calls open, which
// pays the IP's part.
func (d *Directory) Dial(ctx context.Context, p budget.Priority, open func() error) (err error) {
	payers := d.payers()
	permits := make([]budget.Permit, len(payers))
	for i := 0; i < len(payers) && err == nil; i++ {
		permits[i], err = payers[i].Read(ctx, DialEndpoint, p)
	}
	if err == nil {
		err = open()
	}
	for i := range permits {
		switch {
		case err == nil:
			permits[i].Release()
		case errors.Is(err, model.ErrNotSent):
			permits[i].Rollback()
		default: // a refusal has been reported once already
			permits[i].Abandon()
		}
	}
	if !errors.Is(err, model.ErrNotSent) {
		d.dialled(payers)
	}
	return err
}

func (d *Directory) payers() (payers []*address) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, a := range d.accounts {
		if !slices.Contains(payers, a.payer) {
			payers = append(payers, a.payer)
		}
	}
	return payers
}

// dialled keeps a dial for the addresses that have not paid for it, now and to come.
func (d *Directory) dialled(paid []*address) {
	d.mu.Lock()
	defer d.mu.Unlock()
	dial := spend{endpoint: DialEndpoint}
	d.dials.add(dial)
	for _, addr := range d.addresses {
		if !slices.Contains(paid, addr) {
			dial.chargeTo(addr)
		}
	}
}
