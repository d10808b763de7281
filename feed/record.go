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
	feed *Feed
	mu   sync.Mutex
	part *part // nil once it is closed
}

// part is the share of a recording that goes to one writer.
type part struct {
	queue  *fanout[entry]
	reader *Reader[entry]
	done   chan struct{}
	err    error // set before done is closed
}

// Record starts a recording of every channel, which the caller must Close. It may start at any time,
// since it begins with the books as they stand. It subscribes to nothing.
func (f *Feed) Record(w io.Writer) *Recorder {
	return &Recorder{feed: f, part: f.switchPart(nil, w)}
}

// Rotate goes on in another writer, with a recording that can be replayed alone. No frame is lost
// or written twice. It returns when the last writer has had all its lines, with that writer's error.
func (r *Recorder) Rotate(w io.Writer) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	old := r.part
	if old == nil {
		return ErrClosed
	}
	r.part = r.feed.switchPart(old, w)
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

// switchPart ends one part and begins the next at the same point in every channel. Either may be nil.
func (f *Feed) switchPart(old *part, w io.Writer) *part {
	f.mu.Lock()
	defer f.mu.Unlock()
	state := f.checkpoint() // which also waits out any frame that is being merged
	if old != nil {
		f.journal.swap(old.queue, nil)
		old.queue.close()
	}
	if w == nil {
		return nil
	}
	p := &part{queue: newFanout[entry](), done: make(chan struct{})}
	p.reader = p.queue.listen(tapBuffers * f.cfg.Buffer)
	f.journal.swap(nil, p.queue)
	go func() {
		defer close(p.done)
		defer p.reader.Close()
		if err := f.writePart(p, state, w); err != nil {
			p.err = fmt.Errorf("feed: recording: %w", err)
			f.announce(Notice{Kind: RecordingFailed, Err: p.err})
		}
	}()
	return p
}

// writePart returns when the part has ended or its writer has failed.
func (f *Feed) writePart(p *part, lines []entry, w io.Writer) error {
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
		switch next, ok, ended := p.reader.take(); {
		case ended:
			return buffer.Flush()
		case next.err != nil:
			lines = append([]entry{{At: time.Now(), Event: linesDropped}}, f.restartPart(p)...)
		case ok:
			lines = append(lines, next.value)
		default:
			if err := buffer.Flush(); err != nil {
				return err
			}
			<-p.reader.wake
		}
	}
}

// restartPart replaces all that a part has queued with a checkpoint.
func (f *Feed) restartPart(p *part) []entry {
	f.mu.Lock()
	defer f.mu.Unlock()
	state := f.checkpoint()
	for {
		switch _, ok, ended := p.reader.take(); {
		case ended:
			return nil // the present belongs to the next part
		case !ok:
			return state
		}
	}
}
