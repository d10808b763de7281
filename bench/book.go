package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/bytedance/sonic"
	goccy "github.com/goccy/go-json"

	"github.com/paceline/paceline/bench/internal/measure"
	"github.com/paceline/paceline/bench/internal/report"
	"github.com/paceline/paceline/feed"
)

var decoders = []struct {
	name      string
	unmarshal func([]byte, any) error
}{{"sonic", sonic.Unmarshal}, {"goccy/go-json", goccy.Unmarshal}, {"encoding/json", json.Unmarshal}}

func (b *bench) book() error {
	b.part("2", func() error { return b.bookOf(2, 2) })
	b.part("20", func() error { return b.bookOf(20, 3) })
	b.part("2000", func() error { return b.bookOf(2000, 3) })
	return nil
}

func (b *bench) bookOf(levels int, target float64) error {
	const depth, levelsInAll = 1000, 40_000 // too many for a branch predictor to learn
	work := fmt.Sprintf("Book frame to book, %s levels", report.Count(levels))
	writer := newBookWriter(depth)
	snapshot := writer.snapshot()
	updates := make([][]byte, min(levelsInAll/levels, 4000))
	respaced := make([][]byte, len(updates))
	for i := range updates {
		updates[i] = writer.update(levels)
		respaced[i] = bytes.ReplaceAll(updates[i], []byte(`":`), []byte(`": `))
	}
	ours, err := applying(snapshot, updates)
	general, generalErr := applying(snapshot, respaced)
	if err := errors.Join(err, generalErr); err != nil {
		return err
	}
	loops := []measure.Loop{ours, general}
	for _, d := range decoders {
		var f bookFrame // reused, which spares the peers its slices
		loops = append(loops, inTurn(updates, func(frame []byte) bool {
			return d.unmarshal(frame, &f) == nil && len(f.Book.Asks)+len(f.Book.Bids) == levels && f.Book.Asks[0].Price.IsPositive()
		}))
	}
	t, err := b.race(loops...)
	if err != nil {
		return err
	}
	for i, d := range decoders {
		b.Add(report.Faster(work, t[0], d.name, t[i+2]).AtLeast(target))
	}
	b.Add(report.Faster(work, t[0], "itself on another layout", t[1]))
	return b.noAllocs(work, ours)
}

// applying returns the loop of a builder over the updates, once one pass has given the right book.
func applying(snapshot []byte, updates [][]byte) (measure.Loop, error) {
	builder, want := feed.NewBookBuilder(ether), plainBook{}
	for _, frame := range append([][]byte{snapshot}, updates...) {
		var f bookFrame
		if err := errors.Join(builder.Apply(frame), json.Unmarshal(frame, &f)); err != nil {
			return nil, err
		}
		want.apply(&f)
	}
	if got, err := builder.Book(0); err != nil || !want.equals(got) {
		return nil, errors.Join(err, measure.ErrWrongResult)
	}
	return inTurn(updates, func(frame []byte) bool { return builder.Apply(frame) == nil }), nil
}
