package contest

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/shopspring/decimal"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/quote"
	"github.com/paceline/paceline/venue/lighter"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

// Step is the distance between a ladder's levels, and from the price to the first, in basis points.
const Step = 10

// Scenario is a ladder of 200 USDC a level, and the prices that it follows.
type Scenario struct {
	Tier            sim.Tier
	Markets, Levels int // levels a side
	// Move returns a market's move in one second, in basis points.
	Move func(r *rand.Rand, market int) float64
}

// Walk moves every market at random, by a basis point in a second.
func Walk(r *rand.Rand, _ int) float64 { return r.NormFloat64() }

// Run is one maker in a scenario. Once a second, call Advance and then, a second later, Sample.
// It is not safe for concurrent use.
type Run struct {
	Markets []model.Market

	scenario Scenario
	venue    *sim.Venue
	client   *lighter.Client
	maker    Maker
	random   *rand.Rand
	mids     []float64 // in ticks

	offs           []float64
	sides, resting int
	leastQuota     int64
}

// Start connects an entrant to a new venue. The caller must Close the run.
func (s Scenario) Start(ctx context.Context, enter Entrant) (_ *Run, err error) {
	r := &Run{scenario: s, random: rand.New(rand.NewPCG(1, 2)), leastQuota: math.MaxInt64}
	r.venue, err = sim.New(sim.Config{
		Seed: 1, Latency: 10 * time.Millisecond, Jitter: 40 * time.Millisecond, Depth: 1,
		Markets: sim.Perps(s.Markets), TrustSignatures: true, Accounts: []sim.Account{{Tier: s.Tier}},
	})
	if err != nil {
		return nil, err
	}
	key, config := r.venue.Credentials(), lighter.Config{URL: r.venue.URL(), DialContext: r.venue.DialContext}
	var budgetErr error
	config.Budget, budgetErr = budget.New(budget.Config{})
	config.Credentials, err = lighter.NewCredentials(key.Account, key.Key, key.Secret)
	if err = errors.Join(err, budgetErr); err == nil {
		r.client, err = lighter.Connect(ctx, config)
	}
	if err != nil {
		r.venue.Close()
		return nil, err
	}
	if r.maker, err = enter(r.client); err != nil {
		_ = r.client.Close() // it has sent nothing
		r.venue.Close()
		return nil, err
	}
	r.Markets = r.client.Markets.List()
	for _, m := range r.Markets {
		r.mids = append(r.mids, float64(r.venue.Book(int(m.ID)).Mid))
	}
	return r, nil
}

// Close ends the run. Its orders go with its venue, so nothing is cancelled.
func (r *Run) Close() {
	_ = r.client.Close()
	_ = r.maker.Close()
	r.venue.Close()
}

// Advance moves the prices by a second's worth, and gives the maker its new ladders.
func (r *Run) Advance() error {
	for i, m := range r.Markets {
		r.mids[i] *= 1 + r.scenario.Move(r.random, i)/1e4
		r.venue.SetPrice(int(m.ID), int64(math.Round(r.mids[i])))
		mid := r.mids[i] / math.Pow10(m.PriceDecimals)
		size := m.CeilSize(decimal.NewFromFloat(200 / mid))
		var ladder []quote.Level
		for n := range r.scenario.Levels {
			away := mid * float64(n+1) * Step / 1e4
			ladder = append(ladder,
				quote.Level{Side: model.Buy, Price: m.FloorPrice(decimal.NewFromFloat(mid - away)), Size: size},
				quote.Level{Side: model.Sell, Price: m.CeilPrice(decimal.NewFromFloat(mid + away)), Size: size})
		}
		if err := r.maker.Set(m, ladder...); err != nil {
			return err
		}
	}
	return nil
}

// Quotes are a market's price in ticks, and how many basis points from it each order rests, best first.
type Quotes struct {
	Mid        float64
	Bids, Asks []float64
}

// Sample returns what rests in each market, and counts it in the score.
func (r *Run) Sample() []Quotes {
	all, account := make([]Quotes, len(r.Markets)), r.venue.Credentials().Account
	for _, o := range r.venue.OpenOrders(account) {
		i := slices.IndexFunc(r.Markets, func(m model.Market) bool { return int(m.ID) == o.Market })
		if above := (float64(o.Price)/r.mids[i] - 1) * 1e4; o.Ask {
			all[i].Asks = append(all[i].Asks, above)
		} else {
			all[i].Bids = append(all[i].Bids, -above)
		}
	}
	for i := range all {
		all[i].Mid = r.mids[i]
		for _, side := range [...][]float64{all[i].Bids, all[i].Asks} {
			slices.Sort(side)
			if len(side) > 0 {
				r.offs = append(r.offs, math.Abs(side[0]-Step))
			}
			r.sides, r.resting = r.sides+1, r.resting+len(side)
		}
	}
	r.leastQuota = min(r.leastQuota, r.venue.Account(account).VolumeQuota)
	return all
}

// Score is how well a maker has followed its ladders.
type Score struct {
	// Off is how many basis points a side's best quote was from the wanted one, at the 95th percentile
	// of the samples in which it had one. Empty is the share in which it had none.
	Off, Empty float64
	Resting    float64 // the mean share of the ladder that rested
	RunOver    int     // quotes that the price crossed
	Sent       int     // transactions
	LeastQuota int64
	Refusals   int
}

// Score returns the score so far.
func (r *Run) Score() Score {
	stats := r.venue.Stats()
	s := Score{RunOver: len(r.venue.Fills(r.venue.Credentials().Account)), Sent: stats.Accepted, LeastQuota: r.leastQuota, Refusals: stats.Throttled}
	slices.Sort(r.offs)
	if len(r.offs) > 0 {
		s.Off = r.offs[len(r.offs)*95/100]
	}
	if r.sides > 0 {
		s.Empty, s.Resting = 1-float64(len(r.offs))/float64(r.sides), float64(r.resting)/float64(r.sides*r.scenario.Levels)
	}
	return s
}
