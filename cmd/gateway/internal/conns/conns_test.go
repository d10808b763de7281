package conns

import (
	"io"
	"math/rand/v2"
	"net"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func table(conns, bytes int) *Table {
	t := NewTable()
	t.SetLimits(conns, bytes)
	return t
}

func spool(conn net.Conn, limit int) *Spool { return table(1, 1<<30).Add(conn).Spool(limit) }

func tcpPair(t *testing.T) (near, peer net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	peer, err = net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { peer.Close() })
	near, err = listener.Accept()
	require.NoError(t, err)
	return near, peer
}

func TestBytesArriveInOrderWhetherOrNotTheyWereQueued(t *testing.T) {
	near, peer := tcpPair(t)
	source := rand.NewChaCha8([32]byte{})
	want, got := make([]byte, 24<<20), make([]byte, 24<<20)
	_, _ = source.Read(want)
	c, sizes, read := spool(near, len(want)), rand.New(source), make(chan error)
	write := func(data []byte) {
		for len(data) > 0 {
			n, err := c.Write(data[:min(1<<sizes.IntN(17), len(data))])
			require.NoError(t, err)
			data = data[n:]
		}
	}
	write(want[:16<<20]) // more than the kernel holds for a peer that has not begun to read
	go func() {
		_, err := io.ReadFull(peer, got)
		read <- err
	}()
	write(want[16<<20:])
	require.NoError(t, <-read)
	assert.Equal(t, want, got)
	assert.NoError(t, c.Close())
	assert.Zero(t, c.entry.table.bytes)
}

func TestAPeerThatDoesNotReadIsCutOff(t *testing.T) {
	for name, fallBehind := range map[string]func(*Spool){
		"by size": func(c *Spool) { _, _ = c.Write(make([]byte, 100)) },
		"by time": func(*Spool) { time.Sleep(writeTimeout + 1) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				near, _ := net.Pipe()
				c := spool(near, 100)
				_, err := c.Write([]byte("a"))
				require.NoError(t, err)
				fallBehind(c)
				_, err = c.Read(nil)
				require.ErrorIs(t, err, io.ErrClosedPipe)
				assert.ErrorIs(t, c.Close(), ErrSlow)
			})
		})
	}
}

func TestCloseDeliversWhatIsQueuedForAMoment(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, peer := net.Pipe()
		c, start := spool(near, 100), time.Now()
		_, _ = c.Write([]byte("ab"))
		first := make([]byte, 1)
		time.AfterFunc(linger/2, func() { _, _ = peer.Read(first) })
		require.NoError(t, c.Close())
		synctest.Wait()
		assert.Equal(t, "a", string(first))
		assert.Equal(t, linger, time.Since(start))
	})
}

func TestTheLargestBacklogMakesWayForTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := table(3, 10*chunkSize)
		var spools []*Spool
		for _, chunks := range []int{2, 6, 3} {
			near, _ := net.Pipe()
			s := all.Add(near).Spool(1 << 20)
			_, err := s.Write(make([]byte, chunks*chunkSize))
			require.NoError(t, err)
			spools = append(spools, s)
		}
		synctest.Wait()
		assert.Equal(t, 5*chunkSize, all.bytes)
		assert.Equal(t, []error{nil, ErrSlow, nil}, []error{spools[0].Close(), spools[1].Close(), spools[2].Close()})
		assert.Zero(t, all.bytes)
		assert.Empty(t, all.holders)
	})
}

func TestTheLongestIdleConnectionMakesWay(t *testing.T) {
	all := table(3, 1)
	add := func() *Conn {
		near, _ := net.Pipe()
		return all.Add(near)
	}
	busy, reused, oldest := add(), add(), add()
	busy.SetIdle(false)
	reused.SetIdle(true)
	newest := add()
	assert.Equal(t, []bool{false, false, true, false}, []bool{busy.evicted, reused.evicted, oldest.evicted, newest.evicted})

	reused.SetIdle(false)
	newest.SetIdle(false)
	assert.True(t, add().evicted, "none is idle")
	all.Remove(busy.conn)
	assert.False(t, add().evicted)
}

func TestWhatOneReadLeadsToLeavesInOneWrite(t *testing.T) {
	from, to := NewBatches()
	var source, sink net.Conn
	from.Conn, source = net.Pipe()
	to.Conn, sink = net.Pipe()
	go func() {
		defer to.Close()
		for b := make([]byte, 8); ; {
			n, err := from.Read(b)
			for i := range n {
				_, _ = to.Write(b[i : i+1])
			}
			if err != nil {
				_, _ = to.Write([]byte("end"))
				return
			}
		}
	}()
	hear := func() string {
		b := make([]byte, 8)
		n, _ := sink.Read(b)
		return string(b[:n])
	}
	_, _ = source.Write([]byte("abc"))
	assert.Equal(t, "abc", hear())
	source.Close()
	assert.Equal(t, "end", hear())
}

// hungUp is a connection whose peer has written and then reset it.
type hungUp struct{ net.Conn }

func (hungUp) Write([]byte) (int, error) { return 0, syscall.EPIPE }

func TestWhatAPeerWroteCanBeReadAfterAWriteToItFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, peer := net.Pipe()
		_, batch := NewBatches()
		batch.Conn = spool(hungUp{near}, 100)
		defer batch.Close()
		for range 2 { // the second write hears that the first failed
			batch.gathering = true
			_, _ = batch.Write([]byte("feed"))
			batch.Flush()
			synctest.Wait()
		}
		go func() {
			defer peer.Close()
			_, _ = peer.Write([]byte("cancel"))
		}()
		got, err := io.ReadAll(batch)
		require.NoError(t, err)
		assert.Equal(t, "cancel", string(got))
	})
}

func TestAGatheredWriteThatTimesOutClosesTheConnection(t *testing.T) {
	_, batch := NewBatches()
	batch.Conn, _ = net.Pipe()
	batch.gathering = true
	require.NoError(t, batch.SetDeadline(time.Now()))
	_, _ = batch.Write([]byte("order"))
	batch.Flush()
	_, err := batch.Read(nil)
	assert.ErrorIs(t, err, io.ErrClosedPipe)
}
