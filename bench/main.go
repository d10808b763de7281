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
const groupLimit = 10 * time.Minute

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
	Only    []string      `xor:"scope" placeholder:"NAME" help:"Run only the rows with these names, such as redis/1, or these groups: ${groups}."`
	Update  bool          `xor:"scope" help:"Rewrite the tables and the chart of docs/performance.md."`
	Chart   string        `placeholder:"FILE" help:"Draw the pacing chart in this PNG file, and quoting.png beside it."`
	Check   bool          `help:"Exit with 1 if a target is missed."`
	Once    bool          `help:"Measure each row once, even if it is close to its target or misses it."`
	Time    time.Duration `default:"1s" help:"How long each race lasts."`
	Profile string        `placeholder:"FILE" help:"Write a CPU profile of this process."`
	Relay   []string      `hidden:"" help:"Be the bare relay, on an address and to an upstream URL."`
	Spin    bool          `hidden:"" help:"Keep a core busy until the input ends."`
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
	if o.Spin {
		spin()
		return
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
	for _, name := range o.Only {
		if !slices.ContainsFunc(groups, func(g group) bool { return within(name, g.name) }) {
			return false, fmt.Errorf("--only: %q is in no group; --help lists them", name)
		}
	}
	var results report.Report
	start, b := time.Now(), &bench{raceTime: o.Time, scratch: scratch, chart: o.Chart, only: o.Only, once: o.Once, Report: &results}
	for _, g := range groups {
		var cancel context.CancelFunc
		b.ctx, cancel = context.WithCancel(ctx) // a deadline would change what a limiter does
		stalled := time.AfterFunc(groupLimit, cancel)
		b.part(g.name, func() error { return g.run(b) })
		stalled.Stop()
		cancel()
		if ctx.Err() != nil {
			return false, errors.New("interrupted")
		}
	}
	for _, name := range o.Only {
		if !slices.Contains(b.started, name) {
			results.Add(report.NotRun(name, errors.New("no row has that name")))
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
