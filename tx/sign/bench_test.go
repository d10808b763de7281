package sign

import (
	"crypto/ed25519"
	"testing"
	"time"
)

func limitOrder(nonce int64) Tx {
	return Tx{
		ChainID: 304, Account: 281474976700001, KeyIndex: 4, Nonce: nonce, ExpiredAt: 1799000599000,
		Body: CreateOrder{
			MarketIndex: 1, ClientOrderIndex: nonce, BaseAmount: 2500, Price: 1012345,
			TimeInForce: PostOnly, OrderExpiry: 1801000000000,
		},
	}
}

// BenchmarkOrderBesideEd25519 alternates the two in short bursts, so that noise falls on both alike.
func BenchmarkOrderBesideEd25519(b *testing.B) {
	const burst = 16
	key, edKey := GenerateKey(), ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	buf, message := make([]byte, 0, 1024), make([]byte, len(Hash{}))
	var ours, theirs time.Duration
	for b.Loop() {
		start := time.Now()
		for nonce := range int64(burst) {
			tx := limitOrder(nonce)
			if _, _, err := tx.AppendSigned(buf, key); err != nil {
				b.Fatal(err)
			}
		}
		middle := time.Now()
		for range burst {
			ed25519.Sign(edKey, message)
		}
		ours += middle.Sub(start)
		theirs += time.Since(middle)
	}
	b.ReportMetric(float64(ours)/float64(b.N*burst), "ns/op")
	b.ReportMetric(float64(theirs)/float64(b.N*burst), "ns/ed25519")
	b.ReportMetric(float64(ours)/float64(theirs), "×ed25519")
}

func BenchmarkHash(b *testing.B) {
	tx := limitOrder(1)
	for b.Loop() {
		tx.Hash()
	}
}

func BenchmarkVerify(b *testing.B) {
	key, hash := GenerateKey(), Sum(1)
	sig, _ := key.Sign(hash)
	verifier, _ := NewVerifier(key.PublicKey())
	for b.Loop() {
		if !verifier.Verify(hash, sig) {
			b.Fatal("a good signature was refused")
		}
	}
}

func BenchmarkNewVerifier(b *testing.B) {
	public := GenerateKey().PublicKey()
	for b.Loop() {
		if _, err := NewVerifier(public); err != nil {
			b.Fatal(err)
		}
	}
}
