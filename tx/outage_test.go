package tx_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx"
	"github.com/paceline/paceline/venue/lighter"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

// withoutReads gives every read from now on one fault, and the next sends the others in turn. No
// subscribe is answered.
func (d *desk) withoutReads(read sim.Fault, sends ...sim.Fault) {
	d.venue.Intercept(func(r sim.Request) (f sim.Fault) {
		switch {
		case r.Kind == sim.Read:
			return read
		case r.Kind == sim.Send && len(sends) > 0:
			f, sends = sends[0], sends[1:]
			return f
		}
		return noStreams(r)
	})
}

func TestACancelFindsItsNonceWhileReadsFail(t *testing.T) {
	applied, lost, dropped := sim.Fault{LoseReply: true}, sim.Fault{Ignore: true}, sim.Fault{Drop: true}
	for reads, read := range map[string]sim.Fault{"fail": {Status: http.StatusBadGateway}, "hang": {Ignore: true}} {
		for name, sends := range map[string][]sim.Fault{
			"none arrived":      {lost, lost, lost},
			"all arrived":       {applied, applied, applied},
			"some arrived":      {applied, applied, applied, lost, lost, lost, lost, lost, lost, lost},
			"accepted and lost": {dropped},
		} {
			t.Run(fmt.Sprint("reads ", reads, ", ", name), func(t *testing.T) {
				trade(t, setup{hook: noStreams}, func(t *testing.T, d *desk) {
					o := d.place(d.bid())
					d.withoutReads(read, sends...)
					for range sends {
						d.startPlace(d.bid())
					}
					time.Sleep(11 * time.Second) // past the answer timeout
					_, err := d.Cancel(d.within(5*time.Second), o)
					require.NoError(t, err)
					time.Sleep(time.Second)
					require.Equal(t, "canceled", d.venue.Orders(account)[0].Status)

					refused := d.venue.Stats().Refused[sim.BadNonce]
					d.place(d.bid())
					require.Equal(t, refused, d.venue.Stats().Refused[sim.BadNonce], "the key knows its count again")
				})
			})
		}
	}
}

func TestHaltGetsOutSoonWhileReadsHang(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		d.rest(d.bid())
		d.withoutReads(sim.Fault{Ignore: true}, sim.Fault{Ignore: true, Cut: true})
		fails(t, d.startPlace(d.bid()).result(), model.ErrUnknown)
		require.NoError(t, d.Halt(d.within(5*time.Second)))
		require.Empty(t, d.venue.OpenOrders(account))
	})
}

// unpluggable replaces the desk's client with one that cannot dial while the result is true.
func (d *desk) unpluggable() *atomic.Bool {
	down := new(atomic.Bool)
	require.NoError(d.t, d.Close())
	d.setup.client = lighter.Config{Budget: d.setup.client.Budget, DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		if down.Load() {
			return nil, errors.New("network is unreachable")
		}
		return d.venue.DialContext(ctx, network, address)
	}}
	d.Client = d.connect(account)
	return down
}

func TestAHaltIsConfirmedAfterAnOutageThatOutlastsItsFirstCancelAll(t *testing.T) {
	for outage := 20 * time.Minute; outage < 21*time.Minute; outage += 15 * time.Second { // at each phase of the polls
		trade(t, setup{}, func(t *testing.T, d *desk) {
			down := d.unpluggable()
			time.Sleep(time.Minute) // for the idle connections to close
			d.faultOnce(noSocket, sim.Fault{Cut: true, Ignore: true})
			down.Store(true)
			d.feedSocket().Cut()
			halt := start(func() (bool, error) { return true, d.Halt(d.within(outage + 15*time.Second)) })
			time.Sleep(outage)
			down.Store(false)
			require.NoError(t, halt.result())
		})
	}
}

func TestACancelWaitsForTheNetworkToReturn(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		down := d.unpluggable()
		o := d.rest(d.bid())
		time.Sleep(time.Minute) // for the idle connections to close
		down.Store(true)
		d.venue.CutSockets()
		time.Sleep(trip)

		_, err := d.Place(d.ctx, d.bid())
		fails(t, err, model.ErrNotSent)
		cancel := d.startCancel(o)
		time.Sleep(30 * time.Second)
		down.Store(false)
		require.NoError(t, cancel.result())
		require.Less(t, cancel.took, 31*time.Second)
		require.Equal(t, model.OrderCanceled, d.final(o))
	})
}

func TestACancelBacksOffWhileTooManyTransactionsArePending(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		o, clears := d.rest(d.bid()), time.Now().Add(5*time.Second)
		d.venue.Intercept(func(r sim.Request) sim.Fault {
			if r.Kind == sim.Send && r.At.Before(clears) {
				return sim.Fault{Code: 21506, Message: "too many pending"}
			}
			return sim.Fault{}
		})
		reads := d.reads("")
		require.NoError(t, d.startCancel(o).result())
		require.Equal(t, reads, d.reads(""))
	})
}

func TestAnOrderThatTheStreamsHaveShownIsAcceptedWhateverItsAnswer(t *testing.T) {
	// So it goes when something on the way delivers a request twice, and returns the second answer.
	for _, code := range []int{21104, 21728} {
		trade(t, setup{}, func(t *testing.T, d *desk) {
			d.venue.FailNext(sim.Send, 1, sim.Fault{Code: code, Message: "seen before", Apply: true, Delay: time.Second})
			require.Equal(t, model.OrderFilled, d.final(d.place(tx.Market(d.eth, model.Buy, lot, dec("2600")))))
			d.rest(d.bid())
			require.Len(t, d.sent(), 2)
			require.Equal(t, "0.1", d.Position(d.eth.ID).Size.String())
		})
	}
}

func TestHaltIsConfirmedByASnapshotWhileReadsFail(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		filled, resting := d.rest(d.bid()), d.rest(d.bid())
		time.Sleep(5 * time.Second) // a snapshot proves nothing about an order that may be newer
		time.Sleep(time.Second)
		d.venue.FailNext(sim.Read, 1000, sim.Fault{Status: http.StatusBadGateway})
		d.venue.CutSockets()
		d.venue.Fill(account, int64(filled.State().Index), 1000)
		time.Sleep(5 * time.Second)
		require.Equal(t, 1, len(d.OpenOrders()), "only %v is", resting)
		require.NoError(t, d.Halt(d.within(time.Second)))

		d.venue.Intercept(nil)
		require.Equal(t, model.OrderFilled, d.final(filled))
	})
}

func TestACancelThatTheVenueLosesIsRepeatedWhileReadsFail(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		o := d.rest(d.bid())
		d.withoutReads(sim.Fault{Status: http.StatusBadGateway}, sim.Fault{Drop: true})
		require.NoError(t, d.startCancel(o).result())
		time.Sleep(15 * time.Second)
		require.Empty(t, d.venue.OpenOrders(account))
	})
}

func TestAnEndpointThatHasWorkedIsNotTakenForMissing(t *testing.T) {
	for _, blip := range []sim.Fault{{Status: http.StatusForbidden}, {Status: http.StatusOK, Message: "<html>Back soon</html>"}} {
		trade(t, setup{}, func(t *testing.T, d *desk) {
			o := d.rest(d.bid())
			d.venue.FailNext(sim.Read, 1, blip)
			d.venue.CutSockets()
			d.venue.Fill(account, int64(o.State().Index), 1000)
			time.Sleep(15 * time.Second)
			require.Equal(t, model.OrderFilled, o.State().Status)
		})
	}
}

func TestAnOrderWhoseCancelAndCancelAllAreLostTogetherIsCancelledAgain(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		o := d.rest(d.bid())
		d.venue.FailNext(sim.Send, 1, sim.Fault{Drop: true})
		cancel := d.startCancel(o)
		_, err := d.CancelAll(d.ctx, model.AllMarkets) // stranded behind it
		require.NoError(t, errors.Join(err, cancel.result()))
		time.Sleep(15 * time.Second)
		require.Empty(t, d.venue.OpenOrders(account))
	})
}

func TestHaltRepeatsWithoutWaitingForAReadThatHangs(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		d.rest(d.bid())
		d.withoutReads(sim.Fault{Ignore: true}, sim.Fault{Drop: true})
		require.NoError(t, d.Halt(d.within(15*time.Second)))
		require.Empty(t, d.venue.OpenOrders(account))
	})
}

func TestADroppedCancelIsRepeatedInTimeThoughTheStreamsAreDownAndTheReadsAreSpent(t *testing.T) {
	for name, meanwhile := range map[string]func(*desk){
		"there is room only for reads": func(d *desk) { d.spend(budget.Protective) },
		"only the cancels' reserve is left": func(d *desk) {
			d.spend(budget.Protective)
			for {
				permit, err := d.Budget.TryRead(d.ctx, consts.Tx, budget.Protective)
				if err != nil {
					return
				}
				permit.Release()
			}
		},
		"another program takes its nonce": func(d *desk) { d.venue.SkipNonces(d.venue.Credentials(), 1) },
	} {
		t.Run(name, func(t *testing.T) {
			trade(t, setup{}, func(t *testing.T, d *desk) {
				var orders []*tx.Order
				for range 4 {
					orders = append(orders, d.rest(d.bid()))
				}
				d.venue.Intercept(noStreams)
				d.venue.CutSockets()
				time.Sleep(5 * time.Second)
				for _, o := range orders[1:] { // settling these spends the trader's allowance
					require.NoError(t, d.startCancel(o).result())
					time.Sleep(2 * time.Second)
				}
				d.faultOnce(noStreams, sim.Fault{Drop: true})
				require.NoError(t, d.startCancel(orders[0]).result())
				time.Sleep(trip)
				meanwhile(d)
				time.Sleep(3 * time.Second)
				require.Empty(t, d.venue.OpenOrders(account))
			})
		})
	}
}

// waysOut start to take an order off the book, and do not wait.
var waysOut = map[string]func(*desk, *tx.Order){
	"cancel": func(d *desk, o *tx.Order) { d.startCancel(o) },
	"halt":   func(d *desk, _ *tx.Order) { start(func() (bool, error) { return true, d.Halt(d.ctx) }) },
}

func TestCancelsTurnToHTTPWhileOnlyTheSocketFailsThem(t *testing.T) {
	for name, getOut := range waysOut {
		for _, code := range []consts.Code{consts.CodeInternal, consts.CodeTimeout, consts.CodeBadToken, consts.CodeRestricted, consts.CodeBadType, 29999} {
			for _, nameless := range []bool{false, true} {
				t.Run(fmt.Sprint(name, " ", code, " ", nameless), func(t *testing.T) {
					trade(t, setup{}, func(t *testing.T, d *desk) {
						o := d.rest(d.bid())
						d.failSends(sim.Fault{Code: int(code), OmitID: nameless}, time.Now().Add(time.Hour), func(r sim.Request) bool { return r.Socket != 0 })
						getOut(d, o)
						time.Sleep(3 * time.Second)
						require.Empty(t, d.venue.OpenOrders(account))
					})
				})
			}
		}
	}
}

func TestCancelsGetOutAtOnceHoweverLongTheVenueHasFailed(t *testing.T) {
	faults := map[string]sim.Fault{
		"server errors": {Status: http.StatusBadGateway}, "silence": {Ignore: true},
		"cuts": {Cut: true, Ignore: true}, "a backlog": {Code: int(consts.CodeTooManyPending)},
	}
	for _, tier := range []sim.Tier{sim.Standard, sim.Premium} {
		for faultName, fault := range faults {
			for name, getOut := range waysOut {
				for _, outage := range []time.Duration{27 * time.Second, 43 * time.Second, 400 * time.Second} {
					for _, failing := range [][]sim.Kind{{sim.Send}, {sim.Send, sim.Read}} {
						trade(t, setup{tier: tier}, func(t *testing.T, d *desk) {
							o, healthy := d.rest(d.bid()), time.Now().Add(outage)
							d.venue.Intercept(func(r sim.Request) sim.Fault {
								if slices.Contains(failing, r.Kind) && r.At.Before(healthy) {
									return fault
								}
								return sim.Fault{}
							})
							getOut(d, o)
							time.Sleep(outage + 3*time.Second)
							require.Empty(t, d.venue.OpenOrders(account), "%s on %v, after %v of %s for %v", name, tier, outage, faultName, failing)
						})
					}
				}
			}
		}
	}
}

func TestAnswersThatAreLostDoNotSlowCancelsThatTheStreamShows(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		var orders []*tx.Order
		for range 12 {
			orders = append(orders, d.rest(d.bid()))
		}
		d.venue.Intercept(func(r sim.Request) sim.Fault {
			if r.Kind == sim.Send {
				return sim.Fault{Status: http.StatusGatewayTimeout, Apply: true}
			}
			return sim.Fault{}
		})
		for _, o := range orders {
			d.startCancel(o)
			_, err := o.Wait(d.within(time.Second))
			require.NoError(t, err)
		}
	})
}

func TestCancelsThatFailTogetherDoNotSpendTheMinute(t *testing.T) {
	for _, fault := range []sim.Fault{{Status: http.StatusBadGateway}, {Code: int(consts.CodeTooManyPending)}} {
		trade(t, setup{keys: 3}, func(t *testing.T, d *desk) {
			const outage = 43 * time.Second
			orders := []*tx.Order{d.rest(d.bid()), d.rest(d.bid()), d.rest(d.bid()), d.rest(d.bid()), d.rest(d.bid())}
			time.Sleep(time.Minute)
			d.failSends(fault, time.Now().Add(outage), func(sim.Request) bool { return true })
			for _, o := range orders {
				d.startCancel(o)
			}
			time.Sleep(outage + 3*time.Second + 6*latency)
			require.Empty(t, d.venue.OpenOrders(account))
		})
	}
}

// failSends gives a fault to the sends that pass a test, until a time.
func (d *desk) failSends(fault sim.Fault, until time.Time, test func(sim.Request) bool) {
	d.venue.Intercept(func(r sim.Request) sim.Fault {
		if r.Kind == sim.Send && r.At.Before(until) && test(r) {
			return fault
		}
		return sim.Fault{}
	})
}

func TestCancelsGetOutSoonAfterALongRunOfWrongNonces(t *testing.T) {
	for tier, soon := range map[sim.Tier]time.Duration{sim.Standard: 15 * time.Second, sim.Premium: 7 * time.Second} {
		for name, getOut := range waysOut {
			for _, outage := range []time.Duration{40 * time.Second, 100 * time.Second, 250 * time.Second} {
				trade(t, setup{tier: tier}, func(t *testing.T, d *desk) {
					o := d.rest(d.bid())
					d.failSends(sim.Fault{Code: int(consts.CodeBadNonce)}, time.Now().Add(outage), func(sim.Request) bool { return true })
					getOut(d, o)
					time.Sleep(outage + soon)
					require.Empty(t, d.venue.OpenOrders(account), "%s on %v after %v", name, tier, outage)
				})
			}
		}
	}
}

func TestCancelsThatTheSocketKeepsLosingTryHTTP(t *testing.T) {
	for _, fault := range []sim.Fault{{Drop: true}, {Code: int(consts.CodeBadNonce)}, {Code: int(consts.CodeTooManyPending)}} {
		for name, getOut := range waysOut {
			trade(t, setup{tier: sim.Premium}, func(t *testing.T, d *desk) {
				o := d.rest(d.bid())
				d.failSends(fault, time.Now().Add(time.Hour), func(r sim.Request) bool { return r.Socket != 0 })
				getOut(d, o)
				time.Sleep(6 * time.Second)
				require.Empty(t, d.venue.OpenOrders(account), "%s after %+v", name, fault)
			})
		}
	}
}

func TestCancelsFromBeforeTheStreamsOpenedAreNotRepeated(t *testing.T) {
	var open atomic.Bool
	hook := func(r sim.Request) sim.Fault {
		return sim.Fault{Ignore: r.Kind == sim.Subscribe && !open.Load()}
	}
	trade(t, setup{hook: hook}, func(t *testing.T, d *desk) {
		var orders []*tx.Order
		for range 6 {
			o := d.place(d.bid())
			_, err := d.Cancel(d.ctx, o)
			require.NoError(t, err)
			orders = append(orders, o)
		}
		d.spend(budget.Order)
		open.Store(true)
		time.Sleep(30 * time.Second)
		require.Len(t, d.sent(), 2*len(orders), "the reserve is for cancels of orders that may be open")
		for _, o := range orders {
			final, err := o.Wait(d.within(time.Minute))
			require.NoError(t, err)
			require.Equal(t, model.OrderCanceled, final.Status)
		}
	})
}

func TestADroppedCancelIsRepeatedThoughTheStreamsHaveNeverOpened(t *testing.T) {
	trade(t, setup{hook: noSocket}, func(t *testing.T, d *desk) {
		for _, fault := range []sim.Fault{{}, {}, {}, {Drop: true}} { // the first ones use up the allowance of reads
			o := d.place(d.bid())
			d.faultOnce(noSocket, fault)
			_, err := d.Cancel(d.ctx, o)
			require.NoError(t, err)
			time.Sleep(3 * time.Second)
			require.Empty(t, d.venue.OpenOrders(account))
		}
	})
}

func TestABacklogOfLookUpsUsesAnIdleMinuteAtALoweredShareToo(t *testing.T) {
	trade(t, setup{}, func(t *testing.T, d *desk) {
		d.rest(d.bid())
		d.venue.Intercept(noSocket)
		d.venue.CutSockets()
		time.Sleep(time.Second)
		exit := tx.Limit(d.eth, model.Sell, lot, dec("3000")).ReduceOnly() // with no position it fails, and leaves no history
		actions, err := d.Batch(d.ctx, slices.Repeat([]tx.Request{exit}, 25)...)
		require.NoError(t, err)
		for range 2 {
			time.Sleep(5 * time.Second)
			permit, err := d.Budget.Read(d.ctx, consts.Account, budget.Order)
			require.NoError(t, err)
			permit.Settle(&model.Error{Status: http.StatusTooManyRequests, Code: consts.CodeTooManyRequests})
		}
		require.Less(t, d.Budget.OrderRate(), 30)
		d.venue.Intercept(nil)
		time.Sleep(time.Minute)
		d.rest(d.bid()) // so the new stream has spoken

		began := time.Now()
		for _, a := range actions {
			_, err := a.Orders()[0].Wait(d.within(10 * time.Minute))
			require.ErrorIs(t, err, tx.ErrFailed)
		}
		require.Less(t, time.Since(began), 3*time.Minute)
	})
}

func TestACancelDoesNotQueueBehindRepeatsOfOlderOnes(t *testing.T) {
	for _, fault := range []sim.Fault{{}, {Drop: true}} {
		trade(t, setup{tier: sim.Premium, hook: noSocket, venue: sim.Config{Latency: 120 * time.Millisecond}}, func(t *testing.T, d *desk) {
			var orders []*tx.Order
			for range 42 {
				orders = append(orders, d.place(d.bid()))
			}
			next := make(chan sim.Fault, 2)
			d.venue.Intercept(func(r sim.Request) sim.Fault {
				switch {
				case r.Kind != sim.Send:
					return sim.Fault{Status: http.StatusServiceUnavailable}
				case len(next) > 0:
					return <-next
				}
				return sim.Fault{}
			})
			for _, o := range orders[2:] { // nothing can confirm these
				require.NoError(t, d.startCancel(o).result())
			}
			if fault.Drop {
				next <- fault
				require.NoError(t, d.startCancel(orders[0]).result())
			}
			next <- sim.Fault{Lag: 25 * time.Second} // the skip past it casts doubt on them all
			require.NoError(t, d.startCancel(orders[1]).result())
			time.Sleep(500 * time.Millisecond)
			if !fault.Drop {
				d.startCancel(orders[0])
			}
			time.Sleep(time.Second)
			require.Empty(t, d.venue.OpenOrders(account))
		})
	}
}
