package main

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/paceline/paceline/bench/internal/report"
)

// selection is the names given to --only. None selects everything.
type selection []string

// includes reports whether a part has to run: it is named, or is within or around one that is.
func (s selection) includes(name string) bool {
	return len(s) == 0 || slices.ContainsFunc(s, func(wanted string) bool { return within(name, wanted) || within(wanted, name) })
}

// within reports whether a name is the other, or a part of it, as "redis/1" is of "redis".
func within(name, other string) bool { return strings.HasPrefix(name+"/", other+"/") }

// part measures some rows under a name, if it is selected. A group is a part, and may be made of parts.
// One that is not is measured again, from its set-up on, until its verdicts are settled.
func (b *bench) part(name string, measure func() error) {
	outerName, outer := b.name, b.Report
	name = path.Join(outerName, name)
	if !b.only.includes(name) {
		return
	}
	b.started = append(b.started, name)
	start, started := time.Now(), len(b.started)
	var passes report.Passes
	for {
		b.name, b.Report, b.repeating = name, new(report.Report), len(passes) > 0
		err := measure()
		if err != nil {
			b.Add(report.NotRun("Not measured", err))
		}
		if err != nil || len(b.started) > started { // it failed, or its own parts have been settled
			passes = report.Passes{*b.Report}
			break
		}
		passes = append(passes, *b.Report)
		if b.once || passes.Settled() {
			fmt.Fprintf(os.Stderr, "%-26s %d× in %.1f s\n", name, len(passes), time.Since(start).Seconds())
			break
		}
	}
	b.name, b.Report = outerName, outer
	b.Include(name, passes.Median())
}
