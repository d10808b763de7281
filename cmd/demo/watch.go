package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"charm.land/lipgloss/v2"
	"github.com/shopspring/decimal"

	"github.com/paceline/paceline/feed"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/venue/lighter"
)

const (
	watchDepth  = 8
	columnWidth = 26
	stampFormat = "15:04:05.000"
)

type watchCmd struct {
	venueFlags
	Symbols []string `arg:"" name:"symbol" help:"A market's symbol, such as ETH, or its id."`
}

func (c *watchCmd) Run(ctx context.Context, con *console) error {
	t, err := c.open(ctx, con, "", simulated(defaultMarkets, 0))
	if err != nil {
		return err
	}
	defer t.close()
	client, err := t.connect(ctx)
	if err != nil {
		return err
	}
	defer client.Close()

	var markets []model.Market
	for _, symbol := range c.Symbols {
		m, err := findMarket(client, symbol)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(markets, func(listed model.Market) bool { return listed.ID == m.ID }) {
			markets = append(markets, m)
		}
	}
	var (
		columns   []*column
		following sync.WaitGroup
	)
	for _, m := range markets {
		col := &column{con: con, market: m, book: client.Feed.Book(m, feed.Depth(watchDepth))}
		trades := client.Feed.Trades(m)
		columns = append(columns, col)
		following.Go(func() { col.followBook(ctx) })
		following.Go(func() { col.followTrades(ctx, trades) })
	}
	defer con.show(func(width, height int) string { return drawColumns(columns, width, height) }, func() {})()
	following.Wait()
	if ctx.Err() == nil {
		return errors.New("the venue refused every subscription")
	}
	return nil
}

func findMarket(client *lighter.Client, symbol string) (model.Market, error) {
	m, err := client.Market(symbol)
	if id, notID := strconv.ParseInt(symbol, 10, 64); err != nil && notID == nil {
		return client.MarketByID(model.MarketID(id))
	}
	return m, err
}

// column is one watched market. Off a terminal it prints a line for each event instead of being drawn.
type column struct {
	con    *console
	market model.Market
	book   *feed.Latest[feed.Book]

	mu     sync.Mutex
	trades []feed.Trade // newest first
}

func (c *column) followBook(ctx context.Context) {
	var shown string
	for book, err := range c.book.Updates(ctx) {
		top := "bid " + c.best(book.Bids) + "  ask " + c.best(book.Asks)
		if err != nil {
			top = fmt.Sprint("book not current: ", err)
		}
		if top != shown {
			c.print(time.Now(), top)
		}
		shown = top
	}
}

func (c *column) followTrades(ctx context.Context, trades *feed.Stream[feed.Trade]) {
	for trade, err := range trades.Updates(ctx) {
		if err != nil {
			c.print(time.Now(), fmt.Sprint("trades may be missing: ", err))
			continue
		}
		c.print(trade.Time, fmt.Sprint(trade.Taker, " ", c.size(trade.Size()), " at ", c.price(trade.Price())))
		c.mu.Lock()
		c.trades = append([]feed.Trade{trade}, c.trades[:min(len(c.trades), watchDepth-1)]...)
		c.mu.Unlock()
	}
}

func (c *column) print(at time.Time, event string) {
	if !c.con.terminal {
		fmt.Fprintln(c.con.stdout, at.Local().Format(stampFormat), c.market.Symbol, event)
	}
}

func (c *column) price(d decimal.Decimal) string { return d.StringFixed(int32(c.market.PriceDecimals)) }
func (c *column) size(d decimal.Decimal) string  { return d.StringFixed(int32(c.market.SizeDecimals)) }

func (c *column) best(side feed.Side) string {
	if level, ok := side.Best(); ok {
		return c.size(level.Size) + " at " + c.price(level.Price)
	}
	return "none"
}

// draw returns the market's asks, bids and trades, with depth lines for each.
func (c *column) draw(depth int) string {
	row := func(side model.Side, price, size decimal.Decimal) string {
		style := good
		if side == model.Sell {
			style = bad
		}
		return style.Render(fmt.Sprintf("%11s", c.price(price))) + fmt.Sprintf(" %12s", c.size(size))
	}
	levels := func(side model.Side, of feed.Side) []string {
		rows := make([]string, depth)
		for i, level := range of.Levels() {
			if i < depth {
				rows[i] = row(side, level.Price, level.Size)
			}
		}
		return rows
	}
	book, _ := c.book.Current() // empty unless it is live, which the title says
	asks, trades := levels(model.Sell, book.Asks), make([]string, depth)
	slices.Reverse(asks)
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, trade := range c.trades[:min(depth, len(c.trades))] {
		trades[i] = row(trade.Taker, trade.Price(), trade.Size())
	}
	title := heading.Render(c.market.Symbol) + " " + faint.Render(c.book.Status().State.String())
	lines := slices.Concat([]string{title}, asks, levels(model.Buy, book.Bids), []string{faint.Render("trades")}, trades)
	return lipgloss.NewStyle().Width(columnWidth).Render(strings.Join(lines, "\n"))
}

// drawColumns lays the markets out in rows, as deep as the screen allows.
func drawColumns(columns []*column, width, height int) string {
	const sections, titles = 3, 3 // lines of each, the gap above included
	across := max(width/columnWidth, 1)
	down := (len(columns) + across - 1) / across
	depth := min(max(((height-2)/down-titles)/sections, 1), watchDepth)
	var b strings.Builder
	for row := range slices.Chunk(columns, across) {
		var drawn []string
		for _, c := range row {
			drawn = append(drawn, c.draw(depth))
		}
		b.WriteString("\n" + lipgloss.JoinHorizontal(lipgloss.Top, drawn...) + "\n")
	}
	return b.String()
}
