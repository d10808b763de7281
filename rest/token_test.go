package rest_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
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

func TestAMintThatHangsHoldsUpOneCallerAndIsCalledAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int64
		tokens := rest.RenewTokens(func(time.Time) (string, error) {
			n := calls.Add(1)
			if n == 2 {
				<-t.Context().Done()
			}
			return fmt.Sprint("token ", n), nil
		})
		expect := func(want string, wait time.Duration) {
			t.Helper()
			began := time.Now()
			token, err := tokens(t.Context(), "")
			require.NoError(t, err)
			require.Equal(t, want, token)
			require.Equal(t, wait, time.Since(began))
		}
		expect("token 1", 0)
		time.Sleep(10 * time.Minute)
		expect("token 1", time.Second)
		expect("token 1", 0)
		time.Sleep(30 * time.Second)
		expect("token 3", 0)
	})
}

func TestMintsThatHangOrGiveNothingArePassedOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tokens := rest.RenewTokens(
			func(time.Time) (string, error) { <-t.Context().Done(); return "late", nil },
			func(time.Time) (string, error) { return "", nil },
			func(time.Time) (string, error) { return "good", nil },
		)
		hurried, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		_, err := tokens(hurried, "")
		require.ErrorIs(t, err, context.DeadlineExceeded)
		began := time.Now()
		token, err := tokens(t.Context(), "")
		require.NoError(t, err)
		require.Equal(t, "good", token)
		require.Zero(t, time.Since(began))
	})
}

func TestATokenThatCameTooLateIsNotUsedHoursLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int64
		mint := func(deadline time.Time) (string, error) {
			if calls.Add(1) == 1 {
				time.Sleep(2 * time.Second)
			}
			return fmt.Sprint(deadline.Unix()), nil
		}
		tokens := rest.RenewTokens(mint, mint)
		_, err := tokens(t.Context(), "")
		require.NoError(t, err)
		time.Sleep(8 * time.Hour)
		token, err := tokens(t.Context(), "")
		require.NoError(t, err)
		require.Equal(t, fmt.Sprint(time.Now().Add(7*time.Hour).Unix()), token)
	})
}

func TestARefusalThatComesAsATokenIsRenewedStillMovesToTheNextKey(t *testing.T) {
	for _, renewed := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			tokens := rest.RenewTokens(
				func(deadline time.Time) (string, error) { return fmt.Sprint("revoked ", deadline), nil },
				func(time.Time) (string, error) { return "good", nil },
			)
			refused, err := tokens(t.Context(), "")
			require.NoError(t, err)
			time.Sleep(10 * time.Minute)
			if renewed {
				_, err = tokens(t.Context(), "")
				require.NoError(t, err)
			}
			token, err := tokens(t.Context(), refused)
			require.NoError(t, err)
			require.Equal(t, "good", token)
		})
	}
}

func TestASlowReadOfTheClockDoesNotHoldUpANewToken(t *testing.T) {
	simulate(t, lightertest.Config{}, func(t *testing.T, r *rig) {
		refused, err := r.Token(t.Context(), "")
		require.NoError(t, err)
		r.venue.FailNext(lightertest.Read, 1, lightertest.Fault{Delay: 9 * time.Second})
		began := time.Now()
		token, err := r.Token(t.Context(), refused)
		require.NoError(t, err)
		require.NotEqual(t, refused, token)
		require.LessOrEqual(t, time.Since(began), 5*time.Second)
	})
}
