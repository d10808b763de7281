package report

import (
	"cmp"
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

// Include appends another report, and gives a name to those of its rows that have none.
func (r *Report) Include(name string, other Report) {
	for _, row := range other.Rows {
		row.Name = cmp.Or(row.Name, name)
		r.Add(row)
	}
	for _, g := range other.Growths {
		g.Name = cmp.Or(g.Name, name)
		r.Growths = append(r.Growths, g)
	}
}

// Verdict returns one line that names each missed target, and whether all were met.
func (r *Report) Verdict() (line string, met bool) {
	var missed []string
	for _, row := range r.Rows {
		if row.Missed {
			figures := slices.DeleteFunc([]string{row.Ours, row.Beside, row.Result}, func(s string) bool { return s == "" })
			missed = append(missed, oneLine(fmt.Sprintf("%s (%s, target %s)", strings.TrimPrefix(row.Name+": "+row.Work, ": "), strings.Join(figures, ", "), row.Target)))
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
	var name, work repeats
	for _, row := range r.Rows {
		verdict := ""
		if row.Missed {
			verdict = "**missed**"
		} else if row.Target != "" {
			verdict = "met"
		}
		comparisons = append(comparisons, []string{name.omit(row.Name), work.omit(row.Work), row.Ours, row.Beside, row.Result, row.Target, verdict})
	}
	name = ""
	for _, g := range r.Growths {
		growths = append(growths, []string{
			name.omit(g.Name), g.Work, fmt.Sprint(Count(g.Size), " and ", Count(10*g.Size), " ", g.Item),
			Time(g.Small.Median()), Time(g.Large.Median()), fmt.Sprintf("%.2f×", g.Large.Over(g.Small)),
		})
	}
	return table(comparisons, "Name", "Work", "Paceline", "Beside", "Result", "Target", "Verdict") +
		table(growths, "Name", "Feature", "Inputs", "Each, small", "Each, large", "Growth")
}

// repeats is the last text of a column.
type repeats string

// omit returns a cell's text, or nothing if it is the same as the one above.
func (last *repeats) omit(text string) string {
	if text == string(*last) {
		return ""
	}
	*last = repeats(text)
	return text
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
