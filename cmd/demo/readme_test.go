//go:build unix

package main

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheReadmeShowsTheBotAsItIs(t *testing.T) {
	readme, err := os.ReadFile("../../README.md")
	require.NoError(t, err)
	source, err := os.ReadFile("../../examples/bot/main.go")
	require.NoError(t, err)
	_, functions, found := strings.Cut(string(source), "\nfunc main() {")
	require.True(t, found)
	assert.Contains(t, string(readme), "```go\nfunc main() {"+functions+"```\n")
}

func TestTheReadmesBotRunsOnTheSimulatorAndEndsCleanlyOnCtrlC(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds the bot")
	}
	t.Parallel()
	program := filepath.Join(t.TempDir(), "bot")
	out, err := exec.Command("go", "build", "-buildvcs=false", "-o", program, "../../examples/bot").CombinedOutput()
	require.NoError(t, err, "%s", out)

	ctx, stop := context.WithTimeout(t.Context(), 2*time.Minute)
	defer stop()
	sim := serveSim(ctx, "--listen 127.0.0.1:0")
	bot := exec.CommandContext(ctx, program, "-url", sim.url)
	var stderr strings.Builder
	bot.Env, bot.Stderr = append(os.Environ(), sim.env...), &stderr
	printed, err := bot.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, bot.Start())

	lines := bufio.NewReader(printed)
	first, _ := lines.ReadString('\n')
	assert.Regexp(t, `^sent  buy 0\.01 at \d`, first)
	_ = bot.Process.Signal(os.Interrupt) // Wait reports a bot that has gone already
	rest, _ := io.ReadAll(lines)
	assert.NoError(t, bot.Wait())
	assert.Empty(t, stderr.String())
	assert.Regexp(t, `^ended buy 0\.01 at .*, canceled\)\n$`, string(rest))

	stop()
	assert.Contains(t, sim.finish(t), "accepted    2 transactions\nthrottled   0\n", "the order and its cancel")
}
