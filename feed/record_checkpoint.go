package feed

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"sync/atomic"
	"time"
)

// recorderSet passes every input of the mergers on to the feed's recorders, if there are any.
type recorderSet struct {
	queues atomic.Pointer[[]*fanout[recordLine]] // nil if there is none
}

func (j *recorderSet) frame(channel string, in input) {
	if j.queues.Load() != nil {
		j.add(recordLine{At: in.At, Channel: channel, Copy: in.copy, data: bytes.Clone(in.Data)})
	}
}

func (j *recorderSet) event(channel string, i int, kind eventKind, why error) {
	if j.queues.Load() == nil {
		return
	}
	e := recordLine{At: time.Now(), Channel: channel, Copy: i, Event: kind}
	if why != nil {
		e.Why = why.Error()
	}
	j.add(e)
}

func (j *recorderSet) add(e recordLine) {
	if queues := j.queues.Load(); queues != nil {
		for _, queue := range *queues {
			queue.send(len(e.data), nil, func() recordLine { return e })
		}
	}
}

// swap replaces one recorder's queue with another. Either may be nil. The caller holds the feed's lock.
func (j *recorderSet) swap(old, fresh *fanout[recordLine]) {
	var queues []*fanout[recordLine]
	if current := j.queues.Load(); current != nil {
		queues = slices.DeleteFunc(slices.Clone(*current), func(q *fanout[recordLine]) bool { return q == old })
	}
	if fresh != nil {
		queues = append(queues, fresh)
	}
	if len(queues) == 0 {
		j.queues.Store(nil)
	} else {
		j.queues.Store(&queues)
	}
}

// opening returns the line that tells a replay how to decode a channel.
func (s *subscription) opening() recordLine {
	return recordLine{At: time.Now(), Channel: s.channel, Event: channelOpened, Market: s.market}
}

// checkpoint returns the lines that bring a replay to the feed's present state. The caller holds the feed's
// lock, so no new frame can reach a merger meanwhile.
func (f *Feed) checkpoint() []recordLine {
	all := []recordLine{{Format: recordingFormat, Version: recordingVersion, At: time.Now()}}
	for _, s := range slices.SortedFunc(maps.Values(f.subs), func(a, b *subscription) int { return cmp.Compare(a.id, b.id) }) {
		s.locked(func() { all = s.checkpoint(all) })
	}
	return all
}

func (s *subscription) checkpoint(all []recordLine) []recordLine {
	opening, order := s.opening(), []int{0, 1}
	if t, ok := topicOf[Trade](&s.merger).(*eventTopic[Trade]); ok {
		opening.LastTrade = t.decoder.(*tradeDecoder).seen.newest()
	}
	books, _ := topicOf[Book](&s.merger).(*stateTopic[Book])
	if books != nil && books.served == books.copies[1] {
		slices.Reverse(order) // the copy that is ahead goes first
	}
	all = append(all, opening)
	for _, i := range order {
		source, e := &s.states[i], recordLine{At: opening.At, Channel: s.channel, Copy: i}
		if source.late != nil {
			all = append(all, recordLine{At: e.At, Channel: s.channel, Copy: i, Event: copyLate, Why: source.late.Error()})
		}
		if source.phase == serving && books != nil {
			e.book = new(books.copies[i].state(options{}))
			e.At = e.book.Received
			all = append(all, e)
		} else if source.phase == serving {
			e.Event = copyServing
			all = append(all, e)
		}
	}
	for i := range s.states {
		for _, in := range s.states[i].buffered {
			all = append(all, recordLine{At: in.At, Channel: s.channel, Copy: i, data: in.Data})
		}
	}
	return all
}
