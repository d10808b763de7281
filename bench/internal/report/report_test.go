package report_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/bench/internal/measure"
	"github.com/paceline/paceline/bench/internal/report"
)

func TestTheVerdictNamesEveryMissOnOneLine(t *testing.T) {
	ours, theirs := measure.Samples{500}, measure.Samples{1250}
	var r report.Report
	r.Add(report.Faster("a", ours, "peer", theirs).AtLeast(2.5), report.Costlier("b", ours, "peer", theirs).AtMost(0.4), report.None("c", 0, "polls"))
	line, met := r.Verdict()
	assert.True(t, met, line)

	r.Add(report.Faster("d", ours, "peer", theirs).AtLeast(3), report.Costlier("e", theirs, "floor", ours).AtMost(2),
		report.None("f", 1, "polls"), report.NotRun("g", errors.New("skipped:\nno server")))
	line, met = r.Verdict()
	assert.False(t, met)
	assert.Equal(t, "missed: d (500 ns, peer 1.25 µs, 2.50× as fast, target ≥ 3×); e (1.25 µs, floor 500 ns, 2.50× the time, target ≤ 2×); "+
		"f (1 polls, target 0); g (skipped: no server, target runs)", line)
}

func TestSpliceReplacesOnlyWhatIsBetweenTheMarkers(t *testing.T) {
	got, err := report.Splice("a\n<!-- results start -->\nold\n<!-- results end -->\nz\n", "new\n")
	require.NoError(t, err)
	assert.Equal(t, "a\n<!-- results start -->\nnew\n<!-- results end -->\nz\n", got)
	_, err = report.Splice("<!-- results end -->\n<!-- results start -->\n", "new\n")
	assert.Error(t, err)
}
