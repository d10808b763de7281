package accounts

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
)

// Config is the settings about accounts. What they state is not looked up.
type Config struct {
	// Tier is that of every account that states none. Unset means that each is looked up.
	Tier        consts.Tier     `toml:"tier" env:"TIER"`
	Tiers       Tiers           `toml:"tiers"`
	Accounts    []AccountConfig `toml:"accounts"`
	MaxAccounts int             `toml:"max_accounts" env:"MAX_ACCOUNTS"`
	// Share is the part of every limit to use: see [budget.Config].
	Share float64 `toml:"share" env:"SHARE"`
}

// Tiers overrides the figures of each tier.
type Tiers struct {
	Standard budget.AccountLimits `toml:"standard"`
	Plus     budget.AccountLimits `toml:"plus"`
	Premium  budget.AccountLimits `toml:"premium"`
	Builder  budget.AccountLimits `toml:"builder"`
}

func (t Tiers) of(tier consts.Tier) budget.AccountLimits {
	return [...]budget.AccountLimits{t.Standard, t.Plus, t.Premium, t.Builder}[tier-consts.Standard]
}

// AccountConfig is what the settings say of one account. Its tier and limits hold for its whole address.
type AccountConfig struct {
	Index     *model.AccountIndex   `toml:"index"`
	L1Address string                `toml:"l1_address"`
	Tier      consts.Tier           `toml:"tier"`
	Limits    *budget.AccountLimits `toml:"limits"` // in place of the tier's
}

// addressForm catches a mistyped address, which would get a second set of limits.
var addressForm = regexp.MustCompile(`^0x[0-9a-f]{40}$`)

func (s AccountConfig) address() string { return normal(s.L1Address) }

func normal(l1Address string) string { return strings.ToLower(strings.TrimSpace(l1Address)) }

// limitsFor returns the tier and limits of an account, given the tier that the venue reported.
func (c Config) limitsFor(s AccountConfig, reported consts.Tier) (consts.Tier, budget.AccountLimits) {
	tier := cmp.Or(s.Tier, c.Tier, reported, consts.Standard)
	limits := *cmp.Or(s.Limits, new(c.Tiers.of(tier)))
	if tier.HighVolume() && limits.SendBurst == 0 {
		// A signed order cannot wait long, so a quarter of the minute's sends may leave at once.
		limits.SendBurst = max(int64(float64(cmp.Or(limits.Sends, consts.HighVolumeSends))*cmp.Or(c.Share, 1))/4, 1)
	}
	return tier, limits
}

// Check reports what is wrong with the settings, by trying them on a budget of that configuration.
func (c Config) Check(within budget.Config) error {
	trial, err := budget.New(within)
	if err != nil {
		return fmt.Errorf("limits: %w", err)
	}
	for tier := consts.Standard; tier <= consts.Builder; tier++ {
		if _, err := trial.Account(budget.AccountConfig{L1Address: tier.String(), Tier: tier, Limits: c.Tiers.of(tier)}); err != nil {
			return fmt.Errorf("tiers.%v: %w", tier, err)
		}
	}
	for i := range c.Accounts {
		if err := c.checkAccount(trial, i); err != nil {
			return fmt.Errorf("accounts, entry %d: %w", i+1, err)
		}
	}
	return nil
}

func (c Config) checkAccount(trial *budget.Budget, i int) error {
	s := c.Accounts[i]
	switch {
	case s.Index == nil || *s.Index < 0:
		return errors.New("index is missing or negative")
	case s.address() != "" && !addressForm.MatchString(s.address()):
		return fmt.Errorf("l1_address %q: want 0x and 40 hex digits", s.L1Address)
	case s.Limits != nil && s.Tier == 0:
		return errors.New("limits need a tier")
	}
	for _, earlier := range c.Accounts[:i] {
		switch {
		case *earlier.Index == *s.Index:
			return fmt.Errorf("index %d is listed twice", *s.Index)
		case s.address() != "" && s.address() == earlier.address() && s.Tier != 0 && earlier.Tier != 0 &&
			(s.Tier != earlier.Tier || !reflect.DeepEqual(s.Limits, earlier.Limits)):
			return fmt.Errorf("account %d has the same l1_address, and another tier or other limits", *earlier.Index)
		}
	}
	tier, limits := c.limitsFor(s, 0)
	_, err := trial.Account(budget.AccountConfig{L1Address: placeholderName(*s.Index), Tier: tier, Limits: limits})
	return err
}

// placeholderName names the limits of an account whose tier is known and whose address is not.
func placeholderName(index model.AccountIndex) string { return fmt.Sprint("account ", index) }
