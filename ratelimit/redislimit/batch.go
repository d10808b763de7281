package redislimit

import (
	"context"
	_ "embed"
	"encoding/binary"
	"errors"
	"math"
	"time"

	"github.com/redis/go-redis/v9"
)

//go:embed decide.lua
var decideSource string

var decideScript = redis.NewScript(decideSource)

// The sizes of an answer's records.
const (
	clockSize   = 1 + 2*8
	slotSize    = 4 * 8
	refusalSize = 2*2 + 8
)

// batch is one call of the script, whose opening comment gives the layout of the argument and answer.
type batch struct {
	number   uint64
	requests []*request
	slots    []*slot
	resets   []*slot // those among them that it resets
	restores bool    // it restores some, and has no answer yet
	keys     []string
	arg      record
	bound    sharedTimeout
}

// sharedTimeout gives calls that follow each other closely one context, since setting a timer for each
// is a measurable part of a round trip to a nearby server. A call may lose 1% of its time by it.
type sharedTimeout struct {
	ctx    context.Context
	cancel context.CancelFunc
	began  time.Time
}

// next returns the context for a call. The previous call must have returned.
func (t *sharedTimeout) next(timeout time.Duration) context.Context {
	if t.ctx == nil || time.Since(t.began) > timeout/100 {
		t.stop()
		t.began = time.Now()
		t.ctx, t.cancel = context.WithDeadline(context.Background(), t.began.Add(timeout))
	}
	return t.ctx
}

func (t *sharedTimeout) stop() {
	if t.cancel != nil {
		t.cancel()
	}
}

// record is bytes that the script unpacks. Its figures are doubles, as are Lua's.
type record []byte

func (r record) count(n int) record { return binary.LittleEndian.AppendUint16(r, uint16(n)) }

func (r record) flag(set bool) record {
	if set {
		return append(r, 1)
	}
	return append(r, 0)
}

func (r record) figures(all ...float64) record {
	for _, f := range all {
		r = binary.LittleEndian.AppendUint64(r, math.Float64bits(f))
	}
	return r
}

func (r record) figure(i int) float64 {
	return math.Float64frombits(binary.LittleEndian.Uint64(r[8*i:]))
}

func micros(d time.Duration) float64 { return float64(d) / 1e3 }

func duration(micros float64) time.Duration {
	return time.Duration(max(min(math.Ceil(micros)*1e3, longest), -longest))
}

// headerSize is the room that begin leaves for what end writes.
const headerSize = 2*8 + 1 + 2*2

func (b *batch) begin(prefix, process string) {
	b.number++
	if b.number == 1 {
		b.keys = []string{prefix + "hold", prefix + "process:" + process, prefix + "paused"}
		b.arg = append(make(record, headerSize), process...)
	}
	// The keys are copied, since a call that has been given up may still be reading them.
	b.keys, b.arg = append(make([]string, 0, len(b.keys)), b.keys[:3]...), b.arg[:headerSize+len(process)]
	b.requests, b.slots, b.resets = dropFirst(b.requests, len(b.requests)), dropFirst(b.slots, len(b.slots)), nil
}

// How a slot is restored, in the script's numbers.
const (
	restoreNothing = iota
	restoreAndHold // nothing is admitted for a while yet, in which other processes restore theirs
	restoreKey     // there may be too many keys to hold for
)

// include adds a slot, if it is not in the batch yet, and takes its unsent changes.
func (b *batch) include(now instant, losses uint64, sl *slot) {
	if sl.batch == b.number {
		return
	}
	b.slots, b.keys = append(b.slots, sl), append(b.keys, sl.stateKey)
	sl.batch, sl.index = b.number, uint16(len(b.slots))
	n, restore := sl.unsent, byte(restoreNothing)
	switch {
	case n.reset:
		b.resets = append(b.resets, sl)
	case sl.losses == losses:
	case sl.key == "":
		restore = restoreAndHold
	default:
		restore = restoreKey
	}
	b.arg = append(append(b.arg, byte(sl.algorithm)).flag(n.reset), restore).figures(
		float64(sl.quota.Limit), micros(sl.quota.Period), float64(sl.held), sl.served, n.earlier+n.spent, n.largest,
		micros(max(n.pause-now, 0)), float64(sl.carried))
	sl.unsent, sl.losses, sl.sent, sl.carried = unsent{}, losses, sl.held, 0
	if restore != restoreNothing {
		b.restores = true
		b.arg = b.arg.figures(sl.seen.used, sl.seen.at, sl.seen.paused, sl.reset)
	}
}

func (b *batch) end(lease time.Duration, beat bool) {
	b.arg[:0].figures(float64(b.number), micros(lease)).flag(beat).count(len(b.slots)).count(len(b.requests))
	for _, sl := range b.slots {
		if sl.logKey != "" {
			b.keys = append(b.keys, sl.logKey)
		}
	}
	for _, r := range b.requests {
		b.arg = b.arg.count(len(r.parts)).flag(r.waits)
		for i := range r.parts {
			p := &r.parts[i]
			b.arg = b.arg.count(int(p.slot.index)).figures(float64(p.n), float64(p.room), float64(p.reserve))
		}
	}
}

func (b *batch) run(c *client) (answer, error) {
	cmd, err := c.evalWithin(context.Background(), b.bound.next(c.timeout), decideScript, b.keys, string(b.arg))
	if err != nil {
		return answer{}, err
	}
	text, _ := cmd.Text() // anything else has the wrong size
	r, refusals := record(text), clockSize+slotSize*len(b.slots)
	if len(r) < refusals || (len(r)-refusals)%refusalSize != 0 {
		return answer{}, errors.New("redis: the script's answer has the wrong size")
	}
	return answer{clock{now: r[1:].figure(0), hold: r[1:].figure(1)}, r[0] == 1, r[clockSize:refusals], r[refusals:]}, nil
}

// clock is the server's time in an answer, in microseconds since 1970.
type clock struct {
	now  float64
	hold float64 // until when it admits nothing
	at   instant // when the answer arrived
}

func (c *clock) holding() bool     { return c.hold > c.now }
func (c *clock) holdEnds() instant { return c.at + duration(c.hold-c.now) }

// since returns how long ago a time of the server's was.
func (c *clock) since(now instant, then float64) time.Duration {
	return now - c.at + duration(c.now-then)
}

// answer is the script's. Its slots and refusals are read in the order of the batch.
type answer struct {
	clock
	lost            bool // the server had forgotten the batch before this one
	slots, refusals record
}

// nextSlot returns a slot's state, and for how long that matters.
func (a *answer) nextSlot() (serverState, time.Duration) {
	r := a.slots
	a.slots = r[slotSize:]
	return serverState{r.figure(0), r.figure(1), r.figure(2)}, duration(r.figure(3))
}

// refusal returns the part that a request was refused for, if it was, and the wait.
func (a *answer) refusal(request int) (part int, wait time.Duration, refused bool) {
	r := a.refusals
	if len(r) == 0 || int(binary.LittleEndian.Uint16(r)) != request+1 {
		return 0, 0, false
	}
	a.refusals = r[refusalSize:]
	return int(binary.LittleEndian.Uint16(r[2:])) - 1, duration(r[4:].figure(0)), true
}
