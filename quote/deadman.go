package quote

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx"
)

// switchAfter is the shortest time that the dead man's switch takes.
const switchAfter = 5 * time.Minute

// deadMan is what the Quoter knows of the dead man's switch.
//
// Its first heartbeat is also a fence. The venue executes in order, so once that has taken effect,
// so has whatever an earlier run left on its way.
type deadMan struct {
	mu     sync.Mutex
	called time.Time // the latest Set; zero with NoHeartbeat
	until  time.Time // it is armed until then at least; zero until a heartbeat has taken effect
	err    error     // of the latest heartbeat
}

// watch is a deadMan at one moment.
type watch struct {
	armed     bool // a quote that is sent now cannot outlive the program
	abandoned bool // Set has not been called for so long that the switch is falling due
	fencing   bool // the first heartbeat is on its way
	err       error
}

func (d *deadMan) watch(now time.Time) watch {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.called.IsZero() {
		return watch{}
	}
	abandoned := now.Sub(d.called) >= switchAfter
	return watch{
		armed:     now.Before(d.until),
		abandoned: abandoned,
		fencing:   d.until.IsZero() && !abandoned && !errors.Is(d.err, model.ErrRefused),
		err:       d.err,
	}
}

// heartbeat records a call of Set.
func (q *Quoter) heartbeat(now time.Time) {
	if q.cfg.NoHeartbeat {
		return
	}
	q.deadMan.mu.Lock()
	defer q.deadMan.mu.Unlock()
	q.deadMan.called = now
	signal(q.beats)
}

// beat passes the calls of Set on to the trader, whose Heartbeat can wait for seconds. It reports
// whether there were any, once the Quoter has no more orders or has stopped.
func (q *Quoter) beat() (beaten bool) {
	for {
		select {
		case <-q.beats:
		case <-q.cleared.Done():
			return beaten
		}
		beaten = true
		q.arm()
		sleep(q.cleared, time.Second)
	}
}

func (q *Quoter) arm() {
	began := time.Now()
	err := q.account.Trader.Heartbeat(q.cleared, switchAfter)
	if errors.Is(err, tx.ErrClosed) || q.cleared.Err() != nil {
		return
	}
	d := &q.deadMan
	d.mu.Lock()
	defer d.mu.Unlock()
	defer signal(q.news)
	if err == nil {
		d.until, d.err = began.Add(switchAfter), nil
		return
	}
	if d.err == nil {
		q.account.Log.Warn().Err(err).Msg("the quoter cannot arm the dead man's switch, and keeps trying")
	}
	d.err = fmt.Errorf("the dead man's switch is not known to be armed: %w", err)
	if !began.Before(d.until) && began.Sub(d.called) < switchAfter { // a ladder waits for it
		signal(q.beats)
	}
}

// release turns the switch off, since it would go on to cancel the account's other orders. But an
// account has only one, so it stays on if the program's own heartbeats or another's quotes rely on it.
func (q *Quoter) release() error {
	ctx, cancel := context.WithTimeout(q.alive, closeWait)
	defer cancel()
	for { // the cancels may have left no room for a while
		var (
			due time.Time
			err error
		)
		if q.account.SwitchDue != nil {
			due = q.account.SwitchDue()
		}
		switch trader := q.account.Trader; {
		case time.Until(due) > switchAfter:
			err = trader.Heartbeat(ctx, max(time.Until(due), switchAfter))
		case due.IsZero() && !slices.ContainsFunc(trader.OpenOrders(), func(o *tx.Order) bool { return isQuote(o.ClientIndex()) }):
			err = trader.Disarm(ctx)
		}
		if err == nil || errors.Is(err, tx.ErrClosed) || q.alive.Err() != nil {
			return nil
		}
		sleep(ctx, time.Second)
		if ctx.Err() != nil {
			return stillArmed(err)
		}
	}
}

func stillArmed(cause error) error {
	return fmt.Errorf("quote: no quote is known to rest, but the dead man's switch may still be armed: %w", cause)
}
