package feed

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"strings"
	"time"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/ws"
)

// What [Replay] yields about a recording itself.
var (
	// ErrBadLine marks a line that cannot be read, such as the last one before a crash. The replay goes on.
	ErrBadLine = errors.New("bad line in the recording")
	// ErrNotRecording ends the replay of a file that is not a recording, or is of a newer version.
	ErrNotRecording = errors.New("not a recording that this version can read")
)

// Played is one value of a replay. Unless it comes with an error, one of its last three fields is set.
type Played struct {
	At      time.Time
	Channel string // as a request spells it; empty if an error concerns the whole recording

	Book  *Book     // each time that a book changes, and as it stood when the recording began
	Trade *Trade    // each trade once
	Frame *RawFrame // of any other channel, as [Feed.Raw] gives it
}

// Replay yields what a feed served while a [Recorder] wrote r, in order and without delay. Copies are
// merged as they were then, and [ErrStale] comes for a channel where its streams had it. [ErrOverflow]
// marks where the recorder fell behind. Recordings may be joined end to end. Of the options, only
// [Depth] has an effect.
func Replay(r io.Reader, opts ...Option) iter.Seq2[Played, error] {
	return func(yield func(Played, error) bool) {
		p := player{options: options{}.with(opts), yield: yield}
		in := bufio.NewReaderSize(r, 64<<10)
		if start, _ := in.Peek(peekSize); !mayBeginRecording(start) {
			yield(Played{}, fmt.Errorf("%w: it begins with %.16q", ErrNotRecording, start))
			return
		}
		for number := 1; ; number++ {
			line, err := in.ReadBytes('\n')
			if !p.readLine(number, line) || errors.Is(err, io.EOF) {
				return
			}
			if err != nil {
				yield(Played{}, fmt.Errorf("feed: reading the recording: %w", err))
				return
			}
		}
	}
}

// peekSize is enough to find a header in, even after one that was torn.
const peekSize = 256

// mayBeginRecording passes a file that names the format, or that a crash ended before it could.
func mayBeginRecording(start []byte) bool {
	return bytes.Contains(start, []byte(`"`+recordingFormat+`"`)) || bytes.HasPrefix([]byte(headerStart), trimLine(start))
}

func trimLine(line []byte) []byte { return bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\uFEFF"))) }

// player's methods report whether the replay goes on.
type player struct {
	options  options
	yield    func(Played, error) bool
	channels map[string]*playback // nil before the first header
}

// playback is one channel of a replay.
type playback struct {
	merger
	next func() (p Played, ok bool, err error)
}

func (p *player) readLine(number int, line []byte) bool {
	line = trimLine(line)
	if len(line) == 0 {
		return true
	}
	var e recordLine
	err := model.Unmarshal(line, &e)
	if err == nil && (e.Copy < 0 || e.Copy >= maxCopies) {
		err = fmt.Errorf("there is no copy %d", e.Copy)
	}
	switch {
	case err != nil:
		goOn := p.yield(Played{}, fmt.Errorf("%w: line %d: %w", ErrBadLine, number, err))
		if header := headerIn(line[1:]); goOn && header != nil {
			return p.readLine(number, header)
		}
		return goOn
	case e.Format == recordingFormat && e.Version == recordingVersion:
		p.channels = map[string]*playback{}
		return true
	case e.Format != "" || p.channels == nil:
		p.yield(Played{}, fmt.Errorf("%w: line %d has format %q, version %d", ErrNotRecording, number, e.Format, e.Version))
		return false
	case e.Event == linesDropped:
		return p.yield(Played{At: e.At}, ErrOverflow)
	}
	return p.play(e)
}

func (p *player) play(e recordLine) bool {
	c := p.channels[e.Channel]
	if c == nil || e.Event == channelOpened {
		c = p.open(e)
		p.channels[e.Channel] = c
	}
	c.locked(func() { c.apply(e) })
	if e.Event == copyLost && e.Why == errNewSnapshot.Error() {
		return true // a handover: the new snapshot is next, and no live stream saw the state in between
	}
	for {
		played, ok, err := c.next()
		if !ok {
			return true
		}
		played.At, played.Channel = e.At, e.Channel
		if !p.yield(played, err) {
			return false
		}
	}
}

func (p *player) open(e recordLine) *playback {
	c := new(playback)
	c.channel, c.recorders = e.Channel, new(recorderSet)
	switch {
	case e.Market != nil && strings.HasPrefix(e.Channel, "order_book/"):
		follow(c, states(bookDecoder(*e.Market)), p.options, func(b *Book) Played { return Played{Book: b} })
	case e.Market != nil:
		d := &tradeDecoder{market: e.Market}
		d.seen.raiseFloor(e.LastTrade)
		follow(c, events(d), p.options, func(t *Trade) Played { return Played{Trade: t} })
	default:
		follow(c, new(rawTopic), p.options, func(f *RawFrame) Played { return Played{Frame: f} })
	}
	return c
}

func follow[T any](c *playback, t topic[T], o options, wrap func(*T) Played) {
	c.add(t)
	reader := t.open(math.MaxInt, o)
	c.next = func() (Played, bool, error) {
		next, ok, _ := reader.take()
		if next.err != nil {
			return Played{}, ok, next.err
		}
		return wrap(&next.value), ok, nil
	}
}

func (c *playback) apply(e recordLine) {
	switch e.Event {
	case "":
		frame := ws.Parse(e.frame())
		frame.At = e.At
		if frame.Kind == ws.Snapshot {
			if c.states[e.Copy].phase != absent { // the line that recorded its loss was unreadable
				c.lose(e.Copy, errNewSnapshot)
			}
		} else if frame.Kind != ws.Update {
			return
		}
		c.receive(input{Frame: frame, copy: e.Copy})
	case copyServing:
		if _, isBook := c.sinks[0].(*stateTopic[Book]); !isBook {
			c.states[e.Copy].phase = serving
			c.updateStatus()
		}
	case copyJoined:
		c.join(e.Copy)
	case copyLate:
		c.setLate(e.Copy, errors.New(e.Why))
	case copyCurrent:
		c.setLate(e.Copy, nil)
	case copyLost:
		c.lose(e.Copy, errors.New(e.Why))
	}
}
