package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/internal/cli"
	"github.com/paceline/paceline/ratelimit"
	"github.com/paceline/paceline/ratelimit/filelimit"
	"github.com/paceline/paceline/ratelimit/redislimit"
)

// redisFlags name a budget that machines share.
type redisFlags struct {
	Redis          cli.RedisURL `placeholder:"URL" help:"The Redis server through which the bots share their budget."`
	RedisNamespace string       `placeholder:"NAME" help:"Their namespace there; by default the host and any port of --url."`
	RedisCluster   bool         `help:"The server is a node of a Redis Cluster."`
}

func (f redisFlags) redisConfig(venue cli.VenueURL) redislimit.Config {
	return redislimit.Config{URL: string(f.Redis), Namespace: cmp.Or(f.RedisNamespace, venue.Host()), Cluster: f.RedisCluster}
}

type topCmd struct {
	URL cli.VenueURL `placeholder:"U" help:"Show only this venue."`
	redisFlags
	Once bool `help:"Print once and exit, as it does when the output is not a terminal."`
}

func (c *topCmd) Validate() error {
	if c.Redis != "" && !c.URL.Given() && c.RedisNamespace == "" {
		return errors.New("--redis needs --url or --redis-namespace")
	}
	return nil
}

func (c *topCmd) Run(ctx context.Context, con *console) error {
	const clearScreen = "\x1b[H\x1b[2J"
	for {
		var page bytes.Buffer
		err := c.show(ctx, &page)
		if c.Once || !con.terminal {
			_, writeErr := page.WriteTo(con.stdout)
			return cmp.Or(err, writeErr)
		}
		if err != nil && !errors.Is(err, errUnreadable) {
			return err
		}
		fmt.Fprint(con.stdout, clearScreen, &page)
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return err
		}
	}
}

// errUnreadable comes with a page that shows the other venues, and says what is wrong with this one.
var errUnreadable = errors.New("a venue's state cannot be read")

func (c *topCmd) show(ctx context.Context, w io.Writer) error {
	if c.Redis != "" {
		return c.showRedis(ctx, w)
	}
	dirs, err := budget.StateDirs(budget.Config{})
	if err != nil {
		return err
	}
	if c.URL.Given() {
		dir, err := budget.StateDir(c.URL.Env.URL, budget.Config{})
		if err != nil {
			return err
		}
		maps.DeleteFunc(dirs, func(_, other string) bool { return other != dir })
	}
	shown := 0
	var failed error
	for _, venue := range slices.Sorted(maps.Keys(dirs)) {
		switch report, err := filelimit.Read(dirs[venue]); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			shown, failed = shown+1, errUnreadable
			fmt.Fprintf(w, "%s: cannot read its state: %v\n\n", printable(venue), err)
		default:
			shown++
			showMachine(w, venue, report)
		}
	}
	if shown == 0 {
		fmt.Fprintf(w, "No process of this user has spent anything lately. If a bot has its own %s, set that here too.\n", budget.StateDirVariable)
	}
	return failed
}

// table is the limits of one venue.
type table map[string]*row

type row struct {
	used, limit, learned, spenders string
	paused                         time.Duration
}

// add returns the row on which one of a budget's limiters shows, or nil for those that only shape traffic.
func (t table) add(name string, kind ratelimit.Kind, paused time.Duration) (r *row, counts bool) {
	counts = kind == ratelimit.KindWindow || kind == ratelimit.KindInflight
	if !counts && paused == 0 {
		return nil, false
	}
	for _, suffix := range [...]string{"/pause", "/brief-pause", "/capped-pause"} {
		name = strings.TrimSuffix(name, suffix)
	}
	if t[name] == nil {
		t[name] = new(row)
	}
	t[name].paused = max(t[name].paused, paused)
	return t[name], counts
}

func (t table) print(w io.Writer) {
	out := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(out, "LIMIT\tUSED\tOF\tLEARNED\tPAUSED\tSPENT BY")
	for _, name := range slices.Sorted(maps.Keys(t)) {
		r, paused := t[name], ""
		if r.paused > 0 {
			paused = (r.paused + time.Second - 1).Truncate(time.Second).String()
		}
		cells := []string{printable(name), r.used, r.limit, r.learned, paused, r.spenders}
		for i := range cells {
			cells[i] = cmp.Or(cells[i], "-")
		}
		fmt.Fprintln(out, strings.Join(cells, "\t"))
	}
	out.Flush()
	fmt.Fprintln(w)
}

// printable keeps another program's text from moving the cursor.
func printable(text string) string { return strings.Trim(fmt.Sprintf("%q", text), `"`) }

func processName(p filelimit.ProcessReport) string {
	return fmt.Sprintf("%s[%d]", printable(p.Program), p.PID)
}

func showMachine(w io.Writer, venue string, report filelimit.Report) {
	programs := map[int]string{}
	for _, p := range report.Processes {
		programs[p.PID] = processName(p)
	}
	fmt.Fprintf(w, "%s, processes: %d\n", printable(venue), len(programs))
	if report.Careful > 0 {
		fmt.Fprintf(w, "The state was lost, so only cancels and what they need may go for another %v.\n", report.Careful.Round(time.Second))
	}
	rows := table{}
	for _, l := range report.Limits {
		r, counts := rows.add(l.Name, l.Kind, l.Paused)
		if !counts || l.Quota.Limit == 0 {
			continue
		}
		r.used, r.limit = fmt.Sprintf("%d (%d%%)", l.Used, 100*l.Used/l.Quota.Limit), fmt.Sprint(l.Quota.Limit)
		if limit, slowed := budget.Learned(report, l); limit < l.Quota.Limit {
			r.learned = fmt.Sprint(limit)
		} else if slowed {
			r.learned = "smaller bursts"
		}
		r.spenders = spenders(l.Spenders, programs)
	}
	rows.print(w)
}

// spenders lists each process's running total, the largest first.
func spenders(all []filelimit.Spender, programs map[int]string) string {
	slices.SortStableFunc(all, func(a, b filelimit.Spender) int { return cmp.Compare(b.Spent, a.Spent) })
	var parts []string
	for _, s := range all {
		part := fmt.Sprintf("%s %d", programs[s.PID], s.Spent)
		if s.Waiting {
			part += " waiting"
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ", ")
}

func (c *topCmd) showRedis(ctx context.Context, w io.Writer) error {
	config := c.redisConfig(c.URL)
	report, err := redislimit.Read(ctx, config, consts.Period)
	if err != nil {
		return fmt.Errorf("--redis: %w", err)
	}
	fmt.Fprintf(w, "%s in Redis, processes: %d\n", config.Namespace, report.Processes)
	rows := table{}
	for _, l := range report.Limits {
		if r, counts := rows.add(l.Name, l.Kind, l.Paused); counts {
			r.used = fmt.Sprint(l.Used)
		}
	}
	rows.print(w)
	return nil
}
