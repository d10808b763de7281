package feed

import (
	"bytes"
	"time"
)

// NoticeKind is what a [Notice] tells of.
type NoticeKind string

// The kinds of notice.
const (
	SocketUp        NoticeKind = "socket up"       // which ends that socket's outage, if it had one
	SocketDown      NoticeKind = "socket down"     // an outage begins
	SocketRetiring  NoticeKind = "socket retiring" // the venue will close it, and a replacement is on its way
	SocketStale     NoticeKind = "socket stale"    // silent or behind, and kept in case it catches up
	SocketCaughtUp  NoticeKind = "socket caught up"
	DialFailed      NoticeKind = "dial failed"
	BadFrame        NoticeKind = "bad frame"
	SubscribeFailed NoticeKind = "subscribe failed"
	RecordingFailed NoticeKind = "recording failed" // its writer did, and it stays stopped until it is rotated
	RefreshFailed   NoticeKind = "market refresh failed"
)

// Notice is news of the feed itself.
type Notice struct {
	Kind   NoticeKind
	At     time.Time
	Socket int // from 1, and the same across reconnects; 0 if it concerns none
	Err    error
}

// Notices returns a reader of the notices from now on, which the caller must Close.
func (f *Feed) Notices() *Reader[Notice] { return f.notices.listen(f.cfg.Buffer) }

func (f *Feed) announce(n Notice) {
	n.At = time.Now()
	f.notices.send(0, nil, func() Notice { return n })
}

// Record is a frame as a socket received it.
type Record struct {
	At     time.Time
	Socket int // as in Notice
	// Conn numbers connections from 1. A book's frames continue one another only within one.
	Conn int
	Data []byte
}

// tapBuffers is the length of a tap's queue, in units of Config.Buffer, as it carries every channel.
const tapBuffers = 16

// Tap returns a reader of every frame that arrives from now on, in order, which the caller must
// Close. It subscribes to nothing. Loss is marked in place: by [ErrStale], beside a Record without
// Data, where a connection ended, and by [ErrOverflow] where the consumer fell behind.
func (f *Feed) Tap() *Reader[Record] { return f.tap.listen(tapBuffers * f.cfg.Buffer) }

func (conn *connection) record(at time.Time, data []byte) Record {
	return Record{at, conn.socket.id, conn.id, bytes.Clone(data)}
}
