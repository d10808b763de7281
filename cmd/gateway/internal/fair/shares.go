// Package fair shares a budget among clients.
//
// Reads and subscribes can wait, so clients take turns at them. An order cannot wait a minute for its
// turn, so [Shares] keeps room for the clients that have had less.
package fair

import (
	"math"
	"sync"
	"time"

	"github.com/paceline/paceline/consts"
)

// maxSharers bounds the clients that one [Shares] remembers. Others are owed nothing.
const maxSharers = 64

// Shares divides one allowance among the clients that have asked for it in the last minute.
//
// A client must leave room for each one that has had less: as much as that one has lately been
// refused, up to the gap between them, and at least one. So a client on its own may use it all, a
// modest neighbour costs it little, and greedy ones even out. The zero value is ready, and safe for
// concurrent use.
type Shares struct {
	mu      sync.Mutex
	clients map[string]*share
	decayed time.Time
}

// share is a client's recent past. Its counts decay exponentially, with a mean life of the venue's period.
type share struct {
	had, refused float64
	asked        time.Time
}

// Owed returns how much room a client has to leave for others.
func (s *Shares) Owed(client string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	own, owed := s.ask(client), 0.0
	for _, other := range s.clients {
		if gap := math.Round(own.had - other.had); gap >= 1 {
			owed += max(min(other.refused, gap), 1)
		}
	}
	return int(math.Ceil(owed))
}

// Had notes that a client was given n.
func (s *Shares) Had(client string, n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ask(client).had += float64(n)
}

// Refused notes that a client asked for n and that there was no room.
func (s *Shares) Refused(client string, n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ask(client).refused += float64(n)
}

func (s *Shares) ask(client string) *share {
	now := time.Now()
	if age := now.Sub(s.decayed); age >= time.Second {
		s.decayed = now
		decay := math.Exp(-float64(age) / float64(consts.Period))
		for name, c := range s.clients {
			c.had, c.refused = c.had*decay, c.refused*decay
			if now.Sub(c.asked) > consts.Period {
				delete(s.clients, name)
			}
		}
	}
	own := s.clients[client]
	if own == nil {
		own = new(share)
		if s.clients == nil {
			s.clients = map[string]*share{}
		}
		if len(s.clients) < maxSharers {
			s.clients[client] = own
		}
	}
	own.asked = now
	return own
}
