package budget

import (
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"strings"
	"sync"

	"github.com/paceline/paceline/consts"
)

var shared = struct {
	sync.Mutex
	byVenue map[venue]*Budget
}{byVenue: map[venue]*Budget{}}

// Shared returns the process's one Budget for the host and port of a REST or WebSocket URL, and
// calls [Open] on the first call. A later caller passes the zero Config or the same limits, share
// and store; others are an [ErrConflict]. The first caller decides the rest.
func Shared(venueURL string, config Config) (*Budget, error) {
	v, err := venueOf(venueURL)
	if err != nil {
		return nil, err
	}
	shared.Lock()
	defer shared.Unlock()
	b := shared.byVenue[v]
	if b == nil || b.disk.isClosed() {
		if b, err = Open(venueURL, config); err == nil {
			shared.byVenue[v] = b
		}
		return b, err
	}
	if config.Share == 0 && !config.Robinhood && config.Store == nil && reflect.ValueOf(config.Limits).IsZero() {
		return b, nil
	}
	config.Robinhood = config.Robinhood || v.robinhood()
	wanted, err := config.resolve()
	if err != nil {
		return nil, err
	}
	if wanted.Store == nil && b.disk != nil {
		wanted.Store = b.disk
	}
	has := b.config.Load()
	if wanted.Store != has.Store || wanted.Share != has.Share || !reflect.DeepEqual(wanted.Limits, has.Limits) {
		return nil, fmt.Errorf("%w: the budget for %s:%s already has other limits, share or store", ErrConflict, v.host, v.port)
	}
	return b, nil
}

// Open returns a Budget that shares the venue's limits with this user's other processes on the
// machine, past and present, through the folder that [StateDir] names. With a Store, or InMemory,
// it is [New]. A folder that cannot be used is no error: the Budget logs it and works in memory.
func Open(venueURL string, config Config) (*Budget, error) {
	v, err := venueOf(venueURL)
	if err != nil {
		return nil, err
	}
	config.Robinhood = config.Robinhood || v.robinhood()
	if config.Store != nil || config.InMemory {
		return New(config)
	}
	resolved, err := config.resolve()
	if err != nil {
		return nil, err
	}
	d, err := openDisk(v, &resolved)
	if err != nil {
		if !errors.Is(err, ErrNoState) {
			config.warn(fmt.Errorf("the limits are kept in memory; set %s to share them and keep them: %w", StateDirVariable, err))
		}
		return New(config)
	}
	config.Store = d
	b, err := New(config)
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	d.budget.Store(b)
	b.loadAdaptations()
	return b, nil
}

// Close lets go of the folder of a Budget from [Open]. Its clients must be closed first. What was
// spent is on disk at all times, so a program that is about to exit need not call it.
func (b *Budget) Close() error {
	if b.disk == nil {
		return nil
	}
	return b.disk.Close()
}

// venue is what a budget is shared by.
type venue struct{ host, port string }

func venueOf(venueURL string) (venue, error) {
	u, err := url.Parse(strings.TrimSpace(venueURL))
	if err != nil || u.Hostname() == "" {
		return venue{}, errors.New("the venue's URL needs a scheme and a host") // the URL may hold a token
	}
	v := venue{strings.TrimSuffix(strings.ToLower(u.Hostname()), "."), u.Port()}
	if v.host == "localhost" {
		v.host = "127.0.0.1"
	}
	if v.port == "" || v.port == "80" {
		v.port = "443"
	}
	return v, nil
}

func (v venue) robinhood() bool {
	return "https://"+v.host == consts.Robinhood.URL || "https://"+v.host == consts.RobinhoodTestnet.URL
}
