package rest

import (
	"context"
	"fmt"
	"time"

	"github.com/paceline/paceline/consts"
)

// TokenFunc returns an auth token, and must be safe for concurrent use. Refused is empty, or a
// token that the venue has just turned down and that should not be handed out again.
type TokenFunc func(ctx context.Context, refused string) (string, error)

const (
	tokenLife  = consts.MaxTokenLife - time.Hour // the hour allows for a clock ahead of the venue's
	tokenReuse = 10 * time.Minute                // short, since a subscription outlives the call that got its token
)

// RenewTokens returns a [TokenFunc] that calls mint for a token that lasts seven hours, and shares
// it for ten minutes or until it is refused. While mint fails, the last token serves out its life.
func RenewTokens(mint func(deadline time.Time) (string, error)) TokenFunc {
	var (
		turn   = make(chan struct{}, 1) // a lock that a caller can give up waiting for
		token  string
		minted time.Time
	)
	return func(ctx context.Context, refused string) (string, error) {
		select {
		case turn <- struct{}{}:
			defer func() { <-turn }()
		case <-ctx.Done():
			return "", context.Cause(ctx)
		}
		now := time.Now().Round(0) // wall time, which also passes while the machine sleeps
		age := now.Sub(minted).Abs()
		usable := token != refused && token != "" && age < tokenLife
		if usable && age < tokenReuse {
			return token, nil
		}
		fresh, err := mint(now.Add(tokenLife))
		if err == nil {
			token, minted = fresh, now
		} else if !usable {
			token = ""
			return "", fmt.Errorf("minting an auth token: %w", err)
		}
		return token, nil
	}
}
