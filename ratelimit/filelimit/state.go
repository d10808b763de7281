package filelimit

import (
	"fmt"
	"slices"
	"time"

	"github.com/paceline/paceline/ratelimit"
)

// state is what a log's records come to. Every process keeps a copy.
type state struct {
	began     instant // of the first record
	latest    instant // of the last record
	careful   instant // until when; see Config.Careful
	slots     []*slot
	byName    map[string][]*slot // by slotID.name
	processes []*process
	notes     map[string]note
	noted     bool // some note has changed since this was last cleared
}

// process is a Store that has written to the log.
type process struct {
	number  int64
	id      int64 // zero once its lease has ended; if it was only frozen, it joins again
	pid     int64
	program string
	lease   time.Duration
	seen    instant
	held    int64 // in all slots
}

func (p *process) leaseEnd() instant { return p.seen + p.lease }

func (p *process) listed(now instant) bool { return p.held > 0 || now-p.seen < recentProcess }

func (p *process) introduce(r *record) {
	r.add(opProcess, p.id, p.pid, int64(p.lease), int64(p.seen)).texts(p.program)
}

type note struct {
	value string
	until instant
}

func newState() *state { return &state{byName: map[string][]*slot{}, notes: map[string]note{}} }

// find returns a slot, or nil if the log has not introduced it.
func (s *state) find(id slotID) *slot {
	for _, sl := range s.byName[id.name()] {
		if sl.slotID == id {
			return sl
		}
	}
	return nil
}

// restore returns the state of a log's first record.
func restore(l *log) (*state, error) {
	snapshot, err := l.next()
	if err != nil {
		return nil, err
	}
	s := newState()
	err = s.apply(snapshot)
	s.began = s.latest
	for _, sl := range s.slots {
		sl.changed = s.began - newSlot // none is new
	}
	return s, err
}

// play applies the records that have been added to the log.
func (s *state) play(l *log) error {
	for {
		record, err := l.next()
		if record == nil {
			return err
		}
		if err := s.apply(record); err != nil {
			return err
		}
	}
}

func (s *state) apply(record []byte) error {
	r := reader{data: record}
	now, author := r.start(), numbered(&r, s.processes)
	s.latest = max(s.latest, now)
	if author != nil {
		author.seen = now
	}
	for len(r.data) > 0 {
		switch op := r.opcode(); op {
		case opProcess:
			author = &process{
				number: int64(len(s.processes) + 1),
				id:     r.number(), pid: r.number(), lease: r.instant(), seen: r.instant(), program: r.text(),
			}
			s.processes = append(s.processes, author)
		case opSlot:
			id := slotID{metered: r.number() != 0, kind: ratelimit.Kind(r.text()), limit: r.text(), key: r.text()}
			sl := &slot{slotID: id, number: int64(len(s.slots) + 1), changed: now}
			s.slots, s.byName[id.name()] = append(s.slots, sl), append(s.byName[id.name()], sl)
		case opRenew:
		case opLapse:
			if p := numbered(&r, s.processes); p != nil {
				s.lapse(p)
			}
		case opCareful:
			s.careful = max(s.careful, r.instant())
		case opNote:
			until, name := r.instant(), r.text()
			s.notes[name], s.noted = note{r.text(), until}, true
		default:
			if sl := numbered(&r, s.slots); sl == nil || !sl.apply(now, author, op, &r) {
				r.fail()
			}
		}
	}
	if r.failed {
		return fmt.Errorf("%w: a record makes no sense", errDamaged)
	}
	return nil
}

// apply makes one change to the slot, and reports false if it makes no sense.
func (sl *slot) apply(now instant, author *process, op opcode, r *reader) bool {
	switch {
	case op == opQuota:
		return sl.setQuota(now, ratelimit.Quota{Limit: r.number(), Period: r.instant(), Burst: r.number()})
	case op == opPause:
		sl.paused = max(sl.paused, r.instant())
	case op == opReset:
		sl.paused, sl.turns = 0, nil
		if sl.limiter != nil {
			sl.limiter.Reset(now, "")
		}
	case op == opMark:
		l, saves := sl.limiter.(saver)
		if saves {
			l.Load(ratelimit.Mark{At: r.instant(), Units: r.number()})
		}
		return saves
	case sl.limiter == nil || author == nil:
		return false
	case op == opTake:
		sl.take(now, author, r.number())
	case op == opSettle:
		sl.settle(now, author, r.number(), r.number(), now-r.instant())
	case op == opTurn:
		sl.setTurn(now, turn{author, r.number(), r.number(), r.instant()})
	case op == opUsage:
		if held := r.number(); held > 0 {
			sl.take(now, author, held)
		}
		sl.usageOf(author).spent = r.number()
	default:
		return false
	}
	return true
}

func (s *state) lapse(p *process) {
	for _, sl := range s.slots {
		sl.lapse(p)
	}
	p.id, p.held = 0, 0
}

// overdue returns a process that holds units after the end of its lease, other than the given one.
func (s *state) overdue(now instant, except *process) *process {
	for _, p := range s.processes {
		if p.held > 0 && p != except && p.leaseEnd() <= now {
			return p
		}
	}
	return nil
}

// inUse reports whether any limit has a charge or a pause that still counts.
func (s *state) inUse(now instant) bool {
	return slices.ContainsFunc(s.slots, func(sl *slot) bool { return sl.paused > now || sl.held() > 0 || len(sl.marks(now)) > 0 })
}

func (s *state) process(id int64) *process {
	for _, p := range s.processes {
		if p.id == id {
			return p
		}
	}
	return nil
}
