package conns

import (
	"cmp"
	"errors"
	"net"
	"os"
	"slices"
	"sync"
	"time"
)

// ErrSlow is the error of a connection whose peer has fallen too far behind.
var ErrSlow = errors.New("the client is not reading")

const (
	chunkSize = 32 << 10
	// The peer must read chunksPerWrite chunks within writeTimeout.
	chunksPerWrite = 8
	writeTimeout   = 10 * time.Second
	linger         = time.Second // how long Close goes on writing

	// kernelBuffer keeps the kernel from holding megabytes for a stalled peer, which count
	// towards a container's memory.
	kernelBuffer = 64 << 10
)

var chunks = sync.Pool{New: func() any { return new([chunkSize]byte) }}

// Spool is a connection whose writes never wait, so that a peer who reads slowly holds up nobody.
// It is closed if the peer falls too far behind. If the peer has gone, it stays open for reading:
// the last thing that a bot writes is often a cancel.
type Spool struct {
	net.Conn
	entry    *Conn
	direct   func([]byte) int // nil if the connection has no such write
	limit    int
	draining sync.WaitGroup

	mu      sync.Mutex
	queued  [][]byte // chunks
	backlog int      // bytes that are queued or being written; drain runs while there are any
	err     error
}

// Spool wraps the connection, which is closed once more than limit bytes are waiting.
func (c *Conn) Spool(limit int) *Spool {
	if tcp, ok := c.network().(*net.TCPConn); ok {
		_ = tcp.SetWriteBuffer(kernelBuffer) // the system's size also works
	}
	return &Spool{Conn: c.conn, entry: c, direct: direct(c.conn), limit: limit}
}

// Write hands the kernel what it will take at once, which saves waking a goroutine, and queues the rest.
func (s *Spool) Write(b []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.backlog+len(b) > s.limit {
		s.cutOffLocked()
	}
	if s.err != nil {
		return 0, s.err
	}
	rest := b
	if s.direct != nil && s.backlog == 0 {
		rest = b[s.direct(b):]
	}
	if s.backlog == 0 && len(rest) > 0 {
		s.draining.Go(s.drain)
	}
	for s.backlog += len(rest); len(rest) > 0; {
		if len(s.queued) == 0 || len(s.queued[len(s.queued)-1]) == chunkSize {
			s.entry.Hold(chunkSize)
			s.queued = append(s.queued, chunks.Get().(*[chunkSize]byte)[:0])
		}
		last := &s.queued[len(s.queued)-1]
		n := min(len(rest), chunkSize-len(*last))
		*last, rest = append(*last, rest[:n]...), rest[n:]
	}
	return len(b), nil
}

// SetWriteDeadline does nothing, since no write waits.
func (s *Spool) SetWriteDeadline(time.Time) error { return nil }

// SetDeadline sets the deadline of reads.
func (s *Spool) SetDeadline(t time.Time) error { return s.SetReadDeadline(t) }

// Close gives the peer a moment to take what is queued, and closes the connection. It returns
// [ErrSlow] if that had already happened because too much was waiting.
func (s *Spool) Close() error {
	s.mu.Lock()
	s.err = cmp.Or(s.err, net.ErrClosed)
	s.mu.Unlock()
	defer time.AfterFunc(linger, func() { s.entry.network().Close() }).Stop()
	s.draining.Wait()
	s.Conn.Close()
	if errors.Is(s.err, ErrSlow) || s.entry.wasEvicted() {
		return ErrSlow
	}
	return nil
}

func (s *Spool) cutOffLocked() {
	s.err = cmp.Or(s.err, ErrSlow)
	s.entry.network().Close()
}

// drain writes until the queue is empty. After a failure, that only frees the chunks.
func (s *Spool) drain() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.backlog > 0 {
		part := slices.Clone(s.queued[:min(len(s.queued), chunksPerWrite)])
		s.queued = slices.Delete(s.queued, 0, len(part))
		s.mu.Unlock()
		_ = s.Conn.SetWriteDeadline(time.Now().Add(writeTimeout)) // if it fails, so does the write
		_, err := new(net.Buffers(slices.Clone(part))).WriteTo(s.entry.conn)
		_ = s.Conn.SetWriteDeadline(time.Time{}) // or a direct write would fail once it has passed
		s.mu.Lock()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			s.cutOffLocked()
		} else {
			s.err = cmp.Or(s.err, err)
		}
		for _, chunk := range part {
			s.backlog -= len(chunk)
			chunks.Put((*[chunkSize]byte)(chunk[:chunkSize]))
		}
		s.entry.Hold(-chunkSize * len(part))
	}
}
