package feed

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/paceline/paceline/ws"
)

const (
	idleCheck = time.Minute
	doubtTime = time.Second
)

// socket is one place for a connection, which [ws.Keep] fills again and again.
type socket struct {
	id    int
	stop  context.CancelFunc
	link  *link // the one that takes new subscriptions, or nil while it is being dialled
	fault error // why it is down, or nil
	idle  bool  // it had nothing to carry at the last check
}

// link is one connection.
type link struct {
	id       int
	socket   *socket
	conn     *ws.Conn
	routes   map[string]*route // by key
	room     int               // the most routes that it takes
	retiring bool
	stale    error // why it is not current, or nil
	doubts   int   // recent losses of other links
}

// linkFor returns the emptiest link that can take a subscription. If there is none, and none on
// its way, it opens another socket.
func (f *Feed) linkFor(s *subscription) *link {
	var best *link
	dialling := false
	for _, k := range f.sockets {
		switch l := k.link; {
		case l == nil || l.conn.Err() != nil || l.doubts > 0 || l.stale != nil:
			dialling = true
		case len(l.routes) >= l.room || l.routes[s.key] != nil:
		case best == nil || len(l.routes) < len(best.routes):
			best = l
		}
	}
	if best == nil && !dialling {
		f.openSocket()
	}
	return best
}

func (f *Feed) openSocket() {
	f.lastSocket++
	ctx, stop := context.WithCancel(f.alive)
	k := &socket{id: f.lastSocket, stop: stop}
	f.sockets = append(f.sockets, k)
	f.running.Go(func() {
		err := ws.Keep(ctx, f.cfg.socket(f.receive, f.onStale), func(e ws.Event) { f.change(func() { f.onSocket(k, e) }) })
		f.change(func() {
			if ctx.Err() == nil {
				f.closeSocket(k)
				f.failUnrouted(err)
			}
		})
	})
}

func (f *Feed) closeSocket(k *socket) {
	k.stop()
	f.sockets = slices.DeleteFunc(f.sockets, func(other *socket) bool { return other == k })
}

// failUnrouted ends the subscriptions that wait for a socket, when none can be had.
func (f *Feed) failUnrouted(cause error) {
	for i := range f.lanes {
		for queue := &f.lanes[i].unrouted; queue.Len() > 0; {
			f.refuse(first(queue), cause)
		}
	}
}

func (f *Feed) onSocket(k *socket, e ws.Event) {
	switch l := f.links[e.Conn]; e.Kind {
	case ws.Opened:
		f.lastLink++
		k.link, k.fault = &link{id: f.lastLink, socket: k, conn: e.Conn, routes: map[string]*route{}, room: f.cfg.PerSocket}, nil
		f.links[e.Conn] = k.link
		for _, old := range f.links {
			old.closeIfDrained()
		}
		f.announce(Notice{Kind: SocketUp, Socket: k.id})
	case ws.Retiring:
		f.announce(Notice{Kind: SocketRetiring, Socket: k.id})
		k.link, l.retiring = nil, true
		f.doubtLinks()
		f.evacuate(l, nil)
	case ws.Closed:
		delete(f.links, e.Conn)
		if k.link == l {
			k.link = nil
		}
		if k.link == nil && slices.Contains(f.sockets, k) {
			k.fault = e.Err
			f.outages++
			f.doubtLinks()
			f.announce(Notice{Kind: SocketDown, Socket: k.id, Err: e.Err})
		}
		f.tap.send(0, stale(e.Err), func() Record { return l.record(time.Now(), nil) })
		f.evacuate(l, e.Err)
	case ws.DialFailed:
		k.fault = e.Err
		f.announce(Notice{Kind: DialFailed, Socket: k.id, Err: e.Err})
	}
}

// onStale passes a link's staleness, or its end, on to the copies that the link feeds.
func (f *Feed) onStale(conn *ws.Conn, why error) {
	f.change(func() {
		l := f.links[conn]
		if l.stale = why; why != nil {
			f.announce(Notice{Kind: SocketStale, Socket: l.socket.id, Err: why})
		} else {
			f.announce(Notice{Kind: SocketCaughtUp, Socket: l.socket.id})
		}
		for _, r := range l.sortedRoutes() {
			if c, s := r.replica, r.replica.sub; c.feeding == r {
				if r.unproven = false; why != nil {
					c.probeTwin()
				}
				f.merge(s, func() {
					s.reach(c.index, conn.AsOf())
					s.setLate(c.index, why)
				})
				f.reconsider(s)
			}
		}
	})
}

// doubtLinks keeps new subscriptions off the open links for a moment. Sockets tend to go together,
// and each subscribe written to one that is about to go would hold a slot until its deadline.
func (f *Feed) doubtLinks() {
	for _, l := range f.links {
		l.doubts++
		time.AfterFunc(doubtTime, func() { f.change(func() { l.doubts-- }) })
	}
}

// evacuate queues a link's subscriptions for other links. Until the link is lost, the live ones
// go on being fed from it.
func (f *Feed) evacuate(l *link, lost error) {
	for _, r := range l.sortedRoutes() {
		c := r.replica
		if c.route == r {
			c.route, c.repairs = nil, false
			f.holdBack(c, 0)
		}
		if c.feeding != r {
			f.release(r)
		} else if lost != nil {
			f.markStale(c, lost)
		}
		if c.route == nil {
			c.sub.advance(Sent, Queued)
		}
		f.reconsider(c.sub)
	}
}

// markFull gives a link no more subscriptions than it feeds now. If that is none, the cap that
// the venue means is the IP's, and another socket would not help.
func (l *link) markFull() {
	fed := 0
	for _, r := range l.routes {
		if r.replica.feeding == r {
			fed++
		}
	}
	if fed > 0 {
		l.room = fed
	}
}

// sortedRoutes are in the order that they were first asked for, which a replay keeps.
func (l *link) sortedRoutes() []*route {
	return slices.SortedFunc(maps.Values(l.routes), func(a, b *route) int { return cmp.Compare(a.replica.sub.id, b.replica.sub.id) })
}

// closeIfDrained closes a retiring link once it has been replaced and feeds nothing.
func (l *link) closeIfDrained() {
	if l.retiring && l.socket.link != nil && len(l.routes) == 0 {
		l.conn.Drop(ws.ErrClosed)
	}
}

// outage returns why a socket is down, if one is.
func (f *Feed) outage() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, k := range f.sockets {
		if k.fault != nil {
			return k.fault
		}
	}
	return nil
}

// closeIdleSockets closes those that had nothing to carry at two checks in a row. It is in no
// hurry, since dialling again costs a request.
func (f *Feed) closeIdleSockets() {
	for f.sleep(idleCheck) {
		f.change(func() {
			waiting := false
			for i := range f.lanes {
				waiting = waiting || f.lanes[i].unrouted.Len() > 0
			}
			for _, k := range slices.Clone(f.sockets) {
				// One that is down stays while there are subscriptions, so that its outage has an end.
				idle := len(f.subs) == 0 || !waiting && k.link != nil && len(k.link.routes) == 0
				if idle && k.idle {
					f.closeSocket(k)
				}
				k.idle = idle
			}
		})
	}
}

// sleep reports whether the feed outlasted d.
func (f *Feed) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-f.alive.Done():
	}
	return f.alive.Err() == nil
}
