package soak

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"time"

	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

// A client pings within 50 s of the last frame even in a pause, and waits 10 s for the pong.
const silenceNoticed = time.Minute

// events lists what can befall the venue, or one of its sockets, at any moment. Each tells the judge what it excuses.
var events = map[trouble]func(*weather, *rand.Rand, *sim.Socket){
	cuts:          (*weather).cut,
	outages:       (*weather).outage,
	blackouts:     (*weather).blackout,
	halfOpens:     (*weather).halfOpen,
	slowLinks:     (*weather).slowLink,
	stalls:        (*weather).stall,
	deployments:   (*weather).deploy,
	pings:         (*weather).ping,
	bans:          (*weather).ban,
	gaps:          func(w *weather, r *rand.Rand, _ *sim.Socket) { w.venue.Gap(r.IntN(busyMarkets)) },
	expiredTokens: (*weather).expireTokens,
	lowerLimits:   (*weather).lowerLimit,
	noQuota:       (*weather).spendQuota,
	readsDown:     (*weather).failReads,
	lateLookups:   (*weather).delayLookups,
	slowSequencer: (*weather).delaySequencer,
	secondWriter:  (*weather).shareKey,
	revocations:   (*weather).revoke,
	slowStores:    (*weather).delayStore,
	restarts:      (*weather).restartClient,
}

// begin logs an event that lasts for a time, and runs tell under the judge's lock.
func (w *weather) begin(what string, d time.Duration, tell func(*judge)) {
	if d > 0 {
		what += fmt.Sprint(", for ", d.Round(time.Millisecond))
	}
	w.note(faults, "weather: %s", what)
	w.lastFor(d)
	w.judge.locked(func() { tell(w.judge) })
}

func (w *weather) cut(r *rand.Rand, s *sim.Socket) {
	how := r.IntN(3)
	if how == 1 {
		w.begin("a cut of every socket", 0, func(j *judge) { j.loseSocket(anySocket, 0) })
	} else {
		w.begin("a cut of "+socketName(s), 0, func(j *judge) { j.loseSocket(s.ID, 0) })
	}
	[]func(){s.Cut, w.venue.CutSockets, func() { s.Close(1011) }}[how]()
}

// outage leaves the client only HTTP.
func (w *weather) outage(r *rand.Rand, _ *sim.Socket) {
	d := between(r, 5*time.Second, time.Minute)
	w.begin("no sockets", d, func(j *judge) {
		j.loseSocket(anySocket, 0)
		j.excuse(otherFault, d)
	})
	w.refuse(sim.Dial, d)
	w.venue.CutSockets()
}

func (w *weather) blackout(r *rand.Rand, _ *sim.Socket) {
	w.unplug(between(r, time.Second, 40*time.Second))
}

func (w *weather) unplug(d time.Duration) {
	w.begin("no network", d, func(j *judge) {
		j.loseSocket(anySocket, 0)
		j.ways.unplugged = time.Now()
		if time.Since(j.refusals.listedAt) <= j.oneWay { // that answer is lost too
			j.refusals.listedMakerKeys = false
		}
		j.excuse(noWay, d)
	})
	w.network.unplug(d)
}

func (w *weather) halfOpen(_ *rand.Rand, s *sim.Socket) {
	w.muffle(s, "is half-open", 2*time.Minute+time.Second, 0) // until the venue gives the socket up
	s.HalfOpen()
}

// slowLink has a socket's frames come late, or later and later.
func (w *weather) slowLink(r *rand.Rand, s *sim.Socket) {
	d := between(r, 10*time.Second, time.Minute)
	w.muffle(s, "is slow", d, d)
	if oneIn(r, 2) {
		s.Slow(between(r, time.Second, 20*time.Second), 0)
	} else {
		s.Slow(0, pick(r, 100, 500))
	}
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(min(tickEvery, time.Until(end))) {
		w.cutOffFor(s.Channels(), silenceNoticed+w.oneWay) // it may gain channels meanwhile
	}
	s.Slow(0, 0)
}

// muffle notes that a socket is of little use for a time, and for how much of it a client has to go on trying it.
func (w *weather) muffle(s *sim.Socket, how string, d, deceives time.Duration) {
	channels := s.Channels()
	w.begin(socketName(s)+" "+how, d, func(j *judge) {
		j.ways.deaf[s.ID] = latest(j.ways.deaf[s.ID], time.Now().Add(d))
		j.silence(channels, w.shift.began)
		j.loseSocket(s.ID, 0)
		j.excuse(otherFault, deceives)
		if len(channels) == 0 {
			j.upsetKeys(deceives)
		}
	})
	w.cutOffFor(channels, silenceNoticed+w.oneWay)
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
	w.begin(socketName(s)+" shuts down", 0, func(j *judge) { j.loseSocket(s.ID, 0) })
}

func (w *weather) ping(r *rand.Rand, s *sim.Socket) {
	const within = 10 * time.Second
	pick(r, s.Ping, s.PingControl)(within)
	w.lastFor(within)
}

func (w *weather) ban(*rand.Rand, *sim.Socket) {
	w.begin("a firewall ban", time.Minute, func(j *judge) { j.ways.banned = time.Now().Add(time.Minute) })
	w.venue.Ban()
}

func (w *weather) expireTokens(*rand.Rand, *sim.Socket) {
	w.note(faults, "weather: the tokens expire")
	w.judge.locked(func() {
		w.judge.refusals.expired = time.Now()
		// The refusal does not say which key to blame, so a revoked one is tried again.
		maps.DeleteFunc(w.judge.refusals.tokens, func(use tokenUse, _ []time.Time) bool { return use.token == revokedToken })
	})
	w.venue.ExpireTokens()
}

// lowerLimit cuts one of the venue's limits for up to two minutes, and does not tell the client.
func (w *weather) lowerLimit(r *rand.Rand, _ *sim.Socket) {
	type limit struct {
		figure  func(*sim.Limits) *int
		reasons []sim.Reason
		ofSends bool
	}
	tier := func(l *sim.Limits) *sim.TierLimits {
		return map[sim.Tier]*sim.TierLimits{sim.Standard: &l.Standard, sim.Plus: &l.Plus, sim.Premium: &l.Premium, sim.Builder: &l.Builder}[w.tier]
	}
	sends := limit{func(l *sim.Limits) *int { return &tier(l).Sends }, []sim.Reason{sim.SendLimit}, true}
	if w.tier == sim.Standard {
		sends = limit{func(l *sim.Limits) *int { return &l.Standard.Requests }, requestLimits, true}
	}
	chosen := pick(r, sends,
		limit{func(l *sim.Limits) *int { return &tier(l).ReadWeight }, []sim.Reason{sim.ReadLimit, sim.DialLimit}, false},
		limit{func(l *sim.Limits) *int { return &tier(l).Transactions }, []sim.Reason{sim.TypeLimit}, true},
		limit{func(l *sim.Limits) *int { return &l.Messages }, []sim.Reason{sim.MessageLimit}, false},
		limit{func(l *sim.Limits) *int { return &l.Inflight }, []sim.Reason{sim.InflightLimit}, false},
	)
	d, was := between(r, 20*time.Second, 2*time.Minute), 0
	w.begin("a lower "+string(chosen.reasons[0]), d, func(j *judge) { j.allowLowerLimit(chosen.reasons, d) })
	w.venue.SetLimits(func(l *sim.Limits) {
		was = *chosen.figure(l)
		if *chosen.figure(l) /= pick(r, 2, 4); chosen.ofSends {
			*chosen.figure(l) = min(*chosen.figure(l), 40) // which the maker can reach
		}
	})
	time.Sleep(d)
	w.venue.SetLimits(func(l *sim.Limits) { *chosen.figure(l) = was })
}

// spendQuota takes all or nearly all of the volume quota, as a sub-account could, at times for longer than the switch lasts.
func (w *weather) spendQuota(r *rand.Rand, _ *sim.Socket) {
	d, left := pick(r, between(r, 10*time.Second, time.Minute), 8*time.Minute), pick[int64](r, 0, 30)
	w.begin(fmt.Sprint("a volume quota of ", left), 0, func(j *judge) {
		// Each fill is worth a try, and getting out is tried regardless.
		j.refusals.allow(allowed{reasons: []sim.Reason{sim.VolumeQuota}, until: time.Now().Add(d), bursts: 20 * int(1+d/time.Minute)})
		j.armed.noQuota = true
		j.excuse(quotaSpent, freeTxEvery)
	})
	for end := time.Now().Add(d); time.Now().Before(end) && w.shift.ctx.Err() == nil; {
		w.venue.SetVolumeQuota(account, left)
		w.shift.sleep(min(time.Second, time.Until(end)))
		left = min(left, w.venue.Account(account).VolumeQuota) // fills earn none
	}
	w.venue.SetVolumeQuota(account, ampleQuota)
	w.judge.locked(func() { w.judge.armed.noQuota = false })
	w.note(faults, "weather: the volume quota is back")
}

func (w *weather) failReads(r *rand.Rand, _ *sim.Socket) {
	d := between(r, 5*time.Second, time.Minute)
	w.begin("reads fail", d, func(j *judge) { j.distrustReads(d) })
	w.refuse(sim.Read, d)
}

func (w *weather) delayLookups(r *rand.Rand, _ *sim.Socket) {
	d, lag := between(r, 10*time.Second, time.Minute), pick(r, 3*time.Second, 15*time.Second)
	w.begin("look-ups trail by "+lag.String(), d, func(j *judge) {
		j.distrustReads(d)
		j.upsetKeys(d)
	})
	w.venue.SetLookupLag(lag)
	time.Sleep(d)
	w.venue.SetLookupLag(0)
}

func (w *weather) delaySequencer(r *rand.Rand, _ *sim.Socket) {
	d, lag := between(r, 10*time.Second, time.Minute), pick(r, 2*time.Second, 4*time.Second, 8*time.Second)
	w.begin("the sequencer is behind by "+lag.String(), d+lag, func(j *judge) {
		if j.excuse(otherFault, d+lag); w.setup.LaggingNonce {
			j.distrustReads(d + lag)
			j.upsetKeys(d + lag)
		}
	})
	w.venue.SetSequencerDelay(lag)
	time.Sleep(d)
	w.venue.SetSequencerDelay(w.setup.SequencerDelay)
}

// shareKey has another program send on a key, as the old instance of a bot does during a deployment.
func (w *weather) shareKey(r *rand.Rand, _ *sim.Socket) {
	key, d, gap := pick(r, w.venue.Keys(account)...), between(r, time.Second, 6*time.Second), pick(r, 30*time.Millisecond, 500*time.Millisecond)
	w.begin("a second writer on "+keyName(key), d, func(j *judge) { j.shareKey(int(key.Key), d) })
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(gap) {
		w.venue.SkipNonces(key, 1)
	}
}

// revoke takes away for good one of the first two keys, which leaves one that can sign anything.
func (w *weather) revoke(r *rand.Rand, _ *sim.Socket) {
	key := w.venue.Keys(account)[r.IntN(2)]
	if !w.revoked.CompareAndSwap(0, int32(key.Key)) {
		return
	}
	w.begin(keyName(key)+" is revoked", 0, func(j *judge) {
		j.refusals.allow(allowed{code: codeNoKey, until: time.Now().AddDate(1, 0, 0), bursts: nonceTries})
	})
	w.venue.RevokeKey(key)
}

func (w *weather) delayStore(r *rand.Rand, _ *sim.Socket) {
	d, delay := between(r, 5*time.Second, 40*time.Second), pick(r, 300*time.Millisecond, 2*time.Second)
	w.begin("the store takes "+delay.String(), d+delay, func(j *judge) { j.excuse(slowStore, d+delay) })
	w.store.delay.Store(int64(delay))
	time.Sleep(d)
	w.store.delay.Store(0)
}

func (w *weather) restartClient(r *rand.Rand, _ *sim.Socket) {
	w.restarting <- struct{}{}
	defer func() { <-w.restarting }()
	w.restart(r)
}

// awaitRestart waits for a restart that is under way.
func (w *weather) awaitRestart() {
	w.restarting <- struct{}{}
	<-w.restarting
}

func socketName(s *sim.Socket) string  { return fmt.Sprint("socket ", s.ID) }
func keyName(c sim.Credentials) string { return fmt.Sprint("key ", c.Key) }
