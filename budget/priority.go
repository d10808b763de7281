package budget

import "context"

// Priority orders the queue, and decides which reserves a request may use: each may use what is
// kept for it and for those below it.
type Priority int

// The priorities, lowest first.
const (
	Background Priority = iota - 1 // history, and the repair of unmarked books
	Normal                         // other subscriptions and reads
	Marked                         // account channels, and subscriptions that the caller marked
	Order                          // orders, and the reads that they depend on
	Protective                     // stops and immediate exits, heartbeats, dials, and the reads that cancels depend on
	Cancel                         // cancels and keepalives
	CancelAll                      // cancelling everything at once
)

func (p Priority) clamped() Priority { return min(max(p, Background), CancelAll) }

// byPriority holds one value for each Priority.
type byPriority[T any] [CancelAll - Background + 1]T

func (t *byPriority[T]) at(p Priority) *T { return &t[p.clamped()-Background] }

type priorityKey struct{}

// WithPriority returns a context whose requests pass [Account.Transport] at p.
func WithPriority(ctx context.Context, p Priority) context.Context {
	return context.WithValue(ctx, priorityKey{}, p)
}

// PriorityOf returns the priority that [WithPriority] set, or [Normal] and false.
func PriorityOf(ctx context.Context) (Priority, bool) {
	p, ok := ctx.Value(priorityKey{}).(Priority)
	return p, ok
}
