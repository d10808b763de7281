package proxy

import (
	"context"
	"errors"
	"hash/crc32"
	"strconv"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/cmd/gateway/internal/lanes"
	"github.com/paceline/paceline/cmd/gateway/internal/wire"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/ratelimit"
)

// glance is a deadline that any real wait misses, so that the budget states the wait at once.
const glance = 10 * time.Millisecond

// turn is the gate to a client's one place in a queue of the budget's. Those are first come, first
// served, so letting each client stand in them only once makes them round robins.
func (p *Proxy) turn(c *client, queue string) ratelimit.Gate {
	return p.turns.For(c.name+"\x00"+queue, 1)
}

// waiting returns the context of a read or a dial, which also ends when the gateway closes.
func (p *Proxy) waiting(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithTimeout(ctx, p.config.Load().ReadWait)
	unwatch := context.AfterFunc(p.closing, cancel)
	return ctx, func() {
		unwatch()
		cancel()
	}
}

// admitRead waits for the client's turn and then for the budget. The client's endpoints take turns
// too, and so do their queries, since bots that look alike from here seldom ask for the same things.
func (p *Proxy) admitRead(ctx context.Context, c *client, token wire.Token, endpoint consts.Endpoint, query string) (budget.Permit, error) {
	permit, err := p.readInTurn(ctx, c, token, endpoint, query)
	switch {
	case err == nil:
		return permit, nil
	case p.closing.Err() != nil:
		return permit, errClosing
	}
	return permit, withWait(ctx, err, func(ctx context.Context) error { return p.accounts.ReadDelay(ctx, token, endpoint) })
}

func (p *Proxy) readInTurn(ctx context.Context, c *client, token wire.Token, endpoint consts.Endpoint, query string) (budget.Permit, error) {
	queue := "reads"
	if token.Text != "" {
		queue = strconv.FormatInt(int64(token.Key.Account), 10)
	}
	path := queue + "/" + string(endpoint)
	digest := strconv.FormatUint(uint64(crc32.ChecksumIEEE([]byte(query))), 36) // a query may be long, or hold a token
	deadline := time.Now().Add(p.patience())
	for _, line := range [...]string{path + "?" + digest, path, queue} {
		gate := p.turn(c, line)
		turn, err := gate.Try(ctx) // which saves most reads a timer
		if err != nil {
			turn, err = gate.Within(ctx, time.Until(deadline))
		}
		if err != nil {
			return budget.Permit{}, err
		}
		defer turn.Release()
	}
	return p.accounts.Read(ctx, token, endpoint)
}

// patience is how long a read may wait for its turn, which varies over the last quarter of
// TurnWait. Were it fixed, loops that retry would keep their order in an overfull line, and the
// same few would be served every time.
func (p *Proxy) patience() time.Duration {
	const golden = 0x9E3779B9 // of 2³²: its multiples spread evenly, in any run of them
	wait := p.config.Load().TurnWait
	return wait - time.Duration(float64(wait/4)*float64(p.draws.Add(golden))/(1<<32))
}

// trySend admits a send only if that takes no wait, as asking a store does.
func (p *Proxy) trySend(gone context.Context, c *client, send wire.Send, t *lanes.Ticket) (budget.Permit, bool) {
	if !t.Ready() || p.options.Store != nil {
		return budget.Permit{}, false
	}
	return p.accounts.TrySend(gone, c.name, send)
}

// admitSend waits for a send's turn on its key and then for the budget. Gone ends when its client
// has. If it fails, so do those behind it.
func (p *Proxy) admitSend(gone context.Context, deadline time.Time, c *client, send wire.Send, t *lanes.Ticket) (permit budget.Permit, err error) {
	ctx, cancel := context.WithDeadline(gone, deadline)
	defer cancel()
	if err = t.Wait(ctx); err == nil {
		permit, err = p.accounts.Send(ctx, c.name, send)
	}
	if ahead := t.Err(); ahead != nil {
		err = ahead
	} else if gone.Err() != nil {
		err = ratelimit.ErrLimited // which is what those behind it are told
	} else if err != nil {
		err = withWait(gone, err, func(ctx context.Context) error { return p.accounts.SendDelay(ctx, send) })
	}
	if err != nil {
		permit.Rollback()
		if errors.Is(err, ratelimit.ErrBadCost) { // which is no fault of those behind it
			t.Fail(ratelimit.ErrLimited)
		} else {
			t.Fail(err)
		}
	}
	return permit, err
}

// withWait makes a shortage say how long it will last, if it does not yet, by asking again.
func withWait(ctx context.Context, err error, ask func(context.Context) error) error {
	if !isShortage(err) || waitOf(err) > 0 {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), glance)
	defer cancel()
	if again := ask(ctx); waitOf(again) > 0 {
		return again
	}
	return err
}
