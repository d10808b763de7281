// Command demo shows paceline at work, on the simulated venue or at a given URL.
//
// Results go to standard output and logs to standard error. The exit code is 0 for a run that did
// its job, 1 for one that did not, and 2 for a command line that cannot be used.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime/debug"
	"strconv"
	"syscall"

	"github.com/alecthomas/kong"
)

const (
	exitFailed = 1
	exitUsage  = 2
)

// secrets matches a URL's password and a private key, which an error would quote if one were typed in the wrong place.
var secrets = regexp.MustCompile(`[^\s/]+@|[[:xdigit:]]{64,}`)

type commands struct {
	Version kong.VersionFlag `help:"Print the version."`

	Tour  tourCmd  `cmd:"" default:"1" help:"Compare paceline with an unpaced client, in half a minute. This is the default."`
	Storm stormCmd `cmd:"" help:"Subscribe to many channels at once."`
	Trade tradeCmd `cmd:"" help:"Place and cancel orders as fast as the limits allow."`
	Watch watchCmd `cmd:"" help:"Show live books and trades."`
	Sim   simCmd   `cmd:"" help:"Serve the simulated venue to other programs."`
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills
	os.Exit(run(ctx, os.Args[1:], newConsole(os.Stdout, os.Stderr)))
}

// run carries out a command line, and returns the exit code. Ending ctx ends the command early and cleanly.
func run(ctx context.Context, args []string, con *console) int {
	ctx, con.interrupt = context.WithCancel(ctx)
	defer con.interrupt()
	answered := false // by --help or --version
	parser := kong.Must(new(commands),
		kong.Name("demo"),
		kong.Description("Paceline at work. Without --url a simulated venue runs in this process."),
		kong.Vars{"version": "demo " + version(), "markets": strconv.Itoa(defaultMarkets)},
		kong.Writers(con.stdout, con.stderr),
		kong.Exit(func(int) { answered = true }),
		kong.BindTo(ctx, (*context.Context)(nil)),
	)
	command, err := parser.Parse(args)
	code := exitUsage
	if answered {
		return 0
	} else if err == nil {
		code, err = exitFailed, command.Run(con)
	}
	if err == nil || ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return 0
	}
	fmt.Fprintln(con.stderr, "demo:", secrets.ReplaceAllString(err.Error(), "[hidden]"))
	return code
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
