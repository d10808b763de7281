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
	"github.com/paceline/paceline/cmd/gateway/internal/fair"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/ratelimit"
)

// urgentPerMinute is how many dials and nonce reads a client may have ahead of everyone's reads,
// since a cancel may depend on one. Any more take their turn, so that a loop of them starves nobody.
const urgentPerMinute = 10

// A read that waits holds one of its program's connections, and a cancel needs one too. The official
// SDK has 100. So only about a minute's reads may wait behind one like them, and a few more for each
// way in which a read differs from those: in its query, its endpoint, its client or account.
const (
	minuteOfReads = 56
	parkedStep    = 8
)

var errBurst = errors.New("the whole burst fits in the minute")

// turn is the gate to a client's one place in a queue of the budget's. Those are first come, first
// served, so letting each client stand in them only once makes them round robins.
func (p *Proxy) turn(c *client, queue string) ratelimit.Gate {
	return p.turns.For(c.Name+"\x00"+queue, 1)
}

// waiting returns the context of a read or a dial that waits, which also ends when the gateway closes.
func (p *Proxy) waiting(ctx context.Context, limit time.Duration) (context.Context, func()) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	unwatch := context.AfterFunc(p.closing, cancel)
	return ctx, func() {
		unwatch()
		cancel()
	}
}

// admitRead returns a read's permit, or an error that says how long the budget would have it wait.
func (p *Proxy) admitRead(ctx context.Context, c *call, query string) (permit budget.Permit, err error) {
	read := p.accounts.Read(ctx, c.token, c.endpoint)
	read.Burst().Read(c.client.Name)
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
		permit, err = p.parkRead(ctx, c, read, query)
	}
	switch {
	case err != nil && p.closing.Err() != nil:
		err = errClosing
	case isShortage(err) && waitOf(err) == 0:
		err = &ratelimit.LimitError{Limit: "reads", Wait: read.Delay(), Reason: err}
	}
	return permit, err
}

// parkRead waits for the budget, unless the read turns out to be part of a burst that can leave at once.
func (p *Proxy) parkRead(ctx context.Context, c *call, read accounts.Read, query string) (budget.Permit, error) {
	paced, skipPace := context.WithCancelCause(ctx)
	defer skipPace(nil)
	burst := read.Burst()
	defer burst.Leave()
	if burst.Join() {
		defer time.AfterFunc(fair.BurstTime, func() {
			if burst.Fits(read.Room()) {
				skipPace(errBurst)
			}
		}).Stop()
	}
	permit, err := p.readInTurn(paced, c, read, query)
	if err != nil && errors.Is(context.Cause(paced), errBurst) {
		ctx, done := p.waiting(ctx, p.config.Load().ReadWait)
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
	// Were the bound fixed, the loop that has just been served would always retake the free place.
	parked, most := program.waitingReads.Add(1), minuteOfReads+rand.Int64N(parkedStep)

	inTime, done := p.waiting(ctx, config.TurnWait)
	defer done()
	path := read.Queue() + "/" + string(c.endpoint)
	digest := strconv.FormatUint(uint64(crc32.ChecksumIEEE([]byte(query))), 36) // a query may be long, or hold a token
	for _, line := range [...]string{path + "?" + digest, path, read.Queue()} {
		gate := p.turn(c.client, line)
		turn, err := gate.Try(inTime)
		if err != nil && parked <= most {
			parked = 0 // it has its place, whatever it waits for next
			turn, err = gate.Wait(inTime)
		}
		if err != nil {
			return budget.Permit{}, err
		}
		defer turn.Release()
		most += parkedStep
	}
	if parked > most {
		return budget.Permit{}, ratelimit.ErrQueueFull
	}
	ctx, done = p.waiting(ctx, config.ReadWait)
	defer done()
	return read.Admit(ctx, budget.Normal, (*budget.Account).Read)
}
