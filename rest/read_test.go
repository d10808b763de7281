package rest_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/rest"
	"github.com/paceline/paceline/venue/lighter/lightertest"
)

func TestPublicReadsMatchTheVenue(t *testing.T) {
	simulate(t, lightertest.Config{}, func(t *testing.T, r *rig) {
		ctx := t.Context()
		status, err := r.Status(ctx)
		require.NoError(t, err)
		assert.Equal(t, model.Status{Status: 200, NetworkID: 1, Time: time.Now().UTC()}, status)

		markets, err := r.Markets(ctx)
		require.NoError(t, err)
		require.Len(t, markets, len(r.venue.Markets()))
		for _, want := range r.venue.Markets() {
			m, err := model.NewMarkets(markets...).ByID(model.MarketID(want.ID))
			require.NoError(t, err)
			assert.Equal(t, fmt.Sprint(want.Symbol, want.Spot, want.PriceDecimals, want.SizeDecimals),
				fmt.Sprint(m.Symbol, m.Type == model.Spot, m.PriceDecimals, m.SizeDecimals))
		}
		short, err := r.OrderBooks(ctx, 0)
		require.NoError(t, err)
		require.Len(t, short, 1)

		book, err := r.OrderBookOrders(ctx, 0, 3)
		require.NoError(t, err)
		require.Len(t, book.Bids, 3)
		assert.Equal(t, short[0].Price(r.venue.Book(0).Bids[0].Price), book.Bids[0].Price)

		assets, err := r.Assets(ctx)
		require.NoError(t, err)
		assert.Equal(t, "3 USDC 6 1", fmt.Sprintf("%v %v %v %v", assets[0].ID, assets[0].Symbol, assets[0].Decimals, assets[0].IndexPrice))

		rates, err := r.FundingRates(ctx)
		require.NoError(t, err)
		assert.Equal(t, "binance ETH 0.0001", fmt.Sprintf("%v %v %v", rates[0].Exchange, rates[0].Symbol, rates[0].Rate))

		stats, err := r.ExchangeStats(ctx)
		require.NoError(t, err)
		require.Len(t, stats.Markets, len(markets))
		assert.Equal(t, "ETH 2500", fmt.Sprintf("%v %v", stats.Markets[0].Symbol, stats.Markets[0].LastPrice))
	})
}

func TestAccountReadsMatchTheVenue(t *testing.T) {
	keys := []lightertest.Key{{Index: 4}, {Index: 9, MakerOnly: true, Nonce: 77}}
	simulate(t, lightertest.Config{Accounts: []lightertest.Account{{Tier: lightertest.Premium, Keys: keys}}}, func(t *testing.T, r *rig) {
		ctx := t.Context()
		limits, err := r.AccountLimits(ctx, me)
		require.NoError(t, err)
		tier, err := limits.Tier()
		require.NoError(t, err)
		assert.Equal(t, consts.Premium, tier)
		assert.Equal(t, new(int64(1000)), limits.VolumeQuota)

		nonce, err := r.NextNonce(ctx, me, 9)
		require.NoError(t, err)
		assert.EqualValues(t, 77, nonce)
		keys, err := r.APIKeys(ctx, me)
		require.NoError(t, err)
		require.Len(t, keys, 2)
		assert.Equal(t, model.APIKey{Account: me, Index: 4, PublicKey: r.key.PublicKey().String()}, keys[0])
		makers, err := r.MakerOnlyKeys(ctx, me)
		require.NoError(t, err)
		assert.Equal(t, []uint8{9}, makers)

		r.place(45)
		for market, want := range map[model.MarketID]int{0: 45, 1: 0, model.AllMarkets: 45} {
			orders, err := r.ActiveOrders(ctx, me, market)
			require.NoError(t, err)
			assert.Len(t, orders, want)
		}
		var indexes []model.ClientOrderIndex
		for i := range model.ClientOrderIndex(100) {
			indexes = append(indexes, i%50+1)
		}
		orders, err := r.OrdersByClientIndex(ctx, me, indexes...)
		require.NoError(t, err)
		assert.Len(t, orders, 45)

		_, err = r.Tx(ctx, "00&by=sequence_index")
		assert.ErrorIs(t, err, model.ErrNotFound)
	})
}

func TestReadsThatTheVenueWouldRefuseCostNothing(t *testing.T) {
	simulate(t, lightertest.Config{}, func(t *testing.T, r *rig) {
		_, err := r.OrderBookOrders(t.Context(), 0, 251)
		assert.ErrorContains(t, err, "limit 251")
		_, err = r.RecentTrades(t.Context(), 0, 0)
		assert.ErrorContains(t, err, "limit 0")
		now := time.Now()
		for text, span := range map[string]rest.Span{
			`resolution "1m"`: {Resolution: model.Minute, From: now},
			"want a From":     {Resolution: model.Hour},
			"ends before":     {Resolution: model.Hour, From: now, To: now.Add(-1)},
		} {
			var errs []error
			for _, err := range r.Fundings(t.Context(), span) {
				errs = append(errs, err)
			}
			require.Len(t, errs, 1)
			assert.ErrorContains(t, errs[0], text)
		}
		assert.Zero(t, r.venue.Stats().Reads)
	})
}

func TestQueuedReadersOutwaitTheTimeoutAndAreNeverRefused(t *testing.T) {
	cfg := lightertest.Config{Jitter: 150 * time.Millisecond, Accounts: []lightertest.Account{{}}}
	simulate(t, cfg, func(t *testing.T, r *rig) {
		var wg sync.WaitGroup
		for range 100 {
			wg.Go(func() {
				_, err := r.OrderBookOrders(t.Context(), 0, 5)
				assert.NoError(t, err)
			})
		}
		wg.Wait()
		assert.Equal(t, 100, r.venue.Stats().Reads)
	})
}
