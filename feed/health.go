package feed

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/rs/zerolog"
)

// Health is how the feed's sockets are doing.
type Health struct {
	// Lag is how far the slowest open socket runs behind the venue.
	Lag time.Duration
	// Outages counts the sockets that have gone down, each of which is then dialled again.
	Outages int64
}

// Health returns how the sockets are doing.
func (f *Feed) Health() Health {
	f.mu.Lock()
	h, conns := Health{Outages: f.outages}, slices.Collect(maps.Keys(f.conns))
	f.mu.Unlock()
	for _, wsConn := range conns {
		h.Lag = max(h.Lag, wsConn.Lag())
	}
	return h
}

// logRepeatsEvery spaces out the lines of a fault that comes again and again.
const logRepeatsEvery = time.Minute

// repeats reports whether notices of the kind can follow one another with no change in between.
func (k NoticeKind) repeats() bool { return k == DialFailed || k == BadFrame || k == SubscribeFailed }

func logNotices(log *zerolog.Logger, notices *Reader[Notice]) {
	next, unlogged := map[NoticeKind]time.Time{}, map[NoticeKind]int{}
	for n, err := range notices.Updates(context.Background()) {
		switch {
		case err != nil:
			log.Warn().Err(err).Msg("notices lost")
		case n.Err == nil:
			log.Info().Int("socket", n.Socket).Msg(string(n.Kind))
		case !n.Kind.repeats():
			log.Warn().Int("socket", n.Socket).Err(n.Err).Msg(string(n.Kind))
		case n.At.Before(next[n.Kind]):
			unlogged[n.Kind]++
		default:
			log.Warn().Int("socket", n.Socket).Err(n.Err).Int("unlogged", unlogged[n.Kind]).Msg(string(n.Kind))
			next[n.Kind], unlogged[n.Kind] = n.At.Add(logRepeatsEvery), 0
		}
	}
}
