package main

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/venue/lighter/lightertest"
)

// asGateway makes the test binary run main, so that tests drive the real command.
const asGateway = "RUN_AS_GATEWAY"

func TestMain(m *testing.M) {
	if os.Getenv(asGateway) != "" {
		main()
		return
	}
	m.Run()
}

func command(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env = []string{asGateway + "=1"}
	return cmd
}

func startVenue(t *testing.T, config lightertest.Config) *lightertest.Venue {
	config.Listen = "127.0.0.1:0"
	return lightertest.Start(t, config)
}

// gateway is a running command.
type gateway struct {
	t   *testing.T
	cmd *exec.Cmd
	url string
	log chan logLine
}

type logLine struct{ Message, Address, Error string }

func start(t *testing.T, cmd *exec.Cmd, venue *lightertest.Venue) *gateway {
	cmd.Args = append(cmd.Args, "--upstream", venue.URL(), "--listen", "127.0.0.1:0")
	stderr, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test's context has killed it
	g := &gateway{t: t, cmd: cmd, log: make(chan logLine, 1000)}
	go func() {
		defer close(g.log)
		for lines := bufio.NewScanner(stderr); lines.Scan(); {
			line := logLine{Error: lines.Text()}
			_ = json.Unmarshal(lines.Bytes(), &line)
			g.log <- line
		}
	}()
	g.url = "http://" + g.await("listening").Address
	return g
}

func (g *gateway) await(message string) (line logLine) {
	for line = range g.log {
		if line.Message == message {
			return line
		}
	}
	g.t.Fatalf("the gateway ended without logging %q: %s", message, line.Error)
	return line
}

func (g *gateway) do(method, path string) (int, string) {
	req, err := http.NewRequest(method, g.url+path, nil)
	require.NoError(g.t, err)
	resp, err := http.DefaultClient.Do(req)
	require.NoError(g.t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	require.NoError(g.t, err)
	return resp.StatusCode, string(body)
}

func (g *gateway) stop() {
	require.NoError(g.t, g.cmd.Process.Signal(syscall.SIGTERM))
	g.await("stopped")
	require.NoError(g.t, g.cmd.Wait())
}

// save writes settings as a Windows editor does, with a byte-order mark and CRLF.
func save(t *testing.T, path, text string) string {
	if path == "" {
		path = filepath.Join(t.TempDir(), "gateway.toml")
	}
	require.NoError(t, os.WriteFile(path, []byte("\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")), 0o600))
	return path
}
