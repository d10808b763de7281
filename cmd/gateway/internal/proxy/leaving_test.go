package proxy

import (
	"context"
	"net"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/tx/sign"
	"github.com/paceline/paceline/venue/lighter/lightertest"
)

func TestACancelIsNotLostWithTheOrdersOfABotThatAwaitsNoAnswers(t *testing.T) {
	run(t, lightertest.Config{Latency: 50 * time.Millisecond}, nil, func(r *rig) {
		r.proxy.transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			time.Sleep(10 * time.Millisecond) // so each order's client has gone before it is written
			return r.venue.DialContext(ctx, network, address)
		}
		k := r.key(100, 0)
		for _, tx := range []signed{k.order(0), k.order(1), k.order(2), k.sign(3, sign.CancelAll{})} {
			ctx, cancel := context.WithTimeout(r.Context(), 2*time.Millisecond)
			r.do(ctx, http.MethodPost, "/api/v1/sendTx", tx.form())
			cancel()
		}
		pass(time.Second)
		assert.Equal(r, 4, r.venue.Stats().Accepted)
	})
}

func TestShutdownAnswersEverySendOfABotThatKeepsSending(t *testing.T) {
	venue := lightertest.Config{Latency: 50 * time.Millisecond, Accounts: tier(lightertest.Premium)}
	run(t, venue, premium, func(r *rig) {
		k, b := r.key(100, 0), r.connect("")
		time.AfterFunc(100*time.Millisecond, r.stop)
		for nonce := range int64(80) {
			b.say(k.order(nonce).frame(strconv.FormatInt(nonce, 10)))
			time.Sleep(30 * time.Millisecond)
		}
		codes := map[consts.Code]int{}
		for f := range b.frames {
			codes[f.Error.Code]++
		}
		assert.Equal(r, r.venue.Stats().Sends, codes[0])
		assert.Positive(r, codes[consts.CodeTooManyRequests])
		assert.Len(r, codes, 2)
	})
}
