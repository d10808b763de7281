package ratelimit

import (
	"context"
	"fmt"
	"io"
)

// MaxChunk is the most bytes that a [Reader] or [Writer] moves under one permit.
const MaxChunk = 32 << 10

// stream is what a Reader and a Writer have in common.
type stream struct {
	ctx  context.Context
	gate Gate
}

func newStream(ctx context.Context, g Gate) (stream, error) {
	if g.gate == nil {
		return stream{}, errZeroGate
	}
	if unit := g.Unit(); unit != Bytes && unit != Operations {
		return stream{}, fmt.Errorf("%w: a stream is paced in bytes or operations, not %s", ErrBadQuota, unit)
	}
	return stream{ctx, g}, nil
}

// PerChunk reports whether the gate counts operations. It then paces chunks of up to [MaxChunk]
// bytes, however small, and not bandwidth.
func (s stream) PerChunk() bool { return s.gate.Unit() == Operations }

// chunk returns as much of p as should move at once. Half an allowance leaves room for what
// refills while a timer is late, and the rest of a period's allowance is not left unused.
func (s stream) chunk(p []byte) []byte {
	size := int64(min(len(p), MaxChunk))
	pool := s.gate.gate.pool
	now := pool.lock()
	defer pool.unlock(now)
	for _, l := range s.gate.gate.limits {
		if l.fixed || l.spec.Quota.Unit != Bytes {
			continue
		}
		size = min(size, max(l.specFor(s.gate.key).Allowance()/2, 1))
		if left := l.limiter.Remaining(now, s.gate.key); left > 0 && l.spec.Kind != KindGCRA {
			size = min(size, left)
		}
	}
	return p[:size]
}

func (s stream) gateFor(bytes int) Gate {
	if s.PerChunk() {
		return s.gate
	}
	return s.gate.For(s.gate.key, int64(bytes))
}

// Reader paces reads. Readers and Writers on one gate share its bandwidth.
type Reader struct {
	stream
	source io.Reader
}

// NewReader returns r behind a gate that counts [Bytes] or, to pace chunks, [Operations].
// The context ends its waits.
func NewReader(ctx context.Context, r io.Reader, g Gate) (*Reader, error) {
	s, err := newStream(ctx, g)
	if err != nil {
		return nil, err
	}
	return &Reader{s, r}, nil
}

// Read reads a chunk and then waits until it is paid for, so that a silent source holds up no other
// stream. If the wait fails, the bytes come with the error and are charged all the same.
func (r *Reader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := r.source.Read(r.chunk(p))
	if n == 0 {
		return 0, err
	}
	gate := r.gateFor(n)
	permit, refusal := gate.Wait(r.ctx)
	if refusal != nil {
		permit, err = gate.Force(), refusal
	}
	permit.Release()
	return n, err
}

// Writer paces writes. Readers and Writers on one gate share its bandwidth.
type Writer struct {
	stream
	sink io.Writer
}

// NewWriter returns w behind a gate that counts [Bytes] or, to pace chunks, [Operations].
// The context ends its waits.
func NewWriter(ctx context.Context, w io.Writer, g Gate) (*Writer, error) {
	s, err := newStream(ctx, g)
	if err != nil {
		return nil, err
	}
	return &Writer{s, w}, nil
}

// Write writes p in chunks, waits before each, and pays only for what was written.
func (w *Writer) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		n, err = w.writeChunk(w.chunk(p[written:]))
		written += n
	}
	return written, err
}

func (w *Writer) writeChunk(chunk []byte) (n int, err error) {
	permit, err := w.gateFor(len(chunk)).Wait(w.ctx)
	if err != nil {
		return 0, err
	}
	defer func() {
		o := Outcome{Sent: true, Err: err}
		if !w.PerChunk() && n < len(chunk) {
			o.Sent, o.Used = n > 0, int64(n)
		}
		permit.Settle(o)
	}()
	if n, err = w.sink.Write(chunk); n < len(chunk) && err == nil {
		err = io.ErrShortWrite
	}
	return n, err
}
