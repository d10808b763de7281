package budget_test

import (
	"context"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/ratelimit"
)

func freshBudget(t testing.TB, config budget.Config) *budget.Budget {
	b, err := budget.New(config)
	require.NoError(t, err)
	return b
}

func accountIn(t testing.TB, b *budget.Budget, config budget.AccountConfig) *budget.Account {
	config.L1Address = "0xAB"
	a, err := b.Account(config)
	require.NoError(t, err)
	return a
}

func trader(t testing.TB, tier consts.Tier) *budget.Account {
	return accountIn(t, freshBudget(t, budget.Config{}), budget.AccountConfig{Tier: tier, Signer: true})
}

// admission is one kind of request, which is answered as soon as it is admitted.
type admission func(context.Context) error

func reading(a *budget.Account, e consts.Endpoint, p budget.Priority) admission {
	return func(ctx context.Context) error {
		permit, err := a.Read(ctx, e, p)
		permit.Release()
		return err
	}
}

func sending(a *budget.Account, p budget.Priority, types ...consts.TxType) admission {
	return func(ctx context.Context) error {
		permit, err := a.Send(ctx, p, types...)
		permit.Release()
		return err
	}
}

func ordering(a *budget.Account) admission { return sending(a, budget.Order, consts.TxCreateOrder) }

func dialling(a *budget.Account) admission {
	return func(ctx context.Context) error {
		permit, err := a.Dial(ctx)
		permit.Release()
		return err
	}
}

func subscribing(b *budget.Budget) admission {
	return func(ctx context.Context) error {
		frame, err := b.Frame(ctx, budget.Normal)
		if err == nil {
			frame.Answered()
		}
		return err
	}
}

// within counts how many pass, one after another, in d from now.
func (admit admission) within(t *testing.T, d time.Duration) int {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), d)
	defer cancel()
	for n := 0; ; n++ {
		if err := admit(ctx); err != nil {
			require.ErrorIs(t, err, model.ErrNotSent)
			require.ErrorIs(t, err, context.DeadlineExceeded)
			return n
		}
	}
}

func (admit admission) now(t *testing.T) int { t.Helper(); return admit.within(t, time.Nanosecond) }

func (admit admission) waits(t *testing.T) time.Duration {
	t.Helper()
	start := time.Now()
	require.NoError(t, admit(t.Context()))
	return time.Since(start)
}

const almostAPeriod = time.Minute - time.Millisecond

func usageOf(t *testing.T, b *budget.Budget, name string) budget.Usage {
	t.Helper()
	for _, u := range b.Usage() {
		if u.Name == name {
			return u
		}
	}
	require.FailNow(t, "no such limit", name)
	return budget.Usage{}
}

func TestStandardKeepsAReserveForEachWayOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := trader(t, consts.Standard)
		require.Equal(t, 10, reading(a, consts.Account, budget.Normal).now(t))
		require.Equal(t, 24, reading(a, consts.Account, budget.Normal).within(t, 50*time.Second))
		require.Equal(t, 22, ordering(a).now(t))
		require.Equal(t, 3, sending(a, budget.Cancel, consts.TxCancelOrder).now(t))
		require.Zero(t, dialling(a).now(t))
		require.Equal(t, 1, sending(a, budget.CancelAll, consts.TxCancelAll).now(t))
		require.EqualValues(t, 60, usageOf(t, a.Budget(), "0xab/requests").Used)
	})
}

func TestUrgentReadsAndDialsLeaveTheOrdersTheirShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := trader(t, consts.Standard)
		a.Record(consts.Account, consts.OrderBookDetails)
		dialling(a).waits(t)
		reading(a, consts.NextNonce, budget.Order).waits(t)
		require.Equal(t, 30, reading(a, consts.Account, budget.Normal).within(t, 50*time.Second))
		require.Equal(t, 22, ordering(a).now(t))
	})
}

func TestAnAccountCanPayForAnonymousDials(t *testing.T) {
	for pays, orders := range map[bool]int{false: 36, true: 26} {
		synctest.Test(t, func(t *testing.T) {
			b := freshBudget(t, budget.Config{})
			a := accountIn(t, b, budget.AccountConfig{Signer: true, PaysDials: pays})
			for range 30 {
				dialling(b.Anonymous()).waits(t)
			}
			require.EqualValues(t, 30, usageOf(t, b, "ip/requests").Used)
			require.Equal(t, orders, ordering(a).now(t))
		})
	}
}

func TestStandardCountsEachTransactionOfABatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := trader(t, consts.Standard)
		const create = consts.TxCreateOrder
		require.Equal(t, 7, sending(a, budget.Order, create, create, create, create, create).now(t))
		orders, next := a.Headroom()
		require.Equal(t, 1, orders)
		require.Zero(t, next)
		require.Equal(t, 1, ordering(a).now(t))
		require.Equal(t, 3, sending(a, budget.Cancel, consts.TxCancelOrder).now(t))
		require.Equal(t, 1, sending(a, budget.CancelAll, consts.TxCancelAll).now(t))
		orders, next = a.Headroom()
		require.Zero(t, orders)
		require.Equal(t, time.Minute, next)

		once := accountIn(t, freshBudget(t, budget.Config{}), budget.AccountConfig{Limits: budget.AccountLimits{BatchCountsOnce: true}})
		require.Equal(t, 36, sending(once, budget.Order, create, create).now(t))
	})
}

func TestPremiumKeepsReadsAndSendsApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := trader(t, consts.Premium)
		require.Equal(t, 65, ordering(a).now(t))
		require.Equal(t, 3920-65, ordering(a).within(t, almostAPeriod))
		require.Equal(t, 13, reading(a, consts.Account, budget.Normal).now(t))
		require.Positive(t, sending(a, budget.CancelAll, consts.TxCancelAll).now(t))
		require.EqualValues(t, 4000, usageOf(t, a.Budget(), "0xab/sends").Used)

		a = trader(t, consts.Premium)
		require.Equal(t, 78, reading(a, consts.Account, budget.Normal).within(t, almostAPeriod))
		require.Equal(t, 65, ordering(a).now(t))
		require.Equal(t, 100, reading(a, consts.NextNonce, budget.Order).now(t))
		require.Zero(t, usageOf(t, a.Budget(), "ip/frames").Used)
	})
}

func TestReadsPayTheirWeightOnEveryTier(t *testing.T) {
	for _, c := range []struct {
		tier          consts.Tier
		endpoint      consts.Endpoint
		usual, urgent int // the urgent may use the reserve as well
	}{
		{consts.Premium, consts.RecentTrades, 39, 40},
		{consts.Plus, consts.Trades, 117, 120},
		{consts.Builder, consts.RecentTrades, 399, 400},
		{consts.Standard, consts.NextNonce, 56, 60},
		{consts.Standard, consts.RecentTrades, 37, 40},
		{consts.Standard, "changeAccountTier", 7, 8},
		{consts.Standard, "tokens/create", 1, 1},
		{0, consts.Account, 56, 60},
	} {
		synctest.Test(t, func(t *testing.T) {
			for p, want := range map[budget.Priority]int{budget.Normal: c.usual, budget.Cancel: c.urgent} {
				a := accountIn(t, freshBudget(t, budget.Config{}), budget.AccountConfig{Tier: c.tier})
				require.Equal(t, want, reading(a, c.endpoint, p).within(t, almostAPeriod), "%+v", c)
			}
		})
	}
}

func TestTypesWithTheirOwnLimitsWaitForThose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const createSubAccount, withdraw = 9, 13
		a := trader(t, consts.Premium)
		require.Equal(t, 2, sending(a, budget.Order, createSubAccount).now(t))
		require.Equal(t, 40, sending(a, budget.Order, consts.TxUpdateLeverage).now(t))
		require.Equal(t, 3, sending(a, budget.Order, withdraw).within(t, time.Hour))
		require.Positive(t, ordering(a).now(t))
		require.ErrorIs(t, sending(a, budget.Order, 10, 10, 10)(t.Context()), ratelimit.ErrBadCost)
	})
}

func TestSubAccountsShareTheirAddress(t *testing.T) {
	b := freshBudget(t, budget.Config{})
	first := accountIn(t, b, budget.AccountConfig{})
	_, known := b.FindAccount("0xab")
	require.False(t, known, "its tier has not been stated")
	first.Record(consts.Account)
	require.NoError(t, first.RecordSend(consts.TxCreateOrder))

	second, err := b.Account(budget.AccountConfig{L1Address: " 0xab", Tier: consts.Premium, Limits: budget.AccountLimits{Sends: 8000}})
	require.NoError(t, err)
	require.Same(t, first, second)
	require.Equal(t, consts.Premium, first.Tier())
	require.EqualValues(t, 160, first.Limits().CancelReserve)
	require.EqualValues(t, 800, usageOf(t, b, "0xab/requests").Used, "what it spent as Standard still counts")

	_, err = b.Account(budget.AccountConfig{L1Address: "0xab", Tier: consts.Plus})
	require.ErrorIs(t, err, budget.ErrConflict)
	_, err = b.Account(budget.AccountConfig{L1Address: "0xab", Limits: budget.AccountLimits{Sends: 5000}})
	require.ErrorIs(t, err, budget.ErrConflict)
}

func TestOneHostHasOneSharedBudget(t *testing.T) {
	config := budget.Config{Share: 0.5}
	first, err := budget.Shared("https://shared.example", config)
	require.NoError(t, err)
	for _, url := range []string{"wss://Shared.Example/stream?readonly=true", "https://shared.example:443/api/v1/"} {
		for _, c := range []budget.Config{config, {}} {
			again, err := budget.Shared(url, c)
			require.NoError(t, err)
			require.Same(t, first, again)
		}
	}
	other, err := budget.Shared("https://shared.example:8443", config)
	require.NoError(t, err)
	require.NotSame(t, first, other)

	_, err = budget.Shared("https://shared.example", budget.Config{Share: 0.4})
	require.ErrorIs(t, err, budget.ErrConflict)
	_, err = budget.Shared("shared.example", config)
	require.ErrorContains(t, err, "URL")
}

func TestImpossibleSettingsAreNamed(t *testing.T) {
	for name, config := range map[string]budget.Config{
		"Share":           {Share: math.NaN()},
		"Frames is -1":    {Limits: budget.Limits{Frames: -1}},
		"FrameBurst":      {Limits: budget.Limits{FrameBurst: 201}},
		"InFlight":        {Limits: budget.Limits{Frames: 100, InFlight: 101}},
		"Frames of 4":     {Limits: budget.Limits{Frames: 4}},
		"AnswerTimeout":   {Limits: budget.Limits{AnswerTimeout: -time.Second}},
		"MaxWaiters":      {Limits: budget.Limits{MaxWaiters: -1}},
		`Weights["tx"]`:   {Limits: budget.Limits{Weights: map[consts.Endpoint]int64{consts.Tx: -1}}},
		"Requests is -60": {Limits: budget.Limits{Anonymous: budget.AccountLimits{Requests: -60}}},
		"DialWeight":      {Limits: budget.Limits{DialWeight: 24_001}},
		"Requests of 3":   {Share: 0.05},
	} {
		_, err := budget.New(config)
		require.ErrorIs(t, err, budget.ErrBadLimit, name)
		require.ErrorContains(t, err, name)
	}
	for name, config := range map[string]budget.AccountConfig{
		"Sends of 4000 is out of reach, since Requests allows 60": {Limits: budget.AccountLimits{Sends: 4000}},
		"Transactions of 5000":    {Limits: budget.AccountLimits{Transactions: 5000}},
		"CancelReserve of 40":     {Limits: budget.AccountLimits{CancelReserve: 40}},
		"CancelAllReserve":        {Limits: budget.AccountLimits{CancelAllReserve: 5, CancelReserve: 4}},
		"OrderReserve":            {Limits: budget.AccountLimits{OrderReserve: 56}},
		"Types[13]":               {Limits: budget.AccountLimits{Types: map[consts.TxType][]consts.Rate{13: {{Count: 1}}}}},
		"ReadWeight is -1":        {Tier: consts.Plus, Limits: budget.AccountLimits{ReadWeight: -1}},
		"Requests applies":        {Tier: consts.Premium, Limits: budget.AccountLimits{Requests: 60}},
		"Types[9] gives 1s twice": {Limits: budget.AccountLimits{Types: map[consts.TxType][]consts.Rate{9: {{Count: 1, Per: time.Second}, {Count: 2, Per: time.Second}}}}},
		"Tier(9)":                 {Tier: 9},
	} {
		config.L1Address = "0xab"
		_, err := freshBudget(t, budget.Config{}).Account(config)
		require.ErrorIs(t, err, budget.ErrBadLimit, name)
		require.ErrorContains(t, err, name)
	}
	require.NoError(t, budget.AccountLimits{Sends: 4000}.Validate(0), "right for some tier")
	require.ErrorIs(t, budget.AccountLimits{Sends: -1}.Validate(0), budget.ErrBadLimit)
}

func TestACostAboveTheWholeAllowanceFailsAtOnce(t *testing.T) {
	b := freshBudget(t, budget.Config{Limits: budget.Limits{Weights: map[consts.Endpoint]int64{consts.Candles: 24_001}}})
	a := accountIn(t, b, budget.AccountConfig{})
	for limit, admit := range map[string]admission{
		"0xab/requests":     reading(a, consts.Candles, budget.Normal),
		"0xab/transactions": sending(a, budget.Order, make([]consts.TxType, 37)...),
	} {
		err := admit(t.Context())
		require.ErrorIs(t, err, ratelimit.ErrBadCost)
		require.ErrorIs(t, err, model.ErrNotSent)
		require.ErrorContains(t, err, limit)
	}
	require.ErrorIs(t, ordering(b.Anonymous())(t.Context()), model.ErrNotSent)
}

func TestABudgetCanTakeAShareOrStartSpent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		half := freshBudget(t, budget.Config{Share: 0.5})
		require.Equal(t, 25, subscribing(half).now(t))
		require.Equal(t, 100-4-25, subscribing(half).within(t, almostAPeriod))
		require.Equal(t, 20-4, ordering(accountIn(t, half, budget.AccountConfig{})).now(t))

		spent := freshBudget(t, budget.Config{StartSpent: true})
		require.Zero(t, subscribing(spent).now(t))
		require.Equal(t, time.Minute, ordering(accountIn(t, spent, budget.AccountConfig{})).waits(t))
	})
}

func TestNewFiguresKeepWhatWasSpent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := trader(t, consts.Standard)
		require.Equal(t, 36, ordering(a).now(t))
		require.NoError(t, a.Configure(0, budget.AccountLimits{Transactions: 50}))
		require.Equal(t, 10, ordering(a).now(t))

		b := a.Budget()
		require.Equal(t, 50, subscribing(b).now(t))
		require.NoError(t, b.Configure(budget.Config{Limits: budget.Limits{FrameBurst: 60}}))
		require.Equal(t, 10, subscribing(b).now(t))

		require.ErrorIs(t, b.Configure(budget.Config{Share: 0.01}), budget.ErrBadLimit)
		require.EqualValues(t, 200, usageOf(t, b, "ip/frames").Limit)
	})
}

func TestAnUnansweredRequestStaysChargedUntilItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := trader(t, consts.Standard)
		batch := make([]consts.TxType, 36)
		permit, err := a.Send(t.Context(), budget.Order, batch...)
		require.NoError(t, err)
		permit.Settle(model.ErrNotSent)

		permit, err = a.TrySend(t.Context(), budget.Order, batch...)
		require.NoError(t, err)
		permit.Settle(context.Canceled)
		permit.Rollback()
		require.Equal(t, 70*time.Second, ordering(a).waits(t))
	})
}

func TestASlotIsFreedExactlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := freshBudget(t, budget.Config{})
		inFlight := func() int64 { synctest.Wait(); return usageOf(t, b, "ip/frames/in-flight").Used }
		var frames []*budget.Frame
		expired := make(chan struct{}, 35)
		for range 35 {
			frame, err := b.Frame(t.Context(), budget.Normal)
			require.NoError(t, err)
			frames = append(frames, frame)
		}
		time.Sleep(time.Second)
		for _, frame := range frames[1:] {
			frame.Sent(func() { expired <- struct{}{} })
		}
		require.Zero(t, subscribing(b).now(t))

		frames[0].Rollback()
		frames[1].Answered()
		frames[1].Answered()
		frames[1].Rollback()
		require.EqualValues(t, 33, inFlight())
		require.EqualValues(t, 34, usageOf(t, b, "ip/frames").Used)

		time.Sleep(10*time.Second - 2)
		require.EqualValues(t, 33, inFlight())
		time.Sleep(time.Nanosecond)
		require.Zero(t, inFlight())
		require.Len(t, expired, 33)
		frames[2].Answered()
		require.Zero(t, inFlight())
	})
}

func TestAnOrdersAdmissionDoesNotAllocate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, ctx, failed := trader(t, consts.Premium), t.Context(), false
		require.Zero(t, testing.AllocsPerRun(60, func() {
			permit, err := a.Send(ctx, budget.Order, consts.TxCreateOrder)
			permit.Release()
			failed = failed || err != nil
		}))
		require.False(t, failed)
	})
}

func BenchmarkOrder(b *testing.B) {
	const plenty = 1 << 32
	for tier, limits := range map[consts.Tier]budget.AccountLimits{
		consts.Standard: {Requests: plenty, Transactions: plenty},
		consts.Premium:  {Sends: plenty, SendBurst: plenty},
	} {
		b.Run(tier.String(), func(b *testing.B) {
			a, ctx := accountIn(b, freshBudget(b, budget.Config{}), budget.AccountConfig{Tier: tier, Limits: limits}), context.Background()
			b.ReportAllocs()
			for b.Loop() {
				permit, err := a.Send(ctx, budget.Order, consts.TxCreateOrder)
				if err != nil {
					b.Fatal(err)
				}
				permit.Release()
			}
		})
	}
}
