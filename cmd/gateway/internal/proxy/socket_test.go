package proxy

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/venue/lighter/lightertest"
)

var manyMarkets = lightertest.Config{Markets: lightertest.Perps(250), Depth: 1, AckMedian: 100 * time.Millisecond}

func TestAStormOfSubscribesAllGoLive(t *testing.T) {
	run(t, manyMarkets, nil, func(r *rig) {
		b := r.connect("")
		b.subscribe(400)
		pass(135 * time.Second)
		frames := b.heard()
		assert.Equal(r, 400, snapshots(frames))
		assert.Len(r, frames, 400, "the gateway's own keepalives stay with it")
		assert.Zero(r, r.venue.Stats().Throttled)
		assert.LessOrEqual(r, r.venue.Stats().PeakInflight, 35)
	})
}

func TestARetryOfAQueuedSubscribeCostsNoFrame(t *testing.T) {
	config := manyMarkets
	config.AckMedian = 0
	run(t, config, nil, func(r *rig) {
		b := r.connect("")
		b.subscribe(150)
		pass(10 * time.Second)
		for i := 100; i < 150; i++ {
			b.say(subscription(i))
		}
		b.say(strings.Replace(subscription(149), "subscribe", "unsubscribe", 1))
		pass(time.Second)
		b.say(subscription(149)) // no retry, since it undoes the unsubscribe
		pass(time.Minute)
		assert.Len(r, r.venue.Log(lightertest.Subscribe), 151)
		assert.Len(r, r.venue.Sockets()[0].Channels(), 150)
		assert.Empty(r, r.venue.Stats().Refused)
	})
}

func TestPingsAndSendsPassAFullQueue(t *testing.T) {
	config := manyMarkets
	config.AckMedian = 0
	run(t, config, func(c *Config) { c.MaxQueued = 100 }, func(r *rig) {
		b, start := r.connect(""), time.Now()
		b.subscribe(50)
		require.Equal(r, 50, snapshots(b.heard()))
		b.say(subscription(50))
		pass(0)
		for i := range 100 {
			b.say(subscription(51 + i))
		}
		assert.Equal(r, consts.CodeTooManyFrames, b.ask(subscription(200)).Error.Code)
		assert.Equal(r, "pong", b.ask(`{"type": "ping"}`).Type)
		require.NoError(r, b.WriteControl(websocket.PingMessage, []byte("hello"), time.Time{}))
		assert.Equal(r, "hello", <-b.pongs)
		assert.Equal(r, "jsonapi/sendtx", b.ask(r.key(100, 0).order(0).frame("a")).Type)
		assert.Zero(r, time.Since(start))
		assert.Empty(r, r.venue.Log(lightertest.Ping))
	})
}

func TestThrottledFramesAreSentAgainUnseen(t *testing.T) {
	run(t, manyMarkets, nil, func(r *rig) {
		r.venue.FailNext(lightertest.Subscribe, 3, lightertest.TooManyMessages())
		b := r.connect("")
		b.subscribe(10)
		pass(20 * time.Second)
		frames := b.heard()
		assert.Equal(r, 10, snapshots(frames))
		assert.Len(r, frames, 10)
	})
}

func TestAQuietSocketIsKeptAlive(t *testing.T) {
	run(t, lightertest.Config{}, nil, func(r *rig) {
		b := r.connect("")
		r.venue.Sockets()[0].Ping(5 * time.Second)
		pass(10 * time.Minute)
		assert.Empty(r, b.heard())
		assert.Equal(r, 1, r.venue.Stats().Sockets)
	})
}

func TestEitherSideClosesTheOther(t *testing.T) {
	run(t, lightertest.Config{}, nil, func(r *rig) {
		for code, end := range map[int]func(*lightertest.Socket){
			websocket.ClosePolicyViolation:   func(s *lightertest.Socket) { s.Close(websocket.ClosePolicyViolation) },
			websocket.CloseInternalServerErr: (*lightertest.Socket).Cut,
		} {
			b := r.connect("")
			end(r.venue.Sockets()[0])
			<-b.frames
			assert.True(r, websocket.IsCloseError(b.err, code), b.err)
		}
		r.connect("").Close()
		pass(0)
		assert.Zero(r, r.venue.Stats().Sockets)
		assert.Zero(r, r.proxy.sockets.Load())
	})
}

func TestARefusedDialReachesTheClient(t *testing.T) {
	run(t, lightertest.Config{}, nil, func(r *rig) {
		r.venue.FailNext(lightertest.Dial, 1, lightertest.Restricted())
		_, status := r.dial("/stream", nil)
		assert.Equal(r, http.StatusBadRequest, status)
		_, status = r.dial("/stream?readonly=true", http.Header{"Origin": {"https://example.test"}})
		assert.Equal(r, http.StatusForbidden, status)
		_, status = r.dial("/stream?readonly=true", nil)
		assert.Equal(r, http.StatusSwitchingProtocols, status)
		assert.Equal(r, "readonly=true", r.venue.Log(lightertest.Dial)[1].Query)
	})
}

func TestBadFramesAreAnsweredHere(t *testing.T) {
	run(t, lightertest.Config{}, nil, func(r *rig) {
		b := r.connect("")
		assert.Equal(r, consts.CodeBadJSON, b.ask(`{"type":`).Error.Code)
		assert.Equal(r, consts.CodeBadType, b.ask(`{"type":"other"}`).Error.Code)
		assert.Equal(r, consts.CodeBadChannel, b.ask(`{"type":"subscribe","channel":"`+strings.Repeat("x", maxControl)+`"}`).Error.Code)
		bad := b.ask(signed{14, "{}"}.frame(`a"b`))
		assert.Equal(r, consts.CodeBadTx, bad.Error.Code)
		assert.Equal(r, `a"b`, bad.ID)
		b.ask(strings.Repeat(" ", r.config.MaxFrame+1))
		assert.True(r, websocket.IsCloseError(b.err, websocket.CloseMessageTooBig), b.err)
		assert.Zero(r, r.venue.Stats().Frames+r.venue.Stats().Sends)
	})
}

func TestSubscriptionsStopAtTheVenuesCaps(t *testing.T) {
	venue := lightertest.Config{Limits: lightertest.Limits{Subscriptions: 3, TotalSubscriptions: 4}}
	run(t, venue, func(c *Config) { c.MaxSocketSubscriptions, c.MaxSubscriptions = 3, 4 }, func(r *rig) {
		a, b := r.connect(""), r.connect("")
		require.Equal(r, consts.CodeBadChannel, a.ask(subscription(400)).Error.Code)
		a.subscribe(3)
		require.Equal(r, 3, snapshots(a.heard()))
		assert.Equal(r, consts.CodeAlreadySubscribed, a.ask(subscription(0)).Error.Code)
		assert.Equal(r, consts.CodeTooManySubscriptions, a.ask(subscription(3)).Error.Code)
		assert.Zero(r, b.ask(subscription(0)).Error)
		assert.Equal(r, consts.CodeTooManySubscriptions, b.ask(subscription(1)).Error.Code)
		assert.Equal(r, "unsubscribed", a.ask(`{"type":"unsubscribe","channel":"trade/0"}`).Type)
		assert.Zero(r, b.ask(subscription(1)).Error)
		a.Close()
		pass(0)
		assert.Zero(r, b.ask(subscription(2)).Error)
		assert.Zero(r, r.venue.Stats().Throttled)
	})
}

func TestAClientThatStopsReadingIsDroppedAlone(t *testing.T) {
	run(t, lightertest.Config{BookRate: 20}, nil, func(r *rig) {
		stuck, _ := r.dial("/stream", nil)
		require.NoError(r, stuck.WriteMessage(websocket.TextMessage, []byte(subscription(0))))
		b := r.connect("")
		b.subscribe(1)
		pass(time.Second)
		assert.Zero(r, r.used("ip/frames/in-flight"), "its ack was read")
		pass(10 * time.Second)
		assert.Equal(r, 1, r.venue.Stats().Sockets)
		assert.Zero(r, r.venue.Stats().SlowCloses)
		assert.Greater(r, len(b.heard()), 150)
		assert.EqualValues(r, 1, r.proxy.subscriptions.Load())
	})
}

func TestAClientThatVanishesLeaksNothing(t *testing.T) {
	config := manyMarkets
	config.AckMedian = 4 * time.Second
	run(t, config, nil, func(r *rig) {
		gone := r.connect("")
		gone.subscribe(300)
		pass(0)
		require.EqualValues(r, 35, r.used("ip/frames/in-flight"))
		gone.Close()
		b := r.connect("")
		b.subscribe(40)
		pass(30 * time.Second)
		assert.Equal(r, 40, snapshots(b.heard()))
		assert.Len(r, r.venue.Log(lightertest.Subscribe), 35+40, "what it had queued never left")
		assert.Zero(r, r.venue.Stats().Throttled)
		assert.Zero(r, r.used("ip/frames/in-flight"))
		status := r.proxy.status()
		assert.Equal(r, [3]int64{1, 40, 0}, [3]int64{status.Sockets, status.Subscriptions, status.Clients[0].Queued.Load()})
	})
}

func TestAPongShowsHowFarBehindTheVenuesSocketIs(t *testing.T) {
	run(t, lightertest.Config{}, nil, func(r *rig) {
		b, start := r.connect(""), time.Now()
		r.venue.Sockets()[0].Slow(3*time.Second, 0)
		b.say(`{"type":"ping"}`)
		require.NoError(r, b.WriteControl(websocket.PingMessage, []byte("hello"), time.Time{}))
		assert.Equal(r, frame{Type: "pong", at: start.Add(3 * time.Second)}, b.ask(`{"type":"ping"}`))
		assert.Equal(r, "hello", <-b.pongs)
		pass(time.Minute)
		assert.Len(r, b.heard(), 1, "one pong for each ping")
	})
}

func TestADeadSocketAtTheVenueGivesNoPongAndIsClosed(t *testing.T) {
	run(t, lightertest.Config{}, nil, func(r *rig) {
		b, start := r.connect(""), time.Now()
		r.venue.Sockets()[0].HalfOpen()
		assert.Zero(r, b.ask(`{"type":"ping"}`))
		assert.True(r, websocket.IsCloseError(b.err, websocket.CloseInternalServerErr), b.err)
		assert.Equal(r, 12*time.Second, time.Since(start))
	})
}

func TestManyPingsAreAllAnsweredAndLeaveTheFramesToSubscribes(t *testing.T) {
	run(t, manyMarkets, nil, func(r *rig) {
		bots := []*bot{r.connect(""), r.connect(""), r.connect("")}
		pingFor := func(seconds int) {
			for range 2 * seconds {
				for _, b := range bots {
					start := time.Now()
					require.Equal(r, "pong", b.ask(`{"type":"ping"}`).Type)
					require.LessOrEqual(r, time.Since(start), pingWait)
				}
				pass(500 * time.Millisecond)
			}
		}
		stormy := r.connect("")
		stormy.subscribe(400)
		pingFor(130)
		assert.Equal(r, 400, snapshots(stormy.heard()))
		stormy.Close()
		pass(time.Minute)
		before := len(r.venue.Log(lightertest.Ping))
		pingFor(60)
		assert.InDelta(r, 45, len(r.venue.Log(lightertest.Ping))-before, 5)
		assert.Zero(r, r.venue.Stats().Throttled)
	})
}
