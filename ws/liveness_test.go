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

func TestASocketThatAProbeFindsSlowHasToKeepProvingItselfForAWhile(t *testing.T) {
	opened := time.Unix(1_800_000_000, 0)
	milli := func(n int) time.Time { return opened.Add(time.Duration(n) * time.Millisecond) }
	l := newLiveness(Patience{}.withDefaults(), opened)
	pingAndPong := func(ping, pong int) {
		l.notePing(milli(ping))
		l.lastWrite, l.lastRead = milli(ping), milli(pong)
		l.notePong(milli(pong))
	}
	l.noteProbe(milli(10_000))
	l.notePing(milli(10_000))
	assert.Equal(t, milli(12_500), l.laggingAt(), "whatever else arrives")

	l.notePong(milli(12_000))
	assert.Equal(t, milli(11_750), l.pingAt())
	assert.Equal(t, milli(15_000), l.laggingAt())

	pingAndPong(12_000, 12_050)
	assert.Equal(t, milli(15_700), l.pingAt(), "a quick pong does not end that")
	assert.Equal(t, milli(17_000), l.laggingAt())

	pingAndPong(42_000, 44_000)
	assert.Equal(t, milli(72_000), l.pingAt(), "nor does a slow one prolong it")
	assert.Zero(t, l.laggingAt())
}

func TestASlowPongAtTheEndOfABacklogPutsTheSocketUnderWatch(t *testing.T) {
	opened := time.Unix(1_800_000_000, 0)
	milli := func(n int) time.Time { return opened.Add(time.Duration(n) * time.Millisecond) }
	l := newLiveness(Patience{}.withDefaults(), opened)
	l.notePing(milli(500))
	assert.True(t, l.becomeStale(milli(3000)))
	assert.True(t, l.becomeCurrent(milli(3500)), "at the backlog's first frame, which has no timestamp")
	l.notePong(milli(3500))
	assert.Equal(t, milli(5500), l.laggingAt())
}
