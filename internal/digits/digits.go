// Package digits reads decimal digits eight at a time, for the decoders of market data.
package digits

import (
	"encoding/binary"
	"math/bits"
)

// PerWord is how many bytes a [Word] holds.
const PerWord = 8

// Max is how many digits always fit a uint64.
const Max = 19

// Pow10 holds the powers of ten.
var Pow10 = [Max + 1]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19}

// Word is eight bytes of text, the first one lowest, in which each digit stands as its value.
type Word uint64

// Load returns the first eight bytes of text. Shorter text gives a Word with no digits, so the
// caller needs another way to read a number at the very end.
func Load(text []byte) Word {
	if len(text) < PerWord {
		return 1<<64 - 1
	}
	return Word(binary.LittleEndian.Uint64(text) ^ 0x3030303030303030)
}

// Count returns how many digits the word begins with.
func (w Word) Count() int { return bits.TrailingZeros64(w.others()) >> 3 }

// Full reports whether all eight bytes are digits.
func (w Word) Full() bool { return w.others() == 0 }

// others has the top bit set in the first byte that is no digit, and in none before it.
func (w Word) others() uint64 { return uint64((w+0x7676767676767676)|w) & 0x8080808080808080 }

// Value returns the number that the first n digits spell. It joins them into pairs, then fours, then one.
func (w Word) Value(n int) uint64 {
	w <<= uint(64 - 8*n)
	w = w * (10<<8 + 1) >> 8 & 0x00ff00ff00ff00ff
	w = w * (100<<16 + 1) >> 16 & 0x0000ffff0000ffff
	return uint64(w * (10000<<32 + 1) >> 32)
}
