package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/paceline/paceline/bench/internal/measure"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/rest"
)

// canned is a transport that answers from memory. It makes each reply once.
type canned struct {
	reply   func(*http.Request) string
	replies map[string]string
}

func (c canned) RoundTrip(r *http.Request) (*http.Response, error) {
	body, ok := c.replies[r.URL.RawQuery]
	if !ok {
		body = `{"code":200,` + c.reply(r) + `}`
		c.replies[r.URL.RawQuery] = body
	}
	return &http.Response{StatusCode: http.StatusOK, ContentLength: int64(len(body)), Body: io.NopCloser(strings.NewReader(body))}, nil
}

func (b *bench) rest() error {
	const page, window = 100, 500
	list := func(field, row string) func(int, *http.Request) string {
		return func(n int, _ *http.Request) string {
			return fmt.Sprintf(`%q:[%s]`, field, withSerial(rows(row, 1, n), 1))
		}
	}
	from := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	var errs []error
	for _, call := range []struct {
		work  string
		size  int
		reply func(rows int, r *http.Request) string
		read  func(c *rest.Client, rows int) error
	}{
		{"REST.RecentTrades", 10, list("trades", tradeRow), func(c *rest.Client, n int) error {
			trades, err := c.RecentTrades(b.ctx, 0, n)
			return counted(len(trades), n, err)
		}},
		{"REST.ActiveOrders", 100, list("orders", orderRow), func(c *rest.Client, n int) error {
			orders, err := c.ActiveOrders(b.ctx, botAccount, 0)
			return counted(len(orders), n, err)
		}},
		{"REST.Trades, paged by cursor", 1000, func(n int, r *http.Request) string {
			at, _ := strconv.Atoi(r.FormValue("cursor")) // there is none at first
			next := ""
			if at+page < n {
				next = strconv.Itoa(at + page)
			}
			return fmt.Sprintf(`"next_cursor":%q,"trades":[%s]`, next, withSerial(rows(tradeRow, 1, page), at))
		}, func(c *rest.Client, n int) error { return readRows(c.Trades(b.ctx, rest.TradeFilter{}), n, one) }},
		{"REST.Candles, paged by time", 2000, func(_ int, r *http.Request) string {
			start, _ := strconv.Atoi(r.FormValue("start_timestamp")) // a bad one shows in the count
			candles := make([]string, window)
			for i := range candles {
				candles[i] = strings.Replace(candleRow, candleTime, strconv.Itoa(1000*(start+60*i)), 1)
			}
			return `"c":[` + strings.Join(candles, ",") + `]`
		}, func(c *rest.Client, n int) error {
			return readRows(c.Candles(b.ctx, rest.Span{Resolution: model.Minute, From: from, To: from.Add(time.Duration(n) * time.Minute)}), n, one)
		}},
	} {
		errs = append(errs, b.grow(call.work, call.size, "rows", func(n int) (measure.Loop, error) {
			shared, err := roomyBudget()
			if err != nil {
				return nil, err
			}
			c, err := rest.New(rest.Config{
				URL: "http://canned.invalid", Account: shared.Anonymous(), Token: fixedToken("token"),
				Transport: canned{func(r *http.Request) string { return call.reply(n, r) }, map[string]string{}},
			})
			return measure.Try(func() error { return call.read(c, n) }), err
		}))
	}
	return errors.Join(errs...)
}

// counted returns the error of an operation that should give a number of items.
func counted(got, want int, err error) error {
	if err == nil && got != want {
		return fmt.Errorf("%d items of %d: %w", got, want, measure.ErrWrongResult)
	}
	return err
}
