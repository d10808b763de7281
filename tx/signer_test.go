package tx_test

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx"
	"github.com/paceline/paceline/tx/sign"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

// remote is a signer that takes its time.
type remote struct {
	sign.Signer
	delay atomic.Int64
	down  atomic.Bool
}

func (r *remote) Sign(h sign.Hash) (sign.Signature, error) {
	down := r.down.Load()
	time.Sleep(time.Duration(r.delay.Load()))
	if down {
		return sign.Signature{}, errors.New("the signer is down")
	}
	return r.Signer.Sign(h)
}

// tradeWithSigners is trade on Premium, with a remote signer for each key.
func tradeWithSigners(t *testing.T, keys int, test func(*desk, []*remote)) {
	var signers []*remote
	wrap := func(s sign.Signer) sign.Signer {
		signers = append(signers, &remote{Signer: s})
		return signers[len(signers)-1]
	}
	trade(t, setup{tier: sim.Premium, keys: keys, signer: wrap}, func(_ *testing.T, d *desk) {
		test(d, signers)
		_ = d.Close()
		time.Sleep(time.Hour) // for the calls that hang
	})
}

// tradeRemotely is that for a test which only makes the first signer slow.
func tradeRemotely(t *testing.T, keys int, test func(d *desk, slow func(time.Duration))) {
	tradeWithSigners(t, keys, func(d *desk, signers []*remote) {
		test(d, func(delay time.Duration) { signers[0].delay.Store(int64(delay)) })
	})
}

func TestAnOrderThatIsNotSignedInTimeIsNotSent(t *testing.T) {
	tradeRemotely(t, 1, func(d *desk, slow func(time.Duration)) {
		slow(5 * time.Second)
		placed := start(func() (*tx.Order, error) { return d.Place(d.within(time.Second), d.bid()) })
		fails(t, placed.result(), model.ErrNotSent)
		require.Equal(t, time.Second, placed.took)
		time.Sleep(5 * time.Second)
		fails(t, d.startPlace(d.bid().Within(time.Second)).result(), model.ErrNotSent, tx.ErrExpired)
		slow(0)
		time.Sleep(5 * time.Second)
		require.Empty(t, d.sent())
		d.rest(d.bid())
		d.neverRefused()
	})
}

func TestASignerThatHangsHoldsUpOnlyItsOwnKey(t *testing.T) {
	for name, work := range map[string]func(*desk){
		"heartbeats": func(d *desk) {
			for range 600 {
				require.NoError(t, d.Heartbeat(d.ctx, 5*time.Minute))
				time.Sleep(time.Second)
			}
		},
		"a halt behind an order": func(d *desk) {
			placed := d.startPlace(d.bid())
			require.NoError(t, d.Halt(d.within(time.Second)))
			fails(t, placed.result(), model.ErrNotSent, tx.ErrHalted)
		},
		"orders after a halt": func(d *desk) {
			require.NoError(t, d.Halt(d.within(3*time.Second)))
			d.Resume()
			d.rest(d.bid())
		},
		"tokens": func(d *desk) {
			time.Sleep(10 * time.Minute)
			d.feedSocket().Cut()
			time.Sleep(10 * time.Second)
			require.False(t, d.Stale())
		},
	} {
		t.Run(name, func(t *testing.T) {
			tradeRemotely(t, 2, func(d *desk, slow func(time.Duration)) {
				slow(time.Hour)
				work(d)
			})
		})
	}
}

func TestACancelDoesNotWaitForASlowSignersBatch(t *testing.T) {
	for name, load := range map[string]func(*desk) *call[[]*tx.Action]{
		"the caller's": func(d *desk) *call[[]*tx.Action] {
			orders := slices.Repeat([]tx.Request{d.bid().Within(time.Minute)}, 50)
			return start(func() ([]*tx.Action, error) { return d.Batch(d.ctx, orders...) })
		},
		"the trader's": func(d *desk) *call[[]*tx.Action] {
			for range 49 {
				d.startPlace(d.bid().Within(time.Minute))
			}
			return start(func() ([]*tx.Action, error) { return d.Batch(d.ctx, d.bid().Within(time.Minute)) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			tradeRemotely(t, 1, func(d *desk, slow func(time.Duration)) {
				o := d.rest(d.bid())
				slow(300 * time.Millisecond)
				last := load(d)
				time.Sleep(time.Second)
				_, err := d.Cancel(d.within(time.Second), o)
				require.NoError(t, err)
				require.NoError(t, last.result())
				time.Sleep(time.Second)
				require.Len(t, d.venue.OpenOrders(account), 50)
				d.neverRefused()
			})
		})
	}
}

func TestOneCallThatHangsDoesNotStopALoneKey(t *testing.T) {
	tradeRemotely(t, 1, func(d *desk, slow func(time.Duration)) {
		o := d.rest(d.bid())
		slow(time.Hour)
		cancel := d.startCancel(o)
		slow(0)
		require.NoError(t, cancel.result())
		require.Less(t, cancel.took, 2*time.Second)
		d.rest(d.bid())
		time.Sleep(time.Hour) // the late signature must go nowhere
		require.Len(t, d.sent(), 3)
	})
}

func TestASignerThatIsAlwaysSlowStillGetsItsWorkOut(t *testing.T) {
	for keys := 1; keys <= 2; keys++ {
		tradeRemotely(t, keys, func(d *desk, slow func(time.Duration)) {
			slow(3 * time.Second)
			o := d.place(d.bid().Within(time.Minute))
			d.done(d.Cancel(d.within(4*time.Second), o))
			require.Len(t, d.sent(), 2)
		})
	}
}

func TestShutdownAndCloseDoNotWaitLongForASignerThatHangs(t *testing.T) {
	for wait, end := range map[time.Duration]func(*desk){
		5 * time.Second:  func(d *desk) { _, _ = d.Shutdown(d.within(5 * time.Second)) },
		10 * time.Second: func(d *desk) { _ = d.Close() },
	} {
		tradeRemotely(t, 1, func(d *desk, slow func(time.Duration)) {
			slow(time.Hour)
			placed, began := d.startPlace(d.bid()), time.Now()
			end(d)
			require.Equal(t, wait, time.Since(began))
			fails(t, placed.result(), model.ErrNotSent)
		})
	}
}

func TestModifiesThatOutpaceASignerStillLeave(t *testing.T) {
	tradeRemotely(t, 1, func(d *desk, slow func(time.Duration)) {
		o := d.rest(d.bid())
		slow(150 * time.Millisecond)
		for i := range int64(20) {
			d.startModify(tx.Modify(o, lot, d.eth.Price(199_000-i)))
			time.Sleep(100 * time.Millisecond)
		}
		require.Greater(t, len(d.sent()), 10)
	})
}

func TestAStopWaitsForTheSlowBatchThatHasItsEntry(t *testing.T) {
	tradeRemotely(t, 1, func(d *desk, slow func(time.Duration)) {
		slow(100 * time.Millisecond)
		orders := append(slices.Repeat([]tx.Request{d.bid()}, 9), d.buy())
		batch := start(func() ([]*tx.Action, error) { return d.Batch(d.ctx, orders...) })
		require.Equal(t, model.OrderPending, d.rest(d.stop()).State().Status)
		require.NoError(t, batch.result())
		require.Equal(t, time.Second+trip, batch.took)
	})
}

func TestAKeyThatOnceHungTakesOverFromASignerThatFails(t *testing.T) {
	tradeWithSigners(t, 2, func(d *desk, signers []*remote) {
		signers[0].delay.Store(int64(time.Hour))
		placed := d.startPlace(d.bid())
		signers[0].delay.Store(0)
		require.NoError(t, placed.result())
		signers[1].down.Store(true)
		require.NoError(t, d.Halt(d.within(3*time.Second)))
	})
}

func TestAHaltEndsSoonAfterASignerStopsTimingOut(t *testing.T) {
	for outage := 5 * time.Minute; outage < 5*time.Minute+4*time.Second; outage += 400 * time.Millisecond { // at each phase of the retries
		tradeWithSigners(t, 1, func(d *desk, signers []*remote) {
			d.rest(d.bid())
			signers[0].delay.Store(int64(30 * time.Second))
			signers[0].down.Store(true)
			time.AfterFunc(outage, func() {
				signers[0].delay.Store(0)
				signers[0].down.Store(false)
			})
			assert.NoError(t, d.Halt(d.within(outage+3*time.Second)))
		})
	}
}

func TestCloseNamesAnOrderWhoseCancelIsStillBeingSigned(t *testing.T) {
	tradeRemotely(t, 1, func(d *desk, slow func(time.Duration)) {
		o := d.rest(d.bid())
		slow(time.Second)
		d.startCancel(o)
		var unsent *tx.UnsentCancelsError
		require.ErrorAs(t, d.Close(), &unsent)
		require.Equal(t, []*tx.Order{o}, unsent.Orders)
	})
}
