package conns

import (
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
	// The peer must take each piece within the patience.
	piece    = 8 // chunks
	patience = 10 * time.Second
	linger   = time.Second // how long Close goes on writing

	// kernelBuffer keeps the kernel from holding megabytes for a stalled peer, which count
	// towards a container's memory.
	kernelBuffer = 64 << 10
)

var chunks = sync.Pool{New: func() any { return new([chunkSize]byte) }}

// Spool is a connection whose writes never wait, so that a peer who reads slowly holds up nobody.
// A write that fails closes it.
type Spool struct {
	net.Conn
	entry   *Conn
	limit   int
	pending chan struct{} // there is something to do
	done    chan struct{}

	mu      sync.Mutex
	queued  [][]byte // chunks
	backlog int      // bytes that are queued or being written
	err     error
}

// Spool wraps the connection, which is closed once more than limit bytes are waiting.
func (c *Conn) Spool(limit int) *Spool {
	if tcp, ok := c.network().(*net.TCPConn); ok {
		_ = tcp.SetWriteBuffer(kernelBuffer) // the system's size also works
	}
	s := &Spool{Conn: Direct(c.conn), entry: c, limit: limit, pending: make(chan struct{}, 1), done: make(chan struct{})}
	go s.drain()
	return s
}

// Write hands the kernel what it will take at once, which saves waking a goroutine, and queues the rest.
func (s *Spool) Write(b []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil && s.backlog+len(b) > s.limit {
		s.err = ErrSlow
		s.entry.network().Close()
	}
	if s.err != nil {
		return 0, s.err
	}
	rest := b
	if conn, ok := s.Conn.(interface{ tryWrite([]byte) int }); ok && s.backlog == 0 {
		rest = b[conn.tryWrite(b):]
	}
	for s.backlog += len(rest); len(rest) > 0; {
		if len(s.queued) == 0 || len(s.queued[len(s.queued)-1]) == chunkSize {
			s.entry.Hold(chunkSize)
			s.queued = append(s.queued, chunks.Get().(*[chunkSize]byte)[:0])
			s.wake()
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
	s.stop(net.ErrClosed)
	defer time.AfterFunc(linger, func() { s.entry.network().Close() }).Stop()
	<-s.done
	if errors.Is(s.err, ErrSlow) || s.entry.wasCut() {
		return ErrSlow
	}
	return nil
}

func (s *Spool) stop(why error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.err = why
	}
	s.wake()
}

func (s *Spool) wake() {
	select {
	case s.pending <- struct{}{}:
	default:
	}
}

// drain writes the queue out until the spool stops. After a failure, that only frees the chunks.
func (s *Spool) drain() {
	defer close(s.done)
	defer s.Conn.Close()
	var batch [][]byte
	for stopped := false; !stopped; {
		<-s.pending
		s.mu.Lock()
		batch, s.queued, stopped = s.queued, batch[:0], s.err != nil
		s.mu.Unlock()
		for part := range slices.Chunk(batch, piece) {
			s.send(part)
		}
	}
}

func (s *Spool) send(part [][]byte) {
	_ = s.Conn.SetWriteDeadline(time.Now().Add(patience)) // if it fails, so does the write
	n, err := new(net.Buffers(slices.Clone(part))).WriteTo(s.entry.conn)
	_ = s.Conn.SetWriteDeadline(time.Time{}) // or tryWrite would fail once it has passed
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = ErrSlow
	}
	if err != nil {
		s.stop(err)
		s.entry.network().Close()
	}
	for i, chunk := range part {
		chunks.Put((*[chunkSize]byte)(chunk[:chunkSize]))
		part[i] = nil
	}
	s.entry.Hold(-chunkSize * len(part))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.backlog -= int(n)
}
