package life

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyTheStreamBringsAnOrderBackAndEveryOrderCanEnd(t *testing.T) {
	for p := Queued; p <= Ended; p++ {
		assert.Equal(t, Ended, p.After(End))
		for e := range events {
			next := p.After(e)
			assert.True(t, p < Gone || next >= p || p == Gone && e == Restore, "phase %d, event %d", p, e)
			if p.AtRisk() && !next.AtRisk() {
				assert.Contains(t, []Event{Return, Remove, End}, e, "only proof takes an order out of risk")
			}
		}
	}
}
