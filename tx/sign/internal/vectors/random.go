package vectors

import (
	"math/big"
	"math/rand/v2"
	"slices"
)

// Random draws the same inputs on every run.
type Random struct{ source *rand.Rand }

// NewRandom starts the sequence.
func NewRandom() Random { return Random{rand.New(rand.NewPCG(304, 300))} }

// Word favours halves near 0, 2^31 and 2^32. Uniform words would meet some carries once in 2^32 draws.
func (r Random) Word() uint64 { return uint64(r.half())<<32 | uint64(r.half()) }

func (r Random) half() uint32 {
	if r.source.IntN(3) == 0 {
		return r.source.Uint32()
	}
	return r.source.Uint32N(2)<<31 + r.source.Uint32N(5) - 2
}

// Below returns five words, each below the bound.
func (r Random) Below(bound uint64) (words [5]uint64) {
	for i := range words {
		words[i] = r.Word() % bound
	}
	return words
}

// Integer returns the number with these words, least significant first.
func Integer(words ...uint64) *big.Int {
	n := new(big.Int)
	for _, word := range slices.Backward(words) {
		n.Lsh(n, 64).Or(n, new(big.Int).SetUint64(word))
	}
	return n
}
