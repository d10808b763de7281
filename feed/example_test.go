package feed_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/feed"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/venue/lighter/lightertest"
)

// A recorder writes every frame as a line of JSON, with a line for each loss. Here it records a
// simulated book to a buffer, and builds the book again from that.
func Example_recorder() {
	venue, err := lightertest.New(lightertest.Config{BookRate: 100})
	if err != nil {
		log.Panic(err)
	}
	defer venue.Close()
	limits, err := budget.New(budget.Config{})
	if err != nil {
		log.Panic(err)
	}
	f, err := feed.New(feed.Config{URL: venue.StreamURL(), DialContext: venue.DialContext, Account: limits.Anonymous()})
	if err != nil {
		log.Panic(err)
	}
	defer f.Close()

	type line struct {
		At    time.Time `json:"at,omitzero"`
		Conn  int       `json:"conn,omitzero"`
		Frame string    `json:"frame,omitzero"` // a string, so that even a malformed frame is kept
		Loss  string    `json:"loss,omitzero"`
	}
	var file bytes.Buffer
	out := json.NewEncoder(&file)

	eth := model.Market{ID: 0, PriceDecimals: 2, SizeDecimals: 4} // a program gets this from its client
	tap := f.Tap()                                                // before subscribing, to catch the snapshot
	f.Book(eth)                                                   // a book, and not Raw, so that gaps are repaired
	lines := 0
	for record, err := range tap.Updates(context.Background()) {
		l := line{At: record.At, Conn: record.Conn, Frame: string(record.Data)}
		if err != nil {
			l.Loss = err.Error()
		}
		if err := out.Encode(l); err != nil {
			log.Panic(err)
		}
		if lines++; lines == 10 {
			break
		}
	}

	replay := feed.NewBookBuilder(eth)
	for in := json.NewDecoder(&file); in.More(); {
		var l line
		if err := in.Decode(&l); err != nil {
			log.Panic(err)
		}
		if l.Loss != "" {
			replay = feed.NewBookBuilder(eth) // stale until the next snapshot
		}
		_ = replay.Apply([]byte(l.Frame)) // Book gives the same error
	}
	book, err := replay.Book(5)
	fmt.Println(lines, "frames;", book.Bids.Len(), "bids and", book.Asks.Len(), "asks;", err)
	// Output: 10 frames; 5 bids and 5 asks; <nil>
}
