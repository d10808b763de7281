// Package accounts finds the limits that pay for each request.
//
// A request names an account, and the venue counts by L1 address and tier. A [Directory] looks
// those up in the background. Until it knows, an account spends limits that all unknown accounts
// share, and what it spent is charged again when it moves to its own. Clients can name any account, so
// the accounts that are kept and the rate of look-ups are both bounded.
package accounts

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/cmd/gateway/internal/fair"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/ratelimit"
)

// Directory admits requests on the limits of the accounts that they name. It is safe for
// concurrent use.
type Directory struct {
	budget    *budget.Budget
	remote    bool // other machines spend it too
	venueURL  string
	transport http.RoundTripper
	ip        *address
	log       zerolog.Logger

	lookups ratelimit.Gate
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu        sync.Mutex
	config    Config
	accounts  map[model.AccountIndex]*account
	addresses map[string]*address
	unknown   *address
	dials     history
}

const unknownName = "unknown"

// address is one set of limits: an L1 address's, the IP's, or a placeholder for an unknown address.
type address struct {
	*budget.Account
	name   string
	tier   consts.Tier // as the venue has shown it
	signer bool
	burst  burst
	orders fair.Shares
}

// account is what is known of one account index. The Directory's lock guards it.
type account struct {
	index   model.AccountIndex
	config  AccountConfig
	payer   *address
	used    time.Time
	signer  bool
	history history // while its address is unknown

	// What the venue has shown.
	l1Address string
	tier      consts.Tier
	tierClues
	lookup
}

// New returns a Directory that makes its look-ups through the transport. Remote says that other machines
// share the budget. The Directory must be closed.
func New(b *budget.Budget, remote bool, venueURL string, transport http.RoundTripper, config Config, log zerolog.Logger) (*Directory, error) {
	lookups, err := ratelimit.Compose(ratelimit.NewWindow(ratelimit.PerMinute(lookupsPerMinute)))
	if err != nil {
		return nil, err
	}
	d := &Directory{
		budget: b, remote: remote, venueURL: venueURL, transport: transport, log: log, lookups: lookups,
		ip:       &address{Account: b.Anonymous(), name: "ip"},
		accounts: map[model.AccountIndex]*account{}, addresses: map[string]*address{},
	}
	if d.unknown, err = d.address(unknownName); err != nil {
		return nil, err
	}
	d.ctx, d.stop = context.WithCancel(context.Background())
	return d, d.Configure(config)
}

// Close ends the look-ups that are under way.
func (d *Directory) Close() {
	d.mu.Lock()
	d.stop()
	d.mu.Unlock()
	d.running.Wait()
}

// Configure puts new settings in force, and keeps what was spent.
func (d *Directory) Configure(config Config) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.config = config
	for _, a := range d.accounts {
		a.config = AccountConfig{}
	}
	for _, s := range config.Accounts {
		if d.accounts[*s.Index] == nil {
			d.accounts[*s.Index] = &account{index: *s.Index, payer: d.unknown}
		}
		d.accounts[*s.Index].config = s
	}
	var errs []error
	for _, a := range d.accounts {
		errs = append(errs, d.assignLimits(a))
	}
	for _, addr := range d.addresses {
		errs = append(errs, d.applyConfig(addr))
	}
	return errors.Join(errs...)
}

// find returns an account. If there is no room to keep one more, it returns one that is never
// looked up. This and the other methods below need the lock.
func (d *Directory) find(index model.AccountIndex) *account {
	a := d.accounts[index]
	if a == nil {
		a = &account{index: index, payer: d.unknown}
		if len(d.accounts) < d.config.MaxAccounts+len(d.config.Accounts) || d.evict() {
			d.accounts[index] = a
			a.l1Address = d.budget.Recall(budget.AddressNote(index))
			if a.l1Address != "" {
				_ = d.assignLimits(a) // if that fails, the account stays on the limits for unknown ones
			}
		}
	}
	a.used = time.Now()
	return a
}

// evict forgets the longest unused of the accounts that the venue has told nothing about.
func (d *Directory) evict() bool {
	var oldest *account
	for _, a := range d.accounts {
		if a.payer == d.unknown && a.config.Index == nil && a.done == nil && (oldest == nil || a.used.Before(oldest.used)) {
			oldest = a
		}
	}
	if oldest != nil {
		delete(d.accounts, oldest.index)
	}
	return oldest != nil
}

func (a *account) knownAddress() string { return cmp.Or(a.config.address(), a.l1Address) }

// assignLimits moves an account to the limits of its address or, if only its tier is known, to its own.
func (d *Directory) assignLimits(a *account) error {
	name := a.knownAddress()
	if name == "" && cmp.Or(a.config.Tier, a.tier) != 0 {
		name = placeholderName(a.index)
	}
	if name == "" {
		return nil
	}
	to, err := d.address(name)
	if err != nil {
		return err
	}
	if a.l1Address != "" {
		d.budget.Remember(budget.AddressNote(a.index), a.l1Address)
	}
	from := a.payer
	a.payer, to.tier = to, cmp.Or(a.tier, to.tier)
	if err = d.applyConfig(to); from != to {
		a.history.applyTo(to)
	}
	return errors.Join(err, d.noteSigner(a))
}

func (d *Directory) address(name string) (*address, error) {
	if addr := d.addresses[name]; addr != nil {
		return addr, nil
	}
	limits, err := d.budget.Account(budget.AccountConfig{L1Address: name})
	if err != nil {
		return nil, err
	}
	addr := &address{Account: limits, name: name}
	if name != unknownName {
		addr.tier = limits.Tier() // what the last run knew, or else Standard
	}
	d.addresses[name] = addr
	d.dials.applyTo(addr)
	return addr, nil
}

// applyConfig gives an address the limits of its tier, or those in the settings.
func (d *Directory) applyConfig(addr *address) error {
	return addr.Configure(d.config.limitsFor(d.configFor(addr), addr.tier))
}

// configFor returns the settings that give an address its tier, if any do.
func (d *Directory) configFor(addr *address) AccountConfig {
	for _, s := range d.config.Accounts {
		if s.Tier != 0 && d.accounts[*s.Index].payer == addr {
			return s
		}
	}
	return AccountConfig{}
}

// noteSigner makes the reads of an address leave room for orders, once one of its accounts can sign.
func (d *Directory) noteSigner(a *account) (err error) {
	if a.signer && !a.payer.signer {
		a.payer.signer = true
		_, err = d.budget.Account(budget.AccountConfig{L1Address: a.payer.name, Signer: true})
	}
	return err
}

// Status says which limits an account spends.
type Status struct {
	Index  model.AccountIndex `json:"index"`
	Limits string             `json:"limits"` // how their names begin: an L1 address, once that is known
	Tier   consts.Tier        `json:"tier"`
}

// Status lists the accounts by index.
func (d *Directory) Status() []Status {
	d.mu.Lock()
	defer d.mu.Unlock()
	all := []Status{}
	for _, index := range slices.Sorted(maps.Keys(d.accounts)) {
		payer := d.accounts[index].payer
		all = append(all, Status{index, payer.name, payer.Tier()})
	}
	return all
}
