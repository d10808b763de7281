package budget

import (
	"errors"
	"time"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/ratelimit"
)

// Permit is the admission of one read, dial or send. Its charge does not start to expire until one
// of its methods ends it; later calls do nothing. It has one owner, and is not for concurrent use.
type Permit struct {
	held  ratelimit.Permit
	class *class // nil once it has ended
	n     int64
	// refusals is the Budget's count of them at admission.
	refusals int64
	// ignoresLearned is set before admission, for a request that goes by the stated figures and not by a lowered share.
	ignoresLearned bool
}

// Release says that the venue answered.
func (p *Permit) Release() {
	p.held.Release()
	p.class = nil
}

// Rollback says that the request never left, and gives its cost back.
func (p *Permit) Rollback() {
	p.held.Rollback()
	p.class = nil
}

// Abandon says that the request was written and that no answer is expected any more. It may still
// arrive, so it is released only after the answer timeout.
func (p *Permit) Abandon() {
	if p.class != nil {
		held := p.held
		time.AfterFunc(p.class.budget.AnswerTimeout(), held.Release)
		*p = Permit{}
	}
}

// Settle ends the permit as the request's error calls for. Nil or a refusal releases it, and a
// throttle also starts the shared pause. [model.ErrNotSent] rolls it back. Anything else abandons it.
func (p *Permit) Settle(err error) {
	switch {
	case err == nil || p.class == nil:
		p.Release()
	case errors.Is(err, model.ErrNotSent):
		p.Rollback()
	case errors.Is(err, model.ErrRefused):
		p.class.budget.report(err, p.class, p.n, p.refusals)
		p.Release()
	default:
		p.Abandon()
	}
}
