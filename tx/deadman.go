package tx

import (
	"context"
	"time"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx/sign"
)

const (
	minSwitch = 5 * time.Minute
	maxSwitch = 14 * 24 * time.Hour
	// switchSlack is how much later than asked the switch is set, so that it needs setting only
	// that often, and is still far enough ahead when it arrives.
	switchSlack = time.Minute
)

// Heartbeat keeps the venue's dead man's switch armed: if no further heartbeat comes, the venue
// cancels every order, from after to a minute more after this one. After is from 5 minutes to 14
// days.
//
// Call it from the loop whose health it vouches for, as often as you like: it sends once a minute
// and otherwise returns at once. Nothing else re-arms the switch, and it stays armed after Close.
func (t *Trader) Heartbeat(ctx context.Context, after time.Duration) error {
	if after < minSwitch || after > maxSwitch {
		return model.NotSent(invalid("the dead man's switch takes %v to %v, not %v", minSwitch, maxSwitch, after))
	}
	earliest := time.Now().Add(after)
	at := earliest.Add(switchSlack)
	if t.armedBetween(earliest, at) {
		return nil
	}
	_, err := t.sendOne(ctx, schedule{TimeInForce: sign.CancelScheduled, Time: at.UnixMilli()})
	return err
}

// Disarm turns the dead man's switch off.
func (t *Trader) Disarm(ctx context.Context) error {
	_, err := t.sendOne(ctx, schedule{TimeInForce: sign.CancelAbort})
	return err
}

func (t *Trader) armedBetween(earliest, latest time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	a := t.deadMan
	if t.closed || a == nil || a.job != nil || a.doubtful || a.err != nil {
		return false
	}
	at := a.body.(sign.CancelAll).Time
	return at >= earliest.UnixMilli() && at <= latest.UnixMilli()
}

// schedule sets the dead man's switch. It goes with the cancels, and so leaves cancel-all's reserve alone.
type schedule sign.CancelAll

func (a *Action) schedules() bool { return a.kind == consts.TxCancelAll && !a.cancels }

func (s schedule) prepare(t *Trader, _ time.Time) (*Action, error) {
	t.deadMan = &Action{
		kind: consts.TxCancelAll, body: sign.CancelAll(s), within: min(t.cfg.Deadline, switchSlack/2), reduces: true, maker: true,
	}
	return t.deadMan, t.deadMan.validate(model.Market{})
}
