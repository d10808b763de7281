package ratelimit

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const maxQuotaText = 200

var quotaSyntax = regexp.MustCompile(`^(?:unlimited(?: (?P<any>\pL[\pL\d_-]*))?|` +
	`(?P<limit>\d+)(?: ?(?P<size>[kmgt]i?b|b)| (?P<unit>\pL[\pL\d_-]*))??` +
	`(?: in[ -]?flight|(?: ?/ ?| per )(?P<period>.+?)(?:,? burst (?P<burst>\d+)(?: ?(?P<of>\pL[\pL\d_-]*))?)?)?)$`)

var byteSizes = map[string]int64{
	"b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
}

var periodNames = map[string]time.Duration{
	"ms": time.Millisecond, "millisecond": time.Millisecond,
	"s": time.Second, "sec": time.Second, "second": time.Second,
	"m": time.Minute, "min": time.Minute, "minute": time.Minute,
	"h": time.Hour, "hr": time.Hour, "hour": time.Hour,
	"d": 24 * time.Hour, "day": 24 * time.Hour, "week": 7 * 24 * time.Hour,
}

// ParseQuota reads a quota, in any letter case and spacing:
//
//	200/min burst 50
//	5 per 10 seconds
//	90000 tokens/min
//	10 MiB/s burst 64 KiB
//	35 in flight
//	unlimited
//
// A bare number is a count in flight. The error matches [ErrBadQuota].
func ParseQuota(text string) (Quota, error) {
	if len(text) > maxQuotaText {
		return Quota{}, fmt.Errorf("%w: the text is longer than %d bytes", ErrBadQuota, maxQuotaText)
	}
	q, err := parseQuota(strings.Join(strings.Fields(strings.ToLower(text)), " "))
	if err == nil {
		err = q.Validate()
	}
	if err != nil {
		return Quota{}, fmt.Errorf("%q: %w", text, err)
	}
	return q, nil
}

func parseQuota(text string) (q Quota, err error) {
	match := quotaSyntax.FindStringSubmatch(text)
	if match == nil {
		return q, fmt.Errorf(`%w: want a form such as "200/min burst 50", "35 in flight" or "unlimited"`, ErrBadQuota)
	}
	part := func(name string) string { return match[quotaSyntax.SubexpIndex(name)] }
	if part("limit") == "" {
		_, unit, err := parseAmount("1", part("any"))
		return Unlimited.In(unit), err
	}
	word := part("size") + part("unit")
	if q.Limit, q.Unit, err = parseAmount(part("limit"), word); err != nil || part("period") == "" {
		return q, err
	}
	if q.Period, err = parsePeriod(part("period")); err != nil || part("burst") == "" {
		return q, err
	}
	burst, unit, err := parseAmount(part("burst"), cmp.Or(part("of"), word))
	if err == nil && unit != q.Unit {
		err = fmt.Errorf("%w: the burst and the limit count different things", ErrBadQuota)
	}
	return q.WithBurst(burst), err
}

// parseAmount reads a number and the word that follows it.
func parseAmount(digits, word string) (int64, Unit, error) {
	size, unit := int64(1), Unit(word)
	switch word {
	case "op", "ops", "operation", "operations", "req", "reqs", "request", "requests":
		unit = Operations
	case "byte", "token":
		unit += "s"
	case "k", "m", "g", "per", "burst", "in":
		return 0, "", fmt.Errorf("%w: %q is not a unit", ErrBadQuota, word)
	}
	if bytes, ok := byteSizes[word]; ok {
		size, unit = bytes, Bytes
	}
	n, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || n > MaxUnits/size {
		return 0, "", fmt.Errorf("%w: a figure is above %d", ErrBadQuota, int64(MaxUnits))
	}
	return n * size, unit, nil
}

// parsePeriod reads "min", "10 seconds" or what [time.ParseDuration] does.
func parsePeriod(text string) (time.Duration, error) {
	name := strings.TrimLeft(text, "0123456789")
	count, err := strconv.ParseInt(cmp.Or(strings.TrimSuffix(text, name), "1"), 10, 64)
	name = strings.TrimSpace(name)
	period := scale(cmp.Or(periodNames[name], periodNames[strings.TrimSuffix(name, "s")]), count, 1)
	if period == 0 {
		period, err = time.ParseDuration(text)
	}
	if err != nil || period <= 0 {
		return 0, fmt.Errorf(`%w: %q is not a period such as "s", "min", "h", "day" or "10s"`, ErrBadQuota, text)
	}
	return period, nil
}

// String returns the quota as [ParseQuota] reads it.
func (q Quota) String() string {
	unit := strings.TrimRight(" "+string(q.Unit), " ")
	switch {
	case q.IsUnlimited():
		return "unlimited" + unit
	case q.Period == 0:
		return fmt.Sprintf("%d%s in flight", q.Limit, unit)
	case q.Burst == 0:
		return fmt.Sprintf("%d%s/%s", q.Limit, unit, formatPeriod(q.Period))
	}
	return fmt.Sprintf("%d%s/%s burst %d", q.Limit, unit, formatPeriod(q.Period), q.Burst)
}

func formatPeriod(d time.Duration) string {
	for _, name := range []string{"day", "h", "min", "s"} {
		switch size := periodNames[name]; {
		case d == size:
			return name
		case d%size == 0:
			return fmt.Sprint(int64(d/size), name)
		}
	}
	return d.String()
}

// MarshalText implements [encoding.TextMarshaler]. The zero Quota is the empty text.
func (q Quota) MarshalText() ([]byte, error) {
	if q == (Quota{}) {
		return nil, nil
	}
	return []byte(q.String()), q.Validate()
}

// UnmarshalText implements [encoding.TextUnmarshaler]. Blank text is the zero Quota, and an error
// leaves q as it was.
func (q *Quota) UnmarshalText(text []byte) error {
	if strings.TrimSpace(string(text)) == "" {
		*q = Quota{}
		return nil
	}
	parsed, err := ParseQuota(string(text))
	if err == nil {
		*q = parsed
	}
	return err
}
