package filelimit_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/ratelimit"
	"github.com/paceline/paceline/ratelimit/settings"
)

func TestAReloadToAnotherKindKeepsWhatAllProcessesSpent(t *testing.T) {
	vip := strings.Repeat("vip", 100) // so long that it is stored as a hash
	ten, hundred := ratelimit.PerDay(10).WithBurst(10), ratelimit.PerDay(100).WithBurst(100)
	kinds := map[string]settings.Limits{
		"rate":   {PerKey: true, Rate: ten, Overrides: map[string]settings.Quotas{vip: {Rate: hundred}}},
		"window": {PerKey: true, Window: ten, Overrides: map[string]settings.Quotas{vip: {Window: hundred}}},
		"bucket": {PerKey: true, Bucket: ten, Overrides: map[string]settings.Quotas{vip: {Bucket: hundred}}},
	}
	for from, before := range kinds {
		for to, after := range kinds {
			t.Run(fmt.Sprint(from, " to ", to), func(t *testing.T) {
				onMachine(t, func(t *testing.T, m machine) {
					start := func(l settings.Limits) *settings.Gate {
						gate, err := settings.NewGate(m.start().pool, "api", l)
						require.NoError(t, err)
						return gate
					}
					first, second := start(before), start(before)
					for _, gate := range []*settings.Gate{first, second} {
						spend(t, gate.For("a", 1), 4)
						spend(t, gate.For(vip, 1), 40)
					}
					require.NoError(t, first.SetLimits(after))
					require.NoError(t, second.SetLimits(after), "what has been carried is not carried again")

					assert.Equal(t, 2, drain(first.For("a", 1)))
					assert.Equal(t, 20, drain(start(after).For(vip, 1)))
					assert.Equal(t, 10, drain(second.For("idle", 1)))
				})
			})
		}
	}
}
