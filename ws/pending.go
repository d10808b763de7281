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

// requestTable holds a socket's unanswered requests, and matches the venue's answers to them.
//
// Some refusals name no channel, and acks come in any order. Such a refusal could belong to any request that
// was unanswered when it came. The table therefore waits for acks to rule requests out, and assigns the
// refusals only when as many candidates as refusals are left.
//
// In-flight slots need no such matching, since they are all alike. Any answer frees the oldest slot, whose
// frame has certainly arrived.
type requestTable struct {
	mu          sync.Mutex
	pending     []*pendingRequest // in the order written
	slots       []*budget.Frame   // in-flight slots: one for each pending request, less one for each unmatched refusal
	unmatched   []uint64          // for each refusal that has no request yet, the last seq that was written before it came
	seq         uint64
	newest      map[string]*pendingRequest // the latest request for each channel, until it is finished
	lastTimeout time.Time                  // when a request last timed out with no answer of any kind
	closed      bool
}

// lateAnswer is how long after its deadline a request's answer is still thought possible.
const lateAnswer = time.Minute

type pendingRequest struct {
	Request
	ctx context.Context
	key string

	seq      uint64 // 0 until first written
	deadline *time.Timer
	// likelyErr is the error that the request gets if an unmatched refusal turns out to be its own. Of
	// several, a throttle wins, since sending again is always safe.
	likelyErr error
}

type outcome struct {
	request *pendingRequest
	err     error
}

func (t *requestTable) begin(p *pendingRequest) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.newest == nil {
		t.newest = map[string]*pendingRequest{}
	}
	t.newest[p.Channel] = p
}

func (t *requestTable) forget(p *pendingRequest) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.newest[p.Channel] == p {
		delete(t.newest, p.Channel)
	}
}

// add records a request that is about to be written. An error means that it must not be written.
func (t *requestTable) add(p *pendingRequest, slot *budget.Frame, deadline func(seq uint64) *time.Timer) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.closed:
		return ErrClosed
	case p.seq != 0 && t.newest[p.Channel] != p:
		return errSuperseded // a resend would undo the newer request
	}
	t.seq++
	slot.Sent(nil)
	p.seq, p.likelyErr, p.deadline = t.seq, nil, deadline(t.seq)
	t.pending, t.slots = append(t.pending, p), append(t.slots, slot)
	return nil
}

// answer returns the outcomes that a frame decides.
func (t *requestTable) answer(f Frame) []outcome {
	t.mu.Lock()
	defer t.mu.Unlock()
	if f.Err != nil && len(f.Channel) == 0 {
		t.unmatched = append(t.unmatched, t.seq)
		refusal := f.Err
		if f.Kind != Throttle && time.Since(t.lastTimeout) < lateAnswer {
			refusal = unanswered(refusal) // it may belong to a request that has already timed out
		}
		for _, p := range t.pending {
			p.noteRefusal(refusal)
		}
		return t.matchRefusals(nil)
	}
	key := Key(string(f.Channel))
	unsubscribe := f.Kind == Unsubscribed || codeOf(f.Err) == consts.CodeNotSubscribed
	i := slices.IndexFunc(t.pending, func(p *pendingRequest) bool { return p.key == key && p.Unsubscribe == unsubscribe })
	if i < 0 {
		return nil // it came after its deadline
	}
	return t.matchRefusals([]outcome{{t.take(i), f.Err}})
}

// expire times a request out, and returns the outcomes that this decides. If there are any, it adds one to
// running.
func (t *requestTable) expire(seq uint64, running *sync.WaitGroup) []outcome {
	t.mu.Lock()
	defer t.mu.Unlock()
	i := slices.IndexFunc(t.pending, func(p *pendingRequest) bool { return p.seq == seq })
	if i < 0 {
		return nil
	}
	running.Add(1) // under the lock, so that it cannot come after the socket is done
	// An unmatched refusal may have been this request's, so it must not be assigned to another.
	if j, _ := slices.BinarySearch(t.unmatched, seq); j < len(t.unmatched) {
		t.unmatched = slices.Delete(t.unmatched, j, j+1)
	} else {
		t.lastTimeout = time.Now()
	}
	p := t.take(i)
	err := p.likelyErr
	if !errors.Is(err, model.ErrThrottled) {
		err = unanswered(err)
	}
	return t.matchRefusals([]outcome{{p, err}})
}

// matchRefusals appends the outcomes of the refusals that can now be assigned, and frees the slots of answered
// frames.
func (t *requestTable) matchRefusals(settled []outcome) []outcome {
	for n := 1; n <= len(t.unmatched); n++ {
		last := t.unmatched[n-1]
		if n < len(t.pending) && t.pending[n].seq <= last {
			continue // the first n refusals have more than n candidates
		}
		for len(t.pending) > 0 && t.pending[0].seq <= last {
			p := t.take(0)
			settled = append(settled, outcome{p, p.likelyErr})
		}
		t.unmatched, n = t.unmatched[n:], 0
	}
	for len(t.slots) > len(t.pending)-len(t.unmatched) {
		t.slots[0].Answered()
		t.slots = slices.Delete(t.slots, 0, 1)
	}
	return settled
}

func (t *requestTable) take(i int) *pendingRequest {
	p := t.pending[i]
	p.deadline.Stop()
	t.pending = slices.Delete(t.pending, i, i+1)
	return p
}

// close returns the pending requests. Their slots stay taken until they time out, since the venue may still be
// counting them.
func (t *requestTable) close() []*pendingRequest {
	t.mu.Lock()
	defer t.mu.Unlock()
	pending := t.pending
	for _, p := range pending {
		p.deadline.Stop()
	}
	t.pending, t.slots, t.unmatched, t.closed = nil, nil, nil, true
	return pending
}

func (p *pendingRequest) noteRefusal(refusal error) {
	switch {
	case p.likelyErr == nil || errors.Is(refusal, model.ErrThrottled):
		p.likelyErr = refusal
	case !errors.Is(p.likelyErr, model.ErrThrottled) && codeOf(p.likelyErr) != codeOf(refusal):
		p.likelyErr = unanswered(refusal) // there is no telling which was its own
	}
}

// unanswered returns ErrUnanswered, with the text of a refusal that may have been the request's. It does not
// wrap the refusal, so that callers do not act on a guess.
func unanswered(likelyErr error) error {
	if codeOf(likelyErr) == 0 {
		return cmp.Or(likelyErr, ErrUnanswered)
	}
	return fmt.Errorf("%w, unless it was %s", ErrUnanswered, likelyErr.Error())
}

func codeOf(err error) consts.Code {
	if refusal, ok := errors.AsType[*model.Error](err); ok {
		return refusal.Code
	}
	return 0
}
