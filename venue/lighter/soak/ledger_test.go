package soak

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
)

// atOnce has a wait return what is known already.
func atOnce() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func didNothing(err error) bool {
	return errors.Is(err, model.ErrNotSent) || errors.Is(err, model.ErrRefused)
}

// agrees names a difference between the trader's open orders or positions and the venue's.
func (m *maker) agrees() error {
	open := map[model.ClientOrderIndex]sim.Order{}
	for _, o := range m.venue.OpenOrders(account) {
		open[model.ClientOrderIndex(o.ClientIndex)] = o
	}
	for _, o := range m.client.OpenOrders() {
		want, ok := open[o.ClientIndex()]
		if !ok {
			return fmt.Errorf("%v is not open at the venue", o)
		} else if err := m.compare(o.State(), want); err != nil {
			return err
		}
		delete(open, o.ClientIndex())
	}
	if len(open) > 0 {
		return fmt.Errorf("the trader has lost %+v", open)
	}
	for _, o := range m.cancelled {
		if !o.State().Final() {
			return fmt.Errorf("%v has not ended, though its cancel was accepted", o)
		}
	}
	for _, told := range m.results {
		if o := told.order; o != nil && !o.State().Final() && !slices.Contains(m.client.OpenOrders(), o) {
			return fmt.Errorf("%v is neither open nor ended", o)
		}
	}
	positions := m.venue.Account(account).Positions
	for _, market := range m.busy {
		if got, want := m.client.Position(market.ID).Size, market.Size(positions[int(market.ID)]); !got.Equal(want) {
			return fmt.Errorf("the position in %s is %v, and at the venue %v", market.Symbol, got, want)
		}
	}
	return nil
}

func (m *maker) compare(got model.Order, want sim.Order) error {
	market := m.busy[want.Market]
	if int64(got.Index) == want.Index && string(got.Status) == want.Status && got.Price.Equal(market.Price(want.Price)) &&
		got.Size.Equal(market.Size(want.Size)) && got.Filled.Equal(market.Size(want.Filled)) {
		return nil
	}
	return fmt.Errorf("order %d is %s with %v of %v filled at %v, and at the venue %+v", got.Index, got.Status, got.Filled, got.Size, got.Price, want)
}

// review checks each of the round's results against what the venue did, and starts a new ledger.
func (m *maker) review(arrivals []sim.Arrival) {
	txs := m.venue.Applied()
	txs = txs[slices.IndexFunc(txs, func(tx sim.Tx) bool { return tx.Hash == m.lastApplied })+1:]
	bySize, hashes := map[int64]sim.Tx{}, map[string]bool{}
	for _, tx := range txs {
		if _, twice := bySize[tx.Size]; twice && tx.Size != 0 {
			m.fail("applied twice: %+v", tx)
		}
		bySize[tx.Size], hashes[tx.Hash], m.lastApplied = tx, true, tx.Hash
	}
	delete(bySize, 0)
	orders := map[int64]sim.Order{}
	for _, o := range m.venue.Orders(account) {
		orders[o.ClientIndex] = o
	}
	lost := lostByVenue(arrivals)

	for _, told := range m.results {
		done, took := bySize[told.size]
		delete(bySize, told.size)
		switch {
		case took && didNothing(told.err):
			m.fail("%+v was applied after: %v", done, told.err)
		case !took && told.err == nil && told.size != 0 && !lost[told.size]:
			m.fail("the transaction of size %d was accepted, and never applied", told.size)
		case didNothing(told.err):
		case told.kind == sim.TxCreate:
			m.checkOrder(told.order, took, orders[done.Order])
		}
		if told.action != nil {
			m.checkAction(told.action, hashes)
		}
	}
	if len(bySize) > 0 {
		m.fail("nobody asked for %+v", bySize)
	}
	m.total.add("transactions applied", len(txs))
	m.results, m.cancelled = nil, nil
}

// lostByVenue returns the sizes of the transactions that a fault dropped, or that queued behind one.
func lostByVenue(arrivals []sim.Arrival) map[int64]bool {
	lost, dropped := map[int64]bool{}, map[int]sim.Arrival{}
	for _, a := range arrivals {
		for _, tx := range a.Txs {
			if a.Fault.Drop {
				dropped[tx.Key] = a
			}
			lost[tx.Size] = lost[tx.Size] || a.At.Sub(dropped[tx.Key].At) <= applied
		}
	}
	return lost
}

func (m *maker) checkOrder(o *tx.Order, placed bool, want sim.Order) {
	got, err := o.Wait(atOnce())
	switch {
	case !placed:
		if !errors.Is(err, tx.ErrDropped) && !didNothing(err) {
			m.fail("%v never reached the book, and its wait gives: %v", o, err)
		}
	case want.Live() && !errors.Is(err, context.Canceled) || !want.Live() && err != nil:
		m.fail("the wait for %+v gives: %v", want, err)
	default:
		if err := m.compare(got, want); err != nil {
			m.fail("%v", err)
		}
	}
}

// checkAction checks an outcome if there is one: the trader does not ask about what nobody waits for.
func (m *maker) checkAction(a *tx.Action, applied map[string]bool) {
	hash, err := a.Hash(), a.Wait(atOnce())
	if hash != "" && (err == nil || errors.Is(err, tx.ErrFailed)) && !applied[hash] || errors.Is(err, tx.ErrDropped) && applied[hash] {
		m.fail("transaction %.8s: applied is %t, and its wait gives: %v", hash, applied[hash], err)
	}
}
