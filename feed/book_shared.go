package feed

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/paceline/paceline/model"
)

// Copying a deep book for every update would cost several times as much as decoding the update, and
// most consumers look only at its top. So successive Books share one full copy of a side, and each
// has its own top levels and the list of changes since that copy. The rest is put together on demand.

const (
	topLevels = 32  // how many levels each Book has a copy of
	deepFrom  = 128 // a side with at most this many levels is simply copied
)

// liveSide is the bids or the asks of a [BookBuilder].
type liveSide struct {
	levels sortedLevels
	sign   int64

	// Books hold these two, so base is never written to, and changes is only appended to.
	base    []Ticks       // the side as it once stood, or nil
	changes []rankedLevel // all since then; base is given up when there is no room for more
	// readDeep is set when a consumer goes past the top levels. It will probably do so again, and a
	// fresh copy is then cheaper than applying the changes.
	readDeep *atomic.Bool
}

func (s *liveSide) clear() { s.levels, s.base, s.changes = s.levels[:0], nil, nil }

func (s *liveSide) apply(changes []change) {
	if len(changes) > cap(s.changes)-len(s.changes) {
		s.base, s.changes = nil, nil
	} else {
		for i := range changes {
			s.changes = append(s.changes, changes[i].rankedLevel)
		}
	}
	s.levels = s.levels.apply(changes)
}

// freeze returns the best depth levels as they stand, or with depth below 1 the whole side.
func (s *liveSide) freeze(m *model.Market, depth int) Side {
	if depth > 0 || len(s.levels) <= deepFrom {
		return Side{m, s.levels.best(depth, s.sign), nil}
	}
	if s.readDeep == nil {
		s.readDeep = new(atomic.Bool)
	}
	if s.readDeep.Swap(false) && (s.base == nil || len(s.changes) > 0) {
		s.base, s.changes = s.levels.best(0, s.sign), nil
	} else if s.base == nil {
		s.base, s.changes = s.levels.best(0, s.sign), make([]rankedLevel, 0, len(s.levels)/2)
	}
	deep := &deepSide{length: len(s.levels), sign: s.sign, levels: s.base, changes: slices.Clip(s.changes), read: s.readDeep}
	if len(s.changes) == 0 {
		return Side{m, s.base[:topLevels], deep}
	}
	return Side{m, s.levels.best(topLevels, s.sign), deep}
}

// deepSide is all the levels of one Book's side. It is safe for concurrent use.
type deepSide struct {
	length int
	sign   int64
	read   *atomic.Bool // see liveSide.readDeep

	once    sync.Once
	levels  []Ticks // lacks the changes until once has run
	changes []rankedLevel
}

func (d *deepSide) all() []Ticks {
	d.once.Do(func() {
		d.read.Store(true)
		if len(d.changes) > 0 {
			d.levels, d.changes = d.applyChanges(), nil
		}
	})
	return d.levels
}

func (d *deepSide) applyChanges() []Ticks {
	levels := make(sortedLevels, len(d.levels), len(d.levels)+len(d.changes))
	for i, l := range d.levels {
		levels[len(levels)-1-i] = rankedLevel{d.sign * l.Price, l.Size}
	}
	// A run that goes from best to worst needs no sorting, and is usually one update.
	var run []change
	for i, c := range d.changes {
		run = append(run, change{rankedLevel: c})
		if i+1 == len(d.changes) || d.changes[i+1].rank >= c.rank {
			levels, run = levels.apply(run), run[:0]
		}
	}
	return levels.best(0, d.sign)
}
