// Package quintic is the degree-five extension of the Goldilocks field, F[z]/(z^5 − 3).
//
// Everything but Sqrt and FromBytes runs in constant time. Methods store their result in the
// receiver, which may also be an operand. The hot ones opt out of the race detector: they touch
// only their callers' locals and finished tables, and it would slow them many times over.
package quintic

import (
	"encoding/binary"

	"github.com/paceline/paceline/tx/sign/internal/field"
)

// Element holds the coefficients of 1, z, …, z^4.
type Element [5]field.Element

// FromBytes reads five little-endian coefficients, and reports whether all are reduced.
func FromBytes(b [40]byte) (e Element, ok bool) {
	for i := range e {
		if e[i] = binary.LittleEndian.Uint64(b[8*i:]); e[i] >= field.P {
			return Element{}, false
		}
	}
	return e, true
}

// Bytes is the inverse of FromBytes.
func (e Element) Bytes() (b [40]byte) {
	for i, c := range e {
		binary.LittleEndian.PutUint64(b[8*i:], c)
	}
	return b
}

// Add sets e to a + b.
//
//go:norace
func (e *Element) Add(a, b *Element) {
	e[0] = field.Add(a[0], b[0])
	e[1] = field.Add(a[1], b[1])
	e[2] = field.Add(a[2], b[2])
	e[3] = field.Add(a[3], b[3])
	e[4] = field.Add(a[4], b[4])
}

// Sub sets e to a − b.
//
//go:norace
func (e *Element) Sub(a, b *Element) {
	e[0] = field.Sub(a[0], b[0])
	e[1] = field.Sub(a[1], b[1])
	e[2] = field.Sub(a[2], b[2])
	e[3] = field.Sub(a[3], b[3])
	e[4] = field.Sub(a[4], b[4])
}

// Mul sets e to a·b.
//
//go:norace
func (e *Element) Mul(a, b *Element) {
	// Terms of degree five and up wrap around, tripled.
	t1, t2, t3, t4 := field.Scale(b[1], 3), field.Scale(b[2], 3), field.Scale(b[3], 3), field.Scale(b[4], 3)
	c0 := field.Product(a[0], b[0]).Plus(a[1], t4).Plus(a[2], t3).Plus(a[3], t2).Plus(a[4], t1).Reduce()
	c1 := field.Product(a[0], b[1]).Plus(a[1], b[0]).Plus(a[2], t4).Plus(a[3], t3).Plus(a[4], t2).Reduce()
	c2 := field.Product(a[0], b[2]).Plus(a[1], b[1]).Plus(a[2], b[0]).Plus(a[3], t4).Plus(a[4], t3).Reduce()
	c3 := field.Product(a[0], b[3]).Plus(a[1], b[2]).Plus(a[2], b[1]).Plus(a[3], b[0]).Plus(a[4], t4).Reduce()
	c4 := field.Product(a[0], b[4]).Plus(a[1], b[3]).Plus(a[2], b[2]).Plus(a[3], b[1]).Plus(a[4], b[0]).Reduce()
	e[0], e[1], e[2], e[3], e[4] = c0, c1, c2, c3, c4
}

// MulZ sets e to a·small·z, for a factor below 2^30.
//
//go:norace
func (e *Element) MulZ(a *Element, small uint64) {
	wrapped := field.Scale(a[4], 3*small)
	e[4] = field.Scale(a[3], small)
	e[3] = field.Scale(a[2], small)
	e[2] = field.Scale(a[1], small)
	e[1] = field.Scale(a[0], small)
	e[0] = wrapped
}

// Scale sets e to a·c.
func (e *Element) Scale(a *Element, c field.Element) {
	for i := range e {
		e[i] = field.Mul(a[i], c)
	}
}

// Inverse sets e to 1/a, or to 0 for 0.
func (e *Element) Inverse(a *Element) {
	conjugates, norm := a.norm()
	e.Scale(&conjugates, field.Inverse(norm))
}

// Sqrt sets e to a square root of a and reports true, if a has one. It is for public values only.
func (e *Element) Sqrt(a *Element) bool {
	_, norm := a.norm()
	root, ok := field.Sqrt(norm)
	if !ok {
		return false
	}
	// With y = a^((P+1)/2), v = y^P·y^(P^3) squares to the product of a's conjugates: a·v² = norm.
	y := Element{1}
	for bit := 63; bit >= 0; bit-- {
		y.Mul(&y, &y)
		if uint64((field.P+1)/2)>>bit&1 == 1 {
			y.Mul(&y, a)
		}
	}
	v, y3 := y.frobenius(1), y.frobenius(3)
	v.Mul(&v, &y3)
	v.Inverse(&v)
	e.Scale(&v, root)
	return true
}

// norm returns the product of e's four other conjugates, and that times e, which lies in the base field.
func (e *Element) norm() (Element, field.Element) {
	conjugates, rest := e.frobenius(1), e.frobenius(2)
	conjugates.Mul(&conjugates, &rest)
	rest = conjugates.frobenius(2)
	conjugates.Mul(&conjugates, &rest)
	rest.Mul(&conjugates, e)
	return conjugates, rest[0]
}

// fifthRoots holds the powers of 3^((P−1)/5).
var fifthRoots = [5]field.Element{1, 1041288259238279555, 15820824984080659046, 211587555138949697, 1373043270956696022}

// frobenius returns e^(P^n).
func (e *Element) frobenius(n int) (f Element) {
	for i := range f {
		f[i] = field.Mul(e[i], fifthRoots[i*n%5])
	}
	return f
}
