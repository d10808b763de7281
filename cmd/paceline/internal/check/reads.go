package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/rest"
)

// get is the line of one endpoint. The call returns zero if it found no row.
func (c *checker) get(endpoint consts.Endpoint, want *shape, call func(context.Context) (int, error), needs ...string) {
	c.line("GET "+string(endpoint), func(ctx context.Context, l *Line) error {
		return c.read(l, want, func() error {
			n, err := call(ctx)
			l.say("decoded")
			if n == 0 {
				l.say("answered, with no row to decode")
			}
			return err
		})
	}, needs...)
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

func rows[T any](list []T, err error) (int, error) { return len(list), err }

func row[T any](_ T, err error) (int, error) { return 1, err }

// firstRow reads no further than the first page.
func firstRow[T any](history iter.Seq2[T, error]) (int, error) {
	for first, err := range history {
		return row(first, err)
	}
	return 0, nil
}

func listingShape() *shape {
	return holding[model.MarketDetail]("order_book_details").and(holding[model.MarketDetail]("spot_order_book_details"))
}

func (c *checker) chooseMarket() {
	c.get(consts.OrderBookDetails, listingShape(), func(ctx context.Context) (_ int, err error) {
		c.details, err = c.rest.MarketDetails(ctx, model.AllMarkets)
		return rows(c.details, err)
	}, lineReach)

	c.line(lineMarket, func(_ context.Context, l *Line) (err error) {
		if c.market, err = c.wantedMarket(); err != nil {
			return advised{err, "name an active market with --market"}
		}
		l.say("%s, id %d", c.market.Symbol, c.market.ID)
		return nil
	}, lineListing)
}

func (c *checker) wantedMarket() (model.Market, error) {
	open := slices.DeleteFunc(slices.Clone(c.details), func(m model.MarketDetail) bool { return !m.Active() || m.Config.ForceReduceOnly })
	if c.Market != "" {
		var listed []model.Market
		for _, m := range open {
			listed = append(listed, m.Market)
		}
		var markets model.Markets
		markets.Update(listed)
		return markets.BySymbol(c.Market)
	}
	open = slices.DeleteFunc(open, func(m model.MarketDetail) bool { return m.Type != model.Perp && m.Type != "" })
	if len(open) == 0 {
		return model.Market{}, errors.New("the venue lists no active perpetual")
	}
	return slices.MaxFunc(open, func(a, b model.MarketDetail) int { return cmp.Compare(a.DailyTrades, b.DailyTrades) }).Market, nil
}

func (c *checker) publicReads() {
	type ctx = context.Context
	r, id := c.rest, c.market.ID
	lastHours := rest.Span{Market: id, Resolution: model.Hour, From: r.Clock().Now().Truncate(time.Hour).Add(-3 * time.Hour)}

	c.get(consts.OrderBooks, holding[model.Market]("order_books"),
		func(ctx ctx) (int, error) { return rows(r.OrderBooks(ctx, model.AllMarkets)) }, lineReach)
	c.get(consts.AssetDetails, holding[model.AssetDetail]("asset_details"),
		func(ctx ctx) (int, error) { return rows(r.Assets(ctx)) }, lineReach)
	c.get(consts.FundingRates, holding[model.FundingRate]("funding_rates"),
		func(ctx ctx) (int, error) { return rows(r.FundingRates(ctx)) }, lineReach)
	c.get(consts.ExchangeStats, shapeOf[model.ExchangeStats](),
		func(ctx ctx) (int, error) { return row(r.ExchangeStats(ctx)) }, lineReach)
	c.get(consts.OrderBookOrders, shapeOf[model.BookOrders](), func(ctx ctx) (int, error) {
		top, err := r.OrderBookOrders(ctx, id, 10)
		return len(top.Asks) + len(top.Bids), err
	}, lineMarket)
	c.get(consts.RecentTrades, holding[model.Trade]("trades"),
		func(ctx ctx) (int, error) { return rows(r.RecentTrades(ctx, id, consts.MaxPage)) }, lineMarket)
	c.get(consts.Candles, holding[model.Candle]("c").besides("r"),
		func(ctx ctx) (int, error) { return firstRow(r.Candles(ctx, lastHours)) }, lineMarket)
	c.get(consts.MarkPriceCandles, holding[model.Candle]("c").besides("r"),
		func(ctx ctx) (int, error) { return firstRow(r.MarkPriceCandles(ctx, lastHours)) }, lineMarket)
	c.get(consts.Fundings, holding[model.Funding]("fundings").besides("resolution"), func(ctx ctx) (int, error) {
		if c.market.Type == model.Spot {
			return 0, skip("a spot market has no funding")
		}
		return firstRow(r.Fundings(ctx, lastHours))
	}, lineMarket)
}

var signedIn = []string{lineCredentials, lineTier}

// readsBeforeTrading are those without which an order of ours could not be found and cancelled.
func (c *checker) readsBeforeTrading() {
	c.get(consts.AccountActiveOrders, holding[model.Order]("orders"), func(ctx context.Context) (int, error) {
		return rows(c.rest.ActiveOrders(ctx, c.Credentials.Account, model.AllMarkets))
	}, signedIn...)
	c.get(consts.NextNonce, holding[int64]("nonce"), func(ctx context.Context) (int, error) {
		return row(c.nextNonce(ctx))
	}, signedIn...)
}

func (c *checker) nextNonce(ctx context.Context) (int64, error) {
	return c.rest.NextNonce(ctx, c.Credentials.Account, c.Credentials.Keys[0].Index)
}

func (c *checker) readsAfterTrading(traded *order) {
	type ctx = context.Context
	r, account := c.rest, c.Credentials.Account
	const noTrade skip = "needs an order from --trade"

	c.get(consts.Tx, shapeOf[model.Tx](), func(ctx ctx) (int, error) {
		if traded == nil {
			return 0, noTrade
		}
		return row(r.Tx(ctx, traded.hash))
	}, signedIn...)
	c.get(consts.AccountOrders, holding[model.Order]("orders"), func(ctx ctx) (int, error) {
		if traded == nil {
			return 0, noTrade
		}
		found, err := r.OrdersByClientIndex(ctx, account, traded.index)
		if err == nil && len(found) == 0 {
			err = errors.New("it does not find an order that has just ended")
		}
		return len(found), err
	}, signedIn...)
	c.get(consts.AccountInactiveOrders, holding[model.Order]("orders"),
		func(ctx ctx) (int, error) { return firstRow(r.InactiveOrders(ctx, account, rest.OrderFilter{})) }, signedIn...)
	c.get(consts.Trades, holding[model.Trade]("trades"),
		func(ctx ctx) (int, error) { return firstRow(r.Trades(ctx, rest.TradeFilter{Account: &account})) }, signedIn...)
	c.get(consts.PositionFunding, holding[model.PositionFunding]("position_fundings"),
		func(ctx ctx) (int, error) { return firstRow(r.PositionFundings(ctx, account, rest.FundingFilter{})) }, signedIn...)
	c.get(consts.AccountsByL1Address, holding[model.Account]("sub_accounts").besides("l1_address"),
		func(ctx ctx) (int, error) { return rows(r.SubAccounts(ctx, c.account.L1Address)) }, signedIn...)
	c.get(consts.MakerOnlyAPIKeys, holding[[]uint8]("api_key_indexes"), func(ctx ctx) (int, error) {
		if c.payer.Tier() != consts.Premium {
			return 0, skip("only Premium has maker-only keys")
		}
		return rows(r.MakerOnlyKeys(ctx, account))
	}, signedIn...)
}
