package tx_test

import (
	"testing"
	"time"

	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

func TestOrdersAndPositionsFollowTheVenueThroughALongOutage(t *testing.T) {
	for tier, lag := range map[sim.Tier]time.Duration{sim.Standard: 90 * time.Second, sim.Premium: 10 * time.Second} {
		trade(t, setup{tier: tier}, func(t *testing.T, d *desk) {
			o := d.rest(d.bid())
			require.False(t, d.Stale())
			d.venue.Intercept(noSocket)
			d.venue.CutSockets()
			time.Sleep(trip)
			require.True(t, d.Stale())
			time.Sleep(10 * time.Minute)

			d.venue.Fill(account, int64(o.State().Index), 1000)
			time.Sleep(lag)
			require.Equal(t, "0.1", d.Position(d.eth.ID).Size.String())
			require.Equal(t, model.OrderFilled, o.State().Status)

			d.venue.Intercept(nil)
			time.Sleep(2 * time.Minute)
			require.False(t, d.Stale())
			reads := d.reads("")
			time.Sleep(5 * time.Minute)
			require.Equal(t, reads, d.reads(""))
			d.neverRefused()
		})
	}
}

func TestAPositionIsReadWhenItsStreamNeverCame(t *testing.T) {
	trade(t, setup{hook: noSocket}, func(t *testing.T, d *desk) {
		d.place(tx.Market(d.eth, model.Sell, lot, dec("2400")))
		require.Empty(t, d.Positions())
		require.True(t, d.Stale())
		time.Sleep(5 * time.Second)
		require.Equal(t, "-0.1", d.Position(d.eth.ID).Size.String())
	})
}

func TestAFillThatComesLateIsStaleUntilItsPositionDoes(t *testing.T) {
	for age, stale := range map[time.Duration]bool{0: false, 4 * time.Second: true} {
		trade(t, setup{}, func(t *testing.T, d *desk) {
			row, inbox := d.rest(d.bid()).State(), tx.InboxOf(d.Trader)
			time.Sleep(10 * time.Second)
			row.Filled, row.TransactionTime = dec("0.04"), d.venue.Now().Add(-age)
			inbox.Orders([]model.Order{row}, false)
			require.Equal(t, stale, d.Stale())
			inbox.Positions([]model.Position{{Market: d.eth.ID, Size: row.Filled}}, false)
			require.False(t, d.Stale())
		})
	}
}

func TestAnOldGapDoesNotMakeATrailingReadLookLikeAFill(t *testing.T) {
	trade(t, setup{tier: sim.Premium}, func(t *testing.T, d *desk) {
		o := d.rest(d.bid())
		d.silence("account_all_orders")
		_, err := d.connect(account).Place(d.ctx, d.buy()) // puts the position ahead of the orders, by as much as the bid will add
		require.NoError(t, err)
		time.Sleep(2 * time.Second)
		d.venue.Rewrite(nil)
		d.venue.SetLookupLag(2500 * time.Millisecond)
		d.venue.Fill(account, int64(o.ClientIndex()), 1000)
		for range 100 {
			time.Sleep(trip)
			require.Equal(t, "0.2", d.Position(d.eth.ID).Size.String())
		}
	})
}

func TestNewsThatIsAlwaysALittleLateDrawsNoRunOfFillers(t *testing.T) {
	for _, lag := range []time.Duration{1700 * time.Millisecond, 2 * time.Second, 2400 * time.Millisecond} {
		trade(t, setup{}, func(t *testing.T, d *desk) {
			o := d.rest(d.bid())
			d.feedSocket().Slow(lag, 0)
			for i := range int64(30) {
				_, err := d.Modify(d.ctx, tx.Modify(o, lot, decimal.NewFromInt(2001+i)))
				require.NoError(t, err)
				time.Sleep(5 * time.Second)
			}
			require.LessOrEqual(t, len(d.sent()), 32, "the order, its modifies, and one filler before the lag is known")
		})
	}
}

func TestModifiesThatTheOrderDoesNotShowMakeItStale(t *testing.T) {
	for _, filled := range []bool{false, true} {
		trade(t, setup{tier: sim.Premium}, func(t *testing.T, d *desk) {
			o := d.rest(d.bid())
			d.silence("account_all_(orders|positions)")
			if filled { // the modifies then fail
				d.venue.Fill(account, int64(o.State().Index), 1000)
			}
			d.venue.SetSequencerDelay(time.Second)
			for i := range int64(6) { // each leaves before the last is executed
				require.NoError(t, d.startModify(tx.Modify(o, lot, decimal.NewFromInt(2001+i))).result())
				time.Sleep(700 * time.Millisecond)
			}
			require.True(t, d.Stale())
		})
	}
}
