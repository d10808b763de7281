package httplimit

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/ratelimit"
)

const serverDate = "Tue, 14 Nov 2023 22:13:20 GMT" // 1700000000

func TestResetIsReadInEachFormOnTheServersClock(t *testing.T) {
	const all, unreadable = ^ResetFormat(0), time.Duration(-1)
	for _, c := range []struct {
		text  string
		forms ResetFormat
		want  time.Duration
	}{
		{" 30 ", all, 30 * time.Second},
		{"0.25", all, 250 * time.Millisecond},
		{"1700000030", all, 30 * time.Second},
		{"1700000030.5", all, 30500 * time.Millisecond},
		{"1700000030500", all, 30500 * time.Millisecond},
		{"1600000000", all, 0},
		{"Tue, 14 Nov 2023 22:14:20 GMT", all, time.Minute},
		{"2023-11-14T23:14:20+01:00", all, time.Minute},
		{"6m0s", all, 6 * time.Minute},
		{"99999999999999999999999", all, maxHeaderWait},
		{"1700000030", ResetSeconds, maxHeaderWait},
		{"30", ResetTimestamp | ResetDate, 0},
		{"30", ResetDate, unreadable},
		{"30s", ResetSeconds, unreadable},
		{serverDate, ResetSeconds, unreadable},
		{"", all, unreadable},
		{"-5", all, unreadable},
		{"-5s", all, unreadable},
		{"NaN", all, unreadable},
		{"1e3", all, unreadable},
	} {
		got, ok := readWait(http.Header{"Date": {serverDate}, "Reset": {c.text}}, "reset", c.forms)
		if !ok {
			got = unreadable
		}
		assert.Equal(t, c.want, got, "%q", c.text)
	}
}

func TestWithoutADateTheLocalClockServes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got, ok := readWait(http.Header{"Reset": {time.Now().Add(time.Hour).Format(time.RFC3339)}}, "Reset", ResetDate)
		assert.True(t, ok)
		assert.Equal(t, time.Hour, got)
	})
}

func FuzzHeaders(f *testing.F) {
	f.Add("10", "3", "30", serverDate, uint8(0))
	f.Add("1e99", "99999999999999999999", "1700000030", "", uint8(ResetTimestamp))
	f.Add(`"a";q=10;w=999999999999`, `"a";r=0;t=999999999999`, "", "", uint8(0))
	f.Add("0", "0", "2562047h", "soon", uint8(ResetDuration))
	f.Fuzz(func(t *testing.T, limit, remaining, reset, date string, forms uint8) {
		h := http.Header{headerLimit: {limit}, headerRemaining: {remaining}, headerReset: {reset}, "Date": {date}}
		l := NewLearner(Headers{ResetFormat: ResetFormat(forms)})
		h["Ratelimit"], h["Ratelimit-Policy"] = []string{remaining}, []string{limit}
		r, _ := l.headers.read(h)
		require.LessOrEqual(t, uint64(r.remaining), uint64(ratelimit.MaxUnits))
		c := ratelimit.Charge{N: 1}
		l.Take(0, c)
		l.readReply(0, c, NewReply(&http.Response{StatusCode: http.StatusOK, Header: h}))
		require.NoError(t, l.Spec().Validate())
		require.LessOrEqual(t, uint64(l.Delay(0, c)), uint64(maxHeaderWait))
	})
}

func TestEachStyleOfHeadersIsRead(t *testing.T) {
	const s = time.Second
	policies := `"burst";q=10;w=1, daily;q=1000;w=86400, "data";q=9;qu="content-bytes"`
	for name, c := range map[string]struct {
		names Headers
		h     map[string]string
		want  report // zero for none
	}{
		"the tightest policy": {Headers{}, map[string]string{
			"RateLimit": `"burst";r=8;t=1, daily; r=3; t=500; pk=:YQ==:, "data";r=0`, "RateLimit-Policy": policies,
		}, report{limit: 1000, remaining: 3, reset: 500 * s, window: 86400 * s}},
		"a named policy": {Headers{Policy: "burst"}, map[string]string{
			"RateLimit": `"burst";r=8, daily;r=3;t=500`, "RateLimit-Policy": policies, "X-RateLimit-Remaining": "1",
		}, report{limit: 10, remaining: 8, reset: s, window: s}},
		"one dictionary": {Headers{}, map[string]string{"RateLimit": "limit=100, remaining=50, reset=5"}, report{limit: 100, remaining: 50, reset: 5 * s}},
		"three fields": {Headers{}, map[string]string{
			"RateLimit-Limit": "100, 10;w=1, 100;w=60", "RateLimit-Remaining": "7", "RateLimit-Reset": "9",
		}, report{limit: 100, remaining: 7, reset: 9 * s, window: 60 * s}},
		"a window and no reset": {Headers{}, map[string]string{"RateLimit-Remaining": "76;w=21600"}, report{remaining: 76, reset: 21600 * s, window: 21600 * s}},
		"used, by the minute": {Headers{Used: "Used", Quota: ratelimit.PerMinute(1200)}, map[string]string{
			"Used": "1300", "Date": serverDate,
		}, report{limit: 1200, reset: 40 * s, window: 60 * s}},
		"used, of a stated limit": {Headers{Used: "Used", Limit: "Most"}, map[string]string{
			"Used": "3", "Most": "10",
		}, report{limit: 10, remaining: 7, reset: s, guessed: true}},
		"used, of no limit": {Headers{Used: "Used", Limit: "Most"}, map[string]string{"Used": "3"}, report{}},
		"negative":          {Headers{}, map[string]string{"RateLimit": "a;r=-1;t=5"}, report{}},
		"malformed":         {Headers{}, map[string]string{"RateLimit": `"a;r=1`}, report{}},
	} {
		h := http.Header{}
		for name, value := range c.h {
			h.Set(name, value)
		}
		got, ok := c.names.read(h)
		if assert.Equal(t, c.want != report{}, ok, name) && ok {
			assert.Equal(t, c.want, got, name)
		}
	}
}
