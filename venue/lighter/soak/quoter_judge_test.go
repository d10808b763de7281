package soak

import (
	"slices"
	"time"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/quote"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

const (
	addsRisk     rule = "Quoter: it adds to a side beyond what was asked"
	latePull     rule = "Quoter: a pulled ladder is not gone within 3 s"
	lateTrim     rule = "Quoter: a side stays above a smaller ladder for over 5 s"
	touchesOther rule = "Quoter: it touches another order"
	crossesOwn   rule = "Quoter: it crosses its own quote"

	// trimWithin allows a second for a change that is on its way, and one for a modify to leave, before a cancel is due.
	trimWithin = cancelWithin + 2*time.Second
	// landsWithin is how long a send can take to be executed: held on its way, and then at a slow sequencer.
	landsWithin = longHold + 10*time.Second
)

// stakes holds the quoter to its promises, by what happens at the venue. It takes the judge's lock and excuses.
type stakes struct {
	*judge
	sides  [busyMarkets][2]sideStake
	quotes map[int64]sim.Order // the live ones, by index
	opened time.Time           // the latest client
	mixed  time.Time           // until when a send of an earlier client, which landed late, may be to blame
}

// sideStake is what one side was asked for, and what has filled since.
type sideStake struct {
	ask, filled int64
	renewed     time.Time
	earlier     []pastAsk // larger asks that a send or an order may still date from
	overSince   time.Time // zero unless more rests than is asked
}

type pastAsk struct {
	size  int64
	until time.Time
}

func newStakes(j *judge) *stakes {
	s := &stakes{judge: j, quotes: map[int64]sim.Order{}}
	j.venue.Watch(s.hear)
	return s
}

func (s *stakes) side(market int, ask bool) *sideStake {
	if ask {
		return &s.sides[market][1]
	}
	return &s.sides[market][0]
}

func (side *sideStake) want(size int64) {
	if size < side.ask {
		side.earlier = append(side.earlier, pastAsk{side.ask, time.Now()})
	}
	side.ask = size
}

// asked notes a Set.
func (s *stakes) asked(m model.Market, ladder []quote.Level) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, of := range []model.Side{model.Buy, model.Sell} {
		var total int64
		for _, l := range ladder {
			if size, _ := m.SizeTicks(l.Size); l.Side == of {
				total += size
			}
		}
		side := s.side(int(m.ID), bool(of))
		if total != side.ask {
			s.note(sends, "call: Set asks to %v %d in market %d", of, total, m.ID)
		}
		side.want(total)
		side.filled, side.renewed = 0, time.Now()
	}
}

// restarted notes a new quoter, which gives the quotes that it finds as long as a new ladder.
func (s *stakes) restarted(c *client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.opened = c.opened
	for market := range s.sides {
		for i := range s.sides[market] {
			side := &s.sides[market][i]
			for _, past := range side.earlier {
				side.ask = max(side.ask, past.size)
			}
			side.renewed = time.Now()
		}
	}
}

func (s *stakes) hear(e sim.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch e.Kind {
	case sim.Arrived:
		s.note(topicOf(e.Arrival), "venue: %v", arrival(e.Arrival))
		held := s.heldFor(e.Arrival)
		for _, t := range e.Arrival.Txs {
			s.outcomes.left[t.Hash] = e.Arrival.At.Add(-held)
			if isSweep(t) || t.Type != sim.TxCreate && t.Order > 0 && t.Order < bystanders {
				s.fail(touchesOther, "%v", transaction(t))
			}
		}
		s.weighArrival(e.Arrival, held)
	case sim.Queued:
		s.queued[e.Tx.Hash] = e.Tx
	case sim.Applied, sim.Failed, sim.Lost:
		delete(s.queued, e.Tx.Hash)
		delete(s.outcomes.left, e.Tx.Hash)
		if e.Kind == sim.Lost {
			s.excuse(sendFailed, 0)
			s.upsetKey(e.Tx.Key, 0)
		}
	case sim.OrderChanged:
		s.quoteChanged(e.Order, e.Tx)
	}
}

func (s *stakes) quoteChanged(o sim.Order, cause sim.Tx) {
	s.note(sends, "venue: %d is %v", o.ClientIndex, venueOrder(o))
	recent := clues{topics: sends | faults, since: time.Now().Add(-landsWithin)}
	if o.ClientIndex < bystanders {
		if cause.Hash != "" && (cause.Type != sim.TxCreate || cause.Order != o.ClientIndex) {
			s.failWith(touchesOther, recent, "%v came of %v", venueOrder(o), transaction(cause))
		}
		return
	}
	was, side := s.quotes[o.Index], s.side(o.Market, o.Ask)
	if s.quotes[o.Index] = o; !o.Live() {
		delete(s.quotes, o.Index)
	}
	side.filled += o.Filled - was.Filled
	if cause.Hash != "" && s.leftBefore(cause, s.trader().opened) { // see [earlierClient]
		s.mixed = time.Now().Add(landsWithin)
	}
	if o.Status == string(model.OrderCanceledSelfTrade) && time.Now().After(s.mixed) {
		s.failWith(crossesOwn, recent, "%v", venueOrder(o))
	}
	if !o.Live() || o.Size <= was.Size {
		return
	}
	s.total.add("quotes placed or enlarged", 1)
	side.overSince = time.Time{} // no cancel could have found it before
	most := side.ask
	for _, past := range side.earlier {
		most = max(most, past.size)
	}
	if stake := s.resting(o.Market, o.Ask) + side.filled; stake > most && time.Now().After(s.mixed) {
		s.failWith(addsRisk, recent, "%v makes it %d, with %d filled, and the most asked was %d", venueOrder(o), stake, side.filled, most)
	}
}

// hasOrphan reports whether a side has a quote of a key that was revoked before the client connected.
// Only a list of the keys can tell the client that no other program looks after it.
func (s *stakes) hasOrphan(market int, ask bool) bool {
	for _, o := range s.quotes {
		if o.Market == market && o.Ask == ask && int32(o.ClientIndex>>32&0xFF) == s.trader().lacks {
			return true
		}
	}
	return false
}

func (s *stakes) resting(market int, ask bool) (size int64) {
	for _, o := range s.quotes {
		if o.Market == market && o.Ask == ask {
			size += o.Remaining()
		}
	}
	return size
}

// watch checks the promises' times until the shift ends.
func (s *stakes) watch(life *shift) {
	life.running.Go(func() {
		for life.sleep(tickEvery) {
			sockets := s.venue.Sockets()
			s.locked(func() {
				s.checkWays(sockets)
				for market := range busyMarkets {
					s.checkSide(market, false)
					s.checkSide(market, true)
				}
			})
		}
	})
}

func (s *stakes) checkSide(market int, ask bool) {
	side, now, resting := s.side(market, ask), time.Now(), s.resting(market, ask)
	if now.Sub(side.renewed) >= ladderAge {
		side.want(0)
	}
	if resting == 0 || resting+side.filled <= side.ask {
		if !side.overSince.IsZero() {
			s.total.add("sides pulled or cut down", 1)
		}
		side.overSince = time.Time{}
		side.earlier = slices.DeleteFunc(side.earlier, func(past pastAsk) bool { return now.Sub(past.until) > landsWithin })
		return
	}
	if side.overSince.IsZero() || s.outOfItsHands(market, ask) {
		side.overSince = now
	}
	broken, within := lateTrim, trimWithin
	if side.ask == 0 {
		broken, within = latePull, cancelWithin
	}
	timer := toCancel
	if s.hasOrphan(market, ask) { // it needs a read first, as the handle of an order that ended unseen does
		timer, within = toSettle, within+answerTimeout
	}
	if from, late := s.overdue(timer, side.overSince, within+s.allowance()); late {
		s.failWith(broken, clues{topics: sends | faults, since: from.Add(-10 * time.Second)},
			"market %d has %d to %v and %d filled, not %d, and has had no excuse since %s%s",
			market, resting, model.Side(ask), side.filled, side.ask, clock(from), s.describeMinute())
	}
}

// outOfItsHands reports whether a side waits for the sequencer, or for a restarted client to learn of its orders.
func (s *stakes) outOfItsHands(market int, ask bool) bool {
	c := s.trader()
	if c.closed() || c.opened != s.opened {
		return true
	}
	for _, o := range s.quotes {
		if o.Market != market || o.Ask != ask {
			continue
		}
		if _, known := c.Order(model.ClientOrderIndex(o.ClientIndex)); !known {
			return true
		}
		for _, t := range s.queued {
			if t.Order == o.Index || t.Order == o.ClientIndex {
				return true
			}
		}
	}
	return false
}
