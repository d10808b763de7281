package proxy

import (
	"errors"
	"maps"
	"net/http"
	"strconv"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/internal/wire"
	"github.com/paceline/paceline/model"
)

// maxCodes bounds the labels of a metric. The venue has about 200 codes.
const maxCodes = 256

// refusals counts the venue's errors by their code, or by their HTTP status if they have none.
type refusals struct {
	mu     sync.Mutex
	counts map[string]int64
	metric *prometheus.CounterVec
}

// venueRefused counts and logs an error if it is the venue's.
func (p *Proxy) venueRefused(client string, err error) {
	e, ok := errors.AsType[*model.Error](err)
	if !ok {
		return
	}
	if e.Is(model.ErrThrottled) {
		p.throttled.Add(1)
	}
	code := strconv.Itoa(int(e.Code))
	if e.Code == 0 {
		code = "HTTP " + strconv.Itoa(e.Status)
	}
	p.venueLog.Warn().Str("client", client).Str("code", code).Str("error", wire.Redact(e.Error())).Msg("the venue refused")
	r := &p.refusals
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.counts[code] == 0 && len(r.counts) >= maxCodes {
		code = "other"
	}
	r.counts[code]++
	r.metric.WithLabelValues(code).Inc()
}

func (p *Proxy) refusalCounts() map[string]int64 {
	p.refusals.mu.Lock()
	defer p.refusals.mu.Unlock()
	return maps.Clone(p.refusals.counts)
}

// upstream carries every REST call to the venue, look-ups included, and counts its refusals.
type upstream struct{ *Proxy }

// RoundTrip keeps one bot's wrong method from passing for the firewall, whose status is the same and
// would pause every bot for a minute. If it was the firewall after all, the next call finds out.
func (u upstream) RoundTrip(r *http.Request) (*http.Response, error) {
	reply, err := u.transport.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	if reply.StatusCode == http.StatusMethodNotAllowed &&
		(r.Method != methodOf(consts.EndpointAt(r.URL.Path)) || reply.Header.Get("Allow") != "") {
		reply.Body.Close()
		return nil, errMethod
	}
	client := "gateway"
	if c := callOf(r); c != nil {
		client = c.client.Name
	}
	u.venueRefused(client, wire.PeekError(reply))
	return reply, nil
}

const changeTier consts.Endpoint = "changeAccountTier"

// methodOf returns the method that the venue is known, or for a new endpoint likely, to take.
func methodOf(e consts.Endpoint) string {
	switch e {
	case consts.SendTx, consts.SendTxBatch, changeTier, "createIntentAddress", "fastwithdraw", "litLease",
		"notification/ack", "referral/create", "referral/kickback/update", "referral/update", "referral/use",
		"rfq/create", "rfq/respond", "rfq/update", "setAccountMetadata", "setMakerOnlyApiKeys", "tokens/create", "tokens/revoke":
		return http.MethodPost
	}
	return http.MethodGet
}
