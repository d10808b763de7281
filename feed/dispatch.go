package feed

import (
	"container/list"

	"github.com/paceline/paceline/budget"
)

// A lane is the subscriptions that wait at one priority. Only its first waits in the budget's
// queue, and none has a socket until its turn, so the first socket to open serves the most urgent.
type lane struct {
	routed   list.List // those with a place on a link; they go first, as an unsubscribe makes room
	unrouted list.List
	busy     bool
}

const (
	markedLane = iota
	normalLane
	repairLane
	laneCount
)

func (f *Feed) laneOf(s *subscription) *lane {
	switch {
	case s.marks > 0:
		return &f.lanes[markedLane]
	case s.repairs && s.wanted():
		return &f.lanes[repairLane]
	}
	return &f.lanes[normalLane]
}

func (f *Feed) priorityOf(l *lane) budget.Priority {
	switch l {
	case &f.lanes[markedLane]:
		return budget.Marked
	case &f.lanes[repairLane]:
		return budget.Background
	}
	return budget.Normal
}

// reconsider brings a subscription's place in the queues into line with what it needs now.
func (f *Feed) reconsider(s *subscription) {
	r, next, l := s.route, s.next(), f.laneOf(s)
	var queue *list.List
	switch {
	case r != nil && r.doing != nothing:
		if r.doing != next || r.lane != l {
			r.withdraw() // its answer brings it back here
		}
	case r != nil && !r.held:
		f.release(r)
		f.reconsider(s)
		return
	case next != nothing && r != nil:
		queue = &l.routed
	case next != nothing:
		queue = &l.unrouted
	case r == nil && !s.wanted():
		f.release(s.feeding)
		f.holdBack(s, 0)
		if f.subs[s.channel] == s {
			delete(f.subs, s.channel)
		}
		if s.consumers == 0 {
			delete(f.ended, s)
		}
	}
	s.moveTo(queue)
}

func (s *subscription) moveTo(queue *list.List) {
	if s.queue == queue {
		return
	}
	if s.queue != nil {
		s.queue.Remove(s.place)
	}
	if s.queue, s.place = queue, nil; queue != nil {
		s.place = queue.PushBack(s)
	}
}

func first(queue *list.List) *subscription {
	if front := queue.Front(); front != nil {
		return front.Value.(*subscription)
	}
	return nil
}

// dispatch gives each idle lane its next request. A lane waits while one above it has a backlog.
func (f *Feed) dispatch() {
	if f.alive.Err() != nil {
		return
	}
	for i := range f.lanes {
		l := &f.lanes[i]
		if !l.busy {
			if r := f.nextRoute(l); r != nil {
				r.sub.moveTo(nil)
				f.request(r, l)
			}
		}
		if l.busy && l.routed.Len()+l.unrouted.Len() > 0 {
			return
		}
	}
}

func (f *Feed) nextRoute(l *lane) *route {
	if s := first(&l.routed); s != nil {
		return s.route
	}
	s := first(&l.unrouted)
	if s == nil {
		return nil
	}
	if link := f.linkFor(s); link != nil {
		s.route = &route{sub: s, link: link}
		link.routes[s.key] = s.route
	}
	return s.route
}
