package ratelimit

// Mark is one entry in the saved state of a limiter: some units, and a time that concerns them.
//
// A [Window], a [GCRA] and a [Bucket] can be saved, as a [Store] on disk needs. Save returns what still
// counts, earliest first, without the charges of open permits. Load adds those marks, in order, to a
// new limiter with the same quota.
type Mark struct {
	At    Instant
	Units int64
}

// Save returns the state: see [Mark]. Each mark is units that expire together, and when.
func (w *Window) Save(now Instant) []Mark {
	w.Used(now)
	marks, before := make([]Mark, 0, len(w.log)-w.head), w.expired
	for _, e := range w.log[w.head:] {
		marks, before = append(marks, Mark{e.at, e.total - before}), e.total
	}
	return marks
}

// Load adds a mark from Save.
func (w *Window) Load(m Mark) {
	w.total += m.Units
	w.log = append(w.log, expiry{m.At, w.total})
}

// Save returns the state: see [Mark]. The one mark is when the bucket will be full.
func (g *GCRA) Save(now Instant) []Mark {
	if g.full <= now {
		return nil
	}
	return []Mark{{At: g.full}}
}

// Load adds a mark from Save.
func (g *GCRA) Load(m Mark) { g.full = m.At }

// Save returns the state: see [Mark]. The one mark is what is spent, and the start of the current step.
func (b *Bucket) Save(now Instant) []Mark {
	b.refill(now)
	if b.spent == 0 {
		return nil
	}
	return []Mark{{b.step, b.spent}}
}

// Load adds a mark from Save.
func (b *Bucket) Load(m Mark) { b.step, b.spent = m.At, m.Units }
