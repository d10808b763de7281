package budget_test

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
)

var errNoVolume = &model.Error{Code: consts.CodeTooManyRequests, Message: "Too Many Requests!:  Not enough volume quota"}

// withVolume runs a test on an account whose free transaction has just been used.
func withVolume(t *testing.T, tier consts.Tier, balance int64, test func(a *budget.Account, units func() int64)) {
	synctest.Test(t, func(t *testing.T) {
		b, err := budget.New(budget.Config{})
		require.NoError(t, err)
		a, err := b.Account(budget.AccountConfig{L1Address: "0x1", Tier: tier})
		require.NoError(t, err)
		a.ClaimVolume(1, false).Settle(model.Receipt{}, nil)
		if balance >= 0 {
			a.Volume().Set(balance)
		}
		test(a, func() int64 {
			units, _ := a.Volume().Allowance(budget.Cancel)
			return units
		})
	})
}

func TestVolumeFollowsTheVenuesFigureLessWhatIsInFlight(t *testing.T) {
	withVolume(t, consts.Premium, 10, func(a *budget.Account, units func() int64) {
		first, second := a.ClaimVolume(3, true), a.ClaimVolume(1, false)
		require.EqualValues(t, 6, units())
		first.Settle(model.Receipt{VolumeQuota: new(int64(7))}, nil)
		require.EqualValues(t, 6, units())
		second.Settle(model.Receipt{}, model.ErrNotSent)
		require.EqualValues(t, 7, units())
	})
}

func TestAnAbsentVolumeFigureIsNotZero(t *testing.T) {
	withVolume(t, consts.Premium, 1, func(a *budget.Account, units func() int64) {
		a.ClaimVolume(1, false).Settle(model.Receipt{Message: `{"ratelimit": "didn't use volume quota"}`}, nil)
		require.EqualValues(t, 1, units())
		a.ClaimVolume(1, false).Settle(model.Receipt{}, nil)
		require.Zero(t, units(), "it is counted down")
		a.ClaimVolume(1, false).Settle(model.Receipt{}, nil)
		require.EqualValues(t, math.MaxInt64, units())
	})
}

func TestEmptyVolumeIsTestedAfterAFillOrAMinute(t *testing.T) {
	withVolume(t, consts.Plus, -1, func(a *budget.Account, units func() int64) {
		a.ClaimVolume(5, true).Settle(model.Receipt{}, errNoVolume)
		require.Positive(t, units(), "a batch may only have been too large")
		a.ClaimVolume(1, false).Settle(model.Receipt{}, errNoVolume)
		_, free := a.Volume().Allowance(budget.Cancel)
		require.Equal(t, consts.FreeTxInterval, free)
		require.Zero(t, units())

		a.Volume().Earned()
		require.EqualValues(t, 1, units())
		a.ClaimVolume(1, false).Settle(model.Receipt{}, errNoVolume)
		time.Sleep(4 * time.Second)
		require.EqualValues(t, 1, units(), "getting out is worth a refusal sooner")
		time.Sleep(56*time.Second - 1)
		require.Error(t, a.Volume().Check(budget.Order, 1, true))
		time.Sleep(time.Nanosecond)
		require.NoError(t, a.Volume().Check(budget.Order, 1, true))
	})
}

func TestAZeroThatStillPaysIsNotBelieved(t *testing.T) {
	withVolume(t, consts.Premium, 0, func(a *budget.Account, units func() int64) {
		for range 3 {
			a.ClaimVolume(1, false).Settle(model.Receipt{VolumeQuota: new(int64(0))}, nil)
			require.Positive(t, units())
		}
	})
}

func TestStandardHasNoVolumeQuota(t *testing.T) {
	withVolume(t, consts.Standard, -1, func(a *budget.Account, _ func() int64) {
		a.ClaimVolume(1, false).Settle(model.Receipt{VolumeQuota: new(int64(0))}, nil)
		_, known := a.Volume().Balance()
		require.False(t, known)
	})
}

func TestOrdersLeaveVolumeForGettingOut(t *testing.T) {
	withVolume(t, consts.Premium, 12, func(a *budget.Account, _ func() int64) {
		v := a.Volume()
		for _, c := range []struct {
			priority budget.Priority
			units    int
		}{{budget.Order, 2}, {budget.Protective, 10}} {
			for range c.units {
				require.NoError(t, v.Check(c.priority, 1, false))
				a.ClaimVolume(1, false).Settle(model.Receipt{}, nil)
			}
			require.ErrorIs(t, v.Check(c.priority, 1, false), model.ErrVolumeQuota)
		}
	})
}

func TestOrdersLeaveTheFreeTransactionToAHeartbeatThatIsDue(t *testing.T) {
	withVolume(t, consts.Premium, 3, func(a *budget.Account, _ func() int64) {
		v := a.Volume()
		v.KeepFree(time.Now().Add(40 * time.Second))
		time.Sleep(20 * time.Second)
		require.NoError(t, v.Check(budget.Order, 1, false), "there is time for another")
		time.Sleep(10 * time.Second)
		require.ErrorIs(t, v.Check(budget.Order, 1, false), model.ErrVolumeQuota)
		_, wait := v.Allowance(budget.Protective)
		require.Zero(t, wait)
		time.Sleep(70 * time.Second)
		require.NoError(t, v.Check(budget.Order, 1, false), "the heartbeat never came")
	})
}

func TestABalanceTooLowToQuoteOnIsReadAgain(t *testing.T) {
	for balance, outdated := range map[int64]bool{0: true, 30: true, 100: true, 101: false} {
		withVolume(t, consts.Plus, balance, func(a *budget.Account, _ func() int64) {
			require.False(t, a.Volume().Outdated())
			time.Sleep(time.Minute + 1)
			require.Equal(t, outdated, a.Volume().Outdated(), "at %d", balance)
		})
	}
}

func TestASendThatMayBeLostDoesNotKeepTheLastUnitFromGettingOut(t *testing.T) {
	withVolume(t, consts.Plus, 1, func(a *budget.Account, units func() int64) {
		a.ClaimVolume(1, false)
		require.Zero(t, units())
		time.Sleep(2 * time.Second)
		require.EqualValues(t, 1, units())
	})
}
