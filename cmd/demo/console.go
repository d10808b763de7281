package main

import (
	"context"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/term"
	"github.com/rs/zerolog"
)

const (
	redrawEvery = 100 * time.Millisecond
	statusEvery = 5 * time.Second
)

// console is the world outside a command.
type console struct {
	stdout, stderr io.Writer
	log            zerolog.Logger
	// terminal means that a person is watching both outputs, so that a live panel can be drawn.
	terminal bool
	// interrupt ends the command, as a signal would. A panel gets Ctrl-C as a key instead.
	interrupt context.CancelFunc
	// dial replaces the network, if it is set.
	dial func(ctx context.Context, network, address string) (net.Conn, error)

	drawing atomic.Pointer[tea.Program]
}

func newConsole(stdout, stderr io.Writer) *console {
	c := &console{stdout: zerolog.SyncWriter(stdout), stderr: zerolog.SyncWriter(stderr), terminal: isTerminal(stdout) && isTerminal(stderr)}
	if c.terminal {
		c.stdout = stdout // bubbletea needs the file itself
	}
	lines := zerolog.ConsoleWriter{Out: abovePanel{c, c.stderr}, NoColor: true, TimeFormat: time.TimeOnly}
	c.log = zerolog.New(lines).Level(zerolog.InfoLevel).With().Timestamp().Logger()
	return c
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(term.File)
	return ok && term.IsTerminal(file.Fd())
}

// abovePanel writes whole lines without disturbing a panel.
type abovePanel struct {
	con *console
	out io.Writer
}

func (w abovePanel) Write(lines []byte) (int, error) {
	if program := w.con.drawing.Load(); program != nil {
		program.Println(strings.TrimSuffix(string(lines), "\n"))
		return len(lines), nil
	}
	return w.out.Write(lines)
}

// show keeps a live panel on a terminal, and elsewhere calls status every few seconds, until stop is called.
func (c *console) show(draw func(width, height int) string, status func()) (stop func()) {
	var running sync.WaitGroup
	ctx, cancel := context.WithCancel(context.Background())
	running.Go(func() {
		if c.terminal {
			c.draw(ctx, draw)
		}
		for sleep(ctx, statusEvery) {
			status()
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

func (c *console) draw(ctx context.Context, draw func(width, height int) string) {
	program := tea.NewProgram(&panel{done: ctx.Done(), draw: draw, interrupt: c.interrupt},
		tea.WithOutput(c.stdout), tea.WithoutSignalHandler())
	c.drawing.Store(program)
	_, err := program.Run()
	c.drawing.Store(nil)
	if err != nil {
		c.log.Warn().Err(err).Msg("cannot draw on this terminal")
	}
}

// panel redraws itself until it is done, and then leaves nothing on the screen.
type panel struct {
	done      <-chan struct{}
	draw      func(width, height int) string
	interrupt func()

	size    tea.WindowSizeMsg
	content string
}

type (
	redraw struct{}
	finish struct{}
)

func (p *panel) Init() tea.Cmd { return p.next }

func (p *panel) next() tea.Msg {
	select {
	case <-time.After(redrawEvery):
		return redraw{}
	case <-p.done:
		return finish{}
	}
}

func (p *panel) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		p.size = msg
	case tea.KeyPressMsg:
		if key := msg.String(); key == "ctrl+c" || key == "q" {
			p.interrupt()
		}
	case redraw:
		p.content = p.draw(p.size.Width, p.size.Height)
		return p, p.next
	case finish:
		p.content = ""
		return p, tea.Quit
	}
	return p, nil
}

func (p *panel) View() tea.View { return tea.NewView(p.content) }

// sleep reports whether ctx outlasted d.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
