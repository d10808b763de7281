// Package curve is the prime-order group ECgFp5 (Thomas Pornin, IACR ePrint 2022/274), on the curve
// y² = x·(x² + 2x + b) with b = 263·z, in the coordinates x and u = x/y.
//
// Its one addition formula is complete, so equal, opposite and neutral operands take no special
// path. All multiplication goes through a Table.
package curve

import (
	"github.com/paceline/paceline/tx/sign/internal/field"
	"github.com/paceline/paceline/tx/sign/internal/quintic"
)

// bOverZ is the curve's constant b divided by z.
const bOverZ = 263

// Affine is a group element. The zero value is the neutral.
type Affine struct{ x, u quintic.Element }

var generator = Affine{
	x: quintic.Element{
		12883135586176881569, 4356519642755055268, 5248930565894896907, 2165973894480315022, 2448410071095648785,
	},
	u: quintic.Element{13835058052060938241},
}

// Decode returns the element whose encoding is w, if there is one. It is for public values only.
func Decode(w quintic.Element) (p Affine, ok bool) {
	if w == (quintic.Element{}) {
		return p, true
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
	p.u.Inverse(&w)
	return p, true
}

// Point is a group element held as the fractions x/z and u/t, so that adding needs no division.
type Point struct{ x, z, u, t quintic.Element }

func (a *Affine) point() Point {
	return Point{x: a.x, z: quintic.Element{1}, u: a.u, t: quintic.Element{1}}
}

func (p *Point) affine() (a Affine) {
	var inverse quintic.Element
	inverse.Mul(&p.z, &p.t)
	inverse.Inverse(&inverse)
	a.x.Mul(&p.x, &p.t)
	a.x.Mul(&a.x, &inverse)
	a.u.Mul(&p.u, &p.z)
	a.u.Mul(&a.u, &inverse)
	return a
}

// Encode returns 1/u, which is 0 for the neutral alone.
func (p *Point) Encode() (w quintic.Element) {
	w.Inverse(&p.u)
	w.Mul(&w, &p.t)
	return w
}

// add adds q to p in eight multiplications.
func (p *Point) add(q *Affine) {
	var xx, bz, alpha, beta, gamma, cross, even, odd quintic.Element
	xx.Mul(&p.x, &q.x)
	beta.Mul(&p.z, &q.x)
	gamma.Mul(&p.u, &q.u)
	cross.Mul(&p.t, &q.u)
	bz.MulZ(&p.z, bOverZ)
	alpha.Add(&xx, &bz)
	beta.Add(&beta, &p.x)
	gamma.Add(&gamma, &gamma)
	cross.Add(&cross, &p.u)

	// u = cross·(bz − xx)
	bz.Sub(&bz, &xx)
	p.u.Mul(&cross, &bz)

	// even = α·t and odd = γ·(α + b·β)
	even.Mul(&alpha, &p.t)
	odd.MulZ(&beta, bOverZ)
	odd.Add(&odd, &alpha)
	odd.Mul(&odd, &gamma)

	// x = b·((α + β)·(t + γ) − even)
	alpha.Add(&alpha, &beta)
	gamma.Add(&gamma, &p.t)
	p.x.Mul(&alpha, &gamma)
	p.x.Sub(&p.x, &even)
	p.x.MulZ(&p.x, bOverZ)

	p.z.Sub(&even, &odd)
	p.t.Add(&even, &odd)
}
