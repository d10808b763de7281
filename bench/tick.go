package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/shopspring/decimal"

	"github.com/paceline/paceline/bench/internal/measure"
	"github.com/paceline/paceline/bench/internal/report"
	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/tx"
	"github.com/paceline/paceline/tx/sign"
	"github.com/paceline/paceline/venue/lighter"
	sim "github.com/paceline/paceline/venue/lighter/lightertest"
	"github.com/paceline/paceline/venue/lighter/promlighter"
)

// Every client answers each change of the book with an immediate order, far below the best bid.
var orderSize, orderDistance = decimal.New(1, -1), decimal.New(500, 0)

// stopwatch stands between one client and the simulator. It writes the book's frames itself, and
// times each until the client's order has been read.
type stopwatch struct {
	*httptest.Server
	subscribed chan *socket
	ordered    chan time.Time
	book       *socket
	writer     bookWriter
	times      measure.Samples
}

func newStopwatch(venue *sim.Venue) (*stopwatch, error) {
	r, err := newRelay(venue.URL())
	if err != nil {
		return nil, err
	}
	s := &stopwatch{subscribed: make(chan *socket, 1), ordered: make(chan time.Time, 1), writer: newBookWriter(1000)}
	r.watch = func(client *socket, frame []byte) (forward bool) {
		at := time.Now()
		if bytes.Contains(frame, []byte("order_book")) {
			s.subscribed <- client
			return false
		}
		if bytes.Contains(frame, []byte("jsonapi/sendtx")) {
			s.ordered <- at
		}
		return true
	}
	s.Server = httptest.NewServer(r)
	return s, nil
}

func (s *stopwatch) tick(ctx context.Context) (err error) {
	frame := s.writer.update(20)
	if s.book == nil {
		if s.book, err = receive(ctx, s.subscribed); err != nil {
			return err
		}
		frame = s.writer.snapshot()
	}
	time.Sleep(time.Millisecond) // the last order's answer and events have been dealt with by then
	start := time.Now()
	if err := s.book.write(frame); err != nil {
		return err
	}
	end, err := receive(ctx, s.ordered)
	s.times = append(s.times, float64(end.Sub(start)))
	return err
}

func receive[T any](ctx context.Context, from <-chan T) (value T, err error) {
	select {
	case value = <-from:
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	return value, err
}

// trader answers ticks through the stopwatch at addr, until ctx ends.
type trader func(ctx context.Context, venue *sim.Venue, addr string) error

func (b *bench) tick() error {
	b.part("idle", func() error {
		t, err := b.tickRace(6*b.raceTime, b.pacelineTrader(0, false), floorTrader, plainTrader, b.pacelineTrader(2, true))
		if err != nil {
			return err
		}
		for _, p := range []float64{50, 99} {
			work, ours := fmt.Sprint("Tick to trade, p", p), percentile(t[0], p)
			b.Add(
				report.Costlier(work, ours, "an echo and a signature", percentile(t[1], p)).AtMost(1.15),
				report.Faster(work, ours, "a plain client", percentile(t[2], p)).AtLeast(1),
			)
		}
		b.Add(report.Costlier("Tick to trade with metrics, p50", percentile(t[3], 50), "without", percentile(t[0], 50)).AtMost(1.03))
		return nil
	})
	b.part("busy", func() error {
		var opened closers
		defer opened.close()
		if err := occupyCores(b.ctx, &opened); err != nil {
			return err
		}
		t, err := b.tickRace(6*b.raceTime, b.pacelineTrader(0, false), plainTrader)
		if err == nil {
			b.Add(report.Faster("Tick to trade with every core busy, p99", percentile(t[0], 99), "a plain client", percentile(t[1], 99)).AtLeast(1))
		}
		return err
	})
	return nil
}

func percentile(times measure.Samples, p float64) measure.Samples {
	return measure.Samples{times.Quantile(p / 100)}
}

// tickRace returns each trader's times. They take turns on one venue.
func (b *bench) tickRace(total time.Duration, traders ...trader) ([]measure.Samples, error) {
	const warmUp = 50
	venue, err := roomyVenue(sim.Config{Listen: anyLoopbackPort})
	if err != nil {
		return nil, err
	}
	defer venue.Close()
	ctx, stop := context.WithCancelCause(b.ctx)
	var clients sync.WaitGroup
	var watches []*stopwatch
	defer func() {
		stop(nil)
		clients.Wait()
		for _, w := range watches {
			w.Close()
		}
	}()
	for _, trade := range traders {
		w, err := newStopwatch(venue)
		if err != nil {
			return nil, err
		}
		watches = append(watches, w)
		clients.Go(func() { stop(trade(ctx, venue, w.Listener.Addr().String())) })
	}
	ticks := 0
	for start := time.Now(); ticks < 2*warmUp || time.Since(start) < total; ticks++ {
		for _, i := range rand.Perm(len(watches)) { // each leaves the machine warm or cold for the next
			if err := watches[i].tick(ctx); err != nil {
				return nil, err
			}
		}
	}
	if stats := venue.Stats(); len(stats.Refused) > 0 || stats.Accepted < len(watches)*(ticks-1) {
		return nil, fmt.Errorf("the venue accepted %d of %d orders, and refused %v", stats.Accepted, len(watches)*ticks, stats.Refused)
	}
	times := make([]measure.Samples, len(watches))
	for i, w := range watches {
		times[i] = w.times[warmUp:]
	}
	return times, nil
}

// pacelineTrader trades on the venue's nth account. Apart from its limits it has the default
// settings, so its budget is on disk.
func (b *bench) pacelineTrader(n int, metrics bool) trader {
	return func(ctx context.Context, venue *sim.Venue, addr string) error {
		key, url := venue.Keys(venue.Accounts()[n])[0], "http://"+addr
		credentials, err := lighter.NewCredentials(key.Account, key.Key, key.Secret)
		if err != nil {
			return err
		}
		limits, err := budget.Open(url, budget.Config{Limits: roomyLimits, StateDir: b.scratch})
		if err != nil {
			return err
		}
		defer limits.Close()
		c, err := connectTo(ctx, venue, lighter.Config{URL: url, Credentials: credentials, Budget: limits}, true)
		if err != nil {
			return err
		}
		defer c.Close()
		if metrics {
			if err := promlighter.Register(prometheus.NewRegistry(), c); err != nil {
				return err
			}
		}
		return answerTicks(ctx, c)
	}
}

func answerTicks(ctx context.Context, c *lighter.Client) error {
	eth, err := c.Market("ETH")
	if err != nil {
		return err
	}
	for book, err := range c.Feed.Book(eth).Updates(ctx) {
		if err == nil {
			bid, _ := book.Bids.Best()
			_, err = c.Place(ctx, tx.Limit(eth, model.Buy, orderSize, bid.Price.Sub(orderDistance)).IOC())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// floorTrader does the least that any client must. It answers each book frame with a signed order,
// and neither decodes the frame nor keeps a book.
func floorTrader(ctx context.Context, venue *sim.Venue, addr string) error {
	credentials := venue.Keys(venue.Accounts()[3])[0]
	key, keyErr := sign.ParseKey(credentials.Secret)
	conn, err := dialSocket(ctx, addr)
	if err := errors.Join(keyErr, err); err != nil {
		return err
	}
	order := sign.Tx{
		ChainID: venue.ChainID(), Account: credentials.Account, KeyIndex: credentials.Key,
		ExpiredAt: time.Now().Add(5 * time.Minute).UnixMilli(),
		Body:      sign.CreateOrder{BaseAmount: 1000, Price: midPrice - 50_000, TimeInForce: sign.ImmediateOrCancel},
	}
	var frame []byte
	for err = conn.write([]byte(`{"type":"subscribe","channel":"order_book/0"}`)); err == nil; {
		var tick []byte
		if _, tick, err = conn.ReadMessage(); !bytes.HasPrefix(tick, []byte(`{"channel":"order_book:0"`)) {
			continue
		}
		frame = append(frame[:0], `{"type":"jsonapi/sendtx","data":{"tx_type":14,"tx_info":`...)
		if frame, _, err = order.AppendSigned(frame, key); err == nil {
			order.Nonce++
			err = conn.write(append(frame, "}}"...))
		}
	}
	return err
}

// plainTrader does it all on one goroutine and one socket, and does not follow its orders.
func plainTrader(ctx context.Context, venue *sim.Venue, addr string) error {
	credentials := venue.Keys(venue.Accounts()[1])[0]
	key, keyErr := sign.ParseKey(credentials.Secret)
	conn, err := dialSocket(ctx, addr)
	if err := errors.Join(keyErr, err); err != nil {
		return err
	}
	type send struct {
		Type consts.TxType   `json:"tx_type"`
		Info json.RawMessage `json:"tx_info"`
	}
	var (
		book plainBook
		info []byte
	)
	order := sign.Tx{ChainID: venue.ChainID(), Account: credentials.Account, KeyIndex: credentials.Key}
	for err = conn.WriteJSON(map[string]string{"type": "subscribe", "channel": "order_book/0"}); err == nil; {
		var frame bookFrame
		if err = conn.ReadJSON(&frame); frame.Channel != "order_book:0" {
			continue
		}
		book.apply(&frame)
		order.ExpiredAt = time.Now().Add(2 * time.Minute).UnixMilli()
		order.Body = sign.CreateOrder{
			BaseAmount: orderSize.Shift(4).IntPart(), Price: book.bids[0].Price.Sub(orderDistance).Shift(2).IntPart(),
			TimeInForce: sign.ImmediateOrCancel,
		}
		if info, _, err = order.AppendSigned(info[:0], key); err != nil {
			break
		}
		order.Nonce++
		err = conn.WriteJSON(struct {
			Type string `json:"type"`
			Data send   `json:"data"`
		}{"jsonapi/sendtx", send{order.Type(), info}})
	}
	return err
}
