package budget_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/gorilla/websocket"

	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/venue/lighter/lightertest"
)

// plainClient stands for any Lighter client built on gorilla and net/http. Only the lines that
// mention the account or the budget are new.
type plainClient struct {
	url     string
	account *budget.Account
	http    *http.Client // on account.Transport, which paces every read
	dialer  websocket.Dialer
}

func (c *plainClient) call(ctx context.Context, method, endpoint string, form url.Values) error {
	req, err := http.NewRequestWithContext(ctx, method, c.url+consts.APIPath+endpoint, strings.NewReader(form.Encode()))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	resp, err := c.http.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return err
	}
	return model.ReplyError(resp.StatusCode, resp.Header, body)
}

// cancel is admitted before it is signed, so its nonce and expiry do not age in the queue.
func (c *plainClient) cancel(ctx context.Context, sign func() (txInfo string)) error {
	permit, err := c.account.Send(ctx, budget.Cancel, consts.TxCancelOrder)
	if err != nil {
		return err
	}
	defer permit.Rollback() // does nothing once the transport has used it
	return c.call(budget.WithPermit(ctx, &permit), http.MethodPost, "sendTx", url.Values{"tx_type": {"15"}, "tx_info": {sign()}})
}

// subscribe returns once the venue has acknowledged the books of all the markets.
func (c *plainClient) subscribe(ctx context.Context, markets []int) error {
	permit, err := c.account.Dial(ctx)
	if err != nil {
		return err
	}
	conn, resp, err := c.dialer.DialContext(ctx, "ws"+strings.TrimPrefix(c.url, "http")+consts.StreamPath, nil)
	if err != nil && resp != nil {
		body, _ := io.ReadAll(resp.Body)
		err = model.ReplyError(resp.StatusCode, resp.Header, body)
	}
	permit.Settle(err)
	if err != nil {
		return err
	}
	defer resp.Body.Close()

	var (
		writer  sync.WaitGroup
		pending sync.Map // by the channel as the venue spells it
	)
	ctx, stop := context.WithCancel(ctx)
	defer func() { stop(); conn.Close(); writer.Wait() }()
	writer.Go(func() {
		for _, id := range markets {
			frame, err := c.account.Budget().Frame(ctx, budget.Normal)
			if err != nil {
				conn.Close()
				return
			}
			pending.Store(fmt.Sprint("order_book:", id), frame)
			frame.Sent(nil)
			_ = conn.WriteJSON(map[string]string{"type": "subscribe", "channel": fmt.Sprint("order_book/", id)}) // the reader fails too
		}
	})
	for acks := 0; acks < len(markets); {
		var reply struct {
			Channel string
			Error   *model.Error
		}
		if err := conn.ReadJSON(&reply); err != nil {
			return err
		}
		if reply.Error != nil {
			c.account.Report(reply.Error)
			return reply.Error
		}
		if frame, ok := pending.LoadAndDelete(reply.Channel); ok {
			frame.(*budget.Frame).Answered()
			acks++
		}
	}
	return nil
}

// A Budget can pace a client that is not built on this module's others.
func Example() {
	venue, err := lightertest.New(lightertest.Config{Listen: "127.0.0.1:0"})
	if err != nil {
		log.Fatal(err)
	}
	defer venue.Close()

	b, err := budget.Shared(venue.URL(), budget.Config{})
	if err != nil {
		fmt.Println(err)
		return
	}
	account := b.Anonymous()
	client := plainClient{url: venue.URL(), account: account, http: &http.Client{Transport: account.Transport(nil)}}

	ctx := context.Background()
	fmt.Println(client.call(ctx, http.MethodGet, "orderBooks", nil))
	fmt.Println(client.subscribe(ctx, []int{0, 1, 2}))
	for _, u := range b.Usage() {
		fmt.Printf("%s: %d of %d\n", u.Name, u.Used, u.Limit)
	}
	// Output:
	// <nil>
	// <nil>
	// ip/frames: 3 of 200
	// ip/frames/in-flight: 0 of 35
	// ip/requests: 2 of 60
}
