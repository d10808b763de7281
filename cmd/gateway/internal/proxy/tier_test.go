package proxy

import (
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/tx/sign"
	"github.com/paceline/paceline/venue/lighter/lightertest"
)

func onPremium(t *testing.T, test func(*rig)) {
	t.Helper()
	run(t, lightertest.Config{Accounts: tier(lightertest.Premium)}, nil, test)
}

func (r *rig) tier() consts.Tier {
	pass(0)
	status := r.proxy.accounts.Status()
	require.Len(r, status, 1)
	return status[0].Tier
}

func (k key) subscribe() {
	k.connect("").ask(`{"type":"subscribe","channel":"account_tx/100","auth":"` + k.token() + `"}`)
}

func (k key) forged() string {
	return k.token()[:strings.LastIndex(k.token(), ":")+1] + strings.Repeat("0", 160)
}

func TestATokenShowsTheTierWhereverItIsSent(t *testing.T) {
	for name, show := range map[string]func(key){
		"handshake": func(k key) { k.dial("/stream?auth="+k.token(), nil) },
		"query":     func(k key) { k.get(bookPath + "&authorization=" + k.token()) },
		"send": func(k key) {
			k.do(k.Context(), http.MethodPost, "/api/v1/sendTx", k.order(0).form(), "Authorization", k.token())
		},
	} {
		t.Run(name, func(t *testing.T) {
			onPremium(t, func(r *rig) {
				show(r.key(100, 0))
				assert.Equal(r, consts.Premium, r.tier())
			})
		})
	}
}

func TestATokenShownOnceOutlivesAFailedLookUp(t *testing.T) {
	onPremium(t, func(r *rig) {
		k := r.key(100, 0)
		r.venue.FailNext(lightertest.Read, 2, lightertest.Fault{Status: http.StatusBadGateway})
		k.subscribe()
		require.Equal(r, consts.Standard, r.tier())
		pass(time.Minute)
		r.post(k.order(0))
		assert.Equal(r, consts.Premium, r.tier())
		assert.Equal(r, 2, r.reads(consts.AccountLimits))
	})
}

func TestANeighboursBadTokenDoesNotHideTheTier(t *testing.T) {
	onPremium(t, func(r *rig) {
		for range 5 {
			r.get(bookPath, "Authorization", r.key(100, 1).forged())
		}
		r.key(100, 0).subscribe()
		assert.Equal(r, consts.Premium, r.tier())
		assert.Equal(r, 2, r.reads(consts.AccountLimits))
	})
}

func TestAChangeOfTierIsFollowed(t *testing.T) {
	onPremium(t, func(r *rig) {
		got := r.do(r.Context(), http.MethodPost, "/api/v1/changeAccountTier", "account_index=100&new_tier=standard",
			"Authorization", r.key(100, 0).token())
		require.Equal(r, consts.CodeOK, got.code())
		assert.Equal(r, consts.Standard, r.tier())
	})
}

func TestEveryWayOfTurningDownATokenChargesTheIP(t *testing.T) {
	for _, fault := range []lightertest.Fault{
		{Status: http.StatusUnauthorized, Code: int(consts.CodeBadToken)},
		{Status: http.StatusOK, Code: int(consts.CodeBadToken)},
		{Status: http.StatusInternalServerError, Code: int(consts.CodeInternal), Message: "invalid signature"},
	} {
		onPremium(t, func(r *rig) {
			token := r.key(100, 0).token()
			r.get(bookPath, "Authorization", token)
			before := r.used("ip/requests")
			r.venue.FailNext(lightertest.Read, 1, fault)
			assert.EqualValues(r, fault.Code, r.get(bookPath, "Authorization", token).code())
			assert.Equal(r, before+1, r.used("ip/requests"), fault.Status)
		})
	}
}

// The first order is the free one, whose receipt shows no balance.
func TestAVolumeBalanceShowsTheTierEvenToAnOpeningBurst(t *testing.T) {
	run(t, lightertest.Config{Accounts: tier(lightertest.Premium), Latency: 75 * time.Millisecond, TrustSignatures: true}, nil, func(r *rig) {
		k, b := r.key(100, 0), r.connect("")
		for nonce := range int64(200) {
			b.say(k.order(nonce).frame(strconv.FormatInt(nonce, 10)))
		}
		pass(time.Second)
		assert.Equal(r, 200, r.venue.Stats().Accepted)
		assert.Equal(r, consts.Plus, r.tier())
		k.subscribe()
		pass(time.Second)
		assert.Equal(r, consts.Premium, r.tier(), "a token still tells the two apart")
	})
}

func onTier(t *testing.T, actual lightertest.Tier, test func(*rig, key, *bot)) {
	t.Helper()
	run(t, lightertest.Config{Accounts: tier(actual), Latency: 75 * time.Millisecond, TrustSignatures: true}, nil, func(r *rig) {
		test(r, r.key(100, 0), r.connect(""))
	})
}

// sendRun writes the transactions of the nonces from first to last, without waiting for answers.
func (b *bot) sendRun(first, last int64, tx func(nonce int64) signed) {
	for nonce := first; nonce <= last; nonce++ {
		b.say(tx(nonce).frame(strconv.FormatInt(nonce, 10)))
	}
}

func TestAnotherKeysReceiptsShowTheTierToo(t *testing.T) {
	onTier(t, lightertest.Premium, func(r *rig, k key, b *bot) {
		b.sendRun(0, 35, k.order)
		pass(0)
		assert.Equal(r, consts.CodeOK, r.post(r.key(100, 1).order(0)).code())
	})
}

func TestACancelDoesNotCutShortAnOpeningRun(t *testing.T) {
	onTier(t, lightertest.Premium, func(r *rig, k key, b *bot) {
		b.sendRun(0, 99, k.order)
		b.sendRun(100, 100, k.cancel)
		pass(time.Second)
		assert.Equal(r, 101, r.venue.Stats().Accepted)
	})
}

// No receipt of a cancel shows the tier.
func TestAPremiumBotWithoutATokenCanStartByCancellingItsOrders(t *testing.T) {
	onTier(t, lightertest.Premium, func(r *rig, k key, b *bot) {
		b.sendRun(0, 99, k.cancel)
		pass(75 * time.Millisecond)
		assert.Equal(r, 100, r.venue.Stats().Accepted, "none waited")
		b.sendRun(100, 199, k.order)
		pass(time.Second)
		assert.Equal(r, 200, r.venue.Stats().Accepted)
	})
}

func TestOneThrottleShowsThatAnAccountIsStandard(t *testing.T) {
	onTier(t, lightertest.Standard, func(r *rig, k key, b *bot) {
		for nonce := range int64(40) {
			require.Zero(r, b.ask(k.cancel(nonce).frame("a")).Error)
		}
		for range 20 {
			assert.Equal(r, consts.CodeTooManyRequests, b.ask(k.cancel(40).frame("a")).Error.Code)
			pass(2 * time.Second)
		}
		assert.Equal(r, 1, r.venue.Stats().Throttled)
	})
}

func TestAStandardBotsOpeningRunKeepsItsReserve(t *testing.T) {
	onTier(t, lightertest.Standard, func(r *rig, k key, b *bot) {
		b.sendRun(0, 35, k.order)
		b.sendRun(36, 50, k.cancel)
		pass(2 * time.Second)
		assert.Equal(r, consts.CodeOK, r.post(k.sign(39, sign.CancelAll{})).code())
		assert.Empty(r, r.venue.Stats().Refused)
	})
}

func TestAskingForANonceStartsTheLookUp(t *testing.T) {
	onTier(t, lightertest.Standard, func(r *rig, _ key, _ *bot) {
		r.get("/api/v1/nextNonce?account_index=100&api_key_index=4")
		pass(0)
		assert.Equal(r, r.address(100), r.proxy.accounts.Status()[0].Limits)
	})
}
