package rest_test

import (
	"errors"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/rest"
	"github.com/paceline/paceline/venue/lighter/lightertest"
)

func TestTokensAreSharedUntilOldOrRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var minted int
		var broken error
		tokens := rest.RenewTokens(func(deadline time.Time) (string, error) {
			assert.Equal(t, 7*time.Hour, time.Until(deadline))
			time.Sleep(time.Millisecond)
			minted++
			return strconv.Itoa(minted), broken
		})
		expect := func(refused, want string) {
			got, err := tokens(t.Context(), refused)
			assert.NoError(t, err)
			assert.Equal(t, want, got)
		}
		expect("", "1")
		var wg sync.WaitGroup
		for range 10 {
			wg.Go(func() { expect("1", "2") })
		}
		wg.Wait()
		time.Sleep(9 * time.Minute)
		expect("", "2")
		time.Sleep(time.Minute)
		expect("", "3")

		broken = errors.New("signer is away")
		time.Sleep(6 * time.Hour)
		expect("", "3")
		time.Sleep(time.Hour)
		_, err := tokens(t.Context(), "")
		assert.ErrorIs(t, err, broken)
	})
}

func TestRefusedTokenIsReplacedOnce(t *testing.T) {
	simulate(t, lightertest.Config{}, func(t *testing.T, r *rig) {
		for _, spoil := range []func(){func() {}, r.venue.ExpireTokens, func() { time.Sleep(9 * time.Hour) }} {
			spoil()
			_, err := r.AccountLimits(t.Context(), me)
			require.NoError(t, err)
		}
		assert.Equal(t, 4, r.venue.Stats().Reads)

		r.venue.FailNext(lightertest.Read, 99, lightertest.Fault{Status: 401, Code: 20013})
		_, err := r.AccountLimits(t.Context(), me)
		assert.ErrorIs(t, err, model.ErrBadToken)
		assert.Equal(t, 6, r.venue.Stats().Reads)
	})
}

func TestTokenRefusedOnARepeatIsNotUsedByTheNextRead(t *testing.T) {
	simulate(t, lightertest.Config{Latency: time.Second}, func(t *testing.T, r *rig) {
		r.venue.FailNext(lightertest.Read, 2, lightertest.Fault{Code: 20013})
		_, err := r.AccountLimits(t.Context(), me)
		require.ErrorIs(t, err, model.ErrBadToken)
		_, err = r.AccountLimits(t.Context(), me)
		require.NoError(t, err)
		log := r.venue.Log()
		require.Len(t, log, 3)
		assert.NotEqual(t, log[1].Token, log[2].Token)
	})
}
