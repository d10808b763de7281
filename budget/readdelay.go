package budget

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/ratelimit"
)

// TryRead is [Account.Read] without the wait.
func (a *Account) TryRead(ctx context.Context, endpoint consts.Endpoint, p Priority) (Permit, error) {
	classes := a.classes.Load()
	return classes.read.at(p).admitHTTP(ctx, classes.cost(endpoint), false)
}

// ReadDelay returns the least time that [Account.Read] would wait, counting those in the queue, or
// [ratelimit.UntilRelease]. It charges nothing, and does not ask the Store.
func (a *Account) ReadDelay(endpoint consts.Endpoint, p Priority) time.Duration {
	classes := a.classes.Load()
	return classes.read.at(p).gate.For("", classes.cost(endpoint)).Delay()
}

// ReadRoom returns how many [Normal] reads of the endpoint the minute has room for beside the
// reserves, were they not spread out. It does not ask the Store.
func (a *Account) ReadRoom(endpoint consts.Endpoint) int {
	classes := a.classes.Load()
	unpaced := slices.DeleteFunc(slices.Clone(classes.read.at(Normal).limits), func(l ratelimit.Limit) bool {
		return strings.HasSuffix(l.Name(), "/pace")
	})
	gate, err := a.budget.pool.Gate(ratelimit.GateConfig{}, unpaced...)
	if err != nil {
		return 0
	}
	return int(gate.For("", classes.cost(endpoint)).Remaining())
}
