package proxy

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/cmd/gateway/internal/accounts"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx/sign"
	"github.com/paceline/paceline/venue/lighter/lightertest"
)

// exhaust sends a Standard account's 36 orders, and returns the next nonce.
func (k key) exhaust() int64 {
	for nonce := range int64(36) {
		require.Equal(k, consts.CodeOK, k.post(k.order(nonce)).code())
	}
	return 36
}

func (r *rig) postBatch(txs ...signed) reply {
	var types []int
	var infos []string
	for _, tx := range txs {
		types, infos = append(types, tx.txType), append(infos, tx.info)
	}
	typeList, _ := json.Marshal(types)
	infoList, _ := json.Marshal(infos)
	form := url.Values{"tx_types": {string(typeList)}, "tx_infos": {string(infoList)}}
	return r.do(r.Context(), http.MethodPost, "/api/v1/sendTxBatch", form.Encode())
}

func TestSendsKeepTheirOrderAcrossTransports(t *testing.T) {
	venue := lightertest.Config{Accounts: tier(lightertest.Premium), Latency: time.Millisecond, Jitter: 10 * time.Millisecond}
	run(t, venue, premium, func(r *rig) {
		k, sockets := r.key(100, 0), []*bot{r.connect(""), r.connect("")}
		var calls sync.WaitGroup
		for nonce := range int64(120) {
			if way := nonce * nonce % 7 % 3; way < 2 {
				sockets[way].say(k.order(nonce).frame(""))
			} else {
				calls.Go(func() { r.post(k.order(nonce)) })
			}
			if pass(0); nonce%6 == 5 {
				pass(300 * time.Millisecond)
			}
		}
		calls.Wait()
		assert.Equal(r, 120, r.venue.Stats().Accepted)
		assert.Zero(r, r.venue.Stats().BadNonces)
	})
}

func TestSendsOnOneSocketDoNotWaitForAnswers(t *testing.T) {
	run(t, lightertest.Config{Latency: 40 * time.Millisecond}, nil, func(r *rig) {
		k, b := r.key(100, 0), r.connect("")
		b.ask(k.order(0).frame("first"))
		pass(time.Second)
		start := time.Now()
		for nonce := range int64(20) {
			b.say(k.order(nonce + 1).frame(fmt.Sprint(nonce)))
		}
		for nonce := range 20 {
			assert.Equal(r, frame{Type: "jsonapi/sendtx", ID: fmt.Sprint(nonce), at: start.Add(80 * time.Millisecond)}, <-b.frames)
		}
	})
}

func TestASendWithoutRoomFailsWithThoseBehindIt(t *testing.T) {
	run(t, lightertest.Config{}, nil, func(r *rig) {
		k, b := r.key(100, 0), r.connect("")
		next := k.exhaust()
		pass(20 * time.Second)
		b.say(k.order(next).frame("order"))
		pass(0)
		b.say(k.cancel(next + 1).frame("cancel behind it"))
		refused := map[string]consts.Code{}
		for _, f := range b.heard() {
			refused[f.ID] = f.Error.Code
		}
		assert.Equal(r, map[string]consts.Code{"order": 23000, "cancel behind it": 23000}, refused)
		got := r.post(k.order(next))
		assert.JSONEq(r, throttle, got.body)
		assert.Equal(r, "40", got.header.Get("Retry-After"))
		assert.Equal(r, 36, r.venue.Stats().Sends)

		assert.Zero(r, b.ask(k.cancel(next).frame("with the nonce that was freed")).Error)
		assert.Zero(r, r.venue.Stats().BadNonces)
	})
}

func TestOnlyWhatGetsOutUsesTheReserves(t *testing.T) {
	run(t, lightertest.Config{}, nil, func(r *rig) {
		k := r.key(100, 0)
		nonce := k.exhaust()
		assert.Equal(r, 429, r.postBatch(k.cancel(nonce), k.order(nonce+1)).status)
		assert.Equal(r, 200, r.postBatch(k.cancel(nonce), k.cancel(nonce+1)).status)
		reduce := sign.CreateOrder{BaseAmount: 1000, Price: 240000, TimeInForce: sign.ImmediateOrCancel, ReduceOnly: true}
		assert.Equal(r, 200, r.post(k.sign(nonce+2, reduce)).status)
		assert.Equal(r, 429, r.post(k.cancel(nonce+3)).status)
		assert.Equal(r, 200, r.post(k.sign(nonce+3, sign.CancelAll{})).status)
		assert.Zero(r, r.venue.Stats().Throttled)
	})
}

func TestASendWaitsForRoomThatComesInTime(t *testing.T) {
	run(t, lightertest.Config{}, nil, func(r *rig) {
		k := r.key(100, 0)
		next := k.exhaust()
		pass(time.Minute - 251*time.Millisecond)
		assert.Equal(r, 429, r.post(k.order(next)).status)
		pass(2 * time.Millisecond)
		got := r.post(k.order(next))
		assert.Equal(r, 200, got.status)
		assert.Equal(r, 249*time.Millisecond, got.took)
	})
}

func TestASendBehindASlowAnswerGivesUpInTime(t *testing.T) {
	run(t, lightertest.Config{}, nil, func(r *rig) {
		k, b := r.key(100, 0), r.connect("")
		r.venue.FailNext(lightertest.Send, 1, lightertest.Fault{Lag: time.Second})
		b.say(k.order(0).frame("slow"))
		pass(0)
		got := r.post(k.order(1))
		assert.JSONEq(r, throttle, got.body)
		assert.Equal(r, 250*time.Millisecond, got.took)
		assert.Zero(r, r.post(r.key(100, 1).order(0)).took, "another key is not held up")
		pass(time.Second)
		assert.Equal(r, 2, r.venue.Stats().Sends)
	})
}

func TestASendNeverLeavesAfterItsClient(t *testing.T) {
	run(t, lightertest.Config{}, nil, func(r *rig) {
		k, b := r.key(100, 0), r.connect("")
		next := k.exhaust()
		pass(time.Minute - 200*time.Millisecond)
		b.say(k.order(next).frame("a"))
		ctx, cancel := context.WithTimeout(r.Context(), 100*time.Millisecond)
		defer cancel()
		r.do(ctx, http.MethodPost, "/api/v1/sendTx", r.key(100, 1).order(0).form())
		b.Close()
		pass(time.Second)
		assert.Equal(r, 36, r.venue.Stats().Sends)
		assert.Zero(r, r.used(r.address(100)+"/transactions"))
	})
}

func TestARefusalWithoutAnIDPausesItsOwnAccount(t *testing.T) {
	run(t, lightertest.Config{}, nil, func(r *rig) {
		k, b := r.key(100, 0), r.connect("")
		fault := lightertest.TooManyRequests()
		fault.OmitID = true
		r.venue.FailNext(lightertest.Send, 1, fault)
		require.Equal(r, consts.CodeTooManyRequests, b.ask(k.order(0).frame("a")).Error.Code)
		assert.Equal(r, 429, r.post(k.order(0)).status)
		assert.Zero(r, r.get(bookPath).took)
		pass(time.Second)
		assert.Equal(r, 200, r.post(k.order(0)).status)
		assert.EqualValues(r, 1, r.proxy.budget.Refusals())
	})
}

func TestShutdownAnswersWhatLeftAndRefusesWhatWaits(t *testing.T) {
	run(t, lightertest.Config{}, nil, func(r *rig) {
		b := r.connect("")
		r.venue.FailNext(lightertest.Send, 2, lightertest.Fault{Delay: 500 * time.Millisecond})
		b.say(r.key(100, 0).order(0).frame("a"))
		statuses := make(chan int, 12)
		go func() { statuses <- r.post(r.key(100, 1).order(0)).status }()
		for i := range 11 {
			go func() { statuses <- r.get(bookPath, clientHeader, strconv.Itoa(i)).status }()
		}
		pass(0)
		r.stop()
		counts := map[int]int{}
		for range 12 {
			counts[<-statuses]++
		}
		assert.Equal(r, map[int]int{200: 11, 503: 1}, counts)
		assert.Equal(r, "jsonapi/sendtx", (<-b.frames).Type)
		<-b.frames
		assert.ErrorContains(r, b.err, "1001")
	})
}

func TestAnUnansweredSendIsLetGoAtItsDeadline(t *testing.T) {
	run(t, lightertest.Config{}, nil, func(r *rig) {
		k, b := r.key(100, 0), r.connect("")
		b.ask(k.order(0).frame("answered"))
		pass(5 * time.Second)
		r.venue.FailNext(lightertest.Send, 1, lightertest.Fault{Delay: time.Hour})
		b.say(k.order(1).frame("unanswered"))
		pass(9900 * time.Millisecond)
		got := r.post(k.order(2))
		assert.Equal(r, 200, got.status)
		assert.Equal(r, 100*time.Millisecond, got.took)
		pass(time.Minute)
		assert.Zero(r, r.used(r.address(100)+"/transactions"))
	})
}

func TestARunOfOrdersOverASlowLink(t *testing.T) {
	for name, c := range map[string]struct {
		send     func(k key, b *bot, nonce int64)
		accepted int
	}{
		"on a socket":             {func(k key, b *bot, nonce int64) { b.say(k.order(nonce).frame("a")) }, 10},
		"over REST, each awaited": {func(k key, _ *bot, nonce int64) { k.post(k.order(nonce)) }, 10},
		// The look-up and the first answer together take longer than the others may wait.
		"over REST, all at once": {func(k key, _ *bot, nonce int64) { go k.post(k.order(nonce)) }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, lightertest.Config{Latency: 75 * time.Millisecond}, nil, func(r *rig) {
				k, b := r.key(100, 0), r.connect("")
				for nonce := range int64(10) {
					c.send(k, b, nonce)
					pass(0)
				}
				pass(5 * time.Second)
				assert.Equal(r, c.accepted, r.venue.Stats().Accepted)
				assert.Empty(r, r.venue.Stats().Refused)
			})
		})
	}
}

func TestASendIsNotOvertakenBecauseItsClientHungUp(t *testing.T) {
	run(t, lightertest.Config{}, nil, func(r *rig) {
		k := r.key(100, 0)
		r.venue.FailNext(lightertest.Send, 1, lightertest.Fault{Lag: 200 * time.Millisecond})
		ctx, cancel := context.WithTimeout(r.Context(), 50*time.Millisecond)
		defer cancel()
		r.do(ctx, http.MethodPost, "/api/v1/sendTx", k.order(0).form())
		assert.Equal(r, consts.CodeOK, r.post(k.order(1)).code())
		assert.Equal(r, 2, r.venue.Stats().Accepted)
	})
}

func TestASendDoesNotLeaveIfItsClientGoesDuringTheDial(t *testing.T) {
	stated := []accounts.Stated{{Index: new(model.AccountIndex(100)), L1Address: wallet}}
	run(t, lightertest.Config{}, func(c *Config) { c.Accounts = stated }, func(r *rig) {
		r.proxy.transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			time.Sleep(time.Second)
			return r.venue.DialContext(ctx, network, address)
		}
		ctx, cancel := context.WithTimeout(r.Context(), 500*time.Millisecond)
		defer cancel()
		r.do(ctx, http.MethodPost, "/api/v1/sendTx", r.key(100, 0).order(0).form())
		pass(2 * time.Second)
		assert.Zero(r, r.venue.Stats().Sends)
	})
}

func TestALostAnswerHoldsUpCancelsForOnlyASecond(t *testing.T) {
	for name, send := range map[string]func(key){
		"socket": func(k key) { k.connect("").say(k.order(0).frame("a")) },
		"REST":   func(k key) { go k.post(k.order(0)) },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, lightertest.Config{}, nil, func(r *rig) {
				k := r.key(100, 0)
				r.venue.FailNext(lightertest.Send, 1, lightertest.Fault{LoseReply: true})
				send(k)
				pass(time.Second)
				for nonce := range int64(3) {
					assert.Equal(r, consts.CodeOK, r.post(k.cancel(nonce+1)).code())
				}
			})
		})
	}
}

func TestALostRESTAnswerHoldsUpOrdersAsLongAsOneOnASocket(t *testing.T) {
	run(t, lightertest.Config{}, nil, func(r *rig) {
		k := r.key(100, 0)
		r.venue.FailNext(lightertest.Send, 1, lightertest.Fault{LoseReply: true})
		go r.post(k.order(0))
		pass(9900 * time.Millisecond)
		got := r.post(k.order(1))
		assert.Equal(r, 200, got.status)
		assert.Equal(r, 100*time.Millisecond, got.took)
	})
}

func TestAKeyGoesOnOnceALostSendIsReplaced(t *testing.T) {
	run(t, lightertest.Config{}, nil, func(r *rig) {
		k := r.key(100, 0)
		r.venue.FailNext(lightertest.Send, 1, lightertest.Fault{Ignore: true})
		r.connect("").say(k.order(0).frame("lost"))
		pass(500 * time.Millisecond)
		for nonce := range int64(3) {
			assert.Equal(r, consts.CodeOK, r.post(k.order(nonce)).code())
		}
	})
}

func TestALateAnswerDoesNotPassForAnotherSends(t *testing.T) {
	run(t, lightertest.Config{}, nil, func(r *rig) {
		k, b := r.key(100, 0), r.connect("")
		r.venue.FailNext(lightertest.Send, 1, lightertest.Fault{Delay: 11 * time.Second})
		b.say(k.order(0).frame("late"))
		pass(10950 * time.Millisecond)
		r.venue.FailNext(lightertest.Send, 1, lightertest.Fault{Lag: 200 * time.Millisecond})
		b.say(k.order(1).frame("on its way"))
		pass(0)
		assert.Equal(r, consts.CodeOK, r.post(k.order(2)).code())
	})
}

func TestThoseBehindAnImpossibleBatchAreToldNothingWasSent(t *testing.T) {
	run(t, lightertest.Config{}, nil, func(r *rig) {
		k := r.key(100, 0)
		assert.Equal(r, http.StatusBadRequest, r.postBatch(slices.Repeat([]signed{k.order(0)}, 40)...).status)
		assert.JSONEq(r, throttle, r.post(k.order(40)).body)
	})
}
