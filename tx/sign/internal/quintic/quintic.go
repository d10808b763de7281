// Package quintic is the degree-five extension of the Goldilocks field, F[z]/(z^5 − 3).
//
// Everything but Sqrt and FromBytes runs in constant time. Methods store their result in the
// receiver, which may also be an operand, except in MulBy. The hot ones opt out of the race detector: they touch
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
		e[i] = binary.LittleEndian.Uint64(b[8*i:])
		if e[i] >= field.P {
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
	var f Factor
	f.Set(b)
	e.MulBy(&Element{a[0], a[1], a[2], a[3], a[4]}, &f)
}

// Factor is an element that is ready to multiply by, for when it is used more than once.
type Factor struct {
	c       Element
	tripled Element // since z^5 = 3, terms of degree five and up wrap around tripled
}

// Set makes f stand for a.
//
//go:norace
func (f *Factor) Set(a *Element) {
	f.c[0] = a[0]
	f.c[1], f.tripled[1] = a[1], field.Scale(a[1], 3)
	f.c[2], f.tripled[2] = a[2], field.Scale(a[2], 3)
	f.c[3], f.tripled[3] = a[3], field.Scale(a[3], 3)
	f.c[4], f.tripled[4] = a[4], field.Scale(a[4], 3)
}

// MulBy sets e to a·f. Here e must not be a: storing each coefficient before loading the next one's
// operands keeps the compiler from running out of registers.
//
//go:norace
func (e *Element) MulBy(a *Element, f *Factor) {
	b, t := &f.c, &f.tripled
	e[0] = field.Product(b[0], a[0]).Plus(t[4], a[1]).Plus(t[3], a[2]).Plus(t[2], a[3]).Plus(t[1], a[4]).Reduce()
	e[1] = field.Product(b[1], a[0]).Plus(b[0], a[1]).Plus(t[4], a[2]).Plus(t[3], a[3]).Plus(t[2], a[4]).Reduce()
	e[2] = field.Product(b[2], a[0]).Plus(b[1], a[1]).Plus(b[0], a[2]).Plus(t[4], a[3]).Plus(t[3], a[4]).Reduce()
	e[3] = field.Product(b[3], a[0]).Plus(b[2], a[1]).Plus(b[1], a[2]).Plus(b[0], a[3]).Plus(t[4], a[4]).Reduce()
	e[4] = field.Product(b[4], a[0]).Plus(b[3], a[1]).Plus(b[2], a[2]).Plus(b[1], a[3]).Plus(b[0], a[4]).Reduce()
}

// Square sets e to f².
//
//go:norace
func (e *Element) Square(f *Factor) {
	a, t := &f.c, &f.tripled
	e[0] = field.Product(a[1], t[4]).Plus(a[2], t[3]).Double().Plus(a[0], a[0]).Reduce()
	e[1] = field.Product(a[0], a[1]).Plus(a[2], t[4]).Double().Plus(a[3], t[3]).Reduce()
	e[2] = field.Product(a[0], a[2]).Plus(a[3], t[4]).Double().Plus(a[1], a[1]).Reduce()
	e[3] = field.Product(a[0], a[3]).Plus(a[1], a[2]).Double().Plus(a[4], t[4]).Reduce()
	e[4] = field.Product(a[0], a[4]).Plus(a[1], a[3]).Double().Plus(a[2], a[2]).Reduce()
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
	var v, y3 Element
	v.frobenius(&y, 1)
	y3.frobenius(&y, 3)
	v.Mul(&v, &y3)
	v.Inverse(&v)
	e.Scale(&v, root)
	return true
}

// norm returns the product of e's four other conjugates, and that times e, which lies in the base field.
func (e *Element) norm() (Element, field.Element) {
	var conjugates, rest Element
	conjugates.frobenius(e, 1)
	rest.frobenius(e, 2)
	conjugates.Mul(&conjugates, &rest)
	rest.frobenius(&conjugates, 2)
	conjugates.Mul(&conjugates, &rest)
	wrapped := field.Product(e[1], conjugates[4]).Plus(e[2], conjugates[3]).Plus(e[3], conjugates[2]).Plus(e[4], conjugates[1])
	return conjugates, field.Product(e[0], conjugates[0]).Plus(wrapped.Reduce(), 3).Reduce()
}

// fifthRoots holds the powers of 3^((P−1)/5).
var fifthRoots = [5]field.Element{1, 1041288259238279555, 15820824984080659046, 211587555138949697, 1373043270956696022}

// frobenius sets e to a^(P^n).
//
//go:norace
func (e *Element) frobenius(a *Element, n uint) {
	e[0] = a[0]
	e[1] = field.Mul(a[1], fifthRoots[n%5])
	e[2] = field.Mul(a[2], fifthRoots[2*n%5])
	e[3] = field.Mul(a[3], fifthRoots[3*n%5])
	e[4] = field.Mul(a[4], fifthRoots[4*n%5])
}
