package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"

	"github.com/gorilla/websocket"

	"github.com/paceline/paceline/bench/internal/measure"
	"github.com/paceline/paceline/bench/internal/report"
	"github.com/paceline/paceline/budget"
	"github.com/paceline/paceline/tx/sign"
)

const (
	botAccount  = 100
	burstFrames = 1000 // the book frames that follow each subscribe
)

var gatewaySettings = fmt.Sprintf(`
limits = { frames = %[1]d, frame_burst = %[1]d, anonymous = { requests = %[1]d, read_burst = %[1]d } }
accounts = [{ index = %[2]d, l1_address = "0x%040[2]d", tier = "premium", limits = { sends = %[1]d, read_weight = %[1]d } }]
`, roomy, botAccount)

func (b *bench) gateway() error {
	upstream := httptest.NewServer(newInstantVenue())
	defer upstream.Close()
	program, settings := filepath.Join(b.scratch, "gateway"), filepath.Join(b.scratch, "gateway.toml")
	self, err := os.Executable()
	if err := errors.Join(err,
		goTool(b.ctx, repositoryRoot, "build", "-o", program, "./cmd/gateway"),
		os.WriteFile(settings, []byte(gatewaySettings), 0o600),
	); err != nil {
		return err
	}
	ours, err := startServer(b.ctx, program, func(host, port string) []string {
		return []string{"--upstream", upstream.URL, "--listen", net.JoinHostPort(host, port), "--config", settings}
	}, budget.StateDirVariable+"="+b.scratch) // it keeps its state on disk, as by default
	if err != nil {
		return err
	}
	defer ours.Close()
	bare, err := startServer(b.ctx, self, func(host, port string) []string {
		return []string{"--relay", net.JoinHostPort(host, port), "--relay", upstream.URL}
	})
	if err != nil {
		return err
	}
	defer bare.Close()

	for _, c := range []struct {
		name, work, peer string
		items            int
		load             func(ctx context.Context, addr string) (measure.Loop, error)
	}{
		{"read", "Gateway, latency of a read", "ReverseProxy", 1, reads(1)},
		{"reads", "Gateway, throughput of reads on 32 connections", "ReverseProxy", 1, reads(32)},
		{"order", "Gateway, latency of an order on a socket", "a gorilla relay", 1, socketOrders(1)},
		{"orders", "Gateway, 100 pipelined orders on a socket", "a gorilla relay", 1, socketOrders(100)},
		{"books", "Gateway, throughput of book frames", "a gorilla relay", burstFrames, bookBursts},
	} {
		b.part(c.name, func() error {
			through, throughErr := c.load(b.ctx, ours.addr)
			past, pastErr := c.load(b.ctx, bare.addr)
			if err := errors.Join(throughErr, pastErr); err != nil {
				return err
			}
			t, err := b.longRace(through, past)
			if err == nil {
				b.Add(report.Costlier(c.work, t[0].Per(c.items), c.peer, t[1].Per(c.items)).AtMost(1.15))
			}
			return err
		})
	}
	return nil
}

var readReply = []byte(`{"code":200,"trades":[` + withSerial(rows(tradeRow, 1, 5), 1) + `]}`)

// newInstantVenue returns an upstream that does as little as it can, so that the proxy's cost shows.
func newInstantVenue() http.HandlerFunc {
	writer := newBookWriter(20)
	snapshot, update := writer.snapshot(), writer.update(20)
	return func(w http.ResponseWriter, r *http.Request) {
		if !websocket.IsWebSocketUpgrade(r) {
			w.Header().Set("Content-Type", "application/json")
			_, _ = w.Write(readReply) // the client checks what arrives
			return
		}
		s, err := acceptSocket(w, r)
		if err != nil {
			return
		}
		defer s.Close()
		s.each(func(frame []byte) error {
			switch {
			case bytes.Contains(frame, []byte(`"jsonapi/sendtx"`)):
				_, id, _ := bytes.Cut(frame, []byte(`"id":"`))
				id, _, _ = bytes.Cut(id, []byte(`"`))
				return s.write(fmt.Appendf(nil, `{"code":200,"id":"%s","tx_hash":%q,"type":"jsonapi/sendtx"}`, id, txHash))
			case bytes.Contains(frame, []byte(`"unsubscribe"`)):
				return s.write([]byte(`{"channel":"order_book:0","type":"unsubscribed"}`))
			case bytes.Contains(frame, []byte(`"subscribe"`)):
				return errors.Join(s.write(snapshot), measure.Try(func() error { return s.write(update) })(burstFrames-1))
			}
			return nil
		})
	}
}

func reads(connections int) func(context.Context, string) (measure.Loop, error) {
	return func(ctx context.Context, addr string) (measure.Loop, error) {
		transport := keepAliveTransport()
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+addr+"/api/v1/recentTrades?market_id=0&limit=5", nil)
		return measure.Try(func() error {
			reply, err := transport.RoundTrip(request)
			if err != nil {
				return err
			}
			defer reply.Body.Close()
			if n, err := io.Copy(io.Discard, reply.Body); err != nil || int(n) == len(readReply) {
				return err
			}
			return fmt.Errorf("%s: %w", reply.Status, measure.ErrWrongResult)
		}).On(connections), err
	}
}

// socketOrders writes a run of orders and then reads their answers. It repeats one signature under
// rising nonces, as neither proxy checks it.
func socketOrders(run int) func(context.Context, string) (measure.Loop, error) {
	return func(ctx context.Context, addr string) (measure.Loop, error) {
		order := sign.Tx{
			ChainID: 304, Account: botAccount, KeyIndex: 4, ExpiredAt: 1_799_000_120_000,
			Body: sign.CreateOrder{BaseAmount: 1500, Price: midPrice, TimeInForce: sign.ImmediateOrCancel},
		}
		signature, signErr := sign.GenerateKey().Sign(order.Hash())
		s, err := dialSocket(ctx, addr)
		var frame []byte
		next := func() []byte {
			order.Nonce++
			frame = fmt.Appendf(frame[:0], `{"type":"jsonapi/sendtx","data":{"id":"%d","tx_type":%d,"tx_info":`, order.Nonce, order.Type())
			frame = append(order.AppendInfo(frame, signature), "}}"...)
			return frame
		}
		return measure.Try(func() error {
			for range run - 1 {
				if err := s.write(next()); err != nil {
					return err
				}
			}
			return s.exchange(next(), run, `"code":200`)
		}), errors.Join(signErr, err)
	}
}

func bookBursts(ctx context.Context, addr string) (measure.Loop, error) {
	s, err := dialSocket(ctx, addr)
	return measure.Try(func() error {
		if err := s.exchange([]byte(`{"type":"subscribe","channel":"order_book/0"}`), burstFrames, `"order_book:0"`); err != nil {
			return err
		}
		return s.exchange([]byte(`{"type":"unsubscribe","channel":"order_book/0"}`), 1, `"unsubscribed"`)
	}), err
}
