package httplimit

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/paceline/paceline/ratelimit"
)

// maxHeaderWait is the longest wait that a reply can impose. A longer one is cut to it.
const maxHeaderWait = 24 * time.Hour

// Where a number may be either, one from 2001 on is a timestamp, and in milliseconds if it is
// a thousand times that.
const earliestTimestamp = 1e9

// ResetFormat is a set of the forms that a reset header may take.
type ResetFormat uint8

// The forms of a reset header. Combine them with |.
const (
	ResetSeconds   ResetFormat = 1 << iota // from now, such as 30 or 0.25
	ResetTimestamp                         // Unix time, in seconds or milliseconds
	ResetDate                              // an HTTP date or RFC 3339
	ResetDuration                          // such as 6m0s
)

// Headers says where a server states its limit. The zero value reads X-RateLimit-Limit, -Remaining
// and -Reset, with the reset in any form.
type Headers struct {
	Limit, Remaining, Reset string
	ResetFormat             ResetFormat
	Unit                    ratelimit.Unit // what the figures count
}

// report is what one reply says of the server's limit.
type report struct {
	limit     int64 // zero if not stated
	remaining int64
	reset     time.Duration
}

// read reports false unless the reply says how much remains. With no reset it assumes a second.
func (names Headers) read(h http.Header) (report, bool) {
	remaining, ok := readCount(h.Get(cmp.Or(names.Remaining, headerRemaining)))
	if !ok {
		return report{}, false
	}
	limit, _ := readCount(h.Get(cmp.Or(names.Limit, headerLimit)))
	reset, ok := readWait(h, cmp.Or(names.Reset, headerReset), cmp.Or(names.ResetFormat, ^ResetFormat(0)))
	if !ok {
		reset = time.Second
	}
	return report{limit, remaining, reset}, true
}

func readCount(text string) (int64, bool) {
	n, ok := readNumber(text)
	return int64(min(n, ratelimit.MaxUnits)), ok
}

// readNumber reads a plain decimal: no sign, exponent or NaN.
func readNumber(text string) (float64, bool) {
	text = strings.TrimSpace(text)
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || strings.Trim(text, "0123456789.") != "" {
		return 0, false
	}
	return n, true
}

// retryAfter returns the wait that a refusal asks for.
func retryAfter(resp *http.Response) (time.Duration, bool) {
	if resp.StatusCode != http.StatusTooManyRequests && resp.StatusCode != http.StatusServiceUnavailable {
		return 0, false
	}
	return readWait(resp.Header, headerRetryAfter, ResetSeconds|ResetDate)
}

// readWait returns the time until the moment that a header names, from zero to maxHeaderWait.
func readWait(h http.Header, name string, forms ResetFormat) (time.Duration, bool) {
	text := strings.TrimSpace(h.Get(name))
	wait, ok := parseWait(text, forms, h)
	return min(max(wait, 0), maxHeaderWait), ok
}

func parseWait(text string, forms ResetFormat, h http.Header) (time.Duration, bool) {
	n, numeric := readNumber(text)
	switch {
	case numeric && forms&ResetTimestamp != 0 && (n >= earliestTimestamp || forms&ResetSeconds == 0):
		if n < 1000*earliestTimestamp {
			n *= 1000
		}
		return untilOnServer(time.UnixMilli(int64(min(n, 1<<53))), h), true
	case numeric && forms&ResetSeconds != 0:
		return time.Duration(min(n, maxHeaderWait.Seconds()) * float64(time.Second)), true
	}
	if d, err := time.ParseDuration(text); err == nil && d >= 0 && forms&ResetDuration != 0 {
		return d, true
	}
	at, err := http.ParseTime(text)
	if err != nil {
		at, err = time.Parse(time.RFC3339, text)
	}
	return untilOnServer(at, h), err == nil && forms&ResetDate != 0
}

// untilOnServer measures from the reply's Date, if it has one, so that the clocks need not agree.
func untilOnServer(at time.Time, h http.Header) time.Duration {
	if date, err := http.ParseTime(h.Get("Date")); err == nil {
		return at.Sub(date)
	}
	return time.Until(at)
}
