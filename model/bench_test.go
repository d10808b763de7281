package model_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/shopspring/decimal"

	"github.com/paceline/paceline/model"
)

func BenchmarkDecodeBookOrders(b *testing.B) {
	const row = `{"order_index":281474976710999,"order_id":"281474976710999","owner_account_index":100,` +
		`"initial_base_amount":"1.5000","remaining_base_amount":"0.2500","price":"2500.25","order_expiry":1800000000000}`
	type plainOrder struct {
		Index     int64           `json:"order_index"`
		Account   int64           `json:"owner_account_index"`
		Price     decimal.Decimal `json:"price"`
		Size      decimal.Decimal `json:"initial_base_amount"`
		Remaining decimal.Decimal `json:"remaining_base_amount"`
		Expiry    int64           `json:"order_expiry"`
	}
	for _, n := range []int{1, 500, 5000} {
		data := []byte("[" + strings.Repeat(row+",", n-1) + row + "]")
		for name, decode := range map[string]func() error{
			"model":         func() error { return model.Unmarshal(data, new([]model.BookOrder)) },
			"encoding-json": func() error { return json.Unmarshal(data, new([]plainOrder)) },
		} {
			b.Run(fmt.Sprint(n, "/", name), func(b *testing.B) {
				b.SetBytes(int64(len(data)))
				for b.Loop() {
					if err := decode(); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
