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
// and -Reset, with the reset in any form, or else the standard RateLimit fields.
type Headers struct {
	Limit, Remaining, Reset string
	// Used names a header that counts what has been spent, for a server that does not say what
	// remains. It needs a limit, from Quota or from the header that Limit names.
	Used string
	// Quota is the limit of a server that does not state it. With no reset in the reply, a period
	// ends at each multiple of its length on the server's clock, such as on the minute.
	Quota ratelimit.Quota
	// Policy picks one policy from the RateLimit field. Empty means the limit on requests that has
	// the least left.
	Policy      string
	ResetFormat ResetFormat
	Unit        ratelimit.Unit // what the figures count; by default the unit of Quota
}

// report is what one reply says of the server's limit.
type report struct {
	limit     int64 // zero if not stated
	remaining int64
	reset     time.Duration
	window    time.Duration // zero if not stated
	guessed   bool          // nothing says when it resets
}

// withoutReset completes a report that names no reset: it lasts a whole window, or else a second.
func (r report) withoutReset() report {
	r.reset, r.guessed = cmp.Or(r.window, time.Second), r.window == 0
	return r
}

// read reports false unless the reply says how much remains, or how much is used of what limit.
func (names Headers) read(h http.Header) (report, bool) {
	if names.Remaining != "" || names.Used != "" {
		return names.readNamed(h)
	}
	if names.Policy != "" {
		return readStandard(h, names.Policy)
	}
	names.Remaining = headerRemaining
	if r, ok := names.readNamed(h); ok {
		return r, true
	}
	if r, ok := readStandard(h, ""); ok {
		return r, true
	}
	names.Limit, names.Remaining, names.Reset = "Ratelimit-Limit", "Ratelimit-Remaining", "Ratelimit-Reset"
	return names.readNamed(h)
}

func (names Headers) readNamed(h http.Header) (r report, ok bool) {
	stated := h.Get(names.Remaining)
	if r.remaining, ok = readCount(stated); !ok && names.Used == "" {
		return report{}, false
	}
	limit := h.Get(cmp.Or(names.Limit, headerLimit))
	r.limit, _ = readCount(limit)
	if !names.Quota.IsUnlimited() {
		r.limit = cmp.Or(r.limit, names.Quota.Limit)
	}
	if !ok {
		used, counted := readCount(h.Get(names.Used))
		if !counted || r.limit == 0 {
			return report{}, false
		}
		r.remaining = max(r.limit-used, 0)
	}
	r.window = cmp.Or(readWindow(stated), readWindow(limit))
	if r.reset, ok = readWait(h, cmp.Or(names.Reset, headerReset), cmp.Or(names.ResetFormat, ^ResetFormat(0))); ok {
		return r, true
	}
	if period := names.Quota.Period; period > 0 && r.window == 0 {
		now := serverTime(h)
		r.window, r.reset = period, min(now.Truncate(period).Add(period).Sub(now), maxHeaderWait)
		return r, true
	}
	return r.withoutReset(), true
}

// readCount reads the number that a header starts with, as in "76", "76;w=60" or "76/80".
func readCount(text string) (int64, bool) {
	if end := strings.IndexAny(text, ";/"); end >= 0 {
		text, _, _ = strings.Cut(text[:end], ",") // as in "100, 100;w=60"
	}
	n, ok := readNumber(text)
	return int64(min(n, ratelimit.MaxUnits)), ok
}

// readNumber reads a plain decimal: no sign, exponent or NaN.
func readNumber(text string) (float64, bool) {
	text = strings.TrimSpace(text)
	if text == "" || strings.Trim(text, "0123456789.") != "" {
		return 0, false
	}
	n, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return 0, false
	}
	return n, true
}

// readWait returns the time until the moment that a header names, from zero to maxHeaderWait.
func readWait(h http.Header, name string, forms ResetFormat) (time.Duration, bool) {
	text := strings.TrimSpace(h.Get(name))
	if text == "" {
		return 0, false
	}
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
		return time.UnixMilli(int64(min(n, 1<<53))).Sub(serverTime(h)), true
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
	return at.Sub(serverTime(h)), err == nil && forms&ResetDate != 0
}

// serverTime returns the reply's Date, if it has one, so that the clocks need not agree.
func serverTime(h http.Header) time.Time {
	if date, err := http.ParseTime(h.Get("Date")); err == nil {
		return date
	}
	return time.Now()
}

// cached reports whether a reply says that it comes from a cache, with the headers of an earlier one.
func cached(h http.Header) bool {
	age, _ := readNumber(h.Get(headerAge))
	return age > 0 || h.Get("X-From-Cache") != ""
}
