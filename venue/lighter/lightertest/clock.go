package lightertest

import (
	"net/http"
	"time"

	"github.com/paceline/paceline/venue/lighter/lightertest/internal/agenda"
)

const blockTime = 500 * time.Millisecond

// Now is the time on the venue's clock, which every time that it reports or checks follows. Only
// [Request.At] and the rate limits follow the machine's.
func (v *Venue) Now() time.Time { return v.onClock(time.Now()) }

// onClock converts an instant of the machine's clock to the venue's.
func (v *Venue) onClock(t time.Time) time.Time { return t.Add(time.Duration(v.skew.Load())) }

// offClock converts the other way.
func (v *Venue) offClock(t time.Time) time.Time { return t.Add(-time.Duration(v.skew.Load())) }

// SetClockSkew changes [Config.ClockSkew], so that the venue's clock jumps. Order expiries and
// the dead man's switch fall due by the new clock.
func (v *Venue) SetClockSkew(skew time.Duration) {
	v.mu.Lock()
	defer v.mu.Unlock()
	jump := skew - time.Duration(v.skew.Swap(int64(skew)))
	v.stamp = v.stamp.Add(jump)
	for _, t := range v.topics {
		t.sentAt = t.sentAt.Add(jump)
	}
	for _, a := range v.roster {
		v.agenda.Shift(a.deadMan, -jump)
		if a.cancelAt != 0 {
			v.emitSwitch(a)
		}
		for _, o := range a.liveOrders(nil) {
			v.agenda.Shift(o.expiry, -jump)
		}
	}
}

// atClock has run called when the venue's clock reads the given time.
func (v *Venue) atClock(t time.Time, run func()) *agenda.Event {
	return v.agenda.At(v.offClock(t), run)
}

// passed reports whether the venue's clock has reached an instant in milliseconds, where 0 is never.
func (v *Venue) passed(instant int64) bool { return instant != 0 && v.Now().UnixMilli() >= instant }

// txTime is the transaction_time of a change. Each publication moves it on, so that it puts changes
// in order even while virtual time stands still.
func (v *Venue) txTime() time.Time {
	v.stamp = later(v.stamp, v.Now())
	return v.stamp
}

// blockSeconds is the time of an instant's block, in Unix seconds. It is up to 8 s behind.
func blockSeconds(t time.Time) int64 { return t.Unix() - t.Unix()%9 }

// height is the block height, which rises twice a second.
func (v *Venue) height() int64 { return 300_000_000 + int64(time.Since(v.started)/blockTime) }

// date is the value of an HTTP reply's Date header.
func (v *Venue) date() string { return v.Now().UTC().Format(http.TimeFormat) }
