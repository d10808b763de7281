// Package conns bounds the memory that clients can make the gateway hold: the number of their
// connections, and the bytes that wait on them in either direction. At a bound it closes the
// longest idle or the fullest connection, so that one client's accident locks nobody else out.
package conns

import (
	"cmp"
	"crypto/tls"
	"maps"
	"math"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// Table holds the open connections. It is safe for concurrent use.
type Table struct {
	// These count the connections that were closed to make room.
	ClosedIdle, ClosedForBytes atomic.Int64

	mu                 sync.Mutex
	maxConns, maxBytes int
	conns              map[net.Conn]*Conn
	idle               *simplelru.LRU[*Conn, struct{}]
	holders            map[*Conn]struct{}
	bytes              int
}

// NewTable returns a Table whose limits have yet to be set.
func NewTable() *Table {
	idle, _ := simplelru.NewLRU[*Conn, struct{}](math.MaxInt, nil) // only a bad size fails
	return &Table{idle: idle, conns: map[net.Conn]*Conn{}, holders: map[*Conn]struct{}{}}
}

// SetLimits sets the most connections, and the most bytes that they may hold together.
func (t *Table) SetLimits(conns, bytes int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.maxConns, t.maxBytes = conns, bytes
}

// Use returns how many connections there are, and how many bytes they hold.
func (t *Table) Use() (conns, bytes int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.conns), t.bytes
}

// Crowded reports whether over three quarters of the most connections are being served. Those cannot
// make way, so a request that may wait long should be refused.
func (t *Table) Crowded() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.conns)-t.idle.Len() > t.maxConns-t.maxConns/4
}

// Conn is one connection's entry in a Table.
type Conn struct {
	table *Table
	conn  net.Conn

	// Under the table's lock.
	held    int
	evicted bool
}

// Add enters a connection as idle. If it is one too many, the longest idle is closed.
func (t *Table) Add(conn net.Conn) *Conn {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := &Conn{table: t, conn: conn}
	t.conns[conn] = c
	t.idle.Add(c, struct{}{})
	for len(t.conns) > t.maxConns && t.idle.Len() > 0 {
		t.ClosedIdle.Add(1)
		oldest, _, _ := t.idle.GetOldest()
		oldest.evictLocked()
	}
	return c
}

// Remove stops counting a connection that has closed or become a socket. Its bytes still count.
func (t *Table) Remove(conn net.Conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.idle.Remove(t.conns[conn])
	delete(t.conns, conn)
}

// SetIdle says whether the connection is waiting for its client, rather than being served.
func (c *Conn) SetIdle(idle bool) {
	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	if idle && c.table.conns[c.conn] == c {
		c.table.idle.Add(c, struct{}{})
	} else {
		c.table.idle.Remove(c)
	}
}

// Hold counts n more bytes, or fewer if n is negative. If that is too many, the connection that
// holds the most is closed, which may be this one.
func (c *Conn) Hold(n int) {
	t := c.table
	t.mu.Lock()
	defer t.mu.Unlock()
	c.holdLocked(n)
	for t.bytes > t.maxBytes {
		t.ClosedForBytes.Add(1)
		slices.MaxFunc(slices.Collect(maps.Keys(t.holders)), func(a, b *Conn) int { return cmp.Compare(a.held, b.held) }).evictLocked()
	}
}

func (c *Conn) holdLocked(n int) {
	if c.evicted {
		return // its bytes stopped counting then
	}
	c.held += n
	c.table.bytes += n
	if c.held > 0 {
		c.table.holders[c] = struct{}{}
	} else {
		delete(c.table.holders, c)
	}
}

func (c *Conn) evictLocked() {
	c.holdLocked(-c.held)
	c.table.idle.Remove(c)
	delete(c.table.conns, c.conn)
	c.evicted = true
	c.network().Close()
}

func (c *Conn) wasEvicted() bool {
	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	return c.evicted
}

// network returns the connection under any TLS. Closing it writes nothing, so it never waits.
func (c *Conn) network() net.Conn {
	if secure, ok := c.conn.(*tls.Conn); ok {
		return secure.NetConn()
	}
	return c.conn
}
