package pacing

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx"
	"github.com/paceline/paceline/tx/sign"
	"github.com/paceline/paceline/venue/lighter"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

// flood has eight readers and one trader repeat their work, starting from a rested budget.
func flood(t *testing.T, venue *sim.Venue, read, order func(context.Context) error) Run {
	time.Sleep(2 * Period)
	start := time.Now()
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(FloodTime, cancel)
	var workers sync.WaitGroup
	repeat := func(work func(context.Context) error) {
		for ctx.Err() == nil {
			if work(ctx) != nil {
				time.Sleep(100 * time.Millisecond)
			}
		}
	}
	for range 8 {
		workers.Go(func() { repeat(read) })
	}
	repeat(order)
	workers.Wait()
	return Run{Arrivals: arrivals(venue, start, sim.Read, sim.Send, sim.Dial)}
}

func pacelineFlood(t *testing.T, venue *sim.Venue) Run {
	key := venue.Credentials()
	credentials, err := lighter.NewCredentials(key.Account, key.Key, key.Secret)
	require.NoError(t, err)
	c := connect(t, venue, credentials)
	eth, err := c.Market("ETH")
	require.NoError(t, err)
	return flood(t, venue, func(ctx context.Context) error {
		_, err := c.REST.OrderBookOrders(ctx, eth.ID, 1)
		return err
	}, func(ctx context.Context) error {
		_, err := c.Place(ctx, tx.Limit(eth, model.Buy, decimal.New(1, -1), decimal.New(2000, 0)).IOC())
		return err
	})
}

func plainFlood(pace pacer) func(*testing.T, *sim.Venue) Run {
	const burst, ordersAllowed = 10, 36
	return func(t *testing.T, venue *sim.Venue) Run {
		credentials := venue.Credentials()
		key, err := sign.ParseKey(credentials.Secret)
		require.NoError(t, err)
		token, client := venue.ReadOnlyToken(credentials.Account, 24*time.Hour), venue.HTTPClient()
		defer client.CloseIdleConnections()
		requests, orders := pace(RequestsAllowed, burst), pace(ordersAllowed, ordersAllowed)
		call := func(ctx context.Context, method, endpoint, form string) error {
			request, err := http.NewRequestWithContext(ctx, method, venue.URL()+"/api/v1/"+endpoint, strings.NewReader(form))
			if err := errors.Join(err, requests.Wait(ctx)); err != nil {
				return err
			}
			request.Header = http.Header{"Authorization": {token}, "Content-Type": {"application/x-www-form-urlencoded"}}
			reply, err := client.Do(request)
			if err != nil {
				return err
			}
			defer reply.Body.Close()
			if _, err := io.Copy(io.Discard, reply.Body); err != nil || reply.StatusCode == http.StatusOK {
				return err
			}
			return errors.New(reply.Status)
		}
		order := sign.Tx{
			ChainID: venue.ChainID(), Account: credentials.Account, KeyIndex: credentials.Key,
			Body: sign.CreateOrder{BaseAmount: 1000, Price: 200_000, TimeInForce: sign.ImmediateOrCancel},
		}
		run := flood(t, venue, func(ctx context.Context) error {
			return call(ctx, http.MethodGet, "orderBookOrders?market_id=0&limit=1", "")
		}, func(ctx context.Context) error {
			order.ExpiredAt = time.Now().Add(2 * time.Minute).UnixMilli()
			info, _, err := order.AppendSigned(nil, key)
			if err = errors.Join(err, orders.Wait(ctx)); err != nil {
				return err
			}
			form := url.Values{"tx_type": {fmt.Sprint(uint8(order.Type()))}, "tx_info": {string(info)}}
			if err = call(ctx, http.MethodPost, "sendTx", form.Encode()); err == nil {
				order.Nonce++
			}
			return err
		})
		stats := venue.Stats()
		require.Positive(t, stats.Accepted)
		require.Zero(t, stats.BadNonces+stats.Refused[sim.Invalid]+stats.Refused[sim.BadToken], "the plain client is at fault")
		return run
	}
}
