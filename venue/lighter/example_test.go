package lighter_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/shopspring/decimal"

	"github.com/paceline/paceline/feed"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx"
	"github.com/paceline/paceline/venue/lighter"
	"github.com/paceline/paceline/venue/lighter/lightertest"
)

// A market maker that keeps a bid and an ask 0.2% from the middle of the book. It runs on the
// simulator here; for the venue, give Connect an Env and CredentialsFromEnv.
func Example_marketMaker() {
	venue, err := lightertest.New(lightertest.Config{BookRate: 20})
	if err != nil {
		log.Fatal(err)
	}
	defer venue.Close()
	key := venue.Credentials()
	credentials, err := lighter.NewCredentials(key.Account, key.Key, key.Secret)
	if err != nil {
		log.Print(err)
		return
	}

	ctx := context.Background()
	c, err := lighter.Connect(ctx, lighter.Config{URL: venue.URL(), DialContext: venue.DialContext, Credentials: credentials})
	if err != nil {
		log.Print(err)
		return
	}
	if err := makeMarket(ctx, c, "ETH", 10); err != nil {
		log.Print(err)
	}
	fmt.Println("quoted both sides:", venue.Stats().Accepted >= 3) // with the heartbeat

	// Getting out needs a context of its own, since the bot's has usually ended.
	ctx, stop := context.WithTimeout(context.Background(), 30*time.Second)
	defer stop()
	left, err := c.Shutdown(ctx)
	fmt.Println("left open:", len(left), err)
	// Output:
	// quoted both sides: true
	// left open: 0 <nil>
}

// makeMarket quotes through a number of changes to the book.
func makeMarket(ctx context.Context, c *lighter.Client, symbol string, turns int) error {
	market, err := c.Market(symbol)
	if err != nil {
		return err
	}
	quotes := []*quote{{client: c, market: market, side: model.Buy}, {client: c, market: market, side: model.Sell}}
	book := c.Feed.Book(market, feed.Marked(), feed.Depth(1))
	defer book.Close()
	for b, err := range book.Updates(ctx) {
		if turns--; turns < 0 {
			break
		}
		bid, hasBid := b.Bids.Best()
		ask, hasAsk := b.Asks.Best()
		if err != nil || !hasBid || !hasAsk || c.Stale() { // blind, so off the book
			if len(c.OpenOrders()) > 0 {
				if _, err := c.CancelAll(ctx, market.ID); err != nil {
					return err
				}
			}
			continue
		}
		err = c.Heartbeat(ctx, 5*time.Minute)
		for _, q := range quotes {
			err = errors.Join(err, q.follow(ctx, decimal.Avg(bid.Price, ask.Price)))
		}
		if err != nil && ctx.Err() == nil { // the next book brings another try
			log.Print(err)
		}
	}
	return nil
}

var (
	size        = decimal.RequireFromString("0.1")
	maxPosition = decimal.RequireFromString("1")
	spread      = decimal.RequireFromString("0.002")
	tolerance   = decimal.RequireFromString("0.0005") // a smaller move is not worth a request
)

// quote is one side's order.
type quote struct {
	client *lighter.Client
	market model.Market
	side   model.Side
	order  *tx.Order
	price  decimal.Decimal
}

func (q *quote) follow(ctx context.Context, mid decimal.Decimal) (err error) {
	price := tx.WorstPrice(q.market, q.side, mid, spread.Neg())
	position := q.client.Position(q.market.ID).Size
	if q.side == model.Sell {
		position = position.Neg()
	}
	switch live := q.order != nil && !q.order.State().Final(); {
	case !live && position.LessThan(maxPosition):
		// An order of unknown outcome comes with its handle, so it is never placed twice.
		q.order, err = q.client.Place(ctx, tx.Limit(q.market, q.side, size, price).PostOnly())
	case live && price.Sub(q.price).Abs().GreaterThan(price.Mul(tolerance)):
		_, err = q.client.Modify(ctx, tx.Modify(q.order, size, price).OrCancel())
	default:
		return nil
	}
	if err == nil {
		q.price = price
	}
	return err
}
