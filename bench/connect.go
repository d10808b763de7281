package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/paceline/paceline/bench/internal/measure"
	"github.com/paceline/paceline/bench/internal/report"
	"github.com/paceline/paceline/feed"
	"github.com/paceline/paceline/venue/lighter"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

func (b *bench) connect() error {
	return errors.Join(b.connecting("Connect and Close", false), b.connecting("Connect and Close, with credentials", true))
}

func (b *bench) connecting(work string, trades bool) error {
	var venues closers
	defer venues.close()
	return b.grow(work, 100, "markets", func(markets int) (measure.Loop, error) {
		venue, err := roomyVenue(sim.Config{Markets: sim.Perps(markets)})
		if err != nil {
			return nil, err
		}
		venues = append(venues, venue.Close)
		return measure.Try(func() error {
			c, err := connectTo(b.ctx, venue, lighter.Config{}, trades)
			if err != nil {
				return err
			}
			return counted(len(c.Markets.List()), markets, c.Close())
		}), nil
	})
}

func (b *bench) memory() error { return errors.Join(b.liveBooks(50), b.liveBooks(500)) }

// liveBooks reports the heap that a client with 1,000 books frees when it closes. The simulator is
// on loopback, and keeps its own books.
func (b *bench) liveBooks(depth int) error {
	const count = 1000
	venue, err := roomyVenue(sim.Config{Listen: anyLoopbackPort, Markets: sim.Perps(count), Depth: depth, Buffer: 64 << 20})
	if err != nil {
		return err
	}
	defer venue.Close()
	held, err := b.heapWithBooks(venue, depth)
	if err != nil {
		return err
	}
	time.Sleep(2 * time.Second) // the runtime drops stopped timers late, and they point at the client
	held -= measure.Heap()
	const levelBytes = 16
	if held < count*2*levelBytes*float64(depth) {
		return fmt.Errorf("closing freed only %s, which cannot be all of the books", report.Bytes(held))
	}
	b.Add(report.Row{
		Work: fmt.Sprintf("1,000 live books of %s levels", report.Count(2*depth)),
		Ours: report.Bytes(held), Result: report.Bytes(held/float64(count*2*depth)) + " a level",
	})
	return nil
}

func (b *bench) heapWithBooks(venue *sim.Venue, depth int) (float64, error) {
	c, err := connectTo(b.ctx, venue, lighter.Config{}, false)
	if err != nil {
		return 0, err
	}
	defer c.Close()
	var books []*feed.Latest[feed.Book]
	for _, m := range c.Markets.List() {
		books = append(books, c.Feed.Book(m))
	}
	for _, stream := range books {
		if err := stream.WaitLive(b.ctx); err != nil {
			return 0, err
		}
		book, err := stream.Current()
		if err := counted(book.Bids.Len()+book.Asks.Len(), 2*depth, err); err != nil {
			return 0, err
		}
	}
	return measure.Heap(), nil
}
