package budget

import (
	"cmp"
	"errors"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/ratelimit"
)

// accountClasses are all the classes of an account's requests, under one set of figures. A change of settings
// replaces them together.
type accountClasses struct {
	tier    consts.Tier
	ip      *Limits
	limits  AccountLimits // resolved
	signer  bool
	least   int64     // the weight of the lightest request
	ownRate [256]bool // by consts.TxType: it has a limit in limits.Types

	requests     *bucket // on Standard everything, elsewhere reads and dials
	sends        *bucket // nil on Standard, unless overridden
	transactions *bucket

	dial      *class
	read      byPriority[class]
	tokenless byPriority[class] // reads that the venue counts by IP

	// By [Via].
	send    [2]byPriority[class] // of transactions that the default per-type limit exempts
	counted [2]byPriority[class] // of the others

	typeLimited map[typeLimitedSend]*class // under the Budget's lock
}

func (t *accountClasses) cost(e consts.Endpoint) int64 { return max(t.ip.weight(e), t.least) }

// configure puts a new set of figures in force. It needs the Budget's lock.
func (a *Account) configure(config AccountConfig) error {
	cfg := a.budget.config.Load()
	tier := a.tierFor(config, cfg)
	limits, err := config.Limits.resolve(tier, cfg)
	if err != nil {
		return err
	}
	t := &accountClasses{tier: cmp.Or(tier, consts.Standard), ip: &cfg.Limits, limits: limits, signer: config.Signer}
	t.typeLimited = map[typeLimitedSend]*class{}
	if d := a.budget.disk; d != nil {
		d.share.setAccount(a.name, tier, config.Limits, cfg)
	}
	a.stateBuckets(t)
	if err := a.openClasses(t); err != nil {
		return err
	}
	if config.Tier != 0 {
		a.budget.Remember(a.name+tierSuffix, tier.String())
	}
	a.config = config
	a.classes.Store(t)
	return nil
}

// bucket returns the account's bucket of that name, with the given figures.
func (a *Account) bucket(t *accountClasses, name string, f figures) *bucket {
	f.tier = t.tier
	b := a.buckets[name]
	switch {
	case b == nil:
		if a.buckets == nil {
			a.buckets = map[string]*bucket{}
		}
		b = a.budget.newBucket(a.name+"/"+name, f)
		a.buckets[name] = b
	case b.stated != f:
		b.restate(f)
	}
	return b
}

// requestWeight returns what a request costs on Standard, whose two limits share one window.
func (l *AccountLimits) requestWeight() int64 { return max(l.ReadWeight/l.Requests, 1) }

func (a *Account) stateBuckets(t *accountClasses) {
	l := &t.limits
	requests := perMinute(l.ReadWeight, l.OrderReserve)
	requests.unit, requests.keptForUrgent = consts.DefaultWeight, l.OrderReserve
	if t.tier == consts.Standard {
		t.least = l.requestWeight()
		requests = perMinute(l.Requests*t.least, l.CancelReserve*t.least)
		requests.unit, requests.shown, requests.keptForUrgent = t.least, t.least, requests.reserve
		if t.signer {
			requests.keptForUrgent += l.OrderReserve * t.least
		}
	}
	requests.burst = l.ReadBurst * requests.unit
	t.requests = a.bucket(t, "requests", requests)
	if a == a.budget.anonymous {
		return
	}
	if l.Sends > 0 {
		sends := perMinute(l.Sends, l.CancelReserve)
		sends.keptForUrgent, sends.burst = l.CancelReserve, l.SendBurst
		t.sends = a.bucket(t, "sends", sends)
	}
	transactions := perMinute(l.Transactions, l.CancelReserve)
	if t.tier.HighVolume() {
		transactions.reserve = 0 // cancels are exempt
	}
	t.transactions = a.bucket(t, "transactions", transactions)
	for txType := range l.Types {
		t.ownRate[txType] = true
	}
}

func (a *Account) openClasses(t *accountClasses) error {
	b, ip := a.budget, t
	if a != b.anonymous {
		ip = b.anonymous.classes.Load()
	}
	var errs []error
	open := func(c *class) class {
		errs = append(errs, c.openForRequests())
		return *c
	}
	for p := Background; p <= CancelAll; p++ {
		*t.read.at(p) = open(t.chargeRead(b.newClass(p), 0))
		tokenless := ip.chargeRead(b.newClass(p), 0)
		if ip != t && t.tier == consts.Standard {
			t.chargeRead(tokenless, 0) // the venue says that its limits apply to both
		}
		*t.tokenless.at(p) = open(tokenless)
		if ip == t {
			*t.counted[HTTP].at(p) = *t.read.at(p) // for Report
			continue
		}
		for _, via := range []Via{HTTP, Socket} {
			if via == Socket && p < Protective { // both transports share a class, and so a queue
				*t.send[via].at(p), *t.counted[via].at(p) = *t.send[HTTP].at(p), *t.counted[HTTP].at(p)
				continue
			}
			*t.send[via].at(p) = open(t.chargeSend(b.newSendClass(p, via)))
			*t.counted[via].at(p) = open(t.chargeTransactions(t.chargeSend(b.newSendClass(p, via)), 0))
		}
	}

	dial := ip.chargeRead(b.newClass(Protective), max(t.ip.DialWeight, ip.least))
	if ip != t {
		t.chargeRead(dial, max(t.ip.DialWeight, t.least))
	}
	dial.limits = append(dial.limits, b.dials.Costing(1))
	t.dial = new(open(dial))
	return errors.Join(errs...)
}

// openForRequests opens a class of reads, dials or sends. From Protective priority up, it has the offline
// allowance.
func (c *class) openForRequests() error {
	if c.priority >= Protective {
		return c.open(&c.budget.offlineRequests)
	}
	return c.open(nil)
}

// sendReserve returns how many sends a request has to leave for those more urgent.
func (t *accountClasses) sendReserve(p Priority) int64 {
	switch {
	case p >= CancelAll:
		return 0
	case p == Cancel:
		return t.limits.CancelAllReserve
	case p == Protective: // it may use a third of what cancels may use beyond orders
		return t.limits.CancelReserve - (t.limits.CancelReserve-t.limits.CancelAllReserve)/3
	}
	return t.limits.CancelReserve
}

// chargeRead adds a read's limits to a class, at a fixed cost or, if that is zero, at the read's weight.
func (t *accountClasses) chargeRead(c *class, cost int64) *class {
	b := t.requests
	c.urgentRead = c.priority >= Cancel
	var (
		reserve int64
		shaping []ratelimit.Limit
	)
	// Urgent reads do not wait for the ordinary ones' share, but they come out of it. On Standard they would
	// otherwise take the orders' room. Elsewhere the two together would fill the window early, and leave a halt no read.
	switch standard := t.tier == consts.Standard; {
	case c.priority < Order && standard:
		reserve, shaping = b.stated.reserve, []ratelimit.Limit{b.shaper(), b.ordinary()}
	case c.priority < Order:
		reserve, shaping = b.stated.reserve, []ratelimit.Limit{b.shaper()}
	case standard:
		c.forced = append(c.forced, bucketCost{fixed: cost}.on(b.ordinary()))
	default:
		c.forced = append(c.forced, bucketCost{fixed: cost}.on(b.shaper()))
	}
	if t.tier == consts.Standard && (t.signer || c.priority < Protective) { // no read may use the reserve for a cancel-all
		reserve = t.sendReserve(min(c.priority, Cancel)) * t.least
	}
	c.requests = append(c.requests, c.charge(b, cost, reserve, shaping...))
	return c
}

// chargeSend adds the limits on a send request to a class.
func (t *accountClasses) chargeSend(c *class) *class {
	reserve := t.sendReserve(c.priority)
	if t.tier == consts.Standard {
		c.requests = append(c.requests, c.charge(t.requests, t.cost(consts.SendTx), reserve*t.least))
	}
	switch {
	case t.tier.HighVolume() && c.priority < CancelAll:
		pace := t.sends.shaper()
		if t.limits.SendBurst > t.limits.Sends/10 { // if shared, so large a burst would delay other processes' cancels by seconds
			pace = pace.Local()
		}
		c.requests = append(c.requests, c.charge(t.sends, 1, reserve, pace))
	case t.sends != nil:
		c.requests = append(c.requests, c.charge(t.sends, 1, reserve))
	}
	return c
}

// chargeTransactions adds the default per-type limit to a class, for count transactions or, if that is zero,
// for the request's n.
func (t *accountClasses) chargeTransactions(c *class, count int64) *class {
	b := t.transactions
	reserve := min(t.sendReserve(c.priority), b.stated.reserve)
	c.types = append(c.types, c.charge(b, count, reserve))
	c.bound(b.name, b.stated.limit-reserve)
	return c
}
