package proxy

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/consts"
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
		batch := func(txs ...signed) reply {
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
		assert.Equal(r, 429, batch(k.cancel(nonce), k.order(nonce+1)).status)
		assert.Equal(r, 200, batch(k.cancel(nonce), k.cancel(nonce+1)).status)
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
