package quote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rs/zerolog"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx"
)

// Config adjusts a Quoter. Zero means the default.
type Config struct {
	// MaxAge is how long a ladder stands without another Set before it is pulled: 30 s.
	MaxAge time.Duration
	// NoHeartbeat leaves the dead man's switch alone. By default Set keeps it armed, so five to six
	// minutes after the last Set the venue cancels every order of the account, stop orders included.
	// No quote is sent until it is armed.
	NoHeartbeat bool
	// QuotaHorizon sets how fast volume quota is spent, on Plus and Premium: at the rate that would
	// use up the balance in this time, 10 minutes. The rate falls with the balance.
	QuotaHorizon time.Duration
}

func (c Config) resolve() (Config, error) {
	if c.MaxAge < 0 || c.QuotaHorizon < 0 {
		return c, fmt.Errorf("MaxAge is %v and QuotaHorizon %v, and neither may be negative", c.MaxAge, c.QuotaHorizon)
	}
	c.MaxAge, c.QuotaHorizon = cmp.Or(c.MaxAge, 30*time.Second), cmp.Or(c.QuotaHorizon, 10*time.Minute)
	return c, nil
}

// Account is what a Quoter works through.
type Account struct {
	Trader  *tx.Trader
	Budget  *budget.Account // the trader's
	Markets *model.Markets  // the trader's
	// Keys are the indexes of the trader's API keys. Quotes are marked with the first, and those that bear
	// the mark of any are taken over. So programs with different keys leave each other's alone.
	Keys []uint8
	// ListKeys returns the indexes of all the account's API keys, or none if the venue does not
	// say. It is called when another key's quotes are found, so that those of a revoked key can be cancelled.
	ListKeys func(context.Context) ([]uint8, error)
	// SwitchDue, if set, returns when the program's own heartbeats want the dead man's switch to fall
	// due, or zero if it sends none. Closing the Quoter then leaves the switch armed.
	SwitchDue func() time.Time
	Log       zerolog.Logger
}

func (a *Account) validate() error {
	switch {
	case len(a.Keys) == 0:
		return fmt.Errorf("%w: there are no credentials", tx.ErrNoKey)
	case a.Trader == nil || a.Budget == nil || a.Markets == nil || a.ListKeys == nil:
		return errors.New("the account needs its Trader, Budget, Markets and ListKeys")
	}
	return nil
}
