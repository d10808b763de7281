package main

import (
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/cmd/gateway/internal/proxy"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/ratelimit/redislimit/redistest"
	"github.com/paceline/paceline/tx/sign"
	"github.com/paceline/paceline/venue/lighter"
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

func TestAFileWithTheFirstVersionsSettingsLoads(t *testing.T) {
	start(t, command(t, "--config", save(t, "", `
redis = ""
start_spent = false
share = 0.5
tier = "plus"
log_level = "info"
tx_wait = "250ms"
turn_wait = "8s"
read_wait = "30s"
max_connections = 4096
max_sockets = 255
max_body = 131072
max_frame = 65536
max_queued = 1000
max_backlog = 16777216
max_socket_subscriptions = 500
max_subscriptions = 5000
max_accounts = 256
limits = { frame_burst = 20 }
tiers.premium = { sends = 6000 }
accounts = [{ index = 100, tier = "premium", limits = { sends = 8000 } }]
proxy = { concurrency = 2048, caller_concurrency = 256, rate = "100/s" }
admin = { concurrency = 32, caller_concurrency = 16, rate = "50/s" }
`)), startVenue(t, lightertest.Config{})).stop()
}

func TestReloadKeepsSocketsAndWhatWasSpent(t *testing.T) {
	const secret = "/secret/from-the-environment"
	path := save(t, "", "secret = 'the-environment-overrides-this'\n[limits]\nframes = 150\n")
	cmd := command(t, "--config", path)
	cmd.Env = append(cmd.Env, envPrefix+"SECRET=from-the-environment", envPrefix+"TIER= Premium ", envPrefix+"ADMIN_RATE=100/s")
	for _, fromKubernetes := range []string{"PORT=tcp://10.0.0.1:8787", "PORT_8787_TCP_PORT=8787", "SERVICE_HOST=10.0.0.1", "SERVICE_PORT=8787"} {
		cmd.Env = append(cmd.Env, envPrefix+fromKubernetes)
	}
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
	assert.Equal(t, http.StatusUnprocessableEntity, status, "an editor may have truncated it")

	save(t, path, "[limits]\n")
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

func TestAFirstOrderFindsWhatAnotherMachineHasSpent(t *testing.T) {
	venue, path := startVenue(t, lightertest.Config{}), save(t, "", "redis = '"+redistest.Start(t).URL()+"'\n")
	first, second := start(t, command(t, "--config", path), venue), start(t, command(t, "--config", path), venue)
	for nonce := range 36 {
		require.Equal(t, consts.CodeOK, first.send(signed(t, venue, nonce, order)))
	}
	assert.Equal(t, consts.CodeTooManyRequests, second.send(signed(t, venue, 36, order)))
}

func TestAFirstOrderFindsWhatAGoProgramHasSpent(t *testing.T) {
	venue, cmd, dir := startVenue(t, lightertest.Config{}), command(t), t.TempDir()
	cmd.Env = append(cmd.Env, budget.StateDirVariable+"="+dir)
	shared, err := budget.Open(venue.URL(), budget.Config{StateDir: dir})
	require.NoError(t, err)
	defer shared.Close()
	key := venue.Keys(100)[1]
	credentials, err := lighter.NewCredentials(key.Account, key.Key, key.Secret)
	require.NoError(t, err)
	c, err := lighter.Connect(t.Context(), lighter.Config{URL: venue.URL(), Budget: shared, Credentials: credentials})
	require.NoError(t, err)
	defer c.Close()
	require.NoError(t, c.Budget.RecordSend(slices.Repeat([]consts.TxType{consts.TxCreateOrder}, 36)...))
	assert.Equal(t, consts.CodeTooManyRequests, start(t, cmd, venue).send(signed(t, venue, 0, order)))
}

func TestItStartsWhileRedisIsDownAndLetsCancelsThrough(t *testing.T) {
	venue, redis := startVenue(t, lightertest.Config{}), redistest.Start(t)
	redis.Kill()
	g := start(t, command(t, "--config", save(t, "", "redis = '"+redis.URL()+"'\nredis_timeout = '500ms'\nredis_lease = '5s'\n")), venue)
	status, _ := g.do(http.MethodGet, readPath)
	assert.Equal(t, http.StatusServiceUnavailable, status)
	assert.Equal(t, consts.CodeTooManyRequests, g.send(signed(t, venue, 0, order)))
	assert.Equal(t, consts.CodeOK, g.send(signed(t, venue, 0, sign.CancelOrder{Index: 1})))
	assert.Equal(t, 1, venue.Stats().Sends)

	g.await("the shared store is failing")
	_, text := g.do(http.MethodGet, "/admin/status")
	assert.Contains(t, text, `"store_error":`)
	_, text = g.do(http.MethodGet, "/metrics")
	assert.Contains(t, text, `ratelimit_store_up{pool="venue"} 0`)
}

func TestARestartForgetsNothingAndLeavesRoomToCancel(t *testing.T) {
	venue, first := startVenue(t, lightertest.Config{}), command(t)
	g := start(t, first, venue)
	for nonce := range 36 {
		require.Equal(t, consts.CodeOK, g.send(signed(t, venue, nonce, order)))
	}
	require.NoError(t, first.Process.Kill())

	second := command(t)
	second.Env = first.Env
	g = start(t, second, venue)
	assert.Equal(t, consts.CodeTooManyRequests, g.send(signed(t, venue, 36, order)))
	assert.Equal(t, consts.CodeOK, g.send(signed(t, venue, 37, sign.CancelAll{})))
	assert.Equal(t, 37, venue.Stats().Sends)
	assert.Equal(t, 1, venue.Stats().Reads, "the account is looked up once")
}

func TestItServesTLSAndKeepsItsCertificateIfANewOneIsBad(t *testing.T) {
	donor := httptest.NewTLSServer(nil) // for its certificate, and a client that trusts it
	donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	certFile := save(t, "", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw})))
	keyFile := save(t, "", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	g := start(t, command(t, "--config", save(t, "", "tls_cert = '"+certFile+"'\ntls_key = '"+keyFile+"'\n")), startVenue(t, lightertest.Config{}))
	secure := "https" + strings.TrimPrefix(g.url, "http")

	save(t, keyFile, "")
	resp, err := donor.Client().Post(secure+"/admin/config/reload", "", nil)
	require.NoError(t, err)
	resp.Body.Close()
	assert.Equal(t, http.StatusUnprocessableEntity, resp.StatusCode)

	dialer := websocket.Dialer{TLSClientConfig: donor.Client().Transport.(*http.Transport).TLSClientConfig}
	conn, resp, err := dialer.Dial(consts.Env{URL: secure}.StreamURL(), nil)
	require.NoError(t, err)
	resp.Body.Close()
	defer conn.Close()
	_, greeting, err := conn.ReadMessage()
	require.NoError(t, err)
	assert.Contains(t, string(greeting), "connected")
	g.stop()
}

func TestStraySpacesInSettingsAreIgnored(t *testing.T) {
	got := flags{Listen: " 127.0.0.1:1 "}.over(proxy.Config{Secret: " a-secret-of-some-length "})
	assert.Equal(t, proxy.Config{Listen: "127.0.0.1:1", Secret: "a-secret-of-some-length"}, got)
}
