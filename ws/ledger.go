package ws

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
)

// ledger is a socket's unanswered requests.
//
// Some refusals name no channel, and acks come in any order, so such a refusal could belong to any
// request that was unanswered when it came. The ledger waits for the acks to rule requests out,
// and blames only when as many refusals as suspects are left.
//
// Slots need no such care, as one is as good as another: any answer frees the oldest, whose frame
// has certainly arrived.
type ledger struct {
	mu       sync.Mutex
	pending  []*entry        // in the order written
	slots    []*budget.Frame // one for each pending entry, less one for each nameless refusal
	nameless []uint64        // for each refusal without an owner, the last seq written before it
	seq      uint64
	newest   map[string]*entry // by channel, until it is concluded
	lapsed   time.Time         // when a request last ran out with no answer of any kind
	closed   bool
}

// lateAnswer is how long after its deadline a request's answer is still thought possible.
const lateAnswer = time.Minute

type entry struct {
	Request
	ctx context.Context
	key string

	seq      uint64 // 0 until first written
	deadline *time.Timer
	// suspicion is what the entry gets if it is blamed: a throttle, if one came while it was
	// pending, since sending again is always safe.
	suspicion error
}

type outcome struct {
	entry *entry
	err   error
}

func (l *ledger) begin(e *entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.newest == nil {
		l.newest = map[string]*entry{}
	}
	l.newest[e.Channel] = e
}

func (l *ledger) forget(e *entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.newest[e.Channel] == e {
		delete(l.newest, e.Channel)
	}
}

// add records an entry that is about to be written, unless it must not be.
func (l *ledger) add(e *entry, slot *budget.Frame, deadline func(seq uint64) *time.Timer) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.closed:
		return ErrClosed
	case e.seq != 0 && l.newest[e.Channel] != e:
		return errSuperseded // sent again now, it would undo the newer request
	}
	l.seq++
	slot.Sent(nil)
	e.seq, e.suspicion, e.deadline = l.seq, nil, deadline(l.seq)
	l.pending, l.slots = append(l.pending, e), append(l.slots, slot)
	return nil
}

// answer returns the requests that a frame settles.
func (l *ledger) answer(f Frame) []outcome {
	l.mu.Lock()
	defer l.mu.Unlock()
	if f.Err != nil && len(f.Channel) == 0 {
		l.nameless = append(l.nameless, l.seq)
		refusal := f.Err
		if f.Kind != Throttle && time.Since(l.lapsed) < lateAnswer {
			refusal = unanswered(refusal) // it may belong to a request that has left the ledger
		}
		for _, e := range l.pending {
			e.suspect(refusal)
		}
		return l.balance(nil)
	}
	key := Key(string(f.Channel))
	unsubscribe := f.Kind == Unsubscribed || codeOf(f.Err) == consts.CodeNotSubscribed
	i := slices.IndexFunc(l.pending, func(e *entry) bool { return e.key == key && e.Unsubscribe == unsubscribe })
	if i < 0 {
		return nil // it came after its deadline
	}
	return l.balance([]outcome{{l.take(i), f.Err}})
}

// expire returns what a passed deadline settles. If that is anything, it adds one to running.
func (l *ledger) expire(seq uint64, running *sync.WaitGroup) []outcome {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.IndexFunc(l.pending, func(e *entry) bool { return e.seq == seq })
	if i < 0 {
		return nil
	}
	running.Add(1) // under the lock, so that it cannot come after the socket is done
	// A refusal that may have been this entry's must not be pinned on another.
	if j, _ := slices.BinarySearch(l.nameless, seq); j < len(l.nameless) {
		l.nameless = slices.Delete(l.nameless, j, j+1)
	} else {
		l.lapsed = time.Now()
	}
	e := l.take(i)
	err := e.suspicion
	if !errors.Is(err, model.ErrThrottled) {
		err = unanswered(err)
	}
	return l.balance([]outcome{{e, err}})
}

// balance blames whom it now can, and frees the slots that are over.
func (l *ledger) balance(settled []outcome) []outcome {
	for n := 1; n <= len(l.nameless); n++ {
		last := l.nameless[n-1]
		if n < len(l.pending) && l.pending[n].seq <= last {
			continue // the first n refusals have more than n suspects
		}
		for len(l.pending) > 0 && l.pending[0].seq <= last {
			e := l.take(0)
			settled = append(settled, outcome{e, e.suspicion})
		}
		l.nameless, n = l.nameless[n:], 0
	}
	for len(l.slots) > len(l.pending)-len(l.nameless) {
		l.slots[0].Answered()
		l.slots = slices.Delete(l.slots, 0, 1)
	}
	return settled
}

func (l *ledger) take(i int) *entry {
	e := l.pending[i]
	e.deadline.Stop()
	l.pending = slices.Delete(l.pending, i, i+1)
	return e
}

// close returns the pending entries. Their slots run to their deadlines, as the venue may still
// be counting them.
func (l *ledger) close() []*entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	pending := l.pending
	for _, e := range pending {
		e.deadline.Stop()
	}
	l.pending, l.slots, l.nameless, l.closed = nil, nil, nil, true
	return pending
}

func (e *entry) suspect(refusal error) {
	switch {
	case e.suspicion == nil || errors.Is(refusal, model.ErrThrottled):
		e.suspicion = refusal
	case !errors.Is(e.suspicion, model.ErrThrottled) && codeOf(e.suspicion) != codeOf(refusal):
		e.suspicion = unanswered(refusal) // there is no telling which was its own
	}
}

// unanswered mentions a refusal that may have been the request's, and does not match it.
func unanswered(suspicion error) error {
	if codeOf(suspicion) == 0 {
		return cmp.Or(suspicion, ErrUnanswered)
	}
	return fmt.Errorf("%w, unless it was %s", ErrUnanswered, suspicion.Error())
}

func codeOf(err error) consts.Code {
	if refusal, ok := errors.AsType[*model.Error](err); ok {
		return refusal.Code
	}
	return 0
}
