package proxy

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/cmd/gateway/internal/accounts"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/venue/lighter/lightertest"
)

const wallet = "0x00000000000000000000000000000000000000Ab"

func (r *rig) address(account int64) string {
	return strings.ToLower(r.venue.Account(account).L1Address)
}

func (r *rig) reads(endpoint consts.Endpoint) (n int) {
	for _, a := range r.venue.Log(lightertest.Read) {
		if a.Name == string(endpoint) {
			n++
		}
	}
	return n
}

func TestTheTierIsStandardUntilATokenShowsOtherwise(t *testing.T) {
	run(t, lightertest.Config{Accounts: tier(lightertest.Premium)}, nil, func(r *rig) {
		k := r.key(100, 0)
		require.Equal(r, 200, r.post(k.cancel(0)).status)
		require.Equal(r, consts.Standard, r.tier())
		r.connect("").ask(`{"type":"subscribe","channel":"account_tx/100","auth":"` + k.token() + `"}`)
		pass(0)
		assert.Equal(r, []accounts.Status{{Index: 100, Limits: r.address(100), Tier: consts.Premium}}, r.proxy.accounts.Status())

		ip := r.used("ip/requests")
		r.get(bookPath, "Authorization", k.token())
		r.get(bookPath + "&auth=" + r.venue.ReadOnlyToken(100, 24*time.Hour))
		assert.Equal(r, ip, r.used("ip/requests"), "reads with a token cost the IP nothing")
		assert.Equal(r, [2]int{1, 1}, [2]int{r.reads(consts.Account), r.reads(consts.AccountLimits)})
	})
}

func TestSubAccountsShareTheirAddress(t *testing.T) {
	venue := lightertest.Config{Accounts: []lightertest.Account{{L1Address: wallet}, {L1Address: wallet}, {}}}
	run(t, venue, nil, func(r *rig) {
		r.key(100, 0).exhaust()
		assert.Equal(r, consts.CodeTooManyRequests, r.post(r.key(101, 0).order(0)).code())
		assert.Equal(r, 200, r.post(r.key(102, 0).order(0)).status)
	})
}

func TestOnlyAnOrderThatMayFindItsAddressSpentWaitsForTheLookUp(t *testing.T) {
	const roundTrip = 100 * time.Millisecond
	run(t, lightertest.Config{Accounts: make([]lightertest.Account, 4), Latency: roundTrip / 2}, nil, func(r *rig) {
		r.key(100, 0).exhaust()
		assert.Equal(r, 2*roundTrip, r.post(r.key(101, 0).order(0)).took)
		assert.Equal(r, roundTrip, r.post(r.key(102, 0).cancel(0)).took)
		pass(time.Minute)
		assert.Equal(r, roundTrip, r.post(r.key(103, 0).order(0)).took)
	})
}

func TestASlowLookUpFailsNoOrderAndForgetsNone(t *testing.T) {
	run(t, lightertest.Config{}, nil, func(r *rig) {
		r.venue.FailNext(lightertest.Read, 1, lightertest.Fault{Delay: 3 * time.Second})
		k, start := r.key(100, 0), time.Now()
		next := k.exhaust()
		assert.Zero(r, time.Since(start))
		pass(3 * time.Second)
		assert.EqualValues(r, 36, r.used(r.address(100)+"/transactions"))
		assert.Equal(r, consts.CodeTooManyRequests, r.post(k.order(next)).code())
	})
}

func TestAFailedLookUpIsRepeatedAfterAMinute(t *testing.T) {
	run(t, lightertest.Config{}, nil, func(r *rig) {
		r.venue.FailNext(lightertest.Read, 1, lightertest.Fault{Status: http.StatusBadGateway})
		k := r.key(100, 0)
		next := k.exhaust()
		assert.Equal(r, 1, r.reads(consts.Account))
		pass(71 * time.Second)
		assert.Equal(r, 200, r.post(k.order(next)).status)
		pass(0)
		assert.Equal(r, r.address(100), r.proxy.accounts.Status()[0].Limits)
	})
}

func TestStatedAccountsAreNotLookedUp(t *testing.T) {
	stated := accounts.AccountConfig{Index: new(model.AccountIndex(100)), L1Address: " " + wallet, Tier: consts.Plus}
	run(t, lightertest.Config{Accounts: tier(lightertest.Plus)}, func(c *Config) { c.Accounts = []accounts.AccountConfig{stated} }, func(r *rig) {
		k := r.key(100, 0)
		r.get(bookPath, "Authorization", k.token())
		assert.Equal(r, 200, r.post(k.order(k.exhaust())).status)
		assert.Equal(r, 1, r.venue.Stats().Reads)
		assert.EqualValues(r, 37, r.used(strings.ToLower(wallet)+"/sends"))
	})
}

func TestMadeUpAccountsAreBounded(t *testing.T) {
	run(t, lightertest.Config{}, func(c *Config) { c.MaxAccounts = 30 }, func(r *rig) {
		k, b := r.key(100, 0), r.connect("")
		r.post(k.order(0))
		pass(0)
		limits := len(r.proxy.budget.Usage())
		for i := range 3000 {
			b.ask(signed{14, fmt.Sprintf(`{"AccountIndex":%d,"Nonce":1}`, 1000+i)}.frame("a"))
			if i == 100 {
				assert.LessOrEqual(r, r.reads(consts.Account), 20)
				assert.Equal(r, 200, r.post(k.order(1)).status)
			}
		}
		assert.Len(r, r.proxy.accounts.Status(), 30)
		assert.Len(r, r.proxy.budget.Usage(), limits)
		assert.Len(r, r.proxy.status().Clients, maxClients)
		assert.Zero(r, r.venue.Stats().Throttled)
	})
}

func TestBadTokensAreChargedToTheIP(t *testing.T) {
	for name, token := range map[string]func(key) string{
		"forged":    key.forged,
		"expired":   func(k key) string { token := k.token(); pass(2 * time.Hour); return token },
		"malformed": func(key) string { return "Bearer x" },
		"forged, beside a good one": func(k key) string {
			k.get(bookPath, "Authorization", k.key(100, 1).token())
			return k.forged()
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, lightertest.Config{Accounts: tier(lightertest.Premium)}, nil, func(r *rig) {
				bad := token(r.key(100, 0))
				r.flood(3*time.Minute,
					func() { r.get("/api/v1/accountActiveOrders?account_index=100", "Authorization", bad) },
					func() { r.get(bookPath) })
				assert.Greater(r, r.venue.Stats().Reads, 150)
				assert.Zero(r, r.venue.Stats().Throttled)
			})
		})
	}
}

func TestDialsCountAgainstAnAddressThatIsSeenLater(t *testing.T) {
	run(t, lightertest.Config{}, nil, func(r *rig) {
		for range 3 {
			r.connect("")
		}
		r.post(r.key(100, 0).order(0))
		r.connect("")
		assert.EqualValues(r, 3+1+1, r.used(r.address(100)+"/requests"))
	})
}
