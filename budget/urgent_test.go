package budget_test

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/ratelimit"
)

func onSocket(a *budget.Account, p budget.Priority, txType consts.TxType) admission {
	return func(ctx context.Context) error {
		permit, err := a.SendVia(ctx, budget.Socket, p, txType)
		permit.Release()
		return err
	}
}

func TestExitsAndDialsCannotSpendWhatIsKeptForCancels(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := trader(t, consts.Standard)
		require.Equal(t, 36, ordering(a).now(t))
		require.Equal(t, 1, sending(a, budget.Protective, consts.TxCreateOrder).now(t))
		require.Equal(t, 20, dialling(a).now(t))
		require.Equal(t, 2, sending(a, budget.Cancel, consts.TxCancelOrder).now(t))
		require.Equal(t, 1, cancellingAll(a).now(t))
	})
}

func TestOrdinaryReadsSlowDownByWhatUrgentOnesTake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := trader(t, consts.Premium)
		for range 26 { // a third of the minute
			require.Zero(t, reading(a, consts.Tx, budget.Order).waits(t))
		}
		require.InDelta(t, 13+39-26, reading(a, consts.Tx, budget.Normal).within(t, 30*time.Second), 1, "a burst and half a minute, less those")
		require.GreaterOrEqual(t, reading(a, consts.Tx, budget.Cancel).now(t), 26)
	})
}

func TestABanLeavesTheOpenSocketToThoseGettingOut(t *testing.T) {
	for _, tier := range []consts.Tier{consts.Standard, consts.Premium} {
		synctest.Test(t, func(t *testing.T) {
			a := trader(t, tier)
			refuseRead(t, a, &model.Error{Status: http.StatusMethodNotAllowed})
			require.True(t, a.Budget().Banned())
			require.Zero(t, onSocket(a, budget.Cancel, consts.TxCancelOrder).waits(t))
			require.Zero(t, onSocket(a, budget.Protective, consts.TxCancelAll).waits(t))
			require.Zero(t, onSocket(a, budget.Order, consts.TxCreateOrder).now(t))
			require.Equal(t, time.Minute, cancellingAll(a).waits(t), "over HTTP it would restart the ban")
		})
	}
}

func TestThrottlesHoldACancelBackOnlyBrieflyUnlessItWasToldToWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := trader(t, consts.Premium)
		refuse := func(retryAfter time.Duration) time.Duration {
			permit, err := a.Send(t.Context(), budget.Cancel, consts.TxCancelOrder)
			require.NoError(t, err)
			refusal := throttle("L1Address ratelimit reached 0xab")
			refusal.RetryAfter = retryAfter
			permit.Settle(refusal)
			return cancellingAll(a).waits(t)
		}
		require.Equal(t, time.Second, refuse(0))
		for range 5 {
			require.Equal(t, 2*time.Second, refuse(0))
		}
		require.Equal(t, 30*time.Second, refuse(30*time.Second))
	})
}

// hungStore answers nothing.
type hungStore struct{}

func (hungStore) Take(ctx context.Context, _ []ratelimit.Claim) error {
	<-ctx.Done()
	return ctx.Err()
}
func (hungStore) Settle([]ratelimit.Claim, ratelimit.Outcome) {}
func (hungStore) Pause(ratelimit.Claim, time.Duration)        {}

func TestACancelWaitsASecondForASlowStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := accountIn(t, freshBudget(t, budget.Config{Store: hungStore{}}), budget.AccountConfig{Signer: true})
		require.Equal(t, time.Second, sending(a, budget.Cancel, consts.TxCancelOrder).waits(t))

		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		_, err := a.TrySend(ctx, budget.Cancel, consts.TxCancelOrder)
		require.NoError(t, err, "and less if it has less time")
	})
}

func TestSendsThatOnlyTheVenueCountedAreCharged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := trader(t, consts.Premium)
		a.SendsLeft(3000)
		a.SendsLeft(3500)
		require.EqualValues(t, 1000, usageOf(t, a.Budget(), "0xab/sends").Used)
		a.SendsLeft(0)
		require.Zero(t, ordering(a).now(t))
		for range 100 { // more than their reserve
			require.Less(t, sending(a, budget.Cancel, consts.TxCancelOrder).waits(t), time.Second)
		}
		require.Less(t, sending(a, budget.Protective, consts.TxCancelAll).waits(t), time.Second, "a heartbeat")
		require.Greater(t, ordering(a).waits(t), 50*time.Second)
	})
}

// slowStore grants everything after 300 ms.
type slowStore struct{ hungStore }

func (slowStore) Take(context.Context, []ratelimit.Claim) error {
	time.Sleep(300 * time.Millisecond)
	return nil
}

func TestABanThatBeginsWhileTheStoreIsAskedStopsTheRequest(t *testing.T) {
	for name, request := range map[string]func(*budget.Account) admission{
		"dial": dialling,
		"read": func(a *budget.Account) admission { return reading(a, consts.Account, budget.Normal) },
	} {
		synctest.Test(t, func(t *testing.T) {
			a := freshBudget(t, budget.Config{Store: slowStore{}}).Anonymous()
			time.AfterFunc(100*time.Millisecond, func() { a.Report(&model.Error{Status: http.StatusMethodNotAllowed}) })
			require.Greater(t, request(a).waits(t), time.Minute, name)
		})
	}
}

func TestDueKeepalivesDoNotWaitForTheOfflineAllowance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := freshBudget(t, budget.Config{Store: hungStore{}})
		for range 15 { // sockets, more than the allowance has room for
			due := time.Now().Add(2 * time.Second)
			frame, err := b.Keepalive(t.Context(), due)
			require.NoError(t, err)
			frame.Answered()
			require.LessOrEqual(t, time.Since(due), time.Second)
		}
	})
}

func TestAHaltsReadsWaitFourSecondsAtMostUnlessTheyWereToldToWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := trader(t, consts.Premium)
		for range 6 {
			refuseRead(t, a, throttle("Too Many Requests!"))
		}
		require.Equal(t, 4*time.Second, reading(a, consts.Tx, budget.Cancel).waits(t).Truncate(time.Second))
		require.Greater(t, reading(a, consts.Tx, budget.Protective).waits(t), 19*time.Second, "0.75 s has doubled five times")

		refusal := throttle("Too Many Requests!")
		refusal.RetryAfter = 30 * time.Second
		refuseRead(t, a, refusal)
		require.Equal(t, 30*time.Second, reading(a, consts.Tx, budget.Cancel).waits(t).Truncate(time.Second))
	})
}

func TestRefusalsThatTrickleInDoNotKeepACancelWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := trader(t, consts.Standard)
		permits := make([]budget.Permit, 3)
		for i := range permits {
			var err error
			permits[i], err = a.SendVia(t.Context(), budget.Socket, budget.Cancel, consts.TxCancelOrder)
			require.NoError(t, err)
		}
		cancel := sending(a, budget.Cancel, consts.TxCancelOrder)
		permits[0].Settle(throttle("Too Many Requests"))
		require.Equal(t, time.Second, cancel.waits(t))

		time.Sleep(time.Second)
		permits[1].Settle(throttle("Too Many Requests"))
		require.Zero(t, cancel.waits(t), "it had left before that pause, so it says nothing new")

		told := throttle("Too Many Requests")
		told.RetryAfter = 5 * time.Second
		permits[2].Settle(told)
		require.Equal(t, told.RetryAfter, cancel.waits(t))
	})
}
