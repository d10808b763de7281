package tx

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/internal/clock"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx/internal/nonce"
	"github.com/paceline/paceline/tx/sign"
)

const (
	// dialWait is how long Open waits for the socket. Sends go over HTTP until it is up.
	dialWait = time.Second
	// tick is how often the trader compares what is wanted with what is known.
	tick = 250 * time.Millisecond
)

// Trader sends one account's transactions. It is safe for concurrent use. The zero value has no
// keys, and refuses every send with [ErrNoKey].
type Trader struct {
	cfg     Config
	clock   *clock.Clock // the venue's
	keys    []*key
	alive   context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	// One lock guards the rest, and every key, job, action and order. Unexported methods need it
	// held unless they say otherwise. It is never held across a wait, a signature or a write.
	mu            sync.Mutex
	turns         int64 // orders events, which the clock cannot when they share an instant
	queue         queue
	link          link
	orders        orders
	positions     positions
	streams       streams
	reconciler    reconciler
	deadMan       deadMan
	halt          halt
	monitor       monitor
	attempts      map[sign.Hash]*attempt      // those whose fate is not final
	fences        []*Action                   // cancel-alls and settings that later sends must not overtake
	sweeps        map[model.MarketID]*Action  // the cancel-alls that have left, and are not known to have worked
	closedMarkets map[model.MarketID]*backoff // where the venue refuses cancels
	hashesAgree   bool                        // the venue has named a transaction by the hash that we signed
	closed        bool
}

// Open reads the keys' nonces and the account's open orders, and dials the socket. It cancels
// nothing. The context bounds only Open, and the caller must Close the trader.
func Open(ctx context.Context, cfg Config) (*Trader, error) {
	if err := cfg.validate(); err != nil {
		return nil, fmt.Errorf("tx: %w", err)
	}
	if cfg.Options = cfg.withDefaults(); cfg.Probe == nil || cfg.Resubscribe == nil {
		cfg.Probe, cfg.Resubscribe = func() {}, func() {}
	}
	t := &Trader{cfg: cfg, clock: cfg.REST.Clock(), attempts: map[sign.Hash]*attempt{}}
	t.sweeps, t.closedMarkets = map[model.MarketID]*Action{}, map[model.MarketID]*backoff{}
	t.link, t.orders, t.reconciler = newLink(t), newOrders(t.clock.Now()), newReconciler(t)
	t.positions = newPositions(cfg.Positions)
	t.streams.orders.since, t.streams.positions.since = time.Now(), time.Now()
	for _, k := range cfg.Keys {
		t.keys = append(t.keys, &key{Key: k, nonces: nonce.New[signing](k.Nonce)})
	}
	t.cfg.Keys = nil // printing the trader would look inside their signers
	t.alive, t.stop = context.WithCancel(context.Background())
	dialing, tried := context.WithTimeout(ctx, dialWait)
	defer tried()
	t.running.Go(func() { t.link.keep(tried) })
	if err := t.load(ctx); err != nil {
		_ = t.Close() // nothing has been queued
		return nil, fmt.Errorf("tx: %w", err)
	}
	<-dialing.Done()
	r := &t.reconciler // its reads can wait long, so no loop of them shares a goroutine with a more urgent one
	for _, step := range [...]func(time.Time){t.converge, r.confirmHalt, r.confirmSwitch, r.round} {
		t.running.Go(func() { t.every(tick, step) })
	}
	return t, nil
}

// load reads what a trader starts from. The lock is not held.
func (t *Trader) load(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, k := range t.keys {
		if k.Nonce != 0 {
			continue
		}
		group.Go(func() error {
			next, err := t.cfg.REST.NextNonce(budget.WithPriority(ctx, budget.Cancel), t.cfg.Account, k.Index)
			if err != nil {
				return fmt.Errorf("the nonce of %v of account %d: %w", k.Key, t.cfg.Account, err)
			}
			t.mu.Lock()
			defer t.mu.Unlock()
			k.nonces = nonce.New[signing](next)
			return nil
		})
	}
	group.Go(func() error {
		if err := t.reconciler.listAtOnce(ctx); err != nil && ctx.Err() == nil {
			t.cfg.Log.Warn().Err(err).Msg("cannot list the open orders, so they will come from the stream")
		}
		return ctx.Err()
	})
	return group.Wait()
}

// every calls f, with the lock held, until the trader closes.
func (t *Trader) every(interval time.Duration, f func(now time.Time)) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-t.alive.Done():
			return
		}
		t.mu.Lock()
		if !t.closed {
			f(time.Now())
		}
		t.mu.Unlock()
	}
}

// converge sends whatever stands between what is known and what is wanted. No error path has to
// remember to cancel or to arm: it only records what it has learnt.
func (t *Trader) converge(now time.Time) {
	t.repeatUnanswered(now)
	for _, k := range t.keys {
		t.tendKey(k, now)
	}
	t.dropFences(now)
	t.pursueSweeps(now)
	for _, o := range t.orders.list((*Order).pursued) {
		t.pursue(o, now)
	}
	if t.halt.calls == 0 {
		t.keepArmed(now)
	}
	t.bound()
	t.logTrouble(now)
	if t.streams.positions.live() && t.streams.orders.state != streamBehind {
		t.positions.agree(now, positionLag)
	}
	t.halt.wake()
	t.kick()
	t.checkStreams(now)
}

func (t *Trader) turn() int64 {
	t.turns++
	return t.turns
}

// Close stops the trader and leaves its orders resting. Requests that wait fail as not sent, and
// those in flight as unknown. If any cancels were waiting, the error is an [*UnsentCancelsError].
func (t *Trader) Close() error {
	if len(t.keys) == 0 {
		return nil
	}
	t.mu.Lock()
	t.closed = true
	var err error
	if orders, some := t.queue.cancels(&t.orders); some {
		err = &UnsentCancelsError{orders}
	}
	for _, j := range slices.Concat(t.queue.jobs[:]...) {
		t.veto(j, ErrClosed)
	}
	t.mu.Unlock()
	t.stop()
	t.running.Wait()
	return err
}
