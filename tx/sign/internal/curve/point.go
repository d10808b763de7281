// Package curve is the prime-order group ECgFp5 (Thomas Pornin, IACR ePrint 2022/274), on the curve
// y² = x·(x² + 2x + b) with b = 263·z, in the coordinates x and u = x/y.
//
// [Point.Add] is complete: equal, opposite and neutral operands take no special path. All
// multiplication goes through a [Table], which uses a cheaper formula where those cannot occur.
package curve

import (
	"github.com/paceline/paceline/tx/sign/internal/field"
	"github.com/paceline/paceline/tx/sign/internal/quintic"
)

// bOverZ is the curve's constant b divided by z.
const bOverZ = 263

// Point is a group element held as the fractions x/z and u/t, so that adding needs no division.
type Point struct{ x, z, u, t quintic.Element }

var (
	one     = quintic.Element{1}
	neutral = Point{z: one, t: one}

	generator = Point{
		x: quintic.Element{
			12883135586176881569, 4356519642755055268, 5248930565894896907, 2165973894480315022, 2448410071095648785,
		},
		z: one, u: one, t: quintic.Element{4},
	}
)

// Decode returns the element whose encoding is w, if there is one. It is for public values only.
func Decode(w quintic.Element) (p Point, ok bool) {
	if w == (quintic.Element{}) {
		return neutral, true
	}
	// x is the root of x² − (w² − 2)·x + b that is not a square.
	var sum, root quintic.Element
	sum.Mul(&w, &w)
	sum.Sub(&sum, &quintic.Element{2})
	root.Mul(&sum, &sum)
	root.Sub(&root, &quintic.Element{0, 4 * bOverZ})
	if !root.Sqrt(&root) {
		return p, false
	}
	p.x.Add(&sum, &root)
	p.x.Scale(&p.x, (field.P+1)/2)
	if root.Sqrt(&p.x) {
		p.x.Sub(&sum, &p.x)
	}
	p.z, p.u, p.t = one, one, w
	return p, true
}

// Encode returns 1/u, which is 0 for the neutral alone.
func (p *Point) Encode() (w quintic.Element) {
	w.Inverse(&p.u)
	w.Mul(&w, &p.t)
	return w
}

// Add adds q to p. They may be the same.
//
//go:norace
func (p *Point) Add(q *Point) {
	var xx, bzz, tt, alpha, gamma, even, odd quintic.Element
	xx.Mul(&p.x, &q.x)
	bzz.Mul(&p.z, &q.z)
	gamma.Mul(&p.u, &q.u)
	tt.Mul(&p.t, &q.t)
	beta := crossSum(&p.x, &p.z, &q.x, &q.z, &xx, &bzz)
	cross := crossSum(&p.u, &p.t, &q.u, &q.t, &gamma, &tt)
	bzz.MulZ(&bzz, bOverZ)
	alpha.Add(&xx, &bzz)
	gamma.Add(&gamma, &gamma)

	// u = cross·(bzz − xx)
	bzz.Sub(&bzz, &xx)
	p.u.Mul(&cross, &bzz)

	// even = α·tt and odd = γ·(α + b·β)
	even.Mul(&alpha, &tt)
	odd.MulZ(&beta, bOverZ)
	odd.Add(&odd, &alpha)
	odd.Mul(&odd, &gamma)

	// x = b·((α + β)·(tt + γ) − even)
	alpha.Add(&alpha, &beta)
	gamma.Add(&gamma, &tt)
	p.x.Mul(&alpha, &gamma)
	p.x.Sub(&p.x, &even)
	p.x.MulZ(&p.x, bOverZ)

	p.z.Sub(&even, &odd)
	p.t.Add(&even, &odd)
}

// crossSum returns a·d + b·c in one multiplication, given a·c and b·d.
//
//go:norace
func crossSum(a, b, c, d, ac, bd *quintic.Element) (sum quintic.Element) {
	var other quintic.Element
	sum.Add(a, b)
	other.Add(c, d)
	sum.Mul(&sum, &other)
	sum.Sub(&sum, ac)
	sum.Sub(&sum, bd)
	return sum
}
