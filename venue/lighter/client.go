// Package lighter is the front door: one call gives a market-data feed, a REST client and a trader
// that share one rate budget, so that the venue refuses none of them.
//
//	c, err := lighter.Connect(ctx, lighter.Config{Env: consts.Mainnet, Credentials: credentials})
//	...
//	defer c.Close()
//	eth, err := c.Market("ETH")
//	...
//	order, err := c.Place(ctx, tx.Limit(eth, model.Buy, size, price).PostOnly())
//
// The package only wires. The work is done in packages feed, rest, tx, quote and budget.
package lighter

import (
	"context"
	"sync"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/feed"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/rest"
	"github.com/paceline/paceline/tx"
)

// Client is a connection to the venue. It is safe for concurrent use.
type Client struct {
	// Trader gives the client its trading methods. Without credentials they fail with [tx.ErrNoKey].
	*tx.Trader
	Feed *feed.Feed
	REST *rest.Client
	// Budget is the limits of the account's L1 address, or without credentials of the IP.
	Budget *budget.Account
	// Markets is the venue's list, which the feed keeps up to date.
	Markets *model.Markets

	relaying sync.WaitGroup
	upkeep   upkeep
	quoting  quoting
}

// Market returns the market with a symbol, in any letter case. A symbol that several share is an error.
func (c *Client) Market(symbol string) (model.Market, error) { return c.Markets.BySymbol(symbol) }

// MarketByID returns the market with an id.
func (c *Client) MarketByID(id model.MarketID) (model.Market, error) { return c.Markets.ByID(id) }

// Close closes every connection and leaves orders resting. Its error is that of [tx.Trader.Close].
func (c *Client) Close() error {
	c.upkeep.stop()
	err := c.Trader.Close()
	c.quoting.stop()
	c.Feed.Close()
	c.relaying.Wait()
	c.REST.Close()
	return err
}

// Shutdown cancels every order and then closes. If ctx ends before the venue has shown them all
// gone, it returns those that may still be open, and an error.
func (c *Client) Shutdown(ctx context.Context) ([]*tx.Order, error) {
	left, err := c.Trader.Shutdown(ctx)
	_ = c.Close() // the trader is closed already
	return left, err
}

// trade opens the trader, and gives it the account's streams.
func (c *Client) trade(ctx context.Context, cfg *Config, found *findings) (err error) {
	account := cfg.Credentials.Account
	orders, positions, txs := c.Feed.Orders(account), c.Feed.Positions(account), c.Feed.Txs(account)
	c.Trader, err = tx.Open(ctx, tx.Config{
		Env: cfg.Env, Account: account, Keys: found.keys, Budget: c.Budget, REST: c.REST, Markets: c.Markets,
		Positions: found.account.Positions, Options: cfg.Trading,
		Probe:       func() { orders.Probe(); positions.Probe(); txs.Probe() },
		Resubscribe: func() { orders.Resubscribe(); positions.Resubscribe(); txs.Resubscribe() },
		DialContext: cfg.DialContext, TLS: cfg.TLS, Proxy: cfg.Proxy, Log: *cfg.Logger,
	})
	if err != nil {
		return err
	}
	c.quoting.prepare(cfg, found)
	inbox := tx.InboxOf(c.Trader)
	relay(&c.relaying, orders, inbox.Orders, inbox.Outage)
	relay(&c.relaying, positions, inbox.Positions, inbox.PositionOutage)
	relay(&c.relaying, txs, inbox.Txs, inbox.TxOutage)
	return nil
}

// relay passes a stream on until its feed closes.
func relay[T any](group *sync.WaitGroup, stream *feed.Stream[feed.Event[T]], take func(rows []T, snapshot bool), gap func()) {
	group.Go(func() {
		for event, err := range stream.Updates(context.Background()) {
			if err != nil {
				gap()
			} else {
				take(event.Rows, event.Snapshot)
			}
		}
	})
}
