// Under the race detector, crypto/rand moves its buffer to the heap.
//go:build !race

package sign

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBuildingAndSigningDoNotAllocate(t *testing.T) {
	key, buf := GenerateKey(), make([]byte, 0, 2048)
	var n int64
	require.Zero(t, testing.AllocsPerRun(20, func() {
		n++
		for _, tx := range []Tx{
			{Body: CreateOrder{BaseAmount: n, Price: 1}},
			{Body: CreateOrder{BaseAmount: n, Price: 1}, Attributes: Attributes{Integrator: 1, TakerFee: 2, MakerFee: 3, SkipNonce: true}},
			{Body: CancelOrder{Index: n}},
			{Body: CancelAll{CancelScheduled, n}},
			{Body: ModifyOrder{Index: n, Price: 1}},
			{Body: UpdateLeverage{InitialMarginFraction: n}},
			{Body: UpdateMargin{USDCAmount: n}},
			{Body: GroupedOrders{OneTriggersPair, []CreateOrder{entry, stop, take}}},
		} {
			if _, _, err := tx.AppendSigned(buf, key); err != nil {
				t.Fatal(err)
			}
		}
	}))
}
