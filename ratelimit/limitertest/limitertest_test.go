package limitertest_test

import (
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/paceline/paceline/ratelimit"
	"github.com/paceline/paceline/ratelimit/limitertest"
)

// faulty is a GCRA with one fault, named after the check that should find it.
type faulty struct {
	*ratelimit.GCRA
	fault string
}

const (
	keepsRollbacks  = "a_rollback_gives_the_cost_back"
	forgetsOnChange = "a_larger_quota_keeps_what_was_spent"
	overstatesWaits = "a_refusal_names_the_wait"
)

func (f faulty) Settle(now ratelimit.Instant, c ratelimit.Charge, o ratelimit.Outcome) {
	o.Sent = o.Sent || f.fault == keepsRollbacks
	f.GCRA.Settle(now, c, o)
}

func (f faulty) SetQuota(now ratelimit.Instant, q ratelimit.Quota) error {
	if f.fault == forgetsOnChange {
		f.Reset(now, "")
	}
	return f.GCRA.SetQuota(now, q)
}

func (f faulty) Delay(now ratelimit.Instant, c ratelimit.Charge) time.Duration {
	wait := f.GCRA.Delay(now, c)
	if f.fault == overstatesWaits && wait > 0 && wait != ratelimit.Never {
		wait++
	}
	return wait
}

// A failing suite fails its test, so each faulty limiter gets a process of its own.
func TestSuiteFindsFaults(t *testing.T) {
	if fault := os.Getenv("LIMITERTEST_FAULT"); fault != "" {
		limitertest.Run(t, func(q ratelimit.Quota) ratelimit.Limiter { return faulty{ratelimit.NewGCRA(q), fault} })
		return
	}
	for _, fault := range []string{keepsRollbacks, forgetsOnChange, overstatesWaits} {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), "LIMITERTEST_FAULT="+fault)
		output, err := child.CombinedOutput()
		assert.Error(t, err)
		assert.Contains(t, string(output), "--- FAIL: "+t.Name()+"/"+fault)
	}
}
