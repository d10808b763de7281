package tx

import (
	"time"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
)

// Timeline says when a transaction or an order reached each stage, by our clock. A stage that it has
// not reached is zero. If it was sent more than once, Admitted and Written are the latest try's.
type Timeline struct {
	Queued   time.Time
	Admitted time.Time // by the budget
	HeldBy   string    // the limit that it last waited for, or was given up for, such as "0x…/transactions"
	Written  time.Time
	Accepted time.Time
	Live     time.Time // when the venue first showed the order
	Ended    time.Time // when the order's final state, or the transaction's outcome, was known
}

// Timeline returns the transaction's stages so far.
func (a *Action) Timeline() Timeline {
	a.t.mu.Lock()
	defer a.t.mu.Unlock()
	return a.timeline
}

// Timeline returns the order's stages so far. One that was found on the venue has only the last two.
func (o *Order) Timeline() Timeline {
	o.t.mu.Lock()
	defer o.t.mu.Unlock()
	return o.timeline()
}

func (o *Order) timeline() (line Timeline) {
	if o.placed != nil {
		line = o.placed.timeline
	}
	line.Live, line.Ended = o.liveAt, o.endedAt
	return line
}

// Result is how one transaction's send ended, the trader's own repeats and heartbeats included.
type Result struct {
	Type     consts.TxType
	Market   model.MarketID
	Err      error // nil if it was accepted; otherwise as the call would return it
	Timeline Timeline
}

// Hooks are told what a trader does, in order, on a goroutine of their own. Either may be nil. They
// cannot hold the trader up: if they fall 65,536 calls behind, further ones are dropped and logged.
type Hooks struct {
	OnResult   func(Result)
	OnOrderEnd func(model.Order, Timeline)
}

// Hook adds hooks, for as long as the trader is open. Close waits for them, so they must not call it.
func (t *Trader) Hook(h Hooks) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.monitor.hooks = append(t.monitor.hooks, h)
}
