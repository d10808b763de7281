package soak

import (
	"bytes"
	"context"
	"net"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

// network is the client's side of the wire. It counts open connections, and notes when word of the
// firewall reached the client, which the venue cannot know.
type network struct {
	venue *sim.Venue
	open  atomic.Int32

	mu     sync.Mutex
	banned []time.Time
}

func (n *network) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := n.venue.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	n.open.Add(1)
	return &watchedConn{conn, n, sync.OnceFunc(func() { n.open.Add(-1) })}, nil
}

// takeBans returns when the client has read a 405 since the last call.
func (n *network) takeBans() (banned []time.Time) {
	n.mu.Lock()
	defer n.mu.Unlock()
	banned, n.banned = n.banned, nil
	return banned
}

type watchedConn struct {
	net.Conn
	network *network
	closed  func()
}

func (c *watchedConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if bytes.HasPrefix(b[:n], []byte("HTTP/1.1 405")) {
		c.network.mu.Lock()
		defer c.network.mu.Unlock()
		c.network.banned = append(c.network.banned, time.Now())
	}
	return n, err
}

func (c *watchedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}

var bubbleName = regexp.MustCompile(`synctest bubble \d+\b`)

// otherGoroutines returns the stacks of the caller's bubble, less its own and those that run the
// bubble. Other seeds run beside it, so a count of the process's goroutines would not do.
func otherGoroutines() string {
	dump := make([]byte, 1<<18)
	for runtime.Stack(dump, true) == len(dump) {
		dump = make([]byte, 4*len(dump))
	}
	stacks := strings.Split(string(dump[:runtime.Stack(dump, true)]), "\n\n")
	own := bubbleName.FindString(stacks[0])
	var others []string
	for _, stack := range stacks[1:] {
		if bubbleName.FindString(stack) == own && !strings.Contains(stack, "testing/synctest.") {
			others = append(others, stack)
		}
	}
	return strings.Join(others, "\n\n")
}
