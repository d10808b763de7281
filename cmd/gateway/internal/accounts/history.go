package accounts

import (
	"time"

	"github.com/paceline/paceline/consts"
)

// maxHistory is more than a minute of any Standard limit.
const maxHistory = 128

// spend is a send if it has types, the venue's throttling of one if it has that, and otherwise a read.
type spend struct {
	at       time.Time
	endpoint consts.Endpoint
	types    []consts.TxType
	throttle error
}

// history is the latest requests, kept for limits that have yet to hear of them.
type history []spend

func (h *history) add(s spend) {
	s.at = time.Now()
	*h = append((*h)[max(len(*h)+1-maxHistory, 0):], s)
}

func (h history) chargeTo(addr *address) {
	for _, s := range h {
		if time.Since(s.at) < consts.Period {
			s.chargeTo(addr)
		}
	}
}

func (s spend) chargeTo(addr *address) {
	switch {
	case s.throttle != nil:
		addr.Report(s.throttle)
	case s.types != nil:
		_ = addr.RecordSend(s.types...) // it was admitted once, so it is well formed
	case s.endpoint == DialEndpoint: // the venue may have counted it against any address
		addr.RecordIfRoom(s.endpoint)
	default:
		addr.Record(s.endpoint)
	}
}
