package model_test

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/model"
)

func TestRepliesMatchExactlyTheirKinds(t *testing.T) {
	kinds := []error{
		model.ErrNotSent, model.ErrRefused, model.ErrUnknown, model.ErrThrottled, model.ErrFirewall,
		model.ErrVolumeQuota, model.ErrBadNonce, model.ErrBadToken, model.ErrRestricted, model.ErrNotFound,
	}
	refused := func(also ...error) []error { return append(also, model.ErrRefused) }
	for _, c := range []struct {
		status int
		body   string
		want   []error
		text   string
	}{
		{405, `<html>Human Verification</html>`, refused(model.ErrThrottled, model.ErrFirewall), "firewall"},
		{429, ``, refused(model.ErrThrottled, model.ErrFirewall), "firewall"},
		{429, `{"code":23000,"message":"Too Many Requests!"}`, refused(model.ErrThrottled), "23000"},
		{429, `{"code":23000,"message":"Too Many Requests!:  Not enough volume quota"}`, refused(model.ErrVolumeQuota), "quota"},
		{0, `{"code":30009}`, refused(model.ErrThrottled), "30009"},
		{0, `{"code":30010}`, refused(model.ErrThrottled), "30010"},
		{200, `{"message":"invalid nonce", "code": 21104}`, refused(model.ErrBadNonce), "invalid nonce"},
		{401, `{"code":20013}`, refused(model.ErrBadToken), "20013"},
		{500, `{"code":29500,"message":"internal: invalid signature"}`, refused(model.ErrBadToken), "29500"},
		{400, `{"code":20558}`, refused(model.ErrRestricted), "20558"},
		{400, `{"code":21500}`, refused(model.ErrNotFound), "21500"},
		{400, `{"code":99999}`, refused(), "99999"},
		{403, ``, refused(), "403 Forbidden"},
		{400, `{"code":29501}`, []error{model.ErrUnknown}, "29501"},
		{502, `<html>`, []error{model.ErrUnknown}, "502"},
	} {
		err := model.ReplyError(c.status, nil, []byte(c.body))
		refusal := new(model.Error)
		require.ErrorAs(t, err, &refusal, c.body)
		var matched []error
		for _, kind := range kinds {
			if refusal.Is(kind) {
				matched = append(matched, kind)
			}
		}
		assert.ElementsMatch(t, c.want, matched, "%d %s", c.status, c.body)
		assert.ErrorContains(t, err, c.text)
	}
}

func TestSuccessIsNoError(t *testing.T) {
	for _, body := range []string{`{"code":200}`, `{"status":200}`, `{"accounts":[{"code":21100}],"code":200}`} {
		assert.NoError(t, model.ReplyError(http.StatusOK, nil, []byte(body)), body)
	}
}

func TestRetryAfterTakesSecondsOrADate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := func(d time.Duration) string { return time.Now().Add(d).UTC().Format(http.TimeFormat) }
		for header, want := range map[string]time.Duration{"7": 7 * time.Second, in(time.Minute): time.Minute, in(-time.Minute): 0, "-1": 0, "soon": 0} {
			refusal := new(model.Error)
			require.ErrorAs(t, model.ReplyError(http.StatusTooManyRequests, http.Header{"Retry-After": {header}}, nil), &refusal)
			assert.Equal(t, want, refusal.RetryAfter, header)
		}
	})
}
