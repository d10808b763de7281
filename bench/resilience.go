package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"github.com/paceline/paceline/bench/internal/measure"
	"github.com/paceline/paceline/feed"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/rest"
)

// resilience times what the feed does against outages: second copies, missed fills and recordings.
func (b *bench) resilience() error {
	var rigs closers
	defer rigs.close()
	errs := []error{b.grow("Feed.Book, a frame on two sockets", 200, "levels held", func(levels int) (measure.Loop, error) {
		loop, err := b.redundantBook(&rigs, levels)
		return loop.Times(levels), err
	})}
	for _, name := range []string{"Trades", "Orders", "Fills", "Positions"} {
		s := streamNamed(name)
		errs = append(errs, b.grow("Feed."+name+" on two sockets", 10, "rows a frame", func(size int) (measure.Loop, error) {
			deliver, err := openStream(b.ctx, &rigs, s.open, redundant)
			return s.loop(size, deliver), err
		}))
	}
	return errors.Join(append(errs,
		b.grow("Feed.Fills, read from history", 300, "missed fills", func(n int) (measure.Loop, error) { return b.backfill(&rigs, n) }),
		b.grow("Feed.Book with a Recorder", 100, "frames", func(n int) (measure.Loop, error) {
			record, err := b.recording(&rigs, n)
			return measure.Try(func() error { return record(io.Discard) }), err
		}),
		b.grow("feed.Replay of a book", 1000, "frames", func(n int) (measure.Loop, error) { return b.replay(&rigs, n) }),
	)...)
}

func redundant(c *feed.Config) { c.Redundant = true }

// redundantBook returns the loop of an update on two sockets. Its nonce rises, or neither copy would be ahead.
func (b *bench) redundantBook(rigs *closers, levels int) (measure.Loop, error) {
	deliver, err := openStream(b.ctx, rigs, openBook(one, feed.Depth(10)), redundant)
	if err != nil {
		return nil, err
	}
	nonce, still := int64(stillNonce), strconv.Itoa(stillNonce)
	return bookUpdates(func(frame string, rows int) error {
		parts := strings.Split(frame, still) // around its nonce, and the one that it begins at
		nonce++
		return deliver(parts[0]+strconv.FormatInt(nonce, 10)+parts[1]+strconv.FormatInt(nonce-1, 10)+parts[2], rows)
	}, levels)
}

// backfill returns the loop of a stream that resumes n fills behind a history in memory.
func (b *bench) backfill(rigs *closers, n int) (measure.Loop, error) {
	history := make([]model.Trade, n+1) // newest first, down to the one that was stored
	for i := range history {
		history[i] = model.Trade{ID: model.TradeID(n + 1 - i), Price: decimal.New(2500, 0), Size: decimal.New(1, 0), Time: time.Now().Add(-time.Hour)}
	}
	read := func(context.Context, rest.TradeFilter) iter.Seq2[model.Trade, error] {
		return func(yield func(model.Trade, error) bool) {
			_ = slices.ContainsFunc(history, func(t model.Trade) bool { return !yield(t, nil) })
		}
	}
	var f *feed.Feed
	_, err := openStream(b.ctx, rigs, func(opened *feed.Feed) consumer {
		f = opened
		return events(f.Fills(100)) // keeps the channel subscribed
	}, func(c *feed.Config) { c.History = read })
	return measure.Try(func() error {
		fills, left := f.Fills(100, feed.After(1)), n
		defer fills.Close()
		for e, err := range fills.Updates(b.ctx) {
			left -= len(e.Rows)
			if err != nil || left == 0 {
				return err
			}
		}
		return measure.ErrWrongResult
	}), err
}

// recording returns a function that records n updates of a book, and returns once they are written.
func (b *bench) recording(rigs *closers, n int) (func(io.Writer) error, error) {
	var f *feed.Feed
	deliver, err := openStream(b.ctx, rigs, func(opened *feed.Feed) consumer {
		f = opened
		return consume(f.Book(ether, feed.Depth(10)).Stream, one)
	})
	if err != nil {
		return nil, err
	}
	update, err := bookUpdates(deliver, 200)
	return func(w io.Writer) error {
		recorder := f.Record(w)
		return errors.Join(update(n), recorder.Close())
	}, err
}

func (b *bench) replay(rigs *closers, n int) (measure.Loop, error) {
	var file bytes.Buffer
	record, err := b.recording(rigs, n)
	if err == nil {
		err = record(&file)
	}
	return measure.Try(func() error {
		return readRows(feed.Replay(bytes.NewReader(file.Bytes()), feed.Depth(10)), 1+n, one) // with the book as it stood
	}), err
}
