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
	routes := a.routes.Load()
	return routes.read.at(p).admitHTTP(ctx, Permit{}, routes.cost(endpoint), false)
}

// ReadDelay returns the least time that [Account.Read] would wait, counting those in the queue, or
// [ratelimit.UntilRelease]. It charges nothing, and does not ask the Store.
func (a *Account) ReadDelay(endpoint consts.Endpoint, p Priority) time.Duration {
	routes := a.routes.Load()
	return routes.read.at(p).gate.For("", routes.cost(endpoint)).Delay()
}

// ReadRoom returns how many [Normal] reads of the endpoint the minute has room for beside the
// reserves, were they not spread out. It does not ask the Store.
func (a *Account) ReadRoom(endpoint consts.Endpoint) int {
	routes := a.routes.Load()
	unpaced := slices.DeleteFunc(slices.Clone(routes.read.at(Normal).limits), func(l ratelimit.Limit) bool {
		return strings.HasSuffix(l.Name(), "/pace")
	})
	gate, err := a.budget.pool.Gate(ratelimit.GateConfig{}, unpaced...)
	if err != nil {
		return 0
	}
	return int(gate.For("", routes.cost(endpoint)).Remaining())
}
