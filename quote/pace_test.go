package quote_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/quote"
	"github.com/paceline/paceline/tx"
	"github.com/paceline/paceline/venue/lighter"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

// ladderAround returns n levels a side of about 200 USDC each, well clear of the book.
func ladderAround(m model.Market, price int64, n int) (levels []quote.Level) {
	size := m.CeilSize(decimal.NewFromInt(200).Div(m.Price(price)).Round(int32(m.SizeDecimals)))
	for i := range int64(n) {
		away := price * (10 + i) / 1000
		levels = append(levels, quote.Level{Side: model.Buy, Price: m.Price(price - away), Size: size}, quote.Level{Side: model.Sell, Price: m.Price(price + away), Size: size})
	}
	return levels
}

// chase has a quoter follow restless prices, which ask for more than the budget has, until stop is called.
func chase(t *testing.T, v *sim.Venue, c *lighter.Client, markets, levels int) (stop func()) {
	q, err := c.Quoter(quote.Config{})
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for r := rand.New(rand.NewPCG(1, 1)); ctx.Err() == nil; time.Sleep(time.Second) {
			for _, m := range c.Markets.List()[:markets] {
				price := float64(v.Book(int(m.ID)).Mid) * (1 + r.NormFloat64()*5/1e4)
				assert.NoError(t, q.Set(m, ladderAround(m, int64(price), levels)...))
			}
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

// subAccounts starts a venue with two accounts on one address.
func subAccounts(t *testing.T, a sim.Account) *sim.Venue {
	a.L1Address = "0x00000000000000000000000000000000000000aa"
	return sim.Start(t, sim.Config{Latency: 10 * time.Millisecond, Jitter: 40 * time.Millisecond, TrustSignatures: true, Accounts: []sim.Account{a, a}})
}

// onDisk returns a budget that knows of the others in its folder only through the file, as another process would.
func onDisk(t *testing.T, v *sim.Venue, dir string) *budget.Budget {
	b, err := budget.Open(v.URL(), budget.Config{StateDir: dir})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, b.Close()) })
	return b
}

func TestHedgesLeaveWithinTwoSeconds(t *testing.T) {
	for _, c := range []struct {
		account sim.Account
		places  []string
	}{
		{standard, []string{"the same client", "a sub-account", "another process", "beside two quoters"}},
		{sim.Account{Tier: sim.Builder}, []string{"the same client"}},
		{opening, []string{"another process"}},
		{ample, []string{"the same client"}},
	} {
		for _, where := range c.places {
			a := c.account
			t.Run(fmt.Sprint(a.Tier, a.VolumeQuota, " ", where), func(t *testing.T) {
				dir := t.TempDir()
				synctest.Test(t, func(t *testing.T) {
					v := subAccounts(t, a)
					b := onDisk(t, v, dir)
					hedger := connect(t, v, b, v.Credentials())
					defer chase(t, v, hedger, 3, 5)()
					if where == "another process" || where == "beside two quoters" {
						b = onDisk(t, v, dir)
					}
					if where != "the same client" {
						hedger = connect(t, v, b, v.Keys(account + 1)[0])
					}
					if where == "beside two quoters" {
						defer chase(t, v, hedger, 3, 5)()
					}
					eth, _ := hedger.Market("ETH")
					for i := range 40 {
						next := time.After(13 * time.Second)
						_, err := hedger.Place(t.Context(), tx.Limit(eth, model.Buy, eth.Size(lot), eth.Price(mid/2)).IOC().Within(2*time.Second))
						assert.NoError(t, err, "hedge %d", i)
						<-next
					}
					assert.Zero(t, v.Stats().Throttled)
					assert.Greater(t, v.Stats().Accepted, 250, "the quoter was busy")
				})
			})
		}
	}
}

func TestTheMinuteIsSpreadEvenlyAndSharedWithANewcomer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := subAccounts(t, standard)
		b := onDisk(t, v, t.TempDir())
		defer chase(t, v, connect(t, v, b, v.Credentials()), 3, 5)()
		time.Sleep(5 * time.Minute)
		sends := v.Log(sim.Send)
		assert.Greater(t, len(sends), 5*30)
		for i := 1; i < len(sends); i++ {
			assert.Less(t, sends[i].At.Sub(sends[i-1].At), 13*time.Second, "before send %d", i)
		}

		defer chase(t, v, connect(t, v, b, v.Keys(account + 1)[0]), 3, 5)()
		time.Sleep(5 * time.Minute)
		counts := map[int64]int{}
		for _, a := range v.Log(sim.Send) {
			if time.Since(a.At) < 3*time.Minute {
				counts[a.Txs[0].Account]++
			}
		}
		assert.Greater(t, min(counts[account], counts[account+1]), 3*10, "%v", counts)
	})
}

func TestQuotaNeverRunsDryAndFillsSpeedItUp(t *testing.T) {
	for _, readings := range []sim.Readings{{}, {NoQuotaInLimits: true}} {
		low := sim.Account{Tier: sim.Premium, VolumeQuota: 200}
		onVenue(t, sim.Config{Accounts: []sim.Account{low}, Readings: readings}, quote.Config{}, func(d *desk) {
			require.NoError(d, d.Close())
			defer chase(d.T, d.venue, d.client, 3, 5)()
			time.Sleep(40 * time.Minute)
			assert.Greater(d, d.venue.Account(account).VolumeQuota, int64(10))
			slow := len(d.sent(func() { time.Sleep(4 * time.Minute) }))
			assert.InDelta(d, 11, slow, 5, "the free ones")
			for _, o := range d.venue.OpenOrders(account) {
				d.venue.Fill(account, o.Index, o.Size)
			}
			assert.Greater(d, len(d.sent(func() { time.Sleep(4 * time.Minute) })), 10*slow)
			assert.Zero(d, d.venue.Stats().Refused[sim.VolumeQuota])
		})
	}
}

func TestFillsSpeedItUpThoughTheSendsThatWouldShowTheBalanceFail(t *testing.T) {
	low := sim.Account{Tier: sim.Premium, VolumeQuota: 200}
	onVenue(t, sim.Config{Accounts: []sim.Account{low}, Readings: sim.Readings{NoQuotaInLimits: true}}, quote.Config{}, func(d *desk) {
		require.NoError(d, d.Close())
		defer chase(d.T, d.venue, d.client, 3, 5)()
		time.Sleep(44 * time.Minute)
		d.venue.Intercept(func(r sim.Request) sim.Fault { return sim.Fault{Ignore: r.Kind == sim.Send} })
		for _, o := range d.venue.OpenOrders(account) {
			d.venue.Fill(account, o.Index, o.Size)
		}
		time.Sleep(2 * time.Second)
		d.venue.Intercept(nil)
		assert.Greater(d, len(d.sent(func() { time.Sleep(4 * time.Minute) })), 100)
	})
}

func TestAQuoteAboutToBeRunOverIsCancelledIfItCannotBeMoved(t *testing.T) {
	onDesk(t, sim.Account{Tier: sim.Premium, VolumeQuota: 12}, func(d *desk) {
		d.keep(time.Minute, d.ladder(mid, 1, lot)...)
		require.Len(d, d.venue.OpenOrders(account), 2)
		d.keep(time.Second, d.ladder(mid-10, 1, lot)...) // takes the free transaction, if there is one
		d.keep(time.Second, d.ladder(mid+step, 1, lot)...)
		assert.Zero(d, d.resting(model.Sell))
	})
}

func TestTheAccountsOrderCapGoesToTheBestLevels(t *testing.T) {
	setup := sim.Config{Accounts: []sim.Account{{Tier: sim.Plus, VolumeQuota: 1e7}}, Markets: sim.Perps(20), Depth: 1}
	onVenue(t, setup, quote.Config{}, func(d *desk) {
		for _, m := range d.client.Markets.List() {
			require.NoError(d, d.Set(m, ladderAround(m, d.venue.Book(int(m.ID)).Mid, 20)...))
		}
		time.Sleep(15 * time.Second) // 745 orders take over 11 s at 3,920 a minute
		assert.Len(d, d.venue.OpenOrders(account), 745)
		assert.Zero(d, d.venue.Stats().Refused[sim.OrderCap])
		for _, m := range d.client.Markets.List() {
			assert.GreaterOrEqual(d, len(d.Status(m).Bids.Resting), 18)
		}
		assert.NoError(d, d.Close())
	})
}

func TestQuotaThatASubAccountEarnsIsFound(t *testing.T) {
	for _, unreadable := range []bool{false, true} {
		setup := sim.Config{Accounts: []sim.Account{{Tier: sim.Plus, VolumeQuota: 30}}, Readings: sim.Readings{NoQuotaInLimits: unreadable}}
		onVenue(t, setup, quote.Config{}, func(d *desk) {
			d.keep(time.Minute, d.ladder(mid, 1, lot)...)
			d.venue.SetVolumeQuota(account, 1e6)
			ladder := d.ladder(mid, 10, lot)
			d.keep(90*time.Second, ladder...)
			d.rests(ladder...)
		})
	}
}
