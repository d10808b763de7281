package tx

import (
	"errors"
	"time"

	"github.com/paceline/paceline/model"
)

const missRun, missGap = 6, 2 * time.Second

// misses counts the sends in a row that cost budget and got no verdict, as in a run of server errors.
// On a tier of 40 sends a minute, quick repeats would spend the minute in half of it, and leave a cancel
// no room when the venue recovers. So after missRun of them, sends go missGap apart and reads give way.
type misses struct {
	count   int
	changed time.Time // when count last did
	lastTry time.Time // when the latest send was written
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

// add counts a flight, unless it is older than the count: sends that fail together are one miss.
func (m *misses) add(f *flight) {
	if !f.written.Before(m.changed) {
		m.count, m.changed = m.count+1, time.Now()
	}
}

func (m *misses) clear() {
	if m.count > 0 {
		m.count, m.changed = 0, time.Now()
	}
}

// rationed reports whether a run of misses is going on, on a tier where the minute has to be made to last.
func (l *link) rationed() bool {
	return l.misses.count >= missRun && time.Since(l.misses.lastTry) < 2*missGap && !l.t.cfg.Budget.Tier().HighVolume()
}

// resting reports whether the next send has to wait for that reason.
func (l *link) resting() bool { return l.rationed() && time.Since(l.misses.lastTry) < missGap }
