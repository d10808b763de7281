package filelimit

import (
	"errors"

	"github.com/paceline/paceline/ratelimit"
)

// All methods in this file need the Store's lock.

// errPrepared means that the record holds only something that a change needs first, such as a new
// slot. It is linked, and then the change is tried again.
var errPrepared = errors.New("prepared")

// commit brings the state up to date, lets change add to the record, and links that. It starts over
// for as long as other processes get there first, so change may run several times, and must have no
// other effect that it cannot repeat.
func (s *Store) commit(change func(now instant) error) (err error) {
	if s.closed {
		return ErrClosed
	}
	for done := false; !done; {
		if fault := guard(func() { done, err = s.try(change) }); fault != nil {
			s.survive(fault)
		}
	}
	if s.state.noted && s.config.Noted != nil {
		s.state.noted = false
		s.callbacks.Go(s.config.Noted)
	}
	return err
}

func (s *Store) try(change func(now instant) error) (done bool, err error) {
	up := s.clock.uptime()
	for {
		now := s.catchUp(up)
		var author int64
		if s.me != nil {
			author = s.me.number
		}
		s.record.begin(now, author)
		if err = s.maintain(now); err == nil && change != nil {
			err = change(now)
		}
		prepared := err == errPrepared //nolint:errorlint // it is never wrapped, and this is the hot path
		switch {
		case err != nil && !prepared:
			return true, err
		case s.record.empty():
		case !s.log.append(s.record.data):
			continue
		default:
			if damage := s.state.apply(s.record.data); damage != nil {
				s.replaceDamaged(damage)
			}
		}
		if !prepared {
			return true, nil
		}
	}
}

// maintain prepares whatever has to be in the log before this process acts on it.
func (s *Store) maintain(now instant) error {
	if s.lost {
		if s.state.careful < now+carefulFor-skew {
			s.record.add(opCareful, int64(now+carefulFor))
			return errPrepared
		}
		s.lost = false
	}
	if s.me == nil || s.me.id != s.self.id {
		s.me = s.state.process(s.self.id)
		if s.me == nil {
			return s.join(now)
		}
		return errPrepared // so that the record begins again, with its author
	}
	if p := s.state.overdue(now, s.me); p != nil {
		s.record.add(opLapse, p.number)
		return errPrepared
	}
	return nil
}

// join introduces this process with all that it holds, which is something only if it was taken for
// dead or the state was lost.
func (s *Store) join(now instant) error {
	held := map[*slot]int64{}
	for id, g := range s.grants {
		sl := s.state.find(id.slotID)
		if sl == nil || sl.limiter == nil {
			if _, err := s.slotUnder(id.slotID, g.quota); errors.Is(err, errPrepared) {
				return err
			}
			delete(s.grants, id) // it will be counted when it is settled
			continue
		}
		held[sl] += g.units
	}
	s.self.seen = now
	s.self.introduce(&s.record)
	for sl, n := range held {
		s.record.add(opTake, sl.number, n)
	}
	return errPrepared
}

// slot returns a slot, or prepares it.
func (s *Store) slot(id slotID) (*slot, error) {
	if sl := s.state.find(id); sl != nil {
		return sl, nil
	}
	s.record.clear()
	switch {
	case len(s.state.slots) < maxSlots:
		id.introduce(&s.record)
	case s.record.at-s.state.began < newSlot:
		return nil, ErrFull
	default:
		s.log.seal() // the next log leaves out the slots that are idle
	}
	return nil, errPrepared
}

// slotUnder returns a slot with the given quota in force, or prepares it. So each process decides by
// its own quota, on what all have spent.
func (s *Store) slotUnder(id slotID, q ratelimit.Quota) (*slot, error) {
	sl, err := s.slot(id)
	if err != nil || sl.limiter != nil && sl.hasQuota(q) {
		return sl, err
	}
	if err := (ratelimit.Spec{Kind: id.kind, Quota: q}).Validate(); err != nil {
		return nil, err
	}
	s.record.clear()
	addQuota(&s.record, sl.number, q)
	return nil, errPrepared
}
