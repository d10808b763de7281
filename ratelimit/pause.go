package ratelimit

import (
	"slices"
	"strings"
	"time"
)

// Pauser is a limiter that keeps its own pauses, as a [Cooldown] does. The pool keeps those of any
// other. See [Gate.Pause].
type Pauser interface {
	Pause(now Instant, key string, d time.Duration)
}

// Pause admits nothing for d, in every process on the pool's [Store]. It reports false only if the gate
// has no limits.
//
// If the gate has a [Pauser], only that is paused. So a [Cooldown] chooses which gates stop together:
// those that share it. Otherwise the gate's keyed limits are paused under its key or, if none is keyed,
// all its limits.
func (g Gate) Pause(d time.Duration) (paused bool) {
	if g.gate.joined != nil {
		for _, part := range g.parts() {
			paused = part.Pause(d) || paused
		}
		return paused
	}
	for _, chosen := range []func(Limit) bool{
		func(l Limit) bool { return l.pauser() != nil },
		func(l Limit) bool { return l.keyed && !l.Spec().NoWait },
		func(l Limit) bool { return !l.Spec().NoWait }, // one that cannot queue would turn the pause into errors
		func(Limit) bool { return true },
	} {
		if !slices.ContainsFunc(g.gate.limits, chosen) {
			continue
		}
		for _, l := range g.gate.limits {
			if chosen(l) {
				l.Pause(g.key, d)
			}
		}
		return true
	}
	return false
}

// Pause admits nothing under the key for d, in every process on the pool's [Store]. It never
// shortens a pause, and [Limit.Reset] ends one. It reports false if d is negative.
func (l Limit) Pause(key string, d time.Duration) bool {
	if d < 0 {
		return false
	}
	now := l.pool.lock()
	if pauser := l.pauser(); pauser != nil {
		pauser.Pause(now, key, d)
	} else {
		l.pauses.edit(now, l.lineKey(key), func(s *restriction) { s.until = max(s.until, now+min(d, horizon)) })
	}
	claim := l.claim(Charge{Key: key})
	l.pool.unlock(now)
	if l.pool.store != nil && !l.local {
		l.pool.store.Pause(claim, d)
	}
	return true
}

// pauser returns the limiter as a [Pauser], or nil if it keeps no pauses.
func (l *limit) pauser() Pauser {
	if keyed, ok := l.limiter.(*Keyed); ok {
		if _, ok := keyed.template.(Pauser); !ok {
			return nil
		}
	}
	pauser, _ := l.limiter.(Pauser)
	return pauser
}

// paused returns what is left of the pause that the pool keeps for a key. It needs the pool's lock.
func (l *limit) paused(now Instant, key string) time.Duration { return l.restrictedFor(now, key, 1) }

// restrictedFor returns how long a pause or a ceiling keeps a key from taking so many units.
func (l *limit) restrictedFor(now Instant, key string, units int64) time.Duration {
	if now >= l.pauses.latest {
		return 0
	}
	s := l.pauses.byKey[l.lineKey(key)]
	if units > s.ceiling.units {
		return max(s.until-now, s.ceiling.until-now, 0)
	}
	return max(s.until-now, 0)
}

// pauses holds the restrictions on a limit's keys, which apply on top of its limiter.
type pauses struct {
	prunedMap[restriction]
	latest Instant // when the last of them ends, so that most requests look nothing up
}

// restriction is one key's pause, and the most that a server says is left for it: see [Gate.Observe].
type restriction struct {
	until   Instant
	ceiling ceiling
}

func (s restriction) end() Instant { return max(s.until, s.ceiling.until) }

// room returns the most units that the key may take at once.
func (s restriction) room(now Instant) int64 {
	switch {
	case now < s.until:
		return 0
	case now < s.ceiling.until:
		return max(s.ceiling.units, 0)
	}
	return Unlimited.Limit
}

func (p *pauses) edit(now Instant, key string, change func(*restriction)) {
	if now >= p.latest {
		*p = pauses{}
	}
	p.prune(func(_ string, s restriction) bool { return s.end() <= now })
	s := p.byKey[key]
	change(&s)
	p.byKey[strings.Clone(key)], p.latest = s, max(p.latest, s.end())
}
