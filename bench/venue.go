package main

import (
	"context"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/venue/lighter"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

// roomy is a figure for each minute that no comparison reaches.
const roomy = 100_000_000

// roomyVenue starts a simulator without rate limits or speed bumps, with four Premium accounts.
func roomyVenue(config sim.Config) (*sim.Venue, error) {
	free := sim.TierLimits{Requests: sim.None, ReadWeight: sim.None, Sends: sim.None, TakerDelay: sim.None}
	config.Limits = sim.Limits{Anonymous: free, Premium: free, Messages: sim.None, Dials: sim.None}
	account := sim.Account{Tier: sim.Premium, VolumeQuota: roomy}
	config.Accounts = []sim.Account{account, account, account, account}
	return sim.New(config)
}

// roomyLimits let a Budget do all of its work and make nobody wait.
var roomyLimits = budget.Limits{
	Frames: roomy, FrameBurst: roomy, Dials: roomy, Anonymous: budget.AccountLimits{Requests: roomy, ReadBurst: roomy},
}

func roomyBudget() (*budget.Budget, error) { return budget.New(budget.Config{Limits: roomyLimits}) }

// connectTo connects a client with a roomy budget, by default in memory. If it trades, the default account is the venue's first.
func connectTo(ctx context.Context, venue *sim.Venue, config lighter.Config, trades bool) (c *lighter.Client, err error) {
	if config.URL == "" {
		config.URL, config.DialContext = venue.URL(), venue.DialContext
	}
	if config.Budget == nil {
		if config.Budget, err = roomyBudget(); err != nil {
			return nil, err
		}
	}
	if key := venue.Credentials(); trades {
		config.Tier, config.Limits = consts.Premium, budget.AccountLimits{Sends: roomy, ReadWeight: roomy}
		if config.Credentials.Keys == nil {
			config.Credentials, err = lighter.NewCredentials(key.Account, key.Key, key.Secret)
		}
	}
	if err != nil {
		return nil, err
	}
	return lighter.Connect(ctx, config)
}

func fixedToken(token string) func(context.Context, string) (string, error) {
	return func(context.Context, string) (string, error) { return token, nil }
}
