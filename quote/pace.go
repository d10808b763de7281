package quote

import (
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/tx"
)

const (
	// leadPerDoubling is how far a change may go ahead of its turn, for each doubling of its gain. So
	// the more has been spent of late, the more a change must be worth, and a jump still finds a reserve.
	leadPerDoubling = 2 * time.Second

	// spareOrders is the room that is always left for the address's other orders.
	spareOrders = 2
	// otherShare is the part of the order rate that others can go on sending, after a burst of ours.
	otherShare = 1.0 / 7
	// spareQuota is the volume quota that is left for others.
	spareQuota = 50
	// longestCheckWait bounds the time between two sends that are paid for only to learn the balance.
	longestCheckWait = 4 * time.Hour
	// openingQuota is the balance that is assumed for as long as the venue states none.
	openingQuota = 1000
	// window is how long a send counts: the venue's period, and the wait for the answer.
	window = consts.Period + time.Second
)

// pace decides when the quoter may send. It spreads the sends out, since a window alone would be
// spent in a burst, and it takes only what the address's other orders leave.
type pace struct {
	trader  *tx.Trader
	budget  *budget.Account
	horizon time.Duration
	// earned says that an order has filled since a send was last paid for. Only the reply to a paid
	// send is sure to state the balance, so then one may go even if the last balance would not allow it.
	earned atomic.Bool
	// Fills elsewhere on the address earn quota too, so one also goes at times, each twice as long after the last.
	checkAt   time.Time
	checkWait time.Duration

	now        time.Time
	highVolume bool
	perMinute  float64 // order requests that the tier allows
	rate       float64 // sends a second that can be kept up
	ahead      float64 // how many have been sent ahead of that rate

	// On tiers without volume quota, what counts in the window:
	sent   []time.Time // our orders and modifies
	others float64     // all else, when the budget was last asked

	// What the current round may still send. The budget is asked only once there is something to send.
	asked bool
	room  int   // orders that could leave now
	spare int   // of those, the ones that only an urgent change may take
	units int64 // of volume quota
	free  bool  // the next send costs no quota
}

// begin starts a round.
func (p *pace) begin(now time.Time) {
	p.ahead = max(p.ahead-p.rate*now.Sub(p.now).Seconds(), 0)
	p.now, p.asked, p.highVolume = now, false, p.budget.Tier().HighVolume()
	p.sent = slices.DeleteFunc(p.sent, func(at time.Time) bool { return now.Sub(at) >= window })
	p.perMinute = float64(p.budget.OrderRate())
	if p.highVolume {
		balance, known := p.budget.Volume().Balance()
		if !known {
			balance = openingQuota
		}
		p.rate = float64(max(balance-spareQuota, 0)) / p.horizon.Seconds()
		return
	}
	// The rate stays just under what the window would allow. Otherwise each burst would come back a minute later.
	p.rate = max(p.perMinute-p.others-2*p.leastSpare(), p.perMinute/3, 1) / window.Seconds()
}

func (p *pace) leastSpare() float64 { return min(spareOrders, math.Floor(p.perMinute/6)) }

// scarce reports whether the rate is too low to follow every move of a few busy markets.
func (p *pace) scarce() bool { return p.rate < 10 }

func (p *pace) ask() {
	h := p.trader.Headroom()
	p.asked, p.room = true, h.Orders
	if !p.highVolume {
		p.others = max(p.perMinute-float64(h.Orders+len(p.sent)), 0)
		p.spare = max(p.reserve(), p.room-1) // one a round, so that quoters in other processes see it first
		return
	}
	if requests, _ := p.budget.Headroom(); p.room > 0 {
		// Requests that wait in the trader's queue leave in batches, which is how the tier's rate is reached.
		p.room = requests - h.Queued
		if requests > spareOrders {
			p.room += consts.SafeBatch
		}
	}
	units, wait := p.budget.Volume().Allowance(budget.Order)
	p.spare, p.units, p.free = 0, units, wait == 0
}

// reserve returns how much of the window a send has to leave.
func (p *pace) reserve() int {
	own := float64(len(p.sent))
	// After a burst no room comes back for most of a minute, so what is left must last until then.
	// A quoter with a small part of the window answers for less of that, or it would never get more.
	perSecond := p.perMinute * otherShare / window.Seconds() * min(2.5*own/max(own+p.others, 1), 1)
	var extra float64
	for returned, at := range p.sent {
		extra = max(extra, perSecond*(window-p.now.Sub(at)).Seconds()-float64(returned))
	}
	if own >= p.perMinute/2 && p.leastSpare() == spareOrders { // so that another quoter can win its share
		extra = max(extra, 1)
	}
	return int(p.leastSpare()) + int(extra)
}

// checksBalance reports whether a send should be paid for now, though it is not due, to learn the balance.
func (p *pace) checksBalance() bool {
	earned, volume := p.earned.Swap(false), p.budget.Volume()
	if p.rate >= 1/consts.FreeTxInterval.Seconds() {
		p.checkWait = 0
		return false
	}
	if earned {
		p.checkAt = p.now.Add(time.Minute) // in case this one fails
		return true
	}
	if balance, _ := volume.Balance(); balance == 0 || !volume.Outdated() || p.now.Before(p.checkAt) {
		return false
	}
	p.checkWait = min(max(2*p.checkWait, time.Minute), longestCheckWait)
	p.checkAt = p.now.Add(p.checkWait)
	return true
}

// urgent is the gain of a change that has to go, if the budget has any room for it.
var urgent = math.Inf(1)

// take reports whether a change of some worth may be sent now, and if so counts it.
func (p *pace) take(gain float64) bool {
	if !p.asked {
		p.ask()
	}
	lead := tick.Seconds() + leadPerDoubling.Seconds()*math.Log2(1+gain)
	due := p.rate > 0 && p.ahead <= p.rate*lead
	switch {
	case p.room <= 0 || p.room <= p.spare && gain != urgent:
		return false
	case !p.highVolume && due:
		p.sent = append(p.sent, p.now)
		p.ahead++
	case !p.highVolume:
		return false
	case p.free:
		p.free = false
	case p.units > 0 && (p.checksBalance() || due):
		p.units--
		p.ahead++
	default:
		return false
	}
	p.room--
	return true
}
