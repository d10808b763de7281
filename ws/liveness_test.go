package ws

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestBacklogThatArrivesAtOnceProvesNoMoreThanItsTimestamps(t *testing.T) {
	opened := time.Unix(1_800_000_000, 0)
	second := func(n int) time.Time { return opened.Add(time.Duration(n) * time.Second) }
	l := newLiveness(Patience{}.withDefaults(), opened)
	l.noteStamp(second(1), second(1))
	l.notePing(second(13))

	l.noteStamp(second(46), second(3))
	l.notePong(second(46))
	l.noteStamp(second(46), second(18))
	assert.Equal(t, second(18), l.asOf)

	l.notePing(second(46))
	l.notePong(second(46))
	l.noteStamp(second(70), second(50))
	assert.Equal(t, 20*time.Second, l.lag, "nor does the quick pong that follows it hide a later delay")
}

func TestASlowSocketIsStaleOnceItsLastPongProvesTooLittle(t *testing.T) {
	opened := time.Unix(1_800_000_000, 0)
	second := func(n int) time.Time { return opened.Add(time.Duration(n) * time.Second) }
	l := newLiveness(Patience{}.withDefaults(), opened)
	l.notePing(second(1))
	l.notePong(second(4))
	l.notePing(second(4))
	assert.Equal(t, second(6), l.laggingAt())

	l.notePong(second(7))
	l.notePing(second(37))
	assert.Equal(t, second(42), l.laggingAt(), "but a keepalive has the usual time")
}
