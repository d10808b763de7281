package feed

import (
	"container/list"

	"github.com/paceline/paceline/budget"
)

// A requestQueue holds the copies that wait to subscribe or unsubscribe at one priority. Only the first of
// them waits in the budget. A copy is given a connection only when its turn comes, so the first connection to
// open serves the most urgent.
type requestQueue struct {
	bound   list.List // copies that have a binding; they go first, since an unsubscribe makes room
	unbound list.List
	busy    bool
}

const (
	markedQueue = iota
	normalQueue
	repairQueue
	markedBackupQueue
	backupQueue
	queueCount
)

func (f *Feed) queueOf(c *channelCopy) *requestQueue {
	s := c.sub
	switch {
	case !s.wanted():
	case c.isBackup() && s.markedConsumers > 0:
		return &f.queues[markedBackupQueue]
	case c.isBackup():
		return &f.queues[backupQueue]
	case s.markedConsumers > 0:
		return &f.queues[markedQueue]
	case c.repairing:
		return &f.queues[repairQueue]
	}
	return &f.queues[normalQueue]
}

func (f *Feed) priorityOf(q *requestQueue) budget.Priority {
	switch q {
	case &f.queues[markedQueue]:
		return budget.Marked
	case &f.queues[normalQueue]:
		return budget.Normal
	}
	return budget.Background
}

// reconcile puts each of a subscription's copies in the queue for the request that it needs now, and forgets a
// subscription that nobody wants. Call it after any change to one.
func (f *Feed) reconcile(s *subscription) {
	gone := !s.wanted()
	for _, c := range s.copies {
		c.moveTo(f.waitListFor(c))
		gone = gone && c.binding == nil
	}
	if gone && f.subs[s.channel] == s {
		delete(f.subs, s.channel)
	}
	if gone && s.consumers == 0 {
		delete(f.ended, s)
	}
}

// waitListFor returns the list in which a copy should wait for its next request, or nil. It also cancels a
// request, or releases a binding, that the copy no longer needs.
func (f *Feed) waitListFor(c *channelCopy) *list.List {
	b, next, q := c.binding, c.nextRequest(), f.queueOf(c)
	switch {
	case b != nil && b.pending != noRequest:
		if b.pending != next || b.queue != q {
			b.cancel() // the request's Done reconciles again
		}
	case b != nil && !b.subscribed:
		f.release(b)
		return f.waitListFor(c)
	case next != noRequest && b != nil:
		return &q.bound
	case next != noRequest:
		return &q.unbound
	case b == nil && !c.sub.wanted():
		f.release(c.active)
		f.delaySubscribe(c, 0)
	}
	return nil
}

func (c *channelCopy) moveTo(waitList *list.List) {
	if c.waitList == waitList {
		return
	}
	if c.waitList != nil {
		c.waitList.Remove(c.place)
	}
	c.waitList, c.place = waitList, nil
	if waitList != nil {
		c.place = waitList.PushBack(c)
	}
}

func first(waitList *list.List) *channelCopy {
	if front := waitList.Front(); front != nil {
		return front.Value.(*channelCopy)
	}
	return nil
}

// dispatch starts the next request of each idle queue. A queue waits while a more urgent one has a backlog.
func (f *Feed) dispatch() {
	if f.alive.Err() != nil {
		return
	}
	for i := range f.queues {
		q := &f.queues[i]
		if !q.busy {
			if b := f.nextBinding(q); b != nil {
				b.copy.moveTo(nil)
				f.request(b, q)
			}
		}
		if q.busy && q.bound.Len()+q.unbound.Len() > 0 {
			return
		}
	}
}

func (f *Feed) nextBinding(q *requestQueue) *binding {
	if c := first(&q.bound); c != nil {
		return c.binding
	}
	c := first(&q.unbound)
	if c == nil {
		return nil
	}
	if conn := f.connectionFor(c.sub); conn != nil {
		c.binding = &binding{copy: c, conn: conn}
		conn.bindings[c.sub.key] = c.binding
	}
	return c.binding
}
