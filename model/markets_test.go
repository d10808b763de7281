package model_test

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/model"
)

func TestMarketsAreFoundByIDAndSymbol(t *testing.T) {
	c := model.NewMarkets(model.Market{ID: 10902, Symbol: "TWIN"}, model.Market{ID: 7, Symbol: "kPEPE"}, model.Market{ID: 4095, Symbol: "Twin"})
	m, err := c.BySymbol(" KPepe\r\n")
	require.NoError(t, err)
	assert.EqualValues(t, 7, m.ID)
	m, err = c.ByID(4095)
	require.NoError(t, err)
	assert.Equal(t, "Twin", m.Symbol)

	_, err = c.BySymbol("twin")
	assert.ErrorIs(t, err, model.ErrAmbiguousSymbol)
	assert.ErrorContains(t, err, "[4095 10902]")
	_, err = c.BySymbol("ETH")
	assert.ErrorIs(t, err, model.ErrUnknownMarket)
	_, err = c.ByID(0)
	assert.ErrorIs(t, err, model.ErrUnknownMarket)
}

func TestUpdateReturnsOnlyNewListings(t *testing.T) {
	var c model.Markets
	c.Update([]model.Market{{ID: 1, Symbol: "OLD"}, {ID: 2, Symbol: "KEPT"}})
	listed := c.Update([]model.Market{{ID: 9}, {ID: 1, Symbol: "NEW"}, {ID: 0}})
	assert.Equal(t, []model.Market{{ID: 0}, {ID: 9}}, listed)
	assert.Equal(t, []model.Market{{ID: 0}, {ID: 1, Symbol: "NEW"}, {ID: 2, Symbol: "KEPT"}, {ID: 9}}, c.List())
	_, err := c.BySymbol("OLD")
	assert.ErrorIs(t, err, model.ErrUnknownMarket)
}

func TestMarketsTakeConcurrentUpdates(t *testing.T) {
	var c model.Markets
	var wg sync.WaitGroup
	for id := range model.MarketID(20) {
		wg.Go(func() {
			c.Update([]model.Market{{ID: id}})
			_, err := c.ByID(id)
			assert.NoError(t, err)
		})
	}
	wg.Wait()
	assert.Len(t, c.List(), 20)
}

func TestShortListingGivesTheScale(t *testing.T) {
	m := parse[model.Market](t, `{"supported_price_decimals":2,"supported_size_decimals":4}`)
	assert.Equal(t, []int{2, 4}, []int{m.PriceDecimals, m.SizeDecimals})
}
