package httplimit_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/ratelimit"
	"github.com/paceline/paceline/ratelimit/httplimit"
	"github.com/paceline/paceline/ratelimit/settings"
)

// hammer sends from the workers for a while, and counts the requests that were served and refused.
func hammer(t *testing.T, c *http.Client, url string, workers int, while time.Duration) (served, refused int64) {
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(while, cancel)
	var all sync.WaitGroup
	for range workers {
		all.Go(func() {
			for ctx.Err() == nil {
				if status, _ := send(ctx, c, http.MethodGet, url); status == http.StatusOK {
					atomic.AddInt64(&served, 1)
				} else if status != 0 {
					atomic.AddInt64(&refused, 1)
				}
			}
		})
	}
	all.Wait()
	return served, refused
}

// distant puts up to 100 ms between a client and a server, each way.
func distant(seed uint64, server http.Handler) inProcess {
	var sent atomic.Uint64
	return func(w http.ResponseWriter, r *http.Request) {
		latency := rand.New(rand.NewPCG(seed, sent.Add(1)))
		time.Sleep(time.Duration(1+latency.IntN(100)) * time.Millisecond)
		server.ServeHTTP(w, r)
		time.Sleep(time.Duration(1+latency.IntN(100)) * time.Millisecond)
	}
}

func fromSettings(t *testing.T, pool *ratelimit.Pool, limits settings.Limits) ratelimit.Gate {
	gate, err := settings.NewGate(pool, "api", limits)
	require.NoError(t, err)
	return gate.Gate
}

// banning refuses for two minutes.
func banning(status int, headers ...string) inProcess {
	ends := time.Now().Add(2 * time.Minute)
	return func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(10 * time.Millisecond)
		if left := time.Until(ends); left > 0 {
			for _, name := range headers {
				w.Header().Set(name, fmt.Sprint(int(left.Seconds())+1))
			}
			w.Header().Set("X-RateLimit-Remaining", "0")
			w.WriteHeader(status)
		}
	}
}

func TestARefusalSlowsAnyGate(t *testing.T) {
	ample := ratelimit.PerSecond(100).WithBurst(100)
	gates := map[string]func(*testing.T) ratelimit.Gate{
		"gcra":    func(t *testing.T) ratelimit.Gate { return composed(t, ratelimit.NewGCRA(ample)) },
		"learner": func(t *testing.T) ratelimit.Gate { return composed(t, httplimit.NewLearner(httplimit.Headers{})) },
		"settings": func(t *testing.T) ratelimit.Gate {
			return fromSettings(t, ratelimit.NewPool(), settings.Limits{Rate: ample})
		},
		"empty settings": func(t *testing.T) ratelimit.Gate {
			return fromSettings(t, ratelimit.NewPool(), settings.Limits{PerKey: true})
		},
	}
	for name, gate := range gates {
		for _, c := range []struct {
			status  int
			headers []string
			rounds  int64
		}{
			{403, []string{"Retry-After"}, 1},
			{418, []string{"Retry-After"}, 1},
			{429, []string{"Retry-After"}, 1},
			{503, []string{"Retry-After"}, 1},
			{403, []string{"X-RateLimit-Reset"}, 1},
			{429, nil, 7}, // after 0, 1, 3, 7, 15, 31 and 63 s
		} {
			synctest.Test(t, func(t *testing.T) {
				const workers = 4
				paced := client(t, httplimit.TransportConfig{Base: banning(c.status, c.headers...), Gate: gate(t)})
				served, refused := hammer(t, paced, "http://api.test", workers, 124*time.Second)
				assert.LessOrEqual(t, refused, workers*c.rounds, "%s: %+v", name, c)
				assert.Positive(t, served, "%s: %+v", name, c)
			})
		}
	}
}

func TestBackoffEndsWithASuccessAndOtherErrorsPauseNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		statuses := []int{429, 429, 429, 200, 429, 403, 404, 503, 200}
		c := client(t, httplimit.TransportConfig{
			Gate: composed(t, ratelimit.NewInflight(ratelimit.Concurrent(1))),
			Base: inProcess(func(w http.ResponseWriter, _ *http.Request) {
				w.WriteHeader(statuses[0])
				statuses = statuses[1:]
			}),
		})
		assert.Equal(t, []float64{0, 1, 2, 4, 0, 1, 0, 0, 0}, waits(t, c, 9))
	})
}

func TestARefusalFromACacheCountsFromWhenItWasStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base := replying(403, []string{"Retry-After", "60", "Age", "45"}, []string{"Retry-After", "60", "Age", "600"})
		assert.Equal(t, []float64{0, 15, 0}, waits(t, learning(t, base), 3))
	})
}

func TestTheHookCorrectsCostsAndNamesRefusals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := composed(t, ratelimit.NewWindow(ratelimit.PerHour(1000).In(ratelimit.Tokens)), ratelimit.NewInflight(ratelimit.Concurrent(2)))
		c := client(t, httplimit.TransportConfig{
			Base: replying(200, []string{"Cost", "7"}, []string{"Cost", "300", "Slow-Down", "yes"}),
			Gate: gate.For("", 100),
			OnReply: func(reply *httplimit.Reply) {
				cost, _ := strconv.ParseInt(reply.Header.Get("Cost"), 10, 64)
				reply.SetCost(cost)
				reply.Refused, reply.RetryAfter = reply.Header.Get("Slow-Down") != "", 9*time.Second
			},
		})
		assert.Equal(t, []float64{0, 0, 9}, waits(t, c, 3))
		assert.EqualValues(t, 1000-7-300-100, gate.Limits()[0].Remaining(""))
	})
}

func TestAnyLimiterIsFedByHand(t *testing.T) {
	q := ratelimit.PerMinute(100).WithBurst(100)
	for name, limiter := range map[string]ratelimit.Limiter{
		"gcra": ratelimit.NewGCRA(q), "window": ratelimit.NewWindow(q), "bucket": ratelimit.NewBucket(q), "keyed": ratelimit.NewKeyed(ratelimit.NewGCRA, q),
	} {
		synctest.Test(t, func(t *testing.T) {
			gate := composed(t, limiter).For("a", 10)
			limit := gate.Limits()[0]
			readReply := func(headers ...string) int64 {
				w := httptest.NewRecorder()
				replying(200, headers)(w, nil)
				permit := gate.Force()
				reply := httplimit.NewReply(w.Result())
				reply.SetCost(1)
				reply.Feed(limit, httplimit.Headers{Used: "Used"})
				reply.Settle(&permit)
				return limit.Remaining("a")
			}
			time.Sleep(20 * time.Second)
			assert.EqualValues(t, 30, readReply("Used", "70"), name)
			assert.EqualValues(t, 29, readReply("Used", "5"), "%s: nothing is given back", name)
			assert.EqualValues(t, 28, readReply("Used", "99", "Age", "30"), "%s: a cache knows nothing", name)
			assert.EqualValues(t, 4, readReply("Used", "96/100"), name)
			assert.True(t, gate.For("a", 4).Allow(), name)
			assert.GreaterOrEqual(t, gate.Delay(), 40*time.Second, "%s: the server's minute has 40 s to go", name)
		})
	}
}

func TestAnExchangeIsSharedWithANeighbourAndNeverRefuses(t *testing.T) {
	learner := func(base http.RoundTripper) (*http.Client, error) {
		pool := ratelimit.NewPool()
		weight := pool.Add("weight", httplimit.NewLearner(httplimit.Headers{Used: "X-MBX-Used-Weight-1m", Quota: ratelimit.PerMinute(1200)}))
		gate, err := pool.Gate(ratelimit.GateConfig{}, weight.Leaving(100))
		return client(t, httplimit.TransportConfig{Base: base, Gate: gate.For("", 10)}), err
	}
	const minutes = 10
	for name, create := range map[string]func(http.RoundTripper) (*http.Client, error){"fed window": exchangeClient, "learner": learner} {
		for seed := range uint64(4) {
			synctest.Test(t, func(t *testing.T) {
				venue := &exchange{clock: func() time.Time { return time.Now().Add(time.Duration(seed) * 17300 * time.Millisecond) }}
				var (
					all   sync.WaitGroup
					spent atomic.Int64
				)
				run := func(seed uint64) {
					c, err := create(distant(seed, venue))
					if assert.NoError(t, err) {
						served, refused := hammer(t, c, "http://exchange.test/depth", 4, minutes*time.Minute)
						assert.Zero(t, refused, "%s, seed %d", name, seed)
						spent.Add(10 * served)
					}
				}
				all.Go(func() { run(seed) })
				if seed%2 == 0 { // the neighbour is as greedy, and paced in the same way
					run(seed + 100)
				} else { // it takes up to 600 a minute in bursts, within the same reserve
					for range 3 * minutes {
						time.Sleep(20 * time.Second)
						used, _ := venue.spend(0)
						venue.spend(min(200, max(1100-used, 0)))
					}
				}
				all.Wait()
				assert.Greater(t, spent.Load()/minutes, int64(600), "%s, seed %d", name, seed)
			})
		}
	}
}
