//go:build !race

// The race detector makes a sync.Pool drop what it is given.

package feed

import (
	"bytes"
	"context"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/venue/lighter/lightertest"
	"github.com/paceline/paceline/ws"
)

func TestBookFramesDoNotAllocate(t *testing.T) {
	for _, n := range []int{2, 20, 2000} {
		snapshot, updates := busyBook(1000, n)
		frames := append([][]byte{snapshot}, updates[:8]...)
		frames = append(frames, bytes.ReplaceAll(updates[8], []byte(`":`), []byte(`": `)))
		book := NewBookBuilder(eth)
		assert.Zero(t, testing.AllocsPerRun(10, func() {
			for _, frame := range frames {
				if err := book.Apply(frame); err != nil {
					t.Fatal(err)
				}
			}
		}))
	}
}

func TestTheTopOfAWholeBookCostsNoCopyOfIt(t *testing.T) {
	const depth = 1000
	snapshot, updates := busyBook(depth, 20)
	builder := NewBookBuilder(eth)
	require.NoError(t, builder.Apply(snapshot))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for i := range 1000 {
		require.NoError(t, builder.Apply(updates[i%len(updates)]))
		book, _ := builder.Book(0)
		book.Bids.Best()
	}
	runtime.ReadMemStats(&after)
	assert.Less(t, (after.TotalAlloc-before.TotalAlloc)/1000, uint64(2*depth*16/8), "bytes for each book: an eighth of a copy")
	assert.Zero(t, builder.SlowFrames())
}

func TestTradeFramesDoNotAllocate(t *testing.T) {
	frame, d, trades := tradeFrame(5), tradeDecoder{market: &eth}, make([]Trade, 0, 5)
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		d.seen = tradeDedup{}
		if got, err := d.decode(input{Frame: ws.Parse(frame)}, trades); len(got) != 5 {
			t.Fatal(err)
		}
	}))
}

func TestRoutingToALiveBookDoesNotAllocate(t *testing.T) {
	venue := lightertest.Start(t, lightertest.Config{})
	b, err := budget.New(budget.Config{})
	require.NoError(t, err)
	f, err := New(Config{URL: venue.StreamURL(), Account: b.Anonymous(), DialContext: venue.DialContext})
	require.NoError(t, err)
	defer f.Close()
	book := f.Book(eth)
	require.NoError(t, book.WaitLive(context.Background()))

	f.mu.Lock()
	wsConn := f.sockets[0].conn.ws
	f.mu.Unlock()
	snapshot, updates := busyBook(1000, 20)
	f.receive(wsConn, ws.Parse(snapshot))
	assert.Zero(t, testing.AllocsPerRun(100, func() { f.receive(wsConn, ws.Parse(updates[0])) }))
	assert.Equal(t, Live, book.Status().State)
}
