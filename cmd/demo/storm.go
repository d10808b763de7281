package main

import (
	"context"
	"fmt"
	"time"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/feed"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/venue/lighter"
)

type stormCmd struct {
	runFlags
	Subs int `default:"100" placeholder:"N" help:"How many subscriptions to make (${default})."`
}

func (c *stormCmd) Validate() error {
	if c.Subs < 1 || c.Subs > consts.Subscriptions {
		return fmt.Errorf("--subs must be from 1 to %d", consts.Subscriptions)
	}
	return c.check()
}

func (c *stormCmd) Run(ctx context.Context, con *console) error {
	end := time.Now().Add(c.For)
	ctx, cancel := context.WithDeadline(ctx, end)
	defer cancel()
	t, err := c.open(ctx, con, c.Redis, simulated((c.Subs+1)/2, 0))
	if err != nil {
		return err
	}
	defer t.close()
	client, err := c.connect(ctx, con, t)
	if err != nil {
		return err
	}
	defer client.Close()

	if made := subscribe(client, c.Subs); made < c.Subs {
		con.log.Warn().Msgf("the venue's markets give only %d subscriptions", made)
	}
	stop := c.follow(con, client, end, func() report { return reportOf(client) })
	<-ctx.Done()
	stop()
	return reportOf(client).print(con.stdout, c.JSON)
}

// subscribe asks for each market's book and trades, in id order, and returns how many of n it
// could ask for. Nothing reads the streams, which the feed allows; closing the client ends them.
func subscribe(client *lighter.Client, n int) (made int) {
	for _, m := range client.Markets.List() {
		if m.Status == model.MarketInactive {
			continue
		}
		if made < n {
			client.Feed.Book(m, feed.Depth(1))
			made++
		}
		if made < n {
			client.Feed.Trades(m)
			made++
		}
	}
	return made
}
