// Package scalar is constant-time arithmetic modulo n, the 319-bit prime order of the curve's group.
package scalar

import (
	"encoding/binary"
	"math/bits"
)

// Bits is the length of n.
const Bits = 319

// Scalar is an integer below n, least significant word first.
type Scalar [5]uint64

var (
	order = Scalar{0xe80fd996948bffe1, 0xe8885c39d724a09c, 0x7fffffe6cfb80639, 0x7ffffff100000016, 0x7ffffffd80000007}
	// radixSquared is 2^640 mod n.
	radixSquared = Scalar{0xa01001dce33dc739, 0x6c3228d33f62accf, 0xd1d796cc91cf8525, 0xaadfff5d1574c1d8, 0x4aca13b28ca251f5}
)

// negInverse is −1/n mod 2^64.
const negInverse = 0xd78bef72057b7bdf

// Reduce returns the little-endian integer b modulo n.
func Reduce(b [40]byte) (s Scalar) {
	for i := range s {
		s[i] = binary.LittleEndian.Uint64(b[8*i:])
	}
	// 2n is just short of 2^320, so n may go into b twice.
	return Sub(Sub(s, order), order)
}

// ReduceWide returns the little-endian integer b modulo n. Uniform bytes give a scalar whose bias
// is below 2^−190.
func ReduceWide(b [64]byte) Scalar {
	var high [40]byte
	copy(high[:], b[40:])
	return add(Reduce([40]byte(b[:40])), montgomery(Reduce(high), radixSquared))
}

// Bytes returns s in little-endian order.
func (s Scalar) Bytes() (b [40]byte) {
	for i, word := range s {
		binary.LittleEndian.PutUint64(b[8*i:], word)
	}
	return b
}

// IsZero reports whether s is 0, and reveals nothing more.
func (s Scalar) IsZero() bool { return s[0]|s[1]|s[2]|s[3]|s[4] == 0 }

// Sub returns a − b, plus n if that is negative. With b = n, it takes n off any a that holds it.
func Sub(a, b Scalar) Scalar {
	var borrow, carry uint64
	for i := range a {
		a[i], borrow = bits.Sub64(a[i], b[i], borrow)
	}
	for i := range a {
		a[i], carry = bits.Add64(a[i], order[i]&-borrow, carry)
	}
	return a
}

// Odd returns s if that is odd, and otherwise s + n, which still fits five words.
func (s Scalar) Odd() (words [5]uint64) {
	even := s[0]&1 - 1
	var carry uint64
	for i := range s {
		words[i], carry = bits.Add64(s[i], order[i]&even, carry)
	}
	return words
}

func add(a, b Scalar) Scalar { return Sub(a, Sub(Scalar{}, b)) }

// Mul returns a·b.
func Mul(a, b Scalar) Scalar { return montgomery(montgomery(a, radixSquared), b) }

// montgomery returns a·b/2^320. The running sum stays below 2n, which fits five words.
//
//go:norace
func montgomery(a, b Scalar) Scalar {
	var sum Scalar
	for _, word := range b {
		carry, low := mulAdd(a[0], word, sum[0], 0)
		m := low * negInverse
		reduceCarry, _ := mulAdd(order[0], m, low, 0)
		for i := 1; i < len(sum); i++ {
			carry, low = mulAdd(a[i], word, sum[i], carry)
			reduceCarry, sum[i-1] = mulAdd(order[i], m, low, reduceCarry)
		}
		sum[4] = carry + reduceCarry
	}
	return Sub(sum, order)
}

// mulAdd returns a·b + c + d.
func mulAdd(a, b, c, d uint64) (hi, lo uint64) {
	hi, lo = bits.Mul64(a, b)
	lo, c = bits.Add64(lo, c, 0)
	lo, d = bits.Add64(lo, d, 0)
	return hi + c + d, lo
}
