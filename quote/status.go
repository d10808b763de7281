package quote

import (
	"cmp"
	"iter"
	"time"

	"github.com/shopspring/decimal"

	"github.com/paceline/paceline/model"
)

// State says whether a market is being quoted and, if not, why.
type State string

// The states of a market. In all but the first two its quotes are cancelled.
const (
	Quoting   State = "quoting"
	Inherited State = "inherited" // it has quotes of an earlier run, and awaits its first Set
	Pulled    State = "pulled"    // it has no ladder
	Expired   State = "expired"   // its ladder was not renewed within [Config.MaxAge]
	Stale     State = "stale"     // the trader is stale; the ladder returns once it is not
)

// Status is how a market's quotes stand.
type Status struct {
	State      State
	Bids, Asks SideStatus
	// Err is why the latest change failed, until one succeeds. Its level is tried again after a second,
	// and then less often. The venue's cancel of a quote is an [*EndedError]. Otherwise it is why the
	// latest heartbeat or list of the API keys failed, if one did.
	Err error
}

// SideStatus is how one side stands against its ladder. Its lists are best first.
type SideStatus struct {
	// Resting are the orders as the venue last showed them, each with what remains of its size.
	Resting []model.Level
	// Waiting are the wanted levels that no order rests at, within their tolerance.
	Waiting []model.Level
	// Off is how many basis points the best order is behind the best level, and negative if it is
	// ahead. It is zero if either is lacking.
	Off float64
	// AtStake is the most that can fill between the last Set and the next: what has filled, what
	// rests and what may be on its way.
	AtStake decimal.Decimal
}

// Status returns how a market's quotes stand.
func (q *Quoter) Status(m model.Market) Status {
	k := q.find(m.ID)
	if k == nil {
		return Status{State: Pulled}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	return Status{k.state, k.bids.status(), k.asks.status(), cmp.Or(k.err, q.deadMan.watch(time.Now()).err, *q.listErr.Load())}
}

func (s *side) status() SideStatus {
	m := s.market
	status := SideStatus{AtStake: m.Size(s.stake())}
	// The plan matches orders by where they are going, so it is given them as they rest.
	resting := side{market: m, opposite: s.opposite, levels: s.levels}
	for _, o := range s.orders {
		if !o.ended && o.shown.total > o.filled {
			resting.orders = append(resting.orders, &order{shown: o.shown, target: o.shown, filled: o.filled})
		}
	}
	var p plan
	p.load(&resting, time.Time{}, false)
	for _, o := range p.ranked {
		status.Resting = append(status.Resting, model.Level{Price: m.Price(o.shown.depth.price()), Size: m.Size(o.shown.total - o.filled)})
	}
	for rank, l := range s.levels {
		if !p.served[rank] {
			status.Waiting = append(status.Waiting, model.Level{Price: m.Price(l.depth.price()), Size: m.Size(l.size)})
		}
	}
	if len(p.ranked) > 0 && len(s.levels) > 0 {
		status.Off = s.levels[0].off(p.ranked[0].shown.depth)
	}
	return status
}

// Others returns one side of a book without the Quoter's own orders, so that a bot does not price off
// its own quotes. Give it a feed.Side's Levels.
//
// The book and the account's orders come on different streams. So an order that is being moved is
// taken out at both of its prices, and just after a change a level can be out by that order's size.
func (q *Quoter) Others(m model.Market, s model.Side, book iter.Seq2[int, model.Level]) iter.Seq[model.Level] {
	own := q.own(m, s)
	return func(yield func(model.Level) bool) {
		for _, l := range book {
			if price, err := m.PriceTicks(l.Price); err == nil && own[price] > 0 {
				l.Size = l.Size.Sub(m.Size(own[price]))
			}
			if l.Size.IsPositive() && !yield(l) {
				return
			}
		}
	}
}

// BestOther returns the first level of [Quoter.Others], if there is one.
func (q *Quoter) BestOther(m model.Market, s model.Side, book iter.Seq2[int, model.Level]) (model.Level, bool) {
	for l := range q.Others(m, s, book) {
		return l, true
	}
	return model.Level{}, false
}

// own returns the size that the Quoter may have resting at each price of a side.
func (q *Quoter) own(m model.Market, s model.Side) map[int64]int64 {
	k := q.find(m.ID)
	if k == nil {
		return nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	sizes := map[int64]int64{}
	for _, o := range k.side(s).orders {
		switch {
		case o.ended:
		case o.shown.depth == o.target.depth:
			sizes[o.shown.depth.price()] += max(o.shown.total, o.target.total) - o.filled
		default:
			sizes[o.shown.depth.price()] += o.shown.total - o.filled
			sizes[o.target.depth.price()] += max(o.target.total-o.filled, 0)
		}
	}
	return sizes
}
