package lighter

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/quote"
	"github.com/paceline/paceline/rest"
	"github.com/paceline/paceline/tx"
)

// ErrQuoterOpen means that the client already has a quoter. Two would take each other's orders for their own.
var ErrQuoterOpen = errors.New("the client has an open quoter")

// Quoter starts a quoter on the client's account. Close it before the client: that pulls its quotes,
// while closing the client only stops it. A client has one at a time, for any number of markets.
func (c *Client) Quoter(cfg quote.Config) (*quote.Quoter, error) {
	s := &c.quoting
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, tx.ErrClosed
	}
	if s.latest != nil {
		select {
		case <-s.latest.Done():
			_ = s.latest.Close() // waits for its goroutines; its owner has the result
		default:
			return nil, ErrQuoterOpen
		}
	}
	q, err := quote.New(quote.Account{
		Trader: c.Trader, Budget: c.Budget, Markets: c.Markets, Keys: s.keys, ListKeys: c.keyIndexes, SwitchDue: s.switchDue, Log: s.log,
	}, cfg)
	s.latest = q
	return q, err
}

// keyIndexes is [quote.Account.ListKeys]. The quoter does its own retrying.
func (c *Client) keyIndexes(ctx context.Context) (indexes []uint8, err error) {
	listed, err := listKeys(rest.WithoutRetries(ctx), c.REST, c.quoting.account)
	if errors.Is(err, errNoKeyList) && !c.quoting.listsKeys {
		return nil, nil
	}
	for _, k := range listed {
		indexes = append(indexes, k.Index)
	}
	return indexes, err
}

// LatestQuoter returns the quoter that [Client.Quoter] last started, which may have closed, or nil.
func (c *Client) LatestQuoter() *quote.Quoter {
	c.quoting.mu.Lock()
	defer c.quoting.mu.Unlock()
	return c.quoting.latest
}

// Heartbeat is [tx.Trader.Heartbeat]. From then until [Client.Disarm], closing a quoter leaves the switch armed.
func (c *Client) Heartbeat(ctx context.Context, after time.Duration) error {
	due := time.Now().Add(after)
	before := c.quoting.due.Swap(&due)
	err := c.Trader.Heartbeat(ctx, after)
	if errors.Is(err, tx.ErrInvalid) {
		c.quoting.due.CompareAndSwap(&due, before)
	}
	return err
}

// Disarm is [tx.Trader.Disarm].
func (c *Client) Disarm(ctx context.Context) error {
	c.quoting.due.Store(nil)
	return c.Trader.Disarm(ctx)
}

// quoting is a client's quoter, and what it needs beyond the client's fields.
type quoting struct {
	account   model.AccountIndex
	keys      []uint8
	listsKeys bool // the venue did for Connect, so a list that seems to be absent has only failed
	log       zerolog.Logger
	due       atomic.Pointer[time.Time] // what the program's latest heartbeat asked for

	mu     sync.Mutex
	latest *quote.Quoter
	closed bool
}

func (s *quoting) prepare(cfg *Config, found *findings) {
	s.account, s.listsKeys, s.log = cfg.Credentials.Account, found.listsKeys, *cfg.Logger
	for _, k := range cfg.Credentials.Keys {
		s.keys = append(s.keys, k.Index)
	}
}

func (s *quoting) switchDue() time.Time {
	if due := s.due.Load(); due != nil {
		return *due
	}
	return time.Time{}
}

// stop ends the quoter, once the trader has closed.
func (s *quoting) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	if s.latest != nil {
		_ = s.latest.Close() // its owner gets the result from its own Close
	}
}
