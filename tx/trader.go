package tx

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paceline/paceline/budget"
)

// dialWait is how long Open waits for the socket. Sends go over HTTP until it is up.
const dialWait = 3 * time.Second

// Trader sends one account's transactions. It is safe for concurrent use. The zero value has no
// keys, and refuses every send with [ErrNoKey].
type Trader struct {
	cfg     Config
	keys    []*key
	alive   context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	// One lock guards the rest, and every key, job, action and order. Unexported methods need it
	// held unless they say otherwise. It is never held across a wait, a signature or a write.
	mu     sync.Mutex
	ticks  int64
	queue  queue
	driver driver
	link
	book
	positions positions
	audit     audit
	changed   watch // wakes when any order or action ends
	deadMan   *Action
	halted    bool
	halting   int // calls of Halt under way
	closed    bool
}

// Open reads the keys' nonces and the account's open orders, and dials the socket. It cancels
// nothing. The context bounds only Open, and the caller must Close the trader.
func Open(ctx context.Context, cfg Config) (*Trader, error) {
	if err := cfg.validate(); err != nil {
		return nil, fmt.Errorf("tx: %w", err)
	}
	cfg.Options = cfg.withDefaults()
	t := &Trader{cfg: cfg, book: newBook(), link: link{flights: map[uint64]*flight{}}, audit: newAudit(cfg.Budget.Tier())}
	for _, k := range cfg.Keys {
		t.keys = append(t.keys, &key{Key: k, pause: firstResync})
	}
	t.positions.take(cfg.Positions, true)
	t.cfg.Keys = nil // printing the trader would look inside their signers
	t.alive, t.stop = context.WithCancel(context.Background())
	dialing, tried := context.WithTimeout(ctx, dialWait)
	defer tried()
	t.running.Go(func() { t.keepSocket(tried) })
	if err := t.load(budget.WithPriority(ctx, budget.Cancel)); err != nil {
		_ = t.Close() // nothing has been queued
		return nil, fmt.Errorf("tx: %w", err)
	}
	<-dialing.Done()
	t.running.Go(t.keepAuditing)
	return t, nil
}

// load reads what a trader starts from. The lock is not held.
func (t *Trader) load(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, k := range t.keys {
		group.Go(func() (err error) {
			nonce := k.Nonce
			if nonce == 0 {
				if nonce, err = t.cfg.REST.NextNonce(ctx, t.cfg.Account, k.Index); err != nil {
					return fmt.Errorf("the nonce of %v of account %d: %w", k.Key, t.cfg.Account, err)
				}
			}
			t.mu.Lock()
			defer t.mu.Unlock()
			k.executed = nonce
			k.resume(nonce)
			return nil
		})
	}
	group.Go(func() error {
		if err := t.listOrders(ctx); err != nil && ctx.Err() == nil {
			t.cfg.Log.Warn().Err(err).Msg("cannot list the open orders, so they will come from the stream")
		}
		return ctx.Err()
	})
	return group.Wait()
}

// Close stops the trader and leaves its orders resting. Requests that wait fail as not sent, and
// those in flight as unknown. If any cancels were waiting, the error is an [*UnsentCancelsError].
func (t *Trader) Close() error {
	if len(t.keys) == 0 {
		return nil
	}
	t.mu.Lock()
	t.closed = true
	waiting := slices.Concat(t.queue[:]...)
	err := t.unsentCancels(waiting)
	for _, j := range waiting {
		t.veto(j, ErrClosed)
	}
	t.mu.Unlock()
	t.stop()
	t.running.Wait()
	return err
}

func (t *Trader) unsentCancels(waiting []*job) error {
	var all []*Action
	single := map[*Order]bool{}
	for _, j := range waiting {
		for _, a := range j.actions {
			if a.cancels && a.target == nil {
				all = append(all, a)
			} else if a.cancels || a.orCancel {
				single[a.target] = true
			}
		}
	}
	if len(all)+len(single) == 0 {
		return nil
	}
	return &UnsentCancelsError{t.openOrders(func(o *Order) bool {
		return single[o] || o.left() && slices.ContainsFunc(all, func(a *Action) bool { return a.sweeps(o) })
	})}
}
