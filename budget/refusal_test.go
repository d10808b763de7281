package budget_test

import (
	"context"
	"errors"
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

func throttle(message string) *model.Error {
	return &model.Error{Status: http.StatusTooManyRequests, Code: consts.CodeTooManyRequests, Message: message}
}

func refuseRead(t *testing.T, a *budget.Account, refusal error) {
	permit, err := a.Read(t.Context(), consts.Account, budget.Order)
	require.NoError(t, err)
	permit.Settle(refusal)
}

func refuseSend(t *testing.T, a *budget.Account, txType consts.TxType, refusal error) {
	permit, err := a.Send(t.Context(), budget.Order, txType)
	require.NoError(t, err)
	permit.Settle(refusal)
}

func TestThePauseFitsTheRefusal(t *testing.T) {
	for _, c := range []struct {
		tier    consts.Tier
		refusal *model.Error
		pause   time.Duration
	}{
		{consts.Premium, throttle("Too Many Requests!"), 750 * time.Millisecond},
		{consts.Standard, throttle("Too Many Requests!"), time.Second},
		{consts.Standard, throttle("L1Address ratelimit reached 0xab"), time.Minute},
		{consts.Standard, throttle("60 requests per 30 second is allowed"), 30 * time.Second},
		{consts.Premium, &model.Error{Status: 429, Code: 23000, RetryAfter: 90 * time.Second}, 90 * time.Second},
		{consts.Premium, &model.Error{Status: 405}, time.Minute},
		{consts.Premium, &model.Error{Status: 429}, time.Minute},
		{consts.Premium, throttle("Too Many Requests!:  Not enough volume quota"), 0},
		{consts.Premium, &model.Error{Status: 400, Code: consts.CodeBadParam}, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			a := trader(t, c.tier)
			refuseRead(t, a, c.refusal)
			require.Equal(t, c.pause, reading(a, consts.Account, budget.Cancel).waits(t), "%+v", *c.refusal)
			require.Equal(t, c.pause > 0, a.Budget().Refusals() == 1)
		})
	}
}

func TestARefusalPausesOnlyWhatSharesTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		perType := throttle("L1Address ratelimit reached 0xab: 40 requests per 60 second is allowed")

		a := trader(t, consts.Premium)
		refuseRead(t, a, throttle("Too Many Requests!"))
		refuseSend(t, a, consts.TxUpdateLeverage, perType)
		require.Zero(t, ordering(a).waits(t))
		require.Zero(t, subscribing(a.Budget()).waits(t))
		require.Equal(t, time.Minute, sending(a, budget.Order, consts.TxUpdateLeverage).waits(t))

		a = trader(t, consts.Standard)
		refuseRead(t, a, throttle("Too Many Requests!"))
		require.Equal(t, time.Second, ordering(a).waits(t))
		refuseSend(t, a, consts.TxCreateOrder, perType)
		require.Zero(t, reading(a, consts.Account, budget.Normal).waits(t))
		require.Equal(t, time.Minute, ordering(a).waits(t))

		a = trader(t, consts.Premium)
		a.Report(&model.Error{Code: consts.CodeTooManyRequests})
		require.Zero(t, reading(a, consts.Account, budget.Normal).waits(t))
		require.Equal(t, time.Second, ordering(a).waits(t))
	})
}

func TestRepeatedRefusalsDoubleThePauseAndThoseWithinOneAreOneEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := freshBudget(t, budget.Config{})
		refuse := func() time.Duration {
			for range 5 {
				b.Anonymous().Report(&model.Error{Code: consts.CodeTooManyInFlight})
			}
			return subscribing(b).waits(t)
		}
		for _, seconds := range []int{1, 2, 4, 8, 16, 32, 60, 60} {
			require.Equal(t, time.Duration(seconds)*time.Second, refuse())
		}
		require.EqualValues(t, 1, usageOf(t, b, "ip/frames/in-flight").Limit)
		time.Sleep(3*time.Minute + time.Second)
		require.EqualValues(t, 4, usageOf(t, b, "ip/frames/in-flight").Limit)
		require.Equal(t, time.Second, refuse())
		require.EqualValues(t, 2, usageOf(t, b, "ip/frames/in-flight").Limit)
	})
}

func TestRefusedFramesCutTheBurstAndThenTheShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := freshBudget(t, budget.Config{})
		refuse := func() { b.Anonymous().Report(&model.Error{Code: consts.CodeTooManyFrames}) }
		share := func() int64 { return usageOf(t, b, "ip/frames").Limit }

		refuse()
		time.Sleep(time.Second)
		require.Equal(t, 10, subscribing(b).now(t))
		require.EqualValues(t, 200, share())

		for range 152 {
			subscribing(b).waits(t)
		}
		refuse()
		require.EqualValues(t, 152, share(), "95% of the 162 sent, less the 2 refused")
		time.Sleep(2*time.Second + time.Minute + 1)
		require.EqualValues(t, 156, share())

		refuse()
		require.EqualValues(t, 78, share(), "nothing got through, but the share at most halves")
		time.Sleep(2 * time.Hour)
		require.EqualValues(t, 200, share())
		require.Equal(t, 50, subscribing(b).now(t))
	})
}

func TestAShareThatCollapsedIsWholeAfterTenCleanMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := freshBudget(t, budget.Config{})
		for range 8 {
			time.Sleep(usageOf(t, b, "ip/frames").Paused)
			b.Anonymous().Report(&model.Error{Code: consts.CodeTooManyFrames})
		}
		time.Sleep(usageOf(t, b, "ip/frames").Paused + time.Second)
		var shares []int64
		for range 11 {
			shares = append(shares, usageOf(t, b, "ip/frames").Limit)
			time.Sleep(time.Minute)
		}
		require.Equal(t, []int64{5, 9, 13, 17, 21, 25, 33, 49, 81, 145, 200}, shares)
	})
}

func TestReadsKeepAThirdOfALoweredShareOnStandard(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := trader(t, consts.Standard)
		for range 3 {
			time.Sleep(usageOf(t, a.Budget(), "0xab/requests").Paused)
			refuseRead(t, a, throttle("Too Many Requests!"))
		}
		time.Sleep(time.Minute + 5*time.Second)
		require.EqualValues(t, 16, usageOf(t, a.Budget(), "0xab/requests").Limit)
		require.Equal(t, 4, reading(a, consts.Account, budget.Normal).within(t, 50*time.Second))
		require.Equal(t, 8, ordering(a).now(t))
	})
}

func TestReservesSurviveALearnedShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := trader(t, consts.Standard)
		for range 8 {
			refuseRead(t, a, throttle("Too Many Requests!"))
		}
		require.EqualValues(t, 5, usageOf(t, a.Budget(), "0xab/requests").Limit)
		time.Sleep(time.Minute + time.Second)
		require.Equal(t, 1, ordering(a).now(t))
		require.Equal(t, 1, sending(a, budget.Protective, consts.TxCreateOrder).now(t))
		require.Equal(t, 37, sending(a, budget.Cancel, consts.TxCancelOrder).now(t), "cancels go by the stated figure")
		require.Equal(t, 1, sending(a, budget.CancelAll, consts.TxCancelAll).now(t))
	})
}

func TestAKeepaliveWaitsOutAPauseOnlyUntilItIsDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := freshBudget(t, budget.Config{})
		keepalive := func(due time.Duration) admission {
			return func(ctx context.Context) error {
				frame, err := b.Keepalive(ctx, time.Now().Add(due))
				if err == nil {
					frame.Answered()
				}
				return err
			}
		}
		require.Equal(t, 196, subscribing(b).within(t, 50*time.Second))
		require.Equal(t, 3, keepalive(time.Minute).within(t, 5*time.Second))
		require.Equal(t, 1, keepalive(0).now(t), "the last place is kept for one that is due, as a pong is")

		time.Sleep(time.Minute)
		refuseRead(t, b.Anonymous(), &model.Error{Status: 405})
		require.Zero(t, keepalive(20*time.Second).waits(t), "the firewall's ban does not affect an open socket")
		for _, seconds := range []int{0, 1, 2, 4, 8, 16, 32} { // the pause doubles up to a minute
			time.Sleep(time.Duration(seconds) * time.Second)
			b.Anonymous().Report(&model.Error{Code: consts.CodeTooManyFrames})
		}
		require.Equal(t, 20*time.Second, keepalive(20*time.Second).waits(t))
		require.Equal(t, 40*time.Second, keepalive(50*time.Second).waits(t))
	})
}

func TestADueKeepaliveDoesNotWaitForAShareThatFellBelowWhatIsSpent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := freshBudget(t, budget.Config{})
		require.Equal(t, 196, subscribing(b).within(t, 50*time.Second))
		for range 2 {
			b.Anonymous().Report(&model.Error{Code: consts.CodeTooManyFrames})
			time.Sleep(time.Second)
		}
		require.Less(t, usageOf(t, b, "ip/frames").Limit, int64(196))
		due := admission(func(ctx context.Context) error {
			frame, err := b.Keepalive(ctx, time.Now())
			if err == nil {
				frame.Answered()
			}
			return err
		})
		require.Equal(t, 4, due.now(t), "as many as the stated limit has room for")
	})
}

type deadStore struct{}

func (deadStore) Take(context.Context, []ratelimit.Claim) error { return errors.New("down") }
func (deadStore) Settle([]ratelimit.Claim, ratelimit.Outcome)   {}
func (deadStore) Pause(ratelimit.Claim, time.Duration)          {}

func TestAFailingStoreLeavesOnlyASmallAllowanceForGettingOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := freshBudget(t, budget.Config{Store: deadStore{}})
		a := accountIn(t, b, budget.AccountConfig{Tier: consts.Premium, Signer: true})
		for _, admit := range []admission{ordering(a), reading(a, consts.Account, budget.Normal), subscribing(b)} {
			require.ErrorIs(t, admit(t.Context()), ratelimit.ErrStore)
		}
		require.Zero(t, dialling(a).waits(t))
		require.Zero(t, reading(a, consts.NextNonce, budget.Cancel).waits(t))
		require.Equal(t, 7, sending(a, budget.Cancel, consts.TxCancelOrder).now(t))
		require.Equal(t, 1, sending(a, budget.CancelAll, consts.TxCancelAll).now(t))

		_, err := b.Frame(t.Context(), budget.Marked)
		require.NoError(t, err)
		_, err = b.Keepalive(t.Context(), time.Now().Add(time.Minute))
		require.NoError(t, err)
	})
}

func TestABanThatGoesOnDoesNotLowerTheShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := trader(t, consts.Standard)
		for range 5 {
			refuseRead(t, a, &model.Error{Status: http.StatusMethodNotAllowed})
		}
		time.Sleep(time.Minute)
		require.Equal(t, 36, ordering(a).now(t))
	})
}
