package ratelimit

import "fmt"

// Impose puts q in the place of the limit's own quota, until the zero Quota withdraws it. It is for
// an operator's order, which a reload must not undo. Meanwhile [Limit.SetQuota] and [Pool.Update]
// change the quota that the limit will go back to. Keys with an override keep theirs.
func (l Limit) Impose(q Quota) (err error) {
	l.pool.Update(func(Instant) {
		if q != (Quota{}) {
			err = l.spec.validateChange(q)
		}
		if err == nil {
			l.imposed = q
		}
	}, l)
	if err != nil {
		return fmt.Errorf("limit %q: %w", l.name, err)
	}
	return nil
}

// restoreOwnQuota gives the limiter its own quota back while a change is made to it. It needs the pool's
// lock.
func (l *limit) restoreOwnQuota(now Instant) {
	if l.own != (Quota{}) {
		_ = l.limiter.SetQuota(now, l.own) // it has had that quota before
		l.own = Quota{}
	}
}

// applyImposedQuota undoes restoreOwnQuota, and keeps the limiter's own quota for later.
func (l *limit) applyImposedQuota(now Instant) {
	if l.imposed != (Quota{}) && l.own == (Quota{}) {
		l.own = l.limiter.Spec().Quota
		_ = l.limiter.SetQuota(now, l.imposed) // one that rejects it keeps its own
	}
}
