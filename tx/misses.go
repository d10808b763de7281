package tx

import (
	"errors"
	"time"

	"github.com/paceline/paceline/model"
)

const missRun, missGap = 6, 2*time.Second + tick

// misses counts the sends in a row that cost budget and got no verdict, as in a run of server errors.
// On a tier of 40 sends a minute, quick repeats would spend the minute in half of it, and leave a cancel
// no room when the venue recovers. So after missRun of them, sends go missGap apart and reads give way.
type misses struct {
	count     int
	began     time.Time // when the first was known
	repeated  bool      // one has left since then, so they are not just the sends of one socket that was cut
	clearedAt time.Time
	lastTry   time.Time // when the latest send was written
}

// note takes in a flight's result.
func (m *misses) note(f *flight, err error) {
	switch {
	case errors.Is(err, model.ErrUnknown), backlogged(err):
		m.add(f)
	case !errors.Is(err, model.ErrNotSent):
		m.clear()
	}
}

// add counts a flight once, unless the venue has been heard to work since it left.
func (m *misses) add(f *flight) {
	if f.missed || f.written.Before(m.clearedAt) {
		return
	}
	if m.count == 0 {
		m.began = time.Now()
	}
	f.missed, m.count, m.repeated = true, m.count+1, m.repeated || !f.written.Before(m.began)
}

func (m *misses) clear() {
	if m.count > 0 {
		*m = misses{clearedAt: time.Now()}
	}
}

// rationed reports whether a run of misses is going on, on a tier where the minute has to be made to last.
func (l *link) rationed() bool {
	m := &l.misses
	return m.repeated && m.count >= missRun && time.Since(m.lastTry) < 2*missGap && !l.t.cfg.Budget.Tier().HighVolume()
}

// resting reports whether the next send has to wait for that reason.
func (l *link) resting() bool { return l.rationed() && time.Since(l.misses.lastTry) < missGap }
