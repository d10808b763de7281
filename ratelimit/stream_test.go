package ratelimit_test

import (
	"bytes"
	"context"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/ratelimit"
)

func TestStreamsShareOneBandwidth(t *testing.T) {
	const rate = 50_000
	// The first allowance is free, so four seconds' worth takes three.
	forEachRate(t, func(t *testing.T, create func(ratelimit.Quota) ratelimit.Limiter) {
		gate := composed(t, create(ratelimit.PerSecond(rate).WithBurst(rate).In(ratelimit.Bytes)))
		data := strings.Repeat("0123456789", 2*rate/10)
		var read, written bytes.Buffer
		r, err := ratelimit.NewReader(t.Context(), strings.NewReader(data), gate)
		require.NoError(t, err)
		w, err := ratelimit.NewWriter(t.Context(), &written, gate)
		require.NoError(t, err)
		assert.False(t, r.PerChunk())

		start := time.Now()
		var both sync.WaitGroup
		both.Go(func() { _, err := io.Copy(&read, r); assert.NoError(t, err) })
		both.Go(func() { _, err := w.Write([]byte(data)); assert.NoError(t, err) })
		both.Wait()
		assert.GreaterOrEqual(t, time.Since(start), 3*time.Second)
		assert.LessOrEqual(t, time.Since(start), 4*time.Second)
		assert.Equal(t, data, read.String())
		assert.Equal(t, data, written.String())
	})
}

func TestWriterUsesAllOfAnAllowanceThatIsNoMultipleOfAChunk(t *testing.T) {
	forEachRate(t, func(t *testing.T, create func(ratelimit.Quota) ratelimit.Limiter) {
		const rate = 80_000
		w, err := ratelimit.NewWriter(t.Context(), io.Discard, composed(t, create(ratelimit.PerSecond(rate).WithBurst(rate).In(ratelimit.Bytes))))
		require.NoError(t, err)
		start := time.Now()
		_, err = w.Write(make([]byte, 11*rate))
		require.NoError(t, err)
		assert.Equal(t, 10*time.Second, time.Since(start))
	})
}

func TestOperationsPaceAStreamPerChunk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, err := ratelimit.NewWriter(t.Context(), io.Discard, composed(t, ratelimit.NewGCRA(ratelimit.PerSecond(1))))
		require.NoError(t, err)
		assert.True(t, w.PerChunk())
		start := time.Now()
		_, err = w.Write(make([]byte, 2*ratelimit.MaxChunk+1))
		require.NoError(t, err)
		assert.Equal(t, 2*time.Second, time.Since(start))
	})
}

func TestStreamsRefuseOtherUnits(t *testing.T) {
	gate := composed(t, ratelimit.NewGCRA(ratelimit.PerSecond(1).In(ratelimit.Tokens)))
	_, err := ratelimit.NewReader(t.Context(), nil, gate)
	require.ErrorContains(t, err, "tokens")
	_, err = ratelimit.NewWriter(t.Context(), nil, gate)
	require.ErrorContains(t, err, "tokens")
}

func TestInterruptedReadLosesNoBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		gate := composed(t, ratelimit.NewWindow(ratelimit.PerHour(4).In(ratelimit.Bytes)))
		source := strings.NewReader("0123456789")
		r, err := ratelimit.NewReader(ctx, source, gate)
		require.NoError(t, err)
		got, err := io.ReadAll(r)
		require.ErrorIs(t, err, context.Canceled)
		assert.Equal(t, "012345", string(got))
		assert.Equal(t, 4, source.Len())
	})
}

type shortSink int

func (s shortSink) Write([]byte) (int, error) { return int(s), nil }

func TestWriterPaysOnlyForWhatWasWritten(t *testing.T) {
	for _, accepted := range []int{0, 3} {
		gate := composed(t, ratelimit.NewWindow(ratelimit.PerHour(100).In(ratelimit.Bytes)))
		w, err := ratelimit.NewWriter(t.Context(), shortSink(accepted), gate)
		require.NoError(t, err)
		n, err := w.Write(make([]byte, 10))
		require.ErrorIs(t, err, io.ErrShortWrite)
		assert.Equal(t, accepted, n)
		assert.EqualValues(t, 100-accepted, gate.Remaining())
	}
}

func BenchmarkWriter(b *testing.B) {
	w, err := ratelimit.NewWriter(b.Context(), io.Discard, composed(b, ratelimit.NewGCRA(ratelimit.Unlimited.In(ratelimit.Bytes))))
	require.NoError(b, err)
	chunk := make([]byte, ratelimit.MaxChunk)
	b.ReportAllocs()
	for b.Loop() {
		_, err = w.Write(chunk)
	}
	require.NoError(b, err)
}
