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

	signers        context.Context // ends when Close has waited long enough for custom signers
	abandonSigners context.CancelFunc

	// One lock guards the rest, and every key, job, action and order. Unexported methods need it
	// held unless they say otherwise. It is never held across a wait, a signature or a write.
	mu     sync.Mutex
	closed bool
	serial serial

	// How things are sent:
	queue queue
	link  link

	// What is known:
	attempts   map[sign.Hash]*attempt // those whose fate is not final
	orders     orders
	positions  positions
	streams    streams
	reconciler reconciler

	// What is wanted, besides each order's goal:
	cancels cancels
	deadMan deadMan
	halt    halt

	monitor monitor
}

// serial numbers events in order. The clock cannot, since they may share an instant.
type serial int64

func (t *Trader) nextSerial() serial {
	t.serial++
	return t.serial
}

// Open reads the keys' nonces and the account's open orders, and dials the socket. It cancels
// nothing. The context bounds only Open, and the caller must Close the trader.
func Open(ctx context.Context, cfg Config) (*Trader, error) {
	if err := cfg.validate(); err != nil {
		return nil, fmt.Errorf("tx: %w", err)
	}
	t := newTrader(cfg)
	dialing, tried := context.WithTimeout(ctx, dialWait)
	defer tried()
	t.running.Go(func() { t.link.keep(tried) })
	if err := t.load(ctx); err != nil {
		_ = t.Close() // nothing has been queued
		return nil, fmt.Errorf("tx: %w", err)
	}
	<-dialing.Done()
	// A read can wait long, so each loop of reads has a goroutine to itself.
	for _, step := range [...]func(time.Time){t.converge, t.reconciler.confirmCancels, t.reconciler.confirmSwitch, t.reconciler.round} {
		t.running.Go(func() { t.everyTick(step) })
	}
	return t, nil
}

func newTrader(cfg Config) *Trader {
	cfg.Options = cfg.withDefaults()
	if cfg.Probe == nil || cfg.Resubscribe == nil {
		cfg.Probe, cfg.Resubscribe = func() {}, func() {}
	}
	t := &Trader{cfg: cfg, clock: cfg.REST.Clock(), attempts: map[sign.Hash]*attempt{}}
	t.queue.t, t.deadMan.t, t.halt.t, t.monitor.t = t, t, t, t
	t.link, t.orders, t.positions = newLink(t), newOrders(t), newPositions(&t.orders, cfg.Positions)
	t.streams, t.reconciler, t.cancels = newStreams(t), newReconciler(t), newCancels(t)
	for _, k := range cfg.Keys {
		t.keys = append(t.keys, &key{Key: k, t: t, nonces: nonce.New[*attempt](k.Nonce)})
	}
	t.cfg.Keys = nil // printing the trader would look inside their signers
	t.alive, t.stop = context.WithCancel(context.Background())
	t.signers, t.abandonSigners = context.WithCancel(context.Background())
	return t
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
			t.update(func() { k.nonces = nonce.New[*attempt](next) })
			return nil
		})
	}
	group.Go(func() error {
		if err := t.reconciler.listAtStart(ctx); err != nil && ctx.Err() == nil {
			t.cfg.Log.Warn().Err(err).Msg("cannot list the open orders, so they will come from the stream")
		}
		return ctx.Err()
	})
	return group.Wait()
}

// everyTick calls step, with the lock held, until the trader closes.
func (t *Trader) everyTick(step func(now time.Time)) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-t.alive.Done():
			return
		}
		t.mu.Lock()
		if !t.closed {
			step(time.Now())
		}
		t.mu.Unlock()
	}
}

// converge sends whatever stands between what is known and what is wanted. So no error path has to
// remember to cancel or to arm.
func (t *Trader) converge(now time.Time) {
	t.link.converge(now)
	for _, k := range t.keys {
		k.converge(now)
	}
	t.queue.dropLanded(now)
	t.cancels.converge(now)
	if !t.halt.underWay() || now.Sub(t.deadMan.since) > newsWait { // most halts are over by then
		t.deadMan.converge(now)
	}
	t.orders.forgetOldest()
	t.monitor.logTrouble(now)
	if t.streams.positions.live() && t.streams.orders.state != streamBehind {
		t.positions.writeOff(now, readLag)
	}
	t.halt.wake()
	t.queue.dispatch()
	t.streams.check(now)
}

// Done is closed once the trader is. That of the zero Trader never is.
func (t *Trader) Done() <-chan struct{} {
	if t.alive == nil {
		return nil
	}
	return t.alive.Done()
}

// Close stops the trader and leaves its orders resting. Requests that wait fail as not sent, and
// those in flight as unknown. If any cancels were waiting, the error is an [*UnsentCancelsError].
// It waits up to 10 s for a custom signer to return.
func (t *Trader) Close() (err error) {
	if len(t.keys) == 0 {
		return nil
	}
	t.mu.Lock()
	t.closed, err = true, t.queue.unsentCancels()
	for _, j := range slices.Concat(t.queue.jobs[:]...) {
		j.abort(ErrClosed)
	}
	t.mu.Unlock()
	t.stop()
	defer time.AfterFunc(signerGrace, t.abandonSigners).Stop()
	t.running.Wait()
	return err
}
