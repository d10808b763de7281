package feed

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"

	"github.com/go-faster/jx"

	"github.com/paceline/paceline/model"
)

const (
	recordingFormat  = "paceline-feed"
	recordingVersion = 1
	headerStart      = `{"format":"` + recordingFormat + `"`
)

// recordLine is one line of a recording: a header, a frame or an event.
type recordLine struct {
	Format  string `json:"format,omitzero"`
	Version int    `json:"version,omitzero"`

	At      time.Time `json:"at"`
	Channel string    `json:"channel,omitzero"`
	Copy    int       `json:"copy,omitzero"`

	Frame json.RawMessage `json:"frame,omitzero"`
	Text  string          `json:"text,omitzero"` // in place of a Frame that is not JSON

	Event     eventKind     `json:"event,omitzero"`
	Why       string        `json:"why,omitzero"`
	Market    *model.Market `json:"market,omitzero"`
	LastTrade tradePosition `json:"last_trade,omitzero"`

	// One of these is set in place of Frame. The recorder's goroutine encodes it, to keep that work off the
	// socket's reader.
	data []byte
	book *Book
}

type eventKind string

const (
	channelOpened eventKind = "open"     // with the Market of a book or of trades, and the LastTrade already delivered
	copyServing   eventKind = "serving"  // its snapshot came before this recording began
	copyJoined    eventKind = "joined"   // nothing is missing between it and the other copy
	copyLate      eventKind = "late"     // its socket is stale
	copyCurrent   eventKind = "current"  // its socket has caught up
	copyLost      eventKind = "lost"     // it brings nothing more before a snapshot
	linesDropped  eventKind = "overflow" // the writer was too slow, and a header follows
)

// appendLine encodes the line at the end of a buffer.
func (e recordLine) appendLine(line *bytes.Buffer) error {
	if e.book != nil {
		e.data = snapshotFrame(e.book)
	}
	var verbatim []byte // encoding/json would check it again, which takes longer than all the rest
	switch {
	case e.data == nil:
	case !jx.Valid(e.data):
		e.Text = string(e.data)
	case bytes.IndexByte(e.data, '\n') >= 0 || bytes.IndexByte(e.data, '\r') >= 0:
		e.Frame = e.data // encoding/json removes the line breaks
	default:
		verbatim = e.data
	}
	out := json.NewEncoder(line)
	out.SetEscapeHTML(false)
	if err := out.Encode(e); err != nil || verbatim == nil {
		return err
	}
	line.Truncate(line.Len() - len("}\n"))
	line.WriteString(`,"frame":`)
	line.Write(verbatim)
	line.WriteString("}\n")
	return nil
}

func (e recordLine) frame() []byte {
	if e.Text != "" {
		return []byte(e.Text)
	}
	return e.Frame
}

// snapshotFrame writes a book as the venue would send it.
func snapshotFrame(b *Book) []byte {
	asks, _ := b.Asks.MarshalJSON() // decimals always marshal
	bids, _ := b.Bids.MarshalJSON()
	var updatedAt int64
	if !b.UpdatedAt.IsZero() {
		updatedAt = b.UpdatedAt.UnixMicro()
	}
	return fmt.Appendf(nil, `{"channel":"order_book:%d","order_book":{"asks":%s,"bids":%s,"nonce":%d,"last_updated_at":%d},"type":"subscribed/order_book"}`,
		b.Market.ID, asks, bids, b.Nonce, updatedAt)
}

// headerIn returns the header that ends a line, or nil. A recording that is appended to a torn one
// begins in the middle of a line.
func headerIn(line []byte) []byte {
	if i := bytes.LastIndex(line, []byte(headerStart)); i >= 0 {
		return line[i:]
	}
	return nil
}
