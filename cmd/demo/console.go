package main

import (
	"context"
	"io"
	"net"
	"time"

	"github.com/rs/zerolog"
)

// console is the world outside a command.
type console struct {
	stdout, stderr io.Writer
	log            zerolog.Logger
	// dial replaces the network, if it is set.
	dial func(ctx context.Context, network, address string) (net.Conn, error)
}

func newConsole(stdout, stderr io.Writer) *console {
	c := &console{stdout: stdout, stderr: zerolog.SyncWriter(stderr)}
	lines := zerolog.ConsoleWriter{Out: c.stderr, NoColor: true, TimeFormat: time.TimeOnly}
	c.log = zerolog.New(lines).Level(zerolog.InfoLevel).With().Timestamp().Logger()
	return c
}

// sleep reports whether ctx outlasted d.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
