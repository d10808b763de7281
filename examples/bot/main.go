// Command bot bids 1% under the market, and waits for a fill or Ctrl-C. By default it trades on "demo sim".
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/shopspring/decimal"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx"
	"github.com/paceline/paceline/venue/lighter"
)

func main() {
	url := flag.String("url", "http://127.0.0.1:8080", "the venue")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *url)
	stop()
	if err != nil && !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url string) error {
	credentials, err := lighter.CredentialsFromEnv()
	if err != nil {
		return err
	}
	c, err := lighter.Connect(ctx, lighter.Config{URL: url, Credentials: credentials})
	if err != nil {
		return err
	}
	defer c.Close()
	eth, err := c.Market("ETH")
	if err != nil {
		return err
	}
	for book, err := range c.Feed.Book(eth).Updates(ctx) {
		if best, ok := book.Bids.Best(); ok && err == nil { // an error means stale, and the feed repairs itself
			price := eth.FloorPrice(best.Price.Mul(decimal.RequireFromString("0.99")))
			return bid(ctx, c, tx.Limit(eth, model.Buy, decimal.RequireFromString("0.01"), price).PostOnly())
		}
	}
	return ctx.Err()
}

func bid(ctx context.Context, c *lighter.Client, request tx.OrderRequest) error {
	order, err := c.Place(ctx, request)
	if order == nil {
		return err // refused or never sent; if the outcome is unknown, there is an order to follow
	}
	fmt.Println("sent ", order)
	if _, err := order.Wait(ctx); err != nil { // Ctrl-C: cancel it, and wait to see how it really ended
		ctx, stop := context.WithTimeout(context.Background(), time.Minute)
		defer stop()
		_, cancelErr := c.Cancel(ctx, order)
		if _, err := order.Wait(ctx); err != nil {
			return errors.Join(err, cancelErr)
		}
	}
	fmt.Println("ended", order) // filled or cancelled, as the venue says
	return nil
}
