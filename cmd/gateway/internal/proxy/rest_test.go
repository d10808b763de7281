package proxy

import (
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/venue/lighter/lightertest"
)

func TestRepliesPassUnchanged(t *testing.T) {
	run(t, lightertest.Config{}, nil, func(r *rig) {
		for _, path := range []string{bookPath, "/", "/api/v1/recentTrades?market_id=0&limit=999", "/api/v1/nothing"} {
			direct, err := r.venue.HTTPClient().Get(r.venue.URL() + path)
			require.NoError(r, err)
			want, _ := io.ReadAll(direct.Body)
			direct.Body.Close()
			got := r.get(path)
			assert.Equal(r, direct.StatusCode, got.status, path)
			assert.Equal(r, string(want), got.body, path)
		}
	})
}

func TestReadsWaitForBudgetAndTheRestAreRefusedHere(t *testing.T) {
	run(t, lightertest.Config{}, nil, func(r *rig) {
		replies := make([]reply, 100)
		var all sync.WaitGroup
		for i := range replies {
			all.Go(func() { replies[i] = r.get(bookPath) })
		}
		all.Wait()
		passed := 0
		for _, got := range replies {
			if got.status == http.StatusOK {
				passed++
				continue
			}
			assert.Equal(r, http.StatusTooManyRequests, got.status)
			assert.JSONEq(r, throttle, got.body)
			assert.InDelta(r, 7, got.took.Seconds(), 1, "the last quarter of TurnWait")
			const step = time.Minute / 56
			wait := step - got.took%step + step // one is in the budget's queue
			assert.Equal(r, strconv.Itoa(int(math.Ceil(wait.Seconds()))), got.header.Get("Retry-After"))
		}
		assert.Equal(r, 10+8, passed, "the burst, and those whose turn came within 8 s")
		assert.Equal(r, passed, r.venue.Stats().Reads)
		assert.Zero(r, r.venue.Stats().Throttled)
	})
}

func TestRetryAfterIsTheRestOfABan(t *testing.T) {
	run(t, lightertest.Config{}, nil, func(r *rig) {
		r.venue.Ban()
		require.Equal(r, http.StatusMethodNotAllowed, r.get(bookPath).status)
		pass(14500 * time.Millisecond)
		got := r.get(bookPath)
		assert.Equal(r, http.StatusTooManyRequests, got.status)
		assert.Equal(r, "46", got.header.Get("Retry-After"))
		assert.Zero(r, got.took)
		pass(46 * time.Second)
		assert.Equal(r, http.StatusOK, r.get(bookPath).status)
		assert.Equal(r, 2, r.venue.Stats().Reads)
	})
}

func TestPathsAreCleanedBeforeTheyAreWeighed(t *testing.T) {
	run(t, lightertest.Config{}, nil, func(r *rig) {
		for _, path := range []string{"//api/v1//recentTrades/", "/api/v1/x/../recentTrades", "/api/v1/%72ecentTrades", "/client/a/api/v1/./recentTrades"} {
			assert.Equal(r, http.StatusOK, r.get(path+"?market_id=0&limit=1").status, path)
		}
		assert.EqualValues(r, 6, r.used("ip/requests"), "each weighs a request and a half")
	})
}

func TestAReadWhoseClientLeftCostsNothing(t *testing.T) {
	run(t, lightertest.Config{}, nil, func(r *rig) {
		for range 10 {
			r.get(bookPath)
		}
		ctx, cancel := context.WithTimeout(r.Context(), 500*time.Millisecond)
		defer cancel()
		require.Zero(r, r.do(ctx, http.MethodGet, bookPath, "").status)
		pass(5 * time.Second)
		assert.Equal(r, 10, r.venue.Stats().Reads)
		assert.EqualValues(r, 10, r.used("ip/requests"))
	})
}

func TestTheDoor(t *testing.T) {
	const secret = "a-secret-of-some-length"
	for name, c := range map[string]struct {
		secret, method, prefix string
		headers                []string
		status                 int
	}{
		"localhost":               {headers: []string{"Host", "LocalHost:8787"}, status: 200},
		"IPv6 loopback":           {headers: []string{"Host", "[::1]:8787"}, status: 200},
		"its own origin":          {headers: []string{"Origin", base}, status: 200},
		"a foreign host":          {headers: []string{"Host", "example.test:8787"}, status: 403},
		"a foreign origin":        {headers: []string{"Origin", "https://example.test"}, status: 403},
		"a page on another port":  {headers: []string{"Origin", "http://127.0.0.1:3000"}, status: 403},
		"a page from a file":      {headers: []string{"Origin", "null"}, status: 403},
		"an image on a page":      {headers: []string{"Sec-Fetch-Site", "cross-site"}, status: 403},
		"a method the venue bans": {method: http.MethodOptions, status: 400},
		"no secret":               {secret: secret, status: 401},
		"a wrong secret":          {secret: secret, prefix: "/secret/" + secret + "x", status: 401},
		"the secret in the path":  {secret: secret, prefix: "/client/a/secret/" + secret, headers: []string{"Host", "gateway:8787"}, status: 200},
		"the secret in a header":  {secret: secret, headers: []string{secretHeader, secret}, status: 200},
		"a page with the secret":  {secret: secret, prefix: "/secret/" + secret, headers: []string{"Origin", "https://example.test"}, status: 403},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, lightertest.Config{}, func(config *Config) { config.Secret = c.secret }, func(r *rig) {
				for _, path := range []string{bookPath, "/admin/status"} {
					if c.method == "" || path == bookPath {
						assert.Equal(r, c.status, r.do(r.Context(), c.method, c.prefix+path, "", c.headers...).status, path)
					}
				}
				assert.Equal(r, c.status == 200, r.venue.Stats().Reads == 1)
			})
		})
	}
}

func TestNoSecretOrTokenIsLoggedOrShown(t *testing.T) {
	const secret = "a-secret-of-some-length"
	run(t, lightertest.Config{}, func(c *Config) { c.Secret = secret }, func(r *rig) {
		token, prefix := r.key(100, 0).token(), "/secret/"+secret
		signature := token[strings.LastIndex(token, ":")+1:]
		r.get("/" + secret + bookPath + "&auth=" + token)
		r.venue.FailNext(lightertest.Read, 3, lightertest.Fault{Cut: true})
		r.get(prefix + bookPath + "&auth=" + token)
		r.get(prefix+bookPath, "Authorization", token)
		r.connect(prefix).ask(`{"type":"subscribe","channel":"account_tx/100","auth":"` + token + `"}`)
		r.venue.FailNext(lightertest.Dial, 1, lightertest.Fault{Cut: true})
		r.dial(prefix+"/stream?auth="+token, nil)
		assert.Equal(r, http.StatusOK, r.get(healthPath).status)
		shown := r.get(prefix+"/admin/status").body + r.get(prefix+metricsPath).body
		r.stop()
		require.Contains(r, r.log.String(), "refused")
		assert.NotContains(r, shown+r.log.String(), secret)
		assert.NotContains(r, shown+r.log.String(), signature[:20])
	})
}

// The simulator neither compresses nor shows headers, so this venue is a plain server.
func TestWhatTheVenueSeesAndACompressedRefusal(t *testing.T) {
	const secret = "a-secret-of-some-length"
	seen := make(chan *http.Request, 1)
	venue := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		seen <- r
		w.Header().Set("Content-Encoding", "gzip")
		packed := gzip.NewWriter(w)
		_, _ = io.WriteString(packed, throttle)
		packed.Close()
	}))
	defer venue.Close()
	config := Defaults()
	config.Upstream, config.Secret = venue.URL, secret
	p, err := New(config, Options{})
	require.NoError(t, err)

	req := httptest.NewRequest(http.MethodGet, "http://other.test/secret/"+secret+"/client/a/api/v1/trades?a=%2F;b", nil)
	req.Header = http.Header{
		secretHeader: {secret}, clientHeader: {"a"}, "Referer": {base + "/secret/" + secret}, "Accept-Encoding": {"br"},
		"Connection": {"Upgrade"}, "Upgrade": {"websocket"}, "User-Agent": {"bot"}, "X-Own": {"kept"},
	}
	got := httptest.NewRecorder()
	p.ServeHTTP(got, req)
	forwarded := <-seen
	assert.Equal(t, "/api/v1/trades?a=%2F;b", forwarded.RequestURI)
	assert.Equal(t, strings.TrimPrefix(venue.URL, "http://"), forwarded.Host)
	assert.Equal(t, http.Header{"Accept-Encoding": {"gzip"}, "User-Agent": {"bot"}, "X-Own": {"kept"}}, forwarded.Header)
	assert.JSONEq(t, throttle, got.Body.String())
	assert.EqualValues(t, 1, p.budget.Refusals())
}

func TestInputPastALimitIsRefusedClearly(t *testing.T) {
	run(t, lightertest.Config{}, func(c *Config) { c.MaxConnections, c.MaxSockets = 2, 1 }, func(r *rig) {
		large := r.do(r.Context(), http.MethodPost, "/api/v1/sendTx", string(bytes.Repeat([]byte("x"), r.config.MaxBody+1)))
		assert.Equal(r, http.StatusRequestEntityTooLarge, large.status)
		pass(time.Second) // net/http lingers before it closes that connection
		assert.Equal(r, consts.CodeBadTx, r.do(r.Context(), http.MethodPost, "/api/v1/sendTx", "tx_type=14&tx_info={}").code())
		assert.Equal(r, http.StatusBadRequest, r.get("/api/v1/sendTx?"+r.key(100, 0).order(0).form()).status)
		assert.Equal(r, http.StatusBadRequest, r.get(consts.StreamPath).status)
		_, status := r.dial("/stream?encoding=msgpack", nil)
		assert.Equal(r, http.StatusBadRequest, status)
		pass(0)

		r.connect("")
		_, status = r.dial("/stream", nil)
		assert.Equal(r, http.StatusTooManyRequests, status)

		r.http.CloseIdleConnections()
		pass(time.Second)
		for range 2 {
			idle, err := r.listener.dial(r.Context(), "", "")
			require.NoError(r, err)
			defer idle.Close()
		}
		assert.Contains(r, r.get(bookPath).body, "max_connections")
		pass(headerTimeout + time.Second)
		assert.Equal(r, http.StatusOK, r.get(healthPath).status, "silent connections are closed")
		stats := r.venue.Stats()
		assert.Equal(r, [3]int{0, 0, 1}, [3]int{stats.Reads, stats.Sends, stats.Dials})
	})
}

func TestASendThatFailsSaysWhetherItLeft(t *testing.T) {
	run(t, lightertest.Config{}, nil, func(r *rig) {
		k := r.key(100, 0)
		r.venue.FailNext(lightertest.Send, 1, lightertest.Fault{Cut: true})
		assert.Equal(r, consts.CodeTimeout, r.post(k.order(0)).code())
		assert.Equal(r, 1, r.venue.Stats().Sends, "it is not repeated")
		r.venue.Close()
		got := r.post(k.order(1))
		assert.Equal(r, http.StatusBadGateway, got.status)
		assert.Contains(r, got.body, "nothing was sent")
	})
}
