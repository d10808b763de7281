package budget_test

import (
	"context"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
)

func TestNothingStaysChargedOrLoweredAfterRefusalsOutagesAndNewFigures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := new(flakyStore)
		b := freshBudget(t, budget.Config{Store: store})
		a := accountIn(t, b, budget.AccountConfig{Signer: true})
		results := []error{nil, nil, nil, model.ErrNotSent, context.Canceled, throttle("Too Many Requests!"), throttle("40 requests per 5 second")}
		step := func(r *rand.Rand) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(r.IntN(20))*time.Second)
			defer cancel()
			var permit budget.Permit
			switch p := budget.Priority(r.IntN(6) - 1); r.IntN(8) {
			case 0:
				store.down.Store(r.IntN(4) == 0)
			case 1:
				assert.NoError(t, a.Configure(consts.Standard+consts.Tier(r.IntN(4)), budget.AccountLimits{}))
			case 2:
				assert.NoError(t, b.Configure(budget.Config{Share: 1 / float64(1+r.IntN(2))}))
			case 3:
				if frame, err := b.Frame(ctx, p); err == nil {
					frame.Sent(nil)
				}
			case 4:
				permit, _ = a.Read(ctx, consts.RecentTrades, p)
			case 5:
				permit, _ = a.Dial(ctx)
			default:
				permit, _ = a.Send(ctx, p, []consts.TxType{consts.TxCreateOrder, consts.TxCancelOrder, withdrawal}[r.IntN(3):]...)
			}
			time.Sleep(time.Duration(r.IntN(3)) * time.Second)
			permit.Settle(results[r.IntN(len(results))])
		}
		var workers sync.WaitGroup
		for seed := range uint64(8) {
			workers.Go(func() {
				r := rand.New(rand.NewPCG(seed, 0))
				for range 300 {
					step(r)
				}
			})
		}
		workers.Wait()

		store.down.Store(false)
		require.NoError(t, b.Configure(budget.Config{}))
		require.NoError(t, a.Configure(consts.Standard, budget.AccountLimits{}))
		time.Sleep(5 * time.Hour)
		for _, u := range b.Usage() {
			require.Equal(t, budget.Usage{Name: u.Name, Limit: u.Limit}, u)
		}
		require.Equal(t, 36, ordering(a).now(t))
	})
}
