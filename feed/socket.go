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
	idleCheck   = time.Minute
	holdOffTime = time.Second
)

// A socket is a slot that [ws.Keep] fills with one connection after another. Notices name it by its id.
type socket struct {
	id      int
	stop    context.CancelFunc
	conn    *connection // the connection that takes new subscriptions, or nil while one is being dialled
	downErr error       // why it is down, or nil
	idle    bool        // it had nothing to carry at the last check
}

// A connection is one WebSocket, from its dial to its close.
type connection struct {
	id       int
	socket   *socket
	ws       *ws.Conn
	bindings map[string]*binding // by the channel's [ws.Key]
	capacity int                 // the most bindings that it takes
	retiring bool
	stale    error // why it is not current, or nil
	holdOffs int   // it takes no new bindings while this is above zero; see holdOffConnections
}

// connectionFor returns the emptiest connection that can take a subscription. If there is none, and none is
// likely soon, it opens another socket.
func (f *Feed) connectionFor(s *subscription) *connection {
	var best *connection
	dialling := false
	for _, k := range f.sockets {
		switch conn := k.conn; {
		case conn == nil || conn.ws.Err() != nil || conn.holdOffs > 0 || conn.stale != nil:
			dialling = true
		case len(conn.bindings) >= conn.capacity || conn.bindings[s.key] != nil:
		case best == nil || len(conn.bindings) < len(best.bindings):
			best = conn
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
				f.failUnbound(err)
			}
		})
	})
}

func (f *Feed) closeSocket(k *socket) {
	k.stop()
	f.sockets = slices.DeleteFunc(f.sockets, func(other *socket) bool { return other == k })
}

// failUnbound ends the subscriptions that wait for a socket, when none can be had.
func (f *Feed) failUnbound(cause error) {
	for i := range f.queues {
		for waitList := &f.queues[i].unbound; waitList.Len() > 0; {
			f.failSubscribe(first(waitList), cause)
		}
	}
}

func (f *Feed) onSocket(k *socket, e ws.Event) {
	switch conn := f.conns[e.Conn]; e.Kind {
	case ws.Opened:
		f.lastConn++
		k.conn, k.downErr = &connection{id: f.lastConn, socket: k, ws: e.Conn, bindings: map[string]*binding{}, capacity: f.cfg.PerSocket}, nil
		f.conns[e.Conn] = k.conn
		for _, old := range f.conns {
			old.closeIfDrained()
		}
		f.announce(Notice{Kind: SocketUp, Socket: k.id})
	case ws.Retiring:
		f.announce(Notice{Kind: SocketRetiring, Socket: k.id})
		k.conn, conn.retiring = nil, true
		f.holdOffConnections()
		f.moveOff(conn, nil)
	case ws.Closed:
		delete(f.conns, e.Conn)
		if k.conn == conn {
			k.conn = nil
		}
		if k.conn == nil && slices.Contains(f.sockets, k) {
			k.downErr = e.Err
			f.outages++
			f.holdOffConnections()
			f.announce(Notice{Kind: SocketDown, Socket: k.id, Err: e.Err})
		}
		f.tap.send(0, stale(e.Err), func() Record { return conn.record(time.Now(), nil) })
		f.moveOff(conn, e.Err)
	case ws.DialFailed:
		k.downErr = e.Err
		f.announce(Notice{Kind: DialFailed, Socket: k.id, Err: e.Err})
	}
}

// onStale tells the copies on a connection that it has become stale or, with nil, that it has caught up.
func (f *Feed) onStale(wsConn *ws.Conn, why error) {
	f.change(func() {
		conn := f.conns[wsConn]
		conn.stale = why
		if why != nil {
			f.announce(Notice{Kind: SocketStale, Socket: conn.socket.id, Err: why})
		} else {
			f.announce(Notice{Kind: SocketCaughtUp, Socket: conn.socket.id})
		}
		for _, b := range conn.sortedBindings() {
			if c, s := b.copy, b.copy.sub; c.active == b {
				b.awaitsPong = false
				if why != nil {
					c.probeOther()
				}
				f.merge(s, func() {
					s.noteProgress(c.index, wsConn.AsOf())
					s.setLate(c.index, why)
				})
				f.reconcile(s)
			}
		}
	})
}

// holdOffConnections keeps new subscriptions off the open connections for a moment, after one was lost.
// Connections tend to fail together, and a subscribe that is written to a dying one holds an in-flight slot
// until it times out.
func (f *Feed) holdOffConnections() {
	for _, conn := range f.conns {
		conn.holdOffs++
		time.AfterFunc(holdOffTime, func() { f.change(func() { conn.holdOffs-- }) })
	}
}

// moveOff queues a connection's subscriptions for other connections. Lost is nil for one that is only
// retiring, and its live channels then keep getting frames from it meanwhile.
func (f *Feed) moveOff(conn *connection, lost error) {
	for _, b := range conn.sortedBindings() {
		c := b.copy
		if c.binding == b {
			c.binding, c.repairing = nil, false
			f.delaySubscribe(c, 0)
		}
		if c.active != b {
			f.release(b)
		} else if lost != nil {
			f.markStale(c, lost)
		}
		if c.binding == nil {
			c.sub.advance(Sent, Queued)
		}
		f.reconcile(c.sub)
	}
}

// markFull follows the venue's refusal for too many subscriptions: the connection takes no more than it has
// active now. If it has none, the venue must mean the IP's limit, and another socket would not help.
func (conn *connection) markFull() {
	active := 0
	for _, b := range conn.bindings {
		if b.copy.active == b {
			active++
		}
	}
	if active > 0 {
		conn.capacity = active
	}
}

// sortedBindings returns the bindings in the order in which their channels were first opened, so that they are
// subscribed again in that order.
func (conn *connection) sortedBindings() []*binding {
	return slices.SortedFunc(maps.Values(conn.bindings), func(a, b *binding) int { return cmp.Compare(a.copy.sub.id, b.copy.sub.id) })
}

// closeIfDrained closes a retiring connection once it has a replacement and no bindings left.
func (conn *connection) closeIfDrained() {
	if conn.retiring && conn.socket.conn != nil && len(conn.bindings) == 0 {
		conn.ws.Drop(ws.ErrClosed)
	}
}

// outage returns why a socket is down, if one is.
func (f *Feed) outage() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, k := range f.sockets {
		if k.downErr != nil {
			return k.downErr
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
			for i := range f.queues {
				waiting = waiting || f.queues[i].unbound.Len() > 0
			}
			for _, k := range slices.Clone(f.sockets) {
				// A socket that is down is kept while there are subscriptions, so that a SocketUp follows its
				// SocketDown.
				idle := len(f.subs) == 0 || !waiting && k.conn != nil && len(k.conn.bindings) == 0
				if idle && k.idle {
					f.closeSocket(k)
				}
				k.idle = idle
			}
		})
	}
}

// sleep waits for d, and reports false if the feed was closed first.
func (f *Feed) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-f.alive.Done():
	}
	return f.alive.Err() == nil
}
