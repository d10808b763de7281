package ratelimit

// Permit is one admitted request. End it with Release, Rollback, Settle or SettleEach; later calls do nothing, as
// do calls on the zero Permit. It has one owner: do not end two copies, or end it concurrently.
type Permit struct {
	gate Gate
	seq  uint64
	at   Instant
}

// Release says that the work is over. Its cost stays spent.
func (r *Permit) Release() { r.Settle(Outcome{Sent: true}) }

// Rollback says that the work never happened, and gives its cost back.
func (r *Permit) Rollback() { r.Settle(Outcome{}) }

// Settle ends the permit with a corrected cost, or an error for the limiters that count failures.
func (r *Permit) Settle(o Outcome) {
	g := r.gate.gate
	if g != nil && (g.holds || !o.Sent || o.Used != 0) {
		now := g.pool.lock()
		r.end(now, o)
		g.pool.unlock(now)
	}
	r.gate.gate = nil
}

// end passes the outcome on to the limiters and the Store. It needs the pool's lock.
func (r *Permit) end(now Instant, o Outcome) {
	if r.gate.gate.joined != nil && o.Used != 0 {
		r.endEach(now, []Outcome{o}, Outcome{Sent: o.Sent, Err: o.Err})
		return
	}
	if g := r.gate.gate; g.shared {
		// The Store hears first, so that a waiter whom this release admits finds room there too.
		r.settleInStore(o)
	}
	r.gate.settle(now, r.seq, r.at, o)
}
