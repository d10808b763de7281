// Package field is arithmetic modulo the Goldilocks prime 2^64 − 2^32 + 1.
//
// Everything but Sqrt runs in constant time. The small functions are written to stay within the
// compiler's inlining budget, on which the speed of signing depends.
package field

import (
	"math/big"
	"math/bits"
)

const (
	// P is the modulus.
	P = 1<<64 - epsilon
	// epsilon is 2^64 mod P. Also 2^96 ≡ −1, so reduction needs no division.
	epsilon = 1<<32 - 1
)

// Element is an integer below P.
type Element = uint64

// Add returns a + b.
func Add(a, b Element) Element { return Sub(a, P-b) }

// Sub returns a − b. The result is also reduced for any a, if b ≤ P and a − b < P.
func Sub(a, b Element) Element {
	a, b = bits.Sub64(a, b, 0)
	return a - uint64(uint32(-b))
}

// Mul returns a·b. The factors need not be reduced.
func Mul(a, b uint64) Element { return Reduce(bits.Mul64(a, b)) }

// Reduce returns (hi·2^64 + lo) mod P.
func Reduce(hi, lo uint64) Element { return fold(hi>>32, uint32(hi), lo) }

// fold returns (high·2^96 + middle·2^64 + low) mod P, for high below 2^63.
func fold(high uint64, middle uint32, low uint64) Element {
	low, borrow := bits.Sub64(low, high, 0)
	low, borrow = bits.Sub64(low-uint64(uint32(-borrow)), P-uint64(middle)*epsilon, 0)
	return low - uint64(uint32(-borrow))
}

// Montgomery returns (hi·2^64 + lo)/2^64 modulo P, in fewer instructions than [Reduce]. The result
// is reduced if hi is.
func Montgomery(hi, lo uint64) uint64 {
	multiple, _ := bits.Mul64(lo*inverse, P) // the multiple of P whose low word is lo
	hi, borrow := bits.Sub64(hi, multiple, 0)
	return hi - uint64(uint32(-borrow))
}

// inverse is 1/P mod 2^64. As a constant it would be compiled to a shift and an add, which is slower.
var inverse uint64 = 1<<32 + 1

// Scale returns a·small, for a factor below 2^32.
func Scale(a, small uint64) Element {
	hi, lo := bits.Mul64(a, small)
	return Sub(lo, P-hi*epsilon)
}

// Join returns (hi·2^32 + lo) mod P, for parts below 2^60.
func Join(hi, lo uint64) Element { return Sub(hi<<32, P-lo-hi>>32*epsilon) }

// Wide is an unreduced sum of fewer than 2^31 products.
type Wide struct{ lo, hi, top uint64 }

// Product starts a sum with a·b.
func Product(a, b uint64) Wide {
	hi, lo := bits.Mul64(a, b)
	return Wide{lo: lo, hi: hi}
}

// Plus returns w + a·b.
func (w Wide) Plus(a, b uint64) Wide {
	hi, lo := bits.Mul64(a, b)
	lo, carry := bits.Add64(w.lo, lo, 0)
	hi, carry = bits.Add64(w.hi, hi, carry)
	top, _ := bits.Add64(w.top, 0, carry)
	return Wide{lo, hi, top}
}

// Double returns 2·w.
func (w Wide) Double() Wide {
	lo, carry := bits.Add64(w.lo, w.lo, 0)
	hi, carry := bits.Add64(w.hi, w.hi, carry)
	top, _ := bits.Add64(w.top, w.top, carry)
	return Wide{lo, hi, top}
}

// Reduce returns w mod P.
func (w Wide) Reduce() Element { return fold(w.top<<32|w.hi>>32, uint32(w.hi), w.lo) }

// Inverse returns 1/a, or 0 for 0, as a^(P−2).
func Inverse(a Element) Element {
	// onesN is a^(2^N − 1). In binary, P − 2 is 31 ones, a zero and 32 ones.
	ones2 := shiftIn(a, 1, a)
	ones3 := shiftIn(ones2, 1, a)
	ones6 := shiftIn(ones3, 3, ones3)
	ones12 := shiftIn(ones6, 6, ones6)
	ones24 := shiftIn(ones12, 12, ones12)
	ones30 := shiftIn(ones24, 6, ones6)
	ones31 := shiftIn(ones30, 1, a)
	return shiftIn(shiftIn(ones31, 32, ones31), 1, a)
}

// shiftIn returns a^(2^n)·b.
func shiftIn(a Element, n int, b Element) Element {
	for range n {
		a = Mul(a, a)
	}
	return Mul(a, b)
}

// Sqrt returns a square root of a, if it has one. It is for public values only.
func Sqrt(a Element) (Element, bool) {
	root := new(big.Int).SetUint64(a)
	if root.ModSqrt(root, new(big.Int).SetUint64(P)) == nil {
		return 0, false
	}
	return root.Uint64(), true
}
