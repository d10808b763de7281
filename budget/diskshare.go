package budget

import (
	"cmp"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/ratelimit"
)

// diskShare applies a Share below one to the file. Each request is counted twice there. Under the limit's own
// name, all processes together are held to the venue's figure. Under that name with a suffix, the processes
// with the same Share are held to their part of it.
type diskShare struct {
	suffix atomic.Pointer[string] // nil until there has been a Share below one
	whole  sync.Map               // by a limit's name, the venue's figure as an int64
	held   sync.Map               // by heldClaim, the suffix under which it was taken
}

// heldClaim identifies a charge that has not been settled yet. The Share may change before it is.
type heldClaim struct {
	request    uint64
	limit, key string
}

func (s *diskShare) current() string {
	if suffix := s.suffix.Load(); suffix != nil {
		return *suffix
	}
	return ""
}

// set takes the Share and the IP's whole figures from a valid Config that has not been resolved. They cannot
// be worked back from the resolved ones: those are rounded down, and the error could be the whole reserve for
// cancels.
func (s *diskShare) set(config Config) {
	share := cmp.Or(config.Share, 1)
	config.Share = 1
	c, _ := config.resolve() // it fills in the figures even if it finds a fault
	s.whole.Store(framesName, c.Limits.Frames)
	s.whole.Store(framesName+slotsSuffix, c.Limits.InFlight)
	s.whole.Store(dialsName, c.Limits.Dials)
	if share < 1 {
		s.suffix.Store(new(fmt.Sprint("@", share)))
	} else if s.suffix.Load() != nil {
		s.suffix.Store(new(""))
	}
}

// setAccount takes the figures of an account.
func (s *diskShare) setAccount(name string, tier consts.Tier, limits AccountLimits, cfg *Config) {
	if s.suffix.Load() == nil {
		return // when a Share is first set, every account is configured again
	}
	l, _ := limits.resolve(tier, &Config{Share: 1, Robinhood: cfg.Robinhood}) // as above
	if l.Requests > 0 {
		l.ReadWeight = l.Requests * l.requestWeight()
	}
	s.whole.Store(name+"/requests", l.ReadWeight)
	s.whole.Store(name+"/sends", l.Sends)
	s.whole.Store(name+"/transactions", l.Transactions)
	for txType, rates := range l.Types {
		for _, rate := range rates {
			s.whole.Store(name+"/"+typeBucketName(txType, rate), rate.Count)
		}
	}
}

// expand returns the claims as the file knows them under a suffix.
func (s *diskShare) expand(suffix string, claims ...ratelimit.Claim) []ratelimit.Claim {
	if suffix == "" {
		return claims
	}
	all := make([]ratelimit.Claim, 0, 2*len(claims))
	for _, c := range claims {
		all = s.appendClaim(all, suffix, c)
	}
	return all
}

// appendClaim leaves alone what a Share does not scale: pauses, and limits that the user has added.
func (s *diskShare) appendClaim(all []ratelimit.Claim, suffix string, c ratelimit.Claim) []ratelimit.Claim {
	if suffix == "" {
		return append(all, c)
	}
	figure, ofVenue := s.whole.Load(c.Limit)
	if ofVenue {
		whole := c
		whole.Spec.Quota.Limit = figure.(int64)
		all = append(all, whole)
	}
	if ofVenue || strings.HasSuffix(c.Limit, paceSuffix) || strings.HasSuffix(c.Limit, ordinarySuffix) {
		c.Limit += suffix
	}
	return append(all, c)
}

// hold notes the suffix under which claims were taken.
func (s *diskShare) hold(suffix string, claims []ratelimit.Claim) {
	for i := range claims {
		if c := &claims[i]; c.Spec.Holds {
			s.held.Store(heldClaim{c.Charge.ID, c.Limit, c.Charge.Key}, suffix)
		}
	}
}

// release returns claims that are being settled as the file knew them when they were taken.
func (s *diskShare) release(claims []ratelimit.Claim) []ratelimit.Claim {
	if s.suffix.Load() == nil {
		return claims
	}
	all := make([]ratelimit.Claim, 0, 2*len(claims))
	for _, c := range claims {
		suffix := s.current()
		if c.Spec.Holds && !c.Forced {
			taken, _ := s.held.LoadAndDelete(heldClaim{c.Charge.ID, c.Limit, c.Charge.Key})
			suffix, _ = taken.(string)
		}
		all = s.appendClaim(all, suffix, c)
	}
	return all
}
