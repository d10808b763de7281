package feed

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/paceline/paceline/model"
)

var eth = model.Market{Symbol: "ETH", PriceDecimals: 2, SizeDecimals: 4}

// bookFrame writes a frame as the venue does. Its nonces never move, so updates chain in any order.
func bookFrame(verb string, bids, asks []Ticks) []byte {
	side := func(levels []Ticks) string {
		texts := make([]string, len(levels))
		for i, l := range levels {
			texts[i] = fmt.Sprintf(`{"price":"%d.%02d","size":"%d.%04d"}`, l.Price/100, l.Price%100, l.Size/10_000, l.Size%10_000)
		}
		return strings.Join(texts, ",")
	}
	return fmt.Appendf(nil, `{"channel":"order_book:0","last_updated_at":1800000000123456,"offset":3000001,"order_book":{"code":0,`+
		`"asks":[%s],"bids":[%s],"offset":3000001,"nonce":20000000001,"last_updated_at":1800000000123456,"begin_nonce":20000000001},`+
		`"timestamp":1800000000125,"type":"%s/order_book"}`, side(asks), side(bids), verb)
}

// busyBook returns the snapshot of a book, and updates of n levels near its top. A quarter of
// those delete a level, and about as many add one.
func busyBook(depth, n int) (snapshot []byte, updates [][]byte) {
	random := rand.New(rand.NewPCG(1, 2))
	side := func(sign int64, n, spread int, deleting bool) (levels []Ticks) {
		away := int64(0)
		for range n {
			away += 1 + random.Int64N(int64(spread))
			size := 1 + random.Int64N(500_000)
			if deleting && random.IntN(4) == 0 {
				size = 0
			}
			levels = append(levels, Ticks{900_000 - sign*away, size})
		}
		return levels
	}
	spread := min(20, max(1, 2*depth/n))
	for range 64 {
		updates = append(updates, bookFrame("update", side(bidSign, n/2, spread, true), side(askSign, n/2, spread, true)))
	}
	return bookFrame("subscribed", side(bidSign, depth, 1, false), side(askSign, depth, 1, false)), updates
}

func tradeFrame(n int) []byte {
	trades := make([]string, n)
	for i := range trades {
		trades[i] = fmt.Sprintf(`{"trade_id":%d,"trade_id_str":"%[1]d","tx_hash":"%080[1]x","type":"trade","market_id":0,"size":"0.0250",`+
			`"price":"2500.25","usd_amount":"62.506250","ask_id":281474976710700,"bid_id":562949953421000,"ask_client_id":17,"bid_client_id":0,`+
			`"ask_account_id":100,"bid_account_id":200,"is_maker_ask":true,"block_height":300000000,"timestamp":1800000000125,"maker_fee":28,`+
			`"transaction_time":1800000000123456}`, 20_000_000_000+i)
	}
	return fmt.Appendf(nil, `{"channel":"trade:0","liquidation_trades":[],"nonce":7,"trades":[%s],"type":"update/trade"}`, strings.Join(trades, ","))
}
