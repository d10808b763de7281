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
)

// Options say how a server treats its callers. The zero value is usable.
type Options struct {
	// Key names the caller, for the limits that are keyed. Nil means [ClientIP] with no proxy trusted.
	Key KeyFunc
	// Cost returns a request's n, in the gate's unit. Nil means 1.
	Cost func(*http.Request) int64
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
// the permit is held until the handler returns.
func Middleware(gate ratelimit.Gate, options Options) func(http.Handler) http.Handler {
	o := options.withDefaults()
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			gate := gate.For(o.Key(r), o.Cost(r))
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
	if o.Cost == nil {
		o.Cost = func(*http.Request) int64 { return 1 }
	}
	if o.Refuse == nil {
		o.Refuse = Refuse
	}
	return &o
}

func (o *Options) admit(ctx context.Context, gate ratelimit.Gate, patience time.Duration) (ratelimit.Permit, error) {
	permit, err := gate.Within(ctx, patience)
	if o.FailOpen && errors.Is(err, ratelimit.ErrStore) {
		return gate.Local().Within(ctx, patience)
	}
	return permit, err
}

// answer tells the caller where it stands, and then serves or refuses it.
func (o *Options) answer(w http.ResponseWriter, r *http.Request, next http.Handler, s ratelimit.Standing, err error) {
	h := w.Header()
	if refusal, ok := errors.AsType[*ratelimit.LimitError](err); ok && errors.Is(err, ratelimit.ErrLimited) {
		h[headerRetryAfter] = []string{seconds(max(refusal.Wait, time.Second))}
		if refusal.Wait > 0 && s.Fits { // a Store, a pause or a queue stands in the way
			s.Remaining = 0
		}
		s.Reset = max(s.Reset, refusal.Wait)
	}
	if s.Allowance > 0 {
		values := []string{strconv.FormatInt(s.Allowance, 10), strconv.FormatInt(s.Remaining, 10), seconds(s.Reset)}
		h[headerLimit], h[headerRemaining], h[headerReset] = values[0:1:1], values[1:2:2], values[2:]
	}
	if err != nil {
		o.Refuse(w, r, err)
		return
	}
	next.ServeHTTP(w, r)
}

// seconds rounds up, so that a caller who waits that long is not early.
func seconds(d time.Duration) string {
	return strconv.FormatInt(int64((d+time.Second-1)/time.Second), 10)
}
