package lighter_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/shopspring/decimal"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx"
	"github.com/paceline/paceline/venue/lighter"
)

// A bot that bids 1% under the market, and waits a minute for a fill.
func Example() {
	credentials, err := lighter.CredentialsFromEnv()
	check(err)
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	defer stop()
	c, err := lighter.Connect(ctx, lighter.Config{Env: consts.Testnet, Credentials: credentials})
	check(err)
	defer c.Close()
	eth, err := c.Market("ETH")
	check(err)

	for book, err := range c.Feed.Book(eth).Updates(ctx) {
		best, ok := book.Bids.Best()
		if err != nil || !ok {
			continue // stale or empty; the feed repairs itself
		}
		price := eth.FloorPrice(best.Price.Mul(decimal.RequireFromString("0.99")))
		order, err := c.Place(ctx, tx.Limit(eth, model.Buy, decimal.RequireFromString("0.01"), price).PostOnly())
		check(err) // nil means accepted, not yet executed
		if _, err := order.Wait(ctx); err != nil {
			_, err = c.Cancel(context.Background(), order)
			check(err)
		}
		fmt.Println(order)
		break
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
