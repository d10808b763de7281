package report

import (
	"cmp"
	"math"
	"slices"
)

const (
	// clearMargin is how far inside its target a ratio must be for one pass to decide.
	clearMargin = 0.1
	// A row that is closer, or missed, gets minPasses. If those disagree it gets maxPasses.
	minPasses, maxPasses = 3, 9
)

// Passes are repeated measurements of the same rows. Interleaving cancels the noise within a pass, but
// not what lasts for all of it, such as where the system has put a thread or a table.
type Passes []Report

// Settled reports whether enough passes have been made for every verdict.
func (p Passes) Settled() bool {
	for i, row := range p[0].Rows {
		switch {
		case len(p) == 1 && !row.Missed && (row.bound == 0 || math.Abs(row.ratio/row.bound-1) >= clearMargin):
		case len(p) < minPasses:
			return false
		case len(p) < maxPasses && slices.ContainsFunc(p, func(r Report) bool { return r.Rows[i].Missed != row.Missed }):
			return false
		}
	}
	return true
}

// Median returns each row from the pass in which it was in the middle, so its verdict is the majority's.
// The growths are those of the first pass.
func (p Passes) Median() Report {
	median := Report{Growths: p[0].Growths}
	for i := range p[0].Rows {
		rows := make([]Row, len(p))
		for j, pass := range p {
			rows[j] = pass.Rows[i]
		}
		slices.SortStableFunc(rows, func(a, b Row) int { return cmp.Compare(a.order(), b.order()) })
		median.Add(rows[len(rows)/2])
	}
	return median
}

// order sorts a row's passes: by ratio or, if the target is not on a ratio, by verdict.
func (r Row) order() float64 {
	if r.bound == 0 && r.Missed {
		return math.Inf(1)
	}
	return r.ratio
}
