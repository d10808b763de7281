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

func TestACloseOrMissedRowIsMeasuredAgainAndJudgedByItsMedian(t *testing.T) {
	for _, c := range []struct {
		ratios []float64 // against a target of 2; all of them are needed
		result string
		missed bool
	}{
		{[]float64{2.3}, "2.30× as fast", false},
		{[]float64{2.1, 2.05, 2.2}, "2.10× as fast", false},
		{[]float64{1, 1.2, 1.1}, "1.10× as fast", true},
		{[]float64{1.9, 2.1, 2.2, 2.1, 1.8, 2.3, 2.1, 2.2, 2.1}, "2.10× as fast", false},
		{[]float64{2.1, 1.9, 2.5, 1.9, 1.8, 1.9, 2.1, 1.7, 1.9}, "1.90× as fast", true},
	} {
		var passes report.Passes
		for i, ratio := range c.ratios {
			row := report.Faster("a", measure.Samples{1}, "peer", measure.Samples{ratio}).AtLeast(2)
			passes = append(passes, report.Report{Rows: []report.Row{report.None("b", 0, "polls"), row}})
			require.Equal(t, i == len(c.ratios)-1, passes.Settled(), "%v, after %d", c.ratios, i+1)
		}
		median := passes.Median().Rows[1]
		assert.Equal(t, c.result, median.Result)
		assert.Equal(t, c.missed, median.Missed)
	}
}
