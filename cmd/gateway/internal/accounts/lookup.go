package accounts

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/internal/wire"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/rest"
)

const (
	lookupsPerMinute = 20          // a third of the IP's requests, at worst
	lookupWait       = time.Second // how long after a look-up began a request may still wait for it
	lookupRetry      = time.Minute
	tierLife         = time.Hour
)

// lookup is the state of an account's look-ups.
type lookup struct {
	done                chan struct{} // closed when the one under way ends; nil if there is none
	began               time.Time
	addressDue, tierDue time.Time
	token               wire.Token          // a client's, held only until the venue has answered it
	badTokenUntil       map[uint8]time.Time // for each key whose token the venue has refused
}

func (a *account) isBad(token wire.Token) bool { return a.used.Before(a.badTokenUntil[token.KeyIndex]) }

// snapshot is an account's state at one moment.
type snapshot struct {
	account     *account
	payer       *address
	goodToken   bool            // the venue is known to take the key's tokens
	tierUnknown bool            // nothing has shown the tier, not even that it is Standard
	lookupDone  <-chan struct{} // nil unless a look-up may change the payer or its tier
	lookupBegan time.Time
	tierClues
}

// use notes that a client named an account, and starts its look-ups.
func (d *Directory) use(index model.AccountIndex, token wire.Token, signs bool) snapshot {
	d.mu.Lock()
	defer d.mu.Unlock()
	a := d.find(index)
	d.startLookups(a, token)
	a.signer = a.signer || signs
	if err := d.noteSigner(a); err != nil {
		d.log.Error().Err(err).Msg("cannot keep room for orders")
	}
	assumed := cmp.Or(a.config.Tier, d.config.Tier, a.tier) == 0
	if assumed && a.answered == nil {
		a.answered = make(chan struct{})
	}
	s := snapshot{account: a, payer: a.payer, lookupBegan: a.began, tierClues: a.tierClues}
	s.goodToken = !assumed && !a.isBad(token)
	s.tierUnknown = assumed && !a.standard && d.accounts[index] == a && !a.payer.tier.HighVolume()
	if assumed || a.payer == d.unknown {
		s.lookupDone = a.done
	}
	return s
}

// awaitLookup waits for a look-up that has only just begun, and reports whether there was one.
func (s *snapshot) awaitLookup(ctx context.Context) bool {
	return s.lookupDone != nil && await(ctx, s.lookupDone, s.lookupBegan.Add(lookupWait))
}

// await waits for done, the deadline or ctx. It reports false if one of the last two had already ended.
func await(ctx context.Context, done <-chan struct{}, deadline time.Time) bool {
	if ctx.Err() != nil || !time.Now().Before(deadline) {
		return false
	}
	select {
	case <-done:
	case <-time.After(time.Until(deadline)):
	case <-ctx.Done():
	}
	return true
}

// SawToken starts the look-ups that a token allows, and charges nothing.
func (d *Directory) SawToken(token wire.Token) {
	if token.Live() {
		d.use(token.Account, token, token.Signs())
	}
}

// SawAccount starts the look-up of an account that is about to send, so that its first order finds
// the right limits.
func (d *Directory) SawAccount(index model.AccountIndex) { d.use(index, wire.Token{}, false) }

// TierChanged looks up the tier of a token's account again.
func (d *Directory) TierChanged(token wire.Token) {
	d.mu.Lock()
	defer d.mu.Unlock()
	a := d.find(token.Account)
	a.tierDue = time.Time{}
	d.startLookups(a, token)
}

// TokenRefused says that the venue refused a read for its token, and so counted it against the IP.
func (d *Directory) TokenRefused(token wire.Token, endpoint consts.Endpoint) {
	d.mu.Lock()
	defer d.mu.Unlock()
	a := d.find(token.Account)
	if !a.isBad(token) {
		d.ip.Record(endpoint)
	}
	if a.badTokenUntil == nil {
		a.badTokenUntil = map[uint8]time.Time{}
	}
	a.badTokenUntil[token.KeyIndex] = a.used.Add(consts.Period)
}

// startLookups starts those that are due. It needs the lock.
func (d *Directory) startLookups(a *account, token wire.Token) {
	// A bot may show its token only once, so one is kept even while a failed look-up waits for its retry.
	wanted := a.tier == 0 || !a.used.Before(a.tierDue)
	if token.Live() && wanted && cmp.Or(a.config.Tier, d.config.Tier) == 0 && !a.isBad(token) {
		a.token = token
	}
	needsAddress := a.knownAddress() == "" && !a.used.Before(a.addressDue)
	if a.done != nil || !needsAddress && !a.needsTier() || d.accounts[a.index] != a || d.ctx.Err() != nil {
		return
	}
	a.done, a.began = make(chan struct{}), a.used
	d.running.Go(func() {
		if needsAddress {
			d.findAddress(a)
		}
		for token, payer := d.nextToken(a); token.Text != ""; token, payer = d.nextToken(a) {
			d.findTier(a, token, payer)
		}
	})
}

func (a *account) needsTier() bool { return a.token.Text != "" && !a.used.Before(a.tierDue) }

// nextToken returns the token to ask for the tier with. If there is none, the look-up is over.
func (d *Directory) nextToken(a *account) (wire.Token, *address) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if a.needsTier() {
		a.tierDue = time.Now().Add(lookupRetry)
		return a.token, a.payer
	}
	close(a.done)
	a.done = nil
	return wire.Token{}, nil
}

func (d *Directory) findAddress(a *account) {
	found, err := ask(d, d.ip, budget.Protective, nil, (*rest.Client).Account, a.index)
	d.mu.Lock()
	defer d.mu.Unlock()
	a.l1Address, a.addressDue = normal(found.L1Address), time.Now().Add(lookupRetry)
	if err == nil && a.l1Address == "" {
		err = errors.New("the venue gave none")
	}
	d.learned(a, "L1 address", err)
}

func (d *Directory) findTier(a *account, token wire.Token, payer *address) {
	once := func(_ context.Context, refused string) (string, error) {
		if refused != "" {
			return "", model.ErrBadToken
		}
		return token.Text, nil
	}
	limits, err := ask(d, payer, budget.Order, once, (*rest.Client).AccountLimits, a.index)
	d.record(a, payer, event{endpoint: consts.AccountLimits})
	bad := errors.Is(err, model.ErrBadToken)
	if bad {
		d.TokenRefused(token, consts.AccountLimits)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case err == nil:
		var tier consts.Tier
		tier, err = limits.Tier()
		a.tier, a.tierDue, a.token = cmp.Or(tier, consts.Standard), time.Now().Add(tierLife), wire.Token{}
	case bad:
		a.tierDue = time.Time{}
		if a.isBad(a.token) { // another key's token need not wait
			a.token = wire.Token{}
		}
	}
	d.learned(a, "tier", err)
}

// learned acts on what has been found out about an account, and logs it. It needs the lock.
func (d *Directory) learned(a *account, what string, err error) {
	if err == nil {
		err = d.assignLimits(a)
	}
	if d.ctx.Err() != nil {
		return
	}
	line, message := d.log.Info(), "found the account's "
	if err != nil {
		line, message = d.log.Warn().Err(err), "cannot find the account's "
	}
	line.Int64("account", int64(a.index)).Str("limits", a.payer.name).Stringer("tier", a.payer.Tier()).Msg(message + what)
}

// ask makes one read about an account. Orders depend on it, so it goes before clients' reads.
func ask[T any](d *Directory, payer *address, p budget.Priority, token rest.TokenFunc,
	read func(*rest.Client, context.Context, model.AccountIndex) (T, error), index model.AccountIndex,
) (reply T, err error) {
	client, err := rest.New(rest.Config{URL: d.venueURL, Account: payer.Account, Token: token, Transport: d.transport, Attempts: 1})
	if err != nil {
		return reply, err
	}
	permit, err := d.lookups.Wait(d.ctx)
	if err != nil {
		return reply, err
	}
	defer permit.Release()
	return read(client, budget.WithPriority(d.ctx, p), index)
}
