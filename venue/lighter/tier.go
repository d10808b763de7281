package lighter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/rest"
	"github.com/paceline/paceline/tx"
)

const (
	tierWait       = 3 * time.Second // the longest that Connect waits for what a cancel does not need
	firstTierRetry = 5 * time.Second // doubling up to the next
	lastTierRetry  = time.Minute
	absentRetry    = 10 * time.Minute // the venue may have no such endpoint
)

var errNoRoom = errors.New("only the reserve for cancels is left of this minute")

// signIn moves the client from the IP's limits to those of the account's address and tier. It
// leaves the reserve for cancels alone: when nothing else is left, the tier is read later.
func (c *Client) signIn(ctx context.Context, cfg *Config, found *findings) (err error) {
	address := cmp.Or(found.account.L1Address, fmt.Sprint("account ", cfg.Credentials.Account))
	if c.Budget, err = cfg.Budget.Account(budget.AccountConfig{L1Address: address}); err != nil {
		return err
	}
	if found.account.L1Address != "" { // for a gateway on this machine
		cfg.Budget.Remember(budget.AddressNote(cfg.Credentials.Account), strings.ToLower(address))
	}
	c.REST = c.REST.WithAccount(c.Budget, orFunc(cfg.REST.Token, cfg.Credentials.tokens()))
	ctx, stop := context.WithTimeout(budget.WithPriority(ctx, budget.Order), tierWait)
	defer stop()

	_, known := cfg.Budget.FindAccount(address)
	if known || cfg.Tier != 0 {
		err = stateTier(cfg, address, cfg.Tier)
	} else {
		err = c.findTier(ctx, cfg, address)
	}
	if err != nil {
		return err
	}
	c.Budget.RecordIfRoom(surveyed...)
	if c.Budget.Tier() == consts.Premium {
		c.markMakerOnly(ctx, cfg, found.keys)
	}
	return nil
}

// stateTier makes the account a trading one. An unset tier stays as it is.
func stateTier(cfg *Config, address string, tier consts.Tier) error {
	_, err := cfg.Budget.Account(budget.AccountConfig{L1Address: address, Tier: tier, Limits: cfg.Limits, Signer: true, PaysDials: true})
	return err
}

// findTier applies the account's tier. If that cannot be read now, the last run's tier or else
// Standard applies while it is tried again in the background.
func (c *Client) findTier(ctx context.Context, cfg *Config, address string) error {
	unread := errNoRoom
	if orders, _ := c.Budget.Headroom(); orders > 0 {
		var err error
		if unread, err = c.readTier(ctx, cfg, address); unread == nil {
			return err
		}
	}
	cfg.Logger.Warn().Err(unread).Stringer("meanwhile", c.Budget.Tier()).Msg("cannot read the tier yet")
	meanwhile := *cfg
	if cfg.Limits.Validate(consts.Standard) != nil {
		meanwhile.Limits = budget.AccountLimits{} // they are for a higher tier, and wait for it
	}
	if err := stateTier(&meanwhile, address, 0); err != nil {
		return err
	}
	c.upkeep.start(func(ctx context.Context) { c.retryTier(budget.WithPriority(ctx, budget.Order), cfg, address, unread) })
	return nil
}

// readTier asks for the tier and applies it. It returns why it could not be read, or else why it
// does not fit the settings.
func (c *Client) readTier(ctx context.Context, cfg *Config, address string) (unread, err error) {
	limits, unread := c.REST.AccountLimits(ctx, cfg.Credentials.Account)
	if unread != nil {
		return unread, nil
	}
	tier, unread := limits.Tier()
	if unread != nil {
		return unread, nil
	}
	if err = stateTier(cfg, address, tier); err == nil && limits.VolumeQuota != nil && tier.HighVolume() {
		c.Budget.Volume().Set(*limits.VolumeQuota)
	}
	return nil, err
}

func (c *Client) retryTier(ctx context.Context, cfg *Config, address string, unread error) {
	var err error
	for wait := firstTierRetry; unread != nil; wait = min(2*wait, lastTierRetry) {
		if rest.Absent(unread) {
			wait = absentRetry
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return
		}
		if _, known := cfg.Budget.FindAccount(address); known { // by another client of the address
			unread, err = nil, stateTier(cfg, address, 0)
		} else {
			unread, err = c.readTier(ctx, cfg, address)
		}
	}
	if err != nil {
		cfg.Logger.Error().Err(err).Msg("the tier does not fit the settings, so the limits stay as they are")
		return
	}
	cfg.Logger.Info().Stringer("tier", c.Budget.Tier()).Msg("the tier is known, and its limits apply")
}

// markMakerOnly spares the trader one refusal for each such key, from which it would learn the same.
func (c *Client) markMakerOnly(ctx context.Context, cfg *Config, keys []tx.Key) {
	makerOnly, err := c.REST.MakerOnlyKeys(ctx, cfg.Credentials.Account)
	if err != nil {
		cfg.Logger.Warn().Err(err).Msg("cannot read which keys are maker-only")
	}
	for i, k := range keys {
		keys[i].MakerOnly = k.MakerOnly || slices.Contains(makerOnly, k.Index)
	}
}

// upkeep is the work, if any, that goes on after Connect has returned.
type upkeep struct {
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func (u *upkeep) start(work func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	u.cancel = cancel
	u.running.Go(func() { work(ctx) })
}

// stop ends the work and waits for it.
func (u *upkeep) stop() {
	if u.cancel != nil {
		u.cancel()
	}
	u.running.Wait()
}
