package accounts

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/cmd/gateway/internal/wire"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/ratelimit"
)

// DialEndpoint is the name under which opening a socket is charged to an address.
const DialEndpoint consts.Endpoint = "stream"

// readPatience is how long after a look-up began a read still waits for it.
const readPatience = time.Second

// errShare refuses an order for the sake of other clients. When they will have caught up depends
// on them, so its wait is a guess.
var errShare = &ratelimit.LimitError{Limit: "fair share", Wait: time.Second, Reason: ratelimit.ErrLimited}

// standing is an account's state at one moment.
type standing struct {
	account *account
	payer   *address
	trusted bool            // the venue is known to take the key's tokens
	pending <-chan struct{} // a look-up that may change the payer or its tier
	began   time.Time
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
	s := standing{account: a, payer: a.payer, began: a.began}
	tierKnown := cmp.Or(a.stated.Tier, d.config.Tier, a.reported) != 0
	s.trusted = tierKnown && !a.doubts(token)
	if !tierKnown || a.payer == d.unknown {
		s.pending = a.done
	}
	return s
}

// await is use, after a wait for a look-up that began less than patience ago.
func (d *Directory) await(ctx context.Context, patience time.Duration, index model.AccountIndex, token wire.Token, signs bool) standing {
	s := d.use(index, token, signs)
	if s.pending == nil || time.Since(s.began) >= patience {
		return s
	}
	select {
	case <-s.pending:
	case <-time.After(patience - time.Since(s.began)):
	case <-ctx.Done():
	}
	return d.use(index, token, signs)
}

// charged notes a request that payer admitted, for the limits that the account may yet move to.
func (d *Directory) charged(a *account, payer *address, s spend) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if a.payer != payer { // it moved while the request waited
		s.chargeTo(a.payer)
	}
	if a.knownAddress() == "" {
		a.spent.add(s)
	}
}

// Notice starts the look-ups that a token allows, and charges nothing.
func (d *Directory) Notice(token wire.Token) {
	if token.Text != "" {
		d.use(token.Key.Account, token, token.Signs())
	}
}

// Read admits a read. One with a token is charged to the token's address. The venue counts one
// with a bad token against the IP, so that is charged as well unless the token is likely good.
func (d *Directory) Read(ctx context.Context, token wire.Token, endpoint consts.Endpoint) (budget.Permit, error) {
	ip := d.budget.Anonymous()
	if token.Text == "" {
		return ip.Read(ctx, endpoint, budget.Normal)
	}
	s := d.await(ctx, readPatience, token.Key.Account, token, token.Signs())
	var inCase budget.Permit
	if !s.trusted {
		var err error
		if inCase, err = ip.Read(ctx, endpoint, budget.Normal); err != nil {
			return budget.Permit{}, err
		}
	}
	permit, err := s.payer.Read(ctx, endpoint, budget.Normal)
	if err != nil {
		inCase.Rollback()
		return permit, err
	}
	inCase.Abandon()
	d.charged(s.account, s.payer, spend{endpoint: endpoint})
	return permit, nil
}

// ReadDelay returns the error that a read would get by the context's deadline, or nil. It charges nothing.
func (d *Directory) ReadDelay(ctx context.Context, token wire.Token, endpoint consts.Endpoint) error {
	payer := d.budget.Anonymous()
	if token.Text != "" {
		payer = d.use(token.Key.Account, token, token.Signs()).payer.Account
	}
	permit, err := payer.Read(ctx, endpoint, budget.Normal)
	permit.Rollback()
	return err
}

// TurnedDown says that the venue refused a read for its token.
func (d *Directory) TurnedDown(token wire.Token, endpoint consts.Endpoint) {
	d.mu.Lock()
	defer d.mu.Unlock()
	a := d.find(token.Key.Account)
	if !a.doubts(token) {
		d.budget.Anonymous().Record(endpoint)
	}
	if a.doubted == nil {
		a.doubted = map[uint8]time.Time{}
	}
	a.doubted[token.Key.Index] = a.used.Add(consts.Period)
}

func (a *account) doubts(token wire.Token) bool { return a.used.Before(a.doubted[token.Key.Index]) }

// Recheck looks up the tier of a token's account again, since it may have changed.
func (d *Directory) Recheck(token wire.Token) {
	d.mu.Lock()
	defer d.mu.Unlock()
	a := d.find(token.Key.Account)
	a.tierDue = time.Time{}
	d.refresh(a, token)
}

// Send admits a client's send by the context's deadline. At most half of that time goes to a look-up.
func (d *Directory) Send(ctx context.Context, client string, send wire.Send) (budget.Permit, error) {
	deadline, _ := ctx.Deadline()
	s := d.await(ctx, time.Until(deadline)/2, send.Key.Account, wire.Token{}, true)
	permit, err := s.payer.Send(ctx, send.Priority, send.Types...)
	if err == nil {
		return d.share(s, client, send, permit)
	}
	if s.payer.rations(send) {
		s.payer.orders.Refused(client, len(send.Types))
		d.warnOfGuess(s.account)
	}
	return permit, err
}

// warnOfGuess says, once, that an account's orders are refused on a tier that nobody has confirmed.
func (d *Directory) warnOfGuess(a *account) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if addr := a.payer; !addr.warned && cmp.Or(d.statedFor(addr).Tier, d.config.Tier, addr.reported) == 0 {
		addr.warned = true
		d.log.Warn().Int64("account", int64(a.index)).
			Msg("holding the account to Standard's limits, as no token has shown another tier; to lift them, state its tier in the settings")
	}
}

// TrySend admits a send only if that takes no wait at all. If it does not, call [Directory.Send].
func (d *Directory) TrySend(ctx context.Context, client string, send wire.Send) (budget.Permit, bool) {
	s := d.use(send.Key.Account, wire.Token{}, true)
	if s.pending != nil {
		return budget.Permit{}, false
	}
	permit, err := s.payer.TrySend(ctx, send.Priority, send.Types...)
	if err == nil {
		permit, err = d.share(s, client, send, permit)
	}
	return permit, err == nil
}

// SendDelay returns the error that a send would get if it could not wait, or nil. It charges nothing.
func (d *Directory) SendDelay(ctx context.Context, send wire.Send) error {
	permit, err := d.use(send.Key.Account, wire.Token{}, true).payer.TrySend(ctx, send.Priority, send.Types...)
	permit.Rollback()
	return err
}

// rations reports whether the send needs a fair share. On Plus and Premium, room comes back many
// times within a send's wait, so the budget's queue is fair enough.
func (addr *address) rations(send wire.Send) bool {
	return send.Priority == budget.Order && !addr.Tier().HighVolume()
}

// share gives a permit back if it takes room that other clients are owed.
func (d *Directory) share(s standing, client string, send wire.Send, permit budget.Permit) (budget.Permit, error) {
	room := func() int {
		orders, _ := s.payer.Headroom()
		return orders
	}
	if s.payer.rations(send) && !s.payer.orders.Allow(client, len(send.Types), room) {
		permit.Rollback()
		return permit, errShare
	}
	d.charged(s.account, s.payer, spend{types: send.Types})
	return permit, nil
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
