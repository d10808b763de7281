package proxy

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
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

// burst makes reads all at once, and returns the replies by status.
func (r *rig) burst(n int, path func(int) string) map[int][]reply {
	replies := make(chan reply)
	for i := range n {
		go func() { replies <- r.get(path(i)) }()
	}
	byStatus := map[int][]reply{}
	for range n {
		got := <-replies
		byStatus[got.status] = append(byStatus[got.status], got)
	}
	return byStatus
}

func sameBook(int) string { return bookPath }

func slowest(replies []reply) time.Duration {
	return slices.MaxFunc(replies, func(a, b reply) int { return cmp.Compare(a.took, b.took) }).took
}

func TestABurstOfReadsThatFitsLeavesWithinASecond(t *testing.T) {
	run(t, lightertest.Config{}, nil, func(r *rig) {
		for range 2 {
			answered := r.burst(56, sameBook)[http.StatusOK]
			require.Len(r, answered, 56)
			assert.Equal(r, time.Second, slowest(answered))
			pass(61 * time.Second)
		}
		r.get(bookPath, clientHeader, "neighbour")
		answered := r.burst(30, sameBook)[http.StatusOK]
		require.Len(r, answered, 30)
		assert.InDelta(r, 22.5, slowest(answered).Seconds(), 0.1, "beside another client it is spread out")
		assert.Zero(r, r.venue.Stats().Throttled)
	})
}

func TestAFloodOfReadsLeavesConnectionsFree(t *testing.T) {
	for queued, path := range map[int]func(int) string{
		minuteOfReads + readsPerLevel:   sameBook,
		minuteOfReads + 2*readsPerLevel: func(i int) string { return bookPath + "&n=" + strconv.Itoa(i) },
	} {
		run(t, lightertest.Config{}, nil, func(r *rig) {
			atOnce := 0
			for _, got := range r.burst(200, path)[http.StatusTooManyRequests] {
				assert.JSONEq(r, throttle, got.body)
				assert.NotEmpty(r, got.header.Get("Retry-After"))
				assert.Empty(r, got.header.Get("Date"), "clients would take it for the venue's clock")
				if got.took == 0 {
					atOnce++
				}
			}
			assert.GreaterOrEqual(r, atOnce, 200-10-queued)
			assert.GreaterOrEqual(r, r.venue.Stats().Reads, 60)
			assert.Zero(r, r.venue.Stats().Throttled)
		})
	}
}

func TestANonceIsReadAtOnceWhenTheMinuteIsSpent(t *testing.T) {
	run(t, lightertest.Config{}, nil, func(r *rig) {
		r.burst(56, sameBook)
		require.Equal(r, http.StatusTooManyRequests, r.get(bookPath).status)
		got := r.get("/api/v1/nextNonce?account_index=100&api_key_index=4")
		assert.Equal(r, http.StatusOK, got.status)
		assert.Zero(r, got.took)
	})
}

func TestTheVenuesRefusalsAreShown(t *testing.T) {
	run(t, lightertest.Config{}, nil, func(r *rig) {
		k, b := r.key(100, 0), r.connect("")
		r.post(k.order(7))
		b.ask(k.order(7).frame("a"))
		b.ask(subscription(400))
		pass(0) // the account is looked up before the ban
		r.venue.Ban()
		r.get(bookPath)
		assert.Equal(r, map[string]int64{"21104": 2, "30005": 1, "HTTP 405": 1}, r.proxy.status().VenueRefusals)
		assert.Contains(r, r.get(metricsPath).body, `gateway_venue_refusals_total{code="21104"} 2`)
		r.stop()
		assert.Equal(r, 4, strings.Count(r.log.String(), "the venue refused"))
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

func TestWhoIsLetIn(t *testing.T) {
	const secret = "a-secret-of-some-length"
	for name, c := range map[string]struct {
		secret, method, prefix string
		headers                []string
		status                 int
	}{
		"localhost":                {headers: []string{"Host", "LocalHost:8787"}, status: 200},
		"IPv6 loopback":            {headers: []string{"Host", "[::1]:8787"}, status: 200},
		"its own origin":           {headers: []string{"Origin", base}, status: 200},
		"a foreign host":           {headers: []string{"Host", "example.test:8787"}, status: 403},
		"a foreign origin":         {headers: []string{"Origin", "https://example.test"}, status: 403},
		"a page on another port":   {headers: []string{"Origin", "http://127.0.0.1:3000"}, status: 403},
		"a page from a file":       {headers: []string{"Origin", "null"}, status: 403},
		"an image on a page":       {headers: []string{"Sec-Fetch-Site", "cross-site"}, status: 403},
		"a method the venue bans":  {method: http.MethodOptions, status: 400},
		"no secret":                {secret: secret, status: 401},
		"a wrong secret":           {secret: secret, prefix: "/secret/" + secret + "x", status: 401},
		"the secret in the path":   {secret: secret, prefix: "/client/a/secret/" + secret, headers: []string{"Host", "gateway:8787"}, status: 200},
		"the secret in a header":   {secret: secret, headers: []string{secretHeader, secret}, status: 200},
		"the secret as a password": {secret: secret, headers: []string{"Authorization", "Basic " + base64.StdEncoding.EncodeToString([]byte("bot:"+secret))}, status: 200},
		"a page with the secret":   {secret: secret, prefix: "/secret/" + secret, headers: []string{"Origin", "https://example.test"}, status: 403},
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
	p, url := serve(t, config)

	req, err := http.NewRequest(http.MethodGet, url+"/secret/"+secret+"/client/a/api/v1/trades?a=%2F;b", nil)
	require.NoError(t, err)
	req.Header = http.Header{
		secretHeader: {secret}, clientHeader: {"a"}, "Referer": {base + "/secret/" + secret}, "Accept-Encoding": {"br"},
		"Connection": {"Upgrade, X-Hop"}, "X-Hop": {"1"}, "X-Forwarded-For": {"127.0.0.2"}, "Upgrade": {"websocket"}, "User-Agent": {"bot"}, "X-Own": {"kept"},
	}
	got := exchange(http.DefaultClient, req)
	forwarded := <-seen
	assert.Equal(t, "/api/v1/trades?a=%2F;b", forwarded.RequestURI)
	assert.Equal(t, strings.TrimPrefix(venue.URL, "http://"), forwarded.Host)
	assert.Equal(t, http.Header{"Accept-Encoding": {"gzip"}, "User-Agent": {"bot"}, "X-Own": {"kept"}}, forwarded.Header)
	assert.JSONEq(t, throttle, got.body)
	assert.EqualValues(t, 1, p.budget.Refusals())
}

func TestAReplyThatIsCutShortDoesNotLookWhole(t *testing.T) {
	venue := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write(bytes.Repeat([]byte("x"), 20_000))
		panic(http.ErrAbortHandler)
	}))
	defer venue.Close()
	config := Defaults()
	config.Upstream = venue.URL
	_, url := serve(t, config)
	resp, err := http.Get(url + bookPath)
	require.NoError(t, err)
	defer resp.Body.Close()
	_, err = io.ReadAll(resp.Body)
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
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
		assert.Equal(r, http.StatusOK, r.get(healthPath).status, "an idle connection makes way")
		assert.EqualValues(r, 1, r.proxy.conns.ClosedIdle.Load())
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
		for status, k := range map[int]key{http.StatusBadRequest: k, http.StatusBadGateway: k.skipping()} {
			got := r.post(k.order(1))
			assert.Equal(r, status, got.status)
			assert.Contains(r, got.body, "nothing was sent")
		}
	})
}

func TestABodyCountsForWhatHasArrived(t *testing.T) {
	run(t, lightertest.Config{}, func(c *Config) { c.MaxBody = c.MaxMemory }, func(r *rig) {
		r.venue.FailNext(lightertest.Send, 2, lightertest.Fault{Delay: time.Second})
		for nonce, padding := range []int{0, 10 * smallBody} {
			form := r.key(100, 0).cancel(int64(nonce)).form() + "&pad=" + strings.Repeat("x", padding)
			chunked, err := http.NewRequestWithContext(r.Context(), http.MethodPost, base+"/api/v1/sendTx", io.MultiReader(strings.NewReader(form)))
			require.NoError(r, err)
			chunked.Header.Set("Content-Type", "application/x-www-form-urlencoded")
			status := make(chan int)
			go func() { status <- exchange(r.http, chunked).status }()
			pass(time.Second / 2)
			_, held := r.proxy.conns.Use()
			assert.InDelta(r, bodyCopies*padding, held, bodyCopies*smallBody)
			assert.Equal(r, http.StatusOK, <-status)
			pass(0)
			_, held = r.proxy.conns.Use()
			assert.Zero(r, held)
		}
	})
}

func TestTheReadsOfManyClientsLeaveAConnectionForACancel(t *testing.T) {
	run(t, lightertest.Config{}, func(c *Config) { c.MaxConnections = 8 }, func(r *rig) {
		for i := range 30 {
			go r.get(bookPath, clientHeader, strconv.Itoa(i))
			pass(0)
		}
		r.http.CloseIdleConnections()
		assert.Equal(r, http.StatusOK, r.post(r.key(100, 0).cancel(0)).status)
	})
}
