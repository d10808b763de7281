// Command bench measures paceline beside its peers, on the same work in the same run.
// Run it from the repository's root with "go run -C bench .". The method is in docs/performance.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/pprof"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/paceline/paceline/bench/internal/report"
)

// groupLimit ends a group that has stalled.
const groupLimit = 3 * time.Minute

// group is a set of rows that can be run alone.
type group struct {
	name string
	run  func(*bench) error
}

var groups = []group{
	{"gcra", (*bench).gcra},
	{"wait", (*bench).wait},
	{"order", (*bench).order},
	{"keys", (*bench).keys},
	{"full-table", (*bench).fullTable},
	{"waiters", (*bench).waiters},
	{"redis", (*bench).redis},
	{"redis-queue", (*bench).redisQueue},
	{"redis-keys", (*bench).redisKeys},
	{"file", (*bench).file},
	{"book", (*bench).book},
	{"decode", (*bench).decode},
	{"sign", (*bench).sign},
	{"tick", (*bench).tick},
	{"gateway", (*bench).gateway},
	{"pacing", (*bench).pacing},
	{"quoting", (*bench).quoting},
	{"streams", (*bench).streams},
	{"resilience", (*bench).resilience},
	{"rest", (*bench).rest},
	{"toolkit", (*bench).toolkit},
	{"connect", (*bench).connect},
	{"memory", (*bench).memory},
}

type options struct {
	Only    []string      `xor:"scope" enum:"${groups}" placeholder:"GROUP" help:"Run only these groups: ${groups}."`
	Update  bool          `xor:"scope" help:"Rewrite the tables and the chart of docs/performance.md."`
	Chart   string        `placeholder:"FILE" help:"Draw the pacing chart in this PNG file, and quoting.png beside it."`
	Check   bool          `help:"Exit with 1 if a target is missed."`
	Time    time.Duration `default:"2s" help:"How long each race lasts."`
	Profile string        `placeholder:"FILE" help:"Write a CPU profile of this process."`
	Relay   []string      `hidden:"" help:"Be the bare relay, on an address and to an upstream URL."`
	Decide  string        `hidden:"" help:"Decide on the file store in this folder, as often as each line of input says."`
}

func main() {
	var names []string
	for _, g := range groups {
		names = append(names, g.name)
	}
	var o options
	command := kong.Parse(&o, kong.Name("bench"), kong.Vars{"groups": strings.Join(names, ", ")},
		kong.Description("Measures paceline beside its peers."))
	if len(o.Relay) == 2 {
		command.FatalIfErrorf(serveRelay(o.Relay[0], o.Relay[1]))
	}
	if o.Decide != "" {
		command.FatalIfErrorf(serveDecisions(o.Decide))
		return
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	met, err := o.run(ctx)
	stop()
	command.FatalIfErrorf(err)
	if o.Check && !met {
		os.Exit(1)
	}
}

// run prints the tables and then the verdict, and reports whether every target was met.
func (o options) run(ctx context.Context) (met bool, err error) {
	if o.Profile != "" {
		file, err := os.Create(o.Profile)
		if err != nil {
			return false, err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return false, err
		}
		defer pprof.StopCPUProfile()
	}
	scratch, err := os.MkdirTemp("", "paceline-bench")
	if err != nil {
		return false, err
	}
	defer os.RemoveAll(scratch)
	if o.Update {
		o.Chart = chartPath
	}
	var results report.Report
	start := time.Now()
	for _, g := range groups {
		if len(o.Only) > 0 && !slices.Contains(o.Only, g.name) {
			continue
		}
		fmt.Fprintln(os.Stderr, "running", g.name)
		limited, cancel := context.WithCancel(ctx) // a deadline would change what a limiter does
		stalled := time.AfterFunc(groupLimit, cancel)
		if err := g.run(&bench{ctx: limited, raceTime: o.Time, scratch: scratch, chart: o.Chart, Report: &results}); err != nil {
			results.Add(report.NotRun(g.name, err))
		}
		stalled.Stop()
		cancel()
		if ctx.Err() != nil {
			return false, errors.New("interrupted")
		}
	}
	text := results.Tables() + describeRun(start)
	if o.Update {
		err = updateDocument(text)
	}
	verdict, met := results.Verdict()
	fmt.Println(text + verdict)
	return met, err
}
