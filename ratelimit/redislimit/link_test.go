package redislimit_test

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/ratelimit/redislimit/redistest"
)

// link is a network between one process and the test's server, whose answers can be late or lost.
type link struct {
	server  *redistest.Server
	url     string
	latency atomic.Int64 // of each answer
	drop    atomic.Int64 // how many answers to lose, each with its connection
	stall   sync.RWMutex // answers wait while it is locked
}

func newLink(t *testing.T, server *redistest.Server) *link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	l := &link{server: server, url: "redis://" + listener.Addr().String()}
	var relays sync.WaitGroup
	t.Cleanup(func() {
		_ = listener.Close()
		relays.Wait()
	})
	relays.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			relays.Go(func() {
				defer near.Close()
				far, err := net.Dial("tcp", server.Addr())
				if err != nil {
					return
				}
				relays.Go(func() {
					defer far.Close()
					_, _ = io.Copy(far, near)
				})
				_, _ = io.Copy(answers{l, near}, struct{ io.Reader }{far})
			})
		}
	})
	return l
}

type answers struct {
	*link
	to io.Writer
}

func (a answers) Write(p []byte) (int, error) {
	a.stall.RLock()
	defer a.stall.RUnlock()
	time.Sleep(time.Duration(a.latency.Load()))
	if p[0] == '$' && a.drop.Add(-1) >= 0 { // only the script answers with a string
		return 0, io.ErrClosedPipe
	}
	return a.to.Write(p)
}
