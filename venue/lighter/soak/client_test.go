package soak

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx/sign"
	"github.com/paceline/paceline/venue/lighter"
)

const (
	lateCall   rule = "Calls: one returns after its context has ended"
	failedCall rule = "Calls: one fails without a fault"
	noConnect  rule = "Calls: Connect keeps failing"
	outlives   rule = "Close: something outlives it"
)

// client is one life of the trading client, from Connect to Close.
type client struct {
	*lighter.Client
	lacks  int32 // the key that had been revoked when it connected, if any
	opened time.Time
	end    atomic.Pointer[time.Time]
}

func (c *client) closed() bool { return c.end.Load() != nil }

// closedAt is far in the future while the client is open.
func (c *client) closedAt() time.Time {
	if at := c.end.Load(); at != nil {
		return *at
	}
	return time.Now().AddDate(1, 0, 0)
}

func (c *client) close() {
	c.end.CompareAndSwap(nil, new(time.Now()))
	_ = c.Close() // cancels may well be waiting
}

// trader returns the latest trading client. During a restart it is closed.
func (w *world) trader() *client { return w.latest.Load() }

// configure sets what all of the world's clients share, their budget above all.
func (w *world) configure() {
	var limits budget.Config
	if oneIn(w.random, 4) {
		w.store = new(store)
		limits.Store = w.store
	}
	shared, err := budget.New(limits)
	require.NoError(w.t, err)
	w.config = lighter.Config{URL: w.venue.URL(), Budget: shared, DialContext: w.network.dial, Logger: &w.log}
	w.config.Feed.PerSocket, w.config.Feed.Buffer = pick(w.random, 500, 40), pick(w.random, 1024, 16)
	w.config.Feed.Redundant = w.seed%5 < 2
}

// remoteSigner is a signer of the user's own, which takes long enough for its flights to be recalled.
type remoteSigner struct{ sign.Signer }

func (s remoteSigner) Sign(h sign.Hash) (sign.Signature, error) {
	time.Sleep(2 * time.Millisecond)
	return s.Signer.Sign(h)
}

// connect opens a trading client, with the keys that have not been revoked.
func (w *world) connect(ctx context.Context) error {
	config, revoked := w.config, w.revoked.Load()
	config.Limits, config.Credentials.Account = w.stated, account
	for _, key := range w.venue.Keys(account) {
		one, err := lighter.NewCredentials(account, key.Key, key.Secret)
		require.NoError(w.t, err)
		if w.seed%7 == 3 {
			one.Keys[0].Signer = remoteSigner{one.Keys[0].Signer}
		}
		if int32(key.Key) != revoked {
			config.Credentials.Keys = append(config.Credentials.Keys, one.Keys...)
		}
	}
	opened := time.Now()
	c, err := lighter.Connect(ctx, config)
	if err == nil {
		w.latest.Store(&client{Client: c, opened: opened, lacks: revoked})
	}
	return err
}

// restart closes the trading client whatever it is doing, and connects another.
func (w *world) restart(r *rand.Rand) {
	w.trader().close()
	w.judge.restarting()
	time.Sleep(pick(r, time.Millisecond, time.Second, 10*time.Second))
	for tries := 1; ; tries++ {
		w.judge.locked(func() { w.judge.refusals.listedMakerKeys = false })
		err := w.connect(w.t.Context())
		w.note(faults, "call: Connect returns %v", err)
		if err == nil {
			break
		} else if tries == 10_000 {
			w.fail(noConnect, "%v", err)
			return
		}
		time.Sleep(5 * time.Second)
	}
	w.recorder.fills.follow()
}

// call makes one call of a client, which must return when its context ends.
func (w *world) call(name string, patience time.Duration, f func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(w.t.Context(), patience)
	defer cancel()
	return w.callUntil(ctx, name, patience, f)
}

// callUnhurried is call with a context that has no deadline, and is cancelled without warning.
func (w *world) callUnhurried(name string, patience time.Duration, f func(context.Context) error) error {
	ctx, cancel := context.WithCancel(w.t.Context())
	defer cancel()
	defer time.AfterFunc(patience, cancel).Stop()
	return w.callUntil(ctx, name, patience, f)
}

func (w *world) callUntil(ctx context.Context, name string, patience time.Duration, f func(context.Context) error) error {
	start := time.Now()
	err := w.counted(func() error { return f(ctx) })
	over := time.Since(start) - patience
	if w.weather.has(stalls) { // a write that has begun is given half a second
		over -= 500 * time.Millisecond
	}
	if over > 0 {
		w.failWith(lateCall, clues{topics: sends | faults, since: start.Add(-5 * time.Second)}, "%s of %s returns %v late: %v", name, clock(start), over, err)
	}
	gaveUp := errors.Is(err, model.ErrNotSent) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
	if err != nil && !gaveUp && w.weather.fair() {
		w.failWith(failedCall, clues{topics: sends | faults, since: start}, "%s of %s returns %v", name, clock(start), err)
	}
	return err
}

// counted runs a call that must not outlive Close.
func (w *world) counted(f func() error) error {
	w.total.add("calls", 1)
	w.calling.Add(1)
	defer w.calling.Add(-1)
	return f()
}

// closeClients closes them, and sees that no connection or call is left.
func (w *world) closeClients() {
	w.await("Close", 5*time.Second, func() {
		w.trader().close()
		_ = w.data.Close()
	})
	synctest.Wait()
	if conns, calls := w.network.open(), int(w.calling.Load()); conns+calls > 0 {
		w.fail(outlives, "%d connections and %d calls", conns, calls)
	}
}
