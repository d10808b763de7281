package ratelimit

// Carrier is a [Store] that can move what all processes have spent from one limit to another.
type Carrier interface {
	// Carry raises each key's count at one limit to its count at the other. The claims have the
	// limits' common quotas, and overrides has the keys that have their own at to. It never blocks,
	// and is called under a pool's lock.
	Carry(from, to Claim, overrides map[string]Quota)
}

// Carry moves spending to a limit that replaces another: each key of to is charged until it has spent as
// much as it has at from, or its whole allowance. Both limits must be keyed, or neither. Call it within
// [Pool.Update]. What other processes have spent is carried only if the pool's [Store] is a [Carrier].
func Carry(now Instant, from, to Limit) {
	carry(now, from.limiter, to.limiter)
	store, ok := to.pool.store.(Carrier)
	if !ok || from.local || to.local {
		return
	}
	overrides := map[string]Quota{}
	if keyed, ok := to.limiter.(*Keyed); ok && to.shared == nil {
		for key, s := range keyed.overrides {
			overrides[key] = s.Spec().Quota
		}
	}
	store.Carry(from.commonClaim(), to.commonClaim(), overrides)
}

// commonClaim names the limit, with the quota of the keys that have no override.
func (l *Limit) commonClaim() Claim {
	claim := Claim{Limit: l.name, Spec: l.limiter.Spec()}
	if l.shared != nil {
		claim.Spec.Quota = *l.shared
	}
	return claim
}

func carry(now Instant, from, to Limiter) {
	source, keyed := from.(*Keyed)
	target, bothKeyed := to.(*Keyed)
	if !keyed || !bothKeyed {
		chargeUpTo(now, to, "", spent(now, from, ""))
		return
	}
	for _, overrides := range []map[string]*keyState{source.overrides, target.overrides} {
		for key := range overrides {
			used := spent(now, source.find(key), key)
			target.edit(now, key, 0, func(l Limiter) { chargeUpTo(now, l, key, used) })
		}
	}
	overridden := map[uint64]bool{}
	for key := range target.overrides {
		overridden[target.hash(key)] = true
	}
	source.each(func(hash uint64, old Limiter) {
		switch used := spent(now, old, ""); {
		case used == 0 || overridden[hash]:
		case target.gcra != nil:
			target.editGCRA(now, hash, func(l Limiter) { chargeUpTo(now, l, "", used) })
		default:
			chargeUpTo(now, target.state(now, hash).Limiter, "", used)
		}
	})
}

// each visits the limiter of every key in the tables.
func (k *Keyed) each(visit func(hash uint64, l Limiter)) {
	for hash, full := range k.gcraStates.all() {
		k.gcra.full = *full
		visit(hash, k.gcra)
	}
	for hash, s := range k.states.all() {
		visit(hash, (*s).Limiter)
	}
}

// spent returns how much of its allowance a limiter that is not a [Keyed] lacks.
func spent(now Instant, l Limiter, key string) int64 {
	if spec := l.Spec(); !spec.Quota.IsUnlimited() {
		return spec.Allowance() - l.Remaining(now, key)
	}
	return 0
}

// chargeUpTo charges a limiter that is not a [Keyed] until it has spent used, or its whole allowance.
func chargeUpTo(now Instant, l Limiter, key string, used int64) {
	if n := min(used, l.Spec().Allowance()) - spent(now, l, key); n > 0 {
		c := Charge{Key: key, N: n, At: now}
		l.Take(now, c)
		l.Settle(now, c, Outcome{Sent: true})
	}
}
