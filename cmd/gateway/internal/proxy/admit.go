package proxy

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/cmd/gateway/internal/lanes"
	"github.com/paceline/paceline/cmd/gateway/internal/wire"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/ratelimit"
)

// glance is a deadline that any real wait misses, so that the budget states the wait at once.
const glance = 10 * time.Millisecond

// place is a client's one place in one of the budget's queues, or a part of the client's wait for it.
type place struct {
	client  string
	queue   queue
	account model.AccountIndex // of accountReads
	part    string
}

type queue uint8

const (
	ipReads queue = iota
	accountReads
	controlFrames
)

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
// too, since bots that look alike from here seldom ask for the same things.
func (p *Proxy) admitRead(ctx context.Context, c *client, token wire.Token, endpoint consts.Endpoint) (budget.Permit, error) {
	permit, err := p.readInTurn(ctx, c, token, endpoint)
	switch {
	case err == nil:
		return permit, nil
	case p.closing.Err() != nil:
		return permit, errClosing
	}
	return permit, withWait(ctx, err, func(ctx context.Context) error { return p.accounts.ReadDelay(ctx, token, endpoint) })
}

func (p *Proxy) readInTurn(ctx context.Context, c *client, token wire.Token, endpoint consts.Endpoint) (budget.Permit, error) {
	whole := place{client: c.name}
	if token.Text != "" {
		whole.queue, whole.account = accountReads, token.Key.Account
	}
	part := whole
	part.part = string(cmp.Or(endpoint, "/"))
	deadline := time.Now().Add(p.config.Load().TurnWait)
	for _, turn := range [...]place{part, whole} {
		if err := p.turns.Take(ctx, turn, deadline); err != nil {
			return budget.Permit{}, err
		}
		defer p.turns.Pass(turn)
	}
	return p.accounts.Read(ctx, token, endpoint)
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
