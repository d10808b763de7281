// Package report judges figures against their targets, and writes them as Markdown tables.
package report

import (
	"fmt"
	"math"
	"strconv"

	"github.com/paceline/paceline/bench/internal/measure"
)

// Row is one figure of ours, beside what it is compared with.
type Row struct {
	Name                       string // by which it can be run alone
	Work, Ours, Beside, Result string
	Target                     string // empty if it has none
	Missed                     bool
	ratio, bound               float64 // bound is zero unless the target is on the ratio
}

// Faster returns the row of how many times faster ours is than a peer in the same race.
func Faster(work string, ours measure.Samples, peer string, theirs measure.Samples) Row {
	return ratioRow(work, ours, peer, theirs, theirs.Over(ours), "as fast")
}

// Costlier returns the row of how many times longer ours takes than a yardstick in the same race.
func Costlier(work string, ours measure.Samples, yardstick string, theirs measure.Samples) Row {
	return ratioRow(work, ours, yardstick, theirs, ours.Over(theirs), "the time")
}

func ratioRow(work string, ours measure.Samples, name string, theirs measure.Samples, ratio float64, of string) Row {
	return Row{
		Work: work, Ours: Time(ours.Median()), Beside: name + " " + Time(theirs.Median()),
		Result: fmt.Sprintf("%.2f× %s", ratio, of), ratio: ratio,
	}
}

// None returns the row of a count whose target is zero.
func None(work string, count int, noun string) Row {
	return Row{Work: work, Ours: fmt.Sprint(count, " ", noun)}.Wanting("0", count == 0)
}

// NotRun returns the row of a comparison that gave no figures, which counts as a miss.
func NotRun(work string, why error) Row {
	return Row{Work: work, Result: why.Error()}.Wanting("runs", false)
}

// AtLeast gives the row's ratio a floor.
func (r Row) AtLeast(ratio float64) Row {
	r.bound = ratio
	return r.Wanting(fmt.Sprintf("≥ %g×", ratio), r.ratio >= ratio)
}

// AtMost gives the row's ratio a ceiling.
func (r Row) AtMost(ratio float64) Row {
	r.bound = ratio
	return r.Wanting(fmt.Sprintf("≤ %g×", ratio), r.ratio <= ratio)
}

// Wanting gives the row any other target.
func (r Row) Wanting(target string, met bool) Row {
	r.Target, r.Missed = target, !met
	return r
}

// Growth is a feature's time for each item, on a small input and on one ten times as large.
type Growth struct {
	Name         string // as of a Row
	Work, Item   string
	Size         int // items in the small input
	Small, Large measure.Samples
}

// Time writes nanoseconds in a unit that suits them.
func Time(ns float64) string { return scaled(ns, "ns", "µs", "ms", "s") }

// Bytes writes a size in a unit that suits it.
func Bytes(n float64) string { return scaled(n, "B", "kB", "MB", "GB") }

// scaled writes three significant figures, in units that are a thousand apart.
func scaled(value float64, units ...string) string {
	for len(units) > 1 && value >= 999.5 {
		value, units = value/1000, units[1:]
	}
	decimals := 2 - int(math.Log10(max(value, 1)))
	return strconv.FormatFloat(value, 'f', max(decimals, 0), 64) + " " + units[0]
}

// Count writes a number with commas.
func Count(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", Count(n/1000), n%1000)
}
