package feed

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"sync"
	"time"
)

// Recorder writes what a feed's channels receive as JSON lines, which [Replay] reads. It never holds
// up the feed: if its writer falls too far behind, it notes the loss and starts afresh. It is safe
// for concurrent use.
type Recorder struct {
	feed    *Feed
	mu      sync.Mutex
	segment *segment // nil once it is closed
}

// segment is the part of a recording that goes to one writer.
type segment struct {
	queue  *fanout[recordLine]
	reader *Reader[recordLine]
	done   chan struct{}
	err    error // set before done is closed
}

// Record starts a recording of every channel, which the caller must Close. It may start at any time,
// since it begins with the books as they stand. It subscribes to nothing.
func (f *Feed) Record(w io.Writer) *Recorder {
	return &Recorder{feed: f, segment: f.switchSegment(nil, w)}
}

// Rotate goes on in another writer, with a recording that can be replayed alone. No frame is lost
// or written twice. It returns when the last writer has had all its lines, with that writer's error.
func (r *Recorder) Rotate(w io.Writer) error {
	r.mu.Lock()
	old := r.segment
	if old != nil {
		r.segment = r.feed.switchSegment(old, w)
	}
	r.mu.Unlock()
	if old == nil {
		return ErrClosed
	}
	<-old.done
	return old.err
}

// Close ends the recording, and returns as Rotate does. It does not close the writer. It may be called twice.
func (r *Recorder) Close() error {
	if err := r.Rotate(nil); err != ErrClosed { //nolint:errorlint // only the bare value is Rotate's own
		return err
	}
	return nil
}

// switchSegment ends one segment and begins the next, at the same point in every channel. Either may be nil.
func (f *Feed) switchSegment(old *segment, w io.Writer) *segment {
	f.mu.Lock()
	defer f.mu.Unlock()
	state := f.checkpoint() // this also waits for any frame that is being merged
	if old != nil {
		f.recorders.swap(old.queue, nil)
		old.queue.close()
	}
	if w == nil {
		return nil
	}
	s := &segment{queue: newFanout[recordLine](), done: make(chan struct{})}
	s.reader = s.queue.listen(tapBuffers * f.cfg.Buffer)
	f.recorders.swap(nil, s.queue)
	go func() {
		defer close(s.done)
		defer s.reader.Close()
		if err := f.writeSegment(s, state, w); err != nil {
			s.err = fmt.Errorf("feed: recording: %w", err)
			f.announce(Notice{Kind: RecordingFailed, Err: s.err})
		}
	}()
	return s
}

// writeSegment returns when the segment has ended or its writer has failed.
func (f *Feed) writeSegment(s *segment, lines []recordLine, w io.Writer) error {
	buffer := bufio.NewWriterSize(w, 64<<10)
	var text bytes.Buffer
	for {
		for _, line := range lines {
			if err := line.appendLine(&text); err != nil {
				return cmp.Or(buffer.Flush(), err)
			}
			if _, err := text.WriteTo(buffer); err != nil {
				return err
			}
		}
		lines = lines[:0]
		switch next, ok, ended := s.reader.take(); {
		case ended:
			return buffer.Flush()
		case next.err != nil:
			lines = append([]recordLine{{At: time.Now(), Event: linesDropped}}, f.restartSegment(s)...)
		case ok:
			lines = append(lines, next.value)
		default:
			if err := buffer.Flush(); err != nil {
				return err
			}
			<-s.reader.wake
		}
	}
}

// restartSegment follows an overflow. It discards the queued lines, and returns a checkpoint to write in their
// place.
func (f *Feed) restartSegment(s *segment) []recordLine {
	f.mu.Lock()
	defer f.mu.Unlock()
	state := f.checkpoint()
	for {
		switch _, ok, ended := s.reader.take(); {
		case ended:
			return nil // the checkpoint is from after this segment's end
		case !ok:
			return state
		}
	}
}
