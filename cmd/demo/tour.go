package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"charm.land/lipgloss/v2"
	"github.com/rs/zerolog"

	"github.com/paceline/paceline/venue/lighter"
	"github.com/paceline/paceline/venue/lighter/lightertest"
)

const (
	tourSubs    = 70 // more than may be in flight, and few enough to subscribe twice in half a minute
	tourTrading = 3 * time.Second
	tourLimit   = 42 * time.Second
)

type tourCmd struct{}

func (tourCmd) Run(ctx context.Context, con *console) error {
	config := simulated(tourSubs/2, 0)
	config.AckMax = 3 * time.Second
	return runTour(ctx, con, config)
}

// tour gives the same work to paceline and to an unpaced client, each on a venue of its own.
// Every figure that it compares is the venue's own count.
type tour struct {
	out            io.Writer
	began          time.Time
	client         *lighter.Client
	paced, unpaced *lightertest.Venue
	results        []result
}

// result is one line of the summary.
type result struct {
	what           string
	paced, unpaced int
}

func runTour(ctx context.Context, con *console, config lightertest.Config) error {
	ctx, cancel := context.WithTimeout(ctx, tourLimit)
	defer cancel()
	t := &tour{out: abovePanel{con, con.stdout}, began: time.Now()}
	target, err := venueFlags{}.open(ctx, con, "", config)
	if err != nil {
		return err
	}
	defer target.close()
	target.Logger = new(zerolog.Nop()) // the tour tells of the outage itself
	if t.unpaced, err = lightertest.New(config); err != nil {
		return err
	}
	defer t.unpaced.Close()
	if err = target.signIn(); err != nil {
		return err
	}
	if t.client, err = target.connect(ctx); err != nil {
		return err
	}
	defer t.client.Close()
	t.paced = target.sim

	fmt.Fprint(t.out, "Two simulated Lighter venues, with the published limits, in real time.\n",
		"Paceline has one. A client that does not pace itself has the other.\n\n")
	stop := con.show(t.draw, t.status)
	err = t.play(ctx, target)
	stop()
	t.summarise()
	if refused := refusals(t.paced); refused > 0 {
		return fmt.Errorf("paceline was refused %d times: %v", refused, t.paced.Stats().Refused)
	}
	return err
}

func (t *tour) play(ctx context.Context, target *target) error {
	var rival sync.WaitGroup
	defer rival.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	t.say("Storm: each asks for %d subscriptions at once.", tourSubs)
	rival.Go(func() { unpaced{t.unpaced}.follow(ctx) })
	subscribe(t.client, tourSubs)
	if err := t.awaitLive(ctx, "live after the storm"); err != nil {
		return err
	}

	t.say("Orders: each places and cancels for %v, on a limit of 40 a minute.", tourTrading)
	if err := t.trade(ctx, target); err != nil {
		return err
	}

	t.say("Cut: both venues drop every connection.")
	t.paced.CutSockets()
	t.unpaced.CutSockets()
	if err := t.awaitLive(ctx, "live after the cut"); err != nil {
		return err
	}
	t.record("orders left open", func(v *lightertest.Venue) int { return len(v.OpenOrders(v.Credentials().Account)) })
	return nil
}

// awaitLive waits until paceline and its venue agree that every subscription is live.
func (t *tour) awaitLive(ctx context.Context, what string) error {
	for sleep(ctx, redrawEvery) {
		if s := t.client.Feed.Summary(); live(t.paced) == tourSubs && s.Queued+s.Sent+s.Stale == 0 {
			t.status()
			t.record(fmt.Sprintf("%s, of %d", what, tourSubs), live)
			return nil
		}
	}
	return fmt.Errorf("only %d of %d subscriptions were %s: %w", live(t.paced), tourSubs, what, ctx.Err())
}

func (t *tour) trade(ctx context.Context, target *target) error {
	d, err := newDesk(ctx, t.client, target.Credentials.Account, target.Logger)
	if err != nil {
		return err
	}
	end := time.Now().Add(tourTrading)
	trading, cancel := context.WithDeadline(ctx, end)
	defer cancel()
	var rival sync.WaitGroup
	rival.Go(func() { err = unpaced{t.unpaced}.trade(trading) })
	d.run(ctx, end, 1, 0)
	rival.Wait()
	t.status()
	t.say("  Paceline holds back the minute's last few, so that a cancel fits.")
	t.record("transactions accepted", accepted)
	return cmp.Or(err, ctx.Err())
}

func (t *tour) record(what string, count func(*lightertest.Venue) int) {
	t.results = append(t.results, result{what, count(t.paced), count(t.unpaced)})
}

func (t *tour) say(format string, args ...any) {
	fmt.Fprintf(t.out, "%4.1fs  %s\n", time.Since(t.began).Seconds(), fmt.Sprintf(format, args...))
}

func (t *tour) status() {
	p, u := t.paced, t.unpaced
	t.say("  paceline %2d live %2d tx %d refused  |  unpaced %2d live %2d tx %3d refused",
		live(p), accepted(p), refusals(p), live(u), accepted(u), refusals(u))
}

func (t *tour) draw(width, _ int) string {
	title := func(name string, v *lightertest.Venue) string {
		return fmt.Sprintf("\n%s  %d transactions accepted, %s\n", heading.Render(name), accepted(v), refusedText(int64(refusals(v))))
	}
	return title("paceline", t.paced) + clientBars(width, t.client) +
		title("unpaced", t.unpaced) + bar(width, lipgloss.Green, "subscriptions live", int64(live(t.unpaced)), tourSubs, "")
}

func (t *tour) summarise() {
	t.record("requests refused", refusals)
	fmt.Fprintf(t.out, "\n%-34s %8s %8s\n", fmt.Sprintf("Counted by the venues, in %.1f s", time.Since(t.began).Seconds()), "paceline", "unpaced")
	for _, r := range t.results {
		fmt.Fprintf(t.out, "  %-32s %8d %8d\n", r.what, r.paced, r.unpaced)
	}
}

// live counts a venue's subscriptions to books and trades.
func live(v *lightertest.Venue) (n int) {
	for channel := range v.Subscriptions() {
		if strings.HasPrefix(channel, "order_book/") || strings.HasPrefix(channel, "trade/") {
			n++
		}
	}
	return n
}

func accepted(v *lightertest.Venue) int { return v.Stats().Accepted }

// refusals counts a venue's refusals, whatever their reason.
func refusals(v *lightertest.Venue) (n int) {
	for _, count := range v.Stats().Refused {
		n += count
	}
	return n
}
