package sign_test

import (
	"fmt"
	"log"

	"github.com/paceline/paceline/tx/sign"
)

func ExampleTx_AppendSigned() {
	tx := sign.Tx{
		ChainID: 304, Account: 9, KeyIndex: 4, Nonce: 7, ExpiredAt: 1799000599000,
		Body: sign.CancelOrder{MarketIndex: 1, Index: 55},
	}
	info, _, err := tx.AppendSigned(nil, sign.GenerateKey())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%d %.104s…\n", tx.Type(), info)
	// Output: 15 {"AccountIndex":9,"ApiKeyIndex":4,"MarketIndex":1,"Index":55,"ExpiredAt":1799000599000,"Nonce":7,"Sig":"…
}
