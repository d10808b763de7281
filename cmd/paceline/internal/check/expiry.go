package check

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
)

// otherTerms are tried in turn if the first order is refused for what may be one of its two expiries.
var otherTerms = []struct {
	lifetime, orderLife time.Duration
	advice              string
}{
	{10*time.Minute - time.Second, shortOrderLife, "set tx.Options.Lifetime to 10 minutes, which the venue took"},
	{30 * time.Second, shortOrderLife, "set tx.Options.Lifetime to 30 seconds, which the venue took"},
	{usualLifetime, time.Hour, "give GoodFor at least an hour, which the venue took"},
}

// overHTTP makes the first sends, and has four lines for them: a refusal of a first order may be
// about its signature, its expiry or its transport, and only the refusal tells which.
func (t *trial) overHTTP() {
	var (
		singly, together Line
		singlyErr        error = skip("needs " + lineSignature)
		batchErr         error = skip("needs " + lineHTTP)
		expiryErr        error
	)
	t.line(lineSignature, func(ctx context.Context, l *Line) error {
		singlyErr, expiryErr = t.findTerms(ctx, &singly)
		if singlyErr == nil {
			batchErr = t.withOrder(t.batch(budget.HTTP, usualOrderLife))(ctx, &together)
		}
		switch {
		case t.signed:
			l.say("accepted for chain id %d", t.Env.ChainID)
			return nil
		case errors.Is(singlyErr, model.ErrBadKey):
			return advised{
				fmt.Errorf("signed for chain id %d: %w", t.Env.ChainID, singlyErr),
				"the key is right, so give this deployment's chain id: --chain-id here, and ChainID in lighter.Config",
			}
		}
		return skip("the venue accepted no order")
	}, lineReady)

	t.record("expiry", func(l *Line) error {
		switch {
		case expiryErr != nil:
			return expiryErr
		case aboutExpiry(batchErr):
			err := advised{fmt.Errorf("an order for 28 days: %w", batchErr), "give every order a shorter GoodFor, and report it with the output of --json"}
			batchErr = skip("needs expiry")
			return err
		case batchErr != nil:
			return skip("needs batch over HTTP")
		}
		l.say("a transaction may last 5 minutes, and an order from 6 minutes to 28 days")
		return nil
	})
	t.record(lineHTTP, func(l *Line) error {
		l.Detail, l.Notes = singly.Detail, singly.Notes
		switch {
		case singlyErr != nil && t.ctx.Err() != nil:
			return errInterrupted
		case errors.Is(singlyErr, model.ErrBadKey):
			return skip("needs " + lineSignature)
		case aboutExpiry(singlyErr):
			return skip("needs expiry")
		}
		return singlyErr
	})
	t.record("batch over HTTP", func(l *Line) error {
		l.Detail, l.Notes = together.Detail, together.Notes
		if batchErr != nil && t.ctx.Err() != nil {
			return errInterrupted
		}
		return batchErr
	})
}

// findTerms takes an order through its life, with other expiries if the usual ones are refused. It
// keeps those that work for the lines that follow.
func (t *trial) findTerms(ctx context.Context, l *Line) (err, expiryErr error) {
	try := t.withOrder(t.stepByStep(budget.HTTP))
	refusal := try(ctx, l)
	if t.signed || !errors.Is(refusal, model.ErrRefused) || remedyFor(refusal) != "" {
		return refusal, nil
	}
	for _, terms := range otherTerms {
		t.lifetime, t.orderLife = terms.lifetime, terms.orderLife
		if err := try(ctx, l); t.signed {
			return err, advised{fmt.Errorf("a transaction for 5 minutes, with an order for 6: %w", refusal), terms.advice}
		} else if !errors.Is(err, model.ErrRefused) || remedyFor(err) != "" {
			return err, nil
		}
	}
	if aboutExpiry(refusal) {
		return refusal, refusal
	}
	return refusal, nil
}

func aboutExpiry(err error) bool {
	const badOrderExpiry consts.Code = 21711
	refusal, refused := errors.AsType[*model.Error](err)
	return refused && !refusal.Is(model.ErrBadToken) && (refusal.Code == badOrderExpiry || strings.Contains(strings.ToLower(refusal.Message), "expir"))
}
