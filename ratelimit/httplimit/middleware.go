package httplimit

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/paceline/paceline/ratelimit"
)

// The default names of the headers, in the form in which net/http keeps them.
const (
	headerLimit      = "X-Ratelimit-Limit"
	headerRemaining  = "X-Ratelimit-Remaining"
	headerReset      = "X-Ratelimit-Reset"
	headerRetryAfter = "Retry-After"
	headerAge        = "Age"
)

// Options say how a server treats its callers. The zero value is usable.
type Options struct {
	// Key names the caller, for the limits that are keyed. Nil means [ClientIP] with no proxy trusted.
	Key KeyFunc
	// Cost returns a request's n, in the gate's unit. Nil means 1.
	Cost func(*http.Request) int64
	// Also returns more gates of the same pool, each with its key and cost, that a request must pass
	// in the same decision, such as its tenant's: see [ratelimit.Join].
	Also func(*http.Request) []ratelimit.Gate
	// MaxWait is how long a request may queue. Zero means not at all in [Middleware], and
	// [DefaultSurfaceWait] in a [Surface] that has a queue.
	MaxWait time.Duration
	// FailOpen lets this process's own limits decide while the pool's Store fails.
	// Otherwise the answer is 503.
	FailOpen bool
	// Refuse writes a refusal, whose headers are set already. Nil means [Refuse].
	Refuse func(w http.ResponseWriter, r *http.Request, err error)
}

// Refuse answers in plain text: 429 for no room, 413 for a cost that can never fit, and otherwise 503.
func Refuse(w http.ResponseWriter, _ *http.Request, err error) {
	status := http.StatusServiceUnavailable
	switch {
	case errors.Is(err, ratelimit.ErrLimited):
		status = http.StatusTooManyRequests
	case errors.Is(err, ratelimit.ErrBadCost):
		status = http.StatusRequestEntityTooLarge
	}
	http.Error(w, http.StatusText(status), status)
}

// Middleware returns a wrapper, for a whole server or one route, that admits requests through the
// gate. A rate counts a request from its admission, unless the gate also limits concurrency: then
// the permit is held until the handler returns. Where wrappers are nested, the headers report the
// rate that has room for the fewest requests.
func Middleware(gate ratelimit.Gate, options Options) func(http.Handler) http.Handler {
	o := options.withDefaults()
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			gate, err := o.gateFor(r, gate)
			if err != nil {
				o.Refuse(w, r, err)
				return
			}
			permit, err := o.admit(r.Context(), gate, o.MaxWait)
			defer permit.Release()
			standing := gate.Standing()
			if !standing.Ongoing {
				permit.Release()
			}
			o.answer(w, r, next, standing, err)
		})
	}
}

func (o Options) withDefaults() *Options {
	if o.Key == nil {
		o.Key = ClientIP()
	}
	if o.Refuse == nil {
		o.Refuse = Refuse
	}
	return &o
}

// gateFor returns the gate under a request's key and cost, joined with any others that it must pass.
func (o *Options) gateFor(r *http.Request, gate ratelimit.Gate) (ratelimit.Gate, error) {
	cost := int64(1)
	if o.Cost != nil {
		cost = o.Cost(r)
	}
	gate = gate.For(o.Key(r), cost)
	if o.Also == nil {
		return gate, nil
	}
	return ratelimit.Join(append([]ratelimit.Gate{gate}, o.Also(r)...)...)
}

func (o *Options) admit(ctx context.Context, gate ratelimit.Gate, maxWait time.Duration) (ratelimit.Permit, error) {
	permit, err := gate.Within(ctx, maxWait)
	if o.FailOpen && errors.Is(err, ratelimit.ErrStore) {
		return gate.Local().Within(ctx, maxWait)
	}
	return permit, err
}

// answer tells the caller where it stands, and then serves or refuses it.
func (o *Options) answer(w http.ResponseWriter, r *http.Request, next http.Handler, s ratelimit.Standing, err error) {
	h := w.Header()
	if refusal, ok := errors.AsType[*ratelimit.LimitError](err); ok && errors.Is(err, ratelimit.ErrLimited) {
		h[headerRetryAfter] = []string{seconds(max(refusal.Wait, time.Second))}
		if refusal.Wait > 0 && s.Fits { // a Store, a pause or a queue stands in the way
			s.Remaining, s.Requests = 0, 0
		}
		s.Reset = max(s.Reset, refusal.Wait)
	}
	if s.Allowance > 0 {
		r = writeStanding(h, r, s)
	}
	if err != nil {
		o.Refuse(w, r, err)
		return
	}
	next.ServeHTTP(w, r)
}

// outerStanding tells nested middleware how many requests the units in X-RateLimit-Remaining are worth, so
// that it can tell whose limit is tighter.
type outerStanding struct{ remaining, requests int64 }

type outerStandingKey struct{}

// writeStanding puts a standing in the headers, unless outer middleware has put a tighter one there.
// It returns the request to pass on.
func writeStanding(h http.Header, r *http.Request, s ratelimit.Standing) *http.Request {
	if stated := h[headerRemaining]; len(stated) > 0 {
		outer, ok := readCount(stated[0])
		if w, found := r.Context().Value(outerStandingKey{}).(outerStanding); found && w.remaining == outer {
			outer = w.requests
		}
		reset, _ := readWait(h, headerReset, ResetSeconds)
		if ok && (outer < s.Requests || outer == s.Requests && reset >= s.Reset) {
			return r
		}
	}
	values := []string{strconv.FormatInt(s.Allowance, 10), strconv.FormatInt(s.Remaining, 10), seconds(s.Reset)}
	h[headerLimit], h[headerRemaining], h[headerReset] = values[0:1:1], values[1:2:2], values[2:]
	if s.Requests == s.Remaining {
		return r
	}
	return r.WithContext(context.WithValue(r.Context(), outerStandingKey{}, outerStanding{s.Remaining, s.Requests}))
}

// seconds rounds up, so that a caller who waits that long is not early.
func seconds(d time.Duration) string {
	return strconv.FormatInt(int64((d+time.Second-1)/time.Second), 10)
}
