package tx_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx"
	"github.com/paceline/paceline/venue/lighter"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

// BenchmarkPlaceAndCancel times two round trips to the simulator in memory, with budget to spare.
// The simulator's own work and the account streams are in the figure.
func BenchmarkPlaceAndCancel(b *testing.B) {
	venue := sim.Start(b, sim.Config{
		TrustSignatures: true, Accounts: []sim.Account{{Tier: sim.Premium, VolumeQuota: 1e9}},
		Limits: sim.Limits{Premium: sim.TierLimits{Sends: sim.None}},
	})
	key := venue.Credentials()
	credentials, err := lighter.NewCredentials(key.Account, key.Key, key.Secret)
	require.NoError(b, err)
	c, err := lighter.Connect(b.Context(), lighter.Config{
		URL: venue.URL(), DialContext: venue.DialContext, Credentials: credentials,
		Tier: consts.Premium, Limits: budget.AccountLimits{Sends: 1e8},
	})
	require.NoError(b, err)
	defer c.Close()
	eth, err := c.Market("ETH")
	require.NoError(b, err)
	bid := tx.Limit(eth, model.Buy, lot, dec("2000")).PostOnly()

	b.ReportAllocs()
	for b.Loop() {
		o, err := c.Place(b.Context(), bid)
		if err == nil {
			_, err = c.Cancel(b.Context(), o)
		}
		if err != nil {
			b.Fatal(err)
		}
	}
}
