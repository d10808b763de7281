package rest_test

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/rest"
)

// These go through the budget and a transport that answers from memory.

// rowsFrom joins n rows, each formatted with one number, which counts up from first.
func rowsFrom(format string, first, n int) string {
	rows := make([]string, n)
	for i := range rows {
		rows[i] = fmt.Sprintf(format, first+i)
	}
	return strings.Join(rows, ",")
}

const tradeRow = `{"trade_id":%d,"trade_id_str":"%[1]d","type":"trade","market_id":0,"size":"0.2500","price":"2500.25",` +
	`"usd_amount":"625.062500","ask_id":281474976710999,"bid_id":562949953421000,"ask_account_id":100,"bid_account_id":101,` +
	`"is_maker_ask":true,"block_height":1234567,"timestamp":1800000000000,"transaction_time":1800000000000123}`

func BenchmarkRead(b *testing.B) {
	for _, n := range []int{1, 100, 10_000} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			body := `{"code":200,"trades":[` + rowsFrom(tradeRow, 1, n) + `]}`
			c := always(b, body)
			b.SetBytes(int64(len(body)))
			for b.Loop() {
				_, err := c.RecentTrades(b.Context(), 0, 100)
				require.NoError(b, err)
			}
		})
	}
}

func BenchmarkCursorPages(b *testing.B) {
	for _, n := range []int{10, 100} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			pages := map[string]string{}
			for i := range n { // the cursors are "", "x", "xx" and so on
				pages[strings.Repeat("x", i)] = fmt.Sprintf(`{"code":200,"next_cursor":%q,"trades":[%s]}`,
					strings.Repeat("x", (i+1)%n), rowsFrom(tradeRow, i*100, 100))
			}
			c := newClient(b, answering(b, func(req *http.Request) string { return pages[req.FormValue("cursor")] }))
			benchmarkRows(b, c.Trades(b.Context(), rest.TradeFilter{}), n*100)
		})
	}
}

func BenchmarkTimeWindows(b *testing.B) {
	for _, n := range []int{5_000, 50_000} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			windows := map[string]string{}
			c := newClient(b, answering(b, func(req *http.Request) string {
				start := req.FormValue("start_timestamp")
				if windows[start] == "" {
					at, err := strconv.Atoi(start)
					require.NoError(b, err)
					rows := make([]string, 500)
					for i := range rows {
						rows[i] = fmt.Sprintf(`{"t":%d000,"o":2500.1,"h":2501.25,"l":2499.5,"c":2500.75,"v":12.5,"V":31250.125,"i":7}`, at+60*i)
					}
					windows[start] = `{"code":200,"c":[` + strings.Join(rows, ",") + `]}`
				}
				return windows[start]
			}))
			from := time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)
			span := rest.Span{Resolution: model.Minute, From: from, To: from.Add(time.Duration(n) * time.Minute)}
			benchmarkRows(b, c.Candles(b.Context(), span), n)
		})
	}
}

func benchmarkRows[T any](b *testing.B, rows func(func(T, error) bool), want int) {
	pass := func() {
		n := 0
		for _, err := range rows {
			if err != nil {
				b.Fatal(err)
			}
			n++
		}
		require.Equal(b, want, n)
	}
	pass() // lets the transport build its replies
	for b.Loop() {
		pass()
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*want), "ns/row")
}
