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
	byHost map[string]*Budget
}{byHost: map[string]*Budget{}}

// Shared returns the process's one Budget for the host and port of a REST or WebSocket URL, and
// makes it on the first call. A later caller passes the zero Config or the same settings; others
// are an [ErrConflict].
func Shared(venueURL string, config Config) (*Budget, error) {
	u, err := url.Parse(strings.TrimSpace(venueURL))
	if err != nil || u.Hostname() == "" {
		return nil, errors.New("the venue's URL needs a scheme and a host") // the URL may hold a token
	}
	host := strings.TrimSuffix(strings.ToLower(u.Hostname()), ".")
	unstated := reflect.DeepEqual(config, Config{StartSpent: config.StartSpent})
	config.Robinhood = config.Robinhood ||
		"https://"+host == consts.Robinhood.URL || "https://"+host == consts.RobinhoodTestnet.URL
	if port := u.Port(); port != "" && port != "80" && port != "443" {
		host += ":" + port
	}

	shared.Lock()
	defer shared.Unlock()
	b := shared.byHost[host]
	if b == nil {
		if b, err = New(config); err == nil {
			shared.byHost[host] = b
		}
		return b, err
	}
	if unstated {
		return b, nil
	}
	wanted, err := config.resolve()
	if err != nil {
		return nil, err
	}
	has := b.config.Load()
	if wanted.Store != has.Store || wanted.Share != has.Share || !reflect.DeepEqual(wanted.Limits, has.Limits) {
		return nil, fmt.Errorf("%w: the budget for %s already has other limits, share or store", ErrConflict, host)
	}
	return b, nil
}
