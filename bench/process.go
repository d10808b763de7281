package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"sync/atomic"
	"time"
)

const anyLoopbackPort = "127.0.0.1:0"

// server is a child process that listens on loopback.
type server struct {
	addr   string
	stop   context.CancelFunc
	exited chan struct{}
}

// startServer runs a program with the arguments that make it listen on a free port, and waits until it does.
func startServer(ctx context.Context, program string, args func(host, port string) []string, env ...string) (*server, error) {
	probe, err := net.Listen("tcp", anyLoopbackPort)
	if err != nil {
		return nil, err
	}
	addr := probe.Addr().(*net.TCPAddr)
	_ = probe.Close() // it only found the port

	ctx, stop := context.WithCancel(ctx)
	s := &server{addr: addr.String(), stop: stop, exited: make(chan struct{})}
	var output bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args(addr.IP.String(), strconv.Itoa(addr.Port))...)
	cmd.Env = append([]string{}, env...) // so that no setting of the user's reaches it
	cmd.Stdout, cmd.Stderr = &output, &output
	go func() {
		defer close(s.exited)
		err = cmd.Run()
	}()
	for {
		select {
		case <-s.exited:
			stop()
			return nil, fmt.Errorf("%s did not listen: %w: %s", program, err, &output)
		case <-time.After(20 * time.Millisecond):
		}
		if conn, err := net.Dial("tcp", s.addr); err == nil {
			_ = conn.Close() // it only found the server
			return s, nil
		}
	}
}

// Close kills the process and waits for it.
func (s *server) Close() {
	s.stop()
	<-s.exited
}

// helper is this program as a child process, in one of its hidden roles.
type helper struct {
	input  io.Writer
	output io.Reader
}

// startHelper runs this program with the arguments. Closing its input ends it.
func startHelper(ctx context.Context, opened *closers, args ...string) (helper, error) {
	self, err := os.Executable()
	if err != nil {
		return helper{}, err
	}
	cmd := exec.CommandContext(ctx, self, args...)
	cmd.Stderr = os.Stderr
	input, inErr := cmd.StdinPipe()
	output, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return helper{}, err
	}
	*opened = append(*opened, func() {
		_ = input.Close()
		_ = cmd.Wait() // a failure has shown in its output
	})
	return helper{input, output}, nil
}

// occupyCores starts a spinning process for each core, and returns once all of them spin.
func occupyCores(ctx context.Context, opened *closers) error {
	for range runtime.NumCPU() {
		spinner, err := startHelper(ctx, opened, "--spin")
		if err == nil {
			_, err = fmt.Fscanln(spinner.output, new(string))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// spin keeps one core busy until the input ends.
func spin() {
	var ended atomic.Bool
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // an error ends it too
		ended.Store(true)
	}()
	for fmt.Println("spinning"); !ended.Load(); { //nolint:revive // the empty loop is the work
	}
}

// goTool runs the go command in a directory.
func goTool(ctx context.Context, dir string, args ...string) error {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("go %s: %w: %s", args[0], err, output)
	}
	return nil
}
