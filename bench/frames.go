package main

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/shopspring/decimal"

	"github.com/paceline/paceline/model"
)

// ether is the market of every frame, and midPrice its price in ticks.
var ether = model.Market{Symbol: "ETH", Type: model.Perp, PriceDecimals: 2, SizeDecimals: 4}

const midPrice = 250_000

// bookFrame is an order book frame as a plain client declares it.
type bookFrame struct {
	Type    string `json:"type"`
	Channel string `json:"channel"`
	Book    struct {
		Asks       []level `json:"asks"`
		Bids       []level `json:"bids"`
		Nonce      int64   `json:"nonce"`
		BeginNonce int64   `json:"begin_nonce"`
		UpdatedAt  int64   `json:"last_updated_at"`
	} `json:"order_book"`
}

type level struct {
	Price decimal.Decimal `json:"price"`
	Size  decimal.Decimal `json:"size"`
}

// bookWriter makes the frames of a seeded random book, in the venue's layout.
type bookWriter struct {
	random *rand.Rand
	depth  int // levels a side
}

func newBookWriter(depth int) bookWriter { return bookWriter{rand.New(rand.NewPCG(8, 21)), depth} }

func (w bookWriter) snapshot() []byte { return w.frame("subscribed", w.depth, 1, 0) }

// update changes a number of levels, from the top down. Three in ten are deleted.
func (w bookWriter) update(levels int) []byte {
	return w.frame("update", levels/2, min(2*w.depth/levels, 40), 0.3)
}

// stillNonce is the nonce of every frame, so that updates can be replayed in a loop.
const stillNonce = 99_182_390_020

func (w bookWriter) frame(verb string, perSide, maxStep int, deleted float64) []byte {
	side := func(direction int) string {
		levels, price := make([]string, perSide), midPrice
		for i := range levels {
			price += direction * (1 + w.random.IntN(maxStep))
			size := 1 + w.random.IntN(2_000_000)>>w.random.IntN(12)
			if w.random.Float64() < deleted {
				size = 0
			}
			levels[i] = fmt.Sprintf(`{"price":"%.2f","size":"%.4f"}`, float64(price)/1e2, float64(size)/1e4)
		}
		return strings.Join(levels, ",")
	}
	const offset, micros = 41_692_864, 1_799_000_000_654_321
	return fmt.Appendf(nil, `{"channel":"order_book:0","last_updated_at":%[1]d,"offset":%[2]d,"order_book":{"code":0,"asks":[%[3]s],`+
		`"bids":[%[4]s],"offset":%[2]d,"nonce":%[5]d,"last_updated_at":%[1]d,"begin_nonce":%[5]d},"timestamp":%[6]d,"type":"%[7]s/order_book"}`,
		micros, offset, side(1), side(-1), stillNonce, micros/1000, verb)
}
