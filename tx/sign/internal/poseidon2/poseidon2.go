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

// permute accepts unreduced elements. Each mix also adds the constants of the round that follows.
//
//go:norace
func (s *state) permute() {
	for r := range 4 {
		s.mix(&splitConstants[r])
		s.substitute()
	}
	s.mix(&noConstants)
	for _, c := range &partialConstants {
		s.partialRound(c)
	}
	for i, c := range &fullConstants[4] {
		s[i] = field.Add(s[i], c)
	}
	for r := 5; r < 8; r++ {
		s.substitute()
		s.mix(&splitConstants[r])
	}
	s.substitute()
	s.mix(&noConstants)
}

// substitute raises each element to the seventh power. Montgomery's reduction divides that by 2^64 six
// times over, which changes nothing, since 2^192 is 1 in this field.
//
//go:norace
func (s *state) substitute() {
	for i := range s {
		x := s[i]
		x2 := field.Montgomery(bits.Mul64(x, x))
		x3 := field.Montgomery(bits.Mul64(x2, x))
		x4 := field.Montgomery(bits.Mul64(x2, x2))
		s[i] = field.Montgomery(bits.Mul64(x3, x4))
	}
}

// partialRound raises only the first element to the seventh power. Then each element becomes its
// multiple by the diagonal, plus the sum of all. Written as loops, it makes a hash 7% slower.
//
//go:norace
func (s *state) partialRound(constant field.Element) {
	x := field.Add(s[0], constant)
	x2 := field.Mul(x, x)
	s[0] = field.Mul(field.Mul(x2, x), field.Mul(x2, x2))

	var hi, lo, carry uint64
	lo, carry = bits.Add64(lo, s[11], 0)
	hi, _ = bits.Add64(hi, 0, carry)
	lo, carry = bits.Add64(lo, s[10], 0)
	hi, _ = bits.Add64(hi, 0, carry)
	lo, carry = bits.Add64(lo, s[9], 0)
	hi, _ = bits.Add64(hi, 0, carry)
	lo, carry = bits.Add64(lo, s[8], 0)
	hi, _ = bits.Add64(hi, 0, carry)
	lo, carry = bits.Add64(lo, s[7], 0)
	hi, _ = bits.Add64(hi, 0, carry)
	lo, carry = bits.Add64(lo, s[6], 0)
	hi, _ = bits.Add64(hi, 0, carry)
	lo, carry = bits.Add64(lo, s[5], 0)
	hi, _ = bits.Add64(hi, 0, carry)
	lo, carry = bits.Add64(lo, s[4], 0)
	hi, _ = bits.Add64(hi, 0, carry)
	lo, carry = bits.Add64(lo, s[3], 0)
	hi, _ = bits.Add64(hi, 0, carry)
	lo, carry = bits.Add64(lo, s[2], 0)
	hi, _ = bits.Add64(hi, 0, carry)
	lo, carry = bits.Add64(lo, s[1], 0)
	hi, _ = bits.Add64(hi, 0, carry)
	lo, carry = bits.Add64(lo, s[0], 0)
	hi, _ = bits.Add64(hi, 0, carry)
	minusSum := field.P - field.Reduce(hi, lo)

	s[0] = field.Sub(field.Montgomery(bits.Mul64(s[0], scaledDiagonal[0])), minusSum)
	s[1] = field.Sub(field.Montgomery(bits.Mul64(s[1], scaledDiagonal[1])), minusSum)
	s[2] = field.Sub(field.Montgomery(bits.Mul64(s[2], scaledDiagonal[2])), minusSum)
	s[3] = field.Sub(field.Montgomery(bits.Mul64(s[3], scaledDiagonal[3])), minusSum)
	s[4] = field.Sub(field.Montgomery(bits.Mul64(s[4], scaledDiagonal[4])), minusSum)
	s[5] = field.Sub(field.Montgomery(bits.Mul64(s[5], scaledDiagonal[5])), minusSum)
	s[6] = field.Sub(field.Montgomery(bits.Mul64(s[6], scaledDiagonal[6])), minusSum)
	s[7] = field.Sub(field.Montgomery(bits.Mul64(s[7], scaledDiagonal[7])), minusSum)
	s[8] = field.Sub(field.Montgomery(bits.Mul64(s[8], scaledDiagonal[8])), minusSum)
	s[9] = field.Sub(field.Montgomery(bits.Mul64(s[9], scaledDiagonal[9])), minusSum)
	s[10] = field.Sub(field.Montgomery(bits.Mul64(s[10], scaledDiagonal[10])), minusSum)
	s[11] = field.Sub(field.Montgomery(bits.Mul64(s[11], scaledDiagonal[11])), minusSum)
}

// halves holds the low and the high 32 bits of a state's elements.
type halves struct{ lo, hi state }

const half = 1<<32 - 1

// The constants in the forms that the rounds use.
var (
	noConstants    halves
	splitConstants [len(fullConstants)]halves
	scaledDiagonal state // times 2^64, for Montgomery's reduction
)

func init() {
	for i := range diagonal {
		scaledDiagonal[i] = field.Reduce(diagonal[i], 0)
		for r, c := range &fullConstants {
			splitConstants[r].lo[i], splitConstants[r].hi[i] = c[i]&half, c[i]>>32
		}
	}
}

// mix multiplies by the external matrix, and adds c. The matrix's entries are small, so it is applied to
// the halves of the elements, where nothing carries, and each element is reduced once.
//
//go:norace
func (s *state) mix(c *halves) {
	var lo, hi state
	for i := 0; i <= 8; i += 4 {
		lo[i], lo[i+1], lo[i+2], lo[i+3] = mix4(s[i]&half, s[i+1]&half, s[i+2]&half, s[i+3]&half)
		hi[i], hi[i+1], hi[i+2], hi[i+3] = mix4(s[i]>>32, s[i+1]>>32, s[i+2]>>32, s[i+3]>>32)
	}
	for i := range 4 {
		l, h := lo[i]+lo[i+4]+lo[i+8], hi[i]+hi[i+4]+hi[i+8]
		s[i] = field.Join(h+hi[i]+c.hi[i], l+lo[i]+c.lo[i])
		s[i+4] = field.Join(h+hi[i+4]+c.hi[i+4], l+lo[i+4]+c.lo[i+4])
		s[i+8] = field.Join(h+hi[i+8]+c.hi[i+8], l+lo[i+8]+c.lo[i+8])
	}
}

// mix4 multiplies by the circulant matrix whose first row is 2 3 1 1.
func mix4(a, b, c, d uint64) (_, _, _, _ uint64) {
	sum := a + b + c + d
	return sum + a + 2*b, sum + b + 2*c, sum + c + 2*d, sum + d + 2*a
}
