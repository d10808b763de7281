package ratelimit

import "time"

// Inflight bounds how many units are admitted and not yet released.
type Inflight struct {
	quota Quota
	held  int64
}

// Concurrent returns the quota of an [Inflight]: n at any one time.
func Concurrent(n int64) Quota { return Quota{Limit: n} }

// NewInflight returns an idle Inflight. [Pool.Gate] reports a bad quota.
func NewInflight(q Quota) *Inflight { return &Inflight{quota: q} }

// Spec implements [Limiter].
func (f *Inflight) Spec() Spec { return Spec{Kind: KindInflight, Quota: f.quota, Holds: true} }

// Delay implements [Limiter].
func (f *Inflight) Delay(_ Instant, c Charge) time.Duration {
	switch n, fits := f.quota.fit(c.N, f.quota.Limit); {
	case !fits:
		return Never
	case f.held+c.Ahead+n > f.quota.Limit:
		return UntilRelease
	}
	return 0
}

// Take implements [Limiter].
func (f *Inflight) Take(_ Instant, c Charge) { f.held += c.N }

// Settle implements [Limiter].
func (f *Inflight) Settle(_ Instant, c Charge, _ Outcome) { f.held -= c.N }

// Remaining implements [Limiter].
func (f *Inflight) Remaining(Instant, string) int64 { return max(f.quota.Limit-f.held, 0) }

// Reset implements [Limiter]. There is nothing to forget: all that is counted is still under way.
func (f *Inflight) Reset(Instant, string) {}

// SetQuota implements [Limiter].
func (f *Inflight) SetQuota(_ Instant, q Quota) error {
	if err := f.Spec().validateChange(q); err != nil {
		return err
	}
	f.quota = q
	return nil
}
