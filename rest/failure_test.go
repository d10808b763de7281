package rest_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/rest"
	"github.com/paceline/paceline/venue/lighter/lightertest"
)

func TestThrottlesAreReportedAsThrottlesWhateverTheirBody(t *testing.T) {
	for name, c := range map[string]struct {
		fault     lightertest.Fault
		throttled bool
		attempts  int
	}{
		"challenge page": {lightertest.Challenge(), true, 3},
		"bare 405":       {lightertest.Fault{Status: 405}, true, 3},
		"429":            {lightertest.TooManyRequests(), true, 3},
		"23000 in a 200": {lightertest.Fault{Status: 200, Code: 23000}, true, 3},
		"ordinary 400":   {lightertest.Fault{Code: 20001}, false, 1},
		"bad gateway":    {lightertest.Fault{Status: 502, Message: "<html>"}, false, 3},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, lightertest.Config{}, func(t *testing.T, r *rig) {
				r.venue.FailNext(lightertest.Read, 99, c.fault)
				_, err := r.Markets(t.Context())
				refusal := new(model.Error)
				require.ErrorAs(t, err, &refusal)
				assert.Equal(t, c.throttled, refusal.Is(model.ErrThrottled))
				assert.Equal(t, c.attempts, r.venue.Stats().Reads)
			})
		})
	}
}

func TestPauseFitsWhoThrottled(t *testing.T) {
	for name, c := range map[string]struct {
		fault       lightertest.Fault
		least, most time.Duration // the retry is jittered
	}{
		"API server":  {lightertest.TooManyRequests(), 750 * time.Millisecond, 2 * time.Second},
		"firewall":    {lightertest.Challenge(), time.Minute, 62 * time.Second},
		"Retry-After": {lightertest.Fault{Code: 23000, RetryAfter: 7 * time.Second}, 7 * time.Second, 8 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, lightertest.Config{}, func(t *testing.T, r *rig) {
				r.venue.FailNext(lightertest.Read, 1, c.fault)
				_, err := r.Markets(t.Context())
				require.NoError(t, err)
				log := r.venue.Log(lightertest.Read)
				require.Len(t, log, 2)
				assert.WithinRange(t, log[1].At, log[0].At.Add(c.least), log[0].At.Add(c.most))
			})
		})
	}
}

func TestRetryThatCannotLeaveStillNamesTheThrottle(t *testing.T) {
	for _, deadline := range []time.Duration{time.Millisecond, 5 * time.Second} { // in the backoff, and in the queue
		simulate(t, lightertest.Config{}, func(t *testing.T, r *rig) {
			r.venue.Ban()
			ctx, cancel := context.WithTimeout(t.Context(), deadline)
			defer cancel()
			_, err := r.Markets(ctx)
			assert.ErrorIs(t, err, model.ErrFirewall)
			assert.Equal(t, 1, r.venue.Stats().Reads)
		})
	}
}

func TestUnansweredReadsTimeOutAndAreRetried(t *testing.T) {
	simulate(t, lightertest.Config{}, func(t *testing.T, r *rig) {
		r.venue.FailNext(lightertest.Read, rest.DefaultAttempts+1, lightertest.Fault{LoseReply: true})
		_, err := r.Markets(t.Context())
		assert.ErrorIs(t, err, rest.ErrTimeout)
		assert.Equal(t, rest.DefaultAttempts, r.venue.Stats().Reads)
		_, err = r.Markets(t.Context())
		assert.NoError(t, err)
	})
}

func TestReadsOnCutConnectionsPayForEveryArrival(t *testing.T) {
	simulate(t, lightertest.Config{Accounts: []lightertest.Account{{}}}, func(t *testing.T, r *rig) {
		n := 0
		r.venue.Intercept(func(lightertest.Request) lightertest.Fault {
			n++
			return lightertest.Fault{Cut: n%2 == 0}
		})
		for range 100 {
			_, err := r.Status(t.Context())
			require.NoError(t, err)
		}
	})
}

func TestReadCutWithTheLastOfTheBudgetWaitsToBeRepeated(t *testing.T) {
	simulate(t, lightertest.Config{}, func(t *testing.T, r *rig) {
		urgent := budget.WithPriority(t.Context(), budget.Cancel)
		for left := 80; left > 0; left-- {
			if left == 1 {
				r.venue.FailNext(lightertest.Read, 1, lightertest.Fault{Cut: true})
			}
			_, err := r.Account(urgent, me)
			require.NoError(t, err)
		}
		log := r.venue.Log(lightertest.Read)
		require.Len(t, log, 81)
		assert.GreaterOrEqual(t, log[80].At.Sub(log[0].At), time.Minute)
	})
}

func TestCancelledReadEndsAtOnce(t *testing.T) {
	simulate(t, lightertest.Config{}, func(t *testing.T, r *rig) {
		r.venue.FailNext(lightertest.Read, 1, lightertest.Fault{LoseReply: true})
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		start := time.Now()
		_, err := r.Markets(ctx)
		assert.ErrorIs(t, err, context.Canceled)
		assert.Equal(t, time.Second, time.Since(start))
	})
}

func TestForeignRepliesAreNotEmptyResults(t *testing.T) {
	for _, body := range []string{``, `<html>`, `{}`, `null`, `{"code":200,"orders":[{"price":"1"}`, `{"code":200,"orders":[{},{"price":"x"}]}`} {
		orders, err := always(t, body).ActiveOrders(t.Context(), me, 0)
		assert.ErrorIs(t, err, rest.ErrBadReply, body)
		assert.Nil(t, orders)
	}
	_, err := always(t, `{"code":200}`).Tx(t.Context(), "ab")
	assert.ErrorIs(t, err, rest.ErrBadReply)
	_, err = always(t, `{"code":200}`).Account(t.Context(), me)
	assert.ErrorIs(t, err, rest.ErrBadReply)
}

type endless struct{ read int }

func (e *endless) Read(p []byte) (int, error) {
	e.read += len(p)
	return len(p), nil
}

func TestOversizeRepliesAreRefusedUnread(t *testing.T) {
	const reply = `{"code":200,"nonce":1}`
	cfg := answering(t, func(*http.Request) string { return reply })
	cfg.MaxReply = int64(len(reply))
	_, err := newClient(t, cfg).NextNonce(t.Context(), me, 4)
	require.NoError(t, err)

	body := new(endless)
	cfg.Transport = roundTripFunc(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, ContentLength: -1, Body: io.NopCloser(body)}, nil
	})
	_, err = newClient(t, cfg).NextNonce(t.Context(), me, 4)
	assert.ErrorIs(t, err, rest.ErrReplyTooLarge)
	assert.ErrorContains(t, err, "22 bytes")
	assert.Equal(t, len(reply)+1, body.read)
}

func TestRedirectsAreNotFollowed(t *testing.T) {
	cfg, calls := answering(t, nil), 0
	cfg.Transport = roundTripFunc(func(*http.Request) (*http.Response, error) {
		calls++
		resp := respond(http.StatusTemporaryRedirect, "")
		resp.Header.Set("Location", "/elsewhere")
		return resp, nil
	})
	_, err := newClient(t, cfg).Markets(t.Context())
	assert.ErrorContains(t, err, "307")
	assert.Equal(t, 1, calls)
}

func TestTokenShowsOnlyInItsHeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const token = "1:2:3:cafe"
		cfg := answering(t, func(req *http.Request) string {
			assert.Equal(t, token, req.Header.Get("Authorization"))
			assert.NotContains(t, req.URL.String(), "cafe")
			return `{"code":20013,"message":"bad token ` + token + `"}`
		})
		cfg.Token = fixedToken(token + "\r\n")
		c := newClient(t, cfg)
		_, err := c.Markets(t.Context())
		require.ErrorIs(t, err, model.ErrBadToken)
		assert.NotContains(t, fmt.Sprintf("%v %+[1]v %+v %#[2]v %+v", err, c, cfg), "cafe")
	})
}

func TestBadSettingsAreNamed(t *testing.T) {
	for name, change := range map[string]func(*rest.Config){
		"URL":     func(c *rest.Config) { c.URL = strings.TrimPrefix(c.URL, "http://") },
		"Account": func(c *rest.Config) { c.Account = nil },
		"Dial":    func(c *rest.Config) { c.Dial = new(lightertest.Venue).DialContext },
		"Timeout": func(c *rest.Config) { c.Timeout = -1 },
	} {
		cfg := answering(t, nil)
		change(&cfg)
		_, err := rest.New(cfg)
		assert.ErrorContains(t, err, name)
	}
}
