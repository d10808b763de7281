package proxy

import (
	"context"
	"errors"
	"hash/crc32"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/cmd/gateway/internal/accounts"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/ratelimit"
)

// urgentPerMinute is how many dials and nonce reads a client may have ahead of everyone's reads,
// since a cancel may depend on one. Any more take their turn, so that a loop of them starves nobody.
const urgentPerMinute = 10

// A read that waits holds one of its program's connections, and a cancel needs one too. The official
// SDK has 100. So a read may wait behind an identical one only while the program has under a minute's
// reads waiting. The bound is a little higher for a new query, and again for a new endpoint or client.
const (
	minuteOfReads = 56
	readsPerLevel = 8
)

var errBurst = errors.New("the whole burst fits in the minute")

// turn returns a gate that lets one of a client's requests at a time into a queue. The budget's queues
// are first come, first served, so this makes them round robin.
func (p *Proxy) turn(c *client, queue string) ratelimit.Gate {
	return p.turns.For(c.Name+"\x00"+queue, 1)
}

// waitContext returns a context that ends after the limit, or when the gateway closes.
func (p *Proxy) waitContext(ctx context.Context, limit time.Duration) (context.Context, func()) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	unwatch := context.AfterFunc(p.closing, cancel)
	return ctx, func() {
		unwatch()
		cancel()
	}
}

// admitRead returns a read's permit, or an error that says how long the budget would have it wait.
func (p *Proxy) admitRead(ctx context.Context, c *call, query string) (permit budget.Permit, err error) {
	read := p.accounts.Read(ctx, c.client.Name, c.token, c.endpoint)
	delay := read.Delay()
	if delay == 0 {
		if permit, err = read.Admit(ctx, budget.Normal, (*budget.Account).TryRead); !errors.Is(err, ratelimit.ErrLimited) {
			return permit, err
		}
	}
	if c.endpoint == consts.NextNonce && p.urgent.For(c.client.Name, 1).Allow() {
		if permit, err = read.Admit(ctx, budget.Protective, (*budget.Account).TryRead); err == nil {
			return permit, nil
		}
	}
	if err = ratelimit.ErrDeadline; delay <= p.config.Load().ReadWait || delay == ratelimit.UntilRelease {
		permit, err = p.waitForRead(ctx, c, read, query)
	}
	switch {
	case err != nil && p.closing.Err() != nil:
		err = errClosing
	case isShortage(err) && waitOf(err) == 0:
		err = &ratelimit.LimitError{Limit: "reads", Wait: read.Delay(), Reason: err}
	}
	return permit, err
}

// waitForRead waits for the budget, unless the read turns out to be part of a burst that can leave at once.
func (p *Proxy) waitForRead(ctx context.Context, c *call, read accounts.Read, query string) (budget.Permit, error) {
	paced, skipPace := context.WithCancelCause(ctx)
	defer skipPace(nil)
	defer read.Waiting(func() { skipPace(errBurst) })()
	permit, err := p.readInTurn(paced, c, read, query)
	if err != nil && errors.Is(context.Cause(paced), errBurst) {
		ctx, done := p.waitContext(ctx, p.config.Load().ReadWait)
		defer done()
		return read.Admit(ctx, budget.Order, (*budget.Account).Read) // reads at that priority are not spread out
	}
	return permit, err
}

// readInTurn waits for the client's turn and then for the budget. The client's endpoints take turns
// too, and so do their queries, since bots that look alike from here seldom ask for the same things.
func (p *Proxy) readInTurn(ctx context.Context, c *call, read accounts.Read, query string) (budget.Permit, error) {
	config, program := p.config.Load(), p.client(c.clientName(nil))
	defer program.waitingReads.Add(-1)
	// The bound is random, or the loop that has just been served would always take the freed place.
	queued, most := program.waitingReads.Add(1), minuteOfReads+rand.Int64N(readsPerLevel)

	inTime, done := p.waitContext(ctx, config.TurnWait)
	defer done()
	path := read.Queue() + "/" + string(c.endpoint)
	digest := strconv.FormatUint(uint64(crc32.ChecksumIEEE([]byte(query))), 36) // a query may be long, or hold a token
	for _, level := range [...]string{path + "?" + digest, path, read.Queue()} {
		gate := p.turn(c.client, level)
		turn, err := gate.Try(inTime)
		if err != nil && queued <= most {
			queued = 0 // it has its place, whatever it waits for next
			turn, err = gate.Wait(inTime)
		}
		if err != nil {
			return budget.Permit{}, err
		}
		defer turn.Release()
		most += readsPerLevel
	}
	if queued > most {
		return budget.Permit{}, ratelimit.ErrQueueFull
	}
	ctx, done = p.waitContext(ctx, config.ReadWait)
	defer done()
	return read.Admit(ctx, budget.Normal, (*budget.Account).Read)
}
