package quote

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx"
)

const (
	// closeWait is how long Close waits for another quote to go. On Standard a cancel may have to wait for a new minute.
	closeWait = 2 * time.Minute
	// lastChance is how long Shutdown waits if its context has already ended.
	lastChance = time.Second
)

// ErrClosed is the error of a Set after the Quoter or its trader has closed.
var ErrClosed = errors.New("the quoter is closed")

// Quoter keeps ladders of quotes on the book. It is safe for concurrent use. A trader may have one at a time.
type Quoter struct {
	account Account
	cfg     Config

	alive   context.Context // until its goroutines are to end
	stop    context.CancelFunc
	running sync.WaitGroup
	news    chan struct{}   // something has changed, so plan again
	beats   chan struct{}   // Set has been called
	cleared context.Context // ends once it is closing and has no orders, or has stopped
	clear   context.CancelFunc
	result  error // of the shutdown, once its goroutines have ended
	deadMan deadMan

	unowned chan struct{} // a round has met a quote whose owner is unknown
	keyList atomic.Pointer[keyList]
	listErr atomic.Pointer[error] // why there is no newer list, while one is needed

	mu      sync.RWMutex // comes before a market's
	byID    map[model.MarketID]*market
	markets []*market // only ever appended to
	closing bool

	// The rest belongs to the goroutine that runs the rounds.
	pace    pace
	plan    plan
	queue   candidates
	serial  int64
	pullAt  time.Time   // when to pull all, if the trader is stale until then
	scanAt  time.Time   // when to look at the account's open orders again
	slots   int         // how many more orders the account may have open
	unsure  bool        // the latest scan met a quote whose owner is unknown
	leaving []departure // to be cancelled at the end of the round
}

// New starts a Quoter, which the caller must Close. It takes over the quotes that an earlier run
// left on the book, and pulls them unless Set names their market within [Config.MaxAge].
func New(account Account, cfg Config) (*Quoter, error) {
	cfg, err := cfg.resolve()
	if err = errors.Join(err, account.validate()); err != nil {
		return nil, fmt.Errorf("quote: %w", err)
	}
	q := &Quoter{
		account: account, cfg: cfg, byID: map[model.MarketID]*market{},
		news: make(chan struct{}, 1), beats: make(chan struct{}, 1), unowned: make(chan struct{}, 1),
		pace:   pace{trader: account.Trader, budget: account.Budget, horizon: cfg.QuotaHorizon},
		pullAt: time.Now().Add(startGrace),
	}
	q.alive, q.stop = context.WithCancel(context.Background())
	q.cleared, q.clear = context.WithCancel(q.alive)
	q.listErr.Store(new(error))
	q.running.Go(q.run)
	q.running.Go(q.findOwners)
	q.running.Go(func() {
		defer q.stop()
		beaten := q.beat()
		if left := q.resting(); left > 0 {
			q.result = stillResting(left, tx.ErrClosed)
		} else if beaten {
			q.result = q.release()
		}
	})
	return q, nil
}

// Set says what should rest in a market from now on, in any order. No levels pulls the market. It
// returns at once, and the Quoter sends what it can as the budget allows.
//
// Each call renews the ladder, and asks for its sizes in full: what has filled is quoted again only
// after the next Set. Each call is also a heartbeat, so make it from the loop that does the pricing.
//
// A level that the venue would not take is a [*LevelError]. After any error the old ladder stands, and is not renewed.
func (q *Quoter) Set(m model.Market, levels ...Level) error {
	listed, err := q.account.Markets.ByID(m.ID)
	switch {
	case err != nil:
		return fmt.Errorf("quote: %w: %w", tx.ErrInvalid, err)
	case m.Symbol == "" || m.PriceDecimals != listed.PriceDecimals || m.SizeDecimals != listed.SizeDecimals:
		return fmt.Errorf("quote: %w: market %d is unset, or has other decimals than the venue's; take it from the list", tx.ErrInvalid, m.ID)
	}
	bounds := boundsOf(&listed)
	wanted, err := newLadder(&listed, bounds, q.account.Budget.Tier(), levels)
	if err != nil {
		return err
	}
	if q.isClosing() || q.alive.Err() != nil {
		return ErrClosed
	}
	now := time.Now()
	q.heartbeat(now)
	k := q.market(listed, now)
	k.mu.Lock()
	k.bounds, k.renewed = bounds, now
	k.bids.set(wanted.bids, now)
	k.asks.set(wanted.asks, now)
	if len(levels) == 0 {
		k.enter(Pulled)
	} else if k.state != Stale {
		k.enter(Quoting)
	}
	k.mu.Unlock()
	signal(q.news)
	return nil
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (q *Quoter) isClosing() bool {
	q.mu.RLock()
	defer q.mu.RUnlock()
	return q.closing
}

func (q *Quoter) list() []*market {
	q.mu.RLock()
	defer q.mu.RUnlock()
	return q.markets
}

func (q *Quoter) find(id model.MarketID) *market {
	q.mu.RLock()
	defer q.mu.RUnlock()
	return q.byID[id]
}

// market returns the record of a market, which it makes on the first call.
func (q *Quoter) market(m model.Market, now time.Time) *market {
	if k := q.find(m.ID); k != nil {
		return k
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.byID[m.ID] == nil {
		q.byID[m.ID] = newMarket(m, now)
		q.markets = append(q.markets, q.byID[m.ID])
	}
	return q.byID[m.ID]
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// Close is [Quoter.Shutdown], for as long as quotes keep going. It gives up after two minutes in which none has.
func (q *Quoter) Close() error {
	for {
		before := q.resting()
		ctx, cancel := context.WithTimeout(context.Background(), closeWait)
		err := q.Shutdown(ctx)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) || q.resting() >= before {
			return err
		}
	}
}

// Shutdown pulls every quote, waits until they are gone, and stops the Quoter. If Set had armed the
// dead man's switch it then disarms it, unless the program's own heartbeats or another program's
// quotes rely on it.
//
// If ctx ends first, or the trader has closed, the error says how many quotes may still rest. The
// Quoter goes on pulling them for as long as the trader is open, and a later call waits again. If
// ctx has ended already, Shutdown still waits for up to a second, so that the cancels can leave.
func (q *Quoter) Shutdown(ctx context.Context) error {
	q.mu.Lock()
	q.closing = true
	q.mu.Unlock()
	signal(q.news)
	if ctx.Err() != nil {
		sleep(q.alive, lastChance)
	}
	select {
	case <-q.alive.Done():
	case <-ctx.Done():
	}
	if q.alive.Err() != nil {
		q.running.Wait()
		return q.result
	}
	if left := q.resting(); left > 0 || q.cfg.NoHeartbeat {
		return stillResting(left, context.Cause(ctx))
	}
	return stillArmed(context.Cause(ctx))
}

// resting returns how many quotes the trader does not know to be off the book, of those that may be ours to pull.
func (q *Quoter) resting() (n int) {
	for _, o := range q.account.Trader.OpenOrders() {
		if q.ownerOf(o) != ownerOther {
			n++
		}
	}
	return n
}

func stillResting(n int, cause error) error {
	return fmt.Errorf("quote: %d quotes may still rest: %w", n, cause)
}

// Done is closed once the Quoter has stopped for good: it has finished closing, or its trader has closed.
func (q *Quoter) Done() <-chan struct{} { return q.alive.Done() }
