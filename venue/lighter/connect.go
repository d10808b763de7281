package lighter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/feed"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/rest"
	"github.com/paceline/paceline/tx"
	"github.com/paceline/paceline/tx/sign"
)

// ErrKeyNotListed means that a key is well formed, and is not the one that the venue has at its index.
var ErrKeyNotListed = errors.New("the venue does not list this key")

// Connect checks the settings and reads the markets. With credentials it also checks the keys,
// finds the tier, loads open orders and positions, and follows the account's streams. It cancels
// nothing. The context bounds only Connect, and the caller must Close the client.
func Connect(ctx context.Context, cfg Config) (*Client, error) {
	// These reads come before any cancel can, so they must pass when only cancels may.
	c, err := connect(budget.WithPriority(ctx, budget.Cancel), &cfg)
	if err != nil {
		return nil, fmt.Errorf("lighter: %w", err)
	}
	return c, nil
}

func connect(ctx context.Context, cfg *Config) (_ *Client, err error) {
	if err := cfg.resolve(); err != nil {
		return nil, err
	}
	c := &Client{Trader: new(tx.Trader), Budget: cfg.Budget.Anonymous()}
	if c.REST, err = cfg.newREST(c.Budget, nil); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			c.REST.Close()
		}
	}()
	found, err := survey(ctx, cfg, c.REST)
	if err != nil {
		return nil, err
	}
	c.Markets = model.NewMarkets(found.markets...)

	var token rest.TokenFunc
	if cfg.trades() {
		account, key := int64(cfg.Credentials.Account), found.keys[0]
		token = rest.RenewTokens(func(deadline time.Time) (string, error) { return sign.Token(key.Signer, account, key.Index, deadline) })
		if err = c.signIn(ctx, cfg, found, token); err != nil {
			return nil, err
		}
	}
	if c.Feed, err = c.newFeed(cfg, token); err != nil {
		return nil, err
	}
	if cfg.trades() {
		if err = c.trade(ctx, cfg, found); err != nil {
			c.Feed.Close()
			return nil, err
		}
	}
	return c, nil
}

// findings are what the venue tells anyone.
type findings struct {
	markets []model.Market
	account model.Account
	keys    []tx.Key // checked, and with their nonces, if the venue lists keys
}

// surveyed are the reads of a survey with credentials.
var surveyed = []consts.Endpoint{consts.OrderBookDetails, consts.Account, consts.APIKeys}

func survey(ctx context.Context, cfg *Config, anonymous *rest.Client) (*findings, error) {
	found := &findings{keys: slices.Clone(cfg.Credentials.Keys)}
	index := cfg.Credentials.Account
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		if found.markets, err = anonymous.Markets(ctx); rest.Absent(err) || err == nil && len(found.markets) == 0 {
			found.markets, err = anonymous.OrderBooks(ctx, model.AllMarkets)
		}
		return err
	})
	if cfg.trades() {
		group.Go(func() (err error) {
			if found.account, err = anonymous.Account(ctx, index); err != nil && !rest.Absent(err) {
				return fmt.Errorf("account %d: %w", index, err)
			}
			return nil
		})
		group.Go(func() error {
			listed, err := anonymous.APIKeys(ctx, index)
			if err != nil || len(listed) == 0 {
				cfg.Logger.Warn().Err(err).Msg("the venue lists no API keys, so a wrong one will show only when it is used")
				return nil
			}
			return checkKeys(index, found.keys, listed)
		})
	}
	return found, group.Wait()
}

// checkKeys compares keys with the venue's, and gives them their nonces.
func checkKeys(account model.AccountIndex, keys []tx.Key, listed []model.APIKey) error {
	for i, k := range keys {
		var hint string
		j := slices.IndexFunc(listed, func(l model.APIKey) bool {
			public, err := sign.ParsePublicKey(l.PublicKey)
			if err == nil && public == k.Signer.PublicKey() && l.Index != k.Index {
				hint = fmt.Sprintf(" at that index, but at index %d", l.Index)
			}
			return l.Index == k.Index && (err != nil || public == k.Signer.PublicKey())
		})
		if j < 0 {
			return fmt.Errorf("%v of account %d: %w%s", k, account, ErrKeyNotListed, hint)
		}
		keys[i].Nonce = cmp.Or(k.Nonce, listed[j].Nonce)
	}
	return nil
}

// signIn moves the client from the IP's limits to those of the account's address and tier.
func (c *Client) signIn(ctx context.Context, cfg *Config, found *findings, token rest.TokenFunc) error {
	index := cfg.Credentials.Account
	settings := budget.AccountConfig{L1Address: cmp.Or(found.account.L1Address, fmt.Sprint("account ", index))}
	_, known := cfg.Budget.FindAccount(settings.L1Address)
	account, err := cfg.Budget.Account(settings) // Standard, until a tier is stated
	if err != nil {
		return err
	}
	private, err := cfg.newREST(account, token)
	if err != nil {
		return err
	}
	c.REST.Close()
	c.REST, c.Budget = private, account

	var limits model.AccountLimits
	if settings.Tier = cfg.Tier; cfg.Tier == 0 && !known {
		if limits, err = c.REST.AccountLimits(ctx, index); err == nil {
			settings.Tier, err = limits.Tier()
		}
		if err != nil {
			cfg.Logger.Warn().Err(err).Msg("cannot read the tier, so Standard's limits apply")
		}
	}
	settings.Signer, settings.PaysDials, settings.Limits = true, true, cfg.Limits
	if _, err = cfg.Budget.Account(settings); err != nil {
		return err
	}
	account.Record(surveyed...)
	if limits.VolumeQuota != nil && account.Tier().HighVolume() {
		account.Volume().Set(*limits.VolumeQuota)
	}

	if account.Tier() == consts.Premium {
		makerOnly, err := c.REST.MakerOnlyKeys(ctx, index)
		if err != nil {
			cfg.Logger.Warn().Err(err).Msg("cannot read which keys are maker-only")
		}
		for i, k := range found.keys {
			found.keys[i].MakerOnly = k.MakerOnly || slices.Contains(makerOnly, k.Index)
		}
	}
	return nil
}

func (c *Client) newFeed(cfg *Config, token rest.TokenFunc) (*feed.Feed, error) {
	f := cfg.feedConfig(c.Budget)
	f.Markets, f.Catalogue, f.Token = c.REST.Markets, c.Markets, token
	return feed.New(f)
}
