// Package spool gives a connection writes that never wait, so that a peer who reads slowly holds
// up nobody. What it has not read yet is kept in memory, within limits.
package spool

import (
	"errors"
	"net"
	"slices"
	"sync"
	"time"
)

// ErrSlow is the error of a connection whose peer has fallen too far behind.
var ErrSlow = errors.New("the client is not reading")

const (
	// The peer must take each piece within the patience.
	piece    = 256 << 10
	patience = 10 * time.Second
	linger   = time.Second // how long Close goes on writing

	// Small writes that come this close together are a burst, and are cheaper to queue and send as one.
	small    = 4 << 10
	burstGap = 5 * time.Microsecond
)

// Conn is a connection whose writes are queued. A write that fails closes it.
type Conn struct {
	net.Conn
	direct  func([]byte) int // nil if the connection has no such write
	limit   int
	pending chan struct{} // there is something to do
	done    chan struct{}

	mu      sync.Mutex
	queued  []byte
	writing int       // bytes taken from queued and not yet written
	wrote   time.Time // when the last direct write ended
	err     error
}

// New wraps a connection, which is closed once more than limit bytes are waiting.
func New(conn net.Conn, limit int) *Conn {
	c := &Conn{Conn: conn, direct: direct(conn), limit: limit, pending: make(chan struct{}, 1), done: make(chan struct{})}
	go c.drain()
	return c
}

// Write hands the kernel what it will take at once, which saves waking a goroutine, and queues the rest.
func (c *Conn) Write(b []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil && c.writing+len(c.queued)+len(b) > c.limit {
		c.err, c.queued = ErrSlow, nil
		c.Conn.Close()
	}
	if c.err != nil {
		return 0, c.err
	}
	rest := b
	if c.direct != nil && c.writing+len(c.queued) == 0 && (len(b) >= small || time.Since(c.wrote) > burstGap) {
		rest = b[c.direct(b):]
		c.wrote = time.Now()
	}
	if len(rest) > 0 {
		c.queued = append(c.queued, rest...)
		c.wake()
	}
	return len(b), nil
}

// SetWriteDeadline does nothing, since no write waits.
func (c *Conn) SetWriteDeadline(time.Time) error { return nil }

// SetDeadline sets the deadline of reads.
func (c *Conn) SetDeadline(t time.Time) error { return c.SetReadDeadline(t) }

// Close gives the peer a moment to take what is queued, and closes the connection. It returns
// [ErrSlow] if that had already happened because the peer was not reading.
func (c *Conn) Close() error {
	c.stop(net.ErrClosed)
	timer := time.AfterFunc(linger, func() { c.Conn.Close() })
	defer timer.Stop()
	<-c.done
	if errors.Is(c.err, ErrSlow) {
		return ErrSlow
	}
	return nil
}

func (c *Conn) stop(why error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		c.err = why
	}
	c.wake()
}

func (c *Conn) wake() {
	select {
	case c.pending <- struct{}{}:
	default:
	}
}

func (c *Conn) drain() {
	defer close(c.done)
	defer c.Conn.Close()
	var batch []byte
	for range c.pending {
		c.mu.Lock()
		batch, c.queued = c.queued, batch[:0]
		c.writing = len(batch)
		last := c.err != nil
		c.mu.Unlock()
		if c.send(batch) != nil || last {
			return
		}
		if cap(batch) > piece { // a burst must not hold memory for good
			batch = nil
		}
	}
}

func (c *Conn) send(batch []byte) error {
	for part := range slices.Chunk(batch, piece) {
		_ = c.Conn.SetWriteDeadline(time.Now().Add(patience)) // if it fails, so does the write
		if _, err := c.Conn.Write(part); err != nil {
			if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() {
				err = ErrSlow
			}
			c.stop(err)
			return err
		}
		c.mu.Lock()
		c.writing -= len(part)
		c.mu.Unlock()
	}
	return nil
}
