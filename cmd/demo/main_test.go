package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	sim "github.com/paceline/paceline/venue/lighter/lightertest"

	"github.com/paceline/paceline/internal/cli"
)

// offline runs a command line that must not dial.
func offline(t *testing.T, line string) outcome {
	return execute(t.Context(), func(_ context.Context, _, address string) (net.Conn, error) {
		t.Errorf("%q dialled %s", line, address)
		return nil, errors.New("offline")
	}, strings.Fields(line)...)
}

func (o outcome) requireError(t *testing.T, code int, cause string) {
	t.Helper()
	require.Equal(t, code, o.code, o.stderr)
	assert.Empty(t, o.stdout)
	assert.Regexp(t, `^demo: .*`+regexp.QuoteMeta(cause)+`.*\n$`, o.stderr)
	assert.NotContains(t, o.stderr, "hunter2")
}

func TestBadCommandLineGivesOneLineThatNamesTheCause(t *testing.T) {
	for line, cause := range map[string]string{
		"stampede":                 "stampede",
		"storm --sub 3":            "--sub",
		"storm --subs 0":           "--subs",
		"storm --subs 5001":        "--subs",
		"storm --for 30":           "--for",
		"storm --for 0s":           "--for",
		"storm --url 127.0.0.1:80": "--url",
		"storm --url=":             "--url",
		"storm --redis=":           "--redis",
		"trade --tier gold":        "gold",
		"trade --workers=-1":       "--workers",
		"trade --chain-id x":       "--chain-id",
		"watch":                    "symbol",
		"sim --algorithm leaky":    "--algorithm",
		"sim --markets 0":          "--markets",
		"sim --jitter=-1s":         "--jitter",

		"storm --url http://me:hunter2@127.0.0.1": "--url",
		"storm --url http://127.0.0.1?k=hunter2":  "--url",
		"storm redis://:hunter2@127.0.0.1":        "unexpected argument",
		"trade --secret=hunter2":                  "--secret",
	} {
		t.Run(line, func(t *testing.T) { offline(t, line).requireError(t, cli.ExitUsage, cause) })
	}
}

func TestBadRedisURLIsNamedWithoutItsPassword(t *testing.T) {
	offline(t, "storm --url http://127.0.0.1:1 --redis http://:hunter2@127.0.0.1").requireError(t, cli.ExitFailed, "--redis")
}

func TestTradeNeedsLiveUnlessTheURLIsLoopback(t *testing.T) {
	setCredentials(t, "", "", "") // so that a run which passes the guard stops before it dials
	for _, host := range []string{"venue.invalid", "192.0.2.1", "localhost.invalid", "127.0.0.1.invalid", "[2001:db8::1]:80"} {
		offline(t, "trade --url http://"+host).requireError(t, cli.ExitUsage, "--live")
		offline(t, "trade --live --url http://"+host).requireError(t, cli.ExitFailed, "no credentials")
	}
	for _, host := range []string{"127.0.0.1:1", "127.8.8.8", "LocalHost:1", "[::1]:1"} {
		offline(t, "trade --url http://"+host).requireError(t, cli.ExitFailed, "no credentials")
	}
}

func TestBadCredentialsAreNamedAndNeverPrinted(t *testing.T) {
	setCredentials(t, "100", "4", "hunter2")
	offline(t, "trade --url http://127.0.0.1:1").requireError(t, cli.ExitFailed, "LIGHTER_API_SECRET")

	against(t, sim.Config{}, func(t *testing.T, r rig) {
		another := r.Keys(r.Credentials().Account)[1].Secret
		t.Setenv("LIGHTER_API_SECRET", another)
		got := r.demo("trade --live")
		got.requireError(t, cli.ExitFailed, "does not list this key")
		assert.NotContains(t, got.stderr, another)
		offline(t, "trade "+another).requireError(t, cli.ExitUsage, "unexpected argument [hidden]")
	})
}

func TestHelpAndVersionRunNothing(t *testing.T) {
	for line, want := range map[string]string{"--version": "demo " + cli.Version() + "\n", "--help": "storm", "trade --help": "--readers", "watch -h": "--url"} {
		got := offline(t, line)
		assert.Zero(t, got.code)
		assert.Contains(t, got.stdout, want)
		assert.Empty(t, got.stderr)
	}
}

// servedSim is a running "demo sim", and what it has printed for its user to copy.
type servedSim struct {
	url   string
	env   []string
	trade string // the flags that it suggests for "demo trade"
	rest  io.Reader
	code  chan int
}

// serveSim runs "demo sim" until ctx ends.
func serveSim(ctx context.Context, flags string) servedSim {
	printed, stdout := io.Pipe()
	s := servedSim{rest: printed, code: make(chan int, 1)}
	go func() {
		defer stdout.Close()
		s.code <- run(ctx, strings.Fields("sim "+flags), newConsole(stdout, io.Discard))
	}()
	for lines := bufio.NewScanner(printed); lines.Scan() && !strings.Contains(lines.Text(), "gateway"); {
		if setting, ok := strings.CutPrefix(lines.Text(), "export "); ok {
			s.env = append(s.env, setting)
		} else if flags, ok := strings.CutPrefix(lines.Text(), "go run ./cmd/demo trade"); ok {
			s.trade, s.url = flags, strings.Fields(flags)[1]
		}
	}
	return s
}

// finish returns the counts that it prints once its context has ended.
func (s servedSim) finish(t *testing.T) string {
	counts, err := io.ReadAll(s.rest)
	require.NoError(t, err)
	assert.Zero(t, <-s.code)
	return string(counts)
}

func TestSimPrintsCredentialsThatTradeAndCountsWhatArrived(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	served := serveSim(ctx, "--listen 127.0.0.1:0 --jitter 0s --tier plus --chain-id 7")
	require.NotEmpty(t, served.trade)
	for _, setting := range served.env {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}

	got := execute(t.Context(), nil, strings.Fields("trade"+served.trade+" --for 2s --json")...)
	require.Zero(t, got.code, got.stderr)
	assert.Positive(t, got.report(t).Accepted)
	interrupt()
	assert.Regexp(t, `accepted +[1-9]\d* transactions\nthrottled +0\nbad nonces +0\n$`, served.finish(t))
}
