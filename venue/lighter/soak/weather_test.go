package soak

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

// A trouble is a kind of fault. A round has a few of them, or none, so that a refusal has few excuses.
type trouble string

const (
	lostReplies   trouble = "lost replies"
	lateReplies   trouble = "late replies"
	lateRequests  trouble = "late requests"
	limbo         trouble = "requests that arrive after they were given up"
	serverErrors  trouble = "server errors"
	throttles     trouble = "throttles"
	rejections    trouble = "rejected transactions"
	drops         trouble = "transactions accepted and then lost"
	cuts          trouble = "cut connections"
	outages       trouble = "socket outages"
	halfOpens     trouble = "half-open sockets"
	stalls        trouble = "stalls"
	deployments   trouble = "announced shutdowns"
	pings         trouble = "pings"
	bans          trouble = "firewall bans"
	gaps          trouble = "book gaps"
	expiredTokens trouble = "expired tokens"
	lowerLimits   trouble = "limits that drop"
	noQuota       trouble = "spent volume quota"
	falseRefusals trouble = "sends both applied and refused"
	slowLinks     trouble = "slow links"
	blackouts     trouble = "no network"
	readsDown     trouble = "reads that all fail"
	lateLookups   trouble = "late look-ups"
	slowSequencer trouble = "a sequencer seconds behind"
	secondWriter  trouble = "a second writer on a key"
	revocations   trouble = "a revoked key"
	slowStores    trouble = "a slow store"
	restarts      trouble = "restarts"
)

const (
	shortHold  = 3 * time.Second // well within the client's answer timeout
	longHold   = 25 * time.Second
	ampleQuota = 1e9
)

// requestFaults lists what can befall one request.
func requestFaults(kind sim.Kind) map[trouble][]sim.Fault {
	faults := map[trouble][]sim.Fault{
		lostReplies:  {{LoseReply: true}, {Ignore: true}},
		lateReplies:  {{Delay: shortHold}, {Delay: 12 * time.Second}},
		lateRequests: {{Lag: shortHold}},
		limbo:        {{Lag: longHold}},
		serverErrors: {{Status: http.StatusServiceUnavailable}},
		throttles:    {sim.TooManyRequests()},
		cuts:         {{Cut: true}, {Cut: true, Ignore: true}},
	}
	switch kind {
	case sim.Send:
		noMargin := sim.Fault{Code: 21739, Message: "not enough margin to create the order"}
		nameless := noMargin
		nameless.OmitID = true
		faults[rejections] = []sim.Fault{noMargin, nameless, {Code: 21506, Message: "too many pending txs"}}
		faults[drops] = []sim.Fault{{Drop: true}}
		faults[serverErrors] = append(faults[serverErrors], sim.Fault{Status: http.StatusBadGateway, Apply: true})
		faults[falseRefusals] = []sim.Fault{ // a proxy repeats the send, or gives up on it
			{Code: 21104, Message: "invalid nonce", Apply: true}, {Code: 21104, Message: "invalid nonce", Apply: true},
			{Code: 29502, Message: "upstream timeout", Apply: true}, {Status: http.StatusRequestTimeout, Apply: true}, {Status: 499, Apply: true},
		}
	case sim.Dial:
		faults[cuts] = append(faults[cuts], sim.Fault{CloseAfter: time.Second})
	case sim.Read:
	default:
		faults[throttles] = []sim.Fault{sim.TooManyMessages(), sim.TooManyInflight()}
	}
	return faults
}

// weather chooses a round's troubles, and causes the faults of single requests.
type weather struct {
	*world
	shift      *shift
	forced     []trouble
	restarting chan struct{} // holds a token during a restart

	mu       sync.Mutex
	troubles []trouble
	calm     bool                   // neither this round nor the last, whose doubts may linger, had any
	light    bool                   // the programs stay within the limits
	lasts    time.Time              // until when some fault is still at work
	refuses  map[sim.Kind]time.Time // until when every request of a kind fails
	held     map[int]time.Time      // by socket, until when the venue does not read it
	unheard  map[string]time.Time   // by channel, until when the client cannot know that it is cut off
}

func newWeather(w *world) *weather {
	return &weather{
		world: w, forced: forcedTroubles(w.t), restarting: make(chan struct{}, 1),
		refuses: map[sim.Kind]time.Time{}, held: map[int]time.Time{}, unheard: map[string]time.Time{},
	}
}

func allTroubles() []trouble {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(sortedKeys(requestFaults(sim.Send)), sortedKeys(events)))))
}

// forcedTroubles returns those that the environment asks for in every round, which makes a rare breach common.
func forcedTroubles(t *testing.T) (forced []trouble) {
	for name := range strings.FieldsFuncSeq(os.Getenv("SOAK_FAULTS"), func(r rune) bool { return r == ',' }) {
		forced = append(forced, trouble(strings.TrimSpace(name)))
	}
	require.Subset(t, allTroubles(), forced, "SOAK_FAULTS")
	return forced
}

func (w *weather) start(s *shift) {
	share := pick(s.random, 0, 0.05, 0.1, 0.1, 0.2, 0.2, 0.4, 1)
	chosen := slices.DeleteFunc(allTroubles(), func(t trouble) bool {
		return s.random.Float64() >= share && !slices.Contains(w.forced, t) || !w.possible(t)
	})
	w.note(faults, "weather: a round of %q", chosen)
	w.mu.Lock()
	w.shift, w.troubles, w.calm, w.light = s, chosen, len(w.troubles)+len(chosen) == 0, oneIn(s.random, 2) && !w.weighed
	clear(w.held)
	w.mu.Unlock()

	w.venue.Intercept(w.hook(fork(s.random), chosen))
	for _, t := range chosen {
		if event := events[t]; event != nil {
			s.every(pick(s.random, 40*time.Second, 2*time.Minute, 4*time.Minute), func(r *rand.Rand) {
				if sockets := w.venue.Sockets(); len(sockets) > 0 {
					w.total.add("faults: "+string(t), 1)
					event(w, r, pick(r, sockets...))
				}
			})
		}
	}
}

// possible reports whether the world has what a trouble needs.
func (w *weather) possible(t trouble) bool {
	switch t {
	case restarts: // the recorder's client has to live on
		return w.data != w.trader().Client && !w.weighed
	case revocations:
		return len(w.setup.Accounts[0].Keys) > 1
	case slowStores:
		return w.store != nil
	case noQuota:
		return w.tier == sim.Plus || w.tier == sim.Premium
	}
	return true
}

func (w *weather) hook(r *rand.Rand, chosen []trouble) func(sim.Request) sim.Fault {
	rarity := pick(r, 8, 25, 80)
	return func(req sim.Request) sim.Fault {
		if w.refusing(req.Kind) {
			return sim.Fault{Status: http.StatusServiceUnavailable}
		}
		if len(chosen) == 0 || !oneIn(r, rarity) {
			return sim.Fault{}
		}
		t := pick(r, chosen...)
		faults := requestFaults(req.Kind)[t]
		if len(faults) == 0 {
			return sim.Fault{}
		}
		f := pick(r, faults...)
		if f.Lag > 0 && req.Socket != 0 && !w.hold(req.Socket, f.Lag) {
			return sim.Fault{}
		} else if f.Lag > 0 {
			w.judge.holdRequest(req, f.Lag)
		}
		w.lastFor(f.Lag + f.Delay + f.CloseAfter + w.setup.AckMax)
		w.total.add("faults: "+string(t), 1)
		return f
	}
}

// refuse has every request of a kind fail for a time.
func (w *weather) refuse(kind sim.Kind, d time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.refuses[kind] = time.Now().Add(d)
}

func (w *weather) refusing(kind sim.Kind) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return time.Now().Before(w.refuses[kind])
}

func (w *weather) chosen() []trouble {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.troubles
}

// gentle reports whether the programs are to stay within the limits in this round.
func (w *weather) gentle() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.light
}

// clear stops new faults.
func (w *weather) clear() { w.venue.Intercept(nil) }

// upset says that calls may fail from now on, whatever the venue does.
func (w *weather) upset() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.calm = false
}

func (w *weather) fair() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.calm
}

// has reports whether the round has any of the troubles.
func (w *weather) has(troubles ...trouble) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.ContainsFunc(troubles, func(t trouble) bool { return slices.Contains(w.troubles, t) })
}

func (w *weather) lastFor(d time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if until := time.Now().Add(d); until.After(w.lasts) {
		w.lasts = until
	}
}

// lingering returns an error while the venue still holds something back.
func (w *weather) lingering() error {
	stats := w.venue.Stats()
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Now().Before(w.lasts) || stats.Queued+stats.Inflight > 0 {
		return fmt.Errorf("the venue has %d transactions and %d frames to answer", stats.Queued, stats.Inflight)
	}
	return nil
}

// hold notes that a socket goes unread for a time. It refuses to follow one hold at once with
// another, so that short ones cannot add up to a long one.
func (w *weather) hold(socket int, d time.Duration) bool {
	w.mu.Lock()
	free := time.Since(w.held[socket]) >= time.Second
	if free {
		w.held[socket] = time.Now().Add(d)
	}
	w.mu.Unlock()
	if free {
		w.note(faults, "weather: socket %d goes unread for %v", socket, d)
		w.judge.locked(func() { w.judge.holdSocket(socket, d) })
	}
	return free
}

func (w *weather) cutOffFor(channels []string, d time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, channel := range channels {
		w.unheard[channel] = latest(w.unheard[channel], time.Now().Add(d))
	}
}

// cutOff reports whether a channel may be dead or late without the client's knowing.
func (w *weather) cutOff(channel string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return !time.Now().After(w.unheard[channel])
}
