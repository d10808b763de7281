package feed

import (
	"errors"
	"fmt"

	"github.com/paceline/paceline/ws"
)

// What a stream yields in place of a value. Each wraps its cause.
var (
	// ErrStale means that what was read is no longer current, and that events may be late or missed until the
	// next snapshot. The feed recovers by itself.
	ErrStale = errors.New("stale")
	// ErrOverflow means that the consumer fell behind and its queue was dropped. A stream that
	// begins with a snapshot follows this with a new one.
	ErrOverflow = errors.New("consumer too slow, events dropped")
	// ErrFailed means that subscribing did not work. If it never can, the stream ends here.
	// Otherwise the feed tries again now and then.
	ErrFailed = errors.New("subscription failed")
	// ErrMissed means that [Feed.Fills] could not read all that its socket missed, and goes on without.
	ErrMissed = errors.New("fills may be missing")
	// ErrClosed means that the stream or its feed was closed. A range just ends instead.
	ErrClosed = errors.New("stream closed")
)

// Causes, besides the errors of packages ws and model.
var (
	// ErrGap means that an update does not continue its book.
	ErrGap = errors.New("gap in the order book")
	// ErrNoToken means that a private channel was asked of a feed without Config.Token.
	ErrNoToken = errors.New("the channel is private, and the feed has no credentials")
	// ErrTooMany means that Config.MaxSubscriptions is reached.
	ErrTooMany = errors.New("too many subscriptions")
)

var errNoSnapshot = stale(errors.New("no snapshot yet"))

func stale(cause error) error { return fmt.Errorf("%w: %w", ErrStale, cause) }

func malformed(cause error) error { return fmt.Errorf("%w: %w", ws.ErrMalformed, cause) }
