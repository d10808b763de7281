package filelimit

import (
	"errors"
	"fmt"
	"time"
)

// All methods in this file need the Store's lock.

// checkEvery is how often a Store that is in use looks whether its files are still there or, if it
// works in memory, whether the folder can be used again.
const checkEvery = time.Second

var errApart = errors.New("some process has spent in memory, unseen by others")

// replica is a process's copy of the state, and its place in the log.
type replica struct {
	folder *folder // nil while the log is in memory
	log    *log
	state  *state
	me     *process // this Store in the state; nil or without its id until it has joined
	record record

	lost    bool          // some spending is unknown, and the log does not yet say so
	left    uint64        // the id of the log that the one in memory continues
	warned  bool          // of working in memory
	checkAt time.Duration // an uptime
}

func (s *Store) startInMemory() {
	s.state, s.log = newState(), &log{mapping: &mapping{}}
	s.continueInMemory()
}

func (s *Store) adopt(l *log, st *state) {
	s.log.close()
	s.log, s.state, s.me = l, st, nil
}

// catchUp plays the log to its end, moving on to the next where there is one, and returns the present.
func (s *Store) catchUp(up time.Duration) instant {
	if up >= s.checkAt {
		s.checkAt = up + checkEvery
		s.check(up)
	}
	for {
		if s.folder != nil {
			if id := s.folder.current().Load(); id != s.log.id || id == 0 {
				s.follow(id)
				continue
			}
		}
		switch err := s.state.play(s.log); {
		case err == nil && s.log.rebooted(s.state.latest, up):
			up = s.clock.uptime()
			if s.log.rebooted(s.state.latest, up) { // else this process was frozen
				s.log.seal()
			}
		case err == nil:
			return max(s.log.boot+up, s.state.latest)
		case errors.Is(err, errSealed):
			if s.log.link().Load() == abandoned {
				s.lose(errApart)
			}
			s.succeed(s.log.id)
		default:
			s.replaceDamaged(err)
		}
	}
}

// follow moves to the log that the head names.
func (s *Store) follow(id uint64) {
	if id == 0 || id == s.left {
		s.succeed(id)
		return
	}
	unseen := s.log.id == 0 && s.state.inUse(s.log.boot+s.clock.uptime())
	switch err := s.enter(id); {
	case err == nil:
		if unseen {
			s.lose(errApart)
		}
	case errors.Is(err, errDamaged):
		s.lose(err)
		s.succeed(id)
	default:
		s.fallBack(err)
	}
}

// enter moves to a log. If that has been replaced meanwhile it stays where it is, which is no error.
func (s *Store) enter(id uint64) error {
	l, st, err := s.folder.load(id)
	if err == nil {
		s.adopt(l, st)
		s.left, s.warned = 0, false
	} else if s.folder.current().Load() != id {
		return nil
	}
	return err
}

func (s *Store) replaceDamaged(cause error) {
	s.lose(cause)
	s.succeed(s.log.id)
}

// succeed starts the log after previous with this process's state, unless another process does so first.
func (s *Store) succeed(previous uint64) {
	if s.folder == nil {
		s.continueInMemory()
		return
	}
	switch id, err := s.folder.publish(s.nextLog(), previous); {
	case id != 0:
		if s.left != 0 {
			s.lose(errApart)
		}
		if err = s.enter(id); err != nil {
			s.fallBack(err)
		}
	case err != nil && s.folder.current().Load() == previous:
		s.left = previous
		if previous != 0 && previous == s.log.id {
			s.log.link().CompareAndSwap(sealed, abandoned)
		}
		s.fallBack(err)
	}
}

// survive leaves a log whose pages cannot be had. It will be replaced once the disk takes a new one.
func (s *Store) survive(fault error) {
	if s.log.id != 0 {
		s.left = s.log.id
		s.lose(fault)
	}
	s.fallBack(fault)
}

// nextLog returns a log in memory that begins with the state.
func (s *Store) nextLog() *log {
	up, st := s.clock.uptime(), s.state
	t := s.log.continued(st.latest, up)
	now := max(t.boot+up, st.latest)
	// A machine that stopped without warning has lost the records of its last half minute or so.
	if s.lost || t.boot != s.log.boot && now-st.latest < 2*carefulFor {
		st.careful = now + carefulFor
	}
	size := minLogSize
	if now-st.began < time.Second && s.log.id != 0 {
		size = min(2*len(s.log.data), busySize)
	}
	return newLog(size, t, st.snapshot(now))
}

func (s *Store) continueInMemory() {
	l := s.nextLog()
	st, _ := restore(l) // it was written just now
	s.adopt(l, st)
}

// fallBack goes on in memory, until a later check finds that the folder can be used.
func (s *Store) fallBack(cause error) {
	if !s.warned {
		s.warned = true
		s.warn(fmt.Errorf("the limits are kept in memory, unseen by other processes and lost on exit: %w", cause))
	}
	s.detach()
}

func (s *Store) detach() {
	s.leaveFolder()
	if s.log.id != 0 {
		s.continueInMemory()
	}
}

func (s *Store) leaveFolder() {
	if s.folder != nil {
		s.folder.close()
		s.folder = nil
	}
}

// lose begins a careful minute.
func (s *Store) lose(cause error) {
	if !s.lost {
		s.lost = true
		s.warn(fmt.Errorf("recent spending is unknown, so a careful minute begins: %w", cause))
	}
}

func (s *Store) warn(err error) {
	if s.config.Warn != nil {
		s.config.Warn(err)
	}
}

// check opens the folder if it is not open, or if its head was removed or replaced.
func (s *Store) check(up time.Duration) {
	if s.folder != nil {
		if s.folder.intact() {
			s.checkLog()
			return
		}
		_ = s.state.play(s.log) // keep as much as can be read
		s.detach()
	}
	f, lost, err := openFolder(s.config.Dir)
	// A copy that is in use replaces what was lost, and a head that cannot be mended is lost only once.
	if lost && !s.state.inUse(s.log.boot+up) && (err == nil || !s.warned) {
		s.lose(fmt.Errorf("%w: the head in %s is missing or not ours", errDamaged, s.config.Dir))
	}
	s.folder = f
	if err != nil {
		s.fallBack(err)
	} else {
		f.touch()
	}
}

func (s *Store) checkLog() {
	s.folder.touch()
	if s.log.id == s.folder.current().Load() && !s.log.intact() && s.state.play(s.log) == nil {
		s.log.seal() // so that the state is written to a file again
	}
}
