package tx

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/paceline/paceline/model"
)

// Why a request was not sent. Such an error matches [model.ErrNotSent] too.
var (
	ErrInvalid      = errors.New("invalid request")
	ErrNoKey        = errors.New("no API key can sign it")
	ErrQueueFull    = errors.New("the queue is full")
	ErrExpired      = errors.New("it could not leave within its deadline")
	ErrBecameCancel = errors.New("the order is being cancelled instead")
	ErrSuperseded   = errors.New("superseded by a newer request")
	ErrWithdrawn    = errors.New("withdrawn by a cancel")
	ErrOrderDone    = errors.New("the order has ended")
	ErrHalted       = errors.New("trading is halted")
	ErrClosed       = errors.New("the trader is closed") // also ends every wait
)

// How a transaction that left can end, other than by taking effect.
var (
	// ErrFailed means that the sequencer turned it down. The reason is a [*model.Error].
	ErrFailed = errors.New("failed at the sequencer")
	// ErrDropped means that it was never executed, and no longer can be.
	ErrDropped = errors.New("never executed")
	// ErrUntracked means that the venue does not say what became of it.
	ErrUntracked = errors.New("the venue no longer reports on it")
)

// UnknownError is the result of a send that left and got no answer. It matches [model.ErrUnknown].
type UnknownError struct {
	Hashes []string // of the transactions, in order
	Cause  error
}

func (e *UnknownError) Error() string {
	return fmt.Sprintf("outcome of %s unknown: %v", cmp.Or(strings.Join(e.Hashes, ", "), "the request"), e.Cause)
}

// Unwrap returns [model.ErrUnknown] and the cause.
func (e *UnknownError) Unwrap() []error { return []error{model.ErrUnknown, e.Cause} }

// UnsentCancelsError is what [Trader.Close] returns if cancels were still waiting to leave.
type UnsentCancelsError struct {
	Orders []*Order // those that the cancels were for, which may still be open
}

func (e *UnsentCancelsError) Error() string {
	return fmt.Sprintf("tx: closed before every cancel had left, so these orders may still be open: %v", e.Orders)
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrInvalid, fmt.Errorf(format, args...))
}

// reason is a cause that no longer says whether a request was sent, so that a result matches just
// one of the three failures.
type reason struct{ error }

func (r reason) Is(target error) bool {
	return target != model.ErrNotSent && target != model.ErrRefused && target != model.ErrUnknown && errors.Is(r.error, target)
}

func (r reason) As(target any) bool { return errors.As(r.error, target) }

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}
