package accounts

import (
	"time"

	"github.com/paceline/paceline/consts"
)

// maxHistory is more than a minute of any Standard limit.
const maxHistory = 128

// event is something that an address's limits must hear of: a read, a send or a throttle.
type event struct {
	at       time.Time
	endpoint consts.Endpoint // of a read
	types    []consts.TxType // of a send
	throttle error
}

func (e event) applyTo(addr *address) {
	switch {
	case e.throttle != nil:
		addr.Report(e.throttle)
	case e.types != nil:
		_ = addr.RecordSend(e.types...) // it was admitted once, so it is well formed
	case e.endpoint == DialEndpoint: // the venue may or may not have counted it here
		addr.RecordIfRoom(e.endpoint)
	default:
		addr.Record(e.endpoint)
	}
}

// history is the latest events, kept for limits that do not exist yet.
type history []event

func (h *history) add(e event) {
	e.at = time.Now()
	*h = append((*h)[max(len(*h)+1-maxHistory, 0):], e)
}

func (h history) applyTo(addr *address) {
	for _, e := range h {
		if time.Since(e.at) < consts.Period {
			e.applyTo(addr)
		}
	}
}

// record passes an event that payer has heard of to the account's other limits, present or future.
func (d *Directory) record(a *account, payer *address, e event) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if a.payer != payer {
		e.applyTo(a.payer)
	}
	if spendsQuota(e.types) {
		if a.used.Sub(a.ordered) > receiptTime {
			a.unanswered = 0 // their receipts are lost
		}
		a.ordered, a.unanswered = a.used, a.unanswered+1
	}
	if a.knownAddress() == "" {
		a.history.add(e)
	}
}
