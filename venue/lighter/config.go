package lighter

import (
	"cmp"
	"context"
	"errors"
	"net"
	"reflect"

	"github.com/rs/zerolog"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/feed"
	"github.com/paceline/paceline/rest"
	"github.com/paceline/paceline/tx"
)

// Config describes a [Client]. It needs Env or URL, and zero elsewhere means the default.
type Config struct {
	Env consts.Env
	// URL is a REST base, such as "http://127.0.0.1:8080", in place of Env.
	URL string
	// ChainID overrides that of Env, or of the URL's host; for an unknown host it is Mainnet's.
	ChainID uint32

	// Credentials are needed for trading and private data.
	Credentials Credentials
	// Tier is asked of the venue if it is unset, and is Standard if the venue does not say. It and
	// Limits are the account's, and do not apply without credentials.
	Tier   consts.Tier
	Limits budget.AccountLimits

	// Budget is by default the process's own for the venue's host, from [budget.Shared] with BudgetConfig.
	Budget       *budget.Budget
	BudgetConfig budget.Config

	Trading tx.Options
	// Feed and REST adjust sizes, time-outs and the like. Connect fills in the address, the
	// account, the token, the markets, the dial function and the logger.
	Feed feed.Config
	REST rest.Config

	// DialContext replaces the network.
	DialContext func(ctx context.Context, network, address string) (net.Conn, error)
	// Logger is told of outages, lost answers and fall-backs. Without one the client is silent.
	Logger *zerolog.Logger
}

// resolve checks the settings, and fills in Env, Budget and Logger.
func (c *Config) resolve() error {
	if (c.URL == "") == (c.Env.URL == "") {
		return errors.New("set one of Env and URL")
	}
	env, err := consts.ParseEnv(c.URL + c.Env.URL)
	if err != nil {
		return err
	}
	env.ChainID = cmp.Or(c.ChainID, c.Env.ChainID, env.ChainID)
	c.Env, c.Logger = env, cmp.Or(c.Logger, new(zerolog.Nop()))

	if c.trades() || c.Credentials.Account != 0 {
		err = tx.ValidateKeys(c.Credentials.Account, c.Credentials.Keys)
	}
	switch err = cmp.Or(err, c.Limits.Validate(c.Tier), c.Trading.Validate()); {
	case err != nil:
	case c.Budget == nil:
		c.Budget, err = budget.Shared(env.URL, c.BudgetConfig)
	case !reflect.ValueOf(c.BudgetConfig).IsZero():
		err = errors.New("set Budget or BudgetConfig, not both")
	}
	if err != nil {
		return err
	}
	trial, err := feed.New(c.feedConfig(c.Budget.Anonymous())) // a feed dials only once it is used
	if err == nil {
		trial.Close()
	}
	return err
}

func (c *Config) trades() bool { return len(c.Credentials.Keys) > 0 }

func (c *Config) feedConfig(account *budget.Account) feed.Config {
	f := c.Feed
	f.URL, f.Account, f.DialContext, f.Logger = c.Env.StreamURL(), account, c.DialContext, c.Logger
	return f
}

func (c *Config) newREST(account *budget.Account, token rest.TokenFunc) (*rest.Client, error) {
	r := c.REST
	r.URL, r.Account, r.Token = c.Env.URL, account, token
	if r.Transport == nil {
		r.Dial = c.DialContext
	}
	return rest.New(r)
}
