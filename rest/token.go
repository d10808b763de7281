package rest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/internal/clock"
	"github.com/paceline/paceline/internal/wire"
	"github.com/paceline/paceline/model"
)

// TokenFunc returns an auth token, and must be safe for concurrent use. Refused is empty, or a
// token that the venue has just turned down and that should not be handed out again.
type TokenFunc func(ctx context.Context, refused string) (string, error)

// MintFunc signs a token that is good until the deadline.
type MintFunc = func(deadline time.Time) (string, error)

const (
	tokenLife    = consts.MaxTokenLife - time.Hour // the hour allows for a clock ahead of the venue's
	tokenReuse   = 10 * time.Minute                // short, since a subscription outlives the call that got its token
	tokenRecent  = 2 * tokenReuse                  // until this age, a refusal is blamed on the token's key
	mintPatience = time.Second                     // before the next key is asked too
	mintRetry    = 30 * time.Second                // before a mint that has not returned is called again
	syncInterval = 30 * time.Second                // a revoked key must not cost a read for every refused subscribe
	syncPatience = 5 * time.Second                 // a full budget must not hold up the new token
)

// clockKey is how a [Client] gives its clock to [RenewTokens], which is made before the client is.
type clockKey struct{}

// RenewTokens returns a [TokenFunc] that mints a token that lasts seven hours, and shares it for
// ten minutes or until it is refused. Deadlines are by the venue's clock once a [Client] has called it.
//
// Give it a mint for each API key. It keeps to one until that fails, takes over a second or has its
// token refused, and then moves to the next. While all fail, the last token serves out its life. A mint
// runs on a goroutine of its own, so one that hangs is left behind, and is called again after 30 s.
func RenewTokens(first MintFunc, others ...MintFunc) TokenFunc {
	mints := append([]MintFunc{first}, others...)
	r := &renewer{
		turn: make(chan struct{}, 1), mints: mints, clock: new(clock.Clock),
		calledAt: make([]time.Time, len(mints)), results: make(chan minting, len(mints)),
	}
	return r.get
}

type renewer struct {
	turn   chan struct{} // a lock on the rest, which a caller can give up waiting for
	mints  []MintFunc
	key    int // the mint in use
	clock  *clock.Clock
	token  string
	minted time.Time
	former string // the token that the same key gave before, if it was replaced only for its age

	calledAt []time.Time // by mint; zero once its result has been taken
	results  chan minting
}

// minting is the result of one call of a mint.
type minting struct {
	key   int
	at    time.Time
	token string
	err   error
}

func (r *renewer) get(ctx context.Context, refused string) (string, error) {
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
	if venue, ok := ctx.Value(clockKey{}).(*clock.Clock); ok {
		r.clock = venue
	}
	now := r.clock.Now()
	age := now.Sub(r.minted).Abs()
	switch {
	case r.token == "":
	case refused != "" && (refused == r.token || refused == r.former):
		r.token = ""
		if age < tokenRecent { // neither its age nor a jump of the clock is to blame
			r.key = (r.key + 1) % len(r.mints)
		}
	case age < tokenReuse:
		return r.token, nil
	case age >= tokenLife:
		r.token = ""
	}

	if err := r.mint(ctx, now); r.token == "" {
		return "", fmt.Errorf("minting an auth token: %w", err)
	}
	return r.token, nil
}

// mint asks the keys in turn, and keeps the first token that comes. It waits for the calls that are still
// out only if there is no token to go on with.
func (r *renewer) mint(ctx context.Context, now time.Time) (failure error) {
	isOut := func(calledAt time.Time) bool { return time.Since(calledAt) < mintRetry }
	for asked := 0; ; {
		switch key := (r.key + asked) % len(r.mints); {
		case len(r.results) > 0:
		case asked < len(r.mints):
			asked++
			if isOut(r.calledAt[key]) {
				continue
			}
			r.calledAt[key] = time.Now()
			go r.call(key, now)
		case r.token != "" || !slices.ContainsFunc(r.calledAt, isOut):
			return cmp.Or(failure, errNoMint)
		}
		select {
		case m := <-r.results:
			r.calledAt[m.key], failure = time.Time{}, cmp.Or(failure, m.err)
			if m.err == nil && m.token != "" && now.Sub(m.at).Abs() < tokenReuse { // it may be left from an earlier call
				r.former = ""
				if m.key == r.key && now.Sub(r.minted).Abs() < tokenRecent {
					r.former = r.token
				}
				r.key, r.token, r.minted = m.key, m.token, m.at
				return nil
			}
		case <-time.After(mintPatience):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

var errNoMint = errors.New("no key gave one")

func (r *renewer) call(key int, now time.Time) {
	token, err := r.mints[key](now.Add(tokenLife))
	select {
	case r.results <- minting{key, now, token, err}:
	default: // calls that had hung have all returned at once
	}
}

// Token is the client's [TokenFunc], for a feed to use. A socket's refusal states no time, so
// before it replaces a refused token it reads the venue's clock, which may have jumped.
func (c *Client) Token(ctx context.Context, refused string) (string, error) {
	token, err := c.currentToken(ctx, "")
	if err != nil || refused == "" {
		return token, err
	}
	last := c.synced.Load()
	if token == refused && (last == nil || time.Since(*last) >= syncInterval) && c.synced.CompareAndSwap(last, new(time.Now())) {
		brief, cancel := context.WithTimeout(budget.WithPriority(ctx, budget.Order), syncPatience)
		defer cancel()
		_ = c.SyncClock(brief) // a fresh token is worth a try either way
	}
	return c.currentToken(ctx, refused)
}

func (c *Client) currentToken(ctx context.Context, refused string) (string, error) {
	if c.token == nil {
		return "", nil
	}
	return c.token(context.WithValue(ctx, clockKey{}, &c.clock), refused)
}

func (c *Client) replaceToken(ctx context.Context, refused string) (string, error) {
	c.tokenRefused.Store(true)
	return c.currentToken(ctx, refused)
}

// refusesToken reports whether a call failed for its token. A refusal of a key means the key that
// signed the token, unless the call itself names a key.
func refusesToken(endpoint consts.Endpoint, err error) bool {
	namesKey := endpoint.Sends() || endpoint == consts.APIKeys || endpoint == consts.NextNonce
	return errors.Is(err, model.ErrBadToken) || errors.Is(err, model.ErrBadKey) && !namesKey
}

// ofAnotherKey reports whether a token was signed by a key that signed none of the others.
func ofAnotherKey(token string, others []string) bool {
	t := wire.ParseToken(token)
	return t.Signs() && !slices.ContainsFunc(others, func(other string) bool { return wire.ParseToken(other).KeyIndex == t.KeyIndex })
}
