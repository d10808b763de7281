package budget_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx/sign"
	"github.com/paceline/paceline/venue/lighter/lightertest"
)

func underEachAlgorithm(t *testing.T, test func(*testing.T, *lightertest.Venue)) {
	for _, algorithm := range lightertest.Algorithms() {
		t.Run(algorithm.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				venue := lightertest.Start(t, lightertest.Config{
					Algorithm: algorithm, Jitter: 150 * time.Millisecond, AckMedian: 400 * time.Millisecond,
					Markets: lightertest.Perps(400),
				})
				test(t, venue)
				require.Zero(t, venue.Stats().Throttled)
			})
		})
	}
}

func plainClientOf(venue *lightertest.Venue, a *budget.Account) *plainClient {
	return &plainClient{
		url: venue.URL(), account: a, dialer: websocket.Dialer{NetDialContext: venue.DialContext},
		http: &http.Client{Transport: a.Transport(venue.HTTPClient().Transport)},
	}
}

func (c *plainClient) read(ctx context.Context) error {
	return c.call(ctx, http.MethodGet, "orderBookOrders?market_id=0&limit=1", nil)
}

// flood calls f from many goroutines for d.
func flood(t *testing.T, group *sync.WaitGroup, workers int, d time.Duration, f func(context.Context) error) {
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(d, cancel)
	for range workers {
		group.Go(func() {
			for ctx.Err() == nil {
				if err := f(ctx); ctx.Err() == nil && !assert.NoError(t, err) {
					return
				}
			}
		})
	}
}

func TestNoMinuteOnTheWireHoldsMoreThanTheLimit(t *testing.T) {
	underEachAlgorithm(t, func(t *testing.T, venue *lightertest.Venue) {
		client := plainClientOf(venue, freshBudget(t, budget.Config{}).Anonymous())
		var group sync.WaitGroup
		for range 2 {
			flood(t, &group, 300, 3*time.Minute, client.read)
			group.Wait()
			time.Sleep(10 * time.Minute)
		}
		reads := venue.Log(lightertest.Read)
		require.GreaterOrEqual(t, len(reads), 2*3*56)
		for i, read := range reads[56:] {
			require.GreaterOrEqual(t, read.At.Sub(reads[i].At), time.Minute)
		}
	})
}

func TestAPlainClientOnABudgetIsNeverRefused(t *testing.T) {
	underEachAlgorithm(t, func(t *testing.T, venue *lightertest.Venue) {
		client := plainClientOf(venue, trader(t, consts.Standard))
		credentials := venue.Credentials()
		key, err := sign.ParseKey(credentials.Secret)
		require.NoError(t, err)
		tx := sign.Tx{ChainID: venue.ChainID(), Account: credentials.Account, KeyIndex: credentials.Key, Body: sign.CancelOrder{Index: 1}}
		signNext := func() string {
			tx.ExpiredAt = time.Now().Add(time.Minute).UnixMilli()
			info, _, err := tx.AppendSigned(nil, key)
			assert.NoError(t, err)
			tx.Nonce++
			return string(info)
		}
		var markets []int
		for _, m := range venue.Markets() {
			markets = append(markets, m.ID)
		}

		var group sync.WaitGroup
		group.Go(func() { assert.NoError(t, client.subscribe(t.Context(), markets[:200])) })
		group.Go(func() { assert.NoError(t, client.subscribe(t.Context(), markets[200:])) })
		flood(t, &group, 8, 3*time.Minute, client.read)
		flood(t, &group, 1, 3*time.Minute, func(ctx context.Context) error { return client.cancel(ctx, signNext) })
		group.Wait()

		stats := venue.Stats()
		require.Equal(t, 400, stats.Frames)
		require.GreaterOrEqual(t, stats.Accepted, 3*39-2)
		require.GreaterOrEqual(t, stats.Reads+stats.Dials+stats.Sends, 3*56)
		require.Zero(t, stats.BadNonces)
	})
}

func TestABanStopsEverythingUntilItHasLapsed(t *testing.T) {
	underEachAlgorithm(t, func(t *testing.T, venue *lightertest.Venue) {
		a := trader(t, consts.Premium)
		client := plainClientOf(venue, a)
		venue.Ban()
		require.ErrorIs(t, client.read(t.Context()), model.ErrThrottled)
		banned := time.Now()
		require.Zero(t, ordering(a).within(t, time.Second))

		var group sync.WaitGroup
		group.Go(func() { assert.NoError(t, client.subscribe(t.Context(), []int{0})) })
		flood(t, &group, 50, 61*time.Second, client.read)
		group.Wait()

		resumed := venue.Log(lightertest.Read, lightertest.Dial)[1:]
		require.GreaterOrEqual(t, resumed[0].At.Sub(banned), time.Minute)
		require.LessOrEqual(t, len(resumed), 12, "a burst of 10, the dial, and a second's worth")
		require.Equal(t, 1, venue.Stats().Injected[lightertest.Firewall])
	})
}

func TestARequestThatNetHTTPRepeatsIsChargedTwice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		venue := lightertest.Start(t, lightertest.Config{})
		b := freshBudget(t, budget.Config{})
		client := plainClientOf(venue, b.Anonymous())
		require.NoError(t, client.read(t.Context()))
		venue.FailNext(lightertest.Read, 1, lightertest.Fault{Cut: true})
		require.NoError(t, client.read(t.Context()))
		require.Equal(t, 3, venue.Stats().Reads)
		require.EqualValues(t, 3, usageOf(t, b, "ip/requests").Used)
	})
}

func TestTheTransportTellsNotSentFromUnknown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		venue := lightertest.Start(t, lightertest.Config{})
		a := trader(t, consts.Premium)
		client := plainClientOf(venue, a)
		require.ErrorIs(t, client.call(t.Context(), http.MethodPost, "sendTx", nil), budget.ErrNoPermit)

		venue.FailNext(lightertest.Read, 1, lightertest.Fault{Cut: true})
		require.ErrorIs(t, client.read(t.Context()), model.ErrUnknown)

		client.http.Transport = a.Transport(&http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
			return nil, errors.New("unreachable")
		}})
		require.ErrorIs(t, client.read(t.Context()), model.ErrNotSent)
		require.EqualValues(t, 1, usageOf(t, a.Budget(), "ip/requests").Used, "a read without a token is the IP's")
		require.Zero(t, usageOf(t, a.Budget(), "0xab/requests").Used)
	})
}

type cannedReply struct {
	status int
	body   io.Reader
}

func (c cannedReply) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: c.status, Body: io.NopCloser(c.body), ContentLength: -1}, nil
}

func TestRepliesPassThroughUnchanged(t *testing.T) {
	broken := errors.New("broken")
	for _, c := range []struct {
		status   int
		body     string
		end      error
		refusals int64
	}{
		{200, `{"code":200}`, nil, 0},
		{200, `{"code":200,"rows":"` + strings.Repeat("x", 5000) + `"}`, nil, 0},
		{200, `{"code":2`, broken, 0},
		{200, `{"code":23000,"message":"Too Many Requests!"}`, nil, 1},
		{405, "<html>" + strings.Repeat("Human Verification ", 500), nil, 1},
		{405, "", nil, 1},
		{400, `{"code":20001,"message":"invalid param"}`, nil, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			var body io.Reader = strings.NewReader(c.body)
			if c.end != nil {
				body = io.MultiReader(body, iotest.ErrReader(c.end))
			}
			b := freshBudget(t, budget.Config{})
			resp, err := (&http.Client{Transport: b.Anonymous().Transport(cannedReply{c.status, body})}).Get("http://venue.example/api/v1/account")
			require.NoError(t, err)
			defer resp.Body.Close()
			got, err := io.ReadAll(resp.Body)
			require.Equal(t, c.body, string(got))
			require.Equal(t, c.end, err)
			require.Equal(t, c.refusals, b.Refusals())
		})
	}
}
