// Package netsim is an in-memory network with one server, seeded delays and faults.
//
// Bytes keep their order within a connection and not across connections. A client's write waits
// when the buffer is full. The server's never waits: it fails, so the server can write under its
// own lock, and drops a slow reader as the venue does.
package netsim

import (
	"context"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"
)

// Config describes each direction of every connection.
type Config struct {
	Seed    uint64
	Latency time.Duration // the least delay
	Jitter  time.Duration // the most that is added to it, uniformly
	Buffer  int           // unread bytes at which a direction is full
}

// Network is the server's net.Listener and the clients' dialer.
type Network struct {
	cfg     Config
	backlog chan *Conn
	closed  chan struct{}
	relays  sync.WaitGroup

	mu    sync.Mutex
	dials uint64
	links map[*link]bool // nil once closed
}

// New returns an empty network.
func New(cfg Config) *Network {
	return &Network{cfg: cfg, backlog: make(chan *Conn), closed: make(chan struct{}), links: map[*link]bool{}}
}

// Dial connects to the server.
func (n *Network) Dial(ctx context.Context) (*Conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, opError("dial", err)
	}
	l := n.newLink()
	if l == nil {
		return nil, opError("dial", syscall.ECONNREFUSED)
	}
	select {
	case n.backlog <- &Conn{link: l, in: &l.up, out: &l.down}:
		return &Conn{link: l, in: &l.down, out: &l.up}, nil
	case <-n.closed:
		return nil, opError("dial", syscall.ECONNREFUSED)
	}
}

func (n *Network) newLink() *link {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.links == nil {
		return nil
	}
	n.dials++
	l := &link{
		up:   pipe{cfg: &n.cfg, rng: rand.New(rand.NewPCG(n.cfg.Seed, 2*n.dials))},
		down: pipe{cfg: &n.cfg, rng: rand.New(rand.NewPCG(n.cfg.Seed, 2*n.dials+1)), eager: true},
	}
	l.open.Store(2)
	l.life, l.cut = context.WithCancel(context.Background())
	l.forget = func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.links, l)
	}
	n.links[l] = true
	return l
}

// Relay carries every connection of a real listener over the network, until the listener is
// closed, which the caller does before Close.
func (n *Network) Relay(l net.Listener) {
	n.relays.Go(func() {
		for {
			outer, err := l.Accept()
			if err != nil {
				return
			}
			n.relays.Go(func() { n.relay(outer) })
		}
	})
}

func (n *Network) relay(outer net.Conn) {
	defer outer.Close()
	inner, err := n.Dial(context.Background())
	if err != nil {
		return
	}
	defer context.AfterFunc(inner.link.life, func() { outer.Close() })()
	n.relays.Go(func() {
		defer inner.Close()
		_, _ = io.Copy(inner, outer) // either side's failure only ends the connection
	})
	_, _ = io.Copy(outer, inner)
}

// Accept implements net.Listener. It returns a *Conn.
func (n *Network) Accept() (net.Conn, error) {
	select {
	case c := <-n.backlog:
		return c, nil
	case <-n.closed:
		return nil, net.ErrClosed
	}
}

// Addr implements net.Listener.
func (*Network) Addr() net.Addr { return loopback }

// Close cuts every connection and waits for the relays.
func (n *Network) Close() error {
	n.mu.Lock()
	links := slices.Collect(maps.Keys(n.links))
	if n.links != nil {
		close(n.closed)
	}
	n.links = nil
	n.mu.Unlock()
	for _, l := range links {
		l.reset()
	}
	n.relays.Wait()
	return nil
}
