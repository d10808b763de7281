package conns

import (
	"errors"
	"net"
	"os"
	"sync"
)

// maxBatch is the most that a [Batch] gathers. Past it, a system call costs little beside the copy.
const maxBatch = 16 << 10

// Batch is one side of a relay. While the other side's reader works through what it has read, small
// writes to this side are gathered, and they leave as one before that reader waits again. So a run
// of frames costs one system call, and a lone frame waits for nothing.
type Batch struct {
	net.Conn // set it before use
	other    *Batch

	mu        sync.Mutex
	gathering bool
	gathered  []byte
}

// NewBatches returns the two sides of a relay.
func NewBatches() (a, b *Batch) {
	a, b = new(Batch), new(Batch)
	a.other, b.other = b, a
	return a, b
}

// Read flushes the other side's writes before it waits, and has them gathered again once it has data.
func (b *Batch) Read(p []byte) (int, error) {
	b.other.Flush()
	n, err := b.Conn.Read(p)
	b.other.mu.Lock()
	defer b.other.mu.Unlock()
	b.other.gathering = err == nil
	return n, err
}

// Write gathers p or writes it. If a gathered write times out later, the connection is closed. Any
// other failure means that it has ended, which its reader finds once it has read what the peer wrote.
func (b *Batch) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.gathered)+len(p) > maxBatch {
		b.writeGathered()
	}
	if !b.gathering || len(p) > maxBatch/2 {
		b.writeGathered()
		return b.Conn.Write(p)
	}
	b.gathered = append(b.gathered, p...)
	return len(p), nil
}

// Flush writes what was gathered, and stops gathering. Call it once the other side's reader has ended.
func (b *Batch) Flush() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.gathering = false
	b.writeGathered()
}

func (b *Batch) writeGathered() {
	if len(b.gathered) > 0 {
		if _, err := b.Conn.Write(b.gathered); errors.Is(err, os.ErrDeadlineExceeded) {
			b.Close()
		}
		b.gathered = b.gathered[:0]
	}
}
