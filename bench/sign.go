package main

import (
	"crypto/ed25519"

	"github.com/paceline/paceline/bench/internal/measure"
	"github.com/paceline/paceline/bench/internal/report"
	"github.com/paceline/paceline/tx/sign"
)

func (b *bench) sign() error {
	const work = "Order to signed bytes"
	key := sign.GenerateKey()
	var (
		info  []byte
		hash  sign.Hash
		nonce int64
	)
	ours := measure.Try(func() (err error) {
		nonce++
		order := sign.Tx{
			ChainID: 304, Account: 713_204, KeyIndex: 4, Nonce: nonce, ExpiredAt: 1_799_000_120_000,
			Body: sign.CreateOrder{
				ClientOrderIndex: nonce, BaseAmount: 1500, Price: midPrice - nonce%1000,
				TimeInForce: sign.PostOnly, OrderExpiry: 1_801_000_000_000,
			},
		}
		info, hash, err = order.AppendSigned(info[:0], key)
		return err
	})
	edKey := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	yardstick := measure.Each(func() bool {
		signature := ed25519.Sign(edKey, hash[:])
		return copy(hash[:], signature) == len(hash) // so that it too signs a new message each time
	})
	t, err := b.race(ours, yardstick)
	if err != nil {
		return err
	}
	b.Add(report.Costlier(work, t[0], "crypto/ed25519", t[1]).AtMost(1))
	return b.noAllocs(work, ours)
}
