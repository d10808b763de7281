package model

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// Why a market could not be found.
var (
	ErrUnknownMarket   = errors.New("unknown market")
	ErrAmbiguousSymbol = errors.New("ambiguous symbol")
)

// Markets is a catalogue of markets, safe for concurrent use. The zero value is empty and ready.
type Markets struct {
	mu       sync.RWMutex
	byID     map[MarketID]Market
	bySymbol map[string][]MarketID // by symbolKey, in id order
}

// NewMarkets returns a catalogue of the given markets.
func NewMarkets(list ...Market) *Markets {
	c := new(Markets)
	c.Update(list)
	return c
}

// Update adds or replaces markets, and returns those that are new, in id order. A market missing
// from the list stays, since orders and trades may still name it.
func (c *Markets) Update(list []Market) (listed []Market) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byID == nil {
		c.byID = make(map[MarketID]Market, len(list))
	}
	for _, m := range list {
		if _, known := c.byID[m.ID]; !known {
			listed = append(listed, m)
		}
		c.byID[m.ID] = m
	}
	c.bySymbol = make(map[string][]MarketID, len(c.byID))
	for _, id := range slices.Sorted(maps.Keys(c.byID)) {
		key := symbolKey(c.byID[id].Symbol)
		c.bySymbol[key] = append(c.bySymbol[key], id)
	}
	slices.SortFunc(listed, compareIDs)
	return listed
}

// ByID returns the market with an id, or an error that matches [ErrUnknownMarket].
func (c *Markets) ByID(id MarketID) (Market, error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	m, ok := c.byID[id]
	if !ok {
		return Market{}, fmt.Errorf("%w id %d", ErrUnknownMarket, id)
	}
	return m, nil
}

// BySymbol returns the market with a symbol, in any letter case. The error matches
// [ErrUnknownMarket], or [ErrAmbiguousSymbol] and names the candidates' ids.
func (c *Markets) BySymbol(symbol string) (Market, error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	switch ids := c.bySymbol[symbolKey(symbol)]; len(ids) {
	case 0:
		return Market{}, fmt.Errorf("%w %q", ErrUnknownMarket, symbol)
	case 1:
		return c.byID[ids[0]], nil
	default:
		return Market{}, fmt.Errorf("%w %q: choose by id among %v", ErrAmbiguousSymbol, symbol, ids)
	}
}

// List returns every market, in id order.
func (c *Markets) List() []Market {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.SortedFunc(maps.Values(c.byID), compareIDs)
}

func symbolKey(symbol string) string { return strings.ToUpper(strings.TrimSpace(symbol)) }

func compareIDs(a, b Market) int { return cmp.Compare(a.ID, b.ID) }
