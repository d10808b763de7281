package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"github.com/paceline/paceline/bench/internal/measure"
	"github.com/paceline/paceline/bench/internal/report"
	"github.com/paceline/paceline/model"
)

// decode races model.Unmarshal, which the feed calls for these channels, against the JSON libraries.
func (b *bench) decode() error {
	byID := func(row reflect.Type) reflect.Type { return reflect.MapOf(reflect.TypeFor[string](), row) }
	listsByID := func(row reflect.Type) reflect.Type { return byID(reflect.SliceOf(row)) }
	ticker, stats := reflect.TypeFor[model.Ticker](), reflect.TypeFor[model.MarketStats]()
	order, trade, position := reflect.TypeFor[model.Order](), reflect.TypeFor[model.Trade](), reflect.TypeFor[model.Position]()

	for _, c := range []decodeCase{
		{"Ticker", "ticker", 1, ticker, plainType(ticker)},
		{"Stats", "market_stats", 1, reflect.SliceOf(stats), plainType(stats)},
		{"AllStats", "market_stats", 100, reflect.SliceOf(stats), byID(plainType(stats))},
		{"Orders", "orders", 1, reflect.SliceOf(order), listsByID(plainType(order))},
		{"Orders", "orders", 10, reflect.SliceOf(order), listsByID(plainType(order))},
		{"Fills", "trades", 1, reflect.SliceOf(trade), listsByID(plainType(trade))},
		{"Fills", "trades", 10, reflect.SliceOf(trade), listsByID(plainType(trade))},
		{"Positions", "positions", 1, reflect.SliceOf(position), byID(plainType(position))},
		{"Positions", "positions", 10, reflect.SliceOf(position), byID(plainType(position))},
	} {
		b.part(fmt.Sprint(strings.ToLower(c.stream), "-", c.rows), func() error { return b.decodeRace(c) })
	}
	return nil
}

// decodeCase is a frame of one stream, and the types that each side decodes the value of its key into.
type decodeCase struct {
	stream, key  string
	rows         int
	ours, theirs reflect.Type
}

func (b *bench) decodeRace(c decodeCase) error {
	frame := []byte(withSerial(streamNamed(c.stream).frame(c.rows), 1))

	// Each side reuses its target, which spares the peers their maps.
	target := func(t reflect.Type) any {
		return reflect.New(reflect.StructOf([]reflect.StructField{{Name: "Value", Type: t, Tag: reflect.StructTag(fmt.Sprintf("json:%q", c.key))}})).Interface()
	}
	ours := target(c.ours)
	loops := []measure.Loop{measure.Try(func() error { return model.Unmarshal(frame, ours) })}
	if err := loops[0](1); err != nil {
		return err
	}
	peers := decoders[:2] // encoding/json is far behind both
	for _, peer := range peers {
		theirs, again := target(c.theirs), target(c.ours)
		if err := peer.unmarshal(frame, theirs); err != nil {
			return fmt.Errorf("%s: %w", peer.name, err)
		}
		// What the peer read must give our values, once it is written out and read as ours.
		written, err := json.Marshal(theirs)
		if err := errors.Join(err, model.Unmarshal(written, again)); err != nil || fmt.Sprint(again) != fmt.Sprint(ours) {
			return errors.Join(err, measure.ErrWrongResult)
		}
		loops = append(loops, measure.Try(func() error { return peer.unmarshal(frame, theirs) }))
	}
	t, err := measure.Race{Total: b.raceTime / 2, Round: time.Millisecond}.Run(b.ctx, loops...)
	if err != nil {
		return err
	}
	work := c.stream + " frame to values"
	if c.rows > 1 {
		work += fmt.Sprintf(", %d rows", c.rows)
	}
	fastest := 0
	for i := range peers {
		if t[1+i].Median() < t[1+fastest].Median() {
			fastest = i
		}
	}
	b.Add(report.Faster(work, t[0], peers[fastest].name, t[1+fastest]).AtLeast(2))
	return nil
}

// plainType returns a noun as a plain client would declare it: the same fields and tags, with no
// methods, times as integers, and as strings the ids that the venue quotes.
func plainType(t reflect.Type) reflect.Type {
	switch {
	case t == reflect.TypeFor[time.Time]():
		return reflect.TypeFor[int64]()
	case t.Kind() != reflect.Struct || t == reflect.TypeFor[decimal.Decimal]():
		return t
	}
	var fields []reflect.StructField
	for _, f := range reflect.VisibleFields(t) {
		if f.Anonymous {
			continue
		}
		field := reflect.StructField{Name: f.Name, Type: plainType(f.Type), Tag: f.Tag}
		if strings.Contains(string(f.Tag), "_order_id_") {
			field.Type = reflect.TypeFor[string]()
		}
		fields = append(fields, field)
	}
	return reflect.StructOf(fields)
}
