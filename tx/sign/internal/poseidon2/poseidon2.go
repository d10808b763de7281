// Package poseidon2 is Lighter's variant of the Poseidon2 hash over the Goldilocks field.
//
// Its functions touch only their callers' locals and constants, so they opt out of the race
// detector, which would slow them many times over.
package poseidon2

import (
	"math/bits"

	"github.com/paceline/paceline/tx/sign/internal/field"
	"github.com/paceline/paceline/tx/sign/internal/quintic"
)

const rate = 8

type state [12]field.Element

// Sum hashes the inputs, each taken modulo the field's prime. The sponge overwrites and does not
// pad, so a caller must fix the length of its input by other means.
func Sum(inputs []uint64) quintic.Element {
	var s state
	for len(inputs) > 0 {
		n := copy(s[:rate], inputs)
		inputs = inputs[n:]
		s.permute()
	}
	return quintic.Element(s[:5])
}

// permute accepts unreduced elements.
//
//go:norace
func (s *state) permute() {
	s.mix()
	for r := range 4 {
		s.fullRound(&fullConstants[r])
	}
	for _, c := range &partialConstants {
		s.partialRound(c)
	}
	for r := range 4 {
		s.fullRound(&fullConstants[4+r])
	}
}

//go:norace
func (s *state) fullRound(constants *state) {
	for i := range s {
		x := field.Add(s[i], constants[i])
		x2 := field.Mul(x, x)
		s[i] = field.Mul(field.Mul(x2, x), field.Mul(x2, x2))
	}
	s.mix()
}

//go:norace
func (s *state) partialRound(constant field.Element) {
	x := field.Add(s[0], constant)
	x2 := field.Mul(x, x)
	s[0] = field.Mul(field.Mul(x2, x), field.Mul(x2, x2))
	var hi, lo, carry uint64
	for i := len(s) - 1; i >= 0; i-- {
		lo, carry = bits.Add64(lo, s[i], 0)
		hi, _ = bits.Add64(hi, 0, carry)
	}
	sum := field.Reduce(hi, lo)
	for i := range s {
		hi, lo = bits.Mul64(s[i], diagonal[i])
		lo, carry = bits.Add64(lo, sum, 0)
		hi, _ = bits.Add64(hi, 0, carry)
		s[i] = field.Reduce(hi, lo)
	}
}

// mix multiplies by the external matrix. Its entries are small, so it is applied to the 32-bit
// halves of the elements, where nothing carries, and each element is reduced once.
//
//go:norace
func (s *state) mix() {
	const half = 1<<32 - 1
	var lo, hi state
	for i := 0; i <= 8; i += 4 {
		lo[i], lo[i+1], lo[i+2], lo[i+3] = mix4(s[i]&half, s[i+1]&half, s[i+2]&half, s[i+3]&half)
		hi[i], hi[i+1], hi[i+2], hi[i+3] = mix4(s[i]>>32, s[i+1]>>32, s[i+2]>>32, s[i+3]>>32)
	}
	for i := range 4 {
		l, h := lo[i]+lo[i+4]+lo[i+8], hi[i]+hi[i+4]+hi[i+8]
		s[i] = field.Join(h+hi[i], l+lo[i])
		s[i+4] = field.Join(h+hi[i+4], l+lo[i+4])
		s[i+8] = field.Join(h+hi[i+8], l+lo[i+8])
	}
}

// mix4 multiplies by the circulant matrix whose first row is 2 3 1 1.
func mix4(a, b, c, d uint64) (_, _, _, _ uint64) {
	sum := a + b + c + d
	return sum + a + 2*b, sum + b + 2*c, sum + c + 2*d, sum + d + 2*a
}
