package accounts

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/cmd/gateway/internal/wire"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/rest"
)

const (
	lookupsPerMinute = 20 // a third of the IP's requests, at worst
	lookupRetry      = time.Minute
	tierLife         = time.Hour
)

// lookup is the state of an account's look-ups.
type lookup struct {
	done                chan struct{} // closed when the one under way ends; nil if there is none
	began               time.Time
	addressDue, tierDue time.Time
	token               wire.Token // a client's, held only until it has been used to ask for the tier
}

// refresh starts the look-ups that are due. It needs the lock.
func (d *Directory) refresh(a *account, token wire.Token) {
	if token.Text != "" && cmp.Or(a.stated.Tier, d.config.Tier) == 0 && !a.used.Before(a.tierDue) {
		a.token, a.tierDue = token, a.used.Add(lookupRetry)
	}
	needsAddress := a.knownAddress() == "" && !a.used.Before(a.addressDue)
	if a.done != nil || !needsAddress && a.token.Text == "" || d.accounts[a.index] != a || d.ctx.Err() != nil {
		return
	}
	a.done, a.began = make(chan struct{}), a.used
	d.running.Go(func() {
		if needsAddress {
			d.learn(a, "L1 address", d.findAddress(a))
		}
		for token, payer := d.nextToken(a); token.Text != ""; token, payer = d.nextToken(a) {
			d.learn(a, "tier", d.findTier(a, token, payer))
		}
	})
}

// nextToken takes the token that waits to be used. If there is none, the look-up is over.
func (d *Directory) nextToken(a *account) (token wire.Token, payer *address) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if token, a.token = a.token, (wire.Token{}); token.Text == "" {
		close(a.done)
		a.done = nil
	}
	return token, a.payer
}

func (d *Directory) learn(a *account, what string, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err == nil {
		err = d.place(a)
	}
	if d.ctx.Err() != nil {
		return
	}
	event, message := d.log.Info(), "found the account's "
	if err != nil {
		event, message = d.log.Warn().Err(err), "cannot find the account's "
	}
	event.Int64("account", int64(a.index)).Str("limits", a.payer.name).Stringer("tier", a.payer.Tier()).Msg(message + what)
}

func (d *Directory) findAddress(a *account) error {
	found, err := ask(d, d.budget.Anonymous(), nil, (*rest.Client).Account, a.index)
	if err == nil && normal(found.L1Address) == "" {
		err = errors.New("the venue gave none")
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	a.l1Address, a.addressDue = normal(found.L1Address), time.Now().Add(lookupRetry)
	return err
}

func (d *Directory) findTier(a *account, token wire.Token, payer *address) error {
	once := func(_ context.Context, refused string) (string, error) {
		if refused != "" {
			return "", model.ErrBadToken
		}
		return token.Text, nil
	}
	limits, err := ask(d, payer.Account, once, (*rest.Client).AccountLimits, a.index)
	d.charged(a, payer, spend{endpoint: consts.AccountLimits})
	if errors.Is(err, model.ErrBadToken) {
		d.TurnedDown(token, consts.AccountLimits)
	}
	if err != nil {
		return err
	}
	tier, err := limits.Tier()
	d.mu.Lock()
	defer d.mu.Unlock()
	a.reported, a.tierDue = cmp.Or(tier, consts.Standard), time.Now().Add(tierLife)
	return err
}

// ask makes one read about an account. Orders depend on it, so it goes before clients' reads.
func ask[T any](d *Directory, payer *budget.Account, token rest.TokenFunc,
	read func(*rest.Client, context.Context, model.AccountIndex) (T, error), index model.AccountIndex,
) (reply T, err error) {
	client, err := rest.New(rest.Config{URL: d.venueURL, Account: payer, Token: token, Transport: d.transport, Attempts: 1})
	if err != nil {
		return reply, err
	}
	permit, err := d.lookups.Wait(d.ctx)
	if err != nil {
		return reply, err
	}
	defer permit.Release()
	return read(client, budget.WithPriority(d.ctx, budget.Order), index)
}
