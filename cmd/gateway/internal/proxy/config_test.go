package proxy

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/cmd/gateway/internal/accounts"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/ratelimit/settings"
	"github.com/paceline/paceline/venue/lighter/lightertest"
)

func TestBadSettingsAreNamed(t *testing.T) {
	one, two := new(model.AccountIndex(1)), new(model.AccountIndex(2))
	list := func(stated ...accounts.AccountConfig) func(*Config) { return func(c *Config) { c.Accounts = stated } }
	for want, spoil := range map[string]func(*Config){
		"upstream is not set":      func(c *Config) { c.Upstream = "" },
		"upstream: URL":            func(c *Config) { c.Upstream = "127.0.0.1:1" },
		"listen: want host:port":   func(c *Config) { c.Listen = "8787" },
		`":1" is beyond loopback`:  func(c *Config) { c.Listen = ":1" },
		`"0.0.0.0:1" is beyond`:    func(c *Config) { c.Listen = "0.0.0.0:1" },
		"secret: want 16":          func(c *Config) { c.Secret = "short" },
		"go together":              func(c *Config) { c.TLSCert = "cert.pem" },
		"need redis":               func(c *Config) { c.RedisCluster = true },
		"max_memory is 256:":       func(c *Config) { c.MaxMemory = 256 },
		"tx_wait is 250ns":         func(c *Config) { c.TxWait = 250 },
		"log_level is empty":       func(c *Config) { _ = c.LogLevel.UnmarshalText(nil) },
		"max_sockets is 0":         func(c *Config) { c.MaxSockets = 0 },
		"limits: bad limit: Share": func(c *Config) { c.Share = 2 },
		"tiers.premium":            func(c *Config) { c.Tiers.Premium.Requests = 5 },
		"entry 1: index":           list(accounts.AccountConfig{Tier: consts.Plus}),
		"want 0x and 40":           list(accounts.AccountConfig{Index: one, L1Address: wallet[:41]}),
		"listed twice":             list(accounts.AccountConfig{Index: one}, accounts.AccountConfig{Index: one}),
		"limits need a tier":       list(accounts.AccountConfig{Index: one, Limits: &budget.AccountLimits{}}),
		"the same l1_address": list(
			accounts.AccountConfig{Index: one, L1Address: wallet, Tier: consts.Plus}, accounts.AccountConfig{Index: two, L1Address: strings.ToLower(wallet), Tier: consts.Premium}),
	} {
		c := Defaults()
		c.Upstream = "http://127.0.0.1:1"
		require.NoError(t, c.Check())
		spoil(&c)
		assert.ErrorContains(t, c.Check(), want)
	}
}

func TestATierNeedsStatingOnceForAnAddress(t *testing.T) {
	c := Defaults()
	c.Upstream, c.Accounts = "http://127.0.0.1:1", []accounts.AccountConfig{
		{Index: new(model.AccountIndex(1)), L1Address: strings.ToLower(wallet)},
		{Index: new(model.AccountIndex(2)), L1Address: strings.ToLower(wallet), Tier: consts.Premium},
	}
	c.InMemory = true
	p, err := New(c, Options{})
	require.NoError(t, err)
	assert.Equal(t, consts.Premium, p.accounts.Status()[0].Tier)
}

func TestNewSettingsKeepSocketsAndWhatWasSpent(t *testing.T) {
	run(t, lightertest.Config{Limits: lightertest.Limits{Standard: lightertest.TierLimits{Transactions: 41}}}, nil, func(r *rig) {
		k, b := r.key(100, 0), r.connect("/client/maker")
		b.ask(subscription(0))
		next := k.exhaust()

		config := r.config
		config.Tiers.Standard.Transactions, config.Listen = 41, "127.0.0.1:1"
		require.ErrorIs(r, r.proxy.Configure(config), settings.ErrNeedsRestart)
		config.Listen, config.Limits.Frames = r.config.Listen, -1
		require.ErrorIs(r, r.proxy.Configure(config), budget.ErrBadLimit)
		require.Equal(r, consts.CodeTooManyRequests, r.post(k.order(next)).code())

		config.Limits.Frames, config.TxWait = 100, time.Second
		require.NoError(r, r.proxy.Configure(config))
		assert.Zero(r, b.ask(k.order(next).frame("a")).Error)
		assert.Equal(r, consts.CodeTooManyRequests, r.post(k.order(next+1)).code())

		var got struct {
			Limits  []budget.Usage
			Clients json.RawMessage
		}
		require.NoError(r, json.Unmarshal([]byte(r.get("/admin/status").body), &got))
		assert.Contains(r, got.Limits, budget.Usage{Name: "ip/frames", Used: 1, Limit: 100})
		const none, one = `{"passed":0,"refused":0}`, `{"passed":1,"refused":0}`
		assert.JSONEq(r, fmt.Sprintf(`[
			{"name":"account 100 key 4","sockets":0,"queued_frames":0,"reads":%[1]s,"sends":{"passed":36,"refused":2},"frames":%[1]s,"dials":%[1]s},
			{"name":"maker","sockets":1,"queued_frames":0,"reads":%[1]s,"sends":%[2]s,"frames":%[2]s,"dials":%[2]s}]`, none, one), string(got.Clients))
		metrics := r.get(metricsPath).body
		assert.Contains(r, metrics, `gateway_requests_total{kind="send",result="passed"} 37`)
		assert.Contains(r, metrics, `limit="ip/frames",pool="venue"`)
	})
}
