package proxy

import (
	"net/http"

	"github.com/paceline/paceline/consts"
)

const changeTier consts.Endpoint = "changeAccountTier"

// methodCheck keeps one bot's wrong method from passing for the firewall, whose status is the same
// and would pause every bot for a minute. If it was the firewall after all, the next call finds out.
type methodCheck struct{ http.RoundTripper }

func (t methodCheck) RoundTrip(r *http.Request) (*http.Response, error) {
	reply, err := t.RoundTripper.RoundTrip(r)
	if err == nil && reply.StatusCode == http.StatusMethodNotAllowed &&
		(r.Method != methodOf(consts.EndpointAt(r.URL.Path)) || reply.Header.Get("Allow") != "") {
		reply.Body.Close()
		return nil, errMethod
	}
	return reply, err
}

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
