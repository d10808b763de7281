package tx_test

import (
	"errors"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx"
	"github.com/paceline/paceline/tx/sign"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

var jittery = sim.Config{Jitter: 150 * time.Millisecond}

func TestNoncesStayInOrderAcrossBothTransports(t *testing.T) {
	for _, keys := range []int{1, 3} {
		t.Run(fmt.Sprint(keys, " keys"), func(t *testing.T) {
			trade(t, setup{tier: sim.Premium, keys: keys, venue: jittery}, func(t *testing.T, d *desk) {
				var workers sync.WaitGroup
				for worker := range 5 {
					workers.Go(func() {
						for i := range 12 {
							var err error
							if (worker+i)%3 == 0 {
								_, err = d.Batch(d.ctx, d.bid(), d.bid())
							} else {
								_, err = d.Place(d.ctx, d.bid())
							}
							assert.NoError(t, err)
						}
					})
				}
				workers.Wait()
				require.Len(t, d.venue.OpenOrders(account), 80)
				d.neverRefused()
			})
		})
	}
}

func TestSendsArePipelinedOnTheSocketAndTakeTurnsOverHTTP(t *testing.T) {
	for name, c := range map[string]struct {
		hook func(sim.Request) sim.Fault
		took time.Duration
	}{"socket": {nil, trip}, "socket down": {noSocket, 3 * trip}} {
		t.Run(name, func(t *testing.T) {
			trade(t, setup{hook: c.hook}, func(t *testing.T, d *desk) {
				d.startPlace(d.bid())
				d.startPlace(d.bid())
				third := d.startPlace(d.bid())
				require.NoError(t, third.result())
				require.Equal(t, c.took, third.took)
				d.neverRefused()
			})
		})
	}
}

func TestThoseBehindARefusalAreSignedAgainWithoutALookUp(t *testing.T) {
	for name, delay := range map[string]time.Duration{"in order": 0, "refusal last": time.Second} {
		t.Run(name, func(t *testing.T) {
			trade(t, setup{}, func(t *testing.T, d *desk) {
				reads, fault := d.reads(""), noMargin
				fault.Delay = delay
				d.venue.FailNext(sim.Send, 1, fault)
				refused, second, third := d.startPlace(d.bid()), d.startPlace(d.bid()), d.startPlace(d.bid())
				fails(t, refused.result(), model.ErrRefused)
				require.NoError(t, second.result())
				require.NoError(t, third.result())
				var nonces []int64
				for _, sent := range d.sent() {
					nonces = append(nonces, sent.Nonce)
				}
				require.Equal(t, []int64{0, 1, 2, 0, 1}, nonces)
				require.Len(t, d.venue.Orders(account), 2)
				require.Equal(t, reads, d.reads(""))
			})
		})
	}
}

func TestManyBadOrdersAreEachSentAtMostTwice(t *testing.T) {
	venue := sim.Config{Accounts: []sim.Account{{Collateral: sim.None}}}
	trade(t, setup{venue: venue}, func(t *testing.T, d *desk) {
		var calls []*call[*tx.Order]
		for range 10 {
			calls = append(calls, d.startPlace(d.bid()))
		}
		for _, c := range calls {
			require.ErrorContains(t, c.result(), "margin")
		}
		require.Len(t, d.sent(), 19)
	})
}

func TestOneResyncServesEveryCaller(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		reads := d.reads("nextNonce")
		d.venue.SkipNonces(d.venue.Credentials(), 40)
		var calls []*call[*tx.Order]
		for range 5 {
			calls = append(calls, d.startPlace(d.bid()))
		}
		for _, c := range calls {
			require.NoError(t, c.result())
		}
		require.Equal(t, reads+1, d.reads("nextNonce"))
		require.Len(t, d.venue.Orders(account), 5)
	})
}

func TestALostAnswerIsUnknownAndTheOrderIsNotSentAgain(t *testing.T) {
	for name, c := range map[string]struct {
		overHTTP bool
		fault    sim.Fault
	}{
		"socket cut":    {false, sim.Fault{Cut: true}},
		"socket silent": {false, sim.Fault{LoseReply: true}},
		"socket 5xx":    {false, sim.Fault{Status: http.StatusInternalServerError, Apply: true}},
		"HTTP cut":      {true, sim.Fault{Cut: true}},
		"HTTP silent":   {true, sim.Fault{LoseReply: true}},
		"HTTP 5xx":      {true, sim.Fault{Status: http.StatusBadGateway, Apply: true}},
	} {
		t.Run(name, func(t *testing.T) {
			first := true
			hook := func(r sim.Request) sim.Fault {
				if r.Kind == sim.Send && first {
					first = false
					return c.fault
				} else if c.overHTTP {
					return noSocket(r)
				}
				return noStreams(r)
			}
			trade(t, setup{hook: hook}, func(t *testing.T, d *desk) {
				o, err := d.Place(d.ctx, tx.Market(d.eth, model.Buy, lot, dec("2600")))
				fails(t, err, model.ErrUnknown)
				unknown, _ := errors.AsType[*tx.UnknownError](err)
				require.Equal(t, []string{d.sent()[0].Hash}, unknown.Hashes)
				d.place(d.bid())
				require.Equal(t, model.OrderFilled, d.final(o))
				require.Len(t, d.sent(), 2)
				d.neverRefused()
			})
		})
	}
}

func TestAnOrderThatNeverArrivedEndsOnceItCannot(t *testing.T) {
	lose := func(t *testing.T, d *desk) *tx.Order {
		d.venue.FailNext(sim.Send, 1, sim.Fault{Ignore: true, Cut: true})
		o, err := d.Place(d.ctx, d.bid())
		fails(t, err, model.ErrUnknown)
		return o
	}
	t.Run("its nonce is taken", func(t *testing.T) {
		trade(t, setup{}, func(t *testing.T, d *desk) {
			o := lose(t, d)
			d.place(d.bid())
			_, err := o.Wait(d.within(time.Second))
			require.ErrorIs(t, err, tx.ErrDropped)
		})
	})
	t.Run("nothing else is sent", func(t *testing.T) {
		trade(t, setup{}, func(t *testing.T, d *desk) {
			_, err := lose(t, d).Wait(d.within(3 * time.Second))
			require.ErrorIs(t, err, tx.ErrDropped)
			require.Equal(t, []int{sim.TxCreate, sim.TxCancel}, d.sentTypes(), "a cancel of no order takes its nonce")
		})
	})
	t.Run("it expires", func(t *testing.T) {
		trade(t, setup{}, func(t *testing.T, d *desk) {
			o := lose(t, d)
			d.venue.Intercept(func(r sim.Request) sim.Fault { return sim.Fault{Ignore: r.Kind == sim.Send} })
			wait := start(func() (model.Order, error) { return o.Wait(d.ctx) })
			require.ErrorIs(t, wait.result(), tx.ErrDropped)
			require.Greater(t, wait.took, 5*time.Minute)
		})
	})
}

func TestAnOrderThatLandsLateIsStillFollowed(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		d.venue.FailNext(sim.Send, 1, sim.Fault{Lag: 11 * time.Second})
		actions, err := d.Batch(d.ctx, d.bid())
		fails(t, err, model.ErrUnknown)
		require.NoError(t, actions[0].Wait(d.ctx))
		d.place(d.bid())
		require.Len(t, d.OpenOrders(), 2)
		d.neverRefused()
	})
}

func TestCancellingAnOrderInLimboShutsItOut(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		d.venue.FailNext(sim.Send, 1, sim.Fault{Lag: time.Minute})
		actions, err := d.Batch(d.ctx, d.bid(), d.bid(), d.bid())
		fails(t, err, model.ErrUnknown)
		last := actions[2].Orders()[0]
		require.NoError(t, d.startCancel(last).result())
		_, err = last.Wait(d.within(5 * time.Second))
		require.ErrorIs(t, err, tx.ErrDropped)
		time.Sleep(2 * time.Minute)
		require.Empty(t, d.venue.Orders(account))
	})
}

func TestWhatTheVenueAcceptsAndThenLosesIsFoundOut(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		resting := d.rest(d.bid())
		d.venue.FailNext(sim.Send, 1, sim.Fault{Drop: true})
		lost := d.place(d.bid())
		d.place(d.bid())
		_, err := lost.Wait(d.within(time.Second))
		require.ErrorIs(t, err, tx.ErrDropped)

		d.venue.FailNext(sim.Send, 1, sim.Fault{Drop: true})
		require.NoError(t, d.startCancel(resting).result())
		state, err := resting.Wait(d.within(10 * time.Second))
		require.NoError(t, err)
		require.Equal(t, model.OrderCanceled, state.Status)
	})
}

func TestACancelIsResentAfterALostAnswerOrAThrottle(t *testing.T) {
	for name, fault := range map[string]sim.Fault{"lost": {Ignore: true, Cut: true}, "throttled": sim.TooManyRequests()} {
		t.Run(name, func(t *testing.T) {
			trade(t, setup{}, func(t *testing.T, d *desk) {
				o := d.rest(d.bid())
				d.venue.FailNext(sim.Send, 1, fault)
				require.NoError(t, d.startCancel(o).result())
				require.Equal(t, model.OrderCanceled, d.final(o))
			})
		})
	}
}

func TestACancelDoesNotWaitOnAStuckKey(t *testing.T) {
	trade(t, setup{keys: 2}, func(t *testing.T, d *desk) {
		o := d.rest(d.bid())
		d.venue.FailNext(sim.Send, 1, sim.Fault{Ignore: true})
		start(func() ([]*tx.Action, error) { return d.Batch(d.ctx, tx.Modify(o, lot, dec("2001"))) })
		time.Sleep(time.Second)
		cancel := d.startCancel(o)
		require.NoError(t, cancel.result())
		require.Equal(t, trip, cancel.took)
	})
}

func TestOneOrdersActionsShareAKeyAndMakerOnlyKeysOnlyMake(t *testing.T) {
	keys := []sim.Key{{Index: 4, MakerOnly: true}, {Index: 5}, {Index: 6}}
	venue := sim.Config{Accounts: []sim.Account{{Tier: sim.Premium, Keys: keys}}}
	trade(t, setup{keys: 3, venue: venue}, func(t *testing.T, d *desk) {
		taker := tx.Limit(d.eth, model.Buy, lot, dec("2000"))
		for _, c := range []*call[*tx.Order]{d.startPlace(d.bid()), d.startPlace(taker), d.startPlace(taker)} {
			require.NoError(t, c.result())
			require.NoError(t, d.startModify(tx.Modify(c.value, lot, dec("2001"))).result())
		}
		var used []int
		for _, sent := range d.sent() {
			used = append(used, sent.Key)
		}
		require.Equal(t, []int{4, 5, 6, 4, 5, 6}, used)
		d.neverRefused()
	})
	trade(t, setup{venue: venue}, func(t *testing.T, d *desk) {
		_, err := d.Place(d.ctx, tx.Market(d.eth, model.Buy, lot, dec("2600")))
		fails(t, err, model.ErrNotSent, tx.ErrNoKey)
	})
}

func TestAnErrorFailsOnlyItsOwnOrder(t *testing.T) {
	trade(t, setup{keys: 2}, func(t *testing.T, d *desk) {
		d.venue.Intercept(func(r sim.Request) sim.Fault {
			if r.Kind == sim.Send && r.Txs[0].Order == 2 {
				return sim.TooManyRequests()
			}
			return sim.Fault{Delay: time.Second}
		})
		first, second := d.startPlace(d.bid().ClientIndex(1)), d.startPlace(d.bid().ClientIndex(2))
		d.sendSocket().Send(`{"error":{"code":30005,"message":"Invalid Channel"}}`)
		fails(t, second.result(), model.ErrRefused, model.ErrThrottled)
		require.NoError(t, first.result())
	})
}

func TestARefusalWithoutAnIDIsBlamedOnlyWhenItCanBeNoOthers(t *testing.T) {
	nameless := noMargin
	nameless.OmitID = true
	trade(t, setup{keys: 2}, func(t *testing.T, d *desk) {
		d.venue.FailNext(sim.Send, 1, nameless)
		fails(t, d.startPlace(d.bid()).result(), model.ErrRefused)

		d.venue.FailNext(sim.Send, 1, nameless)
		refused, accepted := d.startPlace(d.bid()), d.startPlace(d.bid())
		require.NoError(t, accepted.result())
		fails(t, refused.result(), model.ErrUnknown)
		require.InDelta(t, trip+2*time.Second, refused.took, float64(250*time.Millisecond), "to within a tick")
	})
}

func TestEveryReportedFormOfReplyIsRead(t *testing.T) {
	for form, refused := range map[string]bool{
		`{"type":"jsonapi/sendtx","code":200,"tx_hash":"0x%s"}`:                    false,
		`{"type":"jsonapi/sendtx","data":{"id":"1","code":200,"tx_hash":"%s"}}`:    false,
		`{"type":"jsonapi/sendtx","id":1,"data":{"tx_hash":"%s"}}`:                 false,
		`{"type":"jsonapi/sendtx","id":"1","code":21739,"message":"no margin %s"}`: true,
		`{"type":"error","code":21501,"message":"invalid tx info %s"}`:             true,
	} {
		trade(t, setup{}, func(t *testing.T, d *desk) {
			d.venue.FailNext(sim.Send, 1, sim.Fault{Ignore: true})
			placed := d.startPlace(d.bid())
			time.Sleep(trip)
			d.sendSocket().Send(fmt.Sprintf(form, d.sent()[0].Hash))
			if refused {
				fails(t, placed.result(), model.ErrRefused)
			} else {
				require.NoError(t, placed.result(), form)
			}
		})
	}
}

func TestADeadSocketIsReplacedAndARetiringOneLosesNothing(t *testing.T) {
	trade(t, setup{tier: sim.Premium}, func(t *testing.T, d *desk) {
		d.sendSocket().HalfOpen()
		fails(t, d.startPlace(d.bid()).result(), model.ErrUnknown)
		time.Sleep(2 * time.Second)
		d.place(d.bid())

		sockets := d.venue.Sockets()
		sockets[len(sockets)-1].Shutdown(5 * time.Second)
		var calls []*call[*tx.Order]
		for range 200 {
			calls = append(calls, d.startPlace(d.bid()))
			time.Sleep(latency)
		}
		for _, c := range calls {
			require.NoError(t, c.result())
		}
		d.neverRefused()
	})
}

func TestOtherKeysTakeOverFromOneThatTheVenueRejects(t *testing.T) {
	for _, code := range []int{21109, 62007} {
		trade(t, setup{keys: 2}, func(t *testing.T, d *desk) {
			d.venue.Intercept(func(r sim.Request) sim.Fault {
				if r.Kind == sim.Send && r.Txs[0].Key == 4 {
					return sim.Fault{Code: code, Message: "not with this key"}
				}
				return sim.Fault{}
			})
			for range 3 {
				d.place(tx.Limit(d.eth, model.Buy, lot, dec("2000")))
			}
			require.Len(t, d.sent(), 1+3)

			d.venue.FailNext(sim.Send, 2, sim.Fault{Code: code, Message: "nor with this"})
			_, err := d.Place(d.ctx, tx.Limit(d.eth, model.Buy, lot, dec("2000")))
			fails(t, err, model.ErrRefused)
			d.place(tx.Limit(d.eth, model.Buy, lot, dec("2000")))
		})
	}
}

func TestAnOrderInLimboIsNotGivenUpForOneThatIsOnlyAccepted(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		d.venue.FailNext(sim.Send, 1, sim.Fault{Lag: 20 * time.Second})
		late, err := d.Batch(d.ctx, d.bid())
		fails(t, err, model.ErrUnknown)
		d.venue.FailNext(sim.Send, 1, sim.Fault{Drop: true})
		lost := d.place(d.bid())

		require.NoError(t, late[0].Wait(d.ctx))
		_, err = lost.Wait(d.within(0))
		require.ErrorIs(t, err, tx.ErrDropped)
		require.Equal(t, late[0].Orders(), d.OpenOrders())
	})
}

// flaky is a signer that fails once.
type flaky struct {
	sign.Signer
	fault error
}

func (f *flaky) Sign(h sign.Hash) (sign.Signature, error) {
	if err := f.fault; err != nil {
		f.fault = nil
		return sign.Signature{}, err
	}
	return f.Signer.Sign(h)
}

func TestASignersFailureSpendsNeitherNonceNorBudget(t *testing.T) {
	signer := new(flaky)
	wrap := func(s sign.Signer) sign.Signer { signer.Signer = s; return signer }
	trade(t, setup{signer: wrap}, func(t *testing.T, d *desk) {
		room, offline := d.Headroom(), errors.New("the signer is offline")
		signer.fault = offline
		_, err := d.Place(d.ctx, d.bid())
		fails(t, err, model.ErrNotSent, offline)
		require.Equal(t, room, d.Headroom())
		require.Empty(t, d.OpenOrders())
		d.place(d.bid())
		d.neverRefused()
	})
}

func TestAnOrderThatOutlivesItsAcceptedCancelIsCancelledAgain(t *testing.T) {
	for name, cancel := range map[string]func(*desk, *tx.Order) (*tx.Action, error){
		"cancel":     func(d *desk, o *tx.Order) (*tx.Action, error) { return d.Cancel(d.ctx, o) },
		"cancel-all": func(d *desk, _ *tx.Order) (*tx.Action, error) { return d.CancelAll(d.ctx, model.AllMarkets) },
	} {
		t.Run(name, func(t *testing.T) {
			trade(t, setup{}, func(t *testing.T, d *desk) {
				o := d.rest(d.bid())
				d.venue.FailNext(sim.Send, 1, sim.Fault{Drop: true})
				_, err := cancel(d, o)
				require.NoError(t, err)
				d.venue.FailNext(sim.Send, 1, noMargin) // the first repeat fails too
				time.Sleep(15 * time.Second)
				require.Empty(t, d.venue.OpenOrders(account))
			})
		})
	}
}

func TestASocketThatStopsReadingIsSoonGivenUp(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		d.sendSocket().Stall()
		began := time.Now()
		_, err := d.Place(d.within(trip), d.bid())
		fails(t, err, model.ErrUnknown)
		require.Equal(t, 500*time.Millisecond, time.Since(began))
		require.NoError(t, d.Halt(d.within(3*time.Second)))
	})
}
