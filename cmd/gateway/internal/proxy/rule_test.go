package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/internal/wire"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx/sign"
	"github.com/paceline/paceline/venue/lighter/lightertest"
)

var (
	ruleFirst = flag.Uint64("rule.first", 0, "the first seed")
	ruleSeeds = flag.Uint64("rule.seeds", 12, "how many random scenarios to play")
)

// act is one thing that a bot asks for.
type act uint8

const (
	read act = iota
	order
	cancel
	cancelAll
)

func (a act) String() string { return [...]string{"read", "order", "cancel", "cancel-all"}[a] }

// style is how a bot takes its nonces and sends.
type style struct {
	skips  bool // its nonces may jump ahead, as ccxt's do; otherwise they are consecutive
	awaits bool // it has one send open at a time and 100 connections, as the official SDK does
	socket bool
}

var styles = [...]style{{awaits: true}, {awaits: true}, {skips: true}, {skips: true}, {skips: true, socket: true}, {}, {socket: true}}

// step is one act of a bot's script, and what came of it.
type step struct {
	act
	bot int
	at  time.Duration // when it is due
	// run numbers the bot's spells of activity. All of one run's sends are answered before the next begins.
	run int
	// jitter belongs to the step, so that it has the same luck directly and through the gateway.
	jitter lightertest.Fault

	sent     time.Time
	took     time.Duration
	accepted bool
	reached  bool // the answer was the venue's own
	balance  bool // its receipt had a volume balance, which shows a tier above Standard
}

func (s step) answered() time.Time { return s.sent.Add(s.took) }

// scenario is some bots on one account, and the venue that they face.
type scenario struct {
	venue   lightertest.Config
	lookup  time.Duration // how long the venue takes to tell an account's address
	styles  []style
	scripts [][]step
}

func randomScenario(seed uint64) scenario {
	random := rand.New(rand.NewPCG(seed, 17))
	upTo := func(d time.Duration) time.Duration { return time.Duration(random.Int64N(int64(d) + 1)) }
	oneOf := func(d ...time.Duration) time.Duration { return d[random.IntN(len(d))] }
	c := scenario{
		venue:  lightertest.Config{Accounts: tier(lightertest.Standard), Latency: upTo(100 * time.Millisecond), TrustSignatures: true},
		lookup: upTo(oneOf(0, 2*time.Second)),
	}
	most, jitter := 12, oneOf(0, 2*time.Millisecond, 10*time.Millisecond, 60*time.Millisecond)
	if random.IntN(2) == 0 {
		c.venue.Accounts, most = tier(lightertest.Premium), 100
	}
	for bot := range 1 + random.IntN(3) {
		style := styles[random.IntN(len(styles))]
		var script []step
		for at, run := upTo(time.Second), 0; at < 80*time.Second; {
			add := func(n int, gap time.Duration, acts ...act) {
				for range n {
					at += gap
					s := step{act: acts[random.IntN(len(acts))], bot: bot, at: at, run: run}
					if s.jitter.Delay = upTo(jitter); !style.socket { // a socket keeps its order
						s.jitter.Lag = upTo(jitter)
					}
					script = append(script, s)
				}
			}
			gap := 500*time.Microsecond + upTo(oneOf(3*time.Millisecond, 30*time.Millisecond))
			switch random.IntN(6) {
			case 0:
				add(1+random.IntN(45), 0, read)
			case 1:
				add([...]int{1, 1, 150}[random.IntN(3)], 0, read)
			case 2, 3:
				add(1+random.IntN(most), gap, order)
			case 4:
				add(1+random.IntN(8), gap, order, cancel)
			}
			if random.IntN(3) == 0 {
				add(1, gap, cancel, cancelAll)
			}
			rest := upTo(oneOf(time.Second, 30*time.Second))
			if at += rest; rest > 2*time.Second {
				run++
			}
		}
		c.styles, c.scripts = append(c.styles, style), append(c.scripts, script)
	}
	return c
}

// player plays one script against one address.
type player struct {
	key
	style  style
	base   string
	client *http.Client
	nonce  int64
	jitter sync.Map // nonce to lightertest.Fault

	socket  *websocket.Conn
	pending sync.Map // id to chan []byte
}

func (p *player) call(method, path, body string) reply {
	req, err := http.NewRequestWithContext(p.Context(), method, p.base+path, strings.NewReader(body))
	require.NoError(p, err)
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	req.Header.Set("User-Agent", fmt.Sprint("bot ", p.Key))
	return exchange(p.client, req)
}

func (p *player) listen() {
	for {
		var f frame
		_, text, err := p.socket.ReadMessage()
		if err != nil || json.Unmarshal(text, &f) != nil {
			return
		}
		if answer, ok := p.pending.Load(f.ID); ok {
			answer.(chan []byte) <- text
		}
	}
}

// start begins a step, and returns what waits for its result.
func (p *player) start(s *step) (finish func()) {
	if s.act == read {
		return func() { s.accepted = p.call(http.MethodGet, bookPath, "").status == http.StatusOK }
	}
	tx := p.sign(p.nonce, [...]sign.Body{
		order:     sign.CreateOrder{BaseAmount: 1000, Price: 240000, TimeInForce: sign.ImmediateOrCancel},
		cancel:    sign.CancelOrder{Index: 1},
		cancelAll: sign.CancelAll{},
	}[s.act])
	p.jitter.Store(p.nonce, s.jitter)
	p.nonce++
	record := func(text []byte) {
		got, _ := wire.ParseReply(text)
		s.accepted, s.balance = len(got.Receipt.Hashes) > 0, got.Receipt.VolumeQuota != nil
		s.reached = !errors.Is(got.Err, model.ErrThrottled) // the venue's throttles fail the test
	}
	if p.style.socket {
		id, answer := s.at.String(), make(chan []byte, 1)
		p.pending.Store(id, answer)
		require.NoError(p, p.socket.WriteMessage(websocket.TextMessage, []byte(tx.frame(id))))
		return func() { record(<-answer) }
	}
	return func() {
		got := p.call(http.MethodPost, "/api/v1/sendTx", tx.form())
		record([]byte(got.body))
		switch {
		case !p.style.awaits:
		case got.code() == consts.CodeBadNonce:
			var next struct {
				Nonce int64 `json:"nonce"`
			}
			body := p.call(http.MethodGet, fmt.Sprintf("/api/v1/nextNonce?account_index=100&api_key_index=%d", p.Key), "").body
			if model.Unmarshal([]byte(body), &next) == nil {
				p.nonce = next.Nonce
			}
		case got.status == http.StatusBadRequest:
			p.nonce--
		}
	}
}

func (p *player) play(script []step) {
	begin := time.Now()
	var steps sync.WaitGroup
	for i := range script {
		s := &script[i]
		time.Sleep(time.Until(begin.Add(s.at)))
		if !p.style.awaits && !p.style.skips && i > 0 && s.run != script[i-1].run {
			p.nonce = p.venue.Account(100).Nonces[int(p.Key)] // as it would learn from its account's stream
		}
		s.sent = time.Now()
		result := p.start(s)
		finish := func() {
			result()
			s.took = time.Since(s.sent)
		}
		if p.style.awaits && s.act != read {
			finish()
		} else {
			steps.Go(finish)
		}
	}
	steps.Wait()
}

// play returns every step with its result. Judge, if set, is called while the venue is still there.
func (c scenario) play(t *testing.T, direct bool, judge func(*rig, []step)) (all []step) {
	run(t, c.venue, nil, func(r *rig) {
		dial, url := r.listener.dial, base
		if direct {
			dial, url = r.venue.DialContext, r.venue.URL()
		}
		var players []*player
		for i, style := range c.styles {
			transport := &http.Transport{DialContext: dial, MaxIdleConnsPerHost: 100}
			defer transport.CloseIdleConnections()
			p := &player{key: r.key(100, i), style: style, base: url, client: &http.Client{Transport: transport}}
			if p.skipsNonce = style.skips; style.awaits {
				transport.MaxConnsPerHost = 100
			}
			if players = append(players, p); style.socket {
				socket, resp, err := (&websocket.Dialer{NetDialContext: dial}).DialContext(r.Context(), consts.Env{URL: url}.StreamURL(), nil)
				require.NoError(r, err)
				resp.Body.Close()
				defer socket.Close()
				p.socket = socket
				go p.listen()
				alive, stop := context.WithCancel(r.Context())
				defer stop()
				go keepAlive(alive, socket)
			}
		}
		r.venue.Intercept(func(request lightertest.Request) (jitter lightertest.Fault) {
			if request.Name == string(consts.Account) {
				jitter.Delay = c.lookup
			}
			for _, p := range players {
				if len(request.Txs) > 0 && request.Txs[0].Key == int(p.Key) {
					stored, _ := p.jitter.Load(request.Txs[0].Nonce)
					jitter = stored.(lightertest.Fault)
				}
			}
			return jitter
		})
		scripts := make([][]step, len(players))
		var bots sync.WaitGroup
		for i, p := range players {
			scripts[i] = append(scripts[i], c.scripts[i]...)
			bots.Go(func() { p.play(scripts[i]) })
		}
		bots.Wait()
		for _, script := range scripts {
			all = append(all, script...)
		}
		if judge != nil {
			judge(r, all)
		}
	})
	return all
}

func keepAlive(ctx context.Context, socket *websocket.Conn) {
	for {
		select {
		case <-time.After(30 * time.Second):
			_ = socket.WriteControl(websocket.PingMessage, nil, time.Time{})
		case <-ctx.Done():
			return
		}
	}
}

func isLookup(a lightertest.Arrival) bool { return a.Name == string(consts.Account) }

// spentOrReserved reports whether the limits left a step no room when it was sent, going by what the
// bots saw and by the figures in the manual.
func (c scenario) spentOrReserved(r *rig, all []step, s step) bool {
	if s.act == read {
		reads := 0 // those that the venue counted, and those that were still waiting to leave
		for _, request := range r.venue.Log(lightertest.Read, lightertest.Dial) {
			if request.At.After(s.sent.Add(-time.Minute-c.venue.Latency-c.lookup)) && !request.At.After(s.answered().Add(c.venue.Latency)) {
				reads++
			}
		}
		for _, other := range all {
			if other.act == read && !other.sent.After(s.answered()) && other.answered().Add(-c.venue.Latency).After(s.answered()) {
				reads++
			}
		}
		return reads >= 56
	}
	// A send counts for a minute from its answer, or from when it moved to its address's limits, if that is later.
	log := r.venue.Log(lightertest.Read)
	moved := log[slices.IndexFunc(log, isLookup)].At.Add(c.lookup + c.venue.Latency)
	sends := 0
	owed := map[int]int{} // by bot: at least one order, and as many as it was refused
	for _, other := range all {
		switch {
		case other.balance && other.answered().Before(s.sent):
			return false // no script comes near Premium's limits; until now, Standard's reserves were kept
		case other.act == read || other.sent.After(s.sent) || other == s:
			continue
		case other.reached && min(s.sent.Sub(other.answered()), s.sent.Sub(moved)) < time.Minute:
			sends++
		}
		if other.act == order && other.bot != s.bot && other.answered().Add(2*time.Minute).After(s.sent) {
			if owed[other.bot] = max(owed[other.bot], 1); !other.reached {
				owed[other.bot]++
			}
		}
	}
	return map[act]bool{order: sends+owed[0]+owed[1]+owed[2] >= 36, cancel: sends >= 39, cancelAll: sends >= 40}[s.act]
}

// Whatever the venue accepts from a bot directly, it accepts through the gateway, and no transaction
// is answered later. The hop itself takes no virtual time, so there is no allowance for it.
func TestBotsLoseNothingByTheGateway(t *testing.T) {
	var compared, refused, late, ofPremium [4]int
	for seed := *ruleFirst; seed < *ruleFirst+*ruleSeeds; seed++ {
		c := randomScenario(seed)
		direct := c.play(t, true, nil)
		c.play(t, false, func(r *rig, through []step) {
			assert.Zero(r, r.venue.Stats().Throttled, "seed %d", seed)
			held := map[[2]int]bool{} // by bot and run: the budget has held up or refused one of its sends
			for i, s := range through {
				style, run := c.styles[s.bot], [2]int{s.bot, s.run}
				if s.accepted && (s.act == read || s.took <= direct[i].took) {
					compared[s.act] += count(direct[i].accepted)
					continue
				}
				// A send shares the fate of those whose nonces it needs. An order also stays behind one that is held.
				behind := s.act != read && held[run] && !style.awaits && (!style.skips || s.act == order)
				excused := behind || c.spentOrReserved(r, through, s)
				held[run] = held[run] || excused && s.act != read
				if direct[i].accepted {
					compared[s.act]++
					refused[s.act] += count(!s.accepted)
					late[s.act] += count(s.accepted)
					ofPremium[s.act] += count(s.act != read && c.venue.Accounts[0].Tier == lightertest.Premium)
					assert.True(r, excused, "seed %d: the %v of bot %d, of style %+v, at %v: accepted %v in %v, and directly in %v",
						seed, s.act, s.bot, style, s.at, s.accepted, s.took, direct[i].took)
				}
			}
		})
	}
	t.Logf("of reads, orders, cancels and cancel-alls, the venue accepted %v directly; "+
		"for want of budget, %v of those were refused and %v were later; %v of both were on Premium, before a receipt showed it",
		compared, refused, late, ofPremium)
	for act, n := range compared {
		assert.Greater(t, n, 2*(refused[act]+late[act]), "most must pass, or the comparison shows little")
	}
}

func count(yes bool) int { return map[bool]int{true: 1}[yes] }
