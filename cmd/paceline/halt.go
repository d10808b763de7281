package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/feed"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/ratelimit/filelimit"
	"github.com/paceline/paceline/tx"
	"github.com/paceline/paceline/venue/lighter"
)

const (
	lookEvery = 20 * time.Millisecond
	// quietFor is how long the venue must show no order. A bot on the same key needs a moment to find
	// its nonce again, and would otherwise seem to have stopped.
	quietFor = 3 * time.Second
	// listEvery is how often the open orders are read while nothing else can vouch for them.
	listEvery = 2 * time.Second
	// readWait is how long a request may take before something else is tried.
	readWait = 5 * time.Second
	// outlastFor is how long new orders are cancelled before the operator is told to stop their source.
	outlastFor = 10 * time.Second
)

type haltCmd struct {
	venueFlags
	Timeout time.Duration `default:"2m" placeholder:"D" help:"How long to keep trying (${default})."`
}

func (c *haltCmd) Validate() error {
	if c.Timeout <= 0 {
		return errors.New("--timeout must be above zero")
	}
	return nil
}

func (c *haltCmd) Run(ctx context.Context, con *console) error {
	ctx, stop := context.WithTimeout(ctx, c.Timeout)
	defer stop()
	if err := c.halt(ctx, con); err != nil {
		return fmt.Errorf("not halted: %v", err) //nolint:errorlint // an interrupt must not pass for a clean end
	}
	return nil
}

func (c *haltCmd) halt(ctx context.Context, con *console) error {
	credentials, err := lighter.CredentialsFromEnv()
	if err != nil {
		return err
	}
	limits, err := c.openBudget(con, budget.Config{})
	if err != nil {
		return err
	}
	defer limits.Close()
	client, err := connect(ctx, lighter.Config{Env: c.env(), Credentials: credentials, Budget: limits, DialContext: con.dial}, con.stderr)
	if err != nil {
		return err
	}
	defer client.Close()

	h := &halting{client: client, account: credentials.Account, stderr: con.stderr, seen: map[orderID]bool{}, listedAt: time.Now()}
	h.stream = client.Feed.Orders(h.account)
	if err := h.run(ctx); err != nil {
		return err
	}
	fmt.Fprintf(con.stdout, "The venue shows no open orders: %d were open, and %d came later.\n", h.found, h.later)
	if others := c.otherSenders(limits, os.Getpid()); others != "" {
		fmt.Fprintf(con.stderr, "These have lately sent for this account, and may only be waiting for budget. Stop any that still runs: %s\n", others)
	}
	for _, p := range client.Positions() {
		fmt.Fprintf(con.stdout, "Position left open: %v %s\n", p.Size, p.Symbol)
	}
	return nil
}

// otherSenders names the machine's other processes that have spent the account's sends. A bot on
// Standard is mute for most of a minute, which is longer than a halt watches.
func (c *haltCmd) otherSenders(limits *budget.Budget, self int) string {
	dir, err := budget.StateDir(c.URL.Env.URL, budget.Config{})
	if err != nil {
		return ""
	}
	report, _ := filelimit.Read(dir) // without one, there is nobody to name
	ours := map[string]bool{}
	for _, u := range limits.Usage() {
		ours[u.Name] = strings.HasSuffix(u.Name, "/sends") || strings.HasSuffix(u.Name, "/transactions")
	}
	var names []string
	for _, p := range report.Processes {
		sent := slices.ContainsFunc(report.Limits, func(l filelimit.LimitReport) bool {
			return ours[l.Name] && slices.ContainsFunc(l.Spenders, func(s filelimit.Spender) bool { return s.PID == p.PID })
		})
		if sent && p.PID != self {
			names = append(names, processName(p))
		}
	}
	return strings.Join(names, ", ")
}

// halting is a halt that goes by what the venue shows. [tx.Trader.Halt] does not return while
// another program sends on its key, and knows nothing of orders that come after it has returned.
type halting struct {
	client  *lighter.Client
	account model.AccountIndex
	stream  *feed.Stream[feed.Event[model.Order]]
	stderr  io.Writer

	seen         map[orderID]bool // true for those that came later
	found, later int
	informed     bool      // the trader has had the whole list of open orders
	confirmed    bool      // the latest call of Halt has returned
	firstLater   time.Time // when the first later order came
	quietSince   time.Time // zero while there may be an order

	listedAt time.Time
	listErr  error
	// superseded are the trader's orders from before the latest list that could be read. Without a
	// stream that list has the last word on them, since the trader may never learn how they ended.
	superseded map[*tx.Order]bool
}

type orderID struct {
	market model.MarketID
	index  model.OrderIndex
}

func (h *halting) run(ctx context.Context) error {
	var calls sync.WaitGroup
	defer calls.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var call chan error // of Halt, while one is under way
	look := time.NewTicker(lookEvery)
	defer look.Stop()
	for {
		open, old := h.look(ctx)
		switch {
		case h.clear():
			return nil
		case open > 0 && old == 0 && time.Since(h.firstLater) >= outlastFor:
			return fmt.Errorf("orders keep coming: the first %d are gone, and %d came later. Stop the program that sends them, and run halt again",
				h.found, h.later)
		case call == nil && (open > 0 || !h.confirmed):
			result := make(chan error, 1)
			call, h.confirmed = result, false
			calls.Go(func() { result <- h.client.Halt(ctx) })
		}
		select {
		case <-look.C:
			if call == nil && ctx.Err() != nil {
				return h.unconfirmed(cmp.Or(h.listErr, ctx.Err()))
			}
		case err := <-call:
			call, h.confirmed = nil, true
			if err != nil {
				return h.unconfirmed(err)
			}
		}
	}
}

func (h *halting) unconfirmed(cause error) error {
	if n := len(h.client.OpenOrders()); n > 0 {
		return fmt.Errorf("%d orders may still be open: %w", n, cause)
	}
	return fmt.Errorf("orders may still be open: %w", cause)
}

// streaming reports whether the account's orders are coming over a socket.
func (h *halting) streaming() bool { return h.stream.Status().State == feed.Live }

// look counts the open orders, and those among them that were there at the start. A stream can be
// down, or silent without seeming so. The venue's list is therefore read too: all along while the
// stream is down, and always at the end of a quiet time.
func (h *halting) look(ctx context.Context) (open, old int) {
	var orders []model.Order
	if time.Since(h.listedAt) >= listEvery && (!h.streaming() || h.quietAt(time.Now())) {
		orders = h.list(ctx)
	}
	for _, o := range h.client.OpenOrders() {
		if h.streaming() || !h.superseded[o] {
			orders = append(orders, o.State())
		}
	}
	for _, o := range orders {
		if later := h.note(orderID{o.Market, o.Index}); !later {
			old++
		}
	}
	current := h.confirmed || h.streaming() || h.superseded != nil
	h.informed = h.informed || current
	if len(orders) > 0 || !current {
		h.quietSince = time.Time{}
	} else if h.quietSince.IsZero() {
		h.quietSince = time.Now()
	}
	return len(orders), old
}

func (h *halting) list(ctx context.Context) []model.Order {
	read, cancel := context.WithTimeout(budget.WithPriority(ctx, budget.Order), readWait)
	defer cancel()
	known := map[*tx.Order]bool{}
	for _, o := range h.client.OpenOrders() {
		known[o] = true
	}
	listed, err := h.client.REST.ActiveOrders(read, h.account, model.AllMarkets)
	if ctx.Err() != nil {
		return nil // which says nothing about the venue
	}
	if err == nil {
		h.superseded = known
	} else if h.listErr == nil && !h.streaming() {
		fmt.Fprintln(h.stderr, "The venue does not show its open orders yet:", err)
	}
	h.listedAt, h.listErr = time.Now(), err
	return listed
}

func (h *halting) quietAt(t time.Time) bool {
	return !h.quietSince.IsZero() && t.Sub(h.quietSince) >= quietFor
}

// clear reports whether the venue has shown no order for long enough. Orders under a field that we do
// not know would look like none, so if none was ever seen, the cancel-all must be confirmed too.
func (h *halting) clear() bool {
	return h.quietAt(h.listedAt) && (h.listErr == nil || h.streaming()) && (h.confirmed || len(h.seen) > 0)
}

// note counts an order the first time that it is seen, and reports whether it came later.
func (h *halting) note(id orderID) bool {
	if later, seen := h.seen[id]; seen {
		return later
	}
	h.seen[id] = h.informed
	if !h.informed {
		h.found++
	} else if h.later++; h.later == 1 {
		h.firstLater = time.Now()
		fmt.Fprintln(h.stderr, "Orders keep coming: another program is trading on this account. Stop it. Its orders are being cancelled meanwhile.")
	}
	return h.informed
}
