package redislimit

import "time"

const (
	// shortestHold is two beats, in which a process that has only just joined notices a loss too.
	shortestHold = 2 * beat
	// recoveryBeat is the beat during an outage or a hold, so that its end is soon known.
	recoveryBeat = 25 * time.Millisecond
)

// recovery is a process's part in putting back what the server has lost. The server holds decisions
// until as many processes as there were before have done so, or for 1.5 s. The Store's lock guards it.
type recovery struct {
	losses    uint64        // how often the server has lost its data
	swept     uint64        // losses, when the last whole sweep of the archives began
	lost      chan struct{} // tells maintainArchives that the server lacks some of their keys
	peers     int64         // how many processes there were before any hold, this one included
	heldSince instant
}

// startRestoring follows the server's loss of data. The active slots go first, and then the archives.
func (s *Store) startRestoring() {
	s.losses++
	for _, sl := range s.slots {
		s.markDirty(sl)
	}
	s.sweepSoon()
}

func (s *Store) sweepSoon() {
	select {
	case s.lost <- struct{}{}:
	default:
	}
}

// restored reports whether the server is holding decisions although this process has put back all its
// counts.
func (s *Store) restored() bool {
	if !s.clock.holding() || s.now()-s.heldSince < shortestHold || s.swept != s.losses || s.batch.restores {
		return false
	}
	for _, sl := range s.slots {
		if sl.losses != s.losses {
			return false
		}
	}
	return true
}
