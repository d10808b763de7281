package proxy

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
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
	pass(0) // the account is looked up meanwhile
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
		assert.Equal(r, http.StatusBadRequest, got.status, "or the official SDK would not take its nonce back")
		assert.Equal(r, "40", got.header.Get("Retry-After"))
		assert.Equal(r, http.StatusTooManyRequests, r.post(k.skipping().order(next)).status)
		assert.Equal(r, 36, r.venue.Stats().Sends)

		assert.Zero(r, b.ask(k.cancel(next).frame("with the nonce that was freed")).Error)
		assert.Zero(r, r.venue.Stats().BadNonces)
	})
}

func TestOnlyWhatGetsOutUsesTheReserves(t *testing.T) {
	run(t, lightertest.Config{}, nil, func(r *rig) {
		k := r.key(100, 0)
		nonce := k.exhaust()
		assert.Equal(r, consts.CodeTooManyRequests, r.postBatch(k.cancel(nonce), k.order(nonce+1)).code())
		reduce := sign.CreateOrder{BaseAmount: 1000, Price: 240000, TimeInForce: sign.ImmediateOrCancel, ReduceOnly: true}
		assert.Equal(r, 200, r.post(k.sign(nonce, reduce)).status)
		assert.Equal(r, consts.CodeTooManyRequests, r.post(k.sign(nonce+1, reduce)).code())
		assert.Equal(r, 200, r.postBatch(k.cancel(nonce+1), k.cancel(nonce+2)).status)
		assert.Equal(r, consts.CodeTooManyRequests, r.post(k.cancel(nonce+3)).code())
		assert.Equal(r, 200, r.post(k.sign(nonce+3, sign.CancelAll{})).status)
		assert.Zero(r, r.venue.Stats().Throttled)
	})
}

func TestASendWaitsForRoomThatComesInTime(t *testing.T) {
	run(t, lightertest.Config{}, nil, func(r *rig) {
		k := r.key(100, 0)
		next := k.exhaust()
		pass(time.Minute - 251*time.Millisecond)
		assert.Equal(r, consts.CodeTooManyRequests, r.post(k.order(next)).code())
		pass(2 * time.Millisecond)
		got := r.post(k.order(next))
		assert.Equal(r, 200, got.status)
		assert.Equal(r, 249*time.Millisecond, got.took)
	})
}

func TestASlowOrLostAnswerHoldsUpOrdersForAMomentAndCancelsNotAtAll(t *testing.T) {
	for name, send := range map[string]func(key, int64){
		"socket": func(k key, nonce int64) { k.connect("").say(k.order(nonce).frame("a")) },
		"REST":   func(k key, nonce int64) { go k.post(k.order(nonce)) },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, lightertest.Config{}, nil, func(r *rig) {
				k := r.key(100, 0)
				for i, next := range []signed{k.order(1), k.cancel(3)} {
					r.venue.FailNext(lightertest.Send, 1, lightertest.Fault{LoseReply: true})
					send(k, int64(2*i))
					pass(0)
					got := r.post(next)
					assert.Equal(r, consts.CodeOK, got.code())
					assert.Equal(r, [...]time.Duration{20 * time.Millisecond, 0}[i], got.took)
				}
			})
		})
	}
}

func TestOrdersAheadOfACancelAllLandBeforeItOrNever(t *testing.T) {
	venue := lightertest.Config{Accounts: tier(lightertest.Premium), Latency: 75 * time.Millisecond, Jitter: 30 * time.Millisecond}
	run(t, venue, premium, func(r *rig) {
		k := r.key(100, 0).skipping()
		bid := sign.CreateOrder{BaseAmount: 1000, Price: 200000, TimeInForce: sign.PostOnly, OrderExpiry: time.Now().Add(time.Hour).UnixMilli()}
		for round := range int64(10) {
			for i := range 2 * round {
				go r.post(k.sign(100*round+i, bid))
				pass(3 * time.Millisecond)
			}
			got := r.post(k.sign(100*round+99, sign.CancelAll{}))
			assert.Equal(r, consts.CodeOK, got.code())
			assert.LessOrEqual(r, got.took, 210*time.Millisecond, "a round trip")
			pass(2 * time.Second)
			assert.Empty(r, r.venue.OpenOrders(100))
		}
		assert.Greater(r, r.venue.Stats().Accepted, 20)
	})
}

func TestACancelThatSkipsNoncesDoesNotWaitBehindAnOrderWithoutRoom(t *testing.T) {
	run(t, lightertest.Config{}, nil, func(r *rig) {
		k := r.key(100, 0).skipping()
		next := k.exhaust()
		pass(time.Minute - 200*time.Millisecond)
		order := make(chan reply)
		go func() { order <- r.post(k.order(next)) }()
		pass(0)
		got := r.post(k.cancel(next + 1))
		assert.Equal(r, consts.CodeOK, got.code())
		assert.Zero(r, got.took)
		assert.JSONEq(r, throttle, (<-order).body)
		pass(time.Second)
		assert.Equal(r, 37, r.venue.Stats().Sends)
	})
}

func TestWhatABotSendsAsItExitsStillLeaves(t *testing.T) {
	run(t, lightertest.Config{Latency: 50 * time.Millisecond}, nil, func(r *rig) {
		k, b := r.key(100, 0), r.connect("")
		b.say(k.order(0).frame("a"))
		b.say(k.order(1).frame("b"))
		b.Close()
		pass(time.Second)
		assert.Equal(r, 2, r.venue.Stats().Accepted)

		r.proxy.transport.CloseIdleConnections()
		ctx, cancel := context.WithTimeout(r.Context(), time.Millisecond)
		defer cancel()
		r.do(ctx, http.MethodPost, "/api/v1/sendTx", k.cancel(2).form())
		pass(time.Second)
		assert.Equal(r, 3, r.venue.Stats().Accepted)
	})
}

func TestACancelLeavesOnAnOpenSocketDuringABan(t *testing.T) {
	run(t, lightertest.Config{}, nil, func(r *rig) {
		k, b := r.key(100, 0), r.connect("")
		r.venue.Ban()
		r.get(bookPath)
		assert.Equal(r, consts.CodeTooManyRequests, b.ask(k.order(0).frame("a")).Error.Code)
		assert.Zero(r, b.ask(k.cancel(0).frame("b")).Error)
	})
}

func TestEveryFormOfThrottleOnASocketStartsAPause(t *testing.T) {
	const fields = `"code":23000,"message":"Too Many Requests!"`
	for _, answer := range []string{
		`{"type":"jsonapi/sendtx","id":"a",` + fields + `}`, `{"type":"jsonapi/sendtx","data":{"id":"a",` + fields + `}}`, `{"type":"error",` + fields + `}`,
	} {
		run(t, lightertest.Config{}, nil, func(r *rig) {
			k, b := r.key(100, 0), r.connect("")
			r.venue.FailNext(lightertest.Send, 1, lightertest.Fault{Ignore: true})
			b.say(k.order(0).frame("a"))
			pass(0)
			r.venue.Sockets()[0].Send(answer)
			<-b.frames
			assert.JSONEq(r, throttle, r.post(k.order(0)).body, answer)
		})
	}
}

func TestAnOrderStopsWaitingForRoomWhenItsClientGoes(t *testing.T) {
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
		assert.Equal(r, consts.CodeTooManyRequests, r.post(k.order(0)).code())
		assert.Zero(r, r.get(bookPath).took)
		pass(time.Second)
		assert.Equal(r, 200, r.post(k.order(0)).status)
		assert.EqualValues(r, 1, r.proxy.status().Throttled)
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
		pass(10 * time.Second)
		pass(time.Minute)
		assert.Zero(r, r.used(r.address(100)+"/transactions"))
	})
}

func TestARunOfOrdersOverASlowLink(t *testing.T) {
	for name, send := range map[string]func(k key, b *bot, nonce int64){
		"on a socket":             func(k key, b *bot, nonce int64) { b.say(k.order(nonce).frame("a")) },
		"over REST, each awaited": func(k key, _ *bot, nonce int64) { k.post(k.order(nonce)) },
		"over REST, all at once":  func(k key, _ *bot, nonce int64) { go k.post(k.order(nonce)) },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, lightertest.Config{Latency: 75 * time.Millisecond}, nil, func(r *rig) {
				k, b := r.key(100, 0), r.connect("")
				for nonce := range int64(10) {
					send(k, b, nonce)
					pass(0)
				}
				pass(5 * time.Second)
				assert.Equal(r, 10, r.venue.Stats().Accepted)
				assert.Empty(r, r.venue.Stats().Refused)
			})
		})
	}
}

func TestASendIsNotOvertakenBecauseItsClientHungUp(t *testing.T) {
	run(t, lightertest.Config{}, nil, func(r *rig) {
		k := r.key(100, 0)
		r.venue.FailNext(lightertest.Send, 1, lightertest.Fault{Lag: 15 * time.Millisecond})
		ctx, cancel := context.WithTimeout(r.Context(), 100*time.Microsecond)
		defer cancel()
		r.do(ctx, http.MethodPost, "/api/v1/sendTx", k.order(0).form())
		assert.Equal(r, consts.CodeOK, r.post(k.order(1)).code())
		assert.Equal(r, 2, r.venue.Stats().Accepted)
	})
}

func TestASendDoesNotLeaveIfItsClientGoesDuringTheDial(t *testing.T) {
	stated := []accounts.AccountConfig{{Index: new(model.AccountIndex(100)), L1Address: wallet}}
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
		pass(10995 * time.Millisecond)
		r.venue.FailNext(lightertest.Send, 1, lightertest.Fault{Lag: 15 * time.Millisecond})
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

func TestOnlySoManyOrdersWaitAndACancelIsNotAmongThem(t *testing.T) {
	run(t, lightertest.Config{}, func(c *Config) { c.MaxQueued = 3 }, func(r *rig) {
		k, b := r.key(100, 0).skipping(), r.connect("")
		next := k.exhaust()
		pass(time.Minute - 200*time.Millisecond)
		b.sendRun(next, next+2, k.order)
		pass(0)
		got := r.post(k.order(next + 3))
		assert.JSONEq(r, throttle, got.body)
		assert.Zero(r, got.took)
		assert.Equal(r, consts.CodeOK, r.post(k.cancel(next+4)).code())
	})
}

func TestAThrottleBeforeTheLookUpEndsPausesTheAddress(t *testing.T) {
	for _, lookup := range []time.Duration{0, 100 * time.Millisecond} {
		run(t, lightertest.Config{Latency: 10 * time.Millisecond}, nil, func(r *rig) {
			r.venue.Intercept(func(request lightertest.Request) lightertest.Fault {
				if request.Kind == lightertest.Read {
					return lightertest.Fault{Delay: lookup}
				}
				fault := lightertest.TooManyRequests()
				fault.Delay = 50 * time.Millisecond
				return fault
			})
			k := r.key(100, 0)
			r.post(k.order(0))
			pass(200 * time.Millisecond)
			r.post(k.order(0))
			assert.Equal(r, 1, r.venue.Stats().Sends)
			assert.EqualValues(r, 1, r.proxy.status().Throttled)
		})
	}
}

// The orders are further apart than the jitter, so directly they all land.
func TestOrdersKeepTheirGapsWhileTheAccountIsLookedUp(t *testing.T) {
	for seed := range uint64(5) {
		venue := lightertest.Config{Seed: seed, Latency: 75 * time.Millisecond, Jitter: 40 * time.Millisecond, TrustSignatures: true}
		run(t, venue, nil, func(r *rig) {
			k := r.key(100, 0)
			for nonce := range int64(20) {
				go r.post(k.order(nonce))
				pass(45 * time.Millisecond)
			}
			assert.Equal(r, consts.CodeOK, r.post(k.cancel(20)).code())
			assert.Equal(r, 21, r.venue.Stats().Accepted)
		})
	}
}

func TestHeadStartsDoNotAddUpAheadOfACancelThatNeedsTheirNonces(t *testing.T) {
	run(t, lightertest.Config{TrustSignatures: true}, nil, func(r *rig) {
		k := r.key(100, 0)
		r.venue.FailNext(lightertest.Send, 20, lightertest.Fault{Delay: 150 * time.Millisecond})
		for nonce := range int64(20) {
			go r.post(k.order(nonce))
			pass(10 * time.Millisecond)
		}
		got := r.post(k.cancel(20))
		assert.Equal(r, consts.CodeOK, got.code())
		assert.Zero(r, got.took)
		pass(time.Second)
	})
}

func TestACancelWaitsOutThePauseAfterAThrottle(t *testing.T) {
	run(t, lightertest.Config{}, nil, func(r *rig) {
		k := r.key(100, 0)
		r.venue.FailNext(lightertest.Send, 1, lightertest.TooManyRequests())
		require.Equal(r, consts.CodeTooManyRequests, r.post(k.order(0)).code())
		got := r.post(k.cancel(0))
		assert.Equal(r, consts.CodeOK, got.code())
		assert.Equal(r, time.Second, got.took)
	})
}

func TestALadderIsNotLostToTheCancelBehindIt(t *testing.T) {
	for seed := range uint64(5) {
		venue := lightertest.Config{Seed: seed, Jitter: 5 * time.Millisecond, TrustSignatures: true}
		run(t, venue, nil, func(r *rig) {
			k := r.key(100, 0).skipping()
			r.post(k.order(0))
			r.venue.FailNext(lightertest.Send, 20, lightertest.Fault{Delay: 30 * time.Millisecond})
			for nonce := range int64(20) {
				go r.post(k.order(1 + nonce))
				pass(10 * time.Millisecond)
			}
			r.post(k.cancel(21))
			pass(time.Second)
			assert.Equal(r, 22, r.venue.Stats().Accepted)
		})
	}
}

func TestACancelDoesNotWaitForTheDialOfTheOrderBeforeIt(t *testing.T) {
	run(t, lightertest.Config{}, nil, func(r *rig) {
		k, b := r.key(100, 0).skipping(), r.connect("")
		r.proxy.transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			if trace := httptrace.ContextClientTrace(ctx); trace != nil && trace.ConnectStart != nil {
				trace.ConnectStart(network, address) // as net.Dialer does
			}
			time.Sleep(time.Second)
			return r.venue.DialContext(ctx, network, address)
		}
		go r.post(k.order(0))
		pass(time.Millisecond)
		start := time.Now()
		assert.Equal(r, frame{Type: "jsonapi/sendtx", ID: "a", at: start}, b.ask(k.cancel(1).frame("a")))
		pass(3 * time.Second)
	})
}
