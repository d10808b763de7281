package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx/sign"
	"github.com/paceline/paceline/venue/lighter/lightertest"
)

// unpaced is the tour's other client. It speaks the protocol correctly, sends everything as soon as
// it can, and does not repeat a subscribe that was refused.
type unpaced struct {
	venue *lightertest.Venue
}

// follow subscribes to every market's book and trades, and again whenever the socket is lost, until ctx ends.
func (u unpaced) follow(ctx context.Context) {
	dialer := websocket.Dialer{NetDialContext: u.venue.DialContext}
	for pauses := newPauses(); ctx.Err() == nil; sleep(ctx, pauses.NextBackOff()) {
		if conn, _, err := dialer.DialContext(ctx, u.venue.StreamURL(), nil); err == nil { //nolint:bodyclose // gorilla closes it
			u.listen(ctx, conn)
		}
	}
}

func (u unpaced) listen(ctx context.Context, conn *websocket.Conn) {
	var writing sync.WaitGroup
	defer writing.Wait()
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	writing.Go(func() {
		for _, m := range u.venue.Markets() {
			for _, channel := range []string{"order_book", "trade"} {
				frame := fmt.Appendf(nil, `{"type":"subscribe","channel":"%s/%d"}`, channel, m.ID)
				_ = conn.WriteMessage(websocket.TextMessage, frame) // the read below sees a dead socket
			}
		}
	})
	for {
		if _, _, err := conn.NextReader(); err != nil {
			return
		}
	}
}

// trade places a bid and, if that is accepted, cancels it, again and again until ctx ends.
func (u unpaced) trade(ctx context.Context) error {
	credentials, market := u.venue.Credentials(), u.venue.Markets()[0]
	key, err := sign.ParseKey(credentials.Secret)
	if err != nil {
		return err
	}
	client := u.venue.HTTPClient()
	defer client.CloseIdleConnections()
	t := sign.Tx{ChainID: u.venue.ChainID(), Account: credentials.Account, KeyIndex: credentials.Key}
	accepted := func(body sign.Body) bool {
		t.Body, t.ExpiredAt = body, time.Now().Add(time.Minute).UnixMilli()
		var code consts.Code
		if code, err = u.post(client, &t, key); code == consts.CodeOK {
			t.Nonce++
		}
		return code == consts.CodeOK
	}
	for index := int64(1); err == nil && ctx.Err() == nil; index++ {
		bid := sign.CreateOrder{
			MarketIndex: int64(market.ID), ClientOrderIndex: index, Price: market.Price * 9 / 10, BaseAmount: market.MinSize,
			TimeInForce: sign.PostOnly, OrderExpiry: time.Now().Add(time.Hour).UnixMilli(),
		}
		if accepted(bid) {
			accepted(sign.CancelOrder{MarketIndex: bid.MarketIndex, Index: index})
		}
	}
	return err
}

func (u unpaced) post(client *http.Client, t *sign.Tx, key sign.Signer) (consts.Code, error) {
	info, _, err := t.AppendSigned(nil, key)
	if err != nil {
		return 0, err
	}
	form := url.Values{"tx_type": {fmt.Sprint(uint8(t.Type()))}, "tx_info": {string(info)}}
	resp, err := client.PostForm(u.venue.URL()+consts.APIPath+string(consts.SendTx), form)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return model.ReplyCode(body), err
}
