package report

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
)

// The lines of a document between which Splice writes.
const (
	startMarker = "<!-- results start -->\n"
	endMarker   = "<!-- results end -->"
)

// Report is the figures of one run. The zero value is empty.
type Report struct {
	Rows    []Row
	Growths []Growth
}

// Add appends rows.
func (r *Report) Add(rows ...Row) { r.Rows = append(r.Rows, rows...) }

// Verdict returns one line that names each missed target, and whether all were met.
func (r *Report) Verdict() (line string, met bool) {
	var missed []string
	for _, row := range r.Rows {
		if row.Missed {
			figures := slices.DeleteFunc([]string{row.Ours, row.Beside, row.Result}, func(s string) bool { return s == "" })
			missed = append(missed, oneLine(fmt.Sprintf("%s (%s, target %s)", row.Work, strings.Join(figures, ", "), row.Target)))
		}
	}
	if len(missed) == 0 {
		return "every target met", true
	}
	return "missed: " + strings.Join(missed, "; "), false
}

// Tables returns the figures as Markdown, aligned for a terminal.
func (r *Report) Tables() string {
	var comparisons, growths [][]string
	previous := ""
	for _, row := range r.Rows {
		work, verdict := row.Work, ""
		if work == previous {
			work = ""
		}
		if row.Missed {
			verdict = "**missed**"
		} else if row.Target != "" {
			verdict = "met"
		}
		previous = row.Work
		comparisons = append(comparisons, []string{work, row.Ours, row.Beside, row.Result, row.Target, verdict})
	}
	for _, g := range r.Growths {
		growths = append(growths, []string{
			g.Work, fmt.Sprint(Count(g.Size), " and ", Count(10*g.Size), " ", g.Item),
			Time(g.Small.Median()), Time(g.Large.Median()), fmt.Sprintf("%.2f×", g.Large.Over(g.Small)),
		})
	}
	return table(comparisons, "Work", "Paceline", "Beside", "Result", "Target", "Verdict") +
		table(growths, "Feature", "Inputs", "Each, small", "Each, large", "Growth")
}

func table(rows [][]string, heads ...string) string {
	if len(rows) == 0 {
		return ""
	}
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 1, ' ', 0)
	rule := strings.Fields(strings.Repeat("--- ", len(heads)))
	for _, cells := range append([][]string{heads, rule}, rows...) {
		for _, cell := range cells {
			fmt.Fprintf(w, "| %s\t", oneLine(cell))
		}
		fmt.Fprintln(w, "|")
	}
	_ = w.Flush() // a Builder cannot fail
	return text.String() + "\n"
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// Splice returns a document with the part between its two markers replaced.
func Splice(document, part string) (string, error) {
	before, rest, _ := strings.Cut(document, startMarker)
	_, after, found := strings.Cut(rest, endMarker)
	if !found {
		return "", fmt.Errorf("the document needs the line %q and then %q", strings.TrimSpace(startMarker), endMarker)
	}
	return before + startMarker + part + endMarker + after, nil
}
