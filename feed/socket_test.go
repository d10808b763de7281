package feed_test

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/feed"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/rest"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
	"github.com/paceline/paceline/ws"
)

func TestSocketIsOpenOnlyWhileThereIsSomethingToCarry(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		pass(time.Hour)
		assert.Zero(t, r.venue.Stats().Dials)

		book := r.Book(r.markets[0])
		require.NoError(t, book.WaitLive(t.Context()))
		book.Close()
		pass(time.Hour)
		assert.Equal(t, 1, r.venue.Stats().Dials)
		assert.Empty(t, r.venue.Sockets())

		require.NoError(t, r.Book(r.markets[0]).WaitLive(t.Context()))
	})
}

func TestBothEndsOfAnOutageAreAnnounced(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		book := r.Book(r.markets[0])
		require.NoError(t, book.WaitLive(t.Context()))
		notices := r.Notices()
		r.venue.FailNext(sim.Dial, 1, sim.Fault{Status: http.StatusBadGateway})
		r.venue.CutSockets()
		pass(0)
		_, err := book.Current()
		require.ErrorIs(t, err, feed.ErrStale)

		pass(5 * time.Second)
		assert.Equal(t, []feed.NoticeKind{feed.SocketDown, feed.DialFailed, feed.SocketUp}, kinds(values(t, notices)))
		r.requireSameBook(book)
	})
}

func TestSocketsLostAMomentApartWasteNoFrames(t *testing.T) {
	run(t, sim.Config{Markets: sim.Perps(60), Latency: 100 * time.Millisecond}, func(t *testing.T, r *rig) {
		books(r.Feed, r.markets)
		r.untilLive(60, time.Minute)
		pass(2 * time.Minute)
		for _, socket := range r.venue.Sockets() {
			socket.Cut()
			pass(150 * time.Millisecond)
		}
		r.untilLive(60, 5*time.Second)
		assert.Len(t, r.names(sim.Subscribe), 120)
	}, func(c *feed.Config) { c.PerSocket = 50 })
}

func TestWaitLiveSaysWhyThereIsNoSocket(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		r.venue.Ban()
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		err := r.Book(r.markets[0]).WaitLive(ctx)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorIs(t, err, model.ErrFirewall)

		r.untilLive(1, 2*time.Minute)
		assert.Equal(t, 2, r.venue.Stats().Dials, "a dial during the ban would restart it")
	})
}

func TestRestrictedRegionFailsSubscriptionsAndStopsDialling(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		r.venue.FailNext(sim.Dial, 100, sim.Fault{Code: sim.Restricted().Code, Lag: time.Second})
		for _, book := range books(r.Feed, r.markets) {
			require.ErrorIs(t, book.WaitLive(t.Context()), model.ErrRestricted)
		}
		pass(time.Hour)
		assert.Equal(t, 1, r.venue.Stats().Dials)
	})
}

func TestShutdownHandsOverWithoutABookGoingStale(t *testing.T) {
	cfg := rough(10, 1)
	cfg.BookRate, cfg.TradeRate, cfg.Depth = 5, 2, 5
	run(t, cfg, func(t *testing.T, r *rig) {
		all, trades := books(r.Feed, r.markets), r.Trades(r.markets[0])
		r.untilLive(11, 10*time.Second)
		notices := r.Notices()
		old := r.venue.Sockets()[0]
		old.Shutdown(time.Minute)
		for range 1500 {
			pass(10 * time.Millisecond)
			require.Equal(t, 11, r.Summary().Live)
		}
		assert.NotContains(t, r.venue.Sockets(), old, "it is closed once it carries nothing")
		assert.Equal(t, []feed.NoticeKind{feed.SocketRetiring, feed.SocketUp}, kinds(values(t, notices)))

		r.venue.SetActivity(0, 0)
		pass(time.Second)
		for _, book := range all {
			r.requireSameBook(book)
		}
		got, errs := drain(trades)
		assert.Len(t, errs, 1, "two sockets' events cannot be proved to join up")
		traded := r.venue.TradeIDs(0)
		assert.Equal(t, traded[slices.Index(traded, int64(got[0].ID)):], idsOf(got))
	})
}

func TestSilentSocketIsReplacedAndAQuietMarketLeftAlone(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		all := books(r.Feed, r.markets[:1])
		r.untilLive(1, time.Second) // one at a time, since two sockets keep no order between them
		books(r.Feed, r.markets[1:2])
		r.untilLive(2, time.Second)
		notices := r.Notices()
		r.venue.Sockets()[0].HalfOpen()
		pass(40*time.Second + 100*time.Millisecond)
		require.ErrorIs(t, all[0].Status().Err, ws.ErrSilent)

		pass(time.Hour)
		assert.Equal(t, []feed.NoticeKind{feed.SocketStale, feed.SocketDown, feed.SocketUp}, kinds(values(t, notices)))
		assert.Equal(t, []string{"order_book/0", "order_book/1", "order_book/0"}, r.names(sim.Subscribe))
		assert.Equal(t, 2, r.Summary().Live)
	}, func(c *feed.Config) { c.PerSocket = 1 })
}

func TestPingsAreAnsweredBehindAFullSubscribeQueue(t *testing.T) {
	run(t, rough(200, 1), func(t *testing.T, r *rig) {
		storm(r.Feed, r.markets)
		for range 3 {
			pass(35 * time.Second)
			r.venue.Sockets()[0].Ping(time.Second)
			r.venue.Sockets()[0].PingControl(time.Second)
		}
		r.untilLive(400, time.Minute)
		assert.Len(t, r.names(sim.Pong), 6)
		assert.Equal(t, 1, r.venue.Stats().Dials)
		assert.Zero(t, r.venue.Stats().Throttled)
	})
}

func TestFrequentPingsCostNoSocketInAStorm(t *testing.T) {
	for _, every := range []time.Duration{2 * time.Second, 3 * time.Second, 5 * time.Second} {
		run(t, sim.Config{Markets: sim.Perps(150)}, func(t *testing.T, r *rig) {
			storm(r.Feed, r.markets)
			for time.Since(r.start) < 2*time.Minute {
				pass(every)
				for _, socket := range r.venue.Sockets() {
					socket.Ping(time.Second)
				}
			}
			assert.Equal(t, 300, r.Summary().Live, every)
			assert.Equal(t, 1, r.venue.Stats().Dials, every)
			assert.Zero(t, r.venue.Stats().Throttled, every)
		})
	}
}

func TestReplayCarriesACurrentTokenAndLogsNone(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		var (
			log      bytes.Buffer
			failures int
		)
		r.Feed = r.newFeed(func(c *feed.Config) {
			c.Logger = new(zerolog.New(&log))
			c.Token = func(ctx context.Context, refused string) (string, error) {
				if time.Since(r.start) > 8*time.Hour && failures < 5 {
					failures++
					return "", errors.New("the signer is away")
				}
				return r.token(ctx, refused)
			}
		})
		orders := r.Orders(account)
		pass(9 * time.Hour)
		require.Len(t, r.venue.Log(sim.Subscribe), 2, "it is renewed before its token expires")
		r.venue.CutSockets()
		pass(2 * time.Minute)
		assert.Equal(t, feed.Live, orders.Status().State)
		assert.Equal(t, 5, failures)
		assert.Empty(t, r.venue.Stats().Refused)

		r.Close()
		assert.Contains(t, log.String(), "the signer is away")
		for _, a := range r.venue.Log(sim.Subscribe) {
			assert.NotContains(t, log.String(), a.Token[len(a.Token)-20:])
		}
	})
}

func TestRefusedTokenIsReplaced(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		r.venue.FailNext(sim.Subscribe, 1, sim.Fault{Code: 20013, Message: "invalid auth: expired token: account_tx:100"})
		txs := r.Txs(account)
		require.NoError(t, txs.WaitLive(t.Context()))

		r.send(`{"error":{"code":20013,"message":"invalid auth: expired token: account_tx:100"}}`)
		pass(5 * time.Second)
		events, errs := drain(txs)
		assert.Len(t, events, 2)
		require.Len(t, errs, 1)
		require.ErrorIs(t, errs[0], model.ErrBadToken)
	})
}

func TestRefusedTokenIsReportedUntilItIsReplaced(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		var reported []bool
		r.Feed = r.newFeed(func(c *feed.Config) {
			c.Token = func(ctx context.Context, refused string) (string, error) {
				if reported = append(reported, refused != ""); len(reported) == 2 {
					return "", errors.New("the signer is away")
				}
				return r.token(ctx, refused)
			}
		})
		r.venue.FailNext(sim.Subscribe, 1, sim.Fault{Code: 20013, Message: "invalid auth: expired token: account_tx:100"})
		txs := r.Txs(account)
		require.NoError(t, txs.WaitLive(t.Context()))
		r.venue.CutSockets()
		pass(time.Minute)
		require.Equal(t, feed.Live, txs.Status().State)
		r.Close()
		assert.Equal(t, []bool{false, true, true, false}, reported)
	})
}

func TestSharedTokenIsNotTriedAgainOnceRefused(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		r.Feed = r.newFeed(func(c *feed.Config) {
			c.Token = rest.RenewTokens(func(time.Time) (string, error) { return r.token(t.Context(), "") })
		})
		txs := r.Txs(account)
		require.NoError(t, txs.WaitLive(t.Context()))

		pass(time.Second)
		r.venue.ExpireTokens()
		r.venue.CutSockets()
		pass(5 * time.Second)
		assert.Equal(t, feed.Live, txs.Status().State)
		assert.Equal(t, 1, r.venue.Stats().Injected[sim.BadToken], "refused on subscribing")

		r.venue.ExpireTokens()
		r.send(`{"error":{"code":20013,"message":"invalid auth: expired token: account_tx:100"}}`)
		pass(5 * time.Second)
		assert.Equal(t, feed.Live, txs.Status().State)
		assert.Equal(t, 1, r.venue.Stats().Injected[sim.BadToken], "refused while live")
	})
}

func TestOversizeFrameClosesOnlyItsSocket(t *testing.T) {
	run(t, sim.Config{}, func(t *testing.T, r *rig) {
		all := books(r.Feed, r.markets[:2])
		r.untilLive(2, time.Second)
		r.send(`{"type":"` + strings.Repeat("x", 10_000) + `"}`)
		require.ErrorIs(t, all[0].Status().Err, ws.ErrTooLarge)
		assert.Equal(t, feed.Summary{Live: 1, Stale: 1, Sockets: 1}, r.Summary())
		r.untilLive(2, time.Second)
	}, func(c *feed.Config) { c.PerSocket, c.MaxFrame = 1, 10_000 })
}

func TestOversizeSnapshotCostsOnlyItsChannel(t *testing.T) {
	run(t, premium(sim.Config{BookRate: 1, Depth: 2}), func(t *testing.T, r *rig) {
		orders := r.place(40)
		book, all := r.Book(r.markets[0], feed.Depth(1)), r.Orders(account)
		require.ErrorIs(t, all.WaitLive(t.Context()), ws.ErrTooLarge)
		for range 600 {
			pass(time.Second)
			values(t, book)
		}
		assert.Equal(t, 1, r.venue.Stats().Dials)
		assert.LessOrEqual(t, len(r.names(sim.Subscribe)), 4)

		for _, o := range orders {
			r.venue.Fill(int64(account), o.Index, o.Size)
		}
		r.untilLive(2, 6*time.Minute)
	}, func(c *feed.Config) { c.MaxFrame = 10_000 })
}

func TestCloseOnAStalledPeerReleasesEveryWaiter(t *testing.T) {
	run(t, rough(100, 1), func(t *testing.T, r *rig) {
		var waiters sync.WaitGroup
		for _, book := range books(r.Feed, r.markets) {
			waiters.Go(func() {
				for _, err := range book.Updates(context.Background()) {
					assert.NoError(t, err)
				}
				assert.ErrorIs(t, book.WaitLive(context.Background()), feed.ErrClosed)
			})
		}
		r.untilLive(10, 5*time.Second)
		r.venue.Sockets()[0].Stall()
		pass(2 * time.Second)

		closing := time.Now()
		r.Close()
		waiters.Wait()
		assert.LessOrEqual(t, time.Since(closing), time.Second)
		require.ErrorIs(t, r.Height().WaitLive(t.Context()), feed.ErrClosed)
		pass(time.Hour)
		assert.Equal(t, 1, r.venue.Stats().Dials)
	})
}
