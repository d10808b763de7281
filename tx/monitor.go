package tx

import (
	"errors"
	"time"

	"github.com/paceline/paceline/model"
)

const (
	maxHookBacklog = 1 << 16
	logEvery       = 10 * time.Second
	lowQuota       = 100
)

// monitor tells hooks and the log what the trader does.
type monitor struct {
	t       *Trader
	hooks   []Hooks
	backlog []func()
	calling bool // a goroutine is working through it

	// Since the last log line:
	at                       time.Time
	unsent, unknown, dropped int
	cause                    error
	quotaLow                 bool
}

func (m *monitor) noteResult(a *Action, err error) {
	switch {
	case errors.Is(err, model.ErrUnknown):
		m.unknown, m.cause = m.unknown+1, err
	case errors.Is(err, model.ErrNotSent) && a.role != roleFiller && !isAny(err, ErrSuperseded, ErrWithdrawn, ErrOrderDone):
		m.unsent, m.cause = m.unsent+1, err
	}
	for _, h := range m.hooks {
		if result := (Result{a.kind, a.market, err, a.timeline}); h.OnResult != nil {
			m.callHook(func() { h.OnResult(result) })
		}
	}
}

func (m *monitor) noteEnd(o *Order) {
	for _, h := range m.hooks {
		if state, line := o.state, o.timeline(); h.OnOrderEnd != nil {
			m.callHook(func() { h.OnOrderEnd(state, line) })
		}
	}
}

func (m *monitor) callHook(call func()) {
	if len(m.backlog) == maxHookBacklog {
		m.dropped++
		return
	}
	m.backlog = append(m.backlog, call)
	if m.calling {
		return
	}
	m.calling = true
	m.t.spawn(func() {
		for len(m.backlog) > 0 {
			calls := m.backlog
			m.backlog = nil
			m.t.unlocked(func() {
				for _, call := range calls {
					call()
				}
			})
		}
		m.calling = false
	})
}

// logTrouble says what an operator must know, at most once in a while.
func (m *monitor) logTrouble(now time.Time) {
	log := &m.t.cfg.Log
	if now.Sub(m.at) < logEvery {
		return
	}
	if m.unsent+m.unknown > 0 {
		log.Warn().Int("not_sent", m.unsent).Int("unknown", m.unknown).Err(m.cause).Msg("requests are not getting through")
		m.at = now
	}
	if m.dropped > 0 {
		log.Error().Int("calls", m.dropped).Msg("a hook is too slow, and has missed calls")
		m.at = now
	}
	m.unsent, m.unknown, m.dropped = 0, 0, 0
	balance, known := m.t.cfg.Budget.Volume().Balance()
	switch {
	case known && balance <= lowQuota && !m.quotaLow:
		m.quotaLow = true
		log.Warn().Int64("balance", balance).Msg("the volume quota is running low; only fills earn more")
	case balance > 2*lowQuota:
		m.quotaLow = false
	}
}
