package main

import (
	"net/http"
	"net/url"
	"os"
	"regexp"
	"syscall"
	"testing"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/cmd/gateway/internal/proxy"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/ratelimit/redislimit/redistest"
	"github.com/paceline/paceline/tx/sign"
	"github.com/paceline/paceline/venue/lighter/lightertest"
)

const readPath = "/api/v1/orderBooks"

func TestVersion(t *testing.T) {
	out, err := command(t, "--version").Output()
	require.NoError(t, err)
	assert.Regexp(t, `^gateway (v\d|\(devel\))`, string(out))
}

func TestBadSettingsStopItWithTheirCause(t *testing.T) {
	for settings, want := range map[string]string{
		`listen = "0.0.0.0:0"`:                "needs a secret",
		`tx_wiat = "1s"`:                      "tx_wiat: unknown setting",
		`tx_wait = 250`:                       "tx_wait: want a time with its unit",
		`tier = "gold"`:                       "gold",
		`secret = hushhushhushhushhush`:       "secret must be one string in quotes",
		`Secret = hushhushhushhushhush`:       "Secret must be one string in quotes",
		"[admin]\nsecret = hushhushhushhush":  "secret must be one string in quotes",
		`redis = "redis://:hush@127.0.0.1:x"`: "redis: ",
	} {
		out, err := command(t, "--upstream", "http://127.0.0.1:1", "--config", save(t, "", settings+"\n")).CombinedOutput()
		require.Error(t, err, settings)
		assert.Contains(t, string(out), want)
		assert.NotContains(t, string(out), "hush")
	}
}

func TestTheManualsSettingsLoad(t *testing.T) {
	manual, err := os.ReadFile("../../docs/gateway.md")
	require.NoError(t, err)
	examples := regexp.MustCompile("(?s)```toml\n(.*?)```").FindAllSubmatch(manual, -1)
	require.NotEmpty(t, examples)
	for _, example := range examples {
		start(t, command(t, "--config", save(t, "", string(example[1]))), startVenue(t, lightertest.Config{})).stop()
	}
}

func TestReloadKeepsSocketsAndWhatWasSpent(t *testing.T) {
	const secret = "/secret/from-the-environment"
	path := save(t, "", "secret = 'the-environment-overrides-this'\n[limits]\nframes = 150\n")
	cmd := command(t, "--config", path)
	cmd.Env = append(cmd.Env, envPrefix+"SECRET=from-the-environment", envPrefix+"TIER= Premium ", envPrefix+"ADMIN_RATE=100/s")
	g := start(t, cmd, startVenue(t, lightertest.Config{}))
	conn, resp, err := new(websocket.Dialer).Dial(consts.Env{URL: g.url + secret}.StreamURL(), nil)
	require.NoError(t, err)
	resp.Body.Close()
	defer conn.Close()
	hear := func(want string) {
		_, data, err := conn.ReadMessage()
		require.NoError(t, err)
		require.Contains(t, string(data), want)
	}
	subscribe := func(channel string) {
		require.NoError(t, conn.WriteJSON(map[string]string{"type": "subscribe", "channel": channel}))
		hear("subscribed/")
	}
	frames := func(want string) {
		_, status := g.do(http.MethodGet, secret+"/admin/status")
		assert.Contains(t, status, `"name":"ip/frames",`+want)
	}
	hear("connected")
	subscribe("trade/0")
	frames(`"used":1,"limit":150`)

	save(t, path, "[limits]\nframes = 120\n")
	require.NoError(t, g.cmd.Process.Signal(syscall.SIGHUP))
	g.await("reloaded the settings")
	frames(`"used":1,"limit":120`)

	save(t, path, "[limits]\nframes = -1\n")
	status, why := g.do(http.MethodPost, secret+"/admin/config/reload")
	assert.Equal(t, http.StatusUnprocessableEntity, status)
	assert.Contains(t, why, "Frames")
	frames(`"used":1,"limit":120`)

	save(t, path, "")
	status, _ = g.do(http.MethodPost, secret+"/admin/config/reload")
	assert.Equal(t, http.StatusNoContent, status)
	subscribe("trade/1")
	frames(`"used":2,"limit":200`)

	g.stop()
	_, _, err = conn.ReadMessage()
	assert.True(t, websocket.IsCloseError(err, websocket.CloseGoingAway), err)
}

func TestGatewaysShareOneBudgetThroughRedis(t *testing.T) {
	venue := startVenue(t, lightertest.Config{Limits: lightertest.Limits{Anonymous: lightertest.TierLimits{Requests: 10}}})
	path := save(t, "", "redis = '"+redistest.Start(t).URL()+"'\nread_wait = '1s'\n[limits.anonymous]\nrequests = 10\n")
	gateways := []*gateway{start(t, command(t, "--config", path), venue), start(t, command(t, "--config", path), venue)}
	statuses := map[int]int{}
	for i := range 12 {
		status, _ := gateways[i%2].do(http.MethodGet, readPath)
		statuses[status]++
	}
	assert.Equal(t, map[int]int{http.StatusOK: 6, http.StatusTooManyRequests: 6}, statuses, "10, less the reserve of 4")
	assert.Equal(t, 6, venue.Stats().Reads)
	gateways[0].stop()
}

func TestOnlyCancelsPassWhileRedisIsDown(t *testing.T) {
	venue, redis := startVenue(t, lightertest.Config{}), redistest.Start(t)
	g := start(t, command(t, "--config", save(t, "", "redis = '"+redis.URL()+"'\n")), venue)
	redis.Kill()
	status, _ := g.do(http.MethodGet, readPath)
	assert.Equal(t, http.StatusServiceUnavailable, status)
	send := func(txType string, body sign.Body) int {
		resp, err := http.PostForm(g.url+"/api/v1/sendTx", url.Values{"tx_type": {txType}, "tx_info": {signed(t, venue, body)}})
		require.NoError(t, err)
		resp.Body.Close()
		return resp.StatusCode
	}
	assert.Equal(t, http.StatusServiceUnavailable, send("14", order))
	assert.Equal(t, http.StatusOK, send("15", sign.CancelOrder{Index: 1}))
	assert.Equal(t, 1, venue.Stats().Sends)
}

func TestStraySpacesInSettingsAreIgnored(t *testing.T) {
	got := flags{Listen: " 127.0.0.1:1 "}.over(proxy.Config{Secret: " a-secret-of-some-length "})
	assert.Equal(t, proxy.Config{Listen: "127.0.0.1:1", Secret: "a-secret-of-some-length"}, got)
}
