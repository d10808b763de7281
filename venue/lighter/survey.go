package lighter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/rest"
	"github.com/paceline/paceline/tx"
	"github.com/paceline/paceline/tx/sign"
)

// Why the venue would take nothing from some credentials, besides [model.ErrUnknownAccount].
var (
	// ErrKeyNotListed means that a key is well formed, and is not the one that the venue has at its index.
	ErrKeyNotListed = errors.New("the venue does not list this key")
	// ErrNoKeys means that the account has no API key at all. It also matches ErrKeyNotListed.
	ErrNoKeys = fmt.Errorf("%w: the account has no API keys, so register one first", ErrKeyNotListed)
)

// findings are what the venue tells anyone.
type findings struct {
	markets   []model.Market
	account   model.Account
	keys      []tx.Key // checked, and with their nonces, if the venue lists keys
	listsKeys bool
}

// surveyed are the reads of a survey with credentials. A cancel needs no others: it takes its
// market, its limits and its nonce from these.
var surveyed = []consts.Endpoint{consts.OrderBookDetails, consts.Account, consts.APIKeys}

func survey(ctx context.Context, cfg *Config, anonymous *rest.Client) (*findings, error) {
	found := &findings{keys: slices.Clone(cfg.Credentials.Keys)}
	index := cfg.Credentials.Account
	var badKeys error // kept apart, since an unknown account has no keys either and says more
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		found.markets, err = listMarkets(ctx, anonymous, cmp.Or(cfg.Feed.Catalogue, new(model.Markets)))
		return err
	})
	if cfg.trades() {
		group.Go(func() (err error) {
			if found.account, err = anonymous.Account(ctx, index); err != nil && !rest.Absent(err) {
				return fmt.Errorf("account %d at %s: %w", index, cfg.Env.URL, err)
			}
			return nil
		})
		group.Go(func() error {
			switch listed, err := listKeys(ctx, anonymous, index); {
			case errors.Is(err, model.ErrUnknownAccount):
				return fmt.Errorf("account %d at %s: %w", index, cfg.Env.URL, err)
			case err == nil:
				badKeys, found.listsKeys = checkKeys(index, found.keys, listed), true
			case ctx.Err() == nil:
				cfg.Logger.Warn().Err(err).Msg("cannot list the API keys, so a wrong one will show only when it is used")
			}
			return nil
		})
	}
	err := group.Wait()
	return found, cmp.Or(err, badKeys)
}

// listMarkets reads the detailed listing, or the short one if that is all there is. The short one
// lacks a perpetual's margin rules, so those that are known stay.
func listMarkets(ctx context.Context, client *rest.Client, known *model.Markets) ([]model.Market, error) {
	markets, err := client.Markets(ctx)
	if len(markets) > 0 || err != nil && !rest.Absent(err) {
		return markets, err
	}
	markets, err = client.OrderBooks(ctx, model.AllMarkets)
	for i := range markets {
		m := &markets[i]
		if old, err := known.ByID(m.ID); err == nil && old.Symbol == m.Symbol {
			m.QuoteMultiplier, m.Config = old.QuoteMultiplier, old.Config
			m.DefaultInitialMargin, m.MinInitialMargin = old.DefaultInitialMargin, old.MinInitialMargin
			m.MaintenanceMargin, m.CloseoutMargin = old.MaintenanceMargin, old.CloseoutMargin
		}
	}
	return markets, err
}

// errNoKeyList means that the venue answers, and does not say which keys an account has.
var errNoKeyList = errors.New("the venue gives no list")

// listKeys returns an account's keys, less those that have been revoked.
func listKeys(ctx context.Context, client *rest.Client, account model.AccountIndex) ([]model.APIKey, error) {
	listed, err := client.APIKeys(ctx, account)
	switch refusal, refused := errors.AsType[*model.Error](err); {
	case len(listed) > 0 || refused && refusal.Code == consts.CodeUnknownKey:
		return slices.DeleteFunc(listed, func(l model.APIKey) bool { return l.PublicKey == sign.PublicKey{}.String() }), nil
	case err == nil:
		return nil, errNoKeyList
	case rest.Absent(err):
		return nil, fmt.Errorf("%w: %w", errNoKeyList, err)
	}
	return nil, err
}

// checkKeys compares keys with the venue's, and gives them their nonces.
func checkKeys(account model.AccountIndex, keys []tx.Key, listed []model.APIKey) error {
	for i, k := range keys {
		nonce, err := findKey(k, listed)
		if err != nil {
			return fmt.Errorf("%v of account %d: %w", k, account, err)
		}
		keys[i].Nonce = cmp.Or(k.Nonce, nonce)
	}
	return nil
}

// findKey returns the nonce of a key, or why it is not listed. A listing that cannot be read
// proves nothing against the key.
func findKey(k tx.Key, listed []model.APIKey) (nonce int64, _ error) {
	if len(listed) == 0 {
		return 0, ErrNoKeys
	}
	var hint string
	for _, l := range listed {
		public, err := sign.ParsePublicKey(l.PublicKey)
		readable := err == nil
		ours := readable && public == k.Signer.PublicKey()
		switch {
		case l.Index != k.Index:
			if ours {
				hint = fmt.Sprintf(" at that index, but at index %d", l.Index)
			}
		case errors.Is(err, sign.ErrECDSAKey):
			hint = cmp.Or(hint, ": that index has an ECDSA key")
		case ours || !readable:
			return l.Nonce, nil
		}
	}
	return 0, fmt.Errorf("%w%s", ErrKeyNotListed, hint)
}
