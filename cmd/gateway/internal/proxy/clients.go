package proxy

import (
	"cmp"
	"encoding/json"
	"net"
	"strings"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/paceline/paceline/cmd/gateway/internal/request"
	"github.com/paceline/paceline/internal/wire"
)

const (
	maxClients = 1024
	maxName    = 96 // bytes
)

// client is one party to fairness, with its counts as the status shows them.
type client struct {
	Name    string  `json:"name"`
	Sockets counter `json:"sockets"`
	Queued  counter `json:"queued_frames"`
	Reads   tally   `json:"reads"`
	Sends   tally   `json:"sends"`
	Frames  tally   `json:"frames"`
	Dials   tally   `json:"dials"`

	waitingSends, waitingReads atomic.Int64
}

type counter struct{ atomic.Int64 }

func (c *counter) MarshalJSON() ([]byte, error) { return json.Marshal(c.Load()) }

// tally counts one kind of request, for a client and in the metrics.
type tally struct {
	Passed  counter `json:"passed"`
	Refused counter `json:"refused"`

	client                string
	allPassed, allRefused prometheus.Counter
}

func (t *tally) pass() {
	t.Passed.Add(1)
	t.allPassed.Inc()
}

func (t *tally) refuse() {
	t.Refused.Add(1)
	t.allRefused.Inc()
}

// client returns the client of that name. Forgetting an old one loses only its counts, and no spending.
func (p *Proxy) client(name string) *client {
	c, known := p.clients.Get(name)
	if !known {
		c = p.newClient(strings.Clone(name))
		if other, raced, _ := p.clients.PeekOrAdd(c.Name, c); raced {
			return other
		}
	}
	return c
}

func (p *Proxy) newClient(name string) *client {
	of := func(kind string) tally {
		return tally{client: name, allPassed: p.requests.WithLabelValues(kind, "passed"), allRefused: p.requests.WithLabelValues(kind, "refused")}
	}
	return &client{Name: name, Reads: of("read"), Sends: of("send"), Frames: of("frame"), Dials: of("dial")}
}

// clientName says who a request is from: the name that it gave, else its API key, else its program.
func (v caller) clientName(key *request.Key) string {
	name := v.name
	switch {
	case name != "":
	case key != nil:
		return key.String()
	default:
		host, _, _ := net.SplitHostPort(v.address)
		name = strings.TrimSpace(cmp.Or(host, v.address) + " " + v.agent)
	}
	return name[:min(len(name), maxName)]
}

// tokenClient returns the client of a request that may have a token.
func (p *Proxy) tokenClient(v caller, token wire.Token) *client {
	if !token.Live() {
		return p.client(v.clientName(nil))
	}
	return p.client(v.clientName(&request.Key{Account: token.Account, Index: token.KeyIndex}))
}
