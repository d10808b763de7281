package rest_test

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/rest"
	"github.com/paceline/paceline/venue/lighter/lightertest"
)

type countedConn struct {
	net.Conn
	closed *atomic.Int64
}

func (c countedConn) Close() error {
	c.closed.Add(1)
	return c.Conn.Close()
}

func TestConcurrentReadersKeepTheirConnectionsUntilClose(t *testing.T) {
	simulate(t, lightertest.Config{Latency: 10 * time.Millisecond}, func(t *testing.T, r *rig) {
		const readers = 8
		var dialled, closed atomic.Int64
		c := newClient(t, rest.Config{URL: r.venue.URL(), Account: r.account, Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			dialled.Add(1)
			conn, err := r.venue.DialContext(ctx, network, address)
			return countedConn{conn, &closed}, err
		}})
		for range 3 {
			var wg sync.WaitGroup
			for range readers {
				wg.Go(func() {
					_, err := c.Status(t.Context())
					assert.NoError(t, err)
				})
			}
			wg.Wait()
			time.Sleep(30 * time.Second)
		}
		assert.EqualValues(t, readers, dialled.Load())
		assert.Zero(t, closed.Load())
		c.Close()
		synctest.Wait()
		assert.EqualValues(t, readers, closed.Load())
	})
}

func TestCloseEndsCallsAndLaterOnesSendNothing(t *testing.T) {
	simulate(t, lightertest.Config{}, func(t *testing.T, r *rig) {
		r.venue.Intercept(func(lightertest.Request) lightertest.Fault { return lightertest.Fault{Ignore: true} })
		var readers sync.WaitGroup
		for range 40 { // some in flight, and some waiting for budget
			readers.Go(func() {
				_, err := r.Status(t.Context())
				assert.ErrorIs(t, err, rest.ErrClosed)
			})
		}
		synctest.Wait()
		closing, sent := time.Now(), r.venue.Stats().Reads
		r.Close()
		readers.Wait()
		assert.Zero(t, time.Since(closing))

		time.Sleep(2 * time.Minute)
		_, err := r.Status(t.Context())
		assert.ErrorIs(t, err, rest.ErrClosed)
		permit, err := r.account.Send(t.Context(), budget.Order, consts.TxCreateOrder)
		require.NoError(t, err)
		order, _ := r.order(1)
		_, err = r.SendTx(t.Context(), &permit, order)
		assert.ErrorIs(t, err, model.ErrNotSent)
		assert.ErrorIs(t, err, rest.ErrClosed)
		assert.Len(t, r.venue.Log(), sent)
	})
}
