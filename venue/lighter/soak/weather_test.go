package soak

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"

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
	case sim.Dial:
		faults[cuts] = append(faults[cuts], sim.Fault{CloseAfter: time.Second})
	case sim.Read:
	default:
		faults[throttles] = []sim.Fault{sim.TooManyMessages(), sim.TooManyInflight()}
	}
	return faults
}

// events lists what can befall the venue, or one of its sockets, at any moment.
var events = map[trouble]func(*weather, *rand.Rand, *sim.Socket){
	cuts:          (*weather).cut,
	outages:       (*weather).outage,
	halfOpens:     (*weather).halfOpen,
	stalls:        (*weather).stall,
	deployments:   (*weather).deploy,
	pings:         (*weather).ping,
	bans:          func(w *weather, _ *rand.Rand, _ *sim.Socket) { w.venue.Ban() },
	gaps:          func(w *weather, r *rand.Rand, _ *sim.Socket) { w.venue.Gap(r.IntN(busyMarkets)) },
	expiredTokens: func(w *weather, _ *rand.Rand, _ *sim.Socket) { w.venue.ExpireTokens() },
	lowerLimits:   (*weather).lowerLimit,
	noQuota:       (*weather).spendQuota,
}

// weather causes the faults, and tells the judge what each excuses.
type weather struct {
	*world
	shift *shift

	mu       sync.Mutex
	troubles []trouble
	calm     bool                 // neither this round nor the last, whose doubts may linger, had any
	lasts    time.Time            // until when some fault is still at work
	noDials  time.Time            // until when
	held     map[int]time.Time    // by socket, until when the venue does not read it
	unheard  map[string]time.Time // by channel, until when the client cannot know that it is cut off
}

func newWeather(w *world) *weather {
	return &weather{world: w, held: map[int]time.Time{}, unheard: map[string]time.Time{}}
}

func (w *weather) start(s *shift) {
	all := slices.Concat(sortedKeys(requestFaults(sim.Send)), sortedKeys(events))
	slices.Sort(all)
	share := pick(s.random, 0, 0.1, 0.2, 0.2, 0.4, 1)
	chosen := slices.DeleteFunc(slices.Compact(all), func(trouble) bool { return s.random.Float64() >= share })
	w.log.Info().Msgf("a round of %q", chosen)
	w.mu.Lock()
	w.shift, w.troubles, w.calm = s, chosen, len(w.troubles)+len(chosen) == 0
	clear(w.held)
	w.mu.Unlock()

	w.venue.Intercept(w.hook(fork(s.random), chosen))
	for _, t := range chosen {
		if event := events[t]; event != nil {
			s.every(pick(s.random, 40*time.Second, 2*time.Minute, 4*time.Minute), func(r *rand.Rand) {
				if sockets := w.venue.Sockets(); len(sockets) > 0 {
					socket := pick(r, sockets...)
					w.log.Info().Int("socket", socket.ID).Msg(string(t))
					w.total.add("faults: "+string(t), 1)
					event(w, r, socket)
				}
			})
		}
	}
}

func (w *weather) hook(r *rand.Rand, chosen []trouble) func(sim.Request) sim.Fault {
	oneIn := pick(r, 8, 25, 80)
	return func(req sim.Request) sim.Fault {
		if req.Kind == sim.Dial && w.refusesDials() {
			return sim.Fault{Status: http.StatusServiceUnavailable}
		}
		if len(chosen) == 0 || r.IntN(oneIn) != 0 {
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
		}
		w.lastFor(f.Lag + f.Delay + f.CloseAfter + w.setup.AckMax)
		w.total.add("faults: "+string(t), 1)
		return f
	}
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
	w.mu.Lock()
	defer w.mu.Unlock()
	if stats := w.venue.Stats(); time.Now().Before(w.lasts) || stats.Queued+stats.Inflight > 0 {
		return fmt.Errorf("the venue has %d transactions and %d frames to answer", stats.Queued, stats.Inflight)
	}
	return nil
}

// hold notes that a socket goes unread for a time. It refuses to follow one hold at once with
// another, so that short ones cannot add up to a long one.
func (w *weather) hold(socket int, d time.Duration) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.held[socket]) < time.Second {
		return false
	}
	w.held[socket] = time.Now().Add(d)
	w.judge.noteHold(socket, d)
	return true
}

func (w *weather) cut(r *rand.Rand, s *sim.Socket) {
	w.judge.noteLostSocket()
	pick(r, s.Cut, w.venue.CutSockets, func() { s.Close(1011) })()
}

// outage leaves the client only HTTP for up to a minute.
func (w *weather) outage(r *rand.Rand, _ *sim.Socket) {
	w.judge.noteLostSocket()
	w.venue.CutSockets()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.noDials = time.Now().Add(between(r, 5*time.Second, time.Minute))
}

func (w *weather) refusesDials() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return time.Now().Before(w.noDials)
}

// A client pings within 50 s of the last frame even in a pause, and waits 10 s for the pong.
const silenceNoticed = time.Minute

func (w *weather) halfOpen(_ *rand.Rand, s *sim.Socket) {
	w.judge.noteLostSocket()
	s.HalfOpen()
	w.lastFor(2*time.Minute + time.Second) // until the venue gives the socket up
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, channel := range s.Channels() {
		w.unheard[channel] = time.Now().Add(silenceNoticed + w.oneWay)
	}
}

// cutOff reports whether a channel may be dead without the client's knowing.
func (w *weather) cutOff(channel string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return !time.Now().After(w.unheard[channel])
}

func (w *weather) stall(r *rand.Rand, s *sim.Socket) {
	if d := pick(r, shortHold, longHold); w.hold(s.ID, d) {
		s.Stall()
		w.lastFor(d + time.Second)
		time.Sleep(d)
		s.Resume()
	}
}

func (w *weather) deploy(r *rand.Rand, s *sim.Socket) {
	notice := between(r, 0, 20*time.Second)
	s.Shutdown(notice)
	time.Sleep(notice)
	w.judge.noteLostSocket()
}

func (w *weather) ping(r *rand.Rand, s *sim.Socket) {
	const within = 10 * time.Second
	pick(r, s.Ping, s.PingControl)(within)
	w.lastFor(within)
}

// lowerLimit cuts one of the venue's limits for up to two minutes, and does not tell the client.
func (w *weather) lowerLimit(r *rand.Rand, _ *sim.Socket) {
	type limit struct {
		figure  func(*sim.Limits) *int
		reasons []sim.Reason
	}
	tier := func(l *sim.Limits) *sim.TierLimits {
		return map[sim.Tier]*sim.TierLimits{sim.Standard: &l.Standard, sim.Plus: &l.Plus, sim.Premium: &l.Premium, sim.Builder: &l.Builder}[w.tier]
	}
	sends := limit{func(l *sim.Limits) *int { return &tier(l).Sends }, []sim.Reason{sim.SendLimit}}
	if w.tier == sim.Standard {
		sends = limit{func(l *sim.Limits) *int { return &l.Standard.Requests }, requestLimits}
	}
	chosen := pick(r, sends,
		limit{func(l *sim.Limits) *int { return &tier(l).ReadWeight }, []sim.Reason{sim.ReadLimit, sim.DialLimit}},
		limit{func(l *sim.Limits) *int { return &tier(l).Transactions }, []sim.Reason{sim.TypeLimit}},
		limit{func(l *sim.Limits) *int { return &l.Messages }, []sim.Reason{sim.MessageLimit}},
		limit{func(l *sim.Limits) *int { return &l.Inflight }, []sim.Reason{sim.InflightLimit}},
	)
	start, was := time.Now(), 0
	w.venue.SetLimits(func(l *sim.Limits) {
		was = *chosen.figure(l)
		*chosen.figure(l) /= pick(r, 2, 4)
	})
	w.shift.sleep(between(r, 20*time.Second, 2*time.Minute))
	w.venue.SetLimits(func(l *sim.Limits) { *chosen.figure(l) = was })
	// Pauses double from 0.75 s, so two minutes have room for eight.
	w.judge.allow(excuse{reasons: chosen.reasons, from: start, until: time.Now(), bursts: 8})
}

// spendQuota empties the volume quota for up to a minute, as a sub-account could.
func (w *weather) spendQuota(r *rand.Rand, _ *sim.Socket) {
	start := time.Now()
	w.venue.SetVolumeQuota(account, 0)
	w.shift.sleep(between(r, 10*time.Second, time.Minute))
	w.venue.SetVolumeQuota(account, ampleQuota)
	// Each fill is worth a try, and getting out is tried regardless.
	w.judge.allow(excuse{reasons: []sim.Reason{sim.VolumeQuota}, from: start, until: time.Now(), bursts: 20})
}
