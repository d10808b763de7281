// Package redistest runs a real Redis server for a test, on a free loopback port.
package redistest

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"
)

const startLimit = 20 * time.Second

// Server is one redis-server process. It saves nothing unless told to, and ends with the test.
type Server struct {
	tb     testing.TB
	args   []string
	first  []string // before the common arguments
	ready  string   // what its log says once it listens
	dir    string
	port   int
	cmd    *exec.Cmd // nil while it is stopped
	exited chan struct{}
}

// Start starts a server with any further arguments. Without redis-server on the PATH it skips the
// test, or fails it if the environment has CI=true.
func Start(tb testing.TB, args ...string) *Server {
	tb.Helper()
	return start(&Server{tb: tb, args: args, ready: "Ready to accept connections"})
}

// StartSentinel starts a Sentinel that watches a master under a name, and alone decides to fail it
// over after a second's silence.
func StartSentinel(tb testing.TB, name string, master *Server) *Server {
	tb.Helper()
	file := filepath.Join(tb.TempDir(), "sentinel.conf")
	config := fmt.Sprintf("sentinel monitor %[1]s 127.0.0.1 %d 1\nsentinel down-after-milliseconds %[1]s 1000\n", name, master.port)
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		tb.Fatal(err)
	}
	return start(&Server{tb: tb, first: []string{file, "--sentinel"}, ready: "+monitor"})
}

func start(s *Server) *Server {
	tb := s.tb
	tb.Helper()
	if _, err := exec.LookPath("redis-server"); err != nil {
		if os.Getenv("CI") == "true" {
			tb.Fatal("redis-server is not installed, and CI requires it")
		}
		tb.Skip("redis-server is not installed")
	}
	s.dir = tb.TempDir()
	tb.Cleanup(s.Kill)
	var log []byte
	for range 5 { // another process may take the port first
		s.port = FreePort(tb)
		log = s.launch()
		if log == nil {
			return s
		}
	}
	tb.Fatalf("redis-server did not start:\n%s", log)
	return nil
}

// FreePort returns a loopback port that was free a moment ago.
func FreePort(tb testing.TB) int {
	tb.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	defer l.Close()
	return l.Addr().(*net.TCPAddr).Port
}

// Addr returns the server's host and port.
func (s *Server) Addr() string { return "127.0.0.1:" + strconv.Itoa(s.port) }

// URL returns the server's URL, without a password.
func (s *Server) URL() string { return "redis://" + s.Addr() }

// Kill ends the server at once, as a crash would.
func (s *Server) Kill() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill() // it may have exited already
		<-s.exited
		s.cmd = nil
	}
}

// Restart kills the server if it runs, and starts it on the same port with only what it had saved.
func (s *Server) Restart() {
	s.tb.Helper()
	s.Kill()
	if log := s.launch(); log != nil {
		s.tb.Fatalf("redis-server did not restart:\n%s", log)
	}
}

// launch returns nil once the server is ready, or else its log. The log is what says so, because
// whoever answers on the port may be someone else.
func (s *Server) launch() []byte {
	s.tb.Helper()
	logFile := filepath.Join(s.dir, "log")
	_ = os.Remove(logFile) // there is none the first time
	args := []string{"--bind", "127.0.0.1", "--port", strconv.Itoa(s.port), "--dir", s.dir, "--logfile", logFile, "--save", ""}
	cmd, exited := exec.Command("redis-server", slices.Concat(s.first, args, s.args)...), make(chan struct{})
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	if err := cmd.Start(); err != nil {
		s.tb.Fatal(err)
	}
	s.cmd, s.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // it ends by being killed
		close(exited)
	}()
	for limit := time.After(startLimit); ; {
		log, _ := os.ReadFile(logFile)
		if bytes.Contains(log, []byte(s.ready)) {
			return nil
		}
		select {
		case <-time.After(5 * time.Millisecond):
			continue
		case <-exited:
		case <-limit:
		}
		s.Kill()
		log, _ = os.ReadFile(logFile)
		return append(append(log, stderr.Bytes()...), '\n')
	}
}
