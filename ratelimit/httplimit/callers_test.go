package httplimit_test

import (
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/ratelimit"
	"github.com/paceline/paceline/ratelimit/httplimit"
	"github.com/paceline/paceline/ratelimit/settings"
)

func TestNestedMiddlewareReportsTheTighterLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		guard := func(q ratelimit.Quota, cost int64) func(http.Handler) http.Handler {
			return httplimit.Middleware(composed(t, ratelimit.NewWindow(q)), httplimit.Options{Cost: func(*http.Request) int64 { return cost }})
		}
		for _, c := range []struct {
			tight, loose ratelimit.Quota
			cost         int64 // at the tight one
			want         string
		}{
			{ratelimit.PerMinute(2), ratelimit.PerHour(100), 1, "200 1/2 reset=60 retry="},
			{ratelimit.PerHour(2), ratelimit.PerMinute(2), 1, "200 1/2 reset=3600 retry="},
			{ratelimit.PerMinute(900).In(ratelimit.Tokens), ratelimit.PerHour(10), 400, "200 500/900 reset=60 retry="},
		} {
			assert.Equal(t, c.want, summary(call(guard(c.tight, c.cost)(guard(c.loose, 1)(taking(0))), 1)))
			assert.Equal(t, c.want, summary(call(guard(c.loose, 1)(guard(c.tight, c.cost)(taking(0))), 1)))
		}
	})
}

func TestARequestPaysAsItsCallerAndItsTenantOrNotAtAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := ratelimit.NewPool()
		tenants := fromSettings(t, pool, settings.Limits{Window: ratelimit.PerMinute(3), PerKey: true})
		options := httplimit.Options{Also: func(*http.Request) []ratelimit.Gate { return []ratelimit.Gate{tenants.For("acme", 1)} }}
		users, err := pool.Gate(ratelimit.GateConfig{}, pool.Add("user", ratelimit.NewKeyed(ratelimit.NewWindow, ratelimit.PerHour(2))))
		require.NoError(t, err)
		h := httplimit.Middleware(users, options)(taking(0))
		assert.Equal(t, "200 1/2 reset=3600 retry=", summary(call(h, 1)))
		assert.Equal(t, "200 0/2 reset=3600 retry=", summary(call(h, 1)))
		assert.Equal(t, "429 0/2 reset=3600 retry=3600", summary(call(h, 1)))
		assert.Equal(t, "200 0/3 reset=60 retry=", summary(call(h, 2)))
		assert.Equal(t, "429 0/3 reset=60 retry=60", summary(call(h, 2)))
		assert.EqualValues(t, 1, users.For("192.0.2.2", 1).Remaining())

		api, err := httplimit.NewSurface(pool, "surface", httplimit.DefaultSurfaceLimits(), options)
		require.NoError(t, err)
		assert.Equal(t, "429 0/3 reset=60 retry=60", summary(call(api.Wrap(taking(0)), 3)))
	})
}

func TestASurfaceReadsResetsAndBlocksACaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const key = "192.0.2.1"
		s := surface(t, httplimit.SurfaceLimits{Rate: ratelimit.PerMinute(5)})
		h := s.Wrap(taking(0))
		standing := func() ratelimit.Standing {
			got, err := s.Standing(t.Context(), key)
			require.NoError(t, err)
			return got
		}
		call(h, 1)
		assert.Equal(t, ratelimit.Standing{Allowance: 5, Remaining: 4, Requests: 4, Reset: time.Minute, Fits: true}, standing())

		s.Block(key, time.Hour)
		assert.Equal(t, ratelimit.Standing{Allowance: 5, Reset: time.Hour}, standing())
		assert.Equal(t, "429 0/5 reset=3600 retry=3600", summary(call(h, 1)))
		assert.Equal(t, http.StatusOK, call(h, 2).Code)

		require.NoError(t, s.Reset(t.Context(), key))
		assert.Equal(t, "200 4/5 reset=60 retry=", summary(call(h, 1)))

		s.Block(key, time.Hour)
		require.NoError(t, s.SetLimits(httplimit.SurfaceLimits{}))
		assert.False(t, standing().Fits, "a block needs no rate, and outlasts a reload")
		assert.Equal(t, "429 / reset= retry=3600", summary(call(h, 1)))
		time.Sleep(time.Hour)
		assert.True(t, standing().Fits)
	})
}

func TestASurfaceKeepsItsRateWithABurstBelowTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := surface(t, httplimit.SurfaceLimits{
			Rate: ratelimit.PerMinute(60).WithBurst(5), Overrides: map[string]ratelimit.Quota{"192.0.2.2": ratelimit.PerMinute(120).WithBurst(4)},
		}).Wrap(taking(0))
		var admitted [3]int
		for i := range 600 {
			for caller := 1; caller <= 2; caller++ {
				if call(h, caller).Code == http.StatusOK {
					admitted[caller]++
				}
			}
			if i == 10 {
				assert.Equal(t, []int{5, 4}, admitted[1:], "the bursts")
			}
			time.Sleep(100 * time.Millisecond)
		}
		assert.Equal(t, []int{60, 120}, admitted[1:])
	})
}

func TestASurfaceSaysWhenItsStoreCannotResetACaller(t *testing.T) {
	s, err := httplimit.NewSurface(ratelimit.NewSharedPool(fixedStore{}), "api", httplimit.DefaultSurfaceLimits(), httplimit.Options{})
	require.NoError(t, err)
	require.ErrorIs(t, s.Reset(t.Context(), "a"), errors.ErrUnsupported)
	_, err = s.Standing(t.Context(), "a")
	assert.ErrorIs(t, err, errors.ErrUnsupported)
}
