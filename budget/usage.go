package budget

import (
	"time"

	"github.com/paceline/paceline/ratelimit"
)

// Usage is how much of one of the venue's limits this process is using or, with state on disk,
// all of the machine's processes together.
type Usage struct {
	Name    string        `json:"name"` // "ip" or an L1 address, a slash, and what is counted
	Used    int64         `json:"used"`
	Limit   int64         `json:"limit"` // lower than the stated figure after a refusal
	Waiting int           `json:"waiting"`
	Paused  time.Duration `json:"paused_ns"`
}

// Usage returns the state of each limit, in the order in which they came into use.
func (b *Budget) Usage() []Usage {
	b.mu.Lock()
	defer b.mu.Unlock()
	status := map[string]ratelimit.Status{}
	for _, s := range b.pool.Status() {
		status[s.Name] = s
	}
	var all []Usage
	b.pool.Update(func(now ratelimit.Instant) {
		for _, bucket := range b.buckets {
			shown := bucket.learned.shown
			u := Usage{
				Name:    bucket.name,
				Used:    (bucket.used(now) + shown - 1) / shown,
				Limit:   bucket.learned.limit / shown,
				Waiting: status[bucket.pause.Name()].Waiting + status[bucket.briefPause.Name()].Waiting + status[bucket.cappedPause.Name()].Waiting,
				Paused:  max(bucket.cooldown.Delay(now, ratelimit.Charge{}), b.ban.Delay(now, ratelimit.Charge{})),
			}
			u.Paused = max(u.Paused, b.disk.paused(firewallName), b.disk.paused(bucket.pause.Name()))
			for suffix := range bucket.parts {
				if suffix != slotsSuffix {
					u.Waiting += status[bucket.name+suffix].Waiting
				}
			}
			if bucket == b.frames {
				u.Waiting += status[b.pings.Name()].Waiting
			}
			all = append(all, u)
			if s, ok := status[bucket.name+slotsSuffix]; ok {
				limit := s.Spec.Quota.Limit
				all = append(all, Usage{Name: s.Name, Used: limit - s.Remaining, Limit: limit, Waiting: s.Waiting})
			}
		}
	})
	return all
}
