package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/paceline/paceline/bench/internal/measure"
	"github.com/paceline/paceline/bench/internal/report"
	"github.com/paceline/paceline/feed"
	"github.com/paceline/paceline/model"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

// stream is one type of stream, and how to make its frames.
type stream struct {
	name    string
	channel string // as a frame spells it
	payload string // with %s for the rows
	row     string // empty if a frame has no rows, and then the number of frames grows
	open    func(*feed.Feed) consumer
}

// consumer waits until its stream is live, and returns a function that reads the values of a number of rows.
type consumer func(context.Context) (read func(rows int) error, err error)

// consume returns the consumer of a stream, given how many rows are in a value.
func consume[T any](s *feed.Stream[T], rowsIn func(T) int) consumer {
	return func(ctx context.Context) (func(int) error, error) {
		if err := s.WaitLive(ctx); err != nil {
			return nil, err
		}
		snapshot, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
		defer cancel()
		for _, err := range s.Updates(snapshot) { // drops the snapshot
			if err != nil {
				return nil, err
			}
		}
		return func(want int) error { return readRows(s.Updates(ctx), want, rowsIn) }, nil
	}
}

// readRows reads values until they add up to exactly the wanted number of rows.
func readRows[T any](values iter.Seq2[T, error], want int, rowsIn func(T) int) error {
	for value, err := range values {
		if err != nil {
			return err
		}
		n := rowsIn(value)
		want -= n
		if want <= 0 || n == 0 {
			break
		}
	}
	if want != 0 {
		return measure.ErrWrongResult
	}
	return nil
}

func one[T any](T) int { return 1 }

func events[T any](s *feed.Stream[feed.Event[T]]) consumer {
	return consume(s, func(e feed.Event[T]) int { return len(e.Rows) })
}

func streamTypes(eth model.Market, account model.AccountIndex) []stream {
	own := func(name string) string { return fmt.Sprint(name, ":", account) }
	return []stream{
		{"Trades", "trade:0", `"liquidation_trades":[],"nonce":7,"trades":[%s]`, tradeRow,
			func(f *feed.Feed) consumer { return consume(f.Trades(eth), one) }},
		{"Ticker", "ticker:0", `"last_updated_at":1799000000654321,"nonce":9182390020,"ticker":` + tickerRow, "",
			func(f *feed.Feed) consumer { return consume(f.Ticker(eth).Stream, one) }},
		{"Stats", "market_stats:0", `"market_stats":` + strings.Replace(statsRow, "1ROW", "0", 1), "",
			func(f *feed.Feed) consumer { return consume(f.Stats(eth).Stream, one) }},
		{"AllStats", "market_stats:all", `"market_stats":{%s}`, `"1ROW":` + statsRow, func(f *feed.Feed) consumer {
			return consume(f.AllStats(model.Perp).Stream, func(all map[model.MarketID]model.MarketStats) int { return len(all) - 1 }) // less ETH
		}},
		{"Candles", "candle:0:1m", `"candles":[%s]`, candleRow,
			func(f *feed.Feed) consumer { return events(f.Candles(eth, model.Minute)) }},
		{"Height", "height", `"height":198321831`, "",
			func(f *feed.Feed) consumer { return consume(f.Height().Stream, one) }},
		{"Orders", own("account_all_orders"), `"orders":{"0":[%s]}`, orderRow,
			func(f *feed.Feed) consumer { return events(f.Orders(account)) }},
		{"Fills", own("account_all_trades"), `"trades":{"0":[%s]}`, tradeRow,
			func(f *feed.Feed) consumer { return events(f.Fills(account)) }},
		{"Positions", own("account_all_positions"), `"positions":{%s},"shares":[]`, positionRow,
			func(f *feed.Feed) consumer { return events(f.Positions(account)) }},
		{"Txs", own("account_tx"), `"txs":[%s]`, txRow,
			func(f *feed.Feed) consumer { return events(f.Txs(account)) }},
		{"Assets", own("account_all_assets"), `"assets":{%s}`, assetRow,
			func(f *feed.Feed) consumer { return events(f.Assets(account)) }},
		{"SpotEntries", own("account_spot_avg_entry_prices"), `"avg_entry_prices":{%s}`, entryRow,
			func(f *feed.Feed) consumer { return events(f.SpotEntries(account)) }},
		{"Notifications", own("notification"), `"notifs":[%s]`, noticeRow,
			func(f *feed.Feed) consumer { return events(f.Notifications(account)) }},
		{"UserStats", own("user_stats"), `"stats":{` + marginFigures + `,"cross_stats":{` + marginFigures + `},"total_stats":{` + marginFigures + `}}`, "",
			func(f *feed.Feed) consumer { return consume(f.UserStats(account).Stream, one) }},
		{"Account", own("account_all"), `"positions":{},"trades":{"0":[%s]}`, tradeRow, func(f *feed.Feed) consumer {
			return consume(f.Account(account), func(e feed.AccountEvent) int { return len(e.Trades) })
		}},
		{"Raw", "rfq", `"rfqs":[` + entryRow[7:] + `]`, "", func(f *feed.Feed) consumer { return consume(f.RFQ(), one) }},
	}
}

func (b *bench) streams() error {
	errs := []error{b.bookStreams()}
	for _, s := range streamTypes(ether, 100) {
		item := "rows a frame"
		if s.row == "" {
			item = "frames"
		}
		var rigs closers
		errs = append(errs, b.grow("Feed."+s.name, 10, item, func(size int) (measure.Loop, error) {
			deliver, err := openStream(b.ctx, &rigs, s.open)
			return s.loop(size, deliver), err
		}))
		rigs.close()
	}
	return errors.Join(errs...)
}

// frame returns an update with a number of rows, if the stream has rows. SERIAL is left in it.
func (s stream) frame(items int) string {
	name, _, _ := strings.Cut(s.channel, ":")
	frame := fmt.Sprintf(`{"channel":%q,%s,"timestamp":1799000000654,"type":"update/%s"}`, s.channel, s.payload, name)
	if s.row == "" {
		return rows(frame, 1, 1)
	}
	return fmt.Sprintf(frame, rows(s.row, 1, items))
}

// loop returns the loop whose operation delivers a number of items.
func (s stream) loop(items int, deliver delivery) measure.Loop {
	frame := s.frame(items)
	if s.row == "" {
		return measure.Try(func() error { return deliver(frame, 1) }).Times(items)
	}
	parts, serial := strings.Split(frame, "SERIAL"), 0
	return measure.Try(func() error {
		serial++
		return deliver(strings.Join(parts, withSerial("SERIAL", serial)), items)
	})
}

// bookStreams times updates of 20 levels, on a shallow book and a deep one.
func (b *bench) bookStreams() error {
	var rigs closers
	defer rigs.close()
	best := func(book feed.Book) int {
		_, ok := book.Bids.Best()
		return count(ok)
	}
	everyLevel := func(book feed.Book) int { return count(len(book.Bids.Ticks()) > 0 && len(book.Asks.Ticks()) > 0) }
	limited, err := b.bookLoop(&rigs, 2000, openBook(best, feed.Depth(10)))
	whole, wholeErr := b.bookLoop(&rigs, 2000, openBook(best))
	if err := errors.Join(err, wholeErr); err != nil {
		return err
	}
	t, err := b.longRace(whole, limited)
	if err != nil {
		return err
	}
	b.Add(report.Costlier("Feed.Book of 2,000 levels, a frame to its best bid", t[0], "with Depth(10)", t[1]).AtMost(1.5))

	grow := func(work string, read func(feed.Book) int, options ...feed.Option) error {
		return b.grow(work, 200, "levels held", func(levels int) (measure.Loop, error) {
			loop, err := b.bookLoop(&rigs, levels, openBook(read, options...))
			return loop.Times(levels), err
		})
	}
	return errors.Join(grow("Feed.Book, a frame, Depth(10)", best, feed.Depth(10)), grow("Feed.Book, a frame", best),
		grow("Feed.Book, a frame and all its Ticks", everyLevel))
}

func count(ok bool) int {
	if ok {
		return 1
	}
	return 0
}

// bookLoop returns the loop that sends an update to a book of a number of levels, and reads the result.
func (b *bench) bookLoop(rigs *closers, levels int, open func(*feed.Feed) consumer, adjust ...func(*feed.Config)) (measure.Loop, error) {
	deliver, err := openStream(b.ctx, rigs, open, adjust...)
	if err != nil {
		return nil, err
	}
	return bookUpdates(deliver, levels)
}

func openBook(read func(feed.Book) int, options ...feed.Option) func(*feed.Feed) consumer {
	return func(f *feed.Feed) consumer { return consume(f.Book(ether, options...).Stream, read) }
}

// bookUpdates delivers a snapshot of a number of levels, and returns the loop that delivers an update.
func bookUpdates(deliver delivery, levels int) (measure.Loop, error) {
	writer, updates := newBookWriter(levels/2), make([]string, 500)
	for i := range updates {
		updates[i] = string(writer.update(20))
	}
	return inTurn(updates, func(frame string) bool { return deliver(frame, 1) == nil }), deliver(string(writer.snapshot()), 1)
}

// delivery sends a frame from the venue, and reads its rows from the stream.
type delivery func(frame string, rows int) error

// openStream opens a stream on a feed and a simulator of its own, in memory.
func openStream(ctx context.Context, rigs *closers, open func(*feed.Feed) consumer, adjust ...func(*feed.Config)) (delivery, error) {
	shared, err := roomyBudget()
	if err != nil {
		return nil, err
	}
	venue, err := roomyVenue(sim.Config{Markets: sim.Perps(1)})
	if err != nil {
		return nil, err
	}
	*rigs = append(*rigs, venue.Close)
	config := feed.Config{
		URL: venue.StreamURL(), DialContext: venue.DialContext, Account: shared.Anonymous(),
		Token: fixedToken(venue.ReadOnlyToken(venue.Accounts()[0], 24*time.Hour)),
	}
	for _, change := range adjust {
		change(&config)
	}
	f, err := feed.New(config)
	if err != nil {
		return nil, err
	}
	*rigs = append(*rigs, f.Close)
	read, err := open(f)(ctx)
	if err != nil {
		return nil, err
	}
	for config.Redundant && f.Summary().Redundant == 0 && ctx.Err() == nil {
		time.Sleep(10 * time.Millisecond)
	}
	sockets := venue.Sockets()
	return func(frame string, rows int) error {
		sockets[0].Send(frame)
		err := read(rows)
		if len(sockets) > 1 { // the second copy leads next time, so that its work is waited for too
			sockets[1].Send(frame)
			slices.Reverse(sockets)
		}
		return err
	}, ctx.Err()
}

func streamNamed(name string) stream {
	all := streamTypes(ether, 100)
	return all[slices.IndexFunc(all, func(s stream) bool { return s.name == name })]
}
